#include "runtime/recipes/networks/training.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "kernels/base/cancellation.hpp"
#include "kernels/base/log.hpp"
#include "kernels/ops/losses.hpp"
#include "nn/classifier.hpp"
#include "nn/schedule.hpp"
#include "rfprint/error.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/recipes/networks/checkpoint.hpp"
#include "runtime/recipes/networks/network_model.hpp"
#include "runtime/recipes/networks/weights.hpp"
#include "runtime/training/batch_source.hpp"
#include "runtime/training/training_set.hpp"

namespace rfprint::networks {
namespace {

/// Measures validation accuracy. Each rank classifies one shard of the packets.
class Validator {
 public:
  Validator(Backend& backend, const Dataset& dataset, std::span<const int> entries,
            const SubModel& model)
      : ranks_(&backend.ranks()),
        shard_(ranks_->get_shard(static_cast<int>(entries.size()))),
        windows_(dataset.store_windows(entries.subspan(shard_.first, shard_.count), model.window)),
        classifier_(backend, make_network(model), get_parameters(model),
                    std::clamp(shard_.count, 1, Classifier::get_preferred_batch_size(backend))) {
    const std::vector<int> labels = dataset.get_devices().get_indices_in(model.devices);
    for (const int index : entries.subspan(shard_.first, shard_.count))
      labels_.push_back(labels[dataset.get_entries()[index].device]);
  }

  /// Returns the accuracy over all ranks, or nothing if there are no validation packets.
  std::optional<float> measure_accuracy(std::span<const float> parameters) {
    if (shard_.total == 0) return std::nullopt;
    classifier_.set_parameters(parameters);
    const std::vector<Prediction> predictions = classifier_.classify(windows_.get_samples());
    size_t correct_count = 0;
    for (size_t i = 0; i < labels_.size(); ++i)
      correct_count += predictions[i].label == labels_[i] ? 1 : 0;
    auto total_correct = static_cast<float>(correct_count);
    ranks_->all_reduce_sum({&total_correct, 1});
    return total_correct / static_cast<float>(shard_.total);
  }

 private:
  const Ranks* ranks_;
  Shard shard_;
  WindowStore windows_;
  std::vector<int> labels_;
  Classifier classifier_;
};

/// Reports channel labels that cannot support the recipe's auxiliary losses.
void log_channel_label_problems(const TrainingSet& set, const SubModel& model,
                                const LogCallback& log) {
  const AuxiliaryLosses losses = get_auxiliary_losses(model.settings);
  if (set.has_merged_channels)
    log_info(log, "each file contains one device, so the files count as one channel");
  const bool has_one_channel_per_device =
      model.settings.augment == "none" &&
      std::ranges::all_of(set.groups, [](const PacketGroup& group) {
        return group.same_device.size() == group.same_channel.size();
      });
  if (has_one_channel_per_device && (losses.has_adversary || losses.has_triplets)) {
    log_warning(log, fmt::format("each device has one channel label, and {} needs at least two to "
                                 "learn channel-invariant features; add captures from another "
                                 "location, or set `augment=stored`",
                                 model.settings.recipe));
  }
  if (losses.has_adversary && model.channel_label_count < 2)
    log_warning(log, "the adversary is disabled, because there is only one channel label");
}

/// Copies the weights of `source` to `model`, and returns a hash of the resulting parameters.
uint64_t apply_warm_start(const SubModel& source, SubModel& model, const LogCallback& log) {
  const int matched_count = copy_weights(source, model);
  log_info(log, fmt::format("warm start: kept the outputs of {} devices; {} are new", matched_count,
                            std::ssize(model.devices) - matched_count));
  if (matched_count < std::ssize(source.devices)) {
    log_warning(log, fmt::format("warm start: dropped {} devices that have no training packet",
                                 std::ssize(source.devices) - matched_count));
  }
  const std::span parameters = get_parameters(model);
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(parameters.data()), parameters.size_bytes()});
}

/// Returns whether the observer of any rank asks to stop.
bool is_early_stop_requested(const TrainingContext& context) {
  float request_count = context.observer.should_stop() ? 1 : 0;
  context.backend.ranks().all_reduce_sum({&request_count, 1});
  return request_count > 0;
}

