#include "nn/mixed_precision_classifier.hpp"

#include "tests/support/support.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::test {
namespace {

/// These use AMX or AVX-512 BF16 if the processor has it, and else emulate the same rounding.
class Bfloat16Inference : public BackendTest {
 protected:
  static constexpr int kWindowCount = 1500;
  static constexpr int kBatchSize = 48;

  /// Returns random parameters whose logits have a mean of 0 on `windows_`, so that devices
  /// compete.
  std::vector<float> make_balanced_parameters() {
    std::vector<float> parameters = network_.make_initial_parameters(5);
    std::vector<float> logits;
    Classifier(get_backend(), network_, parameters, kBatchSize)
        .classify(windows_, nullptr, &logits);
    float* biases =
        &parameters[network_.device_head.offset + network_.device_head.shape.get_bias_offset()];
    for (size_t i = 0; i < logits.size(); ++i)
      biases[i % network_.architecture.devices] -= logits[i] / kWindowCount;
    return parameters;
  }

  Network network_{{.length = 56, .widths = {16, 24}, .hidden = 32, .latent = 16, .devices = 15}};
  std::vector<Complex> windows_ = make_noise(extent(kWindowCount, network_.architecture.length), 1);
};
ON_BOTH_BACKENDS(Bfloat16Inference);

TEST_P(Bfloat16Inference, OperationsMatchFloat64References) {
  for (const selftest::OpTestCase& test_case : selftest::make_bfloat16_cases()) {
    EXPECT_THAT(selftest::run_case(test_case, get_backend()), testing::IsEmpty()) << test_case.name;
  }
}

TEST_P(Bfloat16Inference, Float32RecheckRestoresEveryDecision) {
  if (get_backend().get_traits().name != "cpu") GTEST_SKIP() << "only the CPU uses the permission";
  const std::vector<float> parameters = make_balanced_parameters();
  const auto exact = Classifier(get_backend(), network_, parameters, kBatchSize).classify(windows_);
  const auto rounded =
      Classifier(get_backend(), network_, parameters, kBatchSize, true).classify(windows_);
  const auto mixed = MixedPrecisionClassifier(get_backend(), network_, parameters, kBatchSize, true)
                         .classify(windows_);
  int changed_count = 0;
  int rounded_count = 0;
  for (int i = 0; i < kWindowCount; ++i) {
    changed_count += rounded[i].label != exact[i].label ? 1 : 0;
    rounded_count += mixed[i].confidence != exact[i].confidence ? 1 : 0;
    ASSERT_EQ(mixed[i].label, exact[i].label) << i;
    ASSERT_NEAR(mixed[i].confidence, exact[i].confidence, 1e-4) << i;
  }
  EXPECT_GT(changed_count, 0) << "bfloat16 alone changes no decision, so nothing is tested";
  EXPECT_GT(rounded_count, kWindowCount * 3 / 4) << "too many windows are computed twice";
}

TEST_P(Bfloat16Inference, ResultsAreIndependentOfBatchSize) {
  if (get_backend().get_traits().name != "cpu") GTEST_SKIP() << "only the CPU is bit-identical";
  const std::vector<float> parameters = make_balanced_parameters();
  const std::span windows = std::span(windows_).first(extent(101, network_.architecture.length));
  for (const bool uses_bfloat16 : {false, true}) {
    const auto classify_windows = [&](int batch_size) {
      return MixedPrecisionClassifier(get_backend(), network_, parameters, batch_size,
                                      uses_bfloat16)
          .classify(windows);
    };
    const std::vector<Prediction> single = classify_windows(1);
    const std::vector<Prediction> batched = classify_windows(37);
    for (size_t i = 0; i < single.size(); ++i) {
      ASSERT_EQ(single[i].label, batched[i].label) << i;
      ASSERT_EQ(single[i].confidence, batched[i].confidence) << i;
    }
  }
}

TEST_P(Bfloat16Inference, LatentVectorsAreFloat32) {
  const std::vector<float> parameters = network_.make_initial_parameters(5);
  const std::span windows = std::span(windows_).first(extent(2, network_.architecture.length));
  std::vector<float> expected;
  std::vector<float> actual;
  Classifier(get_backend(), network_, parameters, 2).classify(windows, &expected);
  MixedPrecisionClassifier(get_backend(), network_, parameters, 2, true).classify(windows, &actual);
  EXPECT_EQ(actual, expected);
}

}  // namespace
}  // namespace rfprint::test
