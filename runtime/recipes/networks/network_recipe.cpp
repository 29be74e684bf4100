// The neural network recipes: the TripletDANN paper's five, and the complex ResNet.
#include <algorithm>
#include <bit>

#include "dsp/features/spectral_features.hpp"
#include "kernels/ops/spectrogram.hpp"
#include "nn/mixed_precision_classifier.hpp"
#include "runtime/data/file_format.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/recipes/networks/filter_bank.hpp"
#include "runtime/recipes/networks/network_model.hpp"
#include "runtime/recipes/networks/onnx.hpp"
#include "runtime/recipes/networks/training.hpp"
#include "runtime/recipes/window_classifier.hpp"
#include "runtime/recipes/window_selection.hpp"

namespace rfprint {
namespace networks {
namespace {

class NetworkWindowClassifier final : public WindowClassifier {
 public:
  NetworkWindowClassifier(Backend& backend, const SubModel& model, int batch_size)
      : classifier_(backend, make_network(model), get_parameters(model),
                    std::clamp(batch_size, 1, Classifier::get_preferred_batch_size(backend)),
                    MixedPrecisionClassifier::is_bfloat16_faster(backend, make_network(model))) {}

  ClassificationResult classify(const WindowBatch& windows, bool needs_embeddings) override {
    ClassificationResult result;
    result.decisions =
        classifier_.classify(windows.samples, needs_embeddings ? &result.embeddings : nullptr);
    return result;
  }

  std::vector<float> compute_probabilities(const WindowBatch& windows) override {
    std::vector<float> logits;
    const size_t row_count = classifier_.classify(windows.samples, nullptr, &logits).size();
    apply_softmax(logits, row_count);
    return logits;
  }

 private:
  MixedPrecisionClassifier classifier_;
};

/// Returns the number of blocks, clamped because Network validates `widths` only later.
int get_block_count(const TrainingSettings& settings) {
  return static_cast<int>(std::clamp<size_t>(settings.architecture.widths.size(), 1, 8));
}

/// Returns the largest power of two from 16 to `max_batch_size` that leaves an epoch 64 steps.
int select_batch_size(size_t example_count, size_t max_batch_size) {
  return static_cast<int>(
      std::clamp<size_t>(std::bit_floor(example_count / 64), 16, max_batch_size));
}

/// The complex-valued CNN, and the base class of the other networks.
class NetworkRecipe : public Recipe {
 public:
  NetworkRecipe(std::string_view name, std::string_view summary, AuxiliaryLosses losses = {},
                Family benchmark_family = Family::kOfdm)
      : Recipe({.name = name,
                .summary = summary,
                .has_epochs = true,
                .benchmark_family = benchmark_family}),
        losses_(losses) {}

  AuxiliaryLosses get_losses() const { return losses_; }

  /// Sets the members of `architecture` that select the kind of network.
  virtual void configure_architecture(Family /*family*/, const WindowShape& /*window*/,
                                      Architecture& /*architecture*/) const {}

  void apply_defaults(TrainingSettings& settings) const override {
    settings.batch = 0;
    settings.learning_rate_decay = "cosine";
    // Triplets need many channels for each device, and users record few.
    if (losses_.has_triplets) settings.augment = "auto";
  }

  void apply_automatic_settings(TrainingSettings& settings, Family family,
                                size_t packet_count) const override {
    // The TGn models describe Wi-Fi channels, and a burst may be of any protocol.
    if (settings.augment == "auto" && family == Family::kBurst) settings.augment = "none";
    if (settings.augment == "auto") {
      // A packet already has one channel. With model C on top of it, a small set underfits.
      settings.augment = "fresh";
      settings.augment_tgn = 'B';
    }
    if (settings.batch == 0)
      settings.batch = select_batch_size(packet_count * settings.get_copy_count(), 512);
  }

  void validate_settings(const TrainingSettings& settings) const override {
    Recipe::validate_settings(settings);
    TrainingSettings resolved = settings;
    apply_automatic_settings(resolved, Family::kOfdm, kLargeSetPacketCount);
    // Network's constructor validates the architecture.
    make_network(resolved, Family::kOfdm, rfprint::select_window(resolved, Family::kOfdm), 2, 0);
  }

  bool uses_setting(const TrainingSettings& settings, std::string_view name) const override {
    if (is_one_of(name, {"schedule", "warmup_epochs", "channel_weight", "adversary_hidden"}))
      return losses_.has_adversary;
    if (is_one_of(name, {"triplet_weight", "margin"})) return losses_.has_triplets;
    if (name == "channel_labels")
      return losses_.has_adversary || losses_.has_triplets || settings.augment == "stored";
    if (name == "augment_channels") return settings.augment == "stored";
    if (name == "augment_tgn") return is_one_of(settings.augment, {"stored", "fresh"});
    return is_one_of(name, {"epochs", "batch", "seed", "augment", "phase", "device_weight",
                            "learning_rate", "learning_rate_decay", "weight_decay", "beta1",
                            "beta2", "epsilon", "widths", "taps", "hidden", "leak", "latent"}) ||
           Recipe::uses_setting(settings, name);
  }

