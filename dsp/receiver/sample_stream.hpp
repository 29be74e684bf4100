#pragma once

#include <optional>

#include "dsp/channelizer.hpp"
#include "dsp/receiver/sliding_buffer.hpp"
#include "kernels/ops/sample_rows.hpp"
#include "rfprint/receiver.hpp"

namespace rfprint {

/// Consecutive input samples in host memory, aligned to the size of one sample.
struct InputChunk {
  const void* data;
  size_t count;
  SampleEncoding encoding;
};

/// A sliding window of the input stream in device memory, with one row at 20 MS/s for each Wi-Fi
/// channel. Positions are sample indices at 20 MS/s, and are common to all rows. The rows are
/// zero-padded before position 0 and after the end of the input. Their values do not depend on how
/// the input is split into chunks.
///
/// Device addresses and get_first_position() change only in append(), finish() and reset().
class SampleStream {
 public:
  static constexpr int kLeadingZeros = 4096;
  static constexpr int kTrailingZeros = 5120;

  /// `max_retained_samples` limits get_end_position() minus the argument of drop_before().
  SampleStream(Backend& backend, const ReceiverSettings& settings, int max_retained_samples);

  int get_row_count() const { return static_cast<int>(offsets_hz_.size()); }
  /// Returns the number of requested channels, which are the first rows. Each further row is the
  /// mirror channel of one of them, whose frames cause an I/Q image there.
  int get_requested_row_count() const { return requested_row_count_; }
  /// Returns the center of a row's Wi-Fi channel minus that of the input.
  double get_offset_hz(int row) const { return offsets_hz_[row]; }
  /// Returns the center frequency of a row's Wi-Fi channel, or 0 if it is unknown.
  double get_carrier_hz(int row) const {
    return center_hz_ == 0 ? 0 : center_hz_ + offsets_hz_[row];
  }
  double get_input_rate_hz() const { return rate_hz_; }
  /// Returns the maximum `count` of an InputChunk.
  size_t get_max_input_count() const { return static_cast<size_t>(chunk_size_ * rate_ratio_); }
  /// Returns the maximum by which append() or finish() advances get_end_position().
  int get_max_advance() const { return chunk_size_ + kTrailingZeros; }

  /// Returns the position of index 0 of get_rows(), a multiple of 16.
  int64_t get_first_position() const { return rows_.get_first_index(); }
  int64_t get_end_position() const { return rows_.get_end_index(); }
  /// Returns the position at which the input ended, or nullopt before finish().
  std::optional<int64_t> get_input_end() const { return input_end_; }

  int64_t to_input_index(double position) const { return std::llround(position * rate_ratio_); }

  /// Returns the samples in device memory.
  SampleRows get_rows() const;
  /// Returns the input at its own rate, for the positions that have not been dropped.
  InputView get_input_view() const;

  /// Enqueues the upload and the processing of `chunk`, which must stay valid until the back end is
  /// synchronized. If the input is channelized, get_end_position() lags it by up to 20 us.
  void append(const InputChunk& chunk);
  /// Ends the input, and appends kTrailingZeros zeros.
  void finish();
  /// Allows the next append() or finish() to discard the samples before `position`.
  void drop_before(int64_t position) { first_retained_ = std::max(first_retained_, position); }
  /// Discards all samples, and restarts at position 0.
  void reset();

 private:
  /// Enqueues the upload of `chunk`, and its conversion to float32 at the device address `output`.
  void convert_chunk(const InputChunk& chunk, bool swap_iq, void* output);
  /// Appends `chunk` to `input_`.
  void store_input(const InputChunk& chunk);
  /// Replaces `input_` by a buffer for `encoding`, which must be float32 if it holds samples.
  void set_input_encoding(SampleEncoding encoding);
  EncodedSamples get_stored_input() const;
  void channelize_until(int64_t end_block);

  Backend* backend_;
  double rate_hz_;
  double rate_ratio_;
  double center_hz_;
  bool swap_iq_;
  std::vector<double> offsets_hz_;
  int requested_row_count_;
  int chunk_size_;  // In positions.
  int max_retained_samples_;

  SlidingBuffer rows_;
  std::optional<Channelizer> channelizer_;  // Absent for one centered channel at 20 MS/s.
  std::optional<SlidingBuffer> input_;      // The channelizer's input, allocated on first use.
  SampleEncoding input_encoding_ = SampleEncoding::kFloat32;
  std::optional<TransferBuffer<std::byte>> chunk_buffer_;  // Allocated on first use.
  int64_t input_count_ = 0;
  int64_t first_retained_ = -kLeadingZeros;
  std::optional<int64_t> input_end_;
};

}  // namespace rfprint
