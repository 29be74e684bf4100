// The convolution block's buffer sizes and weight packing. conv_layout.hpp describes the method.
#include <algorithm>

#include "kernels/base/parallel.hpp"
#include "kernels/cpu/conv_layout.hpp"
#include "kernels/cpu/ops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv_pack.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv_tiles-inl.hpp"
#include "kernels/cpu/fft20-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

/// Writes the weights as [vector of out_channels][tap][re or im of x][re or im][kLanes].
void pack_direct(const ConvLayout& layout, const float* parameters, float* weights) {
  for (int out_channel = 0; out_channel < layout.out_channels; ++out_channel) {
    float* re_row = weights +
                    extent(out_channel / kLanes, 2 * layout.kernel_size, kComplexVectorSize) +
                    out_channel % kLanes;
    for (int tap = 0; tap < layout.kernel_size; ++tap, re_row += 2 * kComplexVectorSize) {
      float* im_row = re_row + kComplexVectorSize;
      const float* w = parameters + layout.get_weight_offset(out_channel, 0, tap);
      re_row[0] = im_row[kLanes] = w[0];
      re_row[kLanes] = w[1];
      im_row[0] = -w[1];
    }
  }
}

/// The taps of kLanes consecutive output channels, or if `is_transposed` of kLanes consecutive
/// input channels, times `scale`. Those of padding channels, and those past the kernel, are zero.
struct TapVectors {
  TapVectors(const ConvLayout& layout, const float* parameters, int out_channel, int in_channel,
             bool is_transposed, float scale) {
    for (int lane = 0; lane < kLanes; ++lane, ++(is_transposed ? in_channel : out_channel)) {
      if (out_channel >= layout.out_channels || in_channel >= layout.in_channels) break;
      const float* w = parameters + layout.get_weight_offset(out_channel, in_channel, 0);
      for (int i = 0; i < 2 * layout.kernel_size; ++i) values[i * kLanes + lane] = w[i] * scale;
    }
  }

  HWY_INLINE ComplexVector get_tap(int tap) const {
    return load_vector(values + tap * kComplexVectorSize);
  }

  HWY_ALIGN float values[kForwardFftSize * kComplexVectorSize] = {};
};

/// Writes each panel as [plane][in_pitch][width], or in bfloat16 as [bin][in_pitch][vector][re or
/// im][kLanes]. The bins are in the order of get_store_rank().
void pack_forward_spectra(const ConvLayout& layout, const float* parameters, float* packed) {
  for (int out_channel = 0; out_channel < layout.get_out_pitch(); out_channel += kLanes) {
    const int column = out_channel % kPanelWidth;
    const int width = std::min(kPanelWidth, layout.get_out_pitch() - (out_channel - column));
    const ptrdiff_t plane = ptrdiff_t{layout.get_in_pitch()} * width;
    float* panel = packed + get_panel_offset(layout, out_channel - column);
    for (int in_channel = 0; in_channel < layout.get_in_pitch(); ++in_channel) {
      const TapVectors taps(layout, parameters, out_channel, in_channel, false,
                            1.0F / kForwardFftSize);
      ComplexVector spectra[kForwardFftSize];
      compute_dft20<Direction::kInverse>([&](int tap) RF_SIMD_LAMBDA { return taps.get_tap(tap); },
                                         [&](int k, ComplexVector bin)
                                             RF_SIMD_LAMBDA { spectra[get_store_rank(k)] = bin; });
      const ptrdiff_t offset = in_channel * width + column;
      for (int n = 0; n < kForwardFftSize; ++n) {
        const ComplexVector w = spectra[n];
        if (layout.allows_bfloat16) {
          store_vector({pack_bf16_pair(w.re, hn::Neg(w.im)), pack_bf16_pair(w.im, w.re)},
                       panel + 2 * (n * plane + offset));
        } else {
          store_weight_planes(w, panel + 3 * (n * plane) + offset, plane);
        }
      }
    }
  }
}

