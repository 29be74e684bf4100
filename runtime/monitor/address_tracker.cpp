#include "runtime/monitor/address_tracker.hpp"

#include <algorithm>

namespace rfprint {
namespace {

/// A frame's contribution to the CUSUM of an address that cannot be verified.
struct UnverifiedStep {
  float value;
  const char* difference = "";  ///< Why the frame cannot be checked, if `value` is positive.
};

UnverifiedStep get_unverified_step(const Observation& frame) {
  // Below this SNR, an impostor's frames are seldom a mismatch.
  constexpr float kMinDecisiveSnrDb = 12;
  // The statistic grows if more than about a tenth of the frames cannot be checked.
  constexpr float kCheckedStep = -0.1F;
  using enum InconclusiveReason;
  const Naming& naming = frame.naming;
  if (naming.claimed < 0) return {1, "phy"};
  if (naming.reason == kAfterGap || naming.reason == kCollided) return {0};
  if (naming.reason == kClipped) return {1, "clipping"};
  if (naming.reason == kWeak) return {1, "snr"};
  if (naming.reason == kPoorFit) return {1, "fit"};
  if (naming.reason != kNone) return {1, "phy"};
  if (naming.claimed_score.status == TemplateStatus::kUnreliable) return {1, "enrolment"};
  if (frame.result.is_in_episode.value_or(false)) return {0};
  if (frame.packet.frame.snr_db >= kMinDecisiveSnrDb) return {kCheckedStep};
  return frame.result.verdict == Verdict::kKnown ? UnverifiedStep{-1} : UnverifiedStep{1, "snr"};
}

}  // namespace

std::optional<Finding> AddressTracker::add_frame(const Observation& frame) {
  std::optional<Finding> spoofing = track_spoofing(frame);
  if (spoofing || !frame.is_owner_trusted) return spoofing;
  return track_unverified(frame);
}

std::optional<Finding> AddressTracker::track_spoofing(const Observation& frame) {
  constexpr size_t kMaxFingerprintCount = 8;
  const VerificationResult& result = frame.result;
  if (!result.is_in_episode) return std::nullopt;
  const MacAddress& address = *frame.packet.frame.mac;
  const EpisodeKey key{.kind = AlertKind::kImpersonation, .address = address};
  const auto previous = spoofing_episodes_.find(address);
  if (previous != spoofing_episodes_.end() &&
      (previous->second.is_reported || previous->second.is_deferred) &&
      (result.alert || !*result.is_in_episode)) {
    spoofing_episodes_.erase(previous);
    evidence_->end_episode(key);
  }
  if (!result.is_suspect) return std::nullopt;

  SpoofingEpisode& episode = spoofing_episodes_[address];
  evidence_->add_suspect(key, frame, episode.is_reported);
  if (episode.is_reported) return std::nullopt;
  std::vector<Fingerprint>& fingerprints = episode.fingerprints;
  if (std::exchange(episode.family, frame.family) != frame.family) fingerprints.clear();
  if (fingerprints.size() == kMaxFingerprintCount) fingerprints.erase(fingerprints.begin());
  fingerprints.push_back(*frame.naming.fingerprint);
  if (!*result.is_in_episode) return std::nullopt;

  episode.frame_count = result.alert.value_or(episode.frame_count + 1);
  Alert alert{.kind = AlertKind::kImpersonation,
              .severity = frame.is_owner_trusted ? AlertSeverity::kHigh : AlertSeverity::kMedium,
              .device = *frame.owner,
              .frame_count = episode.frame_count};
  if (!limiter_->try_acquire(alert, frame.seconds, episode.is_deferred)) return std::nullopt;
  episode.is_reported = true;
  const FrameAverage mean = site_->average_fingerprints(
      frame.family,
      std::span(fingerprints).last(std::min<size_t>(fingerprints.size(), episode.frame_count)));
  const std::optional<ImpairmentDeviations> deviations =
      mean.get_frame_count() > 0 ? site_->compare_with_device(frame.family, alert.device, mean)
                                 : std::nullopt;
  if (deviations) {
    add_deviations(*deviations, alert);
  } else {
    // Only the turn-on of a wide frame is scored.
    alert.differences.emplace_back(kImpairmentGroupNames[static_cast<size_t>(Impairment::kTurnOn)]);
  }
  fingerprints = {};
  return Finding{std::move(alert), key};
}

std::optional<Finding> AddressTracker::track_unverified(const Observation& frame) {
  constexpr float kAlertSum = 20;
  constexpr float kMaxSum = 40;
  // An episode ends after this long without an unchecked frame: the first if checked frames have
  // outweighed it, and otherwise the second.
  constexpr double kMinQuietSeconds = 3600;
  constexpr double kMaxQuietSeconds = 86'400;
  const UnverifiedStep step = get_unverified_step(frame);
  const std::pair subject(*frame.packet.frame.mac, frame.family);
  const EpisodeKey key{AlertKind::kUnverifiedAddress, 0, subject.first, subject.second};
  if (const auto entry = unverified_episodes_.find(subject); entry != unverified_episodes_.end()) {
    UnverifiedEpisode& episode = entry->second;
    episode.sum = std::max(episode.sum + std::min(step.value, 0.0F), 0.0F);
    const double quiet_seconds = frame.seconds - episode.last_seconds;
    if (quiet_seconds > kMaxQuietSeconds ||
        (episode.sum == 0 && (!episode.is_reported || quiet_seconds > kMinQuietSeconds))) {
      unverified_episodes_.erase(entry);
      evidence_->end_episode(key);
    }
  }
  if (step.value <= 0) return std::nullopt;

  UnverifiedEpisode& episode = unverified_episodes_[subject];
  evidence_->add_suspect(key, frame, episode.is_reported);
  episode.sum = std::min(episode.sum + step.value, kMaxSum);
  episode.last_seconds = frame.seconds;
  if (episode.is_reported) return std::nullopt;
  ++episode.frame_count;
  if (episode.sum < kAlertSum) return std::nullopt;
  Alert alert{.kind = AlertKind::kUnverifiedAddress,
              .severity = AlertSeverity::kLow,
              .device = *frame.owner,
              .frame_count = episode.frame_count,
              .differences = {step.difference}};
  if (!limiter_->try_acquire(alert, frame.seconds, episode.is_deferred)) return std::nullopt;
  episode.is_reported = true;
  return Finding{std::move(alert), key};
}

void AddressTracker::save_state(MonitorSnapshot& snapshot) const {
  Json spoofed = Json::array();
  for (const auto& [address, episode] : spoofing_episodes_) {
    if (episode.is_reported) spoofed.push_back(to_string(address));
  }
  Json unverified = Json::array();
  for (const auto& [subject, episode] : unverified_episodes_) {
    unverified.push_back({{"mac", to_string(subject.first)},
                          {"family", subject.second},
                          {"sum", episode.sum},
                          {"frames", episode.frame_count},
                          {"last_seconds", episode.last_seconds},
                          {"is_reported", episode.is_reported}});
  }
  snapshot.description["spoofed_addresses"] = std::move(spoofed);
  snapshot.description["unverified_addresses"] = std::move(unverified);
}

void AddressTracker::load_state(const MonitorSnapshot& snapshot) {
  const Roster& roster = site_->get_model().roster;
  for (const Json& text : snapshot.description.at("spoofed_addresses")) {
    const MacAddress address = parse_stored_address(text);
    if (roster.owner(address) != nullptr) spoofing_episodes_[address].is_reported = true;
  }
  for (const Json& entry : snapshot.description.at("unverified_addresses")) {
    const MacAddress address = parse_stored_address(entry.at("mac"));
    if (roster.owner(address) == nullptr) continue;
    unverified_episodes_[{address, entry.at("family").get<Family>()}] = {
        entry.at("sum"), entry.at("frames"), entry.at("last_seconds"), entry.at("is_reported")};
  }
}

}  // namespace rfprint
