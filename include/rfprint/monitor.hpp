// Continuous monitoring of a site: alerts, their evidence, and state that survives a restart.
// docs/monitoring.md defines the events and their JSON fields.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rfprint/inference.hpp"
#include "rfprint/log.hpp"
#include "rfprint/model.hpp"

namespace rfprint {

enum class AlertKind : uint8_t {
  kImpersonation,       ///< Another radio is using the address of one of the model's devices.
  kUnknownTransmitter,  ///< A radio that the model does not account for is transmitting.
  kUnverifiedAddress,   ///< A trusted device's address is in use, in frames that cannot be checked.
};
/// The name of each AlertKind, indexed by its value.
inline constexpr std::array<std::string_view, 3> kAlertKindNames{
    "impersonation", "unknown_transmitter", "unverified_address"};

enum class AlertSeverity : uint8_t { kLow, kMedium, kHigh };
/// The name of each AlertSeverity, indexed by its value.
inline constexpr std::array<std::string_view, 3> kAlertSeverityNames{"low", "medium", "high"};

/// The start of an episode.
struct Alert {
  AlertKind kind = AlertKind::kImpersonation;
  AlertSeverity severity = AlertSeverity::kLow;
  std::string id{};      ///< A sequence number and a hash, such as "000007-3fa85f64".
  std::string source{};  ///< Recording::source of the frame that raised the alert.
  double seconds = 0;    ///< That frame's time from the start of its recording.
  std::optional<std::chrono::system_clock::time_point> utc{};  ///< Its time of day, if known.
  std::optional<int> wifi_channel{};                           ///< Its Wi-Fi channel, if known.
  std::optional<MacAddress> mac{};                             ///< Its address, if it has one.
  std::string device{};  ///< The owner of that address; empty if there is none.
  int frame_count = 0;   ///< The number of frames that support the alert.
  /// The evidence that differed from what the model expects, such as "iq_imbalance" or "ssid".
  std::vector<std::string> differences{};
  /// Each impairment's difference from `device` or `nearest_device`, in standard deviations.
  std::vector<std::pair<std::string, float>> deviations{};

  // The next three members are set only for AlertKind::kUnknownTransmitter.
  std::vector<MacAddress> addresses{};  ///< The radio's most recent addresses.
  std::optional<std::string> ssid{};    ///< The bytes of the SSID that it announces.
  std::string nearest_device{};         ///< The device that it resembles most; may be empty.

  Path evidence_directory{};  ///< Empty if no evidence was saved.
};

enum class MonitorEventType : uint8_t {
  kAlert,
  kDrift,   ///< A trusted device's fingerprint has moved away from the stored one.
  kStatus,  ///< The periodic summary.
  kReload,  ///< The outcome of Monitor::reload_model().
};

struct MonitorEvent {
  MonitorEventType type;
  std::string json;              ///< One JSON object, without a newline.
  std::string message;           ///< A sentence for an operator; empty for a routine status.
  std::optional<Alert> alert{};  ///< Set for MonitorEventType::kAlert.
};

/// Receives the results of a Monitor, on the thread that calls the Monitor.
class RFPRINT_API MonitorObserver {
 public:
  virtual ~MonitorObserver() = default;

  /// Reports an event. With a state directory, an alert or a drift has been stored before.
  /// @param event The event.
  virtual void on_event(const MonitorEvent& event) = 0;
  /// Reports a packet's verdict, before any event that the packet raises.
  /// @param packet The packet. Its samples may be resident in the back end's memory.
  /// @param verdict Its verdict. Device indices refer to Monitor::get_devices().
  virtual void on_verdict([[maybe_unused]] const Packet& packet,
                          [[maybe_unused]] const PacketVerdict& verdict) {}
  /// Follows the last on_verdict() of each Monitor::take().
  virtual void on_batch_end() {}
};

struct MonitorOptions {
  /// `state`: the directory of the state, the alert log and the evidence, which is created if it
  /// does not exist. If empty, nothing is stored.
  Path state_directory{};
  int evidence_mib = 256;  ///< `evidence_mib`: the disk quota of the evidence; 0 saves none.
  /// `status_interval`: seconds of input between status events; 0 for none.
  double status_interval_seconds = 60;
  LogCallback log{};  ///< Receives log messages; may be empty.
};

/// A PacketSink that computes verdicts, and raises one alert for each episode. Its memory, disk
/// usage and alert rate are bounded for any input, and it never changes the model's fingerprints.
class RFPRINT_API Monitor final : public PacketSink {
 public:
  /// @param backend The back end that runs the model. It must outlive this object.
  /// @param model A trained model. One of a closed-set recipe raises no alerts.
  /// @param options Where to store the state, and how often to report the status.
  /// @param observer Receives the verdicts and the events. It must outlive this object.
  /// @throws Error if an option is out of range, or if the state directory is not writable, is
  /// corrupt, is in use by another process, or is set for a closed-set model.
  Monitor(Backend& backend, Model model, const MonitorOptions& options, MonitorObserver& observer);
  ~Monitor() override;

  bool needs_host_samples() const override { return false; }
  void begin(const Recording& recording) override;
  void take(std::span<const Packet> packets) override;
  void gap(const GapEvent& event) override;
  void progress(const StreamStatistics& statistics) override;
  /// Also stores the state, and reports every event that is still pending.
  void end(int64_t undetected_count) override;

  /// Replaces the model between two calls of the sink's functions. Episodes continue. It reports a
  /// MonitorEventType::kReload event, and keeps the current model if the new one cannot be used.
  /// @param load_new_model Returns the new model. An exception from it is reported in the event.
  void reload_model(const std::function<Model()>& load_new_model);

  /// Returns the names of the current model's devices.
  const std::vector<std::string>& get_devices() const;
  /// Returns the totals since construction. `alert_count` counts alerts of all kinds.
  VerdictSummary get_summary() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Passes stored packets through a Monitor, and returns its events.
/// @param backend The back end that runs the model.
/// @param model A trained model.
/// @param list Packets of any number of recordings.
/// @param options As for Monitor.
/// @throws Error as Monitor does; Stopped if `stop_requested` is set.
RFPRINT_API std::vector<MonitorEvent> monitor_packets(Backend& backend, const Model& model,
                                                      const PacketList& list,
                                                      const MonitorOptions& options = {});

}  // namespace rfprint
