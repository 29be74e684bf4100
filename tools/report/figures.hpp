// The figures that evaluation and study reports have in common.
#pragma once

#include <map>

#include "rfprint/evaluation.hpp"
#include "rfprint/model.hpp"
#include "tools/report/report.hpp"

namespace rfprint::report {

/// Retains the packets and channel estimates that a report's figures need, in bounded memory.
class PlotDataCollector final : public PacketSink {
 public:
  void begin(const Recording& recording) override { channel_label_ = recording.channel; }
  void take(std::span<const Packet> packets) override;
  void end(int64_t /*undetected*/) override {}

  /// Adds a t-SNE plot of the embeddings of `model`, an example packet and, for OFDM, channel
  /// estimates. `title_suffix` is appended to each title.
  void add_figures(Backend& backend, const SubModel& model, const std::string& title_suffix,
                   Report& report) const;

 private:
  struct FamilyPlotData {
    /// The labelled packets with the lowest digests, which are a uniform random sample.
    std::multimap<uint64_t, Packet> sample;
    std::optional<Packet> example;
    /// The frequency response of the device of `example`, by channel label.
    std::map<std::string, std::vector<float>> estimates_db;
  };

  std::string channel_label_;
  std::map<Family, FamilyPlotData> families_;
};

Figure make_confusion_figure(const std::string& title_suffix,
                             const std::vector<std::string>& devices,
                             const std::vector<std::vector<int64_t>>& counts);

/// Adds figures of the losses and accuracies per epoch, if the recipe has epochs.
void add_training_curves(const SubModel& model, const std::string& title_suffix, Report& report);

/// Returns a line, without a newline, with the counts of packets that the accuracy excludes.
std::string format_unscored_counts(const Evaluation& evaluation);

/// Evaluates a model on a stream of packets, and collects the data for a report.
class EvaluationReporter final : public PacketSink {
 public:
  /// `backend` and `model` must outlive this object.
  EvaluationReporter(Backend& backend, const Model& model,
                     const std::vector<std::string>& group_by = {})
      : backend_(&backend), model_(&model), evaluator_(backend, model, group_by) {}

  void begin(const Recording& recording) override;
  void take(std::span<const Packet> packets) override;
  void end(int64_t undetected) override { evaluator_.end(undetected); }

  const Evaluation& get_result() const { return evaluator_.result(); }
  Report make_report() const;

 private:
  Backend* backend_;
  const Model* model_;
  Evaluator evaluator_;
  PlotDataCollector plot_data_;
  bool is_simulated_ = false;
};

}  // namespace rfprint::report
