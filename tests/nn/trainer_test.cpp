#include "nn/trainer.hpp"

#include "io/safetensors.hpp"
#include "kernels/base/random.hpp"
#include "nn/classifier.hpp"
#include "tests/support/support.hpp"

namespace rfprint::test {
namespace {

using TrainingStep = BackendTest;
ON_BOTH_BACKENDS(TrainingStep);

template <class T>
void upload(Backend& backend, T* destination, std::span<const T> values) {
  backend.upload(destination, values.data(), values.size_bytes());
  backend.wait();
}

double compute_norm(std::span<const float> values) {
  double square_sum = 0;
  for (const double value : values) square_sum += value * value;
  return std::sqrt(square_sum);
}

double compute_distance(std::span<const float> a, std::span<const float> b) {
  std::vector<float> difference(a.size());
  std::ranges::transform(a, b, difference.begin(), std::minus());
  return compute_norm(difference);
}

bool is_cpu(const Backend& backend) { return backend.get_traits().name == std::string_view("cpu"); }

/// Runs one training step from the parameters and batch that tests/references.py stored under
/// `prefix`, and compares the results with PyTorch's.
class ReferenceStep {
 public:
  ReferenceStep(Backend& backend, Network network, const Objective& objective,
                const std::string& prefix)
      : network_(std::move(network)), prefix_(prefix + ".") {
    std::vector<float> parameters(network_.size);
    std::erase_if(network_.tensors, [&](const ParameterTensor& tensor) {
      return tensor.offset >= network_.trainable_size;
    });
    for (const ParameterTensor& tensor : network_.tensors) {
      // A network's variants, whose prefixes are "NETWORK.VARIANT.", share their initial weights.
      const size_t prefix_length =
          tensor.name.ends_with(".weight") ? prefix_.find('.') + 1 : prefix_.size();
      const std::string name = prefix_.substr(0, prefix_length) + "before." + tensor.name;
      EXPECT_EQ(references_.get_shape(name), tensor.shape);
      std::ranges::copy(references_.get_values<float>(name).first(tensor.size()),
                        &parameters[tensor.offset]);
    }
    const std::span<const int> devices = references_.get_values<int>(prefix_ + "devices");
    Trainer trainer(backend, network_, objective, {}, static_cast<int>(devices.size()),
                    TrainerState::from_parameters(parameters));
    const Batch& batch = trainer.get_batch();
    upload(backend, reinterpret_cast<float*>(batch.x), load_floats("x"));
    upload(backend, batch.device_labels, devices);
    if (network_.adversary) {
      upload(backend, batch.channel_labels, references_.get_values<int>(prefix_ + "channels"));
      trainer.begin_epoch(load_floats("lambda")[0]);
    }
    backend.capture_graph([&] { trainer.run_step(); })();
    scores_ = trainer.read_scores();
    gradients_ = trainer.read_gradients();
    updated_parameters_ = trainer.read_state().parameters;
  }

  void expect_loss_near(const std::string& name, float EpochScores::* loss,
                        double relative_tolerance) const {
    EXPECT_NEAR(scores_.*loss / load_floats("loss." + name)[0], 1, relative_tolerance) << name;
  }

  /// Compares the gradient of each tensor whose name ends with `suffix`, in the L2 norm.
  void expect_gradients_near(double relative_tolerance, std::string_view suffix = "") const {
    for (const ParameterTensor& tensor : network_.tensors) {
      if (!tensor.name.ends_with(suffix)) continue;
      const std::span<const float> expected = load_floats("gradient." + tensor.name);
      const std::span<const float> actual =
          std::span(gradients_).subspan(tensor.offset, tensor.size());
      EXPECT_LT(compute_distance(actual, expected) / compute_norm(expected), relative_tolerance)
          << prefix_ << tensor.name;
    }
  }

  /// AdamW's first update depends only on the gradient's sign, so it is compared where the
  /// gradient is large relative to `gradient_tolerance`.
  void expect_update_near(double gradient_tolerance) const {
    for (const ParameterTensor& tensor : network_.tensors) {
      const std::span<const float> gradient = load_floats("gradient." + tensor.name);
      const std::span<const float> expected = load_floats("after." + tensor.name);
      const double min_magnitude =
          20 * gradient_tolerance * compute_norm(gradient) / std::sqrt(gradient.size());
      for (size_t i = 0; i < expected.size(); ++i) {
        const bool has_equal_sign = (gradient[i] > 0) == (gradients_[tensor.offset + i] > 0);
        if (std::abs(gradient[i]) > min_magnitude && has_equal_sign) {
          ASSERT_NEAR(updated_parameters_[tensor.offset + i], expected[i], 1e-5) << tensor.name;
        }
      }
    }
  }

