// Alerts, evidence and stored state, on simulated devices. tests/python/test_monitoring.py covers
// signals and the command line.
#include "rfprint/monitor.hpp"

#include <nlohmann/json.hpp>

#include "io/file.hpp"
#include "kernels/base/random.hpp"
#include "nn/classical/radio_clusterer.hpp"
#include "runtime/data/packet_set.hpp"
#include "runtime/recipes/robust/spaces.hpp"
#include "tests/runtime/recipes/robust_support.hpp"

namespace rfprint::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

/// Devices 0 to 5 are trusted, 6 to 9 are unknown, and 10 spoofs device 0. Device 6 closely
/// resembles a trusted one.
constexpr int kRogue = 6;
constexpr int kSpoofer = 10;
constexpr int kFramesPerDevice = 30;

class MonitorTest : public testing::Test {
 protected:
  struct Site {
    Model model;
    std::vector<std::vector<Packet>> packets;  ///< By device, from another location.
  };

  static const Site& get_site() {
    static const Site site = [] {
      Scenario scenario = kScenario;
      scenario.devices = kSpoofer + 1;
      scenario.impostors = 1;
      const std::vector<Packet> packets = simulate_packets(scenario, kFramesPerDevice, 1);
      Site result{train_robust(simulate_packets(kScenario, 40, 0)), {}};
      for (int device = 0; device <= kSpoofer; ++device)
        result.packets.push_back(select_devices(packets, device, device + 1));
      return result;
    }();
    return site;
  }

  void SetUp() override {
    options_.status_interval_seconds = 0;
    options_.log = [this](const std::string& message) { log_ += message + '\n'; };
  }

  /// Appends the next frame of `device` to the traffic, `interval_seconds` after the previous one.
  Frame& send_frame(int device, double interval_seconds = 1e-3) {
    const std::vector<Packet>& packets = get_site().packets[device];
    Frame& frame = traffic_.emplace_back(packets[sent_counts_[device]++ % packets.size()]).frame;
    position_ += std::llround(interval_seconds * kRateHz);
    frame.sample = position_;
    frame.digest = position_;
    return frame;
  }
  void send_frames(int device, int count, double interval_seconds = 1e-3) {
    for (int i = 0; i < count; ++i) send_frame(device, interval_seconds);
  }
  void send_beacons(int device, int count, const std::string& ssid) {
    for (int i = 0; i < count; ++i) {
      Frame& frame = send_frame(device);
      frame.set_psdu(make_beacon(frame.mac.value(), i, 6, ssid));
    }
  }
  MacAddress draw_address() {
    MacAddress address{6};
    for (uint8_t& byte : std::span(address).subspan(1)) byte = random_.next_index(256);
    return address;
  }

  template <class F>
  void edit_device(int device, F edit) {
    const std::string name = to_string(get_address(device));
    Roster::Device properties = model_.roster.devices().at(name);
    edit(properties);
    model_.roster.set_device(name, properties);
  }

  /// Returns the traffic as one recording, and clears it.
  PacketList take_traffic() {
    PacketList list;
    list.begin({.source = "site", .channel = "", .receiver = "", .rate_hz = kRateHz});
    list.take(std::exchange(traffic_, {}));
    list.end(0);
    return list;
  }
  /// Passes the traffic through a new Monitor, and returns its alerts.
  std::vector<Alert> run_monitor() {
    events_ = monitor_packets(*backend_, model_, take_traffic(), options_);
    std::vector<Alert> alerts;
    for (const MonitorEvent& event : events_) {
      if (event.alert) alerts.push_back(*event.alert);
    }
    return alerts;
  }

  static auto has_kind(AlertKind kind, AlertSeverity severity) {
    return testing::AllOf(Field(&Alert::kind, kind), Field(&Alert::severity, severity));
  }
  static PacketList read_set(const Path& path) {
    PacketList list;
    read_packet_set(path, "", list);
    return list;
  }

  static constexpr double kRateHz = 20e6;
  std::unique_ptr<Backend> backend_ = make_cpu_backend();
  Model model_ = get_site().model;
  MonitorOptions options_;
  TemporaryDirectory directory_;
  Random random_{1, RandomStream::kSelfTest};
  std::vector<Packet> traffic_;
  std::map<int, size_t> sent_counts_;
  int64_t position_ = 0;
  std::vector<MonitorEvent> events_;
  std::string log_;
};

TEST_F(MonitorTest, GenuineDevicesRaiseNothing) {
  for (int i = 0; i < 6 * 60; ++i) send_frame(i % 6, 11);
  run_monitor();
  EXPECT_THAT(events_, IsEmpty());
}

