// The operations of the OFDM receiver, in the order in which they run. Each takes its work from
// lists that the previous one filled in device memory, so one launch serves all frames and rows.
#pragma once

#include "kernels/ops/bit_ring.hpp"
#include "kernels/ops/fcs.hpp"
#include "kernels/ops/frame_measurements.hpp"
#include "kernels/ops/ofdm/tables.hpp"
#include "kernels/ops/sample_rows.hpp"

namespace rfprint {
namespace ofdm {

/// Timing, frequency and power estimates for one preamble. Indices are those of SampleRows.
struct Preamble {
  /// The timing search starts this many samples before the candidate block. Some radios, and slow
  /// AGC, leave only the last 64 samples of the L-STF, which delays the candidate block.
  static constexpr int kMaxEarlyOffset = 112;

  int row;
  int block;       ///< The block at which the L-STF was detected.
  int start;       ///< Index of the L-STF's first sample, on the strongest path.
  int first_path;  ///< The same index on the earliest significant path.
  Complex dc;      ///< Mean over the L-STF: the receiver's DC offset plus the LO leakage.
  float cfo;       ///< In turns per sample. A signal times exp(+j 2 pi f n) gives +f.
  float power;     ///< Mean power over the L-LTF, including noise.
  float noise;     ///< Noise power, from the difference of the two long symbols.
  float match;     ///< Fraction of the L-LTF's energy in paths near the strongest one.
};

enum class Format : uint8_t { kLegacy, kHt, kVht, kHe, kEht };

/// The parameters of a DATA field that the receiver can decode.
struct DataField {
  int rate_index;  ///< Into ReceiverTables::rates.
  int length;      ///< PSDU length in bytes.
  int symbol_count;
  bool is_aggregate;

  RF_HD bool is_ht() const { return rate_index >= ReceiverTables::kFirstHtRate; }
  RF_HD int get_tile_count() const { return ceil_div(symbol_count, kTileSymbols); }
};

/// The contents of a frame's signal fields.
struct Header {
  uint32_t signal_bits;  ///< L-SIG.
  int rate_index;        ///< L-SIG's rate, as an index into ReceiverTables::rates.
  int length;            ///< L-SIG's LENGTH.
  int frame_samples;     ///< The duration that L-SIG states.
  int prefix_length;     ///< The guard interval of the DATA field, in samples.
  int ht_mcs;            ///< -1 without a valid HT-SIG.
  int bandwidth_mhz;     ///< This and `stream_count` are 0 if the header does not state them.
  int stream_count;
  /// `symbol_count` is 0 unless the frame is legacy, or 20 MHz single-stream HT with the
  /// convolutional code and no STBC.
  DataField data;
  Format format;
};

/// The decoded DATA field of one frame.
struct PayloadResult {
  int psdu_offset;  ///< Into FinishOfdmFrames::psdu_bytes.
  int psdu_length;  ///< For an A-MPDU, that of the first MPDU with a valid FCS, if there is one.
  int ring_offset;  ///< Of the scrambled bits in the BitRing; -1 unless the FCS is valid.
  bool is_collided;
};

/// All that the host learns about one preamble.
struct FrameRecord {
  enum class Status : uint8_t {
    kPending,     ///< Resubmit `preamble` once the rows extend to `required_end`.
    kInvalid,     ///< L-SIG is invalid, or the input ends inside it.
    kHeaderOnly,  ///< `header`, `measurements` and `payload.is_collided` are set.
    kDecoded,     ///< All members but `required_end` are set.
  };

  Preamble preamble;
  Status status;
  int required_end;
  Header header;
  FrameMeasurements measurements;
  PayloadResult payload;
};

/// The frequency response on each tone, and the weights of its soft bits.
struct ChannelEstimate {
  float inverse_re[kToneCount];
  float inverse_im[kToneCount];
  float reliability[kToneCount];  ///< 0 on unused tones, and with a mean of 1 on the others.
};

/// A frame whose DATA field is being decoded.
struct PayloadJob {
  Preamble preamble;
  Header header;
  int record_index;
  int first_tile;
  ChannelEstimate channel;
};

struct WorkCounts {
  int candidate_count;
  int new_record_count;  ///< Excludes resubmitted preambles.
  int job_count;
  int tile_count;  ///< May exceed the capacity, in which case some frames remain pending.
};

/// The device memory in which one pass decodes payloads. A job owns consecutive tiles of every
/// array.
struct Workspace {
  /// A job's decoded bits start this many bytes into its first tile, which aligns the PSDU to 4.
  static constexpr int kBitsOffset = 2;
  static constexpr int kTileBytes = RateTable::kMaxDataBitsPerSymbol + 4;

