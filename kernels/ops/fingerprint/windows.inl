// The body of ExtractWindows.
#pragma once

#include "kernels/ops/fingerprint/windows.hpp"

namespace rfprint {
namespace windowing {

/// Returns the sum of get_component(i) * coefficients[i] over the even i, and over the odd i, below
/// `count`, which is a multiple of 16.
template <class F>
RF_HD_INLINE Complex apply_filter(const float* coefficients, int count, F get_component) {
  constexpr int kWidth = 16;
  float sums[kWidth] = {};
  for (int first = 0; first < count; first += kWidth) {
#ifdef __CUDA_ARCH__
    RF_UNROLL
#else
    RF_NO_UNROLL
#endif
    for (int lane = 0; lane < kWidth; ++lane)
      sums[lane] += get_component(first + lane) * coefficients[first + lane];
  }
  const auto add_lanes = [&](int lane) {
    return ((sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12])) +
           ((sums[lane + 2] + sums[lane + 10]) + (sums[lane + 6] + sums[lane + 14]));
  };
  return {add_lanes(0), add_lanes(1)};
}

/// Like apply_filter(), with the same order of additions, for components in memory.
RF_HD_INLINE Complex apply_filter_to_array(const float* coefficients, int count,
                                           const float* components) {
#ifdef __CUDACC__
  return apply_filter(coefficients, count, [&](int i) { return components[i]; });
#else
  // GCC keeps an array of sums in memory, which makes the filter three times as slow.
  using Vector [[gnu::vector_size(32)]] = float;
  const auto add_products = [&](Vector& sums, int first) {
    Vector x;
    Vector taps;
    memcpy(&x, components + first, sizeof(x));
    memcpy(&taps, coefficients + first, sizeof(taps));
    sums += x * taps;
  };
  Vector low{};
  Vector high{};
  for (int first = 0; first < count; first += 16) {
    add_products(low, first);
    add_products(high, first + 8);
  }
  low += high;
  const auto quads =
      __builtin_shufflevector(low, low, 0, 1, 2, 3) + __builtin_shufflevector(low, low, 4, 5, 6, 7);
  return {quads[0] + quads[2], quads[1] + quads[3]};
#endif
}

RF_HD_INLINE Complex interpolate(const ExtractWindows::Interpolator& interpolator,
                                 const WindowFrame& frame, int n) {
  const int phase_count = 1 << interpolator.phase_bits;
  const double position = frame.origin + (frame.first_output + n) * interpolator.step;
  const auto nearest = static_cast<int64_t>(floor(position * phase_count + 0.5));
  const int count = 2 * interpolator.tap_count;
  const int first =
      2 * (static_cast<int>(nearest >> interpolator.phase_bits) + 1) - interpolator.tap_count;
  const float* coefficients =
      &interpolator.filters[(nearest & (phase_count - 1)) * interpolator.tap_count].re;
  const auto* components = reinterpret_cast<const float*>(frame.samples);
  const int64_t end = 2 * int64_t{frame.sample_count};
  if (first >= 0 && first + count <= end)
    return apply_filter_to_array(coefficients, count, components + first);
  return apply_filter(coefficients, count, [&](int i) {
    return first + i >= 0 && first + i < end ? components[first + i] : 0;
  });
}

}  // namespace windowing

template <class Team>
RF_HD_INLINE void ExtractWindows::apply(int index, Team team, Local& local) const {
  const WindowFrame frame = frames[index];
  const FrameMetadata frame_metadata = metadata[index];
  Complex* window = windows + extent(index, layout.length);
  if (qualities != nullptr) {
    const bool is_clipped = detect_clipping(
        team, frame.sample_count, [&](int n) { return load(frame.samples[n]); }, local);
    const PayloadStatistics* payload = frame_metadata.payload;
    team.run_once([&] {
      qualities[index] = {is_clipped || frame.samples[frame.sample_count].re != 0 ? 1 : 0,
                          payload != nullptr ? payload->noise_variance : 0};
    });
  }

  int begin = 0;
  int end = layout.filled_count;
  if (frame.is_interpolated) {
    team.parallel_for(
        end, [&](int n) { store(window[n], windowing::interpolate(interpolator, frame, n)); });
  } else {
    const int first = static_cast<int>(frame.origin) + frame.first_output;
    begin = min_value(max_value(-first, 0), end);
    end = max_value(min_value(frame.sample_count - first, end), begin);
    team.parallel_for(end - begin, [&](int n) {
      store(window[begin + n], load(frame.samples[first + begin + n]));
    });
  }
  team.parallel_for(layout.length - (end - begin),
                    [&](int n) { store(window[n < begin ? n : n + end - begin], {}); });

  const Complex image = receiver_image * (frame_metadata.is_centered ? 1.0F : 0.0F);
  Complex* valid = window + frame.valid_begin;
  team.parallel_for(frame.valid_end - frame.valid_begin, [&](int n) {
    const Complex x = load(valid[n]) - frame.dc;
    store(valid[n], x - conj(x) * image);
  });
  const float energy = team.sum(
      layout.preamble_count, [&](int n) { return norm(load(window[layout.preamble_start + n])); });
  const float scale =
      energy > 0 ? sqrtf(static_cast<float>(layout.preamble_count)) / sqrtf(energy) : 0;
  team.parallel_for(layout.filled_count, [&](int n) {
    const auto time = static_cast<float>(n - layout.phase_origin);
    store(window[n], load(window[n]) * make_phasor(-frame_metadata.cfo * time) * scale);
  });
}

}  // namespace rfprint
