#include <fmt/format.h>
#include "runtime/data/json.hpp"
#include "runtime/recipes/recipe.hpp"
#include "tools/benchmark/benchmark.hpp"
#include "tools/benchmark/pipeline_benchmark.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/settings_arguments.hpp"

namespace rfprint::cli {
namespace {

class BenchCommand final : public Command {
 public:
  BenchCommand()
      : Command("bench", "Measure latency and throughput on this machine",
                {"rfprint bench --recipe tripletdann",
                 "rfprint bench --only inference --batches 1,512 --json"}) {
    add_option("--only", &only_stage_, "Measure only this stage")
        .set_choices({"inference", "training", "live", "wideband", "receiver"});
    add_option("--seconds", &seconds_,
               "Duration of each measurement; live latency takes four times as long")
        .set_range(0, 3600);
    add_option("--json", &is_json_, "Print one JSON object");
    begin_group("Workload");
    add_option("--recipe", &recipe_, "Recipe to measure; by default, all").set_value_name("NAME");
    add_option("--config", &config_path_,
               "JSON file of training settings, such as {\"widths\": [24, 48]}")
        .set_value_name("FILE");
    add_option("--batches", &batch_sizes_, "Inference batch sizes").set_range(1, 65536);
    add_option("--training-batch", &training_batch_size_,
               "Packets, or triplets, per training step; by default, the recipe's")
        .set_range(2, 8192);
    add_option("--augment", &augment_, "Augmentation in the training step: none, stored or fresh");
    add_option("--deadline-us", &ingest_options_.deadline_us,
               "Maximum time that live samples are buffered before processing, in microseconds")
        .set_range(10, 50'000);
  }

  void run(const ComputeOptions& compute) override {
    reject_unused_options();
    std::vector<TrainingSettings> selected_settings;
    if (!recipe_.empty()) selected_settings.push_back(make_settings(recipe_));
    for (const Recipe* recipe : get_recipes()) {
      if (recipe_.empty())
        selected_settings.push_back(make_settings(std::string(recipe->get_traits().name)));
    }
    const std::unique_ptr<Backend> backend = compute.make_backend(kUnboundedCpuSeconds);
    Json recipes;
    for (const TrainingSettings& settings : selected_settings) {
      if (only_stage_ != "receiver") recipes[settings.recipe] = time_recipe(*backend, settings);
    }
    // The top level of the JSON object repeats one recipe's results.
    const std::string top_level_recipe = recipe_.empty() ? "tripletdann" : recipe_;
    Json result{{"backend", backend->description()}, {"recipe", top_level_recipe}};
    if (recipes.contains(top_level_recipe)) result.update(recipes[top_level_recipe]);
    result["recipes"] = recipes;
    for (const bool is_busy : {true, false}) {
      if (!is_selected("receiver")) break;
      report_throughput(result["receiver"], is_busy,
                        is_busy ? "receiver, back-to-back short frames" : "receiver, noise only",
                        time_receiver(*backend, is_busy, seconds_));
    }
    if (is_json_) write_stdout(serialize_json(result) + '\n');
  }

 private:
  static constexpr auto kRowFormat = "{:<24} {:>6} {:>10} {:>10} {:>10} {:>10} {:>10} {:>10}\n";

  static std::string format_cell(double value) { return fmt::format("{:.1f}", value); }

  void reject_unused_options() const {
    const std::string reason = "with --only " + only_stage_;
    if (!is_selected("inference")) reject_options({"--batches"}, reason);
    if (!is_selected("training")) reject_options({"--training-batch", "--augment"}, reason);
    if (!is_selected("live")) reject_options({"--deadline-us"}, reason);
    if (only_stage_ == "receiver") reject_options({"--recipe", "--config"}, reason);
    if (recipe_.empty() || get_recipe(make_settings(recipe_).recipe).get_traits().has_epochs)
      return;
    reject_options({"--training-batch", "--augment"},
                   "with --recipe " + recipe_ + ", which has no training step");
    if (only_stage_ == "training")
      throw UsageError("--only training requires a neural network; got --recipe " + recipe_);
  }

  TrainingSettings make_settings(const std::string& recipe) const {
    TrainingSettings settings = get_recipe_defaults(recipe);
    if (!config_path_.empty()) apply_config_file(config_path_, settings);
    settings.recipe = recipe;
    if (!augment_.empty()) settings.augment = augment_;
    if (training_batch_size_ != 0) settings.batch = training_batch_size_;
    check_settings(settings);
    return settings;
  }

  bool is_selected(std::string_view stage) const {
    return only_stage_.empty() || only_stage_ == stage;
  }

  void write_text(std::string_view text) const {
    if (!is_json_) write_stdout(text);
  }

  Json time_recipe(Backend& backend, const TrainingSettings& settings) const {
    write_text(fmt::format("{} on {}\n", settings.recipe, backend.description()) +
               fmt::format(kRowFormat, "", "batch", "p50 us", "p99", "p99.9", "maximum",
                           "us/packet", "packets/s"));
    Json result = Json::object();
    for (const int batch_size : batch_sizes_) {
      if (!is_selected("inference")) break;
      result["inference"].push_back(
          report_timing("inference", time_inference(backend, settings, batch_size, seconds_)));
    }
    if (is_selected("training") && get_recipe(settings.recipe).get_traits().has_epochs)
      result["training"] = report_timing("training", time_training(backend, settings, seconds_));
    if (is_selected("live")) result["live"] = time_live_pipeline(backend, settings);
    // A closed-set recipe verifies nothing, so it is not used to monitor a band.
    if (only_stage_ == "wideband" ||
        (only_stage_.empty() && get_recipe(settings.recipe).get_traits().is_open_set))
      result["wideband"] = time_wideband_pipeline(backend, settings);
    write_text("\n");
    return result;
  }

  Json time_wideband_pipeline(Backend& backend, const TrainingSettings& settings) const {
    Json result;
    for (const auto& [load, key, label] :
         {std::tuple(PipelineLoad::kThreeChannels, "three_channels",
                     "3 channels of 2,000 frames per second in 80 MS/s"),
          {PipelineLoad::kEightChannels, "eight_channels",
           "8 channels of back-to-back frames in 200 MS/s"}}) {
      const PipelineTiming timing = time_pipeline(backend, settings, load, {.seconds = seconds_});
      result[key] = {{"real_time_factor", round_to_decimals(timing.real_time_factor, 2)},
                     {"frames_per_second", round_to_decimals(timing.frames_per_second, 0)}};
      write_text(fmt::format("pipeline, {}: {:.2f} times real time, {:.0f} frames/s\n", label,
                             timing.real_time_factor, timing.frames_per_second));
    }
    return result;
  }

  Json time_live_pipeline(Backend& backend, const TrainingSettings& settings) const {
    IngestOptions ingest_options = ingest_options_;
    ingest_options.seconds = 4 * seconds_;
    const PipelineTiming real_time =
        time_pipeline(backend, settings, PipelineLoad::kRealTime, ingest_options);
    Json result{{"preamble_to_fingerprint",
                 report_latency("preamble to fingerprint", real_time.fingerprint)},
                {"frame_to_verdict", report_latency("frame to verdict", real_time.verdict)},
                {"lost_samples", real_time.lost_samples}};
    if (real_time.lost_samples > 0)
      write_text(fmt::format("the pipeline was slower than real time, and dropped {} samples\n",
                             real_time.lost_samples));
    ingest_options.seconds = seconds_;
    for (const bool is_busy : {true, false}) {
      const PipelineLoad load = is_busy ? PipelineLoad::kMaxThroughput : PipelineLoad::kNoiseOnly;
      report_throughput(result, is_busy,
                        is_busy ? "pipeline, one frame per 10,000 samples" : "pipeline, noise only",
                        time_pipeline(backend, settings, load, ingest_options).samples_per_second);
    }
    return result;
  }

  // Each report_ function prints a row of text and produces the same values as JSON.

  void report_throughput(Json& result, bool is_busy, const char* label,
                         double samples_per_second) const {
    result[is_busy ? "busy_samples_per_second" : "quiet_samples_per_second"] =
        round_to_decimals(samples_per_second, 0);
    write_text(fmt::format("{}: {:.0f} MS/s\n", label, samples_per_second / 1e6));
  }

  Json report_latency(const char* label, const LatencyHistogram& latencies) const {
    const std::array quantiles_us{latencies.get_quantile_us(0.5), latencies.get_quantile_us(0.99),
                                  latencies.get_quantile_us(0.999), latencies.get_quantile_us(1)};
    write_text(fmt::format(kRowFormat, label, "", format_cell(quantiles_us[0]),
                           format_cell(quantiles_us[1]), format_cell(quantiles_us[2]),
                           format_cell(quantiles_us[3]), "", ""));
    return {{"frames", latencies.get_count()},
            {"p50_us", round_to_decimals(quantiles_us[0], 1)},
            {"p99_us", round_to_decimals(quantiles_us[1], 1)},
            {"p999_us", round_to_decimals(quantiles_us[2], 1)},
            {"max_us", round_to_decimals(quantiles_us[3], 1)}};
  }

  Json report_timing(const char* label, const TimingStatistics& timing) const {
    const double packets_per_second = 1e6 / timing.get_us_per_packet();
    write_text(fmt::format(
        kRowFormat, label, timing.batch_size, format_cell(timing.median_us),
        format_cell(timing.p99_us), format_cell(timing.p999_us), format_cell(timing.max_us),
        fmt::format("{:.2f}", timing.get_us_per_packet()), std::llround(packets_per_second)));
    return {{"batch", timing.batch_size},
            {"runs", timing.run_count},
            {"median_us", round_to_decimals(timing.median_us, 2)},
            {"p99_us", round_to_decimals(timing.p99_us, 2)},
            {"p999_us", round_to_decimals(timing.p999_us, 2)},
            {"max_us", round_to_decimals(timing.max_us, 2)},
            {"us_per_packet", round_to_decimals(timing.get_us_per_packet(), 4)},
            {"packets_per_second", round_to_decimals(packets_per_second, 0)}};
  }

  std::string recipe_;
  std::string augment_;
  std::string config_path_;
  int training_batch_size_ = 0;
  std::vector<int> batch_sizes_{1, 8, 64, 512, 4096, 8192};
  std::string only_stage_;
  double seconds_ = 0.25;
  IngestOptions ingest_options_;
  bool is_json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace rfprint::cli
