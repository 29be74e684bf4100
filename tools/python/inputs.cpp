// Bindings that create packets from files, arrays and the simulator.
#include <fmt/format.h>

#include <algorithm>
#include <complex>

#include "dsp/simulator/scenario.hpp"
#include "io/array.hpp"
#include "io/spill_arena.hpp"
#include "kernels/base/log.hpp"
#include "rfprint/simulator.hpp"
#include "runtime/data/file_format.hpp"
#include "runtime/data/packet_view.hpp"
#include "runtime/input/inputs.hpp"
#include "runtime/input/option_checks.hpp"
#include "tools/python/binding.hpp"
#include "tools/python/options.hpp"

namespace rfprint::python {
namespace {

using HostArray = nb::ndarray<nb::ro, nb::device::cpu>;

InputOptions parse_input_options(const Json& keywords, const LogCallback& log) {
  InputOptions options;
  read_option(keywords, "format", options.raw.format);
  read_option(keywords, "rate", options.raw.rate_hz);
  read_option(keywords, "variable", options.raw.variable);
  read_option(keywords, "layout", options.raw.layout);
  read_option(keywords, "label_variable", options.raw.label_variable);
  read_option(keywords, "sigmf_channel", options.raw.sigmf_channel);
  read_option(keywords, "labels", options.labels.from);
  read_option(keywords, "label_pattern", options.labels.device_pattern);
  read_option(keywords, "channel_pattern", options.labels.channel_pattern);
  read_option(keywords, "channel", options.channel);
  read_option(keywords, "slice", options.slice_samples);
  if (keywords.value("wifi", false)) options.receive_bursts = InputOptions::Receive::kAlways;
  read_option(keywords, "interleaved_channels", options.raw.interleaved_channels);
  read_option(keywords, "swap_iq", options.swap_iq);
  read_option(keywords, "frequency_offset", options.frequency_offset_hz);
  read_option(keywords, "freq", options.radio.frequency_hz);
  if (has_option(keywords, "wifi_channel"))
    options.wifi_channels = WifiChannels::parse(keywords["wifi_channel"].get<std::string>());
  read_option(keywords, "where", options.columns.conditions);
  read_option(keywords, "channel_column", options.columns.channel_columns);
  options.note = log;
  return options;
}

/// Returns a strided view of the memory of `samples`.
Array make_array_view(const HostArray& samples) {
  using Code = nb::dlpack::dtype_code;
  const auto code = static_cast<Code>(samples.dtype().code);
  Array array{.kind = code == Code::Int    ? Array::Kind::kSigned
                      : code == Code::UInt ? Array::Kind::kUnsigned
                                           : Array::Kind::kFloat,
              .scalar_bytes = samples.itemsize() / (code == Code::Complex ? 2 : 1),
              .is_complex = code == Code::Complex,
              .data = static_cast<const std::byte*>(samples.data())};
  if ((array.kind == Array::Kind::kFloat && code != Code::Float && !array.is_complex) ||
      array.scalar_bytes > 8) {
    throw Error(
        fmt::format("samples must be integer, IEEE float or complex, with at most 64 bits per "
                    "component; got DLPack type code {} with {} bits",
                    samples.dtype().code, samples.dtype().bits));
  }
  if (array.is_complex) array.imaginary = array.data + array.scalar_bytes;
  for (size_t axis = 0; axis < samples.ndim(); ++axis) {
    array.shape.push_back(samples.shape(axis));
    array.strides.push_back(samples.stride(axis) * static_cast<int64_t>(samples.itemsize()));
  }
  return array;
}

/// An option that is absent or null keeps the preset's value, or else the default.
Scenario parse_scenario(const Json& options) {
  Scenario scenario;
  for (const ScenarioChoice& choice : get_scenario_choices()) {
    if (has_option(options, choice.name))
      choice.apply(scenario, options[choice.name].get<std::string>());
  }
  for_each_scenario_option(scenario,
                           [&](const char* name, auto& member, auto... /*range_and_help*/) {
                             read_option(options, name, member);
                           });
  read_option(options, "seed", scenario.seed);
  read_option(options, "line_of_sight", scenario.line_of_sight);
  read_option(options, "day", scenario.day);
  read_option(options, "receiver", scenario.receiver);
  read_option(options, "mbps", scenario.rate_mbps);
  const std::string tgn = options["tgn"];
  if (tgn.size() != 1) throw Error("invalid tgn '" + tgn + "'; expected 'A' to 'F'");
  scenario.tgn_model = tgn[0];
  if (has_option(options, "wifi_channel")) {
    std::vector<int> numbers;
    read_option(options, "wifi_channel", numbers);
    set_scenario_channels(scenario, numbers, has_option(options, "carrier"),
                          has_option(options, "rate"));
  }
  return scenario;
}

/// Returns the samples, their rate, each frame's first sample and transmitter address, and the
/// center frequency.
nb::tuple simulate_to_numpy(const std::string& options_json) {
  const Json options = Json::parse(options_json);
  const Scenario scenario = parse_scenario(options);
  check_scenario_options(get_option_names(options), scenario);
  SimulatedCapture capture = call_without_gil(
      [&] { return simulate_capture(scenario, options["location"], options["frames"]); });
  std::vector<int64_t> starts;
  std::vector<std::string> labels;
  for (const SimulatedFrame& frame : capture.frames) {
    starts.push_back(frame.sample);
    labels.push_back(to_string(frame.mac));
  }
  const size_t sample_count = capture.samples.size();
  return nb::make_tuple(to_numpy<std::complex<float>>(std::move(capture.samples), {sample_count}),
                        capture.rate_hz, to_numpy<int64_t>(std::move(starts), {labels.size()}),
                        labels, capture.carrier_hz);
}

/// Moves each column of `table` that has one value to `constants`.
void extract_constant_columns(ColumnTable& table, Columns& constants) {
  for (const auto& [name, column] : table) {
    if (is_label_column(name))
      throw Error(fmt::format("'{}' is a label, so it cannot be one of `columns`", name));
    if (const std::optional<ColumnValue> value = column.get_value(0); value && column.size() == 1)
      constants[name] = *value;
  }
  std::erase_if(table, [](const auto& entry) { return entry.second.size() == 1; });
}

/// Returns whether `inputs` are packet sets that are too large to copy into memory.
bool should_map_inputs(const InputFiles& inputs) {
  return inputs.bytes > get_memory_budget() &&
         std::ranges::all_of(inputs.files, [](const Path& path) {
           return has_file_format(path, kPacketSetFormat);
         });
}

PacketView load_packets(const std::vector<std::string>& paths,
                        const std::map<std::string, EncodedColumn>& columns,
                        const std::string& options_json, const std::string& backend_name) {
  const Json keywords = Json::parse(options_json);
  ColumnTable table = decode_columns(columns);
  return call_with_log([&](const LogCallback& log) {
    return call_without_gil([&] {
      InputOptions options = parse_input_options(keywords, log);
      options.files_in_parallel = true;
      extract_constant_columns(table, options.columns.values);
      if (!table.empty())
        throw Error(fmt::format("the column '{}' has several values; expected one for all files",
                                table.begin()->first));
      const InputFiles inputs(paths, options.labels.file());
      const OptionNames option_names = get_option_names(keywords);
      check_input_options(option_names, inputs.files, options);
      const std::unique_ptr<Backend> backend = make_backend(backend_name);
      if (!option_names.empty() || !columns.empty() || !should_map_inputs(inputs)) {
        return PacketView::collect_packets(
            [&](PacketSink& sink) { read_packets(inputs.files, options, *backend, sink); });
      }
      for (const std::string& warning : inputs.files.warnings) log_warning(log, warning);
      std::vector<PacketView> views;
      views.reserve(inputs.files.size());
      for (const Path& path : inputs.files) views.push_back(PacketView::map_packet_set(path));
      return views.size() == 1 ? views[0] : PacketView::concatenate(views);
    });
  });
}

PacketView detect_packets(const HostArray& samples, const std::vector<std::string>& device_labels,
                          const std::vector<std::string>& channel_labels,
                          const std::map<std::string, EncodedColumn>& columns,
                          const std::string& options_json, const std::string& backend_name) {
  const Array array = make_array_view(samples);
  ColumnTable table = decode_columns(columns);
  return call_with_log([&](const LogCallback& log) {
    return call_without_gil([&] {
      InputOptions options = parse_input_options(Json::parse(options_json), log);
      extract_constant_columns(table, options.columns.values);
      return PacketView::collect_packets([&](PacketSink& sink) {
        read_array_packets(array, device_labels, channel_labels, options,
                           *make_backend(backend_name), sink, table);
      });
    });
  });
}

}  // namespace

void bind_inputs(nb::module_& module) {
  module.def("load", &load_packets);
  module.def("detect", &detect_packets);
  module.def("simulate", &simulate_to_numpy);
}

}  // namespace rfprint::python
