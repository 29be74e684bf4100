#include "dsp/wifi/signal_fields.hpp"

#include <bit>

namespace rfprint::ofdm {
namespace {

int encode_bandwidth(int bandwidth_mhz) {
  return std::countr_zero(static_cast<unsigned>(bandwidth_mhz / 20));
}

}  // namespace

uint64_t pack_ht_signal(const HtSignal& signal) {
  using Layout = HtSignalLayout;
  return Layout::Crc::append_crc(
      Layout::Mcs::pack(signal.mcs) |
      Layout::Bandwidth::pack(encode_bandwidth(signal.bandwidth_mhz)) |
      Layout::Length::pack(signal.length) | Layout::SmoothingNotSoundingReserved::pack(0b111) |
      Layout::Aggregation::pack(signal.is_aggregate) |
      Layout::Stbc::pack(signal.stbc_stream_count) | Layout::Ldpc::pack(signal.uses_ldpc) |
      Layout::ShortGuardInterval::pack(signal.uses_short_guard_interval) |
      Layout::ExtensionStreams::pack(signal.extension_stream_count));
}

uint64_t pack_vht_signal(const SignalParameters& parameters, int mcs) {
  using Layout = VhtSignalLayout;
  return Layout::Crc::append_crc(
      Layout::Bandwidth::pack(encode_bandwidth(parameters.bandwidth_mhz)) |
      Layout::Streams::pack(parameters.stream_count - 1) | Layout::Mcs::pack(mcs) |
      Layout::kReservedBits);
}

}  // namespace rfprint::ofdm
