#pragma once

#include "rfprint/settings.hpp"
#include "tools/cli/command.hpp"

namespace rfprint::cli {

/// Overwrites `settings` with the values in the JSON file at `path`. Throws UsageError if the file
/// is not valid JSON or has an unknown setting.
void apply_config_file(const std::string& path, TrainingSettings& settings);

/// Adds a flag, grouped by topic, for each setting whose name satisfies `is_included`.
void add_setting_options(Command& command, TrainingSettings& settings,
                         const std::function<bool(std::string_view)>& is_included);

/// Adds --config, and a flag for each setting that is not in `excluded`. Flags override the file,
/// which overrides the recipe's defaults. Returns the value of --config, which is set by parsing.
std::shared_ptr<const std::string> add_training_options(
    Command& command, TrainingSettings& settings, const std::set<std::string_view>& excluded = {});

/// Returns TrainingSettings::of(`recipe`). Throws UsageError if there is no such recipe.
TrainingSettings get_recipe_defaults(const std::string& recipe);
/// Throws UsageError if a setting is out of range.
void check_settings(const TrainingSettings& settings);
/// Like check_settings(), but also rejects a setting that has no effect on the recipe.
void check_training_settings(const Command& command, const TrainingSettings& settings);

/// Returns `defaults`, overridden by the file `config_path` unless that is empty, and then by the
/// members of `settings` whose flags are on the command line.
TrainingSettings rebase_settings(const Command& command, const TrainingSettings& settings,
                                 const std::string& config_path, TrainingSettings defaults);

}  // namespace rfprint::cli
