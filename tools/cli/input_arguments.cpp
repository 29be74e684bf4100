#include "tools/cli/input_arguments.hpp"

#include <algorithm>

#include "io/formats/registry.hpp"
#include "runtime/data/packet_filter.hpp"
#include "runtime/input/column_options.hpp"
#include "runtime/input/inputs.hpp"
#include "runtime/input/wifi_channels.hpp"
#include "tools/cli/output.hpp"

namespace rfprint::cli {
namespace {

void add_array_options(Command& command, RawOptions& raw) {
  command
      .add_option("--variable", &raw.variable,
                  "Name of the sample array in a file that has several, or of a workbook's sheet")
      .set_value_name("NAME");
  command
      .add_option("--layout", &raw.layout,
                  "Axis order of an array, such as NL2, N2L or LN (N bursts, L samples, A "
                  "antennas, 2 for I and Q), or halves or interleaved")
      .set_value_name("AXES");
  command
      .add_option("--sigmf-channel", &raw.sigmf_channel,
                  "Index of the only stream or antenna to read, if an input has several")
      .set_range(0, 63);
}

void add_label_options(Command& command, InputOptions& options) {
  command.begin_group("Labels");
  command
      .add_option("--labels", &options.labels.from,
                  "Source of device labels: 'folder' (each input's directory name), 'file' (its "
                  "file name), a manifest, or an array file")
      .set_value_name("SOURCE");
  command
      .add_option("--label-variable", &options.raw.label_variable,
                  "Name of the device label array in the input file")
      .set_value_name("NAME");
  command
      .add_option("--label-pattern", &options.labels.device_pattern,
                  "Pattern whose first group extracts the device label from an input's path")
      .set_value_name("REGEX");
  command
      .add_option("--channel", &options.channel,
                  "Channel (location) label of all inputs; by default, each file's name")
      .set_value_name("LABEL");
  command
      .add_option("--channel-pattern", &options.labels.channel_pattern,
                  "Pattern whose first group extracts the channel label from an input's path")
      .set_value_name("REGEX");
  command
      .add_option("--channel-column", &options.columns.channel_columns,
                  "Column, such as receiver, whose value is part of the channel label")
      .set_value_name("COLUMN")
      .set_repeatable();
}

}  // namespace

void InputArguments::add_column_options(Command& command) {
  command.begin_group("Columns");
  command
      .add_option("--where", &options.columns.conditions,
                  "Use only the packets that satisfy a condition, such as day=1,2 or 'snr_db>=15'")
      .set_value_name("CONDITION")
      .set_repeatable();
  command
      .add_option("--column", &column_assignments_,
                  "Give every packet a metadata value, such as day=3")
      .set_value_name("NAME=VALUE")
      .set_repeatable();
}

void add_model_argument(Command& command, std::string& path) {
  command.add_option("model", &path, "Model file from rfprint train")
      .set_required()
      .set_value_name("MODEL");
}

void add_raw_format_options(Command& command, RawOptions& raw) {
  command
      .add_option("--format", &raw.format,
                  "SigMF datatype of the samples, such as ci16_le; it overrides the metadata of a "
                  "file that is named directly")
      .set_value_name("DATATYPE");
  command
      .add_option("--rate", &raw.rate_hz,
                  "Sample rate of the input or a radio; it overrides metadata as --format does")
      .set_range(1, 1e12)
      .set_value_name("HZ");
}

InputArguments::InputArguments() { options.note = log_message; }

void InputArguments::add_options(Command& command, bool is_required) {
  command
      .add_option("inputs", &names,
                  "Captures or packet sets, directories of them, - for standard input, or "
                  "usrp:ARGS. Formats: " +
                      list_input_formats())
      .set_required(is_required)
      .set_value_name("INPUT");
  command.begin_group("Input format");
  add_raw_format_options(command, options.raw);
  add_array_options(command, options.raw);
  command
      .add_option("--interleaved-channels", &options.raw.interleaved_channels,
                  "Number of sample-interleaved streams in a binary file")
      .set_range(1, 64);
  command.add_option("--swap-iq", &options.swap_iq,
                     "Exchange I and Q, which undoes an inverted spectrum");
  command
      .add_option("--frequency-offset", &options.frequency_offset_hz,
                  "The Wi-Fi channel's centre frequency minus the capture's")
      .set_value_name("HZ");
  add_label_options(command, options);
  add_column_options(command);

  command.begin_group("Detection");
  command
      .add_option("--slice", &options.slice_samples,
                  "Split captures into bursts of this many samples, instead of detecting preambles")
      .set_range(16, 16384);
  const auto set_row_mode = [this](const std::string& mode) {
    options.receive_bursts =
        mode == "wifi" ? InputOptions::Receive::kAlways : InputOptions::Receive::kNever;
  };
  command
      .add_option("--rows", set_row_mode,
                  "Use an array's rows as bursts, or search them for Wi-Fi frames")
      .set_choices({"bursts", "wifi"});
  command
      .add_option("--false-alarm-rate", &options.false_alarm_rate,
                  "False-alarm rate of the CFAR transient detector")
      .set_range(1e-12, 0.5);
  command
      .add_option("--chunk", &options.chunk_samples,
                  "Samples per read, times up to 4 above 20 MS/s; it does not affect results")
      .set_range(1, 1 << 24);
  add_stream_options(command);
}

void InputArguments::add_stream_options(Command& command) {
  command_ = &command;
  command.begin_group("Radios and streams");
  RadioSettings& radio = options.radio;
  command
      .add_option("--freq", &radio.frequency_hz,
                  "Centre frequency of a radio, or of a capture that states none, such as 2437e6")
      .set_range(1e6, 1e11)
      .set_value_name("HZ");
  const auto set_wifi_channels = [this](const std::string& text) {
    run_usage_check([&] { options.wifi_channels = WifiChannels::parse(text); });
  };
  command
      .add_option("--wifi-channel", set_wifi_channels,
                  "Wi-Fi channels to receive, such as 6, 1,6,11, 6g:1,5 or all; by default, all "
                  "that a capture covers. They also tune a radio")
      .set_value_name("LIST");
  const auto set_gain = [&radio](const std::string& text) { radio.gain_db = std::stod(text); };
  command
      .add_option("--gain", set_gain,
                  "Receive gain of a radio; by default, the middle of its range")
      .set_range(-200, 200)
      .set_value_name("DB");
  command.add_option("--antenna", &radio.antenna, "Antenna port of a radio, such as RX2")
      .set_value_name("PORT");
  command
      .add_option("--lo-offset", &radio.lo_offset_hz,
                  "Local oscillator offset, which moves a radio's DC spike")
      .set_range(-1e9, 1e9)
      .set_value_name("HZ");
  command.add_option("--bandwidth", &radio.bandwidth_hz, "Analog filter bandwidth of a radio")
      .set_range(1e3, 1e10)
      .set_value_name("HZ");
  command
      .add_option("--radio-channel", &radio.channel_index,
                  "Index of a radio's receive channel, such as 1 for RF B on a B210")
      .set_range(0, 63);
  command
      .add_option("--subdev", &radio.subdevice, "UHD subdevice specification, such as A:B or B:0")
      .set_value_name("SPEC");
  command
      .add_option("--clock-source", &radio.clock_source,
                  "Frequency reference of a radio, such as internal, external or gpsdo")
      .set_value_name("SOURCE");
  command.add_option(
      "--realtime", &options.real_time,
      "Replay a file at its sample rate, or drop a pipe's samples instead of blocking its writer");
  command
      .add_option("--duration", &options.ingest.seconds,
                  "Stop a radio, pipe or replay after this time")
      .set_range(1e-6, 1e10)
      .set_value_name("SECONDS");
  command
      .add_option("--deadline-us", &options.ingest.deadline_us,
                  "Maximum time that samples are buffered before processing, in microseconds")
      .set_range(10, 50'000);
  command
      .add_option("--ring-mib", &options.ingest.ring_mib, "Size of the sample ring buffer, in MiB")
      .set_range(1, 16'384);
}

void InputArguments::configure_for_model(const Model& model) {
  if (!command_->is_given("--rows") && model.part(Family::kBurst) == nullptr)
    options.receive_bursts = InputOptions::Receive::kAtWifiRates;
}

InputFiles InputArguments::resolve_files() {
  run_usage_check([&] {
    options.columns.values = parse_column_assignments(column_assignments_);
    const PacketFilter parsed_filter("where", options.columns.conditions);
  });
  if (std::ranges::any_of(names, is_radio)) {
    if (options.radio.frequency_hz == 0 && !options.wifi_channels.is_set())
      throw UsageError("a radio requires a frequency, such as --freq 2437e6 or --wifi-channel 6");
    if (!options.raw.format.empty() && options.raw.format != "ci16_le")
      throw UsageError("--format is " + options.raw.format +
                       ", but a radio delivers ci16_le; omit --format");
    run_usage_check([&] { resolve_radio_settings(options); });
  }
  InputFiles inputs(names, options.labels.file());
  run_usage_check([&] { check_input_options(command_->given_options, inputs.files, options); });
  return inputs;
}

double InputArguments::estimate_cpu_seconds(const InputFiles& inputs) const {
  constexpr double kCpuBytesPerSecond = 3e8;
  const bool is_live = options.real_time || std::ranges::any_of(names, is_radio);
  return is_live ? kUnboundedCpuSeconds : static_cast<double>(inputs.bytes) / kCpuBytesPerSecond;
}

}  // namespace rfprint::cli
