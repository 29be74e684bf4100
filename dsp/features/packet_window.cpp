#include "dsp/features/packet_window.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "dsp/receiver/burst_preamble.hpp"
#include "dsp/resampler.hpp"
#include "dsp/wifi/ofdm.hpp"
#include "kernels/backend.hpp"
#include "kernels/ops/sampling.hpp"
#include "rfprint/error.hpp"

namespace rfprint {

std::pair<int, int> WindowShape::get_max_extent(Family family, double rate_hz) {
  constexpr int kMaxTransientSamples = 48;
  constexpr int kShortPreambleSamples = 1440;
  if (family == Family::kBurst) return {0, 16384};
  const auto scale_count = [&](int samples) {
    return static_cast<int>(samples * rate_hz / ofdm::kSampleRateHz);
  };
  return {scale_count(kMaxTransientSamples),
          scale_count(family == Family::kOfdm ? ofdm::kPreambleSamples : kShortPreambleSamples)};
}

void WindowShape::validate(Family family) const {
  if (!(norm(receiver_image) < 1)) {
    throw Error(fmt::format("receiver_image has magnitude {}; expected less than 1",
                            std::sqrt(norm(receiver_image))));
  }
  if (row_basis > (find_preamble ? RowBasis::kEqualized : RowBasis::kFrame))
    throw Error(fmt::format("row_basis is {}; expected 0, or 1 or 2 with find_preamble",
                            static_cast<int>(row_basis)));
  if (find_preamble) family = Family::kOfdm;
  if (family == Family::kBurst) {
    if (!(rate_hz >= 0))
      throw Error(fmt::format("sample_rate_hz is {}; expected at least 0", rate_hz));
  } else if (!(rate_hz >= ofdm::kSampleRateHz && rate_hz <= 160e6)) {
    throw Error(fmt::format("sample_rate_hz is {}; expected 20e6 to 160e6", rate_hz));
  }
  const auto check_count = [&](const char* name, int count, int min_count, int max_count) {
    if (count >= min_count && count <= max_count) return;
    throw Error(fmt::format("the {} input window has {} {} samples; expected {} to {}",
                            get_family_name(family), count, name, min_count, max_count));
  };
  const auto [max_transient, max_preamble] = get_max_extent(family, rate_hz);
  check_count("transient", transient, 0, max_transient);
  check_count("preamble", preamble, 16, max_preamble);
  check_count("padding", padding, 0, 16384);
}

void WindowShape::validate_rate(Family family, double cut_rate_hz) const {
  const bool is_compatible =
      find_preamble ? cut_rate_hz == 0 || is_rate_at_least(cut_rate_hz, rate_hz)
      : family == Family::kBurst
          ? rate_hz == 0 || cut_rate_hz == 0 ||
                (is_rate_at_least(cut_rate_hz, rate_hz) && is_rate_at_least(rate_hz, cut_rate_hz))
          : rate_hz == ofdm::kSampleRateHz || is_rate_at_least(cut_rate_hz, rate_hz);
  if (is_compatible) return;
  throw Error(
      fmt::format("the input is at {:g} MS/s, but the model reads {} packets at {:g} MS/s; {}",
                  cut_rate_hz / 1e6, get_family_name(family), rate_hz / 1e6,
                  family == Family::kBurst
                      ? "all bursts must have one rate"
                      : "record at that rate or higher, or train with a lower `sample_rate_hz`"));
}

ExtractWindows::Layout make_window_layout(const WindowShape& shape, int margin) {
  const int lead_samples = shape.transient + margin;
  return {.length = shape.get_length() + 2 * margin,
          .filled_count = lead_samples + shape.preamble + (shape.padding == 0 ? margin : 0),
          .preamble_start = lead_samples,
          .preamble_count = shape.preamble,
          .phase_origin = margin};
}

ExtractWindows::Interpolator make_interpolator(double interpolated_rate_hz, double window_rate_hz) {
  if (interpolated_rate_hz == 0) return {};
  const Resampler& resampler = Resampler::get_cached(interpolated_rate_hz, window_rate_hz);
  return {resampler.get_filters(),
          std::countr_zero(static_cast<unsigned>(resampler.get_phase_count())),
          resampler.get_tap_count(), interpolated_rate_hz / window_rate_hz};
}

WindowPlan plan_window(const Frame& frame, const WindowShape& shape, int margin) {
  const Cut& cut = frame.cut;
  const bool is_resident = frame.resident.backend != nullptr;
  const auto sample_count = static_cast<int>(frame.get_cut_size());
  const ExtractWindows::Layout layout = make_window_layout(shape, margin);
  WindowSource source{
      .cfo = shape.remove_cfo && frame.cfo_hz != 0
                 ? frame.cfo_hz / static_cast<float>(shape.rate_hz)
                 : 0,
      .is_wide = frame.bandwidth_mhz > 20,
      .payload = frame.payload.symbol_count > 0 ? &frame.payload : frame.resident.payload,
      .carrier_hz = frame.carrier_hz,
      .is_centered = frame.center_offset_hz == 0};
  float origin = 0;
  int first_output = -layout.preamble_start;
  IndexRange valid_range{0, layout.filled_count};
  double interpolated_rate_hz = 0;
  if (shape.find_preamble) {
    const BurstPreamble detection(cut);
    source.cfo = detection.cfo;
    source.has_preamble = detection.is_plausible;
    first_output += detection.start;
    valid_range = {std::max(-first_output, 0), layout.preamble_start + detection.available_samples};
    interpolated_rate_hz = detection.rate_ratio * shape.rate_hz;
  } else if (frame.phy == Phy::kBurst) {
    valid_range = {layout.preamble_start, layout.preamble_start + sample_count};
  } else {
    origin = cut.preamble_at;
    if (cut.rate_hz != shape.rate_hz || origin != std::round(origin))
      interpolated_rate_hz = cut.rate_hz;
  }
  return {{.samples = is_resident ? frame.resident.samples : cut.samples.data(),
           .sample_count = sample_count,
           .origin = origin,
           .dc = shape.track_dc ? cut.dc : Complex{},
           .first_output = static_cast<int16_t>(first_output),
           .valid_begin = static_cast<int16_t>(valid_range.begin),
           .valid_end = static_cast<int16_t>(std::min(valid_range.end, layout.filled_count)),
           .is_interpolated = interpolated_rate_hz != 0},
          source,
          interpolated_rate_hz};
}

WindowSource make_window(const Frame& frame, const WindowShape& shape, Complex* window,
                         int margin) {
  const WindowPlan plan = plan_window(frame, shape, margin);
  FrameMetadata metadata{};
  metadata.cfo = plan.source.cfo;
  metadata.is_centered = plan.source.is_centered;
  run_on_host(ExtractWindows{
      1, &plan.frame, &metadata, make_interpolator(plan.interpolated_rate_hz, shape.rate_hz),
      make_window_layout(shape, margin), shape.receiver_image, window, nullptr});
  return plan.source;
}

std::vector<float> estimate_channel_response_db(const Frame& frame) {
  std::array<Complex, ofdm::kPreambleSamples> preamble{};
  make_window(frame, {0, ofdm::kPreambleSamples}, preamble.data());
  constexpr int kTwoSymbolSamples = 2 * ofdm::kFftSize;
  // The transform starts 8 samples inside the guard interval.
  const Complex* symbols = &preamble[ofdm::kPreambleSamples - kTwoSymbolSamples - 8];
  std::vector<float> gains;
  for (int k = -26; k <= 26; ++k) {
    Complex bin{};
    for (int n = 0; n < kTwoSymbolSamples; ++n)
      bin += symbols[n] * make_phasor(static_cast<float>(-k * n) / ofdm::kFftSize);
    if (k != 0)
      gains.push_back(to_decibels(
          norm(bin) * ofdm::kSubcarrierCount / (kTwoSymbolSamples * kTwoSymbolSamples) + 1e-9F));
  }
  return gains;
}

}  // namespace rfprint
