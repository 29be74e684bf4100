#include "dsp/wifi/mac.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>

namespace rfprint {
namespace {

constexpr size_t kFcsBytes = 4;
constexpr size_t kThreeAddressHeaderBytes = 24;
constexpr uint8_t kGroupBit = 1;

/// The Frame Control field.
struct FrameControl {
  enum Type : uint8_t { kManagement, kControl, kData, kExtension };

  int type;
  int subtype;
  bool is_to_ds;
  bool is_from_ds;
  bool has_ht_control;  ///< Valid in a management frame.
};

/// Returns nullopt if `psdu` is too short, or its protocol version is not 0.
std::optional<FrameControl> parse_frame_control(std::span<const uint8_t> psdu) {
  if (psdu.size() < 2 + kFcsBytes || (psdu[0] & 3) != 0) return std::nullopt;
  return FrameControl{psdu[0] >> 2 & 3, psdu[0] >> 4, (psdu[1] & 1) != 0, (psdu[1] & 2) != 0,
                      (psdu[1] & 0x80) != 0};
}

/// Returns Address `number`, from 1 to 3, or nullopt if `psdu` ends before it.
std::optional<MacAddress> read_address_field(std::span<const uint8_t> psdu, size_t number) {
  MacAddress address{};
  const size_t offset = 4 + (number - 1) * address.size();
  if (psdu.size() < offset + address.size() + kFcsBytes) return std::nullopt;
  std::copy_n(&psdu[offset], address.size(), address.begin());
  return address;
}

/// Returns the number of the address field that holds the BSSID, or 0 if none does.
size_t get_bssid_field_number(const FrameControl& control) {
  constexpr int kPsPoll = 10;
  constexpr int kCfEnd = 14;
  switch (control.type) {
    case FrameControl::kManagement:
      return 3;
    case FrameControl::kControl:
      return control.subtype == kPsPoll ? 1 : control.subtype >= kCfEnd ? 2 : 0;
    case FrameControl::kData:
      if (control.is_to_ds) return control.is_from_ds ? 0 : 1;
      return control.is_from_ds ? 2 : 3;
    default:
      return 0;
  }
}

uint32_t compute_crc32(std::span<const uint8_t> bytes) {
  return crc32_z(0, bytes.data(), bytes.size());
}

std::vector<uint8_t> make_mac_header(std::vector<uint8_t> frame,
                                     const std::array<MacAddress, 3>& addresses, int sequence) {
  for (const MacAddress& address : addresses) std::ranges::copy(address, std::back_inserter(frame));
  frame.push_back(sequence << 4);
  frame.push_back(sequence >> 4);
  return frame;
}

}  // namespace

std::string to_string(const MacAddress& address) {
  return fmt::format("{:02x}", fmt::join(address, ":"));
}

std::optional<MacAddress> parse_address(std::string_view text) {
  // The 12 digits are in 1, 2, 3 or 6 equal groups, with one kind of delimiter between them.
  const size_t delimiter_index = text.find_first_of(":-.");
  const char delimiter = delimiter_index == std::string_view::npos ? ':' : text[delimiter_index];
  const size_t group_count = std::ranges::count(text, delimiter) + 1;
  if (6 % group_count != 0) return std::nullopt;
  std::string digits;
  for (size_t i = 0; i < group_count; ++i) {
    const std::string_view group = text.substr(0, text.find(delimiter));
    text.remove_prefix(std::min(group.size() + 1, text.size()));
    // ether_ntoa() and macOS's arp omit the leading zero of a byte.
    if (group_count == 6 && delimiter == ':' && group.size() == 1) digits += '0';
    digits += group;
    if (digits.size() != (i + 1) * 12 / group_count) return std::nullopt;
  }
  MacAddress address{};

  for (const char* pair = digits.data(); uint8_t& byte : address) {
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
    pair += 2;
  }
  return address;
}

bool has_valid_fcs(std::span<const uint8_t> psdu) {
  constexpr uint32_t kResidue = 0x2144DF1C;
  return psdu.size() > kFcsBytes && compute_crc32(psdu) == kResidue;
}

void append_fcs(std::vector<uint8_t>& frame) {
  const uint32_t fcs = compute_crc32(frame);
  for (size_t i = 0; i < kFcsBytes; ++i) frame.push_back(fcs >> 8 * i);
}

std::optional<MacAddress> get_transmitter_address(std::span<const uint8_t> psdu) {
  const std::optional<FrameControl> control = parse_frame_control(psdu);
  std::optional<MacAddress> address = read_address_field(psdu, 2);
  if (!control || !address) return std::nullopt;
  // Bit `subtype` is set where Address 2 is the transmitter's address.
  constexpr std::array<unsigned, 4> kSubtypesWithTransmitter{
      // Management: all but the reserved 7 and 15.
      0b0111'1111'0111'1111,
      // Control: Trigger, report poll, NDP announcement, BlockAckReq, BlockAck, PS-Poll and RTS.
      // CF-End and CF-End+CF-Ack hold the BSSID there, even when a client transmits them.
      0b0000'1111'0011'0100,
      // Data: all but the reserved 13.
      0b1101'1111'1111'1111,
      // Extension frames have other layouts.
      0};
  if ((kSubtypesWithTransmitter[control->type] >> control->subtype & 1) == 0) return std::nullopt;
  if (control->type == FrameControl::kControl) {
    (*address)[0] &= ~kGroupBit;  // In a control frame this bit signals the bandwidth.
  } else if (psdu.size() < kThreeAddressHeaderBytes + kFcsBytes ||
             ((*address)[0] & kGroupBit) != 0) {
    return std::nullopt;
  }
  if (address == MacAddress{}) return std::nullopt;
  return address;
}

std::string_view get_frame_type_name(std::span<const uint8_t> psdu) {
  // Indexed by type and subtype. A reserved subtype is empty.
  static constexpr std::string_view kNames[4][16]{
      {"association_request", "association_response", "reassociation_request",
       "reassociation_response", "probe_request", "probe_response", "timing_advertisement", "",
       "beacon", "atim", "disassociation", "authentication", "deauthentication", "action",
       "action_no_ack"},
      {"", "", "trigger", "tack", "beamforming_report_poll", "ndp_announcement",
       "control_frame_extension", "control_wrapper", "block_ack_request", "block_ack", "ps_poll",
       "rts", "cts", "ack", "cf_end", "cf_end_cf_ack"},
      {"data", "data_cf_ack", "data_cf_poll", "data_cf_ack_cf_poll", "null", "cf_ack", "cf_poll",
       "cf_ack_cf_poll", "qos_data", "qos_data_cf_ack", "qos_data_cf_poll",
       "qos_data_cf_ack_cf_poll", "qos_null", "", "qos_cf_poll", "qos_cf_ack_cf_poll"},
      {"dmg_beacon", "s1g_beacon"}};
  const std::optional<FrameControl> control = parse_frame_control(psdu);
  const std::string_view name = control ? kNames[control->type][control->subtype] : "";
  return name.empty() ? "reserved" : name;
}

std::optional<MacAddress> get_bssid(std::span<const uint8_t> psdu) {
  const std::optional<FrameControl> control = parse_frame_control(psdu);
  const size_t field_number = control ? get_bssid_field_number(*control) : 0;
  if (field_number == 0) return std::nullopt;
  std::optional<MacAddress> address = read_address_field(psdu, field_number);
  if (!address) return std::nullopt;
  if (control->type == FrameControl::kControl && field_number == 2) (*address)[0] &= ~kGroupBit;
  if (((*address)[0] & kGroupBit) != 0 || address == MacAddress{}) return std::nullopt;
  return address;
}

std::optional<std::string> get_announced_ssid(std::span<const uint8_t> psdu) {
  constexpr int kProbeResponse = 5;
  constexpr int kBeacon = 8;
  constexpr size_t kHtControlBytes = 4;
  constexpr size_t kFixedFieldBytes = 12;  // Timestamp, beacon interval and capabilities.
  constexpr uint8_t kSsidElementId = 0;
  const std::optional<FrameControl> control = parse_frame_control(psdu);
  if (!control || control->type != FrameControl::kManagement ||
      (control->subtype != kBeacon && control->subtype != kProbeResponse))
    return std::nullopt;
  const size_t end = psdu.size() - kFcsBytes;
  // The SSID is the first element, but clients also accept it after others.
  for (size_t offset = kThreeAddressHeaderBytes + (control->has_ht_control ? kHtControlBytes : 0) +
                       kFixedFieldBytes;
       offset + 2 <= end && offset + 2 + psdu[offset + 1] <= end; offset += 2 + psdu[offset + 1]) {
    if (psdu[offset] != kSsidElementId) continue;
    const std::span<const uint8_t> bytes = psdu.subspan(offset + 2, psdu[offset + 1]);
    if (bytes.size() > kMaxSsidBytes) break;
    const bool is_hidden = std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; });
    return is_hidden ? std::string() : std::string(bytes.begin(), bytes.end());
  }
  return std::nullopt;
}

