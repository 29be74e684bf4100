#include "tools/study/hold_out.hpp"

#include <fmt/format.h>

#include <set>

#include "rfprint/inference.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/training/training_set.hpp"

namespace rfprint::study {
namespace {

struct HoldOutFold {
  std::string name;
  std::vector<int> training_entries{};
  std::vector<int> test_entries{};  ///< Only those of devices that have training entries.
  size_t test_device_count = 0;
  size_t excluded_count = 0;  ///< Held-out entries of devices that have no training entries.
};

/// Entries without a value in `column` are in no fold, because they may be from any group.
std::vector<HoldOutFold> make_hold_out_folds(const Dataset& dataset, const std::string& column) {
  constexpr size_t kMaxFoldCount = 100;
  const auto groups = dataset.group_entries(column, "hold_out");
  if (groups.size() < 2 || groups.size() > kMaxFoldCount) {
    throw Error(fmt::format("the `hold_out` column '{}' has {} distinct values; expected 2 to {}",
                            column, groups.size(), kMaxFoldCount));
  }
  const auto get_device = [&](int index) { return dataset.get_entries()[index].device; };
  std::vector<HoldOutFold> folds;
  for (const auto& [value, entries] : groups) {
    HoldOutFold& fold = folds.emplace_back(HoldOutFold{format_column_value(value)});
    std::set<int> training_devices;
    for (const auto& [other_value, other_entries] : groups) {
      if (other_value == value) continue;
      for (const int index : other_entries) {
        fold.training_entries.push_back(index);
        training_devices.insert(get_device(index));
      }
    }
    std::set<int> test_devices;
    for (const int index : entries) {
      if (!training_devices.contains(get_device(index))) continue;
      fold.test_entries.push_back(index);
      test_devices.insert(get_device(index));
    }
    if (test_devices.empty()) {
      throw Error(fmt::format(
          "no device with {0} {1} has packets with another {0}, so nothing can be scored; choose "
          "another `hold_out` column, or exclude that value with `where`",
          column, fold.name));
    }
    fold.test_device_count = test_devices.size();
    fold.excluded_count = entries.size() - fold.test_entries.size();
  }
  return folds;
}

Path get_hold_out_result_path(const Path& output_directory, const TrainingSettings& settings,
                              size_t fold_index) {
  return output_directory / "runs" /
         fmt::format("hold-out-{}-fold-{}.json", settings.recipe, fold_index + 1);
}

/// Returns the number of `entries` that `identify` assigns to their own device.
int64_t count_correct_entries(Backend& backend, const Model& model, const Dataset& dataset,
                              std::vector<int> entries) {
  const auto get_channel_label = [&](int index) {
    return dataset.get_entries()[index].channel_label;
  };
  std::ranges::stable_sort(entries, {}, get_channel_label);
  Identifier identifier(backend, model);
  const std::vector<int> labels = dataset.get_devices().get_indices_in(identifier.devices());
  int64_t correct_count = 0;
  for (auto first = entries.begin(); first != entries.end();) {
    const auto last =
        std::ranges::upper_bound(entries, get_channel_label(*first), {}, get_channel_label);
    identifier.restart();
    for_each_chunk({first, last}, [&](std::span<const int> chunk) {
      std::vector<Packet> packets;
      packets.reserve(chunk.size());
      for (const Frame* frame : dataset.get_frames(chunk)) packets.push_back({*frame, ""});
      const std::vector<Naming> namings = identifier.identify(packets);
      for (size_t i = 0; i < chunk.size(); ++i) {
        const int label = labels[dataset.get_entries()[chunk[i]].device];
        correct_count += label >= 0 && namings[i].device == label ? 1 : 0;
      }
    });
    first = last;
  }
  return correct_count;
}

Json describe_hold_out_plan(const Dataset& dataset, const HoldOutPlan& plan,
                            std::span<const HoldOutFold> folds) {
  Json description{{"hold_out", plan.column}};
  for (const TrainingSettings& settings : plan.settings)
    description[settings.recipe] = settings_to_json(settings);
  for (const HoldOutFold& fold : folds) {
    description["data"].push_back(
        TrainingSet(dataset, fold.training_entries, plan.settings[0]).compute_digest(dataset));
  }
  return description;
}

}  // namespace

void run_hold_out_study(Backend& backend, const Dataset& dataset, const HoldOutPlan& plan,
                        const Path& output_directory, StudyObserver& observer,
                        RankAssignment assignment) {
  const std::vector<HoldOutFold> folds = make_hold_out_folds(dataset, plan.column);
  initialize_output_directory(output_directory, "hold-out-plan.json",
                              describe_hold_out_plan(dataset, plan, folds));
  int run_number = 0;
  for (const TrainingSettings& settings : plan.settings) {
    for (size_t fold_index = 0; fold_index < folds.size(); ++fold_index) {
      const HoldOutFold& fold = folds[fold_index];
      const Path result_path = get_hold_out_result_path(output_directory, settings, fold_index);
      if (!assignment.is_assigned(++run_number) || exists(result_path)) continue;
      observer.on_run_start(
          run_number, static_cast<int>(plan.settings.size() * folds.size()),
          fmt::format("{} without {} {}", settings.recipe, plan.column, fold.name));
      const Path checkpoint_path = Path(result_path).replace_extension(".checkpoint");
      const Model model{{train(backend, dataset, {fold.training_entries, {}}, settings, observer,
                               {checkpoint_path, true, kCheckpointSeconds})}};
      const Json result{
          {"correct", count_correct_entries(backend, model, dataset, fold.test_entries)}};
      write_file(result_path, serialize_json(result) + '\n');
      remove(checkpoint_path);
    }
  }
}

report::Report make_hold_out_report(const Dataset& dataset, const HoldOutPlan& plan,
                                    const Path& output_directory, bool is_simulated) {
  const std::vector<HoldOutFold> folds = make_hold_out_folds(dataset, plan.column);
  report::Table accuracies{"Accuracy by held-out " + plan.column,
                           "Per cent of the held-out packets. A skipped packet counts as an error.",
                           {"Recipe"}};
  report::Table sizes{
      "Folds",
      "A device that has no training packets in a fold is excluded from its test.",
      {plan.column, "Training packets", "Test packets", "Test devices", "Excluded packets"}};
  report::Figure figure{.kind = report::Figure::Kind::kBars,
                        .title = accuracies.title,
                        .caption = accuracies.caption,
                        .x_label = "Held-out " + plan.column,
                        .y_label = "Accuracy (%)",
                        .is_percentage = true};
  for (const HoldOutFold& fold : folds) {
    accuracies.columns.push_back(fold.name);
    figure.categories.push_back(fold.name);
    auto& row = sizes.rows.emplace_back(1, fold.name);
    for (const size_t count : {fold.training_entries.size(), fold.test_entries.size(),
                               fold.test_device_count, fold.excluded_count})
      row.emplace_back(static_cast<double>(count));
  }
  accuracies.columns.emplace_back("Mean");
  for (const TrainingSettings& settings : plan.settings) {
    auto& row = accuracies.rows.emplace_back(1, settings.recipe);
    report::Series& series = figure.series.emplace_back(report::Series{settings.recipe});
    double total_percent = 0;
    for (size_t fold_index = 0; fold_index < folds.size(); ++fold_index) {
      const Json result = Json::parse(
          MappedFile(get_hold_out_result_path(output_directory, settings, fold_index)).get_bytes());
      const double percent = 100 * result.at("correct").get<double>() /
                             static_cast<double>(folds[fold_index].test_entries.size());
      row.emplace_back(round_to_decimals(percent, 3));
      series.add_point(static_cast<double>(fold_index), percent);
      total_percent += percent;
    }
    row.emplace_back(round_to_decimals(total_percent / static_cast<double>(folds.size()), 3));
  }
  return {fmt::format("Leave one {} out{}", plan.column, is_simulated ? ", on simulated data" : ""),
          fmt::format("Each recipe is trained on all but one {} and scored on that one. The data "
                      "has {} packets from {} devices.",
                      plan.column, dataset.get_entries().size(), dataset.get_devices().size()),
          {accuracies, sizes},
          {figure}};
}

}  // namespace rfprint::study
