// Conversion between the caller's convolution parameters and the parameter arrays of the kernels.
// The caller's weight is complex, [out_channels][in_channels][kernel_size].
#pragma once

#include "kernels/ops/conv.hpp"

namespace rfprint {

/// The weight matrix of a convolution whose input rows each hold `taps_per_row` unfolded taps. Tap
/// k of the caller's weight is in row tap k / taps_per_row, at column
/// k % taps_per_row * in_channels + in_channel.
struct UnfoldedWeightLayout {
  int out_channels;
  int in_channels;
  int kernel_size;
  int taps_per_row;
  int row_tap_count;  ///< The kernel size of the convolution over rows.
  int in_pitch;       ///< At least taps_per_row * in_channels.
  int out_pitch;      ///< At least out_channels.
  /// If false, the matrix is that of ComplexConv1dShape: [row_tap_count][in_pitch][out_pitch]
  /// complex. If true, row_tap_count is 1 and it is that of a real DenseShape on interleaved parts:
  /// [in_pitch][w or j w][out_pitch] complex, followed by out_pitch complex zeros for the bias.
  bool is_dense;

  /// Returns the size of the matrix in complex values.
  RF_HD size_t get_size() const {
    return extent(is_dense ? 2 * in_pitch + 1 : row_tap_count * in_pitch, out_pitch);
  }
};

/// Writes the whole matrix, with zeros where it has no weight.
struct UnfoldWeight {
  UnfoldedWeightLayout layout;
  const Complex* weight;
  Complex* matrix;

  RF_HD size_t get_element_count() const { return layout.get_size(); }
  RF_HD inline void apply(size_t index) const;
};

/// The adjoint of UnfoldWeight.
struct FoldWeightGradient {
  UnfoldedWeightLayout layout;
  const Complex* d_matrix;
  Complex* d_weight;

  RF_HD size_t get_element_count() const {
    return extent(layout.out_channels, layout.in_channels, layout.kernel_size);
  }
  RF_HD inline void apply(size_t index) const;
};

/// The three parameter tensors of a convolution block, as floats. Any of them may be null.
template <class Float>
struct ConvBlockTensors {
  int out_channels;
  int in_channels;
  Float* weight;
  Float* bias;
  Float* threshold;
};

/// Concatenates `tensors` into the parameter array of `shape`, which may have more channels. The
/// additional channels and the null tensors become zeros.
struct GatherConvBlockParameters {
  ConvShape shape;
  ConvBlockTensors<const float> tensors;
  float* parameters;

  RF_HD int get_team_count() const { return shape.out_channels; }

  template <class Team>
  RF_HD void apply(int out_channel, Team team) const;
};

/// The adjoint of GatherConvBlockParameters.
struct ScatterConvBlockGradients {
  ConvShape shape;
  const float* gradients;
  ConvBlockTensors<float> tensors;

  RF_HD int get_team_count() const { return shape.out_channels; }

  template <class Team>
  RF_HD void apply(int out_channel, Team team) const;
};

}  // namespace rfprint
