#include "io/column_table.hpp"

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <cmath>

namespace rfprint {
namespace {

bool is_missing_value(const std::optional<ColumnValue>& value) {
  if (!value) return true;
  if (const auto* text = std::get_if<std::string>(&*value)) return text->empty();
  return std::isnan(*get_column_number(*value));
}

template <class Number>
std::optional<Number> parse_whole_text(const std::string& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

std::string format_column_value(const ColumnValue& value) {
  return std::visit([](const auto& alternative) { return fmt::format("{}", alternative); }, value);
}

ColumnValue parse_column_value(const std::string& text) {
  if (text.size() > 1 && text[0] == '0' && text[1] != '.') return text;
  if (const std::optional<int64_t> integer = parse_whole_text<int64_t>(text)) return *integer;
  // A longer sequence of digits is an identifier, which a real number would round.
  if (text.find_first_not_of("-0123456789") == std::string::npos) return text;
  const std::optional<double> real = parse_whole_text<double>(text);
  return real && std::isfinite(*real) ? ColumnValue(*real) : ColumnValue(text);
}

std::optional<double> get_column_number(const ColumnValue& value) {
  return std::visit(
      []<class T>(const T& alternative) -> std::optional<double> {
        if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(alternative);
        return std::nullopt;
      },
      value);
}

ColumnValue normalize_column_value(const ColumnValue& value) {
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr || !(std::abs(*real) <= 0x1p53) || *real != std::trunc(*real)) return value;
  return static_cast<int64_t>(*real);
}

void Column::append(const std::optional<ColumnValue>& value) {
  if (is_missing_value(value)) return cells_.push_back(kMissing);
  if (const auto type = static_cast<ColumnType>(value->index()); type > type_) {
    Column converted(type);
    converted.cells_.reserve(size() + 1);
    for (size_t row = 0; row < size(); ++row)
      converted.cells_.push_back(converted.encode_value(get_value(row)));
    *this = std::move(converted);
  }
  cells_.push_back(encode_value(value));
}

int64_t Column::encode_value(const std::optional<ColumnValue>& value) {
  if (!value) return kMissing;
  if (type_ == ColumnType::kText) {
    const auto* text = std::get_if<std::string>(&*value);
    const auto [entry, is_new] =
        text != nullptr
            ? string_indices_.try_emplace(*text, std::ssize(strings_))
            : string_indices_.try_emplace(format_column_value(*value), std::ssize(strings_));
    if (is_new) strings_.push_back(entry->first);
    return entry->second;
  }
  // The addition turns -0.0, whose bits are kMissing, into 0.0.
  if (type_ == ColumnType::kReal) return std::bit_cast<int64_t>(*get_column_number(*value) + 0.0);
  const auto* integer = std::get_if<int64_t>(&*value);
  return integer != nullptr ? *integer : static_cast<int64_t>(std::get<bool>(*value));
}

std::optional<ColumnValue> Column::decode_cell(ColumnType type, int64_t cell,
                                               const std::vector<std::string>& strings) {
  if (cell == kMissing) return std::nullopt;
  if (type == ColumnType::kText) return strings.at(cell);
  if (type == ColumnType::kReal) return std::bit_cast<double>(cell);
  return type == ColumnType::kInteger ? ColumnValue(cell) : ColumnValue(cell != 0);
}

std::optional<ColumnValue> Column::get_value(size_t row) const {
  return row < size() ? decode_cell(type_, cells_[row], strings_) : std::nullopt;
}

void ColumnTable::append_row(size_t row, const Columns& values) {
  for (const auto& [name, value] : values) {
    Column& column = try_emplace(name).first->second;
    column.pad_to(row);
    column.append(value);
  }
}

Columns ColumnTable::get_row(size_t row) const {
  Columns values;
  for (const auto& [name, column] : *this) {
    if (std::optional<ColumnValue> value = column.get_value(row))
      values.emplace_hint(values.end(), name, std::move(*value));
  }
  return values;
}

std::optional<ColumnValue> ColumnTable::find_value(std::string_view name, size_t row) const {
  const auto entry = find(name);
  return entry == end() ? std::nullopt : entry->second.get_value(row);
}

}  // namespace rfprint
