#include "runtime/training/training.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dsp/resampler.hpp"
#include "kernels/base/log.hpp"
#include "runtime/inference/skip_reason.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/model/version.hpp"
#include "runtime/recipes/recipe.hpp"
#include "runtime/recipes/window_classifier.hpp"
#include "runtime/training/enrolment.hpp"
#include "runtime/training/warm_start.hpp"

namespace rfprint {
namespace {

LogCallback make_log_callback(TrainingObserver& observer) {
  return [&observer](const LogMessage& message) {
    if (message.severity == Severity::kWarning) {
      observer.warn(message);
    } else {
      observer.note(message);
    }
  };
}

/// Returns the largest number of training packets that any one device has.
int get_max_packets_per_device(const Dataset& dataset, const Split& split) {
  std::vector<int> counts(dataset.get_devices().size());
  for (const int index : split.training) ++counts[dataset.get_entries()[index].device];
  return std::ranges::max(counts);
}

/// Returns `path` with the name of `family` before its extension.
Path get_family_checkpoint_path(const Path& path, Family family) {
  return Path(path).replace_extension(std::string(get_family_name(family)) +
                                      path.extension().string());
}

/// Returns the dataset of `family`, or null if `corpus` is null or has none.
const Dataset* find_dataset(const Corpus* corpus, Family family) {
  if (corpus == nullptr || !corpus->get_datasets().contains(family)) return nullptr;
  return &corpus->get_datasets().at(family);
}

/// Returns the entries of a separate validation set that `model` can classify, and logs the others.
std::vector<int> select_validation_entries(const Dataset& dataset, const SubModel& model,
                                           const LogCallback& log) {
  const std::vector<int> labels = dataset.get_devices().get_indices_in(model.devices);
  std::vector<int> entries;
  Skipped skipped;
  size_t unknown_count = 0;
  size_t trained_count = 0;
  for (int index = 0; index < std::ssize(dataset.get_entries()); ++index) {
    const Dataset::Entry& entry = dataset.get_entries()[index];
    const Skip reason = get_skip_reason(*entry.frame, model.window);
    skipped.add(reason);
    if (reason != Skip::kNone) continue;
    if (labels[entry.device] < 0) {
      ++unknown_count;
      continue;
    }
    model.window.validate_rate(model.family, entry.frame->cut.rate_hz);
    trained_count +=
        std::ranges::binary_search(model.training_digests, entry.frame->digest) ? 1 : 0;
    entries.push_back(index);
  }
  if (!skipped.counts.empty()) log_warning(log, "validation: " + skipped.text());
  if (entries.empty())
    throw Error(
        fmt::format("`validation` has no usable {} packet from a device of the training set",
                    get_family_name(model.family)));
  if (unknown_count > 0)
    log_warning(log, fmt::format("validation: skipped {} packets of devices that are not in the "
                                 "training set",
                                 unknown_count));
  if (trained_count > 0)
    log_warning(log, fmt::format("{} of the {} validation packets are also training packets, so "
                                 "the validation accuracy is overestimated",
                                 trained_count, entries.size()));
  return entries;
}

/// Checks `settings` and `options` before any training, and returns the settings that apply.
TrainingSettings resolve_settings(const Corpus& corpus, TrainingSettings settings,
                                  const TrainingOptions& options) {
  settings.validate();
  require_used_settings(settings);
  const auto has_common_family = [&](const auto& has_family) {
    return std::ranges::any_of(corpus.get_datasets(),
                               [&](const auto& entry) { return has_family(entry.first); });
  };
  if (options.warm_start != nullptr) {
    require_warm_start_support(*options.warm_start, settings.recipe);
    if (!has_common_family([&](Family family) { return options.warm_start->part(family); }))
      throw Error("`warm_start` has no sub-model for the PHY of any training packet");
  }
  if (options.validation == nullptr) return settings;
  if (settings.validation_share != 0 &&
      settings.validation_share != TrainingSettings::of(settings.recipe).validation_share)
    throw Error("`validation_share` has no effect with `validation`; remove one of them");
  if (!has_common_family([&](Family family) { return find_dataset(options.validation, family); }))
    throw Error("`validation` has no labelled packet with the PHY of a training packet");
  settings.validation_share = 0;
  return settings;
}

}  // namespace

SubModel train(Backend& backend, const Dataset& dataset, const Split& split,
               TrainingSettings settings, TrainingObserver& observer,
               const Checkpointing& checkpointing, const TrainingOptions& options) {
  settings.validate();
  const Recipe& recipe = get_recipe(settings.recipe);
  recipe.apply_automatic_settings(settings, dataset.get_family(), split.training.size());
  const LogCallback log = make_log_callback(observer);
  SubModel model{dataset.get_family(), settings,
                 select_window(settings, dataset.get_family(), dataset.get_frames(split.training))};
  const SubModel* warm_start =
      options.warm_start != nullptr ? options.warm_start->part(model.family) : nullptr;
  if (warm_start != nullptr) {
    inherit_from_warm_start(*warm_start, model);
  } else if (options.warm_start != nullptr) {
    log_warning(log, fmt::format("`warm_start` has no {} sub-model, so that starts from random "
                                 "weights",
                                 get_family_name(model.family)));
  }
  Split usable = split;
  remove_unusable_entries(dataset, model, {&usable.training, &usable.validation}, log);
  if (model.family != Family::kBurst &&
      !is_rate_at_least(model.window.rate_hz, settings.sample_rate_hz)) {
    log_info(log, fmt::format("the model's input rate is {:g} MS/s, which is the captures' lowest",
                              model.window.rate_hz / 1e6));
  }

  const TrainingSet set(dataset, usable.training, settings);
  model.devices = set.devices;
  model.channel_label_count = set.channel_label_count * settings.get_copy_count();
  const std::vector<uint64_t> inherited_digests = model.training_digests;
  for (const Frame* frame : dataset.get_frames(set.entries)) {
    if (!std::ranges::binary_search(inherited_digests, frame->digest))
      model.training_digests.push_back(frame->digest);
  }
  std::ranges::sort(model.training_digests);
  const Dataset* separate_dataset = find_dataset(options.validation, model.family);
  const Dataset& validation_dataset = separate_dataset != nullptr ? *separate_dataset : dataset;
  if (separate_dataset != nullptr)
    usable.validation = select_validation_entries(validation_dataset, model, log);
  recipe.train({backend, dataset, set, validation_dataset, usable.validation, observer, log,
                checkpointing, warm_start},
               model);
  if (recipe.get_traits().has_epochs) return model;

  EpochRecord& record = model.history.emplace_back();
  if (!usable.validation.empty()) {
    record.validation_accuracy = compute_accuracy(
        compute_confusion_matrix(backend, model, validation_dataset, usable.validation),
        usable.validation.size());
  }
  observer.finished_epoch(model);
  return model;
}

Model train(Backend& backend, const Corpus& corpus, const TrainingSettings& settings,
            TrainingObserver& observer, const Checkpointing& checkpointing,
            const TrainingOptions& options) {
  const LogCallback log = make_log_callback(observer);
  if (corpus.unlabelled() > 0)
    log_warning(log, fmt::format("skipped {} packets without a label", corpus.unlabelled()));
  const Dataset& largest = corpus.get_largest_dataset();
  const TrainingSettings resolved_settings = resolve_settings(corpus, settings, options);
  const RecipeTraits& traits = get_recipe(resolved_settings.recipe).get_traits();
  const auto is_trainable = [&](const Dataset& dataset) {
    return static_cast<int>(dataset.get_devices().size()) >= traits.min_device_count;
  };
  const bool is_any_trainable = std::ranges::any_of(
      corpus.get_datasets(), [&](const auto& entry) { return is_trainable(entry.second); });
  Model model{{}, corpus.roster(), std::string(get_version())};
  for (const auto& [family, dataset] : corpus.get_datasets()) {
    const size_t packet_count = dataset.get_entries().size();
    // If no family is trainable, the largest is not skipped, so that training throws the cause.
    if (!is_trainable(dataset) && (is_any_trainable || &dataset != &largest)) {
      log_warning(log, fmt::format("skipped {} {} packets, which are all from one device",
                                   packet_count, get_family_name(family)));
      continue;
    }
    const Split split = split_by_time(dataset, resolved_settings.validation_share);
    if (&dataset != &largest &&
        get_max_packets_per_device(dataset, split) < traits.min_packets_per_device) {
      log_warning(
          log, fmt::format("skipped {} {} packets, because no device has {} to train on",
                           packet_count, get_family_name(family), traits.min_packets_per_device));
      continue;
    }
    const Dataset* validation = find_dataset(options.validation, family);
    log_info(log,
             fmt::format("{}: {} devices in {} channels: {} packets to train on, {} to validate",
                         get_family_name(family), dataset.get_devices().size(),
                         dataset.get_channel_labels().size(), split.training.size(),
                         validation != nullptr ? validation->get_entries().size()
                                               : split.validation.size()));
    Checkpointing family_checkpointing = checkpointing;
    if (!model.parts.empty() && !checkpointing.path.empty())
      family_checkpointing.path = get_family_checkpoint_path(checkpointing.path, family);
    model.parts.push_back(
        train(backend, dataset, split, resolved_settings, observer, family_checkpointing, options));
  }
  const std::vector<std::string> devices = model.devices();
  learn_addresses(corpus, {devices.begin(), devices.end()}, model, log);
  log_model_warnings(model, log);
  return model;
}

void remove_checkpoints(const Path& path) {
  remove(path);
  for (const Family family : kFamilies) remove(get_family_checkpoint_path(path, family));
}

ConfusionMatrix compute_confusion_matrix(Backend& backend, const SubModel& model,
                                         const Dataset& dataset, std::span<const int> entries) {
  const std::vector<std::string> devices = dataset.get_devices().get_sorted_names();
  const std::vector<int> rows = dataset.get_devices().get_indices_in(devices);
  std::vector<int> usable_entries;
  std::ranges::copy_if(entries, std::back_inserter(usable_entries), [&](int index) {
    return model.window.is_long_enough(*dataset.get_entries()[index].frame);
  });
  ConfusionMatrix confusion(devices.size(), std::vector<int64_t>(devices.size()));
  const auto classifier = make_classifier(backend, model, static_cast<int>(usable_entries.size()));
  for_each_chunk(usable_entries, [&](std::span<const int> chunk) {
    const ClassificationResult result =
        classifier->classify(dataset.compute_windows(chunk, model.window));
    for (size_t i = 0; i < chunk.size(); ++i) {
      const std::string& predicted_name = model.devices[result.decisions[i].label];
      const auto column = std::ranges::lower_bound(devices, predicted_name);
      if (column != devices.end() && *column == predicted_name)
        ++confusion[rows[dataset.get_entries()[chunk[i]].device]][column - devices.begin()];
    }
  });
  return confusion;
}

double compute_accuracy(const ConfusionMatrix& confusion, size_t packet_count) {
  int64_t correct_count = 0;
  for (size_t i = 0; i < confusion.size(); ++i) correct_count += confusion[i][i];
  return static_cast<double>(correct_count) /
         static_cast<double>(std::max<size_t>(packet_count, 1));
}

}  // namespace rfprint
