// The convolution block's backward pass. conv_layout.hpp describes the method.
#include <algorithm>

#include "kernels/base/parallel.hpp"
#include "kernels/cpu/conv_layout.hpp"
#include "kernels/cpu/gemm.hpp"
#include "kernels/cpu/ops.hpp"
#include "kernels/cpu/prefetcher.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv_backward.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/activation-inl.hpp"
#include "kernels/cpu/conv_tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

/// `z` holds the pre-activations of `tile`, and may be `dz`.
HWY_NOINLINE void compute_preactivation_gradient(const ConvLayout& layout, const ConvBackward& op,
                                                 const Tile& tile, const float* z, float* dz,
                                                 float* sums) {
  activation_backward(layout, static_cast<const float*>(op.packed), z,
                      static_cast<const float*>(op.dy) + tile.output_offset, tile.pair_count, dz,
                      sums);
}

/// Computes the direct form's pre-activations of `tile` again, which is faster than reading them
/// from main memory. `padded` is its packet.
void recompute_preactivations(const ConvLayout& layout, const ConvBackward& op, const Tile& tile,
                              const float* padded, float* z) {
  const int depth = 2 * layout.kernel_size;
  const ptrdiff_t pitch = layout.get_out_pitch();
  for (int part = 0; part < 2; ++part) {
    run_gemm({.row_count = 2 * tile.pair_count,
              .column_count = kLanes,
              .depth = depth,
              .a = padded + extent(2, tile.position),
              .a_row_stride = 2,
              .a_depth_stride = 1,
              .b = static_cast<const float*>(op.packed) + layout.get_weights_offset() +
                   extent(part, kLanes),
              .b_depth_stride = kComplexVectorSize,
              .c = z + part * pitch,
              .c_row_stride = 2 * pitch,
              .accumulate = false,
              .batch_size = layout.get_out_pitch() / kLanes,
              .b_batch_stride = depth * kComplexVectorSize,
              .c_batch_stride = kLanes});
  }
}

void backward_direct(const ConvLayout& layout, const ConvBackward& op, int first, int last,
                     float* sums) {
  const auto row_size = static_cast<int>(layout.get_row_size());
  float* dz = get_thread_scratch(extent(kDirectRows, row_size) + layout.get_direct_weights_size() +
                                 get_padded_size(layout));
  float* d_weights = dz + extent(kDirectRows, row_size);
  float* padded = d_weights + layout.get_direct_weights_size();
  std::fill_n(d_weights, layout.get_direct_weights_size(), 0.0F);
  for (int packet = first; packet < last; ++packet) {
    pad_packet(layout, op.x, packet, padded);
    for (int position = 0; position + 1 < layout.length; position += kDirectRows) {
      const Tile tile(layout, packet, position, kDirectRows);
      Prefetcher prefetcher(1);
      prefetcher.add_range(op.dy, tile.output_offset,
                           tile.output_offset + tile.pair_count * layout.get_output_row_size());
      prefetcher.prefetch_step(0);
      recompute_preactivations(layout, op, tile, padded, dz);
      compute_preactivation_gradient(layout, op, tile, dz, dz, sums);
      run_gemm({2 * layout.kernel_size, row_size, 2 * tile.pair_count, padded + extent(2, position),
                1, 2, dz, row_size, d_weights, row_size, true});
    }
  }
  // The adjoint of pack_direct().
  const int pitch = layout.get_out_pitch();
  for (int tap = 0; tap < layout.kernel_size; ++tap) {
    const float* re_row = d_weights + extent(2, tap, row_size);
    const float* im_row = re_row + row_size;
    float* destination = sums + layout.get_slice_weight_offset(tap, 0);
    for (int i = 0; i < pitch; ++i) {
      destination[i] = re_row[i] + im_row[pitch + i];
      destination[pitch + i] = re_row[pitch + i] - im_row[i];
    }
  }
}