  WindowShape select_window(const TrainingSettings& settings, Family family,
                            std::span<const Frame* const> frames) const override {
    constexpr int kMaxBurstLength = 1024;
    return family == Family::kBurst ? select_burst_window(settings, frames, kMaxBurstLength)
                                    : select_wifi_window(settings, family, frames);
  }

  int get_padded_length(const TrainingSettings& settings,
                        const WindowShape& window) const override {
    return std::max(window.get_length(), 1 << get_block_count(settings));
  }

  void train(const TrainingContext& context, SubModel& model) const override {
    initialize_randomly(model);
    train_network(context, model);
  }

  std::unique_ptr<WindowClassifier> make_classifier(Backend& backend, const SubModel& model,
                                                    int batch_size) const override {
    return std::make_unique<NetworkWindowClassifier>(backend, model, batch_size);
  }

  size_t count_parameters(const SubModel& model) const override {
    return make_network(model).count_parameters();
  }

  bool has_triplet_loss(const SubModel& model) const override {
    return get_objective(model.settings).triplet_weight > 0;
  }

  bool has_adversary(const SubModel& model) const override {
    return make_network(model).adversary.has_value();
  }

  void save(const SubModel& model, TensorWriter& writer) const override {
    const Network network = make_network(model);
    const std::span<const float> parameters = get_parameters(model);
    for (const ParameterTensor& tensor : network.tensors) {
      writer.append(get_tensor_name(model, tensor.name),
                    parameters.subspan(tensor.offset, tensor.size()),
                    {tensor.shape.begin() + 1, tensor.shape.end()});
    }
  }

  void load(const TensorReader& file, const nlohmann::ordered_json& /*description*/,
            SubModel& model) const override {
    std::vector<ParameterTensor> tensors;
    try {
      tensors = make_network(model).tensors;
    } catch (const Error& error) {
      file.throw_corrupt_file_error(error.what());
    }
    Parameters parameters;
    for (const ParameterTensor& tensor : tensors) {
      const std::span<const float> values =
          read_finite_values(file, get_tensor_name(model, tensor.name), tensor.shape);
      parameters.resize(tensor.offset);
      parameters.insert(parameters.end(), values.begin(), values.end());
    }
    model.trained_state = std::move(parameters);
  }

  onnx::Value add_onnx_nodes(onnx::Graph& graph, const onnx::Value& input,
                             const SubModel& model) const override {
    return graph.add_op(
        "Softmax", {onnx::add_network(graph, input, make_network(model), get_parameters(model))});
  }

  void initialize_randomly(SubModel& model) const override {
    model.trained_state = make_network(model).make_initial_parameters(model.settings.seed);
  }

  std::function<void()> make_benchmark_step(Backend& backend,
                                            const SubModel& model) const override {
    return make_synthetic_training_step(backend, model);
  }

 private:
  AuxiliaryLosses losses_;
};

/// A real 2-D CNN on the channel-independent spectrogram of the samples after the transient.
class SpectrogramCnnRecipe final : public NetworkRecipe {
 public:
  using NetworkRecipe::NetworkRecipe;

  bool uses_setting(const TrainingSettings& settings, std::string_view name) const override {
    return name != "taps" && NetworkRecipe::uses_setting(settings, name);
  }

  void configure_architecture(Family /*family*/, const WindowShape& window,
                              Architecture& architecture) const override {
    architecture.spectrogram_from = window.transient;
  }

  int get_padded_length(const TrainingSettings& settings,
                        const WindowShape& window) const override {
    return std::max(window.get_length(),
                    window.transient + Spectrogram::kBins +
                        (Spectrogram::kHopLength << get_block_count(settings)));
  }

  std::vector<size_t> get_onnx_input_shape(const SubModel& model) const override {
    return FeatureSettings{}.get_shape(FeatureKind::kCis, get_input_length(model.window));
  }

  std::vector<float> make_onnx_inputs(Backend& backend, const SubModel& model,
                                      const WindowBatch& windows) const override {
    const WindowShape& window = model.window;
    const int length = get_input_length(window);
    std::vector<Complex> preambles;
    for (size_t i = window.transient; i < windows.samples.size(); i += window.get_length())
      std::copy_n(&windows.samples[i], length, std::back_inserter(preambles));
    return FeatureExtractor(backend, FeatureKind::kCis, {}, length, true).extract(preambles);
  }

