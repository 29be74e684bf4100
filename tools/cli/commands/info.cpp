#include <fmt/format.h>
#include "io/formats/registry.hpp"
#include "runtime/data/file_format.hpp"
#include "runtime/data/json.hpp"
#include "runtime/data/packet_columns.hpp"
#include "runtime/input/diagnosis.hpp"
#include "runtime/input/file_labels.hpp"
#include "runtime/input/inputs.hpp"
#include "runtime/input/slicer.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/recipes/recipe.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"

namespace rfprint::cli {
namespace {

using CountsByName = std::map<std::string, int64_t>;

Json summarize_sub_model(const SubModel& part) {
  return {
      {"devices", part.devices.size()},
      {"sample_rate_hz", part.window.rate_hz},
      {"input_samples", part.window.get_length()},
      {"parameters", get_recipe(part).count_parameters(part)},
      {"training_packets", part.training_digests.size()},
      {"validation_accuracy",
       part.history.empty() ? Json()
                            : to_json_description(part)["history"].back()["validation_accuracy"]}};
}

Json describe_model_file(const Path& path) {
  const Model model = load_model(path);
  Json info{{"kind", "model"}, {"recipe", model.parts[0].settings.recipe}};
  info["rfprint_version"] = model.version.empty() ? Json() : Json(model.version);
  info.update(summarize_sub_model(model.parts[0]));
  info.update(to_json_description(model.parts[0]));
  info["devices"] = model.devices();
  info["roster"] = to_json_description(model.roster);
  for (const SubModel& part : model.parts)
    info["phy"][std::string(get_family_name(part.family))] = summarize_sub_model(part);
  return info;
}

/// The number of packets with each value of a column, or the range if there are many values.
class ColumnSummary {
 public:
  void add_value(const ColumnValue& value) {
    const ColumnValue key = normalize_column_value(value);
    if (counts_.size() <= kMaxValueCount) ++counts_[key];
    const auto is_less = [](const ColumnValue& a, const ColumnValue& b) {
      const auto [first, second] = std::pair(get_column_number(a), get_column_number(b));
      return first && second ? *first < *second : a < b;
    };
    if (!range_) range_.emplace(key, key);
    if (is_less(key, range_->first)) range_->first = key;
    if (is_less(range_->second, key)) range_->second = key;
  }

  Json to_json() const {
    if (counts_.size() > kMaxValueCount)
      return {{"min", column_value_to_json(range_->first)},
              {"max", column_value_to_json(range_->second)}};
    Json counts;
    for (const auto& [value, count] : counts_) counts[format_column_value(value)] = count;
    return {{"counts", std::move(counts)}};
  }

 private:
  static constexpr size_t kMaxValueCount = 50;

  std::map<ColumnValue, int64_t> counts_;
  std::optional<std::pair<ColumnValue, ColumnValue>> range_;
};

/// Counts packets by device label, channel label, PHY and metadata.
struct PacketCounter final : PacketSink {
  void begin(const Recording& recording) override {
    channel_label = recording.channel;
    ++recording_count;
  }
  void take(std::span<const Packet> packets) override {
    for (const Packet& packet : packets) {
      ++packet_count;
      ++counts_by_channel_label[channel_label];
      empty_count += packet.frame.cut.samples.empty() ? 1 : 0;
      ++counts_by_phy[std::string(kPhyNames[static_cast<size_t>(packet.frame.phy)])];
      ++(packet.device.empty() ? unlabelled_count : counts_by_device[packet.device]);
      for (const auto& [name, value] : packet.columns) columns[name].add_value(value);
    }
  }
  void end(int64_t undetected) override { undetected_count += undetected; }

