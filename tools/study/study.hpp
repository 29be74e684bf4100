// The TripletDANN paper's experiments. docs/study.md describes them.
#pragma once

#include "rfprint/corpus.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/data/json.hpp"
#include "runtime/data/label_encoder.hpp"
#include "runtime/training/training.hpp"
#include "tools/report/figures.hpp"

namespace rfprint::study {

struct SizePreset {
  int packets_per_device;  ///< At each simulated location.
  int test_location_count;
  int epochs;
  int augmented_epochs;  ///< For stored augmentation, whose epochs are 21 times as long.
  int batch_size;
  int beacons_per_device;  ///< For the 100-device experiments.
};

inline constexpr SizePreset kQuickPreset{60, 8, 35, 8, 64, 25};
inline constexpr SizePreset kPaperPreset{1000, 8, 35, 35, 512, 100};

/// The minimum interval between checkpoints. Small runs finish many epochs per second.
inline constexpr double kCheckpointSeconds = 5;

/// Assigns runs round-robin to the ranks that share a study's output directory.
struct RankAssignment {
  int rank = 0;
  int rank_count = 1;

  bool is_assigned(int run_index) const { return run_index % rank_count == rank; }
};

struct Plan {
  /// Each experiment overrides `recipe`, `schedule`, `channel_labels` and `augment`.
  TrainingSettings settings;
  int augmented_epochs = kPaperPreset.augmented_epochs;
  int fold_count = 5;
  int training_location_count = 4;  ///< The first locations read. The others are test locations.
};

/// The input of a study.
class LabelledPackets : public PacketSink {
 public:
  void begin(const Recording& recording) override;
  void take(std::span<const Packet> packets) override { corpus_.take(packets); }
  void end(int64_t /*undetected*/) override {}

  /// Returns the dataset of the packet family that has the most packets.
  const Dataset& get_dataset() const { return corpus_.get_largest_dataset(); }

  bool is_simulated = false;

 private:
  Corpus corpus_;
};

/// The packets of one transmitter placement. Each channel label is a location.
class PlacementDataset final : public LabelledPackets {
 public:
  /// `placement` is "SL" (single location) or "ML" (multiple locations).
  PlacementDataset(std::string placement, int training_location_count)
      : name(std::move(placement)), training_location_count_(training_location_count) {}

  void begin(const Recording& recording) override;
  void take(std::span<const Packet> packets) override;

  std::string name;
  report::PlotDataCollector plot_data;  ///< Collected from the test locations only.

 private:
  int training_location_count_;
  std::string channel_label_;
  LabelEncoder locations_;
};

/// A training configuration, which is run once per fold.
struct Experiment {
  std::string method;  ///< Its name in the report.
  int location_count;
  TrainingSettings settings;
  /// Whether the comparison of methods includes it, which requires the paper's location count.
  bool is_compared;
};

struct Scores {
  std::vector<std::string> locations;
  std::vector<std::vector<double>> accuracy;  ///< [fold][location]
  ConfusionMatrix confusion;                  ///< Summed over all folds and locations.
};

struct ExperimentResult {
  const PlacementDataset* placement;
  Experiment experiment;
  Path first_fold_model_path;
  std::map<std::string, Scores> test_scores;  ///< By the name of the test placement.
};

class StudyObserver : public TrainingObserver {
 public:
  virtual void on_run_start(int run_number, int run_count, const std::string& run_name) = 0;
};

/// Writes `plan_description` to runs/`file_name` in `output_directory`. If that file exists, throws
/// Error unless its content is equal.
void initialize_output_directory(const Path& output_directory, const char* file_name,
                                 const Json& plan_description);

/// Executes the assigned runs that have no result in `output_directory`. Throws Error if that holds
/// a study of different data or settings. The results omit the runs of other ranks.
std::vector<ExperimentResult> run_tripletdann_study(Backend& backend,
                                                    std::span<const PlacementDataset> placements,
                                                    const Plan& plan, const Path& output_directory,
                                                    StudyObserver& observer,
                                                    RankAssignment assignment = {});

/// Builds the report, which includes measuring each recipe's inference latency on `backend`.
report::Report make_report(Backend& backend, std::span<const PlacementDataset> placements,
                           const Plan& plan, std::span<const ExperimentResult> experiment_results);

}  // namespace rfprint::study
