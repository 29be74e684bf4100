#include "dsp/simulator/simulator.hpp"

#include <algorithm>

#include "dsp/resampler.hpp"
#include "kernels/base/parallel.hpp"

namespace rfprint {
namespace {

/// Each option has its own random stream per burst, so enabling it changes no other option's draws.
enum class BurstStream : uint8_t { kFormat, kAgc, kCollision, kIdle };

constexpr int kFramesPerAddress = 10;  ///< For Scenario::rotating_devices.

/// Returns a random unicast, locally administered address.
MacAddress draw_local_address(Random random) {
  MacAddress address{};
  for (uint8_t& byte : address) byte = static_cast<uint8_t>(random.next_index(256));
  address[0] = (address[0] & 0xFC) | 0x02;
  return address;
}

/// Compresses `samples`, then limits I and Q each to the saturation level over sqrt(2). The carrier
/// has not yet been applied to `samples`, so the limiter applies it, from time `start_seconds`, and
/// removes it again.
void apply_front_end(std::span<Complex> samples, float saturation_db, const Oscillator& oscillator,
                     double start_seconds, double sample_seconds) {
  constexpr float kSmoothness = 2;
  apply_rapp_compression(samples, saturation_db, kSmoothness, ProcessingMode::kPerBlock);
  const float limit = db_to_amplitude(saturation_db) * std::sqrt(0.5F);
  for (size_t n = 0; n < samples.size(); ++n) {
    if (norm(samples[n]) <= limit * limit) continue;
    const Complex carrier =
        oscillator.get_carrier(start_seconds + static_cast<double>(n) * sample_seconds);
    samples[n] = clip_sample(samples[n] * carrier, limit) * conj(carrier);
  }
}

}  // namespace

/// A frame at the receiver's antenna, sampled on the transmitter's clock, without the CFO.
struct Simulator::Emission {
  Transmission frame;
  Transmitter hardware;
  std::vector<ActiveChain> chains;
  std::vector<Complex> samples;
  double clock_error;  ///< Fractional error relative to the receiver's clock.

