#include "kernels/base/random.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

double power_to_db(double power) { return 10 * std::log10(power); }

TEST(Tgn, DelaySpreadsMatchPublishedValues) {
  const std::map<char, double> rms_ns{{'A', 0},     {'B', 15.65}, {'C', 33.44},
                                      {'D', 50.16}, {'E', 98.98}, {'F', 148.80}};
  for (const auto& [letter, expected] : rms_ns)
    EXPECT_NEAR(TgnModel::from_letter(letter, false).compute_rms_delay_ns(), expected, 0.01);
  const std::map<char, double> line_of_sight_rms_ns{
      {'B', 14.6}, {'C', 31.9}, {'D', 47.5}, {'E', 94.6}, {'F', 145.2}};
  for (const auto& [letter, expected] : line_of_sight_rms_ns)
    EXPECT_NEAR(TgnModel::from_letter(letter, true).compute_rms_delay_ns(), expected, 0.06);
  EXPECT_THAT([] { TgnModel::from_letter('G', false); }, throws_error_with("A to F"));
}

TEST(Tgn, MeanPathPowersMatchDelayProfile) {
  constexpr int kDrawCount = 20'000;
  const TgnModel model = TgnModel::from_letter('D', true);
  std::vector<double> powers(model.scattered_powers.size());
  Random random(1, RandomStream::kChannel);
  for (int i = 0; i < kDrawCount; ++i) {
    for (size_t path = 0; const Complex gain : model.draw_path_gains(random))
      powers[path++] += norm(gain) / kDrawCount;
  }
  powers[0] -= model.line_of_sight_power;
  for (size_t path = 0; path < powers.size(); ++path)
    EXPECT_NEAR(powers[path] / model.scattered_powers[path], 1, 0.05);
}

TEST(Mixer, ImageLevelMatchesAnalyticValue) {
  std::vector<Complex> samples(64);
  add_tone(samples, 1.0 / 16, 1);
  Mixer{0.2F, 1, {}}.apply(samples);
  Complex image{};
  for (size_t n = 0; n < samples.size(); ++n)
    image += samples[n] * make_phasor(static_cast<float>(n) / 16) * (1.0F / 64);
  EXPECT_NEAR(power_to_db(norm(image)), -36.8, 0.2);
}

TEST(Amplifier, RampsUpAndCompressesLessAtHigherRates) {
  const TransmitChain chain{{0, 0, {}}, 2, 6, 1};
  std::vector<Complex> low_rate(800, {2, 0});
  std::vector<Complex> high_rate = low_rate;
  chain.apply(low_rate, 80e6, 6);
  chain.apply(high_rate, 80e6, 54);
  EXPECT_NEAR(low_rate.back().re, 2 / std::pow(1 + std::pow(4 / std::pow(10, 0.6), 2), 0.25), 1e-4);
  EXPECT_NEAR(high_rate.back().re, 2 / std::pow(1 + std::pow(4 / std::pow(10, 0.9), 2), 0.25),
              1e-4);
  const auto find_crossing = [&](float fraction) {
    return std::ranges::find_if(low_rate,
                                [&](Complex x) { return x.re >= fraction * low_rate.back().re; });
  };
  EXPECT_NEAR(find_crossing(0.9F) - find_crossing(0.1F), 80, 1);
}

// Every accuracy that was measured on simulated data depends on these distributions.
TEST(Transmitter, ImpairmentsMatchDocumentedDistributions) {
  constexpr int kTransmitterCount = 4000;
  std::array<double, 4> mean_squares{};
  for (int i = 0; i < kTransmitterCount; ++i) {
    const Transmitter transmitter = Transmitter::draw(1, i, 1, 0);
    const TransmitChain& chain = transmitter.chains[0];
    const std::array<double, 4> values{
        transmitter.clock_ppm, chain.mixer.gain_db, chain.mixer.phase_deg,
        transmitter.clock_ppm - Transmitter::draw(1, i, 1, 1).clock_ppm};
    for (size_t k = 0; k < values.size(); ++k)
      mean_squares[k] += values[k] * values[k] / kTransmitterCount;
    ASSERT_NEAR(power_to_db(norm(chain.mixer.leakage)), -37.5, 9);
    ASSERT_NEAR(chain.back_off_db, 7.5, 2);
    ASSERT_NEAR(chain.smoothness, 2.5, 0.5);
    ASSERT_NEAR(chain.ramp_us, 1.1, 0.95);
    ASSERT_NEAR(transmitter.phase_noise_deg, 0.9, 0.6);
  }
  const std::array<double, 4> expected{4, 0.15, 0.75, 0.5 * std::sqrt(2)};
  for (size_t k = 0; k < expected.size(); ++k)
    EXPECT_NEAR(std::sqrt(mean_squares[k]) / expected[k], 1, 0.05);
}

