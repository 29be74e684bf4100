#pragma once

#include <map>

#include "dsp/features/packet_window.hpp"
#include "kernels/growable_buffer.hpp"

namespace rfprint {

/// Computes the windows of frames on a back end. It reads resident frames in place, and uploads the
/// others with one copy for their samples and one for their payload statistics.
class WindowExtractor {
 public:
  WindowExtractor(Backend& backend, const WindowShape& shape) : backend_(&backend), shape_(shape) {}

  /// Returns the sources of `frames`, whose payloads are in device memory, and enqueues the
  /// uploads. Resident frames must be on this back end. The back end must have been synchronized
  /// since the last call.
  std::span<const WindowSource> upload_frames(std::span<const Frame* const> frames);
  /// Enqueues the extraction of those frames' windows, and returns their device address.
  /// `metadata` is in device memory.
  const Complex* enqueue_windows(const FrameMetadata* metadata);

  /// Returns the quality of each frame. The back end must have been synchronized.
  std::span<const WindowQuality> get_qualities() const {
    return {qualities_->data(), rates_hz_.size()};
  }

 private:
  /// Returns an interpolator with its filters in device memory.
  ExtractWindows::Interpolator get_interpolator(double cut_rate_hz);

  Backend* backend_;
  WindowShape shape_;
  std::vector<WindowSource> sources_;
  std::vector<double> rates_hz_;  // WindowPlan::interpolated_rate_hz of each frame.
  std::map<double, Buffer<Complex>> filters_;
  GrowableBuffer<MirroredBuffer<WindowFrame>> frames_;
  GrowableBuffer<MirroredBuffer<Complex>> cuts_;
  GrowableBuffer<MirroredBuffer<PayloadStatistics>> payloads_;
  GrowableBuffer<Buffer<Complex>> windows_;
  GrowableBuffer<Buffer<WindowQuality>> qualities_;  // In pinned host memory.
};

}  // namespace rfprint
