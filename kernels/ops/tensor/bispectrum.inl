#pragma once

#include "kernels/ops/team.hpp"
#include "kernels/ops/tensor/bispectrum.hpp"

namespace rfprint {

/// Returns a view of one segment's spectrum, indexed by frequency.
RF_HD inline PlanarView get_segment_spectrum(const PeriodicSpectra& spectra, size_t segment) {
  float* re = spectra.values + 2 * segment * spectra.get_pitch() + spectra.size;
  return {re, re + spectra.get_pitch()};
}

/// Sets sums[i] to the sum over a signal's segments for the cell (f1, first_f2 + i), for i below
/// `lane_count`.
template <class Team>
RF_HD void sum_triple_products(Team team, const PeriodicSpectra& spectra, int signal, int f1,
                               int first_f2, int lane_count, PlanarView sums) {
  const ptrdiff_t pitch = 2 * ptrdiff_t{spectra.get_pitch()};
  const PlanarView x = get_segment_spectrum(spectra, extent(signal, spectra.segment_count));
  team.parallel_for(lane_count, [&](int i) { sums.set(i, {}); });
  for_each_unrolled<4>(spectra.segment_count, [&](int first, auto count) {
    const PlanarView a = x + (first * pitch + f1);
    const PlanarView b = x + (first * pitch + first_f2);
    const PlanarView c = b + f1;
    team.parallel_for(lane_count, [&](int i) {
      Complex total = sums[i];
      RF_UNROLL
      for (int segment = 0; segment < decltype(count)::value; ++segment) {
        const ptrdiff_t offset = segment * pitch;
        total += a[offset] * (b[offset + i] * conj(c[offset + i]));
      }
      sums.set(i, total);
    });
  });
}

template <class Team>
RF_HD void TraceIntegrationPaths::apply(int row, Team team) const {
  const int size = plane.size;
  const int half = size / 2;
  int* paths = plane.cell_paths + extent(row, size);
  team.parallel_for(size, [&](int i) {
    paths[i] = get_integration_path(plane.paths, size, row - half, i - half);
  });
  if (!plane.is_integrated()) return;
  BifrequencyPlane::Runs* runs = plane.runs + extent(row, plane.get_path_count());
  team.parallel_for(plane.get_path_count(), [&](int path) { runs[path] = {}; });
  team.parallel_for(size, [&](int i) {
    const int path = paths[i];
    const int side = i < half ? 0 : 1;
    if (path < 0) return;
    if (i == 0 || i == half || paths[i - 1] != path) runs[path].first[side] = i;
    if (i + 1 == size || i + 1 == half || paths[i + 1] != path) runs[path].end[side] = i + 1;
  });
}

template <class Team>
RF_HD void WeighIntegrationPaths::apply(int path, Team team) const {
  const float cell_count = team.sum(plane.size, [&](int row) {
    const BifrequencyPlane::Runs& runs = plane.runs[row * plane.get_path_count() + path];
    return static_cast<float>(runs.end[0] - runs.first[0] + runs.end[1] - runs.first[1]);
  });
  team.run_once([&] { plane.path_weights[path] = 1 / cell_count; });
}

template <class Team>
RF_HD void ExtendSpectra::apply(int segment, Team team) const {
  const int size = spectra.size;
  const Complex* bins = source + extent(segment, size);
  const PlanarView x = get_segment_spectrum(spectra, segment);
  team.parallel_for(size, [&](int i) {
    x.set(i - size, load(bins[i]));
    x.set(i, load(bins[i]));
  });
  team.parallel_for(PeriodicSpectra::kLaneMultiple, [&](int i) { x.set(size + i, {}); });
}

template <class Team>
RF_HD void BispectrumRows::apply(int index, Team team, float* scratch) const {
  const int size = plane.size;
  const int half = size / 2;
  const int row = index % size;
  const int f1 = row - half;
  const bool has_whole_rows = plane.paths == IntegrationPaths::kAxial || !plane.is_integrated();
  const int reach = has_whole_rows ? half : max_value(f1, -f1);
  const int first_column = half - reach;
  const int column_count = min_value(half + reach + 1, size) - first_column;
  const int lane_count = round_up(column_count, PeriodicSpectra::kLaneMultiple);
  const PlanarView sums = PlanarView::allocate(scratch, round_up(size, 16));
  sum_triple_products(team, spectra, index / size, f1, -reach, lane_count, sums);
  float* magnitudes = sums.re;
  const float scale = 1 / static_cast<float>(spectra.segment_count);
  team.parallel_for(lane_count, [&](int i) {
    magnitudes[i] = sqrtf(norm(sums[i])) * (i < column_count ? scale : 0.0F);
  });

  const int output_count = plane.get_row_output_count();
  float* output = row_sums + extent(index, output_count);
  if (!plane.is_integrated()) {
    team.parallel_for(size, [&](int i) { output[i] = magnitudes[i]; });
  } else if (has_whole_rows || plane.paths == IntegrationPaths::kSquare) {
    // One path contains the whole row.
    const int row_path = plane.cell_paths[row * size + half];
    const float total = team.sum(lane_count, [&](int i) { return magnitudes[i]; });
    team.parallel_for(output_count, [&](int path) { output[path] = path == row_path ? total : 0; });
  } else {
    team.parallel_for(output_count, [&](int path) {
      const BifrequencyPlane::Runs runs = plane.runs[row * output_count + path];
      float total = 0;
      for (int i = runs.first[0]; i < runs.end[0]; ++i) total += magnitudes[i - first_column];
      for (int i = runs.first[1]; i < runs.end[1]; ++i) total += magnitudes[i - first_column];
      output[path] = total;
    });
  }
}

template <class Team>
RF_HD void BispectrumRowsBackward::apply(int index, Team team, float* scratch) const {
  const int size = plane.size;
  const int half = size / 2;
  const int signal = index / size;
  const int row = index % size;
  const PlanarView sums = PlanarView::allocate(scratch, round_up(size, 16));
  sum_triple_products(team, spectra, signal, row - half, -half,
                      round_up(size, PeriodicSpectra::kLaneMultiple), sums);

  float* d_magnitudes = scratch;
  const float* d_paths = dy + extent(signal, plane.get_path_count());
  const auto get_cell_gradient = [&](int cell) {
    const int path = plane.cell_paths[cell];
    if (path < 0) return 0.0F;
    return plane.is_integrated() ? d_paths[path] * plane.path_weights[path] : d_paths[path];
  };
  team.parallel_for(size, [&](int i) {
    d_magnitudes[i] = get_cell_gradient(row * size + i) + get_cell_gradient(i * size + row);
  });
  float* output = d_plane + extent(index, 4, size);
  const PlanarView by_f2 = PlanarView::allocate(output, size);
  const PlanarView by_sum = PlanarView::allocate(output, size);
  const float scale = 1 / static_cast<float>(spectra.segment_count);
  team.parallel_for(size, [&](int i) {
    // The gradient of |B| at B = 0 is 0, as in PyTorch.
    const float magnitude = max_value(sqrtf(norm(sums[i])), 1e-19F);
    by_f2.set(i, sums[i] * (1 / magnitude) * (d_magnitudes[i] * scale));
  });
  const int shift = (row - half + size) % size;
  team.parallel_for(size - shift, [&](int i) { by_sum.set(shift + i, conj(by_f2[i]) * 0.5F); });
  team.parallel_for(shift, [&](int i) { by_sum.set(i, conj(by_f2[size - shift + i]) * 0.5F); });
}

template <class Team>
RF_HD void BispectrumSpectraBackward::apply(int tile_index, Team team, Local& local) const {
  const int size = spectra.size;
  const int half = size / 2;
  const int tiles_per_segment = ceil_div(size, kTileWidth);
  const int segment = tile_index / tiles_per_segment;
  const int first = tile_index % tiles_per_segment * kTileWidth;
  const int width = min_value(size - first, kTileWidth);
  const PlanarView x = get_segment_spectrum(spectra, segment);
  const PlanarView bins = x + (first - half);
  const PlanarView sums{local.sums, local.sums + kTileWidth};
  const ptrdiff_t pitch = size;
  const float* rows = d_plane + extent(segment / spectra.segment_count, size, 4, size) + first;
  team.parallel_for(width, [&](int i) { sums.set(i, {}); });
  for_each_unrolled<2>(size, [&](int first_row, auto count) {
    team.parallel_for(width, [&](int i) {
      Complex total = sums[i];
      RF_UNROLL
      for (int offset = 0; offset < decltype(count)::value; ++offset) {
        const ptrdiff_t f1 = first_row + offset - half;
        const float* row = rows + 4 * pitch * (first_row + offset);
        total += conj(x[f1]) * (Complex{row[i], row[pitch + i]} * bins[i + f1]);
        total += x[f1] * (Complex{row[2 * pitch + i], row[3 * pitch + i]} * bins[i - f1]);
      }
      sums.set(i, total);
    });
  });
  Complex* destination = d_spectra + extent(segment, size);
  team.parallel_for(width, [&](int i) {
    const int frequency = first + i - half;
    destination[frequency < 0 ? frequency + size : frequency] = sums[i];
  });
}

}  // namespace rfprint
