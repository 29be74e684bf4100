// Describes the part of a decoded frame whose transmitted symbols are known.
#pragma once

#include "kernels/ops/dsss/format.hpp"
#include "kernels/ops/fingerprint/payload.hpp"

namespace rfprint {

struct KnownPayload {
  int64_t position = 0;  ///< Stream position of the first symbol's samples.
  PayloadFrame frame{};  ///< `symbol_count` is 0 if too few symbols are known.
  int dsss_variant = 0;  ///< As in ResidentSamples.
};

/// An OFDM frame whose DATA field was decoded.
struct OfdmPayloadDescription {
  int64_t first_path;  ///< The stream position from which the frame was decoded.
  int start_offset;    ///< The preamble's start on the strongest path, minus `first_path`.
  int rate_index;      ///< 0 to 7 for 6 to 54 Mb/s, and 8 to 15 for MCS 0 to 7.
  int psdu_length;     ///< In bytes, from HT-SIG if there is one.
  int prefix_length;   ///< The data symbols' guard interval, in samples.
  uint32_t signal_bits;
  float cfo;  ///< In turns per sample.
  float power;
  /// The offset of the scrambled DATA field in the BitRing. If the FCS failed it is -1, and only
  /// the pilots are known. They still give the LO leakage and the CFO.
  int byte_offset;
};

KnownPayload describe_ofdm_payload(const OfdmPayloadDescription& description);

/// An 802.11b frame whose known symbols are in the BitRing, as int16 values.
struct DsssPayloadDescription {
  static constexpr int kFirstSymbol = 23;  ///< The SYNC symbol with which they start.

  double start;  ///< The stream position of the SYNC field.
  dsss::PreambleFormat preamble;
  bool is_cck;  ///< Whether any symbols after the header are CCK symbols.
  float cfo;    ///< In turns per sample.
  float power;
  float clock_offset;  ///< Relative error of the chip period in a CCK payload.
  int byte_offset;
  int symbol_count;
};

KnownPayload describe_dsss_payload(const DsssPayloadDescription& description);

/// Returns the tables of AccumulateOfdmPayload. They are computed on the first call.
const AccumulateOfdmPayload::Tables& get_ofdm_payload_tables();

}  // namespace rfprint
