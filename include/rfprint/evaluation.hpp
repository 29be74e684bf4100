// Evaluation of a model on labelled packets. All metrics accumulate in bounded memory.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rfprint/inference.hpp"

namespace rfprint {

/// A confusion matrix: packet counts, indexed by [true device][predicted device].
using ConfusionMatrix = std::vector<std::vector<int64_t>>;

/// Counts predictions and correct predictions.
struct AccuracyCounter {
  int64_t count = 0;  ///< The number of predictions.
  int64_t right = 0;  ///< The number of correct predictions.

  /// Counts one prediction.
  /// @param is_correct Whether it equals the label.
  void add(bool is_correct) {
    ++count;
    right += is_correct ? 1 : 0;
  }
  /// Returns the fraction of correct predictions, or NaN if `count` is 0.
  double accuracy() const { return static_cast<double>(right) / static_cast<double>(count); }
};

/// Counts trials and occurrences of an event, such as a false alarm.
struct RateCounter {
  int64_t count = 0;        ///< The number of trials.
  int64_t event_count = 0;  ///< The number of trials in which the event occurred.

  /// Counts one trial.
  /// @param has_event Whether the event occurred.
  void add(bool has_event) {
    ++count;
    event_count += has_event ? 1 : 0;
  }
  /// Returns the fraction of trials with the event, or NaN if `count` is 0.
  double get_rate() const { return static_cast<double>(event_count) / static_cast<double>(count); }
};

/// The receiver operating characteristic (ROC) of open-set detection, from a histogram of scores
/// whose bins have a relative width of 0.1%.
class RFPRINT_API RocHistogram {
 public:
  struct Point {
    double false_alarms;  ///< The false-positive rate.
    double detections;    ///< The true-positive rate.
  };

  /// Counts one packet.
  /// @param novelty Its score, which is 0 or more.
  /// @param is_unknown Whether it is labelled as from a transmitter that the model lacks.
  void add(float novelty, bool is_unknown);

  /// Returns the curve from (0, 0) to (1, 1). It is empty unless both classes have a packet.
  std::vector<Point> curve() const;
  /// Returns the area under the curve (AUROC), or nothing if the curve is empty.
  std::optional<double> area() const;
  /// Returns the rate at which false alarms equal misses, or nothing if the curve is empty.
  std::optional<double> equal_error_rate() const;

 private:
  std::map<int, std::array<int64_t, 2>, std::greater<>> bins_;
  std::array<int64_t, 2> totals_{};
};

/// A reliability diagram: accuracy against confidence, in ten bins of equal width.
class RFPRINT_API CalibrationHistogram {
 public:
  struct Bin {
    AccuracyCounter counter;
    double confidence = 0;  ///< The sum over the bin's predictions.
  };

  /// Counts one prediction.
  /// @param confidence Its confidence, from 0 to 1.
  /// @param is_correct Whether it equals the label.
  void add(float confidence, bool is_correct);
  /// Returns the bins, in order of increasing confidence.
  const std::array<Bin, 10>& bins() const { return bins_; }
  /// Returns the expected calibration error, or NaN if there is no prediction.
  double error() const;

 private:
  std::array<Bin, 10> bins_{};
};

/// The accuracy when scores are summed over groups of consecutive packets of one device.
class RFPRINT_API FusedAccuracy {
 public:
  /// @param packet_count The number of packets in a group.
  explicit FusedAccuracy(int packet_count) : packet_count_(packet_count) {}

  /// Adds one packet to its device's group, and counts a prediction if that completes the group.
  /// @param label The index of the true device.
  /// @param evidence The packet's Naming::evidence, which must not be empty.
  void add(int label, std::span<const std::pair<int, float>> evidence);
  /// Discards the incomplete groups.
  void restart() { groups_.clear(); }

  /// Returns the number of packets in a group.
  int packets() const { return packet_count_; }
  /// Returns the counts over the complete groups.
  const AccuracyCounter& get_counter() const { return counter_; }

