// The plain complex convolution. With Precision::kFloat32 it is one native operation for each pass.
//
// With Precision::kBfloat16 it is the residual network's implicit GEMM, which has stride 1 and
// centered padding. Each input row holds the `stride` positions of one output step as channels (a
// polyphase decomposition), which leaves ceil(kernel_size / stride) taps over rows.
#include <fmt/format.h>

#include "kernels/ops/complex_conv1d.hpp"
#include "kernels/ops/tensor/conv1d.hpp"
#include "runtime/ops/call_scope.hpp"
#include "runtime/ops/channel_sum.hpp"
#include "runtime/ops/workspace_layout.hpp"

namespace rfprint::ops {
namespace {

void check_conv1d_options(const CallScope& scope, const Shape& input_shape,
                          const ComplexConv1dOptions& options) {
  constexpr int kMaxMatrixSide = 8192;
  constexpr int kMaxStep = 1 << 20;
  scope.check_axes("x", input_shape, {"batch_size", "in_channels", "length"});
  scope.check_range("out_channels", options.out_channels, 1, kMaxMatrixSide);
  scope.check_range("kernel_size", options.kernel_size, 1, kMaxMatrixSide);
  scope.check_range("in_channels * kernel_size", input_shape[1] * options.kernel_size, 1,
                    kMaxMatrixSide);
  scope.check_range("stride", options.stride, 1, kMaxStep);
  scope.check_range("padding", options.padding, 0, kMaxStep);
  if (input_shape[2] + 2 * options.padding < options.kernel_size) {
    scope.throw_error(fmt::format(
        "length {} with padding {} is shorter than kernel_size {}; increase the padding",
        input_shape[2], options.padding, options.kernel_size));
  }
}

TensorConv1dShape make_conv1d_shape(Backend& backend, const Shape& input_shape,
                                    const ComplexConv1dOptions& options) {
  check_conv1d_options(CallScope(backend, "ComplexConv1dPlan"), input_shape, options);
  return {static_cast<int>(input_shape[0]),
          static_cast<int>(input_shape[1]),
          static_cast<int>(input_shape[2]),
          options.out_channels,
          options.kernel_size,
          options.stride,
          options.padding};
}

UnfoldedConv1d select_unfolding(const TensorConv1dShape& shape, Precision precision) {
  if (precision == Precision::kFloat32) return UnfoldedConv1d::make_dense(shape);
  const auto unfold = [&](int taps_per_row) {
    return UnfoldedConv1d(shape, taps_per_row, NumberFormat::kBfloat16,
                          ComplexConv1dShape::kChannelMultiple);
  };
  const UnfoldedConv1d im2col = unfold(shape.kernel_size);
  const UnfoldedConv1d polyphase = unfold(std::min(shape.stride, shape.kernel_size));
  // The polyphase form moves less memory, but with few channels it multiplies mostly padding.
  const bool use_polyphase = polyphase.weight.row_tap_count <= kMaxConvKernelSize &&
                             polyphase.weight.get_size() < 2 * im2col.weight.get_size();
  return use_polyphase ? polyphase : im2col;
}

}  // namespace

struct [[gnu::visibility("hidden")]] ComplexConv1dPlan::Impl {
  Impl(Backend& plan_backend, const Shape& x_shape, const ComplexConv1dOptions& options);

  bool is_float32() const { return unfolded.weight.is_dense; }
  ComplexConv1dShape get_bfloat16_shape() const {
    return {unfolded.x.row_count, unfolded.weight.in_pitch, unfolded.weight.out_pitch,
            unfolded.weight.row_tap_count};
  }

  /// The gradient buffers are null unless `is_backward`.
  Conv1dScratch get_matrices(void* workspace, bool is_backward) const {
    return {x_slot.get_pointer<float>(workspace), weight_slot.get_pointer<float>(workspace),
            y_slot.get_pointer<float>(workspace),
            is_backward ? dx_slot.get_pointer<float>(workspace) : nullptr,
            is_backward ? d_weight_slot.get_pointer<float>(workspace) : nullptr};
  }

