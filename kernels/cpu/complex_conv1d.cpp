// The residual network's convolution. ComplexBf16 is the operand format of the AVX-512 bfloat16 dot
// product, so each pass is one real GEMM whose rows are overlapping windows of the input: the
// weight (wr, -wi) gives the real part and (wi, wr) the imaginary part. Other CPUs use
// complex_winograd.cpp or, where that saves nothing, three float32 GEMMs of half the width (Gauss's
// complex multiplication).
#include <algorithm>
#include <bit>

#include "kernels/base/parallel.hpp"
#include "kernels/base/simd_team.hpp"
#include "kernels/cpu/complex_conv1d_output.hpp"
#include "kernels/cpu/complex_winograd.hpp"
#include "kernels/cpu/gemm.hpp"
#include "kernels/cpu/ops.hpp"

#ifndef RFPRINT_COMPLEX_CONV1D_ONCE
#define RFPRINT_COMPLEX_CONV1D_ONCE
namespace rfprint::cpu {
namespace {

/// A group of packets is staged as consecutive rows, separated by `gap` zero rows of padding.
struct GroupLayout {
  GroupLayout(const ComplexConv1dShape& shape, int batch_size)
      : gap(shape.kernel_size / 2),
        pitch(shape.length + gap),
        packet_count(
            std::max(8192 / (shape.length * shape.in_channels), ceil_div(32, shape.length))),
        group_count(ceil_div(batch_size, packet_count)),
        slice_count(std::min(group_count, std::clamp(group_count / 4, 8, 64))) {}

  size_t get_staged_row_count() const { return extent(packet_count, pitch) + gap; }

  int gap;
  int pitch;
  int packet_count;
  int group_count;
  int slice_count;  ///< Weight gradients are summed per slice of groups, then across slices in
                    ///< order.
};

}  // namespace
}  // namespace rfprint::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/complex_conv1d.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/bfloat16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

constexpr ComplexBf16 kConjugateMask = 0x80000000U;

/// The left GEMM operand: ComplexBf16 values, or without the bfloat16 dot product three float32
/// planes (re, im and re + im).
struct LeftOperand {
  static constexpr size_t kPlaneCount = 3;

  static LeftOperand allocate(float*& memory, size_t element_count) {
    memory += kPlaneCount * element_count;
    return {memory - kPlaneCount * element_count, element_count};
  }

  template <class F>
  HWY_INLINE void fill(size_t offset, int count, F get_value) const {
    float* destination = data + offset;
    const size_t plane = size;
    if (has_bf16_dot_product())
      return SimdTeam::parallel_for(
          count, [&](int i) { destination[i] = std::bit_cast<float>(get_value(i)); });
    SimdTeam::parallel_for(count, [&](int i) {
      const Complex x = from_complex_bf16(get_value(i));
      destination[i] = x.re;
      destination[plane + i] = x.im;
      destination[2 * plane + i] = x.re + x.im;
    });
  }

  float* data;
  size_t size;
};

/// The right GEMM operand. A row holds `width` complex values, in one part for each real product.
struct RightOperand {
  static ptrdiff_t get_part_count() { return has_bf16_dot_product() ? 2 : 3; }

  template <class F>
  HWY_INLINE void fill(ptrdiff_t row, int first, int count, F get_value) const {
    const ptrdiff_t part = width;
    float* destination = data + row * get_part_count() * part + first;
    if (has_bf16_dot_product()) {
      return SimdTeam::parallel_for(count, [&](int i) {
        destination[i] = std::bit_cast<float>(get_value(i) ^ kConjugateMask);
        destination[part + i] = std::bit_cast<float>(std::rotl(get_value(i), 16));
      });
    }
    SimdTeam::parallel_for(count, [&](int i) {
      const Complex w = from_complex_bf16(get_value(i));
      destination[i] = w.re;
      destination[part + i] = -(w.re + w.im);
      destination[2 * part + i] = w.im - w.re;
    });
  }

  float* data;
  int width;
};

