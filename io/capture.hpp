// Format-independent description of the samples in an input.
#pragma once

#include <stop_token>

#include "io/capture_metadata.hpp"
#include "io/iq_array.hpp"
#include "io/raw_options.hpp"
#include "io/sample_format.hpp"
#include "rfprint/inputs.hpp"

namespace rfprint {

/// Throws Error, with `source`, if `rate_hz` is 0.
void require_known_rate(double rate_hz, const std::string& source);

/// One sequence of samples from one antenna.
struct Capture {
  /// Throws Error if the sample rate is unknown.
  void require_rate() const { require_known_rate(metadata.rate_hz, source); }

  std::string source;  ///< The file path, followed by the archive member or SigMF channel, if any.
  std::string default_channel_label;
  CaptureMetadata metadata;
  bool is_binary = false;  ///< Whether SampleFile can read it, which streaming requires.
  /// Returns a reader positioned at the first sample. Throws Error if the capture is empty or
  /// truncated, or its sample format is unknown.
  std::function<std::unique_ptr<SampleSource>()> open;
  /// All samples, if they are in memory as ci16_le. They are valid while `open` exists.
  std::span<const std::byte> int16_bytes{};
};

/// Verifies a checksum by reading a whole file. Returns a warning, or an empty string if the
/// checksum matches or a stop is requested first.
using IntegrityCheck = std::function<std::string(const std::stop_token&)>;

/// The result of probing an input, which contains either captures or bursts.
struct InputDescription {
  std::vector<Capture> captures{};
  std::optional<BurstArray> bursts{};
  std::string interpretation{};  ///< The detected format and layout, for display.
  /// Problems that do not prevent reading. probe_input_file adds those in the captures' metadata.
  std::vector<std::string> warnings{};
  std::vector<IntegrityCheck> integrity_checks{};
};

/// Returns 0 to `stream_count` - 1, or only `sigmf_channel` if it is not negative. Throws Error if
/// it is out of range.
std::vector<int> select_stream_indices(int stream_count, int sigmf_channel,
                                       const std::string& source);

/// Returns one capture for each SigMF channel of a binary sample file, or only for
/// `options.sigmf_channel` if it is set. Calls apply_raw_options, and adds a warning to the
/// metadata if the file is truncated.
std::vector<Capture> make_binary_captures(CaptureMetadata metadata, const std::string& source,
                                          const std::string& default_channel_label,
                                          const RawOptions& options);

/// Describes an array as bursts, or as one capture per antenna if it has no burst axis. If
/// `sigmf_channel` is not negative, only that antenna is described. Throws Error if a label count
/// does not match the shape.
InputDescription describe_iq_array(BurstArray bursts, const std::string& source, int sigmf_channel);

}  // namespace rfprint
