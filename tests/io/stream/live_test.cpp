// Tests the program on streams: pipes, real-time replays, and a fake radio behind the real libuhd.
#include <fmt/format.h>

#include "tests/io/stream/fake_radio_command.hpp"
#include "tests/support/program.hpp"

namespace rfprint::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;

/// Removes the fields that depend on the kind of input.
std::vector<json> strip_source_fields(std::vector<json> lines) {
  for (json& line : lines) {
    line.erase("source");
    line.erase("utc");
    line.erase("wifi_channel");
  }
  return lines;
}

std::vector<json> filter_events(std::string_view event, std::vector<json> lines) {
  std::erase_if(lines, [&](const json& line) { return line["event"] != event; });
  return lines;
}

class LiveStreamTest : public CommandLineTest {
 protected:
  void SetUp() override {
    expect_success(
        "rfprint simulate -o . --devices 3 --locations 1 --frames 60 && "
        "rfprint train . -o model && mv *-data capture.dat && rm *-meta");
    expected_lines_ = strip_source_fields(
        expect_success(std::string("rfprint identify model capture.dat") + kRawFlags)
            .parse_json_lines());
    sample_count_ = static_cast<int64_t>(file_size(directory_ / "capture.dat") / 4);
  }

  /// Checks that each frame in `lines` matches the frame that the file has at the same time.
  void expect_times_match_file(const std::vector<json>& lines) const {
    for (const json& line : filter_events("frame", lines)) {
      const auto expected_line = std::ranges::find(
          expected_lines_, line["time"], [](const json& candidate) { return candidate["time"]; });
      ASSERT_NE(expected_line, expected_lines_.end()) << line;
      if (line["fcs_ok"]) {
        EXPECT_EQ(line["mac"], (*expected_line)["mac"]);
      }
      EXPECT_NE(line["verdict"], "mismatch");
    }
  }

  static constexpr const char* kRawFlags = " --format ci16_le --rate 20e6 ";
  std::vector<json> expected_lines_;
  int64_t sample_count_ = 0;
};

class RadioStreamTest : public LiveStreamTest {
 protected:
  void SetUp() override {
    if (!exists(get_build_directory() / "librfprint_fake_radio.so"))
      GTEST_SKIP() << "built without UHD";
    LiveStreamTest::SetUp();
    command_prefix_ = get_fake_radio_prefix(run_shell("unshare -rn true").exit_status == 0);
  }

  /// Returns a command that reads from the fake radio. `end_flags` defaults to the duration of the
  /// capture.
  std::string make_radio_command(const std::string& command, const std::string& device_args = "",
                                 const std::optional<std::string>& end_flags = {}) const {
    return fmt::format("{}{} usrp:type=rffake,file=capture.dat{} --wifi-channel 6 --ring-mib 8 {} ",
                       command_prefix_, command, device_args,
                       end_flags.value_or(fmt::format("--duration {}",
                                                      static_cast<double>(sample_count_) / 20e6)));
  }

  std::string command_prefix_;
};

TEST_F(LiveStreamTest, PipeAndReplayOutputMatchesFile) {
  ASSERT_EQ(expected_lines_.size(), 180U);
  run_python("(np.fromfile('capture.dat', '<i2') / 32768).astype('<f4').tofile('floats.dat')");
  for (const std::string command :
       {"cat capture.dat | rfprint identify model - --format ci16_le",
        "dd if=floats.dat bs=1001 2>/dev/null | rfprint identify model - --format cf32_le",
        "cat capture.dat | rfprint identify model - --realtime --format ci16_le",
        "rfprint identify model capture.dat --realtime --deadline-us 70 --format ci16_le"}) {
    const CommandResult result = expect_success(command + " --rate 20e6");
    EXPECT_EQ(strip_source_fields(result.parse_json_lines()), expected_lines_) << command;
    EXPECT_THAT(
        result.standard_error,
        HasSubstr(fmt::format("{0} samples received, {0} processed, 0 lost", sample_count_)));
  }
}

TEST_F(LiveStreamTest, RecordWarnsOfPartialSampleAtEndOfPipe) {
  const CommandResult result = expect_success(
      std::string("head -c 4003 capture.dat | rfprint record - -o partial") + kRawFlags);
  EXPECT_THAT(result.standard_error, HasSubstr("3 bytes"));
  EXPECT_EQ(file_size(directory_ / "partial.sigmf-data"), 4000U);
}

