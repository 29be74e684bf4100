#include "runtime/recipes/recipe.hpp"

#include <fmt/format.h>

#include "kernels/base/random.hpp"
#include "kernels/ops/spectra.hpp"
#include "rfprint/error.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/recipes/window_classifier.hpp"
#include "runtime/recipes/window_selection.hpp"

namespace rfprint {
namespace {

[[noreturn]] void throw_unsupported(const Recipe& recipe, std::string_view operation) {
  throw Error(fmt::format("recipe {} does not support {}", recipe.get_traits().name, operation));
}

}  // namespace

void Recipe::validate_settings(const TrainingSettings& settings) const {
  settings.features.validate(FeatureKind::kPsd);
}

bool Recipe::uses_setting(const TrainingSettings& /*settings*/, std::string_view name) const {
  return is_one_of(name, {"recipe", "validation_share"}) || is_window_setting(name);
}

WindowShape Recipe::select_window(const TrainingSettings& settings, Family family,
                                  std::span<const Frame* const> frames) const {
  return family == Family::kBurst ? select_burst_window(settings, frames, Bispectrum::kMaxLength)
                                  : select_wifi_window(settings, family, frames);
}

std::vector<size_t> Recipe::get_onnx_input_shape(const SubModel& model) const {
  return {static_cast<size_t>(model.window.get_length()), 2};
}

std::vector<float> Recipe::make_onnx_inputs(Backend& /*backend*/, const SubModel& /*model*/,
                                            const WindowBatch& windows) const {
  const auto* values = reinterpret_cast<const float*>(windows.samples.data());
  return {values, values + 2 * windows.samples.size()};
}

std::string Recipe::add_onnx_nodes(onnx::Graph& /*graph*/, const std::string& /*input*/,
                                   const SubModel& /*model*/) const {
  throw_unsupported(*this, "ONNX export");
}

std::unique_ptr<Enroller> Recipe::make_enroller(Backend& /*backend*/, SubModel& /*model*/) const {
  throw_unsupported(*this, "enrolment");
}

void Recipe::remap_devices(std::span<const int> /*new_indices*/, SubModel& /*model*/) const {
  throw_unsupported(*this, "enrolment");
}

std::unique_ptr<FrameFusion> Recipe::make_frame_fusion(Backend& /*cpu_backend*/,
                                                       const SubModel& /*model*/,
                                                       const std::string& /*device_name*/) const {
  return nullptr;
}

std::unique_ptr<WindowClassifier> make_classifier(Backend& backend, const SubModel& model,
                                                  int batch_size) {
  return get_recipe(model).make_classifier(backend, model, batch_size);
}

SubModel make_random_model(TrainingSettings settings, Family family, int device_count) {
  get_recipe(settings.recipe).apply_automatic_settings(settings, family, kLargeSetPacketCount);
  SubModel model{.family = family,
                 .settings = settings,
                 .window = select_window(settings, family),
                 .channel_label_count = kBenchmarkLocationCount * settings.get_copy_count()};
  for (int i = 0; i < device_count; ++i) model.devices.push_back(std::to_string(i));
  get_recipe(model).initialize_randomly(model);
  return model;
}

std::string get_tensor_name(const SubModel& model, std::string_view name) {
  return fmt::format("{}.{}", get_family_name(model.family), name);
}

std::vector<Complex> make_benchmark_noise(size_t count) {
  std::vector<Complex> samples(count);
  Random random(0, RandomStream::kSelfTest);
  for (Complex& sample : samples) sample = random.next_complex_normal();
  return samples;
}

void throw_missing_state(const SubModel& model) {
  throw Error(fmt::format(
      "the {} sub-model has no trained state of recipe {}; expected the result of train() or "
      "load_model(), with settings.recipe unchanged",
      get_family_name(model.family), model.settings.recipe));
}

}  // namespace rfprint
