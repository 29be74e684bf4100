// The float32 complex convolution. tensor_conv1d_tiling.hpp describes the method.
#include <hwy/aligned_allocator.h>

#include "kernels/base/parallel.hpp"
#include "kernels/cpu/gemm.hpp"
#include "kernels/cpu/ops.hpp"
#include "kernels/cpu/tensor_conv1d_tiling.hpp"
#include "kernels/ops/tensor/conv1d.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/tensor_conv1d.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/fft16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

using InputRows = PolyphaseRows<const Complex>;
using OutputRows = PolyphaseRows<Complex>;

/// Real matrices [plane][row][pitch]. Bin n has the planes 3 n to 3 n + 2.
struct Planes {
  static Planes allocate(float*& memory, const RowTiling& tiling, size_t plane_size, int pitch) {
    const Planes planes{memory, static_cast<ptrdiff_t>(plane_size), pitch};
    memory += tiling.get_plane_count() * plane_size;
    return planes;
  }

  float* get_row(int plane, ptrdiff_t row) const { return data + plane * size + row * pitch; }

  float* data;
  ptrdiff_t size;
  ptrdiff_t pitch;
};

/// The first factor of a correlation is transformed by the DFT, and the second by its inverse.
enum class Factor : uint8_t { kSignal, kTaps };

/// Transforms `tile_count` tiles, which start every `hop` rows of `rows`, into consecutive rows of
/// `planes` from `first` on. A tile has `row_count` rows, followed by zeros.
HWY_NOINLINE void transform_tiles(const RowTiling& tiling, Factor factor, const Complex* rows,
                                  int row_count, int tile_count, Planes planes, int first) {
  float* output = planes.get_row(0, first);
  const ptrdiff_t pitch = planes.pitch;
  if (tiling.is_direct()) {
#pragma GCC ivdep
    for (ptrdiff_t i = 0; i < tile_count * pitch; ++i) {
      output[i] = rows[i].re + rows[i].im;
      output[planes.size + i] = rows[i].re;
      output[2 * planes.size + i] = rows[i].im;
    }
    return;
  }
  // Exchanging the real and imaginary parts before and after the DFT gives its inverse.
  const bool is_inverse = factor == Factor::kTaps;
  const ptrdiff_t re_offset = (is_inverse ? 2 : 1) * planes.size;
  const ptrdiff_t im_offset = (is_inverse ? 1 : 2) * planes.size;
  for (ptrdiff_t tile = 0; tile < tile_count; ++tile) {
    for (ptrdiff_t column = 0; column < pitch; column += kLanes) {
      const auto* source =
          reinterpret_cast<const float*>(rows + tile * tiling.hop * pitch + column);
      Fft16 fft;
      RF_FOR_EACH_BIN(n) {
        fft.re[n] = fft.im[n] = hn::Zero(D{});
        if (n >= row_count) continue;
        if (is_inverse) {
          hn::LoadInterleaved2(D{}, source, fft.im[n], fft.re[n]);
        } else {
          hn::LoadInterleaved2(D{}, source, fft.re[n], fft.im[n]);
        }
        advance_pointer(source, 2 * pitch);
      }
      fft.forward();
      float* bin = output + tile * pitch + column;
      RF_FOR_EACH_BIN(n) {
        hn::Store(fft.re[n] + fft.im[n], D{}, bin);
        hn::Store(fft.re[n], D{}, bin + re_offset);
        hn::Store(fft.im[n], D{}, bin + im_offset);
        advance_pointer(bin, 3 * planes.size);
      }
    }
  }
}

