#include "kernels/ops/tensor/batch_norm.hpp"
#include "runtime/ops/call_scope.hpp"
#include "runtime/ops/workspace_layout.hpp"

namespace rfprint::ops {

struct [[gnu::visibility("hidden")]] ComplexBatchNormPlan::Impl {
  Impl(Backend& plan_backend, const Shape& plan_shape) : backend(&plan_backend), shape(plan_shape) {
    const CallScope scope(plan_backend, "ComplexBatchNormPlan");
    const auto [batch_size, channel_count, length] = scope.check_channel_shape("x", shape);
    dimensions = {batch_size, channel_count, length, nullptr};
    statistics_shape = {TensorBatchNorm::kStatisticCount, channel_count};
    scale_shape = {3, channel_count};
    sums_slot = layout.add_array<float>(
        extent(dimensions.get_slice_count(), TensorBatchNorm::kSumCount, channel_count));
    coefficients_slot = layout.add_array<float>(statistics_shape.get_element_count());
  }

  TensorBatchNorm check_inputs(CallScope& scope, TensorView<const Complex64> x,
                               TensorView<const float> statistics,
                               TensorView<const float> scale) const {
    TensorBatchNorm layer = dimensions;
    layer.x = scope.check_tensor("x", x, shape);
    layer.statistics = scope.check_tensor("statistics", statistics, statistics_shape);
    layer.scale = scope.check_tensor("scale", scale, scale_shape);
    return layer;
  }

  Backend* backend;
  Shape shape;
  Shape statistics_shape;
  Shape scale_shape;
  TensorBatchNorm dimensions{};
  WorkspaceLayout layout;
  WorkspaceLayout::Slot sums_slot;
  WorkspaceLayout::Slot coefficients_slot;
};

ComplexBatchNormPlan::ComplexBatchNormPlan(Backend& backend, const Shape& shape)
    : impl_(std::make_shared<Impl>(backend, shape)) {}

size_t ComplexBatchNormPlan::get_workspace_size() const { return impl_->layout.get_size(); }

void ComplexBatchNormPlan::compute_statistics(TensorView<const Complex64> x,
                                              TensorView<float> statistics,
                                              Workspace workspace) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "ComplexBatchNormPlan::compute_statistics");
  TensorBatchNorm layer = plan.dimensions;
  layer.x = scope.check_tensor("x", x, plan.shape);
  float* output = scope.check_tensor("statistics", statistics, plan.statistics_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.layout.get_size());

  auto* sums = plan.sums_slot.get_pointer<float>(memory);
  plan.backend->run(TensorBatchNormSums{layer, nullptr, sums});
  plan.backend->run(TensorBatchNormStatistics{layer, sums, output});
}

void ComplexBatchNormPlan::forward(TensorView<const Complex64> x,
                                   TensorView<const float> statistics,
                                   TensorView<const float> scale, TensorView<const Complex64> bias,
                                   TensorView<Complex64> y) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "ComplexBatchNormPlan::forward");
  plan.backend->run(TensorBatchNormForward{plan.check_inputs(scope, x, statistics, scale),
                                           scope.check_tensor("bias", bias, {plan.shape[1]}),
                                           scope.check_tensor("y", y, plan.shape)});
}

void ComplexBatchNormPlan::backward(TensorView<const Complex64> x,
                                    TensorView<const float> statistics, bool has_batch_statistics,
                                    TensorView<const float> scale, TensorView<const Complex64> dy,
                                    TensorView<Complex64> dx, TensorView<float> d_scale,
                                    TensorView<Complex64> d_bias, Workspace workspace) const {
  const Impl& plan = *impl_;
  Backend& backend = *plan.backend;
  CallScope scope(backend, "ComplexBatchNormPlan::backward");
  const TensorBatchNorm layer = plan.check_inputs(scope, x, statistics, scale);
  const Complex* dy_data = scope.check_tensor("dy", dy, plan.shape);
  Complex* dx_data = scope.check_optional_tensor("dx", dx, plan.shape);
  float* d_scale_data = scope.check_optional_tensor("d_scale", d_scale, plan.scale_shape);
  Complex* d_bias_data = scope.check_optional_tensor("d_bias", d_bias, {plan.shape[1]});
  void* memory = scope.check_workspace("workspace", workspace, plan.layout.get_size());

  auto* sums = plan.sums_slot.get_pointer<float>(memory);
  auto* coefficients = plan.coefficients_slot.get_pointer<float>(memory);
  backend.run(TensorBatchNormSums{layer, dy_data, sums});
  backend.run(TensorBatchNormParameterBackward{layer, sums, has_batch_statistics, d_scale_data,
                                               d_bias_data, coefficients});
  if (dx_data != nullptr)
    backend.run(TensorBatchNormInputBackward{layer, coefficients, dy_data, dx_data});
}

}  // namespace rfprint::ops
