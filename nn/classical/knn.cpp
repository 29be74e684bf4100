#include "nn/classical/knn.hpp"

#include <algorithm>

#include "kernels/ops/knn.hpp"

namespace rfprint {

KnnClassifier::KnnClassifier(Backend& backend, const KnnReferenceSet& reference_set, int k)
    : backend_(&backend),
      k_(std::min(k, static_cast<int>(reference_set.labels.size()))),
      labels_(backend, reference_set.labels),
      queries_(backend, extent(kBatchSize, reference_set.get_width())),
      nearest_(backend, extent(kBatchSize, k_)),
      scratch_(backend,
               KnnSearch::get_scratch_floats(backend.get_traits(), kBatchSize, labels_.size())),
      predictions_(backend, kBatchSize) {
  const size_t width = reference_set.get_width();
  std::vector<double> column_sums(width);
  for (size_t row = 0; row < labels_.size(); ++row) {
    for (size_t i = 0; i < width; ++i) column_sums[i] += reference_set.vectors[row * width + i];
  }
  for (const double total : column_sums)
    centre_.push_back(static_cast<float>(total / static_cast<double>(labels_.size())));
  std::vector<float> centred = reference_set.vectors;
  std::vector<float> half_squared_norms(labels_.size());
  for (size_t row = 0; row < labels_.size(); ++row) {
    for (size_t i = 0; i < width; ++i) {
      const float value = centred[row * width + i] -= centre_[i];
      half_squared_norms[row] += value * value / 2;
    }
  }
  references_ = {backend, centred};
  half_squared_norms_ = {backend, half_squared_norms};
}

std::vector<Prediction> KnnClassifier::classify(std::span<const float> vectors,
                                                std::vector<Neighbor>* neighbors) {
  const size_t width = centre_.size();
  std::vector<Prediction> predictions(vectors.size() / width);
  for (size_t first = 0; first < predictions.size(); first += kBatchSize) {
    const auto row_count =
        static_cast<int>(std::min<size_t>(kBatchSize, predictions.size() - first));
    for (int row = 0; row < row_count; ++row) {
      std::ranges::transform(vectors.subspan((first + row) * width, width), centre_,
                             queries_.get_host_data() + row * width, std::minus());
    }
    queries_.upload(0, row_count * width);
    backend_->run(KnnSearch{row_count, static_cast<int>(labels_.size()), static_cast<int>(width),
                            k_, queries_.get_device_data(), references_.data(),
                            half_squared_norms_.data(), nearest_.data(), scratch_.data()});
    backend_->run(
        KnnVote{row_count, k_, nearest_.data(), labels_.data(), predictions_.get_device_data()});
    predictions_.download(row_count);
    if (neighbors != nullptr) {
      const size_t count = extent(row_count, k_);
      neighbors->resize(neighbors->size() + count);
      backend_->download(&(*neighbors)[neighbors->size() - count], nearest_.data(),
                         count * sizeof(Neighbor));
    }
    backend_->wait();
    std::copy_n(predictions_.get_host_data(), row_count, &predictions[first]);
  }
  return predictions;
}

}  // namespace rfprint
