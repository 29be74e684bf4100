// The bispectrum of any size from segment spectra in main memory, and its gradient. B(f1, f2) is
// the mean over segments of X(f1) X(f2) conj(X(f1 + f2)). Row or column i of the plane is the
// frequency i - size / 2.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// The paths over which |B| is averaged. With kNone, each cell is its own path.
enum class IntegrationPaths : uint8_t { kSquare, kRadial, kAxial, kCircular, kNone };

/// Returns the index of the integration path through cell (`f1`, `f2`), or -1 if there is none.
/// B(f1, f2) equals B(f2, f1), so the paths that would repeat are restricted to |f2| <= |f1|.
RF_HD inline int get_integration_path(IntegrationPaths paths, int size, int f1, int f2) {
  const int half = size / 2;
  if (paths == IntegrationPaths::kNone) return (f1 + half) * size + f2 + half;
  if (paths == IntegrationPaths::kAxial) return f1 + half;
  if (f1 == 0 || f2 * f2 > f1 * f1) return -1;
  if (paths == IntegrationPaths::kSquare) return max_value(f1, -f1) - 1;
  if (paths == IntegrationPaths::kRadial) return min_value((f1 + f2) * half / (2 * f1), half - 1);
  const auto radius = static_cast<int>(rintf(sqrtf(static_cast<float>(f1 * f1 + f2 * f2))));
  return radius <= half ? radius - 1 : -1;
}

/// The tables of the integration paths.
struct BifrequencyPlane {
  /// A path crosses a row in at most two runs of columns, one on each side of f2 = 0.
  struct Runs {
    int first[2];
    int end[2];
  };

  int size;
  IntegrationPaths paths;
  int* cell_paths;      ///< [size][size]
  Runs* runs;           ///< [size][path count]. Unused with IntegrationPaths::kNone.
  float* path_weights;  ///< [path count]: 1 / cell count. Unused with IntegrationPaths::kNone.

  RF_HD bool is_integrated() const { return paths != IntegrationPaths::kNone; }
  RF_HD int get_path_count() const {
    if (!is_integrated()) return size * size;
    return paths == IntegrationPaths::kAxial ? size : size / 2;
  }
  /// Returns the number of values that BispectrumRows writes for each row.
  RF_HD int get_row_output_count() const { return is_integrated() ? get_path_count() : size; }
};

/// Fills `cell_paths` and `runs`.
struct TraceIntegrationPaths {
  BifrequencyPlane plane;

  RF_HD int get_team_count() const { return plane.size; }

  template <class Team>
  RF_HD void apply(int row, Team team) const;
};

/// Fills `path_weights` from `runs`.
struct WeighIntegrationPaths {
  BifrequencyPlane plane;

  RF_HD int get_team_count() const { return plane.get_path_count(); }

  template <class Team>
  RF_HD void apply(int path, Team team) const;
};

/// Spectra as [signal][segment][re or im][pitch]. Index i is the frequency i - size, and each
/// spectrum is stored twice, so that no sum of two frequencies needs a modulo.
struct PeriodicSpectra {
  /// Loops over a row of the plane run to a multiple of this, and so read past the second copy.
  static constexpr int kLaneMultiple = 8;

  int signal_count;
  int segment_count;
  int size;
  float* values;

  RF_HD int get_pitch() const { return round_up(2 * size + kLaneMultiple, 16); }
  RF_HD size_t get_float_count() const {
    return extent(signal_count, segment_count, 2, get_pitch());
  }
};

struct ExtendSpectra {
  const Complex* source;  ///< [signal][segment][size]
  PeriodicSpectra spectra;

  RF_HD int get_team_count() const { return spectra.signal_count * spectra.segment_count; }

  template <class Team>
  RF_HD void apply(int segment, Team team) const;
};

/// Computes the sum of |B| over each path's cells in each row.
struct BispectrumRows {
  BifrequencyPlane plane;
  PeriodicSpectra spectra;
  float* row_sums;  ///< [signal][size][row output count]

  RF_HD int get_team_count() const { return spectra.signal_count * plane.size; }
  RF_HD int get_scratch_size() const { return 2 * round_up(plane.size, 16); }

  template <class Team>
  RF_HD void apply(int index, Team team, float* scratch) const;
};

/// Computes G(f1, f2), the sum of the gradients of B(f1, f2) and B(f2, f1).
struct BispectrumRowsBackward {
  BifrequencyPlane plane;
  PeriodicSpectra spectra;
  const float* dy;  ///< [signal][path count]
  /// [signal][size][4][size]: each row's G as planar values, and then conj(G) / 2 indexed by the
  /// frequency f1 + f2.
  float* d_plane;

  RF_HD int get_team_count() const { return spectra.signal_count * plane.size; }
  RF_HD int get_scratch_size() const { return 3 * round_up(plane.size, 16); }

  template <class Team>
  RF_HD void apply(int index, Team team, float* scratch) const;
};

/// Computes the gradient of the spectra from that of the plane.
struct BispectrumSpectraBackward {
  static constexpr int kTileWidth = 64;
  static constexpr int kTeamsPerTask = 8;

  struct Local {
    float sums[2 * kTileWidth];
  };

  PeriodicSpectra spectra;
  const float* d_plane;
  Complex* d_spectra;  ///< [signal][segment][size]

  RF_HD int get_team_count() const {
    return spectra.signal_count * spectra.segment_count * ceil_div(spectra.size, kTileWidth);
  }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, Local& local) const;
};

}  // namespace rfprint