/// Throws Error unless `stored`, from `path`, has the settings and the data of `current`.
void require_matching_checkpoint(const Checkpoint& stored, const Checkpoint& current,
                                 const std::string& path) {
  const Json stored_settings = settings_to_json(stored.model.settings);
  const Json current_settings = settings_to_json(current.model.settings);
  for (const auto& [name, value] : current_settings.items()) {
    if (stored_settings.at(name) == value) continue;
    throw Error(fmt::format(
        "checkpoint {}: {} is {}, but this run's is {}; use the original settings or disable "
        "`resume`",
        path, name, serialize_json(stored_settings.at(name)), serialize_json(value)));
  }
  if (stored.data_digest != current.data_digest) {
    throw Error(fmt::format(
        "checkpoint {}: dataset digest {:x} does not match the inputs' {:x}, so it is from other "
        "packets or labels, or another `warm_start`; use the original inputs or disable `resume`",
        path, stored.data_digest, current.data_digest));
  }
  if (stored.model.devices != current.model.devices) {
    throw Error(fmt::format(
        "checkpoint {}: its device names do not match the inputs'; use the original labels or "
        "disable `resume`",
        path));
  }
}

/// Replaces `current` with the stored checkpoint, if there is one and `checkpointing.resume` is
/// set.
void resume_from_checkpoint(const Checkpointing& checkpointing, Checkpoint& current,
                            const LogCallback& log) {
  if (!exists(checkpointing.path)) return;
  const std::string path = checkpointing.path.string();
  if (!checkpointing.resume) {
    log_warning(log, fmt::format("starting from epoch 1; `resume` would continue from {}", path));
    return;
  }
  Checkpoint stored = load_checkpoint(checkpointing.path);
  require_matching_checkpoint(stored, current, path);
  current = std::move(stored);
  log_info(log, fmt::format("resuming after epoch {}", current.model.history.size()));
}

void require_consistent_ranks(const Ranks& ranks, const Checkpoint& current, int batch_size) {
  if (batch_size < ranks.size()) {
    throw Error(fmt::format("the batch size is {}; expected at least the number of ranks, {}",
                            batch_size, ranks.size()));
  }
  if (!ranks.is_equal_on_all_ranks(current.data_digest))
    throw Error("the ranks differ in their packets or labels; give every rank the same inputs");
  const std::string settings = serialize_json(settings_to_json(current.model.settings));
  if (!ranks.is_equal_on_all_ranks(std::hash<std::string>()(settings)))
    throw Error("the ranks differ in their training settings; give every rank the same settings");
  if (!ranks.is_equal_on_all_ranks(current.model.history.size())) {
    throw Error(
        "the ranks loaded checkpoints of different epochs; write the output to a directory that "
        "all ranks can read");
  }
}

void require_finite_epoch(const EpochScores& scores, const SubModel& model, int epoch) {
  if (std::isfinite(scores.device_loss + scores.channel_loss + scores.triplet_loss) &&
      std::ranges::all_of(get_parameters(model), [](float x) { return std::isfinite(x); })) {
    return;
  }
  throw Error(fmt::format("training diverged in epoch {}; lower `learning_rate`, which is {}",
                          epoch, model.settings.optimiser.learning_rate));
}

/// Returns a function that draws a batch and trains on it; on a GPU, as one CUDA graph.
std::function<void()> capture_step(Backend& backend, const BatchSource& source,
                                   const Trainer& trainer) {
  return backend.capture_graph([&] {
    source.draw(trainer.get_batch());
    trainer.run_step();
  });
}

/// Returns a source of noise packets for each device of `model` at each benchmark location.
BatchSource make_synthetic_source(Backend& backend, const SubModel& model) {
  constexpr int kGroupSize = 100;
  constexpr int kPacketsPerDevice = kBenchmarkLocationCount * kGroupSize;
  std::vector<PacketGroup> groups;
  for (int group = 0; group < std::ssize(model.devices) * kBenchmarkLocationCount; ++group) {
    const int device = group / kBenchmarkLocationCount;
    groups.insert(groups.end(), kGroupSize,
                  {device,
                   group % kBenchmarkLocationCount,
                   {device * kPacketsPerDevice, (device + 1) * kPacketsPerDevice},
                   {group * kGroupSize, (group + 1) * kGroupSize}});
  }
  const int pitch =
      model.window.get_length() + 2 * BatchSource::get_margin(model.settings, model.window);
  return {backend, WindowStore(make_benchmark_noise(groups.size() * pitch)), groups, model.settings,
          model.window};
}

