#include "dsp/simulator/scenario.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "dsp/wifi/channels.hpp"
#include "dsp/wifi/dsss.hpp"
#include "rfprint/error.hpp"

namespace rfprint {
namespace {

void validate_scenario_channels(const Scenario& scenario) {
  const std::vector<double> offsets_hz = get_scenario_offsets_hz(scenario);
  if (std::ssize(offsets_hz) > scenario.devices) {
    throw Error(fmt::format("`wifi_channel` has {} channels; expected at most the device count, {}",
                            offsets_hz.size(), scenario.devices));
  }
  for (size_t i = 0; i < offsets_hz.size(); ++i) {
    if (std::abs(offsets_hz[i]) <= get_max_covered_offset_hz(scenario.rate_hz)) continue;
    throw Error(fmt::format(
        "`wifi_channel={}` is {:g} MHz from `carrier`; expected at most {:g} MHz at this `rate`",
        scenario.wifi_channels[i], std::abs(offsets_hz[i]) / 1e6,
        get_max_covered_offset_hz(scenario.rate_hz) / 1e6));
  }
}

}  // namespace

void set_scenario_channels(Scenario& scenario, const std::vector<int>& numbers, bool has_carrier,
                           bool has_rate) {
  scenario.wifi_channels = numbers;
  if (numbers.empty()) return;
  for (const int band_ghz : kWifiBands) {
    const auto get_frequency_hz = [&](int number) {
      return get_wifi_channel_hz(number, band_ghz).value_or(0);
    };
    const auto [lowest, highest] = std::ranges::minmax(numbers, {}, get_frequency_hz);
    if (has_carrier || get_frequency_hz(lowest) == 0) continue;
    scenario.carrier_hz = (get_frequency_hz(lowest) + get_frequency_hz(highest)) / 2;
    break;
  }
  if (has_rate) return;
  constexpr double kFlatFraction = 0.42;  // Of the rate, on each side, in the receiver's filter.
  for (const double offset_hz : get_scenario_offsets_hz(scenario)) {
    const double min_rate_hz = (std::abs(offset_hz) + kOccupiedHalfWidthHz) / kFlatFraction;
    scenario.rate_hz = std::max(scenario.rate_hz, 20e6 * std::ceil(min_rate_hz / 20e6));
  }
}

std::vector<double> get_scenario_offsets_hz(const Scenario& scenario) {
  const int band_ghz = scenario.carrier_hz < 4e9 ? 2 : scenario.carrier_hz < 5910e6 ? 5 : 6;
  std::vector<double> offsets_hz;
  offsets_hz.reserve(scenario.wifi_channels.size());
  for (const int number : scenario.wifi_channels) {
    const std::optional<double> frequency_hz = get_wifi_channel_hz(number, band_ghz);
    if (!frequency_hz) {
      throw Error(fmt::format("`wifi_channel={}` is not a channel in the band of {:g} MHz", number,
                              scenario.carrier_hz / 1e6));
    }
    offsets_hz.push_back(*frequency_hz - scenario.carrier_hz);
  }
  return offsets_hz;
}

Scenario make_office_scenario() {
  return {.placement = Placement::kMultiLocation,
          .tgn_model = 'C',
          .frame_lengths = FrameLengths::kOffice,
          .chain_count = 0,
          .chain_spread_db = 2,
          .switching_fraction = 0.2F,
          .snr_spread_db = 4,
          .ht_fraction = 0.25F,
          .wideband_fraction = 0.5F,
          .agc_fraction = 0.05F,
          .saturation_db = 14,
          .warm_up_fraction = 0.2F,
          .collision_fraction = 0.02F};
}

void ScenarioChoice::apply(Scenario& scenario, std::string_view value) const {
  const auto match = std::ranges::find(values, value);
  if (match == values.end()) {
    throw Error(
        fmt::format("invalid {} '{}'; expected one of: {}", name, value, fmt::join(values, ", ")));
  }
  assign(scenario, static_cast<int>(match - values.begin()));
}

const std::vector<ScenarioChoice>& get_scenario_choices() {
  static const std::vector<ScenarioChoice> choices{
      {"preset",
       {"office"},
       "A set of defaults, which the other options override",
       [](Scenario& scenario, int /*value_index*/) { scenario = make_office_scenario(); }},
      {"placement",
       {"sl", "ml"},
       "sl (default): transmitters share one position; ml: each has its own",
       [](Scenario& scenario, int value_index) {
         scenario.placement = static_cast<Placement>(value_index);
       }},
      {"phy",
       {"ofdm", "dsss", "mixed"},
       "ofdm (default): OFDM data frames; dsss: 802.11b beacons; mixed: alternating",
       [](Scenario& scenario, int value_index) {
         scenario.traffic = static_cast<Traffic>(value_index);
       }},
      {"frame_lengths",
       {"short", "office"},
       "OFDM frame lengths; short (default): 36 to 99 bytes; office: 28 to 1,536",
       [](Scenario& scenario, int value_index) {
         scenario.frame_lengths = static_cast<FrameLengths>(value_index);
       }}};
  return choices;
}

void validate_scenario(const Scenario& scenario) {
  for_each_scenario_option(
      scenario, [](const char* name, auto value, double min, double max, auto) {
        if (!(value >= min && value <= max))
          throw Error(fmt::format("{} is {}; expected {} to {}", name, value, min, max));
      });
  validate_scenario_channels(scenario);
  if (scenario.frames_per_second != 0 && scenario.frames_per_second < 10) {
    throw Error(
        fmt::format("`frame_rate` is {}; expected 0, or at least 10", scenario.frames_per_second));
  }
  if (scenario.two_antenna_devices > scenario.devices) {
    throw Error(fmt::format("two_antenna_devices is {}; expected at most the device count, {}",
                            scenario.two_antenna_devices, scenario.devices));
  }
  if (scenario.rotating_devices > scenario.devices) {
    throw Error(fmt::format("`rotating_devices` is {}; expected at most the device count, {}",
                            scenario.rotating_devices, scenario.devices));
  }
  if (2 * scenario.impostors > scenario.devices) {
    throw Error(fmt::format("impostors is {}; expected at most half of the device count, {}",
                            scenario.impostors, scenario.devices));
  }
  const bool is_ofdm_rate =
      std::ranges::count(ofdm::get_legacy_rates(), scenario.rate_mbps, &ofdm::Rate::mbps) > 0;
  if (scenario.rate_mbps != 0 && !(is_ofdm_rate && scenario.traffic != Traffic::kDsss) &&
      !(dsss::is_rate(scenario.rate_mbps) && scenario.traffic != Traffic::kOfdm)) {
    throw Error(
        fmt::format("`mbps` is {}; expected 6, 9, 12, 18, 24, 36, 48 or 54 in OFDM, or 1, 2, 5.5 "
                    "or 11 in DSSS",
                    scenario.rate_mbps));
  }
  if (scenario.traffic != Traffic::kOfdm && scenario.carrier_hz > dsss::kMaxCarrierHz) {
    throw Error(
        fmt::format("`carrier` is {:g} Hz; expected at most {:g}, because `phy` includes 802.11b",
                    scenario.carrier_hz, dsss::kMaxCarrierHz));
  }
  if (scenario.short_preamble && scenario.rate_mbps == 1)
    throw Error("`mbps` is 1, but `short_preamble` requires 2, 5.5 or 11");
}

}  // namespace rfprint
