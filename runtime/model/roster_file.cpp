// The roster file parser. The roster decides trust, so anything outside the grammar in
// docs/trust.md is an error.
#include <fmt/format.h>

#include <algorithm>

#include "dsp/wifi/mac.hpp"
#include "io/name_pattern.hpp"
#include "io/table_reader.hpp"
#include "rfprint/error.hpp"
#include "rfprint/model.hpp"
#include "runtime/data/ssid_text.hpp"

namespace rfprint {
namespace {

enum class RosterColumn : uint8_t { kName, kAddresses, kTrusted, kAnyAddress, kSsid, kNotes };

struct RosterEntry {
  std::string name;
  std::vector<MacAddress> addresses;
  /// Each flag is nullopt if its cell is empty or absent.
  std::optional<bool> trusted;
  std::optional<bool> allows_any_address;
  std::set<std::string> ssids;
};

/// Splits a cell at whitespace, commas, semicolons and vertical bars.
std::vector<std::string> split_words(std::string_view cell) {
  std::vector<std::string> words;
  constexpr std::string_view kDelimiters = " \t\r\n,;|";
  for (size_t position = 0;
       (position = cell.find_first_not_of(kDelimiters, position)) != std::string_view::npos;
       position += words.back().size())
    words.emplace_back(cell.substr(position, cell.find_first_of(kDelimiters, position) - position));
  return words;
}

/// Returns whether a word of `cell` is an address, or has the form of a mistyped one.
bool contains_address(const std::string& cell) {
  static const NamePattern mistyped_address("(.*[^0-9a-z])?([0-9a-z]{1,3}[:-]){4}.*");
  return std::ranges::any_of(split_words(cell), [](const std::string& word) {
    return parse_address(word) || mistyped_address(word);
  });
}

std::optional<RosterColumn> parse_column_name(const std::string& cell) {
  static const NamePattern name("((device|host).?)?names?|devices?|labels?|clients?|hosts?");
  static const NamePattern addresses(
      R"(((wi.?fi|wlan|wireless|physical|hardware).?)?(mac|bssid|mac.?id|(mac.?)?(addr|add?ress(e|en|\(es\))?))s?([ _]?[\d.]+( ?ghz)?)?)");
  static const NamePattern notes("notes?|comments?|remarks?|description");
  static const NamePattern trusted("trusted");
  static const NamePattern any_address("any.?address");
  static const NamePattern ssid(R"(e?ssid([ _]?\d+)?)");
  if (trusted(cell)) return RosterColumn::kTrusted;
  if (any_address(cell)) return RosterColumn::kAnyAddress;
  if (ssid(cell)) return RosterColumn::kSsid;
  if (name(cell)) return RosterColumn::kName;
  if (addresses(cell)) return RosterColumn::kAddresses;
  if (notes(cell)) return RosterColumn::kNotes;
  return std::nullopt;
}

/// Advances `table` past the header and any title rows above it, and returns the header. If there
/// is none, it returns no cells and does not advance. A title such as "Devices" is also a column
/// name, so the header is the row with the most column names that precedes all addresses.
TableRow read_roster_header(TableReader& table) {
  constexpr int kMaxTitleRowCount = 20;
  TableRow header;
  ptrdiff_t max_name_count = 0;
  TableReader lookahead = table;
  TableRow cells;
  for (int row = 0; row <= kMaxTitleRowCount && lookahead.read_text_row(cells) &&
                    std::ranges::none_of(cells, contains_address);
       ++row) {
    const ptrdiff_t name_count = std::ranges::count_if(
        cells, [](const std::string& cell) { return parse_column_name(cell).has_value(); });
    // With one column name each, a row of several cells is a header that has an unknown column.
    if (name_count > max_name_count ||
        (name_count == 1 && header.size() == 1 && cells.size() > 1)) {
      max_name_count = name_count;
      header = cells;
      table = lookahead;
    }
  }
  return header;
}

/// Returns the role of each column of `header`. A column without a name contains addresses.
std::vector<RosterColumn> parse_roster_header(const TableRow& header, const TableReader& table) {
  std::vector<RosterColumn> columns;
  for (const std::string& cell : header) {
    const std::optional<RosterColumn> column =
        cell.empty() ? RosterColumn::kAddresses : parse_column_name(cell);
    if (!column) {
      table.throw_parse_error(fmt::format(
          "unknown column '{:.40}'; expected name, address, trusted, any_address, ssid or notes. "
          "Without a 'trusted' column, every row is trusted",
          cell));
    }
    if (std::ranges::count(columns, *column) > 0) {
      if (column == RosterColumn::kName)
        table.throw_parse_error(fmt::format("'{}' is a second name column; expected one", cell));
      if (column == RosterColumn::kTrusted || column == RosterColumn::kAnyAddress)
        table.throw_parse_error(fmt::format("the column '{}' occurs twice; expected once", cell));
    }
    columns.push_back(*column);
  }
  return columns;
}

void validate_device_name(const std::string& name, const TableReader& table) {
  static const NamePattern punctuation("[[:punct:] ]+");
  for (size_t i = 0; i < name.size(); ++i) {
    const auto byte = static_cast<uint8_t>(name[i]);
    const bool is_c1_control = byte == 0xC2 && static_cast<uint8_t>(name[i + 1]) < 0xA0;
    if (byte < 0x20 || byte == 0x7F || is_c1_control)
      table.throw_parse_error("the name contains a control character, such as a tab or a newline");
  }
  if (contains_address(name)) {
    table.throw_parse_error(fmt::format(
        "'{:.60}' is not a name, nor an address like 02:00:5e:10:00:01; put the name and each "
        "address in separate cells",
        name));
  }
  if (punctuation(name)) table.throw_parse_error(fmt::format("'{}' is not a device name", name));
}

std::optional<bool> parse_flag_cell(const std::string& cell, const char* column_name,
                                    const TableReader& table) {
  static const NamePattern yes("yes|true|1");
  static const NamePattern no("no|false|0");
  if (cell.empty()) return std::nullopt;
  if (!yes(cell) && !no(cell))
    table.throw_parse_error(fmt::format("{} is '{:.40}'; expected yes or no", column_name, cell));
  return yes(cell);
}

std::string parse_ssid_cell(const std::string& cell, const TableReader& table) {
  const std::optional<std::string> ssid = parse_ssid(cell);
  if (!ssid) {
    table.throw_parse_error(fmt::format(
        R"(the SSID '{:.40}' has an invalid escape; expected \\ for a backslash, or \xNN for a byte)",
        cell));
  }
  if (ssid->size() > kMaxSsidBytes) {
    table.throw_parse_error(
        fmt::format("the SSID '{:.40}' has {} bytes; expected at most {}, and one SSID in a cell",
                    cell, ssid->size(), kMaxSsidBytes));
  }
  return *ssid;
}

/// Adds one row's value of a flag to `merged`, which is that of the device's earlier rows.
void merge_flag(std::optional<bool> flag, const char* column_name, const std::string& name,
                const TableReader& table, std::optional<bool>& merged) {
  if (flag && merged && *flag != *merged) {
    table.throw_parse_error(
        fmt::format("{} is both yes and no for '{}'; expected one value", column_name, name));
  }
  if (flag) merged = flag;
}

RosterEntry parse_roster_row(const TableRow& cells, std::span<const RosterColumn> columns,
                             const TableReader& table) {
  RosterEntry entry;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string& cell = cells[i];
    const RosterColumn column = i < columns.size() ? columns[i] : RosterColumn::kAddresses;
    const bool is_name = column == RosterColumn::kName && !parse_address(cell);
    if (((i == 0 && column != RosterColumn::kSsid) || is_name) &&
        (cell.starts_with('#') || cell.starts_with("//"))) {
      table.throw_parse_error(fmt::format(
          "'{:.40}' starts like a comment, which a roster cannot have; delete the row or rename it",
          cell));
    }
    if (is_name) {
      validate_device_name(cell, table);
      entry.name = cell;
    } else if (column == RosterColumn::kTrusted) {
      entry.trusted = parse_flag_cell(cell, "trusted", table);
    } else if (column == RosterColumn::kAnyAddress) {
      entry.allows_any_address = parse_flag_cell(cell, "any_address", table);
    } else if (column == RosterColumn::kSsid) {
      if (!cell.empty()) entry.ssids.insert(parse_ssid_cell(cell, table));
    } else if (column != RosterColumn::kNotes) {
      for (const std::string& word : split_words(cell)) {
        const std::optional<MacAddress> address = parse_address(word);
        if (!address) {
          table.throw_parse_error(fmt::format(
              "'{:.40}' is not an address like 02:00:5e:10:00:01, in column {}; expected the "
              "columns name and address, in that order or under a header row",
              word, i + 1));
        }
        entry.addresses.push_back(*address);
      }
    }
  }
  if (entry.name.empty() && entry.addresses.empty())
    table.throw_parse_error("the row has neither a name nor an address");
  if (entry.name.empty()) entry.name = to_string(entry.addresses[0]);
  return entry;
}

/// Without a header, a first row that has no address may be a title or a device. Throws Error if
/// that is so and a later row has an address.
void reject_ambiguous_title(TableReader table) {
  TableRow first_row;
  if (!table.read_text_row(first_row) || std::ranges::any_of(first_row, contains_address)) return;
  TableReader lookahead = table;
  for (TableRow cells; lookahead.read_text_row(cells);) {
    if (std::ranges::none_of(cells, contains_address)) continue;
    table.throw_parse_error(fmt::format(
        "'{:.40}' has no address, so it may be a title, a header or a device; put the header row "
        "'name,address' above the first device",
        first_row[0]));
  }
}

}  // namespace

