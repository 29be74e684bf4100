#pragma once

#include <functional>

#include "io/sample_format.hpp"
#include "rfprint/inputs.hpp"
#include "rfprint/receiver.hpp"
#include "runtime/input/annotation_cursor.hpp"
#include "runtime/input/decode_statistics.hpp"

namespace rfprint {

/// Runs the receiver on the samples of one capture, and passes labelled packets to a sink.
///
/// A frame's device label comes from the shortest annotation that contains the point 8 us into its
/// preamble, and whose band, if it has one, is that of the frame's Wi-Fi channel. If the capture
/// has no labelled annotation, it is the transmitter's MAC address.
class CaptureReader {
 public:
  using TimestampCallback = std::function<void(Packet&)>;

  /// Calls `sink.begin`. `metadata` must outlive the reader, and may gain annotations for samples
  /// that have not been pushed yet. For a stream, `set_timestamps` is called on each packet.
  CaptureReader(Backend& backend, const CaptureMetadata& metadata, const std::string& source,
                const std::string& channel_label, const InputOptions& options, PacketSink& sink,
                TimestampCallback set_timestamps = {});

  void push(std::span<const Complex> samples) {
    position_ += std::ssize(samples);
    emit_packets(receiver_.push(samples));
  }
  /// Returns whether the receiver reads samples of `format` without a conversion on the host.
  static bool accepts_integers(const SampleFormat& format);
  /// Pushes whole samples of a format for which accepts_integers() is true.
  void push_integers(const SampleFormat& format, std::span<const std::byte> bytes);
  /// Flushes the receiver, reports `gap` to the sink, and restarts the receiver after it.
  void handle_gap(const Gap& gap);
  /// Flushes the receiver and calls `sink.end`.
  void finish();

  /// Returns the index of the next sample.
  int64_t get_position() const { return position_; }
  /// Returns the counts of the frames so far.
  const DecodeStatistics& get_statistics() const { return statistics_; }

 private:
  void emit_packets(std::vector<Frame> frames);
  std::string get_device_label(const Frame& frame);

  const CaptureMetadata* metadata_;
  PacketSink* sink_;
  TimestampCallback set_timestamps_;
  ReceiverSettings settings_;
  Receiver receiver_;
  DecodeStatistics statistics_;
  int64_t position_ = 0;
  int64_t unrecorded_count_ = 0;
  AnnotationCursor annotation_cursor_;
};

}  // namespace rfprint