 private:
  struct Group {
    int packet_count = 0;
    std::map<int, float> score_sums;
  };

  int packet_count_;
  std::map<int, Group> groups_;
  AccuracyCounter counter_;
};

/// The metrics of one class. Each fraction is NaN if its denominator is 0.
struct ClassMetrics {
  int64_t count;     ///< The number of packets with the class's label.
  double precision;  ///< The fraction of the predictions of the class that are correct.
  double recall;     ///< The fraction of the class's packets that are predicted correctly.
  double f1;         ///< Twice the correct predictions, over the class's packets and predictions.
};

/// Returns the metrics of each class.
/// @param confusion A square confusion matrix.
RFPRINT_API std::vector<ClassMetrics> compute_class_metrics(const ConfusionMatrix& confusion);

/// The results of an Evaluator.
struct Evaluation {
  static constexpr int kSnrBinWidthDb = 5;

  std::vector<std::string> devices;  ///< The model's device names.
  AccuracyCounter overall;           ///< Over the packets that are labelled with one of `devices`.
  std::map<std::string, AccuracyCounter> per_channel;  ///< `overall`, by Recording::channel.
  ConfusionMatrix confusion;                           ///< Its indices refer to `devices`.
  /// `overall`, by the lower edge in dB of the bin of the `snr_db` column. A burst counts only if
  /// it has metadata of that name.
  std::map<ColumnValue, AccuracyCounter> per_snr;
  /// `overall`, for each element of the Evaluator's `group_by`, by value or by a bin's lower edge.
  std::map<std::string, std::map<ColumnValue, AccuracyCounter>> per_column;
  int64_t trained_on = 0;  ///< The number of packets in `overall` that were used for training.
  int64_t unknown = 0;     ///< The number of packets whose label is not in `devices`.
  int64_t unlabelled = 0;  ///< The number of classified packets without a label.
  int64_t undetected = 0;  ///< The number of labelled annotations in which no frame was detected.
  Skipped skipped;

  CalibrationHistogram reliability;  ///< Over the packets in `overall`.
  /// The accuracy over groups of 1, 5, 10 and 100 packets.
  std::array<FusedAccuracy, 4> fused{FusedAccuracy(1), FusedAccuracy(5), FusedAccuracy(10),
                                     FusedAccuracy(100)};
  RocHistogram strangers;    ///< Separation of `unknown` from `overall` by Naming::novelty.
  RateCounter false_alarms;  ///< Naming::stranger among the verifiable packets of known devices.
  RateCounter detections;    ///< Naming::stranger among the verifiable packets of unknown ones.
  std::array<int64_t, kVerdictNames.size()> verdicts{};  ///< Packet counts, indexed by Verdict.
  int64_t alerts = 0;                                    ///< The number of spoofing alerts.
  std::string unread;                                    ///< See Judge::unread_text().
};

/// A PacketSink that compares a model's results with the packets' labels.
class RFPRINT_API Evaluator final : public PacketSink {
 public:
  /// @param backend The back end that runs the model. It must outlive this object.
  /// @param model A trained model. It must outlive this object and must not change.
  /// @param group_by The metadata or built-in columns of Evaluation::per_column. "NAME:WIDTH"
  /// groups a numeric column into bins of that width. A column may have up to 1,000 groups.
  Evaluator(Backend& backend, const Model& model, const std::vector<std::string>& group_by = {});
  Evaluator(Evaluator&& other) noexcept;
  Evaluator& operator=(Evaluator&& other) noexcept;
  ~Evaluator() override;

  void begin(const Recording& recording) override;
  void take(std::span<const Packet> packets) override;
  void end(int64_t undetected_count) override;

  /// Returns the results so far.
  /// @throws Error if no classified packet was labelled with one of the model's devices, or none of
  /// those has a value in a column of `group_by`.
  const Evaluation& result() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace rfprint
