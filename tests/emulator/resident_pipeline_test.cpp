// Counts the traffic between the host and the emulated GPU while `robust` identifies a capture.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "kernels/buffer.hpp"
#include "kernels/ops/convert_samples.hpp"
#include "tests/emulator/runtime.hpp"
#include "tests/runtime/recipes/robust_support.hpp"

namespace rfprint::test {
namespace {

using emulator::HostTraffic;

HostTraffic subtract(const HostTraffic& end, const HostTraffic& start) {
  return {end.launch_count - start.launch_count,
          end.synchronization_count - start.synchronization_count,
          end.uploaded_bytes - start.uploaded_bytes, end.downloaded_bytes - start.downloaded_bytes,
          end.pinned_read_bytes - start.pinned_read_bytes};
}

/// Computes verdicts as `identify` does, and records the traffic up to the end of each call.
struct VerdictRecorder final : PacketSink {
  VerdictRecorder(Backend& backend, const Model& model) : pipeline(backend, model) {}

  bool needs_host_samples() const override { return false; }
  void begin(const Recording& recording) override { pipeline.begin_recording(recording); }
  void take(std::span<const Packet> packets) override {
    std::ranges::move(pipeline.process_packets(packets), std::back_inserter(verdicts));
    traffic.push_back(emulator::get_host_traffic());
  }
  void end(int64_t /*undetected_count*/) override {}

