#include "nn/classical/frame_average.hpp"

#include <algorithm>

#include "nn/classical/chain_leakage.hpp"

namespace rfprint {

void FrameAverage::add(const FingerprintSpace& space, const Fingerprint& frame) {
  for (int block = 0; block < kMaxBlocks; ++block) {
    const int first = block * kBlockSize;
    // The weight is the frame's precision in this block, bounded by the session variance.
    float weight = 1e-12F;
    for (int i = first; i < first + kBlockSize; ++i) {
      const float variance = space.population_variances[i];
      weight += variance /
                (frame.covariance[i][i - first] + space.session_covariance[i][i - first] + 1e-20F);
    }
    weights_[block] = weights_[block] * (1 - 1.0F / kTimeConstantFrames) + weight;
    const float gain = weight / weights_[block];
    for (int i = first; i < first + kBlockSize; ++i) {
      mean_.values[i] += gain * (frame.values[i] - mean_.values[i]);
      mean_.bias_variances[i] += gain * (frame.bias_variances[i] - mean_.bias_variances[i]);
      for (int j = 0; j < kBlockSize; ++j)
        mean_.covariance[i][j] =
            (1 - gain) * (1 - gain) * mean_.covariance[i][j] + gain * gain * frame.covariance[i][j];
    }
  }
  // The CFO is precise in one frame, and drifts while a radio warms up, so it is averaged less.
  const float cfo_gain = frame_count_ == 0 ? 1 : 0.5F;
  mean_.cfo_hz += cfo_gain * (frame.cfo_hz - mean_.cfo_hz);
  mean_.cfo_variance = (1 - cfo_gain) * (1 - cfo_gain) * mean_.cfo_variance +
                       cfo_gain * cfo_gain * frame.cfo_variance;
  mean_.chain_count = std::max(mean_.chain_count, frame.chain_count);
  mean_.space = frame.space;
  frame_count_ = std::min(frame_count_ + 1, kTimeConstantFrames);
}

Fingerprint FrameAverage::get_fingerprint(const FingerprintSpace& space) const {
  // Outliers, which the heavy-tailed density tolerates in a single frame, add up to this fraction
  // of the population variance to a mean.
  constexpr float kOutlierVarianceFraction = 0.02F;
  Fingerprint average = mean_;
  if (mean_.space == kMultiChainSpace) mask_leakage_differences(space, average.covariance[0]);
  const auto count = static_cast<float>(frame_count_);
  for (int i = 0; i < kFingerprintSize; ++i) {
    const int first = i / kBlockSize * kBlockSize;
    average.bias_variances[i] += kOutlierVarianceFraction * space.population_variances[i];
    // As in enrolment, averaging does not reduce the variance in a direction that no frame
    // observes.
    for (int k = 0; k < kBlockSize; ++k) {
      const float factor = count * count * mean_.covariance[i][k] /
                           (4 * space.any_radio_variances[first + k] + 1e-12F);
      for (int j = 0; j < kBlockSize; ++j)
        average.covariance[i][j] += factor * mean_.covariance[first + k][j];
    }
  }
  return average;
}

}  // namespace rfprint
