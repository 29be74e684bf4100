// The 2-D convolution block on the CPU. conv2d_layout.hpp describes the method.
#include <algorithm>

#include "kernels/base/parallel.hpp"
#include "kernels/cpu/conv2d_layout.hpp"
#include "kernels/cpu/ops.hpp"
#include "kernels/cpu/prefetcher.hpp"
#include "kernels/cpu/tile_planes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv2d.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/winograd2d-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileSize = Conv2dLayout::kTileSize;
constexpr int kKernelSize = Conv2dLayout::kKernelSize;
constexpr int kTapCount = Conv2dLayout::kTapCount;
constexpr int kPlaneCount = Conv2dLayout::kPlaneCount;

using MaskTag = hn::RebindToSigned<D>;

/// Bias, ReLU and average pooling of one tile and one vector of channels.
class TilePooler {
 public:
  /// `destination` is the tile in `output`.
  HWY_INLINE TilePooler(const float* bias, const PaddedImage& output, float* destination)
      : bias_(hn::Load(D{}, bias)),
        active_bits_(hn::Zero(MaskTag{})),
        destination_(destination),
        row_stride_(output.get_row_stride()),
        pixel_stride_(output.get_pixel_stride()) {}

  /// Takes the convolution of each pixel, in row-major order.
  HWY_INLINE void add_pixel(int row, int column, V z) {
    const V activation = hn::Max(hn::Zero(D{}), z + bias_);
    // A true comparison is -1, so this appends one bit.
    active_bits_ = active_bits_ + active_bits_ -
                   hn::BitCast(MaskTag{}, hn::VecFromMask(D{}, activation > hn::Zero(D{})));
    V& sum = sums_[column / 2];
    sum = row % 2 == 0 && column % 2 == 0 ? activation : sum + activation;
    if (row % 2 == 0 || column % 2 == 0) return;
    hn::Store(sum * hn::Set(D{}, 0.25F), D{},
              destination_ + row / 2 * row_stride_ + column / 2 * pixel_stride_);
  }

  HWY_INLINE void save_active_bits(int32_t* destination) const {
    hn::Store(active_bits_, MaskTag{}, destination);
  }

 private:
  V bias_;
  hn::Vec<MaskTag> active_bits_;
  V sums_[kTileSize / 2]{};
  float* destination_;
  ptrdiff_t row_stride_;
  ptrdiff_t pixel_stride_;
};

/// The backward pass of TilePooler.
class TileGradient {
 public:
  /// `source` is the tile in `dy`.
  HWY_INLINE TileGradient(const int32_t* active_bits, const PaddedImage& dy, const float* source)
      : active_bits_(hn::ShiftLeft<32 - kTileSize * kTileSize>(hn::Load(MaskTag{}, active_bits))),
        sum_(hn::Zero(D{})),
        source_(source),
        row_stride_(dy.get_row_stride()),
        pixel_stride_(dy.get_pixel_stride()) {}

  /// Returns the gradient of each pixel's convolution. Call it in row-major order.
  HWY_INLINE V get_pixel(int row, int column) {
    const V window = hn::Load(D{}, source_ + row / 2 * row_stride_ + column / 2 * pixel_stride_);
    const V dz =
        hn::And(window * hn::Set(D{}, 0.25F), hn::BitCast(D{}, hn::BroadcastSignBit(active_bits_)));
    active_bits_ = active_bits_ + active_bits_;
    sum_ = sum_ + dz;
    return dz;
  }

  HWY_INLINE void add_bias_gradient(float* destination) const {
    hn::Store(hn::Load(D{}, destination) + sum_, D{}, destination);
  }

 private:
  hn::Vec<MaskTag> active_bits_;
  V sum_;
  const float* source_;
  ptrdiff_t row_stride_;
  ptrdiff_t pixel_stride_;
};

