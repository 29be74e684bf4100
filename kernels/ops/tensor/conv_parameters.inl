#pragma once

#include "kernels/ops/tensor/conv_parameters.hpp"

namespace rfprint {

RF_HD inline void UnfoldWeight::apply(size_t index) const {
  const int matrix_row = static_cast<int>(index) / layout.out_pitch;
  const int out_channel = static_cast<int>(index) % layout.out_pitch;
  const int input_index = layout.is_dense ? matrix_row / 2 : matrix_row;
  const int column = input_index % layout.in_pitch;
  const int tap_in_row = column / layout.in_channels;
  const int tap = input_index / layout.in_pitch * layout.taps_per_row + tap_in_row;
  Complex value{};
  // The bias row of a dense matrix has a tap of kernel_size or more.
  if (out_channel < layout.out_channels && tap_in_row < layout.taps_per_row &&
      tap < layout.kernel_size) {
    const int filter_index = out_channel * layout.in_channels + column % layout.in_channels;
    value = weight[extent(filter_index, layout.kernel_size) + tap];
  }
  matrix[index] = layout.is_dense && matrix_row % 2 == 1 ? Complex{-value.im, value.re} : value;
}

RF_HD inline void FoldWeightGradient::apply(size_t index) const {
  const int tap = static_cast<int>(index) % layout.kernel_size;
  const int filter_index = static_cast<int>(index) / layout.kernel_size;
  const int input_index = tap / layout.taps_per_row * layout.in_pitch +
                          tap % layout.taps_per_row * layout.in_channels +
                          filter_index % layout.in_channels;
  const Complex* source = d_matrix +
                          extent(layout.is_dense ? 2 : 1, input_index, layout.out_pitch) +
                          filter_index / layout.in_channels;
  Complex value = source[0];
  if (layout.is_dense) value += {source[layout.out_pitch].im, -source[layout.out_pitch].re};
  d_weight[index] = value;
}

/// Calls f(offset, size, values, count) for the weights, the bias and the threshold of one output
/// channel. Each has `size` floats at `offset` in the parameter array of `shape`, of which the
/// first `count` are at `values` in `tensors`.
template <class Float, class F>
RF_HD void for_each_conv_block_part(const ConvShape& shape, const ConvBlockTensors<Float>& tensors,
                                    int out_channel, F f) {
  const auto visit = [&](int offset, int size, Float* tensor, int count) {
    const bool is_present = tensor != nullptr && out_channel < tensors.out_channels;
    f(offset, size, is_present ? tensor + extent(out_channel, count) : nullptr,
      is_present ? count : 0);
  };
  visit(shape.get_weight_offset(out_channel, 0, 0), 2 * shape.in_channels * shape.kernel_size,
        tensors.weight, 2 * tensors.in_channels * shape.kernel_size);
  visit(shape.get_bias_offset(out_channel), 2, tensors.bias, 2);
  visit(shape.get_threshold_offset(out_channel), 1, tensors.threshold, 1);
}

template <class Team>
RF_HD void GatherConvBlockParameters::apply(int out_channel, Team team) const {
  for_each_conv_block_part(
      shape, tensors, out_channel, [&](int offset, int size, const float* values, int count) {
        team.parallel_for(count, [&](int i) { parameters[offset + i] = values[i]; });
        team.parallel_for(size - count, [&](int i) { parameters[offset + count + i] = 0; });
      });
}

template <class Team>
RF_HD void ScatterConvBlockGradients::apply(int out_channel, Team team) const {
  for_each_conv_block_part(
      shape, tensors, out_channel, [&](int offset, int /*size*/, float* values, int count) {
        team.parallel_for(count, [&](int i) { values[i] = gradients[offset + i]; });
      });
}

}  // namespace rfprint
