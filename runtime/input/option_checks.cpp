#include "runtime/input/option_checks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "io/formats/registry.hpp"
#include "io/safetensors.hpp"
#include "io/stream/input_stream.hpp"
#include "rfprint/error.hpp"
#include "rfprint/features.hpp"
#include "runtime/model/settings.hpp"

namespace rfprint {

void reject_options(const OptionNames& names, std::initializer_list<std::string_view> options,
                    std::string_view reason) {
  for (const std::string_view option : options) {
    if (names.contains(option)) throw Error(fmt::format("`{}` has no effect {}", option, reason));
  }
}

void check_input_options(const OptionNames& names, std::span<const Path> files,
                         const InputOptions& options) {
  const bool has_radio = std::ranges::any_of(files, is_radio);
  bool has_samples = has_radio;
  bool has_sample_file = false;
  bool has_pipe = false;
  bool has_array_file = false;
  bool has_workbook = false;
  for (const Path& file : files) {
    if (is_radio(file) || TensorReader::is_safetensors_file(file)) continue;
    has_samples = has_sample_file = true;
    has_pipe |= !is_regular_file(file);
    has_array_file |= is_array_file(file);
    has_workbook |= get_extension(file) == ".xlsx";
  }
  const bool has_stream = has_radio || has_pipe || options.real_time || options.ingest.seconds > 0;

  if (!has_radio)
    reject_options(
        names,
        {"gain", "antenna", "lo_offset", "radio_channel", "subdev", "bandwidth", "clock_source"},
        "unless an input is a radio");
  if (!has_stream)
    reject_options(names, {"ring_mib"}, "unless an input is a radio, a pipe or a replay");
  if (!has_radio && !options.real_time)
    reject_options(names, {"deadline_us"}, "without a radio or `realtime`");
  if (!has_samples) {
    reject_options(names,
                   {"format", "rate", "slice", "false_alarm_rate", "chunk", "wifi_channel", "freq",
                    "swap_iq", "frequency_offset"},
                   "unless an input is a capture or an array");
  }
  if (!has_sample_file)
    reject_options(names, {"sigmf_channel", "interleaved_channels"},
                   "unless an input is a capture file, an array or a pipe");
  if (!has_array_file)
    reject_options(names, {"layout", "label_variable", "rows", "wifi"},
                   "unless an input is an array file (NumPy, MATLAB or HDF5)");
  if (!has_array_file && !has_workbook)
    reject_options(names, {"variable"}, "unless an input is an array file or a workbook");
  if (options.slice_samples != 0)
    reject_options(names, {"false_alarm_rate", "freq"},
                   "with `slice`, which disables frame detection");
}

void check_feature_options(const OptionNames& names, FeatureKind kind) {
  const std::string reason =
      fmt::format("with `kind={}`", kFeatureNames[static_cast<size_t>(kind)]);
  OptionNames used_names{
      "transient_samples", "preamble_samples", "burst_samples", "sample_rate_hz", "cfo", "dc"};
  if (kind == FeatureKind::kPsd) used_names.insert({"bins", "window", "psd_method", "decibels"});
  if (kind == FeatureKind::kBispectrum)
    used_names.insert({"bins", "window", "integration", "decibels"});
  const auto check_option = [&](std::string_view name, const auto&... /*field_and_help*/) {
    if (!used_names.contains(name)) reject_options(names, {name}, reason);
  };
  check_option("decibels");
  const TrainingSettings settings;
  for_each_setting(settings, check_option);
}

void check_scenario_options(const OptionNames& names, const Scenario& scenario) {
  if (scenario.traffic == Traffic::kOfdm)
    reject_options(names, {"short_preamble"}, "with `phy=ofdm`");
  if (scenario.traffic == Traffic::kDsss) {
    reject_options(names,
                   {"frame_lengths", "ht_fraction", "wide_frame_fraction", "duplicate_fraction"},
                   "with `phy=dsss`");
  }
  if (scenario.wifi_channels.size() < 2)
    reject_options(names, {"first_channel_gain"}, "unless `wifi_channel` has several channels");
  if (scenario.wideband_fraction == 0) {
    reject_options(names, {"wide_frame_fraction", "duplicate_fraction"},
                   "unless `wideband_fraction` is above 0");
  }
  if (scenario.chain_count == 1 && scenario.two_antenna_devices == 0 &&
      scenario.switching_fraction == 0 && scenario.chain_spread_db != 0) {
    reject_options(names, {"chain_spread"},
                   "on transmitters with one antenna; set `chains` or `switching_fraction`");
  }
}

}  // namespace rfprint
