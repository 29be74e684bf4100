#include "kernels/ops/tensor/losses.hpp"

#include <fmt/format.h>

#include "kernels/ops/tensor/reduction.hpp"
#include "runtime/ops/call_scope.hpp"

namespace rfprint::ops {
namespace {

TripletBatch check_triplets(CallScope& scope, TensorView<const float> anchor,
                            TensorView<const float> positive, TensorView<const float> negative,
                            float margin) {
  const Shape& shape = anchor.shape;
  scope.check_axes("anchor", shape, {"batch_size", "embedding_size"});
  if (!std::isfinite(margin))
    scope.throw_error(fmt::format("margin is {}; expected a finite value", margin));
  return {static_cast<int>(shape[0]),
          static_cast<int>(shape[1]),
          margin,
          scope.check_tensor("anchor", anchor, shape),
          scope.check_tensor("positive", positive, shape),
          scope.check_tensor("negative", negative, shape)};
}

}  // namespace

void triplet_loss_forward(Backend& backend, TensorView<const float> anchor,
                          TensorView<const float> positive, TensorView<const float> negative,
                          float margin, TensorView<float> losses, TensorView<float> mean_loss) {
  CallScope scope(backend, "triplet_loss_forward");
  const TripletBatch batch = check_triplets(scope, anchor, positive, negative, margin);
  float* loss_data = scope.check_tensor("losses", losses, {batch.row_count});
  float* mean_data = scope.check_optional_tensor("mean_loss", mean_loss, {});
  backend.run(TripletLossForward{batch, loss_data});
  if (mean_data == nullptr) return;
  backend.run(SumChannelSlices{1, 1, batch.row_count, 1, batch.row_count, false, loss_data,
                               mean_data, 1 / static_cast<float>(batch.row_count)});
}

void triplet_loss_backward(Backend& backend, TensorView<const float> anchor,
                           TensorView<const float> positive, TensorView<const float> negative,
                           float margin, TensorView<const float> d_losses,
                           TensorView<float> d_anchor, TensorView<float> d_positive,
                           TensorView<float> d_negative) {
  CallScope scope(backend, "triplet_loss_backward");
  const TripletBatch batch = check_triplets(scope, anchor, positive, negative, margin);
  const bool is_mean = d_losses.shape == Shape{};
  backend.run(TripletLossBackward{
      batch, is_mean,
      scope.check_tensor("d_losses", d_losses, is_mean ? Shape{} : Shape{batch.row_count}),
      scope.check_tensor("d_anchor", d_anchor, anchor.shape),
      scope.check_tensor("d_positive", d_positive, anchor.shape),
      scope.check_tensor("d_negative", d_negative, anchor.shape)});
}

void gradient_reversal_backward(Backend& backend, TensorView<const float> dy, float lambda,
                                TensorView<float> dx) {
  CallScope scope(backend, "gradient_reversal_backward");
  backend.run(GradientReversalBackward{extent(dy.shape.get_element_count()), lambda, nullptr,
                                       scope.check_tensor("dy", dy, dy.shape),
                                       scope.check_tensor("dx", dx, dy.shape)});
}

void gradient_reversal_backward(Backend& backend, TensorView<const float> dy,
                                TensorView<const float> lambda, TensorView<float> dx) {
  CallScope scope(backend, "gradient_reversal_backward");
  backend.run(GradientReversalBackward{
      extent(dy.shape.get_element_count()), 0, scope.check_tensor("lambda", lambda, {}),
      scope.check_tensor("dy", dy, dy.shape), scope.check_tensor("dx", dx, dy.shape)});
}

}  // namespace rfprint::ops
