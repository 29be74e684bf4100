#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "rfprint/monitor.hpp"

namespace rfprint {

/// Token buckets that bound the alert rate. Each device has its own, and so has each severity of
/// unknown transmitter, so that a flood of one kind delays no alert of another.
class AlertLimiter {
 public:
  /// Returns whether `alert` may be raised at `seconds`, and if so consumes a token. `is_deferred`
  /// belongs to the alert's episode, and makes repeated refusals count once.
  bool try_acquire(const Alert& alert, double seconds, bool& is_deferred) {
    const bool is_unknown = alert.kind == AlertKind::kUnknownTransmitter;
    const double burst_count = is_unknown ? 32 : 8;
    const double refill_seconds = is_unknown ? 300 : 3600;
    std::string bucket(kAlertKindNames[static_cast<size_t>(alert.kind)]);
    bucket.append(":").append(is_unknown ? kAlertSeverityNames[static_cast<size_t>(alert.severity)]
                                         : alert.device);
    double& full_seconds = full_times[bucket];
    if (full_seconds - seconds > (burst_count - 1) * refill_seconds) {
      deferred_count += std::exchange(is_deferred, true) ? 0 : 1;
      return false;
    }
    full_seconds = std::max(full_seconds, seconds) + refill_seconds;
    is_deferred = false;
    return true;
  }

  std::map<std::string, double> full_times;  ///< When each bucket will be full again.
  int64_t deferred_count = 0;                ///< Episodes whose alert has had to wait.
};

}  // namespace rfprint
