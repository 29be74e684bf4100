#include <fmt/format.h>

#include "dsp/simulator/tgn.hpp"
#include "kernels/ops/tensor/multipath.hpp"
#include "kernels/ops/tensor/normalize.hpp"
#include "runtime/ops/call_scope.hpp"
#include "runtime/ops/workspace_layout.hpp"

namespace rfprint::ops {

struct [[gnu::visibility("hidden")]] TgnChannelPlan::Impl {
  Impl(Backend& plan_backend, const Shape& plan_shape, const TgnChannelOptions& options)
      : backend(&plan_backend), shape(plan_shape), normalizes_power(options.normalizes_power) {
    // At this rate, the longest delay of any model is less than ApplyMultipath::kMaxTaps.
    constexpr double kMaxRateHz = 400e6;
    const CallScope scope(plan_backend, "TgnChannelPlan");
    scope.check_axes("x", shape, {"batch_size", "length"});
    const double rate_hz = options.sample_rate_hz;
    if (!(rate_hz > 0 && rate_hz <= kMaxRateHz)) {
      scope.throw_error(fmt::format("the sample rate is {} Hz; expected more than 0 and at most {}",
                                    rate_hz, kMaxRateHz));
    }
    const TgnModel model = TgnModel::from_letter(options.model, options.has_line_of_sight);
    filter_op.path_count = static_cast<int>(model.delays_ns.size()) + 1;
    filter_op.tap_count = model.make_path_filters(rate_hz).second;
    filter_op.amplitudes[0] = std::sqrt(model.line_of_sight_power);
    for (size_t path = 0; path < model.delays_ns.size(); ++path) {
      filter_op.delays[path + 1] = static_cast<float>(model.delays_ns[path] * 1e-9 * rate_hz);
      filter_op.amplitudes[path + 1] = std::sqrt(model.scattered_powers[path]);
    }
    filters_slot = layout.add_array<float>(extent(filter_op.path_count, filter_op.tap_count));
    forward_workspace_size = layout.get_size();
    filtered_slot = layout.add_array<Complex>(normalizes_power ? shape.get_element_count() : 0);
    d_filtered_slot = layout.add_array<Complex>(normalizes_power ? shape.get_element_count() : 0);
  }

  /// Enqueues the computation of the path filters.
  PathFilters prepare_filters(void* workspace) const {
    ComputePathFilters op = filter_op;
    op.rows = filters_slot.get_pointer<float>(workspace);
    backend->run(op);
    return {op.path_count, op.tap_count, op.rows};
  }

  void apply_filters(const PathFilters& filters, const Complex* gains, bool is_adjoint,
                     const Complex* x, Complex* y) const {
    backend->run(ApplyMultipath{static_cast<int>(shape[0]), static_cast<int>(shape[1]), filters,
                                kGainCount, gains, is_adjoint, x, y});
  }

  SegmentedSignals describe_signals(const Complex* x) const {
    const auto length = static_cast<int>(shape[1]);
    return {static_cast<int>(shape[0]), length, length, false, x};
  }

  Backend* backend;
  Shape shape;
  bool normalizes_power;
  ComputePathFilters filter_op{};
  WorkspaceLayout layout;
  size_t forward_workspace_size = 0;
  WorkspaceLayout::Slot filters_slot;
  WorkspaceLayout::Slot filtered_slot;
  WorkspaceLayout::Slot d_filtered_slot;
};

TgnChannelPlan::TgnChannelPlan(Backend& backend, const Shape& shape,
                               const TgnChannelOptions& options)
    : impl_(std::make_shared<Impl>(backend, shape, options)) {}

size_t TgnChannelPlan::get_forward_workspace_size() const { return impl_->forward_workspace_size; }

size_t TgnChannelPlan::get_backward_workspace_size() const { return impl_->layout.get_size(); }

void TgnChannelPlan::forward(TensorView<const Complex64> x, TensorView<const Complex64> gains,
                             TensorView<Complex64> y, Workspace workspace) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "TgnChannelPlan::forward");
  const Complex* x_data = scope.check_tensor("x", x, plan.shape);
  const Complex* gain_data = scope.check_tensor("gains", gains, {plan.shape[0], kGainCount});
  Complex* y_data = scope.check_tensor("y", y, plan.shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.forward_workspace_size);

  plan.apply_filters(plan.prepare_filters(memory), gain_data, false, x_data, y_data);
  if (plan.normalizes_power)
    plan.backend->run(NormalizeSignals{plan.describe_signals(y_data), y_data});
}

void TgnChannelPlan::backward(TensorView<const Complex64> x, TensorView<const Complex64> gains,
                              TensorView<const Complex64> dy, TensorView<Complex64> dx,
                              Workspace workspace) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "TgnChannelPlan::backward");
  const Complex* x_data = scope.check_tensor("x", x, plan.shape);
  const Complex* gain_data = scope.check_tensor("gains", gains, {plan.shape[0], kGainCount});
  const Complex* gradient = scope.check_tensor("dy", dy, plan.shape);
  Complex* dx_data = scope.check_tensor("dx", dx, plan.shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.layout.get_size());

  const PathFilters filters = plan.prepare_filters(memory);
  if (plan.normalizes_power) {
    auto* filtered = plan.filtered_slot.get_pointer<Complex>(memory);
    auto* d_filtered = plan.d_filtered_slot.get_pointer<Complex>(memory);
    plan.apply_filters(filters, gain_data, false, x_data, filtered);
    plan.backend->run(
        NormalizeSignalsBackward{plan.describe_signals(filtered), gradient, d_filtered});
    gradient = d_filtered;
  }
  plan.apply_filters(filters, gain_data, true, gradient, dx_data);
}

}  // namespace rfprint::ops
