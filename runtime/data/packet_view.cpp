#include "runtime/data/packet_view.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dsp/receiver/frame.hpp"
#include "kernels/base/cancellation.hpp"
#include "rfprint/error.hpp"
#include "runtime/data/label_encoder.hpp"
#include "runtime/data/packet_set.hpp"

namespace rfprint {

/// Labels and metadata, with a reference to each packet's frame.
struct PacketTable {
  struct Row {
    const FrameStore* store;
    size_t frame_index;
    std::optional<std::chrono::system_clock::time_point> utc;
    int recording;  ///< Index into `recordings`; non-decreasing.
    int device;     ///< Index into `devices`.
  };

  /// Appends a packet of the last recording, whose frame is element `frame_index` of `store`.
  void append_packet(const Packet& packet, const FrameStore& store, size_t frame_index) {
    for (const BuiltinColumn& column : get_builtin_columns()) {
      if (!used_builtin_columns.contains(&column) &&
          column.get_value({recordings.back().first, packet.frame, packet.device}))
        used_builtin_columns.insert(&column);
    }
    columns.append_row(rows.size(), packet.columns);
    rows.push_back({&store, frame_index, packet.utc, static_cast<int>(recordings.size() - 1),
                    devices.encode_label(packet.device)});
  }

  std::vector<Row> rows;
  std::set<std::shared_ptr<const FrameStore>> stores;
  std::vector<std::pair<Recording, int64_t>> recordings;  ///< Each with its undetected count.
  LabelEncoder devices;
  ColumnTable columns;
  std::set<const BuiltinColumn*> used_builtin_columns;
};

namespace {

/// Frames that are addressable: in the caller's memory, or in an arena that the store owns.
class AddressableFrameStore final : public FrameStore {
 public:
  explicit AddressableFrameStore(bool copies_frames) {
    if (copies_frames) arena_.emplace(get_memory_budget());
  }

  /// Returns the index of the added frame.
  size_t add_frame(const Frame& frame) {
    entries_.push_back({&frame, frame.psdu});
    if (arena_) {
      auto* psdu = static_cast<uint8_t*>(arena_->allocate(frame.psdu.size(), 1));
      std::ranges::copy(frame.psdu, psdu);
      entries_.back() = {copy_frame_to_arena(*arena_, frame), {psdu, frame.psdu.size()}};
    }
    return entries_.size() - 1;
  }

  const Frame& get_frame(size_t index, Frame& /*buffer*/, bool /*needs_samples*/) const override {
    return *entries_[index].frame;
  }
  std::span<const uint8_t> get_psdu(size_t index) const override { return entries_[index].psdu; }

 private:
  struct Entry {
    const Frame* frame;
    std::span<const uint8_t> psdu;
  };

  std::optional<SpillArena> arena_;
  std::vector<Entry> entries_;
};

class PacketTableSink final : public PacketSink {
 public:
  /// Unless `copies_frames`, the packets that are passed to take() must outlive the table.
  explicit PacketTableSink(bool copies_frames)
      : store_(std::make_shared<AddressableFrameStore>(copies_frames)) {
    table_->stores.insert(store_);
  }

  void begin(const Recording& recording) override { table_->recordings.emplace_back(recording, 0); }
  void take(std::span<const Packet> packets) override {
    for (const Packet& packet : packets)
      table_->append_packet(packet, *store_, store_->add_frame(packet.frame));
  }
  void end(int64_t undetected_count) override {
    table_->recordings.back().second = undetected_count;
  }

  PacketView make_view() const { return PacketView(table_); }

