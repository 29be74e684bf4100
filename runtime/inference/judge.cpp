#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/ops/fingerprint/scoring.hpp"
#include "nn/classical/thresholds.hpp"
#include "rfprint/backend.hpp"
#include "rfprint/error.hpp"
#include "rfprint/inference.hpp"
#include "runtime/data/json.hpp"
#include "runtime/inference/spoofing_detector.hpp"
#include "runtime/recipes/recipe.hpp"
#include "runtime/recipes/window_classifier.hpp"

namespace rfprint {

struct AddressState {
  void reset_fusions() {
    for (auto& [family, fusion] : fusions) fusion->reset();
  }

  SpoofingDetector detector;
  std::map<Family, std::unique_ptr<FrameFusion>> fusions;  ///< Each is constructed on first use.
  float mean_ratio = 0;  ///< The exponential moving average of the single-frame ratios.
  double last_seconds = 0;
};

namespace {

// Thresholds on natural-log likelihood ratios, in addition to nn/classical/thresholds.hpp.

/// The minimum ratio of a trusted frame, even if its address's mean fingerprint is verified. This
/// bounds a spoofer that interleaves with the owner: a calibrated test accepts under 1% of its
/// frames.
constexpr float kSupportedTrustRatio = 3;
/// The minimum ratio of a `known` frame, even if its address's mean fingerprint is verified.
constexpr float kMinSupportedRatio = -1;
/// Added to kKnownRatio during a spoofing episode.
constexpr float kEpisodeMargin = 3;
/// The maximum amount by which the ratio of an address's owner may be below the best device's. A
/// deficit occurs by chance when one radio is enrolled under several addresses.
constexpr float kMaxDeficit = 5;
/// The minimum ratio of a trusted frame without an address of its device, after subtracting the
/// logarithm of the number of trusted devices.
constexpr float kAddresslessTrustRatio = 4.6F;
/// The alert thresholds are lower by this for a frame with three transmit chains. Errors in
/// separating their channels are equal in all frames at a location, and have heavy tails.
constexpr float kThreeChainMargin = 4;

/// Calls f(name, member) for each member of a detector that export_state() stores.
template <class Detector, class F>
void for_each_detector_field(Detector& detector, F f) {
  f("frequent_sum", detector.frequent.sum);
  f("frequent_count", detector.frequent.suspect_count);
  f("frequent_alerted", detector.frequent.has_alerted);
  f("rare_sum", detector.rare.sum);
  f("rare_count", detector.rare.suspect_count);
  f("rare_alerted", detector.rare.has_alerted);
  f("trailing_count", detector.rare.trailing_count);
  f("mean_gap_frames", detector.rare.mean_gap_frames);
  f("mean_gap_seconds", detector.rare.mean_gap_seconds);
}

}  // namespace

class [[gnu::visibility("hidden")]] Judge::Impl {
 public:
  void set_model(const Model& model);
  std::string export_state() const;
  void import_state(const Json& addresses);
  VerificationResult judge_frame(const Frame& frame, const Naming& naming, double seconds);
  void restart();
  std::string format_unread_summary() const;

 private:
  /// Adds a frame to its address's mean fingerprint. It scores the mean only if the frame's own
  /// ratio is between the decision thresholds, and otherwise returns zeros.
  FusedRatio fuse_frames(AddressState& state, Family family, const Naming& naming);
  /// Tests the frame against the owner of its address. Returns false if the claim is neither
  /// verified nor refuted.
  bool verify_claim(const Frame& frame, const Naming& naming, double seconds,
                    VerificationResult& result);
  /// Decides between known, unknown and inconclusive from the best device's score alone.
  void judge_signal(const Frame& frame, const Naming& naming, VerificationResult& result) const;

