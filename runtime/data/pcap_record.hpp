#pragma once

#include "io/pcap_writer.hpp"
#include "io/stream/input_stream.hpp"

namespace rfprint {

/// Returns the pcap record of a decoded packet, which must outlive it. Without a time of day, its
/// time is that within `recording`.
inline PcapWriter::Record make_pcap_record(const Recording& recording, const Packet& packet) {
  const Frame& frame = packet.frame;
  return {packet.utc ? packet.utc->time_since_epoch()
                     : seconds_to_duration(recording.seconds_at(frame)),
          frame.psdu,
          frame.fcs_ok,
          frame.short_preamble,
          frame.phy == Phy::kDsss,
          frame.phy == Phy::kHt ? 0 : frame.rate_mbps,
          frame.carrier_hz > 0 ? frame.carrier_hz : recording.carrier_hz,
          frame.snr_db,
          frame.ht_mcs,
          frame.short_guard_interval};
}

}  // namespace rfprint
