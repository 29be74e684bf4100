#include "runtime/input/manifest.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "io/column_table.hpp"
#include "io/formats/registry.hpp"
#include "io/name_pattern.hpp"
#include "io/table_reader.hpp"
#include "rfprint/error.hpp"

namespace rfprint {
namespace {

enum ManifestColumn : uint8_t { kFileColumn, kDeviceColumn, kChannelColumn };
constexpr std::array<std::string_view, 3> kManifestColumnNames{"file", "device", "channel"};

struct ManifestLayout {
  std::array<size_t, 3> indices{0, 1, 2};  ///< By ManifestColumn; SIZE_MAX if absent.
  size_t max_cell_count = 3;
  std::map<std::string, size_t> metadata_indices{};  ///< The other columns, by name.
};

/// The device cell of a file that keeps its own device labels.
constexpr std::string_view kOwnLabels = "*";

const NamePattern& get_manifest_column_pattern(size_t column) {
  static const std::array patterns{
      NamePattern("(file|path|capture|recording)s?(.?(name|path))?"),
      NamePattern("(device|label|transmitter|class|tx)(e?s|.?(id|name|label))?"),
      NamePattern("(channel|location|room|site|position)(s|.?(id|name|label))?")};
  return patterns.at(column);
}

size_t count_manifest_column_names(const TableRow& cells) {
  size_t count = 0;
  for (size_t column = 0; column < kManifestColumnNames.size(); ++column)
    count += get_manifest_column_pattern(column).find_column(cells) < cells.size() ? 1 : 0;
  return count;
}

ManifestLayout parse_manifest_header(const TableRow& header, const TableReader& table) {
  ManifestLayout layout{.max_cell_count = header.size()};
  for (size_t column = 0; column < kManifestColumnNames.size(); ++column) {
    const NamePattern& pattern = get_manifest_column_pattern(column);
    TableRow matches;
    std::ranges::copy_if(header, std::back_inserter(matches), std::cref(pattern));
    if (matches.size() > 1) {
      table.throw_parse_error(fmt::format("'{}' could each be the {} column; rename all but one",
                                          fmt::join(matches, "' and '"),
                                          kManifestColumnNames[column]));
    }
    if (matches.empty() && column != kChannelColumn) {
      table.throw_parse_error(fmt::format("the header has no column named '{}'; rename one",
                                          kManifestColumnNames[column]));
    }
    layout.indices[column] = matches.empty() ? SIZE_MAX : pattern.find_column(header);
  }
  for (size_t index = 0; index < header.size(); ++index) {
    if (!header[index].empty() && std::ranges::count(layout.indices, index) == 0)
      layout.metadata_indices.try_emplace(header[index], index);
  }
  return layout;
}

/// Advances `table` to the first row that lists a file, and returns the layout of the rows.
ManifestLayout seek_manifest_rows(TableReader& table) {
  // The header is the first row of several cells that has the most column names.
  constexpr int kMaxTitleRowCount = 20;
  const TableReader start = table;
  TableReader lookahead = start;
  TableRow header;
  TableRow cells;
  for (int row = 0; row <= kMaxTitleRowCount && lookahead.read_text_row(cells); ++row) {
    // A first cell with an extension or a directory is a file, even if its label is a column name.
    const bool names_file = cells[0].find_first_of("./\\") != std::string::npos;
    const size_t name_count = count_manifest_column_names(cells);
    if (cells.size() < 2 || (names_file && name_count < 2) ||
        name_count <= count_manifest_column_names(header))
      continue;
    header = cells;
    table = lookahead;
  }
  if (!header.empty()) return parse_manifest_header(header, table);

  // Without a header, skip titles of one cell. A header in unknown words would then be read as a
  // row, and could hide that the device and channel columns are swapped.
  for (lookahead = start; lookahead.read_text_row(cells) && cells.size() == 1;) table = lookahead;
  if (cells.size() > 2 && cells[0].find_first_of("./\\_0123456789") == std::string::npos) {
    lookahead.throw_parse_error(fmt::format(
        "'{:.40}' may be a file or a column name; start with the header 'file,device,channel'",
        cells[0]));
  }
  return {};
}

/// Normalises `path` so that all files of one recording, and their common stem, give the same key.
Path make_manifest_key(const Path& path) {
  return remove_recording_extension(path).lexically_normal();
}

}  // namespace

Manifest::Manifest(const Path& path) : name_(path.string()) {
  static const NamePattern spreadsheet_error("#n/a|#[a-z/0]+[!?]");
  TableReader table(path, "\t;,");
  const ManifestLayout layout = seek_manifest_rows(table);
  for (TableRow cells; table.read_text_row(cells);) {
    if (cells.size() > layout.max_cell_count) {
      table.throw_parse_error(fmt::format(
          "the row has {} columns; expected at most {}. Name each column in a header row, and "
          "quote a label that contains the separator",
          cells.size(), layout.max_cell_count));
    }
    const auto get_cell = [&](ManifestColumn column) {
      const size_t index = layout.indices[column];
      std::string cell = index < cells.size() ? cells[index] : "";
      if (spreadsheet_error(cell)) {
        table.throw_parse_error(
            fmt::format("the {} is the spreadsheet error {}", kManifestColumnNames[column], cell));
      }
      return cell;
    };
    std::string file = get_cell(kFileColumn);
    if (file.empty()) table.throw_parse_error("the row has no file name");
    std::ranges::replace(file, '\\', '/');
    FileMetadata labels{get_cell(kDeviceColumn), get_cell(kChannelColumn)};
    for (const auto& [name, index] : layout.metadata_indices) {
      if (index < cells.size() && !cells[index].empty() && !spreadsheet_error(cells[index]))
        labels.columns[name] = parse_column_value(cells[index]);
    }
    for (const Path& key :
         {make_manifest_key(absolute(path).parent_path() / file), make_manifest_key(file)}) {
      const FileMetadata& listed = labels_.try_emplace(key, labels).first->second;
      if (listed.device != labels.device || listed.channel != labels.channel)
        table.throw_parse_error(fmt::format("{:.100} is listed twice with different labels", file));
    }
  }
  if (labels_.empty()) {
    throw Error(name_ +
                ": the manifest lists no files; expected rows of a file name and a device label");
  }
}

FileMetadata Manifest::get_labels(const Path& input) const {
  for (const Path& key : {absolute(input), input, input.filename(), input.stem()}) {
    const auto entry = labels_.find(make_manifest_key(key));
    if (entry == labels_.end()) continue;
    const auto& [device, channel, columns] = entry->second;
    if (!device.empty()) return {device == kOwnLabels ? "" : device, channel, columns};
    throw Error(fmt::format(
        "{}: its row in the manifest {} has no device label; to keep the file's own, write {}",
        input.string(), name_, kOwnLabels));
  }
  throw Error(fmt::format("{}: the manifest {} has no row for this file", input.string(), name_));
}

}  // namespace rfprint
