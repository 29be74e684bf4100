// The cases of the 802.11b receiver's operations.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <numbers>
#include <numeric>

#include "dsp/resampler.hpp"
#include "dsp/wifi/dsss.hpp"
#include "dsp/wifi/mac.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"
#include "kernels/ops/dsss/decode.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {
namespace {

constexpr int kDsssSegmentLength = BarkerProfileRing::kSegmentLength;

/// Returns the float64 BarkerProfile of the segment at `samples`.
RealVector compute_barker_profile(const ComplexDouble* samples) {
  std::array<double, 20> taps{};
  for (int oversampled_index = 0; oversampled_index < 220; ++oversampled_index)
    taps[oversampled_index / 11] += "+-++-+++---"[oversampled_index / 20] == '+' ? 10 : -12;
  RealVector powers(20);
  for (int n = 0; n < 20 * ScoreBarker::kSymbolCount; ++n) {
    powers[n % 20] +=
        std::norm(std::inner_product(taps.begin(), taps.end(), samples + n, ComplexDouble()));
  }
  const double total = std::reduce(powers.begin(), powers.end());
  for (double& power : powers) power /= total;
  return powers;
}

/// One frame in a row of its own, with a CFO, a clock offset, a strong echo, noise and a DC offset.
struct DsssTestFrame {
  static constexpr int kFirstValid = 4096;
  static constexpr double kClockOffset = 80e-6;
  static constexpr double kNoisePower = 0.05;

  DsssTestFrame(Random& random, float rate_mbps, int byte_count, int row)
      : preamble(dsss::get_standard_preamble(rate_mbps > 1 && row % 2 == 0)),
        header(dsss::Header::make(static_cast<int>(10 * rate_mbps), byte_count)),
        psdu(byte_count - 4),
        start(kFirstValid + 700.25 + 93 * row),
        cfo((row % 3 - 0.8) * 4e-3) {
    for (uint8_t& byte : psdu) byte = random.next_index(256);
    append_fcs(psdu);
    symbols = dsss::encode_frame(psdu, rate_mbps, preamble);
    waveform = dsss::modulate(symbols, 0);
  }

  /// Adds the frame and the DC offset to `samples`.
  void add_signal(std::span<ComplexDouble> samples) const {
    constexpr int kEchoDelay = 3;
    constexpr double kStep = ofdm::kOversampling / (1 + kClockOffset);
    std::vector<Complex> direct(samples.size());
    Resampler::get_cached(ofdm::kOversampling * ofdm::kSampleRateHz, ofdm::kSampleRateHz)
        .resample(waveform, 0, {-start * kStep, kStep}, 0, direct);
    for (size_t n = kFirstValid; n < samples.size(); ++n) {
      const Complex received = direct[n] * 0.8F + direct[n - kEchoDelay] * Complex{0, 0.6F};
      samples[n] += ComplexDouble(received.re, received.im) *
                        std::polar(1.0, 2 * std::numbers::pi * cfo * static_cast<double>(n)) +
                    ComplexDouble(1.5, -0.5);
    }
  }

  void verify(OpTestContext& context, const FinishDsssFrames& op, const DsssResult& result) const {
    const DsssFrame& frame = result.frame;
    context.expect_true(
        frame.header.bits == header.bits && frame.scrambler_state == preamble.scrambler_state,
        "the header and the scrambler's state are the transmitted ones");
    context.expect_true(std::abs(frame.get_start() + double{frame.timing} - start) < 0.7,
                        "the start is within 0.7 samples");
    context.expect_true(std::abs(frame.cfo - cfo) * ofdm::kSampleRateHz < 500,
                        "the CFO is within 500 Hz");
    context.expect_true(std::abs(frame.noise / kNoisePower - 1) < 0.25,
                        "the noise power is within 25%");
    const bool is_decoded = result.status == DsssStatus::kDecoded && result.has_valid_fcs;
    context.expect_true(is_decoded, "the FCS is valid");
    if (!is_decoded) return;
    const auto* bytes = reinterpret_cast<const uint8_t*>(op.psdu_words) + result.byte_offset;
    context.expect_true(context.download(bytes, psdu.size()) == psdu,
                        "the PSDU is the transmitted one");
    const auto* first = reinterpret_cast<const int16_t*>(op.bit_ring.bytes + result.phase_offset);
    const std::vector<int16_t> stored = context.download(first, result.phase_count);
    const size_t barker_count = symbols.barker_symbols.size() - op.first_stored_phase;
    bool is_equal =
        stored.size() == std::min<size_t>(barker_count + symbols.cck_chips.size() / dsss::kCckChips,
                                          op.max_stored_phases);
    for (size_t m = 0; is_equal && m < stored.size(); ++m) {
      if (m < barker_count)
        is_equal = dsss::get_symbol(stored[m]) == symbols.barker_symbols[op.first_stored_phase + m];
      for (int chip = 0; is_equal && m >= barker_count && chip < dsss::kCckChips; ++chip) {
        is_equal = dsss::get_symbol(dsss::get_cck_chip_phase(stored[m], chip)) ==
                   symbols.cck_chips[(m - barker_count) * dsss::kCckChips + chip];
      }
    }
    context.expect_true(is_equal, "the stored symbols are the transmitted ones");
  }

