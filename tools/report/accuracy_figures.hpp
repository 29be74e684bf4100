#pragma once

#include "rfprint/evaluation.hpp"
#include "tools/report/report.hpp"

namespace rfprint::report {

/// Adds figures of the accuracy by location, by SNR and by each grouping column, and a table of
/// each device's precision and recall.
void add_accuracy_figures(const Evaluation& evaluation, Report& report);

}  // namespace rfprint::report
