#include "runtime/monitor/evidence_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "io/name_pattern.hpp"
#include "rfprint/corpus.hpp"
#include "runtime/data/pcap_record.hpp"
#include "runtime/monitor/alert_json.hpp"

namespace rfprint {
namespace {

/// The alert is first, so that a directory whose removal is interrupted is recognised as partial.
constexpr std::array kEvidenceFileNames{kAlertFileName, kSuspectPacketsFileName,
                                        kSuspectPcapFileName, kGenuinePacketsFileName,
                                        kGenuinePcapFileName};
constexpr uint64_t kDiskBlockBytes = 4096;

uint64_t measure_evidence_bytes(const Path& directory) {
  uint64_t total = kDiskBlockBytes;
  for (const char* name : kEvidenceFileNames) {
    std::error_code error;
    const uint64_t size = file_size(directory / name, error);
    if (!error) total += (size + kDiskBlockBytes - 1) / kDiskBlockBytes * kDiskBlockBytes;
  }
  return total;
}

uint64_t estimate_set_bytes(const EvidenceSet& evidence) {
  constexpr uint64_t kOverheadBytes = 96 << 10;  // Headers, the alert, and partial blocks.
  uint64_t total = kOverheadBytes;
  for (const EvidencePackets* packets : {&evidence.suspect_packets, &evidence.genuine_packets}) {
    for (const auto& stored : *packets) total += estimate_evidence_bytes(stored->packet);
  }
  return total;
}

void write_evidence_packets(const EvidencePackets& packets, const Path& set_path,
                            const Path& pcap_path) {
  if (packets.empty()) return;
  PacketSetWriter set_writer(set_path);
  PcapWriter pcap_writer(pcap_path);
  for (const Recording* recording = nullptr; const auto& stored : packets) {
    if (stored->recording.get() != recording) {
      if (recording != nullptr) set_writer.end(0);
      recording = stored->recording.get();
      set_writer.begin(*recording);
    }
    set_writer.take({&stored->packet, 1});
    if (!stored->packet.frame.psdu.empty())
      pcap_writer.add_record(make_pcap_record(*recording, stored->packet));
  }
  set_writer.end(0);
  set_writer.commit();
  pcap_writer.commit();
}

}  // namespace

Alert read_evidence_alert(const Path& directory) {
  constexpr size_t kMaxAlertBytes = 1 << 16;
  const Path path = directory / kAlertFileName;
  const std::string text = read_file_prefix(path, kMaxAlertBytes);
  if (text.empty()) {
    throw Error(
        fmt::format("{}: cannot read {}; expected the directory in an alert's 'evidence' field",
                    directory.string(), kAlertFileName));
  }
  try {
    Alert alert = parse_alert(Json::parse(text));
    alert.evidence_directory = directory;
    return alert;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{}: the file is not an alert: {}", path.string(), error.what()));
  }
}

void remove_partial_files(const Path& directory, std::span<const char* const> file_names) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    const std::string name = entry.path().filename();
    const auto is_temporary = [&](const char* file_name) {
      return name.starts_with(fmt::format(".{}.", file_name)) && name.ends_with(".part");
    };
    if (std::ranges::any_of(file_names, is_temporary)) remove(entry.path(), ignored);
  }
}

EvidenceStore::EvidenceStore(Path directory, uint64_t quota_bytes)
    : directory_(std::move(directory)), quota_bytes_(quota_bytes) {
  static const NamePattern identifier("[0-9]{6,}-[0-9a-f]{8}");
  std::error_code ignored;
  for (const auto& item : std::filesystem::directory_iterator(directory_, ignored)) {
    const std::string id = item.path().filename();
    if (!identifier(id) || item.is_symlink()) continue;
    remove_partial_files(item.path(), kEvidenceFileNames);
    if (!exists(item.path() / kAlertFileName)) {
      remove_files(id);
      continue;
    }
    Entry& entry = entries_[id] = {};
    try {
      entry = make_entry(read_evidence_alert(item.path()));
    } catch (const Error&) {
      entry.priority = 0;  // A damaged alert still counts toward the quota.
    }
    entry.byte_count = measure_evidence_bytes(item.path());
  }
}

