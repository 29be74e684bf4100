#include "tools/report/site_tables.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/data/ssid_text.hpp"
#include "runtime/survey/survey_output.hpp"
#include "tools/report/alert_report.hpp"

namespace rfprint::report {

Table make_survey_table(const SurveyResult& survey) {
  const auto format_number = [](std::optional<float> value, float scale, const char* unit) {
    return value ? fmt::format("{:.0f}{}", *value * scale, unit) : "-";
  };
  Table table{
      "Radios found by the survey",
      "Frames are grouped by address and fingerprint, without labels. 'Verified' is the share of a "
      "radio's later frames that a model of its earlier frames verifies.",
      {"Radio", "Addresses", "Role", "Channels", "Chains", "SNR", "Frames", "Verified", "SSIDs"}};
  for (const SurveyedRadio& radio : survey.radios) {
    std::string addresses = radio.addresses.empty() ? "-" : to_string(radio.addresses[0]);
    if (radio.addresses.size() > 1) addresses += fmt::format(" +{}", radio.addresses.size() - 1);
    std::vector<std::string> ssids(radio.traffic.ssids.size());
    std::ranges::transform(radio.traffic.ssids, ssids.begin(), format_ssid);
    table.rows.push_back(
        {radio.name, addresses, std::string(get_role_name(radio.traffic)),
         fmt::to_string(fmt::join(radio.traffic.wifi_channels, ",")),
         format_number(radio.chain_count, 1, ""), format_number(radio.snr_db, 1, " dB"),
         std::to_string(radio.traffic.frame_count),
         format_number(radio.verified_fraction, 100, "%"), fmt::to_string(fmt::join(ssids, ", "))});
  }
  return table;
}

void add_alerts(Backend& backend, const Model& model, std::span<const MonitorEvent> events,
                const std::string& caption, Report& report) {
  Table table{
      "Alerts", caption, {"Alert", "Kind", "Severity", "Message", "Evidence that differed"}};
  std::optional<Report> comparison;
  for (const MonitorEvent& event : events) {
    const Alert& alert = event.alert.value();
    table.rows.push_back({alert.id, std::string(kAlertKindNames[static_cast<size_t>(alert.kind)]),
                          std::string(kAlertSeverityNames[static_cast<size_t>(alert.severity)]),
                          event.message, fmt::to_string(fmt::join(alert.differences, ", "))});
    if (!comparison && alert.kind == AlertKind::kImpersonation && !alert.evidence_directory.empty())
      comparison = make_alert_report(backend, model, alert.evidence_directory);
  }
  if (comparison) {
    table.caption += " The first impersonation: " + comparison->summary;
    report.tables.insert(report.tables.begin(), comparison->tables.begin(),
                         comparison->tables.end());
    report.figures.insert(report.figures.begin(), comparison->figures.begin(),
                          comparison->figures.end());
  }
  report.tables.insert(report.tables.begin(), std::move(table));
}

}  // namespace rfprint::report