/// Converts the plane products of `tile_count` tiles, from row `first` on, to `row_count` complex
/// rows each.
HWY_NOINLINE void invert_tiles(const RowTiling& tiling, Planes planes, int first, int tile_count,
                               int row_count, Complex* rows) {
  const float* input = planes.get_row(0, first);
  const ptrdiff_t pitch = planes.pitch;
  if (tiling.is_direct()) {
#pragma GCC ivdep
    for (ptrdiff_t i = 0; i < tile_count * pitch; ++i) {
      const float re_product = input[planes.size + i];
      const float im_product = input[2 * planes.size + i];
      store(rows[i], {re_product - im_product, input[i] - re_product - im_product});
    }
    return;
  }
  const V scale = hn::Set(D{}, 1.0F / RowTiling::kFftRowCount);
  for (ptrdiff_t tile = 0; tile < tile_count; ++tile) {
    for (ptrdiff_t column = 0; column < tiling.out_width; column += kLanes) {
      const float* bin = input + tile * pitch + column;
      Fft16 fft;
      RF_FOR_EACH_BIN(n) {
        const V re_product = hn::Load(D{}, bin + planes.size);
        const V im_product = hn::Load(D{}, bin + 2 * planes.size);
        fft.re[n] = re_product - im_product;
        fft.im[n] = hn::Load(D{}, bin) - re_product - im_product;
        advance_pointer(bin, 3 * planes.size);
      }
      fft.inverse();
      auto* destination = reinterpret_cast<float*>(rows + tile * row_count * pitch + column);
      RF_FOR_EACH_BIN(n) {
        if (n >= row_count) continue;
        hn::StoreInterleaved2(fft.re[n] * scale, fft.im[n] * scale, D{}, destination);
        advance_pointer(destination, 2 * pitch);
      }
    }
  }
}

/// Returns memory for the calling thread, which the tasks that it starts share. It never shrinks.
float* get_shared_scratch(size_t float_count) {
  thread_local hwy::AlignedFreeUniquePtr<float[]> memory;
  thread_local size_t capacity = 0;
  if (float_count > capacity) {
    memory = hwy::AllocateAligned<float>(float_count);
    capacity = float_count;
  }
  return memory.get();
}

/// The scratch memory of a task that processes one group of slots at a time.
struct GroupBuffers {
  explicit GroupBuffers(const RowTiling& row_tiling) : tiling(row_tiling) {
    const size_t input_size = tiling.get_input_plane_size();
    const size_t output_size = tiling.get_output_plane_size();
    float* memory = get_thread_scratch(tiling.get_plane_count() * (input_size + output_size) +
                                       tiling.get_staging_size());
    input = Planes::allocate(memory, tiling, input_size, tiling.in_pitch);
    output = Planes::allocate(memory, tiling, output_size, tiling.out_pitch);
    rows = reinterpret_cast<Complex*>(memory);
  }

  /// Transforms the input tiles of `count` output slots from `first_slot` on.
  void load_input(const InputRows& source, int first_slot, int count) const {
    const int slot_count =
        std::min(count + tiling.block_count - 1, tiling.get_slot_count() - first_slot);
    load_tiles(source, Factor::kSignal, first_slot, slot_count, input);
    // The last packet's trailing slots have no output, but their products read past the input.
    const int missing_count = count + tiling.block_count - 1 - slot_count;
    for (int plane = 0; missing_count > 0 && plane < tiling.get_plane_count(); ++plane)
      std::fill_n(input.get_row(plane, slot_count), missing_count * input.pitch, 0.0F);
  }

  /// Factor::kTaps conjugates the rows, and takes only a tile's first `hop` rows.
  void load_tiles(const InputRows& source, Factor factor, int first_slot, int slot_count,
                  Planes planes) const {
    const int tile_rows = factor == Factor::kTaps ? tiling.hop : tiling.tile_size;
    Complex* const matrix = rows;
    tiling.for_each_packet(first_slot, slot_count, [&](int packet, int tile, int count, int slot) {
      const int row_count = (count - 1) * tiling.hop + tile_rows;
      std::fill_n(reinterpret_cast<float*>(matrix), 2 * planes.pitch * row_count, 0.0F);
      source.for_each_element(
          packet, tile * tiling.hop, row_count, planes.pitch,
          [&](const Complex& element, ptrdiff_t index) { matrix[index] = element; });
      if (factor == Factor::kTaps) {
        for (ptrdiff_t i = 0; i < planes.pitch * row_count; ++i)
          store(matrix[i], conj(load(matrix[i])));
      }
      transform_tiles(tiling, factor, matrix, tile_rows, count, planes, slot);
    });
  }

