#include "tools/report/accuracy_figures.hpp"

#include <fmt/format.h>

#include <cmath>

#include "io/column_table.hpp"

namespace rfprint::report {
namespace {

Figure make_accuracy_figure(Figure::Kind kind, std::string title, std::string x_label) {
  return {.kind = kind,
          .title = std::move(title),
          .caption = "Error bars are one binomial standard error.",
          .x_label = std::move(x_label),
          .y_label = "Accuracy (%)",
          .series = {{"accuracy"}},
          .is_percentage = true};
}

void add_accuracy_point(double x, const AccuracyCounter& counter, Figure& figure) {
  const double p = counter.accuracy();
  figure.series[0].add_point(x, 100 * p,
                             100 * std::sqrt(p * (1 - p) / static_cast<double>(counter.count)));
}

/// `groups` maps a string or a ColumnValue to an AccuracyCounter.
template <class Groups>
Figure make_accuracy_bars(std::string title, std::string x_label, const Groups& groups) {
  Figure figure = make_accuracy_figure(Figure::Kind::kBars, std::move(title), std::move(x_label));
  for (const auto& [value, counter] : groups) {
    add_accuracy_point(static_cast<double>(figure.categories.size()), counter, figure);
    figure.categories.push_back(format_column_value(value));
  }
  return figure;
}

Table make_class_table(const Evaluation& evaluation) {
  Table table{"Precision and recall of each device",
              "Per cent, over the packets of the model's devices. A dash marks an undefined value.",
              {"Device", "Precision", "Recall", "F1"}};
  const auto make_cell = [](double fraction) {
    return std::isnan(fraction) ? Table::Cell("–") : Table::Cell(100 * fraction);
  };
  for (size_t label = 0;
       const ClassMetrics& metrics : compute_class_metrics(evaluation.confusion)) {
    table.rows.push_back({evaluation.devices[label++], make_cell(metrics.precision),
                          make_cell(metrics.recall), make_cell(metrics.f1)});
  }
  return table;
}

}  // namespace

void add_accuracy_figures(const Evaluation& evaluation, Report& report) {
  report.figures.push_back(
      make_accuracy_bars("Accuracy at each location", "Location", evaluation.per_channel));
  for (const auto& [name, groups] : evaluation.per_column)
    report.figures.push_back(make_accuracy_bars(fmt::format("Accuracy by {}", name), name, groups));
  if (evaluation.per_snr.size() > 1) {
    Figure figure = make_accuracy_figure(Figure::Kind::kLines, "Accuracy against SNR", "SNR (dB)");
    figure.caption += fmt::format(" Each point is a bin of {} dB.", Evaluation::kSnrBinWidthDb);
    for (const auto& [edge, counter] : evaluation.per_snr)
      add_accuracy_point(*get_column_number(edge) + Evaluation::kSnrBinWidthDb / 2.0, counter,
                         figure);
    report.figures.push_back(std::move(figure));
  }
  report.tables.push_back(make_class_table(evaluation));
}

}  // namespace rfprint::report
