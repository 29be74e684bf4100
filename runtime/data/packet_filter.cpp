#include "runtime/data/packet_filter.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "rfprint/error.hpp"

namespace rfprint {
namespace {

constexpr size_t kMaxExampleValueCount = 12;

std::string trim_spaces(std::string_view text) {
  const size_t first = std::min(text.find_first_not_of(' '), text.size());
  return std::string(text.substr(first, text.find_last_not_of(' ') + 1 - first));
}

/// Compares a column's `value` with an operand, given as its `text` and as the `parsed` value.
std::partial_ordering compare_with_operand(const ColumnValue& value, const std::string& text,
                                           const ColumnValue& parsed) {
  if (const auto* value_text = std::get_if<std::string>(&value)) return *value_text <=> text;
  if (std::holds_alternative<bool>(value) && (text == "true" || text == "false"))
    return std::get<bool>(value) <=> (text == "true");
  if (std::holds_alternative<int64_t>(value) && std::holds_alternative<int64_t>(parsed))
    return value <=> parsed;
  const double number = *get_column_number(value);
  double operand = get_column_number(parsed).value_or(NAN);
  // A value from a float32 array, such as 20.8F, equals the operand 20.8.
  if (operand != std::trunc(operand) && static_cast<float>(number) == number)
    operand = static_cast<float>(operand);
  return number <=> operand;
}

}  // namespace

PacketFilter::PacketFilter(std::string option_name, std::span<const std::string> conditions)
    : option_name_(std::move(option_name)) {
  conditions_.reserve(conditions.size());
  for (const std::string& text : conditions) conditions_.push_back(parse_condition(text));
}

PacketFilter::Condition PacketFilter::parse_condition(const std::string& text) const {
  const size_t begin = std::min(text.find_first_of("=!<>"), text.size());
  const size_t end = std::min(text.find_first_not_of("=!<>", begin), text.size());
  Condition condition{text, trim_spaces(text.substr(0, begin)), text.substr(begin, end - begin)};
  if (condition.comparison == "==") condition.comparison.pop_back();
  for (size_t first = end; first <= text.size();) {
    const size_t comma = std::min(text.find(',', first), text.size());
    const std::string operand = trim_spaces(text.substr(first, comma - first));
    condition.operands.emplace_back(operand, parse_column_value(operand));
    first = comma + 1;
  }
  const std::string& comparison = condition.comparison;
  const bool is_membership = comparison == "=" || comparison == "!=";
  const bool is_ordering =
      comparison == "<" || comparison == "<=" || comparison == ">" || comparison == ">=";
  const auto is_empty = [](const auto& operand) { return operand.first.empty(); };
  if (condition.column.empty() || std::ranges::any_of(condition.operands, is_empty) ||
      !(is_membership || (is_ordering && condition.operands.size() == 1))) {
    throw Error(fmt::format(
        "invalid `{}` '{}'; expected a column followed by = or != and a list of values, as in "
        "'day=1,2', or by <, <=, > or >= and one value, as in 'snr_db>=15'",
        option_name_, text));
  }
  return condition;
}

bool PacketFilter::Condition::is_satisfied_by(const ColumnValue& value) const {
  const auto compare = [&](const auto& operand) {
    return compare_with_operand(value, operand.first, operand.second);
  };
  if (comparison == "=" || comparison == "!=") {
    const auto is_equal = [&](const auto& operand) { return std::is_eq(compare(operand)); };
    return std::ranges::any_of(operands, is_equal) == (comparison == "=");
  }
  const std::partial_ordering order = compare(operands[0]);
  return (comparison[0] == '<' ? std::is_lt(order) : std::is_gt(order)) ||
         (comparison.size() == 2 && std::is_eq(order));
}

bool PacketFilter::select_packet(const Recording& recording, const Packet& packet) {
  if (!has_selection_) collect_column_names(packet.columns, metadata_names_);
  tested_count_ += recording.streamed ? 0 : 1;
  bool is_selected = true;
  for (Condition& condition : conditions_) {
    const std::optional<ColumnValue> value = find_column_value(condition.column, recording, packet);
    if (!value && recording.streamed && find_builtin_column(condition.column) == nullptr)
      throw_missing_column(option_name_, condition.column, metadata_names_);
    if (value && condition.example_values.size() <= kMaxExampleValueCount)
      condition.example_values.insert(*value);
    is_selected = is_selected && value && condition.is_satisfied_by(*value);
  }
  has_selection_ = has_selection_ || is_selected;
  return is_selected;
}

void PacketFilter::require_selection() const {
  if (has_selection_ || tested_count_ == 0) return;
  std::vector<std::string> descriptions;
  descriptions.reserve(conditions_.size());
  for (const Condition& condition : conditions_) {
    if (condition.example_values.empty())
      throw_missing_column(option_name_, condition.column, metadata_names_);
    std::vector<std::string> values(condition.example_values.size());
    std::ranges::transform(condition.example_values, values.begin(), format_column_value);
    if (values.size() > kMaxExampleValueCount) values.back() = "...";
    descriptions.push_back(fmt::format("'{}' ({} has the values {})", condition.text,
                                       condition.column, fmt::join(values, ", ")));
  }
  throw Error(fmt::format("`{}` selects none of the {} packets: {}", option_name_, tested_count_,
                          fmt::join(descriptions, " and ")));
}

}  // namespace rfprint
