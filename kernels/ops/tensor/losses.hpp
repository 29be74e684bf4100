// The triplet loss and gradient reversal as separate passes that overwrite their outputs, as an
// autograd engine calls them. The trainer's fused forms are TripletLoss and ReverseGradient.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// The inputs of a triplet loss. Each array is [row_count][width].
struct TripletBatch {
  int row_count;
  int width;
  float margin;
  const float* anchors;
  const float* positives;
  const float* negatives;
};

struct TripletLossForward {
  TripletBatch batch;
  float* losses;  ///< [row_count]

  RF_HD int get_team_count() const { return batch.row_count; }

  template <class Team>
  RF_HD void apply(int row, Team team) const;
};

struct TripletLossBackward {
  TripletBatch batch;
  bool is_mean;
  const float* d_losses;  ///< [row_count], or with `is_mean` the gradient of their mean.
  float* d_anchors;
  float* d_positives;
  float* d_negatives;

  RF_HD int get_team_count() const { return batch.row_count; }

  template <class Team>
  RF_HD void apply(int row, Team team) const;
};

/// dx = -lambda dy.
struct GradientReversalBackward {
  size_t size;
  float lambda;
  const float* device_lambda;  ///< If it is not null, the value that replaces `lambda`.
  const float* dy;
  float* dx;

  RF_HD size_t get_element_count() const { return size; }
  RF_HD inline void apply(size_t index) const;
};

}  // namespace rfprint
