#include "io/formats/array_probe.hpp"

#include <algorithm>
#include <cmath>

#include "io/formats/array_columns.hpp"
#include "io/formats/registry.hpp"
#include "io/name_pattern.hpp"

namespace rfprint {
namespace {

constexpr const char* kSelectSamplesRemedy = "select the samples with `variable`";
constexpr const char* kRateNames = "(samp(le|ling)?[ _]?rate|sampling[ _]?freq(uency)?|fs)(_?hz)?";
constexpr const char* kCarrierNames =
    "((cent(er|re)|carrier)[ _]?freq(uency)?|fc)(_?hz)?|InputCenter";

/// Loads separate I and Q arrays as one complex array.
Array load_split_complex_array(const ArrayFile& file, const ArrayEntry& re, const ArrayEntry& im) {
  const auto components = std::make_shared<std::array<Array, 2>>(std::array{re.load(), im.load()});
  const auto& [in_phase, quadrature] = *components;
  if (in_phase.is_complex || in_phase.kind == Array::Kind::kCell ||
      in_phase.describe() != quadrature.describe() || in_phase.strides != quadrature.strides ||
      in_phase.is_byte_swapped != quadrature.is_byte_swapped)
    file.throw_parse_error(
        "the I and Q arrays must be real, with the same type, shape and memory order: " +
        file.describe_entries());
  Array array = in_phase;
  array.is_complex = true;
  array.imaginary = quadrature.data;
  array.owner = components;
  return array;
}

/// Returns the only array that can be the samples, other than the two label arrays.
const ArrayEntry& find_sample_array(const ArrayFile& file, const ArrayEntry* device_labels,
                                    const ArrayEntry* channel_labels) {
  constexpr double kMinElementCount = 16;
  const NamePattern rate_pattern(kRateNames);
  const auto is_candidate = [&](const ArrayEntry& entry) {
    const Array& header = entry.header;
    return &entry != device_labels && &entry != channel_labels && !header.is_text() &&
           !rate_pattern(entry.name.substr(entry.name.rfind('/') + 1)) &&
           (header.get_element_count() >= kMinElementCount || file.get_entries().size() == 1 ||
            (header.kind == Array::Kind::kCell && header.is_complex));
  };
  // Prefer complex or multi-dimensional arrays. A real vector is more likely a per-burst
  // measurement, such as the CFO.
  const auto is_likely_candidate = [&](const ArrayEntry& entry) {
    const auto non_unit_axis_count =
        std::ranges::count_if(entry.header.shape, [](size_t length) { return length > 1; });
    return is_candidate(entry) && (entry.header.is_complex || non_unit_axis_count > 1);
  };
  const ArrayEntry* samples = file.find_unique(is_likely_candidate, kSelectSamplesRemedy);
  if (samples == nullptr) samples = file.find_unique(is_candidate, kSelectSamplesRemedy);
  if (samples == nullptr)
    file.throw_parse_error("no array can be the samples; the file contains " +
                           file.describe_entries());
  return *samples;
}

/// Returns the sample rate that the file states for an array, or 0. A Keysight VSA recording states
/// the sample period instead, as XDelta.
double load_rate_hz(const ArrayFile& file, const std::string& samples_name,
                    const RawOptions& options) {
  try {
    std::optional<double> rate_hz = file.load_parameter(kRateNames, samples_name);
    if (!rate_hz) {
      const std::optional<double> period_seconds = file.load_parameter("XDelta", samples_name);
      if (!period_seconds) return 0;
      rate_hz = 1 / *period_seconds;
      // Remove the rounding error of the reciprocal, which would cause resampling at 20 MS/s.
      if (std::abs(*rate_hz - std::round(*rate_hz)) < 1e-12 * *rate_hz)
        rate_hz = std::round(*rate_hz);
    }
    if (!(*rate_hz > 0 && *rate_hz <= 1e12))
      file.throw_parse_error(fmt::format(
          "the stated sample rate is {:g}; expected above 0 and up to 1e12 Hz", *rate_hz));
    return *rate_hz;
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    if (options.rate_hz != 0 && options.overrides_metadata) return 0;
    throw Error(
        fmt::format("{}; to override the sample rate, name the file directly and specify `rate`",
                    error.what()));
  }
}

/// Returns the centre frequency that the file states in Hz, or 0 if it states none or several.
double load_carrier_hz(const ArrayFile& file, const std::string& samples_name) {
  constexpr double kMinCarrierHz = 1e6;  // A lower value is in another unit, or means baseband.
  try {
    const double carrier_hz = file.load_parameter(kCarrierNames, samples_name).value_or(0);
    return carrier_hz >= kMinCarrierHz && carrier_hz <= 1e12 ? carrier_hz : 0;
  } catch (const Stopped&) {
    throw;
  } catch (const Error&) {
    return 0;
  }
}

/// Returns the number of labels that can identify the burst axis. A few channel labels may label
/// antennas instead of bursts, so they do not count.
std::optional<size_t> get_burst_label_count(size_t device_label_count, size_t channel_label_count) {
  constexpr size_t kMinChannelLabelCount = 16;
  if (device_label_count > 1) return device_label_count;
  if (channel_label_count >= kMinChannelLabelCount) return channel_label_count;
  return std::nullopt;
}

InputDescription describe_sample_array(const ArrayFile& file, const Path& path,
                                       const RawOptions& options) {
  const ArrayEntry* samples = options.variable.empty()
                                  ? file.find_by_name({"iq"}, kSelectSamplesRemedy)
                                  : &file.get_entry(options.variable);
  const auto can_be_labels = [&](const ArrayEntry& entry) {
    return &entry != samples && !entry.header.is_complex;
  };
  const ArrayEntry* labels = nullptr;
  if (!options.label_variable.empty() && !options.row_labels.empty())
    file.throw_parse_error(
        "`label_variable` has no effect with a `labels` array; specify only one of them");
  if (!options.label_variable.empty()) {
    labels = &file.get_entry(options.label_variable);
  } else if (options.row_labels.empty()) {
    labels = file.find_by_name({"devices?", "labels?", "y|class(es)?|tx"},
                               "select the device labels with `label_variable`", can_be_labels);
  }
  const ArrayEntry* channels =
      file.find_by_name({"channels?"}, "keep only one array of channel labels", can_be_labels);
  const ArrayEntry* re =
      samples != nullptr ? nullptr : file.find_by_name({"i|re|real"}, kSelectSamplesRemedy);
  const ArrayEntry* im =
      re == nullptr ? nullptr : file.find_by_name({"q|im|imag"}, kSelectSamplesRemedy);
  if (samples == nullptr && im == nullptr) samples = &find_sample_array(file, labels, channels);
  const Array array = im != nullptr ? load_split_complex_array(file, *re, *im) : samples->load();
  const std::string& samples_name = (im != nullptr ? im : samples)->name;

  std::vector<std::string> device_labels =
      labels != nullptr ? file.load_labels(labels) : options.row_labels;
  std::vector<std::string> channel_labels = file.load_labels(channels);
  std::string layout = options.layout;
  const auto get_dataset_layout = find_input_format(path).get_dataset_layout;
  if (layout.empty() && get_dataset_layout != nullptr && labels != nullptr)
    layout = get_dataset_layout(array, samples_name, labels->name);
  std::optional<IqArray> iq;
  try {
    iq.emplace(array, layout, get_burst_label_count(device_labels.size(), channel_labels.size()));
  } catch (const Error& error) {
    file.throw_parse_error(error.what());
  }
  InputDescription description =
      describe_iq_array({.iq = std::move(*iq),
                         .device_labels = std::move(device_labels),
                         .channel_labels = std::move(channel_labels),
                         .rate_hz = load_rate_hz(file, samples_name, options),
                         .carrier_hz = load_carrier_hz(file, samples_name)},
                        path.string(), options.sigmf_channel);
  if (description.bursts) {
    const NamePattern rate_pattern(kRateNames);
    const auto is_metadata = [&](const ArrayEntry& entry) {
      return &entry != samples && &entry != labels && &entry != channels && &entry != re &&
             &entry != im && !rate_pattern(entry.name.substr(entry.name.rfind('/') + 1));
    };
    description.bursts->columns =
        load_array_columns(file, samples_name, description.bursts->iq.get_rows_per_antenna(),
                           is_metadata, description.warnings);
  }
  if (im == nullptr && !samples_name.empty())
    description.interpretation = fmt::format("'{}', {}", samples_name, description.interpretation);
  if (labels != nullptr)
    description.interpretation += fmt::format(", labelled by '{}'", labels->name);
  return description;
}

/// Returns the number of arrays Y1, Y2, ... in a multi-channel Keysight VSA recording, or 0.
int count_vsa_input_channels(const ArrayFile& file) {
  const auto has_entry = [&](const std::string& name) {
    return std::ranges::count(file.get_entries(), name, &ArrayEntry::name) > 0;
  };
  if (!has_entry("XDelta")) return 0;
  constexpr double kFrequencyDomain = 1;
  if (file.load_parameter("XDomain", "") == kFrequencyDomain)
    file.throw_parse_error(
        "XDomain is 1, so the file is a VSA spectrum; expected a time-domain recording");
  int count = 0;
  while (has_entry(fmt::format("Y{}", count + 1))) ++count;
  return count;
}

}  // namespace

std::vector<std::string> read_label_array(const Path& path) {
  const ArrayFile file(path);
  if (file.get_entries().size() != 1)
    file.throw_parse_error("a `labels` file must contain exactly one array; this one contains " +
                           file.describe_entries());
  return file.load_labels(file.get_entries().data());
}

InputDescription probe_array_file(const Path& path, const RawOptions& options) {
  const ArrayFile file(path);
  const int antenna_count = count_vsa_input_channels(file);
  if (antenna_count < 2 || !options.variable.empty())
    return describe_sample_array(file, path, options);

  InputDescription description{.interpretation =
                                   fmt::format("'Y1' to 'Y{}', one capture each", antenna_count)};
  for (const int index :
       select_stream_indices(antenna_count, options.sigmf_channel, path.string())) {
    RawOptions antenna_options = options;
    antenna_options.variable = fmt::format("Y{}", index + 1);
    antenna_options.sigmf_channel = -1;
    InputDescription antenna = describe_sample_array(file, path, antenna_options);
    if (antenna.captures.size() != 1)
      file.throw_parse_error(
          fmt::format("'{}' is not a vector; {}", antenna_options.variable, kSelectSamplesRemedy));
    Capture& capture = description.captures.emplace_back(std::move(antenna.captures[0]));
    capture.source += fmt::format("#{}", index);
    capture.default_channel_label += fmt::format("#{}", index);
  }
  return description;
}

}  // namespace rfprint
