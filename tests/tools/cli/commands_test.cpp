// End-to-end tests of the subcommands, and of their error handling.
#include "tests/tools/support.hpp"

namespace rfprint::test {
namespace {

using testing::HasSubstr;

constexpr const char* kTinyNetworkFlags =
    " --widths 4,4 --taps 3 --hidden 16 --latent 8 --batch 16 ";

TEST_F(CommandLineTest, TripletDannIdentifiesDevicesAtUnseenLocations) {
  expect_success(
      "rfprint simulate -o train --devices 3 --locations 60 --frames 5 && "
      "rfprint simulate -o test --devices 3 --locations 6 --frames 20 --first-location 60 --rate "
      "25e6");
  expect_success(
      "rfprint detect train -o set && rfprint train set -o model --recipe tripletdann --epochs 12 "
      "--batch 32");

  const CommandResult result = expect_success("rfprint eval model test --json");
  const nlohmann::json score = result.parse_json_lines().at(0);
  EXPECT_GT(score["accuracy"], 0.9);
  EXPECT_EQ(score["count"], 360);
  EXPECT_EQ(score["per_channel"].size(), 6U);
  EXPECT_EQ(score["confusion"].size(), 3U);
  EXPECT_EQ(score["trained_on"], 0);
  EXPECT_THAT(expect_success("rfprint eval model train").standard_error,
              HasSubstr("trained on 720 of these 900"));

  double correct_count = 0;
  for (const nlohmann::json& line :
       expect_success("rfprint identify model test").parse_json_lines()) {
    correct_count += line["device"] == line["label"] ? 1 : 0;
    EXPECT_TRUE(line["confidence"] > 0.33 && line["confidence"] <= 1);
  }
  EXPECT_DOUBLE_EQ(correct_count / 360, score["accuracy"]);

  const auto info =
      expect_success("rfprint info --json model set test/sl-location-060").parse_json_lines();
  EXPECT_EQ(info.at(0)["recipe"], "tripletdann");
  EXPECT_EQ(info.at(1)["packets"], 900);
  EXPECT_EQ(info.at(2)["sample_rate_hz"], 25e6);
}

TEST_F(CommandLineTest, DetectOutputMatchesForFileAndPipe) {
  expect_success("rfprint simulate -o . --locations 1 --frames 2");
  auto file_lines = expect_success("rfprint detect sl-location-000.sigmf-meta").parse_json_lines();
  ASSERT_EQ(file_lines.size(), 30U);
  for (const char* field : {"event", "source", "time", "sample", "phy", "rate_mbps", "length",
                            "fcs_ok", "mac", "cfo_hz", "snr_db"}) {
    EXPECT_TRUE(file_lines[0].contains(field)) << field;
  }
  EXPECT_NEAR(file_lines[9]["time"], file_lines[9]["sample"].get<double>() / 20e6, 1e-9);
  for (nlohmann::json& line : file_lines) line["source"] = "-";
  EXPECT_EQ(
      expect_success(
          "cat *-data | rfprint detect - --format ci16_le --rate 20e6 --wifi-channel 6 --chunk 333")
          .parse_json_lines(),
      file_lines);
}

// This checks the data path and not accuracy, since most of these frames are in the training set.
TEST_F(CommandLineTest, IdentifiesRealAccessPoint) {
  NEEDS_PUBLIC_DATA();
  const std::string real_inputs = " --format ci16_le --rate 20e6 \"$RFPRINT_TEST_DATA\"/openofdm/";
  expect_success("rfprint simulate -o simulated --devices 3 --locations 2 --frames 30");
  expect_success("rfprint train simulated -o model" + real_inputs);
  int frame_count = 0;
  int identified_count = 0;
  for (const nlohmann::json& line :
       expect_success("rfprint identify model" + real_inputs).parse_json_lines()) {
    if (line["mac"] != "e8:de:27:90:6e:42") continue;
    ++frame_count;
    identified_count += line["device"] == line["mac"] ? 1 : 0;
  }
  EXPECT_GT(frame_count, 200);
  EXPECT_GE(identified_count, frame_count * 0.98);
}

TEST_F(CommandLineTest, CudaBackendIdentifyMatchesCpu) {
  if (!exists(get_build_directory() / "librfprint_emulator.so"))
    GTEST_SKIP() << "built without the CUDA toolkit";
  const std::string emulator_command =
      "RFPRINT_CUDA_PLUGIN=\"$BUILD\"/librfprint_emulator.so rfprint --backend cuda ";
  expect_success("rfprint simulate -o data --devices 2 --locations 2 --frames 10");
  for (const std::string& recipe :
       {std::string("robust"),
        std::string("tripletdann --epochs 2 --warmup-epochs 1") + kTinyNetworkFlags}) {
    expect_success((emulator_command + "train data --overwrite -o model --augment none --recipe ")
                       .append(recipe));
    const auto gpu_lines =
        expect_success(emulator_command + "identify model data").parse_json_lines();
    const auto cpu_lines =
        expect_success("rfprint --backend cpu identify model data").parse_json_lines();
    ASSERT_EQ(gpu_lines.size(), 40U);
    ASSERT_EQ(cpu_lines.size(), 40U);
    for (size_t i = 0; i < gpu_lines.size(); ++i) {
      for (const char* field : {"sample", "mac", "device", "verdict"})
        EXPECT_EQ(gpu_lines[i][field], cpu_lines[i][field]);
      for (const char* field : {"confidence", "novelty"})
        EXPECT_NEAR(gpu_lines[i][field], cpu_lines[i][field], 5e-3);
    }
  }
}

TEST_F(CommandLineTest, InvalidInputFailsWithoutPartialOutput) {
  expect_success(
      "rfprint simulate -o one --devices 1 --locations 1 --frames 5 && cp one/*-data raw.dat && : "
      ">empty.dat && "
      "rfprint detect one -o set && head -c 20000 set >cut.set");
  std::vector<Complex> samples = BurstCapture({}, 200).samples;
  samples.back().im = NAN;
  write_file(directory_ / "nan.dat", view_as_text(samples));

  for (const std::string command : {"rfprint detect -o out ", "rfprint train -o out "}) {
    expect_failure(command + "absent.sigmf-meta", 1, "absent.sigmf-meta: no such file");
    expect_failure(command + "empty.dat --format ci16_le --rate 20e6", 1,
                   "empty.dat: the file is empty");
    expect_failure(command + "cut.set", 1, "truncated");
    expect_failure(command + "nan.dat --format cf32_le --rate 20e6", 1, "is NaN");
    expect_failure(command + "raw.dat --format ci16_le", 1, "--rate");
    expect_failure(command + "raw.dat --format ci16_le --rate 20", 1, "sample rate is 20");
  }
  expect_failure("rfprint train one -o out --recipe cvcnn", 1, "only one device");
  expect_failure("rfprint detect one -o one/*-data", 1, "also an input");
  expect_failure("rfprint detect one -o out >/dev/full", 1, "No space left");
  expect_failure("ulimit -f 40; rfprint detect one -o out", 1, "out: cannot write");
  expect_failure("rfprint identify set one", 1, "expected a model");
  expect_failure("RFPRINT_CUDA_PLUGIN=absent.so rfprint detect one --backend cuda", 1,
                 "no CUDA plug-in");
}

TEST_F(CommandLineTest, SigintInterruptsBlockedReadWithoutPartialOutput) {
  expect_success("mkfifo pipe");
  expect_failure(
      "exec 3<>pipe; " + make_signal_command("rfprint detect pipe --format ci8 --rate 20e6 -o set",
                                             "INT", ".set.*", 50),
      1, "nterrupted");
}

TEST_F(CommandLineTest, UsageErrorExitsWithStatusTwo) {
  expect_failure("rfprint", 2, "subcommand");
  expect_failure("rfprint train x", 2, "--output");
  expect_failure("rfprint train x -o m --recipe magic", 2, "unknown recipe 'magic'");
  expect_failure("rfprint train x -o m --epochs 0", 2, "epochs");
  expect_failure("rfprint train x -o m --learning-rate nan", 2, "learning_rate");
  expect_failure("rfprint detect x --rate nan", 2, "--rate");
  expect_failure("rfprint bench --backend abacus", 2, "--backend");
}

TEST_F(CommandLineTest, SelftestPassesOnCpu) {
  EXPECT_THAT(expect_success("rfprint selftest --backend cpu").standard_output,
              HasSubstr("match their float64 references"));
}

TEST_F(CommandLineTest, BenchReportsRequestedBatchSizes) {
  const nlohmann::json bench =
      expect_success("rfprint bench --json --seconds 0 --batches 1,3 --training-batch 4")
          .parse_json_lines()
          .at(0);
  EXPECT_EQ(bench["inference"][1]["batch"], 3);
  EXPECT_GT(bench["training"]["us_per_packet"], 0);
}

TEST_F(CommandLineTest, DemoDetectsSpoofingAndWritesReport) {
  EXPECT_THAT(expect_success("rfprint demo").standard_output,
              testing::AllOf(HasSubstr("unseen simulated locations"), HasSubstr("AUROC"),
                             HasSubstr("the address of radio-"),
                             testing::ContainsRegex("frames, [0-9] were trusted")));
  EXPECT_THAT(read_text(directory_ / "rfprint-demo/report.html"),
              testing::AllOf(HasSubstr("Confusion matrix"), HasSubstr("Radios found by the survey"),
                             HasSubstr("impersonation"), HasSubstr("unknown_transmitter"),
                             HasSubstr("LO leakage")));
}

}  // namespace
}  // namespace rfprint::test
