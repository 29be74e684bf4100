#include "rfprint/monitor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <future>

#include "kernels/base/log.hpp"
#include "runtime/monitor/alert_json.hpp"
#include "runtime/monitor/drift_tracker.hpp"
#include "runtime/monitor/radio_tracker.hpp"
#include "runtime/monitor/state_directory.hpp"
#include "runtime/monitor/status_reporter.hpp"

namespace rfprint {
namespace {

/// Without an alert, the state is stored this often, and new frames of earlier alerts this often.
constexpr std::chrono::seconds kCheckpointInterval{300};
constexpr std::chrono::seconds kEvidenceInterval{10};
constexpr size_t kMaxResumePointCount = 1024;

/// How far a file has been monitored. A file is recognised by the digest of its first frame.
struct ResumePoint {
  uint64_t digest;
  double seconds;
};

/// The parts of the monitor that depend on the model.
struct Trackers {
  Trackers(Model model, AlertLimiter& limiter, EvidenceBuffer& evidence)
      : site(std::move(model)),
        addresses(site, limiter, evidence),
        radios(site, limiter, evidence),
        drift(site) {}

  MonitorSnapshot save_state() const {
    MonitorSnapshot snapshot;
    snapshot.description["projection_checksum"] = site.get_projection_checksum();
    addresses.save_state(snapshot);
    radios.save_state(snapshot);
    drift.save_state(snapshot);
    return snapshot;
  }

  void load_state(MonitorSnapshot& snapshot) {
    // After retraining, radios are recognised by their addresses until they have new fingerprints.
    if (snapshot.description.at("projection_checksum") != site.get_projection_checksum())
      snapshot.averages.clear();
    addresses.load_state(snapshot);
    radios.load_state(snapshot);
    drift.load_state(snapshot);
  }

  SiteModel site;
  AddressTracker addresses;
  RadioTracker radios;
  DriftTracker drift;
};

MonitorOptions validate_monitor_options(MonitorOptions options) {
  if (options.evidence_mib < 0)
    throw Error(fmt::format("`evidence_mib` is {}; expected 0 or more", options.evidence_mib));
  if (!(options.status_interval_seconds >= 0)) {
    throw Error(fmt::format("`status_interval` is {}; expected 0 or more seconds",
                            options.status_interval_seconds));
  }
  return options;
}

}  // namespace

class [[gnu::visibility("hidden")]] Monitor::Impl {
 public:
  Impl(Backend& backend, Model model, const MonitorOptions& options, MonitorObserver& observer);

  void begin_recording(const Recording& recording);
  void process_packets(std::span<const Packet> packets);
  void add_gap(const GapEvent& event);
  void update_progress(const StreamStatistics& statistics);
  void end_recording();
  void reload_model(const std::function<Model()>& load_new_model);
  const std::vector<std::string>& get_devices() const { return pipeline_.get_devices(); }
  VerdictSummary get_summary() const;

 private:
  /// Advances the time to that of `packet`, and reports the status if it is due.
  void advance_to_packet(const Packet& packet);
  /// Returns false for a frame of a file that an earlier run has monitored beyond it.
  bool update_resume_point(const Frame& frame);
  void track_frame(const Observation& frame);
  void raise_alert(Finding finding, const Observation& frame);
  /// Reports `event`, or queues it until it has been stored.
  void queue_event(MonitorEvent event);
  void report_status_if_due();
  /// Returns the time of day `seconds` into the recording, if it is known.
  std::optional<UtcTime> get_utc(double seconds) const;
  Json make_current_event_json(std::string_view name) const {
    return make_event_json(name, recording_->source, seconds_, get_utc(seconds_));
  }

  MonitorSnapshot make_snapshot();
  void restore_snapshot(MonitorSnapshot& snapshot);
  /// Reports the events of a finished commit, and starts the next one if it is due.
  void update_storage(bool is_final);
  void report_commit(const CommitResult& result);

  MonitorOptions options_;
  MonitorObserver* observer_;
  AlertLimiter limiter_;
  EvidenceBuffer evidence_;
  std::unique_ptr<Trackers> trackers_;
  VerdictPipeline pipeline_;
  StatusReporter status_;

  std::shared_ptr<const Recording> recording_ = std::make_shared<Recording>();
  double seconds_ = 0;         ///< The latest time in the recording.
  double origin_seconds_ = 0;  ///< The monitor's clock at the start of the recording.
  /// The time of day at the start of the recording, and at the end of the previous one.
  std::optional<UtcTime> origin_utc_;
  std::optional<UtcTime> previous_end_utc_;
  std::map<Family, double> sample_rates_hz_;  ///< Of the last classified packet of each family.
  /// Oldest first. The last is that of the current recording, if `has_resume_point_`.
  std::deque<ResumePoint> resume_points_;
  bool has_resume_point_ = false;
  double resume_seconds_ = -1;