  VerdictPipeline pipeline;
  std::vector<PacketVerdict> verdicts;
  std::vector<HostTraffic> traffic;
};

Scenario make_scenario(Traffic traffic) {
  Scenario scenario = kScenario;
  scenario.devices = 3;
  scenario.traffic = traffic;
  scenario.rate_mbps = traffic == Traffic::kOfdm ? 24 : 11;
  return scenario;
}

const Model& get_model() {
  static const Model model = [] {
    std::vector<Packet> packets = simulate_packets(make_scenario(Traffic::kOfdm), 10, 0);
    std::ranges::move(simulate_packets(make_scenario(Traffic::kDsss), 10, 0),
                      std::back_inserter(packets));
    return train_robust(packets, nullptr, 3);
  }();
  return model;
}

struct BlockMeasurement {
  HostTraffic traffic;
  long sample_count;
};

/// Identifies three copies of one block on both back ends, and compares the verdicts. The
/// block has OFDM and 802.11b frames of `device_count` devices, and is padded with zeros to
/// `min_sample_count`. Returns the last block's traffic, by when the tables have been uploaded and
/// the buffers have grown.
BlockMeasurement measure_block(int device_count, int ofdm_frames_per_device,
                               const std::vector<int>& wifi_channels, long min_sample_count = 0) {
  constexpr int kBlockCount = 3;
  std::vector<int16_t> block;
  double rate_hz = 0;
  InputOptions options;
  for (const Traffic traffic : {Traffic::kDsss, Traffic::kOfdm}) {
    Scenario scenario = make_scenario(traffic);
    scenario.devices = device_count;
    if (!wifi_channels.empty()) {
      scenario.rate_hz = 40e6;
      scenario.wifi_channels = wifi_channels;
    }
    const SimulatedCapture capture =
        simulate_capture(scenario, 0, traffic == Traffic::kOfdm ? ofdm_frames_per_device : 1);
    for (const Complex x : capture.samples) {
      block.insert(block.end(), {static_cast<int16_t>(std::lrint(x.re * 32767)),
                                 static_cast<int16_t>(std::lrint(x.im * 32767))});
    }
    rate_hz = capture.rate_hz;
    options.radio.frequency_hz = capture.carrier_hz;
  }
  if (!wifi_channels.empty())
    options.wifi_channels = WifiChannels::parse(fmt::format("{}", fmt::join(wifi_channels, ",")));
  block.resize(std::max<size_t>(block.size(), 2 * min_sample_count));
  options.chunk_samples = static_cast<int>(block.size() / 2);
  std::vector<int16_t> components;
  for (int i = 0; i < kBlockCount; ++i)
    components.insert(components.end(), block.begin(), block.end());

  const std::array backends{make_cpu_backend(), make_cuda_backend()};
  VerdictRecorder expected(*backends[0], get_model());
  VerdictRecorder actual(*backends[1], get_model());
  read_packets(components, rate_hz, options, *backends[0], expected);
  read_packets(components, rate_hz, options, *backends[1], actual);
  EXPECT_EQ(expected.verdicts.size(),
            extent(kBlockCount, device_count, ofdm_frames_per_device + 1));
  EXPECT_EQ(actual.verdicts.size(), expected.verdicts.size());
  for (size_t i = 0; i < std::min(actual.verdicts.size(), expected.verdicts.size()); ++i) {
    const VerificationResult& result = actual.verdicts[i].verification;
    const VerificationResult& cpu_result = expected.verdicts[i].verification;
    EXPECT_EQ(
        std::tie(result.verdict, result.device, result.trusted, result.reason),
        std::tie(cpu_result.verdict, cpu_result.device, cpu_result.trusted, cpu_result.reason))
        << "frame " << i;
    EXPECT_NEAR(result.llr, cpu_result.llr, 0.05) << "frame " << i;
  }
  EXPECT_GT(expected.pipeline.get_summary().verdict_counts[static_cast<size_t>(Verdict::kKnown)],
            0);
  return {subtract(actual.traffic.at(kBlockCount - 1), actual.traffic.at(kBlockCount - 2)),
          options.chunk_samples};
}

void expect_traffic_limits(const BlockMeasurement& block) {
  const HostTraffic& traffic = block.traffic;
  const double bytes_per_sample =
      static_cast<double>(traffic.uploaded_bytes + traffic.pinned_read_bytes) /
      static_cast<double>(block.sample_count);
  EXPECT_GE(bytes_per_sample, 4);
  EXPECT_LE(bytes_per_sample, 4.1);
  EXPECT_LE(traffic.synchronization_count, 2);
  testing::Test::RecordProperty(
      "traffic",
      fmt::format("{:.3f} bytes for each of {} samples, {} launches, {} synchronizations",
                  bytes_per_sample, block.sample_count, traffic.launch_count,
                  traffic.synchronization_count));
}

TEST(HostTraffic, CountsCopiesWaitsAndPinnedReads) {
  if (!emulator::enable_pinned_read_counting()) GTEST_SKIP() << "it needs x86-64 Linux";
  constexpr int kCount = 800;
  const auto backend = make_cuda_backend();
  const Buffer<Complex> input(*backend, kCount, MemoryKind::kPinnedHost);
  const Buffer<ComplexBf16> output(*backend, kCount, MemoryKind::kPinnedHost);
  Buffer<float> copied(*backend, 10);
  const HostTraffic start = emulator::get_host_traffic();
  backend->run(ConvertToComplexBf16{kCount, input.data(), output.data()});
  copied.write(std::vector<float>(3));
  copied.read();
  const HostTraffic traffic = subtract(emulator::get_host_traffic(), start);
  EXPECT_EQ(traffic.launch_count, 1);
  EXPECT_EQ(traffic.pinned_read_bytes, kCount * sizeof(Complex));
  EXPECT_EQ(traffic.uploaded_bytes, 3 * sizeof(float));
  EXPECT_EQ(traffic.downloaded_bytes, 10 * sizeof(float));
  EXPECT_EQ(traffic.synchronization_count, 3);  // Two waits, and a download to pageable memory.
}

TEST(ResidentPipeline, UploadsSamplesOnceWithLaunchesIndependentOfFrameCount) {
  emulator::enable_pinned_read_counting();
  const BlockMeasurement saturated = measure_block(2, 6, {});
  expect_traffic_limits(saturated);
  EXPECT_LE(saturated.traffic.launch_count,
            measure_block(1, 2, {}, saturated.sample_count).traffic.launch_count);
}

TEST(ResidentPipeline, LaunchesAreIndependentOfWifiChannelCount) {
  emulator::enable_pinned_read_counting();
  const BlockMeasurement two_channels = measure_block(2, 2, {4, 8});
  expect_traffic_limits(two_channels);
  EXPECT_LE(two_channels.traffic.launch_count,
            measure_block(1, 2, {4}, two_channels.sample_count).traffic.launch_count);
}

}  // namespace
}  // namespace rfprint::test
