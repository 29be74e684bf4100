// The reader of packet sets. rfprint/corpus.hpp declares the public writer, and docs/files.md
// specifies the format.
#pragma once

#include <functional>

#include "io/column_table.hpp"
#include "io/safetensors.hpp"
#include "io/spill_arena.hpp"
#include "runtime/data/frame_store.hpp"
#include "runtime/data/json.hpp"
#include "runtime/data/packet_set_format.hpp"

namespace rfprint {

/// Random access to a memory-mapped packet set. Every function throws Error if the file is corrupt.
class PacketSetReader final : public FrameStore {
 public:
  /// `verifies_checksum` may be false for a file that this program has just written.
  explicit PacketSetReader(const Path& path, bool verifies_checksum = true);

  size_t size() const { return rows_.size(); }
  /// Returns each recording with its undetected count.
  const std::vector<std::pair<Recording, int64_t>>& get_recordings() const { return recordings_; }
  /// Returns an index into get_recordings(), which is non-decreasing in `index`.
  size_t get_recording_index(size_t index) const { return rows_[index].recording; }

  const Frame& get_frame(size_t index, Frame& buffer, bool needs_samples) const override;
  /// Overwrites `packet`, and reuses its memory.
  void read_packet(size_t index, Packet& packet, bool needs_samples) const;

 private:
  void read_description();
  void read_metadata_columns(const Json& descriptions);
  void validate_row(size_t index) const;
  void read_samples(size_t index, Cut& cut) const;
  PayloadStatistics read_payload(size_t index) const;
  [[noreturn]] void throw_packet_error(size_t index, const std::string& problem) const;

  TensorReader file_;
  int version_;
  std::span<const float> iq_;
  std::span<const float> payloads_;
  SpillArena arena_{get_memory_budget()};
  std::pmr::vector<PacketRow> rows_;
  std::pmr::vector<size_t> payload_indices_;
  std::vector<std::string> devices_;
  std::vector<std::pair<Recording, int64_t>> recordings_;
  ColumnTable columns_;
};

/// Passes every recording of the packet set at `path` to `sink`. If `channel_label` is not empty,
/// it replaces the stored channel labels. Throws Error if the file is corrupt.
void read_packet_set(const Path& path, const std::string& channel_label, PacketSink& sink);

/// Writes the packets that `feed_packets` passes to its sink to the open, empty file `descriptor`.
void write_packet_set(int descriptor, const std::function<void(PacketSink&)>& feed_packets);

}  // namespace rfprint
