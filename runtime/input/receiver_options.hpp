// Applies the receiver's options in InputOptions to one capture.
#pragma once

#include "io/capture_metadata.hpp"
#include "rfprint/inputs.hpp"
#include "rfprint/receiver.hpp"

namespace rfprint {

/// Returns the center frequency of a capture: the one that it states, else `freq`, else that of a
/// single `wifi_channel` minus `frequency_offset`, and else 0.
double get_center_frequency_hz(const CaptureMetadata& metadata, const InputOptions& options);

/// Returns the receiver's settings for a capture. Its channels are the one at `frequency_offset` if
/// that is set, else those of `wifi_channel`, and else all that the capture covers.
ReceiverSettings make_receiver_settings(const CaptureMetadata& metadata,
                                        const InputOptions& options);

/// Throws Error if the options select a Wi-Fi channel outside the capture `source` or contradict
/// each other. Logs a warning if the capture contains only part of a channel.
void check_receiver_options(const CaptureMetadata& metadata, const std::string& source,
                            const InputOptions& options);

/// Throws Error if an option of the receiver is set for `source`, which bypasses the receiver.
/// `reason` completes the sentence "it has no effect on ...".
void reject_receiver_options(const std::string& source, const InputOptions& options,
                             std::string_view reason);

}  // namespace rfprint
