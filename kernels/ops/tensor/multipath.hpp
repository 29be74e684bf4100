// A multipath channel for each signal of a batch, from path gains that the caller draws.
#pragma once

#include "kernels/ops/augment.hpp"

namespace rfprint {

/// Writes the rows of PathFilters: for each path, a Hann-windowed sinc filter that delays by
/// kGuardTaps samples plus the path's delay.
struct ComputePathFilters {
  int path_count;
  int tap_count;
  float delays[PathFilters::kMaxPaths];  ///< In samples.
  float amplitudes[PathFilters::kMaxPaths];
  float* rows;

  RF_HD int get_team_count() const { return path_count; }

  template <class Team>
  RF_HD void apply(int path, Team team) const;
};

/// Filters each signal by the sum of the path filters times its gains, aligned to the strongest tap
/// as in DrawAugmentedBatch. Samples outside a signal are zero.
struct ApplyMultipath {
  static constexpr int kMaxTaps = 512;
  static constexpr int kTileLength = 512;
  static constexpr int kTeamsPerTask = 16;

  int signal_count;
  int length;
  PathFilters filters;  ///< With at most kMaxTaps taps.
  int gain_pitch;
  const Complex* gains;  ///< [signal_count][gain_pitch]. Only the phase of gain 0 is used.
  bool is_adjoint;
  const Complex* x;
  Complex* y;

  RF_HD int get_team_count() const { return signal_count * ceil_div(length, kTileLength); }
  RF_HD int get_tap_pitch() const { return round_up(filters.tap_count, 16); }
  RF_HD int get_scratch_size() const { return 4 * kTileLength + 6 * get_tap_pitch(); }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, float* scratch) const;
};

}  // namespace rfprint
