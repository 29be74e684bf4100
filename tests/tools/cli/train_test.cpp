// Settings and checkpoints of `rfprint train`.
#include "tests/tools/support.hpp"

namespace rfprint::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using TrainCommand = CommandLineTest;

TEST_F(TrainCommand, ResumeAfterSignalMatchesUninterruptedRun) {
  expect_success("rfprint simulate -o data --devices 3 --locations 2 --frames 10");
  const std::string train =
      "rfprint train data --recipe tripletdann --augment stored --augment-channels 3 --epochs 40" +
      kSmallNetworkFlags + " -o ";
  expect_success(train + "reference");

  const CommandResult stopped =
      run_shell(make_signal_command(train + "interrupted", "INT", "interrupted.checkpoint", 0));
  EXPECT_EQ(stopped.exit_status, 1);
  EXPECT_THAT(stopped.standard_error, HasSubstr("--resume"));
  EXPECT_EQ(run_shell("ls -A | grep interrupted").standard_output, "interrupted.checkpoint\n");
  expect_failure(train + "interrupted --resume --margin 2", 1, "margin is 1");
  expect_failure(train + "interrupted --resume --channel all", 1, "other packets or labels");

  for (const int delay_ms : {0, 13, 29, 47, 71})
    run_shell(make_signal_command(train + "interrupted --resume", "KILL", "interrupted.checkpoint",
                                  delay_ms));
  expect_success(train + "interrupted --resume");
  EXPECT_TRUE(read_text(directory_ / "interrupted") == read_text(directory_ / "reference"));
  EXPECT_FALSE(exists(directory_ / "interrupted.checkpoint"));
}

TEST_F(TrainCommand, FlagsOverrideConfigFileForEachNetworkRecipe) {
  expect_success("rfprint simulate -o data --devices 2 --locations 1 --frames 10");
  write_file(directory_ / "config.json",
             "\xEF\xBB\xBF{\r\n\"epochs\": 2, \"weight_decay\": 0.5, \"augment\": \"fresh\"\r\n}");
  const std::string train =
      "rfprint train data --overwrite -o model --weight-decay 3 --config config.json --widths 4,4 "
      "--hidden 16 --latent 8 --batch 16 --recipe ";
  for (const std::string recipe : {"cvcnn", "dann", "tripletcnn", "tripletdann", "cis-cnn2d"}) {
    expect_success(train + recipe);
    const nlohmann::json settings =
        expect_success("rfprint info model --json").parse_json_lines().at(0)["settings"];
    EXPECT_EQ(settings["recipe"], recipe);
    EXPECT_EQ(settings["epochs"], 2);
    EXPECT_EQ(settings["weight_decay"], 3);
    EXPECT_EQ(settings["learning_rate"], 0.001);
    EXPECT_EQ(expect_success("rfprint identify model data").parse_json_lines().size(), 20U);
  }
  const std::string train_one_epoch =
      "rfprint train data --overwrite -o model --recipe tripletdann --epochs 1" +
      kSmallNetworkFlags;
  EXPECT_THAT(expect_success(train_one_epoch + " --augment none").standard_error,
              HasSubstr("--augment stored"));
  EXPECT_THAT(expect_success(train_one_epoch + " --augment stored").standard_error,
              Not(HasSubstr("another location")));
  write_file(directory_ / "config.json", R"({"epoch": 2})");
  expect_failure(train_one_epoch + " --config config.json", 2, "unknown setting 'epoch'");
  write_file(directory_ / "config.json", R"({"epochs": 2.5})");
  expect_failure(train_one_epoch + " --config config.json", 2, "epochs is 2.5");
}

}  // namespace
}  // namespace rfprint::test
