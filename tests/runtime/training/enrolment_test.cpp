// Command-line tests of rosters and `enroll`.
#include "tests/support/program.hpp"

namespace rfprint::test {
namespace {

using testing::HasSubstr;

class Enroll : public CommandLineTest {
 protected:
  void SetUp() override {
    expect_success(
        "s='rfprint simulate --placement ml --locations 1' && $s -o train --devices 3 --frames 60 "
        "&& "
        "$s -o more --devices 5 --frames 20 --first-location 1 && $s -o test --devices 5 --frames "
        "30 --first-location 2");
  }
  nlohmann::json run_json(const std::string& command) const {
    return expect_success(command).parse_json_lines().at(0);
  }
  std::set<std::string> get_trusted_names(const std::string& model) const {
    std::set<std::string> names;
    for (const nlohmann::json& line :
         expect_success("rfprint identify " + model + " test").parse_json_lines()) {
      if (line["event"] == "frame" && line["trusted"]) names.insert(line["device"]);
    }
    return names;
  }
};

TEST_F(Enroll, AddsRenamesAndRemovesDevices) {
  write_file(directory_ / "mine.csv",
             "name,address\nrouter,02:00:00:01:00:01\nphone,02:00:00:01:00:05\n");
  EXPECT_THAT(expect_success("rfprint train train -o model --devices mine.csv").standard_error,
              testing::AllOf(HasSubstr("learned router at 02:00:00:01:00:01, trusted"),
                             HasSubstr("learned 02:00:00:01:00:02, not trusted"),
                             HasSubstr("phone is on the roster, but has no")));
  EXPECT_EQ(run_json("rfprint eval model test --json")["unknown_device"], 60);
  EXPECT_EQ(get_trusted_names("model"), std::set<std::string>{"router"});

  EXPECT_THAT(expect_success("rfprint enroll model more -o five").standard_error,
              HasSubstr("added 2 devices from 40 packets"));
  const nlohmann::json scores = run_json("rfprint eval five test --json");
  EXPECT_EQ(scores["count"], 150);
  EXPECT_GT(scores["accuracy"], 0.95);
  EXPECT_EQ(get_trusted_names("five"), (std::set<std::string>{"phone", "router"}));

  expect_success(
      "rfprint enroll five --overwrite -o five --rename router=attic --rename 02-00-00-01-00-02=tv "
      "--remove "
      "phone");
  EXPECT_EQ(run_json("rfprint info five --json")["devices"],
            (nlohmann::json{"02:00:00:01:00:03", "02:00:00:01:00:04", "attic", "tv"}));
  EXPECT_EQ(run_json("rfprint eval five test --json")["count"], 120);
  EXPECT_EQ(get_trusted_names("five"), std::set<std::string>{"attic"});
  write_file(directory_ / "mine.csv", "name,address\ntv\nlamp,02:00:00:01:00:03\n");
  expect_success("rfprint enroll five --overwrite -o five --devices mine.csv");
  EXPECT_EQ(get_trusted_names("five"), (std::set<std::string>{"lamp", "tv"}));

  expect_success("rfprint train train -o whole --validation-share 0");
  expect_failure("rfprint enroll whole train -o out", 1, "no new device");
  expect_failure("rfprint enroll model -o out --remove toaster", 1, "no device 'toaster'");
  expect_failure("rfprint enroll model -o out", 2, "nothing to do");
  expect_success(
      "rfprint train train -o knn --recipe psd-knn && rfprint enroll knn --overwrite -o knn "
      "--rename "
      "02:00:00:01:00:01=zed");
  EXPECT_GT(run_json("rfprint eval knn train --json")["confusion"][2][2], 50);
  EXPECT_EQ(run_json("rfprint identify knn test")["verdict"], "inconclusive");
  expect_failure("rfprint enroll knn more -o out", 1, "only robust");
}

TEST_F(Enroll, NewRosterReplacesAddressesAndRenamesDevices) {
  const auto apply_roster = [&](const std::string& text) {
    write_file(directory_ / "mine.csv", text);
    expect_success("rfprint enroll model --overwrite -o model --devices mine.csv");
    std::map<std::string, std::string> trusted_names;
    for (const nlohmann::json& line :
         expect_success("rfprint identify model test").parse_json_lines()) {
      if (line["event"] == "frame" && line["trusted"]) trusted_names[line["mac"]] = line["device"];
    }
    return trusted_names;
  };
  using testing::ElementsAre;
  using testing::Pair;
  const std::string first = "02:00:00:01:00:01";
  const std::string second = "02:00:00:01:00:02";
  expect_success("rfprint train train -o model");
  EXPECT_THAT(apply_roster("a," + first + "\nb," + second),
              ElementsAre(Pair(first, "a"), Pair(second, "b")));
  EXPECT_THAT(apply_roster("b," + first + "\na," + second),
              ElementsAre(Pair(first, "b"), Pair(second, "a")));
  EXPECT_THAT(apply_roster("b,02:00:00:01:00:aa\nwork," + second),
              ElementsAre(Pair(second, "work")));
}

TEST_F(Enroll, RosterErrorOrOverwriteFailsBeforeTraining) {
  write_file(directory_ / "roster.csv", "a,02:00:00:01:00:01\nb,02:00:00:01:00\n");
  expect_failure("rfprint train train -o model --devices roster.csv", 1,
                 "row 2: '02:00:00:01:00' is not an address");
  expect_failure("rfprint train train -o roster.csv --devices roster.csv", 1, "also an input");
}

}  // namespace
}  // namespace rfprint::test
