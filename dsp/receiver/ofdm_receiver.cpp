// The host's part of the receiver of frames with a legacy OFDM preamble. It keeps the preambles
// whose frames are incomplete, and decides which of the decoded frames are reported.

#include <algorithm>
#include <deque>

#include "dsp/receiver/ofdm_decoder.hpp"
#include "dsp/wifi/mac.hpp"
#include "dsp/wifi/ofdm.hpp"

namespace rfprint {
namespace {

/// The search starts this many samples before position 0, to detect a frame whose start is missing.
constexpr int kSearchLeadSamples = 4 * kStfPeriod;
constexpr int kSuppressionRadius = DecodeOfdmHeaders::kSuppressionRadius;
static_assert(DecodeOfdmHeaders::kHeaderDelay >= Cut::kSamplesAfter &&
              DecodeOfdmHeaders::kHeaderDelay <= SampleStream::kTrailingZeros);

int get_max_ofdm_frame_samples() {
  return ofdm::LegacySignal{ofdm::get_legacy_rates().data(), ofdm::kMaxPsduBytes}
      .get_frame_samples();
}

class OfdmReceiver final : public PhyReceiver {
 public:
  explicit OfdmReceiver(const PhyReceiverContext& context)
      : backend_(context.backend),
        stream_(context.stream),
        decoder_(context, stream_->get_max_advance() + get_max_ofdm_frame_samples() +
                              DecodeOfdmHeaders::kHeaderDelay),
        rows_(stream_->get_row_count()) {}

  void enqueue_search() override;
  bool collect_frames(std::vector<DetectedFrame>& frames) override;
  void reset() override;
  int64_t get_horizon() const override;

 private:
  using Status = ofdm::FrameRecord::Status;

  /// A detected preamble whose frame has not yet been accepted or rejected.
  struct Detection {
    ofdm::FrameRecord record;
    int64_t origin;  ///< The stream position of index 0 in `record`.
    std::vector<uint8_t> psdu;

    int64_t get_start() const { return origin + record.preamble.start; }
    bool has_valid_fcs() const {
      return record.status == Status::kDecoded && record.payload.ring_offset >= 0;
    }
  };

  struct RowState {
    std::deque<Detection> detections;  ///< In order of their blocks.
    // The start and the end of the last accepted frame.
    int64_t last_start = -SampleStream::kLeadingZeros;
    int64_t holdoff_end = -SampleStream::kLeadingZeros;
  };

  bool is_due(const Detection& detection) const;
  void resubmit_due_preambles();
  Detection make_detection(const ofdm::FrameRecord& record) const;
  void read_records();
  static bool accept_first_detection(RowState& row);
  void append_frame(Detection& detection, int64_t end, std::vector<DetectedFrame>& frames) const;

