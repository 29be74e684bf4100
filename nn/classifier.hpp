#pragma once

#include "kernels/ops/losses.hpp"
#include "nn/extractor.hpp"

namespace rfprint {

/// Runs a network's inference pass, from windows of samples to predicted devices.
class Classifier {
 public:
  /// Returns a batch size that occupies a whole GPU, or that fits in the CPU's caches.
  static int get_preferred_batch_size(const Backend& backend) {
    return backend.get_traits().inference_batch_size;
  }

  /// Allocates buffers for `batch_size` windows. With `allows_bfloat16`, the back end may round the
  /// operands of the 1-D convolution blocks after the first, and those of the first dense layer.
  Classifier(Backend& backend, const Network& network, std::span<const float> parameters,
             int batch_size, bool allows_bfloat16 = false);

  Classifier(const Classifier&) = delete;
  Classifier& operator=(const Classifier&) = delete;

  void set_parameters(std::span<const float> parameters);

  /// Classifies any number of concatenated `windows` in host memory, and appends their latent
  /// vectors to `latents` and their logits to `logits`, unless those are null. A GPU reads pinned
  /// memory without a staging copy.
  std::vector<Prediction> classify(std::span<const Complex> windows,
                                   std::vector<float>* latents = nullptr,
                                   std::vector<float>* logits = nullptr);

 private:
  void forward(const Complex* x, int row_count) const;
  void enqueue_batch(const Complex* input, int row_count);

  Backend* backend_;
  Architecture architecture_;
  int batch_size_;
  bool allows_bfloat16_;
  Buffer<float> parameters_;
  /// Whether the first kernel reads host memory directly. On a GPU that is as fast as a copy if the
  /// kernel reads each sample once.
  bool reads_input_in_place_;
  Buffer<Complex> staging_buffer_;  ///< Double buffer of two batches.
  Buffer<Complex> x_;
  std::unique_ptr<Extractor> extractor_;
  DenseLayer head_;
  Buffer<Prediction> predictions_;
  std::function<void()> full_batch_graph_;
};

}  // namespace rfprint
