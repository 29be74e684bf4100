// The estimates that the OFDM and 802.11b payload operations share.
#pragma once

#include "kernels/ops/fingerprint/linear_algebra.hpp"
#include "kernels/ops/fingerprint/payload.hpp"

namespace rfprint::payload {

RF_HD_INLINE Complex normalize(Complex value) { return value * (1 / sqrtf(norm(value) + 1e-30F)); }

/// A frame as segments of equal length, each with one estimate of the carrier's phase.
struct Segments {
  int count;
  int pitch;               ///< Samples from one segment to the next.
  PlanarView corrections;  ///< exp(-j carrier phase) at each segment's first sample.
  PlanarView means;        ///< Each segment's mean after derotation, with the modulation removed.
  float mean_variance;
  /// The means of the derotation within a segment, and of its square.
  Complex rotation_mean;
  Complex squared_rotation_mean;
};

/// Sets `out.cfo` to the least-squares slope of the segments' phases, computed from their
/// differences.
template <class Team>
RF_HD_INLINE void estimate_cfo(Team team, const PayloadFrame& frame, const Segments& segments,
                               PayloadStatistics& out) {
  constexpr float kPhaseNoiseVariance = 2e-4F;  // In radians squared.
  const auto count = static_cast<float>(segments.count);
  const auto pitch = static_cast<float>(segments.pitch);
  const Complex nominal = make_phasor(-frame.cfo * pitch);
  const auto get_step = [&](int m) {
    const float sine = (segments.corrections[m] * conj(segments.corrections[m + 1]) * nominal).im;
    return sine * (1 + sine * sine * (1.0F / 6 + sine * sine * 0.075F));
  };
  const float scale = 6 / (count * (count * count - 1));
  const float slope = scale * team.sum(segments.count - 1, [&](int m) {
    const auto next = static_cast<float>(m + 1);
    return get_step(m) * next * (count - next);
  });
  const float scatter = team.sum(
      segments.count - 1, [&](int m) { return (get_step(m) - slope) * (get_step(m) - slope); });
  const float phase_variance =
      max_value(scatter / (2 * count), segments.mean_variance / 2) + kPhaseNoiseVariance;
  team.run_once([&] {
    out.cfo = frame.cfo + slope / (kTwoPi * pitch);
    out.cfo_variance = 2 * scale * phase_variance / (kTwoPi * pitch * kTwoPi * pitch);
  });
}

/// Separates the transmitter's LO leakage, which rotates with its carrier, from the error in the
/// receiver's DC offset, which does not.
template <class Team>
RF_HD_INLINE void estimate_leakage(Team team, const PayloadFrame& frame, const Segments& segments,
                                   PayloadStatistics& out) {
  constexpr float kPriorSegments = 3;
  const int n = segments.count;
  const auto count = static_cast<float>(n);
  const auto get_dc_gain = [&](int m) { return segments.corrections[m] * segments.rotation_mean; };
  const Complex mean = team.sum(n, [&](int m) { return segments.means[m]; }) * (1 / count);
  const Complex dc_gain = team.sum(n, get_dc_gain) * (1 / count);
  const float dc_energy = team.sum(n, [&](int m) { return norm(get_dc_gain(m) - dc_gain); });
  const Complex dc_match = team.sum(
      n, [&](int m) { return conj(get_dc_gain(m) - dc_gain) * (segments.means[m] - mean); });
  const float dc_variance = frame.dc_variance * frame.gain * frame.gain + 1e-12F;
  const float dc_precision = dc_energy + segments.mean_variance / dc_variance + 1e-12F;
  const Complex dc_error = dc_match * (1 / dc_precision);
  const float scatter = team.sum(n, [&](int m) {
    return norm(segments.means[m] - mean - (get_dc_gain(m) - dc_gain) * dc_error);
  });
  const float variance =
      (scatter + kPriorSegments * segments.mean_variance) / (count - 1 + kPriorSegments);
  const Complex image_gain =
      team.sum(n, [&](int m) { return segments.corrections[m] * segments.corrections[m]; });
  const auto write = [](float(&parts)[2], Complex value) {
    parts[0] = value.re;
    parts[1] = value.im;
  };
  team.run_once([&] {
    write(out.leakage, mean - dc_gain * dc_error);
    out.leakage_variance = variance * (1 / count + norm(dc_gain) / dc_precision);
    write(out.receiver_image_gain, image_gain * segments.squared_rotation_mean * (1 / count));
    out.symbol_count = static_cast<float>(frame.symbol_count);
  });
}

/// Moves the delay origin of bin `bin` of a planar spectrum to the strongest path, and stores it.
RF_HD_INLINE void store_bin(const PayloadFrame& frame, int bin, Complex value,
                            float (&spectrum)[2][PayloadStatistics::kBins]) {
  const auto subcarrier = static_cast<float>(bin - PayloadStatistics::kCenterBin);
  const Complex shifted = value * make_phasor(frame.delay * subcarrier / 64);
  spectrum[0][bin] = shifted.re;
  spectrum[1][bin] = shifted.im;
}

}  // namespace rfprint::payload
