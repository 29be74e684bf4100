#include "rfprint/evaluation.hpp"

#include <algorithm>
#include <cmath>

namespace rfprint {

std::vector<ClassMetrics> compute_class_metrics(const ConfusionMatrix& confusion) {
  std::vector<ClassMetrics> metrics(confusion.size());
  for (size_t label = 0; label < confusion.size(); ++label) {
    int64_t labelled_count = 0;
    int64_t predicted_count = 0;
    for (size_t other = 0; other < confusion.size(); ++other) {
      labelled_count += confusion[label][other];
      predicted_count += confusion[other][label];
    }
    const auto correct_count = static_cast<double>(confusion[label][label]);
    metrics[label] = {labelled_count, correct_count / static_cast<double>(predicted_count),
                      correct_count / static_cast<double>(labelled_count),
                      2 * correct_count / static_cast<double>(labelled_count + predicted_count)};
  }
  return metrics;
}

void RocHistogram::add(float novelty, bool is_unknown) {
  ++bins_[static_cast<int>(std::lround(1000 * std::log(novelty + 1e-9)))][is_unknown ? 1 : 0];
  ++totals_[is_unknown ? 1 : 0];
}

std::vector<RocHistogram::Point> RocHistogram::curve() const {
  if (totals_[0] == 0 || totals_[1] == 0) return {};
  std::vector<Point> points{{0, 0}};
  std::array<int64_t, 2> cumulative_counts{};
  for (const auto& [bin, counts] : bins_) {
    points.push_back(
        {static_cast<double>(cumulative_counts[0] += counts[0]) / static_cast<double>(totals_[0]),
         static_cast<double>(cumulative_counts[1] += counts[1]) / static_cast<double>(totals_[1])});
  }
  return points;
}

std::optional<double> RocHistogram::area() const {
  const std::vector<Point> points = curve();
  double total = 0;
  for (size_t i = 1; i < points.size(); ++i)
    total += (points[i].false_alarms - points[i - 1].false_alarms) *
             (points[i].detections + points[i - 1].detections) / 2;
  return points.empty() ? std::nullopt : std::optional(total);
}

std::optional<double> RocHistogram::equal_error_rate() const {
  const std::vector<Point> points = curve();
  const auto get_excess = [](const Point& point) {
    return point.false_alarms + point.detections - 1;
  };
  const auto crossing =
      std::ranges::find_if(points, [&](const Point& point) { return get_excess(point) >= 0; });
  if (crossing == points.end()) return std::nullopt;
  return std::lerp(crossing[-1].false_alarms, crossing->false_alarms,
                   get_excess(crossing[-1]) / (get_excess(crossing[-1]) - get_excess(*crossing)));
}

void CalibrationHistogram::add(float confidence, bool is_correct) {
  Bin& bin = bins_[std::min(static_cast<size_t>(confidence * 10), bins_.size() - 1)];
  bin.counter.add(is_correct);
  bin.confidence += confidence;
}

double CalibrationHistogram::error() const {
  double total_error = 0;
  double count = 0;
  for (const Bin& bin : bins_) {
    total_error += std::abs(bin.confidence - static_cast<double>(bin.counter.right));
    count += static_cast<double>(bin.counter.count);
  }
  return total_error / count;
}

void FusedAccuracy::add(int label, std::span<const std::pair<int, float>> evidence) {
  Group& group = groups_[label];
  for (const auto& [device, score] : evidence) group.score_sums[device] += score;
  if (++group.packet_count < packet_count_) return;
  const auto best =
      std::ranges::max_element(group.score_sums, {}, &std::pair<const int, float>::second);
  counter_.add(best->first == label);
  groups_.erase(label);
}

}  // namespace rfprint
