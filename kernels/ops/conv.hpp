// One block of the complex network: convolution with "same" padding and a bias, modReLU, and
// average pooling by 2 (an odd last position is dropped). The last block also takes the magnitude.
//
// Activations and their gradients are [packet][position][channel_pitch] interleaved complex, in the
// back end's formats, with zeros in the padding channels. Two arrays are float32 on every back end:
// a one-channel input, [packet][position] complex, and magnitudes,
// [packet][position][out_channels].
//
// A complex gradient is dL/dRe + j dL/dIm. Results are bit-reproducible, and a packet's forward
// result depends on neither the other packets in the batch nor the batch size.
#pragma once

#include "kernels/ops/block.hpp"

namespace rfprint {

inline constexpr int kMaxConvKernelSize = 15;

RF_HD constexpr int get_channel_pitch(int channel_count) {
  return channel_count == 1 ? 1 : round_up(channel_count, 16);
}

struct ConvShape {
  int length;  ///< Number of input positions, at least 2.
  int in_channels;
  int out_channels;  ///< At least 2.
  int kernel_size;   ///< Odd, at most kMaxConvKernelSize.
  bool outputs_magnitude;
  /// Whether the back end may round the forward pass's operands to bfloat16. For inference only.
  bool allows_bfloat16 = false;

  RF_HD constexpr int get_pooled_length() const { return length / 2; }
  RF_HD constexpr int get_padding() const { return kernel_size / 2; }
  RF_HD constexpr int get_in_pitch() const { return get_channel_pitch(in_channels); }
  RF_HD constexpr int get_out_pitch() const { return get_channel_pitch(out_channels); }

  // Parameter offsets in floats: the complex weight [out_channels][in_channels][kernel_size], the
  // complex bias [out_channels], and the modReLU threshold [out_channels].
  RF_HD constexpr int get_weight_offset(int out_channel, int in_channel, int tap) const {
    return 2 * ((out_channel * in_channels + in_channel) * kernel_size + tap);
  }
  RF_HD constexpr int get_bias_offset(int out_channel) const {
    return get_weight_offset(out_channels, 0, 0) + 2 * out_channel;
  }
  RF_HD constexpr int get_threshold_offset(int out_channel) const {
    return get_bias_offset(out_channels) + out_channel;
  }
  RF_HD constexpr int get_parameter_count() const { return get_threshold_offset(out_channels); }
};

using ConvPack = BlockPack<ConvShape>;
using ConvForward = BlockForward<ConvShape>;
using ConvBackward = BlockBackward<ConvShape>;

/// The forward passes of consecutive blocks, starting from a one-channel input. A back end may fuse
/// them in shared memory, so intermediate outputs are guaranteed to be written only in training.
struct ConvStack {
  static constexpr int kMaxBlocks = 8;

  int block_count = 0;
  ConvForward blocks[kMaxBlocks]{};
};

}  // namespace rfprint
