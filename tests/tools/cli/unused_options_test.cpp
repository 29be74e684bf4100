// An option that would have no effect is a usage error, and is accepted where it has one.
#include "tests/support/program.hpp"

namespace rfprint::test {
namespace {

class UnusedOptions : public CommandLineTest {
 protected:
  /// Writes the capture `data`, and the packet set `set`.
  void write_inputs() const {
    expect_success(
        "rfprint simulate -o data --devices 2 --locations 1 --frames 10 && rfprint detect data -o "
        "set");
  }

  /// Expects `command` to be rejected with each of `options`, each of which is a flag and a value.
  void expect_rejected(const std::string& command,
                       std::initializer_list<std::string_view> options) const {
    for (const std::string_view option : options) {
      expect_failure(std::string("rfprint ").append(command).append(" ").append(option), 2,
                     std::string(option.substr(0, option.find(' '))).append(" has no effect"));
    }
  }
};

TEST_F(UnusedOptions, InputOptionsRequireAnInputOfTheirKind) {
  write_inputs();
  expect_rejected("detect data",
                  {"--lo-offset 1e6", "--gain 10", "--antenna RX2", "--subdev A:0", "--ring-mib 8",
                   "--deadline-us 50", "--layout NL2", "--variable iq", "--label-variable y",
                   "--rows wifi", "--channel hall"});
  expect_rejected("detect data --slice 256", {"--false-alarm-rate 0.01"});
  expect_rejected("detect set", {"--format ci16_le", "--rate 20e6", "--slice 256", "--swap-iq",
                                 "--sigmf-channel 0", "--wifi-channel 6", "--freq 2437e6"});
  // One input that uses the option is sufficient.
  expect_success("rfprint detect set data --rate 20e6 --chunk 4096");
  expect_success("rfprint detect data --realtime --ring-mib 8 --deadline-us 500");
  expect_success("cat data/*-data | rfprint detect - --format ci16_le --rate 20e6 --freq 2437e6");
  expect_rejected("info data", {"--gain 10", "--realtime", "--swap-iq"});
}

TEST_F(UnusedOptions, FeatureOptionsRequireAKindThatUsesThem) {
  write_inputs();
  expect_success("rfprint train set -o model");
  expect_rejected("features set -o rows.npy --kind stft",
                  {"--bins 32", "--window hann", "--decibels"});
  expect_rejected("features set -o rows.npy", {"--integration radial"});
  expect_rejected("features set -o rows.npy --kind bispectrum", {"--psd-method welch"});
  expect_rejected("features set -o rows.npy --model model",
                  {"--cfo keep", "--bins 32", "--decibels"});
  expect_success(
      "rfprint features set -o rows.npy --bins 32 --window boxcar --decibels --cfo remove");
}

TEST_F(UnusedOptions, SimulatorOptionsRequireTheTrafficThatUsesThem) {
  const std::string simulate = "simulate -o data --devices 1 --locations 1 --frames 1";
  expect_rejected(simulate, {"--short-preamble", "--wide-frame-fraction 1",
                             "--duplicate-fraction 1", "--chain-spread 3"});
  expect_rejected(simulate + " --phy dsss", {"--ht-fraction 1", "--frame-lengths office"});
  expect_success(
      "rfprint " + simulate +
      " --preset office --phy mixed --short-preamble --wide-frame-fraction 1 --chain-spread 3");
}

TEST_F(UnusedOptions, DemoBenchAndStudyRejectOptionsOfOtherModes) {
  expect_rejected("demo", {"--epochs 3"});
  expect_rejected("bench --only receiver",
                  {"--batches 1", "--training-batch 8", "--deadline-us 50", "--recipe robust"});
  expect_rejected("bench --recipe psd-knn", {"--training-batch 8"});
  expect_rejected("study", {"--format ci16_le", "--neighbours 3"});
  expect_rejected("study --sl captures", {"--devices 3", "--packets 10"});
  expect_rejected("study --paper 100-devices", {"--folds 2", "--margin 2"});
}

TEST_F(UnusedOptions, ComputeOptionsAreReportedButAccepted) {
  write_inputs();
  EXPECT_THAT(expect_success("rfprint --threads 1 info set --backend cpu").standard_error,
              testing::AllOf(testing::HasSubstr("--threads has no effect"),
                             testing::HasSubstr("--backend has no effect")));
}

}  // namespace
}  // namespace rfprint::test
