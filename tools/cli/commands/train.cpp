#include <fmt/format.h>
#include "kernels/backend.hpp"
#include "rfprint/corpus.hpp"
#include "runtime/data/packet_filter.hpp"
#include "runtime/recipes/recipe.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"
#include "tools/cli/settings_arguments.hpp"
#include "tools/cli/training_logger.hpp"

namespace rfprint::cli {
namespace {

/// Makes `backend` data-parallel over `ranks`. Throws Error unless all ranks use the same backend.
void join_backend_to_ranks(Backend& backend, const Ranks& ranks) {
  if (!ranks.is_equal_on_all_ranks(std::hash<std::string_view>()(backend.get_traits().name)))
    throw Error("only some of the ranks have a GPU; pass --backend cpu");
  backend.join(ranks);
}

/// Passes the packets that satisfy a filter to one corpus, and the others to a second.
class ValidationSplitter final : public PacketSink {
 public:
  ValidationSplitter(PacketFilter& filter, Corpus& training, Corpus& validation)
      : filter_(&filter), training_(&training), validation_(&validation) {}

  void begin(const Recording& recording) override {
    recording_ = recording;
    training_->begin(recording);
    validation_->begin(recording);
  }
  void take(std::span<const Packet> packets) override {
    for (const Packet& packet : packets)
      (filter_->select_packet(recording_, packet) ? validation_ : training_)->take({&packet, 1});
  }
  void end(int64_t /*undetected_count*/) override {}

 private:
  PacketFilter* filter_;
  Corpus* training_;
  Corpus* validation_;
  Recording recording_;
};

class TrainCommand final : public Command {
 public:
  TrainCommand()
      : Command("train", "Train a model on labelled captures",
                {"rfprint train kitchen.sigmf-meta --devices roster.csv -o home.model",
                 "rfprint train captures/ --recipe tripletdann --augment stored -o network.model",
                 "rfprint train days.npz --recipe cvcnn --validation-where day=3 -o days.model",
                 "rfprint train hall/ --warm-start network.model --epochs 5 -o tuned.model"}) {
    begin_group("Output");
    add_option("-o,--output", &output_path_, "Model file to write")
        .set_required()
        .set_value_name("FILE");
    overwrite_.add_option(*this);
    add_option("--resume", &is_resuming_, "Resume an interrupted run from its last finished epoch");
    config_path_ = add_training_options(*this, settings_);
    begin_group("Training");
    add_option("--devices", &roster_path_, "Roster CSV of the names and addresses to trust")
        .set_value_name("FILE");
    add_option("--validation", &validation_names_,
               "Input to validate on, instead of the end of each capture")
        .set_value_name("INPUT")
        .set_repeatable();
    add_option("--validation-where", &validation_conditions_,
               "Hold out the packets that satisfy a condition, such as day=3, for validation")
        .set_value_name("CONDITION")
        .set_repeatable();
    add_option("--warm-start", &warm_start_path_,
               "Network whose weights, recipe, input window and layer sizes training starts from")
        .set_value_name("MODEL");
    inputs_.add_options(*this);
  }

  void run(const ComputeOptions& compute) override {
    const std::optional<Model> warm_start = load_warm_start();
    check_training_settings(*this, settings_);
    const bool has_validation = !validation_names_.empty() || !validation_conditions_.empty();
    if (has_validation) reject_options({"--validation-share"}, "with a validation set");
    std::optional<PacketFilter> validation_filter;
    run_usage_check([&] { validation_filter.emplace("validation_where", validation_conditions_); });
    const std::unique_ptr<Ranks> ranks = compute.initialize_ranks();
    const bool is_root_rank = ranks->rank() == 0;
    const InputFiles inputs = inputs_.resolve_files();
    const InputFiles validation_inputs(validation_names_, inputs_.options.labels.file());
    inputs_.options.files_in_parallel = true;
    const Path checkpoint_path = output_path_ + ".checkpoint";
    if (is_root_rank) {
      for (const Path& output : {Path(output_path_), checkpoint_path})
        OverwritePolicy::check_not_input(output, validation_inputs, {});
      overwrite_.check_output(output_path_, inputs,
                              {roster_path_, *config_path_, warm_start_path_});
      OverwritePolicy::check_not_input(checkpoint_path, inputs,
                                       {roster_path_, *config_path_, warm_start_path_});
    }
    const bool has_epochs = get_recipe(settings_.recipe).get_traits().has_epochs;
    if (!has_epochs) reject_options({"--resume"}, "on the recipe " + settings_.recipe);

    if (!has_epochs && ranks->size() > 1) {
      log_message(settings_.recipe + " does not support data parallelism, so one rank trains it");
      if (!is_root_rank) return;
    }
    const int pass_count = has_epochs ? settings_.epochs * settings_.get_copy_count() : 1;
    const std::unique_ptr<Backend> backend =
        compute.make_backend(inputs_.estimate_cpu_seconds(inputs) * 5 * pass_count);
    if (has_epochs && ranks->size() > 1) join_backend_to_ranks(*backend, *ranks);

    const Roster roster = !roster_path_.empty() ? Roster::read(roster_path_)
                          : warm_start          ? warm_start->roster
                                                : Roster();
    Corpus corpus(roster);
    Corpus validation(roster);
    if (validation_conditions_.empty()) {
      read_packets(inputs.files, inputs_.options, *backend, corpus);
    } else {
      ValidationSplitter splitter(*validation_filter, corpus, validation);
      read_packets(inputs.files, inputs_.options, *backend, splitter);
      validation_filter->require_selection();
      if (corpus.get_datasets().empty() && !validation.get_datasets().empty())
        throw Error(
            "--validation-where selects every labelled packet, so none is left to train on");
    }
    if (!validation_names_.empty())
      read_packets(validation_inputs.files, inputs_.options, *backend, validation);
    const TrainingOptions training_options{has_validation ? &validation : nullptr,
                                           warm_start ? &*warm_start : nullptr};
    TrainingLogger logger(settings_.epochs);
    try {
      const Model model = train(*backend, corpus, settings_, logger,
                                {checkpoint_path, is_resuming_}, training_options);
      if (!is_root_rank) return;
      save_model(model, output_path_);
    } catch (const Stopped&) {
      if (exists(checkpoint_path))
        log_message("run the same command with --resume to continue from " +
                    checkpoint_path.string());
      throw;
    }
    remove_checkpoints(checkpoint_path);
    log_message("wrote " + output_path_);
  }

 private:
  /// Loads the model of --warm-start, if it is given, and takes the settings' defaults from it.
  std::optional<Model> load_warm_start() {
    if (warm_start_path_.empty()) return std::nullopt;
    Model model = load_model(warm_start_path_);
    const auto apply_defaults = [&](const std::string& recipe) {
      return rebase_settings(*this, settings_, *config_path_,
                             get_warm_start_settings(model, recipe));
    };
    // A flag or the configuration file may select another recipe than the model's.
    run_usage_check([&] { settings_ = apply_defaults(apply_defaults("").recipe); });
    return model;
  }

  InputArguments inputs_;
  OverwritePolicy overwrite_;
  std::string output_path_;
  std::string roster_path_;
  std::string warm_start_path_;
  std::vector<std::string> validation_names_;
  std::vector<std::string> validation_conditions_;
  std::shared_ptr<const std::string> config_path_;
  bool is_resuming_ = false;
  TrainingSettings settings_ = TrainingSettings::of("robust");
};

}  // namespace

std::unique_ptr<Command> make_train_command() { return std::make_unique<TrainCommand>(); }

}  // namespace rfprint::cli
