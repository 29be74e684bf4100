#include "dsp/features/known_payload.hpp"

#include <algorithm>
#include <complex>
#include <memory>
#include <numbers>

#include "dsp/features/preamble_model.hpp"
#include "dsp/wifi/ofdm.hpp"

namespace rfprint {
namespace {

using OfdmPayload = AccumulateOfdmPayload;

constexpr int get_tile_row(int subcarrier) { return subcarrier + ofdm::kFftSize / 2; }

const ofdm::Rate& get_indexed_rate(int rate_index) {
  return rate_index < OfdmPayload::kFirstHtRate
             ? ofdm::get_legacy_rates()[rate_index]
             : ofdm::get_ht_rates()[rate_index - OfdmPayload::kFirstHtRate];
}

/// `amplitude` gives a symbol the power of a legacy symbol.
void fill_rate_table(const ofdm::Rate& rate, std::span<const int> data_subcarriers, float amplitude,
                     OfdmPayload::Rate& table) {
  const int axis_bits = rate.get_axis_bits();
  for (int bit = 0; bit < axis_bits; ++bit)
    table.steps[bit] =
        amplitude * rate.get_unit_amplitude() * static_cast<float>(1 << (axis_bits - 1 - bit));
  table.data_bits_per_symbol = rate.data_bits_per_symbol;
  for (auto position = rate.code_positions.begin(); const int subcarrier : data_subcarriers) {
    OfdmPayload::Tone& tone = table.tones[get_tile_row(subcarrier)];
    for (int i = 0; i < rate.bits_per_subcarrier; ++i, ++position) {
      const int axis = i / axis_bits;
      const int data_bit = *position / 2;
      tone.words[axis][i % axis_bits] = 2 * (data_bit / OfdmPayload::kCodeWordBits) + *position % 2;
      tone.shifts[axis][i % axis_bits] = 31 - data_bit % OfdmPayload::kCodeWordBits;
      tone.gains[axis] = 1;
    }
  }
}

template <class Tones>
void fill_format_tables(OfdmPayload::Tables& tables) {
  constexpr bool kIsHt = std::is_same_v<Tones, ofdm::HtTones>;
  constexpr int kFormat = kIsHt ? 1 : 0;
  const float amplitude = std::sqrt(static_cast<float>(ofdm::kSubcarrierCount) / Tones::kCount);
  for (int i = 0; i < OfdmPayload::kFirstHtRate; ++i) {
    const int index = kFormat * OfdmPayload::kFirstHtRate + i;
    fill_rate_table(get_indexed_rate(index),
                    std::span(Tones::kSubcarriers).first(Tones::kDataCount), amplitude,
                    tables.rates[index]);
  }
  const ofdm::Spectrum& training = kIsHt ? ofdm::get_ht_ltf() : ofdm::get_l_ltf();
  for (const int subcarrier : Tones::kSubcarriers)
    tables.training[kFormat][get_tile_row(subcarrier)] =
        amplitude * training[ofdm::get_fft_bin(subcarrier)].re;
  for (int pilot = 0; pilot < 4; ++pilot) {
    float* values = tables.pilots[kFormat][pilot];
    values[0] =
        tables.training[kFormat][get_tile_row(Tones::kSubcarriers[Tones::kDataCount + pilot])];
    for (int symbol = 1; symbol < OfdmPayload::kMaxSymbols; ++symbol)
      values[symbol] = amplitude * (kIsHt ? ofdm::get_ht_pilot_value(symbol - 1, pilot)
                                          : ofdm::get_pilot_value(symbol - 1, pilot));
  }
}

std::unique_ptr<OfdmPayload::Tables> make_ofdm_payload_tables() {
  auto tables = std::make_unique<OfdmPayload::Tables>();
  fill_format_tables<ofdm::LegacyTones>(*tables);
  fill_format_tables<ofdm::HtTones>(*tables);
  for (int i = 0; Complex & twiddle : tables->twiddles) {
    const std::complex<double> value = std::polar(1.0, -std::numbers::pi * i++ / ofdm::kFftSize);
    twiddle = {static_cast<float>(value.real()), static_cast<float>(value.imag())};
  }
  return tables;
}

}  // namespace

KnownPayload describe_ofdm_payload(const OfdmPayloadDescription& description) {
  // FFT windows start this many samples early, inside the guard interval of the first path.
  constexpr int kFftBackOffSamples = 3;
  constexpr int kHtHeaderSymbols = 5;  // L-SIG, HT-SIG, HT-STF and HT-LTF.
  const bool is_ht = description.rate_index >= OfdmPayload::kFirstHtRate;
  // A last symbol with pad bits is excluded, because those are not decoded.
  const int data_symbol_count =
      std::min((ofdm::kServiceBits + 8 * description.psdu_length + ofdm::kTailBits) /
                   get_indexed_rate(description.rate_index).data_bits_per_symbol,
               OfdmPayload::kMaxSymbols - 2);
  const int symbol_count = data_symbol_count + (is_ht ? 1 : 2);
  if (symbol_count < 3) return {};
  const int training_end =
      ofdm::kPreambleSamples + (is_ht ? kHtHeaderSymbols * ofdm::kSymbolSamples : 0);
  KnownPayload payload{description.first_path + training_end - ofdm::kFftSize - kFftBackOffSamples};
  PayloadFrame& frame = payload.frame;
  frame.first_byte = description.byte_offset;
  frame.signal_bits = description.signal_bits;
  frame.rate_index = description.rate_index;
  frame.symbol_count = static_cast<int16_t>(symbol_count);
  frame.symbol_pitch = static_cast<int16_t>(ofdm::kFftSize + description.prefix_length);
  frame.delay = static_cast<float>(description.start_offset + kFftBackOffSamples);
  frame.cfo = description.cfo;
  frame.gain = 1 / std::sqrt(description.power);
  return payload;
}

KnownPayload describe_dsss_payload(const DsssPayloadDescription& description) {
  using DsssPayload = AccumulateDsssPayload;
  constexpr int kBlockSymbols = DsssPayload::kBlockSymbols;
  // With fewer blocks, the channel estimate would be worse than that of the preamble's window.
  constexpr int kMinBlockCount = 4;
  const int plcp_count = description.preamble.get_plcp_symbol_count();
  const int payload_count =
      DsssPayloadDescription::kFirstSymbol + description.symbol_count - plcp_count;
  const bool has_cck = description.is_cck && payload_count > 0;
  // The first kSyncSymbols symbols are excluded, because that window contains them. A CCK frame
  // with the short preamble needs some of them to have enough Barker symbols for the channel.
  const int window_block_count =
      has_cck ? std::max(kMinBlockCount - (plcp_count - kSyncSymbols) / kBlockSymbols, 0) : 0;
  const int first_symbol = kSyncSymbols - window_block_count * kBlockSymbols;
  const int end_microseconds =
      plcp_count + (has_cck ? payload_count * dsss::kCckChips / dsss::kBarkerChips : payload_count);
  const int block_count =
      std::min((end_microseconds - 1 - first_symbol) / kBlockSymbols, DsssPayload::kMaxBlocks);
  const bool is_short = description.preamble.delimiter == dsss::kShortPreamble.delimiter;
  KnownPayload payload{.dsss_variant = static_cast<int>(description.preamble.scrambler_state) +
                                       (is_short ? 128 : 0)};
  // The CFO's slope and the leakage's scatter also need that many blocks after the window.
  if (block_count - window_block_count < kMinBlockCount) return payload;
  const int64_t start = std::llround(description.start);
  payload.position = start + int64_t{first_symbol} * DsssPayload::kSymbolSamples;
  PayloadFrame& frame = payload.frame;
  frame.first_byte =
      description.byte_offset + 2 * (first_symbol - 1 - DsssPayloadDescription::kFirstSymbol);
  frame.symbol_count = static_cast<int16_t>(block_count * kBlockSymbols);
  frame.symbol_pitch = DsssPayload::kSymbolSamples;
  frame.delay = static_cast<float>(description.start - static_cast<double>(start));
  frame.cfo = description.cfo;
  frame.gain = 1 / std::sqrt(description.power);
  if (has_cck) {
    frame.cck = {static_cast<uint8_t>(plcp_count - first_symbol),
                 static_cast<uint8_t>(window_block_count),
                 static_cast<int16_t>(description.clock_offset / CckLayout::kClockOffsetUnit)};
  }
  return payload;
}

const AccumulateOfdmPayload::Tables& get_ofdm_payload_tables() {
  static const std::unique_ptr<OfdmPayload::Tables> tables = make_ofdm_payload_tables();
  return *tables;
}

}  // namespace rfprint
