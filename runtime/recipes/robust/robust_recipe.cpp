// The `robust` recipe, whose trained state is a Gallery. docs/robust.md describes the method.
#include <algorithm>

#include "dsp/receiver/burst_preamble.hpp"
#include "kernels/ops/burst_statistics.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/recipes/robust/classifier.hpp"
#include "runtime/recipes/robust/frame_fusion.hpp"
#include "runtime/recipes/robust/onnx.hpp"
#include "runtime/recipes/robust/spaces.hpp"
#include "runtime/recipes/robust/storage.hpp"
#include "runtime/recipes/robust/training.hpp"

namespace rfprint {
namespace robust {
namespace {

/// The length of the measured 802.11b SYNC symbols, in samples at 20 MS/s.
constexpr int kDsssPreambleSamples = 20 * kSyncSymbols;

/// Returns the window for bursts that begin with an OFDM preamble, or nothing if fewer than 10% of
/// a sample of `frames` do. Public datasets contain many rows of noise, which the fit rejects
/// individually.
std::optional<WindowShape> select_preamble_window(const TrainingSettings& settings,
                                                  std::span<const Frame* const> frames) {
  std::vector<int> lengths;
  size_t examined_count = 0;
  size_t equalized_count = 0;
  for (size_t i = 0; i < frames.size(); i += frames.size() / 200 + 1, ++examined_count) {
    const BurstPreamble preamble(frames[i]->cut);
    if (!preamble.is_detected) continue;
    lengths.push_back(preamble.available_samples);
    equalized_count += preamble.is_equalized ? 1 : 0;
  }
  if (lengths.empty() || 10 * lengths.size() < examined_count) return std::nullopt;
  std::ranges::sort(lengths);
  // The fit excludes the last 8 samples of a window.
  const int length = std::min(
      {lengths[lengths.size() / 5] + 4, settings.preamble_samples, WindowShape{}.preamble});
  return WindowShape{.transient = settings.transient_samples,
                     .preamble = length,
                     .shortest = length - 8,
                     .find_preamble = true,
                     .row_basis = 2 * equalized_count > lengths.size() ? RowBasis::kEqualized
                                  : length < kMinChainSamples          ? RowBasis::kUnequalized
                                                                       : RowBasis::kFrame};
}

class RobustRecipe final : public Recipe {
 public:
  // One device is enough, because it is compared with a prior population and not with the others.
  RobustRecipe()
      : Recipe({.name = "robust",
                .summary = "impairment fit with open-set verification",
                .is_open_set = true,
                .supports_enrolment = true,
                .min_device_count = 1,
                .min_packets_per_device = kMinFrameCount}) {}

  void apply_defaults(TrainingSettings& settings) const override {
    settings.transient_samples = 32;
    settings.preamble_samples = kDsssPreambleSamples;
    settings.cfo = "keep";  // Applies only to bursts: a Wi-Fi frame's CFO is always removed.
    settings.dc = "tracked";
    settings.augment = "stored";
  }

  void validate_settings(const TrainingSettings& settings) const override {
    Recipe::validate_settings(settings);
    require_setting(settings.sample_rate_hz == WindowShape{}.rate_hz, "sample_rate_hz",
                    settings.sample_rate_hz, "20e6 in robust");
    require_setting(settings.preamble_samples >= kMinPreambleSamples, "preamble_samples",
                    settings.preamble_samples,
                    fmt::format("at least {} in robust", kMinPreambleSamples));
    require_setting(settings.burst_samples <= BurstStatistics::kMaxLength, "burst_samples",
                    settings.burst_samples,
                    fmt::format("at most {} in robust", BurstStatistics::kMaxLength));
  }

  bool uses_setting(const TrainingSettings& settings, std::string_view name) const override {
    // These control the TGn channels from which the covariance between locations is estimated.
    if (is_one_of(name, {"seed", "augment_channels", "augment_tgn", "phase"}))
      return settings.augment != "none";
    return is_one_of(name, {"augment", "stranger_false_alarms", "min_snr_db"}) ||
           Recipe::uses_setting(settings, name);
  }

