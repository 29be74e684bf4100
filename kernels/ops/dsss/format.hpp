// The frame format of the 802.11b PHY, for host and device code. Phases are in quarter turns, and
// bit fields are least significant bit first, which is the order of transmission.
#pragma once

#include "kernels/base/math.hpp"

namespace rfprint::dsss {

/// A Barker symbol lasts 1 us, which is this many samples at 20 MS/s.
inline constexpr int kSymbolSamples = 20;
inline constexpr int kBarkerChips = 11;
inline constexpr int kCckChips = 8;
inline constexpr int kDelimiterBits = 16;
inline constexpr int kHeaderBits = 48;
inline constexpr int kMaxPsduBytes = 4095;

/// Returns chip `index` of the Barker code, which is 1 or -1.
RF_HD constexpr int get_barker_chip(int index) {
  return (0b000'1110'1101 >> index & 1) != 0 ? 1 : -1;
}

/// Returns j to the power of `count`.
RF_HD constexpr Complex get_quarter_turn_phasor(int count) {
  const auto sign = static_cast<float>(1 - (count & 2));
  return {(count & 1) != 0 ? 0 : sign, (count & 1) != 0 ? sign : 0};
}

/// Returns the DQPSK phase change of the two bits in `dibit`.
RF_HD constexpr int encode_dqpsk(unsigned dibit) {
  return static_cast<int>((dibit & 1) << 1 | ((dibit ^ dibit >> 1) & 1));
}

/// Returns the phase change of a Barker symbol that carries the first 1 or 2 of `bits`.
RF_HD constexpr int encode_phase_change(unsigned bits, int bit_count) {
  return encode_dqpsk(bit_count == 2 ? bits : 3 * (bits & 1));
}

/// The inverse of encode_dqpsk(), for any `phase_change` modulo 4.
RF_HD constexpr unsigned decode_dqpsk(int phase_change) {
  return (phase_change >> 1 & 1) | ((phase_change ^ phase_change >> 1) & 1) << 1;
}

struct PreambleFormat {
  int sync_symbols;
  unsigned sync_bit;
  unsigned delimiter;  ///< The start frame delimiter (SFD).
  int header_bits_per_symbol;
  unsigned scrambler_state;  ///< Initial state, with the newest bit least significant.

  RF_HD constexpr int get_symbol_count() const { return sync_symbols + kDelimiterBits; }
  RF_HD constexpr int get_header_symbol_count() const {
    return kHeaderBits / header_bits_per_symbol;
  }
  /// Returns the number of symbols of the preamble and the header.
  RF_HD constexpr int get_plcp_symbol_count() const {
    return get_symbol_count() + get_header_symbol_count();
  }
};

RF_HD constexpr PreambleFormat get_standard_preamble(bool is_short) {
  return is_short ? PreambleFormat{56, 0, 0x05CF, 2, 0b1101100}
                  : PreambleFormat{128, 1, 0xF3A0, 1, 0b0011011};
}

inline constexpr PreambleFormat kLongPreamble = get_standard_preamble(false);
inline constexpr PreambleFormat kShortPreamble = get_standard_preamble(true);
inline constexpr int kMaxPlcpSymbols = kLongPreamble.get_plcp_symbol_count();

/// The self-synchronizing scrambler y[n] = x[n] ^ y[n - 4] ^ y[n - 7].
class Scrambler {
 public:
  static constexpr int kStateBits = 7;

  RF_HD explicit Scrambler(unsigned state = 0) : state_(state) {}

  RF_HD unsigned scramble(unsigned bit) {
    state_ = state_ << 1 | ((bit ^ state_ >> 3 ^ state_ >> 6) & 1);
    return state_ & 1;
  }

  /// Returns the first `count` of `bits`, scrambled.
  RF_HD unsigned scramble_bits(uint64_t bits, int count) {
    unsigned scrambled = 0;
    for (int i = 0; i < count; ++i) scrambled |= scramble(bits >> i & 1) << i;
    return scrambled;
  }

  /// Undoes the step that scrambled `bit`.
  RF_HD void rewind(unsigned bit) {
    state_ = (state_ >> 1 & 0x3F) | ((bit ^ state_ ^ state_ >> 4) & 1) << 6;
  }

  RF_HD unsigned get_state() const { return state_ & 0x7F; }

  /// Descrambles a sequence of bits, whose first kStateBits bits only set the state. The result
  /// starts with the bit that follows them.
  RF_HD static constexpr uint64_t descramble(uint64_t bits) { return bits >> 7 ^ bits >> 3 ^ bits; }

