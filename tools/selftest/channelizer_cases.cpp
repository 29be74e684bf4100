// Cases for the operations in kernels/ops/channelize.hpp.
#include <fmt/format.h>

#include <numbers>

#include "dsp/channelizer.hpp"
#include "dsp/resampler.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {
namespace {

/// Random samples with a DC offset, in device memory and as the values that they encode.
struct EncodedSignal {
  EncodedSignal(OpTestContext& context, int count, SampleEncoding encoding, bool swap_iq) {
    std::vector<int> levels(extent(2, count));
    for (int& level : levels) level = static_cast<int>(context.get_random().next_index(200)) - 72;
    levels[0] = -128;
    const auto upload_as = [&]<class Component>(Component scale, int zero) -> const void* {
      std::vector<Component> components(levels.size());
      for (size_t i = 0; i < levels.size(); ++i)
        components[i] = static_cast<Component>(static_cast<float>(levels[i] + zero) * scale);
      return context.upload(components);
    };
    const void* data = encoding == SampleEncoding::kFloat32 ? upload_as(0x1p-7F, 0)
                       : encoding == SampleEncoding::kInt16 ? upload_as(int16_t{256}, 0)
                       : encoding == SampleEncoding::kInt8  ? upload_as(int8_t{1}, 0)
                                                            : upload_as(uint8_t{1}, 128);
    samples = {data, 0, count, encoding, swap_iq};
    values.reserve(count);
    for (size_t i = 0; i < levels.size(); i += 2)
      values.emplace_back(levels[i + (swap_iq ? 1 : 0)] / 128.0,
                          levels[i + (swap_iq ? 0 : 1)] / 128.0);
  }