class SyntheticTrainingRun {
 public:
  SyntheticTrainingRun(Backend& backend, const SubModel& model)
      : backend_(&backend),
        source_(make_synthetic_source(backend, model)),
        trainer_(backend, make_network(model), get_objective(model.settings),
                 model.settings.optimiser, model.settings.batch,
                 TrainerState::from_parameters(get_parameters(model))) {
    constexpr int kMaxStepCount = 1 << 30;
    trainer_.begin_epoch(1);
    source_.begin_epoch(1, trainer_.get_batch(), kMaxStepCount);
    enqueue_step_ = capture_step(backend, source_, trainer_);
  }

  void run_step() {
    source_.prepare(step_++);
    enqueue_step_();
    backend_->wait();
  }

 private:
  Backend* backend_;
  BatchSource source_;
  Trainer trainer_;
  std::function<void()> enqueue_step_;
  int step_ = 0;
};

}  // namespace

void train_network(const TrainingContext& context, SubModel& model) {
  Backend& backend = context.backend;
  const TrainingSet& set = context.training_set;
  const Checkpointing& checkpointing = context.checkpointing;
  const TrainingSettings& settings = model.settings;
  const uint64_t warm_start_digest =
      context.warm_start != nullptr ? apply_warm_start(*context.warm_start, model, context.log) : 0;
  const int margin = BatchSource::get_margin(settings, model.window);
  BatchSource source(backend, context.dataset.store_windows(set.entries, model.window, margin),
                     set.groups, settings, model.window);
  log_channel_label_problems(set, model, context.log);
  if (source.is_streaming())
    log_info(context.log, "the packets exceed the memory budget, so they are streamed");
  Checkpoint current{model, TrainerState::from_parameters(get_parameters(model)),
                     set.compute_digest(context.dataset) ^ warm_start_digest};
  resume_from_checkpoint(checkpointing, current, context.log);

  const int batch_size = std::min(settings.batch, source.get_anchor_count());
  require_consistent_ranks(backend.ranks(), current, batch_size);
  const int step_count = ceil_div(source.get_anchor_count(), batch_size);
  const ReversalSchedule schedule =
      settings.schedule == "ganin" ? ReversalSchedule::kGanin : ReversalSchedule::kRampDown;
  Trainer trainer(backend, make_network(current.model), get_objective(settings), settings.optimiser,
                  batch_size, current.trainer_state);
  Validator validator(backend, context.validation_dataset, context.validation_entries,
                      current.model);
  std::function<void()> enqueue_step;

  using Clock = std::chrono::steady_clock;
  Clock::time_point last_checkpoint_time = Clock::now();
  std::vector<EpochRecord>& history = current.model.history;
  for (auto epoch = static_cast<int>(history.size()) + 1; epoch <= settings.epochs; ++epoch) {
    const float lambda =
        get_reversal_strength(schedule, epoch, settings.epochs, settings.warmup_epochs);
    const bool has_decay = settings.learning_rate_decay == "cosine";
    trainer.begin_epoch(lambda, has_decay ? get_cosine_decay(epoch, settings.epochs) : 1);
    source.begin_epoch(epoch, trainer.get_batch(), step_count);
    if (!enqueue_step) enqueue_step = capture_step(backend, source, trainer);
    for (int step = 0; step < step_count; ++step) {
      throw_if_stop_requested();
      source.prepare(step);
      enqueue_step();
      context.observer.stepped(epoch, step + 1, step_count);
    }
    current.trainer_state = trainer.read_state();
    current.model.trained_state = current.trainer_state.parameters;
    const EpochScores scores = trainer.read_scores();
    require_finite_epoch(scores, current.model, epoch);
    history.push_back({scores, lambda, validator.measure_accuracy(get_parameters(current.model))});
    if (!checkpointing.path.empty() && backend.ranks().rank() == 0 &&
        Clock::now() - last_checkpoint_time >=
            std::chrono::duration<double>(checkpointing.min_seconds)) {
      save_checkpoint(current, checkpointing.path);
      last_checkpoint_time = Clock::now();
    }
    context.observer.finished_epoch(current.model);
    if (is_early_stop_requested(context)) break;
  }
  model = std::move(current.model);
}

std::function<void()> make_synthetic_training_step(Backend& backend, const SubModel& model) {
  return [run = std::make_shared<SyntheticTrainingRun>(backend, model)] { run->run_step(); };
}

}  // namespace rfprint::networks
