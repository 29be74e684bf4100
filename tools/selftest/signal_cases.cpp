// Cases for the STFT, the power spectrum and the TGn channel of rfprint/ops.hpp.
#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "dsp/simulator/tgn.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {
namespace {

using ComplexVector = std::vector<ComplexDouble>;

ComplexVector convert_to_complex(const RealVector& parts) {
  const auto* first = reinterpret_cast<const ComplexDouble*>(parts.data());
  return {first, first + parts.size() / 2};
}

RealVector convert_to_parts(const ComplexVector& values) {
  const auto* first = reinterpret_cast<const double*>(values.data());
  return {first, first + 2 * values.size()};
}

/// Returns the sums of x[n] exp(`sign` 2 pi j k n / size), by decimation in time.
ComplexVector compute_dft(const ComplexVector& x, int sign) {
  const size_t size = x.size();
  if (size == 1) return x;
  size_t radix = 2;
  while (size % radix != 0) ++radix;
  ComplexVector bins(size);
  ComplexVector phase_samples(size / radix);
  for (size_t phase = 0; phase < radix; ++phase) {
    for (size_t n = 0; n < phase_samples.size(); ++n) phase_samples[n] = x[n * radix + phase];
    const ComplexVector partial = compute_dft(phase_samples, sign);
    const ComplexDouble step = std::polar(
        1.0, sign * 2 * std::numbers::pi * static_cast<double>(phase) / static_cast<double>(size));
    ComplexDouble twiddle = 1;
    for (size_t k = 0; k < size; ++k, twiddle *= step)
      bins[k] += partial[k % partial.size()] * twiddle;
  }
  return bins;
}

/// The STFT of random signals in float64, with its inputs in back-end memory.
struct StftReference {
  /// With `has_window` the taper is random, and otherwise it is the Hann window.
  StftReference(OpTestContext& context, const ops::Shape& shape,
                const ops::SpectrumOptions& options, bool has_window)
      : n_fft(options.n_fft),
        hop_length(options.hop_length.value_or(0)),
        frame_count((shape[1] - n_fft) / hop_length + 1),
        shift(options.use_fftshift ? n_fft / 2 : 0),
        samples(context.draw_normal(2 * shape.get_element_count())),
        taper(context.draw_normal(n_fft)),
        x(context.upload_tensor<ops::Complex64>(samples, shape)),
        dx(context.allocate_tensor<ops::Complex64>(shape)) {
    if (has_window) window = context.upload_tensor<float>(taper, {n_fft});
    for (int n = 0; !has_window && n < n_fft; ++n)
      taper[n] = std::pow(std::sin(std::numbers::pi * n / n_fft), 2);
  }

  int64_t get_start(int64_t frame) const {
    return frame / frame_count * x.shape[1] + frame % frame_count * hop_length;
  }

  /// Returns [signal][frame][bin].
  ComplexVector forward() const {
    const ComplexVector signals = convert_to_complex(samples);
    ComplexVector spectra(extent(x.shape[0], frame_count, n_fft));
    ComplexVector tapered(n_fft);
    for (int64_t frame = 0; frame < x.shape[0] * frame_count; ++frame) {
      for (int n = 0; n < n_fft; ++n) tapered[n] = signals[get_start(frame) + n] * taper[n];
      const ComplexVector bins = compute_dft(tapered, -1);
      for (int k = 0; k < n_fft; ++k) spectra[frame * n_fft + (k + shift) % n_fft] = bins[k];
    }
    return spectra;
  }

  RealVector backward(const ComplexVector& d_spectra) const {
    ComplexVector gradient(x.shape.get_element_count());
    ComplexVector bins(n_fft);
    for (int64_t frame = 0; frame < x.shape[0] * frame_count; ++frame) {
      for (int k = 0; k < n_fft; ++k) bins[k] = d_spectra[frame * n_fft + (k + shift) % n_fft];
      const ComplexVector d_tapered = compute_dft(bins, 1);
      for (int n = 0; n < n_fft; ++n) gradient[get_start(frame) + n] += d_tapered[n] * taper[n];
    }
    return convert_to_parts(gradient);
  }

  int n_fft;
  int hop_length;
  int64_t frame_count;
  int shift;
  RealVector samples;
  RealVector taper;
  ops::TensorView<ops::Complex64> x;
  ops::TensorView<ops::Complex64> dx;
  ops::TensorView<float> window;
};

std::string format_frame_case_name(const char* kind, const ops::Shape& shape,
                                   const ops::SpectrumOptions& options) {
  return fmt::format("plan_{}_{}x{}_n{}_hop{}", kind, shape[0], shape[1], options.n_fft,
                     options.hop_length.value_or(0));
}

/// Returns each signal's impulse response, from the filters that training uses.
std::vector<ComplexVector> compute_impulse_responses(const ops::TgnChannelOptions& options,
                                                     const ComplexVector& gains) {
  const auto [rows, tap_count] = TgnModel::from_letter(options.model, options.has_line_of_sight)
                                     .make_path_filters(options.sample_rate_hz);
  std::vector<ComplexVector> responses(gains.size() / ops::TgnChannelPlan::kGainCount,
                                       ComplexVector(tap_count));
  for (size_t signal = 0; signal < responses.size(); ++signal) {
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t path = i / tap_count;
      const ComplexDouble gain = gains[signal * ops::TgnChannelPlan::kGainCount + path];
      responses[signal][i % tap_count] +=
          (path == 0 ? gain / std::abs(gain) : gain) * double{rows[i]};
    }
  }
  return responses;
}

}  // namespace

