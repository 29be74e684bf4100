// The operands of a convolution in a transformed domain (FFT or Winograd). Each tile of an input
// becomes several "planes" of channels, and each plane is multiplied by its own weight matrix.
#pragma once

#include "kernels/base/math.hpp"
#include "kernels/cpu/gemm.hpp"

namespace rfprint::cpu {

/// One matrix of [tile][channel] for each plane. Strides are in floats.
struct TilePlanes {
  /// Takes get_size() floats from `memory`, and advances it. `pitch` is a multiple of 16. A plane
  /// has an odd number of cache lines, so that the planes of a tile map to different cache sets.
  TilePlanes(float*& memory, int count, int max_tile_count, int pitch)
      : data(memory),
        plane_count(count),
        plane_stride(max_tile_count * pitch | 16),
        tile_stride(pitch) {
    memory += get_size(count, max_tile_count, pitch);
  }

  static size_t get_size(int plane_count, int max_tile_count, int pitch) {
    return extent(plane_count, max_tile_count * pitch + 16);
  }

  float* get_tile(int tile) const { return data + tile * tile_stride; }

  float* data;
  int plane_count;
  ptrdiff_t plane_stride;
  ptrdiff_t tile_stride;
};

/// The dimensions of [plane][row_count][pitch] weights, of which `column_count` columns are used.
struct PlaneWeightShape {
  int row_count;
  int column_count;
  int pitch;

  ptrdiff_t get_plane_size() const { return ptrdiff_t{row_count} * pitch; }
};

/// Returns the product `y` = `x` `weights` of every plane, for `tile_count` tiles.
inline Gemm make_plane_product(const TilePlanes& x, int tile_count, const float* weights,
                               PlaneWeightShape shape, const TilePlanes& y) {
  return {.row_count = tile_count,
          .column_count = shape.column_count,
          .depth = shape.row_count,
          .a = x.data,
          .a_row_stride = x.tile_stride,
          .a_depth_stride = 1,
          .b = weights,
          .b_depth_stride = shape.pitch,
          .c = y.data,
          .c_row_stride = y.tile_stride,
          .accumulate = false,
          .batch_size = x.plane_count,
          .a_batch_stride = x.plane_stride,
          .b_batch_stride = shape.get_plane_size(),
          .c_batch_stride = y.plane_stride};
}

/// Returns the product `gradient` = `x`^T `dy` of every plane, for `tile_count` tiles.
inline Gemm make_plane_gradient(const TilePlanes& x, const TilePlanes& dy, int tile_count,
                                float* gradient, PlaneWeightShape shape, bool accumulate) {
  return {.row_count = shape.row_count,
          .column_count = shape.column_count,
          .depth = tile_count,
          .a = x.data,
          .a_row_stride = 1,
          .a_depth_stride = x.tile_stride,
          .b = dy.data,
          .b_depth_stride = dy.tile_stride,
          .c = gradient,
          .c_row_stride = shape.pitch,
          .accumulate = accumulate,
          .batch_size = x.plane_count,
          .a_batch_stride = x.plane_stride,
          .b_batch_stride = dy.plane_stride,
          .c_batch_stride = shape.get_plane_size()};
}

}  // namespace rfprint::cpu
