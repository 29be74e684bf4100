// The named options of a Scenario, which the command line and Python share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dsp/wifi/ofdm.hpp"
#include "rfprint/simulator.hpp"

namespace rfprint {

/// An option whose value is one of a list of strings.
struct ScenarioChoice {
  const char* name;
  std::vector<std::string> values;
  const char* help;
  void (*assign)(Scenario& scenario, int value_index);

  /// Throws Error if `value` is not in `values`.
  void apply(Scenario& scenario, std::string_view value) const;
};

/// Returns the options in the order of application: `preset` is first, and resets every member.
const std::vector<ScenarioChoice>& get_scenario_choices();

/// Sets `scenario.wifi_channels` to `numbers`. Unless `has_carrier`, it centers the capture on
/// them, in the lowest band that has them all. Unless `has_rate`, it selects a rate that covers
/// them.
void set_scenario_channels(Scenario& scenario, const std::vector<int>& numbers, bool has_carrier,
                           bool has_rate);

/// Returns the center of each of `scenario.wifi_channels` minus `scenario.carrier_hz`. Throws Error
/// if the carrier's band lacks one.
std::vector<double> get_scenario_offsets_hz(const Scenario& scenario);

/// Calls `visit(name, member, min, max, help)` for each numeric option that has a range. `name` is
/// the Python argument, and with hyphens the command-line flag.
template <class ScenarioType, class Visitor>
void for_each_scenario_option(ScenarioType& scenario, Visitor visit) {
  visit("devices", scenario.devices, 1, 10'000, "Number of same-model transmitters");
  visit("snr", scenario.snr_db, -100, 100, "SNR in dB, over 20 MHz");
  visit("two_antenna_devices", scenario.two_antenna_devices, 0, 10'000,
        "Number of transmitters with two chains");
  visit("impostors", scenario.impostors, 0, 5000,
        "The last N transmitters copy the MAC addresses and CFOs of the first N");
  visit("rotating_devices", scenario.rotating_devices, 0, 10'000,
        "The first N transmitters switch to a new random MAC address every 10 frames");
  visit("headroom", scenario.headroom_db, -60, 60,
        "ADC clipping level in dB above the rms amplitude");
  visit("rate", scenario.rate_hz, 20e6, 500e6, "Sample rate in Hz");
  visit("carrier", scenario.carrier_hz, 1e8, 7.2e9, "Center frequency of the capture in Hz");
  visit("body_bytes", scenario.body_bytes, 0, ofdm::kMaxPsduBytes - 28,
        "Body length of data frames; 0 draws OFDM lengths and sends 802.11b beacons");
  visit("chains", scenario.chain_count, 0, 3,
        "Transmit chains per transmitter; 0 mixes 1, 2 and 3");
  visit("chain_spread", scenario.chain_spread_db, 0, 20,
        "Standard deviation of each antenna's received power in dB");
  visit("switching_fraction", scenario.switching_fraction, 0, 1,
        "Fraction of transmitters that switch antennas");
  visit("snr_spread", scenario.snr_spread_db, 0, 20,
        "Standard deviation of the SNR over transmitters and locations in dB");
  visit("ht_fraction", scenario.ht_fraction, 0, 1, "Fraction of OFDM frames that are 20 MHz HT");
  visit("wideband_fraction", scenario.wideband_fraction, 0, 1,
        "Fraction of transmitters that support 40 or 80 MHz");
  visit("wide_frame_fraction", scenario.wide_frame_fraction, 0, 1,
        "Fraction of a wideband transmitter's OFDM frames that use 40 or 80 MHz");
  visit("duplicate_fraction", scenario.duplicate_fraction, 0, 1,
        "Fraction of wide frames that are non-HT duplicates; the others are HT40 or VHT80");
  visit("agc_fraction", scenario.agc_fraction, 0, 1,
        "Fraction of frames with a receiver gain step in the L-STF");
  visit("saturation", scenario.saturation_db, 0, 60,
        "Front-end saturation level in dB above the rms amplitude; 0 makes it linear");
  visit("warm_up_fraction", scenario.warm_up_fraction, 0, 1,
        "Fraction of transmitters with warm-up drift in a capture");
  visit("collision_fraction", scenario.collision_fraction, 0, 1,
        "Fraction of frames that another frame overlaps");
  visit("frame_rate", scenario.frames_per_second, 0, 1e5,
        "Mean frames per second on each Wi-Fi channel, from 10; 0 sends them back to back");
  visit("first_channel_gain", scenario.first_channel_gain_db, -60, 60,
        "Power of the first Wi-Fi channel relative to the others in dB");
}

}  // namespace rfprint
