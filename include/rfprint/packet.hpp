// Packets, which every input is converted to, and the sink interface that consumes them.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "rfprint/export.hpp"
#include "rfprint/frame.hpp"

namespace rfprint {

/// A file system path.
using Path = std::filesystem::path;

/// A discontinuity in a stream of samples.
struct Gap {
  /// Why samples are missing.
  enum class Cause : uint8_t {
    kOverflow,     ///< The radio's buffer overflowed.
    kLostPackets,  ///< Transport packets were lost between the radio and the host.
    kBadPacket,    ///< A transport packet was malformed.
    kRestart,      ///< The radio stopped streaming and was restarted.
    kClock,        ///< The radio's timestamp jumped.
    kShed,         ///< Samples were dropped because the ring buffer was full (load shedding).
    kRecorded,     ///< Stated by a file's metadata. Times count this gap; sample indices do not.
  };
  /// The name of each cause in JSON output, indexed by `Cause`.
  static constexpr std::array<std::string_view, 7> kCauseNames{
      "overflow", "lost packets", "bad packet", "restart", "clock", "shed", "recorded"};

  Cause cause;
  std::optional<int64_t> samples;  ///< Number of missing samples, or nullopt if it is unknown.

  /// Returns the entry of `kCauseNames` for `cause`.
  std::string_view get_cause_name() const { return kCauseNames[static_cast<size_t>(cause)]; }
};

/// A gap and its position in a recording.
struct GapEvent {
  Gap gap;
  int64_t sample;  ///< Index of the sample at which the gap begins.
  double seconds;  ///< Start time of the gap, relative to the recording's first sample.
};

/// Counts of the samples of a stream that were processed and lost.
struct RFPRINT_API StreamStatistics {
  /// A number of gaps and their total length.
  struct Loss {
    int64_t gap_count = 0;
    int64_t sample_count = 0;  ///< Excludes gaps of unknown length.
  };

  /// Counts one gap.
  /// @param gap The gap to add to `losses`.
  void add_gap(const Gap& gap);
  /// Sets `ring_fill` and updates `max_ring_fill`.
  /// @param fraction Occupied fraction of the ring buffer, from 0 to 1.
  void set_ring_fill(double fraction);

  /// Returns the number of samples dropped because the ring buffer was full.
  int64_t get_shed_count() const;
  /// Returns the number of samples that reached the host, whether processed or dropped.
  int64_t get_received_count() const;
  /// Returns the sum of `losses` over all causes.
  Loss get_total_loss() const;
  /// Returns a line such as "90 samples received, 80 processed, 10 lost in 1 gap (shed: 10 in 1)".
  std::string format_summary() const;

  int64_t processed_count = 0;                         ///< Samples passed to the consumer.
  std::array<Loss, Gap::kCauseNames.size()> losses{};  ///< Indexed by `Gap::Cause`.
  int64_t unmeasured_gap_count = 0;                    ///< Gaps of unknown length.
  double ring_fill = 0;      ///< Current occupied fraction of the ring buffer, from 0 to 1.
  double max_ring_fill = 0;  ///< Maximum of `ring_fill` since the stream started.
};

/// Metadata of the capture or burst array that a sequence of packets came from.
struct Recording {
  std::string source;     ///< File path or radio address.
  std::string channel;    ///< Channel label: the propagation path or location.
  std::string receiver;   ///< Description of the receiver hardware; empty if unknown.
  double rate_hz = 0;     ///< Sample rate; 0 if unknown, which only bursts allow.
  double carrier_hz = 0;  ///< Centre frequency; 0 if unknown.

  bool streamed = false;  ///< Whether the source is a radio, a pipe or a real-time replay.

