#include "kernels/ops/tensor/mod_relu.hpp"

#include "runtime/ops/call_scope.hpp"
#include "runtime/ops/channel_sum.hpp"
#include "runtime/ops/workspace_layout.hpp"

namespace rfprint::ops {

struct [[gnu::visibility("hidden")]] ModReluPlan::Impl {
  Impl(Backend& plan_backend, const Shape& plan_shape) : backend(&plan_backend), shape(plan_shape) {
    const CallScope scope(plan_backend, "ModReluPlan");
    const auto [batch_size, channel_count, length] = scope.check_channel_shape("x", shape);
    tiling = {batch_size, channel_count, length};
    threshold_sum = {tiling.get_row_tile_count(), tiling.channel_count, tiling.length, false};
    term_slot = layout.add_buffer(
        extent(tiling.get_row_tile_count(), tiling.get_column_count(), sizeof(float)));
    scratch_slot = layout.add_buffer(threshold_sum.get_scratch_bytes());
  }

  Backend* backend;
  Shape shape;
  ModReluTiling tiling{};
  ChannelSum threshold_sum;
  WorkspaceLayout layout;
  WorkspaceLayout::Slot term_slot;
  WorkspaceLayout::Slot scratch_slot;
};

ModReluPlan::ModReluPlan(Backend& backend, const Shape& shape)
    : impl_(std::make_shared<Impl>(backend, shape)) {}

size_t ModReluPlan::get_backward_workspace_size() const { return impl_->layout.get_size(); }

void ModReluPlan::forward(TensorView<const Complex64> x, TensorView<const float> threshold,
                          TensorView<Complex64> y) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "ModReluPlan::forward");
  plan.backend->run(ModReluForward{plan.tiling, scope.check_tensor("x", x, plan.shape),
                                   scope.check_tensor("threshold", threshold, {plan.shape[1]}),
                                   scope.check_tensor("y", y, plan.shape)});
}

void ModReluPlan::backward(TensorView<const Complex64> x, TensorView<const float> threshold,
                           TensorView<const Complex64> dy, TensorView<Complex64> dx,
                           TensorView<float> d_threshold, Workspace workspace) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "ModReluPlan::backward");
  const Complex* x_data = scope.check_tensor("x", x, plan.shape);
  const float* threshold_data = scope.check_tensor("threshold", threshold, {plan.shape[1]});
  const Complex* dy_data = scope.check_tensor("dy", dy, plan.shape);
  Complex* dx_data = scope.check_tensor("dx", dx, plan.shape);
  float* d_threshold_data =
      scope.check_optional_tensor("d_threshold", d_threshold, {plan.shape[1]});
  void* memory = scope.check_workspace("workspace", workspace, plan.layout.get_size());

  auto* terms = plan.term_slot.get_pointer<float>(memory);
  plan.backend->run(ModReluBackward{plan.tiling, x_data, threshold_data, dy_data, dx_data, terms});
  if (d_threshold_data == nullptr) return;
  plan.threshold_sum.run(*plan.backend, terms, plan.scratch_slot.get_pointer<float>(memory),
                         d_threshold_data);
}

void magnitude_forward(Backend& backend, TensorView<const Complex64> x, TensorView<float> y) {
  CallScope scope(backend, "magnitude_forward");
  backend.run(MagnitudeForward{extent(x.shape.get_element_count()),
                               scope.check_tensor("x", x, x.shape),
                               scope.check_tensor("y", y, x.shape)});
}

void magnitude_backward(Backend& backend, TensorView<const Complex64> x, TensorView<const float> dy,
                        TensorView<Complex64> dx) {
  CallScope scope(backend, "magnitude_backward");
  backend.run(MagnitudeBackward{
      extent(x.shape.get_element_count()), scope.check_tensor("x", x, x.shape),
      scope.check_tensor("dy", dy, x.shape), scope.check_tensor("dx", dx, x.shape)});
}

}  // namespace rfprint::ops
