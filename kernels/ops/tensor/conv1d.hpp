// The complex convolution of ops::ComplexConv1dPlan in float32, on channels-first tensors.
#pragma once

#include "kernels/ops/tensor/conv_parameters.hpp"
#include "kernels/ops/tensor/layout.hpp"

namespace rfprint {

struct TensorConv1dShape {
  int batch_size;
  int in_channels;
  int length;
  int out_channels;
  int kernel_size;
  int stride;
  int padding;

  int get_output_length() const { return (length + 2 * padding - kernel_size) / stride + 1; }
};

/// The convolution as a matrix product, in which each input row holds `taps_per_row` positions.
struct UnfoldedConv1d {
  UnfoldedConv1d(const TensorConv1dShape& shape, int taps_per_row, NumberFormat format,
                 int pitch_multiple)
      : weight{shape.out_channels,
               shape.in_channels,
               shape.kernel_size,
               taps_per_row,
               ceil_div(shape.kernel_size, taps_per_row) | 1,  // It must be odd.
               round_up(taps_per_row * shape.in_channels, pitch_multiple),
               round_up(shape.out_channels, pitch_multiple),
               format == NumberFormat::kFloat32},
        x{shape.batch_size,
          shape.in_channels,
          shape.length,
          shape.get_output_length() + ceil_div(shape.kernel_size, taps_per_row) - 1,
          weight.in_pitch,
          format,
          taps_per_row,
          shape.stride,
          shape.padding},
        y{shape.batch_size, shape.out_channels, shape.get_output_length(),
          x.row_count,      weight.out_pitch,   format} {
    // The kernel centers its taps, so output position t is in row t + row_tap_count / 2.
    y.padding = weight.row_tap_count / 2;
  }

  /// Returns the complete unfolding (im2col), which makes the convolution one real dense layer.
  static UnfoldedConv1d make_dense(const TensorConv1dShape& shape) {
    return {shape, shape.kernel_size, NumberFormat::kFloat32, 1};
  }

  size_t get_weight_bytes() const { return weight.get_size() * sizeof(Complex); }

  UnfoldedWeightLayout weight;
  UnfoldGeometry x;
  UnfoldGeometry y;
};

/// Buffers for the matrices of UnfoldedConv1d::make_dense(), which a back end uses only if
/// BackendTraits::needs_conv1d_scratch is set.
struct Conv1dScratch {
  float* x;
  float* weight;
  float* y;         ///< Holds dy in the backward pass.
  float* dx;        ///< For the backward pass.
  float* d_weight;  ///< For the backward pass.
};

struct TensorConv1dForward {
  TensorConv1dShape shape;
  const Complex* x;
  const Complex* weight;
  const Complex* bias;  ///< May be null.
  Complex* y;
  Conv1dScratch scratch;
};

struct TensorConv1dBackward {
  TensorConv1dShape shape;
  const Complex* x;
  const Complex* weight;
  const Complex* dy;
  Complex* dx;        ///< May be null.
  Complex* d_weight;  ///< May be null.
  Conv1dScratch scratch;
};

}  // namespace rfprint
