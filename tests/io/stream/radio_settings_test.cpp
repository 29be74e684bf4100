// Tests the settings that reach a radio, as the fake radio behind the real libuhd records them.
#include <fmt/format.h>

#include <map>
#include <sstream>

#include "tests/io/stream/fake_radio_command.hpp"
#include "tests/support/program.hpp"

namespace rfprint::test {
namespace {

class RadioSettingsTest : public CommandLineTest {
 protected:
  using State = std::map<std::string, std::string>;

  void SetUp() override {
    if (!exists(get_build_directory() / "librfprint_fake_radio.so"))
      GTEST_SKIP() << "built without UHD";
    expect_success("head -c 40000 /dev/zero >capture.dat");
    command_prefix_ = get_fake_radio_prefix(run_shell("unshare -rn true").exit_status == 0);
  }

  std::string make_record_command(const std::string& device_args, const std::string& flags) const {
    return fmt::format(
        "{}record usrp:type=rffake,file=capture.dat,{} --freq 2437e6 --duration 1e-4 "
        "--ring-mib 1 -o recorded --overwrite {}",
        command_prefix_, device_args, flags);
  }

  /// Records from the fake radio, and returns its settings at the start of the stream.
  State record_state(const std::string& device_args, const std::string& flags = "") const {
    expect_success(make_record_command(device_args + ",state=state", flags));
    State state;
    std::istringstream lines(read_text(directory_ / "state"));
    for (std::string name, value; lines >> name >> value;) state[name] = value;
    return state;
  }

  static auto has_settings(const State& expected) {
    return testing::IsSupersetOf(std::vector(expected.begin(), expected.end()));
  }

