#include "dsp/receiver/duplicate_filter.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

namespace rfprint {
namespace {

using DetectionSummary = DuplicateFilter::Summary;

constexpr double kChannelWidthHz = 20e6;
/// A receiver's I/Q image, and a transmitter's spectral skirt, are at least 15 dB below the frame.
constexpr float kMinLeakageRatio = 30;
/// A preamble on its own channel has a higher purity, unless the delay spread is very long.
constexpr float kMinOwnPurity = 0.7F;
/// The last training field of an HT, VHT or HE frame that resembles a preamble starts before this.
constexpr int kTrainingFieldSamples = 1200;

bool are_channels_overlapping(double offset_hz, double other_offset_hz) {
  return std::abs(offset_hz - other_offset_hz) < kChannelWidthHz - 1e6;
}

bool are_simultaneous(const DetectionSummary& a, const DetectionSummary& b) {
  return std::abs(a.start - b.start) <= DuplicateFilter::kRadiusSamples;
}

bool have_equal_headers(const DetectionSummary& a, const DetectionSummary& b) {
  return a.rate_mbps == b.rate_mbps && a.length == b.length && (!a.fcs || !b.fcs || a.fcs == b.fcs);
}

bool is_stronger(const DetectionSummary& a, const DetectionSummary& b) {
  return std::pair(a.coherent_power, b.row) > std::pair(b.coherent_power, a.row);
}

/// 802.11b has one symbol per microsecond, so it decodes at any offset of whole MHz, from a
/// sidelobe, and with a mirrored spectrum.
bool is_dsss_copy(const DetectionSummary& copy, const DetectionSummary& source) {
  if (source.phy != Phy::kDsss || !are_simultaneous(copy, source) ||
      copy.rate_mbps != source.rate_mbps || copy.length != source.length)
    return false;
  if (are_channels_overlapping(copy.offset_hz, source.offset_hz))
    return have_equal_headers(copy, source) && is_stronger(source, copy);
  if (source.coherent_power < kMinLeakageRatio * copy.coherent_power) return false;
  constexpr float kCfoToleranceHz = 3e3F;
  const bool is_image = are_channels_overlapping(copy.offset_hz, -source.offset_hz) &&
                        std::abs(copy.cfo_hz + source.cfo_hz) <
                            std::max(kCfoToleranceHz, std::abs(copy.cfo_hz - source.cfo_hz));
  return is_image || copy.purity < kMinOwnPurity * source.purity;
}

/// A frame of 40 MHz or more, and a non-HT duplicate, repeat their legacy fields every 20 MHz. The
/// primary channel is not known, so the one at the capture's center is reported, or else the
/// lowest.
bool is_subchannel_copy(const DetectionSummary& copy, const DetectionSummary& source) {
  constexpr int kMaxDelaySamples = 32;
  constexpr float kCfoToleranceHz = 30e3F;
  const double distance_hz = std::abs(copy.offset_hz - source.offset_hz);
  const int bandwidth_mhz = std::max(copy.bandwidth_mhz, source.bandwidth_mhz);
  const double max_bandwidth_hz = bandwidth_mhz != 0 ? bandwidth_mhz * 1e6 : 320e6;
  const auto get_rank = [](const DetectionSummary& detection) {
    return std::tuple(detection.fcs.has_value(), detection.bandwidth_mhz != 0,
                      detection.offset_hz == 0, -detection.offset_hz);
  };
  const auto [min_power, max_power] = std::minmax(copy.coherent_power, source.coherent_power);
  return source.phy != Phy::kDsss && std::abs(copy.start - source.start) <= kMaxDelaySamples &&
         distance_hz > kChannelWidthHz / 2 && distance_hz < max_bandwidth_hz - 1e6 &&
         std::abs(std::remainder(distance_hz, kChannelWidthHz)) < 1e6 &&
         have_equal_headers(copy, source) &&
         std::abs(copy.cfo_hz - source.cfo_hz) < kCfoToleranceHz &&
         (bandwidth_mhz != 0 || max_power < kMinLeakageRatio * min_power) &&
         get_rank(source) > get_rank(copy);
}

/// L-SIG has only a parity bit, so a shifted, mirrored or distorted copy of a training field, or an
/// 802.11b payload, can pass for an OFDM frame.
bool is_spurious_ofdm(const DetectionSummary& copy, const DetectionSummary& source) {
  if (copy.fcs || copy.start < source.start - DuplicateFilter::kRadiusSamples) return false;
  if (are_channels_overlapping(copy.offset_hz, source.offset_hz)) {
    const bool is_source_better = source.fcs || is_stronger(source, copy);
    if (are_simultaneous(copy, source)) return is_source_better;
    // The source's payload counts as noise here, which makes `purity` meaningless.
    return is_source_better && copy.match < kMinOwnPurity && copy.start < source.end;
  }
  return copy.purity < kMinOwnPurity && copy.start < source.start + kTrainingFieldSamples &&
         source.coherent_power > kMinLeakageRatio * copy.coherent_power;
}

}  // namespace

DuplicateFilter::Summary::Summary(const DetectedFrame& detected)
    : row(detected.row),
      start(detected.start),
      end(detected.end),
      order_position(detected.order_position),
      offset_hz(detected.frame.center_offset_hz),
      coherent_power(detected.match * detected.power),
      purity(detected.match * (1 + from_decibels(-detected.frame.snr_db))),
      match(detected.match),
      cfo_hz(detected.frame.cfo_hz),
      phy(detected.frame.phy),
      rate_mbps(detected.frame.rate_mbps),
      length(detected.frame.length),
      bandwidth_mhz(detected.frame.bandwidth_mhz) {
  if (!detected.frame.fcs_ok) return;
  uint32_t value = 0;
  std::memcpy(&value, std::span(detected.frame.psdu).last(sizeof(value)).data(), sizeof(value));
  fcs = value;
}

bool DuplicateFilter::should_report(const DetectedFrame& detected) {
  const Summary copy(detected);
  const auto has_expired = [&](const Summary& other) {
    return std::max(other.end, other.order_position + kTrainingFieldSamples) < copy.order_position;
  };
  while (!detections_.empty() && has_expired(detections_.front())) detections_.pop_front();
  if (copy.row >= requested_row_count_) return false;
  return std::ranges::none_of(detections_, [&](const Summary& source) {
    // Whether later detections have been added depends on the chunk size.
    if (source.order_position > copy.order_position + kRadiusSamples || source.row == copy.row ||
        has_expired(source))
      return false;
    if (copy.phy == Phy::kDsss) return is_dsss_copy(copy, source);
    return (source.row < requested_row_count_ && is_subchannel_copy(copy, source)) ||
           is_spurious_ofdm(copy, source);
  });
}

}  // namespace rfprint
