// The errors of rfprint/ops.hpp for invalid shapes, options and pointers.
#include "tests/support/recording_backend.hpp"
#include "tests/support/support.hpp"
#include "tools/selftest/op_test_context.hpp"

namespace rfprint::test {
namespace {

class PublicOpArguments : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    recorder_.emplace(get_backend());
    context_.emplace(get_backend());
  }

  /// Expects `call` to throw `message`, with no operation enqueued and no range left open.
  void expect_error(const std::string& message, const std::function<void()>& call) {
    recorder_->record = {};
    EXPECT_THAT(call, throws_error_with(message));
    EXPECT_THAT(recorder_->record.op_names, testing::IsEmpty()) << message;
    EXPECT_EQ(recorder_->record.open_range_count, 0) << message;
  }

  ops::TensorView<ops::Complex64> allocate_complex(const ops::Shape& shape) {
    return context_->allocate_tensor<ops::Complex64>(shape);
  }
  ops::TensorView<float> allocate_real(const ops::Shape& shape) {
    return context_->allocate_tensor<float>(shape);
  }

  std::optional<RecordingBackend> recorder_;
  std::optional<selftest::OpTestContext> context_;
};
ON_BOTH_BACKENDS(PublicOpArguments);

TEST(TensorShape, RejectsHighRanksNegativeSizesAndOverflow) {
  EXPECT_EQ(to_string(ops::Shape{2, 0, 5}), "(2, 0, 5)");
  EXPECT_EQ((ops::Shape{2, 3, 5}.get_element_count()), 30);
  EXPECT_NE((ops::Shape{1}), ops::Shape());
  EXPECT_THAT([] { ops::Shape({1, 2, 3, 4, 5}); }, throws_error_with("rank 5; expected at most 4"));
  EXPECT_THAT([] { ops::Shape({2, -1}); }, throws_error_with("shape (2, -1) is invalid"));
  EXPECT_THAT([] { ops::Shape({INT64_MAX, 2}); }, throws_error_with("fits in int64"));
}

TEST_P(PublicOpArguments, ComplexConv1dRejectsInvalidOptions) {
  const auto expect_plan_error = [&](const ops::Shape& shape, ops::ComplexConv1dOptions options,
                                     const std::string& message) {
    expect_error("ComplexConv1dPlan: " + message,
                 [&] { ops::ComplexConv1dPlan(*recorder_, shape, options); });
  };
  expect_plan_error({2, 9}, {4, 3},
                    "x has shape (2, 9); expected (batch_size, in_channels, length)");
  expect_plan_error({0, 1, 9}, {4, 3}, "x has shape (0, 1, 9) with 0 elements");
  expect_plan_error({2, 1, 9}, {0, 3}, "out_channels is 0; expected 1 to 8192");
  expect_plan_error({2, 1, 9}, {4, -3}, "kernel_size is -3");
  expect_plan_error({2, 4096, 9}, {4, 3}, "in_channels * kernel_size is 12288");
  expect_plan_error({2, 1, 9}, {4, 3, 0}, "stride is 0");
  expect_plan_error({2, 1, 9}, {4, 3, 1, -1}, "padding is -1");
  expect_plan_error({2, 1, 9}, {4, 12, 1, 1},
                    "length 9 with padding 1 is shorter than kernel_size 12");
  expect_plan_error({1 << 20, 1, 1024}, {4, 1}, "x of shape (1048576, 1, 1024) needs a matrix");
}

