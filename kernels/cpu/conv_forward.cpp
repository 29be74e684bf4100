// The forward pass of consecutive convolution blocks. conv_layout.hpp describes the method. Each
// task takes a few packets through all the blocks, so their activations stay in its core's cache.
#include <algorithm>
#include <span>

#include "kernels/base/parallel.hpp"
#include "kernels/cpu/conv_layout.hpp"
#include "kernels/cpu/ops.hpp"
#include "kernels/cpu/prefetcher.hpp"
#include "kernels/cpu/tile_planes.hpp"
#include "rfprint/backend.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv_forward.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/activation-inl.hpp"
#include "kernels/cpu/conv_tiles-inl.hpp"
#include "kernels/cpu/fft20-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

/// The largest get_group_size(), for which the buffers are sized.
constexpr int kMaxTileCount = 32;
/// Maximum number of positions in one GEMM of the direct form.
constexpr int kMaxDirectRows = 120;
/// Size of one channel vector's pre-activations, in floats, with the margin that pooling reads.
constexpr size_t kRowBufferSize =
    (kMaxTileCount * kForwardFftSize + 2 * VectorGroup::kSize + 1) * kComplexVectorSize;
/// The products of one panel are [tile][plane][kPanelWidth], with an odd number of cache lines in a
/// tile. The strides are constants, so that the inverse FFT computes no address.
constexpr int kProductTileSize = kForwardPlaneCount * kPanelWidth | 16;

ConvLayout make_layout(const ConvShape& shape) { return ConvLayout(shape, kForwardFftSize); }

/// The input of a block for one task: [packet][channel vector][position][re or im][kLanes], with
/// rows of zeros around each packet so that no tile needs a bounds check.
class StagedActivations {
 public:
  /// For the input of `layout`.
  StagedActivations(float* data, const ConvLayout& layout)
      : data_(data),
        vector_count_(layout.get_in_pitch() / kLanes),
        length_(layout.length),
        padding_(layout.get_padding()),
        row_count_(layout.get_tile_count() * layout.get_tile_stride() + 2 * padding_) {}

  size_t get_packet_size() const { return extent(vector_count_, row_count_, kComplexVectorSize); }

  float* get_row(int packet, int channel, int position) const {
    return data_ + ((ptrdiff_t{packet} * vector_count_ + channel / kLanes) * row_count_ + padding_ +
                    position) *
                       kComplexVectorSize;
  }

  void clear_padding(int packet_count) const {
    const size_t vector_size = row_count_ * kComplexVectorSize;
    for (int i = 0; i < packet_count * vector_count_; ++i) {
      float* rows = data_ + i * vector_size;
      std::fill_n(rows, padding_ * kComplexVectorSize, 0.0F);
      std::fill(rows + (padding_ + length_) * kComplexVectorSize, rows + vector_size, 0.0F);
    }
  }

  /// Copies `packet_count` packets from `x`, which has the layout of conv.hpp.
  void copy_from(const float* x, int packet_count) const {
    for_each_vector(packet_count, [&](float* row, size_t offset) RF_SIMD_LAMBDA {
      ComplexVector z;
      hn::LoadInterleaved2(D{}, x + offset, z.re, z.im);
      store_vector(z, row);
    });
  }

  /// Copies `packet_count` packets to `y`, which has the layout of conv.hpp.
  void copy_to(float* y, int packet_count) const {
    for_each_vector(packet_count, [&](const float* row, size_t offset) RF_SIMD_LAMBDA {
      const ComplexVector z = load_vector(row);
      hn::StoreInterleaved2(z.re, z.im, D{}, y + offset);
    });
  }

 private:
  /// Calls f(row, offset of the same values in the layout of conv.hpp), by ascending offset.
  template <class F>
  HWY_INLINE void for_each_vector(int packet_count, F f) const {
    const StagedActivations staged = *this;  // A copy cannot alias the stores of `f`.
    size_t offset = 0;
    for (int packet = 0; packet < packet_count; ++packet) {
      for (int position = 0; position < staged.length_; ++position) {
        float* row = staged.get_row(packet, 0, position);
        for (int i = 0; i < staged.vector_count_; ++i, offset += kComplexVectorSize)
          f(row + extent(i, staged.row_count_, kComplexVectorSize), offset);
      }
    }
  }

  float* data_;
  int vector_count_;
  int length_;
  int padding_;
  int row_count_;
};

