// Kernel bodies of the operations in spectrogram.hpp.
#pragma once

#include "kernels/ops/spectrogram.hpp"
#include "kernels/ops/team.hpp"

namespace rfprint {

template <class Team>
RF_HD inline void Spectrogram::apply(int packet, Team team, Local& local) const {
  team.parallel_for(kQuarter, [&](int i) {
    const float sign = (i & 2) != 0 ? -1 : 1;
    local.hop_rotations.set(i, (i & 1) != 0 ? Complex{0, -sign} : Complex{sign, 0});
    RF_UNROLL
    for (int n = 0; n < kHopLength; ++n)
      local.twiddles[n].set(i,
                            make_phasor(static_cast<float>((kBins / 2 - i) * n % kBins) / kBins));
  });
  team.parallel_for(kBins, [&](int i) {
    local.hop.set(i, {});
    local.pairs[0].set(i, {});
    local.pairs[1].set(i, {});
    local.levels_db[i] = 0;
  });
  for (int hop = 0; hop < frame_count + kHopsPerFrame; ++hop) {
    if (hop < frame_count + kHopsPerFrame - 1)
      add_hop(samples + extent(packet, pitch) + extent(hop, kHopLength), hop % 2, team, local);
    if (hop >= kHopsPerFrame) finish_frame(packet, hop - kHopsPerFrame, (hop - 1) % 2, team, local);
  }
}

template <class Team>
RF_HD inline void Spectrogram::add_hop(const Complex* in, int slot, Team team, Local& local) {
  team.parallel_for(kQuarter, [&](int i) {
    Complex s[4] = {};
    RF_UNROLL
    for (int n = 0; n < kHopLength; ++n) {
      const Complex x = load(in[n]);
      const Complex w = local.twiddles[n][i];
      s[n % 4] = {s[n % 4].re + x.re * w.re - x.im * w.im, s[n % 4].im + x.re * w.im + x.im * w.re};
    }
    const Complex odd{s[1].im - s[3].im, s[3].re - s[1].re};
    const Complex bins[] = {s[0] + s[2] + (s[1] + s[3]), s[0] - s[2] + odd,
                            s[0] + s[2] - (s[1] + s[3]), s[0] - s[2] - odd};
    const Complex rotation = local.hop_rotations[i];
    const float double_rotation = (rotation * rotation).re;
    RF_UNROLL
    for (int quarter = 0; quarter < 4; ++quarter) {
      const int bin = quarter * kQuarter + i;
      const Complex pair = local.hop[bin] + load(bins[quarter]) * rotation;
      const Complex frame = local.pairs[slot][bin] + pair * double_rotation;
      local.hop.set(bin, load(bins[quarter]));
      local.pairs[slot].set(bin, pair);
      local.frames[slot].set(kQuarter + bin, frame);
      if (quarter == 0) local.frames[slot].set(kQuarter + kBins + i, frame);
      if (quarter == 3) local.frames[slot].set(i, frame);
    }
  });
}

template <class Team>
RF_HD inline void Spectrogram::finish_frame(int packet, int frame, int slot, Team team,
                                            Local& local) const {
  const auto get_windowed_bin = [&](int i) {
    const auto& bins = local.frames[slot];
    return bins[kQuarter + i] * 0.5F - (bins[kQuarter + i - 1] + bins[kQuarter + i + 1]) * 0.25F;
  };
  if (stft != nullptr) {
    Complex* out = stft + (extent(packet, frame_count) + frame) * kBins;
    team.parallel_for(kBins, [&](int i) { store(out[i], get_windowed_bin(i)); });
  }
  if (cis == nullptr) return;
  float* out = get_cis_row(packet, frame);
  team.parallel_for(
      kBins, [&](int i) { out[i] = update_level(norm(get_windowed_bin(i)), local.levels_db[i]); });
}

}  // namespace rfprint
