#include <fmt/format.h>
#include "dsp/simulator/scenario.hpp"
#include "io/sigmf_writer.hpp"
#include "rfprint/inputs.hpp"
#include "rfprint/simulator.hpp"
#include "runtime/input/simulation.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"

namespace rfprint::cli {
namespace {

/// Returns the help heading of the simulator option `name`.
std::string_view get_scenario_group(std::string_view name) {
  constexpr std::array<OptionGroup, 4> kGroups{{
      {"Transmitters",
       " devices impostors two_antenna_devices chains switching_fraction wideband_fraction "
       "warm_up_fraction rotating_devices day "},
      {"Traffic",
       " phy frame_lengths body_bytes mbps short_preamble ht_fraction wide_frame_fraction "
       "duplicate_fraction collision_fraction frame_rate wifi_channel first_channel_gain "},
      {"Propagation", " placement tgn no_line_of_sight snr snr_spread chain_spread "},
      {"Receiver", " receiver rate carrier headroom agc_fraction saturation "},
  }};
  return find_option_group(kGroups, name, "Scenario");
}

class SimulateCommand final : public Command {
 public:
  SimulateCommand()
      : Command("simulate", "Write SigMF captures of simulated devices, one per location",
                {"rfprint simulate -o train --preset office --locations 2",
                 "rfprint simulate -o test --preset office --first-location 2 --impostors 2"}) {
    begin_group("Output");
    add_option("-o,--output", &output_directory_, "Directory for the captures")
        .set_required()
        .set_value_name("DIRECTORY");
    overwrite_.add_option(*this);
    // The choices are added first, so that every other option overrides --preset.
    for (const ScenarioChoice& choice : get_scenario_choices()) {
      const auto apply_choice = [this, &choice](const std::string& value) {
        choice.apply(scenario_, value);
      };
      add_scenario_option(choice.name, apply_choice, choice.help).set_choices(choice.values);
    }
    add_scenario_option("seed", &scenario_.seed,
                        "Random seed of the devices, the receivers and the locations");
    add_scenario_option("locations", &location_count_, "Number of receiver locations")
        .set_range(1, 100'000);
    add_scenario_option(
        "first_location", &first_location_,
        "Index of the first location; skip the training set's to get unseen locations")
        .set_range(0, 1e9);
    add_scenario_option("frames", &frames_per_device_, "Frames per device at each location")
        .set_range(1, 1e7);
    add_scenario_option("tgn", &tgn_model_, "TGn channel model")
        .set_choices({"A", "B", "C", "D", "E", "F"});
    add_scenario_option("no_line_of_sight", &is_non_line_of_sight_,
                        "Use Rayleigh fading on every path");
    add_scenario_option("day", &scenario_.day,
                        "Index of the day; hardware impairments drift between days");
    add_scenario_option("receiver", &scenario_.receiver,
                        "Index of the receiver; each has its own impairments");
    add_scenario_option("short_preamble", &scenario_.short_preamble,
                        "Use the 802.11b short preamble, whose default rate is 2 Mb/s");
    add_scenario_option("mbps", &scenario_.rate_mbps,
                        "Data rate in Mb/s; 0 mixes all eight OFDM rates, and means 1 in 802.11b")
        .set_choices({"0", "1", "2", "5.5", "6", "9", "11", "12", "18", "24", "36", "48", "54"});
    add_scenario_option("wifi_channel", &wifi_channels_,
                        "Wi-Fi channels with simultaneous traffic, such as 1,6,11, which the "
                        "devices use in turn; they set the defaults of --carrier and --rate")
        .set_value_name("LIST");
    for_each_scenario_option(scenario_, [&](const char* option_name, auto& member, double min,
                                            double max, const char* help) {
      add_scenario_option(option_name, &member, help).set_range(min, max);
    });
    hide_options({"--backend"});
  }

  void run(const ComputeOptions& compute) override {
    run_usage_check([&] {
      if (is_given("--wifi-channel")) {
        const WifiChannels channels = WifiChannels::parse(wifi_channels_);
        if (channels.is_all || channels.band_ghz != 0) {
          throw Error(fmt::format(
              "`wifi_channel={}` is invalid here; expected numbers, whose band `carrier` selects",
              wifi_channels_));
        }
        set_scenario_channels(scenario_, channels.numbers, is_given("--carrier"),
                              is_given("--rate"));
      }
      check_scenario_options(given_options, scenario_);
    });
    // The simulator runs on the CPU, but --backend cuda without a GPU is an error for consistency.
    if (compute.backend_name == "cuda") compute.make_backend(0);
    scenario_.tgn_model = tgn_model_[0];
    scenario_.line_of_sight = !is_non_line_of_sight_;
    for (int location = first_location_; location < first_location_ + location_count_; ++location) {
      for (const Path& path :
           get_sigmf_paths(get_capture_stem(scenario_, location, output_directory_)))
        overwrite_.check_replaceable(path);
    }
    create_directories(Path(output_directory_));
    for (int i = 0; i < location_count_; ++i) {
      show_progress(static_cast<double>(i) / location_count_, "simulating");
      // A copy of the policy locks one capture at a time, since there may be thousands.
      OverwritePolicy policy = overwrite_;
      for (const Path& path :
           get_sigmf_paths(get_capture_stem(scenario_, first_location_ + i, output_directory_)))
        policy.lock_output(path);
      simulate_locations(scenario_, first_location_ + i, 1, frames_per_device_, output_directory_);
    }
    log_message(fmt::format("wrote {} simulated captures of {} devices to {}", location_count_,
                            scenario_.devices, output_directory_));
  }

 private:
  Option& add_scenario_option(std::string_view option_name, Option::Target target,
                              std::string_view help) {
    begin_group(get_scenario_group(option_name));
    return add_option(make_flag(option_name), std::move(target), help);
  }

  Scenario scenario_;
  OverwritePolicy overwrite_;
  std::string output_directory_;
  int location_count_ = 4;
  int first_location_ = 0;
  int frames_per_device_ = 100;
  std::string wifi_channels_;
  std::string tgn_model_ = "C";
  bool is_non_line_of_sight_ = false;
};

}  // namespace

std::unique_ptr<Command> make_simulate_command() { return std::make_unique<SimulateCommand>(); }

}  // namespace rfprint::cli