  const RowTiling& tiling;
  Planes input{};
  Planes output{};
  Complex* rows;
};

/// Runs `gemm` in blocks of depth whose panels of B fit in L1.
void multiply_in_blocks(Gemm gemm) {
  constexpr int kMaxBlockDepth = 128;
  const int block_depth = ceil_div(gemm.depth, ceil_div(gemm.depth, kMaxBlockDepth));
  for (int remaining = gemm.depth; remaining > 0; remaining -= block_depth) {
    gemm.depth = std::min(block_depth, remaining);
    run_gemm(gemm);
    if (remaining <= block_depth) return;
    gemm.a += block_depth * gemm.a_depth_stride;
    gemm.b += block_depth * gemm.b_depth_stride;
    gemm.accumulate = true;
  }
}

/// Calls f(row, first_tap, tap_count, in_column, buffer) in parallel for each row of the weight
/// planes. `buffer` has room for one block of taps, as rows of `out_pitch`.
template <class F>
void for_each_weight_row(const RowTiling& tiling, F f) {
  constexpr int kValuesPerTask = 16384;
  const int rows_per_task = ceil_div(kValuesPerTask, tiling.tile_size * tiling.out_pitch);
  parallel_for(ceil_div(tiling.depth, rows_per_task), [&](int task) {
    auto* buffer = reinterpret_cast<Complex*>(
        get_thread_scratch(extent(2, tiling.block_taps, tiling.out_pitch)));
    for (int row = task * rows_per_task; row < std::min(tiling.depth, (task + 1) * rows_per_task);
         ++row) {
      const int first_tap = row / tiling.in_pitch * tiling.block_taps;
      const int in_column = row % tiling.in_pitch;
      const int tap_count = std::min(tiling.block_taps, tiling.problem.tap_count - first_tap);
      f(row, first_tap, in_column < tiling.problem.in_columns ? tap_count : 0, in_column, buffer);
    }
  });
}

/// Computes output row r as the sum over taps t of input row r + t times the weights of t.
/// load_weights(t, in_column, row) writes those of one input column to a row of zeros.
template <class F>
void convolve_rows(const RowTiling& tiling, const InputRows& source, F load_weights,
                   const Complex* bias, const OutputRows& destination) {
  float* memory = get_shared_scratch(tiling.get_plane_count() * tiling.get_weight_plane_size());
  const Planes weights =
      Planes::allocate(memory, tiling, tiling.get_weight_plane_size(), tiling.out_pitch);
  for_each_weight_row(
      tiling, [&](int row, int first_tap, int tap_count, int column, Complex* taps) {
        std::fill_n(reinterpret_cast<float*>(taps), 2 * weights.pitch * tiling.block_taps, 0.0F);
        for (int tap = 0; tap < tap_count; ++tap)
          load_weights(first_tap + tap, column, taps + tap * weights.pitch);
        transform_tiles(tiling, Factor::kTaps, taps, tiling.block_taps, 1, weights, row);
      });

  parallel_for(tiling.get_group_count(), [&](int group) {
    const GroupBuffers buffers(tiling);
    const int first_slot = group * tiling.group_size;
    const int slot_count = std::min(tiling.group_size, tiling.get_slot_count() - first_slot);
    buffers.load_input(source, first_slot, slot_count);
    for (int plane = 0; plane < tiling.get_plane_count(); ++plane) {
      multiply_in_blocks({slot_count, tiling.out_width, tiling.depth,
                          buffers.input.get_row(plane, 0), tiling.in_pitch, 1,
                          weights.get_row(plane, 0), tiling.out_pitch,
                          buffers.output.get_row(plane, 0), tiling.out_pitch, false});
    }
    const Complex* rows = buffers.rows;
    tiling.for_each_packet(first_slot, slot_count, [&](int packet, int tile, int count, int slot) {
      const int first_row = tile * tiling.hop;
      const int row_count =
          std::min(count * tiling.hop, tiling.problem.output_row_count - first_row);
      if (row_count <= 0) return;
      invert_tiles(tiling, buffers.output, slot, ceil_div(row_count, tiling.hop), tiling.hop,
                   buffers.rows);
      for (int row = 0; bias != nullptr && row < row_count; ++row) {
        Complex* values = buffers.rows + extent(row, tiling.out_pitch);
#pragma GCC ivdep
        for (int i = 0; i < destination.channel_count; ++i)
          store(values[i], load(values[i]) + load(bias[i]));
      }
      destination.for_each_element(
          packet, first_row, row_count, tiling.out_pitch,
          [&](Complex& element, ptrdiff_t index) { element = rows[index]; });
    });
  });
}