/// Returns the shape that reads the output of `blocks[index]`. After the last block it has one tap.
ConvLayout get_consumer_layout(std::span<const ConvForward> blocks, size_t index) {
  if (index + 1 < blocks.size()) return make_layout(blocks[index + 1].shape);
  const ConvShape& shape = blocks[index].shape;
  return make_layout({shape.get_pooled_length(), shape.out_channels, 2, 1, false});
}

/// The forward pass of one block for the packets of one task.
class BlockPass {
 public:
  /// Returns the number of floats of `scratch`.
  static size_t get_scratch_size(const ConvLayout& layout) {
    const size_t operand_size =
        layout.is_direct()
            ? get_padded_size(layout)
            : extent(kMaxTileCount, kProductTileSize) +
                  TilePlanes::get_size(kForwardPlaneCount, kMaxTileCount, layout.get_in_pitch());
    return kPanelWidth / kLanes * kRowBufferSize + 16 + operand_size;
  }

  /// `output` receives the pooled values, unless the block outputs magnitudes. They are also copied
  /// to `op.y` in training, or if `is_last`.
  BlockPass(const ConvForward& op, int first_packet, int packet_count,
            const StagedActivations& output, bool is_last, float* scratch)
      : layout_(make_layout(op.shape)),
        packed_(static_cast<const float*>(op.packed)),
        packet_count_(packet_count),
        output_(output),
        rows_(allocate_floats(scratch, kPanelWidth / kLanes * kRowBufferSize)),
        scratch_(scratch) {
    const Tile first(layout_, first_packet, 0, 0);
    if (op.saved != nullptr && !layout_.is_direct())
      saved_ = static_cast<float*>(op.saved) + first.saved_offset;
    if (op.saved != nullptr || is_last) y_ = static_cast<float*>(op.y) + first.output_offset;
    const bool stores_padding = saved_ != nullptr || (y_ != nullptr && !layout_.outputs_magnitude);
    channel_count_ =
        stores_padding ? layout_.get_out_pitch() : round_up(layout_.out_channels, kLanes);
  }

  /// `x` points to the task's first packet.
  void run_direct(const float* x) const {
    const int depth = 2 * layout_.kernel_size;
    for (int packet = 0; packet < packet_count_; ++packet) {
      pad_packet(layout_, x, packet, scratch_);
      for (int position = 0; position + 1 < layout_.length; position += kMaxDirectRows) {
        const Tile range(layout_, packet, position, kMaxDirectRows);
        for (int channel = 0; channel < channel_count_; channel += kLanes) {
          run_gemm({2 * range.pair_count, kComplexVectorSize, depth, scratch_ + extent(2, position),
                    2, 1, packed_ + layout_.get_weights_offset() + extent(2, channel, depth),
                    kComplexVectorSize, rows_, kComplexVectorSize, false});
          activate(range, channel, rows_);
        }
      }
    }
    write_output();
  }

  void run_tiled(const StagedActivations& input) const {
    const int tile_count = packet_count_ * layout_.get_tile_count();
    const int group_size = ceil_div(tile_count, ceil_div(tile_count, get_group_size()));
    for (int first = 0; first < tile_count; first += group_size) {
      const int last = std::min(tile_count, first + group_size);
      layout_.allows_bfloat16 ? run_group<true>(input, first, last)
                              : run_group<false>(input, first, last);
    }
    write_output();
  }

 private:
  /// Convolves and activates the tiles [`first`, `last`).
  template <bool kIsBf16>
  void run_group(const StagedActivations& input, int first, int last) const {
    float* memory = scratch_;
    const TilePlanes x(memory, kIsBf16 ? kForwardFftSize : kForwardPlaneCount, get_group_size(),
                       layout_.get_in_pitch());
    float* const products = memory;
    const int tiles_per_packet = layout_.get_tile_count();
    const int stride = layout_.get_tile_stride();
    // Calls f(range of positions, first slot, tile count) for each packet's tiles.
    const auto for_each_packet = [&](auto f) {
      for (int index = first; index < last;) {
        const int tile = index % tiles_per_packet;
        const int count = std::min(last - index, tiles_per_packet - tile);
        f(Tile(layout_, index / tiles_per_packet, tile * stride, count * stride), index - first,
          count);
        index += count;
      }
    };
    for_each_packet([&](const Tile& range, int slot, int count) {
      transform_tiles<kIsBf16>(input, range, count, x.get_tile(slot), x);
    });
    for (int panel = 0; panel < channel_count_; panel += kPanelWidth) {
      const int panel_end = std::min(channel_count_, panel + kPanelWidth);
      multiply_panel(x, first, last, panel, panel_end, products);
      for_each_packet([&](const Tile& range, int slot, int count) {
        inverse_transform_tiles<kIsBf16>(products + extent(slot, kProductTileSize), count,
                                         panel_end - panel);
        for (int channel = panel; channel < panel_end; channel += kLanes)
          activate(range, channel, rows_ + (channel - panel) / kLanes * kRowBufferSize);
      });
    }
  }

