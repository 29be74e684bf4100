#include "dsp/features/frame_sample_store.hpp"

#include "dsp/features/dsss_tables.hpp"
#include "dsp/receiver/sample_stream.hpp"

namespace rfprint {

void FrameSampleStore::add_frames(std::span<DetectedFrame> frames, const SampleStream& stream,
                                  const uint8_t* known_bytes) {
  if (frames.empty()) return;
  if (used_batch_count_ == batches_.size()) batches_.emplace_back();
  Batch& batch = batches_[used_batch_count_++];
  enqueue_cuts(frames, stream, batch);
  enqueue_payloads(frames, stream, known_bytes, batch);
}

void FrameSampleStore::enqueue_cuts(std::span<DetectedFrame> frames, const SampleStream& stream,
                                    Batch& batch) {
  const InputView input = stream.get_input_view();
  const MirroredBuffer<CutFrame>& descriptors = cut_frames_.reserve(*backend_, frames.size());
  int total_count = 0;
  for (CutFrame* descriptor = descriptors.get_host_data(); DetectedFrame & detected : frames) {
    Frame& frame = detected.frame;
    const int64_t first = input.to_input_index(detected.exact_start - Cut::kSamplesBefore);
    const auto count = static_cast<uint16_t>(
        input.to_input_index(Cut::kSamplesBefore + Cut::get_samples_after(frame.phy)));
    *descriptor++ = {static_cast<int>(first - input.samples.first), total_count, count,
                     static_cast<uint16_t>(detected.row), detected.removed_dc};
    total_count += count + 1;
    frame.cut.rate_hz = stream.get_input_rate_hz();
    frame.cut.preamble_at =
        static_cast<float>(detected.exact_start * input.rate_ratio - static_cast<double>(first));
    frame.resident = {
        .backend = backend_, .sample_count = count, .dsss_variant = detected.payload.dsss_variant};
  }
  Complex* cuts = batch.cuts.reserve(*backend_, total_count).data();
  for (size_t i = 0; i < frames.size(); ++i)
    frames[i].frame.resident.samples = cuts + descriptors.get_host_data()[i].destination;
  descriptors.upload(0, frames.size());
  backend_->run(
      GatherCuts{static_cast<int>(frames.size()), descriptors.get_device_data(), input, cuts});
}

void FrameSampleStore::enqueue_payloads(std::span<DetectedFrame> frames, const SampleStream& stream,
                                        const uint8_t* known_bytes, Batch& batch) {
  const SampleRows rows = stream.get_rows();
  const MirroredBuffer<PayloadFrame>& descriptors =
      payload_frames_.reserve(*backend_, frames.size());
  PayloadStatistics* statistics = batch.statistics.reserve(*backend_, frames.size()).data();
  int count = 0;
  // Appends the descriptors of one family's frames, and returns the total so far.
  const auto describe_payloads = [&](Family family) {
    for (DetectedFrame& detected : frames) {
      PayloadFrame payload = detected.payload.frame;
      if (get_family(detected.frame.phy) != family || payload.symbol_count == 0 ||
          !std::isfinite(payload.gain))
        continue;
      payload.first_sample =
          static_cast<int>(detected.payload.position - stream.get_first_position()) +
          detected.row * rows.row_stride;
      payload.dc = detected.tracked_dc;
      // Without idle samples, the error of the DC offset is bounded by a transmitter's LO leakage.
      payload.dc_variance = std::min(detected.dc_variance, 1e-3F / (payload.gain * payload.gain));
      detected.frame.resident.payload = statistics + count;
      descriptors.get_host_data()[count++] = payload;
    }
    return count;
  };
  const int ofdm_count = describe_payloads(Family::kOfdm);
  const int dsss_count = describe_payloads(Family::kDsss) - ofdm_count;
  descriptors.upload(0, count);
  if (ofdm_count > 0) {
    if (ofdm_tables_.size() == 0)
      ofdm_tables_ = {*backend_, std::span(&get_ofdm_payload_tables(), 1)};
    backend_->run(AccumulateOfdmPayload{ofdm_count, descriptors.get_device_data(), rows.samples,
                                        known_bytes, ofdm_tables_.data(), statistics});
  }
  if (dsss_count > 0) {
    if (dsss_tables_.size() == 0)
      dsss_tables_ = {*backend_, std::span(&get_dsss_payload_tables(), 1)};
    backend_->run(AccumulateDsssPayload{dsss_count, descriptors.get_device_data() + ofdm_count,
                                        rows.samples, known_bytes, dsss_tables_.data(),
                                        statistics + ofdm_count});
  }
}

}  // namespace rfprint