/// Computes the gradient of the weights of convolve_rows(), and passes the conjugates for each tap
/// and input column to store_conjugates(tap, in_column, row).
template <class F>
void correlate_rows(const RowTiling& tiling, const InputRows& source, const InputRows& gradient,
                    F store_conjugates) {
  // Each slice of the groups is summed separately, and then the slices are added in order.
  constexpr int kMaxSlices = 32;
  constexpr size_t kMaxSumFloats = size_t{1} << 24;
  const size_t slice_size = tiling.get_plane_count() * tiling.get_weight_plane_size();
  const int group_count = tiling.get_group_count();
  const int max_slice_count =
      static_cast<int>(std::min<size_t>(kMaxSlices, kMaxSumFloats / slice_size));
  const int slice_count =
      std::min(group_count, std::max(std::min(group_count / 16 * 2, max_slice_count), 2));
  float* all_sums = get_shared_scratch(slice_count * slice_size);
  const auto get_sums = [&](int slice) {
    float* memory = all_sums + slice * slice_size;
    return Planes::allocate(memory, tiling, tiling.get_weight_plane_size(), tiling.out_pitch);
  };
  parallel_for(slice_count, [&](int slice) {
    const GroupBuffers buffers(tiling);
    const Planes sums = get_sums(slice);
    const int first_group = group_count * slice / slice_count;
    for (int group = first_group; group < group_count * (slice + 1) / slice_count; ++group) {
      const int first_slot = group * tiling.group_size;
      const int slot_count = std::min(tiling.group_size, tiling.get_slot_count() - first_slot);
      buffers.load_input(source, first_slot, slot_count);
      buffers.load_tiles(gradient, Factor::kTaps, first_slot, slot_count, buffers.output);
      for (int plane = 0; plane < tiling.get_plane_count(); ++plane) {
        multiply_in_blocks({tiling.depth, tiling.out_width, slot_count,
                            buffers.input.get_row(plane, 0), 1, tiling.in_pitch,
                            buffers.output.get_row(plane, 0), tiling.out_pitch,
                            sums.get_row(plane, 0), tiling.out_pitch, group != first_group});
      }
    }
  });
  if (slice_count > 1) sum_slices(all_sums, slice_count, slice_size);
  for_each_weight_row(
      tiling, [&](int row, int first_tap, int tap_count, int column, Complex* taps) {
        invert_tiles(tiling, get_sums(0), row, 1, tap_count, taps);
        for (int tap = 0; tap < tap_count; ++tap)
          store_conjugates(first_tap + tap, column, taps + extent(tap, tiling.out_pitch));
      });
}

/// The convolution's tensors and weights as rows.
struct PolyphaseConv : TensorConv1dShape {
  int get_phase_count() const { return std::min(stride, kernel_size); }
  int get_tap_count() const { return ceil_div(kernel_size, get_phase_count()); }
  ptrdiff_t get_filter_size() const { return ptrdiff_t{in_channels} * kernel_size; }

