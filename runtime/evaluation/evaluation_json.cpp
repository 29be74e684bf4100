#include "runtime/evaluation/evaluation_json.hpp"

#include "io/column_table.hpp"

namespace rfprint {
namespace {

Json counter_to_json(const AccuracyCounter& counter) {
  return {{"accuracy", counter.accuracy()}, {"count", counter.count}};
}

Json groups_to_json(const std::map<ColumnValue, AccuracyCounter>& groups) {
  Json object = Json::object();
  for (const auto& [value, counter] : groups)
    object[format_column_value(value)] = counter_to_json(counter);
  return object;
}

/// An undefined metric is NaN, which is written as null.
Json class_metrics_to_json(const Evaluation& evaluation) {
  Json object = Json::object();
  for (size_t label = 0;
       const ClassMetrics& metrics : compute_class_metrics(evaluation.confusion)) {
    object[evaluation.devices[label++]] = {{"precision", metrics.precision},
                                           {"recall", metrics.recall},
                                           {"f1", metrics.f1},
                                           {"count", metrics.count}};
  }
  return object;
}

}  // namespace

Json to_json(const Evaluation& evaluation) {
  Json per_channel = Json::object();
  for (const auto& [channel_label, counter] : evaluation.per_channel)
    per_channel[channel_label] = counter_to_json(counter);
  Json per_column = Json::object();
  for (const auto& [name, groups] : evaluation.per_column)
    per_column[name] = groups_to_json(groups);
  Json skipped = Json::object();
  for (const auto& [skip, count] : evaluation.skipped.counts)
    skipped[std::string(kSkipNames[static_cast<size_t>(skip)])] = count;
  const auto rate_to_json = [](const RateCounter& counter) {
    return counter.count > 0 ? Json(counter.get_rate()) : Json();
  };
  const auto optional_to_json = [](std::optional<double> value) {
    return value ? Json(*value) : Json();
  };
  Json fused;
  for (const FusedAccuracy& fusion : evaluation.fused) {
    const AccuracyCounter& counter = fusion.get_counter();
    fused[std::to_string(fusion.packets())] = counter.count > 0 ? Json(counter.accuracy()) : Json();
  }
  Json verdicts;
  for (size_t i = 0; i < kVerdictNames.size(); ++i)
    verdicts[std::string(kVerdictNames[i])] = evaluation.verdicts[i];
  return {{"accuracy", evaluation.overall.accuracy()},
          {"count", evaluation.overall.count},
          {"per_channel", std::move(per_channel)},
          {"per_device", class_metrics_to_json(evaluation)},
          {"per_snr", groups_to_json(evaluation.per_snr)},
          {"per_column", std::move(per_column)},
          {"devices", evaluation.devices},
          {"confusion", evaluation.confusion},
          {"trained_on", evaluation.trained_on},
          {"undetected", evaluation.undetected},
          {"unknown_device", evaluation.unknown},
          {"unlabelled", evaluation.unlabelled},
          {"skipped", std::move(skipped)},
          {"fused_accuracy", std::move(fused)},
          {"calibration_error", evaluation.reliability.error()},
          {"auroc", optional_to_json(evaluation.strangers.area())},
          {"equal_error_rate", optional_to_json(evaluation.strangers.equal_error_rate())},
          {"false_alarm_rate", rate_to_json(evaluation.false_alarms)},
          {"stranger_detection_rate", rate_to_json(evaluation.detections)},
          {"verdicts", std::move(verdicts)},
          {"alerts", evaluation.alerts}};
}

}  // namespace rfprint
