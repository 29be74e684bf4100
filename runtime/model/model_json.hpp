#pragma once

#include "rfprint/model.hpp"
#include "runtime/data/json.hpp"

namespace rfprint {

/// Parses the text of a configuration file: JSON in UTF-8, which may have comments. Throws Error if
/// it is malformed, or if a key occurs twice.
Json parse_settings_json(std::string_view text);

Json settings_to_json(const TrainingSettings& settings);
/// Overwrites each setting that is a key of `values`. Throws Error for an unknown key or a wrong
/// type.
void apply_settings(const Json& values, TrainingSettings& settings);

/// These two omit `rate_hz`, which files store beside the window.
Json window_to_json(const WindowShape& window);
WindowShape parse_window(const Json& description);

/// Returns all of `model` except its tensors.
Json to_json_description(const SubModel& model);
SubModel parse_sub_model(Family family, const Json& description);

Json to_json_description(const Roster& roster);
Roster parse_roster(const Json& description);

}  // namespace rfprint