/// Calls f(tile index, tile row, tile column, channel) for each tile and each vector of channels.
template <class F>
HWY_INLINE void for_each_tile_vector(const Conv2dLayout& layout, int channel_count, F f) {
  const int row_count = layout.get_tile_row_count();
  const int column_count = layout.get_tile_column_count();
  for (int row = 0, index = 0; row < row_count; ++row) {
    for (int column = 0; column < column_count; ++column, ++index) {
      for (int channel = 0; channel < channel_count; channel += kLanes)
        f(index, row, column, channel);
    }
  }
}

// The next six functions each process one packet. Their arguments are copies, which no store
// aliases.

template <bool kIsTraining>
HWY_NOINLINE void convolve_directly(const Conv2dLayout layout, const float* packed,
                                    const PaddedImage x, const PaddedImage y, int32_t* saved) {
  const ptrdiff_t pitch = layout.get_out_pitch();
  for_each_tile_vector(
      layout, layout.out_channels,
      [&](int index, int tile_row, int tile_column, int channel) RF_SIMD_LAMBDA {
        TilePooler pooler(packed + channel, y, y.get_tile(tile_row, tile_column) + channel);
        const float* pixels = x.get_tile(tile_row, tile_column);
        RF_UNROLL
        for (int row = 0; row < kTileSize; ++row) {
          V sums[kTileSize];
          const float* weights = packed + channel;
          RF_UNROLL
          for (int tap = 0; tap < kTapCount; ++tap) {
            advance_pointer(weights, pitch);
            const V weight = hn::Load(D{}, weights);
            const float* source =
                pixels + tap / kKernelSize * x.get_row_stride() + tap % kKernelSize;
            RF_UNROLL
            for (int i = 0; i < kTileSize; ++i) {
              const V pixel = hn::Set(D{}, source[i]);
              sums[i] = tap == 0 ? pixel * weight : hn::MulAdd(pixel, weight, sums[i]);
            }
          }
          RF_UNROLL
          for (int i = 0; i < kTileSize; ++i) pooler.add_pixel(row, i, sums[i]);
          advance_pointer(pixels, x.get_row_stride());
        }
        if (kIsTraining) pooler.save_active_bits(saved + index * pitch + channel);
      });
}

/// Adds the gradients of the direct form to `sums`, a slice.
HWY_NOINLINE void add_direct_gradients(const Conv2dLayout layout, const PaddedImage x,
                                       const PaddedImage dy, const int32_t* saved, float* sums) {
  const ptrdiff_t pitch = layout.get_out_pitch();
  for (int channel = 0; channel < layout.out_channels; channel += kLanes) {
    V taps[kTapCount];
    for (V& tap : taps) tap = hn::Zero(D{});
    for_each_tile_vector(
        layout, 1, [&](int index, int tile_row, int tile_column, int /*channel*/) RF_SIMD_LAMBDA {
          TileGradient gradient(saved + index * pitch + channel, dy,
                                dy.get_tile(tile_row, tile_column) + channel);
          const float* pixels = x.get_tile(tile_row, tile_column);
          RF_UNROLL
          for (int i = 0; i < kTileSize * kTileSize; ++i) {
            const V dz = gradient.get_pixel(i / kTileSize, i % kTileSize);
            RF_UNROLL
            for (int tap = 0; tap < kTapCount; ++tap) {
              const float pixel =
                  pixels[tap / kKernelSize * x.get_row_stride() + tap % kKernelSize];
              taps[tap] = hn::MulAdd(hn::Set(D{}, pixel), dz, taps[tap]);
            }
            advance_pointer(pixels,
                            (i + 1) % kTileSize != 0 ? 1 : x.get_row_stride() + 1 - kTileSize);
          }
          gradient.add_bias_gradient(sums + channel);
        });
    RF_UNROLL
    for (int tap = 0; tap < kTapCount; ++tap) {
      float* destination = sums + layout.get_slice_weight_offset(tap, 0) + channel;
      hn::Store(hn::Load(D{}, destination) + taps[tap], D{}, destination);
    }
  }
}

