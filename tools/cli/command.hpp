// Declarative description of the subcommands. Only main.cpp includes CLI11, which is slow to
// compile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rfprint/error.hpp"
#include "runtime/input/option_checks.hpp"
#include "tools/cli/compute_options.hpp"

namespace rfprint::cli {

/// Invalid command-line usage. The program exits with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// An option or a positional argument.
struct Option {
  /// The variable that receives the parsed value, or a callback that receives its text.
  using Target =
      std::variant<bool*, int*, uint64_t*, float*, double*, std::string*, std::vector<int>*,
                   std::vector<std::string>*, std::function<void(const std::string&)>>;

  Option& set_required(bool value = true);
  /// Accepts only numbers in the closed interval [`min`, `max`].
  Option& set_range(double min, double max);
  Option& set_choices(std::vector<std::string> values);
  /// Sets the value's placeholder in the help text, such as "FILE".
  Option& set_value_name(std::string_view name);
  /// Makes a list option take one value each time it is given, so that inputs may follow it.
  Option& set_repeatable();

  bool is_positional() const { return names[0] != '-'; }
  /// Returns the last of `names`, such as "--output".
  std::string get_long_name() const { return names.substr(names.rfind(',') + 1); }

  std::string names;  ///< Such as "-o,--output", or a name without dashes if it is positional.
  Target target;
  std::string help;
  std::string group;  ///< The heading under which the help text lists it.
  std::string value_name{};
  bool is_required = false;
  std::optional<std::pair<double, double>> range{};
  std::vector<std::string> choices{};
  bool is_repeatable = false;
};

/// A subcommand. Its constructor declares the options, whose targets are its own members.
class Command {
 public:
  /// `command_examples` are complete command lines, which a test passes to the parser.
  Command(std::string_view command_name, std::string_view command_summary,
          std::initializer_list<const char*> command_examples);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command();

  virtual void run(const ComputeOptions& compute) = 0;

  /// Lists the options that are added after this call under the heading `title`.
  void begin_group(std::string_view title);
  /// Targets are assigned in the order of these calls, regardless of the command line's order. The
  /// returned reference is valid until the next call.
  Option& add_option(std::string_view names, Option::Target target, std::string_view help);
  /// Omits options that have no effect on this command from its help text.
  void hide_options(std::initializer_list<const char*> long_names);

  /// Returns whether the command line has the option `long_name`, such as "--epochs".
  bool is_given(std::string_view long_name) const;
  /// Throws UsageError, with the message "OPTION has no effect `reason`", if one of `long_names` is
  /// given.
  void reject_options(std::initializer_list<const char*> long_names, std::string_view reason) const;
  /// Throws UsageError if a hidden option is given. --backend and --threads, which every command
  /// accepts, are only reported.
  void check_hidden_options() const;

  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Option> options;
  std::set<std::string> hidden_options;
  OptionNames given_options;  ///< The parameter names of the options on the command line.

 private:
  std::string current_group_ = "Options";
};

/// A command, and the heading under which the program's help text lists it.
struct CommandEntry {
  const char* group;
  std::unique_ptr<Command> command;
};

/// A help heading, and the names of its parameters, each preceded and followed by a space.
using OptionGroup = std::pair<std::string_view, std::string_view>;

/// Returns the heading of the group that lists `parameter_name`, or else `default_title`.
std::string_view find_option_group(std::span<const OptionGroup> groups,
                                   std::string_view parameter_name, std::string_view default_title);

/// Calls `check`, and rethrows an Error from it as a UsageError.
void run_usage_check(const std::function<void()>& check);

/// Converts a flag to its parameter name, such as "--label-variable" to "label_variable".
std::string make_parameter_name(std::string_view flag);
/// Converts a parameter name to its flag, such as "label_variable" to "--label-variable".
std::string make_flag(std::string_view parameter_name);

std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_compare_command();
std::unique_ptr<Command> make_demo_command();
std::unique_ptr<Command> make_detect_command();
std::unique_ptr<Command> make_enroll_command();
std::unique_ptr<Command> make_eval_command();
std::unique_ptr<Command> make_export_command();
std::unique_ptr<Command> make_features_command();
std::unique_ptr<Command> make_identify_command();
std::unique_ptr<Command> make_info_command();
std::unique_ptr<Command> make_record_command();
std::unique_ptr<Command> make_selftest_command();
std::unique_ptr<Command> make_simulate_command();
std::unique_ptr<Command> make_study_command();
std::unique_ptr<Command> make_survey_command();
std::unique_ptr<Command> make_train_command();

}  // namespace rfprint::cli
