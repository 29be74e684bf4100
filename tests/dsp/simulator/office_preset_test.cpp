// Measures the effect of each option of the office preset in the simulated samples.
#include <set>

#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

/// A flat channel with negligible noise.
constexpr Scenario kFlatChannelScenario{
    .devices = 4, .tgn_model = 'A', .snr_db = 80, .rate_mbps = 6};

double to_db(double power) { return 10 * std::log10(power); }

std::vector<Burst> simulate_bursts(const Scenario& scenario, int count, int64_t first = 0,
                                   int location = 0) {
  return Simulator(scenario, location).simulate_bursts(first, count);
}

/// Returns `count` samples from `offset` samples after the start of the preamble.
std::span<const Complex> get_samples(const Burst& burst, double offset, double count) {
  return std::span(burst.samples)
      .subspan(static_cast<size_t>(burst.start + offset), static_cast<size_t>(count));
}

double measure_power_db(std::span<const Complex> samples) {
  double energy = 0;
  for (const Complex sample : samples) energy += norm(sample);
  return to_db(energy / static_cast<double>(samples.size()));
}

double measure_frame_power_db(const Burst& burst) {
  return measure_power_db(get_samples(burst, 0, burst.duration));
}

std::vector<Complex> subtract(std::span<const Complex> a, std::span<const Complex> b) {
  std::vector<Complex> difference(std::min(a.size(), b.size()));
  for (size_t n = 0; n < difference.size(); ++n) difference[n] = a[n] - b[n];
  return difference;
}

/// Returns the complex amplitude at `frequency`, in cycles per sample.
Complex measure_tone(std::span<const Complex> samples, double frequency) {
  Complex sum{};
  for (size_t n = 0; n < samples.size(); ++n)
    sum += samples[n] *
           make_phasor(static_cast<float>(-std::fmod(frequency * static_cast<double>(n), 1)));
  return sum * (1 / static_cast<float>(samples.size()));
}

/// Returns the frequency response at subcarrier `k` of the subchannel `subchannel_offset` * 20 MHz
/// from the center, from the L-LTF, with the carrier's phase but without the timing offset.
Complex measure_channel(const Burst& burst, int k, int oversampling = 1,
                        int subchannel_offset = 0) {
  const double first = std::floor(burst.start) + 184 * oversampling;
  const double frequency = (k + 64.0 * subchannel_offset) / (64 * oversampling);
  const Complex tone =
      measure_tone(std::span(burst.samples).subspan(static_cast<size_t>(first), 128 * oversampling),
                   frequency + burst.cfo_hz / (20e6 * oversampling));
  const double delay = burst.start + 192 * oversampling - first;
  return tone * make_phasor(static_cast<float>(frequency * delay)) *
         ofdm::get_l_ltf()[ofdm::get_fft_bin(k)].re;
}

/// Returns the power of the impulse response at `cyclic_shift` * 50 ns before the first chain's
/// path.
double measure_path_power(const Burst& burst, int cyclic_shift) {
  Complex sum{};
  for (const int k : ofdm::kSubcarriers) {
    const float taper = 1 + 0.6F * make_phasor(static_cast<float>(k) / 54).re;
    sum +=
        measure_channel(burst, k) * make_phasor(static_cast<float>(-k * cyclic_shift) / 64) * taper;
  }
  return norm(sum);
}

/// Returns the mean absolute difference in dB between two bursts' frequency responses.
double measure_channel_distance_db(const Burst& a, const Burst& b) {
  double total = 0;
  for (const int k : ofdm::kSubcarriers)
    total += std::abs(to_db(norm(measure_channel(a, k)) / norm(measure_channel(b, k))));
  return total / ofdm::kSubcarrierCount;
}

double compute_rms(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return std::sqrt(sum / static_cast<double>(values.size()));
}

template <class Predicate>
double compute_fraction(const std::vector<Burst>& bursts, Predicate predicate) {
  return static_cast<double>(std::ranges::count_if(bursts, predicate)) /
         static_cast<double>(bursts.size());
}