/// Returns the address of each pixel of a 6 x 6 tile of `image`. Call it in row-major order.
HWY_INLINE float* get_next_pixel(const PaddedImage& image, float*& row_start, int row, int column) {
  if (row > 0 && column == 0) advance_pointer(row_start, image.get_row_stride());
  return row_start + column * image.get_pixel_stride();
}

HWY_NOINLINE void transform_input(const Conv2dLayout layout, const PaddedImage x,
                                  const TilePlanes planes, int first_slot) {
  for_each_tile_vector(layout, layout.in_channels,
                       [&](int index, int tile_row, int tile_column, int channel) RF_SIMD_LAMBDA {
                         float* source = x.get_tile(tile_row, tile_column) + channel;
                         transform_to_planes<kInputTransform>(
                             [&](int row, int column) RF_SIMD_LAMBDA {
                               return hn::Load(D{}, get_next_pixel(x, source, row, column));
                             },
                             planes.get_tile(first_slot + index) + channel, planes.plane_stride);
                       });
}

/// The adjoint of transform_input(), which adds to `dx`.
HWY_NOINLINE void add_input_gradient(const Conv2dLayout layout, const TilePlanes planes,
                                     int first_slot, const PaddedImage dx) {
  for_each_tile_vector(layout, layout.in_channels,
                       [&](int index, int tile_row, int tile_column, int channel) RF_SIMD_LAMBDA {
                         float* destination = dx.get_tile(tile_row, tile_column) + channel;
                         transform_from_planes<kInputAdjoint>(
                             planes.get_tile(first_slot + index) + channel, planes.plane_stride,
                             [&](int row, int column, V value) RF_SIMD_LAMBDA {
                               float* pixel = get_next_pixel(dx, destination, row, column);
                               hn::Store(hn::Load(D{}, pixel) + value, D{}, pixel);
                             });
                       });
}

template <bool kIsTraining>
HWY_NOINLINE void pool_products(const Conv2dLayout layout, const float* biases,
                                const TilePlanes planes, int first_slot, const PaddedImage y,
                                int32_t* saved) {
  for_each_tile_vector(
      layout, layout.out_channels,
      [&](int index, int tile_row, int tile_column, int channel) RF_SIMD_LAMBDA {
        TilePooler pooler(biases + channel, y, y.get_tile(tile_row, tile_column) + channel);
        transform_from_planes<kOutputTransform>(
            planes.get_tile(first_slot + index) + channel, planes.plane_stride,
            [&](int row, int column, V z) RF_SIMD_LAMBDA { pooler.add_pixel(row, column, z); });
        if (kIsTraining)
          pooler.save_active_bits(saved + extent(index, layout.get_out_pitch()) + channel);
      });
}

/// The adjoint of pool_products(), which also adds to `bias_sums`.
HWY_NOINLINE void transform_output_gradient(const Conv2dLayout layout, const PaddedImage dy,
                                            const int32_t* saved, const TilePlanes planes,
                                            int first_slot, float* bias_sums) {
  for_each_tile_vector(
      layout, layout.out_channels,
      [&](int index, int tile_row, int tile_column, int channel) RF_SIMD_LAMBDA {
        TileGradient gradient(saved + extent(index, layout.get_out_pitch()) + channel, dy,
                              dy.get_tile(tile_row, tile_column) + channel);
        transform_to_planes<kOutputAdjoint>(
            [&](int row, int column) RF_SIMD_LAMBDA { return gradient.get_pixel(row, column); },
            planes.get_tile(first_slot + index) + channel, planes.plane_stride);
        gradient.add_bias_gradient(bias_sums + channel);
      });
}

