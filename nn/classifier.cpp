#include "nn/classifier.hpp"

#include <algorithm>

#include "kernels/base/parallel.hpp"
#include "kernels/ops/losses.hpp"

namespace rfprint {
namespace {

Network set_block_precision(Network network, bool allows_bfloat16) {
  for (Layer<ConvShape>& block : network.blocks) block.shape.allows_bfloat16 = allows_bfloat16;
  return network;
}

}  // namespace

Classifier::Classifier(Backend& backend, const Network& network, std::span<const float> parameters,
                       int batch_size, bool allows_bfloat16)
    : backend_(&backend),
      architecture_(network.architecture),
      batch_size_(batch_size),
      allows_bfloat16_(allows_bfloat16),
      parameters_(backend, network.size),
      reads_input_in_place_(backend.get_traits().has_unified_memory || !network.blocks.empty()),
      x_(backend, reads_input_in_place_ ? 0 : extent(batch_size, architecture_.length)),
      extractor_(make_extractor({&backend, parameters_.data(), nullptr},
                                set_block_precision(network, allows_bfloat16), batch_size)),
      head_({&backend, parameters_.data(), nullptr}, network.device_head, batch_size),
      predictions_(backend, batch_size, MemoryKind::kPinnedHost) {
  set_parameters(parameters);
}

void Classifier::set_parameters(std::span<const float> parameters) {
  parameters_.write(parameters);
  extractor_->pack_weights();
}

void Classifier::forward(const Complex* x, int row_count) const {
  DenseClassify dense_tail = extractor_->forward_before_dense(x, row_count);
  dense_tail.layers[0].allows_bfloat16 = allows_bfloat16_;
  dense_tail.layers[dense_tail.layer_count++] =
      head_.make_forward_op(extractor_->get_latent(), row_count);
  dense_tail.predictions = predictions_.data();
  backend_->run(dense_tail);
}

void Classifier::enqueue_batch(const Complex* input, int row_count) {
  if (reads_input_in_place_)
    return forward(input, row_count);  // Three launches have less latency than a graph.
  backend_->upload(x_.data(), input, extent(row_count, architecture_.length, sizeof(Complex)));
  if (row_count < batch_size_) return forward(x_.data(), row_count);
  if (!full_batch_graph_)
    full_batch_graph_ = backend_->capture_graph([this] { forward(x_.data(), batch_size_); });
  full_batch_graph_();
}

std::vector<Prediction> Classifier::classify(std::span<const Complex> windows,
                                             std::vector<float>* latents,
                                             std::vector<float>* logits) {
  const size_t length = architecture_.length;
  std::vector<Prediction> predictions(windows.size() / length);
  const bool is_device_accessible = backend_->can_access(windows.data());
  if (!is_device_accessible && staging_buffer_.size() == 0)
    staging_buffer_ = {*backend_, extent(2, batch_size_, length), MemoryKind::kPinnedHost};
  const auto get_batch_row_count = [&](size_t first) {
    return std::min<size_t>(batch_size_, predictions.size() - first);
  };
  const auto stage_batch = [&](size_t first) -> const Complex* {
    if (first >= predictions.size()) return nullptr;
    if (is_device_accessible) return &windows[first * length];
    Complex* destination = staging_buffer_.data() + first % extent(2, batch_size_) * length;
    copy_in_parallel(destination, &windows[first * length],
                     get_batch_row_count(first) * length * sizeof(Complex));
    return destination;
  };
  const Complex* next_input = stage_batch(0);
  for (size_t first = 0; first < predictions.size(); first += batch_size_) {
    const auto row_count = static_cast<int>(get_batch_row_count(first));
    enqueue_batch(next_input, row_count);
    next_input = stage_batch(first + batch_size_);
    const auto append_rows = [&](std::vector<float>* values, const float* source, int width) {
      if (values == nullptr) return;
      const size_t value_count = extent(row_count, width);
      values->resize(values->size() + value_count);
      backend_->download(&(*values)[values->size() - value_count], source,
                         value_count * sizeof(float));
    };
    append_rows(latents, extractor_->get_latent(), architecture_.latent);
    append_rows(logits, head_.get_output(), architecture_.devices);
    backend_->wait();
    std::copy_n(predictions_.data(), row_count, &predictions[first]);
  }
  return predictions;
}

}  // namespace rfprint
