// The receiver's input in device memory, in the encoding in which it arrived.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint {

/// The interleaved I/Q encodings that a back end reads. Integers are scaled to [-1, 1).
enum class SampleEncoding : uint8_t { kFloat32, kInt16, kInt8, kUint8 };

RF_HD constexpr size_t get_bytes_per_sample(SampleEncoding encoding) {
  return encoding == SampleEncoding::kFloat32 ? 8 : encoding == SampleEncoding::kInt16 ? 4 : 2;
}

/// A frequency in units of 2^-64 turns per sample. Its product with a sample index wraps around at
/// whole turns, so a phase is as accurate after days of samples as at the start.
using PhaseStep = uint64_t;

/// Returns exp(j 2 pi `step` `index` / 2^64). It is exactly 1 if `step` is 0.
RF_HD inline Complex make_carrier(PhaseStep step, int64_t index) {
  const auto phase = static_cast<int32_t>(step * static_cast<uint64_t>(index) >> 32);
  return make_phasor(static_cast<float>(phase) * 0x1p-32F);
}

/// A range of a stream's samples. Indices count from the start of the stream.
struct EncodedSamples {
  const void* data;  ///< The sample at index `first`.
  int64_t first;
  int64_t end;
  SampleEncoding encoding;
  bool swap_iq;  ///< Whether a load exchanges I and Q.

  /// Returns the sample at `offset` from `first`. `kEncoding` must equal `encoding`, and `swap_iq`
  /// is not applied.
  template <SampleEncoding kEncoding>
  RF_HD Complex decode(ptrdiff_t offset) const {
    if constexpr (kEncoding == SampleEncoding::kFloat32) {
      return load(static_cast<const Complex*>(data)[offset]);
    } else if constexpr (kEncoding == SampleEncoding::kInt16) {
      const ComplexInt16& x = static_cast<const ComplexInt16*>(data)[offset];
      return {static_cast<float>(x.re) * 0x1p-15F, static_cast<float>(x.im) * 0x1p-15F};
    } else {
      constexpr int kSignBit = kEncoding == SampleEncoding::kInt8 ? 0x80 : 0;
      const uint8_t* x = static_cast<const uint8_t*>(data) + 2 * offset;
      return {static_cast<float>((x[0] ^ kSignBit) - 128) * 0x1p-7F,
              static_cast<float>((x[1] ^ kSignBit) - 128) * 0x1p-7F};
    }
  }

  /// Returns the sample at `index`, or zero if that is outside [`first`, `end`).
  RF_HD Complex operator[](int64_t index) const {
    if (index < first || index >= end) return {};
    const ptrdiff_t i = index - first;
    const Complex x = encoding == SampleEncoding::kFloat32 ? decode<SampleEncoding::kFloat32>(i)
                      : encoding == SampleEncoding::kInt16 ? decode<SampleEncoding::kInt16>(i)
                      : encoding == SampleEncoding::kInt8  ? decode<SampleEncoding::kInt8>(i)
                                                           : decode<SampleEncoding::kUint8>(i);
    return swap_iq ? Complex{x.im, x.re} : x;
  }
};

/// The input at its own sample rate, shifted so that one Wi-Fi channel is at 0 Hz. It is not
/// filtered, so it contains the other channels too.
struct ShiftedInput {
  EncodedSamples samples;
  PhaseStep step;
  Complex dc;  ///< Subtracted before the shift.

  RF_HD Complex operator[](int64_t index) const {
    if (step == 0 || index < samples.first || index >= samples.end) return samples[index];
    return (samples[index] - dc) * make_carrier(step, index);
  }
};

/// The input from which the rows of a SampleStream were computed.
struct InputView {
  /// The length of `dc_offsets`, a power of two.
  static constexpr int kDcRingSize = 1 << 15;

  EncodedSamples samples;  ///< As received, for digests and for the detection of clipping.
  double rate_ratio;       ///< Input samples for each sample of a row.
  /// [row]: the shift that moves the row's Wi-Fi channel to 0 Hz; or null if the input is the row.
  const PhaseStep* steps;
  /// A ring of the capture's DC offset, with one entry for every `dc_period` positions.
  const Complex* dc_offsets;
  int dc_period;

  /// Returns the index of the input sample that is nearest to a stream position.
  RF_HD int64_t to_input_index(double position) const { return llround(position * rate_ratio); }

  /// Returns the unfiltered samples of `row` for use near the stream position `position`, which
  /// must be less than SampleStream::get_end_position() and than its input end.
  RF_HD ShiftedInput select_row(int row, int64_t position) const {
    if (steps == nullptr) return {samples, 0, {}};
    const int64_t entry = max_value<int64_t>(position, 0) / dc_period;
    return {samples, steps[row], load(dc_offsets[entry & (kDcRingSize - 1)])};
  }
};

}  // namespace rfprint
