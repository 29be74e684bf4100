// Extraction of a model's input window from a frame.
#pragma once

#include <algorithm>
#include <span>

#include "dsp/receiver/frame.hpp"
#include "kernels/ops/fingerprint/windows.hpp"

namespace rfprint {

/// The frame metadata that accompanies a window's samples.
struct WindowSource {
  float cfo = 0;             ///< The CFO that was removed from the window, in turns per sample.
  bool is_wide = false;      ///< Whether the frame's bandwidth exceeds 20 MHz.
  bool has_preamble = true;  ///< False for a pre-segmented burst without an L-STF.
  const PayloadStatistics* payload = nullptr;  ///< Null if the frame has none.
  double carrier_hz = 0;                       ///< 0 if unknown.
  bool is_centered = true;  ///< Whether the frame's Wi-Fi channel is at the capture's center.
};

/// The inputs of ExtractWindows for one frame. They point to device memory if it is resident.
struct WindowPlan {
  WindowFrame frame;
  WindowSource source;
  double interpolated_rate_hz;  ///< The cut's sample rate if it is interpolated, and otherwise 0.
};

WindowPlan plan_window(const Frame& frame, const WindowShape& shape, int margin = 0);
ExtractWindows::Layout make_window_layout(const WindowShape& shape, int margin = 0);
/// The filters are in host memory. They are null if `interpolated_rate_hz` is 0.
ExtractWindows::Interpolator make_interpolator(double interpolated_rate_hz, double window_rate_hz);

/// Writes shape.get_length() samples of `frame` to `window`, plus `margin` samples on each side,
/// normalized to unit power over the preamble. `margin` must not exceed 1.6 us, which keeps the
/// window inside the PHY header. The frame must be in host memory.
WindowSource make_window(const Frame& frame, const WindowShape& shape, Complex* window,
                         int margin = 0);

/// A non-owning view of contiguous windows.
struct WindowBatch {
  std::span<const Complex> samples;
  std::span<const WindowSource> sources{};  ///< One per window, or empty.

  /// Calls callback(batch, window_count) for each batch of at most `batch_size` windows of `length`
  /// samples.
  template <class F>
  void for_each_batch(size_t length, size_t batch_size, F callback) const {
    const size_t window_count = samples.size() / length;
    for (size_t first = 0; first < window_count; first += batch_size) {
      const size_t count = std::min(batch_size, window_count - first);
      callback(WindowBatch{samples.subspan(first * length, count * length),
                           sources.empty() ? sources : sources.subspan(first, count)},
               count);
    }
  }
};

/// Storage for contiguous windows. `sources` points into the frames, which must outlive it.
struct WindowBuffer {
  std::vector<Complex> samples;
  std::vector<WindowSource> sources;

  operator WindowBatch() const { return {samples, sources}; }
};

/// Returns the magnitude of the frequency response in dB on subcarriers -26 to 26, excluding DC,
/// estimated from the L-LTF of `frame`.
std::vector<float> estimate_channel_response_db(const Frame& frame);

}  // namespace rfprint
