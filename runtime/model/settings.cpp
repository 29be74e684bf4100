#include "runtime/model/settings.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "kernels/ops/knn.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/recipes/recipe.hpp"

namespace rfprint {
namespace {

void require_weight(const char* name, float value) {
  require_setting(value >= 0 && value <= 1e6F, name, value, "0 to 1e6");
}

void require_fraction(const char* name, float value) {
  require_setting(value >= 0 && value < 1, name, value, "at least 0 and below 1");
}

}  // namespace

const std::string& get_recipe_help() {
  static const std::string help = [] {
    std::string text = "The method, which also sets the other defaults:";
    for (const Recipe* recipe : get_recipes())
      text += fmt::format(" {} ({}),", recipe->get_traits().name, recipe->get_traits().summary);
    text.pop_back();
    return text;
  }();
  return help;
}

bool is_window_setting(std::string_view name) {
  return is_one_of(name, {"transient_samples", "preamble_samples", "burst_samples",
                          "sample_rate_hz", "cfo", "dc"});
}

TrainingSettings TrainingSettings::of(std::string_view recipe) {
  TrainingSettings settings;
  settings.recipe = recipe;
  get_recipe(recipe).apply_defaults(settings);
  return settings;
}

void TrainingSettings::validate() const {
  require_setting(epochs >= 1 && epochs <= 100'000, "epochs", epochs, "1 to 100,000");
  require_setting(batch == 0 || (batch >= 2 && batch <= 8192), "batch", batch, "0, or 2 to 8,192");
  require_setting(warmup_epochs >= 0, "warmup_epochs", warmup_epochs, "at least 0");
  require_setting(channel_labels == "location" || channel_labels == "transmitter", "channel_labels",
                  channel_labels, "location or transmitter");
  require_setting(schedule == "ganin" || schedule == "ramp-down", "schedule", schedule,
                  "ganin or ramp-down");
  require_setting(is_one_of(augment, {"auto", "none", "stored", "fresh"}), "augment", augment,
                  "auto, none, stored or fresh");
  require_setting(augment_channels >= 1 && augment_channels <= 1000, "augment_channels",
                  augment_channels, "1 to 1,000");
  require_setting(augment_tgn.size() == 1 && augment_tgn >= "A" && augment_tgn <= "F",
                  "augment_tgn", augment_tgn, "A to F");
  require_setting(optimiser.epsilon >= 1e-30F && optimiser.epsilon <= 1, "epsilon",
                  optimiser.epsilon, "1e-30 to 1");
  require_fraction("validation_share", validation_share);
  require_weight("device_weight", objective.device_weight);
  require_weight("channel_weight", objective.channel_weight);
  require_weight("triplet_weight", objective.triplet_weight);
  require_weight("margin", objective.margin);
  require_weight("learning_rate", optimiser.learning_rate);
  require_weight("weight_decay", optimiser.weight_decay);
  require_fraction("beta1", optimiser.beta1);
  require_fraction("beta2", optimiser.beta2);
  require_fraction("leak", architecture.leak);
  require_setting(phase == "keep" || phase == "random", "phase", phase, "keep or random");
  require_setting(dc == "frame" || dc == "tracked", "dc", dc, "frame or tracked");
  require_setting(stranger_false_alarms >= 1e-6 && stranger_false_alarms <= 0.1,
                  "stranger_false_alarms", stranger_false_alarms, "1e-6 to 0.1");
  require_setting(std::abs(min_snr_db) <= 100, "min_snr_db", min_snr_db, "-100 to 100");
  require_setting(cfo == "keep" || cfo == "remove", "cfo", cfo, "keep or remove");
  require_setting(learning_rate_decay == "none" || learning_rate_decay == "cosine",
                  "learning_rate_decay", learning_rate_decay, "none or cosine");
  require_setting(neighbours >= 1 && neighbours <= KnnSearch::kMaxK, "neighbours", neighbours,
                  "1 to 64");
  require_setting(burst_samples == 0 || (burst_samples >= 16 && burst_samples <= 16384),
                  "burst_samples", burst_samples, "0, or 16 to 16,384");
  WindowShape{transient_samples, preamble_samples, 0, sample_rate_hz}.validate(Family::kDsss);
  get_recipe(recipe).validate_settings(*this);
}

void require_used_settings(const TrainingSettings& settings,
                           const std::function<bool(std::string_view)>& is_explicit) {
  const Recipe& recipe = get_recipe(settings.recipe);
  const Json values = settings_to_json(settings);
  const Json defaults = settings_to_json(TrainingSettings::of(settings.recipe));
  for (const auto& [name, value] : values.items()) {
    if (recipe.uses_setting(settings, name)) continue;
    if (value == defaults.at(name) && !(is_explicit && is_explicit(name))) continue;
    TrainingSettings augmented = settings;
    augmented.augment = "stored";
    if (recipe.uses_setting(augmented, name)) {
      throw Error(fmt::format(
          "`{}` has no effect on recipe {} with `augment={}`; remove it, or set `augment=stored`",
          name, settings.recipe, settings.augment));
    }
    std::vector<std::string_view> recipe_names;
    for (const Recipe* other : get_recipes()) {
      if (other->uses_setting(augmented, name)) recipe_names.push_back(other->get_traits().name);
    }
    throw Error(
        fmt::format("`{}` has no effect on recipe {}; remove it, or set `recipe` to one of {}",
                    name, settings.recipe, fmt::join(recipe_names, ", ")));
  }
}

WindowShape select_window(const TrainingSettings& settings, Family family,
                          std::span<const Frame* const> frames) {
  const Recipe& recipe = get_recipe(settings.recipe);
  WindowShape window = recipe.select_window(settings, family, frames);
  window.track_dc = settings.dc == "tracked";
  window.padding = recipe.get_padded_length(settings, window) - window.get_length();
  return window;
}

}  // namespace rfprint
