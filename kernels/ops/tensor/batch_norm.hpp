// Complex batch normalization of a channels-first float32 tensor, with the formulas of
// complex_batch_norm.hpp: y = scale V^(-1/2) (x - mean) + bias.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// The arguments that all passes share. A team takes one slice of one channel.
struct TensorBatchNorm {
  static constexpr int kSliceSize = 4096;
  /// A slice's sums: of a complex value, and of the four elements of an outer product.
  static constexpr int kSumCount = 6;
  static constexpr int kStatisticCount = 5;

  int batch_size;
  int channel_count;
  int length;
  const Complex* x;
  /// [kStatisticCount][channel_count]: the mean's parts, their variances, and their covariance.
  const float* statistics = nullptr;
  const float* scale = nullptr;  ///< [rr, ii, ri][channel_count], a symmetric matrix.

  RF_HD int get_rows_per_slice() const { return max_value(kSliceSize / length, 1); }
  RF_HD int get_slices_per_row() const { return ceil_div(length, kSliceSize); }
  RF_HD int get_slice_count() const {
    return ceil_div(batch_size, get_rows_per_slice()) * get_slices_per_row();
  }
};

/// Sums a and its outer product with x - center over each slice. If `dy` is null, a is x - center
/// and the center is the channel's first element, which avoids cancellation in the variance.
/// Otherwise a is `dy` and the center is the mean.
struct TensorBatchNormSums {
  static constexpr int kTeamsPerTask = 8;
  static constexpr int kLaneCount = 64;

  struct Local {
    float sums[TensorBatchNorm::kSumCount * kLaneCount];
  };

  TensorBatchNorm layer;
  const Complex* dy;
  float* sums;  ///< [slice][kSumCount][channel_count]

  RF_HD int get_team_count() const { return layer.get_slice_count() * layer.channel_count; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

struct TensorBatchNormStatistics {
  TensorBatchNorm layer;
  const float* sums;
  float* statistics;

  RF_HD int get_team_count() const { return layer.channel_count; }

  template <class Team>
  RF_HD void apply(int channel, Team team) const;
};

struct TensorBatchNormForward {
  static constexpr int kTeamsPerTask = 8;

  TensorBatchNorm layer;
  const Complex* bias;
  Complex* y;

  RF_HD int get_team_count() const { return layer.get_slice_count() * layer.channel_count; }

  template <class Team>
  RF_HD void apply(int index, Team team) const;
};

struct TensorBatchNormParameterBackward {
  TensorBatchNorm layer;
  const float* sums;
  bool has_batch_statistics;  ///< Whether the statistics are a function of x.
  float* d_scale;             ///< May be null.
  Complex* d_bias;            ///< May be null.
  /// [kStatisticCount][channel_count]: the offset and the symmetric matrix by which x - mean
  /// contributes to dx through the statistics.
  float* coefficients;

  RF_HD int get_team_count() const { return layer.channel_count; }

  template <class Team>
  RF_HD void apply(int channel, Team team) const;
};

struct TensorBatchNormInputBackward {
  static constexpr int kTeamsPerTask = 8;

  TensorBatchNorm layer;
  const float* coefficients;
  const Complex* dy;
  Complex* dx;

  RF_HD int get_team_count() const { return layer.get_slice_count() * layer.channel_count; }

  template <class Team>
  RF_HD void apply(int index, Team team) const;
};

}  // namespace rfprint
