// The `unknown_transmitter` alert, once for each radio that the model does not account for.
#pragma once

#include "nn/classical/radio_clusterer.hpp"
#include "runtime/monitor/address_tracker.hpp"

namespace rfprint {

class RadioTracker {
 public:
  /// All three must outlive this object.
  RadioTracker(const SiteModel& site, AlertLimiter& limiter, EvidenceBuffer& evidence);

  /// Adds any Wi-Fi frame.
  std::optional<Finding> add_frame(const Observation& frame);

  /// Returns the number of radios in the table that have raised an alert.
  int64_t count_reported_radios() const;
  /// Returns the number of radios that a full table has discarded since the previous call.
  int64_t take_evicted_count() { return std::exchange(evicted_count_, 0); }

  void save_state(MonitorSnapshot& snapshot) const;
  void load_state(const MonitorSnapshot& snapshot);

 private:
  struct RadioState {
    /// Frames that no device accounts for, minus those that one does.
    float unknown_sum = 0;
    /// The same for the frames that announce a protected SSID, and the devices that may.
    float ssid_sum = 0;
    int unexplained_count = 0;
    std::optional<AlertSeverity> reported_severity{};
    // The remaining members are not stored.
    bool is_deferred = false;
    std::optional<std::string> ssid{};  ///< The last one that it announced; a protected one if any.
    /// The majority of Naming::device, by the Boyer-Moore algorithm.
    int nearest_device = -1;
    int nearest_vote_count = 0;
    int64_t last_frame_index = 0;
    /// How often an any-address device that it resembles was verified elsewhere between two of its
    /// frames, and when that last happened.
    int overlap_count = 0;
    double overlap_seconds = 0;
  };
  /// A device's last verified frame.
  struct Presence {
    int64_t frame_index = 0;
    RadioId radio = 0;  ///< 0 for one of its own addresses.
  };

  RadioId assign_radio(const Observation& frame);
  /// Returns the device that accounts for a frame with a usable fingerprint, or -1.
  int find_explaining_device(const Observation& frame, RadioId id, RadioState& state);
  std::optional<Finding> raise_alert(const Observation& frame, RadioId id, RadioState& state);
  void erase_state(RadioId id);

  const SiteModel* site_;
  AlertLimiter* limiter_;
  EvidenceBuffer* evidence_;
  RadioClusterer clusterer_;
  std::map<RadioId, RadioState> states_;  ///< One for each of the clusterer's radios.
  std::vector<Presence> presences_;       ///< Indexed by device.
  int64_t frame_index_ = 0;
  int64_t evicted_count_ = 0;
  double next_expiry_seconds_ = 0;
};

}  // namespace rfprint
