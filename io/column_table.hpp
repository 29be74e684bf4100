// Column-oriented storage of the metadata of many packets.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "rfprint/packet.hpp"

namespace rfprint {

/// The alternatives of ColumnValue, in the same order. Each converts to every later one.
enum class ColumnType : uint8_t { kBoolean, kInteger, kReal, kText };
inline constexpr std::array<std::string_view, 4> kColumnTypeNames{"boolean", "integer", "real",
                                                                  "text"};

/// Returns `value` as text. An integral real number has no decimal point.
std::string format_column_value(const ColumnValue& value);
/// Returns an integer or a finite real number if `text` is one, and otherwise `text`. Digits with a
/// leading zero, such as "007", are an identifier and remain text.
ColumnValue parse_column_value(const std::string& text);
/// Returns `value` as a number, or nullopt if it is text.
std::optional<double> get_column_number(const ColumnValue& value);
/// Converts an integral real number to an integer, so that equal numbers are equal keys.
ColumnValue normalize_column_value(const ColumnValue& value);

/// A sequence of optional values, which are all converted to the latest ColumnType among them.
class Column {
 public:
  /// The cell of a row without a value.
  static constexpr int64_t kMissing = INT64_MIN;

  explicit Column(ColumnType type = ColumnType::kBoolean) : type_(type) {}

  /// Returns the value that `cell` encodes in a column of `type`; see get_cells(). Throws
  /// std::out_of_range if it is not an index into `strings`.
  static std::optional<ColumnValue> decode_cell(ColumnType type, int64_t cell,
                                                const std::vector<std::string>& strings);

  /// Appends a row. NaN and the empty string are stored as missing values.
  void append(const std::optional<ColumnValue>& value);
  /// Appends rows without a value until there are `row_count`.
  void pad_to(size_t row_count) { cells_.resize(row_count, kMissing); }

  size_t size() const { return cells_.size(); }
  ColumnType get_type() const { return type_; }
  /// Returns nullopt if `row` has no value or is beyond size().
  std::optional<ColumnValue> get_value(size_t row) const;
  /// Returns each row's integer, the bits of its real number, its index into get_strings(), or
  /// kMissing.
  const std::vector<int64_t>& get_cells() const { return cells_; }
  const std::vector<std::string>& get_strings() const { return strings_; }

 private:
  /// Returns the cell for `value`, whose type is not later than `type_`.
  int64_t encode_value(const std::optional<ColumnValue>& value);

  ColumnType type_;
  std::vector<int64_t> cells_;
  std::vector<std::string> strings_;
  std::map<std::string, int64_t> string_indices_;
};

/// Named columns. A column lacks a value in every row beyond its own size.
struct ColumnTable : std::map<std::string, Column, std::less<>> {
  /// Sets the values of `row`, which must be greater than that of all earlier calls.
  void append_row(size_t row, const Columns& values);
  Columns get_row(size_t row) const;
  std::optional<ColumnValue> find_value(std::string_view name, size_t row) const;
};

}  // namespace rfprint
