#include "tests/support/program.hpp"

namespace rfprint::test {
namespace {

class EmulatorFaults : public CommandLineTest {
 protected:
  void expect_fault_detected(const std::string& build_suffix, const std::string& fault,
                             const std::string& expected_report) const {
    const CommandResult result =
        run_shell("setarch -R rfprint_emulator" + build_suffix + "_faults " + fault);
    EXPECT_NE(result.exit_status, 0) << fault;
    EXPECT_THAT(result.standard_error, testing::HasSubstr(expected_report)) << fault;
  }
};

TEST_F(EmulatorFaults, AcceptsCorrectKernel) {
  for (const std::string build_suffix : {"", "_asan", "_tsan"}) {
    EXPECT_EQ(expect_success("setarch -R rfprint_emulator" + build_suffix + "_faults none")
                  .standard_error,
              "correct result\n");
  }
}

TEST_F(EmulatorFaults, DetectsOutOfBoundsAndMisalignedAccesses) {
  expect_fault_detected("_asan", "overrun", "heap-buffer-overflow");
  expect_fault_detected("_asan", "shared-overrun", "heap-buffer-overflow");
  expect_fault_detected("_asan", "misaligned", "misaligned address");
}

TEST_F(EmulatorFaults, DetectsMissingSynchronization) {
  expect_fault_detected("_tsan", "missing-barrier", "data race");
  for (const char* fault : {"missing-barrier", "missing-wait", "missing-synchronize"})
    expect_fault_detected("", fault, "incorrect result");
}

TEST_F(EmulatorFaults, DetectsMissingWaitInDependentLaunch) {
  expect_fault_detected("", "missing-dependency-wait", "before wait_for_previous_kernel()");
}

TEST_F(EmulatorFaults, RejectsInvalidCudaApiUsage) {
  expect_fault_detected("", "host-pointer", "its GPU cannot access");
  expect_fault_detected("", "other-gpu-pointer", "its GPU cannot access");
  expect_fault_detected("", "other-gpu-stream", "invalid resource handle");
  expect_fault_detected("", "too-much-shared", "invalid configuration");
  expect_fault_detected("", "allocation-in-capture", "capturing");
}

using EmulatorCounters = CommandLineTest;

TEST_F(EmulatorCounters, InferenceIsThreeDependentLaunchesWithoutBankConflicts) {
  const CommandResult result = expect_success(
      "RFPRINT_EMULATOR_COUNTS=1 RFPRINT_CUDA_PLUGIN=\"$BUILD/librfprint_emulator.so\" "
      "rfprint bench --backend cuda --recipe tripletdann --only inference --batches 1 --seconds 0");
  EXPECT_THAT(
      result.standard_error,
      testing::ContainsRegex(
          "\n3 launches, 3 dependent, .* [1-9][0-9]* matrices loaded, 0 bank conflicts;[^\n]*\n$"));
}

}  // namespace
}  // namespace rfprint::test