/// Writes the DFT of load(n) to tile `slot` of `spectra` and, if that differs, of `second_spectra`.
template <class Load>
HWY_INLINE void transform_to_spectra(Load load, const Spectra& spectra,
                                     const Spectra& second_spectra, int slot, int channel) {
  if (HWY_TARGET != HWY_AVX3 || spectra.pairing == Spectra::Pairing::kNone) {
    const auto plane = static_cast<ptrdiff_t>(spectra.plane_size);
    float* destination = spectra.get_tile(slot, channel);
    return compute_dft16<Direction::kForward>(load, [&](int k, ComplexVector bin) RF_SIMD_LAMBDA {
      store_input_planes(bin, destination, plane);
      advance_pointer(destination, 3 * plane * (get_next_bin_step(k) - 1));
    });
  }
  Fft16 fft;
  compute_dft16<Direction::kForward>(load, [&](int k, ComplexVector bin) RF_SIMD_LAMBDA {
    fft.re[k] = bin.re;
    fft.im[k] = bin.im;
  });
  spectra.store_fft(fft, slot, channel);
  if (second_spectra.data != spectra.data) second_spectra.store_fft(fft, slot, channel);
}

/// Returns how many of the `channel_count` channels of `spectra`, with padding, the GEMMs use.
int get_used_channel_count(const Spectra& spectra, int channel_count) {
  return spectra.pairing == Spectra::Pairing::kNone ? round_up(channel_count, kLanes)
                                                    : spectra.channel_count;
}

HWY_NOINLINE void transform_input(const ConvLayout layout, const void* x, const Tile& tile,
                                  const Spectra spectra, int slot) {
  const int first = tile.position - layout.get_padding();
  const ptrdiff_t row_size = 2 * ptrdiff_t{layout.get_in_pitch()};
  const float* packet = static_cast<const float*>(x) + extent(tile.packet, layout.length, row_size);
  for (int channel = 0; channel < get_used_channel_count(spectra, layout.in_channels);
       channel += kLanes) {
    const auto load_position = [&](int n) RF_SIMD_LAMBDA {
      ComplexVector z{hn::Zero(D{}), hn::Zero(D{})};
      if (static_cast<unsigned>(first + n) < static_cast<unsigned>(layout.length))
        hn::LoadInterleaved2(D{}, packet + (first + n) * row_size + extent(2, channel), z.re, z.im);
      return z;
    };
    transform_to_spectra(load_position, spectra, spectra, slot, channel);
  }
}

/// Transforms the kFftSize rows of `dz`, of which the first `row_count` are valid.
HWY_NOINLINE void transform_gradient(const ConvLayout layout, const float* dz, int row_count,
                                     const Spectra spectra, const Spectra second_spectra,
                                     int slot) {
  const ptrdiff_t pitch = layout.get_out_pitch();
  for (int channel = 0; channel < get_used_channel_count(spectra, layout.out_channels);
       channel += kLanes) {
    const auto load_row = [&](int n) RF_SIMD_LAMBDA {
      return n < row_count ? load_vector(dz + 2 * pitch * n + channel, pitch)
                           : ComplexVector{hn::Zero(D{}), hn::Zero(D{})};
    };
    transform_to_spectra(load_row, spectra, second_spectra, slot, channel);
  }
}