TEST_F(MonitorTest, RareImpostorRaisesOneAlertWithEvidence) {
  options_.state_directory = directory_.path();
  for (int i = 0; i < 10; ++i) {
    send_frames(0, 49);
    send_frame(kSpoofer);
  }
  const std::vector<Alert> alerts = run_monitor();
  ASSERT_THAT(alerts, ElementsAre(has_kind(AlertKind::kImpersonation, AlertSeverity::kHigh)));
  EXPECT_EQ(alerts[0].mac, get_address(0));
  // The spoofer copies the CFO.
  EXPECT_THAT(alerts[0].differences,
              testing::AllOf(testing::Not(IsEmpty()), testing::Not(Contains("cfo"))));
  const auto is_from = [](int device) {
    return Field(&Packet::device, to_string(get_address(device)));
  };
  EXPECT_THAT(read_set(alerts[0].evidence_directory / "suspect.packets").packets,
              testing::AllOf(testing::SizeIs(10), testing::Each(is_from(kSpoofer))));
  EXPECT_THAT(read_set(alerts[0].evidence_directory / "genuine.packets").packets,
              testing::AllOf(testing::SizeIs(16), testing::Each(is_from(0))));
  EXPECT_EQ(read_text(directory_ / "alerts.jsonl"), events_[0].json + '\n');
}

TEST_F(MonitorTest, EachRogueRaisesOneAlertWithin30FramesWhateverItsAddresses) {
  for (const int frames_per_address : {kFramesPerDevice, 4, 1}) {
    std::map<int, MacAddress> addresses;
    for (int i = 0; i < kFramesPerDevice; ++i) {
      for (int device = 0; device < kSpoofer; ++device) {
        Frame& frame = send_frame(device);
        if (i % frames_per_address == 0) addresses[device] = draw_address();
        // Device 5 is enrolled, so its other addresses are no new radio.
        if (device >= 5) frame.mac = addresses[device];
      }
    }
    EXPECT_THAT(run_monitor(), testing::AllOf(testing::SizeIs(kSpoofer - kRogue),
                                              testing::Each(has_kind(AlertKind::kUnknownTransmitter,
                                                                     AlertSeverity::kMedium))))
        << frames_per_address;
  }
}

TEST_F(MonitorTest, RogueThatResemblesActiveAnyAddressDeviceRaisesAlert) {
  for (int device = 0; device < kRogue; ++device)
    edit_device(device, [](Roster::Device& properties) { properties.allows_any_address = true; });
  for (int i = 0; i < kFramesPerDevice; ++i) {
    for (int device = 0; device <= kRogue; ++device) send_frame(device);
  }
  EXPECT_THAT(run_monitor(), ElementsAre(Field(&Alert::mac, get_address(kRogue))));
}

TEST_F(MonitorTest, ProtectedSsidRaisesSeverity) {
  edit_device(0, [](Roster::Device& device) { device.ssids = {"office"}; });
  edit_device(1, [](Roster::Device& device) { device.trusted = false; });
  send_beacons(0, 30, "office");
  send_beacons(1, 30, "neighbor");
  send_beacons(kRogue, 30, "cafe");
  send_beacons(kRogue, 30, "office");
  send_beacons(kRogue + 1, 30, "office");
  send_beacons(1, 30, "office");
  const auto is_high = has_kind(AlertKind::kUnknownTransmitter, AlertSeverity::kHigh);
  const std::vector<Alert> alerts = run_monitor();
  ASSERT_THAT(alerts, ElementsAre(has_kind(AlertKind::kUnknownTransmitter, AlertSeverity::kMedium),
                                  is_high, is_high, is_high));
  EXPECT_EQ(alerts[0].ssid, "cafe");
  EXPECT_EQ(alerts[1].ssid, "office");
  EXPECT_THAT(alerts[1].differences, Contains("ssid"));
  EXPECT_EQ(alerts[3].device, to_string(get_address(1)));
}

TEST_F(MonitorTest, OnlyAnyAddressDeviceIsTrustedUnderAnotherAddress) {
  edit_device(2, [](Roster::Device& device) { device.allows_any_address = true; });
  const auto count_trusted = [&](int device, const MacAddress& address) {
    for (int i = 0; i < kFramesPerDevice; ++i) send_frame(device).mac = address;
    return std::ranges::count_if(
        identify_packets(*backend_, model_, take_traffic()),
        [](const PacketVerdict& verdict) { return verdict.verification.trusted; });
  };
  EXPECT_GE(count_trusted(2, draw_address()), 27);
  EXPECT_EQ(count_trusted(2, get_address(3)), 0);
  EXPECT_EQ(count_trusted(3, draw_address()), 0);
  EXPECT_EQ(count_trusted(kRogue, draw_address()), 0);
}

