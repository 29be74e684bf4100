// Report sections for a survey and for alerts.
#pragma once

#include "rfprint/monitor.hpp"
#include "rfprint/survey.hpp"
#include "tools/report/report.hpp"

namespace rfprint::report {

/// Returns one row of text cells for each radio. The SSIDs are in the last column.
Table make_survey_table(const SurveyResult& survey);

/// Inserts at the start of `report` a table of the alerts in `events`, and the comparison of the
/// first impersonation alert's evidence.
void add_alerts(Backend& backend, const Model& model, std::span<const MonitorEvent> events,
                const std::string& caption, Report& report);

}  // namespace rfprint::report
