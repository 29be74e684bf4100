// Bit layouts of HT-SIG, VHT-SIG-A and HE-SIG-A. A field is one word, least significant bit first.
#pragma once

#include <optional>

#include "kernels/base/math.hpp"

namespace rfprint::ofdm {

/// The size of HT-SIG and of VHT-SIG-A, including the CRC and the tail.
inline constexpr int kHtSignalBits = 48;
inline constexpr int kHeSignalBits = 52;

/// Bits [kFirst, kFirst + kCount) of a signal field.
template <int kFirst, int kCount = 1>
struct BitField {
  RF_HD static constexpr int extract(uint64_t bits) {
    return static_cast<int>(bits >> kFirst & ((1U << kCount) - 1));
  }
  RF_HD static constexpr uint64_t pack(int value) { return static_cast<uint64_t>(value) << kFirst; }
};

/// The first kCount bits of the CRC-8 (x^8 + x^2 + x + 1) of the kFirst preceding bits.
template <int kFirst, int kCount>
struct CrcField {
  RF_HD static constexpr int compute_crc(uint64_t bits) {
    uint64_t crc = 0xFF;
    for (int i = 0; i < kFirst; ++i) crc = crc >> 1 ^ ((crc ^ bits >> i) & 1) * 0xE0;
    return BitField<0, kCount>::extract(~crc);
  }
  RF_HD static constexpr bool is_valid(uint64_t bits) {
    return BitField<kFirst, kCount>::extract(bits) == compute_crc(bits);
  }
  RF_HD static constexpr uint64_t append_crc(uint64_t bits) {
    return bits | BitField<kFirst, kCount>::pack(compute_crc(bits));
  }
};

struct HtSignalLayout {
  using Mcs = BitField<0, 7>;
  using Bandwidth = BitField<7>;
  using Length = BitField<8, 16>;
  using SmoothingNotSoundingReserved = BitField<24, 3>;
  using Aggregation = BitField<27>;
  using Stbc = BitField<28, 2>;
  using Ldpc = BitField<30>;
  using ShortGuardInterval = BitField<31>;
  using ExtensionStreams = BitField<32, 2>;
  using Crc = CrcField<34, 8>;
};

struct VhtSignalLayout {
  using Bandwidth = BitField<0, 2>;
  using GroupId = BitField<4, 6>;
  using Streams = BitField<10, 3>;  ///< Of the first user. Those of three more users follow.
  using Mcs = BitField<28, 4>;
  using Crc = HtSignalLayout::Crc;
  static constexpr uint64_t kReservedBits = 1ULL << 2 | 1ULL << 23 | 1ULL << 33;
};

struct HeSignalLayout {
  using SingleUser = BitField<0>;
  using MultiUserBandwidth = BitField<15, 3>;
  using SingleUserBandwidth = BitField<19, 2>;
  using TriggerBasedBandwidth = BitField<24, 2>;
  using Streams = BitField<23, 3>;
  using StreamsWithDoppler = BitField<23, 2>;  ///< Bit 25 is then the midamble periodicity.
  using Doppler = BitField<41>;
  using Crc = CrcField<42, 4>;
};

/// A member is 0 if the signal field does not state it.
struct SignalParameters {
  int bandwidth_mhz = 0;
  int stream_count = 0;  ///< Space-time streams, summed over all users.

  friend bool operator==(const SignalParameters&, const SignalParameters&) = default;
};

RF_HD constexpr int decode_bandwidth(int code) { return 20 << code; }

/// Returns 0 for a reserved MCS. MCS 32 is the 40 MHz duplicate; 33 to 76 use unequal modulation.
RF_HD constexpr int count_spatial_streams(int ht_mcs) {
  if (ht_mcs < 32) return ht_mcs / 8 + 1;
  if (ht_mcs == 32) return 1;
  if (ht_mcs <= 38) return 2;
  if (ht_mcs <= 52) return 3;
  return ht_mcs <= 76 ? 4 : 0;
}

struct HtSignal {
  int mcs = 0;
  int bandwidth_mhz = 20;
  int length = 0;  ///< PSDU length in bytes.
  bool is_aggregate = false;
  int stbc_stream_count = 0;  ///< Space-time streams minus spatial streams.
  bool uses_ldpc = false;
  bool uses_short_guard_interval = false;
  int extension_stream_count = 0;