TEST_F(LiveStreamTest, WritesOutputBeforePipeCloses) {
  // The writer keeps the pipe open until the first line has been written.
  expect_success(
      std::string("(head -c 80000 capture.dat; until [ -s lines ]; do sleep 0.01; done) | "
                  "timeout 60 rfprint identify model - >lines") +
      kRawFlags);
}

TEST_F(LiveStreamTest, ShowsTableOnTerminal) {
  const CommandResult result = run_python(R"(
import pty
pty.spawn("rfprint identify model capture.dat --realtime --format ci16_le --rate 20e6".split()))");
  EXPECT_THAT(result.standard_output,
              testing::AllOf(HasSubstr("02:00:00:01:00:03"), HasSubstr("SNR dB"), HasSubstr("ring"),
                             HasSubstr("latency p99"), testing::Not(HasSubstr("\"event\""))));
}

TEST_F(RadioStreamTest, OutputMatchesFile) {
  const CommandResult result =
      expect_success(make_radio_command("identify model", ",script=timeout@1000/timeout@1000"));
  EXPECT_EQ(strip_source_fields(result.parse_json_lines()), expected_lines_);
  EXPECT_THAT(result.parse_json_lines().at(0)["utc"].get<std::string>(),
              testing::MatchesRegex("20..-..-..T..:..:..\\.......Z"));
  EXPECT_THAT(result.standard_error,
              HasSubstr("Fake 0001 at 2437 MHz, 20 MS/s, gain 38 dB, antenna RX2"));
}

TEST_F(RadioStreamTest, ReportsEachGapAndPreservesFrameTimes) {
  const CommandResult result = expect_success(make_radio_command(
      "identify model",
      ",script=overflow@20000+5000/sequence@50000+363/skip@70000+1/bad@90000+2040/late@110000+99/"
      "chain@130000+7/alignment@150000+1234/overflow@170000/backwards@190000/forwards@210000"));
  json gaps;
  for (const json& gap : filter_events("gap", result.parse_json_lines())) {
    gaps.push_back({gap["cause"], gap["sample"], gap["samples"]});
    EXPECT_NEAR(gap["time"], gap["sample"].get<double>() / 20e6, 1e-9);
  }
  EXPECT_EQ(gaps, json::parse(R"([["overflow", 20000, 5000], ["lost packets", 50000, 363],
      ["lost packets", 70000, 1], ["bad packet", 90000, 2040], ["restart", 110000, 99],
      ["restart", 130000, 7], ["restart", 150000, 1234], ["overflow", 170000, 0],
      ["clock", 190000, null], ["clock", 210000, null]])"));
  expect_times_match_file(result.parse_json_lines());
  EXPECT_GE(filter_events("frame", result.parse_json_lines()).size(), 168U);
  EXPECT_THAT(result.standard_error,
              HasSubstr(fmt::format("{} processed, 8744 lost in 10 gaps", sample_count_ - 8744)));
}

TEST_F(RadioStreamTest, DoesNotDecodeAcrossGap) {
  // One zero-length gap inside a payload, and one gap that ends just before a preamble.
  const int64_t first_frame_sample = expected_lines_[10]["sample"];
  const int64_t second_frame_sample = expected_lines_[20]["sample"];
  const auto lines = filter_events(
      "frame", expect_success(make_radio_command(
                                  "identify model",
                                  fmt::format(",script=overflow@{}/overflow@{}+99",
                                              first_frame_sample + 430, second_frame_sample - 100)))
                   .parse_json_lines());
  ASSERT_EQ(lines.size(), expected_lines_.size());
  EXPECT_EQ(lines[10]["fcs_ok"], false);
  EXPECT_EQ(lines[20]["verdict"], "inconclusive");
  EXPECT_EQ(lines[20]["reason"], "after a gap");
}

TEST_F(RadioStreamTest, LocatesLossInsideBlockWhenSequenceNumberWraps) {
  // Two losses of 16 packets of 363 samples inside one 50 ms block. Each ends just before a frame,
  // because a frame whose preamble is partly lost has no exact time.
  constexpr int64_t kLostCount = int64_t{16} * 363;
  const int64_t first_gap = expected_lines_[20]["sample"].get<int64_t>() - 100 - kLostCount;
  const int64_t second_gap = expected_lines_[40]["sample"].get<int64_t>() - 100 - kLostCount;
  const CommandResult result = expect_success(
      make_radio_command("identify model", fmt::format(",script=skip@{0}+{2}/skip@{1}+{2}",
                                                       first_gap, second_gap, kLostCount)) +
      "--deadline-us 50000");
  json gaps;
  for (const json& gap : filter_events("gap", result.parse_json_lines()))
    gaps.push_back({gap["cause"], gap["sample"], gap["samples"]});
  EXPECT_EQ(gaps, json::array({{"lost packets", first_gap, kLostCount},
                               {"lost packets", second_gap, kLostCount}}));
  expect_times_match_file(result.parse_json_lines());
}

