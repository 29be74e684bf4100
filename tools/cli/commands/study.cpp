#include "tools/study/study.hpp"
#include <fmt/format.h>
#include <ranges>
#include "io/control_characters.hpp"
#include "rfprint/simulator.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/recipes/recipe.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/settings_arguments.hpp"
#include "tools/study/capacity.hpp"
#include "tools/study/hold_out.hpp"

namespace rfprint::cli {
namespace {

/// Logs warnings and the start of each run, and shows the fraction of finished runs as a progress
/// bar.
class StudyLogger final : public study::StudyObserver {
 public:
  void on_run_start(int run_number, int run_count, const std::string& run_name) override {
    log_message(fmt::format("run {} of {}: {}", run_number, run_count, run_name));
    finished_fraction_ = static_cast<double>(run_number - 1) / run_count;
  }
  void warn(const std::string& message) override {
    if (logged_warnings_.insert(message).second) log_message(message);
  }
  void finished_epoch(const SubModel& model) override {
    show_progress(finished_fraction_,
                  fmt::format("epoch {}/{}", model.history.size(), model.settings.epochs));
  }

 private:
  double finished_fraction_ = 0;
  std::set<std::string> logged_warnings_;  ///< Many runs repeat a warning, which is logged once.
};

std::string format_percentage_table(const report::Table& table) {
  const auto get_row_name = [](const auto& row) { return std::get<std::string>(row[0]); };
  size_t name_width = table.title.size();
  for (const auto& row : table.rows) name_width = std::max(name_width, get_row_name(row).size());
  std::string text = fmt::format("{:<{}}", table.title, name_width);
  for (size_t i = 1; i < table.columns.size(); ++i)
    text += fmt::format(" {:>15}", escape_control_characters(table.columns[i]));
  for (const auto& row : table.rows) {
    text += fmt::format("\n{:<{}}", get_row_name(row), name_width);
    for (size_t i = 1; i < row.size(); ++i)
      text += fmt::format("{:>15.1f}%", std::get<double>(row[i]));
  }
  return text + '\n';
}

class StudyCommand final : public Command {
 public:
  StudyCommand()
      : Command("study", "Reproduce the papers' experiments, and write a report",
                {"rfprint study --paper tripletdann",
                 "rfprint study --paper 100-devices --sl captures/ --size paper -o results",
                 "rfprint study --hold-out receiver wisig.npz"}) {
    apply_size_preset(study::kQuickPreset);
    begin_group("Study");
    add_option("-o,--output", &output_directory_,
               "Directory for the runs and the report; an interrupted study resumes from it")
        .set_value_name("DIRECTORY");
    const auto select_size = [this](const std::string& size) {
      apply_size_preset(size == "paper" ? study::kPaperPreset : study::kQuickPreset);
    };
    add_option("--size", select_size,
               "Preset of the data and training sizes, quick by default; other options override it")
        .set_choices({"quick", "paper"});
    add_option("--paper", &paper_, "Paper whose experiments are run")
        .set_choices({"both", "tripletdann", "100-devices"});
    add_option("--folds", &plan_.fold_count, "Number of cross-validation folds").set_range(2, 100);
    add_option(
        "--training-locations", &plan_.training_location_count,
        "Number of locations, from the first, that may be trained on; the rest are test locations")
        .set_range(1, 1000);
    add_option("--augmented-epochs", &plan_.augmented_epochs,
               "Epochs of the runs with stored augmentation")
        .set_range(1, 1000);
    begin_group("Leave one group out");
    add_option("--hold-out", &hold_out_column_,
               "Compare the recipes on INPUT, with each value of this column, such as receiver or "
               "day, held out in turn")
        .set_value_name("COLUMN");
    add_option("--recipes", &recipe_names_, "Recipes to compare; by default, all")
        .set_value_name("NAME,NAME,...");
    begin_group("Captures");
    add_option("--sl", &input_names_[0],
               "Captures with all transmitters at one position (single location)")
        .set_value_name("INPUT");
    add_option("--ml", &input_names_[1],
               "Captures with each transmitter at its own position (multiple locations)")
        .set_value_name("INPUT");
    const size_t first_input_option = options.size();
    inputs_.add_options(*this, false);
    for (const Option& option : std::span(options).subspan(first_input_option + 1))
      input_option_names_.push_back(option.get_long_name());
    begin_group("Simulation (without --sl and --ml)");
    add_option("--devices", &device_count_,
               "Number of devices; by default 15 and 100, as in the papers")
        .set_range(2, 1000);
    add_option("--packets", &packets_per_device_,
               "Packets per device at each location; by default, that of --size")
        .set_range(2, 100'000);
    add_option("--test-locations", &size_.test_location_count, "Number of test locations")
        .set_range(1, 1000);
    // The study sets the excluded settings for each run.
    add_training_options(*this, plan_.settings,
                         {"recipe", "schedule", "augment", "channel_labels", "validation_share"});
  }

  void run(const ComputeOptions& compute) override {
    check_settings(plan_.settings);
    reject_unused_options();
    const std::unique_ptr<Ranks> ranks = compute.initialize_ranks();
    inputs_.options.files_in_parallel = true;
    const std::unique_ptr<Backend> backend = compute.make_backend(kUnboundedCpuSeconds);
    try {
      if (is_holding_out()) return run_hold_out(*backend, *ranks);
      const std::vector<study::PlacementDataset> placements = load_placements(*backend);
      if (ranks->size() > 1) run_assigned_experiments(*backend, placements, *ranks);
      if (ranks->rank() == 0) run_and_report(*backend, placements);
    } catch (const Stopped&) {
      log_message("run the same command again to resume");
      throw;
    }
  }

 private:
  bool is_holding_out() const { return !hold_out_column_.empty(); }
  bool is_simulated() const { return input_names_[0].empty() && input_names_[1].empty(); }
  bool includes_tripletdann() const { return paper_ != "100-devices"; }
  bool includes_capacity() const { return paper_ != "tripletdann"; }

  void reject_unused_options() const {
    if (is_holding_out() == inputs_.names.empty())
      throw UsageError(
          "--hold-out and INPUT require each other; the papers' experiments read --sl and --ml");
    if (is_holding_out()) {
      return reject_options({"--paper", "--folds", "--training-locations", "--augmented-epochs",
                             "--sl", "--ml", "--devices", "--packets", "--test-locations"},
                            "with --hold-out");
    }
    reject_options({"--recipes", "--stranger-false-alarms", "--min-snr-db", "--bins", "--window",
                    "--psd-method", "--integration", "--neighbours"},
                   "without --hold-out");
    if (is_simulated()) {
      for (const std::string& option_name : input_option_names_)
        reject_options({option_name.c_str()}, "without --sl, --ml or --hold-out");
    } else {
      reject_options({"--devices", "--packets", "--test-locations"},
                     "with --sl or --ml, which replace the simulated captures");
    }
    if (includes_tripletdann()) return;
    const std::string reason = "with --paper 100-devices";
    reject_options({"--folds", "--training-locations", "--augmented-epochs"}, reason);
    if (!input_names_[0].empty()) reject_options({"--ml"}, reason + " and --sl");
    for_each_setting(plan_.settings,
                     [&](std::string_view setting, const auto&... /*field_and_help*/) {
                       if (setting != "epochs" && setting != "seed")
                         reject_options({make_flag(setting).c_str()}, reason);
                     });
    if (is_given("--config"))
      log_message("--paper 100-devices uses only epochs and seed from --config");
  }

  void apply_size_preset(const study::SizePreset& size) {
    size_ = size;
    plan_.settings.epochs = size.epochs;
    plan_.settings.batch = size.batch_size;
    plan_.augmented_epochs = size.augmented_epochs;
  }

  study::CapacityPlan make_capacity_plan() const {
    return {device_count_ != 0 ? device_count_ : 100,
            packets_per_device_ != 0 ? packets_per_device_ : size_.beacons_per_device,
            size_.test_location_count, plan_.settings.epochs, plan_.settings.seed};
  }

  void read_inputs(Backend& backend, PacketSink& sink) {
    const InputFiles inputs = inputs_.resolve_files();
    read_packets(inputs.files, inputs_.options, backend, sink);
  }

  /// Returns a recipe's settings in its paper, with the changes of --size, --config and the flags.
  TrainingSettings make_hold_out_settings(const std::string& recipe_name) const {
    TrainingSettings settings = get_recipe_defaults(recipe_name);
    const Recipe& recipe = get_recipe(recipe_name);
    if (is_one_of(recipe_name, {"cvcnn", "dann", "tripletcnn", "tripletdann", "cis-cnn2d"})) {
      settings = TrainingSettings{};
      settings.recipe = recipe_name;
    }
    const Json paper_values = settings_to_json(TrainingSettings{});
    const Json values = settings_to_json(plan_.settings);
    Json changes = Json::object();
    for (const auto& [setting, value] : values.items()) {
      const bool is_changed = value != paper_values.at(setting) || is_given(make_flag(setting));
      if (is_changed && recipe.uses_setting(settings, setting)) changes[setting] = value;
    }
    apply_settings(changes, settings);
    check_settings(settings);
    return settings;
  }

  void run_hold_out(Backend& backend, const Ranks& ranks) {
    study::HoldOutPlan plan{hold_out_column_, {}};
    for (const auto name_range : std::views::split(recipe_names_, ','))
      plan.settings.push_back(make_hold_out_settings({name_range.begin(), name_range.end()}));
    for (const Recipe* recipe : get_recipes()) {
      if (recipe_names_.empty())
        plan.settings.push_back(make_hold_out_settings(std::string(recipe->get_traits().name)));
    }
    for_each_setting(
        plan_.settings, [&](std::string_view setting, const auto&... /*field_and_help*/) {
          if (std::ranges::none_of(plan.settings, [&](const TrainingSettings& settings) {
                return get_recipe(settings.recipe).uses_setting(settings, setting);
              }))
            reject_options({make_flag(setting).c_str()}, "on these recipes");
        });
    // The groups are the domains that the adversary and the triplet loss work across.
    std::vector<std::string>& channel_columns = inputs_.options.columns.channel_columns;
    if (channel_columns.empty()) channel_columns = {hold_out_column_};
    study::LabelledPackets packets;
    read_inputs(backend, packets);
    study::run_hold_out_study(backend, packets.get_dataset(), plan, output_directory_, logger_,
                              {ranks.rank(), ranks.size()});
    ranks.is_equal_on_all_ranks(0);  // This collective acts as a barrier.
    if (ranks.rank() != 0) return;
    const report::Report study_report = study::make_hold_out_report(
        packets.get_dataset(), plan, output_directory_, packets.is_simulated);
    publish_report(study_report, format_percentage_table(study_report.tables[0]));
  }

  void publish_report(const report::Report& study_report, const std::string& text) const {
    const Path report_path = Path(output_directory_) / "report.html";
    report::write_report(study_report, report_path);
    write_stdout(study_report.title + '\n' + text);
    log_message("wrote " + report_path.string());
  }

  std::vector<study::PlacementDataset> load_placements(Backend& backend) {
    std::vector<study::PlacementDataset> placements;
    for (size_t i = 0; i < input_names_.size(); ++i) {
      if (is_simulated() ? !includes_tripletdann() : input_names_[i].empty()) continue;
      study::PlacementDataset& placement =
          placements.emplace_back(i == 0 ? "SL" : "ML", plan_.training_location_count);
      log_message(fmt::format("{} the {} captures", is_simulated() ? "simulating" : "reading",
                              placement.name));
      if (!is_simulated()) {
        inputs_.names = input_names_[i];
        read_inputs(backend, placement);
        continue;
      }
      const Scenario scenario{
          .seed = plan_.settings.seed,
          .devices = device_count_ != 0 ? device_count_ : 15,
          .placement = i == 0 ? Placement::kSingleLocation : Placement::kMultiLocation};
      const int frames_per_device =
          packets_per_device_ != 0 ? packets_per_device_ : size_.packets_per_device;
      for (int location = 0; location < plan_.training_location_count + size_.test_location_count;
           ++location)
        receive_location(backend, scenario, location, frames_per_device, placement);
    }
    return placements;
  }

  /// Executes this rank's runs, and waits until every rank has written its results.
  void run_assigned_experiments(Backend& backend,
                                std::span<const study::PlacementDataset> placements,
                                const Ranks& ranks) {
    const study::RankAssignment assignment{ranks.rank(), ranks.size()};
    set_quiet(false);
    if (includes_tripletdann())
      study::run_tripletdann_study(backend, placements, plan_, output_directory_, logger_,
                                   assignment);
    if (report::Report discarded_report; includes_capacity()) {
      study::run_capacity_study(backend, is_simulated() ? nullptr : placements.data(),
                                make_capacity_plan(), output_directory_, logger_, discarded_report,
                                assignment);
    }
    ranks.is_equal_on_all_ranks(0);  // This collective acts as a barrier.
  }

  /// Executes the runs that have no stored result, writes the report and prints its main tables.
  void run_and_report(Backend& backend, std::span<const study::PlacementDataset> placements) {
    report::Report study_report{placements.empty() || placements[0].is_simulated
                                    ? "The 100-device study, on simulated data"
                                    : "The 100-device study",
                                ""};
    std::string text;
    if (includes_tripletdann()) {
      study_report = study::make_report(
          backend, placements, plan_,
          study::run_tripletdann_study(backend, placements, plan_, output_directory_, logger_));
      text = format_percentage_table(study_report.tables[0]);
    }
    if (includes_capacity()) {
      const size_t first_table_index = study_report.tables.size();
      study::run_capacity_study(backend, is_simulated() ? nullptr : placements.data(),
                                make_capacity_plan(), output_directory_, logger_, study_report);
      for (const report::Table& table : std::span(study_report.tables).subspan(first_table_index))
        text += format_percentage_table(table);
    }
    if (paper_ == "both")
      study_report.title.replace(0, study_report.title.find("study") + 5,
                                 "The TripletDANN and 100-device studies");
    publish_report(study_report, text);
  }

  std::string output_directory_ = "rfprint-study";
  std::array<std::vector<std::string>, 2> input_names_;  ///< Of --sl and --ml.
  InputArguments inputs_;
  std::vector<std::string> input_option_names_;
  std::string hold_out_column_;
  std::string recipe_names_;
  study::SizePreset size_{};
  study::Plan plan_;
  std::string paper_ = "both";
  int device_count_ = 0;
  int packets_per_device_ = 0;
  StudyLogger logger_;
};

}  // namespace

std::unique_ptr<Command> make_study_command() { return std::make_unique<StudyCommand>(); }

}  // namespace rfprint::cli
