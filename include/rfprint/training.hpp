// Training a model from labelled packets.
#pragma once

#include "rfprint/model.hpp"

namespace rfprint {

/// Callback interface for log messages and for per-step and per-epoch progress. The base class
/// discards them all. Every call is made on the thread that called train().
class RFPRINT_API TrainingObserver {
 public:
  virtual ~TrainingObserver() = default;

  /// Receives an informational message.
  /// @param message One line, without a newline.
  virtual void note([[maybe_unused]] const std::string& message) {}
  /// Receives a warning, such as of discarded packets or a loss that the data cannot support. The
  /// default calls note().
  /// @param message One line, without a newline.
  virtual void warn(const std::string& message) { note(message); }
  /// Called after each optimiser step is queued.
  /// @param epoch The current epoch, from 1.
  /// @param step The step within that epoch, from 1.
  /// @param steps_per_epoch The number of steps in each epoch.
  virtual void stepped([[maybe_unused]] int epoch, [[maybe_unused]] int step,
                       [[maybe_unused]] int steps_per_epoch) {}
  /// Called after each epoch, or once for each sub-model if the recipe has no epochs.
  /// @param model The current sub-model. The last record of its history is that epoch's.
  virtual void finished_epoch([[maybe_unused]] const SubModel& model) {}
  /// Called after finished_epoch() in a recipe with epochs. If it returns true on any rank, that
  /// epoch is the sub-model's last (early stopping).
  virtual bool should_stop() { return false; }
};

/// Checkpoint options. Recipes without epochs ignore them.
struct Checkpointing {
  /// The file that is rewritten after each epoch; empty for none. Each sub-model after the first
  /// inserts its family's name before the extension.
  std::filesystem::path path;
  /// Whether to resume from the file, if it exists. Its settings and data must match the run's.
  bool resume = false;
  double min_seconds = 0;  ///< The minimum interval between two writes.
};

/// The optional inputs of train(). They must remain valid during the call.
struct TrainingOptions {
  /// `validation`: the packets that each epoch is validated on. If it is set, no training packet is
  /// held out, and the model stores a `validation_share` of 0.
  const Corpus* validation = nullptr;
  /// `warm_start`: a network whose weights replace the random initial ones. Output units are
  /// matched by device name, so the corpus may have other devices. The optimiser starts anew.
  const Model* warm_start = nullptr;
};

/// Returns a recipe's default settings, with the input window and layer sizes of a trained network.
/// @param model The value for TrainingOptions::warm_start.
/// @param recipe The recipe to train; empty for that of `model`.
/// @throws Error unless `model` and `recipe` are neural networks.
RFPRINT_API TrainingSettings get_warm_start_settings(const Model& model,
                                                     std::string_view recipe = "");

/// Trains a sub-model for each packet family that has enough devices for the recipe. On the same
/// back end and processor type, the same data and settings give a bit-identical model, whether or
/// not the run is resumed.
/// @param backend The back end to train on. If it has joined ranks, networks train data-parallel.
/// @param corpus Labelled packets. The end of each recording is held out for validation.
/// @param settings The recipe and its parameters.
/// @param observer Receives log messages and progress.
/// @param checkpointing Where to write checkpoints, and whether to resume from one.
/// @param options A separate validation set, and a warm start.
/// @throws Error if a setting is invalid, or has no effect on the recipe and is not its default; if
/// the corpus has too few devices or usable packets; if the checkpoint or the warm start does not
/// match; or if training diverges. Stopped if `stop_requested` is set.
RFPRINT_API Model train(Backend& backend, const Corpus& corpus, const TrainingSettings& settings,
                        TrainingObserver& observer, const Checkpointing& checkpointing = {},
                        const TrainingOptions& options = {});

/// Removes the checkpoints of all sub-models. Call it after the model has been saved.
/// @param path The value of Checkpointing::path that train() was given.
RFPRINT_API void remove_checkpoints(const std::filesystem::path& path);

}  // namespace rfprint
