#include "tools/cli/evaluation_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "io/column_table.hpp"
#include "tools/cli/output.hpp"

namespace rfprint::cli {

namespace {

/// `format_key` returns the text of a key of `groups`.
template <class Groups, class Function>
std::string format_accuracy_table(const std::string& heading, const Groups& groups,
                                  Function format_key) {
  std::string table =
      fmt::format("{:>8}  {:>8}  {}\n", "accuracy", "packets", escape_control_characters(heading));
  for (const auto& [key, counter] : groups) {
    table += fmt::format("{:7.1f}%  {:8}  {}\n", 100 * counter.accuracy(), counter.count,
                         escape_control_characters(format_key(key)));
  }
  return table;
}

}  // namespace

std::string format_channel_table(const Evaluation& evaluation) {
  return format_accuracy_table("channel", evaluation.per_channel, std::identity());
}

std::string format_column_tables(const Evaluation& evaluation) {
  std::string text;
  for (const auto& [name, groups] : evaluation.per_column)
    text.append(format_accuracy_table(name, groups, format_column_value)).append("\n");
  return text;
}

std::string format_open_set_metrics(const Evaluation& evaluation) {
  std::vector<std::string> fused_accuracies;
  for (const FusedAccuracy& fusion : evaluation.fused) {
    if (fusion.get_counter().count == 0) continue;
    fused_accuracies.push_back(
        fmt::format("{:.1f}% from {}", 100 * fusion.get_counter().accuracy(), fusion.packets()));
  }
  std::string text =
      fmt::format("Accuracy of fused packets: {}\nCalibration error: {:.1f} points\n",
                  fmt::join(fused_accuracies, ", "), 100 * evaluation.reliability.error());
  if (evaluation.false_alarms.count > 0)
    text += fmt::format("False alarms: {:.2f}% of known devices' packets\n",
                        100 * evaluation.false_alarms.get_rate());
  if (const std::optional<double> auroc = evaluation.strangers.area()) {
    text += fmt::format("Unknown transmitters: AUROC {:.4f}, equal error rate {:.2f}%", *auroc,
                        100 * *evaluation.strangers.equal_error_rate());
    text += evaluation.detections.count > 0
                ? fmt::format(", {:.1f}% detected\n", 100 * evaluation.detections.get_rate())
                : "\n";
  }
  return text;
}

}  // namespace rfprint::cli