TEST(OfficeChains, ImpulseResponseShowsCyclicShifts) {
  for (const int chain_count : {1, 2, 3}) {
    Scenario scenario = kFlatChannelScenario;
    scenario.devices = 1;
    scenario.chain_count = chain_count;
    std::array<double, 5> profile{};
    for (int location = 0; location < 30; ++location) {
      const Burst burst = simulate_bursts(scenario, 1, 0, location)[0];
      for (const int cyclic_shift : {0, 2, 4})
        profile[cyclic_shift] += measure_path_power(burst, cyclic_shift);
    }
    for (const int cyclic_shift : {2, 4}) {
      const double level_db = to_db(profile[cyclic_shift] / profile[0]);
      if (chain_count == 3 || (chain_count == 2 && cyclic_shift == 4)) {
        EXPECT_NEAR(level_db, 0, 1) << chain_count << " chains, cyclic shift " << cyclic_shift;
      } else {
        EXPECT_LT(level_db, -10) << chain_count << " chains, cyclic shift " << cyclic_shift;
      }
    }
  }
}

TEST(OfficeChains, PowersDifferByTheChainSpread) {
  Scenario scenario = kFlatChannelScenario;
  scenario.devices = 600;
  scenario.chain_count = 2;
  scenario.chain_spread_db = 2;
  std::vector<double> ratios_db;
  for (const Burst& burst : simulate_bursts(scenario, 600))
    ratios_db.push_back(to_db(measure_path_power(burst, 4) / measure_path_power(burst, 0)));
  EXPECT_NEAR(compute_rms(ratios_db), 2 * std::sqrt(2), 0.3);
}

TEST(OfficeSwitching, DiversitySwitchAlternatesBetweenTwoChannels) {
  const std::vector<Burst> bursts =
      simulate_bursts({.devices = 1, .snr_db = 60, .rate_mbps = 54, .switching_fraction = 1}, 40);
  int change_count = 0;
  for (size_t i = 1; i < bursts.size(); ++i) {
    const bool has_changed = measure_channel_distance_db(bursts[i - 1], bursts[i]) > 0.7;
    EXPECT_EQ(has_changed, bursts[i - 1].chains != bursts[i].chains);
    EXPECT_EQ(bursts[i].chains[0].chain_index, 0);
    change_count += has_changed;
  }
  EXPECT_GE(change_count, 4);
  EXPECT_LE(change_count, 20);
}

TEST(OfficeSwitching, MultiChainTransmitterUsesOneChainForOneFifthOfFrames) {
  Scenario scenario = kFlatChannelScenario;
  scenario.chain_count = 2;
  scenario.switching_fraction = 1;
  const std::vector<Burst> bursts = simulate_bursts(scenario, 300);
  std::set<int> single_chains;
  for (const Burst& burst : bursts) {
    const bool has_one_path = measure_path_power(burst, 4) < 0.1 * measure_path_power(burst, 0);
    ASSERT_EQ(has_one_path, burst.chains.size() == 1);
    if (has_one_path) single_chains.insert(burst.chains[0].chain_index);
  }
  EXPECT_NEAR(compute_fraction(bursts, [](const Burst& b) { return b.chains.size() == 1; }), 0.2,
              0.06);
  EXPECT_EQ(single_chains.size(), 2U);
}

TEST(OfficeTraffic, HtFramesDecodeAtEveryMcsAndChainCount) {
  for (int mcs = 0; mcs < 8; ++mcs) {
    const BurstCapture capture({.devices = 3,
                                .tgn_model = 'B',
                                .snr_db = 40,
                                .rate_mbps = static_cast<float>(ofdm::get_legacy_rates()[mcs].mbps),
                                .body_bytes = 200,
                                .chain_count = 1 + (mcs + 2) % 3,
                                .ht_fraction = 1},
                               3);
    const std::vector<Frame> frames = receive_frames(capture.samples);
    ASSERT_EQ(frames.size(), 3U);
    for (size_t i = 0; i < frames.size(); ++i) {
      EXPECT_EQ(frames[i].phy, Phy::kHt);
      EXPECT_TRUE(frames[i].psdu == capture.bursts[i].psdu) << "MCS " << mcs;
      EXPECT_EQ(frames[i].ht_mcs, mcs);
      EXPECT_FALSE(frames[i].short_guard_interval);
      EXPECT_EQ(frames[i].bandwidth_mhz, 20);
      EXPECT_EQ(frames[i].stream_count, 1);
      EXPECT_NEAR(frames[i].seconds * 20e6, capture.bursts[i].duration, 1);
      EXPECT_NEAR(frames[i].seconds * 1e6, 36 + 4 * ofdm::get_ht_rates()[mcs].count_symbols(228),
                  1e-3);
    }
  }
}

