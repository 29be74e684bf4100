// Tiling code shared by the convolution block's forward and backward passes. Included once per SIMD
// target.
#if defined(RFPRINT_CONV_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RFPRINT_CONV_TILES_INL
#undef RFPRINT_CONV_TILES_INL
#else
#define RFPRINT_CONV_TILES_INL
#endif

#include <algorithm>

#include "kernels/cpu/bfloat16-inl.hpp"
#include "kernels/cpu/fft16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {

// (xr + j xi)(wr + j wi) has the real part (xr + xi) wr - xi (wr + wi) and the imaginary part (xr +
// xi) wr + xr (wi - wr). The input's "re" plane therefore feeds the output's "im" plane, and vice
// versa.
constexpr int get_output_plane(int plane) {
  return plane % 3 == 0 ? plane : plane + 3 - 2 * (plane % 3);
}

/// Returns the number of tiles transformed together. With AMX, they or their pairs must fill 16-row
/// tile registers.
inline int get_group_size() { return uses_amx() ? 32 : kGroupTileCount; }

/// Number of output channels that the forward pass completes together, so that their spectra stay
/// in the cache between the GEMMs and the inverse FFTs.
inline constexpr int kPanelWidth = max_value(16, 2 * kLanes);

/// Returns the offset, in the packed parameters, of the forward FFT weights of the panel that
/// starts at `out_channel`. A panel's width is kPanelWidth, or less if it ends at the channel
/// pitch.
inline size_t get_panel_offset(const ConvLayout& layout, int out_channel) {
  return layout.get_weights_offset() +
         extent(out_channel, kForwardPlaneCount, layout.get_in_pitch());
}

/// Number of positions per GEMM in the direct form's backward pass, chosen so that their rows fit
/// in L1.
inline constexpr int kDirectRows = 48;

/// A contiguous range of output positions in one packet. Offsets are in floats.
struct Tile {
  Tile(const ConvLayout& layout, int packet_index, int first, int position_count)
      : packet(packet_index),
        position(first),
        pair_count(std::min(position_count / 2, layout.get_pooled_length() - first / 2)),
        input_offset((extent(packet, layout.length) + first) * 2 * layout.get_in_pitch()),
        saved_offset((extent(packet, 2, layout.get_pooled_length()) + first) *
                     layout.get_row_size()),
        output_offset((extent(packet, layout.get_pooled_length()) + first / 2) *
                      layout.get_output_row_size()) {}
  Tile(const ConvLayout& layout, int index)
      : Tile(layout, index / layout.get_tile_count(),
             index % layout.get_tile_count() * layout.get_tile_stride(), layout.get_tile_stride()) {
  }

  int packet;
  int position;
  int pair_count;
  size_t input_offset;
  size_t saved_offset;
  size_t output_offset;
};

/// The spectra of a group of tiles: [plane][tile][pitch]. In bfloat16, each 32-bit word holds two
/// values that are adjacent in the reduction dimension of the GEMM that reads them.
struct Spectra {
  enum class Pairing : uint8_t { kNone, kTiles, kChannels };

  Spectra(float*& memory, int channels_per_tile, Pairing requested_pairing = Pairing::kNone)
      : data(memory),
        channel_count(channels_per_tile),
        pitch(requested_pairing == Pairing::kChannels ? get_paired_channel_count(channel_count)
                                                      : channel_count),
        plane_size(
            extent(requested_pairing == Pairing::kTiles ? get_group_size() / 2 : get_group_size(),
                   pitch) +
            16),
        pairing(requested_pairing) {
    memory += kPlaneCount * plane_size;
  }
  /// Returns the size in floats. Each plane is padded by a cache line, so that the planes, which an
  /// FFT writes together, map to different cache sets.
  static size_t get_size(int pitch) { return kPlaneCount * (extent(get_group_size(), pitch) + 16); }

  /// Channels c and c + 16 share a word, so that a whole vector is stored to the same half.
  static int get_paired_channel_count(int count) { return round_up(count, 32) / 2; }
  static int get_word_index(int channel) { return channel / 32 * 16 + channel % 16; }

  float* get_tile(int slot, int channel) const { return data + extent(slot, pitch) + channel; }
  float* get_plane(int index) const { return data + index * plane_size; }

  /// Stores `fft` in bfloat16. `pairing` must not be kNone.
  HWY_INLINE void store_fft(const Fft16& fft, int slot, int channel) const {
    const bool is_tile_paired = pairing == Pairing::kTiles;
    fft.store_planes(get_tile(is_tile_paired ? slot / 2 : slot,
                              pairing == Pairing::kChannels ? get_word_index(channel) : channel),
                     plane_size, get_word_half(is_tile_paired ? slot : channel / 16));
  }

  float* data;
  int channel_count;
  int pitch;
  size_t plane_size;
  Pairing pairing;
};

inline size_t get_padded_size(const ConvLayout& layout) {
  return extent(2, layout.length + layout.kernel_size);
}

inline void pad_packet(const ConvLayout& layout, const void* x, int packet, float* padded) {
  const size_t margin = extent(2, layout.get_padding());
  const size_t float_count = extent(2, layout.length);
  std::fill_n(padded, margin, 0.0F);
  std::copy_n(static_cast<const float*>(x) + packet * float_count, float_count, padded + margin);
  std::fill_n(padded + margin + float_count, margin, 0.0F);
}

}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
