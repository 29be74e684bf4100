// Random access to any number of packets, whose frames need not fit in memory.
#pragma once

#include <memory>

#include "runtime/data/frame_store.hpp"
#include "runtime/data/packet_columns.hpp"

namespace rfprint {

struct PacketTable;

/// An immutable selection of the rows of a shared table. Selecting, concatenating and relabelling
/// copy labels and indices, but never frames. Its functions may be called from several threads.
class PacketView {
 public:
  /// Constructs an empty view.
  PacketView();
  explicit PacketView(std::shared_ptr<const PacketTable> table);

  /// Stores the packets that `feed_packets` passes to its sink: in memory up to
  /// get_memory_budget(), and beyond that in a temporary file.
  static PacketView collect_packets(const std::function<void(PacketSink&)>& feed_packets);
  /// Reads frames from a memory mapping of a packet set on demand.
  static PacketView map_packet_set(const Path& path, bool verifies_checksum = true);
  /// Refers to `packets`, which must outlive the view, as one unnamed recording.
  static PacketView borrow_packets(std::span<const Packet> packets);
  /// Refers to the packets of `list`, which must outlive the view.
  static PacketView borrow_packets(const PacketList& list);
  static PacketView concatenate(std::span<const PacketView> views);

  /// Returns the packets at `indices`, which may repeat. Its undetected counts are 0. Throws Error
  /// if an index is out of range.
  PacketView select_packets(std::span<const int64_t> indices) const;
  /// Returns a view in which `columns` replace those of the same names, including the device and
  /// channel labels. Throws Error unless each has one value, or one for each packet.
  PacketView assign_columns(const ColumnTable& columns) const;

  size_t size() const;
  const Recording& get_recording(size_t index) const;
  /// See FrameStore::get_frame().
  const Frame& get_frame(size_t index, Frame& buffer, bool needs_samples = true) const;
  /// Overwrites `packet`, and reuses its memory.
  void read_packet(size_t index, Packet& packet) const;
  /// Passes the packets to `sink` in order. Each run from one recording becomes a recording.
  void feed(PacketSink& sink) const;

  /// Returns the names and types of the labels, the metadata, and the other built-in columns that
  /// have a value anywhere in the table, in that order.
  std::vector<std::pair<std::string, ColumnType>> get_schema() const;
  /// Returns each packet's metadata or built-in value. Throws Error if the column does not exist.
  Column get_column(std::string_view name) const;

 private:
  size_t get_row_index(size_t index) const { return indices_ ? (*indices_)[index] : index; }
  /// Calls `visit_run` for each recording, with its undetected count and its range of packets.
  void for_each_run(
      const std::function<void(const Recording&, int64_t, size_t, size_t)>& visit_run) const;
  /// Appends the packets to `table`, with the values of `replacements` instead of their own.
  void append_to_table(const ColumnTable& replacements, PacketTable& table) const;

  std::shared_ptr<const PacketTable> table_;
  std::shared_ptr<const std::vector<size_t>> indices_;  ///< Null for the whole table.
};

}  // namespace rfprint
