#pragma once

#include "dsp/receiver/phy_receiver.hpp"
#include "kernels/buffer.hpp"
#include "kernels/ops/ofdm/receiver.hpp"

namespace rfprint {

/// Owns the buffers of the OFDM receiver's operations, and runs them. A pass detects the preambles
/// in a range of blocks, and decodes their frames and those of preambles from earlier passes.
class OfdmDecoder {
 public:
  /// The searched blocks and the resubmitted preambles of a pass must lie within `max_pass_samples`
  /// samples, which is at least the longest frame.
  OfdmDecoder(const PhyReceiverContext& context, int max_pass_samples);

  /// Adds the preamble of a pending record to the next pass. Its indices must refer to the rows of
  /// that pass.
  void resubmit_preamble(const ofdm::Preamble& preamble);

  /// Returns the operations of a pass over blocks [`first_block`, `end_block`) of `rows`. They must
  /// run in order, and finish before any other method is called.
  std::array<Op, 5> plan_pass(const SampleRows& rows, int first_block, int end_block);

  /// Returns the last pass's records: first those of the resubmitted preambles in order, and then
  /// the new ones in any order.
  std::span<const ofdm::FrameRecord> get_records() const;
  /// Returns the bytes of one of those records, whose status is kDecoded.
  std::span<const uint8_t> get_psdu(const ofdm::FrameRecord& record) const;

 private:
  PhyReceiverContext context_;
  int max_candidate_count_;
  int tile_capacity_;
  Buffer<ofdm::ReceiverTables> tables_;
  Buffer<ofdm::WorkCounts> counts_;  // Passes alternate between two, and each clears the other.
  Buffer<PreambleCandidate> candidates_;
  Buffer<ofdm::PayloadJob> jobs_;
  Buffer<int> tile_jobs_;
  Buffer<int8_t> soft_bits_;
  Buffer<uint8_t> data_bits_;
  Buffer<uint8_t> descrambled_;
  // In pinned host memory, which the operations access directly.
  Buffer<ofdm::Preamble> resubmitted_;
  Buffer<ofdm::FrameRecord> records_;
  Buffer<uint8_t> psdu_bytes_;
  Buffer<ofdm::WorkCounts> final_counts_;

  int counts_index_ = 0;
  int next_resubmitted_count_ = 0;
  int resubmitted_count_ = 0;  // Of the last pass.
};

}  // namespace rfprint
