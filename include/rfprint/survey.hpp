// Finding the physical radios in unlabelled traffic, without a model. docs/survey.md describes it.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rfprint/backend.hpp"
#include "rfprint/packet.hpp"

namespace rfprint {

/// The time of a frame.
struct FrameTime {
  double seconds = 0;  ///< Relative to the first sample of the frame's recording.
  std::optional<std::chrono::system_clock::time_point> utc{};
};

/// What a set of frames reveals without their fingerprints.
struct RFPRINT_API TrafficSummary {
  /// Adds the frames of another summary.
  /// @param other Its first and last frames are ordered by `first_index` and `last_index`.
  void merge(const TrafficSummary& other);

  int64_t frame_count = 0;
  int64_t first_index = 0;  ///< Of the first frame, among all packets in order of arrival.
  int64_t last_index = 0;
  FrameTime first_time{};
  FrameTime last_time{};
  bool is_access_point = false;   ///< Whether a frame's transmitter address is its BSSID.
  bool is_station = false;        ///< Whether a frame has another BSSID, or is a probe request.
  std::set<std::string> ssids{};  ///< Up to 32 announced SSIDs, which are arbitrary bytes.
  std::set<int> wifi_channels{};
};

/// One physical radio. The medians are over the frames that were sampled.
struct SurveyedRadio {
  std::string name{};                   ///< Such as "radio-01", in order of decreasing frame count.
  std::vector<MacAddress> addresses{};  ///< In order of first use; may be empty.
  TrafficSummary traffic{};
  /// The sampled frames, as indices among all packets in order of arrival.
  std::vector<int64_t> packet_indices{};
  std::optional<int> chain_count{};   ///< The median number of transmit chains.
  std::optional<float> snr_db{};      ///< The median SNR.
  std::optional<float> power_dbfs{};  ///< The median received power, where 0 is a magnitude of 1.
  /// The fraction of half of its frames that are `known` after enrolment from the other half, or
  /// nullopt if it has too few usable frames.
  std::optional<float> verified_fraction{};
};

struct SurveyResult {
  std::vector<SurveyedRadio> radios;
  int64_t frame_count = 0;  ///< Of all packets, including those that are in no radio.
};

/// A sink that samples the frames of each address in bounded memory, and clusters them into radios.
/// It ignores device labels.
class RFPRINT_API Surveyor final : public PacketSink {
 public:
  static constexpr size_t kMaxAddressCount = 8192;

  Surveyor();
  ~Surveyor() override;

  void begin(const Recording& recording) override;
  /// @copydoc PacketSink::take
  /// @throws Error if there are more than kMaxAddressCount addresses.
  void take(std::span<const Packet> packets) override;
  void end(int64_t /*undetected_count*/) override {}

  /// Returns the radios of the packets so far.
  /// @param backend The back end that computes the fingerprints.
  /// @throws Stopped if `stop_requested` is set.
  SurveyResult find_radios(Backend& backend) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Returns a CSV roster of the radios that have an address, in which none is trusted.
/// @param result A result of Surveyor::find_radios().
RFPRINT_API std::string format_draft_roster(const SurveyResult& result);

}  // namespace rfprint