  EncodedSamples samples{};
  std::vector<ComplexDouble> values;
};

RealVector interleave_parts(const std::vector<ComplexDouble>& values) {
  RealVector parts;
  for (const ComplexDouble value : values) parts.insert(parts.end(), {value.real(), value.imag()});
  return parts;
}

OpTestCase make_convert_samples_case(int count, SampleEncoding encoding, bool swap_iq) {
  return {fmt::format("convert_samples_{}_{}_{}", count, static_cast<int>(encoding), swap_iq),
          [=](OpTestContext& context) {
            const EncodedSignal signal(context, count, encoding, swap_iq);
            auto* output = context.allocate_output<Complex>(count);
            context.ops = {ConvertSamples{signal.samples, output}};
            context.verify = [=, &context] {
              context.expect_near("samples", output, interleave_parts(signal.values), 0);
            };
          }};
}

OpTestCase make_copy_rows_case() {
  return {"copy_rows", [](OpTestContext& context) {
            constexpr int kRowCount = 3;
            constexpr size_t kPitch = 2100;
            constexpr int kCount = 1031;
            RealVector expected = context.draw_normal(2 * kPitch * kRowCount);
            Complex* rows = context.upload_complex(expected);
            context.ops = {CopyRows{kRowCount, kCount, kPitch, rows + kCount + 5, rows},
                           CopyRows{kRowCount, 7, kPitch, nullptr, rows + kCount}};
            for (size_t row = 0; row < kRowCount; ++row) {
              double* values = &expected[2 * kPitch * row];
              std::copy_n(values + extent(2, kCount + 5), 2 * kCount, values);
              std::fill_n(values + extent(2, kCount), 2 * 7, 0);
            }
            context.verify = [=, &context] { context.expect_near("rows", rows, expected, 0); };
          }};
}

/// The second call wraps around the end of the rings, and its windows include the first call.
OpTestCase make_dc_offset_case() {
  return {"dc_offset", [](OpTestContext& context) {
            constexpr int kSize = 64;
            constexpr int kWindow = DcMeasurements::kWindowBlocks;
            constexpr int kCount = 9;
            constexpr int kNeighborBins = MeasureDcOffset::kNeighborBins;
            constexpr int64_t kFirst = InputView::kDcRingSize - 3;
            RealVector spectra = context.draw_normal(extent(2, kSize, kWindow + kCount));
            for (size_t i = 0; i < spectra.size(); i += extent(2, kSize)) spectra[i] += 0.25;
            float* rings = context.allocate_output<float>(extent(3, DcMeasurements::kSize));
            const DcMeasurements measurements{
                rings, {rings + DcMeasurements::kSize, rings + extent(2, DcMeasurements::kSize)}};
            auto* dc_offsets = context.allocate_output<Complex>(InputView::kDcRingSize);
            context.ops = {MeasureDcOffset{kSize,
                                           {kFirst - kWindow, kWindow + kCount, 0},
                                           context.upload_complex(spectra),
                                           measurements},
                           AverageDcOffset{{kFirst, kCount, 0}, measurements, dc_offsets}};
            context.verify = [=, &context] {
              const auto get_bin = [&](int block, int bin) {
                const double* parts = &spectra[2 * (extent(block, kSize) + (bin + kSize) % kSize)];
                return ComplexDouble(parts[0], parts[1]) / double{kSize};
              };
              for (int i = 0; i < kCount; ++i) {
                ComplexDouble total = 0;
                double total_weight = 0;
                for (int block = i + 1; block <= i + kWindow; ++block) {
                  double power = 0;
                  for (int k = 1; k <= kNeighborBins; ++k)
                    power += std::norm(get_bin(block, k)) + std::norm(get_bin(block, -k));
                  total += get_bin(block, 0) * (2 * kNeighborBins / power);
                  total_weight += 2 * kNeighborBins / power;
                }
                const ComplexDouble mean = total / total_weight;
                const double gain = std::max(1 - 4 / (std::norm(mean) * total_weight), 0.0);
                context.expect_near("dc_offset", dc_offsets + (kFirst + i) % InputView::kDcRingSize,
                                    interleave_parts({mean * gain}), 10 * kFloat32Tolerance);
              }
            };
          }};
}

/// Returns the sample at `position` of `input`, after a shift by -`offset_hz` and a direct-form
/// low-pass filter.
ComplexDouble compute_channel_sample(const std::vector<ComplexDouble>& input, double rate_hz,
                                     double offset_hz, ComplexDouble dc, int position) {
  constexpr int kRadius = 12;
  const double center = position * rate_hz / 20e6;
  const double scale = std::max(rate_hz / 20e6, 1.0);
  ComplexDouble total = 0;
  for (auto n = static_cast<int64_t>(std::ceil(center - kRadius * scale));
       static_cast<double>(n) <= center + kRadius * scale; ++n) {
    const auto index = static_cast<double>(n);
    const ComplexDouble x = n >= 0 && n < std::ssize(input) ? input[n] : 0;
    total += (x - dc) * std::polar(compute_kaiser_sinc((index - center) / scale, kRadius) / scale,
                                   -2 * std::numbers::pi * offset_hz / rate_hz * index);
  }
  return total;
}

OpTestCase make_channelize_case(double rate_hz, const std::vector<double>& offsets_hz,
                                SampleEncoding encoding) {
  return {
      fmt::format("channelize_{:.0f}_{}", rate_hz, offsets_hz.size()), [=](OpTestContext& context) {
        constexpr int kBlockCount = 3;
        constexpr int kCheckedStep = 7;
        const auto channelizer =
            std::make_shared<Channelizer>(context.get_backend(), rate_hz, offsets_hz, 1024);
        const BlockLayout layout = channelizer->get_layout();
        const int pitch = kBlockCount * layout.output_hop;
        // The input ends inside the last block.
        const EncodedSignal signal(context, static_cast<int>(2.6 * layout.input_hop), encoding,
                                   offsets_hz.size() == 1);
        auto* rows = context.allocate_output<Complex>(offsets_hz.size() * pitch);
        context.public_calls = [=] {
          channelizer->channelize(signal.samples, 0, 1, rows, pitch);
          channelizer->channelize(signal.samples, 1, 2, rows + layout.output_hop, pitch);
        };
        context.verify = [=, &context] {
          const std::vector<Complex> dc_offsets =
              context.download(channelizer->make_input_view({}).dc_offsets, kBlockCount);
          context.expect_true(norm(dc_offsets[1] - Complex{0.215F, 0.215F}) < 0.01F,
                              "the DC offset is that of the input");
          const std::vector<Complex> actual = context.download(rows, offsets_hz.size() * pitch);
          double error_energy = 0;
          double energy = 0;
          for (size_t i = 0; i < actual.size(); i += kCheckedStep) {
            const double offset_hz = offsets_hz[i / pitch];
            const auto position = static_cast<int>(i % pitch);
            const Complex dc =
                offset_hz == 0 ? Complex{} : dc_offsets[position / layout.output_hop];
            const ComplexDouble expected =
                compute_channel_sample(signal.values, rate_hz, offset_hz, {dc.re, dc.im}, position);
            error_energy += std::norm(ComplexDouble(actual[i].re, actual[i].im) - expected);
            energy += std::norm(expected);
          }
          // The channelizer omits the reference's stopband, which is 65 dB down.
          const double error_db = 10 * std::log10(error_energy / energy);
          context.expect_true(error_db < -57,
                              fmt::format("the error of {:.1f} dB is below -57 dB", error_db));
        };
      }};
}

}  // namespace

std::vector<OpTestCase> make_channelizer_cases() {
  using enum SampleEncoding;
  std::vector<OpTestCase> cases{make_copy_rows_case(),
                                make_dc_offset_case(),
                                make_channelize_case(80e6, {-25e6, 0, 5e6}, kInt16),
                                make_channelize_case(20e6, {3.3e6}, kFloat32),
                                make_channelize_case(25e6, {-7e6, 0}, kInt8),
                                make_channelize_case(56e6, {19.123e6}, kUint8),
                                make_channelize_case(61.44e6, {-20e6, 5e6}, kInt16),
                                make_channelize_case(11e6, {0.3e6}, kFloat32),
                                make_channelize_case(47.123456e6, {-15e6, 0, 1.7e6}, kInt16),
                                make_channelize_case(500e6, {235e6}, kInt8)};
  for (const SampleEncoding encoding : {kFloat32, kInt16, kInt8, kUint8}) {
    cases.insert(cases.end(), {make_convert_samples_case(515, encoding, false),
                               make_convert_samples_case(67, encoding, true)});
  }
  return cases;
}

}  // namespace rfprint::selftest
