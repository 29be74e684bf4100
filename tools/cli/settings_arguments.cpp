#include "tools/cli/settings_arguments.hpp"

#include <fmt/format.h>

#include <array>

#include "io/file.hpp"
#include "runtime/data/json.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/model/settings.hpp"

namespace rfprint::cli {
namespace {

constexpr std::string_view kGeneralSettingsGroup = "Training";

/// Returns the help heading of the setting `name`.
std::string_view get_setting_group(std::string_view name) {
  constexpr std::array<OptionGroup, 7> kGroups{{
      {"Optimisation (neural networks)",
       " epochs batch learning_rate learning_rate_decay weight_decay beta1 beta2 epsilon "},
      {"Losses (neural networks)",
       " schedule warmup_epochs device_weight channel_weight triplet_weight margin "},
      {"Augmentation", " augment augment_channels augment_tgn phase "},
      {"Input window", " transient_samples preamble_samples burst_samples sample_rate_hz cfo dc "},
      {"Open-set detection", " stranger_false_alarms min_snr_db "},
      {"Spectral features", " bins window psd_method integration neighbours "},
      {"Architecture (neural networks)", " widths taps hidden leak latent adversary_hidden "},
  }};
  return find_option_group(kGroups, name, kGeneralSettingsGroup);
}

}  // namespace

void apply_config_file(const std::string& path, TrainingSettings& settings) {
  const MappedFile file(path);
  try {
    apply_settings(parse_settings_json(file.get_bytes()), settings);
  } catch (const std::exception& error) {
    throw UsageError(path + ": " + error.what());
  }
}

void add_setting_options(Command& command, TrainingSettings& settings,
                         const std::function<bool(std::string_view)>& is_included) {
  for_each_setting(settings, [&](std::string_view name, auto& field, std::string_view help) {
    if (!is_included(name)) return;
    command.begin_group(get_setting_group(name));
    command.add_option(make_flag(name), &field, help);
  });
}

std::shared_ptr<const std::string> add_training_options(
    Command& command, TrainingSettings& settings, const std::set<std::string_view>& excluded) {
  // Either --config or --recipe may select the recipe. Both reset the settings to that recipe's
  // defaults and then apply the file.
  auto config_path = std::make_shared<std::string>();
  const bool has_recipe_option = !excluded.contains("recipe");
  const auto read_config = [=, &settings](const std::string& path) {
    *config_path = path;
    const Json previous_values = settings_to_json(settings);
    apply_config_file(path, settings);
    const Json values = settings_to_json(settings);
    for (const std::string_view name : excluded) {
      if (values.at(name) != previous_values.at(name))
        throw UsageError(
            fmt::format("{}: {} has no effect, because this command sets it", path, name));
    }
    if (has_recipe_option) settings = get_recipe_defaults(settings.recipe);
    apply_config_file(path, settings);
  };
  const auto select_recipe = [config_path, &settings](const std::string& recipe) {
    settings = get_recipe_defaults(recipe);
    if (!config_path->empty()) apply_config_file(*config_path, settings);
    settings.recipe = recipe;
  };
  command.begin_group(kGeneralSettingsGroup);
  command
      .add_option("--config", read_config,
                  "JSON file of settings, such as {\"learning_rate\": 0.002}; flags override it")
      .set_value_name("FILE");
  add_setting_options(command, settings,
                      [&](std::string_view name) { return !excluded.contains(name); });
  for (Option& option : command.options) {
    if (option.names != "--recipe") continue;
    option.target = select_recipe;
    option.help +=
        fmt::format(" [default {}]. With --help, it shows that recipe's defaults", settings.recipe);
    option.set_value_name("NAME");
  }
  return config_path;
}

TrainingSettings rebase_settings(const Command& command, const TrainingSettings& settings,
                                 const std::string& config_path, TrainingSettings defaults) {
  if (!config_path.empty()) apply_config_file(config_path, defaults);
  const Json values = settings_to_json(settings);
  for (const auto& [name, value] : values.items()) {
    if (command.is_given(make_flag(name))) apply_settings(Json::object({{name, value}}), defaults);
  }
  return defaults;
}

TrainingSettings get_recipe_defaults(const std::string& recipe) {
  try {
    return TrainingSettings::of(recipe);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void check_settings(const TrainingSettings& settings) {
  try {
    settings.validate();
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void check_training_settings(const Command& command, const TrainingSettings& settings) {
  check_settings(settings);
  try {
    require_used_settings(settings,
                          [&](std::string_view name) { return command.is_given(make_flag(name)); });
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

}  // namespace rfprint::cli
