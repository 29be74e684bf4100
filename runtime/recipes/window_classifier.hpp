// The inference interfaces that recipes implement.
#pragma once

#include <limits>
#include <memory>

#include "dsp/features/packet_window.hpp"
#include "kernels/ops/losses.hpp"
#include "nn/classical/cfo_model.hpp"
#include "rfprint/inference.hpp"
#include "rfprint/model.hpp"

namespace rfprint {

/// The outputs of a classifier for a sequence of windows.
struct ClassificationResult {
  std::vector<Prediction> decisions;  ///< [windows]; a label indexes SubModel::devices.
  /// [windows][width] latent vectors, features or fingerprints. Empty unless requested.
  std::vector<float> embeddings{};
  // Only open-set recipes set the remaining members.
  std::vector<DeviceScore> scores{};  ///< [windows][devices]
  /// [windows]. classify() sets them only with `needs_embeddings`.
  std::vector<Fingerprint> fingerprints{};
  std::vector<ReceiverOffset> offsets{};  ///< [windows]; the receiver's frequency error.
  /// [frames], from collect_frames(): why the scores cannot support a verdict, or kNone.
  std::vector<InconclusiveReason> reasons{};
};

/// Runs inference with one sub-model on one back end. Both must outlive it.
class WindowClassifier {
 public:
  virtual ~WindowClassifier() = default;

  /// Classifies any number of `windows`, which must be in order of arrival.
  virtual ClassificationResult classify(const WindowBatch& windows,
                                        bool needs_embeddings = false) = 0;
  /// Returns the probability of each label, as [windows][devices]. It advances the same state as
  /// classify(). The default is for open-set recipes: the softmax of the devices' total scores.
  virtual std::vector<float> compute_probabilities(const WindowBatch& windows);
  /// Resets the receiver parameters that were estimated from earlier windows.
  virtual void restart() {}

  /// Enqueues the classification of `frames`, which are in order of arrival, and in host memory or
  /// resident on this back end. Returns false if the recipe classifies only windows.
  virtual bool enqueue_frames(std::span<const Frame* const> /*frames*/) { return false; }
  /// Returns the results for the same `frames`, after the back end has been synchronized.
  virtual ClassificationResult collect_frames(std::span<const Frame* const> /*frames*/,
                                              bool /*needs_embeddings*/) {
    return {};
  }
};

/// Replaces each of the `row_count` rows of `logits` with its softmax.
void apply_softmax(std::span<float> logits, size_t row_count);

/// Averages the fingerprints of the frames that carry one MAC address, and scores the mean against
/// the device that owns the address.
class FrameFusion {
 public:
  virtual ~FrameFusion() = default;

  /// Adds `fingerprint` to the mean of comparable frames, and returns that mean's frame count.
  /// Returns 0, and changes nothing, if the frame cannot be averaged.
  virtual int add(const Fingerprint& fingerprint) = 0;
  /// Returns the natural-log likelihood ratio of the mean that add() last updated.
  virtual float score_mean() = 0;
  /// Discards all frames.
  virtual void reset() = 0;
};

/// Returns the classifier of `model`'s recipe, which processes at most `batch_size` windows per
/// launch.
std::unique_ptr<WindowClassifier> make_classifier(Backend& backend, const SubModel& model,
                                                  int batch_size = std::numeric_limits<int>::max());

}  // namespace rfprint
