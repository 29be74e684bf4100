#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "tools/cli/command.hpp"
#include "tools/cli/help.hpp"
#include "tools/cli/output.hpp"

namespace rfprint::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

/// Unlike CLI::Range, this validator rejects NaN.
CLI::Validator make_range_validator(double min, double max) {
  return {[=](const std::string& text) {
            double value = 0;
            const bool is_valid =
                CLI::detail::lexical_cast(text, value) && value >= min && value <= max;
            return is_valid
                       ? ""
                       : fmt::format("{} is not a number from {:.8g} to {:.8g}", text, min, max);
          },
          ""};
}

void register_option(CLI::App& app, const Option& option) {
  CLI::Option* parser_option = std::visit(
      [&]<class Target>(const Target& target) {
        if constexpr (std::is_same_v<Target, bool*>) {
          return app.add_flag(option.names, *target);
        } else if constexpr (std::is_same_v<Target, std::vector<int>*>) {
          return app.add_option(option.names, *target)->delimiter(',')->allow_extra_args(false);
        } else if constexpr (std::is_pointer_v<Target>) {
          return app.add_option(option.names, *target);
        } else {
          return app.add_option_function<std::string>(option.names, target);
        }
      },
      option.target);
  parser_option->required(option.is_required);
  if (option.is_repeatable) parser_option->allow_extra_args(false);
  if (option.range)
    parser_option->check(make_range_validator(option.range->first, option.range->second));
  if (!option.choices.empty()) parser_option->check(CLI::IsMember(option.choices));
}

void set_help_formatter(CLI::App& app, std::function<std::string()> format_help) {
  app.formatter_fn(
      [format = std::move(format_help)](const CLI::App* /*app*/, const std::string& /*name*/,
                                        CLI::AppFormatMode /*mode*/) { return format(); });
}

int run_program(int argc, char** argv) {
  constexpr const char* kIntroduction = "Getting started";
  constexpr const char* kCaptures = "Captures";
  constexpr const char* kModels = "Models and identification";
  constexpr const char* kExport = "Export";
  constexpr const char* kMeasurement = "Experiments and diagnostics";
  const auto entries = std::to_array<CommandEntry>({{kIntroduction, make_demo_command()},
                                                    {kCaptures, make_simulate_command()},
                                                    {kCaptures, make_record_command()},
                                                    {kCaptures, make_info_command()},
                                                    {kCaptures, make_detect_command()},
                                                    {kCaptures, make_survey_command()},
                                                    {kModels, make_train_command()},
                                                    {kModels, make_eval_command()},
                                                    {kModels, make_identify_command()},
                                                    {kModels, make_compare_command()},
                                                    {kModels, make_enroll_command()},
                                                    {kExport, make_features_command()},
                                                    {kExport, make_export_command()},
                                                    {kMeasurement, make_study_command()},
                                                    {kMeasurement, make_bench_command()},
                                                    {kMeasurement, make_selftest_command()}});

  CLI::App app("", "rfprint");
  app.set_version_flag("--version", RFPRINT_VERSION);
  app.require_subcommand(1);
  // The message may quote an argument, such as a file name that the shell expanded.
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return escape_control_characters(error.what()) + "\nRun with --help for more information.\n";
  });
  set_help_formatter(app, [&] { return format_program_help(entries); });
  ComputeOptions compute;
  const std::vector<Option> compute_options = compute.make_options();
  // These options are accepted both before and after the subcommand.
  for (const Option& option : compute_options) register_option(app, option);
  std::set<std::string> flags;
  for (const CommandEntry& entry : entries) {
    Command& command = *entry.command;
    command.options.insert(command.options.end(), compute_options.begin(), compute_options.end());
    CLI::App& subcommand = *app.add_subcommand(command.name);
    set_help_formatter(subcommand, [&command] { return format_command_help(command); });
    for (const Option& option : command.options) {
      register_option(subcommand, option);
      flags.insert(option.get_long_name());
    }
  }
  set_known_flags(std::move(flags));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }

  if (compute.threads > 0) set_threads(compute.threads);
  for (const CommandEntry& entry : entries) {
    Command& command = *entry.command;
    if (!app.got_subcommand(command.name)) continue;
    for (const CLI::App* parser : {&app, app.get_subcommand(command.name)}) {
      for (const CLI::Option* option : parser->parse_order())
        command.given_options.insert(make_parameter_name(option->get_name()));
    }
    command.check_hidden_options();
    command.run(compute);
  }
  return 0;
}

/// Occupies any closed standard descriptor, so that no file that is opened later receives its
/// number. The access mode is the opposite of the stream's, so using the stream still fails.
void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0)
      open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

void install_signal_handlers() {
  // Ignored, these signals become write errors, so that unwinding removes temporary files.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Without SA_RESTART, the signal also interrupts a blocking read. With SA_RESETHAND, a second
  // signal terminates the process.
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { stop_requested = true; };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

int report_error(const std::exception& error, int exit_status) {
  set_quiet(false);
  log_message(error.what());
  return exit_status;
}

}  // namespace
}  // namespace rfprint::cli

int main(int argc, char** argv) {
  namespace cli = rfprint::cli;
  cli::reserve_standard_descriptors();
  cli::install_signal_handlers();
  try {
    return cli::run_program(argc, argv);
  } catch (const cli::BrokenPipeError&) {
    return cli::kExitFailure;
  } catch (const cli::UsageError& error) {
    return cli::report_error(error, cli::kExitUsage);
  } catch (const std::exception& error) {
    return cli::report_error(error, cli::kExitFailure);
  }
}
