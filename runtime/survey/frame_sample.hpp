// A bounded sample of the frames of each address, evenly spaced in time.
#pragma once

#include <map>

#include "rfprint/survey.hpp"

namespace rfprint {

struct SampledPacket {
  Packet packet;
  int64_t index;  ///< Among all packets, in order of arrival.
  size_t recording_index;
  TrafficSummary traffic;  ///< Of this frame alone.
};

class FrameSample {
 public:
  /// The frames of one address, or all frames that have none.
  struct Group {
    TrafficSummary traffic;  ///< Of all frames, whether or not they were sampled.
    std::vector<SampledPacket> packets;
    int64_t stride = 1;  ///< One frame in this many is sampled.
  };

  void begin_recording(const Recording& recording) { recordings_.push_back(recording); }
  /// Throws Error if the packet's address is one more than Surveyor::kMaxAddressCount.
  void add_packet(const Packet& packet);

  const std::vector<Recording>& get_recordings() const { return recordings_; }
  const std::map<std::optional<MacAddress>, Group>& get_groups() const { return groups_; }
  int64_t get_frame_count() const { return frame_count_; }
  /// Returns the sampled packets of all groups, in order of arrival.
  std::vector<const SampledPacket*> get_packets() const;

 private:
  void halve_group(Group& group);

  std::vector<Recording> recordings_;
  std::map<std::optional<MacAddress>, Group> groups_;
  int64_t frame_count_ = 0;
  size_t sampled_count_ = 0;
  size_t max_address_frame_count_ = 128;  ///< It is halved whenever the whole sample is full.
};

}  // namespace rfprint
