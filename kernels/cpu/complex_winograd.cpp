#include "kernels/cpu/complex_winograd.hpp"

#include <algorithm>

#include "kernels/base/parallel.hpp"
#include "kernels/cpu/complex_conv1d_output.hpp"
#include "kernels/cpu/tile_planes.hpp"

#ifndef RFPRINT_COMPLEX_WINOGRAD_ONCE
#define RFPRINT_COMPLEX_WINOGRAD_ONCE
namespace rfprint::cpu::winograd {
namespace {

constexpr int kTileLength = 4;
constexpr int kTapsPerGroup = 3;
constexpr int kPointCount = kTileLength + kTapsPerGroup - 1;
constexpr int kPlaneCount = 3 * kPointCount;
/// Number of tiles transformed together: whole register tiles, whose planes fit in L2.
constexpr int kGroupTileCount = 24;

/// One direction of a convolution. The input gradient is the convolution of the output gradient
/// with the conjugated, reversed and transposed weights.
struct Pass : ComplexConv1dShape {
  Pass(const ComplexConv1dShape& shape, bool is_input_gradient)
      : ComplexConv1dShape(shape), is_backward(is_input_gradient) {
    if (is_backward) std::swap(in_channels, out_channels);
  }

  int get_tiles_per_packet() const { return ceil_div(length, kTileLength); }
  int get_tap_group_count() const { return ceil_div(kernel_size, kTapsPerGroup); }
  int get_depth() const { return get_tap_group_count() * in_channels; }
  PlaneWeightShape get_weight_shape() const { return {get_depth(), out_channels, out_channels}; }
  /// Both directions have the same size, and the forward weights are packed first.
  size_t get_weights_size() const { return extent(kPlaneCount, get_depth(), out_channels); }
  size_t get_weights_offset() const { return is_backward ? get_weights_size() : 0; }

  /// Returns the index of the first row of `tile`. Both count from the start of the batch.
  size_t get_first_row(int tile) const {
    return extent(tile / get_tiles_per_packet(), length) +
           extent(tile % get_tiles_per_packet(), kTileLength);
  }

