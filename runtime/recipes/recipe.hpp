// The interface of a fingerprinting method, and the registry of its implementations. Code outside
// runtime/recipes/ uses a sub-model's trained state only through this interface.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>

#include "rfprint/training.hpp"

namespace rfprint {

class Dataset;
class FrameFusion;
class TensorReader;
class TensorWriter;
class WindowClassifier;
struct Gallery;
struct TrainingSet;
struct WindowBatch;
namespace onnx {
class Graph;
}

/// The constant properties of a recipe.
struct RecipeTraits {
  std::string_view name;     ///< The value of the `recipe` setting, which model files store.
  std::string_view summary;  ///< A few words for the help text.
  /// Whether it trains by gradient steps, and so supports checkpoints and data parallelism.
  bool has_epochs = false;
  /// Whether its classifier returns log-likelihood ratios, with which unknown transmitters are
  /// detected and addresses are verified.
  bool is_open_set = false;
  /// Whether devices can be added, merged and removed without training again.
  bool supports_enrolment = false;
  int min_device_count = 2;
  /// A device with fewer usable packets is excluded from training and enrolment.
  int min_packets_per_device = 0;
  Family benchmark_family = Family::kOfdm;  ///< The signal that the method was designed for.
};

/// The arguments of Recipe::train().
struct TrainingContext {
  Backend& backend;
  const Dataset& dataset;
  const TrainingSet& training_set;
  const Dataset& validation_dataset;        ///< It may be `dataset`.
  std::span<const int> validation_entries;  ///< Indices into the entries of `validation_dataset`.
  TrainingObserver& observer;
  const LogCallback& log;  ///< Forwards to `observer`.
  const Checkpointing& checkpointing;
  const SubModel* warm_start;  ///< The source of the initial weights, or null. Needs epochs.
};

/// Adds devices to one trained sub-model.
class Enroller {
 public:
  virtual ~Enroller() = default;

  /// Enrols `entries` of `dataset` as the device with index `device`, and returns whether the
  /// sub-model changed. For a known device, frames that do not verify become an additional template
  /// if `adds_template`, and are otherwise discarded.
  virtual bool enrol_device(const Dataset& dataset, std::span<const int> entries, int device,
                            bool adds_template, const LogCallback& log) = 0;
};

/// A training set size at which no automatic setting depends on the size any more.
inline constexpr size_t kLargeSetPacketCount = 1'000'000;

/// A stateless fingerprinting method. What it learns is stored in SubModel::trained_state.
/// docs/extending.md shows how to add one.
class Recipe {
 public:
  explicit Recipe(const RecipeTraits& traits) : traits_(traits) {}
  virtual ~Recipe() = default;

  const RecipeTraits& get_traits() const { return traits_; }

  // Settings.

  /// Overwrites the defaults that differ from the member initialisers of TrainingSettings.
  virtual void apply_defaults(TrainingSettings& /*settings*/) const {}
  /// Replaces each automatic setting with the value for `packet_count` training packets of
  /// `family`.
  virtual void apply_automatic_settings(TrainingSettings& /*settings*/, Family /*family*/,
                                        size_t /*packet_count*/) const {}
  /// Throws Error for settings that are in their general ranges but unsupported by this recipe.
  virtual void validate_settings(const TrainingSettings& settings) const;
  /// Returns whether the setting `name` has any effect, given the other `settings`. The default is
  /// true for those of the input window, `recipe` and `validation_share`.
  virtual bool uses_setting(const TrainingSettings& settings, std::string_view name) const;
  /// Returns the input window, without padding, for `frames`: zero or more frames of `family`.
  virtual WindowShape select_window(const TrainingSettings& settings, Family family,
                                    std::span<const Frame* const> frames) const;
  /// Returns the length, in samples, to which `window` is zero-padded.
  virtual int get_padded_length(const TrainingSettings& /*settings*/,
                                const WindowShape& window) const {
    return window.get_length();
  }

  // Training and inference.

  /// Sets `model.trained_state`. On entry, all other members but `history` are set. A recipe with
  /// epochs also appends to `history` and reports each epoch; for others the caller does so.
  virtual void train(const TrainingContext& context, SubModel& model) const = 0;
  /// Returns a classifier that processes at most `batch_size` windows per launch. `backend` and
  /// `model` must outlive it.
  virtual std::unique_ptr<WindowClassifier> make_classifier(Backend& backend, const SubModel& model,
                                                            int batch_size) const = 0;
  /// Returns the number of learned values.
  virtual size_t count_parameters(const SubModel& model) const = 0;
  /// Returns whether EpochScores::triplet_loss is set in `model.history`.
  virtual bool has_triplet_loss(const SubModel& /*model*/) const { return false; }
  /// Returns whether the channel loss, channel accuracy and lambda are set in `model.history`.
  virtual bool has_adversary(const SubModel& /*model*/) const { return false; }
  /// Logs defects of a trained sub-model, such as two devices that it cannot distinguish.
  virtual void log_warnings(const SubModel& /*model*/, const LogCallback& /*log*/) const {}

