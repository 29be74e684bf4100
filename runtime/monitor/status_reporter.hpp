// The counters of the periodic "status" line.
#pragma once

#include <map>

#include "io/stream/input_stream.hpp"
#include "runtime/monitor/site_model.hpp"

namespace rfprint {

/// All times are in seconds from the start of the current recording.
class StatusReporter {
 public:
  /// An `interval_seconds` of 0 disables the status.
  explicit StatusReporter(double interval_seconds) : interval_seconds_(interval_seconds) {}

  /// Starts a recording, after one that ended at `previous_end_seconds`.
  void begin_recording(double previous_end_seconds);
  /// Counts a frame. `trusted_owner` is the trusted device that it claims to be from, or null.
  void add_frame(const Frame& frame, const VerificationResult& result,
                 const std::string* trusted_owner, double seconds);
  void add_gap(const Gap& gap, double rate_hz);
  /// Notes that a stream has delivered `sample_count` samples in total.
  void set_received_count(int64_t sample_count);

  /// Returns whether the interval has passed, in the input's time or in a stream without samples.
  bool is_due(double seconds) const;
  /// Appends the interval's fields to `line`, and starts the next interval. Returns a sentence if
  /// the receiver's state has changed, and otherwise an empty string.
  std::string finish_interval(double seconds, Json& line);

 private:
  struct Counters {
    int64_t frame_count = 0;
    int64_t valid_count = 0;
    int64_t lost_sample_count = 0;
    double snr_sum_db = 0;
    std::array<int64_t, kVerdictNames.size()> verdict_counts{};
    /// Whether each trusted device that was heard had a trusted frame.
    std::map<std::string, bool> is_verified{};
  };

  /// Returns whether a stream has delivered no sample for a whole interval of real time.
  bool is_stalled() const;

  double interval_seconds_;
  double start_seconds_ = 0;
  /// The time of the last valid frame, plus the duration of the gaps since.
  double last_valid_seconds_ = 0;
  Counters counters_;
  std::string_view receiver_state_ = "ok";
  int64_t received_count_ = -1;  ///< -1 unless the input is a stream.
  /// The real time of the last new sample, or of the last status if that is later.
  Clock::time_point last_activity_time_;
};

}  // namespace rfprint
