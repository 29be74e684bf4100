// Detection of a slow change in a trusted device's fingerprint. It is reported, and never learned.
#pragma once

#include <map>
#include <tuple>

#include "runtime/monitor/site_model.hpp"

namespace rfprint {

class DriftTracker {
 public:
  /// `site` must outlive this object.
  explicit DriftTracker(const SiteModel& site) : site_(&site) {}

  /// Adds any Wi-Fi frame. If its device has drifted, returns the fields of a "drift" line that
  /// follow the common ones.
  std::optional<Json> add_frame(const Observation& frame);

  void save_state(MonitorSnapshot& snapshot) const;
  void load_state(const MonitorSnapshot& snapshot);

 private:
  struct Track {
    FrameAverage average{};
    float cfo_hz = 0;  ///< Averaged over as many frames as the other values.
    int64_t sample_count = 0;
    double next_sample_seconds = 0;
    bool is_reported = false;
    /// Since when the deviation has been above the threshold; nullopt if it is below.
    std::optional<double> deviation_start_seconds{};
  };

  const SiteModel* site_;
  std::map<std::tuple<int, Family, int>, Track> tracks_;  ///< By device, family and space.
};

}  // namespace rfprint
