#include "dsp/resampler.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dsp/resampler.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rfprint::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

HWY_INLINE Complex apply_filter(const Complex* samples, const Complex* coefficients,
                                int tap_count) {
  const hn::CappedTag<float, 16> d;
  constexpr int kSamplesPerVector = hn::MaxLanes(d) / 2;
  auto sum = hn::Zero(d);
  for (int tap = 0; tap < tap_count; tap += kSamplesPerVector) {
    sum = hn::MulAdd(hn::LoadU(d, &samples[tap].re), hn::LoadU(d, &coefficients[tap].re), sum);
  }
  return {hn::GetLane(hn::SumOfLanes(d, hn::OddEven(hn::Zero(d), sum))),
          hn::GetLane(hn::SumOfLanes(d, hn::OddEven(sum, hn::Zero(d))))};
}

void interpolate(std::span<const Complex> filters, int tap_count, std::span<const Complex> input,
                 int64_t first_input, SamplingGrid grid, int64_t first_output,
                 std::span<Complex> output) {
  const int64_t phase_count = std::ssize(filters) / tap_count;
  const int shift = std::countr_zero(static_cast<uint64_t>(phase_count));
  std::vector<Complex> padded_input;
  int64_t n = first_output;
  for (Complex& out : output) {
    const double position = grid.origin + static_cast<double>(n++) * grid.step;
    const auto nearest =
        static_cast<int64_t>(std::floor(position * static_cast<double>(phase_count) + 0.5));
    const int64_t first = (nearest >> shift) - (tap_count / 2 - 1) - first_input;
    const Complex* coefficients = &filters[(nearest & (phase_count - 1)) * tap_count];
    if (HWY_LIKELY(first >= 0 && first + tap_count <= std::ssize(input))) {
      out = apply_filter(&input[first], coefficients, tap_count);
      continue;
    }
    padded_input.assign(tap_count, {});
    const int64_t last = std::min(first + tap_count, std::ssize(input));
    for (int64_t i = std::max<int64_t>(first, 0); i < last; ++i) padded_input[i - first] = input[i];
    out = apply_filter(padded_input.data(), coefficients, tap_count);
  }
}

}  // namespace
}  // namespace rfprint::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint {

HWY_EXPORT(interpolate);

namespace {

/// Evaluates the power series of I0. For `x` up to 7 it is as accurate as std::cyl_bessel_i, and
/// many times as fast.
double compute_bessel_i0(double x) {
  double total = 1;
  for (int k = 16; k > 0; --k) total = 1 + total * x * x * (0.25 / (k * k));
  return total;
}

}  // namespace

double compute_kaiser_sinc(double offset, double radius) {
  constexpr double kBeta = 6.2;
  const double x = std::numbers::pi * offset;
  const double normalized_offset = std::min(std::abs(offset) / radius, 1.0);
  static const double window_peak = compute_bessel_i0(kBeta);
  return (x == 0 ? 1 : std::sin(x) / x) *
         compute_bessel_i0(kBeta * std::sqrt(1 - normalized_offset * normalized_offset)) /
         window_peak;
}

// Kaiser's design formulas for 65 dB of attenuation and a transition width of 0.17 of the output
// rate. The error from rounding positions to 1/1024 of an output sample is also below -65 dB.
Resampler::Resampler(double input_rate_hz, double output_rate_hz) {
  const double ratio = std::max(input_rate_hz / output_rate_hz, 1.0);
  tap_count_ = round_up(static_cast<int>(std::ceil(23.4 * ratio)), 8);
  phase_count_ = static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::ceil(1024 / ratio))));
  filters_.resize(extent(phase_count_, tap_count_));
  const int center = tap_count_ / 2 - 1;
  std::vector<double> values(tap_count_);
  for (int phase = 0; phase < phase_count_; ++phase) {
    double total = 0;
    for (int tap = 0; tap < tap_count_; ++tap) {
      const double offset = tap - center - static_cast<double>(phase) / phase_count_;
      total += values[tap] = compute_kaiser_sinc(offset / ratio, tap_count_ / (2 * ratio));
    }
    for (int tap = 0; tap < tap_count_; ++tap) {
      const auto value = static_cast<float>(values[tap] / total);
      filters_[extent(phase, tap_count_) + tap] = {value, value};
    }
  }
}

const Resampler& Resampler::get_cached(double input_rate_hz, double output_rate_hz) {
  static std::mutex mutex;
  static std::map<std::pair<double, double>, Resampler> cache;
  const std::lock_guard lock(mutex);
  return cache.try_emplace({input_rate_hz, output_rate_hz}, input_rate_hz, output_rate_hz)
      .first->second;
}

void Resampler::resample(std::span<const Complex> input, int64_t first_input, SamplingGrid grid,
                         int64_t first_output, std::span<Complex> output) const {
  HWY_DYNAMIC_DISPATCH(interpolate)(filters_, tap_count_, input, first_input, grid, first_output,
                                    output);
}

}  // namespace rfprint
#endif
