// Hardware impairments of simulated transmitters and receivers. docs/simulator.md lists their
// distributions. Changing one changes every accuracy that was measured on simulated data.
#pragma once

#include <span>
#include <vector>

#include "dsp/wifi/mac.hpp"
#include "kernels/base/random.hpp"

namespace rfprint {

/// How the amplifier and the channel are computed. kPerBlock uses FFT convolution, and is several
/// times as fast on long frames. The two differ only in rounding.
enum class ProcessingMode : uint8_t { kPerSample, kPerBlock };

/// A quadrature mixer's I/Q imbalance and LO leakage.
struct Mixer {
  float gain_db;    ///< Gain of I relative to Q.
  float phase_deg;  ///< Deviation from quadrature.
  Complex leakage;  ///< Amplitude relative to a signal of unit power.

  void apply(std::span<Complex> samples) const;
};

/// The mixer and power amplifier that drive one antenna.
struct TransmitChain {
  Mixer mixer;
  float smoothness;   ///< The exponent p of the Rapp model.
  float back_off_db;  ///< Back-off from saturation at 6 Mb/s.
  float ramp_us;      ///< The amplifier's rise time, from 10% to 90%.

  /// Mixes and amplifies a waveform of unit power. The amplifier turns on at its first sample.
  void apply(std::span<Complex> samples, double rate_hz, float rate_mbps,
             ProcessingMode mode = ProcessingMode::kPerSample) const;
};

struct Transmitter {
  /// Returns transmitter `index` of the same-model population that `seed` determines, with the
  /// drift of `day`.
  static Transmitter draw(uint64_t seed, int index, int chain_count, int day);

  MacAddress mac;
  float clock_ppm;  ///< The crystal's error, for both the carrier and the sample clock.
  float phase_noise_deg;
  std::vector<TransmitChain> chains;
};

struct ReceiverHardware {
  /// Returns receiver `index` of the population that `seed` determines, with the drift of `day`.
  static ReceiverHardware draw(uint64_t seed, int index, int day);

  float clock_ppm;
  float phase_noise_deg;
  float droop_db;  ///< The filter's loss at the outermost subcarriers.
  Mixer mixer;
};

/// A transmitter's deviation from its steady state immediately after power-on.
class WarmUpDrift {
 public:
  /// The deviation is a property of transmitter `index`, and is the same at every power-on.
  WarmUpDrift(uint64_t seed, int index, int chain_count);

  /// Adds `fraction` of the deviation to `transmitter`.
  void apply(Transmitter& transmitter, float fraction) const;

 private:
  /// The direction of each parameter's deviation: +1 or -1.
  struct ChainSigns {
    float gain;
    float phase;
    float leakage_level;
    float leakage_phase;
    float back_off;
  };

  float clock_ppm_;
  std::vector<ChainSigns> chains_;
};

/// A carrier with a frequency offset, a random initial phase and phase noise.
class Oscillator {
 public:
  Oscillator(double offset_hz, float phase_noise_deg, Random& random);

  /// Returns the carrier, without phase noise, `seconds` after the first sample.
  Complex get_carrier(double seconds) const;
  /// Multiplies `samples` by the carrier, with phase noise from `random`.
  void apply(std::span<Complex> samples, double rate_hz, Random& random) const;

 private:
  double offset_hz_;
  // These three are in turns.
  float noise_rms_;
  float initial_noise_;
  double initial_phase_;
};

/// Applies the Rapp amplifier model with unit small-signal gain. It saturates at `saturation_db`
/// above unit power.
void apply_rapp_compression(std::span<Complex> samples, float saturation_db, float smoothness,
                            ProcessingMode mode);

void scale_samples(std::span<Complex> samples, float gain);

/// Limits I and Q to [-`limit`, `limit`].
inline Complex clip_sample(Complex sample, float limit) {
  return {min_value(max_value(sample.re, -limit), limit),
          min_value(max_value(sample.im, -limit), limit)};
}

void add_noise(std::span<Complex> samples, float rms, Random& random);

inline float db_to_amplitude(float db) { return std::pow(10.0F, db / 20); }

}  // namespace rfprint
