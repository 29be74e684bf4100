// The evidence on disk: one directory for each alert, named by its identifier, within a quota.
#pragma once

#include <map>

#include "runtime/monitor/evidence_buffer.hpp"

namespace rfprint {

// The files of one alert's directory.
inline constexpr const char* kAlertFileName = "alert.json";
inline constexpr const char* kSuspectPacketsFileName = "suspect.packets";
inline constexpr const char* kSuspectPcapFileName = "suspect.pcap";
inline constexpr const char* kGenuinePacketsFileName = "genuine.packets";
inline constexpr const char* kGenuinePcapFileName = "genuine.pcap";

/// Returns the alert of an evidence directory. Throws Error if `directory` is not one.
Alert read_evidence_alert(const Path& directory);

/// Removes the temporary files that a killed process left for `file_names` in `directory`.
void remove_partial_files(const Path& directory, std::span<const char* const> file_names);

class EvidenceStore {
 public:
  /// Indexes the alerts in `directory`, and removes any whose first write was interrupted.
  EvidenceStore(Path directory, uint64_t quota_bytes);

  /// Creates the directory of `alert`, and returns its path. Throws Error if it cannot be written,
  /// or if the quota is filled by more important evidence.
  Path add_alert(Alert alert, const EvidenceSet& evidence);
  /// Replaces the frames of a stored alert. It does nothing if the alert is no longer stored.
  void update_alert(const EvidenceSet& evidence);

 private:
  struct Entry {
    /// An alert's evidence displaces only evidence whose priority is not higher.
    int priority;
    std::string device;
    uint64_t byte_count;
  };

  static Entry make_entry(const Alert& alert);
  /// Removes other alerts until `byte_count` more bytes fit. Throws Error, and removes none, if
  /// that is impossible.
  void reserve_bytes(const std::string& id, int priority, uint64_t byte_count);
  void write_frames(const EvidenceSet& evidence) const;
  void remove_files(const std::string& id) const;

  Path directory_;
  uint64_t quota_bytes_;
  std::map<std::string, Entry> entries_;  ///< By identifier, and so oldest first.
};

}  // namespace rfprint
