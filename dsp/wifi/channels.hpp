// The frequencies of the 20 MHz Wi-Fi channels.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

namespace rfprint {

inline constexpr int kMaxWifiChannel = 233;

/// The bands by their frequency in whole GHz, in the order in which an ambiguous channel number is
/// assigned to them.
inline constexpr std::array kWifiBands{2, 5, 6};

/// Returns the center frequency of 20 MHz channel `number` in one of kWifiBands, or nullopt if that
/// band has no such channel.
constexpr std::optional<double> get_wifi_channel_hz(int number, int band_ghz) {
  if (band_ghz == 2 && number >= 1 && number <= 14)
    return number == 14 ? 2484e6 : 2407e6 + 5e6 * number;
  if (band_ghz == 5 && ((number >= 32 && number <= 144 && number % 4 == 0) ||
                        (number >= 149 && number <= 177 && number % 4 == 1)))
    return 5000e6 + 5e6 * number;
  if (band_ghz == 6 && number == 2) return 5935e6;
  if (band_ghz == 6 && number >= 1 && number <= kMaxWifiChannel && number % 4 == 1)
    return 5950e6 + 5e6 * number;
  return std::nullopt;
}

/// Calls f(number, frequency_hz) for each channel of each band.
template <class F>
constexpr void for_each_wifi_channel(F f) {
  for (const int band_ghz : kWifiBands) {
    for (int number = 1; number <= kMaxWifiChannel; ++number) {
      if (const std::optional<double> frequency_hz = get_wifi_channel_hz(number, band_ghz))
        f(number, *frequency_hz);
    }
  }
}

/// Returns the number of the channel whose center is within 1 MHz of `frequency_hz`, if any.
constexpr std::optional<int> find_wifi_channel(double frequency_hz) {
  if (!(frequency_hz > 2e9 && frequency_hz < 8e9)) return std::nullopt;
  const auto get_nearest = [&](double origin_hz) {
    return static_cast<int>((frequency_hz - origin_hz + 2.5e6) / 5e6);
  };
  const std::pair<int, int> candidates[] = {{get_nearest(2407e6), 2},
                                            {14, 2},
                                            {get_nearest(5000e6), 5},
                                            {2, 6},
                                            {get_nearest(5950e6), 6}};
  for (const auto& [number, band_ghz] : candidates) {
    const double error_hz = get_wifi_channel_hz(number, band_ghz).value_or(-1e9) - frequency_hz;
    if (error_hz > -1e6 && error_hz < 1e6) return number;
  }
  return std::nullopt;
}

/// The distance from a channel's center to the edge of its outermost subcarrier.
inline constexpr double kOccupiedHalfWidthHz = 8.3e6;

/// Returns the largest offset of a Wi-Fi channel from the center of a capture at `rate_hz` for
/// which the capture contains all of its subcarriers.
constexpr double get_max_covered_offset_hz(double rate_hz) {
  return std::max(rate_hz / 2 - kOccupiedHalfWidthHz, 0.0);
}

/// Returns the largest offset at which a Wi-Fi channel is received at all. About a fifth of its
/// band is then outside the capture.
constexpr double get_max_receivable_offset_hz(double rate_hz) {
  return std::max(rate_hz / 2 - 5e6, 0.0);
}

}  // namespace rfprint