OpTestCase make_stft_plan_case(const ops::Shape& shape, const ops::SpectrumOptions& options,
                               bool has_window) {
  return {format_frame_case_name("stft", shape, options), [=](OpTestContext& context) {
            const ops::StftPlan plan(context.get_backend(), shape, options);
            const StftReference reference(context, shape, options, has_window);
            const auto y = context.allocate_tensor<ops::Complex64>(
                {shape[0], reference.frame_count, options.n_fft});
            const RealVector dy_values = context.draw_normal(2 * y.shape.get_element_count());
            const auto dy = context.upload_tensor<ops::Complex64>(dy_values, y.shape);
            const auto forward_workspace =
                context.allocate_workspace(plan.get_forward_workspace_size());
            const auto backward_workspace =
                context.allocate_workspace(plan.get_backward_workspace_size());
            context.public_calls = [=] {
              plan.forward(reference.x, reference.window, y, forward_workspace);
              plan.backward(reference.window, dy, reference.dx, backward_workspace);
            };
            context.verify = [=, &context] {
              context.expect_near("y", y.data, convert_to_parts(reference.forward()),
                                  kFloat32Tolerance);
              context.expect_near("dx", reference.dx.data,
                                  reference.backward(convert_to_complex(dy_values)),
                                  kFloat32Tolerance);
            };
          }};
}

OpTestCase make_power_spectrum_plan_case(const ops::Shape& shape,
                                         const ops::SpectrumOptions& options, bool has_window) {
  return {format_frame_case_name("welch", shape, options), [=](OpTestContext& context) {
            const ops::PowerSpectrumPlan plan(context.get_backend(), shape, options);
            const StftReference reference(context, shape, options, has_window);
            const auto y = context.allocate_tensor<float>({shape[0], options.n_fft});
            const RealVector dy_values = context.draw_normal(y.shape.get_element_count());
            const auto dy = context.upload_tensor<float>(dy_values, y.shape);
            const auto forward_workspace =
                context.allocate_workspace(plan.get_forward_workspace_size());
            const auto backward_workspace =
                context.allocate_workspace(plan.get_backward_workspace_size());
            context.public_calls = [=] {
              plan.forward(reference.x, reference.window, y, forward_workspace);
              plan.backward(reference.x, reference.window, dy, reference.dx, backward_workspace);
            };
            context.verify = [=, &context] {
              double divisor = 0;
              for (const double value : reference.taper)
                divisor += value * value * static_cast<double>(reference.frame_count);
              ComplexVector spectra = reference.forward();
              RealVector density(dy_values.size());
              for (size_t i = 0; i < spectra.size(); ++i) {
                const size_t n_fft = options.n_fft;
                const size_t index = i / (reference.frame_count * n_fft) * n_fft + i % n_fft;
                density[index] += std::norm(spectra[i]) / divisor;
                spectra[i] *= 2 * dy_values[index] / divisor;
              }
              context.expect_near("y", y.data, density, kFloat32Tolerance);
              context.expect_near("dx", reference.dx.data, reference.backward(spectra),
                                  kFloat32Tolerance);
            };
          }};
}

OpTestCase make_tgn_channel_plan_case(const ops::Shape& shape,
                                      const ops::TgnChannelOptions& options) {
  return {fmt::format("plan_tgn_{}_{}x{}", options.model, shape[0], shape[1]),
          [=](OpTestContext& context) {
            const ops::TgnChannelPlan plan(context.get_backend(), shape, options);
            const RealVector samples = context.draw_normal(2 * shape.get_element_count());
            const RealVector dy_values = context.draw_normal(samples.size());
            const ops::Shape gain_shape{shape[0], ops::TgnChannelPlan::kGainCount};
            const RealVector gain_values = context.draw_normal(2 * gain_shape.get_element_count());
            const auto x = context.upload_tensor<ops::Complex64>(samples, shape);
            const auto dy = context.upload_tensor<ops::Complex64>(dy_values, shape);
            const auto gains = context.upload_tensor<ops::Complex64>(gain_values, gain_shape);
            const auto y = context.allocate_tensor<ops::Complex64>(shape);
            const auto dx = context.allocate_tensor<ops::Complex64>(shape);
            const auto forward_workspace =
                context.allocate_workspace(plan.get_forward_workspace_size());
            const auto backward_workspace =
                context.allocate_workspace(plan.get_backward_workspace_size());
            context.public_calls = [=] {
              plan.forward(x, gains, y, forward_workspace);
              plan.backward(x, gains, dy, dx, backward_workspace);
            };
            context.verify = [=, &context] {
              const auto responses =
                  compute_impulse_responses(options, convert_to_complex(gain_values));
              const int64_t length = shape[1];
              const auto apply_channels = [&](const RealVector& parts) {
                const ComplexVector input = convert_to_complex(parts);
                ComplexVector output(input.size());
                for (int64_t first = 0; const ComplexVector& taps : responses) {
                  const int64_t delay =
                      std::max_element(taps.begin() + kDelayFilterRadius,
                                       taps.end() - kDelayFilterRadius,
                                       [](auto a, auto b) { return std::norm(a) < std::norm(b); }) -
                      taps.begin();
                  double power = 0;
                  for (int64_t n = 0; n < length; ++n) {
                    for (int64_t k = std::max<int64_t>(n + delay - length + 1, 0);
                         k < std::min<int64_t>(std::ssize(taps), n + delay + 1); ++k)
                      output[first + n] += taps[k] * input[first + n + delay - k];
                    power += std::norm(output[first + n]) / static_cast<double>(length);
                  }
                  for (int64_t n = 0; options.normalizes_power && n < length; ++n)
                    output[first + n] /= std::sqrt(power);
                  first += length;
                }
                return convert_to_parts(output);
              };
              context.expect_near("y", y.data, apply_channels(samples), kFloat32Tolerance);
              context.expect_gradient("dx", dx.data, apply_channels, samples, dy_values);
            };
          }};
}

}  // namespace rfprint::selftest