std::vector<uint8_t> make_data_frame(const MacAddress& station, const MacAddress& access_point,
                                     int sequence, std::span<const uint8_t> body) {
  // Frame control of a data frame to the distribution system, and a duration of 44 us.
  std::vector<uint8_t> frame =
      make_mac_header({0x08, 0x01, 44, 0}, {access_point, station, access_point}, sequence);
  std::ranges::copy(body, std::back_inserter(frame));
  append_fcs(frame);
  return frame;
}

std::vector<uint8_t> make_beacon(const MacAddress& access_point, int sequence, int wifi_channel,
                                 std::string_view ssid) {
  constexpr MacAddress kBroadcastAddress{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
  constexpr uint8_t kInterval = 100;  // In units of 1,024 us.
  std::vector<uint8_t> frame =
      make_mac_header({0x80, 0, 0, 0}, {kBroadcastAddress, access_point, access_point}, sequence);
  const uint64_t time_us = uint64_t{1024} * kInterval * sequence;
  for (int i = 0; i < 8; ++i) frame.push_back(time_us >> 8 * i);
  // The beacon interval, the capabilities, and the SSID element.
  std::ranges::copy(std::array<int, 6>{kInterval, 0, 1, 0, 0, static_cast<int>(ssid.size())},
                    std::back_inserter(frame));
  std::ranges::copy(ssid, std::back_inserter(frame));
  // The elements for rates of 1 and 2 Mb/s, and for the Wi-Fi channel.
  std::ranges::copy(std::array{1, 2, 0x82, 0x84, 3, 1, wifi_channel}, std::back_inserter(frame));
  append_fcs(frame);
  return frame;
}

}  // namespace rfprint
