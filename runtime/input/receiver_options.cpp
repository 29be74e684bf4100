#include "runtime/input/receiver_options.hpp"

#include <fmt/format.h>

#include "dsp/resampler.hpp"
#include "dsp/wifi/channels.hpp"
#include "dsp/wifi/ofdm.hpp"
#include "io/stream/input_stream.hpp"
#include "kernels/base/log.hpp"
#include "rfprint/error.hpp"
#include "runtime/input/wifi_channels.hpp"

namespace rfprint {
namespace {

void check_wifi_channels(const ReceiverSettings& settings, const std::string& name,
                         const InputOptions& options) {
  const WifiChannels& channels = options.wifi_channels;
  const double center_hz = settings.center_frequency_hz;
  const std::vector<double> frequencies_hz = get_wifi_frequencies_hz(channels, center_hz);
  const bool has_several_channels = channels.is_all || frequencies_hz.size() > 1;
  if (has_several_channels && options.frequency_offset_hz != 0) {
    throw Error(name +
                ": `frequency_offset` selects one channel, but `wifi_channel` selects several; "
                "specify only one");
  }
  if (has_several_channels && center_hz == 0) {
    throw Error(name +
                ": `wifi_channel` selects several channels, but the capture's center frequency is "
                "unknown; specify it, for example `freq=2437e6`");
  }
  for (const double frequency_hz : frequencies_hz) {
    if (options.frequency_offset_hz != 0 &&
        get_channel_offset_hz(frequency_hz, center_hz + options.frequency_offset_hz) != 0) {
      throw Error(
          fmt::format("{}: `frequency_offset` is {:g} MHz, but `wifi_channel` is {:g} MHz from the "
                      "capture's center frequency; specify only one",
                      name, options.frequency_offset_hz / 1e6, (frequency_hz - center_hz) / 1e6));
    }
    require_receivable_channel(frequency_hz, center_hz, settings.rate_hz, name);
  }
}

}  // namespace

double get_center_frequency_hz(const CaptureMetadata& metadata, const InputOptions& options) {
  if (metadata.carrier_hz != 0) return metadata.carrier_hz;
  if (options.radio.frequency_hz != 0) return options.radio.frequency_hz;
  const std::vector<double> frequencies_hz = get_wifi_frequencies_hz(options.wifi_channels, 0);
  return frequencies_hz.size() == 1 ? frequencies_hz[0] - options.frequency_offset_hz : 0;
}

ReceiverSettings make_receiver_settings(const CaptureMetadata& metadata,
                                        const InputOptions& options) {
  const double center_hz = get_center_frequency_hz(metadata, options);
  ReceiverSettings settings{.rate_hz = metadata.rate_hz,
                            .false_alarm_rate = options.false_alarm_rate,
                            .swap_iq = options.swap_iq,
                            .channel_offsets_hz = {options.frequency_offset_hz},
                            .center_frequency_hz = center_hz};
  if (options.frequency_offset_hz != 0 || center_hz == 0) return settings;
  if (options.wifi_channels.numbers.empty()) {
    settings.channel_offsets_hz = find_covered_offsets_hz(center_hz, metadata.rate_hz);
    return settings;
  }
  settings.channel_offsets_hz = get_wifi_frequencies_hz(options.wifi_channels, center_hz);
  for (double& value_hz : settings.channel_offsets_hz)
    value_hz = get_channel_offset_hz(value_hz, center_hz);
  return settings;
}

void check_receiver_options(const CaptureMetadata& metadata, const std::string& source,
                            const InputOptions& options) {
  const double rate_hz = metadata.rate_hz;
  if (!Receiver::is_rate_supported(rate_hz)) return;  // Receiver's constructor reports it.
  const std::string name = get_display_name(source);
  const ReceiverSettings settings = make_receiver_settings(metadata, options);
  check_wifi_channels(settings, name, options);
  if (options.radio.frequency_hz != 0 && !is_radio(source) &&
      get_channel_offset_hz(options.radio.frequency_hz, settings.center_frequency_hz) != 0) {
    log_warning(options.note,
                fmt::format("{}: `freq` is ignored, because the capture states {:g} MHz", name,
                            settings.center_frequency_hz / 1e6));
  }
  if (!is_rate_at_least(rate_hz, ofdm::kSampleRateHz)) {
    return log_warning(options.note,
                       fmt::format("{}: only 802.11b is searched for at {:g} MS/s; OFDM "
                                   "(802.11a/g/n and later) needs 20 MS/s",
                                   name, rate_hz / 1e6));
  }
  for (const double offset_hz : settings.channel_offsets_hz) {
    if (std::abs(offset_hz) <= get_max_covered_offset_hz(rate_hz) ||
        std::abs(offset_hz) > get_max_receivable_offset_hz(rate_hz))
      continue;
    log_warning(options.note,
                fmt::format("{}: at an offset of {:g} MHz, part of the Wi-Fi channel is outside "
                            "the capture, which loses frames and distorts fingerprints",
                            name, offset_hz / 1e6));
  }
}

void reject_receiver_options(const std::string& source, const InputOptions& options,
                             std::string_view reason) {
  const char* option = options.swap_iq                    ? "swap_iq"
                       : options.frequency_offset_hz != 0 ? "frequency_offset"
                       : options.wifi_channels.is_set()   ? "wifi_channel"
                                                          : nullptr;
  if (option == nullptr) return;
  throw Error(
      fmt::format("{}: `{}` applies to the Wi-Fi receiver, and has no effect on {}; omit it",
                  source, option, reason));
}

}  // namespace rfprint