  const Model* model_ = nullptr;
  std::vector<std::string> devices_;
  std::vector<bool> is_trusted_;
  float log_device_count_ = 0;
  float log_trusted_count_ = 0;
  std::unique_ptr<Backend> backend_ = make_cpu_backend();  // It must outlive `addresses_`.
  std::map<MacAddress, AddressState> addresses_;
  int64_t frame_count_ = 0;
  int64_t undecoded_count_ = 0;
  int64_t addressless_count_ = 0;  // Decoded frames without a transmitter address.
};

void Judge::Impl::set_model(const Model& model) {
  model_ = &model;
  devices_ = model.devices();
  std::erase_if(addresses_,
                [&](const auto& entry) { return model.roster.owner(entry.first) == nullptr; });
  for (auto& [address, state] : addresses_) state.fusions.clear();
  is_trusted_.clear();
  for (const std::string& device : devices_) is_trusted_.push_back(model.roster.trusts(device));
  log_device_count_ = std::log(static_cast<float>(devices_.size()));
  log_trusted_count_ =
      std::log(static_cast<float>(std::max<ptrdiff_t>(std::ranges::count(is_trusted_, true), 1)));
}

void Judge::Impl::restart() {
  for (auto& [address, state] : addresses_) {
    state.detector.frequent.last_suspect_seconds = state.detector.rare.last_suspect_seconds = 0;
    state.reset_fusions();
  }
}

std::string Judge::Impl::export_state() const {
  Json addresses = Json::array();
  for (const auto& [address, state] : addresses_) {
    if (state.detector.frequent.suspect_count == 0 && state.detector.rare.suspect_count == 0)
      continue;
    Json& entry = addresses.emplace_back(Json{{"mac", to_string(address)}});
    for_each_detector_field(state.detector,
                            [&](const char* name, auto value) { entry[name] = value; });
  }
  return serialize_json(addresses);
}

void Judge::Impl::import_state(const Json& addresses) {
  for (const Json& entry : addresses) {
    const std::optional<MacAddress> address = parse_address(entry.at("mac").get<std::string>());
    if (!address || model_->roster.owner(*address) == nullptr) continue;
    for_each_detector_field(addresses_[*address].detector,
                            [&](const char* name, auto& value) { entry.at(name).get_to(value); });
  }
  restart();
}

FusedRatio Judge::Impl::fuse_frames(AddressState& state, Family family, const Naming& naming) {
  std::unique_ptr<FrameFusion>& fusion = state.fusions[family];
  if (!fusion) {
    const SubModel& part = *model_->part(family);
    fusion = get_recipe(part).make_frame_fusion(*backend_, part, devices_[naming.claimed]);
  }
  const int frame_count = fusion->add(*naming.fingerprint);
  if (frame_count == 0) return {};
  const float ratio = naming.claimed_score.get_claim_ratio();
  constexpr float kMemoryFrames = 32;
  state.mean_ratio += (ratio - state.mean_ratio) / kMemoryFrames;
  if (ratio >= kKnownRatio || ratio < kSingleFrameMismatchRatio || frame_count < 2) return {};

  const float fused_ratio = fusion->score_mean() + std::min(naming.claimed_score.cfo_ratio, 0.0F);
  // A mean over a device's two antennas, or over its narrow and wide frames, matches neither. So a
  // negative fused ratio counts only if the single-frame ratios are also negative on average.
  return {state.mean_ratio < 0 ? fused_ratio : std::max(fused_ratio, 0.0F), frame_count};
}

bool Judge::Impl::verify_claim(const Frame& frame, const Naming& naming, double seconds,
                               VerificationResult& result) {
  AddressState& state = addresses_[*frame.mac];
  if (seconds - std::exchange(state.last_seconds, seconds) > kTimeoutSeconds) state.reset_fusions();
  const float ratio = result.llr = naming.claimed_score.get_claim_ratio();
  const FusedRatio fused = fuse_frames(state, get_family(frame.phy), naming);
  const bool was_in_episode = state.detector.is_in_episode();
  const float margin = naming.fingerprint->chain_count == kMaxChains ? kThreeChainMargin : 0;
  const SpoofingDetector::Result detection =
      state.detector.add_frame(ratio + margin, {fused.ratio + margin, fused.frame_count}, seconds);
  result.alert = detection.alert;
  result.is_suspect = detection.is_suspect;
  const bool is_in_episode = state.detector.is_in_episode();
  result.is_in_episode = is_in_episode;
  if (was_in_episode && !is_in_episode) state.reset_fusions();

  const float min_ratio = std::min(ratio, fused.ratio);
  if (result.alert || ratio < kSingleFrameMismatchRatio ||
      (is_in_episode && ratio < 0 && min_ratio < kContradictionRatio)) {
    result.verdict = Verdict::kMismatch;
    result.llr = min_ratio;
    return true;
  }
  if (naming.score.get_total() - naming.claimed_score.get_total() > kMaxDeficit) return false;
  const bool is_known_alone = ratio >= kKnownRatio + (is_in_episode ? kEpisodeMargin : 0);
  const bool is_supported = !is_in_episode && fused.ratio >= kKnownRatio &&
                            ratio >= kMinSupportedRatio && naming.device == naming.claimed;
  if (!is_known_alone && !is_supported) return false;
  result.verdict = Verdict::kKnown;
  result.llr = is_known_alone ? ratio : fused.ratio;
  result.trusted = ratio >= kSupportedTrustRatio && is_trusted_[naming.claimed] &&
                   naming.claimed_score.status == TemplateStatus::kAccepted;
  return true;
}

void Judge::Impl::judge_signal(const Frame& frame, const Naming& naming,
                               VerificationResult& result) const {
  const DeviceScore& score = naming.score;
  // If the frame claims this device, verify_claim() has failed, and the CFO term of get_total()
  // must not make it `known`.
  const bool is_own_claim = naming.claimed == naming.device;
  if (!is_own_claim || naming.stranger) result.llr = score.get_total();
  if (naming.stranger) {
    result.verdict = Verdict::kUnknown;
    return;
  }
  if (score.status == TemplateStatus::kUnreliable) {
    result.reason = InconclusiveReason::kUnreliableEnrollment;
    return;
  }
  const bool is_address_allowed = !frame.mac || naming.any_address_device == naming.device;
  result.trusted = is_address_allowed && is_trusted_[naming.device] &&
                   score.status == TemplateStatus::kAccepted && naming.confidence > 0.99F &&
                   score.get_claim_ratio() - log_trusted_count_ >= kAddresslessTrustRatio;
  if (result.trusted || (!is_own_claim && score.get_total() - log_device_count_ >= kKnownRatio)) {
    result.verdict = Verdict::kKnown;
  } else {
    result.reason = InconclusiveReason::kInsufficientEvidence;
  }
}

VerificationResult Judge::Impl::judge_frame(const Frame& frame, const Naming& naming,
                                            double seconds) {
  frame_count_ += frame.phy != Phy::kBurst ? 1 : 0;
  if (frame.phy != Phy::kBurst && !frame.mac)
    ++(frame.fcs_ok ? addressless_count_ : undecoded_count_);
  VerificationResult result{
      .device = naming.device, .reason = naming.reason, .llr = naming.score.get_total()};
  if (naming.reason != InconclusiveReason::kNone) return result;
  const bool has_claim =
      naming.claimed >= 0 && naming.claimed_score.status != TemplateStatus::kUnreliable;
  if (!has_claim || !verify_claim(frame, naming, seconds, result))
    judge_signal(frame, naming, result);
  return result;
}

std::string Judge::Impl::format_unread_summary() const {
  if (frame_count_ == 0) return "";
  const int64_t count = undecoded_count_ + addressless_count_;
  std::string summary =
      fmt::format("could not read the address of {} of {} frames ({:.1f}%)", count, frame_count_,
                  100 * static_cast<double>(count) / static_cast<double>(frame_count_));
  if (addressless_count_ == 0) return summary;
  return fmt::format("{}; {} of those have no transmitter address, like ACK and CTS", summary,
                     addressless_count_);
}

Judge::Judge(const Model& model) : impl_(std::make_unique<Impl>()) { impl_->set_model(model); }
Judge::Judge(Judge&& other) noexcept = default;
Judge& Judge::operator=(Judge&& other) noexcept = default;
Judge::~Judge() = default;

VerificationResult Judge::judge(const Frame& frame, const Naming& naming, double seconds) {
  return impl_->judge_frame(frame, naming, seconds);
}

void Judge::set_model(const Model& model) { impl_->set_model(model); }

std::string Judge::export_state() const { return impl_->export_state(); }

void Judge::import_state(std::string_view state) {
  try {
    impl_->import_state(Json::parse(state));
  } catch (const Json::exception& error) {
    throw Error(fmt::format("`state` is not a result of export_state(): {}", error.what()));
  }
}

void Judge::restart() { impl_->restart(); }

std::string Judge::unread_text() const { return impl_->format_unread_summary(); }

}  // namespace rfprint
