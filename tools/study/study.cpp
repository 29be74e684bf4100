#include "tools/study/study.hpp"

#include <fmt/format.h>

#include "rfprint/error.hpp"
#include "runtime/input/simulation.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/training/training_set.hpp"

namespace rfprint::study {
namespace {

std::vector<Experiment> make_experiments(const PlacementDataset& placement, const Plan& plan) {
  const bool is_single_location = placement.name == "SL";
  const int aggregated_location_count =
      std::min(is_single_location ? 2 : 3, plan.training_location_count);
  std::vector<Experiment> experiments;
  const auto add_experiment = [&](const char* method, const char* recipe, int location_count,
                                  const char* schedule = "ganin",
                                  const char* augment = "none") -> TrainingSettings& {
    TrainingSettings settings = plan.settings;
    settings.recipe = recipe;
    settings.schedule = schedule;
    settings.augment = augment;
    settings.channel_labels = is_single_location ? "location" : "transmitter";
    return experiments
        .emplace_back(
            Experiment{method, location_count, settings,
                       location_count == aggregated_location_count || settings.augment != "none"})
        .settings;
  };
  for (int location_count = 1; location_count <= plan.training_location_count; ++location_count)
    add_experiment("CVCNN", "cvcnn", location_count);
  add_experiment("DANN", "dann", aggregated_location_count);
  add_experiment("TripletCNN", "tripletcnn", aggregated_location_count);
  add_experiment("TripletDANN, Ganin", "tripletdann", aggregated_location_count);
  add_experiment("TripletDANN, ramp-down", "tripletdann", aggregated_location_count, "ramp-down");
  add_experiment("CIS + CNN2D", "cis-cnn2d", aggregated_location_count);

  // The warm-up is scaled with the epoch count. Fresh and stored augmentation get equal step
  // counts.
  const auto set_epoch_count = [&](TrainingSettings& settings, int epochs) {
    settings.warmup_epochs =
        static_cast<int>(int64_t{settings.warmup_epochs} * epochs / settings.epochs);
    settings.epochs = epochs;
  };
  set_epoch_count(add_experiment("Augmented, Ganin", "tripletdann", 1, "ganin", "stored"),
                  plan.augmented_epochs);
  set_epoch_count(add_experiment("Augmented, ramp-down", "tripletdann", 1, "ramp-down", "stored"),
                  plan.augmented_epochs);
  set_epoch_count(add_experiment("Fresh channels", "tripletcnn", 1, "ganin", "fresh"),
                  plan.augmented_epochs * (1 + plan.settings.augment_channels));
  for (const Experiment& experiment : experiments) experiment.settings.validate();
  return experiments;
}

void validate_datasets(std::span<const PlacementDataset> placements, const Plan& plan) {
  for (const PlacementDataset& placement : placements) {
    if (placement.get_dataset().get_channel_labels().size() <= plan.training_location_count) {
      throw Error(fmt::format(
          "the {} captures have labelled frames at {} locations; expected {} training locations "
          "and at least one test location. Add captures, or lower `training_locations`",
          placement.name, placement.get_dataset().get_channel_labels().size(),
          plan.training_location_count));
    }
    if (placement.get_dataset().get_devices().get_sorted_names() !=
        placements[0].get_dataset().get_devices().get_sorted_names()) {
      throw Error("the SL and ML captures must have the same set of device labels");
    }
  }
}

Json describe_plan(std::span<const PlacementDataset> placements, const Plan& plan) {
  Json plan_description = settings_to_json(plan.settings);
  plan_description.update({{"augmented_epochs", plan.augmented_epochs},
                           {"folds", plan.fold_count},
                           {"training_locations", plan.training_location_count}});
  for (const PlacementDataset& placement : placements) {
    plan_description[placement.name + " data"] =
        TrainingSet(placement.get_dataset(), split_by_time(placement.get_dataset(), 0).training,
                    plan.settings)
            .compute_digest(placement.get_dataset());
  }
  return plan_description;
}

Json score_test_locations(Backend& backend, const SubModel& model,
                          const PlacementDataset& placement, const Plan& plan) {
  const Dataset& dataset = placement.get_dataset();
  Json confusions;
  std::vector<double> accuracy;
  for (int location = plan.training_location_count; location < dataset.get_channel_labels().size();
       ++location) {
    std::vector<int> entries;
    for (int index = 0; index < std::ssize(dataset.get_entries()); ++index) {
      if (dataset.get_entries()[index].channel_label == location) entries.push_back(index);
    }
    const ConfusionMatrix confusion = compute_confusion_matrix(backend, model, dataset, entries);
    accuracy.push_back(compute_accuracy(confusion, entries.size()));
    confusions.push_back(confusion);
  }
  return {{"accuracy", accuracy}, {"confusions", confusions}};
}

void accumulate_scores(const Json& result, const PlacementDataset& placement, const Plan& plan,
                       Scores& scores) {
  const std::vector<std::string>& locations =
      placement.get_dataset().get_channel_labels().get_names();
  scores.locations.assign(locations.begin() + plan.training_location_count, locations.end());
  scores.accuracy.push_back(result.at("accuracy"));
  const size_t device_count = placement.get_dataset().get_devices().size();
  scores.confusion.resize(device_count, std::vector<int64_t>(device_count));
  for (const Json& confusion : result.at("confusions")) {
    for (size_t i = 0; i < device_count * device_count; ++i)
      scores.confusion[i / device_count][i % device_count] +=
          confusion.at(i / device_count).at(i % device_count).get<int64_t>();
  }
}

}  // namespace

void LabelledPackets::begin(const Recording& recording) {
  is_simulated |= recording.receiver.starts_with(kSimulatedHardwarePrefix);
  corpus_.begin(recording);
}

void PlacementDataset::begin(const Recording& recording) {
  LabelledPackets::begin(recording);
  channel_label_ = recording.channel;
  plot_data.begin(recording);
}

void PlacementDataset::take(std::span<const Packet> packets) {
  LabelledPackets::take(packets);
  if (locations_.encode_label(channel_label_) >= training_location_count_) plot_data.take(packets);
}

void initialize_output_directory(const Path& output_directory, const char* file_name,
                                 const Json& plan_description) {
  create_directories(output_directory / "runs");
  const Path path = output_directory / "runs" / file_name;
  if (!exists(path)) return write_file(path, serialize_json(plan_description, 1) + '\n');
  const Json changes = Json::diff(Json::parse(MappedFile(path).get_bytes()), plan_description);
  if (changes.empty()) return;
  throw Error(
      fmt::format("{}: the existing study differs in {}; repeat its options, or choose another "
                  "output directory",
                  output_directory.string(), changes[0].at("path").get<std::string>().substr(1)));
}

std::vector<ExperimentResult> run_tripletdann_study(Backend& backend,
                                                    std::span<const PlacementDataset> placements,
                                                    const Plan& plan, const Path& output_directory,
                                                    StudyObserver& observer,
                                                    RankAssignment assignment) {
  validate_datasets(placements, plan);
  std::vector<ExperimentResult> experiment_results;
  for (const PlacementDataset& placement : placements) {
    for (const Experiment& experiment : make_experiments(placement, plan))
      experiment_results.push_back({&placement, experiment, {}, {}});
  }
  initialize_output_directory(output_directory, "plan.json", describe_plan(placements, plan));

  int started_count = 0;
  for (int fold = 0; fold < plan.fold_count; ++fold) {
    for (ExperimentResult& experiment_result : experiment_results) {
      const auto& [method, location_count, settings, is_compared] = experiment_result.experiment;
      const std::string name = fmt::format(
          "{}-{}-{}-{}-locations-{}-fold-{}", experiment_result.placement->name, settings.recipe,
          settings.schedule, settings.augment, location_count, fold + 1);
      const auto get_run_path = [&](const char* suffix) {
        return output_directory / "runs" / (name + suffix);
      };
      if (fold == 0) experiment_result.first_fold_model_path = get_run_path(".model");
      ++started_count;
      // Adding `fold` rotates the long runs across the ranks.
      if (!assignment.is_assigned(static_cast<int>(&experiment_result - experiment_results.data()) +
                                  fold))
        continue;
      if (!exists(get_run_path(".json"))) {
        observer.on_run_start(started_count,
                              static_cast<int>(experiment_results.size()) * plan.fold_count, name);
        TrainingSettings fold_settings = settings;
        fold_settings.seed += fold;
        const Dataset& dataset = experiment_result.placement->get_dataset();
        const SubModel model = train(
            backend, dataset, split_into_folds(dataset, {0, location_count}, fold, plan.fold_count),
            fold_settings, observer, {get_run_path(".checkpoint"), true, kCheckpointSeconds});
        Json result;
        for (const PlacementDataset& placement : placements)
          result[placement.name] = score_test_locations(backend, model, placement, plan);
        if (fold == 0) save_model({{model}}, experiment_result.first_fold_model_path);
        write_file(get_run_path(".json"), serialize_json(result) + '\n');
      }
      remove(get_run_path(".checkpoint"));
      const Json result = Json::parse(MappedFile(get_run_path(".json")).get_bytes());
      for (const PlacementDataset& placement : placements)
        accumulate_scores(result.at(placement.name), placement, plan,
                          experiment_result.test_scores[placement.name]);
    }
  }
  return experiment_results;
}

}  // namespace rfprint::study
