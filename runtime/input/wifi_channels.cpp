#include "runtime/input/wifi_channels.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "dsp/wifi/channels.hpp"
#include "rfprint/error.hpp"

namespace rfprint {
namespace {

/// Returns the sorted frequencies of `numbers` in one band, or none if it lacks any of them.
std::vector<double> get_band_frequencies_hz(const std::vector<int>& numbers, int band_ghz) {
  std::set<double> frequencies_hz;
  for (const int number : numbers) {
    const std::optional<double> frequency_hz = get_wifi_channel_hz(number, band_ghz);
    if (!frequency_hz) return {};
    frequencies_hz.insert(*frequency_hz);
  }
  return {frequencies_hz.begin(), frequencies_hz.end()};
}

/// Returns the lowest usual rate of a USRP at which a channel at `offset_hz` lies in the central
/// 80% of the band, where the radio's decimation filters are flat.
double select_radio_rate_hz(double offset_hz) {
  for (const double rate_mhz : {25, 40, 50, 56, 100, 125, 200, 250, 400}) {
    if (0.4e6 * rate_mhz >= offset_hz + kOccupiedHalfWidthHz) return rate_mhz * 1e6;
  }
  return 500e6;
}

}  // namespace

WifiChannels WifiChannels::parse(std::string_view text) {
  if (text == "all") return {.is_all = true};
  WifiChannels channels;
  std::string_view list = text;
  for (const auto& [prefix, band_ghz] : {std::pair("2.4g:", 2), {"5g:", 5}, {"6g:", 6}}) {
    if (!text.starts_with(prefix)) continue;
    channels.band_ghz = band_ghz;
    list.remove_prefix(std::string_view(prefix).size());
  }
  for (size_t first = 0; first <= list.size();) {
    const size_t end = std::min(list.find(',', first), list.size());
    const auto [parsed_end, error] =
        std::from_chars(list.data() + first, list.data() + end, channels.numbers.emplace_back());
    if (error != std::errc() || parsed_end != list.data() + end) {
      throw Error(fmt::format(
          "`wifi_channel={}` is invalid; expected a channel number, a list such as 1,6,11 or "
          "6g:1,5, or all",
          text));
    }
    first = end + 1;
  }
  get_wifi_frequencies_hz(channels, 0);
  return channels;
}

std::vector<double> get_wifi_frequencies_hz(const WifiChannels& channels, double center_hz) {
  std::vector<double> best;
  for (const int band_ghz : kWifiBands) {
    if (channels.band_ghz != 0 && channels.band_ghz != band_ghz) continue;
    std::vector<double> frequencies_hz = get_band_frequencies_hz(channels.numbers, band_ghz);
    if (frequencies_hz.empty()) continue;
    if (best.empty() || std::abs(frequencies_hz[0] - center_hz) < std::abs(best[0] - center_hz))
      best = std::move(frequencies_hz);
  }
  if (!best.empty() || channels.numbers.empty()) return best;
  throw Error(fmt::format(
      "`wifi_channel={}` is not {} {}; set `freq` for other frequencies",
      fmt::join(channels.numbers, ","),
      channels.numbers.size() == 1 ? "a 20 MHz channel" : "a list of 20 MHz channels of one band",
      channels.band_ghz == 0 ? "at 2.4, 5 or 6 GHz" : "in the given band"));
}

double get_channel_offset_hz(double frequency_hz, double center_hz) {
  constexpr double kTuningToleranceHz = 1e3;  // A smaller difference is left in the CFO.
  return std::abs(frequency_hz - center_hz) < kTuningToleranceHz ? 0 : frequency_hz - center_hz;
}

std::vector<double> find_covered_offsets_hz(double center_hz, double rate_hz) {
  std::set<double> offsets_hz;
  double min_distance_hz = INFINITY;
  for_each_wifi_channel([&](int /*number*/, double frequency_hz) {
    const double offset_hz = get_channel_offset_hz(frequency_hz, center_hz);
    if (std::abs(offset_hz) > get_max_covered_offset_hz(rate_hz)) return;
    offsets_hz.insert(offset_hz);
    min_distance_hz = std::min(min_distance_hz, std::abs(offset_hz));
  });
  if (min_distance_hz >= 1e6 && std::abs(min_distance_hz - 10e6) >= 1e6) offsets_hz.insert(0);
  return {offsets_hz.begin(), offsets_hz.end()};
}

void require_receivable_channel(double frequency_hz, double center_hz, double rate_hz,
                                const std::string& source) {
  if (std::abs(get_channel_offset_hz(frequency_hz, center_hz)) <=
      get_max_receivable_offset_hz(rate_hz))
    return;
  throw Error(fmt::format(
      "{}: `wifi_channel={}` is at {:g} MHz, but the capture covers only {:g} to {:g} MHz", source,
      find_wifi_channel(frequency_hz).value_or(0), frequency_hz / 1e6,
      (center_hz - rate_hz / 2) / 1e6, (center_hz + rate_hz / 2) / 1e6));
}

RadioSettings resolve_radio_settings(const InputOptions& options) {
  RadioSettings radio = options.radio;
  // Without a frequency, all channels are those of the 2.4 GHz band.
  const bool is_whole_band = options.wifi_channels.is_all && radio.frequency_hz == 0;
  const std::vector<double> frequencies_hz = get_wifi_frequencies_hz(
      is_whole_band ? WifiChannels{.numbers = {1, 13}} : options.wifi_channels, radio.frequency_hz);
  if (!frequencies_hz.empty()) {
    if (radio.frequency_hz == 0) {
      radio.frequency_hz =
          (frequencies_hz.front() + frequencies_hz.back()) / 2 - options.frequency_offset_hz;
    }
    const double max_offset_hz =
        std::max(std::abs(get_channel_offset_hz(frequencies_hz.front(), radio.frequency_hz)),
                 std::abs(get_channel_offset_hz(frequencies_hz.back(), radio.frequency_hz)));
    if (max_offset_hz > 0)
      radio.rate_hz = std::max(radio.rate_hz, select_radio_rate_hz(max_offset_hz));
  }
  if (options.raw.rate_hz != 0) radio.rate_hz = options.raw.rate_hz;
  if (is_whole_band) return radio;
  for (const double frequency_hz : frequencies_hz)
    require_receivable_channel(frequency_hz, radio.frequency_hz, radio.rate_hz, "the radio");
  return radio;
}

}  // namespace rfprint
