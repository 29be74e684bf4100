// Discrete Fourier transforms of any size over the frames of a batch of signals, and their
// adjoints. The tables are computed by an operation, so a caller neither uploads nor synchronizes.
#pragma once

#include "kernels/ops/team.hpp"

namespace rfprint {

/// The tables of a DFT of `bin_count` points. If that size has a prime factor above 7, Bluestein's
/// algorithm computes it with two FFTs of `fft_size` points. Otherwise the two sizes are equal.
struct FourierTables {
  int bin_count;
  int fft_size;
  Complex* roots;           ///< [fft_size]: exp(-2 pi j i / fft_size).
  Complex* taper;           ///< [bin_count]: the window, times the phase ramp of a bin shift.
  Complex* chirp;           ///< [bin_count]: exp(-pi j i^2 / bin_count). For Bluestein's algorithm.
  Complex* chirp_spectrum;  ///< [fft_size]. For Bluestein's algorithm.

  RF_HD bool uses_chirp() const { return fft_size != bin_count; }

  static int select_fft_size(int bin_count) {
    const auto has_only_factors_up_to = [](int size, int max_factor) {
      for (int factor = 2; factor <= max_factor; ++factor) {
        while (size % factor == 0) size /= factor;
      }
      return size == 1;
    };
    if (has_only_factors_up_to(bin_count, 7)) return bin_count;
    int size = 2 * bin_count - 1;
    while (!has_only_factors_up_to(size, 5)) ++size;
    return size;
  }
};

/// A periodic window. At phase t in [0, 1) it is
/// constant - first_harmonic cos(2 pi t) + second_harmonic cos(4 pi t) - triangle |2 t - 1|.
struct WindowCoefficients {
  float constant;
  float first_harmonic;
  float second_harmonic;
  float triangle;
};

/// Fills `tables`. In place of `chirp_spectrum` it writes the convolution kernel whose FFT that is.
struct ComputeFourierTables {
  static constexpr int kMinWarpCount = 8;
  static constexpr int kMaxWarpCount = 8;

  FourierTables tables;
  WindowCoefficients coefficients;
  const float* window;   ///< If not null, it replaces `coefficients`, and is centered in the frame.
  int window_length;     ///< At most bin_count.
  bool has_unit_energy;  ///< Whether the window is scaled to a sum of squares of 1.
  bool use_fftshift;

  RF_HD static int get_team_count() { return 1; }

  template <class Team>
  RF_HD void apply(int index, Team team) const;
};

/// Transforms each tapered frame of `signal_count` signals. It is a native operation only because
/// each back end chooses the memory layout of the shared body in frame_transform.inl.
struct FrameTransform {
  enum class Mode : uint8_t {
    kSpectra,          ///< From `samples` to `frames`.
    kPower,            ///< From `samples` to `power_sums`.
    kSpectraGradient,  ///< From `samples`, which holds the gradient of the spectra, to `frames`.
    kPowerGradient,    ///< From `samples` and `d_power` to `frames`.
  };

  /// The floats at the start of a team's scratch memory that describe its lanes.
  static constexpr int kHeaderSize = 32;

  Mode mode;
  FourierTables tables;  ///< With a null `taper`, the window is rectangular.
  int signal_count;
  int length;       ///< Samples in each signal.
  int frame_count;  ///< Of each signal.
  int hop_length;
  const Complex* samples;
  /// [signal][frame][bin_count]: the spectra, or the gradient of each frame's samples.
  Complex* frames = nullptr;
  /// The consecutive frames whose powers are added together. It is 1 except for Mode::kPower.
  int frames_per_chunk = 1;
  float power_scale = 1;              ///< Multiplies each frame's power.
  float* power_sums = nullptr;        ///< [signal][chunk][bin_count]
  const float* d_power = nullptr;     ///< [signal][bin_count]
  float* overflow_scratch = nullptr;  ///< get_overflow_size() floats.

  RF_HD int get_chunk_count() const { return ceil_div(frame_count, frames_per_chunk); }

  /// Returns the scratch floats of a team that transforms `lane_count` frames together.
  RF_HD static int get_team_scratch_size(const FourierTables& sizes, int lane_count) {
    return kHeaderSize + round_up(lane_count * (4 * sizes.fft_size + sizes.bin_count), 16);
  }
  /// Returns the number of teams for which `overflow_scratch` has room. It is 0 if a frame fits in
  /// a GPU's shared memory.
  RF_HD static int get_overflow_team_count(const FourierTables& sizes) {
    constexpr int kMaxOverflowFloats = 1 << 22;
    const int team_size = get_team_scratch_size(sizes, 1);
    return team_size <= kMaxScratchFloats ? 0 : kMaxOverflowFloats / team_size;
  }
  static size_t get_overflow_size(const FourierTables& sizes) {
    return extent(get_overflow_team_count(sizes), get_team_scratch_size(sizes, 1));
  }
};

/// The adjoint of framing: each sample is the sum of the frame elements that correspond to it.
struct OverlapAddFrames {
  static constexpr int kTileLength = 512;
  static constexpr int kTeamsPerTask = 16;

  struct Local {
    Complex sums[kTileLength];
  };

  int signal_count;
  int length;
  int frame_count;
  int frame_length;
  int hop_length;
  const Complex* frames;  ///< [signal][frame][frame_length]
  Complex* samples;       ///< [signal][length]

  RF_HD int get_team_count() const { return signal_count * ceil_div(length, kTileLength); }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, Local& local) const;
};

/// Sums each of `matrix_count` matrices over its rows, in row order.
struct SumMatrixRows {
  static constexpr int kTileWidth = 64;

  struct Local {
    float sums[kTileWidth];
  };

  int matrix_count;
  int row_count;
  int column_count;
  const float* matrices;
  const float* column_weights;  ///< Multiplies each sum: [column_count], or null.
  float* sums;                  ///< [matrix_count][column_count]

  RF_HD int get_team_count() const { return matrix_count * ceil_div(column_count, kTileWidth); }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, Local& local) const;
};

}  // namespace rfprint
