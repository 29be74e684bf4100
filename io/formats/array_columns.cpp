#include "io/formats/array_columns.hpp"

#include <algorithm>

namespace rfprint {
namespace {

/// Returns element `index` of a real array, or nullopt for a cell that is not a scalar.
std::optional<ColumnValue> get_array_value(const Array& array, size_t index) {
  if (array.kind == Array::Kind::kCell) {
    const Array& cell = array.cells.at(index);
    return cell.size() == 1 ? get_array_value(cell, 0) : std::nullopt;
  }
  if (array.is_text()) return array.strings.at(index);
  if (array.is_boolean) return array.get_number(index) != 0;
  if (array.kind == Array::Kind::kFloat) return array.get_number(index);
  return parse_column_value(array.get_text(index));  // A double would round 64-bit integers.
}

bool has_column_shape(const Array& array, size_t row_count) {
  return array.size() == 1 ||
         (array.size() == row_count && std::ranges::count(array.shape, row_count) > 0);
}

/// Returns the name of `entry` relative to the group of `samples_name`, or its last component if it
/// is in an enclosing group, or an empty string if it is in another group.
std::string get_column_name(const ArrayEntry& entry, const std::string& samples_name) {
  const std::string samples_group = samples_name.substr(0, samples_name.rfind('/') + 1);
  if (entry.name.starts_with(samples_group)) return entry.name.substr(samples_group.size());
  const std::string group = entry.name.substr(0, entry.name.rfind('/') + 1);
  return samples_group.starts_with(group) ? entry.name.substr(group.size()) : "";
}

}  // namespace

ColumnTable load_array_columns(const ArrayFile& file, const std::string& samples_name,
                               size_t row_count, const ArrayFile::Predicate& is_candidate,
                               std::vector<std::string>& warnings) {
  ColumnTable columns;
  std::map<std::string, size_t> path_lengths;  // The array in the innermost group takes precedence.
  for (const ArrayEntry& entry : file.get_entries()) {
    const Array& header = entry.header;
    const std::string name = get_column_name(entry, samples_name);
    // The header of a MATLAB character matrix counts characters, with one string in each row.
    const bool is_character_matrix = header.is_text() && header.shape.size() == 2 &&
                                     (header.shape[0] == 1 || header.shape[0] == row_count);
    if (name.empty() || name == "device" || name == "channel" || header.is_complex ||
        header.scalar_bytes == 0 || !is_candidate(entry) ||
        !(is_character_matrix || has_column_shape(header, row_count)) ||
        entry.name.size() < path_lengths[name])
      continue;
    try {
      const Array array = entry.load();
      if (!has_column_shape(array, row_count)) continue;
      constexpr size_t kMaxScalarTextBytes = 100;  // A longer string is a description of the file.
      if (array.size() == 1 && array.is_text() && array.strings.at(0).size() > kMaxScalarTextBytes)
        continue;
      Column column;
      for (size_t row = 0; row < row_count; ++row)
        column.append(get_array_value(array, array.size() == 1 ? 0 : row));
      columns[name] = std::move(column);
      path_lengths[name] = entry.name.size();
    } catch (const Stopped&) {
      throw;
    } catch (const Error& error) {
      warnings.push_back(fmt::format("{}; it is not read as a column", error.what()));
    }
  }
  return columns;
}

}  // namespace rfprint
