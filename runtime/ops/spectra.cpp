// The STFT and Welch's power spectrum.
#include <algorithm>

#include "runtime/ops/frame_plan.hpp"

namespace rfprint::ops {
namespace {

SpectrumOptions set_default_hop_length(SpectrumOptions options, int hop_length) {
  options.hop_length = options.hop_length.value_or(hop_length);
  return options;
}

}  // namespace

struct [[gnu::visibility("hidden")]] StftPlan::Impl {
  Impl(const CallScope& scope, Backend& plan_backend, const Shape& shape,
       const SpectrumOptions& options)
      : backend(&plan_backend),
        frames(scope, shape, set_default_hop_length(options, std::max(options.n_fft / 4, 1)), false,
               layout),
        input_shape(shape),
        output_shape(frames.get_frames_shape()),
        forward_workspace_size(layout.get_size()),
        d_frames_slot(layout.add_array<Complex>(output_shape.get_element_count())) {}

  Backend* backend;
  WorkspaceLayout layout;
  FramePlan frames;
  Shape input_shape;
  Shape output_shape;
  size_t forward_workspace_size;
  WorkspaceLayout::Slot d_frames_slot;
};

StftPlan::StftPlan(Backend& backend, const Shape& input_shape, const SpectrumOptions& options)
    : impl_(std::make_shared<Impl>(CallScope(backend, "StftPlan"), backend, input_shape, options)) {
}

Shape StftPlan::get_output_shape() const { return impl_->output_shape; }

size_t StftPlan::get_forward_workspace_size() const { return impl_->forward_workspace_size; }

size_t StftPlan::get_backward_workspace_size() const { return impl_->layout.get_size(); }

void StftPlan::forward(TensorView<const Complex64> x, TensorView<const float> window,
                       TensorView<Complex64> y, Workspace workspace) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "StftPlan::forward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const WindowValues window_values = plan.frames.check_window(scope, window);
  Complex* y_data = scope.check_tensor("y", y, plan.output_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.forward_workspace_size);

  FrameTransform op = plan.frames.prepare_transform(*plan.backend, window_values, memory);
  op.mode = FrameTransform::Mode::kSpectra;
  op.samples = x_data;
  op.frames = y_data;
  plan.backend->run(op);
}

void StftPlan::backward(TensorView<const float> window, TensorView<const Complex64> dy,
                        TensorView<Complex64> dx, Workspace workspace) const {
  const Impl& plan = *impl_;
  Backend& backend = *plan.backend;
  CallScope scope(backend, "StftPlan::backward");
  const WindowValues window_values = plan.frames.check_window(scope, window);
  const Complex* dy_data = scope.check_tensor("dy", dy, plan.output_shape);
  Complex* dx_data = scope.check_tensor("dx", dx, plan.input_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.layout.get_size());

  auto* d_frames = plan.d_frames_slot.get_pointer<Complex>(memory);
  backend.run(bind_consecutive_frames(plan.frames.prepare_transform(backend, window_values, memory),
                                      FrameTransform::Mode::kSpectraGradient, dy_data, d_frames));
  plan.frames.add_frames(backend, d_frames, dx_data);
}

struct [[gnu::visibility("hidden")]] PowerSpectrumPlan::Impl {
  Impl(const CallScope& scope, Backend& plan_backend, const Shape& shape,
       const SpectrumOptions& options)
      : backend(&plan_backend),
        frames(scope, shape, set_default_hop_length(options, options.n_fft - options.n_fft / 2),
               true, layout),
        input_shape(shape),
        output_shape{shape[0], options.n_fft} {
    // A small batch has too few signals to occupy the back end, so each is divided into chunks.
    constexpr int kMaxChunkCount = 512;
    const int min_total_chunks = std::max(128, 16 * backend->get_traits().min_team_count);
    frames_per_chunk =
        ceil_div(frames.get_frame_count(),
                 std::min(ceil_div(min_total_chunks, static_cast<int>(shape[0])), kMaxChunkCount));
    const int chunk_count = ceil_div(frames.get_frame_count(), frames_per_chunk);
    WorkspaceLayout forward_layout = layout;
    chunk_sums_slot = forward_layout.add_array<float>(
        chunk_count > 1 ? chunk_count * output_shape.get_element_count() : 0);
    forward_workspace_size = forward_layout.get_size();
    d_frames_slot = layout.add_array<Complex>(frames.get_frames_shape().get_element_count());
  }

  FrameTransform prepare_transform(FrameTransform::Mode mode, const Complex* x, WindowValues window,
                                   void* workspace) const {
    FrameTransform op = frames.prepare_transform(*backend, window, workspace);
    op.mode = mode;
    op.samples = x;
    op.power_scale = 1 / static_cast<float>(op.frame_count);
    return op;
  }

  Backend* backend;
  WorkspaceLayout layout;
  FramePlan frames;
  Shape input_shape;
  Shape output_shape;
  int frames_per_chunk = 0;
  size_t forward_workspace_size = 0;
  WorkspaceLayout::Slot chunk_sums_slot;
  WorkspaceLayout::Slot d_frames_slot;
};

PowerSpectrumPlan::PowerSpectrumPlan(Backend& backend, const Shape& input_shape,
                                     const SpectrumOptions& options)
    : impl_(std::make_shared<Impl>(CallScope(backend, "PowerSpectrumPlan"), backend, input_shape,
                                   options)) {}

Shape PowerSpectrumPlan::get_output_shape() const { return impl_->output_shape; }

size_t PowerSpectrumPlan::get_forward_workspace_size() const {
  return impl_->forward_workspace_size;
}

size_t PowerSpectrumPlan::get_backward_workspace_size() const { return impl_->layout.get_size(); }

void PowerSpectrumPlan::forward(TensorView<const Complex64> x, TensorView<const float> window,
                                TensorView<float> y, Workspace workspace) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "PowerSpectrumPlan::forward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const WindowValues window_values = plan.frames.check_window(scope, window);
  float* y_data = scope.check_tensor("y", y, plan.output_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.forward_workspace_size);

  FrameTransform op =
      plan.prepare_transform(FrameTransform::Mode::kPower, x_data, window_values, memory);
  op.frames_per_chunk = plan.frames_per_chunk;
  const int chunk_count = op.get_chunk_count();
  op.power_sums = chunk_count == 1 ? y_data : plan.chunk_sums_slot.get_pointer<float>(memory);
  plan.backend->run(op);
  if (chunk_count == 1) return;
  plan.backend->run(SumMatrixRows{op.signal_count, chunk_count, op.tables.bin_count, op.power_sums,
                                  nullptr, y_data});
}

void PowerSpectrumPlan::backward(TensorView<const Complex64> x, TensorView<const float> window,
                                 TensorView<const float> dy, TensorView<Complex64> dx,
                                 Workspace workspace) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "PowerSpectrumPlan::backward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const WindowValues window_values = plan.frames.check_window(scope, window);
  const float* dy_data = scope.check_tensor("dy", dy, plan.output_shape);
  Complex* dx_data = scope.check_tensor("dx", dx, plan.input_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.layout.get_size());

  FrameTransform op =
      plan.prepare_transform(FrameTransform::Mode::kPowerGradient, x_data, window_values, memory);
  op.d_power = dy_data;
  op.frames = plan.d_frames_slot.get_pointer<Complex>(memory);
  plan.backend->run(op);
  plan.frames.add_frames(*plan.backend, op.frames, dx_data);
}

}  // namespace rfprint::ops
