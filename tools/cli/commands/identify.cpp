#include <fmt/format.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "kernels/base/math.hpp"
#include "kernels/base/parallel.hpp"
#include "rfprint/monitor.hpp"
#include "runtime/data/event_json.hpp"
#include "runtime/recipes/recipe.hpp"
#include "tools/cli/input_arguments.hpp"
#include "tools/cli/live_table.hpp"
#include "tools/cli/output.hpp"

namespace rfprint::cli {
namespace {

std::atomic<bool> is_reload_requested;

/// Makes SIGHUP request a reload. System calls resume after it, so it interrupts no input.
void install_reload_handler() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { is_reload_requested = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGHUP, &action, nullptr);
}

/// A pipe's reader may print to the same terminal, which would corrupt the live table.
bool is_stdout_pipe() {
  struct stat status{};
  return fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
}

Json round_or_null(std::optional<float> value, int decimals) {
  return value ? Json(round_to_decimals(*value, decimals)) : Json();
}

struct OutputFormat {
  bool is_json_only = false;
  bool is_alerts_only = false;
};

/// Runs a Monitor, and prints a JSON line for each frame, gap and event. For a stream, it also
/// draws a LiveTable if standard error is a terminal; the table replaces the lines if standard
/// output is one too.
class MonitorPrinter final : public PacketSink, private MonitorObserver {
 public:
  MonitorPrinter(Backend& backend, Model model, std::function<Model()> load_new_model,
                 const MonitorOptions& options, OutputFormat format)
      : load_new_model_(std::move(load_new_model)),
        is_alerts_only_(format.is_alerts_only),
        is_table_enabled_(!format.is_json_only && isatty(STDERR_FILENO) != 0 && !is_stdout_pipe() &&
                          !(is_alerts_only_ && is_stdout_terminal_)),
        monitor_(backend, std::move(model), options, *this) {}

  bool needs_host_samples() const override { return monitor_.needs_host_samples(); }

  void begin(const Recording& recording) override {
    recording_ = recording;
    if (recording.streamed && is_table_enabled_) table_.emplace();
    monitor_.begin(recording);
  }

  void take(std::span<const Packet> packets) override {
    reload_if_requested();
    monitor_.take(packets);
    const Clock::time_point now = Clock::now();
    for (const Packet& packet : packets) {
      if (packet.ended) latencies_.add(now - *packet.ended);
    }
  }

  void gap(const GapEvent& event) override {
    if (is_printing_lines() && !is_alerts_only_)
      write_stdout(serialize_json(make_gap_json(recording_, event)) + '\n');
    monitor_.gap(event);
  }

  void progress(const StreamStatistics& statistics) override {
    monitor_.progress(statistics);
    reload_if_requested();
    statistics_ = statistics;
    if (table_) table_->draw(statistics, latencies_);
  }

  void end(int64_t undetected_count) override {
    monitor_.end(undetected_count);
    if (table_) table_->draw(statistics_, latencies_, /*is_final=*/true);
    table_.reset();
    // Each recording's buffers fragment the heap between the monitor's long-lived blocks.
    malloc_trim(0);
  }

  /// Logs the verdict counts, the skipped packets and the latency quantiles.
  void log_summary() const {
    const VerdictSummary summary = monitor_.get_summary();
    std::string counts;
    for (size_t i = 0; i < kVerdictNames.size(); ++i)
      counts += fmt::format("{} {}, ", summary.verdict_counts[i], kVerdictNames[i]);
    log_message(fmt::format("{}{} alerts", counts, summary.alert_count));
    for (const std::string& message : {summary.skipped.text(), summary.unread_text}) {
      if (!message.empty()) log_message(message);
    }
    if (latencies_.get_count() == 0) return;
    log_message(
        fmt::format("latency from end of frame to output: p50 {:.0f} us, p99 {:.0f}, p99.9 {:.0f}, "
                    "maximum {:.0f}; peak ring buffer occupancy {:.0f}%",
                    latencies_.get_quantile_us(0.5), latencies_.get_quantile_us(0.99),
                    latencies_.get_quantile_us(0.999), latencies_.get_quantile_us(1),
                    100 * statistics_.max_ring_fill));
  }

 private:
  bool is_printing_lines() const { return !table_ || !is_stdout_terminal_; }

  void reload_if_requested() {
    if (is_reload_requested.exchange(false)) monitor_.reload_model(load_new_model_);
  }

  void on_verdict(const Packet& packet, const PacketVerdict& verdict) override {
    if (table_) table_->add_frame(packet.frame, verdict, monitor_.get_devices());
    if (is_printing_lines() && !is_alerts_only_) pending_frames_.emplace_back(&packet, verdict);
  }

  void on_batch_end() override {
    format_pending_frames();
    write_stdout(pending_text_);
    pending_text_.clear();
  }

  void on_event(const MonitorEvent& event) override {
    format_pending_frames();
    if (is_printing_lines()) pending_text_.append(event.json).push_back('\n');
    on_batch_end();
    if (table_) {
      table_->add_event(event);
    } else if (!event.alert && !event.message.empty()) {
      log_message(event.message);
    }
  }