TEST_P(PublicOpArguments, ComplexConv1dRejectsInvalidTensors) {
  const ops::ComplexConv1dPlan plan(*recorder_, {2, 3, 9}, {4, 3, 2, 1});
  ASSERT_EQ(plan.get_output_shape(), (ops::Shape{2, 4, 5}));
  const auto x = allocate_complex({2, 3, 9});
  const auto weight = allocate_complex({4, 3, 3});
  const auto y = allocate_complex({2, 4, 5});
  const ops::Workspace workspace = context_->allocate_workspace(plan.get_backward_workspace_size());
  expect_error("ComplexConv1dPlan::forward: weight has shape (2, 3, 9); expected (4, 3, 3)",
               [&] { plan.forward(x, x, {}, y, workspace); });
  expect_error("bias has shape (3); expected (4)",
               [&] { plan.forward(x, weight, allocate_complex({3}), y, workspace); });
  expect_error("bias is a null pointer",
               [&] { plan.forward(x, weight, {nullptr, {4}}, y, workspace); });
  expect_error("y has shape (); expected (2, 4, 5)",
               [&] { plan.forward(x, weight, {}, {}, workspace); });
  expect_error("y overlaps x",
               [&] { plan.forward(x, weight, {}, {x.data + 1, y.shape}, workspace); });
  expect_error("workspace has 10 bytes; expected at least " +
                   std::to_string(plan.get_forward_workspace_size()),
               [&] { plan.forward(x, weight, {}, y, {workspace.data, 10}); });
  auto* misaligned = reinterpret_cast<ops::Complex64*>(reinterpret_cast<float*>(x.data) + 1);
  expect_error("expected a multiple of 8",
               [&] { plan.forward({misaligned, x.shape}, weight, {}, y, workspace); });
  expect_error("ComplexConv1dPlan::backward: d_weight overlaps weight",
               [&] { plan.backward(x, weight, y, {}, weight, allocate_complex({4}), workspace); });
}

TEST_P(PublicOpArguments, ComplexConvBlockRejectsInvalidArguments) {
  const auto expect_plan_error = [&](const ops::Shape& shape, ops::ComplexConvBlockOptions options,
                                     const std::string& message) {
    expect_error("ComplexConvBlockPlan: " + message,
                 [&] { ops::ComplexConvBlockPlan(*recorder_, shape, options); });
  };
  for (const int kernel_size : {-1, 4, 17})
    expect_plan_error(
        {2, 1, 9}, {4, kernel_size},
        "kernel_size is " + std::to_string(kernel_size) + "; expected an odd value from 1 to 15");
  expect_plan_error({2, 1, 1}, {4, 3}, "length is 1; expected 2 to 65536");
  expect_plan_error({2, 513, 9}, {4, 3}, "in_channels is 513");
  expect_plan_error({2, 1, 9}, {513, 3}, "out_channels is 513");
  expect_plan_error({1024, 1, 65536}, {4, 3}, "batch_size * length * padded channel count is");

  const ops::ComplexConvBlockPlan plan(*recorder_, {2, 2, 9}, {4, 3, false});
  ASSERT_EQ(plan.get_output_shape(), (ops::Shape{2, 4, 4}));
  const auto x = allocate_complex({2, 2, 9});
  const auto weight = allocate_complex({4, 2, 3});
  const auto y = allocate_complex({2, 4, 4});
  const ops::Workspace state{context_->allocate_output<char>(plan.get_saved_state_size()),
                             plan.get_saved_state_size()};
  const ops::Workspace workspace = context_->allocate_workspace(
      std::max(plan.get_forward_workspace_size(), plan.get_backward_workspace_size()));
  expect_error("threshold has shape (5); expected (4)",
               [&] { plan.forward(x, weight, {}, allocate_real({5}), y, state, workspace); });
  expect_error("saved_state has 1 bytes", [&] {
    plan.forward(x, weight, {}, allocate_real({4}), y, {state.data, 1}, workspace);
  });
  const auto threshold = allocate_real({4});
  expect_error("expected a multiple of 64", [&] {
    plan.forward(x, weight, {}, threshold, y, context_->allocate_workspace(state.size_bytes),
                 workspace);
  });
  expect_error("saved_state has 0 bytes",
               [&] { plan.backward(x, weight, {}, threshold, {}, y, {}, {}, {}, {}, workspace); });
  expect_error("requires_input_gradient = false", [&] {
    plan.backward(x, weight, {}, threshold, state, y, allocate_complex(x.shape), {}, {}, {},
                  workspace);
  });
}

