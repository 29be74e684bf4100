#include "runtime/ops/frame_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rfprint::ops {
namespace {

/// Indexed by Window.
constexpr WindowCoefficients kWindowCoefficients[] = {
    {1, 0, 0, 0}, {0.5F, 0.5F, 0, 0}, {0.54F, 0.46F, 0, 0}, {0.42F, 0.5F, 0.08F, 0}, {1, 0, 0, 1}};

/// Returns the tables of the plain FFT that Bluestein's algorithm uses.
FourierTables get_inner_tables(const FourierTables& tables) {
  return {tables.fft_size, tables.fft_size, tables.roots, nullptr, nullptr, nullptr};
}

}  // namespace

FramePlan::FramePlan(const CallScope& scope, const Shape& input_shape,
                     const SpectrumOptions& options, bool has_unit_energy,
                     WorkspaceLayout& layout) {
  constexpr int kMaxFftSize = 16384;
  const int n_fft = options.n_fft;
  const int hop_length = options.hop_length.value_or(0);
  scope.check_axes("x", input_shape, {"batch_size", "length"});
  scope.check_range("n_fft", n_fft, 2, kMaxFftSize);
  scope.check_range("hop_length", hop_length, 1, kMaxElementCount);
  scope.check_range("window", static_cast<int>(options.window), 0,
                    std::ssize(kWindowCoefficients) - 1);
  if (input_shape[1] < n_fft) {
    scope.throw_error(fmt::format("x has shape {}; expected a length of at least n_fft = {}",
                                  to_string(input_shape), n_fft));
  }
  FourierTables& tables = transform_.tables;
  tables.bin_count = n_fft;
  tables.fft_size = FourierTables::select_fft_size(n_fft);
  transform_.signal_count = static_cast<int>(input_shape[0]);
  transform_.length = static_cast<int>(input_shape[1]);
  transform_.frame_count = (transform_.length - n_fft) / hop_length + 1;
  transform_.hop_length = hop_length;
  scope.check_element_count("the tensor of frames", get_frames_shape());
  table_op_.coefficients = kWindowCoefficients[static_cast<int>(options.window)];
  table_op_.has_unit_energy = has_unit_energy;
  table_op_.use_fftshift = options.use_fftshift;

  roots_slot_ = layout.add_array<Complex>(tables.fft_size);
  taper_slot_ = layout.add_array<Complex>(n_fft);
  chirp_slot_ = layout.add_array<Complex>(tables.uses_chirp() ? n_fft : 0);
  chirp_spectrum_slot_ = layout.add_array<Complex>(tables.uses_chirp() ? tables.fft_size : 0);
  overflow_slot_ = layout.add_array<float>(
      std::max(FrameTransform::get_overflow_size(tables),
               FrameTransform::get_overflow_size(get_inner_tables(tables))));
}

WindowValues FramePlan::check_window(CallScope& scope, TensorView<const float> window) const {
  if (window.data == nullptr && window.shape == Shape{}) return {nullptr, 0};
  scope.check_axes("window", window.shape, {"window_length"});
  scope.check_range("the length of window", window.shape[0], 1, transform_.tables.bin_count);
  return {scope.check_tensor("window", window, window.shape), static_cast<int>(window.shape[0])};
}

FrameTransform FramePlan::prepare_transform(Backend& backend, WindowValues window,
                                            void* workspace) const {
  FrameTransform op = transform_;
  op.tables.roots = roots_slot_.get_pointer<Complex>(workspace);
  op.tables.taper = taper_slot_.get_pointer<Complex>(workspace);
  op.tables.chirp = chirp_slot_.get_pointer<Complex>(workspace);
  op.tables.chirp_spectrum = chirp_spectrum_slot_.get_pointer<Complex>(workspace);
  op.overflow_scratch = overflow_slot_.get_pointer<float>(workspace);
  ComputeFourierTables table_op = table_op_;
  table_op.tables = op.tables;
  table_op.window = window.data;
  table_op.window_length = window.length;
  backend.run(table_op);
  if (op.tables.uses_chirp()) {
    FrameTransform chirp_op = op;
    chirp_op.tables = get_inner_tables(op.tables);
    chirp_op.signal_count = chirp_op.frame_count = 1;
    backend.run(bind_consecutive_frames(chirp_op, FrameTransform::Mode::kSpectra,
                                        op.tables.chirp_spectrum, op.tables.chirp_spectrum));
  }
  return op;
}

void FramePlan::add_frames(Backend& backend, const Complex* frames, Complex* dx) const {
  backend.run(OverlapAddFrames{transform_.signal_count, transform_.length, transform_.frame_count,
                               transform_.tables.bin_count, transform_.hop_length, frames, dx});
}

}  // namespace rfprint::ops