TEST(OfficeSnr, IsNormalOverDevicesAndTruncatedAtTwoSigma) {
  Scenario scenario = kFlatChannelScenario;
  scenario.devices = 300;
  const std::vector<Burst> nominal = simulate_bursts(scenario, 300);
  scenario.snr_spread_db = 4;
  const std::vector<Burst> bursts = simulate_bursts(scenario, 300);
  std::vector<double> offsets_db;
  for (size_t i = 0; i < bursts.size(); ++i) {
    offsets_db.push_back(measure_frame_power_db(bursts[i]) - measure_frame_power_db(nominal[i]));
    EXPECT_NEAR(offsets_db.back(), bursts[i].snr_db - scenario.snr_db, 0.1);
    EXPECT_LT(std::abs(offsets_db.back()), 8.1);
  }
  EXPECT_NEAR(compute_rms(offsets_db), 4 * 0.88, 0.35);
  EXPECT_NE(simulate_bursts(scenario, 1, 0, 1)[0].snr_db, bursts[0].snr_db);
}

Scenario make_wide_scenario(float duplicate_fraction) {
  Scenario scenario = kFlatChannelScenario;
  scenario.devices = 24;
  scenario.wideband_fraction = scenario.wide_frame_fraction = 1;
  scenario.duplicate_fraction = duplicate_fraction;
  return scenario;
}

TEST(OfficeWideFrames, DuplicatesDecodeWithTheirPowerSplitAmongSubchannels) {
  Scenario scenario = make_wide_scenario(1);
  const BurstCapture capture(scenario, 24);
  scenario.wideband_fraction = 0;
  const std::vector<Burst> narrow = simulate_bursts(scenario, 24);
  const std::vector<Burst> wide = simulate_bursts(make_wide_scenario(1), 24);
  const std::vector<Frame> frames = receive_frames(capture.samples);
  ASSERT_EQ(frames.size(), 24U);
  for (size_t i = 0; i < frames.size(); ++i) {
    EXPECT_TRUE(frames[i].phy == Phy::kOfdm && frames[i].psdu == wide[i].psdu);
    EXPECT_NEAR(frames[i].sample, capture.bursts[i].start, 1);
    EXPECT_NEAR(frames[i].cfo_hz, narrow[i].cfo_hz, 3000);
    EXPECT_NEAR(measure_frame_power_db(narrow[i]) - measure_frame_power_db(wide[i]),
                to_db(wide[i].bandwidth_mhz / 20.0), 1);
  }
}

TEST(OfficeWideFrames, HtAndVhtSignalFieldsEncodeBandwidth) {
  const BurstCapture capture(make_wide_scenario(0), 24);
  const std::vector<Frame> frames = receive_frames(capture.samples);
  ASSERT_EQ(frames.size(), 24U);
  for (size_t i = 0; i < frames.size(); ++i) {
    const Burst& burst = capture.bursts[i];
    EXPECT_EQ(frames[i].phy, burst.bandwidth_mhz == 40 ? Phy::kHt : Phy::kVht);
    EXPECT_EQ(frames[i].bandwidth_mhz, burst.bandwidth_mhz);
    EXPECT_EQ(frames[i].stream_count, 1);
    EXPECT_NEAR(frames[i].seconds * 20e6, burst.duration, 1);
  }
}

TEST(OfficeWideFrames, HaveLeakageAtLoFrequencyAndStandardToneRotation) {
  Scenario scenario = make_wide_scenario(1);
  scenario.rate_hz = 160e6;
  scenario.body_bytes = 400;
  scenario.rate_mbps = 12;
  std::set<int> offsets_mhz;
  for (const Burst& burst : simulate_bursts(scenario, 12)) {
    const auto offset_mhz = static_cast<int>(burst.oscillator_offset_hz / 1e6);
    offsets_mhz.insert(std::abs(offset_mhz));
    const Complex leakage = measure_tone(get_samples(burst, 0, burst.duration),
                                         (burst.oscillator_offset_hz + burst.cfo_hz) / 160e6);
    const Mixer mixer =
        Transmitter::draw(scenario.seed, burst.transmitter_index, 1, 0).chains[0].mixer;
    // The droop filter is periodic in 20 MHz, and attenuates the oscillator by 0.5 to 3.3 dB.
    EXPECT_NEAR(to_db(norm(leakage)) - measure_frame_power_db(burst),
                to_db(norm(mixer.leakage)) - 1, 3);

    // The time origin adds the same phase step between all neighboring subchannels.
    if (burst.bandwidth_mhz != 80) continue;
    std::array<Complex, 4> channels{};
    for (int i = 0; i < 4; ++i)
      channels[i] = measure_channel(burst, 5, 8, (offset_mhz - 30) / 20 + i);
    const auto get_step = [&](int i) { return channels[i + 1] * conj(channels[i]); };
    EXPECT_NEAR(std::abs(get_angle_turns(get_step(0) * conj(get_step(1)))), 0.5, 0.06);
    EXPECT_NEAR(get_angle_turns(get_step(1) * conj(get_step(2))), 0, 0.06);
  }
  EXPECT_THAT(offsets_mhz, testing::ElementsAre(10, 30));
}

