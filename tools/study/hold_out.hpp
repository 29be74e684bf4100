// Leave-one-group-out comparison of recipes on any labelled set. docs/study-real-data.md describes
// it.
#pragma once

#include "tools/study/study.hpp"

namespace rfprint::study {

struct HoldOutPlan {
  std::string column;                      ///< Each of its values is the test set of one fold.
  std::vector<TrainingSettings> settings;  ///< One entry for each recipe.
};

/// Trains each recipe once for each fold, unless `output_directory` has that run's result or it is
/// assigned to another rank. Throws Error if the column has fewer than two values, or if
/// `output_directory` holds a study of different data or settings.
void run_hold_out_study(Backend& backend, const Dataset& dataset, const HoldOutPlan& plan,
                        const Path& output_directory, StudyObserver& observer,
                        RankAssignment assignment = {});

/// Builds the report from the results of all runs. Its first table has the accuracies.
report::Report make_hold_out_report(const Dataset& dataset, const HoldOutPlan& plan,
                                    const Path& output_directory, bool is_simulated);

}  // namespace rfprint::study
