#include "runtime/training/warm_start.hpp"

#include "runtime/model/model_json.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/recipes/recipe.hpp"

namespace rfprint {
namespace {

bool is_architecture_setting(std::string_view name) {
  return is_one_of(name, {"widths", "taps", "hidden", "leak", "latent", "adversary_hidden"});
}

}  // namespace

void require_warm_start_support(const Model& model, std::string_view recipe) {
  if (model.parts.empty()) throw Error("the `warm_start` model has no sub-model");
  for (const Recipe* candidate : {&get_recipe(model.parts[0]), &get_recipe(recipe)}) {
    const RecipeTraits& traits = candidate->get_traits();
    if (traits.has_epochs) continue;
    throw Error(fmt::format("`warm_start` requires a neural network, which recipe {} is not{}",
                            traits.name,
                            traits.supports_enrolment ? "; enrol the new packets instead" : ""));
  }
}

TrainingSettings get_warm_start_settings(const Model& model, std::string_view recipe) {
  if (recipe.empty() && !model.parts.empty()) recipe = model.parts[0].settings.recipe;
  require_warm_start_support(model, recipe);
  TrainingSettings settings = TrainingSettings::of(recipe);
  const Json source_values = settings_to_json(model.parts[0].settings);
  Json inherited_values = Json::object();
  for (const auto& [name, value] : source_values.items()) {
    if ((is_window_setting(name) || is_architecture_setting(name)) &&
        get_recipe(recipe).uses_setting(settings, name))
      inherited_values[name] = value;
  }
  // Sub-models differ only in automatic settings, which the default selects again for each family.
  for (const SubModel& part : model.parts) {
    const Json values = settings_to_json(part.settings);
    for (const auto& [name, value] : values.items()) {
      if (value != source_values.at(name)) inherited_values.erase(name);
    }
  }
  apply_settings(inherited_values, settings);
  return settings;
}

void inherit_from_warm_start(const SubModel& source, SubModel& model) {
  model.training_digests = source.training_digests;
  const Json source_values = settings_to_json(source.settings);
  const Json values = settings_to_json(model.settings);
  for (const auto& [name, value] : values.items()) {
    if (is_window_setting(name) && value != source_values.at(name)) return;
  }
  model.window = source.window;
}

}  // namespace rfprint
