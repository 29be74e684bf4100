// What the STFT, the power spectrum and the bispectrum share: the division of signals into frames,
// and the Fourier tables, which each call computes in its workspace.
#pragma once

#include "kernels/ops/tensor/frame_transform.hpp"
#include "runtime/ops/call_scope.hpp"
#include "runtime/ops/workspace_layout.hpp"

namespace rfprint::ops {

/// A window tensor that has been checked. `data` is null if the caller passed none.
struct WindowValues {
  const float* data;
  int length;
};

class FramePlan {
 public:
  /// Checks the arguments, and adds the tables to `layout`. `options.hop_length` must be set.
  /// `has_unit_energy` scales the window to a sum of squares of 1.
  FramePlan(const CallScope& scope, const Shape& input_shape, const SpectrumOptions& options,
            bool has_unit_energy, WorkspaceLayout& layout);

  int get_frame_count() const { return transform_.frame_count; }
  /// Returns (batch_size, frame_count, n_fft).
  Shape get_frames_shape() const {
    return {transform_.signal_count, transform_.frame_count, transform_.tables.bin_count};
  }

  WindowValues check_window(CallScope& scope, TensorView<const float> window) const;

  /// Enqueues the computation of the tables. Returns the transform of all the signals' frames, in
  /// which the caller sets the mode, the inputs and the outputs.
  FrameTransform prepare_transform(Backend& backend, WindowValues window, void* workspace) const;

  /// Enqueues the sum of the frames' gradients into `dx`.
  void add_frames(Backend& backend, const Complex* frames, Complex* dx) const;

 private:
  FrameTransform transform_{};
  ComputeFourierTables table_op_{};
  WorkspaceLayout::Slot roots_slot_;
  WorkspaceLayout::Slot taper_slot_;
  WorkspaceLayout::Slot chirp_slot_;
  WorkspaceLayout::Slot chirp_spectrum_slot_;
  WorkspaceLayout::Slot overflow_slot_;
};

/// Returns `op` in `mode`, reading consecutive frames from `samples` and writing `frames`.
inline FrameTransform bind_consecutive_frames(FrameTransform op, FrameTransform::Mode mode,
                                              const Complex* samples, Complex* frames) {
  op.mode = mode;
  op.hop_length = op.tables.bin_count;
  op.length = op.frame_count * op.hop_length;
  op.samples = samples;
  op.frames = frames;
  return op;
}

}  // namespace rfprint::ops
