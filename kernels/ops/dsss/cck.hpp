// The state of the CCK equalizer and detector. cck_equalizer.inl and cck_detector.inl have their
// team functions.
#pragma once

#include "kernels/ops/dsss/format.hpp"
#include "kernels/ops/team.hpp"

namespace rfprint::dsss {

/// A minimum mean squared error (MMSE) equalizer with two taps per chip, and the statistics of its
/// error, which is colored in a multipath channel.
struct CckEqualizer {
  static constexpr int kTapCount = 22;
  static constexpr int kDelayChips = 5;  ///< The chips from the first tap to the strongest path.
  static constexpr int kMaxLag = kCckChips - 1;
  static constexpr int kCodewordCount = 64;  ///< With phi1 = 0.

  Complex taps[kTapCount];
  /// A multiple of the inverse of the error's covariance, at lags from -kMaxLag to kMaxLag chips.
  Complex precision[2 * kMaxLag + 1];
  float half_energies[kCodewordCount];  ///< c^H P c / 2, for each codeword c and P = `precision`.
  float gain;                           ///< The output's amplitude, which is 1 minus the MSE.
};

/// The team-local memory for one block of CCK symbols, with one symbol in each lane. Consecutive
/// blocks overlap, so they are decoded independently.
struct CckScratch {
  static constexpr int kLaneCount = 64;
  static constexpr int kMarginSymbols = 2;
  static constexpr int kBlockSymbols = kLaneCount - 2 * kMarginSymbols;
  static constexpr int kChipCount = kLaneCount * kCckChips;
  /// The carrier's phase is estimated once for each group of symbols.
  static constexpr int kGroupSymbols = 8;
  static constexpr int kGroupCount = kLaneCount / kGroupSymbols;
  /// The interpolator repeats every 1 us, in which it has 22 outputs, padded to kPeriodPitch.
  static constexpr int kPeriodCount = 48;
  static constexpr int kPeriodPitch = 24;
  static constexpr int kInterpolatorTaps = 10;
  static constexpr int kPlaneLength = kPeriodCount * kBarkerChips;

  /// Planar arrays. The stages of a block reuse them in turn.
  float buffers[3][2 * kPeriodCount * kPeriodPitch];
  float interpolator[kInterpolatorTaps][kPeriodPitch];
  float lane_values[7][kLaneCount];
  float limiter_gains[kLaneCount];
  int symbols[kLaneCount];  ///< As for get_cck_chip_phase().
  float group_angles[kGroupCount];
  Complex group_powers[kGroupCount];
  Complex group_amplitudes[kGroupCount];  ///< The sum of the amplitudes, and the symbol count.
  Complex corrections[kGroupCount];
  Complex chip_rotations[kCckChips];
  CckEqualizer equalizer;

  /// Returns `buffers[buffer]` from complex element `first` on.
  RF_HD PlanarView get_buffer(int buffer, int first = 0) {
    return {buffers[buffer] + first, buffers[buffer] + kPeriodCount * kPeriodPitch + first};
  }
  /// Returns `lane_values[first]` and `lane_values[first + 1]` as one complex array.
  RF_HD PlanarView get_lane_values(int first) {
    return {lane_values[first], lane_values[first + 1]};
  }
};

}  // namespace rfprint::dsss
