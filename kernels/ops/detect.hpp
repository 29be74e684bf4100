// Energy detection and L-STF detection in a sample stream at 20 MS/s.
#pragma once

#include "kernels/ops/atomic.hpp"
#include "kernels/ops/sample_rows.hpp"

namespace rfprint {

/// Cell-averaging CFAR detector for a rise in power. Sample i is flagged if the energy of the test
/// window that ends at i exceeds `threshold` times that of the reference window, which precedes it
/// by kGuardLength samples. The first kLookback samples have incomplete windows and are never
/// flagged.
struct Cfar {
  static constexpr int kTestLength = 4;
  static constexpr int kGuardLength = 4;
  static constexpr int kReferenceLength = 32;
  static constexpr int kLookback = kTestLength + kGuardLength + kReferenceLength - 1;
  static constexpr int kTileSize = 512;

  int size;
  float threshold;
  const Complex* samples;
  uint8_t* flags;

  struct Local {
    float power[kTileSize + kLookback];
    float energy[kTileSize + kLookback];  ///< Sum of kTestLength powers from each index.
  };

  RF_HD int get_team_count() const { return ceil_div(size, kTileSize); }

  template <class Team>
  RF_HD void apply(int tile, Team team, Local& local) const;
};

/// The L-STF's period in samples, and the block size of the preamble search.
inline constexpr int kStfPeriod = 16;

/// Per-block power and autocorrelation. Each block's mean is subtracted first, to reject a DC
/// offset.
struct BlockSums {
  float* power;
  float* lag_re;  ///< The sum of x[n + 16] conj(x[n]).
  float* lag_im;

  /// An L-STF always contains 9 whole blocks, and so 8 products of adjacent blocks.
  static constexpr int kSpanBlocks = 8;
  /// Number of blocks from the start of the L-STF to the start of the L-LTF.
  static constexpr int kFieldBlocks = 10;
  static constexpr int kLookahead = kFieldBlocks + kSpanBlocks - 1;

  RF_HD static float sum_span(const float* values) {
    float total = 0;
    for (int k = 0; k < kSpanBlocks; ++k) total += values[k];
    return total;
  }

  RF_HD Complex get_correlation(size_t block) const {
    return {sum_span(lag_re + block), sum_span(lag_im + block)};
  }

  /// Returns the lag-16 correlation over an L-STF at `block` minus that over its L-LTF. A tone
  /// correlates equally in both and cancels. The result's angle is the CFO's phase over 16 samples.
  RF_HD Complex get_correlation_contrast(size_t block) const {
    return get_correlation(block) - get_correlation(block + kFieldBlocks);
  }

  /// Returns whether the periodic samples lie where the L-LTF should, as they do for a score's
  /// sidelobe one field before a preamble.
  RF_HD bool is_early_sidelobe(size_t block) const {
    const Complex l_stf = get_correlation(block);
    const Complex l_ltf = get_correlation(block + kFieldBlocks);
    return 2 * hypotf(l_stf.re, l_stf.im) < hypotf(l_ltf.re, l_ltf.im);
  }

  /// Returns the preamble detection metric: about SNR / (1 + SNR) at the start of a preamble, and
  /// 0.13 rms in noise. It reads kLookahead sums past `block`.
  RF_HD float compute_score(size_t block) const {
    const float l_stf = sum_span(power + block);
    const float l_ltf = sum_span(power + block + kFieldBlocks);
    const float scale = 1 / max_value(max_value(l_stf, l_ltf), 1e-36F);
    // The second term suppresses the sidelobe one field early, where silence precedes the L-STF.
    return min_value(sqrtf(norm(get_correlation_contrast(block) * scale)), l_stf * scale);
  }
};

/// A block at which an L-STF may start.
struct PreambleCandidate {
  int row;
  int block;
  Complex contrast;  ///< From BlockSums::get_correlation_contrast().
};

/// Appends to `candidates`, in any order, the blocks in [`first_block`, `end_block`) of every row
/// whose score exceeds `threshold` and is the maximum within kRadius blocks, except early
/// sidelobes. It reads from kRadius blocks before that range to kBlocksAfter blocks after it.
struct DetectPreambles {
  static constexpr int kRadius = 4;
  static constexpr int kBlocksAfter = kRadius + BlockSums::kLookahead + 1;

  SampleRows rows;
  int first_block;
  int end_block;
  float threshold;
  PreambleCandidate* candidates;  ///< Capacity: get_max_peak_count() for each row.
  int* candidate_count;

  static constexpr int get_max_peak_count(int block_count) {
    return ceil_div(block_count, kRadius + 1);
  }

  RF_HD bool is_peak(const float* score) const {
    if (!(*score > threshold)) return false;
    for (int k = 1; k <= kRadius; ++k) {
      if (score[-k] >= *score || score[k] > *score) return false;
    }
    return true;
  }

  RF_HD void add_candidate(const PreambleCandidate& candidate) const {
    candidates[fetch_add(candidate_count, 1)] = candidate;
  }
};

}  // namespace rfprint
