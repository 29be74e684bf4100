#include "dsp/receiver/ofdm_decoder.hpp"

#include <utility>

#include "dsp/wifi/ofdm_receiver_tables.hpp"

namespace rfprint {
namespace {

/// The L-STF score of a preamble at -3 dB SNR, or of a strong one with only 64 L-STF samples. Noise
/// reaches it a few thousand times per second, and then fails the L-LTF tests.
constexpr float kMinStfScore = 0.3F;

/// Frames that do not overlap have at most one tile for every so many samples, which is the length
/// of the shortest frame. Overlapping frames that do not fit remain pending.
constexpr int kMinSamplesPerTile = ofdm::count_frame_samples(1);

}  // namespace

OfdmDecoder::OfdmDecoder(const PhyReceiverContext& context, int max_pass_samples)
    : context_(context),
      max_candidate_count_(context.stream->get_row_count() *
                           DetectPreambles::get_max_peak_count(max_pass_samples / kStfPeriod)),
      tile_capacity_(context.stream->get_row_count() *
                     ceil_div(max_pass_samples, kMinSamplesPerTile)),
      tables_(*context.backend, std::span(&ofdm::get_receiver_tables(), 1)),
      counts_(*context.backend, 2),
      candidates_(*context.backend, max_candidate_count_),
      jobs_(*context.backend, tile_capacity_),
      tile_jobs_(*context.backend, tile_capacity_),
      soft_bits_(*context.backend, extent(tile_capacity_, ofdm::kSoftTileBytes)),
      data_bits_(*context.backend, extent(tile_capacity_, ofdm::Workspace::kTileBytes)),
      descrambled_(*context.backend, data_bits_.size()),
      // Pending and new preambles together are peaks within `max_pass_samples`.
      resubmitted_(*context.backend, max_candidate_count_, MemoryKind::kPinnedHost),
      records_(*context.backend, max_candidate_count_, MemoryKind::kPinnedHost),
      psdu_bytes_(*context.backend, data_bits_.size(), MemoryKind::kPinnedHost),
      final_counts_(*context.backend, 1, MemoryKind::kPinnedHost) {
  counts_.fill_zero();
}

void OfdmDecoder::resubmit_preamble(const ofdm::Preamble& preamble) {
  assert(next_resubmitted_count_ < max_candidate_count_);
  resubmitted_.data()[next_resubmitted_count_++] = preamble;
}

std::array<Op, 5> OfdmDecoder::plan_pass(const SampleRows& rows, int first_block, int end_block) {
  resubmitted_count_ = std::exchange(next_resubmitted_count_, 0);
  const ofdm::Workspace work{.tables = tables_.data(),
                             .counts = counts_.data() + counts_index_,
                             .tile_capacity = tile_capacity_,
                             .jobs = jobs_.data(),
                             .tile_jobs = tile_jobs_.data(),
                             .soft_bits = soft_bits_.data(),
                             .data_bits = data_bits_.data()};
  counts_index_ = 1 - counts_index_;
  return {DetectPreambles{.rows = rows,
                          .first_block = first_block,
                          .end_block = end_block,
                          .threshold = kMinStfScore,
                          .candidates = candidates_.data(),
                          .candidate_count = &work.counts->candidate_count},
          DecodeOfdmHeaders{
              .rows = rows,
              .work = work,
              .cfar_threshold = context_.cfar_threshold,
              .max_candidate_count =
                  rows.row_count * DetectPreambles::get_max_peak_count(end_block - first_block),
              .candidates = candidates_.data(),
              .resubmitted_count = resubmitted_count_,
              .resubmitted = resubmitted_.data(),
              .records = records_.data()},
          DemodulateOfdmSymbols{rows, work}, DecodeConvolutionalCode{work},
          FinishOfdmFrames{.rows = rows,
                           .work = work,
                           .fcs_tables = context_.fcs_tables,
                           .bit_ring = context_.bit_ring,
                           .descrambled = descrambled_.data(),
                           .next_counts = counts_.data() + counts_index_,
                           .records = records_.data(),
                           .psdu_bytes = psdu_bytes_.data(),
                           .final_counts = final_counts_.data()}};
}

std::span<const ofdm::FrameRecord> OfdmDecoder::get_records() const {
  return {records_.data(),
          static_cast<size_t>(resubmitted_count_ + final_counts_.data()->new_record_count)};
}

std::span<const uint8_t> OfdmDecoder::get_psdu(const ofdm::FrameRecord& record) const {
  return {psdu_bytes_.data() + record.payload.psdu_offset,
          static_cast<size_t>(record.payload.psdu_length)};
}

}  // namespace rfprint