TEST(OfficeAgc, ScalesSignalAndNoiseUntilTheStep) {
  Scenario scenario = kFlatChannelScenario;
  scenario.snr_db = 20;
  scenario.headroom_db = 40;
  const std::vector<Burst> reference = simulate_bursts(scenario, 20);
  scenario.agc_fraction = 1;
  for (size_t i = 0; const Burst& burst : simulate_bursts(scenario, 20)) {
    const auto measure_gain_db = [&](double offset, double count) {
      return measure_power_db(get_samples(burst, offset, count)) -
             measure_power_db(get_samples(reference[i], offset, count));
    };
    const auto [gain_db, seconds] = burst.agc_step.value();
    EXPECT_NEAR(gain_db, 15, 5);
    EXPECT_NEAR(seconds, 3.5e-6, 2.5e-6);
    EXPECT_NEAR(measure_gain_db(-300, 250), gain_db, 0.5);
    EXPECT_NEAR(measure_gain_db(seconds * 20e6 - 14, 10), gain_db, 0.5);
    EXPECT_NEAR(measure_gain_db(seconds * 20e6 + 8, 20), 0, 0.5);
    ++i;
  }
}

TEST(OfficeFrontEnd, CompressesBeforeDecimationFilter) {
  Scenario scenario = kFlatChannelScenario;
  scenario.body_bytes = 300;
  const Burst linear = simulate_bursts(scenario, 1)[0];
  const auto compress = [&](float saturation_db) {
    scenario.saturation_db = saturation_db;
    return simulate_bursts(scenario, 1)[0];
  };
  const auto measure_error_db = [&](const Burst& burst) {
    return measure_power_db(subtract(burst.samples, linear.samples)) -
           measure_power_db(linear.samples);
  };
  // With a smoothness of 2, the error falls by 4 dB per dB of saturation level.
  EXPECT_NEAR(measure_error_db(compress(14)) - measure_error_db(compress(19)), 20, 0.5);
  EXPECT_NEAR(measure_error_db(compress(14)), -55, 6);

  // The filter smooths the clipped peaks, so they overshoot the limit.
  const float limit = db_to_amplitude(1 - scenario.headroom_db) * std::sqrt(0.5F);
  const Burst clipped = compress(1);
  const float peak = std::ranges::max(clipped.samples, {}, &Complex::re).re;
  EXPECT_NEAR(peak / limit, 1.25, 0.22);
  EXPECT_EQ(std::ranges::count(clipped.samples, peak, &Complex::re), 1);

  // At 80 MS/s little is filtered, and I stays at its limit for part of the frame.
  scenario.rate_hz = 80e6;
  const std::vector<Complex> unfiltered = compress(1).samples;
  const auto count_above = [&](float level) {
    return std::ranges::count_if(unfiltered, [&](Complex x) { return std::abs(x.re) > level; });
  };
  EXPECT_GT(count_above(0.95F * limit), std::ssize(unfiltered) / 10);
  EXPECT_EQ(count_above(1.15F * limit), 0);
}