 private:
  std::span<const float> load_floats(const std::string& name) const {
    return references_.get_values<float>(prefix_ + name);
  }

  TensorReader references_{get_build_directory() / "references.safetensors"};
  Network network_;
  std::string prefix_;
  EpochScores scores_{};
  std::vector<float> gradients_;
  std::vector<float> updated_parameters_;
};

// The references round to 16 bits wherever the kernels do, and no unit in them is close to a ReLU's
// kink. The remaining error is from rounding flips: a float32 error near 1e-6 moves a few values to
// the adjacent 16-bit number, and those differences cause more flips in each later layer. The "flip
// error" below is the largest change of the reference in 60 runs with noise of 1e-6 times the RMS
// value added before each rounding.

TEST_P(TrainingStep, TripletDannMatchesPyTorch) {
  Backend& backend = get_backend();
  const Network network({.devices = 15, .channels = 2});
  const auto check_step = [&](const char* prefix, double loss_tolerance,
                              double gradient_tolerance) {
    const ReferenceStep step(backend, network, {}, prefix);
    step.expect_loss_near("device", &EpochScores::device_loss, loss_tolerance);
    step.expect_loss_near("channel", &EpochScores::channel_loss, loss_tolerance);
    step.expect_loss_near("triplet", &EpochScores::triplet_loss, loss_tolerance);
    step.expect_gradients_near(gradient_tolerance);
    step.expect_update_near(gradient_tolerance);
  };
  // The flip error is 1.1e-3 in the triplet loss, which is a difference of distances, and 4.5e-3 in
  // the gradients.
  if (!is_cpu(backend)) return check_step("tripletdann.gpu", 2.5e-3, 8e-3);
  for_each_simd_target([&] {
    // The forward pass of training is float32. With AVX-512 BF16 or AMX, the backward pass rounds
    // the FFTs of its operands to bfloat16 (relative error 4e-3), which the reference does not
    // model.
    const bool is_float32 =
        backend.plan_block(network.blocks[1].shape, 1).backward_operand_format ==
        NumberFormat::kFloat32;
    check_step("tripletdann.float32", 1.25e-5, is_float32 ? 1e-4 : 1e-2);
  });
}

TEST_P(TrainingStep, Cnn2dMatchesPyTorch) {
  Backend& backend = get_backend();
  const Network network({.spectrogram_from = 16, .devices = 15});
  const auto check_step = [&](const char* prefix, double gradient_tolerance) {
    const ReferenceStep step(backend, network, {.triplet_weight = 0}, prefix);
    step.expect_loss_near("device", &EpochScores::device_loss, 1e-5);
    step.expect_gradients_near(gradient_tolerance);
  };
  // The flip error is 5e-4. The GPU's dense layers keep 16 mantissa bits, which causes more flips.
  if (!is_cpu(backend)) return check_step("cnn2d.gpu", 3e-3);
  check_step("cnn2d.float32", 2e-5);  // Only float32 summation error remains, about 2e-6.
}

TEST_P(TrainingStep, ResNetMatchesPyTorch) {
  const Network network({.length = 128,
                         .residual = Architecture::Residual::kAligned,
                         .widths = {16, 32},
                         .taps = 3,
                         .hidden = 16,
                         .latent = 16,
                         .devices = 15});
  const ReferenceStep step(get_backend(), network, {.triplet_weight = 0}, "resnet");
  // Every back end stores activations and gradients in bfloat16, and modReLU's approximate
  // reciprocal square root (error 1e-6) is enough to start flips. The flip error is 4e-4 in the
  // loss, 1.3e-2 in the weights, and 3e-2 in the batch norm parameters, whose gradients mostly
  // cancel.
  step.expect_loss_near("device", &EpochScores::device_loss, 1e-3);
  step.expect_gradients_near(2e-2, ".weight");
  step.expect_gradients_near(4e-2);
}

/// One step of a small TripletDANN on a fixed batch.
struct SmallStep {
  static constexpr int kAnchorCount = 6;

  struct Result {
    EpochScores scores;
    std::vector<float> gradients;
  };

