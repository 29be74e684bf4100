#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// Sums each channel of a real or complex tensor [outer_size][channel_count][inner_size] over
/// slices of the other two dimensions, in a fixed order.
struct SumChannelSlices {
  static constexpr int kTeamsPerTask = 16;

  int outer_size;
  int channel_count;
  int inner_size;
  int outer_slice_size;
  int inner_slice_size;
  bool is_complex;
  const float* input;
  float* sums;      ///< [outer slice][inner slice][channel_count], of the input's element type.
  float scale = 1;  ///< Multiplies each sum.

  RF_HD int get_inner_slice_count() const { return ceil_div(inner_size, inner_slice_size); }
  RF_HD int get_slice_count() const {
    return ceil_div(outer_size, outer_slice_size) * get_inner_slice_count();
  }
  RF_HD int get_team_count() const { return get_slice_count() * channel_count; }

  template <class Team>
  RF_HD void apply(int sum_index, Team team) const;
};

}  // namespace rfprint
