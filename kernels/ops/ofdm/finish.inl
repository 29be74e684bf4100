// The body of FinishOfdmFrames.
#pragma once

#include "kernels/ops/ofdm/header.inl"
#include "kernels/ops/ofdm/mpdu.hpp"

namespace rfprint {
namespace ofdm {

struct FinishScratch {
  FcsScratch fcs;
  int ring_offset;
};

/// Descrambles the PSDU in `data_bits`, a whole word at a time.
template <class Team>
RF_HD_INLINE void descramble_psdu(Team team, const ReceiverTables& tables, const uint8_t* data_bits,
                                  int length, uint8_t* psdu) {
  // SERVICE begins with zeros, so its first 7 scrambled bits are the scrambler's state.
  const int state = data_bits[0] & 127;
  const int first_index = tables.scrambler_indices[state];
  const uint32_t mask = state == 0 ? 0 : ~0U;
  const uint8_t* scrambled = data_bits + kServiceBits / 8;
  const uint32_t* sequence = tables.scrambler_words;
  team.parallel_for(ceil_div(length, 4), [=](int i) {
    store_aligned_word(psdu, i,
                       load_aligned_word(scrambled, i) ^
                           (sequence[(first_index + i) % Scrambler::kPeriod] & mask));
  });
}

}  // namespace ofdm

template <class Team>
RF_HD_INLINE void FinishOfdmFrames::apply(int index, Team team, Local& local) const {
  if (index == work.counts->job_count) {
    team.run_once([&] {
      *final_counts = *work.counts;
      *next_counts = {};
    });
    return;
  }
  const ofdm::PayloadJob& job = work.jobs[index];
  const ofdm::DataField data = job.header.data;
  const uint8_t* data_bits = work.get_data_bits(job);
  const int psdu_offset = job.first_tile * ofdm::Workspace::kTileBytes;
  uint8_t* psdu = descrambled + psdu_offset;
  ofdm::descramble_psdu(team, *work.tables, data_bits, data.length, psdu);
  const ofdm::ByteRange mpdu =
      ofdm::find_valid_mpdu(team, psdu, data.length, data.is_aggregate, *fcs_tables, local.fcs);
  ofdm::PayloadResult result{psdu_offset, mpdu.length > 0 ? mpdu.length : data.length, -1, false};
  team.parallel_for(ceil_div(result.psdu_length, 4),
                    [source = psdu + mpdu.offset, destination = psdu_bytes + psdu_offset](int i) {
                      store_aligned_word(destination, i, load_aligned_word(source, i));
                    });
  if (mpdu.length > 0) {
    static_assert(kMaxRingSymbols * ofdm::RateTable::kMaxDataBitsPerSymbol / 8 + 8 <=
                  BitRing::kMaxRecordBytes);
    const int byte_count =
        min_value(ceil_div(ofdm::count_data_bits(data.length), 8),
                  kMaxRingSymbols / 8 * work.tables->rates[data.rate_index].data_bits_per_symbol);
    team.parallel_for(
        1, [&](int /*lane*/) { local.ring_offset = bit_ring.reserve_record(byte_count); });
    result.ring_offset = local.ring_offset;
    team.parallel_for(byte_count, [data_bits, record = bit_ring.bytes + result.ring_offset](int i) {
      record[i] = data_bits[i];
    });
  } else {
    result.is_collided = ofdm::detect_collision(team, rows, job.preamble, job.header);
  }
  team.run_once([&] { records[job.record_index].payload = result; });
}

}  // namespace rfprint
