// Cases of the operations in kernels/ops/ofdm/.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "dsp/cfar.hpp"
#include "dsp/receiver/frame.hpp"
#include "dsp/wifi/mac.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"
#include "dsp/wifi/ofdm_receiver_tables.hpp"
#include "kernels/ops/ofdm/receiver.hpp"
#include "tools/selftest/cases.hpp"
#include "tools/selftest/ofdm/test_signal.hpp"

namespace rfprint::selftest {
namespace {

const ofdm::Rate& get_indexed_rate(int rate_index) {
  return rate_index < 8 ? ofdm::get_legacy_rates()[rate_index]
                        : ofdm::get_ht_rates()[rate_index - 8];
}

/// Returns the offset in a job's soft bits of bit `bit` of a data subcarrier.
size_t get_soft_bit_offset(int rate_index, int symbol, int subcarrier_index, int bit) {
  const int tone = subcarrier_index + (rate_index < 8 ? ofdm::kOuterToneCount : 0);
  return extent(symbol / ofdm::kTileSymbols, ofdm::kSoftTileBytes) +
         extent(bit, ofdm::kSoftPlaneBytes) + extent(tone, ofdm::kTileSymbols) +
         symbol % ofdm::kTileSymbols;
}

/// `counts` is followed by a second set of zeros.
ofdm::Workspace allocate_ofdm_workspace(OpTestContext& context, int tile_capacity,
                                        ofdm::WorkCounts counts) {
  return {context.upload(std::vector{ofdm::get_receiver_tables()}),
          context.upload(std::vector{counts, ofdm::WorkCounts{}}),
          tile_capacity,
          context.allocate_output<ofdm::PayloadJob>(tile_capacity),
          context.allocate_output<int>(tile_capacity),
          context.allocate_output<int8_t>(extent(tile_capacity, ofdm::kSoftTileBytes)),
          context.allocate_output<uint8_t>(extent(tile_capacity, ofdm::Workspace::kTileBytes))};
}

/// The estimates in ofdm::Preamble, computed from the true start of the preamble.
struct SynchronizationReference {
  SynchronizationReference(const TestSignal& signal, size_t block, size_t start) {
    for (size_t i = 0; i < 128; ++i)
      dc += signal[start + 24 + i] *
            (1 - make_exact_rotation(static_cast<double>(i) / 128).real()) / 128.0;
    const double coarse_radians = std::arg(signal.compute_contrast(block)) / kStfPeriod;
    ComplexDouble ltf_correlation;
    for (size_t n = start + 184; n < start + 256; ++n)
      ltf_correlation += (signal[n + 64] - dc) * std::conj(signal[n] - dc);
    const double radians_per_sample =
        coarse_radians + std::arg(ltf_correlation * std::polar(1.0, -64 * coarse_radians)) / 64;
    cfo = radians_per_sample / (2 * std::numbers::pi);
    for (size_t n = start + 184; n < start + 256; ++n) {
      noise += std::norm(signal[n + 64] - dc -
                         (signal[n] - dc) * std::polar(1.0, 64 * radians_per_sample)) /
               (2 * 72);
    }
    for (size_t n = start + 160; n < start + 320; ++n) power += std::norm(signal[n] - dc) / 160;
  }

  ComplexDouble dc;
  double cfo = 0;
  double power = 0;
  double noise = 0;
};

/// A frame of make_ofdm_receiver_case(). Each has its own slot of kSlotSamples in one row.
struct TransmittedFrame {
  static constexpr int kSlotSamples = 3072;
  static constexpr unsigned kScramblerState = 0b1011101;

  TransmittedFrame(int index, Random& random)
      : rate_index((7 + 5 * index) % 16),
        start(index * kSlotSamples + 640 - 5 * (index % 6)),
        cfo(0.0225 - 0.0075 * (index % 7)),  // Up to 450 kHz of either sign.
        has_fcs(index % 5 != 3),
        psdu(get_indexed_rate(rate_index).data_bits_per_symbol * (1 + index % 11) / 8 + index % 4) {
    for (uint8_t& byte : psdu) byte = static_cast<uint8_t>(random.next_index(256));
    if (has_fcs) append_fcs(psdu);
    spectra = is_ht() ? ofdm::encode_ht(psdu, rate_index - 8, kScramblerState)
                      : ofdm::encode_frame(psdu, get_indexed_rate(rate_index), kScramblerState);
  }

