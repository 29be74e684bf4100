// Evaluation results as text for the terminal.
#pragma once

#include "rfprint/evaluation.hpp"

namespace rfprint::cli {

/// Returns a table with the accuracy for each channel label.
std::string format_channel_table(const Evaluation& evaluation);
/// Returns a table, followed by an empty line, for each column of `evaluation.per_column`.
std::string format_column_tables(const Evaluation& evaluation);

/// Returns lines with the fused accuracy, the calibration error, and the open-set metrics for
/// which `evaluation` has packets.
std::string format_open_set_metrics(const Evaluation& evaluation);

}  // namespace rfprint::cli
