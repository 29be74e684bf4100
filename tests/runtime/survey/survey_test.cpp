// Clustering of unlabelled frames into radios.
#include "rfprint/survey.hpp"

#include "io/file.hpp"
#include "rfprint/model.hpp"
#include "runtime/input/simulation.hpp"
#include "runtime/survey/frame_sample.hpp"
#include "tests/support/program.hpp"

namespace rfprint::test {
namespace {

using testing::HasSubstr;

/// Returns the adjusted Rand index of two labellings, given as (true label, cluster) pairs.
double compute_adjusted_rand_index(const std::vector<std::pair<std::string, std::string>>& labels) {
  const auto count_pairs = [&](auto get_key) {
    std::map<decltype(get_key(labels[0])), double> sizes;
    double pair_count = 0;
    for (const auto& label : labels) pair_count += sizes[get_key(label)]++;
    return pair_count;
  };
  const double joint = count_pairs([](const auto& label) { return label; });
  const double first = count_pairs([](const auto& label) { return label.first; });
  const double second = count_pairs([](const auto& label) { return label.second; });
  const double expected = first * second / count_pairs([](const auto&) { return 0; });
  return (joint - expected) / ((first + second) / 2 - expected);
}

PacketList simulate_office(int device_count, int rotating_count, int frames_per_device) {
  Scenario scenario = make_office_scenario();
  scenario.devices = device_count;
  scenario.rotating_devices = rotating_count;
  PacketList list;
  receive_location(*make_cpu_backend(), scenario, 0, frames_per_device, list);
  return list;
}

SurveyResult survey_packets(const PacketList& list) {
  Surveyor surveyor;
  list.feed(surveyor);
  return surveyor.find_radios(*make_cpu_backend());
}

/// Returns the adjusted Rand index of the packets that are in a radio.
double score_survey(const PacketList& list, const SurveyResult& result) {
  std::vector<std::pair<std::string, std::string>> labels;
  for (const SurveyedRadio& radio : result.radios) {
    for (const int64_t index : radio.packet_indices)
      labels.emplace_back(list.packets[index].device, radio.name);
  }
  return compute_adjusted_rand_index(labels);
}

Packet make_packet(int address_number) {
  Packet packet;
  packet.frame.mac = {
      2, 0, 0, 0, static_cast<uint8_t>(address_number >> 8), static_cast<uint8_t>(address_number)};
  return packet;
}

TEST(Survey, LinksRotatingAddressesInSimulatedOffice) {
  const PacketList list = simulate_office(30, 5, 40);
  const SurveyResult result = survey_packets(list);
  const double rand_index = score_survey(list, result);
  RecordProperty("adjusted_rand_index", std::to_string(rand_index));
  EXPECT_GE(rand_index, 0.95);
  EXPECT_EQ(
      std::ranges::count_if(result.radios,
                            [](const SurveyedRadio& radio) { return radio.addresses.size() > 1; }),
      5);
}

TEST(Survey, ClustersRealWisigRowsWithoutAddresses) {
  NEEDS_PUBLIC_DATA();
  PacketList list;
  read_packets(std::vector{get_public_data_directory() / "wisig/days.npz"},
               {.columns = {.conditions = {"day=1", "receiver=1"}}}, *make_cpu_backend(), list);
  const SurveyResult result = survey_packets(list);
  EXPECT_GE(score_survey(list, result), 0.4);  // Chance is 0.
}

TEST(FrameSample, KeepsEvenlySpacedFramesAndCountsAll) {
  FrameSample sample;
  sample.begin_recording({.source = "", .channel = "", .receiver = "", .rate_hz = 20e6});
  for (int i = 0; i < 1000; ++i) sample.add_packet(make_packet(1));
  EXPECT_EQ(sample.get_groups().begin()->second.traffic.frame_count, 1000);
  const std::vector<const SampledPacket*> packets = sample.get_packets();
  ASSERT_EQ(packets.size(), 125);
  for (size_t i = 0; i < packets.size(); ++i) EXPECT_EQ(packets[i]->index, 8 * i);
}

TEST(FrameSample, RejectsTooManyAddresses) {
  FrameSample sample;
  sample.begin_recording({.source = "", .channel = "", .receiver = "", .rate_hz = 20e6});
  constexpr int kLimit = Surveyor::kMaxAddressCount;
  for (int i = 0; i < 5 * kLimit; ++i) sample.add_packet(make_packet(i % kLimit));
  EXPECT_LE(sample.get_packets().size(), 32'768);
  EXPECT_THAT([&] { sample.add_packet(make_packet(kLimit)); }, throws_error_with("more than 8192"));
}

using SurveyCommand = CommandLineTest;

TEST_F(SurveyCommand, DraftRosterKeepsHostileSsidsAsText) {
  const std::set<std::string> ssids{"=1+1", " a,\"b\"\n", "\x1b[2J\xff"};
  SurveyResult result;
  result.radios.push_back(
      {.name = "radio-01", .addresses = {*make_packet(1).frame.mac}, .traffic = {.ssids = ssids}});
  const std::string csv = format_draft_roster(result);
  EXPECT_THAT(csv, testing::Not(testing::AnyOf(HasSubstr("\"="), HasSubstr("\x1b"))));
  write_file(directory_ / "roster.csv", csv);
  const Roster roster = Roster::read(directory_ / "roster.csv");
  EXPECT_EQ(roster.devices().at("radio-01").ssids, ssids);
  EXPECT_FALSE(roster.trusts("radio-01"));
}

TEST_F(SurveyCommand, DraftRosterTrainsAndTrustsNothing) {
  expect_success(
      "rfprint simulate -o site --devices 3 --rotating-devices 1 --frames 30 --locations 1");
  const nlohmann::json radios =
      expect_success("rfprint survey site -o roster.csv --json").parse_json_lines().at(0)["radios"];
  ASSERT_EQ(radios.size(), 3);
  for (const nlohmann::json& radio : radios) {
    EXPECT_EQ(radio["frames"], 30);
    EXPECT_EQ(radio["role"], "station");
    EXPECT_EQ(radio["wifi_channels"], nlohmann::json::array({6}));
    EXPECT_EQ(radio["chains"], 1);
    EXPECT_EQ(radio["addresses"].size(), radio["randomized"] ? 3 : 1);
    EXPECT_GT(radio["verified_fraction"], 0.5);
  }
  expect_success("rfprint train site --devices roster.csv -o model");
  const std::string lines = expect_success("rfprint identify model site").standard_output;
  EXPECT_THAT(lines, HasSubstr("radio-03"));
  EXPECT_THAT(lines, testing::Not(HasSubstr("\"trusted\":true")));
}

TEST_F(SurveyCommand, FindsBothRealOpenOfdmRadios) {
  NEEDS_PUBLIC_DATA();
  const nlohmann::json radios =
      expect_success(
          "rfprint survey --json --format ci16_le --rate 20e6 $RFPRINT_TEST_DATA/openofdm/*ed")
          .parse_json_lines()
          .at(0)["radios"];
  ASSERT_EQ(radios.size(), 2);
  EXPECT_EQ(radios[0]["addresses"], nlohmann::json::array({"e8:de:27:90:6e:42"}));
  EXPECT_EQ(radios[0]["role"], "access_point");
  EXPECT_EQ(radios[0]["ssids"], nlohmann::json::array({"AP3-5"}));
  EXPECT_EQ(radios[1]["addresses"], nlohmann::json::array({"98:5f:d3:c7:06:27"}));
}

}  // namespace
}  // namespace rfprint::test