EvidenceStore::Entry EvidenceStore::make_entry(const Alert& alert) {
  if (alert.kind == AlertKind::kUnknownTransmitter)
    return {alert.severity == AlertSeverity::kHigh ? 1 : 0, "", 0};
  const bool is_device_trusted =
      alert.kind == AlertKind::kUnverifiedAddress || alert.severity == AlertSeverity::kHigh;
  return {is_device_trusted ? 3 : 2, alert.device, 0};
}

void EvidenceStore::remove_files(const std::string& id) const {
  std::error_code ignored;
  for (const char* name : kEvidenceFileNames) {
    remove(directory_ / id / name, ignored);
    remove(directory_ / id / fmt::format(".{}.lock", name), ignored);
  }
  remove(directory_ / id, ignored);  // It remains if the user has added files, such as a report.
}

void EvidenceStore::reserve_bytes(const std::string& id, int priority, uint64_t byte_count) {
  // The user may have moved alerts elsewhere.
  std::erase_if(entries_, [&](const auto& item) { return !exists(directory_ / item.first); });
  uint64_t used_bytes = 0;
  uint64_t protected_bytes = 0;
  std::map<std::string, uint64_t> device_bytes;
  for (const auto& [other_id, entry] : entries_) {
    used_bytes += entry.byte_count;
    device_bytes[entry.device] += entry.byte_count;
    if (entry.priority > priority || other_id == id) protected_bytes += entry.byte_count;
  }
  if (protected_bytes + byte_count > quota_bytes_) {
    throw Error(fmt::format("it needs {} kB, which do not fit in `evidence_mib={}`",
                            byte_count / 1000, quota_bytes_ >> 20));
  }
  while (used_bytes + byte_count > quota_bytes_) {
    // The oldest alert of the lowest priority goes first, from the device that has the most.
    const auto evicted = std::ranges::min_element(entries_, {}, [&](const auto& item) {
      return std::tuple(item.first == id, item.second.priority,
                        -static_cast<int64_t>(device_bytes[item.second.device]));
    });
    remove_files(evicted->first);
    used_bytes -= evicted->second.byte_count;
    device_bytes[evicted->second.device] -= evicted->second.byte_count;
    entries_.erase(evicted);
  }
}

void EvidenceStore::write_frames(const EvidenceSet& evidence) const {
  const Path directory = directory_ / evidence.alert_id;
  write_evidence_packets(evidence.suspect_packets, directory / kSuspectPacketsFileName,
                         directory / kSuspectPcapFileName);
  write_evidence_packets(evidence.genuine_packets, directory / kGenuinePacketsFileName,
                         directory / kGenuinePcapFileName);
}

Path EvidenceStore::add_alert(Alert alert, const EvidenceSet& evidence) {
  Entry entry = make_entry(alert);
  reserve_bytes(alert.id, entry.priority, estimate_set_bytes(evidence));
  Path directory = alert.evidence_directory = directory_ / alert.id;
  try {
    create_directories(directory);
    write_frames(evidence);
    write_file(directory / kAlertFileName, make_alert_event(std::move(alert)).json + '\n');
  } catch (const std::exception&) {
    remove_files(evidence.alert_id);
    throw;
  }
  entry.byte_count = measure_evidence_bytes(directory);
  entries_[evidence.alert_id] = std::move(entry);
  return directory;
}

void EvidenceStore::update_alert(const EvidenceSet& evidence) {
  const std::string& id = evidence.alert_id;
  if (!entries_.contains(id) ||
      (evidence.suspect_packets.empty() && evidence.genuine_packets.empty()))
    return;
  // The new files exist beside the old ones until they replace them.
  reserve_bytes(id, entries_.at(id).priority, estimate_set_bytes(evidence));
  if (!entries_.contains(id)) return;
  write_frames(evidence);
  entries_.at(id).byte_count = measure_evidence_bytes(directory_ / id);
}

}  // namespace rfprint
