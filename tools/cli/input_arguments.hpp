#pragma once

#include "rfprint/inputs.hpp"
#include "rfprint/model.hpp"
#include "tools/cli/command.hpp"

namespace rfprint::cli {

/// Adds the positional argument that names a model file.
void add_model_argument(Command& command, std::string& path);
/// Adds --format and --rate.
void add_raw_format_options(Command& command, RawOptions& raw);

/// The inputs of a subcommand, and the options that control how they are read.
struct InputArguments {
  InputArguments();

  /// Adds the positional inputs, and the options for formats, labels, detection and streams.
  void add_options(Command& command, bool is_required = true);
  /// Adds only the options for radios, pipes and replays.
  void add_stream_options(Command& command);

  /// Unless --rows was given, searches array rows for Wi-Fi frames if `model` has no sub-model for
  /// bursts.
  void configure_for_model(const Model& model);
  /// Completes `options`, and expands `names` to files. Throws UsageError if an option is invalid
  /// for a radio among them, or applies to none of them.
  InputFiles resolve_files();
  /// Estimates the CPU time to detect and classify the frames of `inputs`, at 100% occupancy.
  double estimate_cpu_seconds(const InputFiles& inputs) const;

  std::vector<std::string> names;
  InputOptions options;

 private:
  void add_column_options(Command& command);

  std::vector<std::string> column_assignments_;
  const Command* command_ = nullptr;  ///< The command that the options were added to.
};

}  // namespace rfprint::cli
