// Kernel bodies of the operations in detect.hpp.
#pragma once

#include "kernels/ops/detect.hpp"
#include "kernels/ops/team.hpp"

namespace rfprint {

// Each window is a sum of kTestLength-sample energies. A running sum would retain a strong
// burst's rounding error after the burst had left the window.
template <class Team>
RF_HD inline void Cfar::apply(int tile, Team team, Local& local) const {
  static_assert(kReferenceLength % kTestLength == 0);
  if (tile == 0) team.parallel_for(min_value(size, kLookback), [&](int i) { flags[i] = 0; });
  const int first = max_value(tile * kTileSize, kLookback);
  const int cell_count = min_value(size - tile * kTileSize, kTileSize) - (first - tile * kTileSize);
  if (cell_count <= 0) return;
  const Complex* in = samples + (first - kLookback);
  uint8_t* out = flags + first;
  const float factor = threshold;
  team.parallel_for(cell_count + kLookback,
                    [&](int i) { local.power[i] = norm({in[i].re, in[i].im}); });
  // Prefetch the next tile, half at a time, while this one is summed.
  const Complex* next = samples + min_value(first + cell_count, size - min_value(size, kTileSize));
  team.prefetch(next, min_value(size, kTileSize / 2));
  team.parallel_for(cell_count + kLookback - kTestLength + 1, [&](int i) {
    float energy = 0;
    for (int k = 0; k < kTestLength; ++k) energy += local.power[i + k];
    local.energy[i] = energy;
  });
  if (size >= kTileSize) team.prefetch(next + kTileSize / 2, kTileSize / 2);
  team.parallel_for(cell_count, [&](int i) {
    float reference = 0;
    for (int k = 0; k < kReferenceLength; k += kTestLength) reference += local.energy[i + k];
    out[i] = local.energy[i + kReferenceLength + kGuardLength] > factor * reference ? 1 : 0;
  });
}

}  // namespace rfprint
