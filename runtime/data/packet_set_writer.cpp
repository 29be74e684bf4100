#include <algorithm>
#include <cmath>
#include <deque>

#include "rfprint/corpus.hpp"
#include "runtime/data/file_format.hpp"
#include "runtime/data/label_encoder.hpp"
#include "runtime/data/packet_set.hpp"

namespace rfprint {
namespace {

int64_t pack_address(const MacAddress& address) {
  int64_t number = 0;
  for (const uint8_t byte : address) number = number << 8 | byte;
  return number;
}

}  // namespace

/// Writes samples as they arrive, and buffers the other tensors until commit().
class PacketSetEncoder : public PacketSink {
 public:
  /// `file` is a path, or the descriptor of an open, empty file.
  template <class File>
  explicit PacketSetEncoder(const File& file) : writer_(file) {
    writer_.append<float>("iq", {}, {2});
  }

  void begin(const Recording& recording) override { recordings_.emplace_back(recording, 0); }
  void take(std::span<const Packet> packets) override;
  void end(int64_t undetected_count) override { recordings_.back().second = undetected_count; }
  void commit();

 private:
  /// Appends the tensors of the metadata columns, and returns their JSON description.
  Json write_metadata_columns();
  void write_payloads();

  TensorWriter writer_;
  std::vector<std::pair<Recording, int64_t>> recordings_;
  LabelEncoder devices_;
  ColumnTable columns_;
  SpillArena arena_{std::min(get_memory_budget(), size_t{64} << 20)};
  std::pmr::deque<PacketRow> rows_{&arena_};
  std::pmr::deque<PayloadStatistics> payloads_{&arena_};
};

void PacketSetEncoder::take(std::span<const Packet> packets) {
  constexpr int kAbsent = PacketRow::kAbsent;
  for (const Packet& packet : packets) {
    const Frame& frame = packet.frame;
    const std::string& device = packet.device;
    const std::span<const Complex> samples = frame.cut.samples;
    writer_.append(
        "iq", std::span(reinterpret_cast<const float*>(samples.data()), 2 * samples.size()), {2});
    columns_.append_row(rows_.size(), packet.columns);
    rows_.push_back(
        {.iq_end = (rows_.empty() ? 0 : rows_.back().iq_end) + std::ssize(samples),
         .sample = frame.sample,
         .onset = frame.onset.value_or(kAbsent),
         .unrecorded = frame.unrecorded,
         .mac = frame.mac ? pack_address(*frame.mac) : kAbsent,
         .utc_ns =
             packet.utc ? std::chrono::nanoseconds(packet.utc->time_since_epoch()).count() : 0,
         .digest = frame.digest,
         .carrier_hz = frame.carrier_hz,
         .center_offset_hz = frame.center_offset_hz,
         .recording = static_cast<int32_t>(recordings_.size() - 1),
         .device = device.empty() ? kAbsent : devices_.encode_label(device),
         .length = frame.length,
         .preamble_at = frame.cut.preamble_at,
         .rate_mbps = frame.rate_mbps,
         .cfo_hz = frame.cfo_hz,
         .snr_db = frame.snr_db,
         .dc_re = frame.cut.dc.re,
         .dc_im = frame.cut.dc.im,
         .bandwidth_mhz = static_cast<uint8_t>(frame.bandwidth_mhz),
         .stream_count = static_cast<uint8_t>(frame.stream_count),
         .has_payload = static_cast<uint8_t>(frame.payload.symbol_count > 0),
         .phy = static_cast<uint8_t>(frame.phy),
         .fcs_ok = static_cast<uint8_t>(frame.fcs_ok),
         .short_preamble = static_cast<uint8_t>(frame.short_preamble),
         .collided = static_cast<uint8_t>(frame.collided),
         .after_gap = static_cast<uint8_t>(frame.after_gap),
         .clipped_before_shift = static_cast<uint8_t>(frame.cut.was_clipped_before_shift)});
    if (rows_.back().has_payload != 0) payloads_.push_back(frame.payload);
  }
}

Json PacketSetEncoder::write_metadata_columns() {
  Json descriptions = Json::array();
  for (const bool writes_reals : {true, false}) {
    for (auto& [name, column] : columns_) {
      const ColumnType type = column.get_type();
      if ((type == ColumnType::kReal) != writes_reals) continue;
      column.pad_to(rows_.size());
      if (writes_reals) {
        std::vector<double> values(rows_.size());
        for (size_t row = 0; row < values.size(); ++row)
          values[row] = std::get<double>(column.get_value(row).value_or(double{NAN}));
        writer_.append<double>(kRealColumnsTensor, values, {rows_.size()});
      } else {
        writer_.append<int64_t>(kIntegerColumnsTensor, column.get_cells(), {rows_.size()});
      }
      descriptions.push_back(
          {{"name", name}, {"type", kColumnTypeNames[static_cast<size_t>(type)]}});
      if (type == ColumnType::kText) descriptions.back()["values"] = column.get_strings();
    }
  }
  return descriptions;
}

void PacketSetEncoder::write_payloads() {
  writer_.append<float>("payload", {}, {kPayloadFloatCount});
  for (const PayloadStatistics& payload : payloads_)
    writer_.append("payload",
                   std::span(reinterpret_cast<const float*>(&payload), kPayloadFloatCount),
                   {kPayloadFloatCount});
}

void PacketSetEncoder::commit() {
  Json columns = write_metadata_columns();
  for_each_row_field([&]<class T>(const std::string& name, T PacketRow::* field) {
    if (name == "recording") write_payloads();  // The first of the 4-byte tensors.
    constexpr size_t kChunkSize = 1 << 16;
    std::vector<T> chunk;
    for (const PacketRow& row : rows_) {
      if (chunk.size() == kChunkSize) writer_.append<T>(name, std::exchange(chunk, {}));
      chunk.push_back(row.*field);
    }
    writer_.append<T>(name, chunk);
  });
  Json description{{"devices", devices_.get_names()}, {"recordings", Json::array()}};
  for (const auto& [recording, undetected_count] : recordings_) {
    description["recordings"].push_back({{"source", recording.source},
                                         {"channel", recording.channel},
                                         {"receiver", recording.receiver},
                                         {"rate_hz", recording.rate_hz},
                                         {"carrier_hz", recording.carrier_hz},
                                         {"undetected", undetected_count}});
  }
  if (!columns.empty()) description["columns"] = std::move(columns);
  commit_tensor_file(writer_, kPacketSetFormat, serialize_json(description));
}

void write_packet_set(int descriptor, const std::function<void(PacketSink&)>& feed_packets) {
  PacketSetEncoder encoder(descriptor);
  feed_packets(encoder);
  encoder.commit();
}

class [[gnu::visibility("hidden")]] PacketSetWriter::Impl final : public PacketSetEncoder {
 public:
  using PacketSetEncoder::PacketSetEncoder;
};

PacketSetWriter::PacketSetWriter(const Path& path) : impl_(std::make_unique<Impl>(path)) {}
PacketSetWriter::PacketSetWriter(PacketSetWriter&& other) noexcept = default;
PacketSetWriter& PacketSetWriter::operator=(PacketSetWriter&& other) noexcept = default;
PacketSetWriter::~PacketSetWriter() = default;

void PacketSetWriter::begin(const Recording& recording) { impl_->begin(recording); }
void PacketSetWriter::take(std::span<const Packet> packets) { impl_->take(packets); }
void PacketSetWriter::end(int64_t undetected_count) { impl_->end(undetected_count); }
void PacketSetWriter::commit() { impl_->commit(); }

}  // namespace rfprint
