// Re-encodes the symbols of a decoded OFDM frame, for AccumulateOfdmPayload.
#pragma once

#include "kernels/ops/fingerprint/linear_algebra.hpp"
#include "kernels/ops/fingerprint/payload.hpp"

namespace rfprint::payload {

/// A symbol's code bits depend only on its own data bits and the 6 before them, so each lane
/// encodes one symbol.
class OfdmEncoder {
  using Operation = AccumulateOfdmPayload;
  static constexpr int kLaneCount = Operation::kTileSymbols;
  static constexpr int kRowCount = Operation::kFftSize;
  static constexpr int kMemoryBits = 32 - Operation::kCodeWordBits;

 public:
  RF_HD_INLINE OfdmEncoder(const Operation::Tables& tables, const PayloadFrame& frame,
                           const uint8_t* known_bytes, Operation::CodeWords& code)
      : tables_(tables), frame_(frame), known_bytes_(known_bytes), code_(code) {}

  /// Writes the spectra of the symbols from `first` on to `tile`, with one symbol in each lane and
  /// the subcarrier plus 32 as the row. Lanes past the last symbol are zero.
  template <class Team>
  RF_HD_INLINE void encode_tile(Team team, int first, PlanarView tile) const {
    const int format = frame_.rate_index / Operation::kFirstHtRate;
    const bool has_signal = format == 0;
    const int first_data_symbol = has_signal ? 2 : 1;
    const int symbol_count = frame_.symbol_count;
    const int data_end = frame_.first_byte < 0 ? 0 : symbol_count;
    const Operation::Rate& rate = tables_.rates[frame_.rate_index];
    const int symbol_bits = rate.data_bits_per_symbol;
    team.parallel_for(ceil_div(symbol_bits, Operation::kCodeWordBits) * kLaneCount, [&](int i) {
      const int word = i / kLaneCount;
      const int symbol = first + i % kLaneCount;
      uint32_t bits = uint32_t{frame_.signal_bits} << kMemoryBits;
      if (symbol >= first_data_symbol && symbol < data_end)
        bits =
            read_bits((symbol - first_data_symbol) * symbol_bits + word * Operation::kCodeWordBits);
      // The generator polynomials are 133 and 171 in octal.
      const uint32_t common = bits >> 6 ^ bits >> 4 ^ bits >> 3 ^ bits;
      code_[2 * word][i % kLaneCount] = common ^ bits >> 1;
      code_[2 * word + 1][i % kLaneCount] = common ^ bits >> 5;
    });
    team.template parallel_for_2d<kLaneCount>(kRowCount, [&](int row, int lane) {
      const float mask = (first + lane >= first_data_symbol) & (first + lane < data_end) ? 1 : 0;
      tile.set(row * kLaneCount + lane, map_tone(rate, row, lane) * mask);
    });
    if (first == 0) {
      team.parallel_for(kRowCount, [&](int row) {
        tile.re[row * kLaneCount] = tables_.training[format][row];
        if (!has_signal) return;
        const Operation::Tone& tone = tables_.rates[0].tones[row];
        tile.re[row * kLaneCount + 1] = apply_sign(tone, 0, 0, 1, tone.gains[0]);
      });
    }
    team.template parallel_for_2d<kLaneCount>(4, [&](int pilot, int lane) {
      constexpr int kFirstPilotRow = kRowCount / 2 - 21;
      constexpr int kPilotSpacing = 14;
      const float mask = first + lane < symbol_count ? 1 : 0;
      tile.re[(kFirstPilotRow + kPilotSpacing * pilot) * kLaneCount + lane] =
          tables_.pilots[format][pilot][first + lane] * mask;
    });
  }

 private:
  /// Returns 32 bits of the DATA field, from kMemoryBits before bit `index`.
  RF_HD_INLINE uint32_t read_bits(int index) const {
    const auto* words = reinterpret_cast<const uint32_t*>(known_bytes_ + frame_.first_byte);
    if (index == 0) return words[0] << kMemoryBits;
    const int first = index - kMemoryBits;
    return static_cast<uint32_t>((uint64_t{words[first / 32 + 1]} << 32 | words[first / 32]) >>
                                 first % 32);
  }

  /// Returns `value` if a code bit of `tone` is 1, and otherwise its negative.
  RF_HD_INLINE float apply_sign(const Operation::Tone& tone, int axis, int bit, int lane,
                                float value) const {
    const uint32_t word = code_[tone.words[axis][bit]][lane] << tone.shifts[axis][bit];
    uint32_t value_bits = 0;
    memcpy(&value_bits, &value, sizeof(value));
    value_bits ^= ~word & 0x80000000U;
    memcpy(&value, &value_bits, sizeof(value));
    return value;
  }

  RF_HD_INLINE Complex map_tone(const Operation::Rate& rate, int row, int lane) const {
    const Operation::Tone& tone = rate.tones[row];
    const auto map_axis = [&](int axis) {
      const float inner = rate.steps[1] - apply_sign(tone, axis, 2, lane, rate.steps[2]);
      const float outer = rate.steps[0] - apply_sign(tone, axis, 1, lane, inner);
      return apply_sign(tone, axis, 0, lane, outer) * tone.gains[axis];
    };
    return {map_axis(0), map_axis(1)};
  }

  const Operation::Tables& tables_;
  const PayloadFrame& frame_;
  const uint8_t* known_bytes_;
  Operation::CodeWords& code_;
};

}  // namespace rfprint::payload
