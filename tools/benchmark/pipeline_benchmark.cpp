#include "tools/benchmark/pipeline_benchmark.hpp"

#include <cstring>
#include <map>
#include <numeric>

#include "dsp/simulator/scenario.hpp"
#include "dsp/simulator/simulator.hpp"
#include "dsp/wifi/ofdm.hpp"
#include "kernels/base/cancellation.hpp"
#include "kernels/base/random.hpp"
#include "rfprint/inference.hpp"
#include "runtime/input/stream_reader.hpp"
#include "runtime/recipes/recipe.hpp"

namespace rfprint {
namespace {

constexpr int kFrameCount = 200;
constexpr size_t kFrameSpacingSamples = 10'000;

struct TrafficSamples {
  std::vector<ComplexInt16> samples{};
  double rate_hz = ofdm::kSampleRateHz;
  double carrier_hz = 0;
  std::vector<int> wifi_channels{};

  void append(std::span<const Complex> values) {
    for (const Complex value : values)
      samples.push_back({static_cast<int16_t>(std::lrint(value.re * 32767)),
                         static_cast<int16_t>(std::lrint(value.im * 32767))});
  }
};

/// Returns noise, with one frame per kFrameSpacingSamples if `has_frames`.
TrafficSamples simulate_sparse_traffic(bool has_frames) {
  constexpr int kNoiseSampleCount = 256;
  Random random(0, RandomStream::kSelfTest);
  TrafficSamples traffic;
  for (Burst& burst : Simulator({}, 0).simulate_bursts(0, kFrameCount)) {
    // Pad the burst with noise that has the mean and power of the samples before its frame.
    std::vector<Complex>& x = burst.samples;
    const Complex dc = std::accumulate(x.data(), x.data() + kNoiseSampleCount, Complex{}) *
                       (1.0F / kNoiseSampleCount);
    float power = 0;
    for (int n = 0; n < kNoiseSampleCount; ++n) power += norm(x[n] - dc) / kNoiseSampleCount;
    if (!has_frames) x.clear();
    while (x.size() < kFrameSpacingSamples)
      x.push_back(dc + random.next_complex_normal() * std::sqrt(power));
    traffic.append(x);
  }
  return traffic;
}

TrafficSamples simulate_wideband_traffic(const std::vector<int>& wifi_channels, double rate_hz,
                                         double frames_per_second) {
  constexpr int kFramesPerDevice = 16;
  Scenario scenario{.devices = 2 * static_cast<int>(wifi_channels.size()),
                    .rate_hz = rate_hz,
                    .frames_per_second = frames_per_second};
  set_scenario_channels(scenario, wifi_channels, false, true);
  TrafficSamples traffic{{}, rate_hz, scenario.carrier_hz, wifi_channels};
  traffic.append(simulate_capture(scenario, 0, kFramesPerDevice).samples);
  return traffic;
}

TrafficSamples simulate_load(PipelineLoad load) {
  if (load == PipelineLoad::kThreeChannels)
    return simulate_wideband_traffic({1, 6, 11}, 80e6, 2000);
  if (load == PipelineLoad::kEightChannels)
    return simulate_wideband_traffic({36, 40, 44, 48, 52, 56, 60, 64}, 200e6, 0);
  return simulate_sparse_traffic(load != PipelineLoad::kNoiseOnly);
}

/// Repeats the samples of `traffic` until `seconds` have elapsed.
class LoopingStream final : public InputStream {
 public:
  LoopingStream(const TrafficSamples& traffic, double seconds)
      : samples_(traffic.samples), seconds_(seconds) {
    metadata.datatype = "ci16_le";
    metadata.rate_hz = traffic.rate_hz;
    metadata.carrier_hz = traffic.carrier_hz;
    pacing = Pacing::kBlocking;
  }

  ReceiveResult receive(std::span<std::byte> destination) override {
    if (!start_time) start_time = Clock::now();
    if (delivered_count >= 4 * kFrameSpacingSamples &&
        duration_to_seconds(Clock::now() - *start_time) > seconds_)
      return {.is_end_of_stream = true};
    const size_t offset = delivered_count % samples_.size();
    const size_t count =
        std::min(destination.size() / sizeof(ComplexInt16), samples_.size() - offset);
    std::memcpy(destination.data(), &samples_[offset], count * sizeof(ComplexInt16));
    delivered_count += count;
    return {.sample_count = count};
  }

  std::optional<Clock::time_point> start_time;
  size_t delivered_count = 0;

 private:
  std::span<const ComplexInt16> samples_;
  double seconds_;
};

/// Classifies and verifies packets, and records the latency after each of the two stages.
struct LatencyRecorder final : PacketSink {
  LatencyRecorder(Backend& backend, const Model& model)
      : identifier(backend, model), judge(model) {}

  bool needs_host_samples() const override { return false; }
  void begin(const Recording& /*recording*/) override { frame_count = 0; }
  void end(int64_t /*undetected*/) override {}
  void progress(const StreamStatistics& statistics) override {
    timing.lost_samples = statistics.get_total_loss().sample_count;
  }
  void take(std::span<const Packet> packets) override {
    const std::vector<Naming> namings = identifier.identify(packets);
    const Clock::time_point classification_time = Clock::now();
    frame_count += std::ssize(packets);
    for (size_t i = 0; i < packets.size(); ++i) {
      const Packet& packet = packets[i];
      judge.judge(packet.frame, namings[i], 0);
      if (!packet.ended) continue;
      timing.verdict.add(Clock::now() - *packet.ended);
      timing.fingerprint.add(
          classification_time - *packet.ended +
          seconds_to_duration(packet.frame.seconds - ofdm::kPreambleSamples / ofdm::kSampleRateHz));
    }
  }

  Identifier identifier;
  Judge judge;
  PipelineTiming timing;
  int64_t frame_count = 0;  ///< Of the current recording.
};

}  // namespace

PipelineTiming time_pipeline(Backend& backend, const TrainingSettings& settings, PipelineLoad load,
                             const IngestOptions& options) {
  static std::map<PipelineLoad, TrafficSamples> traffic_cache;
  if (!traffic_cache.contains(load)) traffic_cache[load] = simulate_load(load);
  const TrafficSamples& traffic = traffic_cache[load];
  TrainingSettings resampled_settings = settings;
  resampled_settings.sample_rate_hz = ofdm::kSampleRateHz;
  const Model model{{make_random_model(resampled_settings, Family::kOfdm)}};
  LatencyRecorder recorder(backend, model);
  InputOptions input_options{.ingest = options};
  input_options.ingest.seconds = 0;
  input_options.wifi_channels.numbers = traffic.wifi_channels;
  LoopingStream warm_up_stream(traffic, 0);
  read_stream(warm_up_stream, "", input_options, backend, recorder);

  auto owned_stream = std::make_unique<LoopingStream>(traffic, options.seconds);
  const LoopingStream& looping_stream = *owned_stream;
  std::unique_ptr<InputStream> stream = std::move(owned_stream);
  if (load == PipelineLoad::kRealTime) stream = make_paced_stream(std::move(stream));
  read_stream(*stream, "", input_options, backend, recorder);
  throw_if_stop_requested();
  const double seconds = duration_to_seconds(Clock::now() - *looping_stream.start_time);
  PipelineTiming& timing = recorder.timing;
  timing.samples_per_second = static_cast<double>(looping_stream.delivered_count) / seconds;
  timing.real_time_factor = timing.samples_per_second / traffic.rate_hz;
  timing.frames_per_second = static_cast<double>(recorder.frame_count) / seconds;
  return std::move(timing);
}

}  // namespace rfprint