  std::string channel_label;
  int64_t recording_count = 0;
  int64_t packet_count = 0;
  int64_t unlabelled_count = 0;
  int64_t empty_count = 0;
  int64_t undetected_count = 0;
  CountsByName counts_by_device;
  CountsByName counts_by_channel_label;
  CountsByName counts_by_phy;
  std::map<std::string, ColumnSummary> columns;
};

Json describe_packet_file(const InputPathList& file, const InputOptions& options) {
  PacketCounter counter;
  read_packets(file, options, *make_cpu_backend(), counter);
  Json columns = Json::object();
  for (const auto& [name, summary] : counter.columns) columns[name] = summary.to_json();
  return {{"kind", "packet set"},
          {"packets", counter.packet_count},
          {"recordings", counter.recording_count},
          {"unlabelled", counter.unlabelled_count},
          {"undetected", counter.undetected_count},
          {"empty", counter.empty_count},
          {"phy", counter.counts_by_phy},
          {"devices", counter.counts_by_device},
          {"channels", counter.counts_by_channel_label},
          {"columns", std::move(columns)}};
}

Json describe_capture(const Capture& capture, const FileMetadata& file_labels,
                      const InputOptions& options) {
  const CaptureMetadata& metadata = capture.metadata;
  const std::optional<int64_t> sample_count = capture.open()->get_sample_count();
  capture.require_rate();
  CountsByName label_counts;
  for (const Annotation& annotation : metadata.annotations) ++label_counts[annotation.label];
  if (!file_labels.device.empty()) label_counts = {{file_labels.device, 1}};
  Columns columns = options.columns.values;
  columns.insert(file_labels.columns.begin(), file_labels.columns.end());
  const int slice_length = get_slice_length(capture, options);
  return {{"kind", "capture"},
          {"source", capture.source},
          {"packets_from", slice_length > 0 ? fmt::format("slices of {} samples", slice_length)
                                            : "Wi-Fi preambles"},
          {"channel",
           options.get_channel_label(file_labels.channel.empty() ? capture.default_channel_label
                                                                 : file_labels.channel)},
          {"gaps", metadata.gaps.size()},
          {"format", metadata.datatype},
          {"sample_rate_hz", metadata.rate_hz},
          {"carrier_hz", metadata.carrier_hz != 0 ? Json(metadata.carrier_hz) : Json()},
          {"samples", sample_count ? Json(*sample_count) : Json()},
          {"seconds",
           sample_count ? Json(static_cast<double>(*sample_count) / metadata.rate_hz) : Json()},
          {"receiver", metadata.hardware},
          {"description", metadata.description},
          {"labels", label_counts},
          {"columns", columns_to_json(columns)}};
}

Json to_diagnosis_json(const Diagnosis& diagnosis) {
  std::string flags;
  for (const std::string& option : diagnosis.remedy)
    flags += fmt::format("{}`{}`", flags.empty() ? "" : " ", option);
  return {{"valid_frames", diagnosis.valid_frame_count},
          {"options", flags.empty() ? Json() : Json(substitute_flags(flags))},
          {"message", substitute_flags(diagnosis.message)}};
}

/// Returns one line per value, with the elements of arrays and objects indented under their keys.
std::string format_info(const Json& info) {
  const auto format_value = [](const Json& value) {
    return value.is_string() ? escape_control_characters(value.get<std::string>())
                             : serialize_json(value);
  };
  std::string text;
  for (const auto& [key, value] : info.items()) {
    if (key == "history" || value.empty()) continue;
    text += value.is_structured() ? key + ":\n" : fmt::format("{}: {}\n", key, format_value(value));
    if (!value.is_structured()) continue;
    for (const auto& [name, element] : value.items()) {
      text += value.is_array() ? fmt::format("  {}\n", format_value(element))
                               : fmt::format("  {}: {}\n", escape_control_characters(name),
                                             format_value(element));
    }
  }
  return text;
}

class InfoCommand final : public Command {
 public:
  InfoCommand()
      : Command("info", "Describe captures, packet sets and models, and how they will be read",
                {"rfprint info day1.mat", "rfprint info home.model --json",
                 "rfprint info capture.dat --format ci16_le --rate 20e6 --diagnose"}) {
    begin_group("Output");
    add_option("--json", &is_json_, "Print one JSON line per file");
    add_option("--diagnose", &is_diagnosing_,
               "Decode a sample of each capture and, if it has no valid frame, find the options "
               "that make it decode");
    inputs_.add_options(*this);
    std::ranges::find(options, "inputs", &Option::names)->help =
        "Captures, packet sets or models, or directories of them. Formats: " + list_input_formats();
    hide_options({"--freq", "--radio-channel", "--subdev", "--bandwidth", "--clock-source",
                  "--gain", "--antenna", "--lo-offset", "--realtime", "--duration", "--deadline-us",
                  "--ring-mib", "--backend", "--threads"});
  }

  void run(const ComputeOptions& /*compute*/) override {
    if (!is_diagnosing_ && !is_given("--rows")) {
      reject_options({"--swap-iq", "--frequency-offset", "--wifi-channel", "--false-alarm-rate"},
                     "without --diagnose or --rows wifi");
    }
    for (const std::string& input : inputs_.names) {
      if (is_radio(input)) throw UsageError(input + " is a radio; info describes only files");
    }
    const InputFiles inputs = inputs_.resolve_files();
    for (const std::string& warning : inputs.files.warnings) log_message(warning);
    const FileLabels labels(inputs_.options.labels);
    const RawOptions raw = resolve_raw_options(inputs_.options);
    for (const Path& path : inputs.files) {
      if (!TensorReader::is_safetensors_file(path)) {
        print_sample_file(path, inputs.files, raw, labels);
        continue;
      }
      print_info({{"file", path.string()}},
                 has_file_format(path, kModelFormat)
                     ? describe_model_file(path)
                     : describe_packet_file(inputs.files.select(path), inputs_.options));
    }
    if (is_diagnosing_ && !has_diagnosis_)
      log_message("--diagnose has no effect, because no input is a continuous capture");
  }

 private:
  /// Prints a record for the bursts and for each capture in `path`, which is one of `files`.
  void print_sample_file(const Path& path, const InputPathList& files, const RawOptions& raw,
                         const FileLabels& labels) {
    const InputDescription description = probe_input_file(path, files.get_raw_options(path, raw));
    const Json header{{"file", path.string()}, {"read_as", description.interpretation}};
    if (description.bursts) {
      // Reading the bursts logs the file's warnings.
      Json info = describe_packet_file(files.select(path), inputs_.options);
      info["samples"] = description.bursts->iq.get_row_length();
      info["sample_rate_hz"] =
          description.bursts->rate_hz != 0 ? Json(description.bursts->rate_hz) : Json();
      print_info(header, info);
    } else {
      for (const std::string& warning : description.warnings) log_message(warning);
    }
    if (!description.captures.empty())
      reject_options({"--where", "--channel-column"}, "on the description of a capture");
    for (const Capture& capture : description.captures) {
      Json info = describe_capture(capture, labels.get_labels(path), inputs_.options);
      if (is_diagnosing_)
        info["diagnosis"] = to_diagnosis_json(diagnose_capture(capture, inputs_.options));
      has_diagnosis_ = is_diagnosing_;
      print_info(header, info);
    }
  }

  /// Prints the fields of `header`, followed by those of `details`.
  void print_info(Json header, const Json& details) {
    header.update(details);
    write_stdout(is_json_ ? serialize_json(header) + '\n'
                          : (std::exchange(has_printed_, true) ? "\n" : "") + format_info(header));
  }

  InputArguments inputs_;
  bool is_json_ = false;
  bool is_diagnosing_ = false;
  bool has_diagnosis_ = false;
  bool has_printed_ = false;
};

}  // namespace

std::unique_ptr<Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace rfprint::cli
