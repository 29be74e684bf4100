// Reduces a decoded payload to fixed-size statistics. If the FCS is valid, every transmitted symbol
// is known, so the payload acts as a training sequence and its content cancels.
#pragma once

#include "kernels/base/math.hpp"
#include "rfprint/payload_statistics.hpp"

namespace rfprint {

/// The position of the CCK symbols of an 802.11b frame. All members are 0 if none are known.
struct CckLayout {
  static constexpr float kClockOffsetUnit = 1e-8F;

  uint8_t barker_symbol_count;  ///< The symbols before the first CCK symbol.
  /// The first blocks, which are also in the preamble's window, and give only the channel.
  uint8_t window_block_count;
  int16_t clock_offset;  ///< Relative error of the chip period, in kClockOffsetUnit.
};

/// One decoded frame in a stream of samples at 20 MS/s.
struct PayloadFrame {
  int first_sample;  ///< Index of the first sample of the first symbol's window.
  /// Offset of the transmitted data in the operation's `known_bytes`, a multiple of 4. If it is
  /// negative, only an OFDM frame's training symbol, L-SIG and pilots are known.
  int first_byte;
  uint32_t signal_bits : 24;  ///< OFDM only: L-SIG, least significant bit first.
  uint32_t rate_index : 8;    ///< OFDM only: an index of AccumulateOfdmPayload::Tables::rates.
  int16_t symbol_count;
  int16_t symbol_pitch;  ///< Stride between symbols, in samples.
  float delay;           ///< Delay of the strongest path from the start of a window, in samples.
  float cfo;             ///< The receiver's CFO estimate, in cycles per sample.
  float gain;            ///< Scales the frame to about unit power.
  Complex dc;            ///< The receiver's DC offset.
  float dc_variance;     ///< Error variance of `dc`.
  CckLayout cck;         ///< With CCK symbols, `symbol_count` counts microseconds.
};

/// Re-encodes a frame's bits and, for each subcarrier, correlates the received symbols with the
/// transmitted ones, with their I/Q image and with their cubic distortion. It removes each symbol's
/// common phase and the drift of the sample clock. The symbols are the last long training symbol,
/// L-SIG unless the frame is HT, and then the data symbols.
struct AccumulateOfdmPayload {
  static constexpr int kFftSize = 64;
  static constexpr int kTileSymbols = 8;
  static constexpr int kTileSize = kFftSize * kTileSymbols;
  static constexpr int kMaxSymbols = 128;
  static constexpr int kTeamsPerTask = 2;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 8;
  static constexpr int kFirstHtRate = 8;
  /// A code word is the output of one generator polynomial for this many data bits. Words alternate
  /// between the two polynomials.
  static constexpr int kCodeWordBits = 26;
  static constexpr int kCodeWordCount = 20;

  /// The interleaver and the puncturing for one subcarrier.
  struct Tone {
    /// For each bit of the I and the Q axis, its code word, and the left shift that makes it the
    /// most significant bit.
    uint8_t words[2][3];
    uint8_t shifts[2][3];
    float gains[2];  ///< 1 for an axis that carries data, else 0.
  };
  struct Rate {
    Tone tones[kFftSize];  ///< Indexed by the subcarrier plus 32.
    /// With each bit s as +1 or -1, a coordinate is s0 (steps[0] - s1 (steps[1] - s2 steps[2])).
    float steps[3];
    int data_bits_per_symbol;
  };
  struct Tables {
    Rate rates[2 * kFirstHtRate];     ///< 6 to 54 Mb/s, and then MCS 0 to 7.
    float training[2][kFftSize];      ///< [legacy or HT][subcarrier plus 32]
    float pilots[2][4][kMaxSymbols];  ///< [legacy or HT][pilot][symbol]
    Complex twiddles[2 * kFftSize];   ///< exp(-j 2 pi i / 128)
  };
  using CodeWords = uint32_t[kCodeWordCount][kTileSymbols];
  struct Local {
    float floats[8 * kTileSize + 24 * kFftSize + 4 * kMaxSymbols];
    CodeWords code;
  };

  int frame_count;
  const PayloadFrame* frames;
  const Complex* samples;
  /// Each frame's scrambled DATA field, least significant bit first, and 8 more readable bytes.
  const uint8_t* known_bytes;
  const Tables* tables;
  PayloadStatistics* statistics;

  RF_HD int get_team_count() const { return frame_count; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

/// Averages 802.11b symbols whose neighbors have the same relative signs, which gives one period of
/// the received waveform for the symbols +1 +1 +1 -1. A fixed matrix maps that period to the
/// channel. Barker chips lie on one axis and have nearly constant amplitude, so their I/Q image and
/// compression are almost indistinguishable from the channel, and the statistics omit both.
/// CCK symbols add only to the estimates of the CFO and the LO leakage.
struct AccumulateDsssPayload {
  static constexpr int kSymbolSamples = 20;
  static constexpr int kPeriod = 4 * kSymbolSamples;
  static constexpr int kBlockSymbols = 16;  ///< The phase is estimated once for each block.
  static constexpr int kBlockSamples = kBlockSymbols * kSymbolSamples;
  static constexpr int kMaxBlocks = 96;
  static constexpr int kTeamsPerTask = 2;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 8;
  static constexpr int kPitch = 24;  ///< Samples per symbol, padded to whole vectors.
  /// One context for each of the period's four symbols, and one for symbols with a neighbor in
  /// quadrature.
  static constexpr int kContextCount = 5;
  static constexpr int kFoldSize = kContextCount * kPitch;

  struct Tables {
    float to_channel[2][kPeriod][PayloadStatistics::kBins];
  };
  // Complex arrays are planar.
  struct Block {
    float samples[2][kBlockSamples + 8];
    float fold[2][kFoldSize];
    float symbols[2][kBlockSymbols];
    int contexts[kBlockSymbols];
    float energy;
    float padding[7];  ///< Aligns the next block.
  };
  struct Local {
    Block blocks[kMaxWarpCount];
    float rotation[2][kBlockSamples];
    float fold[2][kFoldSize];
    float corrections[2][kMaxBlocks];
    float means[2][kMaxBlocks];
    float chip_correlations[2][kMaxBlocks];
    float chip_means[2][kMaxBlocks];
    float context_weights[kContextCount];
  };

  int frame_count;
  const PayloadFrame* frames;  ///< Each `symbol_count` is a multiple of kBlockSymbols, 32 or more.
  const Complex* samples;
  /// Each frame's phases as int16 quarter cycles, with one extra symbol before and after.
  const uint8_t* known_bytes;
  const Tables* tables;
  PayloadStatistics* statistics;

  RF_HD int get_team_count() const { return frame_count; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

}  // namespace rfprint