 private:
  std::shared_ptr<AddressableFrameStore> store_;
  std::shared_ptr<PacketTable> table_ = std::make_shared<PacketTable>();
};

/// Returns the value of packet `index` in a column of one value for each packet, or one for all.
std::optional<ColumnValue> get_broadcast_value(const Column& column, size_t index) {
  return column.get_value(column.size() == 1 ? 0 : index);
}

/// Returns the label of packet `index` in the column `name` of `replacements`, or else `label`.
std::string replace_label(const ColumnTable& replacements, std::string_view name, size_t index,
                          const std::string& label) {
  const auto entry = replacements.find(name);
  if (entry == replacements.end()) return label;
  return format_column_value(get_broadcast_value(entry->second, index).value_or(std::string()));
}

}  // namespace

PacketView::PacketView() : PacketView(std::make_shared<PacketTable>()) {}
PacketView::PacketView(std::shared_ptr<const PacketTable> table) : table_(std::move(table)) {}

PacketView PacketView::collect_packets(const std::function<void(PacketSink&)>& feed_packets) {
  PacketTableSink sink(true);
  feed_packets(sink);
  return sink.make_view();
}

PacketView PacketView::borrow_packets(std::span<const Packet> packets) {
  PacketTableSink sink(false);
  sink.begin({});
  sink.take(packets);
  return sink.make_view();
}

PacketView PacketView::borrow_packets(const PacketList& list) {
  PacketTableSink sink(false);
  list.feed(sink);
  return sink.make_view();
}

PacketView PacketView::map_packet_set(const Path& path, bool verifies_checksum) {
  const auto reader = std::make_shared<const PacketSetReader>(path, verifies_checksum);
  auto table = std::make_shared<PacketTable>();
  table->stores.insert(reader);
  Packet packet;
  for (size_t index = 0; const auto& recording : reader->get_recordings()) {
    const size_t recording_index = table->recordings.size();
    table->recordings.push_back(recording);
    for (; index < reader->size() && reader->get_recording_index(index) == recording_index;
         ++index) {
      reader->read_packet(index, packet, false);
      table->append_packet(packet, *reader, index);
    }
  }
  return PacketView(std::move(table));
}

PacketView PacketView::concatenate(std::span<const PacketView> views) {
  auto table = std::make_shared<PacketTable>();
  for (const PacketView& view : views) view.append_to_table({}, *table);
  return PacketView(std::move(table));
}

PacketView PacketView::assign_columns(const ColumnTable& columns) const {
  for (const auto& [name, column] : columns) {
    if (column.size() != 1 && column.size() != size())
      throw Error(fmt::format("the column '{}' has {} values; expected 1, or {}, one per packet",
                              name, column.size(), size()));
  }
  auto table = std::make_shared<PacketTable>();
  append_to_table(columns, *table);
  return PacketView(std::move(table));
}

void PacketView::append_to_table(const ColumnTable& replacements, PacketTable& table) const {
  const size_t first_row = table.rows.size();
  table.stores.insert(table_->stores.begin(), table_->stores.end());
  table.used_builtin_columns.insert(table_->used_builtin_columns.begin(),
                                    table_->used_builtin_columns.end());
  for_each_run([&](const Recording& recording, int64_t undetected_count, size_t first, size_t end) {
    table.recordings.emplace_back(recording, undetected_count);
    for (size_t i = first; i < end; ++i) {
      std::string channel = replace_label(replacements, "channel", i, recording.channel);
      if (channel != table.recordings.back().first.channel) {
        if (i > first) table.recordings.emplace_back(recording, 0);
        table.recordings.back().first.channel = std::move(channel);
      }
      PacketTable::Row row = table_->rows[get_row_index(i)];
      row.recording = static_cast<int>(table.recordings.size() - 1);
      row.device = table.devices.encode_label(
          replace_label(replacements, "device", i, table_->devices.get_names()[row.device]));
      table.rows.push_back(row);
    }
  });
  const auto append_column = [&](const std::string& name, ColumnType type, auto get_value) {
    Column& column = table.columns.try_emplace(name, type).first->second;
    column.pad_to(first_row);
    for (size_t i = 0; i < size(); ++i) column.append(get_value(i));
  };
  for (const auto& entry : table_->columns) {
    if (replacements.contains(entry.first)) continue;
    append_column(entry.first, entry.second.get_type(),
                  [&](size_t i) { return entry.second.get_value(get_row_index(i)); });
  }
  for (const auto& entry : replacements) {
    if (is_label_column(entry.first)) continue;
    append_column(entry.first, entry.second.get_type(),
                  [&](size_t i) { return get_broadcast_value(entry.second, i); });
  }
}

PacketView PacketView::select_packets(std::span<const int64_t> indices) const {
  std::vector<size_t> row_indices(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i] < 0 || std::cmp_greater_equal(indices[i], size()))
      throw Error(fmt::format("index {} is out of range for {} packets", indices[i], size()));
    row_indices[i] = get_row_index(indices[i]);
  }
  PacketView selection(table_);
  selection.indices_ = std::make_shared<const std::vector<size_t>>(std::move(row_indices));
  return selection;
}

