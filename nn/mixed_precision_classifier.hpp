#pragma once

#include <optional>

#include "nn/classifier.hpp"

namespace rfprint {

/// Classifies in bfloat16, and again in float32 each window whose two best logits are close enough
/// for rounding to have ordered them. bfloat16 alone changes about 0.1% of a trained model's
/// decisions. A window's result does not depend on the other windows.
class MixedPrecisionClassifier {
 public:
  /// Returns whether bfloat16 makes `network` faster on `backend`.
  static bool is_bfloat16_faster(const Backend& backend, const Network& network);

  /// Without `uses_bfloat16` it is a plain Classifier.
  MixedPrecisionClassifier(Backend& backend, const Network& network,
                           std::span<const float> parameters, int batch_size, bool uses_bfloat16);

  /// Like Classifier::classify(). With `latents` or `logits`, every window is computed in float32.
  std::vector<Prediction> classify(std::span<const Complex> windows,
                                   std::vector<float>* latents = nullptr,
                                   std::vector<float>* logits = nullptr);

 private:
  /// Returns the RMS error that bfloat16 adds to the difference of two logits, for noise windows.
  float measure_margin_error();

  size_t length_;
  size_t device_count_;
  size_t batch_size_;
  Classifier float32_;
  std::optional<Classifier> bfloat16_;
  float min_margin_ = 0;  ///< A bfloat16 decision needs this lead over the second-best logit.
};

}  // namespace rfprint
