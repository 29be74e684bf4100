#include "runtime/input/simulation.hpp"

#include <fmt/format.h>

#include "dsp/simulator/wideband_capture.hpp"
#include "dsp/wifi/channels.hpp"
#include "io/sigmf_writer.hpp"
#include "kernels/base/cancellation.hpp"
#include "rfprint/error.hpp"
#include "runtime/input/capture_reader.hpp"

namespace rfprint {
namespace {

const char* get_placement_name(const Scenario& scenario) {
  return scenario.placement == Placement::kSingleLocation ? "sl" : "ml";
}

/// Returns a name with the parameters that distinguish captures of the same transmitters.
std::string make_capture_name(const Scenario& scenario, int location) {
  std::string name = fmt::format("{}-location-{:03}", get_placement_name(scenario), location);
  if (scenario.traffic != Traffic::kOfdm)
    name += scenario.traffic == Traffic::kDsss ? "-dsss" : "-mixed";
  if (scenario.day != 0) name += fmt::format("-day-{}", scenario.day);
  if (scenario.receiver != 0) name += fmt::format("-receiver-{}", scenario.receiver);
  return name;
}

CaptureMetadata make_simulated_metadata(const Scenario& scenario) {
  CaptureMetadata metadata;
  metadata.rate_hz = scenario.rate_hz;
  metadata.carrier_hz = scenario.carrier_hz;
  metadata.hardware = fmt::format("{} {}", kSimulatedHardwarePrefix, scenario.receiver);
  metadata.description = fmt::format(
      "Simulated: seed {}, {} devices, {} placement, TGn-{} {} line of sight, {} dB SNR, day {}",
      scenario.seed, scenario.devices, get_placement_name(scenario), scenario.tgn_model,
      scenario.line_of_sight ? "with" : "without", scenario.snr_db, scenario.day);
  return metadata;
}

void append_annotations(const Scenario& scenario, std::span<const SimulatedFrame> frames,
                        CaptureMetadata& metadata) {
  for (const SimulatedFrame& frame : frames) {
    metadata.annotations.push_back({frame.sample, frame.sample_count, to_string(frame.mac)});
    if (!scenario.wifi_channels.empty())
      metadata.annotations.back().band = get_wifi_channel_band(frame.center_offset_hz);
  }
}

/// Simulates one location's capture in chunks.
class CaptureGenerator {
 public:
  /// Throws Error if an argument is out of range.
  CaptureGenerator(const Scenario& scenario, int location, int frames_per_device)
      : scenario_(&scenario),
        location_(location),
        simulator_(scenario, location),
        frame_count_(int64_t{frames_per_device} * scenario.devices) {
    if (location < 0) throw Error(fmt::format("location is {}; expected at least 0", location));
    if (frames_per_device < 1)
      throw Error(fmt::format("the number of frames per device is {}; expected at least 1",
                              frames_per_device));
  }

  /// Calls consume_chunk(samples, frames) for each chunk in order. The frames' sample indices refer
  /// to the whole capture.
  template <class Callback>
  void for_each_chunk(Callback consume_chunk) const {
    if (!scenario_->wifi_channels.empty()) {
      WidebandCapture capture(*scenario_, simulator_, location_, frame_count_);
      while (const std::optional<WidebandCapture::Chunk> chunk = capture.simulate_chunk()) {
        throw_if_stop_requested();
        consume_chunk(chunk->samples, chunk->frames);
      }
      return;
    }
    // Long idle intervals would make a chunk of many bursts large.
    const int64_t chunk_size = scenario_->frames_per_second == 0 ? 64 : 4;
    int64_t position = 0;
    for (int64_t first_frame = 0; first_frame < frame_count_; first_frame += chunk_size) {
      throw_if_stop_requested();
      const auto burst_count = static_cast<int>(std::min(chunk_size, frame_count_ - first_frame));
      std::vector<Complex> samples;
      std::vector<SimulatedFrame> frames;
      for (const Burst& burst : simulator_.simulate_bursts(first_frame, burst_count)) {
        frames.push_back(
            {position + std::llround(burst.start), std::llround(burst.duration), burst.mac});
        position += std::ssize(burst.samples);
        samples.insert(samples.end(), burst.samples.begin(), burst.samples.end());
      }
      consume_chunk(samples, frames);
    }
  }

 private:
  const Scenario* scenario_;
  int location_;
  Simulator simulator_;
  int64_t frame_count_;
};

}  // namespace

Path get_capture_stem(const Scenario& scenario, int location, const Path& output_directory) {
  return output_directory / make_capture_name(scenario, location);
}

SimulatedCapture simulate_capture(const Scenario& scenario, int location, int frames_per_device) {
  const CaptureGenerator generator(scenario, location, frames_per_device);
  SimulatedCapture capture{{}, scenario.rate_hz, scenario.carrier_hz, {}};
  generator.for_each_chunk(
      [&](std::span<const Complex> samples, std::span<const SimulatedFrame> frames) {
        capture.samples.insert(capture.samples.end(), samples.begin(), samples.end());
        capture.frames.insert(capture.frames.end(), frames.begin(), frames.end());
      });
  return capture;
}

std::vector<Path> simulate_locations(const Scenario& scenario, int first_location,
                                     int location_count, int frames_per_device,
                                     const Path& output_directory) {
  std::vector<Path> metadata_paths;
  for (int location = first_location; location < first_location + location_count; ++location) {
    const CaptureGenerator generator(scenario, location, frames_per_device);
    create_directories(output_directory);
    const Path stem = get_capture_stem(scenario, location, output_directory);
    SigmfWriter writer(stem);
    CaptureMetadata metadata = make_simulated_metadata(scenario);
    generator.for_each_chunk(
        [&](std::span<const Complex> samples, std::span<const SimulatedFrame> frames) {
          append_annotations(scenario, frames, metadata);
          writer.append(samples);
        });
    writer.commit(metadata);
    metadata_paths.push_back(Path(stem).concat(".sigmf-meta"));
  }
  return metadata_paths;
}

void receive_location(Backend& backend, const Scenario& scenario, int location,
                      int frames_per_device, PacketSink& sink) {
  const CaptureGenerator generator(scenario, location, frames_per_device);
  CaptureMetadata metadata = make_simulated_metadata(scenario);
  const std::string name = make_capture_name(scenario, location);
  InputOptions options{.wifi_channels = {scenario.wifi_channels}};
  // Only the simulated channels are searched, which is faster at a high sample rate.
  for_each_wifi_channel([&](int number, double frequency_hz) {
    if (scenario.wifi_channels.empty() && frequency_hz == scenario.carrier_hz)
      options.wifi_channels.numbers = {number};
  });
  CaptureReader reader(backend, metadata, name, name, options, sink);
  generator.for_each_chunk(
      [&](std::span<const Complex> samples, std::span<const SimulatedFrame> frames) {
        append_annotations(scenario, frames, metadata);
        reader.push(samples);
      });
  reader.finish();
}

}  // namespace rfprint
