#include "runtime/input/file_labels.hpp"

#include <fmt/format.h>

#include <regex>

#include "io/formats/registry.hpp"

namespace rfprint {
namespace {

/// Returns the first group of the match of `pattern` in `input`, or the whole match if there is no
/// group. `option_name` is used in error messages.
std::string extract_label(const char* option_name, const std::string& pattern, const Path& input) {
  std::smatch found;
  const std::string name = input.string();
  try {
    if (!std::regex_search(name, found, std::regex(pattern)))
      throw Error(fmt::format("{}: the path does not match `{}` '{}'", name, option_name, pattern));
  } catch (const std::regex_error& error) {
    throw Error(fmt::format("`{}` '{}' is not a valid regular expression: {}", option_name, pattern,
                            error.what()));
  }
  return found[found.size() > 1 ? 1 : 0];
}

}  // namespace

std::optional<Path> LabelOptions::file() const {
  if (from.empty() || from == "folder" || from == "file") return std::nullopt;
  return from;
}

FileLabels::FileLabels(LabelOptions options) : options_(std::move(options)) {
  const std::optional<Path> file = options_.file();
  if (file && !is_array_file(*file)) manifest_.emplace(*file);
}

FileMetadata FileLabels::get_labels(const Path& input) const {
  FileMetadata labels;
  if (options_.from == "folder")
    labels.device = absolute(input).lexically_normal().parent_path().filename();
  if (options_.from == "file") labels.device = input.stem();
  if (manifest_) labels = manifest_->get_labels(input);
  if (!options_.device_pattern.empty())
    labels.device = extract_label("label_pattern", options_.device_pattern, input);
  if (!options_.channel_pattern.empty())
    labels.channel = extract_label("channel_pattern", options_.channel_pattern, input);
  return labels;
}

void RelabelingSink::take(std::span<const Packet> packets) {
  if (metadata_.device.empty() && metadata_.columns.empty()) return ForwardingSink::take(packets);
  std::vector<Packet> relabeled(packets.begin(), packets.end());
  for (Packet& packet : relabeled) {
    if (!metadata_.device.empty()) packet.device = metadata_.device;
    for (const auto& [name, value] : metadata_.columns) packet.columns[name] = value;
  }
  ForwardingSink::take(relabeled);
}

}  // namespace rfprint
