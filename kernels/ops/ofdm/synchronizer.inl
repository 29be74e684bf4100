// Synchronization to an OFDM preamble: coarse CFO from the L-STF, timing by correlation with the
// L-LTF, and fine CFO from the L-LTF's two symbols.
#pragma once

#include "kernels/ops/ofdm/receiver.hpp"

namespace rfprint::ofdm {

struct SynchronizerScratch {
  static constexpr int kLagCount = 144;
  static constexpr int kWindowLength = kLagCount + kFieldSamples;
  static constexpr int kHalfSymbol = kFftSize / 2;
  static constexpr int kFoldedLength = kLagCount + kHalfSymbol;

  float window[2][kWindowLength];  ///< The L-LTF search window, with DC and coarse CFO removed.
  /// The sums of the samples that meet the same sample of the long symbol: three for its first
  /// half, and two for its second.
  float folded[2][2][kFoldedLength];
  float profile[kLagCount];  ///< Correlation power per lag.
};

template <class Team>
struct Synchronizer {
  using Scratch = SynchronizerScratch;
  static constexpr int kLagCount = Scratch::kLagCount;
  static_assert(kFieldSamples - Preamble::kMaxEarlyOffset + Scratch::kWindowLength <=
                DetectPreambles::kBlocksAfter * kStfPeriod);

  Team team;
  const Complex* samples;  ///< The candidate's row.
  const ReceiverTables& tables;
  Scratch& scratch;

  RF_HD_INLINE PlanarView get_window() const { return {scratch.window[0], scratch.window[1]}; }

  /// Returns the Hann-weighted mean of the L-STF. The L-STF has no subcarrier within 1.25 MHz of
  /// the carrier, so it does not bias the mean at any CFO.
  RF_HD_INLINE Complex compute_l_stf_mean(int start) const {
    const Complex* x = samples + (start + 24);
    return team.sum(ReceiverTables::kTaperLength,
                    [&](int i) { return load(x[i]) * tables.taper[i]; });
  }

  RF_HD_INLINE void load_window(int first, int count, Complex dc, float cfo) const {
    const Complex* x = samples + first;
    const PlanarView window = get_window();
    team.parallel_for(count, [&](int i) {
      window.set(i, (load(x[i]) - dc) * make_phasor(-cfo * static_cast<float>(i)));
    });
  }

  /// Fills `scratch.profile`. The L-LTF has a period of 64 samples, so folding the window reduces
  /// its 160 taps to 64. Each lane computes three lags, which share the loads of the taps.
  RF_HD_INLINE void correlate() const {
    constexpr int kHalf = Scratch::kHalfSymbol;
    constexpr int kStride = kLagCount / 3;
    const PlanarView window = get_window();
    const PlanarView first_half{scratch.folded[0][0], scratch.folded[0][1]};
    const PlanarView second_half{scratch.folded[1][0], scratch.folded[1][1]};
    team.parallel_for(Scratch::kFoldedLength, [&](int i) {
      first_half.set(i, window[i] + window[i + kFftSize] + window[i + 2 * kFftSize]);
      second_half.set(i, window[i + kHalf] + window[i + kHalf + kFftSize]);
    });
    const Complex* taps = tables.long_symbol;
    const auto multiply_add = [](Complex sum, Complex x, Complex tap) {
      return Complex{sum.re + x.re * tap.re - x.im * tap.im,
                     sum.im + x.re * tap.im + x.im * tap.re};
    };
    team.parallel_for(kStride, [&](int lag) {
      Complex first_sums[3];
      Complex second_sums[3] = {};
      RF_UNROLL
      for (int j = 0; j < 3; ++j)
        store(first_sums[j], window[lag + j * kStride] * load(tables.transition));
      for (int k = 0; k < kHalf; ++k) {
        RF_UNROLL
        for (int j = 0; j < 3; ++j) {
          const int i = lag + j * kStride + k;
          store(first_sums[j], multiply_add(load(first_sums[j]), first_half[i], load(taps[k])));
          store(second_sums[j],
                multiply_add(load(second_sums[j]), second_half[i], load(taps[kHalf + k])));
        }
      }
      RF_UNROLL
      for (int j = 0; j < 3; ++j)
        scratch.profile[lag + j * kStride] = norm(load(first_sums[j]) + load(second_sums[j]));
    });
  }

  /// Returns the correlation power near lag `strongest`, minus the floor that noise or a tone adds
  /// to every lag.
  RF_HD_INLINE float compute_path_power(int strongest) const {
    constexpr int kPathCount = 12;
    const float* profile = scratch.profile;
    const int first = min_value(max_value(strongest - 4, 0), kLagCount - kPathCount);
    const float path_power = team.sum(kPathCount, [&](int i) { return profile[first + i]; });
    const float total_power = team.sum(kLagCount, [&](int lag) { return profile[lag]; });
    return path_power - (total_power - path_power) * kPathCount / (kLagCount - kPathCount);
  }

  /// Sets `preamble`, and returns whether it passes the L-LTF tests, which reject nearly all of the
  /// candidates that noise causes.
  RF_HD_INLINE bool synchronize(const PreambleCandidate& candidate, Preamble& preamble) const {
    constexpr int kMaxEarlyPathLag = 8;
    constexpr float kMinMatch = 0.25F;
    constexpr float kMinPowerOverNoise = 1.4F;
    const int origin = candidate.block * kStfPeriod - Preamble::kMaxEarlyOffset;
    const float coarse_cfo = get_angle_turns(candidate.contrast) / kStfPeriod;
    load_window(origin + kFieldSamples, Scratch::kWindowLength,
                compute_l_stf_mean(candidate.block * kStfPeriod - 8), coarse_cfo);
    correlate();
    const IndexedValue peak = team.argmax(kLagCount, [&](int lag) { return scratch.profile[lag]; });
    const float path_power = compute_path_power(peak.index);
    int first = max_value(peak.index - kMaxEarlyPathLag, 0);
    while (first < peak.index && scratch.profile[first] < peak.value / 8) ++first;

    preamble.row = candidate.row;
    preamble.block = candidate.block;
    preamble.start = origin + peak.index;
    preamble.first_path = origin + first;
    preamble.dc = compute_l_stf_mean(preamble.start);
    load_window(preamble.start + kFieldSamples, kFieldSamples, preamble.dc, coarse_cfo);
    const PlanarView window = get_window();
    const float energy = team.sum(kFieldSamples, [&](int i) { return norm(window[i]); });
    preamble.power = energy / kFieldSamples;
    preamble.match = path_power / max_value(energy * kFieldSamples, 1e-36F);
    if (!(preamble.match > kMinMatch)) return false;

    // Skip most of the guard interval, which delayed paths contaminate with the L-STF.
    constexpr int kSkipLength = 24;
    constexpr int kPairCount = kFieldSamples - kFftSize - kSkipLength;
    const PlanarView x = window + (first - peak.index + kSkipLength);
    const float fine_phase =
        get_angle_turns(team.sum(kPairCount, [&](int i) { return x[kFftSize + i] * conj(x[i]); }));
    const Complex rotation = make_phasor(fine_phase);
    preamble.cfo = coarse_cfo + fine_phase / kFftSize;
    preamble.noise = team.sum(kPairCount, [&](int i) {
      return norm(x[kFftSize + i] - x[i] * rotation);
    }) / (2 * kPairCount);
    return preamble.power > kMinPowerOverNoise * preamble.noise;
  }
};

}  // namespace rfprint::ofdm
