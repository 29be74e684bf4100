// Tests of `rfprint study --hold-out`.
#include "tests/tools/support.hpp"

namespace rfprint::test {
namespace {

using testing::HasSubstr;

class HoldOutStudy : public CommandLineTest {
 protected:
  /// Each device is a tone. Devices 0 and 1 exchange tones at receiver "c", and only that receiver
  /// hears device 3.
  void write_tones() const {
    run_python(R"(
rng = np.random.default_rng(1)
receiver = np.repeat(["a", "a2", "b", "c"], 24)
device = np.where(receiver == "c", np.arange(96) % 4, np.arange(96) % 3)
tone = np.where((receiver == "c") & (device < 2), 1 - device, device)
iq = np.exp(2j * np.pi * (0.1 * tone[:, None] * np.arange(128) + rng.random((96, 1))))
iq += 0.1 * rng.standard_normal(iq.shape)
np.savez("tones", iq=iq.astype("complex64"), device=device, receiver=receiver, day=np.ones(96, int))
)");
  }
};

TEST_F(HoldOutStudy, ScoresOnlyTheHeldOutPacketsOfTrainedDevices) {
  write_tones();
  const std::string study =
      "rfprint study --hold-out receiver tones.npz --recipes psd-knn --neighbours 15 -o out";
  const std::string table = expect_success(study).standard_output;
  EXPECT_THAT(table, testing::ContainsRegex("psd-knn +100.0% +100.0% +100.0% +33.3% +83.3%"));
  const CommandResult resumed = expect_success(study);
  EXPECT_EQ(resumed.standard_output, table);
  EXPECT_THAT(resumed.standard_error, testing::Not(HasSubstr("run 1 of")));
  expect_failure(study + " --where receiver!=b", 1, "differs in data");
}

TEST_F(HoldOutStudy, RunsEveryRecipeByDefault) {
  write_tones();
  const std::string table =
      expect_success("rfprint study --hold-out receiver tones.npz --where receiver=a,b --epochs 1")
          .standard_output;
  EXPECT_EQ(std::ranges::count(table, '%'), 9 * 3);
}

TEST_F(HoldOutStudy, RejectsColumnsThatGiveNoFolds) {
  write_tones();
  expect_failure("rfprint study --hold-out day tones.npz", 1, "has 1 distinct values");
  expect_failure("rfprint study --hold-out site tones.npz", 1, "receiver");
  expect_failure("rfprint study --hold-out device tones.npz", 1, "nothing can be scored");
  expect_failure("rfprint study tones.npz", 2, "--hold-out");
  expect_failure("rfprint study --hold-out day tones.npz --folds 3", 2, "--folds has no effect");
}

}  // namespace
}  // namespace rfprint::test
