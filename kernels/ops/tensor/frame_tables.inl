// Kernel bodies of the portable operations in frame_transform.hpp.
#pragma once

#include "kernels/ops/tensor/frame_transform.hpp"

namespace rfprint {

/// Returns exp(-2 pi j numerator / denominator) for 0 <= numerator <= denominator < 2^22. The
/// reduction to an octant is exact, so the error is that of float32 rounding. It vectorizes.
RF_HD inline Complex make_root_of_unity(int numerator, int denominator) {
  const float inverse = 1 / static_cast<float>(denominator);
  const float quarter_turns = 4 * static_cast<float>(numerator) * inverse + 0.5F;
  const auto quadrant = static_cast<int>(quarter_turns);
  const float x = static_cast<float>(4 * numerator - quadrant * denominator) * inverse * kTwoPi / 4;
  const float x2 = x * x;
  const float sine =
      x + x * x2 * (-1.0F / 6 + x2 * (1.0F / 120 + x2 * (-1.0F / 5040 + x2 * (1.0F / 362880))));
  const float cosine =
      1 + x2 * (-0.5F + x2 * (1.0F / 24 + x2 * (-1.0F / 720 + x2 * (1.0F / 40320))));
  const bool is_odd = (quadrant & 1) != 0;
  const auto sign = static_cast<float>(1 - (quadrant & 2));
  return {sign * (is_odd ? -sine : cosine), -sign * (is_odd ? cosine : sine)};
}

template <class Team>
RF_HD void ComputeFourierTables::apply(int /*index*/, Team team) const {
  const int size = tables.bin_count;
  const int fft_size = tables.fft_size;
  const auto get_named_window = [&](int i) {
    const float cosine = make_root_of_unity(i, size).re;
    return coefficients.constant - coefficients.first_harmonic * cosine +
           coefficients.second_harmonic * (2 * cosine * cosine - 1) -
           coefficients.triangle * fabsf(static_cast<float>(2 * i - size)) /
               static_cast<float>(size);
  };
  team.parallel_for(fft_size,
                    [&](int i) { store(tables.roots[i], make_root_of_unity(i, fft_size)); });
  if (window == nullptr) {
    team.parallel_for(size, [&](int i) { store(tables.taper[i], {get_named_window(i), 0}); });
  } else {
    Complex* centered = tables.taper + (size - window_length) / 2;
    team.parallel_for(size, [&](int i) { store(tables.taper[i], {}); });
    team.parallel_for(window_length, [&](int i) { store(centered[i], {window[i], 0}); });
  }
  if (has_unit_energy) {
    const float scale =
        1 / sqrtf(team.sum(size, [&](int i) { return norm(load(tables.taper[i])); }));
    team.parallel_for(size, [&](int i) { store(tables.taper[i], load(tables.taper[i]) * scale); });
  }
  if (use_fftshift) {
    // The numerator is i * (size / 2) modulo size.
    team.parallel_for(size, [&](int i) {
      const int half_turns = (i & 1) * size - (size & 1) * i;
      const int numerator = half_turns / 2 + (half_turns < 0 ? size : 0);
      store(tables.taper[i], conj(make_root_of_unity(numerator, size)) * tables.taper[i].re);
    });
  }
  if (!tables.uses_chirp()) return;
  team.parallel_for(fft_size, [&](int i) { store(tables.chirp_spectrum[i], {}); });
  team.parallel_for(size, [&](int i) {
    const Complex chirp = make_root_of_unity(i * i % (2 * size), 2 * size);
    const Complex tap = conj(chirp) * (1 / static_cast<float>(fft_size));
    tables.chirp[i] = chirp;
    tables.chirp_spectrum[i] = tap;
    tables.chirp_spectrum[i == 0 ? 0 : fft_size - i] = tap;
  });
}

template <class Team>
RF_HD void OverlapAddFrames::apply(int tile_index, Team team, Local& local) const {
  const int tiles_per_signal = ceil_div(length, kTileLength);
  const int signal = tile_index / tiles_per_signal;
  const int first = tile_index % tiles_per_signal * kTileLength;
  const int end = min_value(first + kTileLength, length);
  const int end_frame = min_value((end - 1) / hop_length + 1, frame_count);
  team.parallel_for(end - first, [&](int i) { store(local.sums[i], {}); });
  for (int frame = first < frame_length ? 0 : (first - frame_length) / hop_length + 1;
       frame < end_frame; ++frame) {
    const int frame_start = frame * hop_length;
    const int start = max_value(frame_start, first);
    const Complex* source =
        frames + (extent(signal, frame_count) + frame) * frame_length + (start - frame_start);
    Complex* sums = local.sums + (start - first);
    team.parallel_for(min_value(frame_start + frame_length, end) - start,
                      [&](int i) { store(sums[i], load(sums[i]) + load(source[i])); });
  }
  Complex* destination = samples + extent(signal, length) + first;
  team.parallel_for(end - first, [&](int i) { store(destination[i], load(local.sums[i])); });
}

template <class Team>
RF_HD void SumMatrixRows::apply(int tile_index, Team team, Local& local) const {
  const int tiles_per_matrix = ceil_div(column_count, kTileWidth);
  const int matrix = tile_index / tiles_per_matrix;
  const int first = tile_index % tiles_per_matrix * kTileWidth;
  const int width = min_value(column_count - first, kTileWidth);
  const ptrdiff_t pitch = column_count;
  const float* source = matrices + extent(matrix, row_count, column_count) + first;
  team.parallel_for(width, [&](int i) { local.sums[i] = 0; });
  for_each_unrolled<Team::kLoadsInFlight>(row_count, [&](int first_row, auto count) {
    team.parallel_for(width, [&](int i) {
      float sum = local.sums[i];
      RF_UNROLL
      for (int row = 0; row < decltype(count)::value; ++row)
        sum += source[(first_row + row) * pitch + i];
      local.sums[i] = sum;
    });
  });
  float* destination = sums + extent(matrix, column_count) + first;
  team.parallel_for(width, [&](int i) {
    destination[i] = local.sums[i] * (column_weights != nullptr ? column_weights[first + i] : 1);
  });
}

}  // namespace rfprint
