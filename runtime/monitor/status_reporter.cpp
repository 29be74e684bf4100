#include "runtime/monitor/status_reporter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rfprint {

void StatusReporter::begin_recording(double previous_end_seconds) {
  start_seconds_ -= previous_end_seconds;
  last_valid_seconds_ -= previous_end_seconds;
  received_count_ = -1;
}

void StatusReporter::add_frame(const Frame& frame, const VerificationResult& result,
                               const std::string* trusted_owner, double seconds) {
  ++counters_.frame_count;
  ++counters_.verdict_counts[static_cast<size_t>(result.verdict)];
  if (trusted_owner != nullptr) counters_.is_verified[*trusted_owner] |= result.trusted;
  // Noise and interference can give a detection, but not a valid FCS.
  if (!frame.fcs_ok && frame.phy != Phy::kBurst) return;
  ++counters_.valid_count;
  counters_.snr_sum_db += frame.snr_db;
  last_valid_seconds_ = seconds;
}

void StatusReporter::add_gap(const Gap& gap, double rate_hz) {
  counters_.lost_sample_count += gap.samples.value_or(0);
  last_valid_seconds_ += static_cast<double>(gap.samples.value_or(0)) / rate_hz;
}

void StatusReporter::set_received_count(int64_t sample_count) {
  if (std::exchange(received_count_, sample_count) != sample_count)
    last_activity_time_ = Clock::now();
}

bool StatusReporter::is_stalled() const {
  constexpr double kMinStallSeconds = 1;
  return received_count_ >= 0 && duration_to_seconds(Clock::now() - last_activity_time_) >=
                                     std::max(interval_seconds_, kMinStallSeconds);
}

bool StatusReporter::is_due(double seconds) const {
  return interval_seconds_ > 0 && (seconds - start_seconds_ >= interval_seconds_ || is_stalled());
}

std::string StatusReporter::finish_interval(double seconds, Json& line) {
  const double silent_seconds = std::max(seconds - last_valid_seconds_, 0.0);
  const std::string_view state = is_stalled()                          ? "stalled"
                                 : silent_seconds >= interval_seconds_ ? "silent"
                                                                       : "ok";
  const Counters counters = std::exchange(counters_, {});
  line["receiver"] = state;
  line["seconds"] = round_to_decimals(seconds - std::exchange(start_seconds_, seconds), 6);
  line["silent_seconds"] = round_to_decimals(silent_seconds, 6);
  line["lost_samples"] = counters.lost_sample_count;
  line["frames"] = counters.frame_count;
  line["valid_frames"] = counters.valid_count;
  line["snr_db"] = counters.valid_count > 0
                       ? Json(round_to_decimals(
                             counters.snr_sum_db / static_cast<double>(counters.valid_count), 1))
                       : Json();
  for (size_t i = 0; i < kVerdictNames.size(); ++i)
    line["verdicts"][std::string(kVerdictNames[i])] = counters.verdict_counts[i];
  Json unverified_devices = Json::array();
  for (const auto& [device, is_verified] : counters.is_verified) {
    if (!is_verified) unverified_devices.push_back(device);
  }
  line["verified_devices"] = counters.is_verified.size() - unverified_devices.size();
  line["unverified_devices"] = std::move(unverified_devices);
  last_activity_time_ = Clock::now();

  if (std::exchange(receiver_state_, state) == state) return "";
  if (state == "ok") return "frames are being received again";
  if (state == "stalled") return "the input has stopped delivering samples";
  return fmt::format("no valid frame for {:.3g} s; check the antenna, the gain and the frequency",
                     silent_seconds);
}

}  // namespace rfprint