/// Computes `c` = `a` `b`, in rows of [re or im][width]. `accumulate` requires the bfloat16 dot
/// product.
void multiply_complex(int row_count, int depth, const LeftOperand& a, ptrdiff_t a_row_stride,
                      ptrdiff_t a_depth_stride, const RightOperand& b, float* c, bool accumulate) {
  const ptrdiff_t part = b.width;
  const auto make_gemm = [&](size_t plane, ptrdiff_t b_part, ptrdiff_t c_part,
                             bool should_accumulate, ptrdiff_t addend_offset) {
    return Gemm{row_count,
                has_bf16_dot_product() ? 2 * b.width : b.width,
                depth,
                a.data + plane * a.size,
                a_row_stride,
                a_depth_stride,
                b.data + b_part * part,
                RightOperand::get_part_count() * part,
                c + c_part * part,
                2 * part,
                should_accumulate,
                addend_offset};
  };
  if (has_bf16_dot_product()) return run_gemm_bf16(make_gemm(0, 0, 0, accumulate, 0));
  run_gemm(make_gemm(2, 0, 1, false, 0));  // The term common to both parts.
  run_gemm(make_gemm(1, 1, 0, true, part));
  run_gemm(make_gemm(0, 2, 1, true, 0));
}

/// Returns the forward weights or, if `backward`, those for the input gradient, which are
/// conjugated, reversed and transposed.
RightOperand get_packed_weights(const ComplexConv1dShape& shape, const void* packed,
                                bool backward) {
  auto* forward = static_cast<float*>(const_cast<void*>(packed));
  return backward
             ? RightOperand{forward + extent(3, shape.get_parameter_count() / 2), shape.in_channels}
             : RightOperand{forward, shape.out_channels};
}

HWY_FLATTEN void pack_panel(const ComplexConv1dPack& op, int tap, int first) {
  constexpr int kPanelWidth = ComplexConv1dShape::kChannelMultiple;
  const ComplexConv1dShape shape = op.shape;
  const RightOperand forward = get_packed_weights(shape, op.packed, false);
  const RightOperand backward = get_packed_weights(shape, op.packed, true);
  auto* panel =
      reinterpret_cast<ComplexBf16*>(get_thread_scratch(extent(kPanelWidth, shape.out_channels)));
  for (int in_channel = 0; in_channel < kPanelWidth; ++in_channel) {
    const float* w = op.parameters + shape.get_weight_offset(0, first + in_channel, tap);
    ComplexBf16* row = panel + extent(in_channel, shape.out_channels);
    SimdTeam::parallel_for(shape.out_channels, [&](int out_channel) {
      row[out_channel] = to_complex_bf16({w[2 * out_channel], w[2 * out_channel + 1]});
    });
    forward.fill(tap * shape.in_channels + first + in_channel, 0, shape.out_channels,
                 [&](int out_channel) { return row[out_channel]; });
  }
  for (int out_channel = 0; out_channel < shape.out_channels; ++out_channel) {
    ComplexBf16 column[kPanelWidth];
    for (int in_channel = 0; in_channel < kPanelWidth; ++in_channel)
      column[in_channel] = panel[in_channel * shape.out_channels + out_channel];
    backward.fill((shape.kernel_size - 1 - tap) * shape.out_channels + out_channel, first,
                  kPanelWidth, [&](int i) { return column[i] ^ kConjugateMask; });
  }
}

bool uses_winograd(const ComplexConv1dShape& shape) {
  return !has_bf16_dot_product() && winograd::is_beneficial(shape);
}

void complex_conv1d_pack(const ComplexConv1dPack& op) {
  if (uses_winograd(op.shape)) return winograd::pack_weights(op);
  constexpr int kPanelWidth = ComplexConv1dShape::kChannelMultiple;
  const int panel_count = op.shape.in_channels / kPanelWidth;
  parallel_for(op.shape.kernel_size * panel_count, [&](int task) {
    pack_panel(op, task / panel_count, task % panel_count * kPanelWidth);
  });
}

struct PacketGroupView {
  PacketGroupView(const ComplexConv1dShape& block, int batch_size, int index)
      : shape(block),
        layout(block, batch_size),
        first(index * layout.packet_count),
        packet_count(std::min(layout.packet_count, batch_size - first)),
        row_count(packet_count * layout.pitch - layout.gap) {}

