#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "rfprint/error.hpp"
#include "rfprint/evaluation.hpp"
#include "rfprint/model.hpp"
#include "runtime/data/packet_columns.hpp"

namespace rfprint {
namespace {

/// Returns the lower edge of the bin of `number`, without the rounding error of the division.
ColumnValue get_bin_edge(double number, double bin_width) {
  const double edge = std::floor(number / bin_width + 1e-9) * bin_width;
  return normalize_column_value(std::strtod(fmt::format("{:.14g}", edge).c_str(), nullptr));
}

}  // namespace

/// One element of an Evaluator's `group_by`.
class ColumnGrouping {
 public:
  static constexpr size_t kMaxGroupCount = 1000;

  explicit ColumnGrouping(const std::string& text) : column_(text) {
    const size_t colon = text.rfind(':');
    if (colon == std::string::npos) return;
    bin_width_ = get_column_number(parse_column_value(text.substr(colon + 1)));
    if (!bin_width_) return;
    if (*bin_width_ <= 0)
      throw Error(fmt::format("`group_by` is '{}'; expected a positive bin width", text));
    column_.resize(colon);
  }

  const std::string& get_column() const { return column_; }

  /// Counts a prediction in the packet's group, if it has a value in the column.
  void add_prediction(const Recording& recording, const Packet& packet, bool is_correct,
                      std::map<ColumnValue, AccuracyCounter>& groups) const {
    const std::optional<ColumnValue> value = find_column_value(column_, recording, packet);
    if (!value) return;
    const std::optional<double> number = get_column_number(*value);
    if (number && std::isnan(*number)) return;
    if (bin_width_ && !number)
      throw Error(fmt::format("`group_by`: the column '{}' is text, so it has no bins", column_));
    groups[bin_width_ ? get_bin_edge(*number, *bin_width_) : normalize_column_value(*value)].add(
        is_correct);
    if (groups.size() <= kMaxGroupCount) return;
    throw Error(fmt::format("`group_by`: the column '{}' gives more than {} groups{}", column_,
                            kMaxGroupCount,
                            number ? fmt::format("; set a bin width, as in '{}:{:g}'", column_,
                                                 10 * bin_width_.value_or(0.5))
                                   : ""));
  }

 private:
  std::string column_;
  std::optional<double> bin_width_;
};

struct [[gnu::visibility("hidden")]] Evaluator::Impl {
  Impl(Backend& backend, const Model& evaluated_model, const std::vector<std::string>& group_by)
      : model(&evaluated_model), pipeline(backend, evaluated_model) {
    result.devices = pipeline.get_devices();
    result.confusion.assign(result.devices.size(), std::vector<int64_t>(result.devices.size()));
    for (int index = 0; const std::string& device : result.devices)
      device_indices[device] = index++;
    for (const std::string& text : group_by) groupings.try_emplace(text, text);
  }

  void add_to_groups(const Packet& packet, bool is_correct) {
    constexpr double kMaxSnrDb = 200;  // It bounds the number of bins.
    const std::optional<ColumnValue> snr = find_column_value("snr_db", recording, packet);
    const double snr_db = snr ? get_column_number(*snr).value_or(NAN) : NAN;
    if (std::abs(snr_db) <= kMaxSnrDb) {
      const auto bin = static_cast<int64_t>(std::floor(snr_db / Evaluation::kSnrBinWidthDb));
      result.per_snr[bin * Evaluation::kSnrBinWidthDb].add(is_correct);
    }
    if (!groupings.empty()) collect_column_names(packet.columns, metadata_names);
    for (const auto& [text, grouping] : groupings)
      grouping.add_prediction(recording, packet, is_correct, result.per_column[text]);
  }

  /// Adds one classified packet to the metrics.
  void score_packet(const Packet& packet, const Naming& naming) {
    if (packet.device.empty()) {
      ++result.unlabelled;
      return;
    }
    const auto entry = device_indices.find(device_indices.contains(packet.device)
                                               ? packet.device
                                               : model->roster.name_for(packet.device));
    const bool is_known = entry != device_indices.end();
    result.strangers.add(naming.novelty, !is_known);
    if (naming.reason == InconclusiveReason::kNone)
      (is_known ? result.false_alarms : result.detections).add(naming.stranger);
    if (!is_known) {
      ++result.unknown;
      return;
    }
    const int true_device = entry->second;
    const bool is_correct = naming.device == true_device;
    result.overall.add(is_correct);
    result.per_channel[recording.channel].add(is_correct);
    add_to_groups(packet, is_correct);
    result.reliability.add(naming.confidence, is_correct);
    for (FusedAccuracy& fusion : result.fused) fusion.add(true_device, naming.evidence);
    ++result.confusion[true_device][naming.device];
    const SubModel& part = *model->part(get_family(packet.frame.phy));
    if (std::ranges::binary_search(part.training_digests, packet.frame.digest)) ++result.trained_on;
  }

  const Model* model;
  VerdictPipeline pipeline;
  std::map<std::string, int> device_indices;
  std::map<std::string, ColumnGrouping> groupings;
  ColumnNames metadata_names;
  Recording recording;
  Evaluation result;
};

Evaluator::Evaluator(Backend& backend, const Model& model, const std::vector<std::string>& group_by)
    : impl_(std::make_unique<Impl>(backend, model, group_by)) {}
Evaluator::Evaluator(Evaluator&& other) noexcept = default;
Evaluator& Evaluator::operator=(Evaluator&& other) noexcept = default;
Evaluator::~Evaluator() = default;

void Evaluator::begin(const Recording& recording) {
  if (recording.source != impl_->recording.source) {
    for (FusedAccuracy& fusion : impl_->result.fused) fusion.restart();
  }
  impl_->recording = recording;
  impl_->pipeline.begin_recording(recording);
}

void Evaluator::take(std::span<const Packet> packets) {
  const std::vector<PacketVerdict> verdicts =
      impl_->pipeline.process_packets(packets, /*detailed=*/true);
  for (size_t i = 0; i < packets.size(); ++i) {
    if (verdicts[i].is_classified()) impl_->score_packet(packets[i], verdicts[i].naming);
  }
  VerdictSummary summary = impl_->pipeline.get_summary();
  Evaluation& evaluation = impl_->result;
  evaluation.verdicts = summary.verdict_counts;
  evaluation.alerts = summary.alert_count;
  evaluation.skipped = std::move(summary.skipped);
  evaluation.unread = std::move(summary.unread_text);
}

void Evaluator::end(int64_t undetected_count) { impl_->result.undetected += undetected_count; }

const Evaluation& Evaluator::result() const {
  const Evaluation& evaluation = impl_->result;
  for (const auto& [text, groups] : evaluation.per_column) {
    if (groups.empty())
      throw_missing_column("group_by", impl_->groupings.at(text).get_column(),
                           impl_->metadata_names);
  }
  if (evaluation.overall.count > 0) return evaluation;
  throw Error(
      fmt::format("no packet can be evaluated: {} frames have no label, {} are labelled with "
                  "devices that are not in the model, and {} labelled frames were not detected{}",
                  evaluation.unlabelled, evaluation.unknown, evaluation.undetected,
                  evaluation.skipped.counts.empty() ? "" : "; " + evaluation.skipped.text()));
}

}  // namespace rfprint
