#include "io/capture.hpp"

#include <numeric>

#include "io/sample_file.hpp"

namespace rfprint {
namespace {

/// Returns the label of element `index` in a list of one label per element, one for all, or none.
std::string get_label_or(const std::vector<std::string>& labels, size_t index,
                         const std::string& default_label) {
  return labels.empty() ? default_label : labels[index % labels.size()];
}

std::string get_stream_suffix(int stream_index, size_t stream_count) {
  return stream_count > 1 ? fmt::format("#{}", stream_index) : "";
}

Capture make_array_capture(const BurstArray& array, int antenna_index, const std::string& source) {
  const std::string suffix = get_stream_suffix(antenna_index, array.iq.get_antenna_count());
  Capture capture{.source = source + suffix,
                  .default_channel_label =
                      get_label_or(array.channel_labels, antenna_index, Path(source).stem()) +
                      (array.channel_labels.size() > 1 ? "" : suffix),
                  .metadata = {.data_path = source,
                               .datatype = "array",
                               .rate_hz = array.rate_hz,
                               .carrier_hz = array.carrier_hz},
                  .open = [iq = array.iq.select_antenna(antenna_index),
                           name = source + suffix] { return iq.open(name); },
                  .int16_bytes = array.iq.select_antenna(antenna_index).get_int16_bytes()};
  if (!array.device_labels.empty())
    capture.metadata.annotations = {
        {0, std::nullopt, get_label_or(array.device_labels, antenna_index, "")}};
  return capture;
}

}  // namespace

void require_known_rate(double rate_hz, const std::string& source) {
  if (rate_hz == 0)
    throw Error(get_display_name(source) +
                ": the sample rate is unknown; specify it in Hz, for example `rate=20e6`");
}

std::vector<int> select_stream_indices(int stream_count, int sigmf_channel,
                                       const std::string& source) {
  if (sigmf_channel >= stream_count)
    throw Error(fmt::format("{}: `sigmf_channel` is {}; expected 0 to {}", source, sigmf_channel,
                            stream_count - 1));
  if (sigmf_channel >= 0) return {sigmf_channel};
  std::vector<int> indices(stream_count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::vector<Capture> make_binary_captures(CaptureMetadata metadata, const std::string& source,
                                          const std::string& default_channel_label,
                                          const RawOptions& options) {
  apply_raw_options(metadata, source, options);
  if (metadata.data_path != "-" && is_regular_file(metadata.data_path) &&
      !metadata.datatype.empty()) {
    const SampleFile file(metadata);
    metadata.warnings.insert(metadata.warnings.end(), file.get_warnings().begin(),
                             file.get_warnings().end());
  }
  const std::string label = metadata.location.empty() ? default_channel_label : metadata.location;
  std::vector<Capture> captures;
  for (const int index :
       select_stream_indices(metadata.sigmf_channel_count, options.sigmf_channel, source)) {
    metadata.sigmf_channel = index;
    const std::string suffix = get_stream_suffix(index, metadata.sigmf_channel_count);
    captures.push_back({.source = source + suffix,
                        .default_channel_label = label + suffix,
                        .metadata = metadata,
                        .is_binary = true,
                        .open = [metadata] { return open_binary_samples(metadata); }});
  }
  return captures;
}

InputDescription describe_iq_array(BurstArray bursts, const std::string& source,
                                   int sigmf_channel) {
  const IqArray iq = bursts.iq;
  const size_t antenna_count = iq.get_antenna_count();
  const size_t labelled_count = iq.is_capture() ? antenna_count : iq.get_rows_per_antenna();
  const char* labelled_unit = iq.is_capture() ? "antenna" : "burst";
  for (const std::vector<std::string>* labels : {&bursts.device_labels, &bursts.channel_labels}) {
    if (labels->size() > 1 && labels->size() != labelled_count)
      throw Error(fmt::format(
          "{0}: the input has {1} labels for {2} {3}s ({4}); expected one label per {3}, or one "
          "for all; if the axes are in another order, specify `layout`",
          source, labels->size(), labelled_count, labelled_unit, iq.get_interpretation()));
  }
  for (const auto& [name, column] : bursts.columns) {
    if (iq.is_capture() || column.size() != labelled_count)
      throw Error(fmt::format("{}: the column '{}' has {} values; expected {}", source, name,
                              column.size(),
                              iq.is_capture() ? "a scalar, because the input is a capture"
                                              : fmt::format("{}, one per burst", labelled_count)));
  }
  InputDescription description{.interpretation = iq.get_interpretation()};
  const std::vector<int> antenna_indices =
      select_stream_indices(static_cast<int>(antenna_count), sigmf_channel, source);
  if (iq.is_capture()) {
    for (const int index : antenna_indices)
      description.captures.push_back(make_array_capture(bursts, index, source));
    return description;
  }
  if (antenna_count > 1) {
    // Each antenna has its own propagation path, and so its own channel label.
    std::vector<std::string> channel_labels;
    for (const int index : antenna_indices) {
      for (size_t row = 0; row < labelled_count; ++row)
        channel_labels.push_back(get_label_or(bursts.channel_labels, row, Path(source).stem()) +
                                 get_stream_suffix(index, antenna_count));
    }
    bursts.channel_labels = std::move(channel_labels);
    if (sigmf_channel >= 0) bursts.iq = iq.select_antenna(sigmf_channel);
  }
  description.bursts = std::move(bursts);
  return description;
}

}  // namespace rfprint