TEST_F(LiveStreamTest, IngestThreadOfLiveStreamUsesRealTimeScheduling) {
  if (run_shell("chrt --rr 1 true").exit_status != 0) GTEST_SKIP() << "no rtprio permission";
  // The writer lists the threads' policies once the first line has been written, then closes the
  // pipe.
  expect_success(std::string("(head -c 80000 capture.dat; until [ -s lines ]; do sleep 0.01; done; "
                             "for task in /proc/$(cat pid)/task/*; do echo $(cat $task/comm) "
                             "$(chrt -p ${task##*/}); done >threads) | "
                             "sh -c 'echo $$ >pid; exec rfprint detect - --realtime --ring-mib 8") +
                 kRawFlags + "' >lines");
  EXPECT_THAT(expect_success("grep SCHED_RR threads | cut -d' ' -f1").standard_output,
              "rfprint-ingest\n");
}

TEST_F(RadioStreamTest, GapLengthIsNullWithoutTimestamps) {
  const auto gaps = filter_events(
      "gap", expect_success(make_radio_command("detect", ",timestamps=0,script=overflow@9000"))
                 .parse_json_lines());
  ASSERT_EQ(gaps.size(), 1U);
  EXPECT_EQ(gaps[0]["samples"], nullptr);
}

TEST_F(RadioStreamTest, UsesActualSettingsAfterCoercion) {
  expect_success(
      "rfprint simulate -o . --devices 3 --locations 1 --frames 5 --rate 25e6 && mv *-data "
      "capture.dat");
  const CommandResult result = expect_success(
      make_radio_command("identify model", ",clock=50e6,loops=99", "--duration 0.0005") +
      "--rate 24e6 --gain 90 --lo-offset 12e6 --antenna TX/RX");
  EXPECT_THAT(result.standard_error,
              testing::AllOf(HasSubstr("25 MS/s instead of the requested 24"),
                             HasSubstr("76 dB instead of the requested 90"), HasSubstr("2437 MHz"),
                             HasSubstr("antenna TX/RX")));
  const json line = result.parse_json_lines().at(1);
  EXPECT_EQ(line["fcs_ok"], true);
  EXPECT_NEAR(line["time"], line["sample"].get<double>() / 25e6, 1e-9);
  expect_failure(make_radio_command("identify model", ",clock=32e6"), 1,
                 "16 MS/s, but OFDM requires 20 MS/s; specify a higher --rate");
  expect_failure(make_radio_command("identify model") + "--antenna RX9", 1, "no antenna RX9");
}

TEST_F(RadioStreamTest, FlushesBufferedFramesOnDisconnect) {
  for (const auto& [device_args, expected_message] :
       {std::pair(fmt::format(",script=disconnect@{}", sample_count_), "device disconnected"),
        {"", "has sent no samples for 3 s"}}) {
    const CommandResult result = run_shell(make_radio_command("identify model", device_args, ""));
    EXPECT_EQ(result.exit_status, 1);
    EXPECT_EQ(strip_source_fields(result.parse_json_lines()), expected_lines_);
    EXPECT_THAT(result.standard_error,
                testing::AllOf(HasSubstr(expected_message), HasSubstr("samples received")));
  }
}

TEST_F(RadioStreamTest, SigintDrainsRingAndSucceeds) {
  const CommandResult result =
      expect_success(make_radio_command("identify model", ",paced=1,loops=99999", "") +
                     ">lines & until [ -s lines ]; do sleep 0.01; done; "
                     "kill -INT $! && wait $! && cat lines");
  EXPECT_FALSE(result.parse_json_lines().empty());
  EXPECT_THAT(result.standard_error, HasSubstr("samples received"));
}