  // Storage.

  /// Appends the trained state as tensors with 4-byte elements, named by get_tensor_name().
  virtual void save(const SubModel& model, TensorWriter& writer) const = 0;
  /// Adds any scalars of the trained state to the sub-model's JSON `description`.
  virtual void extend_description(const SubModel& /*model*/,
                                  nlohmann::ordered_json& /*description*/) const {}
  /// Sets `model.trained_state` from `file` and the sub-model's JSON `description`. The other
  /// members are set on entry. Throws Error if the file is corrupt.
  virtual void load(const TensorReader& file, const nlohmann::ordered_json& description,
                    SubModel& model) const = 0;

  // ONNX export. By default the input is the I/Q window, and add_onnx_nodes() throws Error.

  /// Returns the shape of one packet's input to the graph.
  virtual std::vector<size_t> get_onnx_input_shape(const SubModel& model) const;
  /// Returns the graph's inputs for `windows`, concatenated.
  virtual std::vector<float> make_onnx_inputs(Backend& backend, const SubModel& model,
                                              const WindowBatch& windows) const;
  /// Adds the nodes from tensor `input` to the probabilities, [packets, devices], and returns the
  /// name of that tensor.
  virtual std::string add_onnx_nodes(onnx::Graph& graph, const std::string& input,
                                     const SubModel& model) const;

  // Enrolment. Override both if RecipeTraits::supports_enrolment; the defaults throw Error.

  /// `backend` and `model` must outlive the result.
  virtual std::unique_ptr<Enroller> make_enroller(Backend& backend, SubModel& model) const;
  /// Changes each device index i in the trained state to `new_indices[i]`. An index of -1 removes
  /// the device, and equal indices merge devices.
  virtual void remap_devices(std::span<const int> new_indices, SubModel& model) const;

  // Address verification, for open-set recipes.

  /// Returns an accumulator of the frames that claim to be from `device_name`, or null if the
  /// recipe is not open-set. `cpu_backend` and `model` must outlive it.
  virtual std::unique_ptr<FrameFusion> make_frame_fusion(Backend& cpu_backend,
                                                         const SubModel& model,
                                                         const std::string& device_name) const;
  /// Returns the templates and the statistical model of Naming::fingerprint, or null if the recipe
  /// is not open-set.
  virtual const Gallery* find_gallery(const SubModel& /*model*/) const { return nullptr; }
  /// Returns whether the device with index `device` was enrolled with several transmit chains.
  virtual bool is_multi_chain_device(const SubModel& /*model*/, int /*device*/) const {
    return false;
  }

  // Benchmarks.

  /// Sets `model.trained_state` to random values of a realistic size.
  virtual void initialize_randomly(SubModel& model) const = 0;
  /// Returns a function that runs one training step on synthetic data and waits for `backend`, or
  /// an empty function if the recipe has no epochs.
  virtual std::function<void()> make_benchmark_step(Backend& /*backend*/,
                                                    const SubModel& /*model*/) const {
    return {};
  }

 private:
  RecipeTraits traits_;
};

inline bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

/// Returns all recipes, in the order of the registry.
std::span<const Recipe* const> get_recipes();
/// Throws Error, listing the valid names, if no recipe has `name`.
const Recipe& get_recipe(std::string_view name);
inline const Recipe& get_recipe(const SubModel& model) { return get_recipe(model.settings.recipe); }

/// The number of training locations in the TripletDANN paper's timings.
inline constexpr int kBenchmarkLocationCount = 2;

/// Returns a sub-model with a random trained state and kBenchmarkLocationCount locations, for
/// benchmarks.
SubModel make_random_model(TrainingSettings settings, Family family, int device_count = 15);

/// Returns the name of the sub-model's tensor `name` in a model file.
std::string get_tensor_name(const SubModel& model, std::string_view name);

/// Returns `count` samples of complex Gaussian noise, the same on each call, for benchmarks.
std::vector<Complex> make_benchmark_noise(size_t count);

[[noreturn]] void throw_missing_state(const SubModel& model);

/// Returns `model.trained_state`, const if `model` is. Throws Error unless it holds a `State`.
template <class State, class SubModelType>
auto& get_trained_state(SubModelType& model) {
  auto* state = std::any_cast<State>(&model.trained_state);
  if (state == nullptr) throw_missing_state(model);
  return *state;
}

}  // namespace rfprint
