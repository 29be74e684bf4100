#include "runtime/input/capture_reader.hpp"

#include "rfprint/error.hpp"
#include "runtime/input/receiver_options.hpp"

namespace rfprint {
namespace {

ReceiverSettings make_checked_settings(const CaptureMetadata& metadata, const std::string& source,
                                       const InputOptions& options, const PacketSink& sink) {
  check_receiver_options(metadata, source, options);
  ReceiverSettings settings = make_receiver_settings(metadata, options);
  settings.keeps_samples_resident = !sink.needs_host_samples();
  return settings;
}

Receiver make_receiver(Backend& backend, const ReceiverSettings& settings,
                       const std::string& source) {
  try {
    return {backend, settings};
  } catch (const Error& error) {
    throw Error(source + ": " + error.what());
  }
}

}  // namespace

CaptureReader::CaptureReader(Backend& backend, const CaptureMetadata& metadata,
                             const std::string& source, const std::string& channel_label,
                             const InputOptions& options, PacketSink& sink,
                             TimestampCallback set_timestamps)
    : metadata_(&metadata),
      sink_(&sink),
      set_timestamps_(std::move(set_timestamps)),
      settings_(make_checked_settings(metadata, source, options, sink)),
      receiver_(make_receiver(backend, settings_, source)),
      // A frame whose preamble was partly hidden can follow frames that start up to 0.2 ms later.
      annotation_cursor_(metadata.annotations, std::llround(metadata.rate_hz * 250e-6)) {
  const std::vector<double>& offsets_hz = settings_.channel_offsets_hz;
  double carrier_hz = settings_.center_frequency_hz;
  if (carrier_hz != 0 && offsets_hz.size() == 1) carrier_hz += offsets_hz[0];
  sink.begin({source, channel_label, metadata.hardware, metadata.rate_hz, carrier_hz,
              set_timestamps_ != nullptr});
}

bool CaptureReader::accepts_integers(const SampleFormat& format) {
  return format.name == "ci16_le" || format.name == "ci8" || format.name == "cu8";
}

void CaptureReader::push_integers(const SampleFormat& format, std::span<const std::byte> bytes) {
  const auto push_as = [&]<class Component>(Component /*type*/) {
    return receiver_.push(std::span(reinterpret_cast<const Component*>(bytes.data()),
                                    bytes.size() / sizeof(Component)));
  };
  position_ += static_cast<int64_t>(bytes.size() / format.bytes_per_sample);
  emit_packets(format.name == "ci8"   ? push_as(int8_t{})
               : format.name == "cu8" ? push_as(uint8_t{})
                                      : push_as(int16_t{}));
}

void CaptureReader::handle_gap(const Gap& gap) {
  emit_packets(receiver_.finish());
  sink_->gap(
      {gap, position_, static_cast<double>(position_ + unrecorded_count_) / metadata_->rate_hz});
  (gap.cause == Gap::Cause::kRecorded ? unrecorded_count_ : position_) += gap.samples.value_or(0);
  receiver_.restart(position_);
}

void CaptureReader::finish() {
  emit_packets(receiver_.finish());
  sink_->end(annotation_cursor_.get_unused_count(settings_.channel_offsets_hz));
}

void CaptureReader::emit_packets(std::vector<Frame> frames) {
  std::vector<Packet> packets;
  packets.reserve(frames.size());
  for (Frame& frame : frames) {
    statistics_.add_frame(frame);
    std::string device_label = get_device_label(frame);
    frame.unrecorded = unrecorded_count_;
    packets.push_back({std::move(frame), std::move(device_label)});
    Packet& packet = packets.back();
    if (set_timestamps_) set_timestamps_(packet);
    if (!packet.utc)
      packet.utc = get_frame_time(metadata_->segments, metadata_->rate_hz, packet.frame);
  }
  if (!packets.empty()) sink_->take(packets);
}

std::string CaptureReader::get_device_label(const Frame& frame) {
  if (metadata_->annotations.empty()) return frame.mac ? to_string(*frame.mac) : "";
  return annotation_cursor_.get_label_at(frame.sample + std::llround(metadata_->rate_hz * 8e-6),
                                         frame.center_offset_hz);
}

}  // namespace rfprint
