// The bispectrum. The batch is processed in groups of signals, which bounds the workspace.
#include "kernels/ops/tensor/bispectrum.hpp"

#include <algorithm>

#include "kernels/ops/tensor/normalize.hpp"
#include "runtime/ops/frame_plan.hpp"

namespace rfprint::ops {
namespace {

SpectrumOptions make_segment_options(const CallScope& scope, const BispectrumOptions& options) {
  constexpr int kMaxSegmentLength = 1024;
  scope.check_range("n_fft", options.n_fft, 4, kMaxSegmentLength);
  scope.check_range("integration", static_cast<int>(options.integration), 0,
                    static_cast<int>(Integration::kNone));
  return {options.n_fft, options.n_fft, options.window};
}

/// Indexed by Integration.
constexpr IntegrationPaths kIntegrationPaths[] = {
    IntegrationPaths::kSquare, IntegrationPaths::kRadial, IntegrationPaths::kAxial,
    IntegrationPaths::kCircular, IntegrationPaths::kNone};

}  // namespace

struct [[gnu::visibility("hidden")]] BispectrumPlan::Impl {
  /// The arguments of the operations on one group of signals.
  struct Group {
    int first_signal;
    SegmentedSignals signals;
    FrameTransform transform;
    BifrequencyPlane plane;
    PeriodicSpectra spectra;
  };

  Impl(const CallScope& scope, Backend& plan_backend, const Shape& shape,
       const BispectrumOptions& options)
      : backend(&plan_backend),
        frames(scope, shape, make_segment_options(scope, options), true, layout),
        input_shape(shape),
        plane{options.n_fft, kIntegrationPaths[static_cast<int>(options.integration)], nullptr,
              nullptr, nullptr},
        output_shape(plane.is_integrated() ? Shape{shape[0], plane.get_path_count()}
                                           : Shape{shape[0], plane.size, plane.size}) {
    scope.check_element_count("y", output_shape);
    // The gradient of a signal's plane, and two copies of its segments and of their spectra.
    const size_t floats_per_signal = extent(4, plane.size, plane.size) + extent(8, shape[1]);
    const size_t max_group_floats = backend->get_traits().min_team_count > 1 ? 1 << 25 : 1 << 21;
    group_size =
        static_cast<int>(std::clamp<size_t>(max_group_floats / floats_per_signal, 1, shape[0]));

    const int table_path_count = plane.is_integrated() ? plane.get_path_count() : 0;
    const size_t segment_samples = extent(group_size, frames.get_frame_count(), plane.size);
    cell_paths_slot = layout.add_array<int>(extent(plane.size, plane.size));
    runs_slot = layout.add_array<BifrequencyPlane::Runs>(extent(plane.size, table_path_count));
    path_weights_slot = layout.add_array<float>(table_path_count);
    segments_slot = layout.add_array<Complex>(segment_samples);
    bins_slot = layout.add_array<Complex>(segment_samples);
    spectra_slot = layout.add_array<float>(
        PeriodicSpectra{group_size, frames.get_frame_count(), plane.size, nullptr}
            .get_float_count());
    WorkspaceLayout forward_layout = layout;
    row_sums_slot =
        forward_layout.add_array<float>(extent(group_size, plane.size, table_path_count));
    forward_workspace_size = forward_layout.get_size();
    d_plane_slot = layout.add_array<float>(extent(group_size, 4, plane.size, plane.size));
  }

  /// Enqueues the tables. Then, for each group, enqueues its spectra and calls f(group).
  template <class F>
  void for_each_group(const Complex* x, WindowValues window, void* workspace, F f) const {
    Group group{};
    group.transform = frames.prepare_transform(*backend, window, workspace);
    group.plane = {plane.size, plane.paths, cell_paths_slot.get_pointer<int>(workspace),
                   runs_slot.get_pointer<BifrequencyPlane::Runs>(workspace),
                   path_weights_slot.get_pointer<float>(workspace)};
    backend->run(TraceIntegrationPaths{group.plane});
    if (plane.is_integrated()) backend->run(WeighIntegrationPaths{group.plane});
    auto* segments = segments_slot.get_pointer<Complex>(workspace);
    auto* bins = bins_slot.get_pointer<Complex>(workspace);
    const auto batch_size = static_cast<int>(input_shape[0]);
    const auto length = static_cast<int>(input_shape[1]);
    for (; group.first_signal < batch_size; group.first_signal += group_size) {
      const int count = std::min(group_size, batch_size - group.first_signal);
      group.signals = {count, length, plane.size, true, x + extent(group.first_signal, length)};
      group.transform.signal_count = count;
      group.spectra = {count, frames.get_frame_count(), plane.size,
                       spectra_slot.get_pointer<float>(workspace)};
      backend->run(NormalizeSignals{group.signals, segments});
      backend->run(
          bind_consecutive_frames(group.transform, FrameTransform::Mode::kSpectra, segments, bins));
      backend->run(ExtendSpectra{bins, group.spectra});
      f(group);
    }
  }