PlaneWeightShape get_weight_shape(const Conv2dLayout& layout, bool is_transposed) {
  return is_transposed ? PlaneWeightShape{layout.out_channels, round_up(layout.in_channels, kLanes),
                                          layout.get_in_pitch()}
                       : PlaneWeightShape{layout.in_channels, round_up(layout.out_channels, kLanes),
                                          layout.get_out_pitch()};
}

void pack_weights(const Conv2dLayout& layout, const float* parameters, bool is_transposed,
                  float* weights) {
  const PlaneWeightShape shape = get_weight_shape(layout, is_transposed);
  const int column_count = is_transposed ? layout.in_channels : layout.out_channels;
  const size_t out_stride = extent(kTapCount, layout.in_channels);
  for (int row = 0; row < shape.row_count; ++row) {
    for (int first = 0; first < column_count; first += kLanes) {
      HWY_ALIGN float taps[kTapCount][kLanes] = {};
      for (int column = first; column < std::min(first + kLanes, column_count); ++column) {
        const float* w =
            parameters + (is_transposed ? row * out_stride + column : column * out_stride + row);
        for (int tap = 0; tap < kTapCount; ++tap)
          taps[tap][column - first] = w[extent(tap, layout.in_channels)];
      }
      float* destination = weights + extent(row, shape.pitch) + first;
      if (layout.is_direct()) {
        for (int tap = 0; tap < kTapCount; ++tap)
          std::copy_n(taps[tap], kLanes, destination + extent(tap, shape.pitch));
        continue;
      }
      transform_to_planes<kWeightTransform>(
          [&](int i, int j) RF_SIMD_LAMBDA { return hn::Load(D{}, taps[i * kKernelSize + j]); },
          destination, shape.get_plane_size());
    }
  }
}

/// The adjoint of pack_weights(), which writes to `sums`, a slice.
void inverse_transform_weight_gradient(const Conv2dLayout& layout, const float* planes,
                                       float* sums) {
  const PlaneWeightShape shape = get_weight_shape(layout, false);
  for (int row = 0; row < shape.row_count; ++row) {
    for (int column = 0; column < shape.column_count; column += kLanes) {
      transform_from_planes<kWeightAdjoint>(
          planes + extent(row, shape.pitch) + column, shape.get_plane_size(),
          [&](int i, int j, V value) RF_SIMD_LAMBDA {
            hn::Store(value, D{},
                      sums + layout.get_slice_weight_offset(i * kKernelSize + j, row) + column);
          });
    }
  }
}

void conv2d_pack(const Conv2dPack& op) {
  const Conv2dLayout layout(op.shape);
  auto* packed = static_cast<float*>(op.packed);
  std::fill_n(packed, layout.get_out_pitch(), 0.0F);
  std::copy_n(op.parameters + layout.get_bias_offset(), layout.out_channels, packed);
  pack_weights(layout, op.parameters, false, packed + layout.get_out_pitch());
  if (!layout.is_direct())
    pack_weights(layout, op.parameters, true, packed + layout.get_transposed_weights_offset());
}

/// The thread's buffers for one task.
struct Workspace {
  /// `extra_size` is the number of floats at `extra`.
  Workspace(const Conv2dLayout& layout, size_t extra_size)
      : input(PaddedImage::make_input(layout)),
        output(PaddedImage::make_output(layout)),
        max_tile_count(
            layout.is_direct() ? 0 : layout.get_packets_per_group() * layout.get_tile_count()),
        extra(get_thread_scratch(
            input.get_size() + output.get_size() + extra_size +
            TilePlanes::get_size(kPlaneCount, max_tile_count, round_up(layout.in_channels, 16)) +
            TilePlanes::get_size(kPlaneCount, max_tile_count, layout.get_out_pitch()))),
        input_planes(extra, kPlaneCount, max_tile_count, round_up(layout.in_channels, 16)),
        output_planes(extra, kPlaneCount, max_tile_count, layout.get_out_pitch()) {
    input.attach(extra);
    output.attach(extra);
  }