Roster Roster::read(const Path& path) {
  TableReader table(path, "\t;,");
  std::vector<RosterColumn> columns{RosterColumn::kName};
  if (const TableRow header = read_roster_header(table); !header.empty()) {
    columns = parse_roster_header(header, table);
  } else {
    reject_ambiguous_title(table);
  }
  Roster roster;
  std::map<std::string, RosterEntry> merged_entries;
  for (TableRow cells; table.read_text_row(cells);) {
    RosterEntry entry = parse_roster_row(cells, columns, table);
    const std::string& name = entry.name;
    RosterEntry& merged = merged_entries[name];
    merge_flag(entry.trusted, "trusted", name, table, merged.trusted);
    merge_flag(entry.allows_any_address, "any_address", name, table, merged.allows_any_address);
    merged.ssids.merge(entry.ssids);
    for (const MacAddress& address : entry.addresses) {
      if (const std::string* owner = roster.owner(address); owner != nullptr && *owner != name) {
        table.throw_parse_error(
            fmt::format("{} is listed for both '{}' and '{}'", to_string(address), *owner, name));
      }
      roster.assign(address, name);
    }
  }
  const bool has_trusted_column = std::ranges::count(columns, RosterColumn::kTrusted) > 0;
  for (auto& [name, entry] : merged_entries) {
    Device& device = roster.devices_[name];
    device.trusted = entry.trusted.value_or(!has_trusted_column);
    device.allows_any_address = entry.allows_any_address.value_or(false);
    device.ssids = std::move(entry.ssids);
  }
  if (roster.devices().empty()) {
    throw Error(fmt::format(
        "{}: the roster lists no devices; expected one row for each, with its name and addresses",
        path.string()));
  }
  return roster;
}

}  // namespace rfprint
