// Memory layout of the 2-D convolution block on the CPU. It works on tiles of 4 x 4 pixels, which
// are 2 x 2 pooling windows: by winograd2d-inl.hpp, or directly if there is one input channel.
// Unpooled images exist only in registers.
#pragma once

#include <algorithm>

#include "kernels/ops/conv2d.hpp"

namespace rfprint::cpu {

struct Conv2dLayout : Conv2dShape {
  static constexpr int kTileSize = 4;
  static constexpr int kTapCount = kKernelSize * kKernelSize;
  static constexpr int kPlaneCount = 36;

  /// The backward pass accumulates each slice of the batch separately, then adds them in order. An
  /// even count of equal slices keeps two threads equally busy.
  static int get_slice_count(int batch_size) {
    return std::min(ceil_div(batch_size, 8), std::clamp(round_up(batch_size / 32, 2), 2, 64));
  }

  explicit Conv2dLayout(const Conv2dShape& shape) : Conv2dShape(shape) {}

  bool is_direct() const { return in_channels == 1; }
  int get_in_pitch() const { return is_direct() ? 1 : round_up(in_channels, 16); }
  int get_out_pitch() const { return round_up(out_channels, 16); }
  int get_tile_row_count() const { return ceil_div(height / 2, kTileSize / 2); }
  int get_tile_column_count() const { return ceil_div(width / 2, kTileSize / 2); }
  int get_tile_count() const { return get_tile_row_count() * get_tile_column_count(); }
  /// Returns the number of packets whose tiles are the rows of one GEMM.
  int get_packets_per_group() const { return std::max(1, 32 / get_tile_count()); }

  // Sizes for one packet, in 32-bit elements. Training saves [tile][out_pitch] words, each with one
  // bit for each pixel that ReLU passed.
  size_t get_input_size() const { return extent(get_pixel_count(), in_channels); }
  size_t get_output_size() const { return extent(get_pooled_pixel_count(), out_channels); }
  size_t get_saved_size() const { return extent(get_tile_count(), get_out_pitch()); }

  // The packed parameters are the biases [out_pitch] and the weights: [tap][out_pitch] in the
  // direct form, else [plane][in_channels][out_pitch] and their transpose,
  // [plane][out_channels][in_pitch].
  size_t get_weights_size() const {
    return extent(is_direct() ? kTapCount : kPlaneCount, in_channels, get_out_pitch());
  }
  size_t get_transposed_weights_offset() const { return get_out_pitch() + get_weights_size(); }
  size_t get_packed_size() const {
    return get_transposed_weights_offset() +
           (is_direct() ? 0 : extent(kPlaneCount, out_channels, get_in_pitch()));
  }

  // A slice's gradients are the biases' [out_pitch], then the weights'
  // [tap][in_channels][out_pitch].
  size_t get_slice_weight_offset(int tap, int in_channel) const {
    return extent(1 + tap * in_channels + in_channel, get_out_pitch());
  }
  size_t get_slice_size() const { return get_slice_weight_offset(kTapCount, 0); }
};

/// One packet's image, in a buffer that has whole tiles, whole vectors of channels and, for an
/// input, a border of one pixel. All that padding is zero, so no tile needs a bounds check.
class PaddedImage {
 public:
  /// Returns an image for the input of `layout` or for its gradient, without a buffer.
  static PaddedImage make_input(const Conv2dLayout& layout) {
    return {layout.height,           layout.width, layout.in_channels, layout.get_in_pitch(), 1,
            Conv2dLayout::kTileSize, layout};
  }
  /// Likewise for the pooled output.
  static PaddedImage make_output(const Conv2dLayout& layout) {
    return {layout.height / 2,
            layout.width / 2,
            layout.out_channels,
            layout.get_out_pitch(),
            0,
            Conv2dLayout::kTileSize / 2,
            layout};
  }

  size_t get_size() const { return size_; }
  ptrdiff_t get_row_stride() const { return row_stride_; }
  ptrdiff_t get_pixel_stride() const { return pixel_stride_; }

  /// Takes get_size() floats from `memory`, advances it, and clears the image.
  void attach(float*& memory) {
    data_ = memory;
    memory += size_;
    clear();
  }
  void clear() const { std::fill_n(data_, size_, 0.0F); }

  /// Returns the top-left pixel of a tile, which includes the border.
  float* get_tile(int tile_row, int tile_column) const {
    return data_ + tile_size_ * (tile_row * row_stride_ + tile_column * pixel_stride_);
  }

  /// `image` is [row][column][channel], without padding.
  void copy_from(const float* image) const {
    for_each_run([&](float* padded, size_t offset, size_t count) {
      std::copy_n(image + offset, count, padded);
    });
  }
  void copy_to(float* image) const {
    for_each_run([&](const float* padded, size_t offset, size_t count) {
      std::copy_n(padded, count, image + offset);
    });
  }

 private:
  PaddedImage(int height, int width, int channel_count, int pitch, int border, int tile_size,
              const Conv2dLayout& layout)
      : height_(height),
        width_(width),
        channel_count_(channel_count),
        border_(border),
        tile_size_(tile_size),
        pixel_stride_(pitch),
        row_stride_((layout.get_tile_column_count() * tile_size + 2 * border) * pixel_stride_),
        size_(round_up<size_t>((layout.get_tile_row_count() * tile_size + 2 * border) * row_stride_,
                               16)) {}

  /// Calls f(padded address, unpadded offset, count) for each run of floats that both layouts
  /// share.
  template <class F>
  void for_each_run(F f) const {
    const int run_width = channel_count_ == pixel_stride_ ? width_ : 1;
    for (int row = 0; row < height_; ++row) {
      for (int column = 0; column < width_; column += run_width) {
        f(data_ + (row + border_) * row_stride_ + (column + border_) * pixel_stride_,
          extent(row * width_ + column, channel_count_), extent(run_width, channel_count_));
      }
    }
  }

  float* data_ = nullptr;
  int height_;
  int width_;
  int channel_count_;
  int border_;
  int tile_size_;
  ptrdiff_t pixel_stride_;
  ptrdiff_t row_stride_;
  size_t size_;
};

}  // namespace rfprint::cpu
