#include "runtime/data/packet_columns.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "rfprint/error.hpp"

namespace rfprint {
namespace {

std::optional<ColumnValue> make_text_value(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional<ColumnValue>(std::string(text));
}

/// Returns `value`, which only the Wi-Fi receiver measures, or nullopt for a burst.
std::optional<ColumnValue> make_wifi_value(const PacketFields& packet, const ColumnValue& value) {
  return packet.frame.phy == Phy::kBurst ? std::nullopt : std::optional(value);
}

std::optional<ColumnValue> make_nonzero_value(int value) {
  return value == 0 ? std::nullopt : std::optional<ColumnValue>(int64_t{value});
}

}  // namespace

std::span<const BuiltinColumn> get_builtin_columns() {
  using enum ColumnType;
  using Value = std::optional<ColumnValue>;
  using Fields = const PacketFields&;
  static constexpr BuiltinColumn kColumns[] = {
      {"device", kText, [](Fields p) { return make_text_value(p.device); }},
      {"channel", kText, [](Fields p) { return make_text_value(p.recording.channel); }},
      {"source", kText, [](Fields p) { return make_text_value(p.recording.source); }},
      {"phy", kText,
       [](Fields p) { return make_text_value(kPhyNames[static_cast<size_t>(p.frame.phy)]); }},
      {"sample", kInteger, [](Fields p) { return Value(p.frame.sample); }},
      {"time", kReal,
       [](Fields p) {
         return p.frame.is_row() ? Value() : Value(p.recording.seconds_at(p.frame));
       }},
      {"mac", kText,
       [](Fields p) { return p.frame.mac ? Value(to_string(*p.frame.mac)) : Value(); }},
      {"fcs_ok", kBoolean, [](Fields p) { return make_wifi_value(p, p.frame.fcs_ok); }},
      {"snr_db", kReal, [](Fields p) { return make_wifi_value(p, double{p.frame.snr_db}); }},
      {"cfo_hz", kReal, [](Fields p) { return make_wifi_value(p, double{p.frame.cfo_hz}); }},
      {"rate_mbps", kReal, [](Fields p) { return make_wifi_value(p, double{p.frame.rate_mbps}); }},
      {"length", kInteger, [](Fields p) { return make_wifi_value(p, int64_t{p.frame.length}); }},
      {"bandwidth_mhz", kInteger,
       [](Fields p) { return make_nonzero_value(p.frame.bandwidth_mhz); }},
      {"stream_count", kInteger, [](Fields p) { return make_nonzero_value(p.frame.stream_count); }},
      {"wifi_channel", kInteger,
       [](Fields p) { return make_nonzero_value(p.frame.get_wifi_channel().value_or(0)); }}};
  return kColumns;
}

const BuiltinColumn* find_builtin_column(std::string_view name) {
  const std::span<const BuiltinColumn> columns = get_builtin_columns();
  const auto column = std::ranges::find(columns, name, &BuiltinColumn::name);
  return column == columns.end() ? nullptr : &*column;
}

std::optional<ColumnValue> find_column_value(std::string_view name, const Recording& recording,
                                             const Packet& packet) {
  const auto entry = packet.columns.find(name);
  if (entry != packet.columns.end() && !is_label_column(name)) return entry->second;
  const BuiltinColumn* column = find_builtin_column(name);
  if (column == nullptr) return std::nullopt;
  return column->get_value({recording, packet.frame, packet.device});
}

void collect_column_names(const Columns& columns, ColumnNames& names) {
  for (const auto& [name, value] : columns) names.insert(name);
}

ColumnNames get_column_names(const ColumnTable& table) {
  ColumnNames names;
  for (const auto& [name, column] : table) names.insert(name);
  return names;
}

void throw_missing_column(std::string_view option, std::string_view name,
                          const ColumnNames& metadata_names) {
  std::vector<std::string_view> builtin_names(get_builtin_columns().size());
  std::ranges::transform(get_builtin_columns(), builtin_names.begin(), &BuiltinColumn::name);
  throw Error(
      fmt::format("{}no packet has a value in the column '{}'; {}, and the built-in columns are {}",
                  option.empty() ? "" : fmt::format("`{}`: ", option), name,
                  metadata_names.empty()
                      ? "the packets have no metadata"
                      : fmt::format("the metadata columns are {}", fmt::join(metadata_names, ", ")),
                  fmt::join(builtin_names, ", ")));
}

Json column_value_to_json(const ColumnValue& value) {
  return std::visit([](const auto& alternative) { return Json(alternative); }, value);
}

Json columns_to_json(const Columns& columns) {
  Json object = Json::object();
  for (const auto& [name, value] : columns) object[name] = column_value_to_json(value);
  return object;
}

}  // namespace rfprint