TEST(OfficeWarmUp, CfoDriftDecaysExponentiallyAndImpostorCopiesIt) {
  Scenario scenario = kFlatChannelScenario;
  scenario.impostors = 2;
  const auto measure_cfo_ppm = [&](float warm_up_fraction, int sequence, int device) {
    scenario.warm_up_fraction = warm_up_fraction;
    const Burst burst = simulate_bursts(scenario, 1, 4 * sequence + device)[0];
    return receive_frames(burst.samples).at(0).cfo_hz / scenario.carrier_hz * 1e6;
  };
  const auto measure_drift_ppm = [&](int sequence, int device) {
    return measure_cfo_ppm(1, sequence, device) - measure_cfo_ppm(0, sequence, device);
  };
  for (const int device : {0, 1}) {
    const double initial_ppm = measure_drift_ppm(0, device);
    EXPECT_NEAR(std::abs(initial_ppm), 2, 1);
    EXPECT_NEAR(measure_drift_ppm(100, device), initial_ppm * std::exp(-1), 0.05);
    EXPECT_NEAR(measure_drift_ppm(1000, device), 0, 0.05);
    EXPECT_NEAR(measure_drift_ppm(0, device + 2), initial_ppm, 0.05);
  }
}

TEST(OfficeWarmUp, InitialChainDeviationIsTwoDailySigmas) {
  const SimulatedTransmitter device({.chain_count = 2, .warm_up_fraction = 1},
                                    TgnModel::from_letter('A', true), 1, 0, 0);
  for (const int chain : {0, 1}) {
    const TransmitChain initial = device.get_hardware(0).chains[chain];
    const TransmitChain steady_state = Transmitter::draw(1, 0, 2, 0).chains[chain];
    EXPECT_NEAR(std::abs(initial.mixer.gain_db - steady_state.mixer.gain_db), 0.02, 1e-4);
    EXPECT_NEAR(std::abs(initial.mixer.phase_deg - steady_state.mixer.phase_deg), 0.1, 1e-4);
    EXPECT_NEAR(std::abs(to_db(norm(initial.mixer.leakage) / norm(steady_state.mixer.leakage))),
                0.6, 1e-3);
    EXPECT_NEAR(std::abs(initial.back_off_db - steady_state.back_off_db), 0.2, 1e-4);
  }
}

TEST(OfficeCollisions, AddDecodableInterfererAtReportedTimeAndPower) {
  Scenario scenario = kFlatChannelScenario;
  scenario.wideband_fraction = scenario.duplicate_fraction = 1;
  scenario.wide_frame_fraction = 0.4F;
  scenario.headroom_db = 30;
  const std::vector<Burst> clean = simulate_bursts(scenario, 16);
  scenario.collision_fraction = 1;
  for (size_t i = 0; const Burst& burst : simulate_bursts(scenario, 16)) {
    const Collision collision = burst.collision.value();
    EXPECT_NE(collision.transmitter_index, burst.transmitter_index);
    EXPECT_NEAR(collision.relative_power_db, -10, 10);
    EXPECT_LT(collision.seconds * 20e6, burst.duration + 1);
    EXPECT_TRUE(burst.mac == clean[i].mac && burst.start == clean[i].start &&
                burst.duration == clean[i].duration);
    std::vector<Complex> interference = burst.samples;
    std::ranges::copy(subtract(burst.samples, clean[i].samples), interference.begin());
    const std::vector<Frame> frames = receive_frames(interference);
    ASSERT_EQ(frames.size(), 1U);
    EXPECT_EQ(frames[0].mac,
              Transmitter::draw(scenario.seed, collision.transmitter_index, 1, 0).mac);
    EXPECT_NEAR(frames[0].sample, burst.start + collision.seconds * 20e6, 1.5);
    EXPECT_NEAR(frames[0].cfo_hz, clean[collision.transmitter_index].cfo_hz, 4000);
    EXPECT_NEAR(measure_power_db(std::span(interference).subspan(frames[0].sample + 160, 320)) -
                    measure_frame_power_db(clean[i]),
                collision.relative_power_db, 1.5);
    ++i;
  }
}