  bool is_ht() const { return rate_index >= 8; }

  /// Returns the scrambled bytes of SERVICE and the PSDU.
  std::vector<uint8_t> scramble_bytes() const {
    std::vector<uint8_t> bytes(2 + psdu.size());
    std::ranges::copy(psdu, bytes.begin() + 2);
    ofdm::Scrambler scrambler(kScramblerState);
    for (size_t bit = 0; bit < 8 * bytes.size(); ++bit)
      bytes[bit / 8] ^= scrambler.next_bit() << bit % 8;
    return bytes;
  }

  int rate_index;
  int start;  ///< An index into all rows together.
  double cfo;
  bool has_fcs;
  std::vector<uint8_t> psdu;
  std::vector<ofdm::Spectrum> spectra;
};

void verify_preamble(OpTestContext& context, const TestSignal& signal,
                     const TransmittedFrame& frame, const ofdm::Preamble* device_preamble) {
  const ofdm::Preamble actual = context.download(device_preamble, 1)[0];
  const SynchronizationReference expected(
      signal, actual.block + (frame.start - actual.start) / kStfPeriod, frame.start);
  context.expect_true(actual.first_path == actual.start, "the first path is the strongest");
  context.expect_true(actual.match > 0.9F && actual.match < 1.3F, "match is between 0.9 and 1.3");
  context.expect_true(
      std::abs(actual.cfo - frame.cfo) < 1e-4 && std::abs(actual.cfo - expected.cfo) < 1e-7,
      "cfo matches the true value and the reference");
  context.expect_near("dc", &device_preamble->dc, {expected.dc.real(), expected.dc.imag()},
                      kFloat32Tolerance);
  context.expect_near("power", &device_preamble->power, {expected.power}, kFloat32Tolerance);
  context.expect_near("noise", &device_preamble->noise, {expected.noise}, 1e-3);
}

/// Only noise precedes the frame, so all the idle samples count.
void verify_measurements(OpTestContext& context, const TestSignal& signal, int start,
                         const FrameMeasurements* device_measurements) {
  const FrameMeasurements actual = context.download(device_measurements, 1)[0];
  context.expect_true(actual.rise_offset > -8 && actual.rise_offset <= 0,
                      "the power rises at the start");
  const auto compute_mean = [&](int end, int count) {
    ComplexDouble sum;
    for (int n = end - count; n < end; ++n) sum += signal[n];
    return RealVector{sum.real() / count, sum.imag() / count};
  };
  context.expect_near("receiver_dc", &device_measurements->receiver_dc,
                      compute_mean(start - 24, 64), kFloat32Tolerance);
  context.expect_near("idle_dc", &device_measurements->idle_dc, compute_mean(start - 32, 480),
                      kFloat32Tolerance);
  std::array<Complex, 32> hashed{};
  for (int n = start + ofdm::kFieldSamples; Complex & sample : hashed) {
    sample = {static_cast<float>(signal[n].real()), static_cast<float>(signal[n].imag())};
    ++n;
  }
  context.expect_true(actual.digest == compute_sample_digest(hashed), "the digest matches");
}

/// Compares the soft bits with those of the transmitted points.
void verify_soft_bits(OpTestContext& context, const ofdm::Workspace& work,
                      const ofdm::PayloadJob& job, const TransmittedFrame& frame) {
  // Truncation adds up to 1, and the noise on a 64-QAM point has a standard deviation below 0.8.
  constexpr double kTolerance = 4;
  const ofdm::Rate& rate = get_indexed_rate(frame.rate_index);
  const std::vector<int8_t> soft_bits =
      context.download(work.get_soft_bits(job.first_tile),
                       extent(job.header.data.get_tile_count(), ofdm::kSoftTileBytes));
  const std::span symbols = std::span(frame.spectra).subspan(frame.is_ht() ? 5 : 1);
  const int first_tone = frame.is_ht() ? 0 : ofdm::kOuterToneCount;
  const double unit = rate.get_unit_amplitude() * (frame.is_ht() ? std::sqrt(52.0 / 56) : 1);
  double max_error = 0;
  for (int symbol = 0; symbol < std::ssize(symbols); ++symbol) {
    for (int tone = first_tone; tone < ofdm::kDataToneCount - first_tone; ++tone) {
      const Complex point = symbols[symbol][ofdm::get_fft_bin(ofdm::HtTones::kSubcarriers[tone])];
      double distance = 0;
      for (int bit = 0; bit < rate.bits_per_subcarrier; ++bit) {
        const int level = bit % rate.get_axis_bits();
        distance = level == 0 ? (bit == 0 ? point.re : point.im) / unit
                              : (1 << (rate.get_axis_bits() - level)) - std::abs(distance);
        // Every reliability is 1, because the channel is flat.
        const double expected = std::clamp(20 * distance, -127.0, 127.0);
        max_error = std::max(
            max_error,
            std::abs(
                soft_bits[get_soft_bit_offset(frame.rate_index, symbol, tone - first_tone, bit)] -
                expected));
      }
    }
  }
  context.expect_true(
      max_error < kTolerance,
      fmt::format("soft bits at rate {} are within {} of the transmitted ones; the error is {}",
                  frame.rate_index, kTolerance, max_error));
}

void verify_payload(OpTestContext& context, const FinishOfdmFrames& op,
                    const ofdm::FrameRecord& record, const TransmittedFrame& frame) {
  const ofdm::Header& header = record.header;
  context.expect_true(
      record.status == ofdm::FrameRecord::Status::kDecoded &&
          header.format == (frame.is_ht() ? ofdm::Format::kHt : ofdm::Format::kLegacy) &&
          header.data.rate_index == frame.rate_index &&
          header.data.length == std::ssize(frame.psdu) &&
          header.frame_samples ==
              ofdm::count_frame_samples(static_cast<int>(frame.spectra.size()) - 1),
      "the header matches the transmitted one");
  context.expect_true(context.download(op.psdu_bytes + record.payload.psdu_offset,
                                       record.payload.psdu_length) == frame.psdu,
                      "the PSDU matches the transmitted one");
  context.expect_true(
      (record.payload.ring_offset >= 0) == frame.has_fcs && !record.payload.is_collided,
      "the FCS is valid only if it was appended, and there is no collision");
  if (record.payload.ring_offset < 0) return;
  context.expect_true(context.download(op.bit_ring.bytes + record.payload.ring_offset,
                                       2 + frame.psdu.size()) == frame.scramble_bytes(),
                      "the ring holds the scrambled DATA field");
}

/// Adds two passes over `rows` to `context.ops`, each of which clears the other's counts, and
/// returns the last operation.
FinishOfdmFrames add_receiver_passes(OpTestContext& context, const SampleRows& rows,
                                     int tile_capacity) {
  const int end_block = rows.end / kStfPeriod - DetectPreambles::kBlocksAfter;
  const int max_candidate_count = rows.row_count * DetectPreambles::get_max_peak_count(end_block);
  const size_t byte_capacity = extent(tile_capacity, ofdm::Workspace::kTileBytes);
  const auto ring_capacity = static_cast<unsigned>(std::bit_ceil(byte_capacity));
  auto* candidates = context.allocate_output<PreambleCandidate>(max_candidate_count);
  FinishOfdmFrames finish{
      .rows = rows,
      .work = allocate_ofdm_workspace(context, tile_capacity, {}),
      .fcs_tables = context.upload(std::vector{make_fcs_tables()}),
      // The ring wraps around during the second pass.
      .bit_ring = {context.allocate_output<uint8_t>(ring_capacity + BitRing::kMaxRecordBytes),
                   context.upload(std::vector{ring_capacity - 2048}), ring_capacity},
      .descrambled = context.allocate_output<uint8_t>(byte_capacity),
      .next_counts = nullptr,
      .records = context.allocate_output<ofdm::FrameRecord>(max_candidate_count),
      .psdu_bytes = context.allocate_output<uint8_t>(byte_capacity),
      .final_counts = context.allocate_output<ofdm::WorkCounts>(1)};
  ofdm::WorkCounts* const counts = finish.work.counts;
  for (const int pass : {0, 1}) {
    finish.work.counts = counts + pass;
    finish.next_counts = counts + (1 - pass);
    context.ops.insert(
        context.ops.end(),
        {DetectPreambles{rows, 16, end_block, 0.3F, candidates,
                         &finish.work.counts->candidate_count},
         DecodeOfdmHeaders{rows, finish.work, compute_cfar_threshold(1e-6), max_candidate_count,
                           candidates, 0, nullptr, finish.records},
         DemodulateOfdmSymbols{rows, finish.work}, DecodeConvolutionalCode{finish.work}, finish});
  }
  return finish;
}

/// Returns the two code bits, as +1 or -1, for the last seven input bits.
std::array<int, 2> get_code_signs(unsigned history) {
  return {std::popcount(history & ofdm::kGeneratorA) % 2 * 2 - 1,
          std::popcount(history & ofdm::kGeneratorB) % 2 * 2 - 1};
}

/// Returns the packed input bits, from state 0 to state 0, whose code correlates best with `code`.
std::vector<uint8_t> decode_maximum_likelihood(std::span<const int> code) {
  const size_t step_count = code.size() / 2;
  std::vector<std::array<uint8_t, 64>> predecessors(step_count);
  RealVector metrics(64, -HUGE_VAL);
  metrics[0] = 0;
  for (size_t step = 0; step < step_count; ++step) {
    RealVector next_metrics(64, -HUGE_VAL);
    for (unsigned history = 0; history < 128; ++history) {
      const auto [a, b] = get_code_signs(history);
      const double metric = metrics[history / 2] + a * code[2 * step] + b * code[2 * step + 1];
      if (metric <= next_metrics[history % 64]) continue;
      next_metrics[history % 64] = metric;
      predecessors[step][history % 64] = history / 2;
    }
    metrics = next_metrics;
  }
  std::vector<uint8_t> bytes(ceil_div<size_t>(step_count, 8));
  for (size_t step = step_count, state = 0; step-- > 0; state = predecessors[step][state])
    bytes[step / 8] |= state % 2 << step % 8;
  return bytes;
}

/// Encodes random bits, and writes their noisy soft bits to `soft_bits`. Returns the same values in
/// code order, with zeros where they are punctured.
std::vector<int> draw_noisy_code(OpTestContext& context, const ofdm::DataField& data,
                                 int8_t* soft_bits) {
  const ofdm::Rate& rate = get_indexed_rate(data.rate_index);
  const int step_count = ofdm::count_data_bits(data.length);
  std::vector<int> signs(extent(2, data.symbol_count, rate.data_bits_per_symbol));
  unsigned history = 0;
  for (size_t step = 0; 2 * step < signs.size(); ++step) {
    history = 2 * history + (static_cast<int>(step) < step_count - ofdm::kTailBits
                                 ? context.get_random().next_index(2)
                                 : 0);
    std::ranges::copy(get_code_signs(history), &signs[2 * step]);
  }
  // This is close to the most noise that each code rate corrects.
  const double code_rate =
      rate.data_bits_per_symbol / static_cast<double>(rate.code_positions.size());
  const RealVector noise = context.draw_normal(signs.size(), 1.15 - code_rate * 0.8);
  std::vector<int> code(signs.size());
  for (int symbol = 0; symbol < data.symbol_count; ++symbol) {
    for (int i = 0; const int position : rate.code_positions) {
      const size_t index = extent(2, symbol, rate.data_bits_per_symbol) + position;
      code[index] = std::clamp(static_cast<int>(70 * (signs[index] + noise[index])), -127, 127);
      soft_bits[get_soft_bit_offset(data.rate_index, symbol, i / rate.bits_per_subcarrier,
                                    i % rate.bits_per_subcarrier)] =
          static_cast<int8_t>(code[index]);
      ++i;
    }
  }
  code.resize(extent(2, step_count));
  return code;
}

}  // namespace

OpTestCase make_ofdm_receiver_case(int frame_count) {
  return {fmt::format("ofdm_receiver_{}", frame_count), [=](OpTestContext& context) {
            TestSignal signal(
                context, extent(round_up(frame_count, 2), TransmittedFrame::kSlotSamples), 0.002);
            std::vector<TransmittedFrame> frames;
            frames.reserve(frame_count);
            for (int i = 0; i < frame_count; ++i) {
              const TransmittedFrame& frame = frames.emplace_back(i, context.get_random());
              signal.add_waveform(ofdm::decimate_to_base_rate(ofdm::modulate(frame.spectra)),
                                  frame.start, frame.cfo);
            }
            const FinishOfdmFrames op =
                add_receiver_passes(context, signal.upload_rows(context, 2), 4 * frame_count);
            context.verify = [=, &context] {
              const std::vector<ofdm::PayloadJob> jobs =
                  context.download(op.work.jobs, context.download(op.final_counts, 1)[0].job_count);
              context.expect_true(context.download(op.next_counts, 1)[0].tile_count == 0,
                                  "the next pass's counts are cleared");
              for (const TransmittedFrame& frame : frames) {
                const auto job =
                    std::ranges::find(jobs, frame.start, [&](const ofdm::PayloadJob& other) {
                      return other.preamble.row * op.rows.row_stride + other.preamble.start;
                    });
                context.expect_true(job != jobs.end(),
                                    fmt::format("a frame starts at {}", frame.start));
                if (job == jobs.end()) continue;
                const ofdm::FrameRecord* record = op.records + job->record_index;
                verify_preamble(context, signal, frame, &record->preamble);
                verify_measurements(context, signal, frame.start, &record->measurements);
                verify_soft_bits(context, op.work, *job, frame);
                verify_payload(context, op, context.download(record, 1)[0], frame);
              }
            };
          }};
}

OpTestCase make_viterbi_case(int rate_index, int length, int frame_count) {
  return {fmt::format("viterbi_rate{}_{}x{}", rate_index, frame_count, length),
          [=](OpTestContext& context) {
            const ofdm::DataField data{rate_index, length,
                                       get_indexed_rate(rate_index).count_symbols(length), false};
            const int tile_count = frame_count * data.get_tile_count();
            std::vector<ofdm::PayloadJob> jobs(frame_count);
            std::vector<int> tile_jobs(tile_count);
            std::vector<int8_t> soft_bits(extent(tile_count, ofdm::kSoftTileBytes));
            std::vector<std::vector<int>> codes(frame_count);
            for (int i = 0; i < frame_count; ++i) {
              jobs[i].header.data = data;
              jobs[i].first_tile = i * data.get_tile_count();
              std::fill_n(&tile_jobs[jobs[i].first_tile], data.get_tile_count(), i);
              codes[i] = draw_noisy_code(
                  context, data, &soft_bits[extent(jobs[i].first_tile, ofdm::kSoftTileBytes)]);
            }
            ofdm::Workspace work =
                allocate_ofdm_workspace(context, tile_count, {0, 0, frame_count, tile_count});
            work.jobs = context.upload(jobs);
            work.tile_jobs = context.upload(tile_jobs);
            work.soft_bits = context.upload(soft_bits);
            context.ops = {DecodeConvolutionalCode{work}};
            context.verify = [=, &context] {
              for (int i = 0; i < frame_count; ++i) {
                const std::vector<uint8_t> expected = decode_maximum_likelihood(codes[i]);
                context.expect_true(
                    context.download(work.get_data_bits(jobs[i]), expected.size()) == expected,
                    "the bits are the most likely ones");
              }
            };
          }};
}

}  // namespace rfprint::selftest
