// Format-independent metadata of a capture, modelled on SigMF.
#pragma once

#include <vector>

#include "io/capture_segment.hpp"
#include "io/file.hpp"
#include "rfprint/packet.hpp"

namespace rfprint {

/// A range of frequencies, as offsets from a capture's centre frequency.
struct FrequencyBand {
  double lower_hz;
  double upper_hz;
};

/// Returns the band of the 20 MHz Wi-Fi channel at `offset_hz` from a capture's centre frequency.
constexpr FrequencyBand get_wifi_channel_band(double offset_hz) {
  return {offset_hz - 10e6, offset_hz + 10e6};
}

/// A labelled range of samples in a capture.
struct Annotation {
  int64_t first;                 ///< Index of the first sample, from the start of the file.
  std::optional<int64_t> count;  ///< Number of samples; nullopt extends to the end of the capture.
  std::string label;
  std::string comment{};                ///< Written to metadata files, but not read from them.
  std::optional<FrequencyBand> band{};  ///< The band that the label applies to, if it is known.
};

struct CaptureMetadata {
  Path data_path{};
  std::string datatype{};  ///< For binary samples, the name of a SampleFormat.
  double rate_hz = 0;      ///< 0 if unknown.
  double carrier_hz = 0;   ///< 0 if unknown.
  std::string hardware{};
  std::string description{};
  std::string location{};  ///< Channel label, for a data set that encodes it in file names.

  int sigmf_channel_count = 1;           ///< Number of interleaved sample streams.
  int sigmf_channel = 0;                 ///< Index of the stream to read.
  uint64_t data_offset = 0;              ///< Byte offset of the samples in `data_path`.
  std::optional<uint64_t> data_bytes{};  ///< Bytes from `data_offset`; nullopt for the file size.
  /// Sorted pairs of a sample index and the number of header bytes that precede that sample.
  std::vector<std::pair<int64_t, uint64_t>> segment_headers{};
  uint64_t trailing_bytes = 0;  ///< Bytes to ignore after the last sample.

  std::vector<Annotation> annotations{};  ///< Only those that have a label, sorted by `first`.
  /// Sorted pairs of the index of the first sample after a gap, and that gap.
  std::vector<std::pair<int64_t, Gap>> gaps{};
  std::vector<CaptureSegment> segments{};  ///< Sorted. Empty if the format has no segments.
  /// A JSON object of a SigMF recording's descriptive global fields, for a copy to keep. May be
  /// empty.
  std::string sigmf_global_fields{};

  std::string data_name{};  ///< Replaces `data_path` in messages, if it is not empty.
  std::shared_ptr<const void> data_owner{};  ///< Keeps `data_path` valid, if that is temporary.

  /// Problems that do not prevent reading. Each starts with the path of the file.
  std::vector<std::string> warnings{};
};

/// Limits sequential reads of a capture so that no read spans one of its recorded gaps.
class GapCursor {
 public:
  struct Step {
    std::optional<Gap> gap;  ///< The gap that precedes the next sample, if any.
    size_t max_samples;      ///< Maximum length of the next read.
  };

  /// Returns the next step of at most `max_samples`, after `position` samples have been read.
  Step get_next_step(const CaptureMetadata& metadata, int64_t position, size_t max_samples) {
    const auto& gaps = metadata.gaps;
    Step step{std::nullopt, max_samples};
    if (next_gap_index_ < gaps.size() && gaps[next_gap_index_].first == position)
      step.gap = gaps[next_gap_index_++].second;
    if (next_gap_index_ < gaps.size())
      step.max_samples = std::min<size_t>(max_samples, gaps[next_gap_index_].first - position);
    return step;
  }

 private:
  size_t next_gap_index_ = 0;
};

}  // namespace rfprint
