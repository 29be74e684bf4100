#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "dsp/wifi/ofdm_modulator.hpp"
#include "tools/selftest/cases.hpp"
#include "tools/selftest/ofdm/test_signal.hpp"

namespace rfprint::selftest {
namespace {

/// Returns the float64 scores of `block_count` blocks from `first_block` on.
RealVector compute_preamble_scores(const TestSignal& signal, int first_block, int block_count) {
  RealVector power(block_count + BlockSums::kLookahead);
  std::vector<ComplexDouble> lag(power.size());
  for (size_t i = 0; i < power.size(); ++i) {
    power[i] = signal.compute_autocovariance(first_block + i, 1, 0).real();
    lag[i] = signal.compute_autocovariance(first_block + i, 1, kStfPeriod);
  }
  const auto sum_span = [](const auto* values) { return std::reduce(values, values + 8); };
  RealVector scores(block_count);
  for (int i = 0; i < block_count; ++i) {
    scores[i] =
        std::min(std::abs(sum_span(&lag[i]) - sum_span(&lag[i + 10])), sum_span(&power[i])) /
        std::max(sum_span(&power[i]), sum_span(&power[i + 10]));
  }
  return scores;
}

}  // namespace

OpTestCase make_preamble_search_case(int block_count) {
  return {
      fmt::format("preamble_search_2x{}", block_count), [=](OpTestContext& context) {
        constexpr int kRowCount = 2;
        constexpr int kSpacing = 43;
        constexpr int kRadius = DetectPreambles::kRadius;
        constexpr float kThreshold = 0.15F;  // Noise exceeds it too.
        const int row_blocks = block_count - kRadius + DetectPreambles::kBlocksAfter;
        TestSignal signal(context, extent(kRowCount, row_blocks, kStfPeriod), 0.04);
        std::vector<Complex> preamble = ofdm::decimate_to_base_rate(ofdm::modulate({}));
        // A stronger L-LTF keeps adjacent scores from saturating at 1, where rounding would select
        // the peak.
        for (Complex& x : std::span(preamble).subspan(ofdm::kFieldSamples)) x = x * 1.05F;
        const auto has_preamble = [=](int row, int block) {
          return block % kSpacing == 12 + row && block + 20 < block_count;
        };
        for (int row = 0; row < kRowCount; ++row) {
          for (int block = 0; block < block_count; ++block) {
            if (has_preamble(row, block))
              signal.add_waveform(preamble, extent(row * row_blocks + block, kStfPeriod) - 8, 0.01);
          }
        }
        const DetectPreambles op{signal.upload_rows(context, kRowCount),
                                 kRadius,
                                 block_count - kRadius,
                                 kThreshold,
                                 context.allocate_output<PreambleCandidate>(extent(
                                     kRowCount, DetectPreambles::get_max_peak_count(block_count))),
                                 context.upload(std::vector{0})};
        context.ops = {op};
        context.verify = [=, &context] {
          std::vector<PreambleCandidate> actual =
              context.download(op.candidates, context.download(op.candidate_count, 1)[0]);
          std::ranges::sort(actual, {}, [](const PreambleCandidate& candidate) {
            return std::pair(candidate.row, candidate.block);
          });
          size_t peak_count = 0;
          for (int row = 0; row < kRowCount; ++row) {
            const RealVector scores =
                compute_preamble_scores(signal, row * row_blocks, block_count);
            for (int block = op.first_block; block < op.end_block; ++block) {
              const auto center = scores.begin() + block;
              if (has_preamble(row, block))
                context.expect_true(*center > 0.8, "the score at a preamble exceeds 0.8");
              if (*center <= kThreshold ||
                  std::max_element(center - kRadius, center + kRadius + 1) != center)
                continue;
              const auto measure_periodicity = [&](int offset) {
                return std::abs(signal.compute_autocovariance(row * row_blocks + block + offset, 8,
                                                              kStfPeriod));
              };
              if (2 * measure_periodicity(0) < measure_periodicity(10)) continue;
              if (peak_count++ >= actual.size()) continue;
              const PreambleCandidate& candidate = actual[peak_count - 1];
              const ComplexDouble contrast = signal.compute_contrast(row * row_blocks + block);
              context.expect_true(
                  candidate.row == row && candidate.block == block &&
                      std::abs(ComplexDouble(candidate.contrast.re, candidate.contrast.im) -
                               contrast) < kFloat32Tolerance * std::abs(contrast),
                  fmt::format("the peak at block {} of row {} matches the reference", block, row));
            }
          }
          context.expect_true(peak_count == actual.size(),
                              "the number of peaks matches the reference");
        };
      }};
}

}  // namespace rfprint::selftest