  double get_rate_hz() const { return frame.subchannel_count * kOversampledRateHz; }
  int get_preamble_index() const { return frame.subchannel_count * (kTurnOnLead + kResponseLead); }
  /// Returns the number of samples per output sample at `rate_hz` on the receiver's clock.
  double get_step(double rate_hz) const { return get_rate_hz() / rate_hz * (1 + clock_error); }
  double compute_power_per_subchannel() const {
    double energy = 0;
    for (const Complex sample : samples) energy += norm(sample);
    return energy / static_cast<double>(samples.size()) / frame.subchannel_count;
  }
};

Simulator::Simulator(const Scenario& scenario, int location)
    : scenario_(scenario),
      location_(location),
      offsets_hz_(get_scenario_offsets_hz(scenario)),
      receiver_(ReceiverHardware::draw(scenario.seed, scenario.receiver, scenario.day)) {
  validate_scenario(scenario);
  const TgnModel model = TgnModel::from_letter(scenario.tgn_model, scenario.line_of_sight);
  for (int index = 0; index < scenario.devices; ++index)
    transmitters_.emplace_back(scenario, model, receiver_.droop_db, location, index);
}

std::vector<Burst> Simulator::simulate_bursts(int64_t first, int count) const {
  std::vector<Burst> results(count);
  parallel_for(count, [&](int i) { results[i] = simulate_burst(first + i); });
  return results;
}

Simulator::Emission Simulator::emit_frame(int transmitter_index, int sequence, Random& random,
                                          Random& format_random) const {
  const SimulatedTransmitter& source = transmitters_[transmitter_index];
  // An impostor uses the MAC address and clock offset of the transmitter that it impersonates.
  const int genuine_count = scenario_.devices - scenario_.impostors;
  const Transmitter claimed =
      transmitters_[transmitter_index < genuine_count ? transmitter_index
                                                      : transmitter_index - genuine_count]
          .get_hardware(sequence);
  const int address_period = sequence / kFramesPerAddress;
  const MacAddress address =
      transmitter_index < scenario_.rotating_devices && address_period > 0
          ? draw_local_address({scenario_.seed, RandomStream::kTransmitter, transmitter_index,
                                location_, scenario_.day, address_period})
          : claimed.mac;
  Emission emission{.frame = compose_frame(scenario_, address, sequence,
                                           source.get_subchannel_count(), random, format_random),
                    .hardware = source.get_hardware(sequence),
                    .chains = source.select_chains(sequence, format_random),
                    .samples = {},
                    .clock_error = 1e-6 * (claimed.clock_ppm + 0.02 * random.next_normal() -
                                           receiver_.clock_ppm)};
  emission.samples = source.radiate_frame(emission.frame, emission.hardware, emission.chains);
  return emission;
}

/// Adds a frame of a transmitter other than `transmitter_index` to `emission`, resampled to the
/// clock of `emission`.
Collision Simulator::add_collision(Emission& emission, int transmitter_index, int sequence,
                                   Random& random) const {
  const Collision collision{
      .transmitter_index =
          (transmitter_index + 1 + random.next_index(scenario_.devices - 1)) % scenario_.devices,
      .relative_power_db = random.next_uniform(-20, 0),
      .seconds = random.next_uniform() * (emission.frame.sample_count / ofdm::kSampleRateHz)};
  Emission interferer = emit_frame(collision.transmitter_index, sequence, random, random);
  const double rate_hz = emission.get_rate_hz();
  const double step = interferer.get_step(rate_hz) / (1 + emission.clock_error);
  const double delay = collision.seconds * rate_hz;
  const auto first_index = static_cast<size_t>(delay);
  std::vector<Complex> resampled(
      static_cast<size_t>(static_cast<double>(interferer.samples.size()) / step));
  Resampler::get_cached(interferer.get_rate_hz(), rate_hz)
      .resample(interferer.samples, 0, {(std::floor(delay) - delay) * step, step}, 0, resampled);
  Oscillator((interferer.clock_error - emission.clock_error) *
                 (scenario_.carrier_hz + get_offset_hz(transmitter_index)),
             interferer.hardware.phase_noise_deg, random)
      .apply(resampled, rate_hz, random);
  const float gain = db_to_amplitude(collision.relative_power_db) *
                     static_cast<float>(std::sqrt(emission.compute_power_per_subchannel() /
                                                  interferer.compute_power_per_subchannel()));
  emission.samples.resize(std::max(emission.samples.size(), first_index + resampled.size()));
  for (size_t n = 0; n < resampled.size(); ++n)
    emission.samples[first_index + n] += resampled[n] * gain;
  return collision;
}

/// Returns `emission` at the output rate, after `idle_samples` zeros and times the carrier.
std::vector<Complex> Simulator::downconvert(const Emission& emission, const Oscillator& oscillator,
                                            double idle_samples, Random& random) const {
  // An off-center frame is shifted at twice the rate. The receiver's filter then removes what lies
  // outside the capture, which would otherwise wrap around.
  const int oversampling = offsets_hz_.empty() ? 1 : 2;
  const double rate_hz = oversampling * scenario_.rate_hz;
  const double step = emission.get_step(rate_hz);
  const double lead_samples = oversampling * idle_samples;
  constexpr int kFilterTailSamples = 32;
  std::vector<Complex> samples(
      static_cast<size_t>(lead_samples + static_cast<double>(emission.samples.size()) / step) +
      extent(oversampling, kFilterTailSamples));
  Resampler::get_cached(emission.get_rate_hz(), rate_hz)
      .resample(emission.samples, 0, {-lead_samples * step, step}, 0, samples);
  oscillator.apply(samples, rate_hz, random);
  if (oversampling == 1) return samples;
  std::vector<Complex> filtered(samples.size() / oversampling);
  Resampler::get_cached(rate_hz, scenario_.rate_hz)
      .resample(samples, 0, {0, static_cast<double>(oversampling)}, 0, filtered);
  return filtered;
}

void Simulator::digitize_samples(std::span<Complex> samples, size_t agc_sample_count,
                                 float agc_gain, Random& random) const {
  const float noise = db_to_amplitude(-scenario_.snr_db) *
                      static_cast<float>(std::sqrt(scenario_.rate_hz / ofdm::kSampleRateHz));
  add_noise(samples.first(agc_sample_count), noise * agc_gain, random);
  add_noise(samples.subspan(agc_sample_count), noise, random);
  receiver_.mixer.apply(samples);
  // The gain normalizes the total power of signal and noise.
  const float signal_power = std::pow(10.0F, scenario_.first_channel_gain_db / 10) +
                             static_cast<float>(std::max<size_t>(offsets_hz_.size(), 1) - 1);
  const float gain =
      db_to_amplitude(-scenario_.headroom_db) / std::sqrt(signal_power + noise * noise);
  for (Complex& x : samples) store(x, clip_sample(load(x) * gain, 1));
}

Burst Simulator::simulate_burst(int64_t index) const {
  const auto make_stream = [&](auto... stream) {
    return Random(scenario_.seed, RandomStream::kFrame, location_, scenario_.day,
                  scenario_.receiver, scenario_.placement, index, stream...);
  };
  const auto transmitter_index = static_cast<int>(index % scenario_.devices);
  const auto sequence = static_cast<int>(index / scenario_.devices);
  Random random = make_stream();
  Random format_random = make_stream(BurstStream::kFormat);
  Emission emission = emit_frame(transmitter_index, sequence, random, format_random);
  Transmission& frame = emission.frame;

  std::optional<Collision> collision;
  Random collision_random = make_stream(BurstStream::kCollision);
  if (scenario_.devices > 1 && collision_random.next_uniform() < scenario_.collision_fraction)
    collision = add_collision(emission, transmitter_index, sequence, collision_random);

  const double step = emission.get_step(scenario_.rate_hz);
  // The fractional part of `idle_samples` is the sub-sample timing offset.
  const double idle_samples = random.next_uniform(16e-6F, 32e-6F) * scenario_.rate_hz;
  const double offset_hz = get_offset_hz(transmitter_index);
  const double cfo_hz = emission.clock_error * (scenario_.carrier_hz + offset_hz);
  const Oscillator oscillator(
      offset_hz + cfo_hz, std::hypot(emission.hardware.phase_noise_deg, receiver_.phase_noise_deg),
      random);

  std::optional<AgcStep> agc_step;
  size_t agc_sample_count = 0;
  float agc_gain = 1;
  if (Random agc_random = make_stream(BurstStream::kAgc);
      agc_random.next_uniform() < scenario_.agc_fraction) {
    agc_step = {agc_random.next_uniform(10, 20), agc_random.next_uniform(1e-6F, 6e-6F)};
    agc_gain = db_to_amplitude(agc_step->excess_gain_db);
    const double end = emission.get_preamble_index() + agc_step->seconds * emission.get_rate_hz();
    scale_samples(std::span(emission.samples).first(static_cast<size_t>(end)), agc_gain);
    agc_sample_count = static_cast<size_t>(idle_samples + end / step);
  }
  if (scenario_.saturation_db > 0) {
    apply_front_end(emission.samples, scenario_.saturation_db, oscillator,
                    idle_samples / scenario_.rate_hz, 1 / (step * scenario_.rate_hz));
  }

  std::vector<Complex> samples = downconvert(emission, oscillator, idle_samples, random);
  size_t gap_samples = 0;
  if (scenario_.frames_per_second > 0) {
    const double mean_gap = std::max(
        scenario_.rate_hz / scenario_.frames_per_second - static_cast<double>(samples.size()), 0.0);
    gap_samples =
        static_cast<size_t>(make_stream(BurstStream::kIdle).next_uniform(0, 2) * mean_gap);
    samples.insert(samples.begin(), gap_samples, Complex{});
    if (agc_step) agc_sample_count += gap_samples;
  }
  const bool is_first_channel = offsets_hz_.empty() || transmitter_index % offsets_hz_.size() == 0;
  const float gain_db = is_first_channel ? scenario_.first_channel_gain_db : 0;
  if (gain_db != 0) scale_samples(samples, db_to_amplitude(gain_db));
  if (offsets_hz_.empty()) digitize_samples(samples, agc_sample_count, agc_gain, random);

  return {
      .samples = std::move(samples),
      .transmitter_index = transmitter_index,
      .mac = emission.hardware.mac,
      .start =
          static_cast<double>(gap_samples) + idle_samples + emission.get_preamble_index() / step,
      .duration = frame.sample_count * ofdm::kOversampling * frame.subchannel_count / step,
      .cfo_hz = static_cast<float>(cfo_hz),
      .rate_mbps = frame.phy == Phy::kHt || frame.phy == Phy::kVht ? 6 : frame.rate_mbps,
      .psdu = std::move(frame.psdu),
      .phy = frame.phy,
      .bandwidth_mhz = 20 * frame.subchannel_count,
      .oscillator_offset_hz = transmitters_[transmitter_index].get_oscillator_offset_hz(frame),
      .snr_db = scenario_.snr_db + gain_db + transmitters_[transmitter_index].get_snr_offset_db(),
      .chains = std::move(emission.chains),
      .agc_step = agc_step,
      .collision = collision};
}

}  // namespace rfprint
