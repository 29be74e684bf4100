#include "runtime/monitor/alert_json.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rfprint/error.hpp"
#include "runtime/data/ssid_text.hpp"
#include "runtime/monitor/site_model.hpp"

namespace rfprint {
namespace {

Json make_text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string get_text_or_empty(const Json& line, const char* field) {
  return line.contains(field) && !line[field].is_null() ? line[field].get<std::string>() : "";
}

template <class Enum>
Enum parse_enumerator(const Json& line, const char* field,
                      std::span<const std::string_view> names) {
  const std::string name = line.at(field);
  const auto match = std::ranges::find(names, name);
  if (match == names.end()) throw Error(fmt::format("unknown {} '{:.40}'", field, name));
  return static_cast<Enum>(match - names.begin());
}

}  // namespace

Json make_event_json(std::string_view name, const std::string& source, double seconds,
                     const std::optional<UtcTime>& utc) {
  return {{"event", name},
          {"source", source},
          {"time", round_to_decimals(seconds, 9)},
          {"utc", utc ? Json(format_utc(*utc)) : Json()}};
}

std::string format_alert_message(const Alert& alert) {
  const std::string address = alert.mac ? to_string(*alert.mac) : "no readable address";
  if (alert.kind == AlertKind::kImpersonation)
    return fmt::format("another transmitter is using {}, the address of {}", address, alert.device);
  if (alert.kind == AlertKind::kUnverifiedAddress) {
    return fmt::format("{}, the address of {}, is in use in frames that cannot be verified",
                       address, alert.device);
  }
  return fmt::format(
      "an {} transmitter with {} is {}", alert.device.empty() ? "unknown" : "untrusted", address,
      alert.ssid ? fmt::format("announcing the SSID '{}'", format_ssid(*alert.ssid)) : "active");
}

MonitorEvent make_alert_event(Alert alert) {
  Json line = make_event_json("alert", alert.source, alert.seconds, alert.utc);
  line["id"] = alert.id;
  line["kind"] = kAlertKindNames[static_cast<size_t>(alert.kind)];
  line["severity"] = kAlertSeverityNames[static_cast<size_t>(alert.severity)];
  line["wifi_channel"] = alert.wifi_channel ? Json(*alert.wifi_channel) : Json();
  line["mac"] = alert.mac ? Json(to_string(*alert.mac)) : Json();
  line["device"] = make_text_or_null(alert.device);
  line["frames"] = alert.frame_count;
  line["differences"] = alert.differences;
  line["deviations"] = Json::object();
  for (const auto& [name, deviation] : alert.deviations)
    line["deviations"][name] = round_to_decimals(deviation, 1);
  if (alert.kind == AlertKind::kUnknownTransmitter) {
    line["addresses"] = Json::array();
    for (const MacAddress& address : alert.addresses)
      line["addresses"].push_back(to_string(address));
    line["ssid"] = alert.ssid ? Json(format_ssid(*alert.ssid)) : Json();
    line["nearest_device"] = make_text_or_null(alert.nearest_device);
  }
  line["evidence"] = make_text_or_null(alert.evidence_directory.string());
  std::string message = format_alert_message(alert);
  line["message"] = message;
  return {MonitorEventType::kAlert, serialize_json(line), std::move(message), std::move(alert)};
}

Alert parse_alert(const Json& line) {
  Alert alert{.kind = parse_enumerator<AlertKind>(line, "kind", kAlertKindNames),
              .severity = parse_enumerator<AlertSeverity>(line, "severity", kAlertSeverityNames),
              .id = line.at("id"),
              .source = line.at("source"),
              .seconds = line.at("time"),
              .device = get_text_or_empty(line, "device"),
              .frame_count = line.at("frames"),
              .nearest_device = get_text_or_empty(line, "nearest_device"),
              .evidence_directory = get_text_or_empty(line, "evidence")};
  if (const std::optional<ParsedUtcTime> utc = parse_utc(get_text_or_empty(line, "utc")))
    alert.utc = utc->time;
  if (!line.at("wifi_channel").is_null()) alert.wifi_channel = line["wifi_channel"].get<int>();
  if (!line.at("mac").is_null()) alert.mac = parse_stored_address(line["mac"]);
  line.at("differences").get_to(alert.differences);
  for (const auto& item : line.at("deviations").items())
    alert.deviations.emplace_back(item.key(), item.value().get<float>());
  for (const Json& address : line.value("addresses", Json::array()))
    alert.addresses.push_back(parse_stored_address(address));
  if (const std::string ssid = get_text_or_empty(line, "ssid"); !ssid.empty())
    alert.ssid = parse_ssid(ssid);
  return alert;
}

MonitorEvent parse_stored_event(const std::string& line) {
  const Json fields = Json::parse(line);
  if (fields.at("event") != "alert") return {MonitorEventType::kDrift, line, fields.at("message")};
  return {MonitorEventType::kAlert, line, fields.at("message"), parse_alert(fields)};
}

}  // namespace rfprint
