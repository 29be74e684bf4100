// Kernel bodies of the operations in barker.hpp.
#pragma once

#include "kernels/ops/barker.hpp"

namespace rfprint {

/// Sums the output power of BarkerFilter over kSymbolCount symbols, for scratch.get_power().
template <class Team, int kSymbolCount>
RF_HD_INLINE void fold_barker_power(Team team, const Complex* samples,
                                    BarkerFoldScratch<kSymbolCount>& scratch) {
  constexpr int kWidth = 2 * BarkerFilter::kTapCount;
  constexpr int kGroupFloats = BarkerFilter::kGroupFloats;
  team.template parallel_for_2d<kGroupFloats>(kSymbolCount, [&](int symbol, int lane) {
    float outputs[kWidth / kGroupFloats];
    BarkerFilter::filter_groups(&samples[symbol * BarkerFilter::kTapCount].re + lane, outputs);
    RF_UNROLL
    for (int i = 0; i < kWidth / kGroupFloats; ++i)
      scratch.squares[symbol][i * kGroupFloats + lane] = outputs[i] * outputs[i];
  });
  team.parallel_for(kWidth, [&](int i) {
    float total = 0;
    for (int symbol = 0; symbol < kSymbolCount; ++symbol) total += scratch.squares[symbol][i];
    scratch.folded[i] = total;
  });
}

template <class Team>
RF_HD_INLINE void ScoreBarker::apply(int index, Team team, Local& local) const {
  const int row = index / segment_count;
  const int segment = first_segment + index % segment_count;
  fold_barker_power(team, rows.get_row(row) + ring.get_start(segment), local);
  const float total = team.sum(2 * BarkerFilter::kTapCount, [&](int i) { return local.folded[i]; });
  const float scale = 1 / max_value(total, 1e-36F);
  BarkerProfile& profile = ring.get_profile(row, segment);
  team.parallel_for(BarkerFilter::kTapCount,
                    [&](int phase) { profile.powers[phase] = local.get_power(phase) * scale; });
}

}  // namespace rfprint