TEST_F(RadioStreamTest, DropsBlocksWhileOutputIsBlockedAndRecovers) {
  const CommandResult result =
      expect_success(make_radio_command("detect", ",paced=1,loops=999", "--duration 2") +
                     "| (head -c 1; sleep 1; cat)");
  int64_t lost_count = 0;
  int64_t shed_count = 0;
  for (const json& gap : filter_events("gap", result.parse_json_lines())) {
    lost_count += gap["samples"].get<int64_t>();
    shed_count += gap["cause"] == "shed" ? gap["samples"].get<int64_t>() : 0;
  }
  EXPECT_GT(shed_count, 0);
  EXPECT_THAT(result.standard_error,
              HasSubstr(fmt::format("{} samples received, {} processed, {} lost",
                                    40'000'000 - lost_count + shed_count, 40'000'000 - lost_count,
                                    lost_count)));
  const json last_frame = filter_events("frame", result.parse_json_lines()).back();
  EXPECT_GT(last_frame["time"], 1.1);
  EXPECT_NE(
      std::ranges::find(expected_lines_, json(last_frame["sample"].get<int64_t>() % sample_count_),
                        [](const json& candidate) { return candidate["sample"]; }),
      expected_lines_.end());
}

TEST_F(RadioStreamTest, RecordingPreservesGapsAndVerdicts) {
  std::string script = ",script=backwards@5000";
  for (int sample = 9000; sample < 250'000; sample += 6000)
    script += fmt::format("/overflow@{}+{}", sample, sample / 100);
  expect_success(make_radio_command("record -o recorded", script));
  const auto live_frames = filter_events(
      "frame", expect_success(make_radio_command("identify model", script)).parse_json_lines());
  expect_success("rfprint detect recorded -o set");
  for (const std::string input : {"recorded", "recorded --realtime", "set"}) {
    const auto lines = expect_success("rfprint identify model " + input).parse_json_lines();
    EXPECT_EQ(filter_events("gap", lines).size(), input == "set" ? 0U : 42U);
    const auto frames = filter_events("frame", lines);
    ASSERT_EQ(frames.size(), live_frames.size());
    for (size_t i = 0; i < live_frames.size(); ++i) {
      for (const char* field : {"time", "mac", "verdict", "novelty"})
        EXPECT_EQ(frames[i][field], live_frames[i][field]);
    }
  }
  const json captures = json::parse(read_text(directory_ / "recorded.sigmf-meta"))["captures"];
  EXPECT_EQ(captures[2]["core:sample_start"], 9000);
  EXPECT_EQ(captures[2]["core:global_index"], 9090);
  EXPECT_EQ(captures[2]["core:frequency"], 2437e6);
  expect_failure(make_radio_command("record -o recorded"), 1, "--overwrite");
}

TEST_F(RadioStreamTest, RecordingIsValidAfterSigkillOrFullDisk) {
  const std::string device_args = ",paced=1,loops=999,script=overflow@20000+5000";
  run_shell(
      make_radio_command("record -o killed", device_args, "") +
      "& until [ -n \"$(find . -name killed.sigmf-data -size +400k)\" ]; do sleep 0.01; done; "
      "kill -KILL $!; wait");
  const CommandResult disk_full_result =
      run_shell("prlimit --fsize=400002 " + make_radio_command("record -o full", device_args, ""));
  EXPECT_EQ(disk_full_result.exit_status, 1);
  EXPECT_THAT(disk_full_result.standard_error, HasSubstr("full.sigmf-data: cannot write"));
  EXPECT_EQ(file_size(directory_ / "full.sigmf-data"), 400'000U);
  for (const std::string name : {"killed", "full"}) {
    const auto lines =
        expect_success("rfprint identify --duration 0.005 model " + name).parse_json_lines();
    EXPECT_EQ(filter_events("gap", lines).at(0)["samples"], 5000);
    EXPECT_GT(lines.size(), 30U);
    expect_times_match_file(lines);
  }
}

TEST_F(RadioStreamTest, ReportsMissingRadioFrequencyOrPlugin) {
  expect_failure(command_prefix_ + "identify model usrp:type=rffake --freq 2437e6", 1,
                 "no USRP was found");
  expect_failure(command_prefix_ + "record usrp:type=rffake -o x", 2, "--freq");
  expect_failure(command_prefix_ + "record usrp:type=rffake -o x --wifi-channel 15", 2,
                 "--wifi-channel 15");
  expect_success("cp \"$BUILD\"/rfprint standalone");
  expect_failure("./standalone identify model usrp:type=rffake --freq 2437e6", 1, "libuhd-dev");
}

}  // namespace
}  // namespace rfprint::test
