#include "tools/report/figures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dsp/features/packet_window.hpp"
#include "dsp/wifi/ofdm.hpp"
#include "nn/classical/tsne.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/input/simulation.hpp"
#include "runtime/recipes/recipe.hpp"
#include "runtime/recipes/window_classifier.hpp"
#include "tools/report/accuracy_figures.hpp"

namespace rfprint::report {
namespace {

using Kind = Figure::Kind;

Figure make_embedding_figure(Backend& backend, const SubModel& model,
                             const std::vector<const Packet*>& packets,
                             const std::string& title_suffix) {
  std::vector<const Frame*> frames(packets.size());
  std::ranges::transform(packets, frames.begin(),
                         [](const Packet* packet) { return &packet->frame; });
  const std::vector<float> embeddings = make_classifier(backend, model)
                                            ->classify(make_windows(frames, model.window), true)
                                            .embeddings;
  const std::vector<Complex> points =
      compute_tsne(embeddings, static_cast<int>(embeddings.size() / frames.size()));
  std::map<std::string, Series> by_device;
  for (size_t i = 0; i < packets.size(); ++i) {
    const std::string& device = packets[i]->device;
    by_device.try_emplace(device, Series{device})
        .first->second.add_point(points[i].re, points[i].im);
  }
  Figure figure{
      Kind::kPoints, "t-SNE of the embeddings" + title_suffix,
      fmt::format("A uniform sample of {} packets, by their labelled device.", packets.size()),
      "t-SNE 1", "t-SNE 2"};
  for (auto& [device, series] : by_device) figure.series.push_back(std::move(series));
  return figure;
}

Figure make_packet_figure(const Packet& packet, const WindowShape& shape,
                          const std::string& title_suffix) {
  const Frame& frame = packet.frame;
  const Family family = get_family(frame.phy);
  const int margin = family == Family::kBurst ? 0 : 32;
  const double x_step = family == Family::kBurst ? 1 : 1e6 / shape.rate_hz;
  WindowShape plotted_shape = shape;
  plotted_shape.padding = 0;
  if (family == Family::kOfdm)
    plotted_shape.preamble = WindowShape::get_max_extent(family, shape.rate_hz).second;
  std::vector<Complex> window(plotted_shape.get_length() + 2 * margin);
  make_window(frame, plotted_shape, window.data(), margin);
  Series magnitude{"magnitude"};
  for (int n = -margin - shape.transient; const Complex x : window)
    magnitude.add_point(n++ * x_step, std::sqrt(norm(x)));
  if (family == Family::kBurst) {
    return {Kind::kLines,
            "A burst" + title_suffix,
            fmt::format("From {}, preprocessed as the model's input.", packet.device),
            "Sample",
            "Magnitude, at unit power",
            {},
            {magnitude}};
  }
  constexpr double kStfUs = 8;
  const double preamble_end = shape.preamble * x_step;
  std::vector<Band> bands{{"Transient", -shape.transient * x_step, 0}, {"SYNC", 0, preamble_end}};
  if (family == Family::kOfdm) bands.back() = {"L-STF", 0, std::min(preamble_end, kStfUs)};
  if (family == Family::kOfdm && preamble_end > kStfUs)
    bands.push_back({"L-LTF", kStfUs, preamble_end});
  const std::string onset =
      frame.onset
          ? fmt::format(" The CFAR detector found the onset at {:.2f} µs.",
                        static_cast<double>(*frame.onset - frame.sample) / frame.cut.rate_hz * 1e6)
          : "";
  return {.kind = Kind::kLines,
          .title = "A detected packet" + title_suffix,
          .caption =
              fmt::format("From {}, at {:.0f} dB SNR. The shaded samples are the model's input.{}",
                          packet.device, frame.snr_db, onset),
          .x_label = "Time from the start of the preamble (µs)",
          .y_label = "Magnitude, at unit power",
          .series = {magnitude},
          .bands = bands};
}

void add_open_set_metrics(const Evaluation& evaluation, Report& report) {
  Table table{"Fusion, calibration and open-set detection", "Per cent.", {"Metric", "Value"}};
  const auto add_row = [&](const std::string& name, double fraction) {
    table.rows.push_back({name, 100 * fraction});
  };
  for (const FusedAccuracy& fusion : evaluation.fused) {
    if (fusion.get_counter().count > 0)
      add_row(fmt::format("Accuracy, {} packets fused", fusion.packets()),
              fusion.get_counter().accuracy());
  }
  add_row("Expected calibration error", evaluation.reliability.error());
  if (evaluation.false_alarms.count > 0)
    add_row("False-alarm rate", evaluation.false_alarms.get_rate());
  if (evaluation.detections.count > 0)
    add_row("Detection rate of unknown transmitters", evaluation.detections.get_rate());
  if (const std::optional<double> auroc = evaluation.strangers.area()) {
    add_row("AUROC", *auroc);
    add_row("Equal error rate", *evaluation.strangers.equal_error_rate());
    Series curve{"novelty"};
    const std::vector<RocHistogram::Point> points = evaluation.strangers.curve();
    // The axis starts at 0.01%, and has at most one point for each step of 2% in the rate.
    constexpr double kMinPercent = 0.01;
    curve.add_point(kMinPercent, 0);
    for (const RocHistogram::Point& point : points) {
      if (100 * point.false_alarms > 1.02 * curve.x.back())
        curve.add_point(100 * point.false_alarms, 100 * point.detections);
      else if (100 * point.false_alarms <= curve.x.back())
        curve.y.back() = 100 * point.detections;
    }
    curve.add_point(100, 100);
    report.figures.push_back({.kind = Kind::kLines,
                              .title = "ROC curve of open-set detection",
                              .caption = "The novelty threshold decreases from left to right.",
                              .x_label = "False-alarm rate (%)",
                              .y_label = "Detection rate of unknown transmitters (%)",
                              .series = {curve},
                              .is_percentage = true,
                              .has_log_x = true});
  }
  report.tables.push_back(std::move(table));
}

}  // namespace

void PlotDataCollector::take(std::span<const Packet> packets) {
  constexpr size_t kMaxSampleCount = 900;
  constexpr size_t kMaxChannelEstimateCount = 8;
  for (const Packet& packet : packets) {
    if (packet.device.empty() || packet.frame.cut.samples.empty()) continue;
    const Family family = get_family(packet.frame.phy);
    auto& [sample, example, estimates_db] = families_[family];
    if (sample.size() < kMaxSampleCount || packet.frame.digest < sample.rbegin()->first) {
      sample.emplace(packet.frame.digest, packet);
      if (sample.size() > kMaxSampleCount) sample.erase(std::prev(sample.end()));
    }
    if (!example) example = packet;
    if (family == Family::kOfdm && packet.device == example->device &&
        estimates_db.size() < kMaxChannelEstimateCount && !estimates_db.contains(channel_label_)) {
      estimates_db[channel_label_] = estimate_channel_response_db(packet.frame);
    }
  }
}

void PlotDataCollector::add_figures(Backend& backend, const SubModel& model,
                                    const std::string& title_suffix, Report& report) const {
  if (!families_.contains(model.family)) return;
  const auto& [sample, example, estimates_db] = families_.at(model.family);
  std::vector<const Packet*> packets;
  for (const auto& [digest, packet] : sample) {
    if (model.window.is_long_enough(packet.frame)) packets.push_back(&packet);
  }
  if (packets.empty()) return;
  report.figures.push_back(make_embedding_figure(backend, model, packets, title_suffix));
  report.figures.push_back(make_packet_figure(*example, model.window, title_suffix));
  if (estimates_db.empty()) return;

  Figure estimates{
      Kind::kLines, "Channel estimates" + title_suffix,
      fmt::format("From the L-LTF of one packet of {} at each location.", example->device),
      "Subcarrier", "Gain (dB)"};
  for (const auto& [channel_label, gains] : estimates_db) {
    Series& series = estimates.series.emplace_back(Series{channel_label});
    for (int k = -26; const float gain : gains) {
      series.add_point(k, gain);
      k += k == -1 ? 2 : 1;
    }
  }
  report.figures.push_back(std::move(estimates));
}

Figure make_confusion_figure(const std::string& title_suffix,
                             const std::vector<std::string>& devices,
                             const std::vector<std::vector<int64_t>>& counts) {
  Figure figure{Kind::kMatrix,
                "Confusion matrix" + title_suffix,
                "Per cent of each labelled device's packets.",
                "Predicted device",
                "Labelled device",
                devices};
  for (size_t row = 0; row < devices.size(); ++row) {
    Series& series = figure.series.emplace_back(Series{devices[row]});
    for (size_t column = 0; column < devices.size(); ++column) {
      if (counts[row][column] > 0)
        series.add_point(static_cast<double>(column), static_cast<double>(counts[row][column]));
    }
  }
  return figure;
}

void add_training_curves(const SubModel& model, const std::string& title_suffix, Report& report) {
  const Recipe& recipe = get_recipe(model);
  if (!recipe.get_traits().has_epochs) return;
  const bool has_triplet_loss = recipe.has_triplet_loss(model);
  const bool has_adversary = recipe.has_adversary(model);
  Figure losses{Kind::kLines, "Training losses" + title_suffix,
                "Means over each epoch, before weighting.", "Epoch", "Loss"};
  Figure accuracies{
      .kind = Kind::kLines,
      .title = "Accuracy during training" + title_suffix,
      .caption =
          model.settings.validation_share > 0
              ? "Validation packets come from the training locations, at other times."
              : "No training packets were held out; any validation packets are a separate set.",
      .x_label = "Epoch",
      .y_label = "Accuracy (%)",
      .is_percentage = true};
  for (int epoch = 1; const auto& [scores, lambda, validation_accuracy] : model.history) {
    const auto add_point = [&](Figure& figure, const std::string& name, double value) {
      if (epoch == 1) figure.series.push_back({name});
      const auto series = std::ranges::find(figure.series, name, &Series::name);
      if (series != figure.series.end()) series->add_point(epoch, value);
    };
    add_point(losses, "Device", scores.device_loss);
    add_point(accuracies, "Device, training", 100 * scores.device_accuracy);
    if (validation_accuracy)
      add_point(accuracies, "Device, validation", 100 * *validation_accuracy);
    if (has_triplet_loss) add_point(losses, "Triplet", scores.triplet_loss);
    if (has_adversary) add_point(losses, "Channel", scores.channel_loss);
    if (has_adversary)
      add_point(accuracies, "Channel, by the adversary", 100 * scores.channel_accuracy);
    ++epoch;
  }
  report.figures.insert(report.figures.end(), {losses, accuracies});
}

std::string format_unscored_counts(const Evaluation& evaluation) {
  return fmt::format(
      "Not scored: {} labelled frames that were not detected, {} from unknown transmitters, {} "
      "without a label",
      evaluation.undetected, evaluation.unknown, evaluation.unlabelled);
}

void EvaluationReporter::begin(const Recording& recording) {
  is_simulated_ |= recording.receiver.starts_with(kSimulatedHardwarePrefix);
  evaluator_.begin(recording);
  plot_data_.begin(recording);
}

void EvaluationReporter::take(std::span<const Packet> packets) {
  evaluator_.take(packets);
  plot_data_.take(packets);
}

Report EvaluationReporter::make_report() const {
  const Evaluation& evaluation = get_result();
  Report report{
      fmt::format("{} on {} devices{}", model_->parts[0].settings.recipe, evaluation.devices.size(),
                  is_simulated_ ? ", simulated" : ""),
      fmt::format("Accuracy is {:.1f}% over {} packets, of which {} were in the training set. {}.",
                  100 * evaluation.overall.accuracy(), evaluation.overall.count,
                  evaluation.trained_on, format_unscored_counts(evaluation))};
  add_accuracy_figures(evaluation, report);
  report.figures.push_back(make_confusion_figure("", evaluation.devices, evaluation.confusion));
  add_open_set_metrics(evaluation, report);
  for (const SubModel& part : model_->parts) {
    const std::string title_suffix =
        model_->parts.size() > 1 ? fmt::format(", {}", get_family_name(part.family)) : "";
    add_training_curves(part, title_suffix, report);
    plot_data_.add_figures(*backend_, part, title_suffix, report);
  }
  if (!evaluation.skipped.counts.empty())
    report.summary += " The evaluation " + evaluation.skipped.text() + ".";
  return report;
}

}  // namespace rfprint::report
