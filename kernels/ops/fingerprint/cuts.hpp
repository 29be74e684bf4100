// Copies the samples around each frame's preamble out of the receiver's input.
#pragma once

#include "kernels/ops/fingerprint/clipping.hpp"
#include "kernels/ops/input_samples.hpp"

namespace rfprint {

/// The location of one frame's Cut.
struct CutFrame {
  int first_sample;  ///< Relative to the first sample of the input. It may be negative.
  int destination;   ///< Index of the first sample in the operation's `cuts`.
  uint16_t sample_count;
  uint16_t row;
  Complex dc;  ///< Subtracted after the shift to the row's center frequency.
};

/// Writes each frame's samples at the input's rate, with zeros outside the input. One more element
/// follows them, whose real part is Cut::was_clipped_before_shift as 0 or 1.
struct GatherCuts {
  static constexpr int kTeamsPerTask = 16;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 8;
  using Local = ClippingScratch;

  int frame_count;
  const CutFrame* frames;
  InputView input;
  Complex* cuts;

  RF_HD int get_team_count() const { return frame_count; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

}  // namespace rfprint
