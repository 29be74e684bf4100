// Access to a network's parameters by tensor name.
#include "runtime/recipes/networks/weights.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "runtime/model/settings.hpp"
#include "runtime/model/version.hpp"
#include "runtime/recipes/networks/network_model.hpp"

namespace rfprint {
namespace {

bool is_adversary_tensor(const std::string& name) { return name.starts_with("channel_"); }

template <class Tensors>
auto find_tensor(const Tensors& tensors, std::string_view name) {
  const auto entry =
      std::ranges::find_if(tensors, [&](const auto& tensor) { return tensor.name == name; });
  return entry == tensors.end() ? nullptr : &*entry;
}

/// Copies the output units of the devices that both sub-models have. `source_tensor` and `tensor`
/// have the device index as their last axis.
int copy_device_units(const SubModel& source, const WeightTensor& source_tensor,
                      const std::vector<std::string>& devices, std::span<float> values) {
  int matched_count = 0;
  for (size_t label = 0; label < devices.size(); ++label) {
    const size_t source_label =
        std::ranges::find(source.devices, devices[label]) - source.devices.begin();
    if (source_label == source.devices.size()) continue;
    ++matched_count;
    for (size_t row = 0; row < values.size() / devices.size(); ++row)
      values[row * devices.size() + label] =
          source_tensor.values[row * source.devices.size() + source_label];
  }
  return matched_count;
}

void validate_weight_tensor(const WeightTensor& weight, const Network& network) {
  const ParameterTensor* tensor = find_tensor(network.tensors, weight.name);
  if (tensor == nullptr) {
    std::vector<std::string> names(network.tensors.size());
    std::ranges::transform(network.tensors, names.begin(), &ParameterTensor::name);
    throw Error(fmt::format("the network has no tensor '{}'; expected one of {}", weight.name,
                            fmt::join(names, ", ")));
  }
  if (weight.shape != tensor->shape || weight.values.size() != tensor->size()) {
    throw Error(fmt::format("tensor '{}' has {} values and the shape ({}); expected the shape ({})",
                            weight.name, weight.values.size(), fmt::join(weight.shape, ", "),
                            fmt::join(tensor->shape, ", ")));
  }
  if (!std::ranges::all_of(weight.values, [](float value) { return std::isfinite(value); }))
    throw Error(fmt::format("tensor '{}' contains NaN or infinite values", weight.name));
}

}  // namespace

std::vector<WeightTensor> get_weights(const SubModel& model) {
  const Network network = networks::make_network(model);
  const std::span<const float> parameters = networks::get_parameters(model);
  std::vector<WeightTensor> weights;
  weights.reserve(network.tensors.size());
  for (const ParameterTensor& tensor : network.tensors) {
    const std::span<const float> values = parameters.subspan(tensor.offset, tensor.size());
    weights.push_back({tensor.name, tensor.shape, {values.begin(), values.end()}});
  }
  return weights;
}

void set_weights(SubModel& model, std::span<const WeightTensor> weights,
                 const std::vector<std::string>& devices) {
  SubModel edited = model;
  if (!devices.empty()) {
    const std::set<std::string> distinct_names(devices.begin(), devices.end());
    if (distinct_names.size() != devices.size() || distinct_names.contains(""))
      throw Error("`devices` has an empty or a repeated name; expected distinct names");
    edited.devices = devices;
  }
  const Network network = networks::make_network(edited);
  for (const WeightTensor& weight : weights) validate_weight_tensor(weight, network);
  const std::vector<WeightTensor> previous_weights =
      model.trained_state.has_value() ? get_weights(model) : std::vector<WeightTensor>();
  networks::Parameters parameters = network.make_initial_parameters(model.settings.seed);
  for (const ParameterTensor& tensor : network.tensors) {
    const WeightTensor* weight = find_tensor(weights, tensor.name);
    if (weight == nullptr) weight = find_tensor(previous_weights, tensor.name);
    if (weight == nullptr || weight->shape != tensor.shape) {
      throw Error(fmt::format("`weights` lacks the tensor '{}' with the shape ({})", tensor.name,
                              fmt::join(tensor.shape, ", ")));
    }
    std::ranges::copy(weight->values, &parameters[tensor.offset]);
  }
  edited.trained_state = std::move(parameters);
  model = std::move(edited);
}

Model make_network_model(const TrainingSettings& settings, Family family, const WindowShape& window,
                         const std::vector<std::string>& devices,
                         std::span<const WeightTensor> weights) {
  settings.validate();
  require_used_settings(settings);
  window.validate(family);
  SubModel part{.family = family, .settings = settings, .window = window, .channel_label_count = 1};
  get_recipe(part).apply_automatic_settings(part.settings, family, 0);
  if (const WeightTensor* bias = find_tensor(weights, "channel_head.bias"))
    part.channel_label_count = static_cast<int>(bias->values.size());
  set_weights(part, weights, devices);
  return {.parts = {std::move(part)}, .version = std::string(get_version())};
}

int networks::copy_weights(const SubModel& source, SubModel& model) {
  const std::vector<WeightTensor> weights = get_weights(source);
  const Network network = make_network(model);
  const std::span<float> parameters = get_trained_state<Parameters>(model);
  const auto throw_mismatch = [](const std::string& difference) {
    throw Error(
        fmt::format("`warm_start` has another network: {}; keep its recipe, input window "
                    "and layer sizes",
                    difference));
  };
  int matched_count = 0;
  for (const ParameterTensor& tensor : network.tensors) {
    const std::span<float> values = parameters.subspan(tensor.offset, tensor.size());
    const WeightTensor* weight = find_tensor(weights, tensor.name);
    // The tensors of the latent layer precede these, so their other axis is known to match.
    if (tensor.name.starts_with("device_head.")) {
      matched_count = copy_device_units(source, *weight, model.devices, values);
    } else if (weight != nullptr && weight->shape == tensor.shape) {
      std::ranges::copy(weight->values, values.begin());
    } else if (!is_adversary_tensor(tensor.name)) {
      throw_mismatch(weight == nullptr
                         ? fmt::format("it has no tensor '{}'", tensor.name)
                         : fmt::format("its tensor '{}' has the shape ({}) instead of ({})",
                                       tensor.name, fmt::join(weight->shape, ", "),
                                       fmt::join(tensor.shape, ", ")));
    }
  }
  for (const WeightTensor& weight : weights) {
    if (!is_adversary_tensor(weight.name) && find_tensor(network.tensors, weight.name) == nullptr)
      throw_mismatch(fmt::format("it has the additional tensor '{}'", weight.name));
  }
  return matched_count;
}

}  // namespace rfprint
