// Conversion between the caller's channels-first tensors and the channels-last matrices of the
// convolution kernels. With a kernel size above 1 the conversions are im2col and col2im.
#pragma once

#include "kernels/ops/block.hpp"

namespace rfprint {

/// Relates a complex float32 tensor [batch_size][channel_count][length] to a complex matrix
/// [batch_size][row_count][row_pitch] in `format`. Column tap * channel_count + channel of a row
/// corresponds to position row * stride + tap - padding of that channel, for tap < kernel_size.
struct UnfoldGeometry {
  /// A team transposes a tile of kTileLength rows or positions by kTileWidth columns or channels.
  static constexpr int kTileLength = 32;
  static constexpr int kTileWidth = 16;

  /// One element of padding in each column avoids shared-memory bank conflicts.
  struct Tile {
    Complex values[kTileWidth][kTileLength + 1];
  };

  int batch_size;
  int channel_count;
  int length;
  int row_count;
  int row_pitch;  ///< At least kernel_size * channel_count.
  NumberFormat format;
  int kernel_size = 1;
  int stride = 1;
  int padding = 0;
  /// Whether the tensor is [batch_size][length][channel_count] instead. It is then not unfolded,
  /// and only the pitch and the number format change.
  bool is_channels_last = false;

  RF_HD size_t get_matrix_bytes() const {
    return extent(batch_size, row_count, row_pitch, format == NumberFormat::kFloat32 ? 8 : 4);
  }
};

/// Writes the matrix from the tensor. Elements that correspond to no position are zero, and
/// float16 saturates at its largest finite value.
struct UnfoldToChannelsLast {
  using Local = UnfoldGeometry::Tile;

  UnfoldGeometry geometry;
  const Complex* tensor;
  void* matrix;

  RF_HD int get_team_count() const {
    return geometry.batch_size * ceil_div(geometry.row_count, UnfoldGeometry::kTileLength) *
           ceil_div(geometry.row_pitch, UnfoldGeometry::kTileWidth);
  }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, Local& tile) const;
};

/// The adjoint of UnfoldToChannelsLast, plus a bias: each element of the tensor is its channel's
/// bias plus the sum of the matrix elements that correspond to it.
struct FoldToChannelsFirst {
  using Local = UnfoldGeometry::Tile;

  UnfoldGeometry geometry;
  const void* matrix;
  const Complex* bias;  ///< [channel_count], or null. A channels-last tensor has none.
  Complex* tensor;

  RF_HD int get_team_count() const {
    return geometry.batch_size * ceil_div(geometry.length, UnfoldGeometry::kTileLength) *
           ceil_div(geometry.channel_count, UnfoldGeometry::kTileWidth);
  }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, Local& tile) const;
};

}  // namespace rfprint