  PaddedImage input;
  PaddedImage output;
  int max_tile_count;
  float* extra;
  TilePlanes input_planes;
  TilePlanes output_planes;
};

template <bool kIsTraining>
void forward_group(const Conv2dForward& op, int first, int last) {
  const Conv2dLayout layout(op.shape);
  const Workspace workspace(layout, 0);
  const auto* packed = static_cast<const float*>(op.packed);
  const auto read_input = [&](int packet) {
    workspace.input.copy_from(static_cast<const float*>(op.x) + packet * layout.get_input_size());
  };
  if (!layout.is_direct()) {
    for (int packet = first; packet < last; ++packet) {
      read_input(packet);
      transform_input(layout, workspace.input, workspace.input_planes,
                      (packet - first) * layout.get_tile_count());
    }
    const int next_last = std::min(2 * last - first, op.batch_size);
    Prefetcher prefetcher(kPlaneCount);
    prefetcher.add_range(op.y, first * layout.get_output_size(), last * layout.get_output_size());
    prefetcher.add_range(op.x, last * layout.get_input_size(), next_last * layout.get_input_size());
    prefetcher.run_batch(make_plane_product(
        workspace.input_planes, (last - first) * layout.get_tile_count(),
        packed + layout.get_out_pitch(), get_weight_shape(layout, false), workspace.output_planes));
  }
  for (int packet = first; packet < last; ++packet) {
    int32_t* saved =
        kIsTraining ? static_cast<int32_t*>(op.saved) + packet * layout.get_saved_size() : nullptr;
    if (layout.is_direct()) {
      read_input(packet);
      convolve_directly<kIsTraining>(layout, packed, workspace.input, workspace.output, saved);
    } else {
      pool_products<kIsTraining>(layout, packed, workspace.output_planes,
                                 (packet - first) * layout.get_tile_count(), workspace.output,
                                 saved);
    }
    workspace.output.copy_to(static_cast<float*>(op.y) + packet * layout.get_output_size());
  }
}

void conv2d_forward(const Conv2dForward& op) {
  const Conv2dLayout layout(op.shape);
  const int task_size = layout.is_direct() ? 8 : layout.get_packets_per_group();
  parallel_for(ceil_div(op.batch_size, task_size), [&](int task) {
    const auto run_group = op.saved != nullptr ? forward_group<true> : forward_group<false>;
    run_group(op, task * task_size, std::min(op.batch_size, (task + 1) * task_size));
  });
}