TEST_F(MonitorTest, UncheckableFramesRaiseUnverifiedAddressWhileOwnerIsActive) {
  edit_device(1, [](Roster::Device& device) { device.trusted = false; });
  for (int i = 0; i < 60; ++i) {
    send_frames(0, 3);
    send_frame(kSpoofer).phy = Phy::kDsss;
    send_frame(1).phy = Phy::kDsss;
    send_frame(2);
    for (Complex& sample : send_frame(2).cut.samples) sample = clip_sample(sample, 0.05F);
  }
  const auto has_cause = [](int device, const char* difference) {
    return testing::AllOf(has_kind(AlertKind::kUnverifiedAddress, AlertSeverity::kLow),
                          Field(&Alert::mac, get_address(device)),
                          Field(&Alert::differences, ElementsAre(difference)));
  };
  EXPECT_THAT(run_monitor(), ElementsAre(has_cause(0, "phy"), has_cause(2, "clipping")));
}

TEST_F(MonitorTest, FloodIsBoundedAndDisplacesNothingOfRosterDevices) {
  constexpr int kQuotaMib = 2;
  options_.state_directory = directory_.path();
  options_.evidence_mib = kQuotaMib;
  options_.status_interval_seconds = 2;
  send_frames(0, 20);
  send_frames(kSpoofer, 10);
  // Frames without a fingerprint cannot be linked, so each address is another radio.
  for (int radio = 0; radio < 1000; ++radio) {
    const MacAddress address = draw_address();
    for (int i = 0; i < (radio % 20 == 0 ? 25 : 1); ++i) {
      Frame& frame = send_frame(kRogue);
      frame.mac = address;
      frame.after_gap = true;
    }
  }
  send_frames(kSpoofer, 10);
  for (int i = 0; i < 10; ++i) send_frame(kRogue + 1).mac = get_address(1);
  const std::vector<Alert> alerts = run_monitor();

  ASSERT_EQ(alerts.size(), 34U);  // The rate limit admits 32 of the 50 persistent radios.
  EXPECT_EQ(std::ranges::count(alerts, AlertKind::kImpersonation, &Alert::kind), 2);
  for (const Alert& alert : {alerts.front(), alerts.back()})
    EXPECT_TRUE(exists(alert.evidence_directory / "suspect.packets"));
  uint64_t evidence_bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory_ / "evidence"))
    evidence_bytes += entry.is_regular_file() ? entry.file_size() : 0;
  EXPECT_LE(evidence_bytes, uint64_t{kQuotaMib} << 20);
  const auto status = nlohmann::json::parse(
      std::ranges::find(events_, MonitorEventType::kStatus, &MonitorEvent::type)->json);
  EXPECT_GT(status.at("deferred_alerts"), 0);
  EXPECT_GT(status.at("evicted_radios"), 0);
}

TEST_F(MonitorTest, ClustererKeepsItsLimitsAndItsPinnedRadiosInFloodOfFingerprints) {
  const Gallery& gallery = robust::get_gallery(model_.parts[0]);
  RadioClusterer clusterer({&gallery}, {.max_radio_count = 32, .max_address_count = 4});
  const std::vector<Naming> namings =
      Identifier(*backend_, model_).identify(get_site().packets[kRogue]);
  const RadioId rogue =
      clusterer.add_frame(draw_address(), 0, namings[0].fingerprint.get(), 0).radio;
  clusterer.pin_radio(rogue);
  for (int i = 0; i < 1000; ++i) {
    Fingerprint fingerprint = *namings[0].fingerprint;
    fingerprint.cfo_hz = 1e4F * random_.next_normal();
    for (int value = 0; value < kFingerprintSize; ++value)
      fingerprint.values[value] =
          std::sqrt(gallery.spaces[0].any_radio_variances[value]) * random_.next_normal();
    clusterer.add_frame(draw_address(), 0, &fingerprint, 0);
  }
  for (const Naming& naming : std::span(namings).first(8))
    EXPECT_EQ(clusterer.add_frame(draw_address(), 0, naming.fingerprint.get(), 0).radio, rogue);
  EXPECT_EQ(clusterer.get_radios().size(), 32U);
  EXPECT_EQ(clusterer.get_radios().at(rogue).addresses.size(), 4U);
}

