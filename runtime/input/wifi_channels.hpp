// Maps the `wifi_channel` option to frequencies, for captures and for radios.
#pragma once

#include "rfprint/inputs.hpp"

namespace rfprint {

/// Returns the center frequencies of `channels.numbers`, in ascending order. A number that several
/// bands have refers to `channels.band_ghz` if that is set, else to the band nearest to a non-zero
/// `center_hz`, and else to the lowest band that has all of the numbers. Throws Error if no band
/// has them all.
std::vector<double> get_wifi_frequencies_hz(const WifiChannels& channels, double center_hz);

/// Returns the offsets from `center_hz` of the Wi-Fi channels that a capture covers, in ascending
/// order. They include 0 if the center is neither a channel nor that of a wider channel, for a
/// transmitter at a non-standard frequency.
std::vector<double> find_covered_offsets_hz(double center_hz, double rate_hz);

/// Returns `frequency_hz` minus `center_hz`, or 0 if that is within a radio's tuning resolution.
double get_channel_offset_hz(double frequency_hz, double center_hz);

/// Returns `options.radio`, with a center frequency and a sample rate that cover the selected
/// channels where the options give none. Throws Error if the given ones do not cover them.
RadioSettings resolve_radio_settings(const InputOptions& options);

/// Throws Error unless a capture of `source` contains enough of the channel at `frequency_hz`.
void require_receivable_channel(double frequency_hz, double center_hz, double rate_hz,
                                const std::string& source);

}  // namespace rfprint