TEST(Simulator, BurstsAreIndependentOfThreadCountAndOrder) {
  const Simulator simulator({}, 3);
  const std::vector<Complex> expected = simulator.simulate_bursts(0, 9)[7].samples;
  const int original_thread_count = get_thread_count();
  set_threads(3);
  EXPECT_EQ(simulator.simulate_bursts(5, 4)[2].samples, expected);
  set_threads(original_thread_count);
  EXPECT_NE(Simulator({.seed = 2}, 3).simulate_bursts(7, 1)[0].samples, expected);
}

/// Returns the mean absolute difference in dB between the L-LTF spectra of `a` and `b`.
double compute_spectral_distance_db(const Frame& a, const Frame& b) {
  const auto compute_level_db = [](const Frame& frame, int k) {
    Complex bin{};
    for (int n = 0; n < 64; ++n)
      bin += frame.cut.samples[Cut::kSamplesBefore + 200 + n] *
             make_phasor(static_cast<float>(-k * n) / 64 -
                         frame.cfo_hz / 20e6F * static_cast<float>(n));
    return power_to_db(norm(bin));
  };
  double total = 0;
  for (const int k : ofdm::kSubcarriers)
    total += std::abs(compute_level_db(a, k) - compute_level_db(b, k)) / ofdm::kSubcarrierCount;
  return total;
}

TEST(Simulator, ChannelRealizationIsSharedOnlyInSlPlacement) {
  const auto compute_mean_distance_db = [](Placement placement) {
    const std::vector<Frame> frames =
        receive_frames(BurstCapture({.placement = placement, .rate_mbps = 54}, 15).samples);
    double total = 0;
    for (size_t i = 1; i < 15; ++i)
      total += compute_spectral_distance_db(frames.at(i - 1), frames.at(i)) / 14;
    return total;
  };
  EXPECT_LT(compute_mean_distance_db(Placement::kSingleLocation), 1);
  EXPECT_GT(compute_mean_distance_db(Placement::kMultiLocation), 2);
}

TEST(Simulator, ClipsAtFullScaleAndRandomizesFractionalDelay) {
  const BurstCapture capture({.headroom_db = 0}, 40);
  EXPECT_EQ(std::ranges::max(capture.samples, {}, &Complex::re).re, 1);
  std::set<int> quarters;
  for (const Burst& burst : capture.bursts) quarters.insert(static_cast<int>(4 * burst.start) % 4);
  EXPECT_EQ(quarters.size(), 4U);
}

TEST(SimulateCapture, GroundTruthMatchesReceivedFrames) {
  const SimulatedCapture capture = simulate_capture({.devices = 5, .rate_hz = 25e6}, 2, 14);
  const std::vector<Frame> frames = receive_frames(capture.samples, capture.rate_hz);
  ASSERT_EQ(capture.frames.size(), 70U);
  ASSERT_EQ(frames.size(), 70U);
  for (size_t i = 0; i < frames.size(); ++i) {
    EXPECT_EQ(frames[i].mac, capture.frames[i].mac);
    EXPECT_NEAR(frames[i].sample, capture.frames[i].sample, 8);
    EXPECT_NEAR(frames[i].seconds * capture.rate_hz, capture.frames[i].sample_count, 1);
  }
}

TEST(SimulateCapture, RejectsOutOfRangeArguments) {
  EXPECT_THAT([] { simulate_capture({}, -1, 1); }, throws_error_with("location is -1"));
  EXPECT_THAT([] { simulate_capture({}, 0, 0); }, throws_error_with("frames per device is 0"));
}

TEST(Simulator, RotatingDeviceChangesItsAddressEveryTenFrames) {
  const Simulator simulator({.devices = 2, .rate_mbps = 54, .rotating_devices = 1}, 0);
  const auto get_sent_address = [&](int device, int sequence) {
    return get_transmitter_address(simulator.simulate_burst(2 * sequence + device).psdu);
  };
  EXPECT_EQ(get_sent_address(0, 9), simulator.simulate_burst(20).mac);
  EXPECT_NE(get_sent_address(0, 10), get_sent_address(0, 9));
  EXPECT_EQ(get_sent_address(0, 19), get_sent_address(0, 10));
  EXPECT_NE(get_sent_address(0, 20), get_sent_address(0, 19));
  EXPECT_EQ(get_sent_address(0, 20).value_or(MacAddress{})[0] & 3, 2);
  EXPECT_EQ(get_sent_address(1, 20), get_sent_address(1, 0));
}

}  // namespace
}  // namespace rfprint::test
