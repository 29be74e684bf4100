#pragma once

#include <deque>

#include "dsp/receiver/detected_frame.hpp"

namespace rfprint {

/// Finds the detections that one transmission causes on several Wi-Fi channels: on those that
/// overlap its own, in its spectral skirt and I/Q image, and on each 20 MHz part of a wide frame.
class DuplicateFilter {
 public:
  /// The detections of one preamble start within this many samples of each other.
  static constexpr int kRadiusSamples = 128;

  /// The properties of a detection that the rules compare.
  struct Summary {
    explicit Summary(const DetectedFrame& detected);

    int row;
    int64_t start;
    int64_t end;
    int64_t order_position;
    double offset_hz;
    float coherent_power;  ///< The power that fits the standard's preamble.
    float purity;          ///< That power as a fraction of the power above the noise.
    float match;           ///< That power as a fraction of the total.
    float cfo_hz;
    Phy phy;
    float rate_mbps;
    int length;
    int bandwidth_mhz;
    std::optional<uint32_t> fcs;  ///< Set if it is valid.
  };

  /// Detections from row `requested_row_count` on are compared with, but never reported.
  explicit DuplicateFilter(int requested_row_count) : requested_row_count_(requested_row_count) {}

  /// Adds a detection, in any order.
  void add_detection(const DetectedFrame& detected) { detections_.emplace_back(detected); }
  /// Returns whether `detected` is on a requested row, and no other detection explains it. Call it
  /// in ascending `order_position`, after adding all detections up to kRadiusSamples later.
  bool should_report(const DetectedFrame& detected);
  void reset() { detections_.clear(); }

 private:
  int requested_row_count_;
  std::deque<Summary> detections_;
};

}  // namespace rfprint
