#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "io/capture_metadata.hpp"

namespace rfprint {

/// Looks up annotation labels for an ascending sequence of sample indices.
class AnnotationCursor {
 public:
  /// `annotations` must be sorted and outlive the cursor. Entries may be appended for samples that
  /// have not been queried yet. A query may precede earlier ones by `max_backtrack` samples.
  explicit AnnotationCursor(const std::vector<Annotation>& annotations, int64_t max_backtrack = 0)
      : annotations_(&annotations), max_backtrack_(max_backtrack) {}

  /// Returns the label of the shortest annotation that contains `sample`, or an empty string. For a
  /// Wi-Fi frame, `wifi_channel_offset_hz` is its channel's centre minus the capture's, and
  /// annotations of other frequency bands are ignored.
  std::string get_label_at(int64_t sample,
                           std::optional<double> wifi_channel_offset_hz = std::nullopt) {
    const std::vector<Annotation>& annotations = *annotations_;
    while (next_index_ < annotations.size() && annotations[next_index_].first <= sample)
      active_.emplace_back(next_index_++, false);
    const auto get_length = [&](const auto& entry) {
      return annotations[entry.first].count.value_or(INT64_MAX);
    };
    std::erase_if(active_, [&](const auto& entry) {
      return sample - max_backtrack_ - annotations[entry.first].first >= get_length(entry);
    });
    const std::pair<size_t, bool>* shortest = nullptr;
    for (auto& entry : active_) {
      const int64_t distance = sample - annotations[entry.first].first;
      if (distance < 0 || distance >= get_length(entry)) continue;
      const std::optional<FrequencyBand>& band = annotations[entry.first].band;
      if (band && wifi_channel_offset_hz && !describes_wifi_channel(*band, *wifi_channel_offset_hz))
        continue;
      used_count_ += std::exchange(entry.second, true) ? 0 : 1;
      if (shortest == nullptr || get_length(entry) < get_length(*shortest)) shortest = &entry;
    }
    return shortest != nullptr ? annotations[shortest->first].label : "";
  }

  /// Returns the number of annotations that contained none of the queried samples. Unless
  /// `wifi_channel_offsets_hz` is empty, it omits those of other frequency bands.
  int64_t get_unused_count(std::span<const double> wifi_channel_offsets_hz = {}) const {
    const auto is_searched = [&](const Annotation& annotation) {
      return !annotation.band || wifi_channel_offsets_hz.empty() ||
             std::ranges::any_of(wifi_channel_offsets_hz, [&](double offset_hz) {
               return describes_wifi_channel(*annotation.band, offset_hz);
             });
    };
    return std::ranges::count_if(*annotations_, is_searched) - used_count_;
  }

 private:
  /// Returns whether `band` contains the 20 MHz channel at `center_hz`, or is centred on it and at
  /// least half as wide. That excludes adjacent channels, 5 MHz away, and narrowband signals.
  static bool describes_wifi_channel(const FrequencyBand& band, double center_hz) {
    constexpr double kHalfWidthHz = 10e6;
    const double lower_hz = band.lower_hz - center_hz;
    const double upper_hz = band.upper_hz - center_hz;
    return (lower_hz <= -kHalfWidthHz && upper_hz >= kHalfWidthHz) ||
           (std::abs(lower_hz + upper_hz) / 2 < 2.5e6 && upper_hz - lower_hz >= kHalfWidthHz);
  }

  const std::vector<Annotation>* annotations_;
  int64_t max_backtrack_;
  /// For each annotation that may contain the next sample: its index, and whether it has been used.
  std::vector<std::pair<size_t, bool>> active_;
  size_t next_index_ = 0;
  int64_t used_count_ = 0;
};

}  // namespace rfprint
