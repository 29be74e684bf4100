// One block of the real 2-D network: a 3 x 3 convolution with "same" padding and a bias, ReLU, and
// 2 x 2 average pooling (an odd last row or column is dropped).
//
// Images and their gradients are float32, [packet][row][column][channel]. A GPU may round the
// operands to 16 bits.
#pragma once

#include <compare>

#include "kernels/ops/block.hpp"

namespace rfprint {

struct Conv2dShape {
  static constexpr int kKernelSize = 3;

  int height;
  int width;
  int in_channels;
  int out_channels;

  RF_HD constexpr int get_pixel_count() const { return height * width; }
  RF_HD constexpr int get_pooled_pixel_count() const { return (height / 2) * (width / 2); }

  /// Returns the index of the top-left input pixel of a pooling window. Both indices are flattened
  /// over the batch.
  RF_HD constexpr size_t get_window_origin(size_t pooled_index) const {
    const auto local_index = static_cast<int>(pooled_index % get_pooled_pixel_count());
    return pooled_index / get_pooled_pixel_count() * get_pixel_count() +
           extent(2, local_index / (width / 2) * width + local_index % (width / 2));
  }

  // Parameters: weight [out_channels][3][3][in_channels], then bias [out_channels].
  RF_HD constexpr int get_bias_offset() const {
    return out_channels * kKernelSize * kKernelSize * in_channels;
  }
  RF_HD constexpr int get_parameter_count() const { return get_bias_offset() + out_channels; }

  // As a friend, this operator crashes nvcc 12.0.
  auto operator<=>(const Conv2dShape&) const = default;
};

using Conv2dPack = BlockPack<Conv2dShape>;
using Conv2dForward = BlockForward<Conv2dShape>;
using Conv2dBackward = BlockBackward<Conv2dShape>;

}  // namespace rfprint
