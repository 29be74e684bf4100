#include "dsp/wifi/ofdm_receiver_tables.hpp"

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

#include "dsp/wifi/ofdm_modulator.hpp"
#include "kernels/ops/symbol_tile.hpp"

namespace rfprint::ofdm {
namespace {

std::complex<double> make_exact_phasor(double turns) {
  return std::polar(1.0, 2 * std::numbers::pi * turns);
}

Complex round_to_complex(std::complex<double> value) {
  return {static_cast<float>(value.real()), static_cast<float>(value.imag())};
}

/// `first_tone` is the tone of the rate's lowest data subcarrier.
void fill_rate_table(const Rate& rate, int first_tone, RateTable& table) {
  table.data_bits_per_symbol = rate.data_bits_per_symbol;
  table.bits_per_subcarrier = rate.bits_per_subcarrier;
  table.axis_bits = rate.get_axis_bits();
  table.inverse_unit = 1 / rate.get_unit_amplitude();
  for (auto& offsets : table.soft_offsets) std::ranges::fill(offsets, kSoftZeroOffset);
  for (int i = 0; const int position : rate.code_positions) {
    table.soft_offsets[position / 2][position % 2] =
        static_cast<uint16_t>(i % rate.bits_per_subcarrier * kSoftPlaneBytes +
                              (first_tone + i / rate.bits_per_subcarrier) * kTileSymbols);
    ++i;
  }
}

void fill_rate_tables(ReceiverTables& tables) {
  std::ranges::fill(tables.rate_indices, -1);
  for (int i = 0; i < ReceiverTables::kFirstHtRate; ++i) {
    fill_rate_table(get_legacy_rates()[i], kOuterToneCount, tables.rates[i]);
    fill_rate_table(get_ht_rates()[i], 0, tables.rates[ReceiverTables::kFirstHtRate + i]);
    tables.rate_indices[get_legacy_rates()[i].signal_code] = i;
  }
}

void fill_waveform_tables(ReceiverTables& tables) {
  constexpr double kTaperLength = ReceiverTables::kTaperLength;
  for (int i = 0; Complex & twiddle : tables.twiddles)
    twiddle = round_to_complex(make_exact_phasor(-(i++) / 128.0));
  for (int i = 0; float& weight : tables.taper)
    weight = static_cast<float>((1 - make_exact_phasor(i++ / kTaperLength).real()) / kTaperLength);
  const std::vector<Complex> preamble = decimate_to_base_rate(modulate({}));
  for (int n = 0; n < kFftSize; ++n)
    tables.long_symbol[n] = conj(preamble[kFieldSamples + kFftSize + n]);
  tables.transition = conj(preamble[kFieldSamples]) - tables.long_symbol[0];
  for (int tone = 0; tone < kToneCount; ++tone) {
    const int subcarrier = HtTones::kSubcarriers[tone];
    tables.subcarriers[tone] = static_cast<float>(subcarrier);
    tables.training[tone] = get_ht_ltf()[get_fft_bin(subcarrier)].re;
    tables.fft_rows[tone] = get_output_row(get_fft_bin(subcarrier));
  }
}

void fill_code_tables(ReceiverTables& tables) {
  for (unsigned i = 0; i < kButterflyCount; ++i) {
    tables.branch_signs[0][i] = std::popcount(2 * i & kGeneratorA) % 2 == 1 ? 1 : -1;
    tables.branch_signs[1][i] = std::popcount(2 * i & kGeneratorB) % 2 == 1 ? 1 : -1;
  }
  // The period is odd, so every phase of the sequence starts one of the words.
  Scrambler scrambler(1);
  for (uint32_t& word : tables.scrambler_words) {
    for (int bit = 0; bit < 32; ++bit) word |= uint32_t{scrambler.next_bit()} << bit;
  }
  for (int i = 0; i < Scrambler::kPeriod; ++i) {
    tables.scrambler_indices[tables.scrambler_words[i] >> (32 - kServiceBits) & 127] =
        static_cast<uint8_t>((i + 1) % Scrambler::kPeriod);
  }
}

}  // namespace

const ReceiverTables& get_receiver_tables() {
  static const ReceiverTables shared_tables = [] {
    ReceiverTables tables{};
    fill_rate_tables(tables);
    fill_waveform_tables(tables);
    fill_code_tables(tables);
    return tables;
  }();
  return shared_tables;
}

}  // namespace rfprint::ofdm
