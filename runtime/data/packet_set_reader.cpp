#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "dsp/wifi/ofdm.hpp"
#include "io/sample_format.hpp"
#include "kernels/base/cancellation.hpp"
#include "rfprint/receiver.hpp"
#include "runtime/data/file_format.hpp"
#include "runtime/data/packet_set.hpp"

namespace rfprint {
namespace {

/// Returns the format version that added a tensor. In earlier files it reads as zero.
int get_tensor_version(std::string_view name) {
  constexpr std::array<std::string_view, 6> kVersion2{"short_preamble", "collided",   "dc_re",
                                                      "dc_im",          "unrecorded", "after_gap"};
  constexpr std::array<std::string_view, 7> kVersion3{
      "bandwidth_mhz", "stream_count",     "has_payload",         "utc_ns",
      "carrier_hz",    "center_offset_hz", "clipped_before_shift"};
  return std::ranges::count(kVersion3, name) > 0   ? 3
         : std::ranges::count(kVersion2, name) > 0 ? 2
                                                   : 1;
}

MacAddress unpack_address(int64_t number) {
  MacAddress address{};
  for (size_t i = address.size(); i-- > 0; number >>= 8) address[i] = number;
  return address;
}

}  // namespace

PacketSetReader::PacketSetReader(const Path& path, bool verifies_checksum)
    : file_(verifies_checksum ? open_tensor_file(path, kPacketSetFormat) : TensorReader(path)),
      version_(std::stoi(file_.get_metadata("format_version"))),
      iq_(file_.get_values<float>("iq")),
      rows_(file_.get_values<int64_t>("iq_end").size(), &arena_),
      payload_indices_(rows_.size(), &arena_) {
  for_each_row_field([&]<class T>(const std::string& name, T PacketRow::* field) {
    if (version_ < get_tensor_version(name)) return;
    const std::span<const T> values = file_.get_values<T>(name);
    if (values.size() != size()) {
      file_.throw_corrupt_file_error(fmt::format("'{}' has {} values; expected {}, as in 'iq_end'",
                                                 name, values.size(), size()));
    }
    for (size_t i = 0; i < size(); ++i) rows_[i].*field = values[i];
  });
  if (version_ >= 3) payloads_ = file_.get_values<float>("payload");
  size_t payload_count = 0;
  for (size_t i = 0; i < size(); ++i) {
    if (rows_[i].has_payload != 0) payload_indices_[i] = payload_count++;
  }
  if (payloads_.size() != payload_count * kPayloadFloatCount) {
    file_.throw_corrupt_file_error(fmt::format(
        "'payload' has {} values; expected {} for each of the {} packets with 'has_payload'",
        payloads_.size(), kPayloadFloatCount, payload_count));
  }
  try {
    read_description();
  } catch (const Json::exception& error) {
    file_.throw_corrupt_file_error(error.what());
  }
  for (size_t i = 0; i < size(); ++i) validate_row(i);
}

void PacketSetReader::read_description() {
  const Json description = Json::parse(file_.get_text(kDescriptionTensor));
  description.at("devices").get_to(devices_);
  for (const Json& entry : description.at("recordings")) {
    recordings_.emplace_back(
        Recording{entry.at("source"), entry.at("channel"), entry.at("receiver"),
                  entry.at("rate_hz"), entry.at("carrier_hz")},
        entry.at("undetected"));
  }
  if (description.contains("columns")) read_metadata_columns(description.at("columns"));
}

void PacketSetReader::read_metadata_columns(const Json& descriptions) {
  const auto get_cells = [&]<class T>(const char* tensor_name, size_t index, T /*type*/) {
    const std::span<const T> cells = file_.get_values<T>(tensor_name);
    if (size() == 0 || index >= cells.size() / size())
      file_.throw_corrupt_file_error(fmt::format("'{}' has no row {}", tensor_name, index));
    return cells.subspan(index * size(), size());
  };
  size_t real_count = 0;
  size_t integer_count = 0;
  for (const Json& description : descriptions) {
    const std::string name = description.at("name");
    const std::string type_name = description.at("type");
    const auto* type_entry = std::ranges::find(kColumnTypeNames, type_name);
    if (type_entry == kColumnTypeNames.end() || columns_.contains(name)) {
      file_.throw_corrupt_file_error(fmt::format(
          "the column '{:.60}' occurs twice, or its type '{:.20}' is unknown", name, type_name));
    }
    const auto type = static_cast<ColumnType>(type_entry - kColumnTypeNames.begin());
    Column& column = columns_.try_emplace(name, type).first->second;
    if (type == ColumnType::kReal) {
      for (const double value : get_cells(kRealColumnsTensor, real_count++, double{}))
        column.append(value);
      continue;
    }
    const auto strings = description.value("values", std::vector<std::string>());
    for (const int64_t cell : get_cells(kIntegerColumnsTensor, integer_count++, int64_t{})) {
      if (type == ColumnType::kText && cell != Column::kMissing)
        require_stored_range(file_, "an index in a text column", cell, 0, std::ssize(strings) - 1);
      column.append(Column::decode_cell(type, cell, strings));
    }
  }
}

void PacketSetReader::throw_packet_error(size_t index, const std::string& problem) const {
  file_.throw_corrupt_file_error(fmt::format("packet {}: {}", index, problem));
}

void PacketSetReader::validate_row(size_t index) const {
  const PacketRow& row = rows_[index];
  if (row.recording < (index == 0 ? 0 : rows_[index - 1].recording) ||
      row.recording >= std::ssize(recordings_)) {
    throw_packet_error(index,
                       fmt::format("'recording' is {}; expected non-decreasing indices below {}",
                                   row.recording, recordings_.size()));
  }
  if (row.phy >= kPhyNames.size()) {
    throw_packet_error(index,
                       fmt::format("'phy' is {}; expected 0 to {}", row.phy, kPhyNames.size() - 1));
  }
  if (row.device < PacketRow::kAbsent || row.device >= std::ssize(devices_)) {
    throw_packet_error(index, fmt::format("'device' is {}; expected -1 to {}", row.device,
                                          std::ssize(devices_) - 1));
  }
  if (!(std::abs(row.cfo_hz) < ofdm::kSampleRateHz)) {
    throw_packet_error(index, fmt::format("'cfo_hz' is {}; expected a magnitude below {}",
                                          row.cfo_hz, ofdm::kSampleRateHz));
  }
  if (!(row.carrier_hz >= 0 && row.carrier_hz <= 1e12 && std::abs(row.center_offset_hz) <= 1e12)) {
    throw_packet_error(index,
                       fmt::format("'carrier_hz' is {} and 'center_offset_hz' is {}; expected "
                                   "0 to 1e12, and -1e12 to 1e12",
                                   row.carrier_hz, row.center_offset_hz));
  }
  const double rate_hz = recordings_[row.recording].first.rate_hz;
  const int64_t begin = index == 0 ? 0 : rows_[index - 1].iq_end;
  const int64_t end = row.iq_end;
  if (end < begin || end > std::ssize(iq_) / 2) {
    throw_packet_error(
        index, fmt::format("'iq_end' is {}; expected {} to {}", end, begin, iq_.size() / 2));
  }
  const double ratio = rate_hz / ofdm::kSampleRateHz;
  const double preamble_offset = row.preamble_at;
  const auto phy = static_cast<Phy>(row.phy);
  const bool covers_preamble = phy == Phy::kBurst
                                   ? rate_hz >= 0
                                   : Receiver::is_rate_supported(rate_hz) &&
                                         preamble_offset + 1 >= Cut::kSamplesBefore * ratio &&
                                         preamble_offset + Cut::get_samples_after(phy) * ratio <=
                                             static_cast<double>(end - begin + 2);
  if (!covers_preamble) {
    throw_packet_error(
        index,
        fmt::format("its {} samples at {} Hz do not contain a preamble at 'preamble_at' = {}",
                    end - begin, rate_hz, preamble_offset));
  }
}

void PacketSetReader::read_samples(size_t index, Cut& cut) const {
  static const SampleFormat format = SampleFormat::from_name("cf32_le");
  const int64_t begin = index == 0 ? 0 : rows_[index - 1].iq_end;
  cut.samples.resize(rows_[index].iq_end - begin);
  if (!format.convert(std::as_bytes(iq_.subspan(2 * begin)).data(), cut.samples) ||
      !(norm(cut.dc) < 1e31F)) {
    throw_packet_error(index, "a sample or the DC offset is NaN, infinite or too large");
  }
}

PayloadStatistics PacketSetReader::read_payload(size_t index) const {
  const std::span<const float> row =
      payloads_.subspan(payload_indices_[index] * kPayloadFloatCount, kPayloadFloatCount);
  PayloadStatistics payload{};
  std::memcpy(&payload, row.data(), row.size_bytes());
  if (!std::ranges::all_of(row, [](float value) { return std::abs(value) < 1e12F; }) ||
      !(std::min({payload.noise_variance, payload.leakage_variance, payload.cfo_variance}) > 0))
    throw_packet_error(index,
                       "its 'payload' row is out of range; expected magnitudes below 1e12 and "
                       "positive variances");
  return payload;
}

const Frame& PacketSetReader::get_frame(size_t index, Frame& buffer, bool needs_samples) const {
  constexpr int kAbsent = PacketRow::kAbsent;
  const PacketRow& row = rows_[index];
  const Recording& recording = recordings_[row.recording].first;
  buffer = {.sample = row.sample,
            .onset = row.onset == kAbsent ? std::nullopt : std::optional(row.onset),
            .unrecorded = row.unrecorded,
            .phy = static_cast<Phy>(row.phy),
            .short_preamble = row.short_preamble != 0,
            .rate_mbps = row.rate_mbps,
            .length = row.length,
            .bandwidth_mhz = row.bandwidth_mhz,
            .stream_count = row.stream_count,
            .fcs_ok = row.fcs_ok != 0,
            .collided = row.collided != 0,
            .after_gap = row.after_gap != 0,
            .mac = row.mac == kAbsent ? std::nullopt : std::optional(unpack_address(row.mac)),
            .cfo_hz = row.cfo_hz,
            .snr_db = row.snr_db,
            .digest = row.digest,
            .psdu = {},
            .cut = {std::move(buffer.cut.samples),
                    recording.rate_hz,
                    row.preamble_at,
                    {row.dc_re, row.dc_im},
                    row.clipped_before_shift != 0},
            .carrier_hz = version_ >= 3 ? row.carrier_hz : recording.carrier_hz,
            .center_offset_hz = row.center_offset_hz};
  if (!needs_samples) return buffer;
  read_samples(index, buffer.cut);
  if (row.has_payload != 0) buffer.payload = read_payload(index);
  return buffer;
}

void PacketSetReader::read_packet(size_t index, Packet& packet, bool needs_samples) const {
  const PacketRow& row = rows_[index];
  get_frame(index, packet.frame, needs_samples);
  packet.device = row.device == PacketRow::kAbsent ? "" : devices_[row.device];
  packet.utc.reset();
  if (row.utc_ns != 0) {
    packet.utc.emplace(std::chrono::duration_cast<std::chrono::system_clock::duration>(
        std::chrono::nanoseconds(row.utc_ns)));
  }
  packet.columns = columns_.get_row(index);
}

void read_packet_set(const Path& path, const std::string& channel_label, PacketSink& sink) {
  constexpr size_t kChunkSize = 512;
  const PacketSetReader reader(path);
  std::vector<Packet> packets(std::min(kChunkSize, reader.size()));
  size_t next_row = 0;
  for (size_t index = 0; index < reader.get_recordings().size(); ++index) {
    auto [recording, undetected_count] = reader.get_recordings()[index];
    if (!channel_label.empty()) recording.channel = channel_label;
    sink.begin(recording);
    const auto has_next_row = [&] {
      return next_row < reader.size() && reader.get_recording_index(next_row) == index;
    };
    while (has_next_row()) {
      throw_if_stop_requested();
      size_t count = 0;
      while (has_next_row() && count < kChunkSize)
        reader.read_packet(next_row++, packets[count++], true);
      sink.take(std::span(packets).first(count));
    }
    sink.end(undetected_count);
  }
}

}  // namespace rfprint