  WindowShape select_window(const TrainingSettings& settings, Family family,
                            std::span<const Frame* const> frames) const override {
    if (family != Family::kBurst) {
      return {.transient = settings.transient_samples,
              .preamble = family == Family::kOfdm
                              ? std::min(settings.preamble_samples, WindowShape{}.preamble)
                              : std::clamp(settings.preamble_samples, 400, kDsssPreambleSamples)};
    }
    if (const std::optional<WindowShape> window = select_preamble_window(settings, frames))
      return *window;
    WindowShape window = Recipe::select_window(settings, family, frames);
    window.remove_cfo = settings.cfo == "remove";
    return window;
  }

  int get_padded_length(const TrainingSettings& /*settings*/,
                        const WindowShape& window) const override {
    return std::max(window.get_length(), BurstStatistics::kBins);
  }

  void train(const TrainingContext& context, SubModel& model) const override {
    if (model.window.find_preamble) {
      log_info(context.log,
               fmt::format("the bursts begin with {} samples of an OFDM preamble, which are fitted",
                           model.window.preamble));
    } else if (model.family == Family::kBurst) {
      log_info(context.log,
               "fewer than 10% of the bursts begin with an OFDM preamble, so their spectra and "
               "envelopes are measured instead");
    }
    train_gallery(context.backend, context.dataset, context.training_set, model, context.log);
  }

  std::unique_ptr<WindowClassifier> make_classifier(Backend& backend, const SubModel& model,
                                                    int batch_size) const override {
    return make_gallery_classifier(backend, model, batch_size);
  }

  size_t count_parameters(const SubModel& model) const override {
    return get_gallery(model).get_parameter_count();
  }

  void log_warnings(const SubModel& model, const LogCallback& log) const override {
    log_gallery_warnings(model, log);
  }

  void save(const SubModel& model, TensorWriter& writer) const override {
    write_gallery(model, writer);
  }

  void extend_description(const SubModel& model, Json& description) const override {
    description["gallery"] = describe_gallery(get_gallery(model));
  }

  void load(const TensorReader& file, const Json& description, SubModel& model) const override {
    read_gallery(file, description.at("gallery"), model);
  }

  std::vector<size_t> get_onnx_input_shape(const SubModel& /*model*/) const override {
    return {kOnnxInputShape.begin(), kOnnxInputShape.end()};
  }

  std::vector<float> make_onnx_inputs(Backend& backend, const SubModel& model,
                                      const WindowBatch& windows) const override {
    return robust::make_onnx_inputs(backend, model, windows);
  }

  onnx::Value add_onnx_nodes(onnx::Graph& graph, const onnx::Value& input,
                             const SubModel& model) const override {
    return add_onnx_gallery(graph, input, model);
  }

  std::unique_ptr<Enroller> make_enroller(Backend& backend, SubModel& model) const override {
    return make_gallery_enroller(backend, model);
  }

  void remap_devices(std::span<const int> new_indices, SubModel& model) const override {
    std::vector<DeviceTemplate>& templates = get_gallery(model).templates;
    for (DeviceTemplate& device_template : templates)
      device_template.device = new_indices[device_template.device];
    std::erase_if(templates,
                  [](const DeviceTemplate& device_template) { return device_template.device < 0; });
  }

  std::unique_ptr<FrameFusion> make_frame_fusion(Backend& cpu_backend, const SubModel& model,
                                                 const std::string& device_name) const override {
    return make_gallery_fusion(cpu_backend, model, device_name);
  }

  const Gallery* find_gallery(const SubModel& model) const override { return &get_gallery(model); }

  bool is_multi_chain_device(const SubModel& model, int device) const override {
    return std::ranges::any_of(
        get_gallery(model).templates, [&](const DeviceTemplate& device_template) {
          return device_template.device == device && device_template.space == kMultiChainSpace;
        });
  }

  void initialize_randomly(SubModel& model) const override { make_random_gallery(model); }
};

}  // namespace
}  // namespace robust

const Recipe& get_robust_recipe() {
  static const robust::RobustRecipe recipe;
  return recipe;
}

}  // namespace rfprint
