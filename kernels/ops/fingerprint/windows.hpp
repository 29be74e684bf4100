// Extraction of a model's input windows from the samples around frames' preambles.
#pragma once

#include "kernels/ops/fingerprint/clipping.hpp"
#include "kernels/ops/fingerprint/frame_metadata.hpp"

namespace rfprint {

/// One frame's Cut, and the location of the window in it.
struct WindowFrame {
  const Complex* samples;
  int sample_count;
  /// Sample n of the window lies at index `origin` + (`first_output` + n) * step of `samples`.
  float origin;
  Complex dc;  ///< Subtracted from the window's samples [`valid_begin`, `valid_end`).
  int16_t first_output;
  int16_t valid_begin;
  int16_t valid_end;
  bool is_interpolated;  ///< If not, the step is 1 and `origin` is an integer.
};

/// The properties of a frame's samples that can make its fingerprint unreliable.
struct WindowQuality {
  int is_clipped;                ///< 0 or 1.
  float payload_noise_variance;  ///< PayloadStatistics::noise_variance, or 0 without a payload.
};

/// Resamples each cut to the window's rate, removes the receiver's DC offset and I/Q image and the
/// frame's CFO, and scales the preamble to unit power. Samples outside a cut are zero.
struct ExtractWindows {
  static constexpr int kTeamsPerTask = 8;
  static constexpr int kMinWarpCount = 1;
  static constexpr int kMaxWarpCount = 8;
  using Local = ClippingScratch;

  /// A polyphase filter, as in dsp/resampler.hpp.
  struct Interpolator {
    const Complex* filters;  ///< [phase][tap], with each coefficient duplicated for I and Q.
    int phase_bits;          ///< The base-2 logarithm of the number of phases.
    int tap_count;           ///< A multiple of 8.
    double step;             ///< Input samples for each output sample.
  };
  /// Sample counts and indices in a window.
  struct Layout {
    int length;
    int filled_count;  ///< The later samples are zero.
    int preamble_start;
    int preamble_count;
    int phase_origin;  ///< The sample whose phase the removal of the CFO does not change.
  };

  int frame_count;
  const WindowFrame* frames;
  const FrameMetadata* metadata;
  Interpolator interpolator;
  Layout layout;
  Complex receiver_image;
  Complex* windows;  ///< [frame_count][layout.length]
  /// If not null, each cut must be followed by one more element, as GatherCuts writes it.
  WindowQuality* qualities;

  RF_HD int get_team_count() const { return frame_count; }

  template <class Team>
  RF_HD void apply(int index, Team team, Local& local) const;
};

}  // namespace rfprint