  const ReceiverTables* tables;
  WorkCounts* counts;  ///< Zero before the pass.
  int tile_capacity;
  PayloadJob* jobs;   ///< [tile_capacity]
  int* tile_jobs;     ///< [tile_capacity]: each tile's index into `jobs`, or -1.
  int8_t* soft_bits;  ///< [tile_capacity][kSoftTileBytes]
  /// [tile_capacity][kTileBytes]: the scrambled DATA fields, least significant bit first.
  uint8_t* data_bits;

  RF_HD int get_tile_count() const { return min_value(counts->tile_count, tile_capacity); }
  RF_HD int8_t* get_soft_bits(int tile) const { return soft_bits + extent(tile, kSoftTileBytes); }
  RF_HD uint8_t* get_data_bits(const PayloadJob& job) const {
    return data_bits + extent(job.first_tile, kTileBytes) + kBitsOffset;
  }
};

/// The team-local memory of the operations below, which their bodies define.
struct HeaderScratch;
struct DemodulationScratch;
struct FinishScratch;

}  // namespace ofdm

/// Synchronizes to each candidate of DetectPreambles, and writes a record for those that pass the
/// L-LTF tests and for each resubmitted preamble. If the rows contain enough of a frame, it decodes
/// the signal fields and adds a job for the DATA field.
struct DecodeOfdmHeaders {
  /// Detections closer than this belong to one preamble, because the L-LTF also correlates one
  /// symbol early and one symbol late.
  static constexpr int kSuppressionRadius = 96;
  /// A record is pending until the rows extend this many samples past the preamble's start. All of
  /// its duplicate detections have been made by then.
  static constexpr int kHeaderDelay = kSuppressionRadius + ofdm::Preamble::kMaxEarlyOffset +
                                      (DetectPreambles::kBlocksAfter + 2) * kStfPeriod;
  static constexpr int kTeamsPerTask = 2;
  static constexpr int kMinWarpCount = 4;
  static constexpr int kMaxWarpCount = 4;
  static constexpr int kResidentWarpCount = 8;  ///< A thread needs over 128 registers.

  SampleRows rows;
  ofdm::Workspace work;
  float cfar_threshold;
  int max_candidate_count;
  const PreambleCandidate* candidates;
  int resubmitted_count;
  const ofdm::Preamble* resubmitted;  ///< May be in pinned host memory.
  /// Those of `resubmitted` in order, and then the new ones in any order. They are only written,
  /// and may be in pinned host memory.
  ofdm::FrameRecord* records;

  using Local = ofdm::HeaderScratch;

  int get_max_team_count() const { return resubmitted_count + max_candidate_count; }
  RF_HD int get_team_count() const { return resubmitted_count + work.counts->candidate_count; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

/// Computes the soft bits of each tile of data symbols. A tile estimates its carrier phases and its
/// sample clock drift from its own symbols, so the tiles of one frame run in parallel.
struct DemodulateOfdmSymbols {
  static constexpr int kTeamsPerTask = 8;
  static constexpr int kMinWarpCount = 4;
  static constexpr int kMaxWarpCount = 4;

  SampleRows rows;
  ofdm::Workspace work;

  using Local = ofdm::DemodulationScratch;

  int get_max_team_count() const { return work.tile_capacity; }
  RF_HD int get_team_count() const { return work.get_tile_count(); }

  template <class Team>
  RF_HD void apply(int tile, Team team, Local& local) const;
};

/// Decodes each job's soft bits to its scrambled DATA field with the Viterbi algorithm. The CPU
/// decodes a whole field at a time. A GPU decodes overlapping segments in parallel, which gives the
/// same bits wherever the surviving paths merge within the overlap.
struct DecodeConvolutionalCode {
  ofdm::Workspace work;
};

/// Descrambles each job's DATA field, checks its FCS, and completes its record. One more team
/// publishes the counts.
struct FinishOfdmFrames {
  static constexpr int kTeamsPerTask = 32;
  static constexpr int kMinWarpCount = 4;
  static constexpr int kMaxWarpCount = 4;
  /// The BitRing receives the bits of at most this many data symbols.
  static constexpr int kMaxRingSymbols = 128;

  SampleRows rows;
  ofdm::Workspace work;
  const FcsTables* fcs_tables;
  BitRing bit_ring;
  uint8_t* descrambled;           ///< Scratch memory of the size of `work.data_bits`.
  ofdm::WorkCounts* next_counts;  ///< Set to zero, for the next pass.
  // These are only written, and may be in pinned host memory.
  ofdm::FrameRecord* records;
  uint8_t* psdu_bytes;  ///< Of the size of `work.data_bits`.
  ofdm::WorkCounts* final_counts;

  using Local = ofdm::FinishScratch;

  int get_max_team_count() const { return work.tile_capacity + 1; }
  RF_HD int get_team_count() const { return work.counts->job_count + 1; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

}  // namespace rfprint
