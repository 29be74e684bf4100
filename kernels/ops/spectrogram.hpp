#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// The unscaled short-time Fourier transform of each packet, with a 64-point periodic Hann window
/// and a hop of 16, and the channel-independent spectrogram (CIS): 20 log10 of each frame's
/// magnitude divided by the previous frame's. Bins run from -32 to 31.
///
/// Adjacent frames overlap by 75%, so each hop's 16 samples are transformed once, a frame is the
/// sum of four such transforms times powers of -j, and the window is a 3-tap filter across bins.
/// That needs no exchange between lanes. With AVX2, kernels/cpu/spectrogram.cpp runs instead.
struct Spectrogram {
  static constexpr int kBins = 64;
  static constexpr int kHopLength = 16;
  static constexpr int kHopsPerFrame = kBins / kHopLength;
  static constexpr int kTeamsPerTask = 32;
  static constexpr bool kUsesHalfWarp = true;
  /// Added to each power, so that silence gives 0 dB and not NaN.
  static constexpr float kPowerFloor = 1e-6F;

  RF_HD static constexpr int get_frame_count(int sample_count) {
    return (sample_count - kBins) / kHopLength + 1;
  }

  /// Returns the level of `power` relative to `level_db`, in dB, and stores its level there.
  RF_HD static float update_level(float power, float& level_db) {
    const float previous_db = level_db;
    level_db = to_decibels(power + kPowerFloor);
    return level_db - previous_db;
  }

  int packet_count;
  int pitch;  ///< Stride between packets, in samples.
  int frame_count;
  const Complex* samples;
  Complex* stft;  ///< [packet_count][frame_count][kBins], or null.
  float* cis;     ///< [packet_count][frame_count - 1][kBins], or null; needs frame_count >= 2.

  template <int kSize>
  struct PlanarBins {
    float re[kSize];
    float im[kSize];

    RF_HD Complex operator[](int i) const { return {re[i], im[i]}; }
    RF_HD void set(int i, Complex value) {
      re[i] = value.re;
      im[i] = value.im;
    }
  };

  /// Bins that are kQuarter apart have the same twiddle factors, up to a power of -j.
  static constexpr int kQuarter = kBins / 4;

  struct Local {
    PlanarBins<kQuarter> twiddles[kHopLength];
    PlanarBins<kQuarter> hop_rotations;  ///< Each bin's phase factor for a delay of one hop.
    PlanarBins<kBins> hop;
    PlanarBins<kBins> pairs[2];  ///< Sums of two consecutive hops, double-buffered.
    /// Padded cyclically by kQuarter at each end, so that every bin has two neighbors. A frame is
    /// windowed one hop later, to avoid a store-forwarding stall on the CPU.
    PlanarBins<kBins + 2 * kQuarter> frames[2];
    float levels_db[kBins];
  };

  /// Frame 0 has no predecessor. It writes row 0, which frame 1 then overwrites.
  RF_HD float* get_cis_row(int packet, int frame) const {
    return cis + (extent(packet, frame_count - 1) + max_value(frame - 1, 0)) * kBins;
  }

  RF_HD int get_team_count() const { return packet_count; }

  template <class Team>
  RF_HD void apply(int packet, Team team, Local& local) const;

  template <class Team>
  RF_HD static void add_hop(const Complex* in, int slot, Team team, Local& local);

  template <class Team>
  RF_HD void finish_frame(int packet, int frame, int slot, Team team, Local& local) const;
};

}  // namespace rfprint
