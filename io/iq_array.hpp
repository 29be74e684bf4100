#pragma once

#include "io/array.hpp"
#include "io/column_table.hpp"
#include "io/sample_source.hpp"

namespace rfprint {

/// Interprets an Array as rows of complex samples: one row per burst, or a single row for a
/// capture. With several antennas, all rows of antenna 0 precede those of antenna 1, and so on.
class IqArray {
 public:
  /// `layout` has one character per axis, such as "NL2", or is "halves" or "interleaved". If it is
  /// empty, it is inferred from the shape and `label_count`. For a cell array, each cell is one
  /// burst and `layout` describes the cells. Throws Error if the layout is ambiguous or does not
  /// match the shape.
  IqArray(Array array, std::string_view layout, std::optional<size_t> label_count);

  bool is_capture() const { return is_capture_; }
  size_t get_antenna_count() const { return antenna_count_; }
  size_t get_rows_per_antenna() const { return rows_per_antenna_; }
  size_t get_row_count() const { return antenna_count_ * rows_per_antenna_; }
  /// Returns the length of the longest row, in samples.
  size_t get_row_length() const { return row_length_; }
  /// Returns the length of `row`, which varies only in a cell array.
  size_t get_row_length(size_t row) const;
  /// Returns the type, shape and layout, such as "float32 (300, 2, 256) as N2L".
  const std::string& get_interpretation() const { return interpretation_; }

  /// Returns a view of the rows of one antenna.
  IqArray select_antenna(size_t antenna_index) const;

  /// Fills `destination` from `row`, starting at `first_sample`. Throws Error if a sample is
  /// invalid.
  void read(size_t row, size_t first_sample, std::span<Complex> destination) const;
  /// Returns the bytes of row 0 if it consists of contiguous, aligned ci16_le samples, or else an
  /// empty span.
  std::span<const std::byte> get_int16_bytes() const;
  /// Returns a reader of row 0. `name` is the prefix of its error messages.
  std::unique_ptr<SampleSource> open(const std::string& name) const;

 private:
  using CellList = std::vector<std::optional<IqArray>>;

  void parse_cells(std::string_view layout);
  void parse_axes(std::string_view layout, std::optional<size_t> label_count);
  void convert_row(size_t row, size_t first_sample, std::span<Complex> destination) const;

  Array array_;
  std::shared_ptr<const CellList> cells_;  ///< Null unless it is a cell array; nullopt if empty.
  std::string interpretation_;
  bool is_capture_ = true;
  size_t first_antenna_ = 0;
  size_t antenna_count_ = 1;
  size_t rows_per_antenna_ = 1;
  size_t row_length_ = 0;
  ptrdiff_t antenna_stride_ = 0;  ///< In bytes.
  ptrdiff_t row_stride_ = 0;      ///< In bytes.
  ptrdiff_t sample_stride_ = 0;   ///< In bytes.
};

/// An IqArray with its labels. Each label list has one label per burst, one for all, or none. For a
/// capture, it has one label per antenna, one for all, or none.
struct BurstArray {
  IqArray iq;
  std::vector<std::string> device_labels{};
  std::vector<std::string> channel_labels{};
  double rate_hz = 0;     ///< 0 if unknown.
  double carrier_hz = 0;  ///< 0 if unknown. Used only for a capture.
  ColumnTable columns{};  ///< One row for each burst of one antenna. Not used for a capture.
};

}  // namespace rfprint