 private:
  static int get_input_length(const WindowShape& window) {
    return window.get_length() - window.transient;
  }
};

class ResNetRecipe final : public NetworkRecipe {
 public:
  using NetworkRecipe::NetworkRecipe;

  void apply_defaults(TrainingSettings& settings) const override {
    apply_wideband_input_defaults(settings);
    settings.epochs = 40;
    settings.batch = 0;
    settings.phase = "random";
    settings.learning_rate_decay = "cosine";
    settings.optimiser.learning_rate = 3e-3F;
    settings.architecture.widths.clear();
    settings.architecture.taps = 3;
    settings.architecture.hidden = 64;
  }

  void apply_automatic_settings(TrainingSettings& settings, Family family,
                                size_t packet_count) const override {
    if (settings.batch == 0)
      settings.batch = select_batch_size(packet_count * settings.get_copy_count(), 64);
    // Without strided blocks, the pooling of a burst averages four times as many positions.
    if (settings.architecture.widths.empty())
      settings.architecture.widths =
          family == Family::kBurst ? std::vector{64} : std::vector{32, 32, 64};
    NetworkRecipe::apply_automatic_settings(settings, family, packet_count);
  }

  bool uses_setting(const TrainingSettings& settings, std::string_view name) const override {
    return name != "leak" && NetworkRecipe::uses_setting(settings, name);
  }

  void configure_architecture(Family family, const WindowShape& /*window*/,
                              Architecture& architecture) const override {
    architecture.residual = family == Family::kBurst ? Architecture::Residual::kPooled
                                                     : Architecture::Residual::kAligned;
  }

  void initialize_randomly(SubModel& model) const override {
    const Network network = make_network(model);
    Parameters parameters = network.make_initial_parameters(model.settings.seed);
    if (model.family == Family::kBurst) initialize_as_filter_bank(network, parameters);
    model.trained_state = std::move(parameters);
  }

  int get_padded_length(const TrainingSettings& settings,
                        const WindowShape& window) const override {
    return round_up(window.get_length(),
                    Architecture::kStemStride << (get_block_count(settings) - 1));
  }
};

const NetworkRecipe& get_network_recipe(const TrainingSettings& settings) {
  const auto* recipe = dynamic_cast<const NetworkRecipe*>(&get_recipe(settings.recipe));
  require_setting(recipe != nullptr, "recipe", settings.recipe, "a neural network");
  return *recipe;
}

}  // namespace

AuxiliaryLosses get_auxiliary_losses(const TrainingSettings& settings) {
  return get_network_recipe(settings).get_losses();
}

Objective get_objective(const TrainingSettings& settings) {
  Objective objective = settings.objective;
  if (!get_auxiliary_losses(settings).has_triplets) objective.triplet_weight = 0;
  return objective;
}

Network make_network(const TrainingSettings& settings, Family family, const WindowShape& window,
                     int device_count, int channel_label_count) {
  const NetworkRecipe& recipe = get_network_recipe(settings);
  Architecture architecture = settings.architecture;
  architecture.length = window.get_length();
  architecture.devices = device_count;
  architecture.channels =
      recipe.get_losses().has_adversary && channel_label_count > 1 ? channel_label_count : 0;
  recipe.configure_architecture(family, window, architecture);
  return Network(std::move(architecture));
}

}  // namespace networks

const Recipe& get_cvcnn_recipe() {
  static const networks::NetworkRecipe recipe("cvcnn", "complex-valued CNN");
  return recipe;
}

const Recipe& get_dann_recipe() {
  static const networks::NetworkRecipe recipe("dann", "cvcnn with a channel adversary",
                                              {.has_adversary = true});
  return recipe;
}

const Recipe& get_tripletcnn_recipe() {
  static const networks::NetworkRecipe recipe("tripletcnn", "cvcnn with a triplet loss",
                                              {.has_triplets = true});
  return recipe;
}

const Recipe& get_tripletdann_recipe() {
  static const networks::NetworkRecipe recipe("tripletdann", "dann with a triplet loss",
                                              {.has_adversary = true, .has_triplets = true});
  return recipe;
}

const Recipe& get_cis_cnn2d_recipe() {
  static const networks::SpectrogramCnnRecipe recipe("cis-cnn2d", "2-D CNN on spectrograms");
  return recipe;
}

const Recipe& get_complex_resnet_recipe() {
  static const networks::ResNetRecipe recipe("complex-resnet", "complex-valued ResNet", {},
                                             Family::kDsss);
  return recipe;
}

}  // namespace rfprint
