// Verdicts, trust and alerts, on simulated devices.
#include "kernels/base/random.hpp"
#include "tests/runtime/recipes/robust_support.hpp"

namespace rfprint::test {
namespace {

using testing::HasSubstr;

Model train_default_model() { return train_robust(simulate_packets(kScenario, 80, 0)); }

std::vector<Packet> simulate_impostors(const Scenario& scenario, int frames_per_device,
                                       int location) {
  return select_devices(simulate_packets(add_impostors(scenario), frames_per_device, location),
                        scenario.devices, 2 * scenario.devices);
}

TEST(Verdicts, OnlyRosterDevicesAreTrusted) {
  const Model model = train_robust(simulate_packets(kScenario, 80, 0), nullptr, 3);
  Scenario with_unknown_devices = kScenario;
  with_unknown_devices.devices = 9;
  const std::vector<Packet> packets = simulate_packets(with_unknown_devices, 20, 2);
  EXPECT_GT(VerdictStatistics(model, select_devices(packets, 0, 3)).trusted_fraction, 0.95);
  VerdictStatistics neighbors(model, select_devices(packets, 3, 6));
  EXPECT_GT(neighbors.verdict_fractions[Verdict::kKnown], 0.95);
  EXPECT_EQ(neighbors.trusted_fraction, 0);
  VerdictStatistics unknown(model, select_devices(packets, 6, 9));
  EXPECT_EQ(unknown.trusted_fraction, 0);
  EXPECT_LT(unknown.verdict_fractions[Verdict::kKnown], 0.05);
  EXPECT_GT(unknown.verdict_fractions[Verdict::kUnknown], 0.6);
}

TEST(Verdicts, DeviceDoesNotDependOnClaimedAddress) {
  Scenario weak = kScenario;
  weak.snr_db = 6;
  weak.rate_mbps = 6;
  const Model model = train_robust(simulate_packets(weak, 20, 0));
  std::vector<Packet> packets = simulate_packets(weak, 20, 1);
  const VerdictStatistics expected(model, packets);
  for (const int claimed : {0, 99}) {
    for (Packet& packet : packets) packet.frame.mac = get_address(claimed);
    const VerdictStatistics actual(model, packets);
    for (size_t i = 0; i < packets.size(); ++i)
      EXPECT_EQ(actual.results[i].device, expected.results[i].device);
  }
}

TEST(Verdicts, TwoChainDevicesAreTrustedAtNewLocationsAndImpostorsAreNot) {
  Scenario scenario = kScenario;
  scenario.two_antenna_devices = 3;
  const Model model = train_robust(simulate_packets(scenario, 60, 0));
  for (int location = 1; location <= 3; ++location) {
    const VerdictStatistics genuine(model, simulate_packets(scenario, 20, location));
    EXPECT_GT(genuine.trusted_fraction, 0.9);
    EXPECT_EQ(genuine.alert_count, 0);
  }
  Scenario attack = kScenario;
  attack.chain_count = 2;
  for (const Scenario& impostors : {kScenario, attack}) {
    const VerdictStatistics outcomes(model, simulate_impostors(impostors, 20, 1));
    EXPECT_LT(outcomes.trusted_fraction, 0.02);
    // With short frames, most impostors of a two-chain device stay above the alert threshold.
    EXPECT_GE(outcomes.alert_count, 2);
  }
}

TEST(Verdicts, LeakageEnrolledAtOneLocationDoesNotContradictTwoChainsAtOthers) {
  // In this training capture, the fit's estimates of two devices' leakages have an error of five
  // times the spread between devices, which is equal in all frames.
  Scenario office = make_office_scenario();
  office.seed = 101;
  office.devices = 21;
  const Model model = train_robust(simulate_packets(office, 60, 0), nullptr, 0);
  const auto backend = make_cpu_backend();
  for (const int location : {4, 6, 7}) {
    std::map<int, float> ratio_sums;  // By claimed device.
    for (const Naming& naming :
         Identifier(*backend, model).identify(simulate_packets(office, 12, location)))
      ratio_sums[naming.claimed] += naming.claimed_score.ratio;
    for (const int device : {13, 20})
      EXPECT_GT(ratio_sums[device], 0) << "device " << device << " at location " << location;
  }
}

TEST(Verdicts, ImpostorsAreNotTrustedAndGenuineFramesNotUnknownAtAnySnr) {
  Scenario scenario = kScenario;
  scenario.devices = 20;
  scenario.rate_mbps = 6;
  const Model model = train_robust(simulate_packets(scenario, 30, 0), nullptr, 20);
  for (const float snr_db : {4, 10, 20, 40}) {
    scenario.snr_db = snr_db;
    std::vector<Packet> impostors = simulate_impostors(scenario, 12, 1);
    EXPECT_LE(VerdictStatistics(model, impostors).trusted_fraction, 0.02) << snr_db;
    for (Packet& packet : impostors) packet.frame.mac.reset();
    EXPECT_LE(VerdictStatistics(model, impostors).trusted_fraction, 0.01) << snr_db;
    EXPECT_LE(VerdictStatistics(model, simulate_packets(scenario, 6, 1))
                  .verdict_fractions[Verdict::kUnknown],
              0.01)
        << snr_db;
  }
}

TEST(Verdicts, FrameFusionVerifiesLowSnrDevices) {
  const Model model = train_default_model();
  Scenario weak = kScenario;
  weak.snr_db = 7;
  weak.rate_mbps = 6;
  const VerdictStatistics genuine(model, simulate_packets(weak, 120, 1));
  const auto count_known = [&](size_t first) {
    return std::ranges::count(std::span(genuine.results).subspan(first, 6), Verdict::kKnown,
                              &VerificationResult::verdict);
  };
  EXPECT_LE(count_known(0), 3);
  EXPECT_GE(count_known(genuine.results.size() - 6), 5);
  EXPECT_EQ(genuine.alert_count, 0);
  const VerdictStatistics impostors(model, simulate_impostors(weak, 120, 1));
  EXPECT_GE(impostors.alert_count, 3);
  EXPECT_LT(impostors.trusted_fraction, 0.01);
}

TEST(Verdicts, LowSnrTrainingDevicesDoNotAffectOtherVerdicts) {
  std::vector<Packet> training = simulate_packets(kScenario, 80, 0);
  const std::vector<Packet> impostors = simulate_impostors(kScenario, 20, 1);
  const VerdictStatistics expected(train_robust(training), impostors);
  Scenario neighbors = kScenario;
  neighbors.devices = 23;
  neighbors.snr_db = 8;
  neighbors.rate_mbps = 6;
  std::ranges::copy(select_devices(simulate_packets(neighbors, 5, 2), 20, 23),
                    std::back_inserter(training));
  const VerdictStatistics actual(train_robust(training), impostors);
  EXPECT_LT(actual.trusted_fraction, 0.01);
  EXPECT_EQ(actual.alert_count, expected.alert_count);
}

TEST(Verdicts, DistortedGenuineFramesRaiseNoAlert) {
  const Model model = train_default_model();
  std::array<Scenario, 6> scenarios;
  scenarios.fill(kScenario);
  scenarios[0].tgn_model = 'F';
  scenarios[1].saturation_db = 6;
  scenarios[2].saturation_db = 3;
  scenarios[3].agc_fraction = 1;
  scenarios[4].warm_up_fraction = 1;
  scenarios[5].wideband_fraction = scenarios[5].wide_frame_fraction = 1;
  for (size_t index = 0; const Scenario& scenario : scenarios) {
    VerdictStatistics outcomes(model, simulate_packets(scenario, 40, 1));
    EXPECT_EQ(outcomes.alert_count, 0) << index;
    EXPECT_LT(outcomes.verdict_fractions[Verdict::kMismatch], 0.01) << index++;
  }
}

TEST(Verdicts, MeanOfNarrowAndWideFramesRaisesNoAlert) {
  Scenario office = make_office_scenario();
  office.seed = 3;
  const Model model = train_robust(simulate_packets(office, 200, 0));
  office.day = 1;
  // At this location, the first device's mean fingerprint matches neither its narrow nor its wide
  // frames.
  std::vector<Packet> packets = simulate_packets(add_impostors(office), 20, 10);
  std::erase_if(packets, [](const Packet& packet) { return packet.device != "02:00:00:03:00:01"; });
  ASSERT_EQ(packets.size(), 20U);
  EXPECT_EQ(VerdictStatistics(model, packets).alert_count, 0);
}

TEST(Verdicts, UnusableFramesAreInconclusiveWithTheirReason) {
  Model model = train_default_model();
  const auto get_reasons = [&](std::span<const Complex> samples) {
    std::vector<Packet> packets;
    for (const Frame& frame : receive_frames(samples)) packets.push_back({frame, ""});
    return VerdictStatistics(model, packets).reason_fractions;
  };
  const auto has_only_reason = [](InconclusiveReason reason) {
    return testing::ElementsAre(testing::Key(reason));
  };
  EXPECT_THAT(get_reasons(BurstCapture({.headroom_db = 0}, 20).samples),
              has_only_reason(InconclusiveReason::kClipped));
  BurstCapture capture({.rate_mbps = 24, .body_bytes = 200}, 1);
  const auto start = static_cast<size_t>(capture.bursts[0].start) + 600;
  for (size_t n = start; const Complex x : make_noise(capture.samples.size() - start, 0.15F))
    capture.samples[n++] += x;
  EXPECT_THAT(get_reasons(capture.samples), has_only_reason(InconclusiveReason::kCollided));

  // A hard limiter's distortion is periodic like the preamble, so the noise estimate excludes it.
  BurstCapture limited_capture({}, 20);
  for (Complex& x : limited_capture.samples) x = x * (1 / std::sqrt(norm(x) + 1e-4F));
  EXPECT_GT(get_reasons(limited_capture.samples)[InconclusiveReason::kPoorFit], 0.5);
  model.parts[0].settings.min_snr_db = 12;
  EXPECT_THAT(get_reasons(BurstCapture({.snr_db = 8}, 20).samples),
              has_only_reason(InconclusiveReason::kWeak));
}

TEST(Verdicts, GenuineFrameAtStartOfInputIsNeverContradicted) {
  for (const Traffic traffic : {Traffic::kOfdm, Traffic::kDsss}) {
    Scenario scenario = kScenario;
    scenario.devices = 20;
    scenario.traffic = traffic;
    const Model model = train_robust(simulate_packets(scenario, 12, 0));
    const BurstCapture capture(scenario, scenario.devices + 1, 1);
    // With a negative lead, the input begins inside the preamble.
    for (const int lead_samples : {40, -10}) {
      std::vector<Packet> packets;
      for (int i = 0; i < scenario.devices; ++i) {
        const auto first = static_cast<size_t>(capture.bursts[i].start) - lead_samples;
        const auto end = static_cast<size_t>(capture.bursts[i + 1].start) - 50;
        const auto samples = std::span(capture.samples).subspan(first, end - first);
        packets.push_back({receive_frames(samples).at(0), ""});
      }
      VerdictStatistics genuine(model, packets);
      EXPECT_EQ(genuine.verdict_fractions[Verdict::kMismatch], 0) << lead_samples;
      const bool is_verifiable = traffic == Traffic::kOfdm && lead_samples > 0;
      EXPECT_NEAR(genuine.reason_fractions[InconclusiveReason::kAfterGap], is_verifiable ? 0 : 1,
                  1e-3)
          << lead_samples;
    }
  }
}

TEST(Verdicts, EnrolmentFromClippedFramesIsReportedAndNeverVerifies) {
  Scenario clipped = kScenario;
  clipped.headroom_db = 0;
  std::string log;
  const Model model = train_robust(simulate_packets(clipped, 20, 0), &log);
  EXPECT_THAT(log, testing::AllOf(HasSubstr("0 of 16 frames usable (16 clipped)"),
                                  HasSubstr("not verified")));
  VerdictStatistics outcomes(model, simulate_packets(add_impostors(kScenario), 20, 1));
  EXPECT_EQ(outcomes.verdict_fractions[Verdict::kKnown], 0);
  EXPECT_EQ(outcomes.alert_count, 0);
}

TEST(Verdicts, ImpostorRaisesOneAlertPerEpisodeDuringAddressFlood) {
  const Model model = train_default_model();
  Scenario attack = kScenario;
  attack.devices += attack.impostors = 1;
  const std::vector<Packet> received = simulate_packets(attack, 40, 3);
  const auto is_impostor = [](size_t frame_index) {
    return frame_index % 10 == 0 && (frame_index < 200 || frame_index >= 800);
  };
  std::vector<Packet> packets;
  Random random(1, RandomStream::kSelfTest);
  for (size_t frame_index = 0; frame_index < 1000; ++frame_index) {
    packets.push_back(received[frame_index % 40 * 7 + (is_impostor(frame_index) ? 6 : 0)]);
    for (uint8_t& byte : packets.emplace_back(received[6]).frame.mac.value())
      byte = random.next_index(256);
  }
  std::vector<size_t> alerts;
  const VerdictStatistics outcomes(model, packets);
  for (size_t i = 0; const VerificationResult& result : outcomes.results) {
    const size_t frame_index = i / 2;
    if (result.alert) alerts.push_back(frame_index);
    const bool is_attack = i++ % 2 == 0 && is_impostor(frame_index);
    EXPECT_FALSE(is_attack ? result.trusted : result.verdict == Verdict::kMismatch) << frame_index;
    // Before the alert, one frame's evidence may be insufficient.
    if (is_attack && frame_index % 800 >= 100) {
      EXPECT_EQ(result.verdict, Verdict::kMismatch) << frame_index;
    }
  }
  // Each alert is raised at the impostor's third to tenth frame.
  const auto is_within_delay = [](size_t first) {
    return testing::AllOf(testing::Ge(first + 20), testing::Lt(first + 100));
  };
  EXPECT_THAT(alerts, testing::ElementsAre(is_within_delay(0), is_within_delay(800)));
}

TEST(Verdicts, OneRadioWithTwoAddressesIsReportedAndNeverMismatch) {
  const auto simulate_shared_radio = [](int location) {
    std::vector<Packet> packets = simulate_packets(kScenario, 80, location);
    for (size_t i = 0; i < packets.size(); i += 12)
      packets[i].device = to_string(packets[i].frame.mac.emplace(get_address(99)));
    return packets;
  };
  std::string log;
  const Model model = train_robust(simulate_shared_radio(0), &log);
  EXPECT_THAT(log, HasSubstr("02:00:00:05:00:01 and 02:00:00:05:00:64 share one fingerprint"));
  EXPECT_THAT(log, testing::Not(HasSubstr("two fingerprints")));
  const std::vector<Packet> packets = simulate_shared_radio(1);
  EXPECT_EQ(VerdictStatistics(model, packets).verdict_fractions[Verdict::kMismatch], 0);
  EXPECT_EQ(VerdictStatistics(model, select_devices(packets, 99, 100)).trusted_fraction, 0);
  EXPECT_GT(VerdictStatistics(model, select_devices(packets, 0, 1)).trusted_fraction, 0.92);
}

TEST(Verdicts, ImpostorInTrainingDataIsReportedAndNotTrusted) {
  Scenario attack = kScenario;
  attack.devices += attack.impostors = 1;
  for (const size_t period : {1, 5}) {
    std::vector<Packet> packets;
    for (size_t i = 0; const Packet& packet : simulate_packets(attack, 80, 0)) {
      if (i % 7 != 6 || i / 7 % period == 0)
        packets.push_back({packet.frame, to_string(packet.frame.mac.value())});
      ++i;
    }
    std::string log;
    const Model model = train_robust(packets, &log);
    EXPECT_THAT(log, HasSubstr("02:00:00:05:00:01 has two fingerprints"));
    const std::vector<Packet> test_packets = simulate_packets(attack, 20, 1);
    EXPECT_EQ(VerdictStatistics(model, select_devices(test_packets, 6, 7)).trusted_fraction, 0);
    EXPECT_NEAR(VerdictStatistics(model, select_devices(test_packets, 0, 1)).trusted_fraction,
                period == 1 ? 0 : 1, 0.1);
  }
}

}  // namespace
}  // namespace rfprint::test