  Backend* backend_;
  const SampleStream* stream_;
  OfdmDecoder decoder_;
  std::vector<RowState> rows_;
  int64_t search_position_ = -kSearchLeadSamples;  // The start of the first unsearched block.
  bool has_enqueued_pass_ = false;
  std::vector<Detection*> resubmitted_;  // Those of the enqueued pass.
  std::vector<const ofdm::FrameRecord*> new_records_;
};

void OfdmReceiver::reset() {
  search_position_ = -kSearchLeadSamples;
  std::ranges::fill(rows_, RowState{});
}

int64_t OfdmReceiver::get_horizon() const {
  int64_t horizon = search_position_ - ofdm::Preamble::kMaxEarlyOffset;
  for (const RowState& row : rows_) {
    for (const Detection& detection : row.detections)
      horizon = std::min(horizon, detection.get_start());
  }
  return horizon;
}

bool OfdmReceiver::is_due(const Detection& detection) const {
  return detection.record.status == Status::kPending &&
         (detection.origin + detection.record.required_end <= stream_->get_end_position() ||
          stream_->get_input_end());
}

void OfdmReceiver::resubmit_due_preambles() {
  resubmitted_.clear();
  for (RowState& row : rows_) {
    for (Detection& detection : row.detections) {
      if (!is_due(detection)) continue;
      const auto shift = static_cast<int>(detection.origin - stream_->get_first_position());
      ofdm::Preamble preamble = detection.record.preamble;
      preamble.block += shift / kStfPeriod;
      preamble.start += shift;
      preamble.first_path += shift;
      decoder_.resubmit_preamble(preamble);
      resubmitted_.push_back(&detection);
    }
  }
}

void OfdmReceiver::enqueue_search() {
  resubmit_due_preambles();
  const int64_t origin = stream_->get_first_position();
  const auto first_block = static_cast<int>((search_position_ - origin) / kStfPeriod);
  const int end_block =
      std::max(first_block, static_cast<int>((stream_->get_end_position() - origin) / kStfPeriod) -
                                DetectPreambles::kBlocksAfter);
  has_enqueued_pass_ = end_block > first_block || !resubmitted_.empty();
  if (!has_enqueued_pass_) return;
  for (const Op& op : decoder_.plan_pass(stream_->get_rows(), first_block, end_block))
    backend_->run(op);
  search_position_ = origin + int64_t{end_block} * kStfPeriod;
}

OfdmReceiver::Detection OfdmReceiver::make_detection(const ofdm::FrameRecord& record) const {
  const std::span<const uint8_t> psdu =
      record.status == Status::kDecoded ? decoder_.get_psdu(record) : std::span<const uint8_t>();
  return {record, stream_->get_first_position(), {psdu.begin(), psdu.end()}};
}

void OfdmReceiver::read_records() {
  const std::span<const ofdm::FrameRecord> records = decoder_.get_records();
  for (size_t i = 0; i < resubmitted_.size(); ++i) *resubmitted_[i] = make_detection(records[i]);
  new_records_.resize(records.size() - resubmitted_.size());
  std::ranges::transform(records.subspan(resubmitted_.size()), new_records_.begin(),
                         [](const ofdm::FrameRecord& record) { return &record; });
  std::ranges::sort(new_records_, {},
                    [](const ofdm::FrameRecord* record) { return record->preamble.block; });
  for (const ofdm::FrameRecord* record : new_records_)
    rows_[record->preamble.row].detections.push_back(make_detection(*record));
}

bool OfdmReceiver::collect_frames(std::vector<DetectedFrame>& frames) {
  if (!has_enqueued_pass_) return false;
  read_records();
  bool needs_another_pass = false;
  for (RowState& row : rows_) {
    std::deque<Detection>& detections = row.detections;
    for (; !detections.empty() && detections.front().record.status != Status::kPending;
         detections.pop_front()) {
      if (accept_first_detection(row)) append_frame(detections.front(), row.holdoff_end, frames);
    }
    // A frame that is due after a pass did not fit in the decoder's buffers.
    needs_another_pass |=
        std::ranges::any_of(detections, [&](const Detection& other) { return is_due(other); });
  }
  return needs_another_pass;
}

/// The training fields inside HT, VHT and HE frames resemble a preamble. A detection inside another
/// frame is therefore accepted only with a valid FCS or a high L-LTF correlation.
bool OfdmReceiver::accept_first_detection(RowState& row) {
  constexpr float kMinNestedMatch = 0.7F;
  const Detection& detection = row.detections.front();
  const int64_t start = detection.get_start();
  const float match = detection.record.preamble.match;
  if (detection.record.status == Status::kInvalid || start < row.last_start + kSuppressionRadius)
    return false;
  for (const Detection& other : row.detections) {
    if (other.get_start() > start + DecodeOfdmHeaders::kHeaderDelay) break;
    if (std::abs(other.get_start() - start) < kSuppressionRadius &&
        other.record.preamble.match > match)
      return false;
  }
  if (start < row.holdoff_end && match < kMinNestedMatch && !detection.has_valid_fcs())
    return false;
  row.last_start = start;
  // If the FCS failed, the length may be wrong, so it must not suppress the following frames.
  const ofdm::Header& header = detection.record.header;
  const bool is_length_trusted =
      header.format != ofdm::Format::kLegacy || detection.has_valid_fcs();
  row.holdoff_end = start + (is_length_trusted ? header.frame_samples - ofdm::kSymbolSamples : 0);
  return true;
}

void OfdmReceiver::append_frame(Detection& detection, int64_t end,
                                std::vector<DetectedFrame>& frames) const {
  constexpr std::array kPhys{Phy::kOfdm, Phy::kHt, Phy::kVht, Phy::kHe, Phy::kEht};
  const ofdm::FrameRecord& record = detection.record;
  const ofdm::Preamble& preamble = record.preamble;
  const ofdm::Header& header = record.header;
  DetectedFrame& detected = frames.emplace_back(
      *stream_, preamble.row, static_cast<double>(detection.get_start()), record.measurements);
  detected.end = end;
  detected.match = std::min(preamble.match, 1.0F);
  detected.power = preamble.power;
  Frame& frame = detected.frame;
  frame.phy = kPhys[static_cast<size_t>(header.format)];
  frame.rate_mbps = static_cast<float>(ofdm::get_legacy_rates()[header.rate_index].mbps);
  frame.length = header.length;
  frame.bandwidth_mhz = header.bandwidth_mhz;
  frame.stream_count = header.stream_count;
  if (header.ht_mcs >= 0) frame.ht_mcs = header.ht_mcs;
  frame.short_guard_interval = header.prefix_length < ofdm::kPrefixSamples;
  frame.seconds = header.frame_samples / ofdm::kSampleRateHz;
  frame.cfo_hz = preamble.cfo * static_cast<float>(ofdm::kSampleRateHz);
  frame.set_snr(preamble.power, preamble.noise);
  frame.collided = record.payload.is_collided;
  if (record.status != Status::kDecoded) return;

  frame.psdu = std::move(detection.psdu);
  frame.fcs_ok = detection.has_valid_fcs();
  if (frame.fcs_ok) frame.mac = get_transmitter_address(frame.psdu);
  detected.payload = describe_ofdm_payload({.first_path = detection.origin + preamble.first_path,
                                            .start_offset = preamble.start - preamble.first_path,
                                            .rate_index = header.data.rate_index,
                                            .psdu_length = header.data.length,
                                            .prefix_length = header.prefix_length,
                                            .signal_bits = header.signal_bits,
                                            .cfo = preamble.cfo,
                                            .power = preamble.power,
                                            .byte_offset = record.payload.ring_offset});
}

}  // namespace

PhyDescriptor make_ofdm_descriptor() {
  return {.min_rate_hz = ofdm::kSampleRateHz,
          .max_frame_samples = get_max_ofdm_frame_samples(),
          .history_samples = FrameMeasurements::kLookback,
          .make_receiver = make_phy_receiver<OfdmReceiver>};
}

}  // namespace rfprint
