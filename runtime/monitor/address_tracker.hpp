// The `impersonation` and `unverified_address` alerts. State exists only for the addresses that the
// model lists.
#pragma once

#include "runtime/monitor/alert_limiter.hpp"
#include "runtime/monitor/evidence_buffer.hpp"

namespace rfprint {

/// An alert without the fields that come from its frame, and its episode.
struct Finding {
  Alert alert;
  EpisodeKey key;
};

class AddressTracker {
 public:
  /// All three must outlive this object.
  AddressTracker(const SiteModel& site, AlertLimiter& limiter, EvidenceBuffer& evidence)
      : site_(&site), limiter_(&limiter), evidence_(&evidence) {}

  /// Adds a frame whose address has an owner.
  std::optional<Finding> add_frame(const Observation& frame);

  void save_state(MonitorSnapshot& snapshot) const;
  void load_state(const MonitorSnapshot& snapshot);

 private:
  struct SpoofingEpisode {
    bool is_reported = false;
    bool is_deferred = false;
    int frame_count = 0;
    Family family = Family::kOfdm;
    std::vector<Fingerprint> fingerprints{};  ///< Of the last suspect frames of `family`.
  };
  /// A CUSUM of the frames of one family that cannot be checked, against those that can.
  struct UnverifiedEpisode {
    float sum = 0;
    int frame_count = 0;
    double last_seconds = 0;
    bool is_reported = false;
    bool is_deferred = false;
  };

  std::optional<Finding> track_spoofing(const Observation& frame);
  std::optional<Finding> track_unverified(const Observation& frame);

  const SiteModel* site_;
  AlertLimiter* limiter_;
  EvidenceBuffer* evidence_;
  std::map<MacAddress, SpoofingEpisode> spoofing_episodes_;
  std::map<std::pair<MacAddress, Family>, UnverifiedEpisode> unverified_episodes_;
};

}  // namespace rfprint
