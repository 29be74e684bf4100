#include "dsp/simulator/impairments.hpp"

#include <algorithm>
#include <utility>

#include "kernels/base/simd_dispatch.hpp"

namespace rfprint {
namespace {

// Day-to-day standard deviations, which also scale the warm-up drift.
constexpr float kGainDriftDb = 0.01F;
constexpr float kPhaseDriftDeg = 0.05F;
constexpr float kLeakageDriftDb = 0.3F;
constexpr float kLeakageDriftTurns = 3.0F / 360;
constexpr float kBackOffDriftDb = 0.1F;

/// Draws parameters as a persistent value plus a daily drift. Each parameter consumes one variate
/// from each of the two random streams.
class DriftingSampler {
 public:
  DriftingSampler(Random persistent, Random daily) : persistent_(persistent), daily_(daily) {}

  float draw_normal(float sigma, float drift) {
    return sigma * persistent_.next_normal() + drift * daily_.next_normal();
  }
  float draw_uniform(float low, float high, float drift) {
    return persistent_.next_uniform(low, high) + drift * daily_.next_normal();
  }
  Complex draw_leakage(float low_db, float high_db) {
    const float level = db_to_amplitude(draw_uniform(low_db, high_db, kLeakageDriftDb));
    return make_phasor(draw_uniform(0, 1, kLeakageDriftTurns)) * level;
  }

