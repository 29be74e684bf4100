#include "runtime/monitor/radio_tracker.hpp"

#include <algorithm>
#include <cmath>

#include "dsp/wifi/mac.hpp"

namespace rfprint {
namespace {

/// The values of RadioState's sums that raise an alert.
constexpr float kUnknownAlertSum = 12;
constexpr float kSsidAlertSum = 6;
/// The lower bound of both sums. It limits how long another radio can use the address of a radio
/// that has been accounted for.
constexpr float kMinRadioSum = -12;
/// The step of a frame that cannot be attributed both by its address and by its fingerprint.
constexpr float kPartialStep = 0.5F;
/// A frame without an address is tracked only if its ratio for every device is below this.
constexpr float kAddresslessUnknownRatio = -8;
/// A radio is not an any-address device once RadioState::overlap_count has reached this.
constexpr int kMinOverlapCount = 3;
/// A radio is forgotten after this long without a frame.
constexpr double kRadioTimeoutSeconds = 30 * 86'400;

EpisodeKey make_radio_key(RadioId id) { return {AlertKind::kUnknownTransmitter, id}; }

}  // namespace

RadioTracker::RadioTracker(const SiteModel& site, AlertLimiter& limiter, EvidenceBuffer& evidence)
    : site_(&site),
      limiter_(&limiter),
      evidence_(&evidence),
      clusterer_(site.get_galleries()),
      presences_(site.get_devices().size()) {}

void RadioTracker::erase_state(RadioId id) {
  states_.erase(id);
  evidence_->end_episode(make_radio_key(id));
}

RadioId RadioTracker::assign_radio(const Observation& frame) {
  if (frame.seconds >= next_expiry_seconds_) {
    constexpr double kExpiryIntervalSeconds = 3600;
    next_expiry_seconds_ = frame.seconds + kExpiryIntervalSeconds;
    std::vector<RadioId> expired_ids;
    for (const auto& [id, radio] : clusterer_.get_radios()) {
      if (frame.seconds - radio.last_seconds > kRadioTimeoutSeconds) expired_ids.push_back(id);
    }
    for (const RadioId id : expired_ids) {
      clusterer_.remove_radio(id);
      erase_state(id);
    }
  }
  const auto [id, absorbed_id, evicted_id] =
      clusterer_.add_frame(frame.packet.frame.mac, static_cast<int>(frame.family),
                           frame.get_usable_fingerprint(), frame.seconds);
  if (evicted_id) {
    erase_state(*evicted_id);
    ++evicted_count_;
  }
  if (absorbed_id) {
    const RadioState absorbed = states_[*absorbed_id];
    RadioState& state = states_[id];
    state.unknown_sum = std::max(state.unknown_sum + absorbed.unknown_sum, kMinRadioSum);
    state.ssid_sum = std::max(state.ssid_sum + absorbed.ssid_sum, kMinRadioSum);
    state.unexplained_count += absorbed.unexplained_count;
    state.reported_severity = std::max(state.reported_severity, absorbed.reported_severity);
    if (!state.ssid || absorbed.ssid_sum > 0) state.ssid = absorbed.ssid;
    evidence_->merge_episode(make_radio_key(*absorbed_id), make_radio_key(id));
    states_.erase(*absorbed_id);
  }
  return id;
}

int RadioTracker::find_explaining_device(const Observation& frame, RadioId id, RadioState& state) {
  constexpr double kOverlapTimeoutSeconds = 600;
  const Naming& naming = frame.naming;
  if (state.nearest_vote_count == 0) state.nearest_device = naming.device;
  constexpr int kMaxVoteCount = 16;
  state.nearest_vote_count = std::min(
      state.nearest_vote_count + (naming.device == state.nearest_device ? 1 : -1), kMaxVoteCount);

  // An alert needs a majority of frames, so this is lower than the threshold of one `known` frame.
  const float min_ratio =
      kKnownRatio + std::log(static_cast<float>(site_->get_devices().size())) / 2;
  if (naming.score.get_total() >= min_ratio && naming.score.status != TemplateStatus::kUnreliable) {
    if (frame.result.verdict == Verdict::kKnown && naming.device == state.nearest_device &&
        state.unknown_sum < 0)
      presences_[naming.device] = {frame_index_, id};
    return naming.device;
  }
  // A device that may use any address accounts for every frame with a positive ratio, unless it
  // is being verified as another radio at the same time.
  const int device = naming.any_address_device;
  if (device < 0 || naming.any_address_score.status == TemplateStatus::kUnreliable) return -1;
  const float ratio = naming.any_address_score.get_total();
  if (ratio <= kContradictionRatio) return -1;
  if (frame.seconds - state.overlap_seconds > kOverlapTimeoutSeconds) state.overlap_count = 0;
  const Presence& presence = presences_[device];
  if (presence.radio != id && state.last_frame_index > 0 &&
      presence.frame_index > state.last_frame_index) {
    state.overlap_count = std::min(state.overlap_count + 1, kMinOverlapCount);
    state.overlap_seconds = frame.seconds;
  }
  return ratio >= 0 && state.overlap_count < kMinOverlapCount ? device : -1;
}

std::optional<Finding> RadioTracker::add_frame(const Observation& frame) {
  ++frame_index_;
  const Frame& received = frame.packet.frame;
  if (frame.owner != nullptr && frame.is_verified())
    presences_[frame.naming.device] = {frame_index_, 0};
  if (frame.is_owner_trusted) return std::nullopt;
  const Fingerprint* fingerprint = frame.get_usable_fingerprint();
  const bool is_narrow = fingerprint != nullptr && fingerprint->is_wide == 0;
  if (!received.mac && !(is_narrow && frame.naming.score.get_total() < kAddresslessUnknownRatio))
    return std::nullopt;
  std::optional<std::string> ssid = received.mac ? get_announced_ssid(received.psdu) : std::nullopt;
  const bool has_protected_ssid = ssid && site_->is_protected_ssid(*ssid);
  // A listed device that is not trusted is of interest only if it announces a protected SSID.
  if (frame.owner != nullptr && !has_protected_ssid) return std::nullopt;

  const RadioId id = assign_radio(frame);
  RadioState& state = states_[id];
  const int device = is_narrow ? find_explaining_device(frame, id, state) : -1;
  state.last_frame_index = frame_index_;
  // A frame that cannot be checked does not count against a radio that has been accounted for. Nor
  // does one that is plausible for an any-address device, whose ratios are low at some locations.
  const bool is_plausible = frame.naming.any_address_device >= 0 &&
                            state.overlap_count < kMinOverlapCount &&
                            frame.naming.any_address_score.get_total() > kContradictionRatio;
  const auto get_step = [&](bool is_explained, float sum) {
    if (is_explained) return -1.0F;
    if (is_narrow && received.mac && !(sum < 0 && is_plausible)) return 1.0F;
    return sum >= 0 ? kPartialStep : 0;
  };
  float step = 0;
  if (frame.owner == nullptr) {
    step = get_step(device >= 0, state.unknown_sum);
    state.unknown_sum = std::clamp(state.unknown_sum + step, kMinRadioSum, 2 * kUnknownAlertSum);
  }
  if (has_protected_ssid) {
    step = get_step(frame.owner == nullptr && device >= 0 && site_->may_announce(device, *ssid),
                    state.ssid_sum);
    // A radio that was reported without the SSID gets a second alert, with its own evidence.
    if (state.reported_severity == AlertSeverity::kMedium && state.ssid_sum <= 0)
      evidence_->end_episode(make_radio_key(id));
    state.ssid_sum = std::clamp(state.ssid_sum + step, kMinRadioSum, 2 * kSsidAlertSum);
  }
  if (ssid && !ssid->empty() && (has_protected_ssid || state.ssid_sum <= 0))
    state.ssid = std::move(ssid);

  if (state.unknown_sum <= 0 && state.ssid_sum <= 0) {
    state.unexplained_count = 0;
    if (!state.reported_severity) evidence_->end_episode(make_radio_key(id));
    return std::nullopt;
  }
  if (step <= 0) return std::nullopt;
  constexpr int kMaxFrameCount = 1 << 20;
  state.unexplained_count = std::min(state.unexplained_count + 1, kMaxFrameCount);
  // A radio's first frame is not kept, so that a flood of single frames copies no samples.
  if (state.unexplained_count > 1) {
    const AlertSeverity severity =
        state.ssid_sum > 0 ? AlertSeverity::kHigh : AlertSeverity::kMedium;
    evidence_->add_suspect(make_radio_key(id), frame, state.reported_severity >= severity);
  }
  return raise_alert(frame, id, state);
}

std::optional<Finding> RadioTracker::raise_alert(const Observation& frame, RadioId id,
                                                 RadioState& state) {
  const bool is_unknown = state.unknown_sum >= kUnknownAlertSum;
  const bool misuses_ssid = state.ssid_sum >= kSsidAlertSum || (is_unknown && state.ssid_sum > 0);
  const AlertSeverity severity = misuses_ssid ? AlertSeverity::kHigh : AlertSeverity::kMedium;
  if (!(is_unknown || misuses_ssid) || state.reported_severity >= severity) return std::nullopt;
  Alert alert{.kind = AlertKind::kUnknownTransmitter,
              .severity = severity,
              .device = frame.owner != nullptr ? *frame.owner : "",
              .frame_count = state.unexplained_count,
              .ssid = state.ssid};
  if (!limiter_->try_acquire(alert, frame.seconds, state.is_deferred)) return std::nullopt;
  state.reported_severity = severity;
  clusterer_.pin_radio(id);

  const Radio& radio = clusterer_.get_radios().at(id);
  alert.addresses.reserve(radio.addresses.size());
  for (const RadioAddress& entry : radio.addresses) alert.addresses.push_back(entry.address);
  if (misuses_ssid) alert.differences.emplace_back("ssid");
  if (frame.owner == nullptr && !radio.addresses.empty()) alert.differences.emplace_back("address");
  if (state.nearest_device >= 0 && !radio.signatures.empty()) {
    alert.nearest_device = site_->get_devices()[state.nearest_device];
    const RadioSignature& signature = *std::ranges::max_element(
        radio.signatures, {}, [](const auto& entry) { return entry.average.get_frame_count(); });
    if (const std::optional<ImpairmentDeviations> deviations = site_->compare_with_device(
            static_cast<Family>(signature.gallery_index), alert.nearest_device, signature.average))
      add_deviations(*deviations, alert);
  }
  return Finding{std::move(alert), make_radio_key(id)};
}

int64_t RadioTracker::count_reported_radios() const {
  return std::ranges::count_if(
      states_, [](const auto& entry) { return entry.second.reported_severity.has_value(); });
}

void RadioTracker::save_state(MonitorSnapshot& snapshot) const {
  Json radios = Json::array();
  for (const auto& [id, radio] : clusterer_.get_radios()) {
    const RadioState& state = states_.at(id);
    Json addresses = Json::array();
    for (const RadioAddress& entry : radio.addresses)
      addresses.push_back({{"mac", to_string(entry.address)}, {"votes", entry.vote_count}});
    Json signatures = Json::array();
    for (const RadioSignature& signature : radio.signatures) {
      signatures.push_back({{"family", signature.gallery_index},
                            {"support", signature.support},
                            {"seconds", signature.seconds},
                            {"average", snapshot.add_average(signature.average)}});
    }
    radios.push_back(
        {{"id", id},
         {"frames", radio.frame_count},
         {"last_seconds", radio.last_seconds},
         {"unknown_sum", state.unknown_sum},
         {"ssid_sum", state.ssid_sum},
         {"unexplained_frames", state.unexplained_count},
         {"severity", state.reported_severity ? Json(*state.reported_severity) : Json()},
         {"addresses", std::move(addresses)},
         {"signatures", std::move(signatures)}});
  }
  snapshot.description["radios"] = std::move(radios);
}

void RadioTracker::load_state(const MonitorSnapshot& snapshot) {
  for (const Json& entry : snapshot.description.at("radios")) {
    const RadioId id = entry.at("id");
    RadioState& state = states_[id] = {entry.at("unknown_sum"), entry.at("ssid_sum"),
                                       entry.at("unexplained_frames")};
    if (!entry.at("severity").is_null())
      state.reported_severity = entry["severity"].get<AlertSeverity>();
    Radio radio{entry.at("frames"), entry.at("last_seconds"), state.reported_severity.has_value()};
    for (const Json& address : entry.at("addresses"))
      radio.addresses.push_back({parse_stored_address(address.at("mac")), address.at("votes")});
    for (const Json& signature : entry.at("signatures")) {
      const int family = signature.at("family");
      if (const std::optional<FrameAverage> average =
              snapshot.find_average(*site_, family, signature.at("average")))
        radio.signatures.push_back(
            {family, signature.at("support"), signature.at("seconds"), *average});
    }
    clusterer_.restore_radio(id, std::move(radio));
  }
}

}  // namespace rfprint
