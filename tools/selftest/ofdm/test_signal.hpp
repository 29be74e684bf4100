#pragma once

#include <numbers>

#include "kernels/ops/detect.hpp"
#include "tools/selftest/op_test_context.hpp"

namespace rfprint::selftest {

/// Returns exp(j 2 pi `turns`).
inline ComplexDouble make_exact_rotation(double turns) {
  return std::polar(1.0, 2 * std::numbers::pi * turns);
}

/// float64 samples that are exactly representable in float32.
struct TestSignal {
  /// Constructs noise with a DC offset.
  TestSignal(OpTestContext& context, size_t size, double noise_deviation)
      : parts(context.draw_normal(2 * size, noise_deviation)) {
    for (size_t n = 0; n < size; ++n) add_sample(n, {0.5, -0.25});
  }

  ComplexDouble operator[](size_t n) const { return {parts[2 * n], parts[2 * n + 1]}; }
  void add_sample(size_t n, ComplexDouble x) {
    parts[2 * n] = static_cast<float>(parts[2 * n] + x.real());
    parts[2 * n + 1] = static_cast<float>(parts[2 * n + 1] + x.imag());
  }

  /// Adds `waveform` from index `start` on, with a CFO in turns per sample.
  void add_waveform(std::span<const Complex> waveform, size_t start, double cfo) {
    for (size_t n = 0; n < waveform.size(); ++n) {
      add_sample(start + n, ComplexDouble(waveform[n].re, waveform[n].im) *
                                make_exact_rotation(cfo * static_cast<double>(n) + 0.16));
    }
  }

  /// Uploads the samples as `row_count` rows, whose length must be a multiple of kStfPeriod.
  SampleRows upload_rows(OpTestContext& context, int row_count) const {
    const auto length = static_cast<int>(parts.size() / 2) / row_count;
    return {context.upload_complex(parts), row_count, length, 0, length, INT32_MAX};
  }

  ComplexDouble get_centered(size_t n) const {
    ComplexDouble mean;
    for (size_t i = 0; i < kStfPeriod; ++i)
      mean += (*this)[n - n % kStfPeriod + i] / double{kStfPeriod};
    return (*this)[n] - mean;
  }
  /// Returns the sum of x[n + lag] conj(x[n]) over `block_count` blocks from `block` on, with each
  /// block's mean removed.
  ComplexDouble compute_autocovariance(size_t block, size_t block_count, size_t lag) const {
    ComplexDouble total;
    for (size_t n = block * kStfPeriod; n < (block + block_count) * kStfPeriod; ++n)
      total += get_centered(n + lag) * std::conj(get_centered(n));
    return total;
  }
  ComplexDouble compute_contrast(size_t block) const {
    return compute_autocovariance(block, 8, kStfPeriod) -
           compute_autocovariance(block + 10, 8, kStfPeriod);
  }

  RealVector parts;
};

}  // namespace rfprint::selftest
