#include "tools/study/capacity.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/base/math.hpp"
#include "rfprint/simulator.hpp"
#include "runtime/training/training_set.hpp"

namespace rfprint::study {
namespace {

using report::Figure;

constexpr std::array<const char*, 3> kMethods{"psd-knn", "bispectrum-knn", "complex-resnet"};

/// A capture condition. The SNR and device-count sweeps use the first of kConditions.
struct Condition {
  const char* name;
  const char* key;
  Traffic traffic;
  double carrier_hz;
  bool line_of_sight;
  Placement placement = Placement::kSingleLocation;
};

constexpr std::array<Condition, 6> kConditions{
    {{"802.11b, channel 6, line of sight", "channel-6", Traffic::kDsss, 2437e6, true},
     {"802.11b, channel 6, no line of sight", "nlos", Traffic::kDsss, 2437e6, false},
     {"802.11b, channel 1, line of sight", "channel-1", Traffic::kDsss, 2412e6, true},
     {"OFDM, 5,180 MHz, line of sight", "5-ghz", Traffic::kOfdm, 5180e6, true},
     {"OFDM, 5,180 MHz, no line of sight", "5-ghz-nlos", Traffic::kOfdm, 5180e6, false},
     {"802.11b, channel 6, each device at its own position", "own-spots", Traffic::kDsss, 2437e6,
      true, Placement::kMultiLocation}}};

/// In per cent. `unseen_locations` is empty if the dataset has only one location.
struct Accuracy {
  double training_location;
  std::optional<double> unseen_locations;
};
using MethodAccuracies = std::array<Accuracy, kMethods.size()>;

class RunScheduler {
 public:
  RunScheduler(Backend& backend, const CapacityPlan& plan, Path output_directory,
               StudyObserver& observer, int run_count, RankAssignment assignment)
      : backend_(&backend),
        plan_(plan),
        output_directory_(std::move(output_directory)),
        observer_(&observer),
        run_count_(run_count),
        assignment_(assignment) {}

  /// Returns the stored result of the run `key`, or else trains each method on four fifths of the
  /// first location's packets from the first `device_count` devices.
  MethodAccuracies get_accuracies(const std::string& key,
                                  const std::function<Dataset()>& load_dataset, int device_count) {
    const Path result_path = output_directory_ / "runs" / ("devices-" + key + ".json");
    if (!assignment_.is_assigned(++started_count_)) return {};
    if (!exists(result_path)) {
      observer_->on_run_start(started_count_, run_count_, "100 devices: " + key);
      write_file(result_path, serialize_json(train_and_score(load_dataset(), device_count)) + '\n');
    }
    const Json results = Json::parse(MappedFile(result_path).get_bytes());
    MethodAccuracies accuracies{};
    for (auto* destination = accuracies.data(); const Json& result : results)
      *destination++ = {result.at(0), result.at(1).is_null()
                                          ? std::nullopt
                                          : std::optional(result.at(1).get<double>())};
    return accuracies;
  }

 private:
  Json train_and_score(const Dataset& dataset, int device_count) const {
    Split split = split_into_folds(dataset, {0, 1}, 4, 5);
    std::vector<int> unseen_entries;
    for (int index = 0; index < std::ssize(dataset.get_entries()); ++index) {
      if (dataset.get_entries()[index].channel_label > 0) unseen_entries.push_back(index);
    }
    for (std::vector<int>* part : {&split.training, &split.validation, &unseen_entries})
      std::erase_if(*part,
                    [&](int index) { return dataset.get_entries()[index].device >= device_count; });
    Json results;
    for (const char* method : kMethods) {
      TrainingSettings settings = TrainingSettings::of(method);
      settings.epochs = plan_.epochs;
      settings.batch = kQuickPreset.batch_size;
      settings.seed = plan_.seed;
      const SubModel model = train(*backend_, dataset, {split.training, {}}, settings, *observer_);
      const auto compute_accuracy_percent = [&](const std::vector<int>& entries) {
        return 100 * compute_accuracy(compute_confusion_matrix(*backend_, model, dataset, entries),
                                      entries.size());
      };
      results.push_back(
          {compute_accuracy_percent(split.validation),
           unseen_entries.empty() ? Json() : Json(compute_accuracy_percent(unseen_entries))});
    }
    return results;
  }

  Backend* backend_;
  CapacityPlan plan_;
  Path output_directory_;
  StudyObserver* observer_;
  int run_count_;
  RankAssignment assignment_;
  int started_count_ = 0;
};

Dataset simulate_dataset(Backend& backend, const Condition& condition, const CapacityPlan& plan) {
  const Scenario scenario{.seed = plan.seed,
                          .devices = plan.device_count,
                          .placement = condition.placement,
                          .line_of_sight = condition.line_of_sight,
                          .rate_hz = 40e6,
                          .carrier_hz = condition.carrier_hz,
                          .traffic = condition.traffic};
  Corpus corpus;
  // In total, the unseen locations get as many packets as the first location holds out.
  for (int location = 0; location <= plan.test_location_count; ++location)
    receive_location(backend, scenario, location,
                     location == 0
                         ? plan.packets_per_device
                         : ceil_div(plan.packets_per_device, 5 * plan.test_location_count),
                     corpus);
  return corpus.get_largest_dataset();
}

/// Two figures: accuracy at the training location, and at unseen locations.
class AccuracyCurves {
 public:
  AccuracyCurves(const std::string& title, const char* caption, const char* x_label) {
    for (const char* title_suffix : {", at the training location", ", at unseen locations"}) {
      Figure& figure = figures_.emplace_back(Figure{.kind = Figure::Kind::kLines,
                                                    .title = title + title_suffix,
                                                    .caption = caption,
                                                    .x_label = x_label,
                                                    .y_label = "Accuracy (%)",
                                                    .is_percentage = true});
      for (const char* method : kMethods) figure.series.push_back({method});
    }
  }

