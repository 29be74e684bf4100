#pragma once

#include "kernels/ops/tensor/multipath.hpp"

namespace rfprint {

template <class Team>
RF_HD void ComputePathFilters::apply(int path, Team team) const {
  constexpr float kRadius = PathFilters::kGuardTaps;
  // Indexing a kernel argument by a variable would copy it to a GPU's local memory.
  float delay = 0;
  float amplitude = 0;
  RF_UNROLL
  for (int i = 0; i < PathFilters::kMaxPaths; ++i) {
    delay = i == path ? delays[i] : delay;
    amplitude = i == path ? amplitudes[i] : amplitude;
  }
  float* row = rows + extent(path, tap_count);
  team.parallel_for(tap_count, [&](int tap) {
    const float distance = max_value(fabsf(static_cast<float>(tap) - kRadius - delay), 1e-10F);
    const float sinc = make_phasor(distance / 2).im / (distance * (kTwoPi / 2));
    const float taper = (1 + make_phasor(distance / (2 * kRadius)).re) / 2;
    row[tap] = sinc * taper * (distance < kRadius ? amplitude : 0.0F);
  });
}

template <class Team>
RF_HD void ApplyMultipath::apply(int tile_index, Team team, float* scratch) const {
  constexpr int kGuardTaps = PathFilters::kGuardTaps;
  const int tap_count = filters.tap_count;
  const int tiles_per_signal = ceil_div(length, kTileLength);
  const int signal = tile_index / tiles_per_signal;
  const int first = tile_index % tiles_per_signal * kTileLength;
  const int count = min_value(length - first, kTileLength);
  const PlanarView response = PlanarView::allocate(scratch, get_tap_pitch());
  const PlanarView taps = PlanarView::allocate(scratch, get_tap_pitch());
  const PlanarView input = PlanarView::allocate(scratch, kTileLength + get_tap_pitch());
  const PlanarView output = PlanarView::allocate(scratch, kTileLength);

  const Complex* path_gains = gains + extent(signal, gain_pitch);
  const Complex direct_gain = path_gains[0] * (1 / sqrtf(max_value(norm(path_gains[0]), 1e-30F)));
  team.parallel_for(tap_count,
                    [&](int tap) { response.set(tap, direct_gain * filters.rows[tap]); });
  for (int path = 1; path < filters.path_count; ++path) {
    const Complex gain = path_gains[path];
    const float* row = filters.rows + extent(path, tap_count);
    team.parallel_for(tap_count,
                      [&](int tap) { response.set(tap, response[tap] + load(gain) * row[tap]); });
  }
  const auto get_tap_power = [&](int i) { return norm(response[kGuardTaps + i]); };
  const int delay = kGuardTaps + team.argmax(tap_count - 2 * kGuardTaps, get_tap_power).index;

  // In both directions, output[n] is the sum over k of taps[k] * input[n + k].
  team.parallel_for(tap_count, [&](int k) {
    taps.set(k, is_adjoint ? conj(response[k]) : response[tap_count - 1 - k]);
  });
  const int origin = first + (is_adjoint ? -delay : delay - (tap_count - 1));
  const int input_count = count + tap_count - 1;
  const int first_valid = max_value(-origin, 0);
  const Complex* source = x + extent(signal, length) + (origin + first_valid);
  team.parallel_for(input_count, [&](int i) { input.set(i, {}); });
  team.parallel_for(min_value(input_count, length - origin) - first_valid,
                    [&](int i) { input.set(first_valid + i, load(source[i])); });
  team.parallel_for(count, [&](int n) { output.set(n, {}); });
  for (int k = 0; k < tap_count; k += 4) {
    const Complex tap_group[] = {taps[k], taps[k + 1], taps[k + 2], taps[k + 3]};
    team.parallel_for(count, [&](int n) {
      Complex total = output[n];
      RF_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Complex sample = input[n + k + i];
        total.re = total.re + sample.re * tap_group[i].re - sample.im * tap_group[i].im;
        total.im = total.im + sample.re * tap_group[i].im + sample.im * tap_group[i].re;
      }
      output.set(n, total);
    });
  }
  Complex* destination = y + extent(signal, length) + first;
  team.parallel_for(count, [&](int n) { store(destination[n], output[n]); });
}

}  // namespace rfprint
