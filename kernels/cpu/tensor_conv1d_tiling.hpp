// Algorithm and memory layout of the float32 complex convolution on channels-first tensors.
//
// A row holds the positions of one output step as columns (a polyphase decomposition), which leaves
// a convolution over rows with stride 1. The forward pass, the input gradient and the weight
// gradient are each such a convolution. A task transposes its rows into cache and transforms them,
// in tiles of 16 rows (overlap-save) or of 1 row (the direct form). Each bin's complex product over
// columns is then three real GEMMs, on the "planes" re + im, re and im. No tile spans two packets.
#pragma once

#include <algorithm>

#include "kernels/ops/team.hpp"

namespace rfprint::cpu {

/// A view of a tensor as rows. Column phase * channel_count + channel of a row is position
/// row * stride + phase - padding of that channel. Positions outside the tensor are zero.
template <class Value>
struct PolyphaseRows {
  Value* tensor;
  int channel_count;
  int length;
  int phase_count = 1;
  int stride = 1;
  int padding = 0;

  int get_column_count() const { return phase_count * channel_count; }

  /// Calls f(element, index) for the elements of a packet in `row_count` rows from
  /// `first_row` on. `index` is their position in a matrix of those rows with `pitch` columns.
  template <class F>
  void for_each_element(int packet, int first_row, int row_count, ptrdiff_t pitch, F f) const {
    // The transposition follows 8 channels at once, and so fills whole cache lines on both sides.
    constexpr int kBlockSize = 8;
    const ptrdiff_t step = stride;
    const ptrdiff_t channel_pitch = length;
    for (int phase = 0; phase < phase_count; ++phase) {
      const ptrdiff_t origin = first_row * step + phase - padding;
      const ptrdiff_t begin = origin >= 0 ? 0 : ceil_div(-origin, step);
      const ptrdiff_t end = origin + (row_count - 1) * step < length
                                ? row_count
                                : ceil_div(max_value<ptrdiff_t>(length - origin, 0), step);
      const auto visit_block = [&](int channel, auto block_size) {
        Value* signal = tensor + (extent(packet, channel_count) + channel) * channel_pitch;
        const ptrdiff_t column = phase * channel_count + channel;
        for (ptrdiff_t row = begin; row < end; ++row) {
          RF_UNROLL
          for (int i = 0; i < decltype(block_size)::value; ++i)
            f(signal[i * channel_pitch + origin + row * step], row * pitch + column + i);
        }
      };
      for_each_unrolled<kBlockSize>(channel_count, visit_block);
    }
  }
};

/// The tiles of a convolution over rows, whose taps are divided into blocks. A packet has one slot
/// for each input tile, and output tile i is the sum over b of slot i + b times block b.
struct RowTiling {
  static constexpr int kFftRowCount = 16;

  /// The dimensions of the convolution.
  struct Problem {
    int packet_count;
    int output_row_count;  ///< Of each packet.
    int in_columns;
    int out_columns;
    int tap_count;
    int direct_depth;  ///< tap_count * in_columns, less any trailing weights that are zero.
  };

  RowTiling(const Problem& dimensions, bool uses_fft) : problem(dimensions) {
    constexpr int kMaxSingleBlockTaps = 12;
    constexpr int kPartitionTaps = kFftRowCount / 2;
    const bool is_partitioned = problem.tap_count > kMaxSingleBlockTaps;
    if (uses_fft) {
      tile_size = kFftRowCount;
      block_taps = is_partitioned ? kPartitionTaps : problem.tap_count;
      hop = is_partitioned ? kPartitionTaps : kFftRowCount + 1 - block_taps;
    }
    block_count = ceil_div(problem.tap_count, block_taps);
    tile_count = ceil_div(problem.output_row_count, hop);
    in_pitch = uses_fft ? round_up(problem.in_columns, 16) : problem.in_columns;
    depth = uses_fft ? (block_count - 1) * in_pitch + problem.in_columns : problem.direct_depth;
    out_width = round_up(problem.out_columns, uses_fft || problem.out_columns > 8 ? 16 : 8);
    // Rows at a large power-of-two pitch would share a few cache sets.
    out_pitch = out_width + (out_width % 128 == 0 ? 16 : 0);
    const bool is_wide = extent(depth, out_width) >= extent(128, 128);
    group_size = uses_fft ? std::max(is_wide ? 48 : 24, round_up(2 * block_count, 6))
                          : std::clamp(1024 / (in_pitch + out_pitch) * 12, 48, 384);
  }

  /// Returns the form with the lower estimated time.
  static RowTiling select(const Problem& problem) {
    constexpr size_t kMaxWeightFloats = size_t{1} << 24;
    const RowTiling direct(problem, false);
    const RowTiling tiled(problem, true);
    return tiled.get_plane_count() * tiled.get_weight_plane_size() <= kMaxWeightFloats &&
                   tiled.estimate_cost() < direct.estimate_cost()
               ? tiled
               : direct;
  }

  bool is_direct() const { return tile_size == 1; }
  int get_plane_count() const { return 3 * tile_size; }
  int get_slots_per_packet() const { return tile_count + block_count - 1; }
  int get_slot_count() const { return problem.packet_count * get_slots_per_packet(); }
  int get_group_count() const { return ceil_div(get_slot_count(), group_size); }

  // Each plane is padded by a cache line, so that the planes map to different cache sets.
  size_t get_weight_plane_size() const {
    return round_up(extent(depth, out_pitch), size_t{16}) + 16;
  }
  size_t get_input_plane_size() const {
    return round_up(extent(group_size + block_count - 1, in_pitch), size_t{16}) + 16;
  }
  size_t get_output_plane_size() const { return extent(group_size, out_pitch) + 16; }
  /// Returns the floats that hold a group's input or output rows as interleaved complex values.
  size_t get_staging_size() const {
    return 2 * std::max(extent((group_size + block_count - 1) * hop + tile_size, in_pitch),
                        extent(group_size * hop + tile_size, out_pitch));
  }

  /// Calls f(packet, first_tile, count, slot) for each packet's part of `slot_count` slots from
  /// `first_slot` on. `slot` is relative to `first_slot`.
  template <class F>
  void for_each_packet(int first_slot, int slot_count, F f) const {
    int packet = first_slot / get_slots_per_packet();
    int first_tile = first_slot % get_slots_per_packet();
    for (int slot = 0; slot < slot_count; ++packet, first_tile = 0) {
      const int count = std::min(get_slots_per_packet() - first_tile, slot_count - slot);
      f(packet, first_tile, count, slot);
      slot += count;
    }
  }

  Problem problem;
  int tile_size = 1;
  int hop = 1;  ///< Output rows of a tile.
  int block_taps = 1;
  int block_count;
  int tile_count;  ///< Output tiles of each packet.
  int in_pitch;
  int depth;
  int out_width;
  int out_pitch;
  int group_size;  ///< Output slots that are transformed and multiplied together.

 private:
  /// Returns a time in scalar multiply-adds.
  double estimate_cost() const {
    const double transform_cost = is_direct() ? 8 : 24 * kFftRowCount + 8 * get_plane_count();
    const auto weight_count = static_cast<double>(extent(depth, out_width));
    return get_slot_count() *
               (get_plane_count() * weight_count + transform_cost * (in_pitch + out_width)) +
           4 * transform_cost * weight_count;
  }
};

}  // namespace rfprint::cpu
