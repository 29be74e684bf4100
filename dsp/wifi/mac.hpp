// The parts of the 802.11 MAC frame format that labeling, monitoring and simulation need.
#pragma once

#include <span>

#include "rfprint/frame.hpp"

namespace rfprint {

inline constexpr size_t kMaxSsidBytes = 32;

bool has_valid_fcs(std::span<const uint8_t> psdu);
void append_fcs(std::vector<uint8_t>& frame);

/// Returns Address 2 if the frame's type defines it as the transmitter's, and it is a non-zero
/// individual address. It does not check the FCS.
std::optional<MacAddress> get_transmitter_address(std::span<const uint8_t> psdu);

/// Returns the frame's subtype, such as "beacon" or "qos_data", or "reserved". Like the next two
/// functions, it takes a PSDU with its FCS, and does not check the FCS.
std::string_view get_frame_type_name(std::span<const uint8_t> psdu);

/// Returns the BSSID, if the frame's type has that field and it is a non-zero individual address.
std::optional<MacAddress> get_bssid(std::span<const uint8_t> psdu);

/// Returns the 0 to 32 arbitrary bytes of the SSID that a beacon or a probe response announces. A
/// hidden SSID is empty, even if it is sent as null bytes.
std::optional<std::string> get_announced_ssid(std::span<const uint8_t> psdu);

/// Returns a data frame from `station` to `access_point`, including its FCS.
std::vector<uint8_t> make_data_frame(const MacAddress& station, const MacAddress& access_point,
                                     int sequence, std::span<const uint8_t> body);

/// Returns the beacon of an 802.11b access point, including its FCS.
std::vector<uint8_t> make_beacon(const MacAddress& access_point, int sequence, int wifi_channel,
                                 std::string_view ssid = {});

}  // namespace rfprint