  /// Enqueues the conversion of `x` and `weight` to bfloat16, which both passes begin with.
  void convert_operands(const Complex* x, const Complex* weight, void* workspace) const {
    backend->run(UnfoldToChannelsLast{unfolded.x, x, x_slot.get_pointer(workspace)});
    backend->run(
        UnfoldWeight{unfolded.weight, weight, weight_slot.get_pointer<Complex>(workspace)});
    backend->run(ComplexConv1dPack{get_bfloat16_shape(), weight_slot.get_pointer<float>(workspace),
                                   packed_slot.get_pointer(workspace)});
  }

  Backend* backend;
  TensorConv1dShape shape;
  UnfoldedConv1d unfolded;
  Shape input_shape;
  Shape weight_shape;
  Shape output_shape;
  ChannelSum bias_sum;

  WorkspaceLayout::Slot x_slot;
  WorkspaceLayout::Slot weight_slot;
  WorkspaceLayout::Slot packed_slot;
  WorkspaceLayout::Slot y_slot;  ///< Holds dy in the backward pass.
  size_t forward_workspace_size = 0;
  WorkspaceLayout::Slot dx_slot;
  WorkspaceLayout::Slot d_weight_slot;
  WorkspaceLayout::Slot scratch_slot;
  size_t backward_workspace_size = 0;
};

ComplexConv1dPlan::Impl::Impl(Backend& plan_backend, const Shape& x_shape,
                              const ComplexConv1dOptions& options)
    : backend(&plan_backend),
      shape(make_conv1d_shape(plan_backend, x_shape, options)),
      unfolded(select_unfolding(shape, options.precision)),
      input_shape(x_shape),
      weight_shape{shape.out_channels, shape.in_channels, shape.kernel_size} {
  const CallScope scope(plan_backend, "ComplexConv1dPlan");
  const size_t row_count = extent(shape.batch_size, unfolded.x.row_count);
  const int max_pitch = std::max(unfolded.weight.in_pitch, unfolded.weight.out_pitch);
  if (row_count > extent(kMaxMatrixElementCount / max_pitch)) {
    scope.throw_error(fmt::format(
        "x of shape {} needs a matrix of {} rows by {} columns; expected at most {} elements, so "
        "use a smaller batch",
        to_string(x_shape), row_count, max_pitch, kMaxMatrixElementCount));
  }
  output_shape = {shape.batch_size, shape.out_channels, shape.get_output_length()};
  bias_sum = {shape.batch_size, shape.out_channels, shape.get_output_length(), true};

  const ConvPlan plan =
      is_float32() ? ConvPlan{} : backend->plan_block(get_bfloat16_shape(), shape.batch_size);
  const bool needs_matrices = !is_float32() || backend->get_traits().needs_conv1d_scratch;
  WorkspaceLayout layout;
  const auto add_matrix = [&](size_t bytes) {
    return layout.add_buffer(needs_matrices ? bytes : 0);
  };
  x_slot = add_matrix(unfolded.x.get_matrix_bytes());
  weight_slot = add_matrix(unfolded.get_weight_bytes());
  packed_slot = layout.add_buffer(plan.packed_bytes);
  y_slot = add_matrix(unfolded.y.get_matrix_bytes());
  forward_workspace_size = layout.get_size();
  dx_slot = add_matrix(unfolded.x.get_matrix_bytes());
  d_weight_slot = add_matrix(unfolded.get_weight_bytes());
  scratch_slot = layout.add_buffer(std::max(plan.scratch_bytes, bias_sum.get_scratch_bytes()));
  backward_workspace_size = layout.get_size();
}

ComplexConv1dPlan::ComplexConv1dPlan(Backend& backend, const Shape& input_shape,
                                     const ComplexConv1dOptions& options)
    : impl_(std::make_shared<Impl>(backend, input_shape, options)) {}

Shape ComplexConv1dPlan::get_output_shape() const { return impl_->output_shape; }

size_t ComplexConv1dPlan::get_forward_workspace_size() const {
  return impl_->forward_workspace_size;
}

size_t ComplexConv1dPlan::get_backward_workspace_size() const {
  return impl_->backward_workspace_size;
}

void ComplexConv1dPlan::forward(TensorView<const Complex64> x, TensorView<const Complex64> weight,
                                TensorView<const Complex64> bias, TensorView<Complex64> y,
                                Workspace workspace) const {
  const Impl& plan = *impl_;
  Backend& backend = *plan.backend;
  CallScope scope(backend, "ComplexConv1dPlan::forward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const Complex* weight_data = scope.check_tensor("weight", weight, plan.weight_shape);
  const Complex* bias_data = scope.check_optional_tensor("bias", bias, {plan.weight_shape[0]});
  Complex* y_data = scope.check_tensor("y", y, plan.output_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.forward_workspace_size);

  const Conv1dScratch matrices = plan.get_matrices(memory, false);
  if (plan.is_float32()) {
    backend.run(TensorConv1dForward{plan.shape, x_data, weight_data, bias_data, y_data, matrices});
    return;
  }
  plan.convert_operands(x_data, weight_data, memory);
  backend.run(ComplexConv1dForward{plan.get_bfloat16_shape(), plan.shape.batch_size,
                                   plan.packed_slot.get_pointer(memory), matrices.x, matrices.y,
                                   nullptr});
  backend.run(FoldToChannelsFirst{plan.unfolded.y, matrices.y, bias_data, y_data});
}

void ComplexConv1dPlan::backward(TensorView<const Complex64> x, TensorView<const Complex64> weight,
                                 TensorView<const Complex64> dy, TensorView<Complex64> dx,
                                 TensorView<Complex64> d_weight, TensorView<Complex64> d_bias,
                                 Workspace workspace) const {
  const Impl& plan = *impl_;
  Backend& backend = *plan.backend;
  CallScope scope(backend, "ComplexConv1dPlan::backward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const Complex* weight_data = scope.check_tensor("weight", weight, plan.weight_shape);
  const Complex* dy_data = scope.check_tensor("dy", dy, plan.output_shape);
  Complex* dx_data = scope.check_optional_tensor("dx", dx, plan.input_shape);
  Complex* d_weight_data = scope.check_optional_tensor("d_weight", d_weight, plan.weight_shape);
  Complex* d_bias_data = scope.check_optional_tensor("d_bias", d_bias, {plan.weight_shape[0]});
  void* memory = scope.check_workspace("workspace", workspace, plan.backward_workspace_size);

  auto* scratch = plan.scratch_slot.get_pointer<float>(memory);
  if (d_bias_data != nullptr) {
    plan.bias_sum.run(backend, reinterpret_cast<const float*>(dy_data), scratch,
                      reinterpret_cast<float*>(d_bias_data));
  }
  if (dx_data == nullptr && d_weight_data == nullptr) return;

  const Conv1dScratch matrices = plan.get_matrices(memory, true);
  if (plan.is_float32()) {
    backend.run(TensorConv1dBackward{plan.shape, x_data, weight_data, dy_data, dx_data,
                                     d_weight_data, matrices});
    return;
  }
  plan.convert_operands(x_data, weight_data, memory);
  backend.run(UnfoldToChannelsLast{plan.unfolded.y, dy_data, matrices.y});
  backend.run(ComplexConv1dBackward{plan.get_bfloat16_shape(), plan.shape.batch_size,
                                    plan.packed_slot.get_pointer(memory), matrices.x, nullptr,
                                    matrices.y, dx_data != nullptr ? matrices.dx : nullptr,
                                    matrices.d_weight, scratch});
  if (dx_data != nullptr)
    backend.run(FoldToChannelsFirst{plan.unfolded.x, matrices.dx, nullptr, dx_data});
  if (d_weight_data != nullptr) {
    backend.run(FoldWeightGradient{plan.unfolded.weight,
                                   reinterpret_cast<Complex*>(matrices.d_weight), d_weight_data});
  }
}

}  // namespace rfprint::ops