  int64_t alert_sequence_ = 0;
  int64_t alert_count_ = 0;
  int64_t interval_alert_count_ = 0;
  int64_t interval_error_count_ = 0;

  std::optional<StateDirectory> state_directory_;
  std::vector<MonitorEvent> pending_events_;
  Clock::time_point last_commit_time_ = Clock::now();
  /// A stream's files are written on another thread, so that a slow disk loses no samples. Only
  /// that thread uses `state_directory_` while this is valid. Its destructor waits.
  std::future<CommitResult> commit_;
};

Monitor::Impl::Impl(Backend& backend, Model model, const MonitorOptions& options,
                    MonitorObserver& observer)
    : options_(validate_monitor_options(options)),
      observer_(&observer),
      evidence_(!options.state_directory.empty() && options.evidence_mib > 0),
      trackers_(std::make_unique<Trackers>(std::move(model), limiter_, evidence_)),
      pipeline_(backend, trackers_->site.get_model()),
      status_(options.status_interval_seconds) {
  if (options.state_directory.empty()) return;
  if (!trackers_->site.is_open_set()) {
    throw Error(fmt::format("`state` has no effect with a {} model, which raises no alerts",
                            trackers_->site.get_model().parts[0].settings.recipe));
  }
  state_directory_.emplace(options.state_directory, static_cast<uint64_t>(options.evidence_mib)
                                                        << 20);
  state_directory_->load_snapshot([&](MonitorSnapshot& snapshot) { restore_snapshot(snapshot); });
}

MonitorSnapshot Monitor::Impl::make_snapshot() {
  MonitorSnapshot snapshot = trackers_->save_state();
  Json& description = snapshot.description;
  description["clock_seconds"] = origin_seconds_ + seconds_;
  description["alert_sequence"] = alert_sequence_;
  description["rate_limits"] = limiter_.full_times;
  description["spoofing_evidence"] = Json::parse(pipeline_.get_judge().export_state());
  Json& files = description["files"] = Json::array();
  for (const auto& [digest, seconds] : resume_points_)
    files.push_back({{"digest", digest}, {"seconds", seconds}});
  return snapshot;
}

void Monitor::Impl::restore_snapshot(MonitorSnapshot& snapshot) {
  trackers_->load_state(snapshot);
  const Json& description = snapshot.description;
  // The clock does not count the downtime, so no episode ends while it is not being observed.
  description.at("clock_seconds").get_to(origin_seconds_);
  description.at("alert_sequence").get_to(alert_sequence_);
  description.at("rate_limits").get_to(limiter_.full_times);
  pipeline_.get_judge().import_state(serialize_json(description.at("spoofing_evidence")));
  for (const Json& file : description.at("files"))
    resume_points_.push_back({file.at("digest"), file.at("seconds")});
}

void Monitor::Impl::report_commit(const CommitResult& result) {
  for (const MonitorEvent& event : result.events) observer_->on_event(event);
  for (const std::string& error : result.errors) log_warning(options_.log, error);
  interval_error_count_ += std::ssize(result.errors);
}

void Monitor::Impl::update_storage(bool is_final) {
  if (!state_directory_) return;
  if (commit_.valid()) {
    if (!is_final && commit_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    report_commit(commit_.get());
  }
  const Clock::duration age = Clock::now() - last_commit_time_;
  if (!is_final && pending_events_.empty() &&
      age < (evidence_.has_unsaved() ? kEvidenceInterval : kCheckpointInterval))
    return;
  last_commit_time_ = Clock::now();
  CommitRequest request{make_snapshot(), std::exchange(pending_events_, {}),
                        evidence_.collect_unsaved()};
  if (is_final || !recording_->streamed)
    return report_commit(state_directory_->commit(std::move(request)));
  commit_ = std::async(std::launch::async, &StateDirectory::commit, &*state_directory_,
                       std::move(request));
}

void Monitor::Impl::begin_recording(const Recording& recording) {
  if (state_directory_ && !commit_.valid()) report_commit(state_directory_->recover_events());
  if (origin_utc_) previous_end_utc_ = get_utc(seconds_);
  origin_utc_.reset();
  status_.begin_recording(seconds_);
  origin_seconds_ += std::exchange(seconds_, 0);
  has_resume_point_ = false;
  recording_ = std::make_shared<Recording>(recording);
  pipeline_.begin_recording(recording);
}

std::optional<UtcTime> Monitor::Impl::get_utc(double seconds) const {
  if (origin_utc_) return *origin_utc_ + seconds_to_duration(seconds);
  return recording_->streamed ? std::optional(std::chrono::system_clock::now()) : std::nullopt;
}

void Monitor::Impl::advance_to_packet(const Packet& packet) {
  const double seconds = recording_->seconds_at(packet.frame);
  if (packet.utc) {
    origin_utc_ = *packet.utc - seconds_to_duration(seconds);
    // The time between two dated recordings counts as well.
    if (const std::optional<UtcTime> previous_end = std::exchange(previous_end_utc_, {}))
      origin_seconds_ += std::max(duration_to_seconds(*origin_utc_ - *previous_end), 0.0);
  }
  seconds_ = std::max(seconds_, seconds);
  report_status_if_due();
}

bool Monitor::Impl::update_resume_point(const Frame& frame) {
  if (!state_directory_ || recording_->streamed) return true;
  if (!std::exchange(has_resume_point_, true)) {
    const auto previous = std::ranges::find(resume_points_, frame.digest, &ResumePoint::digest);
    resume_seconds_ = -1;
    if (previous != resume_points_.end()) {
      resume_seconds_ = previous->seconds;
      resume_points_.erase(previous);
      log_info(options_.log, fmt::format("{}: the first {:.3f} s have been monitored before with "
                                         "this `state`, and raise no alerts",
                                         recording_->source, resume_seconds_));
    }
    if (resume_points_.size() == kMaxResumePointCount) resume_points_.pop_front();
    resume_points_.push_back({frame.digest, resume_seconds_});
  }
  resume_points_.back().seconds = std::max(seconds_, resume_seconds_);
  return seconds_ > resume_seconds_;
}

void Monitor::Impl::queue_event(MonitorEvent event) {
  if (state_directory_) {
    pending_events_.push_back(std::move(event));
  } else {
    observer_->on_event(event);
  }
}

void Monitor::Impl::raise_alert(Finding finding, const Observation& frame) {
  const Frame& received = frame.packet.frame;
  Alert& alert = finding.alert;
  // The hash distinguishes the alerts of different sensors, and of runs without a state.
  alert.id = fmt::format("{:06}-{:08x}", ++alert_sequence_,
                         static_cast<uint32_t>(received.digest ^ (received.digest >> 32)));
  alert.source = recording_->source;
  alert.seconds = recording_->seconds_at(received);
  alert.utc = get_utc(alert.seconds);
  alert.wifi_channel = received.get_wifi_channel();
  alert.mac = received.mac;
  ++alert_count_;
  ++interval_alert_count_;
  evidence_.attach_alert(finding.key, alert, frame.family);
  queue_event(make_alert_event(std::move(alert)));
}

void Monitor::Impl::track_frame(const Observation& frame) {
  if (frame.is_verified()) evidence_.add_genuine(get_devices()[frame.naming.device], frame);
  if (const std::optional<Json> fields = trackers_->drift.add_frame(frame)) {
    Json line = make_current_event_json("drift");
    line.update(*fields);
    queue_event({MonitorEventType::kDrift, serialize_json(line), line.at("message")});
  }
  if (frame.owner != nullptr) {
    if (std::optional<Finding> finding = trackers_->addresses.add_frame(frame))
      raise_alert(std::move(*finding), frame);
  }
  if (std::optional<Finding> finding = trackers_->radios.add_frame(frame))
    raise_alert(std::move(*finding), frame);
}

void Monitor::Impl::process_packets(std::span<const Packet> packets) {
  const std::vector<PacketVerdict> verdicts = pipeline_.process_packets(packets);
  const Roster& roster = trackers_->site.get_model().roster;
  const bool is_open_set = trackers_->site.is_open_set();
  for (size_t i = 0; i < packets.size(); ++i) {
    const Frame& frame = packets[i].frame;
    const auto& [naming, result] = verdicts[i];
    advance_to_packet(packets[i]);
    observer_->on_verdict(packets[i], verdicts[i]);
    const Family family = get_family(frame.phy);
    if (verdicts[i].is_classified()) sample_rates_hz_[family] = frame.cut.rate_hz;
    const std::string* owner = frame.mac ? roster.owner(*frame.mac) : nullptr;
    const bool is_owner_trusted = owner != nullptr && roster.trusts(*owner);
    status_.add_frame(frame, result,
                      is_owner_trusted ? owner
                      : result.trusted ? &get_devices()[result.device]
                                       : nullptr,
                      seconds_);
    if (!is_open_set || family == Family::kBurst || !update_resume_point(frame)) continue;
    track_frame({packets[i], recording_, naming, result, family, origin_seconds_ + seconds_, owner,
                 is_owner_trusted});
  }
  evidence_.fetch_added_samples();
  observer_->on_batch_end();
  update_storage(/*is_final=*/false);
}

void Monitor::Impl::add_gap(const GapEvent& event) {
  seconds_ = std::max(seconds_, event.seconds);
  report_status_if_due();
  status_.add_gap(event.gap, recording_->rate_hz);
  seconds_ = std::max(seconds_, event.seconds + static_cast<double>(event.gap.samples.value_or(0)) /
                                                    recording_->rate_hz);
}

void Monitor::Impl::update_progress(const StreamStatistics& statistics) {
  status_.set_received_count(statistics.get_received_count());
  const int64_t position = statistics.processed_count + statistics.get_total_loss().sample_count;
  if (recording_->rate_hz > 0)
    seconds_ = std::max(seconds_, static_cast<double>(position) / recording_->rate_hz);
  report_status_if_due();
  update_storage(/*is_final=*/false);
}

void Monitor::Impl::end_recording() { update_storage(/*is_final=*/true); }

void Monitor::Impl::report_status_if_due() {
  if (!status_.is_due(seconds_)) return;
  Json line = make_current_event_json("status");
  std::string message = status_.finish_interval(seconds_, line);
  line["alerts"] = std::exchange(interval_alert_count_, 0);
  line["deferred_alerts"] = std::exchange(limiter_.deferred_count, 0);
  line["unknown_radios"] = trackers_->radios.count_reported_radios();
  line["evicted_radios"] = trackers_->radios.take_evicted_count();
  line["storage_errors"] = std::exchange(interval_error_count_, 0);
  observer_->on_event({MonitorEventType::kStatus, serialize_json(line), std::move(message)});
}

void Monitor::Impl::reload_model(const std::function<Model()>& load_new_model) {
  Json line = make_current_event_json("reload");
  std::string message;
  try {
    auto trackers = std::make_unique<Trackers>(load_new_model(), limiter_, evidence_);
    const Model& model = trackers->site.get_model();
    if (trackers_->site.is_open_set() && !trackers->site.is_open_set())
      throw Error(fmt::format("a {} model raises no alerts", model.parts[0].settings.recipe));
    for (const auto& [family, rate_hz] : sample_rates_hz_) {
      if (const SubModel* part = model.part(family)) part->window.validate_rate(family, rate_hz);
    }
    MonitorSnapshot snapshot = trackers_->save_state();
    trackers->load_state(snapshot);
    pipeline_.set_model(model);
    trackers_ = std::move(trackers);
    line["ok"] = true;
    message = fmt::format("reloaded the model, with {} devices", get_devices().size());
  } catch (const std::exception& error) {
    line["ok"] = false;
    message = fmt::format("the previous model stays in use: {}", error.what());
  }
  line["devices"] = get_devices().size();
  line["message"] = message;
  observer_->on_event({MonitorEventType::kReload, serialize_json(line), std::move(message)});
}

VerdictSummary Monitor::Impl::get_summary() const {
  VerdictSummary summary = pipeline_.get_summary();
  summary.alert_count = alert_count_;
  return summary;
}

Monitor::Monitor(Backend& backend, Model model, const MonitorOptions& options,
                 MonitorObserver& observer)
    : impl_(std::make_unique<Impl>(backend, std::move(model), options, observer)) {}
Monitor::~Monitor() = default;

void Monitor::begin(const Recording& recording) { impl_->begin_recording(recording); }
void Monitor::take(std::span<const Packet> packets) { impl_->process_packets(packets); }
void Monitor::gap(const GapEvent& event) { impl_->add_gap(event); }
void Monitor::progress(const StreamStatistics& statistics) { impl_->update_progress(statistics); }
void Monitor::end(int64_t /*undetected_count*/) { impl_->end_recording(); }

void Monitor::reload_model(const std::function<Model()>& load_new_model) {
  impl_->reload_model(load_new_model);
}

const std::vector<std::string>& Monitor::get_devices() const { return impl_->get_devices(); }
VerdictSummary Monitor::get_summary() const { return impl_->get_summary(); }

std::vector<MonitorEvent> monitor_packets(Backend& backend, const Model& model,
                                          const PacketList& list, const MonitorOptions& options) {
  struct EventCollector final : MonitorObserver {
    void on_event(const MonitorEvent& event) override { events.push_back(event); }

    std::vector<MonitorEvent> events;
  } collector;
  Monitor monitor(backend, model, options, collector);
  list.feed(monitor);
  return std::move(collector.events);
}

}  // namespace rfprint
