// Keyword arguments, which the Python layer passes as a JSON object.
#pragma once

#include <fmt/format.h>

#include "rfprint/error.hpp"
#include "runtime/data/json.hpp"
#include "runtime/input/option_checks.hpp"

namespace rfprint::python {

inline bool has_option(const Json& options, const char* name) {
  return options.contains(name) && !options[name].is_null();
}

/// Assigns the option `name` to `member`, unless it is absent or null.
template <class T>
void read_option(const Json& options, const char* name, T& member) {
  if (!has_option(options, name)) return;
  try {
    options[name].get_to(member);
  } catch (const Json::type_error&) {
    throw Error(fmt::format("`{}` is {:.60}; expected a value of type {}", name,
                            serialize_json(options[name]), Json(member).type_name()));
  }
}

/// Returns the names of the options that are neither null nor false.
inline OptionNames get_option_names(const Json& options) {
  OptionNames names;
  for (const auto& [name, value] : options.items()) {
    if (!value.is_null() && value != false) names.insert(name);
  }
  return names;
}

}  // namespace rfprint::python
