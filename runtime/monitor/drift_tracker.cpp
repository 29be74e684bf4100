#include "runtime/monitor/drift_tracker.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "runtime/recipes/recipe.hpp"

namespace rfprint {
namespace {

/// Returns the trusted device whose mean includes `frame`, or -1. A drifting device's frames stop
/// being verified, so it is enough that they are no evidence of spoofing.
int select_drifting_device(const Observation& frame) {
  const VerificationResult& result = frame.result;
  if (frame.owner == nullptr) return frame.is_verified() ? frame.naming.device : -1;
  const bool is_plausible = result.is_in_episode == false && !result.is_suspect;
  return frame.is_owner_trusted && is_plausible ? frame.naming.claimed : -1;
}

/// Returns the deviation that is reported, in standard deviations. With one transmit chain, it is
/// about where frames stop being verified. Errors in separating several chains have heavy tails.
float get_drift_threshold(const SubModel& part, const std::string& device) {
  const auto label =
      static_cast<int>(std::ranges::find(part.devices, device) - part.devices.begin());
  return get_recipe(part).is_multi_chain_device(part, label) ? 5 : kSignificantDeviation;
}

}  // namespace

std::optional<Json> DriftTracker::add_frame(const Observation& frame) {
  // One frame a minute is averaged, so that the mean spans hours whatever the traffic is, and a
  // device's warm-up has little weight.
  constexpr double kSampleIntervalSeconds = 60;
  constexpr int kMinSampleCount = 32;
  constexpr int kSamplesPerComparison = 8;
  // One location or one day's temperature can cause the deviation, so it must last this long.
  constexpr double kMinDurationSeconds = 86'400;
  // A report is not repeated until the deviation has been below this fraction of its threshold.
  constexpr float kRecoveredFraction = 0.6F;
  const int device_index = select_drifting_device(frame);
  if (device_index < 0 || frame.naming.fingerprint->is_wide != 0) return std::nullopt;
  const Fingerprint& fingerprint = *frame.naming.fingerprint;
  Track& track = tracks_[{device_index, frame.family, fingerprint.space}];
  if (frame.seconds < track.next_sample_seconds) return std::nullopt;
  track.next_sample_seconds = frame.seconds + kSampleIntervalSeconds;
  const FingerprintSpace& space =
      site_->get_galleries()[static_cast<size_t>(frame.family)]->spaces[fingerprint.space];
  track.average.add(space, fingerprint);
  track.cfo_hz +=
      (fingerprint.cfo_hz - track.cfo_hz) / static_cast<float>(track.average.get_frame_count());
  ++track.sample_count;
  if (track.sample_count < kMinSampleCount || track.sample_count % kSamplesPerComparison != 0)
    return std::nullopt;

  const std::string& device = site_->get_devices()[device_index];
  Fingerprint mean = track.average.get_fingerprint(space);
  mean.cfo_hz = track.cfo_hz;
  const std::optional<ImpairmentDeviations> deviations =
      site_->compare_with_device(frame.family, device, mean);
  if (!deviations) return std::nullopt;
  const float largest = std::ranges::max(*deviations);
  const float threshold = get_drift_threshold(*site_->get_model().part(frame.family), device);
  if (largest < kRecoveredFraction * threshold) track.is_reported = false;
  if (largest < threshold) {
    track.deviation_start_seconds.reset();
    return std::nullopt;
  }
  if (!track.deviation_start_seconds) track.deviation_start_seconds = frame.seconds;
  if (frame.seconds - *track.deviation_start_seconds < kMinDurationSeconds ||
      std::exchange(track.is_reported, true))
    return std::nullopt;
  Alert comparison;
  add_deviations(*deviations, comparison);
  Json fields{{"device", device},
              {"phy", get_family_name(frame.family)},
              {"differences", comparison.differences}};
  for (const auto& [name, deviation] : comparison.deviations)
    fields["deviations"][name] = round_to_decimals(deviation, 1);
  fields["message"] =
      fmt::format("the fingerprint of {} has drifted in {}; enrol it again from a new capture",
                  device, fmt::join(comparison.differences, " and "));
  return fields;
}

void DriftTracker::save_state(MonitorSnapshot& snapshot) const {
  Json tracks = Json::array();
  for (const auto& [key, track] : tracks_) {
    tracks.push_back({{"device", site_->get_devices()[std::get<0>(key)]},
                      {"family", std::get<Family>(key)},
                      {"average", snapshot.add_average(track.average)},
                      {"cfo_hz", track.cfo_hz},
                      {"samples", track.sample_count},
                      {"is_reported", track.is_reported}});
    if (track.deviation_start_seconds)
      tracks.back()["deviation_start_seconds"] = *track.deviation_start_seconds;
  }
  snapshot.description["drift"] = std::move(tracks);
}

void DriftTracker::load_state(const MonitorSnapshot& snapshot) {
  const std::vector<std::string>& devices = site_->get_devices();
  for (const Json& entry : snapshot.description.at("drift")) {
    const auto device = std::ranges::find(devices, entry.at("device").get<std::string>());
    const size_t family = entry.at("family");
    const std::optional<FrameAverage> average =
        snapshot.find_average(*site_, family, entry.at("average"));
    if (device == devices.end() || !average) continue;
    Track& track = tracks_[{static_cast<int>(device - devices.begin()), static_cast<Family>(family),
                            average->get_raw_mean().space}];
    track = {*average, entry.at("cfo_hz"), entry.at("samples"), 0, entry.at("is_reported")};
    if (entry.contains("deviation_start_seconds"))
      track.deviation_start_seconds = entry["deviation_start_seconds"].get<double>();
  }
}

}  // namespace rfprint
