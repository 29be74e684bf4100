// modReLU on a channels-first tensor, with one threshold for each channel, and the magnitude with
// the same floor.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// A tensor [batch_size][channel_count][length], read as a matrix with batch_size rows. A team
/// takes one tile of it, so that all lanes are used whatever `length` is.
struct ModReluTiling {
  static constexpr int kTileRows = 16;
  static constexpr int kTileColumns = 256;

  int batch_size;
  int channel_count;
  int length;

  RF_HD int get_column_count() const { return channel_count * length; }
  RF_HD int get_row_tile_count() const { return ceil_div(batch_size, kTileRows); }
  RF_HD int get_tile_count() const {
    return get_row_tile_count() * ceil_div(get_column_count(), kTileColumns);
  }
};

struct ModReluForward {
  static constexpr int kTeamsPerTask = 8;

  struct Local {
    float thresholds[ModReluTiling::kTileColumns];
  };

  ModReluTiling tiling;
  const Complex* x;
  const float* threshold;  ///< [channel_count]
  Complex* y;

  RF_HD int get_team_count() const { return tiling.get_tile_count(); }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, Local& local) const;
};

struct ModReluBackward {
  static constexpr int kTeamsPerTask = 8;

  struct Local {
    float thresholds[ModReluTiling::kTileColumns];
    float sums[ModReluTiling::kTileColumns];
  };

  ModReluTiling tiling;
  const Complex* x;
  const float* threshold;  ///< [channel_count]
  const Complex* dy;
  Complex* dx;
  /// [row tile][channel_count][length]. Its sum over each channel is the threshold's gradient.
  float* d_threshold_terms;

  RF_HD int get_team_count() const { return tiling.get_tile_count(); }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, Local& local) const;
};

struct MagnitudeForward {
  size_t size;
  const Complex* x;
  float* y;

  RF_HD size_t get_element_count() const { return size; }
  RF_HD inline void apply(size_t index) const;
};

struct MagnitudeBackward {
  size_t size;
  const Complex* x;
  const float* dy;
  Complex* dx;

  RF_HD size_t get_element_count() const { return size; }
  RF_HD inline void apply(size_t index) const;
};

}  // namespace rfprint
