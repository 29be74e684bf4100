#pragma once

#include <optional>
#include <vector>

#include "dsp/receiver/duplicate_filter.hpp"

namespace rfprint {

/// Orders the frames of all PHYs and rows by their start, tracks each row's DC offset, and discards
/// chance detections inside other frames and duplicates on other rows.
class FrameMerger {
 public:
  /// Frames from row `requested_row_count` on only serve to recognize duplicates.
  FrameMerger(int row_count, int requested_row_count)
      : rows_(row_count), duplicate_filter_(requested_row_count) {}

  /// Returns the list to which the PHY receivers append their frames, in any order.
  std::vector<DetectedFrame>& get_queue() { return queue_; }

  /// Returns the number of samples by which frames are held back for a comparison with other rows.
  int get_delay() const { return rows_.size() > 1 ? DuplicateFilter::kRadiusSamples : 0; }

  /// Moves the queued frames whose `order_position` is more than get_delay() before `horizon` to
  /// the end of `frames`, in that order.
  void release_frames(int64_t horizon, std::vector<DetectedFrame>& frames);

  /// Discards the queue. The stream restarts at position 0, which is input sample `next_sample`.
  void restart(int64_t next_sample);

 private:
  struct RowState {
    DcTracker dc_tracker;
    int64_t protected_frame_end = INT64_MIN;  ///< The end of the last frame with a header CRC.
  };

  /// Completes `detected`, and returns whether it is reported.
  bool accept_frame(DetectedFrame& detected);

  std::vector<RowState> rows_;
  std::vector<DetectedFrame> queue_;
  size_t held_count_ = 0;  // The frames at the start of `queue_` that the filter has seen.
  DuplicateFilter duplicate_filter_;
  std::vector<DetectedFrame*> order_;      // Frames are too large to sort in place.
  std::optional<int64_t> restart_sample_;  // The argument of the last restart().
};

}  // namespace rfprint