  Result run(Backend& backend, const std::vector<float>& parameters, const Objective& objective,
             float lambda) const {
    Trainer trainer(backend, network, objective, {}, kAnchorCount,
                    TrainerState::from_parameters(parameters));
    const Batch& batch = trainer.get_batch();
    upload<Complex>(backend, batch.x,
                    make_noise(extent(batch.get_row_count(), network.architecture.length), 1));
    upload<int>(backend, batch.device_labels, std::array{0, 1, 2, 0, 1, 2});
    upload<int>(backend, batch.channel_labels, std::array{0, 0, 1, 1, 0, 1});
    trainer.begin_epoch(lambda);
    trainer.run_step();
    return {trainer.read_scores(), trainer.read_gradients()};
  }

  Network network{{.length = 22,
                   .widths = {3, 5},
                   .taps = 5,
                   .hidden = 9,
                   .latent = 4,
                   .adversary_hidden = 7,
                   .devices = 3,
                   .channels = 2}};
};

TEST(Trainer, GradientsMatchFiniteDifferences) {
  const auto backend = make_cpu_backend();
  const SmallStep step;
  std::vector<float> parameters = step.network.make_initial_parameters(3);
  Random random(1, RandomStream::kSelfTest);
  for (float& value : parameters) value += 0.1F * random.next_normal();
  // With lambda = -1 the reversal layer is the identity, so the gradient is that of the total loss.
  const std::vector<float> gradients = step.run(*backend, parameters, {}, -1).gradients;
  for (const ParameterTensor& tensor : step.network.tensors) {
    const double gradient_norm =
        compute_norm(std::span(gradients).subspan(tensor.offset, tensor.size()));
    const auto compute_loss = [&](double shift) {
      std::vector<float> perturbed = parameters;
      for (size_t i = tensor.offset; i < tensor.offset + tensor.size(); ++i) {
        perturbed[i] += static_cast<float>(shift * gradients[i] / gradient_norm);
      }
      const EpochScores scores = step.run(*backend, perturbed, {}, -1).scores;
      return double{scores.device_loss} + 0.5 * scores.channel_loss + scores.triplet_loss;
    };
    constexpr double kShift = 5e-4;
    EXPECT_NEAR((compute_loss(kShift) - compute_loss(-kShift)) / (2 * kShift), gradient_norm,
                0.01 * gradient_norm + 5e-4)
        << tensor.name;
  }
}

TEST_P(TrainingStep, GradientReversalAffectsOnlyExtractor) {
  constexpr float kLambda = 0.5F;
  constexpr Objective kChannelLossOnly{.device_weight = 0, .triplet_weight = 0};
  const SmallStep step;
  const std::vector<float> parameters = step.network.make_initial_parameters(3);
  const std::vector<float> unreversed =
      step.run(get_backend(), parameters, kChannelLossOnly, -1).gradients;
  const std::vector<float> reversed =
      step.run(get_backend(), parameters, kChannelLossOnly, kLambda).gradients;
  const size_t extractor_size = step.network.device_head.offset;
  EXPECT_GT(compute_norm(std::span(unreversed).first(extractor_size)), 1e-3);
  EXPECT_GT(compute_norm(std::span(unreversed).subspan(extractor_size)), 1e-3);
  for (size_t i = 0; i < unreversed.size(); ++i)
    ASSERT_FLOAT_EQ(reversed[i], (i < extractor_size ? -kLambda : 1) * unreversed[i]);
}

TEST_P(TrainingStep, ClassifierOutputIsIndependentOfBatchSize) {
  const SmallStep step;
  const std::vector<float> parameters = step.network.make_initial_parameters(3);
  const std::vector<Complex> windows = make_noise(extent(29, step.network.architecture.length), 1);
  std::vector<float> single_latents;
  std::vector<float> batched_latents;
  const auto single =
      Classifier(get_backend(), step.network, parameters, 1).classify(windows, &single_latents);
  const auto batched =
      Classifier(get_backend(), step.network, parameters, 13).classify(windows, &batched_latents);
  ASSERT_EQ(single_latents.size(), 29U * 4);
  // A GPU's dense layers select their summation order by batch size.
  EXPECT_LE(compute_distance(single_latents, batched_latents),
            is_cpu(get_backend()) ? 0 : 1e-5 * compute_norm(single_latents));
  for (size_t i = 0; i < single.size(); ++i) EXPECT_EQ(single[i].label, batched[i].label);
}

}  // namespace
}  // namespace rfprint::test