  std::string command_prefix_;
};

TEST_F(RadioSettingsTest, MasterClockCoversSampleRateAndLoOffset) {
  for (const char* model : {"model=b210", "model=e320"}) {
    SCOPED_TRACE(model);
    EXPECT_THAT(record_state(model),
                has_settings({{"master_clock_mhz", "20"}, {"rate_msps", "20"}}));
    EXPECT_THAT(
        record_state(model, "--lo-offset -10e6"),
        has_settings({{"master_clock_mhz", "40"}, {"rate_msps", "20"}, {"lo_mhz", "2427"}}));
    EXPECT_THAT(record_state(model, "--rate 5e6"),
                has_settings({{"master_clock_mhz", "40"}, {"rate_msps", "5"}}));
  }
  EXPECT_THAT(record_state("model=b210,master_clock_rate=60e6", "--lo-offset 15e6"),
              has_settings({{"master_clock_mhz", "60"}, {"rate_msps", "20"}}));
  EXPECT_THAT(record_state("model=n210", "--rate 25e6"),
              has_settings({{"master_clock_mhz", "100"}, {"rate_msps", "25"}}));
}

TEST_F(RadioSettingsTest, RejectsLoOffsetThatWouldAlias) {
  expect_failure(make_record_command("model=b210", "--lo-offset 12e6"), 1,
                 "--lo-offset is 12 MHz, which would alias; expected at most 10 MHz");
  expect_failure(make_record_command("model=b210,master_clock_rate=20e6", "--lo-offset 2e6"), 1,
                 "expected at most 0 MHz");
}

TEST_F(RadioSettingsTest, WarnsIfAnalogFilterAttenuatesSignal) {
  const auto get_log = [&](const char* device_args, const char* flags) {
    return expect_success(make_record_command(device_args, flags)).standard_error;
  };
  EXPECT_THAT(get_log("model=n210", "--rate 25e6 --lo-offset 15e6"),
              testing::HasSubstr("bandwidth of 40 MHz attenuates"));
  EXPECT_THAT(get_log("model=b210", "--bandwidth 10e6"),
              testing::HasSubstr("bandwidth of 10 MHz attenuates"));
  EXPECT_THAT(get_log("model=n210", "--rate 25e6 --lo-offset 10e6"),
              testing::Not(testing::HasSubstr("attenuates")));
}

TEST_F(RadioSettingsTest, CalibratesOnceAfterTuningAndDisablesTracking) {
  for (const char* model : {"model=b210", "model=e320"}) {
    EXPECT_THAT(
        record_state(model, "--radio-channel 1"),
        has_settings({{"dc_tracking", "0"}, {"iq_tracking", "0"}, {"calibration_mhz", "2437"}}));
  }
}

TEST_F(RadioSettingsTest, AppliesSettingsToSelectedFrontEnd) {
  for (const std::string selection : {"--radio-channel 1", "--subdev A:1"}) {
    EXPECT_THAT(
        record_state(
            "model=b210",
            selection + " --gain 51 --antenna TX/RX --bandwidth 18e6 --clock-source external"),
        has_settings({{"front_end", "1"},
                      {"rate_msps", "20"},
                      {"lo_mhz", "2437"},
                      {"gain_db", "51"},
                      {"antenna", "TX/RX"},
                      {"bandwidth_mhz", "18"},
                      {"clock_source", "external"}}));
  }
  expect_failure(make_record_command("model=b210", "--subdev A:1 --radio-channel 1"), 1,
                 "--radio-channel is 1; expected less than 1");
}

TEST_F(RadioSettingsTest, RejectsUnknownOrUnlockedClockSource) {
  EXPECT_THAT(record_state("model=b210", "--clock-source internal"),
              has_settings({{"clock_source", "internal"}}));
  expect_failure(make_record_command("model=b210", "--clock-source gpsdo"), 1,
                 "no clock source gpsdo");
  expect_failure(make_record_command("model=b210,reference=0", "--clock-source external"), 1,
                 "did not lock to --clock-source external");
}

TEST_F(RadioSettingsTest, RecordRejectsRateCoercedBelowOfdmRate) {
  expect_failure(make_record_command("clock=32e6", ""), 1, "16 MS/s, but OFDM requires 20 MS/s");
}

TEST_F(RadioSettingsTest, MissingRadioMessageNamesMissingImages) {
  expect_success("mkdir no_images images && touch images/usrp_b200_fw.hex");
  const std::string command = command_prefix_ + "detect usrp:type=rffake --freq 2437e6";
  expect_failure("UHD_IMAGES_DIR=no_images " + command, 1, "run uhd_images_downloader");
  EXPECT_THAT(run_shell("UHD_IMAGES_DIR=images " + command).standard_error,
              testing::AllOf(testing::HasSubstr("udev rules"),
                             testing::Not(testing::HasSubstr("uhd_images_downloader"))));
}

TEST_F(RadioSettingsTest, ChannelListSelectsFrequencyAndRate) {
  expect_success(
      "rfprint simulate -o . --wifi-channel 1,5 --rate 50e6 --devices 2 --frames 2 "
      "--locations 1 --frame-rate 2000 --mbps 12");
  const std::string command = fmt::format(
      "{}detect usrp:type=rffake,file=sl-location-000.sigmf-data --duration {} ", command_prefix_,
      static_cast<double>(file_size(directory_ / "sl-location-000.sigmf-data")) / 200e6);
  const CommandResult result = expect_success(command + "--ring-mib 8 --wifi-channel 1,5");
  EXPECT_THAT(result.standard_error, testing::HasSubstr("2422 MHz, 50 MS/s"));
  std::vector<int> wifi_channels;
  for (const nlohmann::json& line : result.parse_json_lines())
    wifi_channels.push_back(line.value("wifi_channel", 0));
  EXPECT_THAT(wifi_channels, testing::UnorderedElementsAre(1, 1, 5, 5));
  expect_failure(command + "--wifi-channel 1,5 --rate 20e6", 2, "covers only 2412 to 2432 MHz");
}

}  // namespace
}  // namespace rfprint::test
