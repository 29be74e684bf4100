// Real-valued layers on row-major float32 matrices. Parameter gradients are overwritten.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// Parameters: weight [in_features][out_features], then bias [out_features].
struct DenseShape {
  int in_features;
  int out_features;
  bool has_relu;
  float negative_slope = 0;  ///< Slope of the leaky ReLU for negative inputs, less than 1.

  RF_HD constexpr size_t get_bias_offset() const { return extent(in_features, out_features); }
  RF_HD constexpr size_t get_parameter_count() const {
    return extent(in_features + 1, out_features);
  }
};

struct DenseForward {
  DenseShape shape;
  int row_count;
  const float* parameters;
  const float* x;
  float* y;
  bool allows_bfloat16 = false;  ///< Whether the back end may round `x` and the weights.
};

struct DenseBackward {
  DenseShape shape;
  int row_count;
  const float* parameters;
  const float* x;
  const float* y;
  float* dy;  ///< Used as scratch: its contents are unspecified afterwards.
  float* dx;
  bool should_accumulate_dx;
  float* gradients;
};

/// The batch statistics of one column.
struct ColumnStatistics {
  float mean;
  float inverse_stddev;

  RF_HD float standardize(float x) const { return (x - mean) * inverse_stddev; }
};

/// Batch normalization with the current batch's statistics. Parameters: scale [width], then shift
/// [width].
struct BatchNormForward {
  static constexpr float kEpsilon = 1e-5F;

  int row_count;
  int width;
  const float* parameters;
  const float* x;
  float* y;
  ColumnStatistics* statistics;

  RF_HD int get_team_count() const { return width; }

  template <class Team>
  RF_HD void apply(int column, Team team) const;
};

struct BatchNormBackward {
  int row_count;
  int width;
  const float* parameters;
  const float* x;
  const ColumnStatistics* statistics;
  const float* dy;
  float* dx;
  float* gradients;

  RF_HD int get_team_count() const { return width; }

  template <class Team>
  RF_HD void apply(int column, Team team) const;
};

}  // namespace rfprint
