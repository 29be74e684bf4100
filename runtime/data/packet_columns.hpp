// Lookup of a packet's columns by name: its metadata, and the built-in columns that every packet
// has. docs/inputs.md lists them.
#pragma once

#include <set>

#include "io/column_table.hpp"
#include "runtime/data/json.hpp"

namespace rfprint {

/// The sources of a packet's built-in columns.
struct PacketFields {
  const Recording& recording;
  const Frame& frame;  ///< Its samples and payload statistics are not read.
  const std::string& device;
};

struct BuiltinColumn {
  std::string_view name;
  ColumnType type;
  /// Returns nullopt if the packet has no value, as a burst has no `cfo_hz`.
  std::optional<ColumnValue> (*get_value)(const PacketFields& packet);
};

using ColumnNames = std::set<std::string, std::less<>>;

std::span<const BuiltinColumn> get_builtin_columns();
/// Returns null if no built-in column has `name`.
const BuiltinColumn* find_builtin_column(std::string_view name);

/// Returns whether `name` is "device" or "channel", which metadata cannot replace.
inline bool is_label_column(std::string_view name) { return name == "device" || name == "channel"; }

/// Returns the packet's metadata value for `name`, or else its built-in one, or else nullopt.
std::optional<ColumnValue> find_column_value(std::string_view name, const Recording& recording,
                                             const Packet& packet);

/// Adds the names of `columns` to `names`.
void collect_column_names(const Columns& columns, ColumnNames& names);
ColumnNames get_column_names(const ColumnTable& table);

/// Throws Error, which states that no packet has a value in the column `name` that the option
/// `option` refers to, and lists `metadata_names` and the built-in columns.
[[noreturn]] void throw_missing_column(std::string_view option, std::string_view name,
                                       const ColumnNames& metadata_names);

Json column_value_to_json(const ColumnValue& value);
Json columns_to_json(const Columns& columns);

}  // namespace rfprint
