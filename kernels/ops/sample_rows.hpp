#pragma once

#include "kernels/ops/input_samples.hpp"

namespace rfprint {

/// A view of the receiver's buffered samples in device memory, with one row at 20 MS/s for each
/// Wi-Fi channel. A sample index refers to the same instant in every row.
struct SampleRows {
  const Complex* samples;  ///< [row_count][row_stride]. Each row is aligned to 64 bytes.
  int row_count;
  int row_stride;
  int first_valid;  ///< Lower indices are zero padding before the start of the input.
  int end;          ///< The number of readable samples in each row, including any padding.
  /// The index at which the input ended and zero padding begins, or INT_MAX if it continues.
  int input_end;
  int64_t first_position = 0;  ///< The stream position of index 0.
  InputView input{};           ///< The samples from which the rows were computed.

  RF_HD const Complex* get_row(int row) const { return samples + extent(row, row_stride); }
  RF_HD bool has_input_ended() const { return input_end <= end; }

  /// Returns the input sample that is `offset` input samples after the instant of `index`.
  RF_HD Complex get_raw_sample(int row, int index, int offset) const {
    if (input.steps == nullptr) return load(get_row(row)[index + offset]);
    return input
        .samples[input.to_input_index(static_cast<double>(first_position + index)) + offset];
  }
};

}  // namespace rfprint