  HWY_FLATTEN void stage_input(const void* input, int channel_count,
                               const LeftOperand& destination) const {
    const int size = shape.length * channel_count;
    for (int packet = 0; packet <= packet_count; ++packet) {
      const size_t offset = extent(packet, layout.pitch, channel_count);
      destination.fill(offset, layout.gap * channel_count, [](int /*i*/) { return ComplexBf16{}; });
      if (packet == packet_count) return;
      const ComplexBf16* source =
          static_cast<const ComplexBf16*>(input) + extent(first + packet, size);
      destination.fill(offset + extent(layout.gap, channel_count), size,
                       [&](int i) { return source[i]; });
    }
  }

  /// `sums` is scratch for `row_count` rows of 2 * `weights.width` floats.
  HWY_FLATTEN void convolve(const LeftOperand& x, int in_channels, const RightOperand& weights,
                            float* sums, void* y,
                            const ComplexBatchNorm* batch_norm = nullptr) const {
    const int out_channels = weights.width;
    multiply_complex(row_count, shape.kernel_size * in_channels, x, in_channels, 1, weights, sums,
                     false);
    for (int packet = 0; packet < packet_count; ++packet) {
      write_complex_rows(sums + extent(packet, layout.pitch, 2 * out_channels), shape.length,
                         out_channels, batch_norm, y, extent(first + packet, shape.length));
    }
  }

  ComplexConv1dShape shape;
  GroupLayout layout;
  int first;
  int packet_count;
  int row_count;
};

void complex_conv1d_forward(const ComplexConv1dForward& op, const ComplexBatchNorm* batch_norm) {
  const ComplexConv1dShape shape = op.shape;
  if (uses_winograd(shape)) return winograd::run_forward(op, batch_norm);
  const GroupLayout layout(shape, op.batch_size);
  parallel_for(layout.group_count, [&](int index) {
    float* memory = get_thread_scratch(layout.get_staged_row_count() *
                                       (3 * shape.in_channels + 2 * shape.out_channels));
    const LeftOperand x =
        LeftOperand::allocate(memory, layout.get_staged_row_count() * shape.in_channels);
    const PacketGroupView group(shape, op.batch_size, index);
    group.stage_input(op.x, shape.in_channels, x);
    group.convolve(x, shape.in_channels, get_packed_weights(shape, op.packed, false), memory, op.y,
                   batch_norm);
  });
}

/// Adds x conj(dy), the conjugate of the weight gradient, to `sums`: [kernel_size][in_channels][re
/// or im][out_channels].
HWY_FLATTEN void backward_group(const ComplexConv1dBackward& op, int index, bool accumulate,
                                float* sums) {
  const auto [length, in_channels, out_channels, kernel_size] = op.shape;
  const PacketGroupView group(op.shape, op.batch_size, index);
  const size_t row_count = group.layout.get_staged_row_count();
  float* memory = get_thread_scratch(row_count * (5 * in_channels + 6 * out_channels) +
                                     op.shape.get_parameter_count());
  const LeftOperand x = LeftOperand::allocate(memory, row_count * in_channels);
  const LeftOperand dy = LeftOperand::allocate(memory, row_count * out_channels);
  const RightOperand dy_conjugate{LeftOperand::allocate(memory, row_count * out_channels).data,
                                  out_channels};
  group.stage_input(op.x, in_channels, x);
  const ComplexBf16* source =
      static_cast<const ComplexBf16*>(op.dy) + extent(group.first, length, out_channels);
  for (int row = 0, position = 0; row < group.row_count; ++row) {
    if (position < length) {
      dy_conjugate.fill(row, 0, out_channels, [&](int i) { return source[i] ^ kConjugateMask; });
      source += out_channels;
    } else {
      dy_conjugate.fill(row, 0, out_channels, [](int /*i*/) { return ComplexBf16{}; });
    }
    if (++position == group.layout.pitch) position = 0;
  }
  if (!accumulate || has_bf16_dot_product()) {
    multiply_complex(kernel_size * in_channels, group.row_count, x, 1, in_channels, dy_conjugate,
                     sums, accumulate);
  } else {
    multiply_complex(kernel_size * in_channels, group.row_count, x, 1, in_channels, dy_conjugate,
                     memory, false);
    SimdTeam::parallel_for(op.shape.get_parameter_count(), [&](int i) { sums[i] += memory[i]; });
  }
  if (op.dx == nullptr) return;
  group.stage_input(op.dy, out_channels, dy);
  group.convolve(dy, out_channels, get_packed_weights(op.shape, op.packed, true), memory, op.dx);
}

