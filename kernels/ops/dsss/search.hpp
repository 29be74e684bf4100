// The search for 802.11b frames: the start frame delimiter (SFD), the header, and the estimates
// that the preamble gives.
#pragma once

#include "kernels/ops/dsss/rake.hpp"

namespace rfprint {

/// An 802.11b frame whose header has a valid CRC. Indices are those of SampleRows.
struct DsssFrame {
  dsss::Header header;
  int row;
  int segment_start;  ///< The index of the segment that found the frame.
  int order_start;    ///< See SearchDsssFrames::horizons.
  int header_start;   ///< The index at which the header starts on the strongest path, rounded.
  float timing;       ///< The fraction of a sample that was rounded off `header_start`.
  float cfo;          ///< Carrier frequency offset in turns per sample.
  float power;        ///< Power per sample, including noise.
  float noise;        ///< Noise power per sample.
  float match;        ///< The fraction of `power` that is a Barker code through a short channel.
  Complex dc;         ///< The mean of the preamble's last samples.
  bool has_short_preamble;
  uint8_t scrambler_state;   ///< At the start of the SYNC field.
  uint8_t last_header_byte;  ///< Scrambled. It is the descrambler's state for the payload.

  RF_HD dsss::PreambleFormat get_preamble() const {
    dsss::PreambleFormat preamble = dsss::get_standard_preamble(has_short_preamble);
    preamble.scrambler_state = scrambler_state;
    return preamble;
  }
  RF_HD int get_start() const {
    return header_start - get_preamble().get_symbol_count() * dsss::kSymbolSamples;
  }
  RF_HD int get_payload_start() const {
    return header_start + get_preamble().get_header_symbol_count() * dsss::kSymbolSamples;
  }
  RF_HD int get_end() const {
    return get_payload_start() + header.get_microseconds() * dsss::kSymbolSamples;
  }
  /// Returns the end of the samples that decoding the payload reads. The margin is for the filters
  /// and for a clock offset of kMaxClockOffset.
  RF_HD int get_required_end() const { return get_end() + 48 + (get_end() - header_start) / 8000; }

  static constexpr float kMaxClockOffset = 120e-6F;
};

/// Searches segments [0, `segment_count`) of each row, independently of each other. A segment is
/// active if its Barker profile and the two before it have a common peak. An active segment is
/// demodulated, and reports the frame whose SFD ends in it. Within kOverlap samples of a boundary,
/// both segments may report it.
struct SearchDsssFrames {
  static constexpr int kOverlap = 8;
  /// The number of samples that are read from the start of a segment.
  static constexpr int kReadLength =
      BarkerProfileRing::kSegmentLength + (dsss::kHeaderBits + 2) * dsss::kSymbolSamples;
  /// The number of samples before a segment at which its frame can start.
  static constexpr int kLookback =
      (dsss::kLongPreamble.get_symbol_count() + 1) * dsss::kSymbolSamples;
  static constexpr int kSummedProfiles = 3;
  /// The number of segments by which a frame's start is expected to precede its first active one.
  static constexpr int kOnsetSegments = 3;
  static constexpr int kMaxRunSegments = 7;
  /// The number of profiles before segment 0 that are read.
  static constexpr int kHistorySegments = kMaxRunSegments + kSummedProfiles - 1;
  static constexpr int kTeamsPerTask = 32;

  SampleRows rows;
  BarkerProfileRing ring;
  int segment_count;
  int scored_count;   ///< The number of segments with a profile; more than `segment_count`.
  DsssFrame* frames;  ///< Receives at most one frame for each segment, in any order.
  int* frame_count;   ///< Must be 0 before the operation.
  /// For each row, a lower bound on the `order_start` of the frames of all later segments. A
  /// frame's `order_start` is its start, unless its SYNC field only became active much later.
  int* horizons;

  struct Local {
    static constexpr int kPulseLength = 64;
    static constexpr int kMaxBlocks = dsss::kMaxPlcpSymbols / 8;

    dsss::Rake rake;
    Complex symbols[dsss::kMaxPlcpSymbols];
    int changes[dsss::kHeaderBits];
    float values[4 * dsss::Rake::kMaxTrainingSymbols];
    float pulse_products[2][2 * kPulseLength];
    Complex pulse[kPulseLength];
    Complex shifted_pulse[kPulseLength];
    Complex block_gains[kMaxBlocks];
    Complex steps[kMaxBlocks];
    int16_t phases[dsss::kMaxPlcpSymbols];
  };

  RF_HD int get_team_count() const { return rows.row_count * (segment_count + 1); }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

}  // namespace rfprint