/// The adjoint of transform_input(). Call it for a packet's tiles in order: each accumulates into
/// the positions where it overlaps the previous tile.
HWY_NOINLINE void inverse_transform_input_gradient(const ConvLayout layout, const Spectra spectra,
                                                   int slot, const Tile& tile, void* dx) {
  const int first = tile.position - layout.get_padding();
  const int overlap = tile.position == 0 ? 0 : layout.kernel_size - 1;
  const auto plane = static_cast<ptrdiff_t>(spectra.plane_size);
  const ptrdiff_t row_size = 2 * ptrdiff_t{spectra.pitch};
  float* packet = static_cast<float*>(dx) + extent(tile.packet, layout.length, row_size);
  const auto is_in_packet = [&](int n) {
    return static_cast<unsigned>(first + n) < static_cast<unsigned>(layout.length);
  };
  const int channel_count = round_up(layout.in_channels, kLanes);
  for (int channel = 0; channel < channel_count; channel += kLanes) {
    const float* source = spectra.get_tile(slot, channel);
    compute_dft16<Direction::kInverse>(
        [&](int k) RF_SIMD_LAMBDA {
          const ComplexVector swapped = load_product(source, plane);
          advance_pointer(source, 3 * plane * get_next_bin_step(k));
          return ComplexVector{swapped.im, swapped.re};
        },
        [&](int n, ComplexVector z) RF_SIMD_LAMBDA {
          if (!is_in_packet(n)) return;
          float* destination = packet + (first + n) * row_size + extent(2, channel);
          if (n < overlap) {
            ComplexVector previous;
            hn::LoadInterleaved2(D{}, destination, previous.re, previous.im);
            z = z + previous;
          }
          hn::StoreInterleaved2(z.re, z.im, D{}, destination);
        });
  }
  for (int n = overlap; channel_count < spectra.pitch && n < kFftSize; ++n) {
    if (!is_in_packet(n)) continue;
    float* row = packet + (first + n) * row_size;
    std::fill(row + extent(2, channel_count), row + row_size, 0.0F);
  }
}

/// The adjoint of the weights' transform in conv_pack.cpp.
void inverse_transform_weight_gradient(const ConvLayout& layout, const float* d_planes,
                                       float* sums) {
  const D d;
  const int pitch = layout.get_out_pitch();
  const auto plane = static_cast<ptrdiff_t>(layout.get_weight_plane_size());
  const V scale = hn::Set(d, 1.0F / kFftSize);
  for (int offset = 0; offset < layout.in_channels * pitch; offset += kLanes) {
    if (offset % pitch >= layout.out_channels) continue;
    Fft16 fft;
    RF_FOR_EACH_BIN(n) {
      const ComplexVector bin =
          load_weight_gradient(d_planes + extent(3, n, plane) + offset, plane);
      fft.re[n] = bin.re * scale;
      fft.im[n] = bin.im * scale;
    }
    fft.forward();
    RF_FOR_EACH_BIN(tap) {
      if (tap >= layout.kernel_size) continue;
      float* destination =
          sums + layout.get_slice_weight_offset(tap, offset / pitch) + offset % pitch;
      hn::Store(fft.re[tap], d, destination);
      hn::Store(fft.im[tap], d, destination + pitch);
    }
  }
}

