// A model with the look-up tables of the monitor, and one frame as its trackers see it.
#pragma once

#include <functional>
#include <span>

#include "nn/classical/fingerprint_comparison.hpp"
#include "nn/classical/frame_average.hpp"
#include "rfprint/monitor.hpp"
#include "runtime/data/json.hpp"

namespace rfprint {

class SiteModel {
 public:
  explicit SiteModel(Model model);
  SiteModel(const SiteModel&) = delete;
  SiteModel& operator=(const SiteModel&) = delete;

  const Model& get_model() const { return model_; }
  const std::vector<std::string>& get_devices() const { return devices_; }
  /// Returns whether the model's recipe gives fingerprints, without which there are no alerts.
  bool is_open_set() const;
  /// Returns the gallery of each Family, or null.
  const std::vector<const Gallery*>& get_galleries() const { return galleries_; }
  /// Returns a value that is equal for two models if their fingerprints are comparable.
  uint32_t get_projection_checksum() const;

  /// Returns whether a trusted device lists `ssid`.
  bool is_protected_ssid(const std::string& ssid) const { return protected_ssids_.contains(ssid); }
  /// Returns whether the device with index `device` is trusted and lists `ssid`.
  bool may_announce(int device, const std::string& ssid) const;

  /// Returns the deviations of `fingerprint` from the nearest template of `device_name`, or nullopt
  /// if that has none for `family`.
  std::optional<ImpairmentDeviations> compare_with_device(Family family,
                                                          const std::string& device_name,
                                                          const Fingerprint& fingerprint) const;
  /// Like compare_with_device(), for the mean of a non-empty `average`.
  std::optional<ImpairmentDeviations> compare_with_device(Family family,
                                                          const std::string& device_name,
                                                          const FrameAverage& average) const;
  /// Returns the mean of those `fingerprints` that are in the most frequent space and are not wide.
  /// It is empty if all are wide.
  FrameAverage average_fingerprints(Family family, std::span<const Fingerprint> fingerprints) const;

 private:
  Model model_;
  std::vector<std::string> devices_;
  std::vector<const Gallery*> galleries_;
  std::set<std::string> protected_ssids_;
};

/// An impairment differs from a template's at this many standard deviations.
inline constexpr float kSignificantDeviation = 3;

/// Sets `alert.deviations`, and appends the significant ones to `alert.differences`, largest first.
/// If that leaves it empty, it appends the largest.
void add_deviations(const ImpairmentDeviations& deviations, Alert& alert);

/// One Wi-Fi frame with its verdict.
struct Observation {
  const Packet& packet;
  const std::shared_ptr<const Recording>& recording;
  const Naming& naming;
  const VerificationResult& result;
  Family family;
  /// The monitor's clock: the seconds of input since the state was created. It never decreases.
  double seconds;
  const std::string* owner;  ///< The device that owns the frame's address, or null.
  bool is_owner_trusted;

  /// Returns the frame's fingerprint, or null if it has none or its quality is too low.
  const Fingerprint* get_usable_fingerprint() const {
    return naming.reason == InconclusiveReason::kNone ? naming.fingerprint.get() : nullptr;
  }
  /// Returns whether the frame's own evidence verifies it as from device Naming::device.
  bool is_verified() const {
    if (owner == nullptr) return result.trusted && packet.frame.mac;
    return result.verdict == Verdict::kKnown && naming.device == naming.claimed &&
           naming.claimed_score.get_claim_ratio() >= kKnownRatio;
  }
};

/// The persistent state of the monitor.
struct MonitorSnapshot {
  /// Appends `average` to `averages`, and returns its index.
  size_t add_average(const FrameAverage& average) {
    averages.push_back(average);
    return averages.size() - 1;
  }
  /// Returns average `index`, or nullopt if it is not comparable with the fingerprints that `site`
  /// gives for `family`.
  std::optional<FrameAverage> find_average(const SiteModel& site, size_t family,
                                           size_t index) const;

  Json description = Json::object();
  std::vector<FrameAverage> averages{};
};

/// Returns the address in a stored JSON string. Throws Error if it is not one.
MacAddress parse_stored_address(const Json& text);

}  // namespace rfprint
