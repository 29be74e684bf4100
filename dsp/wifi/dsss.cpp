#include "dsp/wifi/dsss.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "dsp/wifi/ofdm_modulator.hpp"

namespace rfprint::dsss {
namespace {

constexpr int kOversampledSymbolSamples = kSymbolSamples * ofdm::kOversampling;
constexpr int kPulseTailSamples = kOversampledSymbolSamples / 2;
using Pulse = std::array<float, kOversampledSymbolSamples + 2 * kPulseTailSamples>;

/// `t` is in chips, and must not be one of the function's removable singularities.
double evaluate_root_raised_cosine(double t) {
  constexpr double kRollOff = 0.7;
  constexpr double kPi = std::numbers::pi;
  const double scaled = 4 * kRollOff * t;
  return (std::sin(kPi * t * (1 - kRollOff)) + scaled * std::cos(kPi * t * (1 + kRollOff))) /
         (kPi * t * (1 - scaled * scaled));
}

/// Returns the pulse of chip `chip` at oversampled index `n` from the start of chip 0.
double evaluate_chip_pulse(int chip, int n) {
  return evaluate_root_raised_cosine((n + 1e-6) * kBarkerChips / kOversampledSymbolSamples - chip -
                                     0.5);
}

Pulse make_symbol_pulse() {
  Pulse pulse{};
  for (int n = 0; n < std::ssize(pulse); ++n) {
    for (int chip = 0; chip < kBarkerChips; ++chip) {
      pulse[n] += static_cast<float>(get_barker_chip(chip) *
                                     evaluate_chip_pulse(chip, n - kPulseTailSamples));
    }
  }
  return pulse;
}

/// The pulse of each chip in a period of kBarkerChips chips, from get_chip_pulse_start() on.
using ChipPulses = std::array<std::array<float, 2 * kPulseTailSamples>, kBarkerChips>;

int get_chip_pulse_start(int chip) {
  return chip * kOversampledSymbolSamples / kBarkerChips - kPulseTailSamples + 4;
}

ChipPulses make_chip_pulses() {
  ChipPulses pulses{};
  for (int chip = 0; chip < kBarkerChips; ++chip) {
    for (int n = get_chip_pulse_start(chip); float& value : pulses[chip])
      value = static_cast<float>(evaluate_chip_pulse(chip, n++));
  }
  return pulses;
}

/// Returns the scrambled bits of payload symbol `index`. Call it for each symbol in order.
unsigned scramble_symbol(Scrambler& scrambler, std::span<const uint8_t> psdu, int index,
                         int bit_count) {
  return scrambler.scramble_bits(psdu[index * bit_count / 8] >> index * bit_count % 8, bit_count);
}

/// `scrambler` and `previous_phase` are the state at the end of the header.
std::vector<Complex> encode_cck_chips(std::span<const uint8_t> psdu, Header header,
                                      Scrambler scrambler, int previous_phase) {
  const int bit_count = header.get_bits_per_symbol();
  std::vector<Complex> chips(extent(header.get_payload_symbol_count(), kCckChips));
  for (int index = 0, symbol = previous_phase; index < header.get_payload_symbol_count(); ++index) {
    symbol = encode_cck_symbol(static_cast<int>(scramble_symbol(scrambler, psdu, index, bit_count)),
                               bit_count, index, symbol);
    for (int chip = 0; chip < kCckChips; ++chip)
      chips[index * kCckChips + chip] = get_symbol(get_cck_chip_phase(symbol, chip));
  }
  return chips;
}

}  // namespace

std::vector<int16_t> encode_phases(const PreambleFormat& preamble, uint64_t header,
                                   std::span<const uint8_t> psdu, int rate_mbps) {
  const int plcp_count = preamble.get_plcp_symbol_count();
  std::vector<int16_t> phases(plcp_count + 8 * psdu.size() / rate_mbps);
  Scrambler scrambler = encode_plcp(preamble, {header}, phases.data());
  for (int m = plcp_count; m < std::ssize(phases); ++m) {
    const unsigned bits = scramble_symbol(scrambler, psdu, m - plcp_count, rate_mbps);
    phases[m] = static_cast<int16_t>((phases[m - 1] + encode_phase_change(bits, rate_mbps)) & 3);
  }
  return phases;
}

FrameSymbols encode_frame(std::span<const uint8_t> psdu, float rate_mbps,
                          const PreambleFormat& preamble) {
  const Header header =
      Header::make(static_cast<int>(10 * rate_mbps), static_cast<int>(psdu.size()));
  FrameSymbols symbols;
  std::vector<int16_t> phases(preamble.get_plcp_symbol_count());
  if (header.is_cck()) {
    const Scrambler scrambler = encode_plcp(preamble, header, phases.data());
    symbols.cck_chips = encode_cck_chips(psdu, header, scrambler, phases.back());
  } else {
    phases = encode_phases(preamble, header.bits, psdu, header.get_bits_per_symbol());
  }
  symbols.barker_symbols.resize(phases.size());
  std::ranges::transform(phases, symbols.barker_symbols.begin(), get_symbol);
  return symbols;
}

std::vector<Complex> modulate(std::span<const Complex> symbols, int lead_samples) {
  static const Pulse pulse = make_symbol_pulse();
  std::vector<Complex> waveform(lead_samples + symbols.size() * kOversampledSymbolSamples +
                                kPulseTailSamples);
  for (int first = lead_samples - kPulseTailSamples; const Complex symbol : symbols) {
    for (int n = std::max(-first, 0); n < std::ssize(pulse); ++n)
      waveform[first + n] += symbol * pulse[n];
    first += kOversampledSymbolSamples;
  }
  return waveform;
}

std::vector<Complex> modulate(const FrameSymbols& symbols, int lead_samples) {
  std::vector<Complex> waveform = modulate(symbols.barker_symbols, lead_samples);
  if (symbols.cck_chips.empty()) return waveform;
  static const ChipPulses pulses = make_chip_pulses();
  const int payload_start = static_cast<int>(waveform.size()) - kPulseTailSamples;
  waveform.resize(lead_samples + symbols.count_samples() * ofdm::kOversampling + kPulseTailSamples);
  for (int i = 0; i < std::ssize(symbols.cck_chips); ++i) {
    const int chip = i % kBarkerChips;
    int n =
        payload_start + i / kBarkerChips * kOversampledSymbolSamples + get_chip_pulse_start(chip);
    for (const float value : pulses[chip]) waveform[n++] += symbols.cck_chips[i] * value;
  }
  return waveform;
}

}  // namespace rfprint::dsss
