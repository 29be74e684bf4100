// Reception of several Wi-Fi channels from one capture, from samples to verdicts.
#include <map>

#include "dsp/simulator/scenario.hpp"
#include "runtime/input/capture_reader.hpp"
#include "tests/runtime/recipes/robust_support.hpp"

namespace rfprint::test {
namespace {

Scenario make_wideband_scenario(const std::vector<int>& wifi_channels, Scenario scenario) {
  set_scenario_channels(scenario, wifi_channels, false, false);
  return scenario;
}

/// Reads `capture` like an annotated SigMF recording. A packet's label is its true address, or is
/// empty if no frame was sent at its time on its channel.
std::vector<Packet> read_wideband(Backend& backend, const SimulatedCapture& capture,
                                  const char* wifi_channels = "all", size_t chunk_size = 1 << 20) {
  CaptureMetadata metadata{.rate_hz = capture.rate_hz, .carrier_hz = capture.carrier_hz};
  for (const SimulatedFrame& frame : capture.frames) {
    // The label is looked up 8 us into a frame, so this accepts a timing error of 1 us.
    const auto microsecond = static_cast<int64_t>(capture.rate_hz * 1e-6);
    metadata.annotations.push_back({frame.sample + 7 * microsecond, 2 * microsecond,
                                    to_string(frame.mac), "",
                                    get_wifi_channel_band(frame.center_offset_hz)});
  }
  PacketList list;
  CaptureReader reader(backend, metadata, "capture", "location",
                       {.wifi_channels = WifiChannels::parse(wifi_channels)}, list);
  const std::span samples(capture.samples);
  for (size_t first = 0; first < samples.size(); first += chunk_size)
    reader.push(samples.subspan(first, std::min(chunk_size, samples.size() - first)));
  reader.finish();
  return std::move(list.packets);
}

std::vector<Packet> read_wideband(const SimulatedCapture& capture,
                                  const char* wifi_channels = "all") {
  return read_wideband(*make_cpu_backend(), capture, wifi_channels);
}

/// Expects that `packets` are at least 98% of the capture's frames, each once and on its channel.
void expect_each_frame_once(const std::vector<Packet>& packets, const SimulatedCapture& capture) {
  std::map<std::string, int64_t> last_samples;
  for (const Packet& packet : packets) {
    const Frame& frame = packet.frame;
    const std::string& label = packet.device;
    EXPECT_NE(label, "") << "sample " << frame.sample << " at " << frame.carrier_hz;
    EXPECT_GT(frame.sample - std::exchange(last_samples[label], frame.sample), 400);
    EXPECT_EQ(frame.carrier_hz, capture.carrier_hz + frame.center_offset_hz);
  }
  EXPECT_GE(100 * packets.size(), 98 * capture.frames.size());
}

TEST(Wideband, ThreeChannelsGiveTheFramesAndDevicesOfEachAlone) {
  Scenario scenario = kScenario;
  scenario.rate_mbps = 12;
  const Model model = train_robust(simulate_packets(scenario, 30, 0));
  for (const float gain_db : {0.0F, 20.0F}) {
    scenario.first_channel_gain_db = gain_db;
    const SimulatedCapture capture =
        simulate_capture(make_wideband_scenario({1, 6, 11}, scenario), 1, 10);
    ASSERT_EQ(capture.rate_hz, 80e6);
    for (const char* wifi_channels : {"1,6,11", "all"}) {
      SCOPED_TRACE(testing::Message() << wifi_channels << " with " << gain_db << " dB");
      const std::vector<Packet> packets = read_wideband(capture, wifi_channels);
      expect_each_frame_once(packets, capture);
      for (const Packet& packet : packets) {
        EXPECT_EQ(to_string(packet.frame.mac.value_or(MacAddress{})), packet.device);
      }
      const VerdictStatistics verdicts(model, packets);
      EXPECT_GT(verdicts.accuracy, 0.98F);
      EXPECT_EQ(verdicts.alert_count, 0);
    }
  }
}

TEST(Wideband, DeviceEnrolledOnOneChannelIsTrustedOnAnother) {
  Scenario scenario = kScenario;
  scenario.rate_mbps = 12;
  const auto receive_channel = [&](int wifi_channel, double center_hz, int location, int count) {
    scenario.wifi_channels = {wifi_channel};
    scenario.carrier_hz = center_hz;
    scenario.rate_hz = 40e6;
    return read_wideband(simulate_capture(scenario, location, count));
  };
  // The last channel of each band has the receiver's DC offset inside its band, or at its edge.
  for (const auto& [first, first_center_hz, second, second_center_hz] :
       {std::tuple(1, 2412e6, 13, 2467e6), {36, 5190e6, 165, 5818e6}}) {
    const Model model = train_robust(receive_channel(first, first_center_hz, 0, 30));
    const VerdictStatistics same(model, receive_channel(first, first_center_hz, 1, 10));
    const VerdictStatistics other(model, receive_channel(second, second_center_hz, 1, 10));
    EXPECT_GT(other.accuracy, 0.98F) << second;
    EXPECT_GT(other.trusted_fraction, std::max(same.trusted_fraction - 0.05F, 0.8F)) << second;
    EXPECT_EQ(other.alert_count, 0) << second;
  }
}

// At this SNR a frame's sidelobes and its I/Q image are far above the noise.
TEST(Wideband, StrongFramesAreReportedOnlyOnTheirOwnChannel) {
  for (const Traffic traffic : {Traffic::kOfdm, Traffic::kDsss}) {
    const SimulatedCapture capture = simulate_capture({.devices = 6,
                                                       .placement = Placement::kMultiLocation,
                                                       .snr_db = 70,
                                                       .rate_hz = 80e6,
                                                       .traffic = traffic,
                                                       .body_bytes = 1,
                                                       .ht_fraction = 0.5F,
                                                       .wifi_channels = {2}},
                                                      0, traffic == Traffic::kOfdm ? 5 : 1);
    expect_each_frame_once(read_wideband(capture), capture);
    EXPECT_THAT(read_wideband(capture, "3,4"), testing::IsEmpty());
    EXPECT_THAT(read_wideband(capture, "10"), testing::IsEmpty()) << "the mirror channel";
  }
}

TEST(Wideband, WideFramesAreReportedOnce) {
  const SimulatedCapture capture = simulate_capture({.devices = 6,
                                                     .rate_hz = 160e6,
                                                     .carrier_hz = 5250e6,
                                                     .wideband_fraction = 1,
                                                     .wide_frame_fraction = 0.8F,
                                                     .wifi_channels = {48}},
                                                    0, 4);
  const std::vector<Packet> packets = read_wideband(capture);
  ASSERT_EQ(packets.size(), capture.frames.size());
  for (size_t i = 0; i < packets.size(); ++i)
    EXPECT_LT(std::abs(packets[i].frame.sample - capture.frames[i].sample), 160);
}

class WidebandReception : public BackendTest {};
ON_BOTH_BACKENDS(WidebandReception);

TEST_P(WidebandReception, FramesDoNotDependOnChunkSizeOrBackEnd) {
  const SimulatedCapture capture = simulate_capture(
      make_wideband_scenario({1, 6}, {.devices = 2, .rate_mbps = 24, .body_bytes = 1}), 0, 2);
  const auto get_fields = [](const Packet& packet) {
    return std::tie(packet.frame.sample, packet.frame.carrier_hz, packet.frame.psdu,
                    packet.frame.digest);
  };
  const std::vector<Packet> expected = read_wideband(capture, "1,2,6");
  expect_each_frame_once(expected, capture);
  EXPECT_TRUE(std::ranges::equal(read_wideband(get_backend(), capture, "1,2,6", 1777), expected, {},
                                 get_fields, get_fields));
}

}  // namespace
}  // namespace rfprint::test
