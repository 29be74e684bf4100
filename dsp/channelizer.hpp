#pragma once

#include <span>

#include "kernels/buffer.hpp"
#include "kernels/ops/channelize.hpp"

namespace rfprint {

/// Returns `rate_hz` / 20 MS/s. A ratio within 0.05 ppm of one that the transforms realize exactly
/// is rounded to it, because radios report their rates with such errors.
double get_channelizer_ratio(double rate_hz);

/// Extracts 20 MHz Wi-Fi channels from a stream of any sample rate, at 20 MS/s, on a back end.
///
/// It is an overlap-save filter bank. One forward FFT of each block is shared by all channels. Each
/// channel weights its bins by the response of Resampler's filter, and has a shorter inverse FFT,
/// which decimates. If no two transform sizes have the ratio of the rates, the inverse FFT gives
/// about 44 MS/s, from which the outputs are interpolated. Blocks lie on a fixed grid, so results
/// do not depend on how many are processed at a time.
class Channelizer {
 public:
  /// `offsets_hz` is the center of each channel minus that of the input. One call of channelize()
  /// may give at least `max_output_count` samples for each.
  Channelizer(Backend& backend, double rate_hz, std::span<const double> offsets_hz,
              int max_output_count);

  const BlockLayout& get_layout() const { return filter_.layout; }
  /// Returns the number of blocks that lie within the first `input_count` samples of the stream.
  int64_t count_complete_blocks(int64_t input_count) const;
  /// Returns a view of `input` with each channel's shift, and the DC offsets of recent blocks.
  InputView make_input_view(const EncodedSamples& input) const;

  /// Enqueues the computation of `block_count` blocks. `first_block` is 0, or else follows the
  /// blocks of the previous call. Samples outside `input` are zero. `rows` is the address of the
  /// first block's first output for the first channel, and `row_pitch` the distance to the next.
  void channelize(const EncodedSamples& input, int64_t first_block, int block_count, Complex* rows,
                  size_t row_pitch);

 private:
  Backend* backend_;
  double rate_ratio_;
  FilterRows filter_{};  // With the members that are the same in every call.
  Buffer<RowBand> bands_;
  Buffer<PhaseStep> steps_;
  Buffer<float> gains_;
  Buffer<Complex> rotations_;
  Buffer<float> interpolator_;
  Buffer<Complex> spectra_;
  Buffer<Complex> scratch_;
  Buffer<float> dc_measurements_;
  Buffer<Complex> dc_offsets_;
};

}  // namespace rfprint