  /// Appends the lines of `pending_frames_` to `pending_text_`. On one thread, formatting would be
  /// an eighth of a short frame's time.
  void format_pending_frames() {
    constexpr size_t kFramesPerTask = 8;
    const size_t count = pending_frames_.size();
    std::vector<std::string> texts(ceil_div(count, kFramesPerTask));
    parallel_for(static_cast<int>(texts.size()), [&](int task) {
      for (size_t i = task * kFramesPerTask; i < std::min(count, (task + 1) * kFramesPerTask);
           ++i) {
        const auto& [packet, verdict] = pending_frames_[i];
        texts[task].append(format_frame_line(*packet, verdict)).push_back('\n');
      }
    });
    for (const std::string& text : texts) pending_text_ += text;
    pending_frames_.clear();
  }

  std::string format_frame_line(const Packet& packet, const PacketVerdict& verdict) const {
    const std::vector<std::string>& devices = monitor_.get_devices();
    const VerificationResult& result = verdict.verification;
    Json line = make_frame_json(recording_, packet);
    line["device"] = verdict.is_classified() ? Json(devices[result.device]) : Json();
    line["confidence"] = round_or_null(verdict.get_confidence(), 4);
    line["novelty"] = round_or_null(verdict.get_novelty(), 4);
    line["llr"] = round_or_null(verdict.get_llr(), 2);
    line["verdict"] = kVerdictNames[static_cast<size_t>(result.verdict)];
    line["trusted"] = result.trusted;
    if (result.verdict == Verdict::kMismatch) line["claimed"] = devices[verdict.naming.claimed];
    if (result.verdict == Verdict::kInconclusive) line["reason"] = verdict.get_reason_text();
    return serialize_json(line);
  }

  std::function<Model()> load_new_model_;
  bool is_stdout_terminal_ = isatty(STDOUT_FILENO) != 0;
  bool is_alerts_only_;
  bool is_table_enabled_;
  Monitor monitor_;
  std::vector<std::pair<const Packet*, PacketVerdict>> pending_frames_;  // Of the current take().
  std::string pending_text_;
  Recording recording_;
  std::optional<LiveTable> table_;
  StreamStatistics statistics_;
  LatencyHistogram latencies_;
};

class IdentifyCommand final : public Command {
 public:
  IdentifyCommand()
      : Command("identify", "Identify each frame's transmitter, and raise alerts, as JSON lines",
                {"rfprint identify home.model hall.sigmf-meta",
                 "rfprint identify home.model usrp: --wifi-channel 6 --gain 40",
                 "rfprint identify home.model usrp: --wifi-channel 6 --state site --alerts-only"}) {
    add_model_argument(*this, model_path_);
    begin_group("Output");
    add_option("--json", &format_.is_json_only,
               "Print a stream's JSON lines on a terminal, instead of the live table");
    add_option("--alerts-only", &format_.is_alerts_only, "Print no frame lines and no gap lines");
    add_option("--status-interval", &options_.status_interval_seconds,
               "Seconds between status lines; 0 for none")
        .set_range(0, 1e7)
        .set_value_name("SECONDS");
    begin_group("Monitoring");
    add_option("--devices", &roster_path_,
               "Roster CSV that replaces the model's; SIGHUP reads it and the model again")
        .set_value_name("FILE");
    add_option("--state", &state_directory_,
               "Directory of the alert log, the evidence, and the state that survives a restart")
        .set_value_name("DIR");
    add_option("--evidence-mib", &options_.evidence_mib, "Disk quota of the evidence; 0 saves none")
        .set_range(0, 1 << 24);
    inputs_.add_options(*this);
    inputs_.options.stop_ends_stream = true;
  }

  void run(const ComputeOptions& compute) override {
    install_reload_handler();
    if (state_directory_.empty()) reject_options({"--evidence-mib"}, "without --state");
    const InputFiles inputs = inputs_.resolve_files();
    const auto load_site_model = [this] {
      Model model = load_model(model_path_);
      if (!roster_path_.empty()) apply_roster(model, Roster::read(roster_path_));
      return model;
    };
    Model model = load_site_model();
    if (const RecipeTraits& recipe = get_recipe(model.parts[0]).get_traits(); !recipe.is_open_set) {
      reject_options({"--alerts-only", "--state"},
                     fmt::format("with a {} model, which raises no alerts", recipe.name));
    }
    inputs_.configure_for_model(model);
    const std::unique_ptr<Backend> backend =
        compute.make_backend(inputs_.estimate_cpu_seconds(inputs));
    options_.state_directory = state_directory_;
    options_.log = log_message;
    MonitorPrinter printer(*backend, std::move(model), load_site_model, options_, format_);
    read_packets(inputs.files, inputs_.options, *backend, printer);
    printer.log_summary();
  }

 private:
  std::string model_path_;
  InputArguments inputs_;
  std::string roster_path_;
  std::string state_directory_;
  MonitorOptions options_;
  OutputFormat format_;
};

}  // namespace

std::unique_ptr<Command> make_identify_command() { return std::make_unique<IdentifyCommand>(); }

}  // namespace rfprint::cli
