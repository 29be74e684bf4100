#pragma once

#include <deque>

#include "dsp/receiver/detected_frame.hpp"
#include "kernels/growable_buffer.hpp"
#include "kernels/ops/fingerprint/cuts.hpp"

namespace rfprint {

/// Copies the cuts of reported frames out of a SampleStream, and computes their payload statistics.
/// Both stay in device memory, to which each frame's `resident` points.
class FrameSampleStore {
 public:
  explicit FrameSampleStore(Backend& backend) : backend_(&backend) {}

  /// Enqueues the work for the frames of one block, and sets their `cut` and `resident`. The back
  /// end must have been synchronized since the last call. `known_bytes` is BitRing::bytes.
  void add_frames(std::span<DetectedFrame> frames, const SampleStream& stream,
                  const uint8_t* known_bytes);
  /// Invalidates the resident data of all earlier frames, so that its memory is reused.
  void clear() { used_batch_count_ = 0; }

 private:
  /// The results for one call of add_frames().
  struct Batch {
    GrowableBuffer<Buffer<Complex>> cuts;
    GrowableBuffer<Buffer<PayloadStatistics>> statistics;
  };

  void enqueue_cuts(std::span<DetectedFrame> frames, const SampleStream& stream, Batch& batch);
  void enqueue_payloads(std::span<DetectedFrame> frames, const SampleStream& stream,
                        const uint8_t* known_bytes, Batch& batch);

  Backend* backend_;
  std::deque<Batch> batches_;
  size_t used_batch_count_ = 0;
  GrowableBuffer<MirroredBuffer<CutFrame>> cut_frames_;
  GrowableBuffer<MirroredBuffer<PayloadFrame>> payload_frames_;
  // Each is uploaded on first use.
  Buffer<AccumulateOfdmPayload::Tables> ofdm_tables_;
  Buffer<AccumulateDsssPayload::Tables> dsss_tables_;
};

}  // namespace rfprint
