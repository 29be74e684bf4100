// The constant tables of the OFDM receiver's operations, and the data layouts that they index.
#pragma once

#include "kernels/ops/ofdm/format.hpp"

namespace rfprint::ofdm {

/// Operations process this many symbols together, one in each SIMD lane.
inline constexpr int kTileSymbols = 8;

/// Tones are HT's data subcarriers in ascending order, followed by the pilots. Legacy frames leave
/// the first and last kOuterToneCount data tones unused.
inline constexpr int kDataToneCount = 52;
inline constexpr int kToneCount = kDataToneCount + kPilotCount;
inline constexpr int kOuterToneCount = 2;

/// A tile's soft bits are [bit of the constellation point][data tone][symbol], as int8. A value is
/// positive for a 1. Punctured code bits are read from a row of zeros.
inline constexpr int kSoftPlaneBytes = kDataToneCount * kTileSymbols;
inline constexpr int kSoftZeroOffset = 6 * kSoftPlaneBytes;
inline constexpr int kSoftTileBytes = round_up(kSoftZeroOffset + kTileSymbols, 64);

/// A trellis state is the last six bits, with the newest least significant. Butterfly i leads from
/// the states i and i + kButterflyCount to the states 2i and 2i + 1.
inline constexpr int kStateCount = 64;
inline constexpr int kButterflyCount = kStateCount / 2;
/// The initial path metric of every state but 0. No path gains as much in six steps.
inline constexpr int kUnreachableMetric = -4000;

struct RateTable {
  static constexpr int kMaxDataBitsPerSymbol = 260;

  int data_bits_per_symbol;
  int bits_per_subcarrier;
  int axis_bits;       ///< Bits on the I axis, and on the Q axis except in BPSK.
  float inverse_unit;  ///< Scales the constellation's coordinates to odd integers.
  /// For each trellis step of a tile's first symbol, the offsets of its two soft bits in the tile.
  /// They undo the interleaving and the puncturing.
  uint16_t soft_offsets[kMaxDataBitsPerSymbol][2];

  /// Returns the number of data symbols for a PSDU of `length` bytes.
  RF_HD int count_symbols(int length) const {
    return ceil_div(count_data_bits(length), data_bits_per_symbol);
  }
};

struct ReceiverTables {
  static constexpr int kFirstHtRate = 8;
  static constexpr int kTaperLength = 128;

  RateTable rates[2 * kFirstHtRate];  ///< 6 to 54 Mb/s, then HT's MCS 0 to 7.
  int rate_indices[16];               ///< By L-SIG's RATE field; -1 for an invalid one.

  Complex twiddles[128];          ///< exp(-j 2 pi i / 128).
  Complex long_symbol[kFftSize];  ///< One period of the L-LTF, conjugated, at unit power.
  /// The change to the first of them from the cross-fade with the L-STF.
  Complex transition;
  float taper[kTaperLength];  ///< A Hann window with a sum of 1.

  float subcarriers[kToneCount];  ///< Each tone's subcarrier, from -28 to 28.
  float training[kToneCount];     ///< The HT-LTF, which equals the L-LTF on the legacy tones.
  int fft_rows[kToneCount];       ///< The row of each tone in the output of transform_tile().

  /// The two code bits, as +1 or -1, on each butterfly's branch from state i to state 2i. Both
  /// generators tap the newest and the oldest bit, so flipping either flips both signs.
  int16_t branch_signs[2][kButterflyCount];

  /// The scrambler's output as consecutive words, least significant bit first.
  uint32_t scrambler_words[Scrambler::kPeriod];
  /// The index of the word that follows SERVICE, by the first 7 bits of SERVICE.
  uint8_t scrambler_indices[128];
};

}  // namespace rfprint::ofdm
