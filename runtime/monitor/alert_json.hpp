// The JSON lines of the monitor's events.
#pragma once

#include "io/utc.hpp"
#include "rfprint/monitor.hpp"
#include "runtime/data/json.hpp"

namespace rfprint {

/// Returns the fields that every event starts with.
Json make_event_json(std::string_view name, const std::string& source, double seconds,
                     const std::optional<UtcTime>& utc);

/// Returns a sentence that describes `alert`.
std::string format_alert_message(const Alert& alert);

MonitorEvent make_alert_event(Alert alert);

/// Returns the alert of an "alert" line. Throws Error or Json::exception if the line is not one.
Alert parse_alert(const Json& line);

/// Returns the event of a stored "alert" or "drift" line. Throws like parse_alert().
MonitorEvent parse_stored_event(const std::string& line);

}  // namespace rfprint