TEST(OfficePreset, MatchesDocumentedFractions) {
  Scenario scenario = make_office_scenario();
  scenario.devices = 1500;
  scenario.rate_mbps = 54;
  const std::vector<Burst> bursts = simulate_bursts(scenario, 1500);
  const auto expect_fraction = [&](const char* name, double expected, auto predicate) {
    const double sigma = std::sqrt(expected * (1 - expected) / 1500);
    EXPECT_NEAR(compute_fraction(bursts, predicate), expected, 3 * sigma) << name;
  };
  // 4% of a multi-chain device's frames come from one chain.
  expect_fraction("two chains", 0.55 * 0.96, [](auto& b) { return b.chains.size() == 2; });
  expect_fraction("three chains", 0.15 * 0.96, [](auto& b) { return b.chains.size() == 3; });
  expect_fraction("HT20", 0.25, [](auto& b) { return b.phy == Phy::kHt && b.bandwidth_mhz == 20; });
  expect_fraction("wide", 0.075, [](auto& b) { return b.bandwidth_mhz > 20; });
  expect_fraction("HT40 and VHT", 0.0375, [](auto& b) { return b.psdu.empty(); });
  expect_fraction("AGC", 0.05, [](auto& b) { return b.agc_step.has_value(); });
  expect_fraction("collisions", 0.02, [](auto& b) { return b.collision.has_value(); });
  for (const auto& [min, max, expected] :
       {std::tuple(28U, 100U, 0.35), {101U, 600U, 0.3}, {1000U, 1536U, 0.35}}) {
    expect_fraction("length", expected * (1 - 0.0375), [min = min, max = max](auto& b) {
      return b.psdu.size() >= min && b.psdu.size() <= max;
    });
  }
}

TEST(OfficePreset, DevicesDoNotDependOnTheDeviceCount) {
  Scenario scenario = make_office_scenario();
  scenario.collision_fraction = 0;
  const std::vector<Burst> expected = simulate_bursts(scenario, 15);
  scenario.devices = 25;
  scenario.impostors = 5;
  const std::vector<Burst> actual = simulate_bursts(scenario, 15);
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(actual[i].samples == expected[i].samples) << i;
}

TEST(OfficePreset, BurstDependsOnlyOnItsIndex) {
  Scenario scenario = make_office_scenario();
  scenario.collision_fraction = scenario.agc_fraction = scenario.wide_frame_fraction = 0.5F;
  const std::vector<Burst> expected = simulate_bursts(scenario, 30);
  for (int index = 29; index >= 20; --index)
    EXPECT_TRUE(simulate_bursts(scenario, 1, index)[0].samples == expected[index].samples) << index;
}

TEST(OfficePreset, SimulatesOneDsssDeviceWithThreeChains) {
  Scenario scenario = make_office_scenario();
  scenario.devices = 1;
  scenario.collision_fraction = 1;
  scenario.agc_fraction = 0;
  scenario.chain_count = 3;
  scenario.traffic = Traffic::kDsss;
  const BurstCapture capture(scenario, 3);
  EXPECT_EQ(std::ranges::count(receive_frames(capture.samples), true, &Frame::fcs_ok), 3);
}

TEST(ProcessingMode, BlockAndSampleModesAgree) {
  const std::vector<Complex> taps = make_noise(433, 0.05F, 1);
  const std::vector<ConvolutionInput> inputs{{make_noise(5000, 1, 2), taps},
                                             {make_noise(700, 1, 3), std::span(taps).first(41)}};
  const std::vector<Complex> expected = sum_convolutions(inputs, ProcessingMode::kPerSample);
  const std::vector<Complex> actual = sum_convolutions(inputs, ProcessingMode::kPerBlock);
  ASSERT_EQ(actual.size(), expected.size());
  EXPECT_LT(measure_power_db(subtract(actual, expected)), -110);
  for (const float smoothness : {2.0F, 2.6F}) {
    std::vector<Complex> per_sample = make_noise(1300, 1);
    std::vector<Complex> per_block = per_sample;
    apply_rapp_compression(per_sample, 3, smoothness, ProcessingMode::kPerSample);
    apply_rapp_compression(per_block, 3, smoothness, ProcessingMode::kPerBlock);
    EXPECT_LT(measure_power_db(subtract(per_sample, per_block)), -100);
  }
}

TEST(Scenario, ErrorsNameTheOptionAndItsValue) {
  EXPECT_THAT([] { validate_scenario({.chain_count = 4}); },
              throws_error_with("chains is 4; expected 0 to 3"));
  EXPECT_THAT([] { validate_scenario({.agc_fraction = NAN}); },
              throws_error_with("agc_fraction is nan"));
  EXPECT_THAT([] { validate_scenario({.impostors = 8}); }, throws_error_with("impostors is 8"));
  Scenario scenario;
  EXPECT_THAT([&] { get_scenario_choices()[0].apply(scenario, "home"); },
              throws_error_with("invalid preset 'home'"));
}

}  // namespace
}  // namespace rfprint::test