  void add_point(double x, const MethodAccuracies& accuracies) {
    for (size_t i = 0; i < accuracies.size(); ++i) {
      figures_[0].series[i].add_point(x, accuracies[i].training_location);
      if (accuracies[i].unseen_locations)
        figures_[1].series[i].add_point(x, *accuracies[i].unseen_locations);
    }
  }

  void add_to_report(report::Report& report) const {
    std::ranges::copy_if(figures_, std::back_inserter(report.figures),
                         [](const Figure& figure) { return !figure.series[0].x.empty(); });
  }

 private:
  std::vector<Figure> figures_;
};

std::vector<int> get_device_counts(int device_count) {
  std::vector<int> counts;
  for (const int count : {5, 10, 20, 40, 60, 80}) {
    if (count < device_count) counts.push_back(count);
  }
  return counts;
}

void add_row(const std::string& name, const MethodAccuracies& accuracies,
             std::array<report::Table, 2>& tables) {
  tables[0].rows.push_back({name});
  if (accuracies[0].unseen_locations) tables[1].rows.push_back({name});
  for (const Accuracy& accuracy : accuracies) {
    tables[0].rows.back().emplace_back(round_to_decimals(accuracy.training_location, 3));
    if (accuracy.unseen_locations)
      tables[1].rows.back().emplace_back(round_to_decimals(*accuracy.unseen_locations, 3));
  }
}

}  // namespace

void run_capacity_study(Backend& backend, const PlacementDataset* placement,
                        const CapacityPlan& plan, const Path& output_directory,
                        StudyObserver& observer, report::Report& report,
                        RankAssignment assignment) {
  constexpr int kMinSnrDb = -10;
  constexpr int kSnrLevelCount = 16;
  std::optional<Dataset> baseline_dataset;
  Json plan_description{{"epochs", plan.epochs}, {"seed", plan.seed}};
  if (placement != nullptr) {
    baseline_dataset = placement->get_dataset();
    plan_description["data"] =
        TrainingSet(*baseline_dataset, split_by_time(*baseline_dataset, 0).training, {})
            .compute_digest(*baseline_dataset);
  } else {
    plan_description.update({{"devices", plan.device_count},
                             {"packets", plan.packets_per_device},
                             {"test_locations", plan.test_location_count}});
  }
  initialize_output_directory(output_directory, "devices-plan.json", plan_description);
  const int device_count =
      baseline_dataset ? baseline_dataset->get_devices().size() : plan.device_count;
  const std::vector<int> counts = get_device_counts(device_count);
  const size_t condition_count = baseline_dataset ? 1 : kConditions.size();
  RunScheduler scheduler(backend, plan, output_directory, observer,
                         static_cast<int>(condition_count + counts.size()) + kSnrLevelCount,
                         assignment);
  const auto load_dataset = [&] {
    return baseline_dataset
               ? *baseline_dataset
               : baseline_dataset.emplace(simulate_dataset(backend, kConditions[0], plan));
  };

  const char* simulated_prefix =
      placement == nullptr || placement->is_simulated ? "simulated " : "";
  const std::string description = fmt::format("{} {}devices", device_count, simulated_prefix);
  std::array<report::Table, 2> tables{
      report::Table{description + ", at the training location",
                    "Per cent of the last fifth of each device's packets, as the paper scores.",
                    {"Captures"}},
      report::Table{
          description + ", at unseen locations", "Per cent, for the same models.", {"Captures"}}};
  for (report::Table& table : tables)
    table.columns.insert(table.columns.end(), kMethods.begin(), kMethods.end());
  const MethodAccuracies baseline_accuracies =
      scheduler.get_accuracies(kConditions[0].key, load_dataset, device_count);
  add_row(placement != nullptr ? placement->name : kConditions[0].name, baseline_accuracies,
          tables);

  AccuracyCurves by_count(fmt::format("Accuracy against the number of {}devices", simulated_prefix),
                          "The models are trained separately for each point.", "Devices");
  for (const int count : counts)
    by_count.add_point(
        count, scheduler.get_accuracies(fmt::format("count-{}", count), load_dataset, count));
  by_count.add_point(device_count, baseline_accuracies);
  AccuracyCurves by_snr("Accuracy against SNR, " + description,
                        "White noise is added over the whole sampled band after packet detection, "
                        "in both training and testing.",
                        "SNR (dB)");
  for (int snr = kMinSnrDb; snr < kMinSnrDb + 2 * kSnrLevelCount; snr += 2)
    by_snr.add_point(
        snr,
        scheduler.get_accuracies(
            fmt::format("snr-{}", snr),
            [&] { return load_dataset().copy_with_noise(static_cast<float>(snr)); }, device_count));
  baseline_dataset.reset();
  for (const Condition& condition : std::span(kConditions).subspan(1, condition_count - 1))
    add_row(condition.name,
            scheduler.get_accuracies(
                condition.key, [&] { return simulate_dataset(backend, condition, plan); },
                device_count),
            tables);

  std::ranges::copy_if(tables, std::back_inserter(report.tables),
                       [](const report::Table& table) { return !table.rows.empty(); });
  by_snr.add_to_report(report);
  by_count.add_to_report(report);
  report.summary += fmt::format(
      "{}The 100-device experiments train on four fifths of one location's packets{}; the ResNet "
      "takes {} epochs.",
      report.summary.empty() ? "" : " ",
      placement != nullptr
          ? ""
          : fmt::format(" ({} from each device, simulated at 40 MS/s)", plan.packets_per_device),
      plan.epochs);
}

}  // namespace rfprint::study
