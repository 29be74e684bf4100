#include "runtime/model/model_json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "rfprint/error.hpp"
#include "runtime/data/ssid_text.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/recipes/recipe.hpp"

namespace rfprint {
namespace {

/// Returns the shortest decimal that parses to the same float, so that 0.001F is written as 0.001.
Json make_json_value(float value) { return std::stod(fmt::format("{}", value)); }
template <class T>
Json make_json_value(const T& value) {
  return value;
}

template <class T>
bool is_convertible(const Json& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return value.is_string();
  } else if constexpr (std::is_floating_point_v<T>) {
    return value.is_number();
  } else if constexpr (std::is_integral_v<T>) {
    if (value.is_number_float()) {  // As in 12.0 or 1e3.
      const auto number = value.get<double>();
      return std::abs(number) <= 0x1p53 && number == std::trunc(number) &&
             std::in_range<T>(static_cast<int64_t>(number));
    }
    return value.is_number_unsigned()
               ? std::in_range<T>(value.get<uint64_t>())
               : value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
  } else {
    return value.is_array() &&
           std::all_of(value.begin(), value.end(), is_convertible<typename T::value_type>);
  }
}

template <class Record, class F>
void for_each_score(Record& record, F f) {
  f("device_loss", record.training.device_loss);
  f("device_accuracy", record.training.device_accuracy);
  f("channel_loss", record.training.channel_loss);
  f("channel_accuracy", record.training.channel_accuracy);
  f("triplet_loss", record.training.triplet_loss);
  f("lambda", record.lambda);
}

template <class Shape, class F>
void for_each_window_field(Shape& window, F f) {
  f("transient", window.transient);
  f("preamble", window.preamble);
  f("padding", window.padding);
  f("remove_cfo", window.remove_cfo);
  f("shortest", window.shortest);
  f("track_dc", window.track_dc);
  f("find_preamble", window.find_preamble);
  f("receiver_image_re", window.receiver_image.re);
  f("receiver_image_im", window.receiver_image.im);
}

}  // namespace

Json window_to_json(const WindowShape& window) {
  Json description;
  for_each_window_field(window,
                        [&](const char* name, const auto& field) { description[name] = field; });
  description["row_basis"] = window.row_basis;
  return description;
}

WindowShape parse_window(const Json& description) {
  WindowShape window;
  for_each_window_field(window,
                        [&](const char* name, auto& field) { description.at(name).get_to(field); });
  window.row_basis = description.value("row_basis", RowBasis::kFrame);  // Added in version 3.
  return window;
}

SubModel parse_sub_model(Family family, const Json& description) {
  SubModel model{family};
  model.settings.architecture.leak = 0;  // The value in files that predate this setting.
  apply_settings(description.at("settings"), model.settings);
  model.settings.validate();
  model.window = {model.settings.transient_samples,
                  model.settings.preamble_samples};  // Version 1 has no `input`.
  if (description.contains("input")) model.window = parse_window(description.at("input"));
  description.at("sample_rate_hz").get_to(model.window.rate_hz);
  model.window.validate(family);
  description.at("devices").get_to(model.devices);
  description.at("channel_labels").get_to(model.channel_label_count);
  for (const Json& entry : description.at("history")) {
    EpochRecord& record = model.history.emplace_back();
    for_each_score(record, [&](const char* name, float& score) { entry.at(name).get_to(score); });
    if (const Json& accuracy = entry.at("validation_accuracy"); !accuracy.is_null()) {
      record.validation_accuracy = accuracy.get<float>();
    }
  }
  return model;
}

Json parse_settings_json(std::string_view text) {
  std::set<std::string> keys;
  const auto check_value = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > 2) throw Error("the settings are nested; expected one object of names and values");
    if (event == Json::parse_event_t::key && depth == 1 &&
        !keys.insert(value.get<std::string>()).second)
      throw Error(fmt::format("the setting '{:.40}' occurs twice", value.get<std::string>()));
    return true;
  };
  try {
    return Json::parse(text, check_value, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.NAME.ID] REASON"
    throw Error(fmt::format("the text is not valid JSON in UTF-8: {}",
                            message.substr(message.find(' ') + 1)));
  }
}

Json settings_to_json(const TrainingSettings& settings) {
  Json values;
  for_each_setting(settings, [&](const char* name, const auto& field, const char* /*help*/) {
    values[name] = make_json_value(field);
  });
  return values;
}

void apply_settings(const Json& values, TrainingSettings& settings) {
  if (!values.is_object())
    throw Error(
        fmt::format("the settings are a JSON {}; expected a JSON object", values.type_name()));
  for (const auto& item : values.items()) {
    bool is_known = false;
    for_each_setting(settings, [&]<class T>(const char* name, T& field, const char* /*help*/) {
      if (item.key() != name) return;
      if (!is_convertible<T>(item.value())) {
        throw Error(fmt::format("{} is {}; expected a value of the same type as {}", name,
                                serialize_json(item.value()),
                                serialize_json(make_json_value(field))));
      }
      field = item.value().template get<T>();
      is_known = true;
    });
    if (!is_known) throw Error(fmt::format("unknown setting '{}'", item.key()));
  }
}

Json to_json_description(const SubModel& model) {
  Json history = Json::array();
  for (const EpochRecord& record : model.history) {
    Json& entry = history.emplace_back();
    for_each_score(record,
                   [&](const char* name, float score) { entry[name] = make_json_value(score); });
    entry["validation_accuracy"] =
        record.validation_accuracy ? make_json_value(*record.validation_accuracy) : Json();
  }
  Json description{{"sample_rate_hz", model.window.rate_hz},
                   {"input", window_to_json(model.window)},
                   {"devices", model.devices},
                   {"channel_labels", model.channel_label_count},
                   {"settings", settings_to_json(model.settings)},
                   {"history", std::move(history)}};
  get_recipe(model).extend_description(model, description);
  return description;
}

Json to_json_description(const Roster& roster) {
  Json description = Json::array();
  for (const auto& [name, device] : roster.devices()) {
    Json addresses = Json::array();
    for (const MacAddress& address : device.addresses) addresses.push_back(to_string(address));
    description.push_back(
        {{"name", name}, {"addresses", std::move(addresses)}, {"trusted", device.trusted}});
    if (device.allows_any_address) description.back()["any_address"] = true;
    for (const std::string& ssid : device.ssids)
      description.back()["ssids"].push_back(format_ssid(ssid));
  }
  return description;
}

Roster parse_roster(const Json& description) {
  Roster roster;
  for (const Json& entry : description) {
    Roster::Device device{{}, entry.at("trusted"), entry.value("any_address", false)};
    for (const Json& address : entry.at("addresses"))
      device.addresses.insert(parse_address(address.get<std::string>()).value());
    for (const Json& ssid : entry.value("ssids", Json::array()))
      device.ssids.insert(parse_ssid(ssid.get<std::string>()).value());
    roster.set_device(entry.at("name"), std::move(device));
  }
  return roster;
}

}  // namespace rfprint
