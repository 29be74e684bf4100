// The monitor's files, and the order of writes that makes them safe against a crash.
//
// An alert is committed by the atomic replacement of the state file, which also holds the alert's
// line. Its evidence is written before that. It is appended to the alert log after that, and only
// then reported. If the process dies in between, the next one completes the log.
#pragma once

#include "io/output_lock.hpp"
#include "runtime/monitor/evidence_store.hpp"

namespace rfprint {

struct CommitRequest {
  MonitorSnapshot snapshot;
  std::vector<MonitorEvent> events;   ///< New alerts and drifts, which `snapshot` accounts for.
  std::vector<EvidenceSet> evidence;  ///< Of those alerts, and of earlier ones.
};

struct CommitResult {
  std::vector<MonitorEvent> events;  ///< Those of the request, with their evidence directories.
  std::vector<std::string> errors{};
};

class StateDirectory {
 public:
  /// Creates and locks `directory`. Throws Error if that fails.
  StateDirectory(const Path& directory, uint64_t evidence_quota_bytes);

  /// Passes the stored state, if there is one, to `restore`. Throws Error if the file is corrupt,
  /// or if `restore` throws.
  void load_snapshot(const std::function<void(MonitorSnapshot&)>& restore);
  /// Completes the alert log after a crash, and returns the events that it lacked. Those were never
  /// reported. Call it after load_snapshot() and before commit().
  CommitResult recover_events();
  /// Stores a request. A failure to write is returned as text, and does not affect the events.
  CommitResult commit(CommitRequest request);

 private:
  /// Flushes the alert log to disk, rotates it if it is full, and returns its size.
  uint64_t prepare_log() const;
  void append_to_log(std::string_view text) const;

  Path directory_;
  OutputLock lock_;
  EvidenceStore evidence_store_;
  /// The lines of the loaded state's commit, and the size of the log before them.
  std::string committed_lines_;
  uint64_t committed_log_bytes_ = 0;
  std::vector<MonitorEvent> committed_events_;
};

}  // namespace rfprint