  Backend* backend;
  WorkspaceLayout layout;
  FramePlan frames;
  Shape input_shape;
  BifrequencyPlane plane;  ///< Without its tables.
  Shape output_shape;
  int group_size = 0;
  size_t forward_workspace_size = 0;
  WorkspaceLayout::Slot cell_paths_slot;
  WorkspaceLayout::Slot runs_slot;
  WorkspaceLayout::Slot path_weights_slot;
  WorkspaceLayout::Slot segments_slot;  ///< Also holds their gradient.
  WorkspaceLayout::Slot bins_slot;      ///< Also holds their gradient.
  WorkspaceLayout::Slot spectra_slot;
  WorkspaceLayout::Slot row_sums_slot;
  WorkspaceLayout::Slot d_plane_slot;
};

BispectrumPlan::BispectrumPlan(Backend& backend, const Shape& input_shape,
                               const BispectrumOptions& options)
    : impl_(std::make_shared<Impl>(CallScope(backend, "BispectrumPlan"), backend, input_shape,
                                   options)) {}

Shape BispectrumPlan::get_output_shape() const { return impl_->output_shape; }

size_t BispectrumPlan::get_forward_workspace_size() const { return impl_->forward_workspace_size; }

size_t BispectrumPlan::get_backward_workspace_size() const { return impl_->layout.get_size(); }

void BispectrumPlan::forward(TensorView<const Complex64> x, TensorView<const float> window,
                             TensorView<float> y, Workspace workspace) const {
  const Impl& plan = *impl_;
  Backend& backend = *plan.backend;
  CallScope scope(backend, "BispectrumPlan::forward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const WindowValues window_values = plan.frames.check_window(scope, window);
  float* y_data = scope.check_tensor("y", y, plan.output_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.forward_workspace_size);

  plan.for_each_group(x_data, window_values, memory, [&](const Impl::Group& group) {
    const BifrequencyPlane& plane = group.plane;
    float* output = y_data + extent(group.first_signal, plane.get_path_count());
    float* row_sums =
        plane.is_integrated() ? plan.row_sums_slot.get_pointer<float>(memory) : output;
    backend.run(BispectrumRows{plane, group.spectra, row_sums});
    if (!plane.is_integrated()) return;
    backend.run(SumMatrixRows{group.signals.signal_count, plane.size, plane.get_path_count(),
                              row_sums, plane.path_weights, output});
  });
}

void BispectrumPlan::backward(TensorView<const Complex64> x, TensorView<const float> window,
                              TensorView<const float> dy, TensorView<Complex64> dx,
                              Workspace workspace) const {
  const Impl& plan = *impl_;
  Backend& backend = *plan.backend;
  CallScope scope(backend, "BispectrumPlan::backward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  const WindowValues window_values = plan.frames.check_window(scope, window);
  const float* dy_data = scope.check_tensor("dy", dy, plan.output_shape);
  Complex* dx_data = scope.check_tensor("dx", dx, plan.input_shape);
  void* memory = scope.check_workspace("workspace", workspace, plan.layout.get_size());

  auto* d_plane = plan.d_plane_slot.get_pointer<float>(memory);
  auto* d_bins = plan.bins_slot.get_pointer<Complex>(memory);
  auto* d_segments = plan.segments_slot.get_pointer<Complex>(memory);
  plan.for_each_group(x_data, window_values, memory, [&](const Impl::Group& group) {
    const float* d_paths = dy_data + extent(group.first_signal, group.plane.get_path_count());
    backend.run(BispectrumRowsBackward{group.plane, group.spectra, d_paths, d_plane});
    backend.run(BispectrumSpectraBackward{group.spectra, d_plane, d_bins});
    backend.run(bind_consecutive_frames(group.transform, FrameTransform::Mode::kSpectraGradient,
                                        d_bins, d_segments));
    backend.run(NormalizeSignalsBackward{
        group.signals, d_segments, dx_data + extent(group.first_signal, group.signals.length)});
  });
}

}  // namespace rfprint::ops
