#include "dsp/receiver/frame_merger.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace rfprint {

void FrameMerger::release_frames(int64_t horizon, std::vector<DetectedFrame>& frames) {
  const auto is_released = [&](const DetectedFrame& detected) {
    return detected.order_position + get_delay() < horizon;
  };
  const bool has_several_rows = rows_.size() > 1;
  for (size_t i = held_count_; has_several_rows && i < queue_.size(); ++i)
    duplicate_filter_.add_detection(queue_[i]);
  order_.clear();
  for (DetectedFrame& detected : queue_) {
    if (is_released(detected)) order_.push_back(&detected);
  }
  std::ranges::sort(order_, {}, [](const DetectedFrame* detected) {
    return std::tuple(detected->order_position, detected->row, detected->frame.phy, detected);
  });
  frames.reserve(frames.size() + order_.size());
  for (DetectedFrame* detected : order_) {
    if (has_several_rows && !duplicate_filter_.should_report(*detected)) continue;
    if (accept_frame(*detected)) frames.push_back(std::move(*detected));
  }
  std::erase_if(queue_, is_released);
  held_count_ = queue_.size();
}

bool FrameMerger::accept_frame(DetectedFrame& detected) {
  constexpr int kTurnOnSamples = 32;  // A fingerprint needs these before the preamble.
  RowState& row = rows_[detected.row];
  Frame& frame = detected.frame;
  detected.tracked_dc = row.dc_tracker.update(detected.idle_dc, detected.removed_dc);
  detected.dc_variance = row.dc_tracker.get_variance();
  frame.cut.dc = detected.tracked_dc - detected.removed_dc;
  // Only idle samples separate the receiver's DC offset from 802.11b's main impairment, LO leakage.
  // Below kMinIdleSnrDb they cannot be recognized, and the noise limits the evidence anyway.
  constexpr float kMinIdleSnrDb = 8;
  const bool lacks_dc = frame.phy == Phy::kDsss && frame.snr_db >= kMinIdleSnrDb &&
                        !std::isfinite(detected.dc_variance);
  frame.after_gap = detected.start < (restart_sample_ ? kTurnOnSamples : 0) || lacks_dc;
  frame.sample += restart_sample_.value_or(0);
  if (frame.onset) *frame.onset += restart_sample_.value_or(0);
  if (detected.has_header_crc) row.protected_frame_end = detected.end;
  // A header without a CRC, such as L-SIG, can match another frame's payload by chance.
  return detected.has_header_crc || frame.fcs_ok || detected.start >= row.protected_frame_end;
}

void FrameMerger::restart(int64_t next_sample) {
  queue_.clear();
  held_count_ = 0;
  duplicate_filter_.reset();
  for (RowState& row : rows_) row.protected_frame_end = INT64_MIN;
  restart_sample_ = next_sample;
}

}  // namespace rfprint
