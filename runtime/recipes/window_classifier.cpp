#include "runtime/recipes/window_classifier.hpp"

#include <algorithm>
#include <cmath>

namespace rfprint {

void apply_softmax(std::span<float> logits, size_t row_count) {
  for (size_t index = 0; index < row_count; ++index) {
    const size_t width = logits.size() / row_count;
    const std::span<float> row = logits.subspan(index * width, width);
    const float max_logit = std::ranges::max(row);
    float total = 0;
    for (float& value : row) total += value = std::exp(value - max_logit);
    for (float& value : row) value /= total;
  }
}

std::vector<float> WindowClassifier::compute_probabilities(const WindowBatch& windows) {
  const ClassificationResult result = classify(windows);
  std::vector<float> probabilities(result.scores.size());
  std::ranges::transform(result.scores, probabilities.begin(), &DeviceScore::get_total);
  apply_softmax(probabilities, result.decisions.size());
  return probabilities;
}

}  // namespace rfprint
