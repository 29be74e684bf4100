#include "runtime/survey/survey_output.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "io/utc.hpp"
#include "runtime/data/ssid_text.hpp"

namespace rfprint {
namespace {

/// Returns whether a radio that is not an access point has several locally administered addresses.
/// An access point has a fixed one for each of its networks.
bool has_randomized_addresses(const SurveyedRadio& radio) {
  constexpr uint8_t kLocalBit = 2;
  const auto is_local = [](const MacAddress& address) { return (address[0] & kLocalBit) != 0; };
  return !radio.traffic.is_access_point && std::ranges::count_if(radio.addresses, is_local) > 1;
}

Json round_optional(std::optional<float> value, int decimals) {
  return value ? Json(round_to_decimals(*value, decimals)) : Json();
}

Json format_optional_utc(const FrameTime& time) {
  return time.utc ? Json(format_utc(*time.utc)) : Json();
}

Json make_radio_json(const SurveyedRadio& radio) {
  const TrafficSummary& traffic = radio.traffic;
  Json addresses = Json::array();
  for (const MacAddress& address : radio.addresses) addresses.push_back(to_string(address));
  Json ssids = Json::array();
  for (const std::string& ssid : traffic.ssids) ssids.push_back(format_ssid(ssid));
  const std::string_view role = get_role_name(traffic);
  return {{"name", radio.name},
          {"addresses", std::move(addresses)},
          {"randomized", has_randomized_addresses(radio)},
          {"role", role.empty() ? Json() : Json(role)},
          {"ssids", std::move(ssids)},
          {"wifi_channels", traffic.wifi_channels},
          {"chains", radio.chain_count ? Json(*radio.chain_count) : Json()},
          {"snr_db", round_optional(radio.snr_db, 1)},
          {"power_dbfs", round_optional(radio.power_dbfs, 1)},
          {"frames", traffic.frame_count},
          {"first_time", round_to_decimals(traffic.first_time.seconds, 6)},
          {"last_time", round_to_decimals(traffic.last_time.seconds, 6)},
          {"first_utc", format_optional_utc(traffic.first_time)},
          {"last_utc", format_optional_utc(traffic.last_time)},
          {"verified_fraction", round_optional(radio.verified_fraction, 3)}};
}

}  // namespace

std::string_view get_role_name(const TrafficSummary& traffic) {
  return traffic.is_access_point ? "access_point" : traffic.is_station ? "station" : "";
}

Json make_survey_json(const SurveyResult& result) {
  Json radios = Json::array();
  int64_t assigned_count = 0;
  for (const SurveyedRadio& radio : result.radios) {
    radios.push_back(make_radio_json(radio));
    assigned_count += radio.traffic.frame_count;
  }
  return {{"frames", result.frame_count},
          {"unassigned_frames", std::max<int64_t>(result.frame_count - assigned_count, 0)},
          {"radios", std::move(radios)}};
}

std::string format_roster(const SurveyResult& result, bool is_trusted) {
  std::ostringstream csv;
  csv << "name,trusted,any_address,address,ssid,notes\n";
  for (const SurveyedRadio& radio : result.radios) {
    if (radio.addresses.empty()) continue;
    const std::vector<std::string> ssids(radio.traffic.ssids.begin(), radio.traffic.ssids.end());
    for (size_t row = 0; row < std::max(radio.addresses.size(), ssids.size()); ++row) {
      // Only a radio's first row has its flags, so that one edit changes them.
      csv << radio.name << ',';
      for (const bool flag : {is_trusted, has_randomized_addresses(radio)})
        csv << (row > 0 ? "" : flag ? "yes" : "no") << ',';
      if (row < radio.addresses.size()) csv << to_string(radio.addresses[row]);
      csv << ',';
      if (row < ssids.size()) csv << std::quoted(format_ssid_cell(ssids[row]), '"', '"');
      csv << ',' << (row == 0 ? get_role_name(radio.traffic) : "") << '\n';
    }
  }
  return csv.str();
}

std::string format_draft_roster(const SurveyResult& result) { return format_roster(result, false); }

}  // namespace rfprint