  /// Returns the start time of a frame in seconds, relative to the recording's first sample.
  /// @param frame A frame of this recording. Rows of an array have no time and return 0.
  double seconds_at(const Frame& frame) const {
    return frame.is_row() ? 0 : static_cast<double>(frame.sample + frame.unrecorded) / rate_hz;
  }
};

/// One packet's value in a metadata column.
using ColumnValue = std::variant<bool, int64_t, double, std::string>;
/// One packet's metadata, such as the day or the receiver, by column name. A missing value has no
/// entry. The names "device" and "channel" always refer to the labels; docs/inputs.md lists the
/// other built-in columns, which an entry of the same name replaces.
using Columns = std::map<std::string, ColumnValue, std::less<>>;

/// A Wi-Fi frame or a burst, with its label, timestamps and metadata.
struct Packet {
  Frame frame;
  std::string device;  ///< Device (transmitter) label; empty if the packet is unlabelled.
  /// Arrival time of the frame's last sample. Set only for real-time streams.
  std::optional<std::chrono::steady_clock::time_point> ended{};
  /// UTC time of the frame's first sample. Set only for radios and real-time pipes.
  std::optional<std::chrono::system_clock::time_point> utc{};
  Columns columns{};  ///< Metadata from the input, which packet sets store.
};

/// Consumer of packets. For each recording, the producer calls `begin`, then any sequence of
/// `take`, `gap` and `progress`, then `end`, all on the thread that called the producer.
class RFPRINT_API PacketSink {
 public:
  virtual ~PacketSink() = default;

  /// Returns whether `take` reads `Frame::cut.samples` or `Frame::payload`. If not, the receiver
  /// may leave them in the back end's memory (`Frame::resident`), where an Identifier reads them,
  /// and from where fetch_samples() copies those of chosen frames.
  virtual bool needs_host_samples() const { return true; }
  /// Starts a recording.
  /// @param recording Metadata that applies to every packet until `end`.
  virtual void begin(const Recording& recording) = 0;
  /// Consumes the next packets of the current recording.
  /// @param packets Packets in time order, valid only during the call.
  virtual void take(std::span<const Packet> packets) = 0;
  /// Reports a gap, after all packets that start before it.
  /// @param event The gap and its position.
  virtual void gap([[maybe_unused]] const GapEvent& event) {}
  /// Reports progress, at least several times per second. Called only for streams.
  /// @param statistics Cumulative counts for the current stream.
  virtual void progress([[maybe_unused]] const StreamStatistics& statistics) {}
  /// Ends the current recording.
  /// @param undetected_count Number of labelled annotations in which no frame was detected.
  virtual void end(int64_t undetected_count) = 0;
};

/// A sink that stores packets in memory and can replay them to other sinks any number of times.
struct RFPRINT_API PacketList final : PacketSink {
  void begin(const Recording& recording) override;
  void take(std::span<const Packet> new_packets) override;
  void end(int64_t undetected_count) override;

  /// Returns the recording that a packet came from.
  /// @param packet_index Index into `packets`.
  const Recording& recording_of(size_t packet_index) const {
    return recordings[origins[packet_index]].first;
  }

  /// Returns a copy that has only the selected packets. Its undetected counts are 0.
  /// @param predicate Called with each index into `packets`; returns true to select that packet.
  template <class Predicate>
  PacketList where(Predicate predicate) const {
    PacketList selected;
    for (const auto& [recording, undetected_count] : recordings) selected.begin(recording);
    for (size_t i = 0; i < packets.size(); ++i) {
      if (!predicate(i)) continue;
      selected.packets.push_back(packets[i]);
      selected.origins.push_back(origins[i]);
    }
    return selected;
  }

  /// Replays every recording and its packets in order. Gaps are not stored, so none is replayed.
  /// @param sink The consumer.
  /// @throws Stopped if `stop_requested` is set.
  void feed(PacketSink& sink) const;

  std::vector<Packet> packets;
  std::vector<size_t> origins;  ///< For each packet, its index into `recordings`; non-decreasing.
  std::vector<std::pair<Recording, int64_t>> recordings;  ///< Each with its undetected count.
};

}  // namespace rfprint