  /// Writes the spectra of the `tile_count` tiles of `range` to `planes`, from `first_tile` on.
  template <bool kIsBf16>
  HWY_NOINLINE void transform_tiles(const StagedActivations input, const Tile range, int tile_count,
                                    float* first_tile, const TilePlanes planes) const {
    const int in_channels = layout_.in_channels;
    const int stride = layout_.get_tile_stride();
    const int first = range.position - layout_.get_padding();
    for (int tile = 0; tile < tile_count; ++tile) {
      for (int channel = 0; channel < in_channels; channel += kLanes) {
        const float* source = input.get_row(range.packet, channel, first + tile * stride);
        float* destination = first_tile + tile * planes.tile_stride + channel;
        compute_dft20<Direction::kForward>(
            [&](int n) RF_SIMD_LAMBDA { return load_vector(source + n * kComplexVectorSize); },
            [&](int /*k*/, ComplexVector bin) RF_SIMD_LAMBDA {
              if constexpr (kIsBf16) {
                hn::Store(pack_bf16_pair(bin.re, bin.im), D{}, destination);
                advance_pointer(destination, planes.plane_stride);
              } else {
                store_input_planes(bin, destination, planes.plane_stride);
              }
            });
      }
    }
  }

  /// Computes `products` for the tiles [`first`, `last`) and the channels [`panel`, `panel_end`).
  void multiply_panel(const TilePlanes& x, int first, int last, int panel, int panel_end,
                      float* products) const {
    const bool is_bf16 = layout_.allows_bfloat16;
    const int part_count = is_bf16 ? 2 : 1;
    const int pitch = part_count * std::min(kPanelWidth, layout_.get_out_pitch() - panel);
    // AMX copies an operand that has partial tiles, which costs more than a few unused rows.
    Gemm gemm{.row_count = is_bf16 && uses_amx() ? round_up(last - first, 16) : last - first,
              .column_count = is_bf16 ? round_up(2 * (panel_end - panel), 16) : panel_end - panel,
              .depth = is_bf16 ? round_up(layout_.in_channels, kLanes) : layout_.in_channels,
              .a = x.data,
              .a_row_stride = x.tile_stride,
              .a_depth_stride = 1,
              .b = packed_ + get_panel_offset(layout_, panel),
              .b_depth_stride = pitch,
              .c = products,
              .c_row_stride = kProductTileSize,
              .accumulate = false,
              .batch_size = x.plane_count,
              .a_batch_stride = x.plane_stride,
              .b_batch_stride = ptrdiff_t{layout_.get_in_pitch()} * pitch,
              .c_batch_stride = ptrdiff_t{part_count} * kPanelWidth};
    if (is_bf16) return run_gemm_bf16(gemm);
    if (saved_ == nullptr) return run_gemm(gemm);

    // A training batch exceeds the caches, so the outputs are prefetched between the planes.
    const Tile begin(layout_, first);
    const Tile end(layout_, last);
    const size_t out_pitch = layout_.get_out_pitch();
    Prefetcher prefetcher(kForwardPlaneCount);
    for (int channel = panel; channel < panel_end; channel += 16)
      prefetcher.add_range(saved_ + channel, begin.saved_offset, end.saved_offset, out_pitch);
    const size_t output_size = end.output_offset - begin.output_offset;
    prefetcher.add_range(y_ + begin.output_offset, output_size * panel / out_pitch,
                         output_size * panel_end / out_pitch);
    prefetcher.run_batch(gemm);
  }

  /// Writes the pre-activations of `tile_count` tiles and `width` channels to `rows_`.
  template <bool kIsBf16>
  HWY_NOINLINE void inverse_transform_tiles(const float* products, int tile_count,
                                            int width) const {
    const int stride = layout_.get_tile_stride();
    float* const rows = rows_;
    for (int tile = 0; tile < tile_count; ++tile) {
      for (int channel = 0; channel < width; channel += kLanes) {
        const float* source =
            products + extent(tile, kProductTileSize) + (kIsBf16 ? 2 : 1) * channel;
        float* destination =
            rows + channel / kLanes * kRowBufferSize + extent(tile, stride, kComplexVectorSize);
        compute_dft20<Direction::kInverse>(
            [&](int k) RF_SIMD_LAMBDA {
              const size_t offset = extent(get_store_rank(k), kPanelWidth);
              return kIsBf16 ? load_vector(source + 2 * offset)
                             : load_product(source + 3 * offset, kPanelWidth);
            },
            [&](int n, ComplexVector z) RF_SIMD_LAMBDA {
              // The positions from `stride` on are invalid, and the next tile overwrites them.
              if (n < 14 || n < stride) store_vector(z, destination + n * kComplexVectorSize);
            });
      }
    }
  }

