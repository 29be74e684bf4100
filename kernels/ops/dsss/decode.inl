// The bodies of the operations in decode.hpp.
#pragma once

#include "kernels/ops/barker.inl"
#include "kernels/ops/dsss/cck_detector.inl"
#include "kernels/ops/dsss/decode.hpp"
#include "kernels/ops/frame_measurements.inl"

namespace rfprint {
namespace dsss {

RF_HD_INLINE float clamp_clock_offset(float clock_offset) {
  return fminf(fmaxf(clock_offset, -DsssFrame::kMaxClockOffset), DsssFrame::kMaxClockOffset);
}

/// Returns the delay in samples from their nominal times of the Barker symbols that end with
/// payload symbol `end_symbol` - 1. It must be within half a symbol of what `clock_offset`
/// predicts.
template <class Team>
RF_HD_INLINE int probe_barker_delay(Team team, const Complex* payload, int end_symbol,
                                    float clock_offset, BarkerTileScratch& scratch) {
  const int first = (end_symbol - BarkerTileScratch::kProbeSymbols) * kSymbolSamples;
  const int min_delay =
      static_cast<int>(rintf(clock_offset * static_cast<float>(first))) - kSymbolSamples / 2;
  fold_barker_power(team, payload + (first + min_delay), scratch.fold);
  return min_delay +
         team.argmax(kSymbolSamples, [&](int phase) { return scratch.fold.get_power(phase); })
             .index;
}

/// Each tile finds its own timing, so this only has to prevent a slip by a whole symbol. The probes
/// are at doubling distances, from the first at which kMaxClockOffset approaches half a symbol.
template <class Team>
RF_HD_INLINE float estimate_barker_clock_offset(Team team, const Complex* payload, int symbol_count,
                                                BarkerTileScratch& scratch) {
  float clock_offset = 0;
  for (int symbol = 3072; symbol < symbol_count; symbol *= 2) {
    const int delay = probe_barker_delay(team, payload, symbol, clock_offset, scratch);
    clock_offset =
        clamp_clock_offset(static_cast<float>(delay) / static_cast<float>(symbol * kSymbolSamples));
  }
  return clock_offset;
}

/// Each probe is four times as far from the training chips as the previous one, whose estimate
/// keeps its timing error to a small fraction of a chip.
template <class Team>
RF_HD_INLINE float estimate_cck_clock_offset(const CckFrontEnd<Team>& front_end, int symbol_count) {
  const int block_count = ceil_div(symbol_count, CckScratch::kBlockSymbols);
  float clock_offset = 0;
  for (int distance = 3; 3 * block_count > 2 * distance; distance *= 4) {
    const CckDetector<Team> detector(front_end, min_value(distance - 1, block_count - 2));
    const float elapsed = detector.get_elapsed_samples();
    clock_offset = clamp_clock_offset(
        clock_offset + detector.measure_timing_error(clock_offset * elapsed) / elapsed);
  }
  return clock_offset;
}

/// Writes the scrambled bytes of payload symbols [`first`, `first` + `count`) at their offsets in
/// `bytes`.
template <class Team>
RF_HD_INLINE void demodulate_barker_tile(Team team, const Complex* payload, const DsssFrame& frame,
                                         int first, int count, float clock_offset,
                                         BarkerTileScratch& scratch, uint8_t* bytes) {
  constexpr int kProbeSymbols = BarkerTileScratch::kProbeSymbols;
  const int probe_end = first + min_value((count + kProbeSymbols) / 2, count);
  const Complex* samples =
      payload + probe_barker_delay(team, payload, probe_end, clock_offset, scratch);
  scratch.rake.train(team, samples + (probe_end - kProbeSymbols) * kSymbolSamples, kProbeSymbols);
  scratch.rake.despread(team, samples + (first - 1) * kSymbolSamples, count + 1, scratch.symbols);
  const Complex rotation = make_phasor(frame.cfo * kSymbolSamples);
  const int bit_count = frame.header.get_bits_per_symbol();
  team.parallel_for(count, [&](int m) {
    scratch.changes[m] = detect_phase_change(load(scratch.symbols[m + 1]), load(scratch.symbols[m]),
                                             rotation, bit_count);
  });
  uint8_t* tile_bytes = bytes + first * bit_count / 8;
  team.parallel_for(count * bit_count / 8, [&](int i) {
    tile_bytes[i] = bit_count == 1 ? pack_phase_changes(scratch.changes + 8 * i, 8, 1)
                                   : pack_phase_changes(scratch.changes + 4 * i, 4, 2);
  });
}

template <class Team>
RF_HD_INLINE void copy_equalizer(Team team, const CckEqualizer& source, CckEqualizer& destination) {
  team.parallel_for(sizeof(CckEqualizer) / sizeof(float), [&](int i) {
    reinterpret_cast<float*>(&destination)[i] = reinterpret_cast<const float*>(&source)[i];
  });
}

/// Descrambles `length` bytes into `local.psdu_words` and `output`, with zeros up to a whole word.
template <class Team>
RF_HD_INLINE void descramble_payload(Team team, const uint8_t* scrambled, int length,
                                     uint8_t previous_byte, FinishDsssFrames::Local& local,
                                     uint32_t* output) {
  team.parallel_for(ceil_div(length, 4), [&](int word) {
    uint64_t bits = word == 0 ? previous_byte : scrambled[4 * word - 1];
    const int byte_count = min_value(length - 4 * word, 4);
    for (int i = 0; i < byte_count; ++i) bits |= uint64_t{scrambled[4 * word + i]} << 8 * (i + 1);
    output[word] = local.psdu_words[word] =
        static_cast<uint32_t>(Scrambler::descramble(bits >> 1)) & ~0U >> 8 * (4 - byte_count);
  });
}

/// Writes the first `count` symbols of a payload: phases at 1 and 2 Mb/s, and otherwise CCK
/// symbols, whose lowest two bits are a phase. `previous_phase` is that of the header's last
/// symbol.
template <class Team>
RF_HD_INLINE void encode_payload_symbols(Team team, const uint8_t* scrambled, int count,
                                         int bit_count, int previous_phase,
                                         FinishDsssFrames::Local& local, int16_t* symbols) {
  constexpr int kChunkSymbols = FinishDsssFrames::Local::kChunkSymbols;
  const int chunk_count = ceil_div(count, kChunkSymbols);
  team.parallel_for(chunk_count, [&](int chunk) {
    int symbol = 0;
    for (int m = chunk * kChunkSymbols; m < min_value((chunk + 1) * kChunkSymbols, count); ++m) {
      const int bits = scrambled[m * bit_count >> 3] >> (m * bit_count & 7);
      symbol = bit_count > 2 ? encode_cck_symbol(bits, bit_count, m, symbol)
                             : (symbol + encode_phase_change(bits, bit_count)) & 3;
      symbols[m] = static_cast<int16_t>(symbol);
    }
    local.chunk_changes[chunk] = symbol;
  });
  int first_phase = previous_phase;
  for (int chunk = 0; chunk < chunk_count; first_phase += local.chunk_changes[chunk++]) {
    int16_t* chunk_symbols = symbols + chunk * kChunkSymbols;
    team.parallel_for(min_value(count - chunk * kChunkSymbols, kChunkSymbols), [&](int m) {
      chunk_symbols[m] =
          static_cast<int16_t>((chunk_symbols[m] & ~3) | ((chunk_symbols[m] + first_phase) & 3));
    });
  }
}

/// Stores the known phases of `result.frame`, and sets `phase_offset` and `phase_count`.
template <class Team>
RF_HD_INLINE void store_known_phases(Team team, const FinishDsssFrames& op,
                                     const uint8_t* scrambled, FinishDsssFrames::Local& local,
                                     DsssResult& result) {
  const DsssFrame& frame = result.frame;
  const PreambleFormat preamble = frame.get_preamble();
  const int plcp_count = preamble.get_plcp_symbol_count();
  const int header_count = plcp_count - op.first_stored_phase;
  const int payload_count =
      result.has_valid_fcs
          ? min_value(frame.header.get_payload_symbol_count(), op.max_stored_phases - header_count)
          : 0;
  result.phase_count = header_count + payload_count;
  team.parallel_for(1, [&](int /*lane*/) {
    encode_plcp(preamble, frame.header, local.phases);
    local.phase_offset = op.bit_ring.reserve_record(2 * result.phase_count);
  });
  result.phase_offset = local.phase_offset;
  auto* phases = reinterpret_cast<int16_t*>(op.bit_ring.bytes + result.phase_offset);
  team.parallel_for(header_count,
                    [&](int m) { phases[m] = local.phases[op.first_stored_phase + m]; });
  encode_payload_symbols(team, scrambled, payload_count, frame.header.get_bits_per_symbol(),
                         local.phases[plcp_count - 1], local, phases + header_count);
}

}  // namespace dsss

template <class Team>
RF_HD_INLINE void PlanDsssPayloads::apply(int index, Team team, Local& local) const {
  const bool is_submitted = index < batch.submitted_count;
  const DsssFrame frame = (is_submitted ? submitted_frames : batch.frames)[index];
  const int symbol_count = frame.header.get_payload_symbol_count();
  const bool is_complete = frame.get_required_end() <= batch.rows.end;
  const int tile_count =
      is_complete ? ceil_div(symbol_count, DsssBatch::get_tile_symbols(frame.header)) : 0;
  team.parallel_for(1, [&](int /*lane*/) {
    if (is_submitted) batch.frames[index] = frame;
    local.first_tile = tile_count == 0 ? 0 : fetch_add(&batch.counters->tile_count, tile_count);
  });
  DsssPayloadPlan plan{DsssStatus::kDecoded, local.first_tile, 0};
  const int free_count = batch.tile_capacity - plan.first_tile;
  if (!is_complete || tile_count > free_count) {
    plan.status = !is_complete && batch.rows.has_input_ended() ? DsssStatus::kTruncated
                                                               : DsssStatus::kPending;
  }
  const bool is_decoded = plan.status == DsssStatus::kDecoded;
  team.parallel_for(min_value(tile_count, free_count), [&](int i) {
    batch.tile_frames[plan.first_tile + i] = is_decoded ? index : -1;
  });

  const Complex* samples = batch.rows.get_row(frame.row);
  if (is_decoded && tile_count > 0 && frame.header.is_cck()) {
    const dsss::PreambleFormat preamble = frame.get_preamble();
    team.parallel_for(
        1, [&](int /*lane*/) { dsss::encode_plcp(preamble, frame.header, local.phases); });
    const dsss::CckFrontEnd<Team> front_end{samples, frame, team, local.cck};
    front_end.train(local.phases + preamble.get_plcp_symbol_count());
    dsss::copy_equalizer(team, local.cck.equalizer, batch.equalizers[plan.first_tile]);
    plan.clock_offset = dsss::estimate_cck_clock_offset(front_end, symbol_count);
  } else if (is_decoded) {
    plan.clock_offset = dsss::estimate_barker_clock_offset(
        team, samples + frame.get_payload_start(), symbol_count, local.barker);
  }
  team.run_once([&] { batch.plans[index] = plan; });
}

template <class Team>
RF_HD_INLINE void DemodulateDsssTiles::apply(int tile, Team team, Local& local) const {
  const int index = batch.tile_frames[tile];
  if (index < 0) return;
  const DsssFrame frame = batch.frames[index];
  const DsssPayloadPlan plan = batch.plans[index];
  const int tile_symbols = DsssBatch::get_tile_symbols(frame.header);
  const int first = (tile - plan.first_tile) * tile_symbols;
  const int count = min_value(frame.header.get_payload_symbol_count() - first, tile_symbols);
  const Complex* samples = batch.rows.get_row(frame.row);
  uint8_t* bytes = batch.scrambled_bytes + extent(plan.first_tile, DsssBatch::kTileBytes);
  if (!frame.header.is_cck()) {
    dsss::demodulate_barker_tile(team, samples + frame.get_payload_start(), frame, first, count,
                                 plan.clock_offset, local.barker, bytes);
    return;
  }
  constexpr int kBlockSymbols = dsss::CckScratch::kBlockSymbols;
  dsss::copy_equalizer(team, batch.equalizers[plan.first_tile], local.cck.equalizer);
  const dsss::CckFrontEnd<Team> front_end{samples, frame, team, local.cck};
  for (int block = first / kBlockSymbols; block * kBlockSymbols < first + count; ++block)
    dsss::CckDetector<Team>(front_end, block).decode_block(plan.clock_offset, bytes);
}

template <class Team>
RF_HD_INLINE void FinishDsssFrames::apply(int index, Team team, Local& local) const {
  // has_power_rise() compares with this many samples before its range.
  constexpr int kReferenceSamples = 320;
  if (index == batch.get_frame_count()) {
    team.run_once([&] {
      *result_count = index;
      *next_counters = {};
    });
    return;
  }
  const DsssPayloadPlan plan = batch.plans[index];
  DsssResult result{};
  result.frame = batch.frames[index];
  result.status = plan.status;
  result.clock_offset = plan.clock_offset;
  const DsssFrame& frame = result.frame;
  if (plan.status != DsssStatus::kPending) {
    result.byte_offset = plan.first_tile * DsssBatch::kTileBytes;
    const uint8_t* scrambled = batch.scrambled_bytes + result.byte_offset;
    const int length = plan.status == DsssStatus::kDecoded ? frame.header.get_byte_count() : 0;
    dsss::descramble_payload(team, scrambled, length, frame.last_header_byte, local,
                             psdu_words + result.byte_offset / 4);
    result.has_valid_fcs = has_valid_fcs(team, reinterpret_cast<const uint8_t*>(local.psdu_words),
                                         length, *fcs_tables, local.fcs);
    result.has_collision =
        length > 0 && !result.has_valid_fcs &&
        has_power_rise(team, batch.rows.get_row(frame.row),
                       max_value(frame.get_start(), batch.rows.first_valid) + kReferenceSamples,
                       frame.get_end());
    result.measurements = measure_frame(
        team, batch.rows,
        {frame.row, frame.get_start(), frame.header_start, frame.dc, frame.power, cfar_threshold},
        local.measurements);
    dsss::store_known_phases(team, *this, scrambled, local, result);
  }
  team.run_once([&] { results[index] = result; });
}

}  // namespace rfprint
