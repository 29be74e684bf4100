#include "runtime/input/decode_statistics.hpp"

#include <algorithm>
#include <numeric>

#include "dsp/features/packet_window.hpp"
#include "dsp/wifi/dsss.hpp"

namespace rfprint {
namespace {

bool is_frame_valid(const Frame& frame) {
  // HE-SIG-A's CRC has only 4 bits, but HE also requires L-SIG to be repeated exactly.
  return frame.fcs_ok || frame.phy == Phy::kDsss || frame.phy == Phy::kEht ||
         (frame.bandwidth_mhz != 0 && frame.psdu.empty());
}

bool has_two_level_components(std::span<const Complex> samples) {
  const float scale = 1 / static_cast<float>(samples.size());
  Complex mean{};
  for (const Complex sample : samples) mean += sample * scale;
  float mean_magnitude = 0;
  float mean_square = 0;
  for (const Complex sample : samples) {
    const Complex centered = sample - mean;
    mean_magnitude += (std::abs(centered.re) + std::abs(centered.im)) * scale / 2;
    mean_square += norm(centered) * scale / 2;
  }
  // The mean magnitude is 0.8 of the rms value for a Gaussian, and equals it for two levels.
  // Integer formats are scaled to a full scale of 1.
  return mean_magnitude > 0.35F && mean_magnitude < 1.1F &&
         mean_magnitude > 0.9F * std::sqrt(mean_square);
}

float compute_barker_contrast(const Frame& frame) {
  constexpr int kSymbolCount = 48;
  std::array<Complex, extent(kSymbolCount + 1, dsss::kSymbolSamples)> window{};
  make_window(frame, {0, static_cast<int>(window.size())}, window.data());
  std::array<float, dsss::kSymbolSamples> powers{};
  for (int n = 0; n < kSymbolCount * dsss::kSymbolSamples; ++n) {
    const float* x = &window[n].re;
    powers[n % powers.size()] += norm({BarkerFilter::filter_at(x), BarkerFilter::filter_at(x + 1)});
  }
  return std::ranges::max(powers) * dsss::kSymbolSamples /
         std::accumulate(powers.begin(), powers.end(), 1e-9F);
}

}  // namespace

void DecodeStatistics::add_frame(const Frame& frame) {
  ++detected_count;
  if (!is_frame_valid(frame)) return;
  valid_ofdm_count += get_family(frame.phy) == Family::kOfdm ? 1 : 0;
  constexpr int kMeasuredFrameCount = 4;
  const bool is_first = valid_count++ == 0;
  const bool measures_despreading =
      frame.phy == Phy::kDsss && valid_count - valid_ofdm_count <= kMeasuredFrameCount;
  if (is_first || measures_despreading) {
    Frame copy = frame;
    fetch_samples(std::array{&copy});
    if (is_first) is_two_level = has_two_level_components(copy.cut.samples);
    if (measures_despreading)
      barker_contrast = std::max(barker_contrast, compute_barker_contrast(copy));
  }
  valid_cfo_sum_hz += frame.cfo_hz;
}

}  // namespace rfprint
