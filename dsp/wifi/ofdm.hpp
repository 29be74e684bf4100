// Constants and tables of the 20 MHz 802.11a/g/n OFDM PHY, shared by the modulator and the decoder.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/ops/ofdm/format.hpp"

namespace rfprint::ofdm {

inline constexpr double kSampleRateHz = 20e6;

/// One symbol's values, indexed by FFT bin.
using Spectrum = std::array<Complex, kFftSize>;
constexpr int get_fft_bin(int subcarrier) { return (subcarrier + kFftSize) % kFftSize; }

/// Subcarriers -kEdge to kEdge except DC: the data subcarriers in ascending order, then the 4
/// pilots.
template <int kEdge>
struct Tones {
  static constexpr int kCount = 2 * kEdge;
  static constexpr int kDataCount = kCount - 4;
  static constexpr std::array<int, kCount> kSubcarriers = [] {
    std::array<int, kCount> subcarriers{};
    int data = 0;
    int pilot = kDataCount;
    for (int k = -kEdge; k <= kEdge; ++k) {
      if (k != 0) subcarriers[k * k == 49 || k * k == 441 ? pilot++ : data++] = k;
    }
    return subcarriers;
  }();
};
using LegacyTones = Tones<26>;
using HtTones = Tones<28>;

inline constexpr int kSubcarrierCount = LegacyTones::kCount;
inline constexpr const std::array<int, kSubcarrierCount>& kSubcarriers = LegacyTones::kSubcarriers;

const Spectrum& get_l_stf();
const Spectrum& get_l_ltf();
const Spectrum& get_ht_ltf();

/// A modulation and coding scheme.
struct Rate {
  int mbps;  ///< Data rate in Mb/s; 0 in HT.
  int data_bits_per_symbol;
  unsigned signal_code;  ///< L-SIG's RATE field, least significant bit first.
  int bits_per_subcarrier;
  /// For each coded bit of a symbol in transmission order, its index in the unpunctured code.
  std::vector<uint16_t> code_positions;

  /// Returns the number of data symbols for a PSDU of `length` bytes.
  int count_symbols(int length) const {
    return ceil_div(count_data_bits(length), data_bits_per_symbol);
  }
  /// Returns the number of bits on the I axis, and on the Q axis except in BPSK.
  int get_axis_bits() const { return max_value(bits_per_subcarrier / 2, 1); }
  /// Returns the amplitude whose odd multiples are the constellation's coordinates.
  float get_unit_amplitude() const;
};

/// Returns the rates from 6 to 54 Mb/s. L-SIG itself uses the first.
const std::array<Rate, 8>& get_legacy_rates();

/// Returns MCS 0 to 7, for one stream in 20 MHz.
const std::array<Rate, 8>& get_ht_rates();

/// The contents of L-SIG.
struct LegacySignal {
  const Rate* rate;
  int length;  ///< PSDU length in bytes, including the FCS.

  int get_frame_samples() const { return count_frame_samples(rate->count_symbols(length)); }
  uint32_t pack_bits() const { return pack_legacy_signal(rate->signal_code, length); }
};

}  // namespace rfprint::ofdm
