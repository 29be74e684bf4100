#pragma once

#include "nn/classical/gallery.hpp"

namespace rfprint {

/// The exponentially weighted mean of fingerprints in one space, with its covariance. Averaging
/// reduces noise but not a location's bias, which bounds the likelihood ratio of the mean. It is
/// trivially copyable.
class FrameAverage {
 public:
  void add(const FingerprintSpace& space, const Fingerprint& frame);
  /// Returns the effective number of frames, at most kTimeConstantFrames.
  int get_frame_count() const { return frame_count_; }
  /// Returns the mean as a fingerprint. At least one frame must have been added.
  Fingerprint get_fingerprint(const FingerprintSpace& space) const;
  /// Returns the mean without the variances that get_fingerprint() adds.
  const Fingerprint& get_raw_mean() const { return mean_; }

 private:
  static constexpr int kTimeConstantFrames = 128;

  Fingerprint mean_{};
  std::array<float, kMaxBlocks> weights_{};
  int frame_count_ = 0;
};

}  // namespace rfprint
