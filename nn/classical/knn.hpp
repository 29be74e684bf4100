#pragma once

#include "kernels/buffer.hpp"
#include "kernels/ops/knn.hpp"

namespace rfprint {

/// Labelled feature vectors: `vectors` is [label count][width].
struct KnnReferenceSet {
  std::vector<float> vectors;
  std::vector<int> labels;

  int get_width() const { return static_cast<int>(vectors.size() / labels.size()); }
};

/// A k-nearest-neighbour classifier whose reference set is in the back end's memory.
class KnnClassifier {
 public:
  /// If `reference_set` has fewer than `k` vectors, all of them vote.
  KnnClassifier(Backend& backend, const KnnReferenceSet& reference_set, int k);

  /// Classifies any number of concatenated `vectors` in host memory, and appends the nearest
  /// references of each to `neighbors`, unless that is null.
  std::vector<Prediction> classify(std::span<const float> vectors,
                                   std::vector<Neighbor>* neighbors = nullptr);

 private:
  static constexpr int kBatchSize = 1024;

  Backend* backend_;
  int k_;
  /// The reference mean. Subtracting it from all vectors avoids cancellation in |x|^2 - 2 x.y +
  /// |y|^2.
  std::vector<float> centre_;
  Buffer<float> references_;
  Buffer<float> half_squared_norms_;
  Buffer<int> labels_;
  MirroredBuffer<float> queries_;
  Buffer<Neighbor> nearest_;
  Buffer<float> scratch_;
  MirroredBuffer<Prediction> predictions_;
};

}  // namespace rfprint
