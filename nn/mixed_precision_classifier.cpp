#include "nn/mixed_precision_classifier.hpp"

#include <algorithm>

#include "kernels/base/random.hpp"

namespace rfprint {
namespace {

/// Returns whether `logits[label]` exceeds every other logit by `min_margin`. It is false for NaN.
bool has_logit_margin(std::span<const float> logits, size_t label, float min_margin) {
  for (size_t i = 0; i < logits.size(); ++i) {
    if (i != label && !(logits[label] - logits[i] > min_margin)) return false;
  }
  return true;
}

}  // namespace

bool MixedPrecisionClassifier::is_bfloat16_faster(const Backend& backend, const Network& network) {
  // A bfloat16 product has a depth of at least 16 channels, so a narrower block gains nothing.
  constexpr int kMinChannelCount = 16;
  return backend.get_traits().has_fast_bfloat16 && !network.blocks.empty() &&
         network.blocks.back().shape.in_channels >= kMinChannelCount;
}

MixedPrecisionClassifier::MixedPrecisionClassifier(Backend& backend, const Network& network,
                                                   std::span<const float> parameters,
                                                   int batch_size, bool uses_bfloat16)
    : length_(network.architecture.length),
      device_count_(network.architecture.devices),
      batch_size_(batch_size),
      float32_(backend, network, parameters, batch_size) {
  if (!uses_bfloat16) return;
  constexpr float kMinMarginInErrors = 4;
  bfloat16_.emplace(backend, network, parameters, batch_size, true);
  min_margin_ = kMinMarginInErrors * measure_margin_error();
}

float MixedPrecisionClassifier::measure_margin_error() {
  constexpr size_t kProbeCount = 16;
  // Like the windows of real packets, these have unit power.
  std::vector<Complex> windows(kProbeCount * length_);
  Random random(0, RandomStream::kSelfTest);
  for (Complex& sample : windows) sample = random.next_complex_normal();
  std::vector<float> exact;
  std::vector<float> rounded;
  float32_.classify(windows, nullptr, &exact);
  bfloat16_->classify(windows, nullptr, &rounded);
  double squared_sum = 0;
  for (size_t i = 0; i < exact.size(); ++i) squared_sum += std::pow(rounded[i] - exact[i], 2);
  return static_cast<float>(std::sqrt(2 * squared_sum / static_cast<double>(exact.size())));
}

std::vector<Prediction> MixedPrecisionClassifier::classify(std::span<const Complex> windows,
                                                           std::vector<float>* latents,
                                                           std::vector<float>* logits) {
  if (!bfloat16_ || latents != nullptr || logits != nullptr)
    return float32_.classify(windows, latents, logits);
  std::vector<Prediction> predictions(windows.size() / length_);
  std::vector<float> batch_logits;
  // Close decisions wait until they fill a batch, because a small batch is inefficient.
  std::vector<size_t> close_indices;
  std::vector<Complex> close_windows;
  for (size_t first = 0; first < predictions.size(); first += batch_size_) {
    const size_t count = std::min(batch_size_, predictions.size() - first);
    const std::span<const Complex> batch = windows.subspan(first * length_, count * length_);
    batch_logits.clear();
    std::ranges::copy(bfloat16_->classify(batch, nullptr, &batch_logits), &predictions[first]);
    for (size_t row = 0; row < count; ++row) {
      if (has_logit_margin(std::span(batch_logits).subspan(row * device_count_, device_count_),
                           predictions[first + row].label, min_margin_))
        continue;
      close_indices.push_back(first + row);
      std::ranges::copy(batch.subspan(row * length_, length_), std::back_inserter(close_windows));
    }
    if (close_indices.size() < batch_size_ && first + count < predictions.size()) continue;
    if (close_indices.empty()) continue;
    const std::vector<Prediction> exact = float32_.classify(close_windows);
    for (size_t i = 0; i < exact.size(); ++i) predictions[close_indices[i]] = exact[i];
    close_indices.clear();
    close_windows.clear();
  }
  return predictions;
}

}  // namespace rfprint
