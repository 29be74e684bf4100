#include <fmt/format.h>
#include <algorithm>
#include "dsp/simulator/simulator.hpp"
#include "rfprint/corpus.hpp"
#include "rfprint/inference.hpp"
#include "rfprint/simulator.hpp"
#include "runtime/recipes/recipe.hpp"
#include "runtime/survey/survey_output.hpp"
#include "tools/cli/evaluation_text.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/overwrite_policy.hpp"
#include "tools/cli/settings_arguments.hpp"
#include "tools/cli/training_logger.hpp"
#include "tools/report/figures.hpp"
#include "tools/report/site_tables.hpp"

namespace rfprint::cli {
namespace {

/// Keeps the alerts, and counts the verdicts of the packets that are labelled as an impostor's.
struct AlertCollector final : MonitorObserver {
  explicit AlertCollector(std::set<std::string> labels) : impostor_labels(std::move(labels)) {}

  void on_event(const MonitorEvent& event) override {
    if (event.alert) events.push_back(event);
  }
  void on_verdict(const Packet& packet, const PacketVerdict& verdict) override {
    if (!impostor_labels.contains(packet.device)) return;
    ++impostor_frame_count;
    trusted_impostor_frame_count += verdict.verification.trusted ? 1 : 0;
  }

  std::set<std::string> impostor_labels;
  std::vector<MonitorEvent> events;
  int impostor_frame_count = 0;
  int trusted_impostor_frame_count = 0;
};

class DemoCommand final : public Command {
 public:
  DemoCommand()
      : Command("demo", "Survey a simulated office, enrol its radios, and alert on impostors",
                {"rfprint demo", "rfprint demo -o demo --recipe tripletdann --epochs 10"}) {
    add_option("-o,--output", &output_directory_,
               "Directory for the captures, the model and the report; by default, a new one")
        .set_value_name("DIRECTORY");
    overwrite_.add_option(*this);
    add_option("--seed", &scenario_.seed, "Random seed of the devices and the locations");
    const auto select_recipe = [this](const std::string& recipe) {
      settings_ = get_recipe_defaults(recipe);
    };
    add_option("--recipe", select_recipe,
               "Recipe to use instead of robust; a closed-set recipe trains at 200 locations "
               "instead of one")
        .set_value_name("NAME");
    add_option("--epochs", &settings_.epochs, "Training epochs, for a neural network")
        .set_range(1, 100'000);
  }

  void run(const ComputeOptions& compute) override {
    const RecipeTraits& traits = get_recipe(settings_.recipe).get_traits();
    if (!traits.has_epochs) reject_options({"--epochs"}, "with --recipe " + settings_.recipe);
    select_output_directory();
    create_directories(Path(output_directory_));
    overwrite_.lock_output(Path(output_directory_) / "model.safetensors");
    const std::unique_ptr<Backend> backend =
        compute.make_backend(traits.has_epochs ? 2.0 * settings_.epochs : 0);
    const Path directory = output_directory_;
    const int training_location_count = traits.is_open_set ? 1 : 200;
    if (traits.has_epochs) settings_.batch = 128;
    log_message(
        fmt::format("simulating {} same-model devices for training, and {} test locations with {} "
                    "additional unknown transmitters, in {}",
                    scenario_.devices, kTestLocationCount, kUnknownDeviceCount, output_directory_));
    const std::vector<Path> training_captures =
        simulate_locations(scenario_, 0, training_location_count,
                           std::max(200 / training_location_count, 5), directory / "train");
    Scenario test_scenario = scenario_;
    test_scenario.devices += kUnknownDeviceCount;
    const std::vector<Path> test_captures =
        simulate_locations(test_scenario, training_location_count, kTestLocationCount,
                           kTestFramesPerDevice, directory / "test");

    SurveyResult survey;
    if (traits.is_open_set) {
      Surveyor surveyor;
      read_packets(training_captures, {}, *backend, surveyor);
      survey = surveyor.find_radios(*backend);
      log_message(fmt::format("a survey found {} radios; trusting them all", survey.radios.size()));
    }
    write_file(directory / "devices.csv",
               traits.is_open_set ? format_roster(survey, true) : make_roster_of_true_addresses());
    Corpus corpus(Roster::read(directory / "devices.csv"));
    read_packets(training_captures, {}, *backend, corpus);
    TrainingLogger logger(settings_.epochs);
    const Model model = train(*backend, corpus, settings_, logger);
    save_model(model, directory / "model.safetensors");

    report::EvaluationReporter reporter(*backend, model);
    read_packets(test_captures, {}, *backend, reporter);
    const Evaluation& result = reporter.get_result();
    report::Report demo_report = reporter.make_report();
    std::string text = format_channel_table(result) + format_open_set_metrics(result);
    if (traits.is_open_set) {
      text += monitor_location(*backend, model, training_location_count + kTestLocationCount,
                               demo_report);
      demo_report.tables.insert(demo_report.tables.begin(), report::make_survey_table(survey));
      demo_report.summary =
          "A survey finds the radios of a simulated office, and a model enrols them at one "
          "location. It then monitors another location, which has impostors, and is scored at ten "
          "more. " +
          demo_report.summary;
    }
    report::write_report(demo_report, directory / "report.html");
    log_message("wrote " + (directory / "report.html").string());
    write_stdout(
        text +
        fmt::format(
            "Accuracy at {} unseen simulated locations: {:.1f}% of {} packets from {} devices\n",
            kTestLocationCount, 100 * result.overall.accuracy(), result.overall.count,
            scenario_.devices));
  }

 private:
  static constexpr int kUnknownDeviceCount = 5;
  static constexpr int kImpostorCount = 5;
  static constexpr int kTestLocationCount = 10;
  static constexpr int kTestFramesPerDevice = 40;

  /// Without --output, selects the first unused name of rfprint-demo, rfprint-demo-2 and so on.
  /// Throws Error if the demo would replace a file without --overwrite.
  void select_output_directory() {
    if (output_directory_.empty()) {
      output_directory_ = "rfprint-demo";
      for (int suffix = 2; !overwrite_.is_allowed() && exists(Path(output_directory_)); ++suffix)
        output_directory_ = fmt::format("rfprint-demo-{}", suffix);
    }
    for (const char* file : {"train", "test", "impostor", "monitor", "devices.csv",
                             "model.safetensors", "report.html", "report.csv", "report.json"}) {
      if (exists(Path(output_directory_) / file) && !overwrite_.is_allowed())
        throw Error(
            fmt::format("{}/{}: already exists; choose another directory, or pass --overwrite",
                        output_directory_, file));
    }
  }

  std::string get_address(int device) const {
    return to_string(Transmitter::draw(scenario_.seed, device, 1, 0).mac);
  }

  std::string make_roster_of_true_addresses() const {
    std::string roster = "name,address\n";
    for (int device = 0; device < scenario_.devices; ++device)
      roster += fmt::format("radio-{:02},{}\n", device + 1, get_address(device));
    return roster;
  }

  /// Monitors `location`, which also has an unknown transmitter, and kImpostorCount transmitters
  /// that each copy one device's address and CFO. Adds the alerts to the start of `demo_report`,
  /// and returns them as text.
  std::string monitor_location(Backend& backend, const Model& model, int location,
                               report::Report& demo_report) const {
    Scenario scenario = scenario_;
    scenario.impostors = kImpostorCount;
    scenario.devices += 1 + kImpostorCount;
    std::set<std::string> impostor_labels;
    for (int device = scenario.devices - kImpostorCount; device < scenario.devices; ++device)
      impostor_labels.insert(get_address(device));
    const Path directory = output_directory_;
    remove_all(directory / "monitor");  // Its state would suppress the alerts of an earlier run.
    AlertCollector collector(std::move(impostor_labels));
    Monitor monitor(backend, model, {directory / "monitor"}, collector);
    read_packets(
        simulate_locations(scenario, location, 1, kTestFramesPerDevice, directory / "impostor"), {},
        backend, monitor);

    const std::string outcome =
        fmt::format("Of {} impostors' {} frames, {} were trusted", kImpostorCount,
                    collector.impostor_frame_count, collector.trusted_impostor_frame_count);
    report::add_alerts(backend, model, collector.events,
                       fmt::format("At another location, {} impostors each copy a device's address "
                                   "and CFO, and a new radio uses its own address. {}.",
                                   kImpostorCount, outcome),
                       demo_report);
    std::string text;
    for (const MonitorEvent& event : collector.events)
      text += fmt::format("Alert: {}\n", event.message);
    return text + outcome + '\n';
  }

  std::string output_directory_;
  OverwritePolicy overwrite_;
  Scenario scenario_ = make_office_scenario();
  TrainingSettings settings_ = TrainingSettings::of("robust");
};

}  // namespace

std::unique_ptr<Command> make_demo_command() { return std::make_unique<DemoCommand>(); }

}  // namespace rfprint::cli