TEST_P(PublicOpArguments, ActivationAndLossesRejectInvalidArguments) {
  Backend& backend = *recorder_;
  expect_error("ModReluPlan: x has shape (5); expected (batch_size, channel_count, ...)",
               [&] { ops::ModReluPlan(backend, {5}); });
  const auto x = allocate_complex({2, 3});
  expect_error("threshold has shape (2); expected (3)", [&] {
    ops::ModReluPlan(backend, x.shape).forward(x, allocate_real({2}), allocate_complex(x.shape));
  });

  const auto embeddings = allocate_real({2, 3});
  const auto losses = allocate_real({2});
  expect_error("anchor has shape (2); expected (batch_size, embedding_size)",
               [&] { ops::triplet_loss_forward(backend, losses, losses, losses, 1, embeddings); });
  expect_error("negative has shape (2); expected (2, 3)", [&] {
    ops::triplet_loss_forward(backend, embeddings, embeddings, losses, 1, losses);
  });
  expect_error("margin is nan", [&] {
    ops::triplet_loss_forward(backend, embeddings, embeddings, embeddings, NAN, losses);
  });
  const auto gradient = allocate_real(embeddings.shape);
  expect_error("d_positive overlaps d_anchor", [&] {
    ops::triplet_loss_backward(backend, embeddings, embeddings, embeddings, 1, losses, gradient,
                               gradient, gradient);
  });
  expect_error("dx has shape (2); expected (2, 3)",
               [&] { ops::gradient_reversal_backward(backend, embeddings, 1, losses); });
  expect_error("lambda has shape (2); expected ()",
               [&] { ops::gradient_reversal_backward(backend, embeddings, losses, gradient); });
}

TEST_P(PublicOpArguments, SignalOperationsRejectInvalidArguments) {
  Backend& backend = *recorder_;
  const auto x = allocate_complex({2, 70});
  for (const double rate : {0.0, 1.0, double{NAN}})
    expect_error("false_alarm_rate is", [&] {
      ops::detect_cfar(backend, x, rate, context_->allocate_tensor<uint8_t>(x.shape));
    });

  expect_error("StftPlan: n_fft is 1; expected 2 to 16384",
               [&] { ops::StftPlan(backend, x.shape, {1}); });
  expect_error("hop_length is 0", [&] { ops::StftPlan(backend, x.shape, {64, 0}); });
  expect_error("x has shape (2, 70); expected a length of at least n_fft = 128",
               [&] { ops::PowerSpectrumPlan(backend, x.shape, {128}); });
  expect_error("the tensor of frames has shape",
               [&] { ops::StftPlan(backend, {64, 1 << 20}, {64, 1}); });
  expect_error("the length of window is 65; expected 1 to 64", [&] {
    ops::StftPlan(backend, x.shape)
        .forward(x, allocate_real({65}), allocate_complex({2, 1, 64}), {});
  });
  expect_error("BispectrumPlan: n_fft is 1025; expected 4 to 1024",
               [&] { ops::BispectrumPlan(backend, {1, 2048}, {1025}); });
  expect_error("y has shape (2, 64); expected (2, 32)", [&] {
    ops::BispectrumPlan(backend, x.shape).forward(x, {}, allocate_real({2, 64}), {});
  });
  expect_error("CorrelogramPlan: length is 63; expected 64 to 16384",
               [&] { ops::CorrelogramPlan(backend, {1, 63}); });
  expect_error("invalid TGn model 'G'", [&] { ops::TgnChannelPlan(backend, x.shape, {'G'}); });
  expect_error("gains has shape (2, 70); expected (2, 19)", [&] {
    ops::TgnChannelPlan(backend, x.shape).forward(x, x, allocate_complex(x.shape), {});
  });
}

TEST_P(PublicOpArguments, PageableHostMemoryIsAcceptedOnlyByTheCpu) {
  const std::vector<float> dy{1, -2};
  const auto dx = allocate_real({2});
  const auto call = [&] { ops::gradient_reversal_backward(*recorder_, {dy.data(), {2}}, 3, dx); };
  if (!get_backend().get_traits().has_unified_memory)
    return expect_error("expected memory allocated on that GPU", call);
  call();
  EXPECT_THAT(context_->download(dx.data, 2), testing::ElementsAre(-3, 6));
}

}  // namespace
}  // namespace rfprint::test
