// Constants of the 20 MHz 802.11a/g/n OFDM PHY, for both host and device code.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint::ofdm {

inline constexpr int kFftSize = 64;
inline constexpr int kPrefixSamples = 16;
inline constexpr int kSymbolSamples = kPrefixSamples + kFftSize;
inline constexpr int kFieldSamples = 160;  ///< The length of the L-STF, and of the L-LTF.
inline constexpr int kPreambleSamples = 2 * kFieldSamples;
/// The start of a single-stream HT frame's DATA field, after L-SIG, HT-SIG, HT-STF and HT-LTF.
inline constexpr int kHtDataOffset = kPreambleSamples + 5 * kSymbolSamples;
inline constexpr int kDataSubcarrierCount = 48;
inline constexpr int kPilotCount = 4;
inline constexpr int kServiceBits = 16;
inline constexpr int kTailBits = 6;
inline constexpr int kSignalBits = 24;
inline constexpr int kMaxPsduBytes = 4095;

/// Generator polynomials of the rate-1/2 convolutional code, with the newest bit least significant.
inline constexpr unsigned kGeneratorA = 0b1101101;
inline constexpr unsigned kGeneratorB = 0b1001111;

/// Returns the number of bits from SERVICE to the tail, for a PSDU of `length` bytes.
RF_HD constexpr int count_data_bits(int length) { return kServiceBits + 8 * length + kTailBits; }

/// Returns the duration of a frame with `symbol_count` symbols after L-SIG, in samples.
RF_HD constexpr int count_frame_samples(int symbol_count) {
  return kPreambleSamples + kSymbolSamples * (1 + symbol_count);
}

/// Returns L-SIG with its parity bit, least significant bit first. `rate_code` is its RATE field.
RF_HD constexpr uint32_t pack_legacy_signal(unsigned rate_code, int length) {
  const uint32_t fields = rate_code | static_cast<uint32_t>(length) << 5;
  uint32_t parity = fields;
  for (int shift = 16; shift > 0; shift /= 2) parity ^= parity >> shift;
  return fields | (parity & 1) << 17;
}

/// The LFSR x^7 + x^4 + 1. Its state is its last 7 outputs, with the newest least significant.
class Scrambler {
 public:
  static constexpr int kPeriod = 127;

  RF_HD constexpr explicit Scrambler(unsigned state) : state_(state) {}

  RF_HD constexpr uint8_t next_bit() {
    const unsigned bit = (state_ >> 3 ^ state_ >> 6) & 1;
    state_ = state_ << 1 | bit;
    return bit;
  }

 private:
  unsigned state_;
};

/// Returns 64 bits of the pilot polarity sequence from bit `first` on, least significant first.
RF_HD constexpr uint64_t get_pilot_polarity_bits(int first) {
  Scrambler scrambler(0x7F);
  for (int i = 0; i < first; ++i) scrambler.next_bit();
  uint64_t bits = 0;
  for (int i = 0; i < 64; ++i) bits |= uint64_t{scrambler.next_bit()} << i;
  return bits;
}

/// Returns the value of pilot `pilot` (0 to 3) in symbol `symbol`, where L-SIG is symbol 0.
RF_HD inline float get_pilot_value(int symbol, int pilot) {
  constexpr uint64_t kLowBits = get_pilot_polarity_bits(0);
  constexpr uint64_t kHighBits = get_pilot_polarity_bits(64);
  const int index = symbol % Scrambler::kPeriod;
  const auto bit = static_cast<int>((index < 64 ? kLowBits : kHighBits) >> (index & 63) & 1);
  return static_cast<float>(1 - 2 * (bit ^ (pilot == 3 ? 1 : 0)));
}

/// Returns the value of pilot `pilot` in HT data symbol `symbol`. The pattern rotates by one pilot
/// per symbol.
RF_HD inline float get_ht_pilot_value(int symbol, int pilot) {
  return get_pilot_value(symbol + 3, (pilot + symbol) % kPilotCount);
}

}  // namespace rfprint::ofdm
