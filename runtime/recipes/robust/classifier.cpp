#include "runtime/recipes/robust/classifier.hpp"

#include <algorithm>

#include "kernels/ops/fingerprint/scoring.hpp"
#include "kernels/ops/losses.hpp"
#include "nn/classical/device_scorer.hpp"
#include "runtime/recipes/robust/quality.hpp"
#include "runtime/recipes/robust/spaces.hpp"

namespace rfprint::robust {
namespace {

class GalleryClassifier final : public WindowClassifier {
 public:
  GalleryClassifier(Backend& backend, const SubModel& model, int batch_size)
      : backend_(&backend),
        model_(&model),
        batch_size_(std::clamp(batch_size, 1, backend.get_traits().fingerprint_batch_size)),
        extractor_(make_extractor(backend, model, batch_size_)),
        scorer_(backend, get_gallery(model), static_cast<int>(model.devices.size())) {}

  void restart() override { scorer_.reset(); }

  ClassificationResult classify(const WindowBatch& windows, bool needs_embeddings) override {
    ClassificationResult result;
    const size_t length = model_->window.get_length();
    result.scores.reserve(windows.samples.size() / length * model_->devices.size());
    windows.for_each_batch(length, batch_size_, [&](const WindowBatch& batch, size_t count) {
      enqueue_scoring(extractor_.start_fingerprints(batch), count, needs_embeddings);
      backend_->wait();
      append_scores(count, result);
      if (needs_embeddings) append_fingerprints(count, /*needs_embeddings=*/true, result);
    });
    return result;
  }

  bool enqueue_frames(std::span<const Frame* const> frames) override {
    enqueue_scoring(extractor_.start_fingerprints(frames), frames.size(),
                    /*downloads_fingerprints=*/true);
    return true;
  }

  ClassificationResult collect_frames(std::span<const Frame* const> frames,
                                      bool needs_embeddings) override {
    ClassificationResult result;
    append_scores(frames.size(), result);
    append_fingerprints(frames.size(), needs_embeddings, result);
    result.reasons.resize(frames.size());
    for (size_t i = 0; i < frames.size(); ++i) {
      result.reasons[i] = check_quality(
          *model_, *frames[i], extractor_.get_sources()[i], extractor_.get_qualities()[i],
          result.fingerprints[i].residual_power, result.fingerprints[i].chain_count);
    }
    return result;
  }

 private:
  void enqueue_scoring(const MirroredBuffer<Fingerprint>& fingerprints, size_t count,
                       bool downloads_fingerprints) {
    scorer_.enqueue_scoring(fingerprints.get_device_data(), static_cast<int>(count));
    if (downloads_fingerprints) fingerprints.download(count);
    host_fingerprints_ = fingerprints.get_host_data();
  }

  void append_scores(size_t count, ClassificationResult& result) const {
    scorer_.append_scores(count, result.scores);
    const size_t first = result.decisions.size();
    result.decisions.resize(first + count);
    result.offsets.resize(first + count);
    for (size_t i = 0; i < count; ++i) {
      const ScoreDevices::Decision& decision = scorer_.get_decision(i);
      result.decisions[first + i] = {decision.device, decision.confidence};
      result.offsets[first + i] = decision.offset;
    }
  }

  void append_fingerprints(size_t count, bool needs_embeddings,
                           ClassificationResult& result) const {
    result.fingerprints.insert(result.fingerprints.end(), host_fingerprints_,
                               host_fingerprints_ + count);
    for (size_t i = 0; needs_embeddings && i < count; ++i)
      append_embedding(host_fingerprints_[i], result.embeddings);
  }

  /// Appends each value's posterior mean under the population prior, as a z-score.
  void append_embedding(const Fingerprint& fingerprint, std::vector<float>& embeddings) const {
    const FingerprintSpace& space = get_gallery(*model_).spaces[fingerprint.space];
    for (int i = 0; i < kFingerprintSize; ++i) {
      const float variance = space.population_variances[i];
      const float noise = fingerprint.covariance[i][i % kBlockSize] +
                          fingerprint.bias_variances[i] + space.frame_variances[i] +
                          space.session_covariance[i][i % kBlockSize];
      embeddings.push_back(variance > 0 ? (fingerprint.values[i] - space.population_means[i]) *
                                              std::sqrt(variance) / (variance + noise)
                                        : 0);
    }
  }

  Backend* backend_;
  const SubModel* model_;
  int batch_size_;
  FingerprintExtractor extractor_;
  DeviceScorer scorer_;
  const Fingerprint* host_fingerprints_ = nullptr;  // Of the last batch.
};

}  // namespace

std::unique_ptr<WindowClassifier> make_gallery_classifier(Backend& backend, const SubModel& model,
                                                          int batch_size) {
  return std::make_unique<GalleryClassifier>(backend, model, batch_size);
}

}  // namespace rfprint::robust
