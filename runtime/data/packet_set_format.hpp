// The definitions that the reader and the writer of packet sets share.
#pragma once

#include "rfprint/frame.hpp"

namespace rfprint {

/// One packet's value in each fixed tensor of the file.
struct PacketRow {
  static constexpr int kAbsent = -1;  ///< For `onset`, `mac` and `device`.

  int64_t iq_end;
  int64_t sample;
  int64_t onset;
  int64_t unrecorded;
  int64_t mac;
  int64_t utc_ns;
  uint64_t digest;
  double carrier_hz;
  double center_offset_hz;
  int32_t recording;
  int32_t device;
  int32_t length;
  float preamble_at;
  float rate_mbps;
  float cfo_hz;
  float snr_db;
  float dc_re;
  float dc_im;
  uint8_t bandwidth_mhz;
  uint8_t stream_count;
  uint8_t has_payload;
  uint8_t phy;
  uint8_t fcs_ok;
  uint8_t short_preamble;
  uint8_t collided;
  uint8_t after_gap;
  uint8_t clipped_before_shift;
};

/// Calls f(tensor name, member pointer) for each field, in order of decreasing element size, which
/// keeps every tensor aligned.
template <class F>
void for_each_row_field(F f) {
  f("iq_end", &PacketRow::iq_end);
  f("sample", &PacketRow::sample);
  f("onset", &PacketRow::onset);
  f("unrecorded", &PacketRow::unrecorded);
  f("mac", &PacketRow::mac);
  f("utc_ns", &PacketRow::utc_ns);
  f("digest", &PacketRow::digest);
  f("carrier_hz", &PacketRow::carrier_hz);
  f("center_offset_hz", &PacketRow::center_offset_hz);
  f("recording", &PacketRow::recording);
  f("device", &PacketRow::device);
  f("length", &PacketRow::length);
  f("preamble_at", &PacketRow::preamble_at);
  f("rate_mbps", &PacketRow::rate_mbps);
  f("cfo_hz", &PacketRow::cfo_hz);
  f("snr_db", &PacketRow::snr_db);
  f("dc_re", &PacketRow::dc_re);
  f("dc_im", &PacketRow::dc_im);
  f("bandwidth_mhz", &PacketRow::bandwidth_mhz);
  f("stream_count", &PacketRow::stream_count);
  f("has_payload", &PacketRow::has_payload);
  f("phy", &PacketRow::phy);
  f("fcs_ok", &PacketRow::fcs_ok);
  f("short_preamble", &PacketRow::short_preamble);
  f("collided", &PacketRow::collided);
  f("after_gap", &PacketRow::after_gap);
  f("clipped_before_shift", &PacketRow::clipped_before_shift);
}

inline constexpr size_t kPayloadFloatCount = sizeof(PayloadStatistics) / sizeof(float);

/// The tensors of the metadata columns, each of shape [columns, packets].
inline constexpr const char* kRealColumnsTensor = "real_columns";
inline constexpr const char* kIntegerColumnsTensor = "integer_columns";

}  // namespace rfprint