  dsss::PreambleFormat preamble;
  dsss::Header header;
  std::vector<uint8_t> psdu;
  double start;
  double cfo;
  dsss::FrameSymbols symbols;
  std::vector<Complex> waveform;
};

SampleRows upload_dsss_rows(OpTestContext& context, std::span<const DsssTestFrame> frames) {
  size_t length = 0;
  for (const DsssTestFrame& frame : frames)
    length = std::max(length, static_cast<size_t>(frame.start) + frame.waveform.size() / 4);
  length = round_up<size_t>(length + SearchDsssFrames::kReadLength, kDsssSegmentLength);
  RealVector parts =
      context.draw_normal(2 * frames.size() * length, std::sqrt(DsssTestFrame::kNoisePower / 2));
  for (size_t row = 0; row < frames.size(); ++row)
    frames[row].add_signal({reinterpret_cast<ComplexDouble*>(parts.data()) + row * length, length});
  return {.samples = context.upload_complex(parts),
          .row_count = static_cast<int>(frames.size()),
          .row_stride = static_cast<int>(length),
          .first_valid = DsssTestFrame::kFirstValid,
          .end = static_cast<int>(length),
          .input_end = INT_MAX};
}

}  // namespace

OpTestCase make_barker_score_case(int segment_count) {
  return {
      fmt::format("score_barker_{}", segment_count), [=](OpTestContext& context) {
        constexpr int kRowCount = 2;
        const int length = segment_count * kDsssSegmentLength;
        const auto capacity = static_cast<int>(std::bit_ceil<unsigned>(segment_count));
        const RealVector x = context.draw_normal(extent(2, kRowCount, length));
        // Segment -1 is in the ring's last slot.
        const ScoreBarker op{{context.upload_complex(x), kRowCount, length, 0, length, INT_MAX},
                             {context.allocate_output<BarkerProfile>(extent(kRowCount, capacity)),
                              capacity, 0, kDsssSegmentLength},
                             -1,
                             segment_count};
        context.ops = {op};
        context.verify = [=, &context] {
          const auto* samples = reinterpret_cast<const ComplexDouble*>(x.data());
          for (int row = 0; row < kRowCount; ++row) {
            for (int i = 0; i < segment_count; ++i, samples += kDsssSegmentLength) {
              context.expect_near(
                  "profile", op.ring.profiles + (row * capacity + (i + capacity - 1) % capacity),
                  compute_barker_profile(samples), kFloat32Tolerance);
            }
          }
        };
      }};
}

OpTestCase make_dsss_frames_case(float rate_mbps, int byte_count, int frame_count) {
  const auto build = [=](OpTestContext& context) {
    std::vector<DsssTestFrame> frames;
    frames.reserve(frame_count);
    for (int row = 0; row < frame_count; ++row)
      frames.emplace_back(context.get_random(), rate_mbps, byte_count, row);
    const SampleRows rows = upload_dsss_rows(context, frames);
    const int segment_count =
        (rows.end - rows.first_valid - SearchDsssFrames::kReadLength) / kDsssSegmentLength;
    const int profile_count = SearchDsssFrames::kHistorySegments + segment_count + 1;
    const auto capacity = static_cast<int>(std::bit_ceil<unsigned>(profile_count));
    const BarkerProfileRing ring{
        context.allocate_output<BarkerProfile>(extent(frame_count, capacity)), capacity, 5,
        rows.first_valid};
    const int max_frame_count = 2 * frame_count;  // Two segments can report each frame.
    const int tile_capacity = max_frame_count * DsssBatch::kMaxFrameTiles;
    DsssCounters* counters = context.upload(std::vector<DsssCounters>(2));
    const DsssBatch batch{.rows = rows,
                          .submitted_count = 0,
                          .max_frame_count = max_frame_count,
                          .tile_capacity = tile_capacity,
                          .counters = counters,
                          .frames = context.allocate_output<DsssFrame>(max_frame_count),
                          .plans = context.allocate_output<DsssPayloadPlan>(max_frame_count),
                          .tile_frames = context.allocate_output<int>(tile_capacity),
                          .equalizers = context.allocate_output<dsss::CckEqualizer>(tile_capacity),
                          .scrambled_bytes = context.allocate_output<uint8_t>(
                              extent(tile_capacity, DsssBatch::kTileBytes))};
    const unsigned ring_bytes = std::bit_ceil<unsigned>(max_frame_count * BitRing::kMaxRecordBytes);
    const FinishDsssFrames finish{
        .batch = batch,
        .cfar_threshold = 10,
        .fcs_tables = context.upload(std::vector{make_fcs_tables()}),
        .bit_ring = {context.allocate_output<uint8_t>(ring_bytes + BitRing::kMaxRecordBytes),
                     context.upload(std::vector{0U}), ring_bytes},
        .first_stored_phase = 55,
        .max_stored_phases = 600,
        .results = context.allocate_output<DsssResult>(max_frame_count),
        .psdu_words =
            context.allocate_output<uint32_t>(extent(tile_capacity, DsssBatch::kTileBytes / 4)),
        .result_count = context.allocate_output<int>(1),
        .next_counters = counters + 1};
    context.ops = {
        ScoreBarker{rows, ring, -SearchDsssFrames::kHistorySegments, profile_count},
        SearchDsssFrames{rows, ring, segment_count, segment_count + 1, batch.frames,
                         &counters->found_count, context.allocate_output<int>(frame_count)},
        PlanDsssPayloads{batch, nullptr}, DemodulateDsssTiles{batch}, finish};
    context.reset_state = [=, &context] {
      context.get_backend().fill_zero(counters, sizeof(DsssCounters));
    };
    context.verify = [=, &context] {
      std::vector<bool> is_found(frame_count);
      for (const DsssResult& result :
           context.download(finish.results, context.download(finish.result_count, 1)[0])) {
        is_found[result.frame.row] = true;
        frames[result.frame.row].verify(context, finish, result);
      }
      context.expect_true(std::ranges::count(is_found, false) == 0, "every frame is found");
    };
  };
  return {fmt::format("dsss_frames_{}mbps_{}x{}", rate_mbps, frame_count, byte_count), build};
}

}  // namespace rfprint::selftest