HWY_FLATTEN void reduce_rows(const ComplexConv1dBackward& op, int slice_count, int first,
                             int last) {
  const int out_channels = op.shape.out_channels;
  for (int row = first; row < last; ++row) {
    float* sums = static_cast<float*>(op.scratch) + extent(2, row, out_channels);
    for (int slice = 1; slice < slice_count; ++slice) {
      const float* slice_sums = sums + extent(slice, op.shape.get_parameter_count());
      SimdTeam::parallel_for(2 * out_channels, [&](int i) { sums[i] += slice_sums[i]; });
    }
    auto* destination = reinterpret_cast<Complex*>(op.gradients) + extent(row, out_channels);
    SimdTeam::parallel_for(
        out_channels, [&](int i) { store(destination[i], {sums[i], -sums[out_channels + i]}); });
  }
}

void complex_conv1d_backward(const ComplexConv1dBackward& op) {
  if (uses_winograd(op.shape)) return winograd::run_backward(op);
  const GroupLayout layout(op.shape, op.batch_size);
  parallel_for(layout.slice_count, [&](int slice) {
    const int first = layout.group_count * slice / layout.slice_count;
    for (int index = first; index < layout.group_count * (slice + 1) / layout.slice_count;
         ++index) {
      backward_group(
          op, index, index > first,
          static_cast<float*>(op.scratch) + extent(slice, op.shape.get_parameter_count()));
    }
  });
  constexpr int kRowsPerTask = ComplexConv1dShape::kChannelMultiple;
  parallel_for(op.shape.kernel_size * op.shape.in_channels / kRowsPerTask, [&](int task) {
    reduce_rows(op, layout.slice_count, task * kRowsPerTask, (task + 1) * kRowsPerTask);
  });
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

HWY_EXPORT(uses_winograd);

ConvPlan plan(const ComplexConv1dShape& shape, int batch_size) {
  const bool is_winograd = HWY_DYNAMIC_DISPATCH(uses_winograd)(shape);
  const size_t packed_size =
      is_winograd ? winograd::get_packed_size(shape) : extent(3, shape.get_parameter_count());
  const int slice_count = is_winograd ? winograd::get_max_slice_count(shape, batch_size)
                                      : GroupLayout(shape, batch_size).slice_count;
  return {.activation_format = NumberFormat::kBfloat16,
          .gradient_format = NumberFormat::kBfloat16,
          .backward_operand_format = NumberFormat::kBfloat16,
          .packed_bytes = packed_size * sizeof(float),
          .output_bytes = extent(batch_size, shape.length, shape.out_channels, sizeof(ComplexBf16)),
          .saved_bytes = 0,
          .scratch_bytes = extent(slice_count, shape.get_parameter_count(), sizeof(float))};
}

HWY_EXPORT(complex_conv1d_pack);
HWY_EXPORT(complex_conv1d_forward);
HWY_EXPORT(complex_conv1d_backward);
void run(const ComplexConv1dPack& op) { HWY_DYNAMIC_DISPATCH(complex_conv1d_pack)(op); }
void run(const ComplexConv1dForward& op) {
  HWY_DYNAMIC_DISPATCH(complex_conv1d_forward)(op, nullptr);
}
void run(const ComplexConv1dActivate& op) {
  HWY_DYNAMIC_DISPATCH(complex_conv1d_forward)(op.convolution, &op.layer);
}
void run(const ComplexConv1dBackward& op) { HWY_DYNAMIC_DISPATCH(complex_conv1d_backward)(op); }

}  // namespace rfprint::cpu
#endif
