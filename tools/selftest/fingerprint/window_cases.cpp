// Cases of GatherCuts and ExtractWindows.
#include <fmt/format.h>

#include <algorithm>

#include "dsp/features/packet_window.hpp"
#include "kernels/ops/fingerprint/cuts.hpp"
#include "tools/selftest/cases.hpp"
#include "tools/selftest/fingerprint/linear_algebra.hpp"

namespace rfprint::selftest {
namespace {

/// Returns Gaussian noise whose components are limited to +-`limit`.
std::vector<Complex> draw_limited_noise(int count, float limit, Random& random) {
  std::vector<Complex> samples(count);
  for (Complex& x : samples) {
    store(x, random.next_complex_normal() * 0.2F);
    store(x, {std::clamp(x.re, -limit, limit), std::clamp(x.im, -limit, limit)});
  }
  return samples;
}

RealVector to_interleaved(const ComplexVector& values) {
  const auto* parts = reinterpret_cast<const double*>(values.data());
  return {parts, parts + 2 * values.size()};
}

/// Encodes `samples`, and replaces them by the values that the encoding represents.
std::vector<uint8_t> encode_samples(std::vector<Complex>& samples, SampleEncoding encoding) {
  const size_t component_bytes = get_bytes_per_sample(encoding) / 2;
  std::vector<uint8_t> bytes(2 * samples.size() * component_bytes);
  const float scale = encoding == SampleEncoding::kInt16 ? 32768 : 128;
  for (size_t i = 0; i < 2 * samples.size(); ++i) {
    float& component = i % 2 == 0 ? samples[i / 2].re : samples[i / 2].im;
    const auto integer = static_cast<int16_t>(std::lround(component * scale));
    component = static_cast<float>(integer) / scale;
    if (encoding == SampleEncoding::kFloat32) {
      std::memcpy(&bytes[i * component_bytes], &component, sizeof(component));
    } else if (encoding == SampleEncoding::kInt16) {
      std::memcpy(&bytes[i * component_bytes], &integer, sizeof(integer));
    } else {
      bytes[i] = static_cast<uint8_t>(integer + (encoding == SampleEncoding::kUint8 ? 128 : 0));
    }
  }
  return bytes;
}

/// Interpolates with the filter of the nearest phase, in float64.
ComplexDouble interpolate_cut(const ExtractWindows::Interpolator& interpolator,
                              std::span<const Complex> cut, double position) {
  const int phase_count = 1 << interpolator.phase_bits;
  const double rounded = std::floor(position * phase_count + 0.5) / phase_count;
  const auto whole = static_cast<int>(std::floor(rounded));
  const Complex* filter =
      interpolator.filters + std::lround((rounded - whole) * phase_count) * interpolator.tap_count;
  return sum_terms(interpolator.tap_count, [&](int tap) {
    const int index = whole + tap + 1 - interpolator.tap_count / 2;
    return index >= 0 && index < std::ssize(cut)
               ? to_complex_double(cut[index]) * double{filter[tap].re}
               : 0;
  });
}

ComplexVector compute_window_reference(const ExtractWindows& op, const WindowFrame& frame,
                                       const FrameMetadata& metadata,
                                       std::span<const Complex> cut) {
  const ExtractWindows::Layout& layout = op.layout;
  const ComplexVector corrected = make_vector(layout.filled_count, [&](int n) {
    const int index = static_cast<int>(frame.origin) + frame.first_output + n;
    ComplexDouble x = index >= 0 && index < std::ssize(cut) ? to_complex_double(cut[index]) : 0;
    if (frame.is_interpolated)
      x = interpolate_cut(op.interpolator, cut,
                          frame.origin + (frame.first_output + n) * op.interpolator.step);
    if (n < frame.valid_begin || n >= frame.valid_end) return x;
    x -= to_complex_double(frame.dc);
    return metadata.is_centered ? x - std::conj(x) * to_complex_double(op.receiver_image) : x;
  });
  const double scale =
      std::sqrt(layout.preamble_count / compute_energy(std::span(corrected).subspan(
                                            layout.preamble_start, layout.preamble_count)));
  return make_vector(layout.length, [&](int n) {
    const double phase = -1.0 * metadata.cfo * (n - layout.phase_origin);
    return n < layout.filled_count ? corrected[n] * compute_phasor(phase) * scale : 0;
  });
}

}  // namespace

OpTestCase make_gather_cuts_case(SampleEncoding encoding, bool swap_iq) {
  return {
      fmt::format("gather_cuts_encoding{}{}", static_cast<int>(encoding),
                  swap_iq ? "_swapped" : ""),
      [=](OpTestContext& context) {
        constexpr int kHalfCount = 700;
        constexpr int64_t kFirstIndex = int64_t{1} << 40;
        constexpr double kShift = 5.0 / 32;  // Turns per sample, for row 1.
        constexpr Complex kCaptureDc{0.03F, -0.01F};
        // Only the second half of the input is clipped.
        std::vector<Complex> samples = draw_limited_noise(kHalfCount, 0.9F, context.get_random());
        std::ranges::copy(draw_limited_noise(kHalfCount, 0.15F, context.get_random()),
                          std::back_inserter(samples));
        const std::vector<uint8_t> bytes = encode_samples(samples, encoding);
        std::vector<CutFrame> frames;
        int total_count = 0;
        for (const uint16_t row : {0, 1}) {
          for (const int first : {-40, 33, kHalfCount + 300}) {
            frames.push_back(
                {first, total_count, 641, row, {0.02F, 0.01F * static_cast<float>(row)}});
            total_count += frames.back().sample_count + 1;
          }
        }
        const InputView input{
            {context.upload(bytes), kFirstIndex, kFirstIndex + std::ssize(samples), encoding,
             swap_iq},
            2,
            context.upload(std::vector<PhaseStep>{0, static_cast<PhaseStep>(kShift * 0x1p64)}),
            context.upload(std::vector(InputView::kDcRingSize, kCaptureDc)),
            256};
        auto* cuts = context.allocate_output<Complex>(total_count);
        context.ops = {
            GatherCuts{static_cast<int>(frames.size()), context.upload(frames), input, cuts}};
        context.verify = [=, &context] {
          for (const CutFrame& frame : frames) {
            ComplexVector expected = make_vector(frame.sample_count, [&](int n) -> ComplexDouble {
              const int index = frame.first_sample + n;
              if (index < 0 || index >= std::ssize(samples)) return 0;
              ComplexDouble x = to_complex_double(samples[index]);
              if (swap_iq) x = {x.imag(), x.real()};
              if (frame.row == 1)
                x = (x - to_complex_double(kCaptureDc)) * compute_phasor(kShift * index);
              return x - to_complex_double(frame.dc);
            });
            expected.emplace_back(frame.row == 1 && frame.first_sample > kHalfCount ? 1 : 0);
            context.expect_near("cuts", cuts + frame.destination, to_interleaved(expected),
                                kFloat32Tolerance);
          }
        };
      }};
}

OpTestCase make_extract_windows_case(const WindowShape& shape, double cut_rate_hz) {
  return {
      fmt::format("extract_windows_{}_from{:g}", shape.get_length(), cut_rate_hz / 1e6),
      [=](OpTestContext& context) {
        constexpr int kFrameCount = 4;
        constexpr int kMargin = 3;
        constexpr float kPayloadNoise = 0.25F;
        const ExtractWindows::Layout layout = make_window_layout(shape, kMargin);
        const ExtractWindows::Interpolator interpolator =
            make_interpolator(cut_rate_hz, shape.rate_hz);
        const auto cut_size = static_cast<int>((layout.length + 60) * interpolator.step);
        PayloadStatistics payload{};
        payload.noise_variance = kPayloadNoise;
        std::vector<std::vector<Complex>> cuts(kFrameCount);
        std::vector<WindowFrame> frames(kFrameCount);
        std::vector<FrameMetadata> metadata(kFrameCount);
        // Frame 1 is clipped, and frame 2 is flagged so. Frames 2 and 3 extend past their cuts.
        for (int i = 0; i < kFrameCount; ++i) {
          cuts[i] = draw_limited_noise(i < 2 ? cut_size : cut_size / 2, i == 1 ? 0.15F : 1,
                                       context.get_random());
          std::vector<Complex> flagged = cuts[i];
          flagged.push_back({i == 2 ? 1.0F : 0.0F, 0});
          const bool is_interpolated = i % 2 == 0;
          const double origin = (layout.preamble_start + (i < 2 ? 30 : -5)) * interpolator.step;
          frames[i] = {context.upload(flagged),
                       static_cast<int>(cuts[i].size()),
                       static_cast<float>(std::round(origin) + (is_interpolated ? 0.37 : 0)),
                       {0.02F, -0.03F},
                       static_cast<int16_t>(-layout.preamble_start),
                       static_cast<int16_t>(i < 2 ? 0 : 5),
                       static_cast<int16_t>(layout.filled_count / (i < 2 ? 1 : 2)),
                       is_interpolated};
          metadata[i].payload = i == 0 ? context.upload(std::vector{payload}) : nullptr;
          metadata[i].cfo = context.get_random().next_uniform(-5e-3F, 5e-3F);
          metadata[i].is_centered = i != 1;
        }
        const ExtractWindows host_op{
            kFrameCount,
            context.upload(frames),
            context.upload(metadata),
            interpolator,
            layout,
            {0.01F, -0.02F},
            context.allocate_output<Complex>(extent(kFrameCount, layout.length)),
            context.allocate_output<WindowQuality>(kFrameCount)};
        ExtractWindows op = host_op;
        op.interpolator.filters = context.upload(std::vector(
            interpolator.filters,
            interpolator.filters + extent(interpolator.tap_count, 1 << interpolator.phase_bits)));
        context.ops = {op};
        context.verify = [=, &context] {
          for (int i = 0; i < kFrameCount; ++i) {
            context.expect_near(
                "windows", op.windows + extent(i, layout.length),
                to_interleaved(compute_window_reference(host_op, frames[i], metadata[i], cuts[i])),
                kFloat32Tolerance);
            const WindowQuality quality = context.download(op.qualities + i, 1)[0];
            context.expect_true(quality.is_clipped == (i == 1 || i == 2 ? 1 : 0) &&
                                    quality.payload_noise_variance == (i == 0 ? kPayloadNoise : 0),
                                fmt::format("qualities[{}] matches the input", i));
          }
        };
      }};
}

}  // namespace rfprint::selftest
