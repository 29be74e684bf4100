#pragma once

#include "kernels/ops/fingerprint/decision.hpp"
#include "nn/classical/template_scorer.hpp"

namespace rfprint {

/// Scores fingerprints against a gallery's devices on a back end, by their impairments and their
/// CFO. It estimates the receiver's frequency offset from the frames, which must be in order.
class DeviceScorer {
 public:
  /// Each of the `device_count` devices must have a template.
  DeviceScorer(Backend& backend, const Gallery& gallery, int device_count);

  /// Enqueues the scoring of `count` fingerprints in device memory.
  void enqueue_scoring(const Fingerprint* fingerprints, int count);
  /// Discards the estimate of the receiver's offset.
  void reset() { state_.fill_zero(); }

  // The results of the last call, after the back end has been synchronized.
  const ScoreDevices::Decision& get_decision(size_t frame) const {
    return decisions_->data()[frame];
  }
  /// Appends the score of each device, for each of the first `frame_count` frames.
  void append_scores(size_t frame_count, std::vector<DeviceScore>& scores) const;

 private:
  Backend* backend_;
  int device_count_;
  float ratio_scale_;
  std::vector<DeviceTemplate> templates_;  // Sorted by device.
  std::vector<TemplateStatus> statuses_;
  TemplateScorer template_scorer_;
  std::array<Buffer<TemplateColumns>, 2> columns_;  // By space.
  std::array<Buffer<int>, 2> cohorts_;
  Buffer<int> first_templates_;
  Buffer<float> cfo_parameters_;
  CfoModel cfo_model_{};
  Buffer<TrackReceiverOffset::State> state_;
  GrowableBuffer<Buffer<float>> workspace_;
  GrowableBuffer<Buffer<OffsetGrid>> grids_;
  // In pinned host memory.
  GrowableBuffer<Buffer<ScoreDevices::Score>> scores_;
  GrowableBuffer<Buffer<ScoreDevices::Decision>> decisions_;
};

}  // namespace rfprint
