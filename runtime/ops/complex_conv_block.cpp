// The fused convolution block of kernels/ops/conv.hpp, between any layout conversions that it
// needs.
#include <fmt/format.h>

#include "kernels/ops/tensor/conv_parameters.hpp"
#include "kernels/ops/tensor/layout.hpp"
#include "runtime/ops/call_scope.hpp"
#include "runtime/ops/workspace_layout.hpp"

namespace rfprint::ops {
namespace {

void check_conv_block_options(const CallScope& scope, const Shape& input_shape,
                              const ComplexConvBlockOptions& options) {
  constexpr int kMaxChannels = 512;
  constexpr int kMaxLength = 65536;
  scope.check_axes("x", input_shape, {"batch_size", "in_channels", "length"});
  scope.check_range("in_channels", input_shape[1], 1, kMaxChannels);
  scope.check_range("length", input_shape[2], 2, kMaxLength);
  scope.check_range("out_channels", options.out_channels, 1, kMaxChannels);
  if (options.kernel_size % 2 != 1 || options.kernel_size > kMaxConvKernelSize) {
    scope.throw_error(fmt::format("kernel_size is {}; expected an odd value from 1 to {}",
                                  options.kernel_size, kMaxConvKernelSize));
  }
}

/// A tensor of the block, and the channels-last matrix as which the kernels access it.
class BlockMatrix {
 public:
  BlockMatrix() = default;
  /// Adds the matrix to `workspace_layout`. Its channels are padded to `pitch`.
  BlockMatrix(const Shape& shape, TensorLayout layout, int pitch, NumberFormat format,
              WorkspaceLayout& workspace_layout)
      : geometry_{static_cast<int>(shape[0]),
                  static_cast<int>(shape[1]),
                  static_cast<int>(shape[2]),
                  static_cast<int>(shape[2]),
                  pitch,
                  format},
        slot_(workspace_layout.add_buffer(geometry_.get_matrix_bytes())) {
    geometry_.is_channels_last = layout == TensorLayout::kChannelsLast || pitch == 1;
  }

  /// Returns the matrix of an input, after enqueueing its conversion if it needs one.
  const void* load(Backend& backend, const Complex* tensor, void* workspace) const {
    if (is_matrix(tensor)) return tensor;
    backend.run(UnfoldToChannelsLast{geometry_, tensor, slot_.get_pointer(workspace)});
    return slot_.get_pointer(workspace);
  }

  /// Returns where a kernel writes an output. Call store() after it. `tensor` may be null.
  void* get_destination(Complex* tensor, void* workspace) const {
    return is_matrix(tensor) ? tensor : slot_.get_pointer(workspace);
  }
  void store(Backend& backend, Complex* tensor, void* workspace) const {
    if (tensor == nullptr || is_matrix(tensor)) return;
    backend.run(FoldToChannelsFirst{geometry_, slot_.get_pointer(workspace), nullptr, tensor});
  }

 private:
  bool is_matrix(const Complex* tensor) const {
    return tensor != nullptr && geometry_.is_channels_last &&
           geometry_.format == NumberFormat::kFloat32 &&
           geometry_.row_pitch == geometry_.channel_count &&
           reinterpret_cast<uintptr_t>(tensor) % WorkspaceLayout::kAlignment == 0;
  }

  UnfoldGeometry geometry_{};
  WorkspaceLayout::Slot slot_;
};

}  // namespace

struct [[gnu::visibility("hidden")]] ComplexConvBlockPlan::Impl {
  Impl(Backend& plan_backend, const Shape& shape, const ComplexConvBlockOptions& plan_options);

  ConvBlockTensors<const float> check_parameters(CallScope& scope,
                                                 TensorView<const Complex64> weight,
                                                 TensorView<const Complex64> bias,
                                                 TensorView<const float> threshold) const {
    const Shape channel_shape{options.out_channels};
    return {
        options.out_channels, static_cast<int>(input_shape[1]),
        reinterpret_cast<const float*>(scope.check_tensor("weight", weight, weight_shape)),
        reinterpret_cast<const float*>(scope.check_optional_tensor("bias", bias, channel_shape)),
        scope.check_tensor("threshold", threshold, channel_shape)};
  }