  template <class Value>
  PolyphaseRows<Value> get_input_rows(Value* x) const {
    return {x, in_channels, length, get_phase_count(), stride, padding};
  }
  template <class Value>
  PolyphaseRows<Value> get_output_rows(Value* y) const {
    return {y, out_channels, get_output_length()};
  }
  RowTiling select_forward_tiling() const {
    return RowTiling::select({batch_size, get_output_length(), get_phase_count() * in_channels,
                              out_channels, get_tap_count(), kernel_size * in_channels});
  }

  /// Returns the index in output channel 0's filter of a tap and an input column, or -1 if that
  /// weight is past the end of the kernel.
  int find_weight_index(int tap, int in_column) const {
    const int position = tap * get_phase_count() + in_column / in_channels;
    return position < kernel_size ? in_column % in_channels * kernel_size + position : -1;
  }
};

void tensor_conv1d_forward(const TensorConv1dForward& op) {
  const PolyphaseConv conv{op.shape};
  const auto load_weights = [&](int tap, int in_column, Complex* row) {
    const int index = conv.find_weight_index(tap, in_column);
    for (int i = 0; index >= 0 && i < conv.out_channels; ++i)
      row[i] = op.weight[i * conv.get_filter_size() + index];
  };
  convolve_rows(conv.select_forward_tiling(), conv.get_input_rows(op.x), load_weights, op.bias,
                conv.get_output_rows(op.y));
}

/// The input gradient is the convolution of dy with the reversed conjugate transposed weights.
void compute_input_gradient(const PolyphaseConv& conv, const TensorConv1dBackward& op) {
  const int tap_count = conv.get_tap_count();
  const int phase_count = conv.get_phase_count();
  const int row_count = conv.get_output_length() + tap_count - 1;
  const bool writes_every_position =
      phase_count == conv.stride && int64_t{row_count} * conv.stride - conv.padding >= conv.length;
  if (!writes_every_position)
    std::fill_n(op.dx, extent(conv.batch_size, conv.in_channels, conv.length), Complex{});
  const auto load_weights = [&](int tap, int out_channel, Complex* row) {
    const Complex* filter = op.weight + out_channel * conv.get_filter_size();
    const int first = (tap_count - 1 - tap) * phase_count;
    for (int position = first; position < std::min(first + phase_count, conv.kernel_size);
         ++position) {
      for (ptrdiff_t channel = 0; channel < conv.in_channels; ++channel)
        *row++ = conj(filter[channel * conv.kernel_size + position]);
    }
  };
  const RowTiling tiling =
      RowTiling::select({conv.batch_size, row_count, conv.out_channels,
                         phase_count * conv.in_channels, tap_count, tap_count * conv.out_channels});
  InputRows dy = conv.get_output_rows(op.dy);
  dy.padding = tap_count - 1;
  convolve_rows(tiling, dy, load_weights, nullptr, conv.get_input_rows(op.dx));
}

void tensor_conv1d_backward(const TensorConv1dBackward& op) {
  const PolyphaseConv conv{op.shape};
  if (op.dx != nullptr) compute_input_gradient(conv, op);
  if (op.d_weight == nullptr) return;
  const auto store_conjugates = [&](int tap, int in_column, const Complex* row) {
    const int index = conv.find_weight_index(tap, in_column);
    for (int i = 0; index >= 0 && i < conv.out_channels; ++i)
      op.d_weight[i * conv.get_filter_size() + index] = conj(row[i]);
  };
  correlate_rows(conv.select_forward_tiling(), conv.get_input_rows(op.x),
                 conv.get_output_rows(op.dy), store_conjugates);
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

HWY_EXPORT(tensor_conv1d_forward);
HWY_EXPORT(tensor_conv1d_backward);
void run(const TensorConv1dForward& op) { HWY_DYNAMIC_DISPATCH(tensor_conv1d_forward)(op); }
void run(const TensorConv1dBackward& op) { HWY_DYNAMIC_DISPATCH(tensor_conv1d_backward)(op); }

}  // namespace rfprint::cpu
#endif
