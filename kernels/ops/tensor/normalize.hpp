// Scaling of each signal of a batch to unit power, and its gradient.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// A batch of signals, each of which may be divided into segments. Samples after the last whole
/// segment count toward the power, but are not in the output.
struct SegmentedSignals {
  int signal_count;
  int length;
  int segment_length;
  bool removes_mean;  ///< Whether each segment's mean is subtracted.
  const Complex* x;

  RF_HD int get_output_length() const { return length / segment_length * segment_length; }
};

/// A silent signal stays zero.
struct NormalizeSignals {
  static constexpr int kTeamsPerTask = 64;

  SegmentedSignals signals;
  Complex* y;  ///< [signal_count][output length]. It may be `x` if the lengths are equal.

  RF_HD int get_team_count() const { return signals.signal_count; }

  template <class Team>
  RF_HD void apply(int signal, Team team) const;
};

struct NormalizeSignalsBackward {
  static constexpr int kTeamsPerTask = 32;

  SegmentedSignals signals;
  const Complex* dy;
  Complex* dx;

  RF_HD int get_team_count() const { return signals.signal_count; }

  template <class Team>
  RF_HD void apply(int signal, Team team) const;
};

}  // namespace rfprint
