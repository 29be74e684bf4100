// Training and scoring on a chosen split of one dataset, as cross-validation needs.
#pragma once

#include "rfprint/evaluation.hpp"
#include "rfprint/training.hpp"
#include "runtime/training/training_set.hpp"

namespace rfprint {

/// Trains one sub-model on `split.training`, and validates it on `split.validation` unless
/// `options` has a validation set. Otherwise it behaves as the overload for a Corpus, but it
/// accepts settings without effect.
SubModel train(Backend& backend, const Dataset& dataset, const Split& split,
               TrainingSettings settings, TrainingObserver& observer,
               const Checkpointing& checkpointing = {}, const TrainingOptions& options = {});

/// Classifies `entries` of `dataset`. Rows are true labels and columns are predictions, both over
/// the dataset's sorted device names. Packets that are too short for the window are not counted.
ConfusionMatrix compute_confusion_matrix(Backend& backend, const SubModel& model,
                                         const Dataset& dataset, std::span<const int> entries);

/// Returns the trace of `confusion` divided by `packet_count`, or 0 if there are no packets.
double compute_accuracy(const ConfusionMatrix& confusion, size_t packet_count);

}  // namespace rfprint
