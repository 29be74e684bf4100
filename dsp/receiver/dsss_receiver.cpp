// Detection and decoding of 802.11b frames in all rows of a sample stream.

#include <algorithm>
#include <bit>
#include <tuple>

#include "dsp/receiver/phy_receiver.hpp"
#include "dsp/wifi/dsss.hpp"
#include "dsp/wifi/mac.hpp"
#include "dsp/wifi/ofdm.hpp"
#include "kernels/ops/dsss/decode.hpp"

namespace rfprint {
namespace {

constexpr int kDsssSegmentSamples = BarkerProfileRing::kSegmentLength;
/// The segments that are scored before the first of them can be searched.
constexpr int kDsssLookAheadSegments = ceil_div(SearchDsssFrames::kReadLength, kDsssSegmentSamples);
static_assert(SearchDsssFrames::kLookback + FrameMeasurements::kLookback <=
                  SampleStream::kLeadingZeros &&
              SearchDsssFrames::kHistorySegments * kDsssSegmentSamples <=
                  SampleStream::kLeadingZeros &&
              SearchDsssFrames::kReadLength <= SampleStream::kTrailingZeros);

/// A frame whose indices count from the stream position `origin`.
struct LocatedDsssFrame {
  DsssFrame frame;
  int64_t origin;

  int64_t get_header_position() const { return origin + frame.header_start; }

  /// Returns the frame with indices that count from `new_origin`.
  DsssFrame rebase_frame(int64_t new_origin) const {
    DsssFrame rebased = frame;
    for (int* index : {&rebased.segment_start, &rebased.order_start, &rebased.header_start})
      *index += static_cast<int>(origin - new_origin);
    return rebased;
  }
};

class DsssReceiver final : public PhyReceiver {
 public:
  explicit DsssReceiver(const PhyReceiverContext& context);

  void enqueue_search() override;
  bool collect_frames(std::vector<DetectedFrame>& frames) override;
  void reset() override;
  int64_t get_horizon() const override;

 private:
  struct DecodedFrame {
    int64_t header_position;
    DetectedFrame detected;
  };
  struct RowState {
    int64_t last_header_position = INT64_MIN / 2;
    int64_t valid_frame_end = INT64_MIN;  ///< The end of the last frame with a valid FCS.
  };

  /// Returns the number of segments from position 0 of which `read_length` samples have arrived.
  int64_t count_readable_segments(int read_length) const;
  bool is_ready(const LocatedDsssFrame& pending) const;
  /// Moves the pending frames that are ready to `submitted_frames_`.
  void submit_pending_frames();
  DetectedFrame make_frame(const DsssResult& result) const;
  void release_frames(std::vector<DetectedFrame>& frames);

  PhyReceiverContext context_;
  const SampleStream* stream_;
  int row_count_;
  int max_segment_count_;  // For each row, in one pass.
  int ring_capacity_;
  int max_submitted_count_;
  int tile_capacity_;

  Buffer<BarkerProfile> profiles_;
  Buffer<DsssCounters> counters_;  // Two sets, which the passes use alternately.
  Buffer<DsssFrame> frames_;
  Buffer<DsssPayloadPlan> plans_;
  Buffer<int> tile_frames_;
  Buffer<dsss::CckEqualizer> equalizers_;
  Buffer<uint8_t> scrambled_bytes_;
  // The operations access these in pinned host memory.
  Buffer<DsssFrame> submitted_frames_;
  Buffer<DsssResult> results_;
  Buffer<uint32_t> psdu_words_;
  Buffer<int> result_count_;
  Buffer<int> horizons_;