  /// `stream_count` is 0 for a reserved MCS.
  RF_HD constexpr SignalParameters get_parameters() const {
    const int spatial_count = count_spatial_streams(mcs);
    return {bandwidth_mhz, spatial_count == 0 ? 0 : spatial_count + stbc_stream_count};
  }
};

/// Returns nullopt if the CRC fails.
RF_HD constexpr std::optional<HtSignal> parse_ht_signal(uint64_t bits) {
  using Layout = HtSignalLayout;
  if (!Layout::Crc::is_valid(bits)) return {};
  return HtSignal{.mcs = Layout::Mcs::extract(bits),
                  .bandwidth_mhz = decode_bandwidth(Layout::Bandwidth::extract(bits)),
                  .length = Layout::Length::extract(bits),
                  .is_aggregate = Layout::Aggregation::extract(bits) != 0,
                  .stbc_stream_count = Layout::Stbc::extract(bits),
                  .uses_ldpc = Layout::Ldpc::extract(bits) != 0,
                  .uses_short_guard_interval = Layout::ShortGuardInterval::extract(bits) != 0,
                  .extension_stream_count = Layout::ExtensionStreams::extract(bits)};
}

/// Returns zeros if the CRC fails.
RF_HD constexpr SignalParameters parse_vht_signal(uint64_t bits) {
  using Layout = VhtSignalLayout;
  if (!Layout::Crc::is_valid(bits)) return {};
  SignalParameters parameters{decode_bandwidth(Layout::Bandwidth::extract(bits)), 0};
  const int group_id = Layout::GroupId::extract(bits);
  if (group_id == 0 || group_id == 63) {  // Single user.
    parameters.stream_count = Layout::Streams::extract(bits) + 1;
  } else {
    for (int user_index = 0; user_index < 4; ++user_index)
      parameters.stream_count += Layout::Streams::extract(bits >> 3 * user_index);
  }
  return parameters;
}

/// The HE PPDU formats that L-SIG's LENGTH and the modulation of HE-SIG-A distinguish.
enum class HeFormat : uint8_t { kSingleUserOrTriggerBased, kMultiUser, kExtendedRange };

/// Returns zeros if the CRC fails. Multi-user and trigger-based PPDUs state no stream count.
RF_HD constexpr SignalParameters parse_he_signal(uint64_t bits, HeFormat format) {
  using Layout = HeSignalLayout;
  if (!Layout::Crc::is_valid(bits)) return {};
  if (format == HeFormat::kMultiUser) {
    // Codes 4 and 5 are punctured 80 MHz; 6 and 7 are punctured 160 MHz.
    const int code = Layout::MultiUserBandwidth::extract(bits);
    return {decode_bandwidth(code < 4 ? code : code / 2), 0};
  }
  const int stream_count =
      1 + (Layout::Doppler::extract(bits) != 0 ? Layout::StreamsWithDoppler::extract(bits)
                                               : Layout::Streams::extract(bits));
  // In an extended-range PPDU the bandwidth field selects a resource unit within 20 MHz.
  if (format == HeFormat::kExtendedRange) return {20, stream_count};
  if (Layout::SingleUser::extract(bits) == 0)
    return {decode_bandwidth(Layout::TriggerBasedBandwidth::extract(bits)), 0};
  return {decode_bandwidth(Layout::SingleUserBandwidth::extract(bits)), stream_count};
}

}  // namespace rfprint::ofdm
