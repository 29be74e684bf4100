// Values and gradients of rfprint/ops.hpp against float64, and its behavior on a stream.
#include "tests/support/recording_backend.hpp"
#include "tests/support/support.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::test {
namespace {

class PublicOps : public BackendTest {
 protected:
  void expect_match(const selftest::OpTestCase& test_case) const {
    EXPECT_THAT(selftest::run_case(test_case, get_backend()), testing::IsEmpty()) << test_case.name;
  }
};
ON_BOTH_BACKENDS(PublicOps);

TEST_P(PublicOps, ComplexConv1dMatchesFloat64) {
  const std::pair<ops::Shape, ops::ComplexConv1dOptions> layers[] = {
      {{1, 1, 1}, {1, 1}},          {{3, 1, 67}, {17, 7, 1, 3}},  // One input channel.
      {{2, 16, 33}, {16, 2}},                                     // An even kernel size.
      {{2, 16, 35}, {3, 7, 2, 3}},                                // Two taps in each polyphase row.
      {{1, 6, 50}, {2, 8, 3, 1}},     // The stride does not divide the kernel size.
      {{2, 3, 101}, {4, 2, 5, 0}},    // The stride skips input positions.
      {{1, 2, 3}, {3, 3, 1, 36}},     // Most outputs read only padding.
      {{1, 16, 20}, {1, 17, 1, 2}},   // More taps than the implicit GEMM supports.
      {{5, 3, 4}, {2, 6, 4, 1}},      // One output position.
      {{1, 1, 2101}, {2, 1, 1, 0}}};  // The bias gradient takes two passes.
  for (auto [input_shape, options] : layers) {
    for (const auto precision : {ops::Precision::kFloat32, ops::Precision::kBfloat16}) {
      options.precision = precision;
      expect_match(selftest::make_conv1d_plan_case(input_shape, options, options.padding != 2));
    }
  }
}

TEST_P(PublicOps, ComplexConv1dComputesOnlyTheRequestedGradients) {
  using Tensor = ops::TensorView<ops::Complex64>;
  for (const auto precision : {ops::Precision::kFloat32, ops::Precision::kBfloat16}) {
    selftest::OpTestContext context(get_backend());
    const ops::ComplexConv1dPlan plan(get_backend(), {1, 1, 1}, {1, 1, 1, 0, precision});
    const Tensor x = context.upload_tensor<ops::Complex64>({1, 2}, {1, 1, 1});
    const Tensor weight = context.upload_tensor<ops::Complex64>({3, -1}, {1, 1, 1});
    const Tensor dy = context.upload_tensor<ops::Complex64>({0, 2}, {1, 1, 1});
    const Tensor dx = context.allocate_tensor<ops::Complex64>(x.shape);
    const Tensor d_weight = context.allocate_tensor<ops::Complex64>(weight.shape);
    const Tensor d_bias = context.allocate_tensor<ops::Complex64>({1});
    const ops::Workspace workspace = context.allocate_workspace(plan.get_backward_workspace_size());
    plan.backward(x, weight, dy, dx, {}, {}, workspace);
    plan.backward(x, weight, dy, {}, d_weight, {}, workspace);
    plan.backward(x, weight, dy, {}, {}, d_bias, workspace);
    context.expect_near("dx", dx.data, {-2, 6}, 0);
    context.expect_near("d_weight", d_weight.data, {4, 2}, 0);
    context.expect_near("d_bias", d_bias.data, {0, 2}, 0);
    EXPECT_THAT(context.collect_failures(), testing::IsEmpty());
  }
}

TEST_P(PublicOps, ComplexConvBlockMatchesFloat64) {
  expect_match(selftest::make_conv_block_plan_case({3, 1, 51}, {16, 7, true}, true));
  expect_match(selftest::make_conv_block_plan_case({3, 1, 51}, {5, 15, false}, false));
  expect_match(selftest::make_conv_block_plan_case({2, 17, 67}, {1, 1, true}, true));
  expect_match(selftest::make_conv_block_plan_case({9, 2, 2}, {33, 9, false}, false));
  constexpr auto kLast = ops::TensorLayout::kChannelsLast;
  expect_match(selftest::make_conv_block_plan_case({2, 3, 37}, {19, 3, true, kLast, kLast}, true));
}

TEST_P(PublicOps, ModReluMatchesFloat64) {
  for (const ops::Shape& shape : {ops::Shape{1, 1}, {35, 19}, {2, 3, 5, 7}, {1, 2, 2311}})
    expect_match(selftest::make_mod_relu_plan_case(shape));
}

TEST_P(PublicOps, TripletLossMatchesFloat64) {
  expect_match(selftest::make_triplet_loss_call_case(1, 1));
  expect_match(selftest::make_triplet_loss_call_case(131, 3));
}

TEST_P(PublicOps, GradientReversalIsExact) {
  for (const ops::Shape& shape : {ops::Shape{}, {2, 3, 5, 11}})
    expect_match(selftest::make_gradient_reversal_call_case(shape));
}

TEST_P(PublicOps, CfarMatchesFloat64OnEachSignal) {
  for (const int length : {1, 39, 40, 1025}) expect_match(selftest::make_cfar_call_case(3, length));
}

TEST_P(PublicOps, StftMatchesFloat64) {
  expect_match(selftest::make_stft_plan_case({1, 2}, {2, 1}, true));
  expect_match(selftest::make_stft_plan_case({2, 300}, {105, 171, ops::Window::kHann, true}, true));
  expect_match(selftest::make_stft_plan_case({1, 1100}, {1024, 75}, false));
  expect_match(selftest::make_stft_plan_case({2, 200}, {157, 40}, false));
}

TEST_P(PublicOps, PowerSpectrumMatchesFloat64) {
  expect_match(selftest::make_power_spectrum_plan_case({1, 64}, {64, 32}, false));
  expect_match(selftest::make_power_spectrum_plan_case({2, 900}, {400, 200}, true));
  // The last chunk of frames is shorter than the others.
  expect_match(selftest::make_power_spectrum_plan_case({1, 518}, {6, 1}, true));
}

TEST_P(PublicOps, BispectrumMatchesFloat64) {
  expect_match(selftest::make_bispectrum_plan_case({1, 31}, 6, ops::Integration::kAxial));
  expect_match(selftest::make_bispectrum_plan_case({2, 20}, 9, ops::Integration::kRadial));
}

TEST_P(PublicOps, TgnChannelMatchesTheTrainingFilters) {
  expect_match(selftest::make_tgn_channel_plan_case({1, 515}, {'A', 20e6, false, false}));
  expect_match(selftest::make_tgn_channel_plan_case({2, 5}, {'F', 400e6}));
}

TEST_P(PublicOps, BatchNormMatchesFloat64AcrossSlices) {
  expect_match(selftest::make_batch_norm_plan_case({1, 1, 4099}));
}

TEST_P(PublicOps, CallsCanBeCapturedInAGraph) {
  for (const selftest::OpTestCase& test_case : selftest::make_public_call_cases()) {
    selftest::OpTestContext context(get_backend());
    test_case.build(context);
    const std::function<void()> launch_graph = get_backend().capture_graph(context.public_calls);
    // The second launch starts from used workspaces and outputs, and would show any accumulation.
    launch_graph();
    launch_graph();
    context.verify();
    EXPECT_THAT(context.collect_failures(), testing::IsEmpty()) << test_case.name;
  }
}

TEST_P(PublicOps, CallsOpenProfilerRangesAndNeverAllocateOrSynchronize) {
  RecordingBackend backend(get_backend());
  for (const selftest::OpTestCase& test_case : selftest::make_public_call_cases()) {
    SCOPED_TRACE(test_case.name);
    selftest::OpTestContext context(backend);
    test_case.build(context);
    backend.record = {};
    context.public_calls();
    EXPECT_THAT(backend.record.op_names, testing::Not(testing::IsEmpty()));
    EXPECT_EQ(backend.record.host_interaction_count, 0);
    EXPECT_EQ(backend.record.ops_outside_ranges, 0);
    EXPECT_EQ(backend.record.open_range_count, 0);
  }
}

}  // namespace
}  // namespace rfprint::test