  /// Saves, activates and pools `rows`, the pre-activations of one channel vector in `range`.
  HWY_NOINLINE void activate(const Tile& range, int channel, const float* rows) const {
    if (saved_ != nullptr) {
      const ptrdiff_t pitch = layout_.get_out_pitch();
      float* destination = saved_ + range.saved_offset + channel;
      for (int row = 0, count = 2 * range.pair_count; row < count; ++row, destination += 2 * pitch)
        store_vector(load_vector(rows + row * kComplexVectorSize), destination, pitch);
    }
    const ChannelVector lanes(layout_, packed_, channel);
    if (layout_.outputs_magnitude) {
      pool_magnitudes(lanes, rows, range.pair_count, y_ + range.output_offset + channel,
                      layout_.out_channels);
    } else {
      pool_values(lanes, rows, range.pair_count,
                  output_.get_row(range.packet, channel, range.position / 2));
    }
  }

  void write_output() const {
    if (y_ != nullptr && !layout_.outputs_magnitude) output_.copy_to(y_, packet_count_);
  }

  ConvLayout layout_;
  const float* packed_;
  int packet_count_;
  StagedActivations output_;
  float* rows_;  ///< A buffer of kRowBufferSize for each channel vector of a panel.
  float* scratch_;
  // These point to the task's first packet, and are null if the array is not written.
  float* saved_ = nullptr;
  float* y_ = nullptr;
  int channel_count_;  ///< Number of output channels to compute.
};

void run_task(std::span<const ConvForward> blocks, int first_packet, int packet_count) {
  const ConvLayout first_layout = make_layout(blocks[0].shape);
  size_t staged_size = StagedActivations(nullptr, first_layout).get_packet_size();
  size_t scratch_size = 0;
  for (size_t i = 0; i < blocks.size(); ++i) {
    staged_size = std::max(
        staged_size, StagedActivations(nullptr, get_consumer_layout(blocks, i)).get_packet_size());
    scratch_size =
        std::max(scratch_size, BlockPass::get_scratch_size(make_layout(blocks[i].shape)));
  }
  staged_size = round_up<size_t>(staged_size * packet_count, 16);
  float* scratch = get_thread_scratch(2 * staged_size + scratch_size);
  float* const buffers[] = {allocate_floats(scratch, staged_size),
                            allocate_floats(scratch, staged_size)};

  const float* x =
      static_cast<const float*>(blocks[0].x) + Tile(first_layout, first_packet, 0, 0).input_offset;
  StagedActivations input(buffers[1], first_layout);
  if (!first_layout.is_direct()) input.copy_from(x, packet_count);
  for (size_t i = 0; i < blocks.size(); ++i) {
    const StagedActivations output(buffers[i % 2], get_consumer_layout(blocks, i));
    const BlockPass pass(blocks[i], first_packet, packet_count, output, i + 1 == blocks.size(),
                         scratch);
    if (blocks[i].shape.in_channels == 1) {
      pass.run_direct(x);
    } else {
      input.clear_padding(packet_count);
      pass.run_tiled(input);
    }
    input = output;
  }
}

void conv_forward(std::span<const ConvForward> blocks) {
  // The last block has the fewest tiles. The task size changes no result.
  const int batch_size = blocks[0].batch_size;
  const int task_size =
      std::max(1, std::min(get_group_size() / make_layout(blocks.back().shape).get_tile_count(),
                           ceil_div(batch_size, get_thread_count())));
  parallel_for(ceil_div(batch_size, task_size), [&](int task) {
    run_task(blocks, task * task_size, std::min(task_size, batch_size - task * task_size));
  });
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

HWY_EXPORT(conv_forward);
void run(const ConvForward& op) { HWY_DYNAMIC_DISPATCH(conv_forward)(std::span(&op, 1)); }
void run(const ConvStack& op) {
  HWY_DYNAMIC_DISPATCH(conv_forward)(std::span(op.blocks, op.block_count));
}

}  // namespace rfprint::cpu
#endif
