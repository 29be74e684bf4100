// Decoding of 802.11b payloads, in three operations. A payload is split into tiles, which are
// demodulated in parallel.
#pragma once

#include "kernels/ops/bit_ring.hpp"
#include "kernels/ops/dsss/cck.hpp"
#include "kernels/ops/dsss/search.hpp"
#include "kernels/ops/fcs.hpp"
#include "kernels/ops/frame_measurements.hpp"

namespace rfprint {

enum class DsssStatus : uint8_t {
  kDecoded,
  kTruncated,  ///< The input ended before the payload did, so it is not decoded.
  /// The payload's samples have not all arrived, or no tiles were free. Submit the frame again.
  kPending,
};

struct DsssPayloadPlan {
  DsssStatus status;
  int first_tile;
  float clock_offset;  ///< The chip period in samples, relative to its nominal value, minus 1.
};

struct DsssCounters {
  int found_count;  ///< Frames that SearchDsssFrames appended.
  int tile_count;   ///< Requested tiles, which can exceed the capacity.
};

/// The frames of one pass, and the device memory that the three operations share.
struct DsssBatch {
  static constexpr int kBarkerTileSymbols = 256;
  static constexpr int kCckTileSymbols = 4 * dsss::CckScratch::kBlockSymbols;
  /// A payload's bytes are contiguous, from its first tile times this stride.
  static constexpr int kTileBytes = 256;
  static constexpr int kMaxFrameTiles = ceil_div(8 * dsss::kMaxPsduBytes, kBarkerTileSymbols);

  SampleRows rows;
  int submitted_count;  ///< Pending frames of earlier passes, which come first in `frames`.
  int max_frame_count;  ///< An upper bound on get_frame_count().
  int tile_capacity;    ///< At least kMaxFrameTiles.
  DsssCounters* counters;
  DsssFrame* frames;
  DsssPayloadPlan* plans;          ///< One for each frame.
  int* tile_frames;                ///< Each tile's index in `frames`, or -1 if it is unused.
  dsss::CckEqualizer* equalizers;  ///< Indexed by a frame's first tile.
  uint8_t* scrambled_bytes;

  RF_HD int get_frame_count() const { return submitted_count + counters->found_count; }
  RF_HD static int get_tile_symbols(dsss::Header header) {
    return header.is_cck() ? kCckTileSymbols : kBarkerTileSymbols;
  }
};

/// The team-local memory for the symbols of one tile at 1 or 2 Mb/s.
struct BarkerTileScratch {
  static constexpr int kProbeSymbols = 16;

  BarkerFoldScratch<kProbeSymbols> fold;
  dsss::Rake rake;
  Complex symbols[DsssBatch::kBarkerTileSymbols + 1];
  int changes[DsssBatch::kBarkerTileSymbols];
};

/// Reserves each complete frame's tiles, trains its equalizer, and estimates the offset of its chip
/// clock from a few probes of the payload.
struct PlanDsssPayloads {
  static constexpr int kTeamsPerTask = 1;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 4;

  DsssBatch batch;
  const DsssFrame* submitted_frames;  ///< They are copied to the start of `batch.frames`.

  struct Local {
    union {
      dsss::CckScratch cck;
      BarkerTileScratch barker;
    };
    int16_t phases[dsss::kMaxPlcpSymbols];
    int first_tile;
  };

  RF_HD int get_max_team_count() const { return batch.max_frame_count; }
  RF_HD int get_team_count() const { return batch.get_frame_count(); }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

/// Writes the scrambled bytes of each tile.
struct DemodulateDsssTiles {
  static constexpr int kTeamsPerTask = 2;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 4;
  static constexpr int kResidentWarpCount = 8;  ///< A thread needs over 128 registers.

  DsssBatch batch;

  union Local {
    dsss::CckScratch cck;
    BarkerTileScratch barker;
  };

  RF_HD int get_max_team_count() const { return batch.tile_capacity; }
  RF_HD int get_team_count() const {
    return min_value(batch.counters->tile_count, batch.tile_capacity);
  }

  template <class Team>
  RF_HD void apply(int tile, Team team, Local& local) const;
};

/// Only `frame` and `status` are set if that is DsssStatus::kPending.
struct DsssResult {
  DsssFrame frame;
  FrameMeasurements measurements;
  int byte_offset;   ///< Of the PSDU in FinishDsssFrames::psdu_words.
  int phase_offset;  ///< Of the stored phases in the BitRing, in bytes.
  int phase_count;
  float clock_offset;  ///< As in DsssPayloadPlan.
  DsssStatus status;
  bool has_valid_fcs;
  bool has_collision;  ///< Whether the FCS failed and the power rose after the preamble.
};

/// Descrambles each payload, checks its FCS, and measures the frame. For the fingerprint, it stores
/// the symbols that are known: those of the payload only with a valid FCS.
struct FinishDsssFrames {
  static constexpr int kTeamsPerTask = 4;

  DsssBatch batch;
  float cfar_threshold;
  const FcsTables* fcs_tables;
  BitRing bit_ring;        ///< Receives an int16_t phase or CCK symbol for each symbol.
  int first_stored_phase;  ///< The index of a SYNC symbol.
  int max_stored_phases;   ///< At least dsss::kMaxPlcpSymbols.
  DsssResult* results;     ///< One for each frame.
  uint32_t* psdu_words;    ///< Laid out like `batch.scrambled_bytes`.
  int* result_count;
  DsssCounters* next_counters;  ///< Set to zero, for the next pass.

  struct Local {
    static constexpr int kChunkSymbols = 64;

    uint32_t psdu_words[(dsss::kMaxPsduBytes + 1) / 4];
    FcsScratch fcs;
    FrameMeasurementScratch measurements;
    int16_t phases[dsss::kMaxPlcpSymbols];
    int chunk_changes[BitRing::kMaxRecordBytes / 2 / kChunkSymbols];
    int phase_offset;
  };

  RF_HD int get_max_team_count() const { return batch.max_frame_count + 1; }
  RF_HD int get_team_count() const { return batch.get_frame_count() + 1; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

}  // namespace rfprint