TEST_F(MonitorTest, RestartContinuesEpisodesAndPartialEvidence) {
  options_.state_directory = directory_.path();
  const auto send_attacks = [&] {
    send_frames(kSpoofer, 10);
    const MacAddress address = draw_address();
    for (int i = 0; i < 25; ++i) {
      send_frame(kRogue + 1).mac = address;
      send_frame(1).phy = Phy::kDsss;
    }
    for (int i = 0; i < 3; ++i) {
      send_frames(2, 49);
      send_frame(kRogue + 3).mac = get_address(2);
    }
  };
  send_attacks();
  EXPECT_EQ(run_monitor().size(), 3U);
  position_ = 1;
  send_attacks();
  const std::vector<Alert> alerts = run_monitor();
  ASSERT_THAT(alerts, ElementsAre(Field(&Alert::mac, get_address(2))));
  EXPECT_THAT(alerts[0].id, testing::StartsWith("000004-"));
}

TEST_F(MonitorTest, RestartOnSameFileRepeatsNoEndedEpisode) {
  options_.state_directory = directory_.path();
  for (const size_t expected_count : {2, 0}) {
    position_ = 0;
    send_frames(kSpoofer, 10);
    send_frame(0, 400);
    send_frames(kSpoofer, 10);
    send_frame(0, 400);
    EXPECT_EQ(run_monitor().size(), expected_count);
  }
  EXPECT_THAT(log_, HasSubstr("have been monitored before"));
}

TEST_F(MonitorTest, RestartReportsAlertThatWasCommittedButNotLogged) {
  options_.state_directory = directory_.path();
  struct Crash final : MonitorObserver {
    void on_event(const MonitorEvent& event) override { throw Error(event.json); }
  } observer;
  send_frames(kSpoofer, 10);
  {
    Monitor monitor(*backend_, model_, options_, observer);
    EXPECT_THROW(take_traffic().feed(monitor), Error);
  }
  const Path log_path = directory_ / "alerts.jsonl";
  const std::string complete_log = read_text(log_path);
  resize_file(log_path, complete_log.size() / 2);
  for (const size_t expected_count : {1, 0}) {
    send_frames(kSpoofer, 10);
    EXPECT_EQ(run_monitor().size(), expected_count);
    EXPECT_EQ(read_text(log_path), complete_log);
  }
}

TEST_F(MonitorTest, StorageFailureLosesNoAlertAndCorruptStateIsRefused) {
  options_.state_directory = directory_.path();
  write_file(directory_ / "evidence", "not a directory");
  send_frames(kSpoofer, 10);
  EXPECT_THAT(run_monitor(), ElementsAre(Field(&Alert::evidence_directory, Path())));
  EXPECT_THAT(log_, HasSubstr("was not saved"));
  std::string state = read_text(directory_ / "state.safetensors");
  state[state.size() - 5] ^= 1;
  write_file(directory_ / "state.safetensors", state);
  EXPECT_THAT([&] { run_monitor(); }, throws_error_with("cannot restore the state"));
}

TEST_F(MonitorTest, DriftIsReportedOnceAfterOneDayAcrossRestart) {
  // Moving the stored LO leakage is equivalent to a drift of the device's.
  Gallery& gallery = robust::get_gallery(model_.parts[0]);
  const int index = get_value_index(PayloadTerm::kLeakage, 0);
  gallery.templates[0].posterior.mean[index] +=
      8 * std::sqrt(gallery.spaces[0].session_covariance[index][0]);
  options_.state_directory = directory_.path();
  constexpr double kIntervalSeconds = 15 * 60;
  send_frames(gallery.templates[0].device, 100, kIntervalSeconds);
  run_monitor();
  EXPECT_THAT(events_, IsEmpty());
  send_frames(gallery.templates[0].device, 60, kIntervalSeconds);
  run_monitor();
  ASSERT_THAT(events_, ElementsAre(Field(&MonitorEvent::type, MonitorEventType::kDrift)));
  EXPECT_THAT(events_[0].json, HasSubstr(R"("differences":["lo_leakage"])"));
}

TEST_F(MonitorTest, ImpostorDoesNotChangeOwnersVerdicts) {
  struct RatioCollector final : MonitorObserver {
    void on_event(const MonitorEvent& /*event*/) override {}
    void on_verdict(const Packet& /*packet*/, const PacketVerdict& verdict) override {
      ratios.push_back(verdict.naming.claimed_score.ratio);
    }
    std::vector<float> ratios;
  } collector;
  options_.state_directory = directory_.path();
  for (int run = 0; run < 2; ++run) {
    send_frames(0, kFramesPerDevice, 61);
    send_frames(kSpoofer, 3 * kFramesPerDevice, 61);
    Monitor monitor(*backend_, model_, options_, collector);
    take_traffic().feed(monitor);
  }
  const std::span ratios(collector.ratios);
  EXPECT_THAT(std::vector(ratios.begin() + std::ssize(ratios) / 2, ratios.end()),
              testing::ElementsAreArray(ratios.data(), ratios.size() / 2));
}

}  // namespace
}  // namespace rfprint::test
