#pragma once

#include "rfprint/survey.hpp"
#include "runtime/data/json.hpp"

namespace rfprint {

/// Returns "access_point", "station", or an empty string if no frame shows the role. An access
/// point may also act as a station.
std::string_view get_role_name(const TrafficSummary& traffic);

/// Returns a CSV roster of the radios that have an address.
std::string format_roster(const SurveyResult& result, bool is_trusted);

/// Returns the output of `rfprint survey --json`.
Json make_survey_json(const SurveyResult& result);

}  // namespace rfprint
