#include "runtime/data/event_json.hpp"

#include <nlohmann/json.hpp>

#include "dsp/wifi/mac.hpp"
#include "io/utc.hpp"
#include "runtime/data/packet_columns.hpp"
#include "runtime/data/ssid_text.hpp"

namespace rfprint {

Json make_frame_json(const Recording& recording, const Packet& packet) {
  const Frame& frame = packet.frame;
  const auto integer_mbps = static_cast<int>(frame.rate_mbps);
  const Json label = packet.device.empty() ? Json() : Json(packet.device);
  Json line = Json::object();
  constexpr size_t kMaxFieldCount = 32;  // Including those that identify adds.
  line.get_ref<Json::object_t&>().reserve(kMaxFieldCount);
  line["event"] = "frame";
  line["source"] = recording.source;
  if (!packet.columns.empty()) line["columns"] = columns_to_json(packet.columns);
  if (frame.phy == Phy::kBurst) {
    for (const char* field :
         {"time", "sample", "wifi_channel", "phy", "rate_mbps", "length", "bandwidth_mhz",
          "stream_count", "fcs_ok", "frame_type", "mac", "bssid", "ssid", "cfo_hz", "snr_db"})
      line[field] = nullptr;
    line.update({{"phy", "burst"},
                 {"fcs_ok", false},
                 {"samples", frame.cut.samples.size()},
                 {"label", label}});
    line[frame.is_row() ? "row" : "sample"] = frame.sample;
    if (!frame.is_row()) line["time"] = round_to_decimals(recording.seconds_at(frame), 9);
    return line;
  }
  line["time"] = round_to_decimals(recording.seconds_at(frame), 9);
  if (packet.utc) line["utc"] = format_utc(*packet.utc);
  line["sample"] = frame.sample;
  line["onset_sample"] = frame.onset ? Json(*frame.onset) : Json();
  const std::optional<int> wifi_channel = frame.get_wifi_channel();
  line["wifi_channel"] = wifi_channel ? Json(*wifi_channel) : Json();
  line["phy"] = kPhyNames[static_cast<size_t>(frame.phy)];
  if (frame.phy == Phy::kDsss) line["preamble"] = frame.short_preamble ? "short" : "long";
  line["rate_mbps"] = static_cast<float>(integer_mbps) == frame.rate_mbps ? Json(integer_mbps)
                                                                          : Json(frame.rate_mbps);
  line["length"] = frame.length;
  line["bandwidth_mhz"] = frame.bandwidth_mhz != 0 ? Json(frame.bandwidth_mhz) : Json();
  line["stream_count"] = frame.stream_count != 0 ? Json(frame.stream_count) : Json();
  line["fcs_ok"] = frame.fcs_ok;
  const std::span<const uint8_t> psdu = frame.fcs_ok ? frame.psdu : std::span<const uint8_t>();
  const std::optional<MacAddress> bssid = get_bssid(psdu);
  const std::optional<std::string> ssid = get_announced_ssid(psdu);
  line["frame_type"] = psdu.empty() ? Json() : Json(get_frame_type_name(psdu));
  line["mac"] = frame.mac ? Json(to_string(*frame.mac)) : Json();
  line["bssid"] = bssid ? Json(to_string(*bssid)) : Json();
  line["ssid"] = ssid ? Json(format_ssid(*ssid)) : Json();
  line["cfo_hz"] = round_to_decimals(frame.cfo_hz, 0);
  line["snr_db"] = round_to_decimals(frame.snr_db, 1);
  line["label"] = label;
  return line;
}

Json make_gap_json(const Recording& recording, const GapEvent& event) {
  const std::optional<int64_t> lost_count = event.gap.samples;
  return {{"event", "gap"},
          {"source", recording.source},
          {"time", round_to_decimals(event.seconds, 9)},
          {"sample", event.sample},
          {"samples", lost_count ? Json(*lost_count) : Json()},
          {"seconds", lost_count ? Json(round_to_decimals(
                                       static_cast<double>(*lost_count) / recording.rate_hz, 9))
                                 : Json()},
          {"cause", event.gap.get_cause_name()}};
}

}  // namespace rfprint