 private:
  Random persistent_;
  Random daily_;
};

}  // namespace

void Mixer::apply(std::span<Complex> samples) const {
  const float gain = db_to_amplitude(gain_db / 2);
  const Complex i_axis = make_phasor(phase_deg / 720) * gain;
  const Complex q_axis = make_phasor(0.25F - phase_deg / 720) * (1 / gain);
  run_vectorized([=, offset = leakage] {
    for (Complex& x : samples) store(x, i_axis * x.re + q_axis * x.im + offset);
  });
}

void TransmitChain::apply(std::span<Complex> samples, double rate_hz, float rate_mbps,
                          ProcessingMode mode) const {
  mixer.apply(samples);
  // Transmitters send higher-order constellations at lower power: 3 dB lower at 54 Mb/s than at 6.
  apply_rapp_compression(samples, back_off_db + (rate_mbps - 6) / 16, smoothness, mode);
  const float decay = std::exp(-2.2F / (ramp_us * static_cast<float>(rate_hz / 1e6)));
  float residual = 1;
  for (size_t n = 0; n < samples.size() && residual > 1e-9F; ++n) {
    samples[n] = samples[n] * (1 - residual);
    residual *= decay;
  }
}

Transmitter Transmitter::draw(uint64_t seed, int index, int chain_count, int day) {
  DriftingSampler sampler({seed, RandomStream::kTransmitter, index},
                          {seed, RandomStream::kDrift, 0, index, day});
  const auto to_byte = [](uint64_t bits) { return static_cast<uint8_t>(bits); };
  Transmitter transmitter{.mac = {0x02, to_byte(seed >> 16), to_byte(seed >> 8), to_byte(seed),
                                  to_byte((index + 1) >> 8), to_byte(index + 1)},
                          .clock_ppm = std::clamp(sampler.draw_normal(4, 0.5F), -20.0F, 20.0F),
                          .phase_noise_deg = sampler.draw_uniform(0.3F, 1.5F, 0),
                          .chains = {}};
  for (int chain_index = 0; chain_index < chain_count; ++chain_index) {
    transmitter.chains.push_back(
        {.mixer = {sampler.draw_normal(0.15F, kGainDriftDb),
                   sampler.draw_normal(0.75F, kPhaseDriftDeg), sampler.draw_leakage(-45, -30)},
         .smoothness = sampler.draw_uniform(2, 3, 0),
         .back_off_db = sampler.draw_uniform(6, 9, kBackOffDriftDb),
         .ramp_us = sampler.draw_uniform(0.2F, 2, 0.01F)});
  }
  return transmitter;
}

ReceiverHardware ReceiverHardware::draw(uint64_t seed, int index, int day) {
  DriftingSampler sampler({seed, RandomStream::kReceiver, index},
                          {seed, RandomStream::kDrift, 1, index, day});
  return {.clock_ppm = sampler.draw_normal(1, 0.1F),
          .phase_noise_deg = sampler.draw_uniform(0.2F, 0.5F, 0),
          .droop_db = sampler.draw_uniform(0.5F, 3, 0),
          .mixer = {sampler.draw_normal(0.05F, 0.005F), sampler.draw_normal(0.25F, 0.025F),
                    sampler.draw_leakage(-45, -30)}};
}

WarmUpDrift::WarmUpDrift(uint64_t seed, int index, int chain_count) {
  Random random(seed, RandomStream::kDrift, 2, index);
  const auto draw_sign = [&] { return random.next_index(2) == 0 ? -1.0F : 1.0F; };
  clock_ppm_ = random.next_uniform(1, 3);
  clock_ppm_ *= draw_sign();
  for (int i = 0; i < chain_count; ++i)
    chains_.push_back({draw_sign(), draw_sign(), draw_sign(), draw_sign(), draw_sign()});
}

void WarmUpDrift::apply(Transmitter& transmitter, float fraction) const {
  transmitter.clock_ppm += fraction * clock_ppm_;
  const float sigmas = 2 * fraction;
  for (size_t i = 0; i < chains_.size(); ++i) {
    const ChainSigns& signs = chains_[i];
    TransmitChain& chain = transmitter.chains[i];
    chain.mixer.gain_db += sigmas * signs.gain * kGainDriftDb;
    chain.mixer.phase_deg += sigmas * signs.phase * kPhaseDriftDeg;
    chain.mixer.leakage = chain.mixer.leakage *
                          make_phasor(sigmas * signs.leakage_phase * kLeakageDriftTurns) *
                          db_to_amplitude(sigmas * signs.leakage_level * kLeakageDriftDb);
    chain.back_off_db += sigmas * signs.back_off * kBackOffDriftDb;
  }
}

Oscillator::Oscillator(double offset_hz, float phase_noise_deg, Random& random)
    : offset_hz_(offset_hz),
      noise_rms_(phase_noise_deg / 360),
      initial_noise_(noise_rms_ * random.next_normal()),
      initial_phase_(random.next_uniform()) {}

Complex Oscillator::get_carrier(double seconds) const {
  const double phase = initial_phase_ + offset_hz_ * seconds;
  return make_phasor(static_cast<float>(phase - std::trunc(phase)));
}

void Oscillator::apply(std::span<Complex> samples, double rate_hz, Random& random) const {
  constexpr double kLoopBandwidthHz = 250e3;  // The pole of 802.11n's phase noise model.
  const auto pole = static_cast<float>(std::exp(-kTwoPi * kLoopBandwidthHz / rate_hz));
  const float innovation_rms = noise_rms_ * std::sqrt(1 - pole * pole);
  float noise = initial_noise_;
  const double phase = initial_phase_;
  std::vector<float> angles(samples.size());
  run_vectorized([&] {
    Random local_random = random;
    for (float& angle : angles) angle = innovation_rms * local_random.next_normal();
    random = local_random;
    const double turns_per_sample = offset_hz_ / rate_hz;
    for (int n = 0; n < std::ssize(angles); ++n) {
      const double carrier = phase + n * turns_per_sample;
      const float step =
          std::exchange(angles[n], static_cast<float>(carrier - static_cast<int>(carrier)) + noise);
      noise = pole * noise + step;
    }
    for (size_t n = 0; n < samples.size(); ++n)
      store(samples[n], load(samples[n]) * make_phasor(angles[n]));
  });
}

void apply_rapp_compression(std::span<Complex> samples, float saturation_db, float smoothness,
                            ProcessingMode mode) {
  const float drive = db_to_amplitude(-2 * saturation_db);
  // The gain is (1 + u^p)^(-1 / 2p), where u is the power relative to saturation.
  const auto compute_relative_power = [=](Complex x) { return norm(x) * drive + 1e-9F; };
  const auto compute_excess_db = [=](float u) { return smoothness * to_decibels(u); };
  const auto compute_gain_db = [=](float excess) {
    return -0.5F / smoothness * to_decibels(1 + excess);
  };
  if (mode == ProcessingMode::kPerSample) {
    run_vectorized([=] {
      for (Complex& x : samples) {
        const float excess = from_decibels(compute_excess_db(compute_relative_power(load(x))));
        store(x, load(x) * from_decibels(compute_gain_db(excess)));
      }
    });
    return;
  }
  // One pass per step keeps each dependency chain short enough to pipeline.
  run_vectorized([=] {
    constexpr size_t kBlockSize = 512;
    std::array<float, kBlockSize> values;
    for (size_t first = 0; first < samples.size(); first += kBlockSize) {
      Complex* block = &samples[first];
      const size_t count = min_value(kBlockSize, samples.size() - first);
      const auto apply_step = [&](auto step) {
        for (size_t n = 0; n < count; ++n) values[n] = step(values[n]);
      };
      for (size_t n = 0; n < count; ++n) values[n] = compute_relative_power(load(block[n]));
      if (smoothness == 2) {
        apply_step([](float u) { return 1 / std::sqrt(std::sqrt(1 + u * u)); });
      } else {
        const auto to_power = [](float level_db) { return from_decibels(level_db); };
        apply_step(compute_excess_db);
        apply_step(to_power);
        apply_step(compute_gain_db);
        apply_step(to_power);
      }
      for (size_t n = 0; n < count; ++n) store(block[n], load(block[n]) * values[n]);
    }
  });
}

void scale_samples(std::span<Complex> samples, float gain) {
  for (Complex& x : samples) store(x, load(x) * gain);
}

void add_noise(std::span<Complex> samples, float rms, Random& random) {
  run_vectorized([&] {
    Random local_random = random;
    for (Complex& x : samples) store(x, load(x) + local_random.next_complex_normal() * rms);
    random = local_random;
  });
}

}  // namespace rfprint