 private:
  unsigned state_;
};

/// Returns the CRC of `fields`, which are SIGNAL, SERVICE and LENGTH of a PLCP header.
RF_HD constexpr unsigned compute_header_crc(uint32_t fields) {
  unsigned crc = 0xFFFF;
  for (int i = 0; i < 32; ++i) crc = crc >> 1 ^ (((crc ^ fields >> i) & 1) != 0 ? 0x8408 : 0);
  return crc ^ 0xFFFF;
}

/// The PLCP header: 8 bits of SIGNAL, 8 of SERVICE, 16 of LENGTH and 16 of CRC.
struct Header {
  static constexpr int kLengthExtensionBit = 15;

  uint64_t bits;

  /// `signal` is the data rate in units of 100 kb/s.
  RF_HD static constexpr Header make(int signal, int byte_count) {
    const int microseconds = ceil_div(80 * byte_count, signal);
    // At 11 Mb/s, rounding up to whole microseconds can add a byte.
    const int extension = microseconds * signal / 80 - byte_count;
    const uint32_t fields =
        signal | extension << kLengthExtensionBit | static_cast<uint32_t>(microseconds) << 16;
    return {fields | uint64_t{compute_header_crc(fields)} << 32};
  }

  RF_HD constexpr int get_signal() const { return static_cast<int>(bits & 0xFF); }
  RF_HD constexpr bool is_cck() const { return get_signal() > 20; }
  RF_HD constexpr int get_microseconds() const { return static_cast<int>(bits >> 16 & 0xFFFF); }
  RF_HD constexpr int get_byte_count() const {
    const int extension =
        get_signal() == 110 ? static_cast<int>(bits >> kLengthExtensionBit & 1) : 0;
    return max_value(get_microseconds() * get_signal() / 80 - extension, 0);
  }
  RF_HD constexpr int get_bits_per_symbol() const {
    return is_cck() ? 4 * get_signal() / 55 : get_signal() / 10;
  }
  RF_HD constexpr int get_payload_symbol_count() const {
    return 8 * get_byte_count() / get_bits_per_symbol();
  }
  RF_HD constexpr bool is_valid() const {
    const int signal = get_signal();
    return (signal == 10 || signal == 20 || signal == 55 || signal == 110) &&
           bits >> 32 == compute_header_crc(static_cast<uint32_t>(bits)) &&
           get_byte_count() <= kMaxPsduBytes;
  }
};

/// Writes the phase of each symbol of a preamble and a header, from 0 to 3. Returns the scrambler
/// for the payload.
RF_HD inline Scrambler encode_plcp(const PreambleFormat& preamble, Header header, int16_t* phases) {
  Scrambler scrambler(preamble.scrambler_state);
  int phase = 0;
  const auto append_symbol = [&](uint64_t bits, int bit_count) {
    phase += encode_phase_change(scrambler.scramble_bits(bits, bit_count), bit_count);
    *phases++ = static_cast<int16_t>(phase & 3);
  };
  for (int i = 0; i < preamble.sync_symbols; ++i) append_symbol(preamble.sync_bit, 1);
  for (int i = 0; i < kDelimiterBits; ++i) append_symbol(preamble.delimiter >> i, 1);
  for (int i = 0; i < kHeaderBits; i += preamble.header_bits_per_symbol)
    append_symbol(header.bits >> i, preamble.header_bits_per_symbol);
  return scrambler;
}

/// A CCK symbol is its phases phi1 to phi4, in two bits each. Returns the phase of chip `chip`.
RF_HD constexpr int get_cck_chip_phase(int symbol, int chip) {
  return (symbol + ((chip & 1) != 0 ? 0 : symbol >> 2) + ((chip & 2) != 0 ? 0 : symbol >> 4) +
          ((chip & 4) != 0 ? 0 : symbol >> 6) + (chip == 3 || chip == 6 ? 2 : 0)) &
         3;
}

/// Exchanges the two bits in each of the upper three pairs of a byte.
RF_HD constexpr int swap_cck_bit_pairs(int byte) { return (byte & 0x54) << 1 | (byte & 0xA8) >> 1; }

/// Returns payload symbol `index`, which carries the 4 or 8 scrambled `bits`. `previous` is the
/// symbol before it, or the phase of the header's last symbol.
RF_HD constexpr int encode_cck_symbol(int bits, int bit_count, int index, int previous) {
  const int first_phase = (previous + encode_dqpsk(bits & 3) + 2 * index) & 3;
  return first_phase |
         (bit_count == 8 ? swap_cck_bit_pairs(bits) : 1 << 2 | (bits & 4) << 1 | (bits & 8) << 4);
}

/// The inverse of encode_cck_symbol().
RF_HD constexpr int decode_cck_symbol(int symbol, int bit_count, int index, int previous) {
  return static_cast<int>(decode_dqpsk(symbol - previous + 2 * index)) |
         (bit_count == 8 ? swap_cck_bit_pairs(symbol) : (symbol >> 1 & 4) | (symbol >> 4 & 8));
}

}  // namespace rfprint::dsss
