#include "runtime/survey/frame_sample.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dsp/wifi/mac.hpp"

namespace rfprint {
namespace {

constexpr size_t kMaxSampledCount = 32'768;
constexpr size_t kMaxAddresslessFrameCount = 8192;

TrafficSummary summarize_packet(const Recording& recording, const Packet& packet, int64_t index) {
  const Frame& frame = packet.frame;
  const FrameTime time{recording.seconds_at(frame), packet.utc};
  TrafficSummary traffic{1, index, index, time, time};
  if (const std::optional<int> wifi_channel = frame.get_wifi_channel())
    traffic.wifi_channels.insert(*wifi_channel);
  if (!frame.mac) return traffic;
  const std::optional<MacAddress> bssid = get_bssid(frame.psdu);
  traffic.is_access_point = bssid == frame.mac;
  traffic.is_station =
      bssid ? bssid != frame.mac : get_frame_type_name(frame.psdu) == "probe_request";
  if (const std::optional<std::string> ssid = get_announced_ssid(frame.psdu);
      ssid && !ssid->empty())
    traffic.ssids.insert(*ssid);
  return traffic;
}

}  // namespace

void TrafficSummary::merge(const TrafficSummary& other) {
  constexpr size_t kMaxSsidCount = 32;
  if (frame_count == 0 || other.first_index < first_index) {
    first_index = other.first_index;
    first_time = other.first_time;
  }
  if (frame_count == 0 || other.last_index > last_index) {
    last_index = other.last_index;
    last_time = other.last_time;
  }
  frame_count += other.frame_count;
  is_access_point |= other.is_access_point;
  is_station |= other.is_station;
  for (const std::string& ssid : other.ssids) {
    if (ssids.size() < kMaxSsidCount) ssids.insert(ssid);
  }
  wifi_channels.insert(other.wifi_channels.begin(), other.wifi_channels.end());
}

void FrameSample::halve_group(Group& group) {
  const size_t kept_count = (group.packets.size() + 1) / 2;
  for (size_t i = 1; i < kept_count; ++i) group.packets[i] = std::move(group.packets[2 * i]);
  sampled_count_ -= group.packets.size() - kept_count;
  group.packets.resize(kept_count);
  group.stride *= 2;
}

void FrameSample::add_packet(const Packet& packet) {
  const std::optional<MacAddress>& address = packet.frame.mac;
  Group& group = groups_[address];
  if (groups_.size() - groups_.count(std::nullopt) > Surveyor::kMaxAddressCount) {
    groups_.erase(address);
    throw Error(fmt::format(
        "the inputs have more than {} transmitter addresses; survey a shorter period, or select "
        "packets with `where`",
        Surveyor::kMaxAddressCount));
  }
  const TrafficSummary traffic = summarize_packet(recordings_.back(), packet, frame_count_++);
  const bool is_sampled = group.traffic.frame_count % group.stride == 0;
  group.traffic.merge(traffic);
  if (!is_sampled) return;
  group.packets.push_back({packet, traffic.first_index, recordings_.size() - 1, traffic});
  ++sampled_count_;
  if (group.packets.size() > (address ? max_address_frame_count_ : kMaxAddresslessFrameCount))
    halve_group(group);
  while (sampled_count_ > kMaxSampledCount) {
    max_address_frame_count_ /= 2;
    for (auto& [other_address, other_group] : groups_) {
      if (other_address && other_group.packets.size() > max_address_frame_count_)
        halve_group(other_group);
    }
  }
}

std::vector<const SampledPacket*> FrameSample::get_packets() const {
  std::vector<const SampledPacket*> packets;
  packets.reserve(sampled_count_);
  for (const auto& [address, group] : groups_) {
    for (const SampledPacket& packet : group.packets) packets.push_back(&packet);
  }
  std::ranges::sort(packets, {}, &SampledPacket::index);
  return packets;
}

}  // namespace rfprint
