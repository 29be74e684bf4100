#pragma once

#include <array>
#include <map>

#include "rfprint/monitor.hpp"
#include "runtime/input/latency_histogram.hpp"

namespace rfprint::cli {

/// A table of per-device verdict counts and stream statistics, redrawn in place on the terminal.
class LiveTable {
 public:
  /// Counts one frame. `devices` are the model's device names.
  void add_frame(const Frame& frame, const PacketVerdict& verdict,
                 const std::vector<std::string>& devices);
  /// Prints the event's message, if it has one, above the table, where it is not erased.
  void add_event(const MonitorEvent& event);
  /// Redraws at most four times a second, unless `is_final`.
  void draw(const StreamStatistics& statistics, const LatencyHistogram& latencies,
            bool is_final = false);

 private:
  struct Row {
    std::array<int64_t, kVerdictNames.size()> verdict_counts{};
    int64_t frame_count = 0;
    int64_t frame_count_at_last_draw = 0;
    double frames_per_second = 0;
    double snr_db = 0;        ///< A moving average.
    bool is_trusted = false;  ///< Whether the last conclusive frame was trusted.
    bool is_spoofed = false;  ///< Whether an address of the device has been in a spoofing episode.
  };

  /// At most one row per device of the model, one for unknown and one for unclassified frames.
  std::map<std::string, Row> rows_;
  std::string pending_messages_;
  Clock::time_point last_draw_time_ = Clock::now();
  int drawn_line_count_ = 0;
};

}  // namespace rfprint::cli
