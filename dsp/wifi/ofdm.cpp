#include "dsp/wifi/ofdm.hpp"

#include <algorithm>
#include <string_view>

namespace rfprint::ofdm {
namespace {

/// `signs` holds '+', '-' or '0' for the subcarriers `first`, `first` + `step`, and so on.
Spectrum make_spectrum_from_signs(std::string_view signs, int first, int step, Complex amplitude) {
  Spectrum spectrum{};
  for (const char sign : signs) {
    if (sign != '0') spectrum[get_fft_bin(first)] = amplitude * (sign == '+' ? 1.0F : -1.0F);
    first += step;
  }
  return spectrum;
}

/// `puncturing_pattern` has a '1' for each transmitted bit of the rate-1/2 code. The variables n,
/// s, k and i are those of the standard's interleaver.
Rate make_rate(int mbps, unsigned signal_code, int bits_per_subcarrier,
               std::string_view puncturing_pattern) {
  const bool is_ht = mbps == 0;
  const int n = (is_ht ? HtTones::kDataCount : kDataSubcarrierCount) * bits_per_subcarrier;
  const int column_count = is_ht ? 13 : 16;
  Rate rate{mbps,
            n * static_cast<int>(puncturing_pattern.size()) /
                static_cast<int>(2 * std::ranges::count(puncturing_pattern, '1')),
            signal_code,
            bits_per_subcarrier,
            {}};
  const int s = rate.get_axis_bits();
  rate.code_positions.resize(n);
  uint16_t position = 0;
  for (int k = 0; k < n; ++k, ++position) {
    while (puncturing_pattern[position % puncturing_pattern.size()] == '0') ++position;
    const int i = n / column_count * (k % column_count) + k / column_count;
    rate.code_positions[s * (i / s) + (i + n - column_count * i / n) % s] = position;
  }
  return rate;
}

}  // namespace

const Spectrum& get_l_stf() {
  static const Spectrum spectrum =
      make_spectrum_from_signs("+-+--+0--++++", -24, 4, Complex{1, 1} * std::sqrt(13.0F / 6));
  return spectrum;
}

const Spectrum& get_l_ltf() {
  static const Spectrum spectrum = make_spectrum_from_signs(
      "++--++-+-++++++--++-+-++++0+--++-+-+-----++--+-+-++++", -26, 1, {1, 0});
  return spectrum;
}

const Spectrum& get_ht_ltf() {
  static const Spectrum spectrum = [] {
    Spectrum extended = get_l_ltf();
    for (const int k : {-28, -27, 27, 28}) extended[get_fft_bin(k)] = {k < 0 ? 1.0F : -1.0F, 0};
    return extended;
  }();
  return spectrum;
}

float Rate::get_unit_amplitude() const {
  if (bits_per_subcarrier == 1) return 1;
  return std::sqrt(1.5F / static_cast<float>((1 << bits_per_subcarrier) - 1));
}

const std::array<Rate, 8>& get_legacy_rates() {
  static const std::array<Rate, 8> table{
      make_rate(6, 0b1011, 1, "11"),    make_rate(9, 0b1111, 1, "111001"),
      make_rate(12, 0b1010, 2, "11"),   make_rate(18, 0b1110, 2, "111001"),
      make_rate(24, 0b1001, 4, "11"),   make_rate(36, 0b1101, 4, "111001"),
      make_rate(48, 0b1000, 6, "1110"), make_rate(54, 0b1100, 6, "111001")};
  return table;
}

const std::array<Rate, 8>& get_ht_rates() {
  static const std::array<Rate, 8> table{
      make_rate(0, 0, 1, "11"),     make_rate(0, 1, 2, "11"),        make_rate(0, 2, 2, "111001"),
      make_rate(0, 3, 4, "11"),     make_rate(0, 4, 4, "111001"),    make_rate(0, 5, 6, "1110"),
      make_rate(0, 6, 6, "111001"), make_rate(0, 7, 6, "1110011001")};
  return table;
}

}  // namespace rfprint::ofdm