  void* check_saved_state(CallScope& scope, Workspace saved_state) const {
    if (saved_state_size == 0) return nullptr;
    return scope.check_workspace("saved_state", saved_state, saved_state_size,
                                 WorkspaceLayout::kAlignment);
  }

  /// Enqueues the packing of `tensors` into `workspace`, and returns the packed parameters.
  const void* pack_parameters(const ConvBlockTensors<const float>& tensors, void* workspace) const {
    auto* parameters = parameter_slot.get_pointer<float>(workspace);
    backend->run(GatherConvBlockParameters{conv_shape, tensors, parameters});
    backend->run(ConvPack{conv_shape, parameters, packed_slot.get_pointer(workspace)});
    return packed_slot.get_pointer(workspace);
  }

  Backend* backend;
  ComplexConvBlockOptions options;
  Shape input_shape;
  Shape weight_shape;
  Shape output_shape;
  ConvShape conv_shape{};
  size_t saved_state_size = 0;

  // Both passes use the first three buffers.
  WorkspaceLayout::Slot parameter_slot;
  WorkspaceLayout::Slot packed_slot;
  BlockMatrix x_matrix;
  BlockMatrix y_matrix;
  size_t forward_workspace_size = 0;

  BlockMatrix dy_matrix;
  BlockMatrix dx_matrix;
  WorkspaceLayout::Slot gradient_slot;
  WorkspaceLayout::Slot scratch_slot;
  size_t backward_workspace_size = 0;
};

ComplexConvBlockPlan::Impl::Impl(Backend& plan_backend, const Shape& shape,
                                 const ComplexConvBlockOptions& plan_options)
    : backend(&plan_backend), options(plan_options), input_shape(shape) {
  const CallScope scope(plan_backend, "ComplexConvBlockPlan");
  check_conv_block_options(scope, shape, options);
  // The kernels need two output channels, and two input channels to compute an input gradient. A
  // missing channel is filled with zeros.
  conv_shape = {static_cast<int>(shape[2]),
                std::max(static_cast<int>(shape[1]), options.requires_input_gradient ? 2 : 1),
                std::max(options.out_channels, 2), options.kernel_size, false};
  const int in_pitch = conv_shape.get_in_pitch();
  const int out_pitch = conv_shape.get_out_pitch();
  scope.check_range("batch_size * length * padded channel count",
                    shape[0] * shape[2] * std::max(in_pitch, out_pitch), 1, kMaxMatrixElementCount);
  weight_shape = {options.out_channels, shape[1], options.kernel_size};
  output_shape = {shape[0], options.out_channels, conv_shape.get_pooled_length()};

  const ConvPlan plan = backend->plan_block(conv_shape, static_cast<int>(shape[0]));
  // A kernel that computes its pre-activations again asks for a token buffer, and never accesses
  // it.
  saved_state_size = plan.saved_bytes < plan.output_bytes ? 0 : plan.saved_bytes;
  const size_t parameter_bytes = conv_shape.get_parameter_count() * sizeof(float);

  WorkspaceLayout layout;
  parameter_slot = layout.add_buffer(parameter_bytes);
  packed_slot = layout.add_buffer(plan.packed_bytes);
  x_matrix = {shape, options.input_layout, in_pitch,
              conv_shape.in_channels == 1 ? NumberFormat::kFloat32 : plan.activation_format,
              layout};
  WorkspaceLayout backward_layout = layout;
  y_matrix = {output_shape, options.output_layout, out_pitch, plan.activation_format, layout};
  forward_workspace_size = layout.get_size();

  dy_matrix = {output_shape, options.output_layout, out_pitch, plan.gradient_format,
               backward_layout};
  dx_matrix = {shape, options.input_layout, in_pitch, plan.gradient_format, backward_layout};
  gradient_slot = backward_layout.add_buffer(parameter_bytes);
  scratch_slot = backward_layout.add_buffer(plan.scratch_bytes);
  backward_workspace_size = backward_layout.get_size();
}

ComplexConvBlockPlan::ComplexConvBlockPlan(Backend& backend, const Shape& input_shape,
                                           const ComplexConvBlockOptions& options)
    : impl_(std::make_shared<Impl>(backend, input_shape, options)) {}

Shape ComplexConvBlockPlan::get_output_shape() const { return impl_->output_shape; }

size_t ComplexConvBlockPlan::get_saved_state_size() const { return impl_->saved_state_size; }

size_t ComplexConvBlockPlan::get_forward_workspace_size() const {
  return impl_->forward_workspace_size;
}

size_t ComplexConvBlockPlan::get_backward_workspace_size() const {
  return impl_->backward_workspace_size;
}

void ComplexConvBlockPlan::forward(TensorView<const Complex64> x,
                                   TensorView<const Complex64> weight,
                                   TensorView<const Complex64> bias,
                                   TensorView<const float> threshold, TensorView<Complex64> y,
                                   Workspace saved_state, Workspace workspace) const {
  const Impl& plan = *impl_;
  Backend& backend = *plan.backend;
  CallScope scope(backend, "ComplexConvBlockPlan::forward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const auto parameters = plan.check_parameters(scope, weight, bias, threshold);
  Complex* y_data = scope.check_tensor("y", y, plan.output_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.forward_workspace_size);
  const bool is_training = saved_state.data != nullptr || saved_state.size_bytes != 0;
  void* state = is_training ? plan.check_saved_state(scope, saved_state) : nullptr;

  backend.run(ConvForward{plan.conv_shape, static_cast<int>(x.shape[0]),
                          plan.pack_parameters(parameters, memory),
                          plan.x_matrix.load(backend, x_data, memory),
                          plan.y_matrix.get_destination(y_data, memory), state});
  plan.y_matrix.store(backend, y_data, memory);
}

void ComplexConvBlockPlan::backward(TensorView<const Complex64> x,
                                    TensorView<const Complex64> weight,
                                    TensorView<const Complex64> bias,
                                    TensorView<const float> threshold, Workspace saved_state,
                                    TensorView<const Complex64> dy, TensorView<Complex64> dx,
                                    TensorView<Complex64> d_weight, TensorView<Complex64> d_bias,
                                    TensorView<float> d_threshold, Workspace workspace) const {
  const Impl& plan = *impl_;
  Backend& backend = *plan.backend;
  CallScope scope(backend, "ComplexConvBlockPlan::backward");
  const Shape channel_shape{plan.options.out_channels};
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const auto parameters = plan.check_parameters(scope, weight, bias, threshold);
  const void* state = plan.check_saved_state(scope, saved_state);
  const Complex* dy_data = scope.check_tensor("dy", dy, plan.output_shape);
  Complex* dx_data = scope.check_optional_tensor("dx", dx, plan.input_shape);
  const ConvBlockTensors<float> gradient_tensors{
      parameters.out_channels, parameters.in_channels,
      reinterpret_cast<float*>(
          scope.check_optional_tensor("d_weight", d_weight, plan.weight_shape)),
      reinterpret_cast<float*>(scope.check_optional_tensor("d_bias", d_bias, channel_shape)),
      scope.check_optional_tensor("d_threshold", d_threshold, channel_shape)};
  void* memory = scope.check_workspace("workspace", workspace, plan.backward_workspace_size);
  if (dx_data != nullptr && !plan.options.requires_input_gradient)
    scope.throw_error("dx is given, but the plan was created with requires_input_gradient = false");

  auto* gradients = plan.gradient_slot.get_pointer<float>(memory);
  backend.run(ConvBackward{plan.conv_shape, static_cast<int>(x.shape[0]),
                           plan.pack_parameters(parameters, memory),
                           plan.x_matrix.load(backend, x_data, memory), state,
                           plan.dy_matrix.load(backend, dy_data, memory),
                           plan.dx_matrix.get_destination(dx_data, memory), gradients,
                           plan.scratch_slot.get_pointer(memory)});
  backend.run(ScatterConvBlockGradients{plan.conv_shape, gradients, gradient_tensors});
  plan.dx_matrix.store(backend, dx_data, memory);
}

}  // namespace rfprint::ops
