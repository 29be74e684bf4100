#include "tools/cli/command.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/output.hpp"

namespace rfprint::cli {

Option& Option::set_required(bool value) {
  is_required = value;
  return *this;
}

Option& Option::set_range(double min, double max) {
  range = {min, max};
  return *this;
}

Option& Option::set_choices(std::vector<std::string> values) {
  choices = std::move(values);
  return *this;
}

Option& Option::set_value_name(std::string_view name) {
  value_name = name;
  return *this;
}

Option& Option::set_repeatable() {
  is_repeatable = true;
  help += "; may be repeated";
  return *this;
}

Command::Command(std::string_view command_name, std::string_view command_summary,
                 std::initializer_list<const char*> command_examples)
    : name(command_name),
      summary(command_summary),
      examples(command_examples.begin(), command_examples.end()) {}

Command::~Command() = default;

void Command::begin_group(std::string_view title) { current_group_ = title; }

Option& Command::add_option(std::string_view names, Option::Target target, std::string_view help) {
  return options.emplace_back(Option{std::string(names), std::move(target), std::string(help),
                                     names.starts_with('-') ? current_group_ : "Arguments"});
}

void Command::hide_options(std::initializer_list<const char*> long_names) {
  hidden_options.insert(long_names.begin(), long_names.end());
}

bool Command::is_given(std::string_view long_name) const {
  return given_options.contains(make_parameter_name(long_name));
}

void Command::reject_options(std::initializer_list<const char*> long_names,
                             std::string_view reason) const {
  run_usage_check([&] {
    for (const char* long_name : long_names)
      rfprint::reject_options(given_options, {make_parameter_name(long_name)}, reason);
  });
}

void Command::check_hidden_options() const {
  for (const std::string& flag : hidden_options) {
    if (flag != "--backend" && flag != "--threads") {
      reject_options({flag.c_str()}, "on rfprint " + name);
    } else if (is_given(flag)) {
      log_message(fmt::format("{} has no effect on rfprint {}", flag, name));
    }
  }
}

void run_usage_check(const std::function<void()>& check) {
  try {
    check();
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

std::string make_parameter_name(std::string_view flag) {
  std::string parameter_name(flag.substr(flag.find_first_not_of('-')));
  std::ranges::replace(parameter_name, '-', '_');
  return parameter_name;
}

std::string_view find_option_group(std::span<const OptionGroup> groups,
                                   std::string_view parameter_name,
                                   std::string_view default_title) {
  const std::string delimited_name = std::string(" ").append(parameter_name).append(" ");
  for (const auto& [title, names] : groups) {
    if (names.find(delimited_name) != std::string_view::npos) return title;
  }
  return default_title;
}

std::string make_flag(std::string_view parameter_name) {
  std::string flag = std::string("--").append(parameter_name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

}  // namespace rfprint::cli
