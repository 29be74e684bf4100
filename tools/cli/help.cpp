#include "tools/cli/help.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace rfprint::cli {
namespace {

constexpr size_t kHelpWidth = 100;

/// Formats `term`, followed by `description` word-wrapped between `column` and kHelpWidth. Text in
/// square brackets is not split across lines.
std::string format_help_row(std::string_view term, std::string_view description, size_t column) {
  std::string text;
  std::string line = fmt::format("  {} ", term);
  if (line.size() >= column) {
    text = fmt::format("  {}\n", term);
    line.clear();
  }
  line.resize(column - 1, ' ');
  while (!description.empty()) {
    const size_t search_start = description.starts_with('[') ? description.find(']') : 0;
    const std::string_view word = description.substr(0, description.find(' ', search_start));
    description.remove_prefix(std::min(word.size() + 1, description.size()));
    if (line.size() > column && line.size() + 1 + word.size() > kHelpWidth) {
      text += line + '\n';
      line.assign(column - 1, ' ');
    }
    line.append(" ").append(word);
  }
  return text + line + '\n';
}

template <class T>
bool has_target(const Option& option) {
  return std::holds_alternative<T*>(option.target);
}

/// Returns the placeholder for the option's value, such as "N" or "FILE...".
std::string get_value_name(const Option& option) {
  if (!option.choices.empty()) return fmt::format("{}", fmt::join(option.choices, "|"));
  std::string name = option.value_name;
  if (name.empty()) {
    name = has_target<int>(option) || has_target<uint64_t>(option)   ? "N"
           : has_target<float>(option) || has_target<double>(option) ? "X"
           : has_target<std::vector<int>>(option)                    ? "N,N,..."
                                                                     : "TEXT";
  }
  return has_target<std::vector<std::string>>(option) && !option.is_repeatable ? name + "..."
                                                                               : name;
}

/// Returns the current value of the option's target, or an empty string if it is unset. A number
/// outside the option's range means unset.
std::string format_default(const Option& option) {
  return std::visit(
      [&]<class Target>(const Target& target) -> std::string {
        if constexpr (std::is_same_v<Target, std::string*>) {
          return *target;
        } else if constexpr (std::is_same_v<Target, std::vector<int>*>) {
          return fmt::format("{}", fmt::join(*target, ","));
        } else if constexpr (std::is_arithmetic_v<std::remove_pointer_t<Target>> &&
                             !std::is_same_v<Target, bool*>) {
          const auto value = static_cast<double>(*target);
          if (option.range && (value < option.range->first || value > option.range->second))
            return "";
          return fmt::format("{}", *target);
        } else {
          return "";
        }
      },
      option.target);
}

std::string format_option_help(const Option& option) {
  constexpr size_t kDescriptionColumn = 30;
  std::string term = option.is_positional() ? get_value_name(option) : option.names;
  if (const size_t comma = term.find(",-"); comma != std::string::npos) term.insert(comma + 1, " ");
  if (!option.is_positional() && !has_target<bool>(option)) term += ' ' + get_value_name(option);

  std::vector<std::string> details;
  if (option.is_required && !option.is_positional()) details.emplace_back("required");
  if (option.range)
    details.push_back(fmt::format("{:.8g} to {:.8g}", option.range->first, option.range->second));
  if (const std::string value = format_default(option); !value.empty() && !option.is_required)
    details.push_back("default " + value);
  const std::string suffix = details.empty() ? "" : fmt::format(" [{}]", fmt::join(details, "; "));
  return format_help_row(term, option.help + suffix, kDescriptionColumn);
}

std::string format_usage(const Command& command) {
  std::string usage = "Usage: rfprint " + command.name;
  for (const Option& option : command.options) {
    if (!option.is_positional()) continue;
    usage += option.is_required ? ' ' + get_value_name(option)
                                : fmt::format(" [{}]", get_value_name(option));
  }
  for (const Option& option : command.options) {
    if (option.is_positional() || !option.is_required) continue;
    usage += fmt::format(" {} {}", option.names.substr(0, option.names.find(',')),
                         get_value_name(option));
  }
  return usage + " [OPTIONS]\n";
}

}  // namespace

std::string format_program_help(std::span<const CommandEntry> entries) {
  constexpr size_t kSummaryColumn = 14;
  std::string text =
      "RF fingerprinting: identifies the Wi-Fi transmitter of a packet from raw I/Q samples.\n\n"
      "Usage: rfprint COMMAND [OPTIONS]\n";
  for (std::string_view group; const CommandEntry& entry : entries) {
    if (group != entry.group) text += fmt::format("\n{}:\n", entry.group);
    group = entry.group;
    text += format_help_row(entry.command->name, entry.command->summary, kSummaryColumn);
  }
  return text + "\nOptions:\n" +
         format_help_row("-h, --help", "Print this text, or after a command its options",
                         kSummaryColumn) +
         format_help_row("--version", "Print the version", kSummaryColumn) +
         "\nExamples:\n  rfprint demo\n  rfprint train captures/ -o home.model\n";
}

std::string format_command_help(const Command& command) {
  // The groups are listed in order of first appearance, after the positional arguments.
  std::vector<std::string> groups{"Arguments"};
  for (const Option& option : command.options) {
    if (std::ranges::count(groups, option.group) == 0) groups.push_back(option.group);
  }
  std::string text = command.summary + ".\n\n" + format_usage(command);
  for (const std::string& group : groups) {
    std::string rows;
    for (const Option& option : command.options) {
      if (option.group == group && !command.hidden_options.contains(option.get_long_name()))
        rows += format_option_help(option);
    }
    if (!rows.empty()) text += fmt::format("\n{}:\n{}", group, rows);
  }
  return text + fmt::format("\nExamples:\n  {}\n", fmt::join(command.examples, "\n  "));
}

}  // namespace rfprint::cli
