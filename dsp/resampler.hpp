#pragma once

#include <span>
#include <vector>

#include "kernels/base/math.hpp"

namespace rfprint {

/// Returns whether `rate_hz` is at least `required_rate_hz`, with a tolerance of 100 ppm for the
/// rounding of a radio's sample clock.
constexpr bool is_rate_at_least(double rate_hz, double required_rate_hz) {
  return rate_hz >= required_rate_hz * (1 - 1e-4);
}

/// Returns the impulse response of a low-pass filter with 65 dB of attenuation at `offset` samples
/// from its center: a sinc function under a Kaiser window that extends `radius` to each side.
double compute_kaiser_sinc(double offset, double radius);

/// Output sample n lies at input position origin + n * step.
struct SamplingGrid {
  double origin;
  double step;
};

/// Band-limited interpolation at arbitrary positions, with a Kaiser-windowed polyphase filter. The
/// passband extends to 0.415 of the lower rate (8.3 MHz at 20 MS/s), and aliases into it are below
/// -60 dB. It is stateless, so results do not depend on how a stream is split into chunks.
class Resampler {
 public:
  /// Returns the shared instance for a pair of rates, which is built on first use.
  static const Resampler& get_cached(double input_rate_hz, double output_rate_hz);

  /// Returns the maximum distance, in input samples, from an output's position to its inputs.
  int get_support_radius() const { return tap_count_ / 2 + 1; }

  int get_tap_count() const { return tap_count_; }
  int get_phase_count() const { return phase_count_; }
  /// Returns the coefficients as [phase][tap], each duplicated for I and Q.
  const Complex* get_filters() const { return filters_.data(); }

  /// Fills `output` with the samples of `grid` from index `first_output` on. `input` holds the
  /// samples from index `first_input` on; all others are treated as zero.
  void resample(std::span<const Complex> input, int64_t first_input, SamplingGrid grid,
                int64_t first_output, std::span<Complex> output) const;

  Resampler(double input_rate_hz, double output_rate_hz);

 private:
  int tap_count_;
  int phase_count_;
  std::vector<Complex> filters_;  ///< [phase][tap], with each coefficient duplicated for I and Q.
};

}  // namespace rfprint
