// Operations that turn a receiver's input into one row at 20 MS/s for each Wi-Fi channel.
// dsp/channelizer.hpp describes the method.
#pragma once

#include "kernels/ops/input_samples.hpp"
#include "kernels/ops/team.hpp"

namespace rfprint {

/// Converts all of `input` to float32.
struct ConvertSamples {
  static constexpr int kTileSize = 256;

  EncodedSamples input;
  Complex* output;

  RF_HD int get_team_count() const {
    return static_cast<int>(ceil_div<int64_t>(input.end - input.first, kTileSize));
  }

  template <class Team>
  RF_HD void apply(int tile, Team team) const;
};

/// Copies `word_count` words of each row between two ranges that do not overlap.
struct CopyRows {
  static constexpr int kTileSize = 1024;

  int row_count;
  int word_count;
  size_t pitch;           ///< Words from the start of one row to the start of the next.
  const Complex* source;  ///< Null to write zeros. A word may have any bit pattern.
  Complex* destination;

  RF_HD int get_tile_count() const { return ceil_div(word_count, kTileSize); }
  RF_HD int get_team_count() const { return row_count * get_tile_count(); }

  template <class Team>
  RF_HD void apply(int index, Team team) const;
};

/// The division of a stream into the overlapping blocks of an overlap-save filter. Block b gives
/// the outputs at the positions from b * `output_hop`.
struct BlockLayout {
  int forward_size;
  int inverse_size;
  int output_hop;
  double input_hop;  ///< `output_hop` in input samples.
  /// Input samples from a block's origin, which is element 0 of its forward transform, to the last
  /// input sample at or before its first output.
  int guard_count;
  /// The number of input samples before the origin, which are the transform's last elements.
  int wrap_count;

  RF_HD int64_t get_origin(int64_t block) const {
    return static_cast<int64_t>(static_cast<double>(block) * input_hop) - guard_count;
  }
  /// Returns the distance from a block's origin to its first output, in input samples.
  RF_HD float get_delay(int64_t block) const {
    return static_cast<float>(static_cast<double>(block) * input_hop -
                              static_cast<double>(get_origin(block)));
  }
  /// Returns the index after the last input sample of a block.
  RF_HD int64_t get_input_end(int64_t block) const {
    return get_origin(block) + forward_size - wrap_count;
  }
};

/// A range of the blocks of a stream.
struct BlockRange {
  int64_t first;
  int count;
  /// The number of blocks that the operation's buffers hold. It may overwrite all of them. With a
  /// `count` of 0, an operation only prepares its transforms for up to this many blocks.
  int capacity;
};

/// Computes the unnormalized spectrum of each block.
struct TransformBlocks {
  BlockLayout layout;
  BlockRange blocks;
  EncodedSamples input;
  Complex* spectra;  ///< [block][forward_size]
};

/// Weighted measurements of a capture's DC offset, in rings that are indexed by block.
struct DcMeasurements {
  static constexpr int kWindowBlocks = 256;
  /// The first kWindowBlocks entries are repeated at the end, so that any window is contiguous.
  static constexpr int kSize = InputView::kDcRingSize + kWindowBlocks;

  float* weights;  ///< The inverse of the variance of each block's mean.
  PlanarView weighted_means;
};

/// Measures the mean of each block. Its variance is the power of the adjacent bins, so a block
/// counts little while a frame covers the capture's center.
struct MeasureDcOffset {
  static constexpr int kNeighborBins = 16;  ///< On each side of bin 0.

  int forward_size;
  BlockRange blocks;
  const Complex* spectra;
  DcMeasurements measurements;

  RF_HD int get_team_count() const { return blocks.count; }

  template <class Team>
  RF_HD void apply(int index, Team team) const;
};

/// Estimates the DC offset at each block from the last DcMeasurements::kWindowBlocks blocks. An
/// estimate within kMinSignificance standard deviations of zero is zero.
struct AverageDcOffset {
  static constexpr float kMinSignificance = 2;

  BlockRange blocks;
  DcMeasurements measurements;
  Complex* dc_offsets;  ///< A ring of InputView::kDcRingSize blocks.

  RF_HD int get_team_count() const { return blocks.count; }

  template <class Team>
  RF_HD void apply(int index, Team team) const;
};

/// The position of one Wi-Fi channel in the spectrum of a block.
struct RowBand {
  int first_bin;   ///< The lowest bin that the filter passes, in [0, forward_size).
  float residual;  ///< The channel's center minus the nearest bin's, in turns per input sample.
};

/// Filters each row's bins from each spectrum, transforms them back, and stores the outputs that
/// the circular convolution leaves valid. The DC offset is removed from off-center rows.
struct FilterRows {
  static constexpr int kTapCount = 8;
  static constexpr int kPhaseCount = 1024;

  BlockLayout layout;
  BlockRange blocks;
  int row_count;
  /// The number of bins that each filter spans, centered on bin `bin_count` / 2. It is at least
  /// `inverse_size` and less than twice that. The excess aliases, as in any decimation.
  int bin_count;
  const Complex* spectra;     ///< From TransformBlocks.
  const Complex* dc_offsets;  ///< From AverageDcOffset.
  const RowBand* bands;       ///< [row]
  const PhaseStep* steps;     ///< [row]: as InputView::steps.
  /// [row][bin_count][2]: each gain twice, for I and Q. They include the transforms' scale.
  const float* gains;
  const Complex* rotations;  ///< [row][output_hop]: the shift by the band's residual.
  /// [kPhaseCount][kTapCount][2] like `gains`, or null if the inverse transform's sample rate is 20
  /// MS/s.
  const float* interpolator;
  Complex* scratch;  ///< [blocks.capacity][row][inverse_size]. The CPU never touches it.
  Complex* rows;     ///< Row 0 at the first output of `blocks.first`.
  size_t row_pitch;

  /// Returns the element of the inverse transform to which filter bin `bin` is added.
  RF_HD int get_output_bin(int bin) const {
    return (bin + layout.inverse_size - bin_count / 2) % layout.inverse_size;
  }

  /// Returns the value that is subtracted from bin 0 of the spectrum.
  RF_HD Complex get_dc_bin(int64_t block, int row) const {
    if (steps[row] == 0) return {};
    return load(dc_offsets[block & (InputView::kDcRingSize - 1)]) *
           static_cast<float>(layout.forward_size);
  }

  /// Returns the factor that makes a row's carrier phase continuous from block to block.
  RF_HD Complex get_block_carrier(int64_t block, int row) const {
    return make_carrier(steps[row], layout.get_origin(block)) *
           make_phasor(-bands[row].residual * layout.get_delay(block));
  }

  /// Offsets of kTapCount elements of a block's inverse transform, and of their `interpolator`
  /// taps.
  struct TapLocation {
    unsigned first_sample;
    unsigned first_tap;
  };

  /// Returns the terms of a block's output `index`. `delay` is BlockLayout::get_delay().
  RF_HD TapLocation locate_output(float delay, int index) const {
    const float scale = static_cast<float>(kPhaseCount * layout.inverse_size) /
                        static_cast<float>(layout.forward_size);
    const float rate_ratio =
        static_cast<float>(layout.input_hop) / static_cast<float>(layout.output_hop);
    const auto position = static_cast<unsigned>(
        static_cast<int>(floorf((delay + static_cast<float>(index) * rate_ratio) * scale + 0.5F)));
    return {position / kPhaseCount - (kTapCount / 2 - 1), position % kPhaseCount * 2 * kTapCount};
  }
};

}  // namespace rfprint