size_t PacketView::size() const { return indices_ ? indices_->size() : table_->rows.size(); }

const Recording& PacketView::get_recording(size_t index) const {
  return table_->recordings[table_->rows[get_row_index(index)].recording].first;
}

const Frame& PacketView::get_frame(size_t index, Frame& buffer, bool needs_samples) const {
  const PacketTable::Row& row = table_->rows[get_row_index(index)];
  return row.store->get_frame(row.frame_index, buffer, needs_samples);
}

void PacketView::read_packet(size_t index, Packet& packet) const {
  const PacketTable::Row& row = table_->rows[get_row_index(index)];
  if (const Frame& frame = get_frame(index, packet.frame); &frame != &packet.frame)
    packet.frame = frame;
  const std::span<const uint8_t> psdu = row.store->get_psdu(row.frame_index);
  packet.frame.psdu.assign(psdu.begin(), psdu.end());
  packet.device = table_->devices.get_names()[row.device];
  packet.utc = row.utc;
  packet.columns = table_->columns.get_row(get_row_index(index));
}

void PacketView::for_each_run(
    const std::function<void(const Recording&, int64_t, size_t, size_t)>& visit_run) const {
  const auto get_recording_index = [&](size_t i) -> size_t {
    return table_->rows[get_row_index(i)].recording;
  };
  // The whole table includes recordings without packets, which may have undetected frames.
  const size_t min_run_count = indices_ ? 0 : table_->recordings.size();
  for (size_t run = 0, first = 0, end = 0; first < size() || run < min_run_count;
       ++run, first = end) {
    const size_t index = indices_ ? get_recording_index(first) : run;
    while (end < size() && get_recording_index(end) == index) ++end;
    const auto& [recording, undetected_count] = table_->recordings[index];
    visit_run(recording, indices_ ? 0 : undetected_count, first, end);
  }
}

void PacketView::feed(PacketSink& sink) const {
  constexpr size_t kChunkSize = 1024;
  std::vector<Packet> packets(std::min(kChunkSize, size()));
  for_each_run([&](const Recording& recording, int64_t undetected_count, size_t first, size_t end) {
    sink.begin(recording);
    for (; first < end; first += kChunkSize) {
      throw_if_stop_requested();
      const size_t count = std::min(kChunkSize, end - first);
      for (size_t i = 0; i < count; ++i) read_packet(first + i, packets[i]);
      sink.take(std::span(packets).first(count));
    }
    sink.end(undetected_count);
  });
}

std::vector<std::pair<std::string, ColumnType>> PacketView::get_schema() const {
  std::vector<std::pair<std::string, ColumnType>> schema{{"device", ColumnType::kText},
                                                         {"channel", ColumnType::kText}};
  for (const auto& [name, column] : table_->columns) {
    if (!is_label_column(name)) schema.emplace_back(name, column.get_type());
  }
  for (const BuiltinColumn* column : table_->used_builtin_columns) {
    if (!is_label_column(column->name) && !table_->columns.contains(column->name))
      schema.emplace_back(column->name, column->type);
  }
  return schema;
}

Column PacketView::get_column(std::string_view name) const {
  const auto entry = is_label_column(name) ? table_->columns.end() : table_->columns.find(name);
  const Column* metadata = entry == table_->columns.end() ? nullptr : &entry->second;
  const BuiltinColumn* builtin = find_builtin_column(name);
  if (metadata == nullptr && builtin == nullptr)
    throw_missing_column("", name, get_column_names(table_->columns));
  Column column(metadata != nullptr ? metadata->get_type() : builtin->type);
  Frame buffer;
  for (size_t i = 0; i < size(); ++i) {
    const size_t row_index = get_row_index(i);
    std::optional<ColumnValue> value;
    if (metadata != nullptr) value = metadata->get_value(row_index);
    if (!value && builtin != nullptr) {
      value = builtin->get_value({get_recording(i), get_frame(i, buffer, false),
                                  table_->devices.get_names()[table_->rows[row_index].device]});
    }
    column.append(value);
  }
  return column;
}

}  // namespace rfprint