/// Writes [plane][out_pitch][in_pitch], with pairs of rows in bfloat16 if the CPU supports that.
void pack_backward_spectra(const ConvLayout& layout, const float* parameters, float* planes) {
  const size_t plane = layout.get_weight_plane_size();
  const bool is_paired = has_bf16_dot_product();
  for (int out_channel = 0; out_channel < layout.get_out_pitch(); ++out_channel) {
    const WordPart part = is_paired ? get_word_half(out_channel / 16) : WordPart::kWhole;
    const int row = is_paired ? Spectra::get_word_index(out_channel) : out_channel;
    for (int in_channel = 0; in_channel < layout.get_in_pitch(); in_channel += kLanes) {
      const TapVectors taps(layout, parameters, out_channel, in_channel, true, 1.0F / kFftSize);
      ComplexVector spectra[kFftSize];
      compute_dft16<Direction::kInverse>([&](int tap) RF_SIMD_LAMBDA { return taps.get_tap(tap); },
                                         [&](int k, ComplexVector bin)
                                             RF_SIMD_LAMBDA { spectra[k] = bin; });
      float* destination = planes + extent(row, layout.get_in_pitch()) + in_channel;
      for (const ComplexVector& w : spectra) {
        store_part(part, w.re, destination);
        store_part(part, w.im - w.re, destination + plane);
        store_part(part, hn::Neg(w.re + w.im), destination + 2 * plane);
        destination += 3 * plane;
      }
    }
  }
}

void conv_pack(const ConvPack& op) {
  const ConvLayout layout(op.shape);
  auto* packed = static_cast<float*>(op.packed);
  std::fill_n(packed, layout.is_direct() ? layout.get_packed_size() : layout.get_weights_offset(),
              0.0F);
  for (int out_channel = 0; out_channel < layout.out_channels; ++out_channel) {
    packed[out_channel] = op.parameters[layout.get_bias_offset(out_channel)];
    packed[layout.get_out_pitch() + out_channel] =
        op.parameters[layout.get_bias_offset(out_channel) + 1];
    packed[layout.get_thresholds_offset() + out_channel] =
        op.parameters[layout.get_threshold_offset(out_channel)];
  }
  if (layout.is_direct()) {
    pack_direct(layout, op.parameters, packed + layout.get_weights_offset());
    return;
  }
  parallel_for(2, [&](int task) {
    if (task == 0) return pack_forward_spectra(layout, op.parameters, packed);
    pack_backward_spectra(layout, op.parameters, packed + layout.get_transposed_weights_offset());
  });
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

HWY_EXPORT(has_bf16_dot_product);

ConvPlan plan(const ConvShape& shape, int batch_size) {
  const ConvLayout layout(shape);
  const size_t position_count = extent(batch_size, layout.get_pooled_length());
  const int slice_count = ConvLayout::get_slice_count(batch_size);
  return {
      .activation_format = NumberFormat::kFloat32,
      .gradient_format = NumberFormat::kFloat32,
      .backward_operand_format = !layout.is_direct() && HWY_DYNAMIC_DISPATCH(has_bf16_dot_product)()
                                     ? NumberFormat::kBfloat16
                                     : NumberFormat::kFloat32,
      .packed_bytes = layout.get_packed_size() * sizeof(float),
      .output_bytes = position_count * layout.get_output_row_size() * sizeof(float),
      // The direct form saves nothing, but a buffer that is not null still selects training.
      .saved_bytes =
          position_count * (layout.is_direct() ? 1 : 2 * layout.get_row_size()) * sizeof(float),
      .scratch_bytes = slice_count * layout.get_slice_size() * sizeof(float)};
}

HWY_EXPORT(conv_pack);
void run(const ConvPack& op) { HWY_DYNAMIC_DISPATCH(conv_pack)(op); }

}  // namespace rfprint::cpu
#endif