/// Writes the input gradient of the packets [`begin`, `end`), and their gradients to `sums`.
void backward_slice(const Conv2dBackward& op, int begin, int end, float* sums) {
  const Conv2dLayout layout(op.shape);
  PaddedImage dx = PaddedImage::make_input(layout);
  Workspace workspace(layout, dx.get_size() + layout.get_weights_size());
  dx.attach(workspace.extra);
  float* const weight_planes = workspace.extra;
  std::fill_n(sums, layout.get_slice_size(), 0.0F);
  const int group_size = layout.get_packets_per_group();
  for (int first = begin; first < end; first += group_size) {
    const int last = std::min(end, first + group_size);
    for (int packet = first; packet < last; ++packet) {
      const auto* saved = static_cast<const int32_t*>(op.saved) + packet * layout.get_saved_size();
      workspace.input.copy_from(static_cast<const float*>(op.x) + packet * layout.get_input_size());
      workspace.output.copy_from(static_cast<const float*>(op.dy) +
                                 packet * layout.get_output_size());
      if (layout.is_direct()) {
        add_direct_gradients(layout, workspace.input, workspace.output, saved, sums);
        continue;
      }
      const int slot = (packet - first) * layout.get_tile_count();
      transform_input(layout, workspace.input, workspace.input_planes, slot);
      transform_output_gradient(layout, workspace.output, saved, workspace.output_planes, slot,
                                sums);
    }
    if (layout.is_direct()) continue;

    const int tile_count = (last - first) * layout.get_tile_count();
    const int next_last = std::min(last + group_size, op.batch_size);
    Prefetcher prefetcher(kPlaneCount);
    prefetcher.add_range(op.dx, first * layout.get_input_size(), last * layout.get_input_size());
    prefetcher.add_range(op.x, last * layout.get_input_size(), next_last * layout.get_input_size());
    prefetcher.add_range(op.dy, last * layout.get_output_size(),
                         next_last * layout.get_output_size());
    const Gemm weight_gradient =
        make_plane_gradient(workspace.input_planes, workspace.output_planes, tile_count,
                            weight_planes, get_weight_shape(layout, false), first != begin);
    // The input gradient overwrites the input, plane by plane.
    const Gemm input_gradient = make_plane_product(
        workspace.output_planes, tile_count,
        static_cast<const float*>(op.packed) + layout.get_transposed_weights_offset(),
        get_weight_shape(layout, true), workspace.input_planes);
    for (int plane = 0; plane < kPlaneCount; ++plane) {
      prefetcher.prefetch_step(plane);
      run_gemm(weight_gradient.get_product(plane));
      run_gemm(input_gradient.get_product(plane));
    }
    for (int packet = first; packet < last; ++packet) {
      dx.clear();
      add_input_gradient(layout, workspace.input_planes, (packet - first) * layout.get_tile_count(),
                         dx);
      dx.copy_to(static_cast<float*>(op.dx) + packet * layout.get_input_size());
    }
  }
  if (!layout.is_direct()) inverse_transform_weight_gradient(layout, weight_planes, sums);
}

void conv2d_backward(const Conv2dBackward& op) {
  const Conv2dLayout layout(op.shape);
  const int slice_count = Conv2dLayout::get_slice_count(op.batch_size);
  auto* sums = static_cast<float*>(op.scratch);
  parallel_for(slice_count, [&](int slice) {
    backward_slice(op, op.batch_size * slice / slice_count,
                   op.batch_size * (slice + 1) / slice_count,
                   sums + slice * layout.get_slice_size());
  });
  sum_slices(sums, slice_count, layout.get_slice_size());
  float* gradient = op.gradients;
  for (int out_channel = 0; out_channel < layout.out_channels; ++out_channel) {
    for (int tap = 0; tap < kTapCount; ++tap) {
      for (int in_channel = 0; in_channel < layout.in_channels; ++in_channel)
        *gradient++ = sums[layout.get_slice_weight_offset(tap, in_channel) + out_channel];
    }
  }
  std::copy_n(sums, layout.out_channels, gradient);
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

ConvPlan plan(const Conv2dShape& shape, int batch_size) {
  const Conv2dLayout layout(shape);
  return {.activation_format = NumberFormat::kFloat32,
          .gradient_format = NumberFormat::kFloat32,
          .backward_operand_format = NumberFormat::kFloat32,
          .packed_bytes = layout.get_packed_size() * sizeof(float),
          .output_bytes = extent(batch_size, layout.get_output_size(), sizeof(float)),
          .saved_bytes = extent(batch_size, layout.get_saved_size(), sizeof(int32_t)),
          .scratch_bytes = extent(Conv2dLayout::get_slice_count(batch_size),
                                  layout.get_slice_size(), sizeof(float))};
}

HWY_EXPORT(conv2d_pack);
HWY_EXPORT(conv2d_forward);
HWY_EXPORT(conv2d_backward);
void run(const Conv2dPack& op) { HWY_DYNAMIC_DISPATCH(conv2d_pack)(op); }
void run(const Conv2dForward& op) { HWY_DYNAMIC_DISPATCH(conv2d_forward)(op); }
void run(const Conv2dBackward& op) { HWY_DYNAMIC_DISPATCH(conv2d_backward)(op); }

}  // namespace rfprint::cpu
#endif
