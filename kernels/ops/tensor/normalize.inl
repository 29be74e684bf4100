#pragma once

#include "kernels/ops/tensor/normalize.hpp"

namespace rfprint {

/// Returns the gain that scales one signal to unit power, or 0 if it is silent.
template <class Team>
RF_HD float compute_unit_power_gain(Team team, const Complex* x, int length) {
  const float energy = team.sum(length, [&](int i) { return norm(load(x[i])); });
  return energy == 0 ? 0 : sqrtf(static_cast<float>(length)) / sqrtf(energy);
}

/// Writes `gain` times each segment of `x`, less its mean if `signals` removes it. This linear map
/// is its own adjoint.
template <class Team>
RF_HD void scale_segments(Team team, const SegmentedSignals& signals, const Complex* x, float gain,
                          Complex* y) {
  const int size = signals.segment_length;
  for (int remaining = signals.length; remaining >= size; remaining -= size, x += size, y += size) {
    Complex mean{};
    if (signals.removes_mean)
      mean = team.sum(size, [&](int i) { return load(x[i]); }) * (1 / static_cast<float>(size));
    team.parallel_for(size, [&](int i) { store(y[i], (load(x[i]) - load(mean)) * gain); });
  }
}

template <class Team>
RF_HD void NormalizeSignals::apply(int signal, Team team) const {
  const Complex* x = signals.x + extent(signal, signals.length);
  scale_segments(team, signals, x, compute_unit_power_gain(team, x, signals.length),
                 y + extent(signal, signals.get_output_length()));
}

template <class Team>
RF_HD void NormalizeSignalsBackward::apply(int signal, Team team) const {
  const int length = signals.length;
  const int output_length = signals.get_output_length();
  const Complex* x = signals.x + extent(signal, length);
  Complex* gradient = dx + extent(signal, length);
  const float gain = compute_unit_power_gain(team, x, length);
  scale_segments(team, signals, dy + extent(signal, output_length), gain, gradient);
  team.parallel_for(length - output_length, [&](int i) { store(gradient[output_length + i], {}); });
  // The output does not depend on the scale of x, so the gradient is orthogonal to x.
  const float projection = team.sum(length, [&](int i) {
    return gradient[i].re * x[i].re + gradient[i].im * x[i].im;
  }) * gain / static_cast<float>(length);
  team.parallel_for(length, [&](int i) {
    store(gradient[i], load(gradient[i]) - load(x[i]) * gain * projection);
  });
}

}  // namespace rfprint
