// Algorithm and memory layout of the complex convolution block on the CPU.
//
// With several input channels it uses overlap-save FFT convolution: a tile of N positions gives N +
// 1
// - kernel_size outputs. Each bin's complex product over channels is three real GEMMs, one per
// "plane" (Gauss's complex multiplication). N is 20 in the forward pass, which at a kernel size of
// 7 has 15% of the direct form's multiplications. It is 16 in the backward pass, which also keeps
// the planes of the weight gradient in the cache. With one input channel the FFTs would cost more
// than they save, so the direct form runs one real GEMM whose rows are overlapping windows of
// samples.
//
// The backward pass multiplies in bfloat16 if the CPU supports it. The forward pass is float32
// unless ConvShape::allows_bfloat16 is set. A word then holds a bin's two parts, so each bin is one
// GEMM. The direct form, which reads the samples themselves, is always float32.
//
// A "row" of pre-activations or their gradients is planar: [re or im][out_pitch]. Training saves
// the rows of the FFT form, and computes those of the direct form again.
#pragma once

#include "kernels/ops/conv.hpp"

namespace rfprint::cpu {

inline constexpr int kForwardFftSize = 20;
inline constexpr int kForwardPlaneCount = 3 * kForwardFftSize;
// The next two are for the backward pass.
inline constexpr int kFftSize = 16;
inline constexpr int kPlaneCount = 3 * kFftSize;
/// Number of tiles transformed together. Their spectra and the weight spectra fit in L2.
inline constexpr int kGroupTileCount = 24;

struct ConvLayout : ConvShape {
  explicit ConvLayout(const ConvShape& shape, int tile_size = kFftSize)
      : ConvShape(shape), fft_size(tile_size) {}

  bool is_direct() const { return in_channels == 1; }
  int get_tile_stride() const { return fft_size + 1 - kernel_size; }
  int get_tile_count() const { return ceil_div(length, get_tile_stride()); }
  size_t get_row_size() const { return extent(2, get_out_pitch()); }

  /// Returns the number of floats per position of the output, or of its gradient.
  size_t get_output_row_size() const { return outputs_magnitude ? out_channels : get_row_size(); }

  // Offsets in the packed parameters, in floats: a row of biases, the thresholds, then the weights.
  // conv_pack.cpp gives their layouts. FFT weights are followed by those for the input gradient.
  size_t get_thresholds_offset() const { return get_row_size(); }
  size_t get_weights_offset() const { return extent(3, get_out_pitch()); }
  size_t get_weight_plane_size() const { return extent(get_in_pitch(), get_out_pitch()); }
  size_t get_direct_weights_size() const { return extent(2, kernel_size) * get_row_size(); }
  size_t get_transposed_weights_offset() const {
    return get_weights_offset() + kForwardPlaneCount * get_weight_plane_size();
  }
  size_t get_packed_size() const {
    return is_direct() ? get_weights_offset() + get_direct_weights_size()
                       : get_transposed_weights_offset() + kPlaneCount * get_weight_plane_size();
  }

  // The backward pass accumulates each slice of the batch separately, then adds the slices in
  // order. A slice has the layout of the packed parameters, but with weights as
  // [tap][in_channel][row].
  static int get_slice_count(int batch_size) {
    // An even count of equal slices keeps two threads equally busy.
    return min_value(batch_size, min_value(round_up(ceil_div(batch_size, 16), 2), 64));
  }
  size_t get_slice_weight_offset(int tap, int in_channel) const {
    return get_weights_offset() + (tap * in_channels + in_channel) * get_row_size();
  }
  size_t get_slice_size() const { return get_slice_weight_offset(kernel_size, 0); }

  int fft_size;
};

}  // namespace rfprint::cpu
