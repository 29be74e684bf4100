#pragma once

#include "kernels/ops/activation.hpp"
#include "kernels/ops/tensor/mod_relu.hpp"

namespace rfprint {

/// The elements of one tile of a ModReluTiling.
struct ModReluTile {
  RF_HD ModReluTile(const ModReluTiling& tiling, int tile_index)
      : length(tiling.length), row_pitch(tiling.get_column_count()) {
    constexpr int kRows = ModReluTiling::kTileRows;
    constexpr int kColumns = ModReluTiling::kTileColumns;
    const int tiles_per_row = ceil_div(row_pitch, kColumns);
    row_tile = tile_index / tiles_per_row;
    first_column = tile_index % tiles_per_row * kColumns;
    row_count = min_value(tiling.batch_size - row_tile * kRows, kRows);
    column_count = min_value(row_pitch - first_column, kColumns);
  }

  /// Returns the index in the tensor of the first element of the tile's row `row`.
  RF_HD size_t get_row_offset(int row) const {
    return extent(row_tile * ModReluTiling::kTileRows + row, row_pitch) + first_column;
  }

  template <class Team>
  RF_HD void load_thresholds(Team team, const float* by_channel, float* by_column) const {
    team.parallel_for(column_count,
                      [&](int i) { by_column[i] = by_channel[(first_column + i) / length]; });
  }

  int length;
  int row_pitch;
  int row_tile;
  int first_column;
  int row_count;
  int column_count;
};

template <class Team>
RF_HD void ModReluForward::apply(int tile_index, Team team, Local& local) const {
  const ModReluTile tile(tiling, tile_index);
  tile.load_thresholds(team, threshold, local.thresholds);
  for (int row = 0; row < tile.row_count; ++row) {
    const size_t offset = tile.get_row_offset(row);
    team.parallel_for(tile.column_count, [&](int i) {
      const Complex z = load(x[offset + i]);
      store(y[offset + i], z * scalar::ModRelu<float>({z.re, z.im}, local.thresholds[i]).gain);
    });
  }
}

template <class Team>
RF_HD void ModReluBackward::apply(int tile_index, Team team, Local& local) const {
  const ModReluTile tile(tiling, tile_index);
  tile.load_thresholds(team, threshold, local.thresholds);
  team.parallel_for(tile.column_count, [&](int i) { local.sums[i] = 0; });
  for (int row = 0; row < tile.row_count; ++row) {
    const size_t offset = tile.get_row_offset(row);
    team.parallel_for(tile.column_count, [&](int i) {
      const Complex z = load(x[offset + i]);
      const Complex upstream = load(dy[offset + i]);
      const auto dz = scalar::ModRelu<float>({z.re, z.im}, local.thresholds[i])
                          .backward({upstream.re, upstream.im}, local.sums[i]);
      store(dx[offset + i], {dz.re, dz.im});
    });
  }
  float* terms = d_threshold_terms + extent(tile.row_tile, tile.row_pitch) + tile.first_column;
  team.parallel_for(tile.column_count, [&](int i) { terms[i] = local.sums[i]; });
}

RF_HD inline void MagnitudeForward::apply(size_t index) const {
  y[index] = sqrtf(scalar::get_floored_norm<float>({x[index].re, x[index].im}));
}

RF_HD inline void MagnitudeBackward::apply(size_t index) const {
  const Complex z = load(x[index]);
  store(dx[index],
        z * (dy[index] * scalar::rsqrt_fast(scalar::get_floored_norm<float>({z.re, z.im}))));
}

}  // namespace rfprint