void backward_tiled(const ConvLayout& layout, const ConvBackward& op, int first, int last,
                    float* sums) {
  const float* transposed_weights =
      static_cast<const float*>(op.packed) + layout.get_transposed_weights_offset();
  const int in_pitch = layout.get_in_pitch();
  const int out_pitch = layout.get_out_pitch();
  float* memory = get_thread_scratch(
      2 * (Spectra::get_size(in_pitch) + Spectra::get_size(out_pitch)) +
      kPlaneCount * layout.get_weight_plane_size() + kFftSize * layout.get_row_size());
  // In float32, both GEMMs read the same spectra of dz, and dx overwrites x plane by plane.
  using Pairing = Spectra::Pairing;
  const bool is_paired = has_bf16_dot_product();
  const Spectra x(memory, in_pitch, is_paired ? Pairing::kTiles : Pairing::kNone);
  const Spectra dz(memory, out_pitch, x.pairing);
  const Spectra dz_channel_paired = is_paired ? Spectra(memory, out_pitch, Pairing::kChannels) : dz;
  const Spectra dx = is_paired ? Spectra(memory, in_pitch) : x;
  const auto multiply_plane = [&](const Gemm& gemm) {
    is_paired ? run_gemm_bf16(gemm) : run_gemm(gemm);
  };
  const int dx_column_count = get_used_channel_count(x, layout.in_channels);
  const int dz_column_count = get_used_channel_count(dz, layout.out_channels);
  float* d_planes = memory;
  float* row_data = d_planes + kPlaneCount * layout.get_weight_plane_size();

  const int begin = first * layout.get_tile_count();
  const int end = last * layout.get_tile_count();
  for (int group = begin; group < end; group += get_group_size()) {
    const int tile_count = std::min(get_group_size(), end - group);
    for (int slot = 0; slot < tile_count; ++slot) {
      const Tile tile(layout, group + slot);
      transform_input(layout, op.x, tile, x, slot);
      compute_preactivation_gradient(layout, op, tile,
                                     static_cast<const float*>(op.saved) + tile.saved_offset,
                                     row_data, sums);
      transform_gradient(layout, row_data, 2 * tile.pair_count, dz, dz_channel_paired, slot);
    }
    const Tile next_group(layout, group + tile_count);
    const Tile prefetch_end(
        layout, std::min(group + 2 * tile_count, op.batch_size * layout.get_tile_count()));
    Prefetcher prefetcher(kPlaneCount);
    prefetcher.add_range(op.dx, Tile(layout, group).input_offset, next_group.input_offset);
    prefetcher.add_range(op.x, next_group.input_offset, prefetch_end.input_offset);
    prefetcher.add_range(op.saved, next_group.saved_offset, prefetch_end.saved_offset);
    prefetcher.add_range(op.dy, next_group.output_offset, prefetch_end.output_offset);
    for (int plane = 0; plane < kPlaneCount; ++plane) {
      prefetcher.prefetch_step(plane);
      const size_t offset = plane * layout.get_weight_plane_size();
      multiply_plane({layout.in_channels, dz_column_count,
                      is_paired ? ceil_div(tile_count, 2) : tile_count, x.get_plane(plane), 1,
                      in_pitch, dz.get_plane(get_output_plane(plane)), out_pitch, d_planes + offset,
                      out_pitch, group != begin});
      multiply_plane(
          {tile_count, dx_column_count, is_paired ? dz_channel_paired.pitch : layout.out_channels,
           dz_channel_paired.get_plane(get_output_plane(plane)), dz_channel_paired.pitch, 1,
           transposed_weights + offset, in_pitch, dx.get_plane(plane), in_pitch, false});
    }
    for (int slot = 0; slot < tile_count; ++slot) {
      inverse_transform_input_gradient(layout, dx, slot, Tile(layout, group + slot), op.dx);
    }
  }
  inverse_transform_weight_gradient(layout, d_planes, sums);
}

void reduce_gradients(const ConvLayout& layout, int slice_count, float* sums, float* gradients) {
  sum_slices(sums, slice_count, layout.get_slice_size());
  const auto copy_complex = [&](size_t source, int destination) {
    gradients[destination] = sums[source];
    gradients[destination + 1] = sums[source + layout.get_out_pitch()];
  };
  for (int out_channel = 0; out_channel < layout.out_channels; ++out_channel) {
    copy_complex(out_channel, layout.get_bias_offset(out_channel));
    gradients[layout.get_threshold_offset(out_channel)] =
        sums[layout.get_thresholds_offset() + out_channel];
    for (int in_channel = 0; in_channel < layout.in_channels; ++in_channel) {
      for (int tap = 0; tap < layout.kernel_size; ++tap) {
        copy_complex(layout.get_slice_weight_offset(tap, in_channel) + out_channel,
                     layout.get_weight_offset(out_channel, in_channel, tap));
      }
    }
  }
}

void conv_backward(const ConvBackward& op) {
  const ConvLayout layout(op.shape);
  const int slice_count = ConvLayout::get_slice_count(op.batch_size);
  auto* all_sums = static_cast<float*>(op.scratch);
  parallel_for(slice_count, [&](int slice) {
    float* sums = all_sums + slice * layout.get_slice_size();
    std::fill_n(sums, layout.get_slice_size(), 0.0F);
    const auto run_backward = layout.is_direct() ? backward_direct : backward_tiled;
    run_backward(layout, op, op.batch_size * slice / slice_count,
                 op.batch_size * (slice + 1) / slice_count, sums);
  });
  reduce_gradients(layout, slice_count, all_sums, op.gradients);
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

HWY_EXPORT(conv_backward);
void run(const ConvBackward& op) { HWY_DYNAMIC_DISPATCH(conv_backward)(op); }

}  // namespace rfprint::cpu
#endif