  bool is_backward;
};

/// The weight gradient is summed for each slice of the tiles, and then over the slices in order.
int get_slice_count(int tile_count) {
  const int group_count = ceil_div(tile_count, kGroupTileCount);
  return std::min(group_count, std::clamp(group_count / 16 * 2, 8, 64));
}

}  // namespace
}  // namespace rfprint::cpu::winograd
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/complex_winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::winograd::HWY_NAMESPACE {
namespace {

using namespace cpu::HWY_NAMESPACE;

HWY_INLINE ComplexVector unpack_bf16_pair(V words) {
  const hn::RebindToUnsigned<D> du;
  return {hn::BitCast(D{}, hn::ShiftLeft<16>(hn::BitCast(du, words))),
          hn::And(words, hn::BitCast(D{}, hn::Set(du, 0xFFFF0000)))};
}

HWY_INLINE ComplexVector load_bf16_vector(const ComplexBf16* source) {
  return unpack_bf16_pair(hn::BitCast(D{}, hn::LoadU(hn::RebindToUnsigned<D>{}, source)));
}

HWY_INLINE ComplexVector scale_by_tile_length(ComplexVector z) {
  const V scale = hn::Set(D{}, 1.0F / kTileLength);
  return {z.re * scale, z.im * scale};
}

/// Writes one row of each plane of the weights of `pass`, rounded to bfloat16 before the transform.
void pack_weight_row(const ComplexConv1dPack& op, const Pass& pass, int row) {
  const int in_channel = row % pass.in_channels;
  const ptrdiff_t plane = pass.get_weight_shape().get_plane_size();
  const ptrdiff_t lane_stride = 2 * ptrdiff_t{pass.is_backward ? op.shape.out_channels : 1};
  for (int channel = 0; channel < pass.out_channels; channel += kLanes) {
    ComplexVector taps[kTapsPerGroup];
    for (int i = 0; i < kTapsPerGroup; ++i) {
      HWY_ALIGN float parts[2][kLanes] = {};
      if (const int tap = row / pass.in_channels * kTapsPerGroup + i; tap < pass.kernel_size) {
        const float* w = op.parameters +
                         (pass.is_backward ? op.shape.get_weight_offset(in_channel, channel,
                                                                        pass.kernel_size - 1 - tap)
                                           : op.shape.get_weight_offset(channel, in_channel, tap));
        for (int lane = 0; lane < kLanes; ++lane, w += lane_stride) {
          parts[0][lane] = w[0];
          parts[1][lane] = w[1];
        }
      }
      taps[i] = unpack_bf16_pair(pack_bf16_pair(hn::Load(D{}, parts[0]), hn::Load(D{}, parts[1])));
      if (pass.is_backward) taps[i].im = hn::Neg(taps[i].im);
    }
    const ComplexVector zero{hn::Zero(D{}), hn::Zero(D{})};
    ComplexVector points[kPointCount] = {taps[1], taps[0], zero, taps[2], taps[0], taps[2]};
    compute_dft4<Direction::kForward>(points);
    float* destination = static_cast<float*>(op.packed) + pass.get_weights_offset() +
                         extent(row, pass.out_channels) + channel;
    for (int i = 0; i < kPointCount; ++i, destination += 3 * plane) {
      store_weight_planes(i < kTileLength ? scale_by_tile_length(points[i]) : points[i],
                          destination, plane);
    }
  }
}

void pack_all_weights(const ComplexConv1dPack& op) {
  constexpr int kRowsPerTask = ComplexConv1dShape::kChannelMultiple;
  const int forward_depth = Pass(op.shape, false).get_depth();
  parallel_for((forward_depth + Pass(op.shape, true).get_depth()) / kRowsPerTask, [&](int task) {
    const Pass pass(op.shape, task * kRowsPerTask >= forward_depth);
    const int first = task * kRowsPerTask - (pass.is_backward ? forward_depth : 0);
    for (int row = first; row < first + kRowsPerTask; ++row) pack_weight_row(op, pass, row);
  });
}

/// The thread's buffers for the tiles of one pass, and the steps that fill them.
class TileGroup {
 public:
  /// Returns the number of floats of `memory`.
  static size_t get_size(const Pass& pass) {
    return TilePlanes::get_size(kPlaneCount, kGroupTileCount, pass.get_depth()) +
           TilePlanes::get_size(kPlaneCount, kGroupTileCount, pass.out_channels) +
           extent(kGroupTileCount, kTileLength, 2 * pass.out_channels) +
           std::max(pass.in_channels, pass.out_channels);
  }

  TileGroup(const Pass& pass, float* memory)
      : pass_(pass),
        inputs_(memory, kPlaneCount, kGroupTileCount, pass.get_depth()),
        outputs_(memory, kPlaneCount, kGroupTileCount, pass.out_channels),
        rows_(allocate_floats(memory, extent(kGroupTileCount, kTileLength, 2 * pass.out_channels))),
        zero_row_(reinterpret_cast<ComplexBf16*>(memory)) {
    std::memset(memory, 0, std::max(pass.in_channels, pass.out_channels) * sizeof(float));
  }

  /// Selects the `tile_count` tiles from `first_tile` on, and transforms them from `input`.
  HWY_NOINLINE void transform_inputs(const void* input, int first_tile, int tile_count) {
    first_tile_ = first_tile;
    tile_count_ = tile_count;
    const int channel_count = pass_.in_channels;
    const ptrdiff_t plane_stride = inputs_.plane_stride;
    for (int group = 0; group < pass_.get_tap_group_count(); ++group) {
      for_each_tile<kPointCount>(
          input, channel_count, group * kTapsPerGroup - pass_.kernel_size / 2,
          [&](int slot, const ComplexBf16* const* rows) RF_SIMD_LAMBDA {
            float* const tile = inputs_.get_tile(slot) + extent(group, channel_count);
            for (int channel = 0; channel < channel_count; channel += kLanes) {
              ComplexVector points[kPointCount];
              RF_UNROLL
              for (int i = 0; i < kTileLength; ++i)
                points[i] = load_bf16_vector(rows[i + 1] + channel);
              points[4] = load_bf16_vector(rows[0] + channel) - points[3];
              points[5] = load_bf16_vector(rows[5] + channel) - points[0];
              compute_dft4<Direction::kForward>(points);
              float* destination = tile + channel;
              RF_UNROLL
              for (const ComplexVector& point : points)
                store_input_planes(point, destination, plane_stride);
            }
          });
    }
  }

  /// Convolves the transformed tiles with the weights in `packed`, and writes their rows of `y`.
  void convolve(const void* packed, const ComplexBatchNorm* batch_norm, void* y) const {
    run_gemm(make_plane_product(inputs_, tile_count_,
                                static_cast<const float*>(packed) + pass_.get_weights_offset(),
                                pass_.get_weight_shape(), outputs_));
    inverse_transform_outputs();
    const size_t first_row = pass_.get_first_row(first_tile_);
    write_complex_rows(rows_,
                       static_cast<int>(pass_.get_first_row(first_tile_ + tile_count_) - first_row),
                       pass_.out_channels, batch_norm, y, first_row);
  }

  /// Computes the gradient, by the weight planes, of the inner product of `x` with the output.
  HWY_NOINLINE void compute_weight_gradient(const void* x, float* planes, bool accumulate) const {
    const int channel_count = pass_.out_channels;
    const ptrdiff_t plane_stride = outputs_.plane_stride;
    // The adjoint of inverse_transform_outputs().
    for_each_tile<kTileLength>(
        x, channel_count, 0, [&](int slot, const ComplexBf16* const* rows) RF_SIMD_LAMBDA {
          float* const tile = outputs_.get_tile(slot);
          for (int channel = 0; channel < channel_count; channel += kLanes) {
            ComplexVector points[kPointCount];
            RF_UNROLL
            for (int i = 0; i < kTileLength; ++i) points[i] = load_bf16_vector(rows[i] + channel);
            points[4] = points[0];
            points[5] = points[3];
            compute_dft4<Direction::kForward>(points);
            float* destination = tile + channel;
            RF_UNROLL
            for (const ComplexVector& point : points)
              store_input_planes({point.im, point.re}, destination, plane_stride);
          }
        });
    run_gemm(make_plane_gradient(inputs_, outputs_, tile_count_, planes, pass_.get_weight_shape(),
                                 accumulate));
  }

 private:
  /// Calls f(slot, rows) for each tile, with the addresses in `array` of kRowCount positions that
  /// start `offset` after the tile's. A position outside the packet is a row of zeros.
  template <int kRowCount, class F>
  HWY_INLINE void for_each_tile(const void* array, int channel_count, int offset, F f) const {
    const int length = pass_.length;
    const auto* packet = static_cast<const ComplexBf16*>(array) +
                         extent(first_tile_ / pass_.get_tiles_per_packet(), length, channel_count);
    int position = first_tile_ % pass_.get_tiles_per_packet() * kTileLength;
    for (int slot = 0; slot < tile_count_; ++slot) {
      const ComplexBf16* rows[kRowCount];
      RF_UNROLL
      for (int i = 0; i < kRowCount; ++i) {
        const int row = position + offset + i;
        rows[i] = row >= 0 && row < length ? packet + extent(row, channel_count) : zero_row_;
      }
      f(slot, rows);
      position += kTileLength;
      if (position < length) continue;
      position = 0;
      packet += extent(length, channel_count);
    }
  }

  /// Writes consecutive rows of [re or im][out_channels]. A tile overwrites the rows of its
  /// predecessor that lie past the end of a packet.
  HWY_NOINLINE void inverse_transform_outputs() const {
    const ptrdiff_t pitch = pass_.out_channels;
    const ptrdiff_t plane_stride = outputs_.plane_stride;
    int position = first_tile_ % pass_.get_tiles_per_packet() * kTileLength;
    float* rows = rows_;
    for (int slot = 0; slot < tile_count_; ++slot) {
      const float* const tile = outputs_.get_tile(slot);
      for (ptrdiff_t channel = 0; channel < pitch; channel += kLanes) {
        const float* source = tile + channel;
        ComplexVector points[kPointCount];
        RF_UNROLL
        for (ComplexVector& point : points) {
          point = load_product(source, plane_stride);
          advance_pointer(source, 3 * plane_stride);
        }
        compute_dft4<Direction::kInverse>(points);
        points[0] = points[0] + points[4];
        points[3] = points[3] + points[5];
        RF_UNROLL
        for (int i = 0; i < kTileLength; ++i)
          store_vector(points[i], rows + 2 * pitch * i + channel, pitch);
      }
      rows += 2 * pitch * std::min(kTileLength, pass_.length - position);
      position = position + kTileLength < pass_.length ? position + kTileLength : 0;
    }
  }

  Pass pass_;
  TilePlanes inputs_;
  TilePlanes outputs_;
  float* rows_;
  const ComplexBf16* zero_row_;
  int first_tile_ = 0;
  int tile_count_ = 0;
};

void convolve_forward(const ComplexConv1dForward& op, const ComplexBatchNorm* batch_norm) {
  const Pass pass(op.shape, false);
  const int tile_count = op.batch_size * pass.get_tiles_per_packet();
  parallel_for(ceil_div(tile_count, kGroupTileCount), [&](int task) {
    const int first = task * kGroupTileCount;
    TileGroup group(pass, get_thread_scratch(TileGroup::get_size(pass)));
    group.transform_inputs(op.x, first, std::min(kGroupTileCount, tile_count - first));
    group.convolve(op.packed, batch_norm, op.y);
  });
}

/// The adjoint of pack_weight_row() for all rows, up to the conjugation, reversal and
/// transposition. Writes `sums` as [tap][pass.in_channels][re or im][pass.out_channels].
void inverse_transform_weight_gradient(const Pass& pass, const float* planes, float* sums) {
  const ptrdiff_t plane = pass.get_weight_shape().get_plane_size();
  for (int row = 0; row < pass.get_depth(); ++row) {
    const int first_tap = row / pass.in_channels * kTapsPerGroup;
    for (int channel = 0; channel < pass.out_channels; channel += kLanes) {
      const float* source = planes + extent(row, pass.out_channels) + channel;
      ComplexVector points[kPointCount];
      RF_UNROLL
      for (int i = 0; i < kPointCount; ++i)
        points[i] = load_weight_gradient(source + 3 * plane * i, plane);
      compute_dft4<Direction::kInverse>(points);
      const ComplexVector taps[] = {scale_by_tile_length(points[1]) + points[4],
                                    scale_by_tile_length(points[0]),
                                    scale_by_tile_length(points[3]) + points[5]};
      for (int i = 0; i < std::min(kTapsPerGroup, pass.kernel_size - first_tap); ++i) {
        store_vector(
            taps[i],
            sums + pass.get_weight_offset(0, row % pass.in_channels, first_tap + i) + channel,
            pass.out_channels);
      }
    }
  }
}

void convolve_backward(const ComplexConv1dBackward& op) {
  const Pass pass(op.shape, true);
  const int tile_count = op.batch_size * pass.get_tiles_per_packet();
  const int slice_count = get_slice_count(tile_count);
  auto* const sums = static_cast<float*>(op.scratch);
  parallel_for(slice_count, [&](int slice) {
    const auto begin = static_cast<int>(extent(tile_count, slice) / slice_count);
    const auto end = static_cast<int>(extent(tile_count, slice + 1) / slice_count);
    float* memory = get_thread_scratch(pass.get_weights_size() + TileGroup::get_size(pass));
    float* const planes = allocate_floats(memory, pass.get_weights_size());
    TileGroup group(pass, memory);
    for (int first = begin; first < end; first += kGroupTileCount) {
      group.transform_inputs(op.dy, first, std::min(kGroupTileCount, end - first));
      if (op.dx != nullptr) group.convolve(op.packed, nullptr, op.dx);
      group.compute_weight_gradient(op.x, planes, first != begin);
    }
    inverse_transform_weight_gradient(pass, planes,
                                      sums + extent(slice, pass.get_parameter_count()));
  });
  sum_slices(sums, slice_count, pass.get_parameter_count());
  const auto [length, in_channels, out_channels, kernel_size] = op.shape;
  for (int tap = 0; tap < kernel_size; ++tap) {
    for (int out_channel = 0; out_channel < out_channels; ++out_channel) {
      const float* row = sums + pass.get_weight_offset(0, out_channel, kernel_size - 1 - tap);
      for (int in_channel = 0; in_channel < in_channels; ++in_channel) {
        float* gradient = op.gradients + op.shape.get_weight_offset(out_channel, in_channel, tap);
        gradient[0] = row[in_channel];
        gradient[1] = -row[in_channels + in_channel];
      }
    }
  }
}

}  // namespace
}  // namespace rfprint::cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu::winograd {

bool is_beneficial(const ComplexConv1dShape& shape) {
  const Pass pass(shape, false);
  return pass.get_tiles_per_packet() * pass.get_tap_group_count() * kPointCount <
         shape.length * shape.kernel_size;
}

size_t get_packed_size(const ComplexConv1dShape& shape) {
  return 2 * Pass(shape, false).get_weights_size();
}

int get_max_slice_count(const ComplexConv1dShape& shape, int batch_size) {
  return get_slice_count(batch_size * Pass(shape, false).get_tiles_per_packet());
}

HWY_EXPORT(pack_all_weights);
HWY_EXPORT(convolve_forward);
HWY_EXPORT(convolve_backward);
void pack_weights(const ComplexConv1dPack& op) { HWY_DYNAMIC_DISPATCH(pack_all_weights)(op); }
void run_forward(const ComplexConv1dForward& op, const ComplexBatchNorm* batch_norm) {
  HWY_DYNAMIC_DISPATCH(convolve_forward)(op, batch_norm);
}
void run_backward(const ComplexConv1dBackward& op) { HWY_DYNAMIC_DISPATCH(convolve_backward)(op); }

}  // namespace rfprint::cpu::winograd
#endif