  int64_t scored_end_ = 0;    // The first segment without a profile.
  int64_t searched_end_ = 0;  // The first segment that has not been searched.
  int64_t search_horizon_ = 0;
  int counter_set_ = 0;
  int submitted_count_ = 0;
  bool is_pass_enqueued_ = false;
  std::vector<RowState> rows_;
  std::vector<LocatedDsssFrame> pending_frames_;
  std::vector<DecodedFrame> decoded_frames_;  // Those behind a pending frame of their row.
};

DsssReceiver::DsssReceiver(const PhyReceiverContext& context)
    : context_(context),
      stream_(context.stream),
      row_count_(stream_->get_row_count()),
      max_segment_count_(stream_->get_max_advance() / kDsssSegmentSamples + 1),
      ring_capacity_(static_cast<int>(std::bit_ceil<unsigned>(
          max_segment_count_ + kDsssLookAheadSegments + SearchDsssFrames::kHistorySegments))),
      max_submitted_count_(8 * row_count_),
      // A frame lasts more than 6 segments, and a tile more than 10.
      tile_capacity_(row_count_ * (max_segment_count_ / 5 + DsssBatch::kMaxFrameTiles)),
      rows_(row_count_) {
  Backend& backend = *context.backend;
  const size_t frame_capacity = extent(row_count_, max_segment_count_) + max_submitted_count_;
  profiles_ = {backend, extent(row_count_, ring_capacity_)};
  counters_ = {backend, 2};
  counters_.fill_zero();
  frames_ = {backend, frame_capacity};
  plans_ = {backend, frame_capacity};
  tile_frames_ = {backend, extent(tile_capacity_)};
  equalizers_ = {backend, extent(tile_capacity_)};
  scrambled_bytes_ = {backend, extent(tile_capacity_, DsssBatch::kTileBytes)};
  submitted_frames_ = {backend, extent(max_submitted_count_), MemoryKind::kPinnedHost};
  results_ = {backend, frame_capacity, MemoryKind::kPinnedHost};
  psdu_words_ = {backend, scrambled_bytes_.size() / sizeof(uint32_t), MemoryKind::kPinnedHost};
  result_count_ = {backend, 1, MemoryKind::kPinnedHost};
  horizons_ = {backend, extent(row_count_), MemoryKind::kPinnedHost};
  DsssReceiver::reset();
}

void DsssReceiver::reset() {
  scored_end_ = -SearchDsssFrames::kHistorySegments;
  searched_end_ = 0;
  search_horizon_ = -SearchDsssFrames::kLookback;
  std::ranges::fill(rows_, RowState{});
  pending_frames_.clear();
  decoded_frames_.clear();
}

int64_t DsssReceiver::get_horizon() const {
  int64_t horizon = search_horizon_;
  for (const LocatedDsssFrame& pending : pending_frames_)
    horizon = std::min(horizon, pending.origin + pending.frame.order_start);
  for (const DecodedFrame& decoded : decoded_frames_)
    horizon = std::min(horizon, decoded.detected.order_position);
  return horizon;
}

int64_t DsssReceiver::count_readable_segments(int read_length) const {
  const int64_t last_start = stream_->get_end_position() - read_length;
  return last_start < 0 ? 0 : last_start / kDsssSegmentSamples + 1;
}

bool DsssReceiver::is_ready(const LocatedDsssFrame& pending) const {
  return stream_->get_input_end() ||
         pending.origin + pending.frame.get_required_end() <= stream_->get_end_position();
}

void DsssReceiver::submit_pending_frames() {
  submitted_count_ = 0;
  std::erase_if(pending_frames_, [&](const LocatedDsssFrame& pending) {
    if (submitted_count_ == max_submitted_count_ || !is_ready(pending)) return false;
    submitted_frames_.data()[submitted_count_++] =
        pending.rebase_frame(stream_->get_first_position());
    return true;
  });
}

void DsssReceiver::enqueue_search() {
  submit_pending_frames();
  const int64_t search_end = std::min(count_readable_segments(SearchDsssFrames::kReadLength),
                                      searched_end_ + max_segment_count_);
  const int64_t score_end = std::min(count_readable_segments(ScoreBarker::kReadLength),
                                     search_end + kDsssLookAheadSegments);
  const auto segment_count = static_cast<int>(search_end - searched_end_);
  is_pass_enqueued_ =
      score_end > std::max<int64_t>(scored_end_, 0) || segment_count > 0 || submitted_count_ > 0;
  if (!is_pass_enqueued_) return;

  Backend& backend = *context_.backend;
  const SampleRows rows = stream_->get_rows();
  const BarkerProfileRing ring{
      profiles_.data(), ring_capacity_, static_cast<int>(searched_end_ % ring_capacity_),
      static_cast<int>(searched_end_ * kDsssSegmentSamples - stream_->get_first_position())};
  const DsssBatch batch{.rows = rows,
                        .submitted_count = submitted_count_,
                        .max_frame_count = submitted_count_ + row_count_ * segment_count,
                        .tile_capacity = tile_capacity_,
                        .counters = counters_.data() + counter_set_,
                        .frames = frames_.data(),
                        .plans = plans_.data(),
                        .tile_frames = tile_frames_.data(),
                        .equalizers = equalizers_.data(),
                        .scrambled_bytes = scrambled_bytes_.data()};
  counter_set_ ^= 1;
  backend.run(ScoreBarker{rows, ring, static_cast<int>(scored_end_ - searched_end_),
                          static_cast<int>(score_end - scored_end_)});
  backend.run(SearchDsssFrames{
      rows, ring, segment_count, static_cast<int>(score_end - searched_end_),
      frames_.data() + submitted_count_, &batch.counters->found_count, horizons_.data()});
  backend.run(PlanDsssPayloads{batch, submitted_frames_.data()});
  backend.run(DemodulateDsssTiles{batch});
  backend.run(FinishDsssFrames{.batch = batch,
                               .cfar_threshold = context_.cfar_threshold,
                               .fcs_tables = context_.fcs_tables,
                               .bit_ring = context_.bit_ring,
                               .first_stored_phase = DsssPayloadDescription::kFirstSymbol,
                               .max_stored_phases = BitRing::kMaxRecordBytes / sizeof(int16_t),
                               .results = results_.data(),
                               .psdu_words = psdu_words_.data(),
                               .result_count = result_count_.data(),
                               .next_counters = counters_.data() + counter_set_});
  scored_end_ = score_end;
  searched_end_ = search_end;
}

bool DsssReceiver::collect_frames(std::vector<DetectedFrame>& frames) {
  if (!is_pass_enqueued_) return false;
  const int64_t origin = stream_->get_first_position();
  search_horizon_ = origin + std::ranges::min(std::span(horizons_.data(), row_count_));
  const std::span results(results_.data(), *result_count_.data());
  std::ranges::sort(results.subspan(submitted_count_), {},
                    [](const DsssResult& result) { return result.frame.segment_start; });
  for (int index = 0; const DsssResult& result : results) {
    const LocatedDsssFrame located{result.frame, origin};
    if (index++ >= submitted_count_) {
      // Two neighboring segments can report the same frame.
      int64_t& last_position = rows_[result.frame.row].last_header_position;
      if (located.get_header_position() < last_position + dsss::kSymbolSamples) continue;
      last_position = located.get_header_position();
    }
    if (result.status == DsssStatus::kPending) {
      pending_frames_.push_back(located);
    } else {
      decoded_frames_.push_back({located.get_header_position(), make_frame(result)});
    }
  }
  release_frames(frames);
  return searched_end_ < count_readable_segments(SearchDsssFrames::kReadLength) ||
         std::ranges::any_of(
             pending_frames_, [&](const LocatedDsssFrame& pending) { return is_ready(pending); });
}

/// A header inside a frame with a valid FCS is part of that frame's payload, and is discarded. If
/// the FCS failed, the header may belong to a stronger frame that caused the failure.
void DsssReceiver::release_frames(std::vector<DetectedFrame>& frames) {
  std::vector<DecodedFrame*> order(decoded_frames_.size());
  std::ranges::transform(decoded_frames_, order.begin(), [](auto& decoded) { return &decoded; });
  std::ranges::sort(order, {}, &DecodedFrame::header_position);
  const auto is_releasable = [&](const DecodedFrame& decoded) {
    return std::ranges::none_of(pending_frames_, [&](const LocatedDsssFrame& pending) {
      return pending.frame.row == decoded.detected.row &&
             pending.get_header_position() < decoded.header_position;
    });
  };
  for (DecodedFrame* decoded : order) {
    DetectedFrame& detected = decoded->detected;
    int64_t& valid_frame_end = rows_[detected.row].valid_frame_end;
    if (!is_releasable(*decoded) || decoded->header_position < valid_frame_end) continue;
    if (detected.frame.fcs_ok) valid_frame_end = detected.end;
    frames.push_back(std::move(detected));
  }
  std::erase_if(decoded_frames_, is_releasable);
}

DetectedFrame DsssReceiver::make_frame(const DsssResult& result) const {
  const DsssFrame& source = result.frame;
  const int64_t origin = stream_->get_first_position();
  DetectedFrame detected(*stream_, source.row,
                         static_cast<double>(origin + source.get_start()) + source.timing,
                         result.measurements);
  detected.end = origin + source.get_end();
  detected.order_position = origin + source.order_start;
  detected.match = source.match;
  detected.power = source.power;
  detected.has_header_crc = true;
  detected.payload = describe_dsss_payload({.start = detected.exact_start,
                                            .preamble = source.get_preamble(),
                                            .is_cck = source.header.is_cck(),
                                            .cfo = source.cfo,
                                            .power = source.power,
                                            .clock_offset = result.clock_offset,
                                            .byte_offset = result.phase_offset,
                                            .symbol_count = result.phase_count});
  Frame& frame = detected.frame;
  frame.phy = Phy::kDsss;
  frame.short_preamble = source.has_short_preamble;
  frame.rate_mbps = static_cast<float>(source.header.get_signal()) / 10;
  frame.length = source.header.get_byte_count();
  frame.seconds = (source.get_end() - source.get_start()) / ofdm::kSampleRateHz;
  if (result.status == DsssStatus::kDecoded) {
    const uint8_t* psdu = reinterpret_cast<const uint8_t*>(psdu_words_.data()) + result.byte_offset;
    frame.psdu.assign(psdu, psdu + frame.length);
  }
  frame.fcs_ok = result.has_valid_fcs;
  if (frame.fcs_ok) frame.mac = get_transmitter_address(frame.psdu);
  frame.collided = result.has_collision;
  frame.cfo_hz = source.cfo * static_cast<float>(ofdm::kSampleRateHz);
  frame.set_snr(source.power, source.noise);
  return detected;
}

}  // namespace

PhyDescriptor make_dsss_descriptor() {
  constexpr int kMaxFrameSymbols = dsss::kMaxPlcpSymbols + 8 * (dsss::kMaxPsduBytes + 1);
  // The horizon can precede a frame's start, and the decoder reads past its end.
  constexpr int kMarginSamples = SearchDsssFrames::kLookback + 256;
  return {.min_rate_hz = dsss::kChipRateHz,
          .max_carrier_hz = dsss::kMaxCarrierHz,
          .max_frame_samples = kMaxFrameSymbols * dsss::kSymbolSamples + kMarginSamples,
          .history_samples = SearchDsssFrames::kLookback + FrameMeasurements::kLookback -
                             SearchDsssFrames::kOnsetSegments * kDsssSegmentSamples,
          .make_receiver = make_phy_receiver<DsssReceiver>};
}

}  // namespace rfprint
