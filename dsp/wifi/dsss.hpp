// The modulator of the 802.11b PHY: Barker symbols at 1 and 2 Mb/s, and CCK at 5.5 and 11 Mb/s.
#pragma once

#include <span>
#include <vector>

#include "kernels/ops/barker.hpp"
#include "kernels/ops/dsss/format.hpp"

namespace rfprint::dsss {

inline constexpr double kChipRateHz = 11e6;
/// 802.11b is not used in the 5 and 6 GHz bands, which start above this frequency.
inline constexpr double kMaxCarrierHz = 4.9e9;

constexpr bool is_rate(float rate_mbps) {
  return rate_mbps == 1 || rate_mbps == 2 || rate_mbps == 5.5F || rate_mbps == 11;
}

/// Returns the symbol for `phase`, in quarter turns. Symbols lie on the diagonals, so that both I
/// and Q carry the chips.
inline Complex get_symbol(int phase) {
  return get_quarter_turn_phasor(phase) * Complex{1, 1} * std::sqrt(0.5F);
}

/// Returns the phase of each symbol of a frame at 1 or 2 Mb/s, in quarter turns from 0 to 3.
/// `header` is the PLCP header with its CRC, least significant bit first.
std::vector<int16_t> encode_phases(const PreambleFormat& preamble, uint64_t header,
                                   std::span<const uint8_t> psdu, int rate_mbps);

struct FrameSymbols {
  std::vector<Complex> barker_symbols;
  std::vector<Complex> cck_chips{};  ///< They follow `barker_symbols`.

  /// Returns the duration in samples at 20 MS/s, rounded up.
  int count_samples() const {
    return kSymbolSamples * static_cast<int>(barker_symbols.size()) +
           ceil_div(kSymbolSamples * static_cast<int>(cck_chips.size()), kBarkerChips);
  }
};

/// Returns the symbols of a whole frame. `rate_mbps` must satisfy is_rate().
FrameSymbols encode_frame(std::span<const uint8_t> psdu, float rate_mbps,
                          const PreambleFormat& preamble);

/// Returns the waveform of Barker symbols at unit power and 80 MS/s, starting `lead_samples` before
/// the first symbol. Chips are root-raised-cosine pulses with a roll-off of 0.7, which occupy
/// ±9.35 MHz.
std::vector<Complex> modulate(std::span<const Complex> symbols, int lead_samples);
/// Like the overload above, for a whole frame.
std::vector<Complex> modulate(const FrameSymbols& symbols, int lead_samples);

}  // namespace rfprint::dsss
