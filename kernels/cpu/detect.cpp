// DetectPreambles. A task keeps the sums and scores of its part of a row in the L1 cache.
#include "kernels/ops/detect.hpp"

#include <algorithm>

#include "kernels/base/parallel.hpp"
#include "kernels/cpu/ops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/detect.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
// Wider vectors would spend more time on horizontal sums than they save.
using D = hn::CappedTag<float, 8>;
using V = hn::Vec<D>;
constexpr int kLanes = hn::MaxLanes(D{});
constexpr int kVectorCount = 2 * kStfPeriod / kLanes;

constexpr int kScoresPerTask = 1024;
/// Scores are computed in whole groups, so that no result depends on a loop's scalar remainder.
constexpr int kScoreGroupSize = 16;
constexpr int kBlocksPerTask = kScoresPerTask - 2 * DetectPreambles::kRadius;

/// Returns the sum of the 128-bit halves of `x` in each of them.
HWY_INLINE V add_halves(V x) { return kLanes > 4 ? x + hn::ConcatLowerUpper(D{}, x, x) : x; }

/// One block of interleaved samples, with its mean subtracted.
struct CenteredBlock {
  explicit CenteredBlock(const Complex* samples) {
    const D d;
    for (int v = 0; v < kVectorCount; ++v)
      parts[v] = hn::LoadU(d, &samples->re + extent(v, kLanes));
    V total = parts[0] + parts[1];
    for (int v = 2; v < kVectorCount; v += 2) total += parts[v] + parts[v + 1];
    total = add_halves(total + hn::Shuffle1032(total));
    for (V& part : parts) part = hn::NegMulAdd(total, hn::Set(d, 1.0F / kStfPeriod), part);
  }

  V parts[kVectorCount];
};

/// Computes the sums of `block_count` blocks, and reads one more.
void sum_blocks(const Complex* samples, int block_count, const BlockSums& sums) {
  const D d;
  CenteredBlock current(samples);
  for (int block = 0; block < block_count; ++block) {
    const CenteredBlock next(samples + extent(block + 1, kStfPeriod));
    V power = current.parts[0] * current.parts[0];
    V lag_re = next.parts[0] * current.parts[0];
    V lag_im = hn::Shuffle2301(next.parts[0]) * current.parts[0];  // Even lanes minus odd ones.
    for (int v = 1; v < kVectorCount; ++v) {
      power = hn::MulAdd(current.parts[v], current.parts[v], power);
      lag_re = hn::MulAdd(next.parts[v], current.parts[v], lag_re);
      lag_im = hn::MulAdd(hn::Shuffle2301(next.parts[v]), current.parts[v], lag_im);
    }
    // Reduce all three together, to {power, even lag_im, lag_re, odd lag_im}.
    const V pairs = hn::InterleaveLower(d, power, lag_re) + hn::InterleaveUpper(d, power, lag_re);
    const V total =
        add_halves(hn::InterleaveLower(d, pairs, lag_im) + hn::InterleaveUpper(d, pairs, lag_im));
    float values[kLanes];
    hn::StoreU(total, d, values);
    sums.power[block] = values[0];
    sums.lag_re[block] = values[2];
    sums.lag_im[block] = values[1] - values[3];
    current = next;
  }
}

void search_blocks(const DetectPreambles& op, int row, int first_block, int end_block) {
  constexpr int kRadius = DetectPreambles::kRadius;
  constexpr int kSumCapacity = kScoresPerTask + 2 * kScoreGroupSize;
  alignas(64) float storage[3][kSumCapacity];
  alignas(64) float scores[kScoresPerTask];
  const BlockSums sums{storage[0], storage[1], storage[2]};
  const int score_count = end_block - first_block + 2 * kRadius;
  const int sum_count = score_count + BlockSums::kLookahead;
  sum_blocks(op.rows.get_row(row) + extent(first_block - kRadius, kStfPeriod), sum_count, sums);
  for (float* values : storage) std::fill_n(values + sum_count, kScoreGroupSize - 1, 0.0F);

  const int group_count = ceil_div(score_count, kScoreGroupSize);
  for (int i = 0; i < group_count * kScoreGroupSize; ++i) scores[i] = sums.compute_score(i);
  const D d;
  for (int first = 0; first < score_count; first += kLanes) {
    if (hn::AllFalse(d, hn::Load(d, scores + first) > hn::Set(d, op.threshold))) continue;
    for (int i = std::max(first, kRadius); i < std::min(first + kLanes, score_count - kRadius);
         ++i) {
      if (op.is_peak(scores + i) && !sums.is_early_sidelobe(i))
        op.add_candidate({row, first_block - kRadius + i, sums.get_correlation_contrast(i)});
    }
  }
}

void detect_preambles(const DetectPreambles& op) {
  const int tasks_per_row = ceil_div(op.end_block - op.first_block, kBlocksPerTask);
  parallel_for(op.rows.row_count * tasks_per_row, [&](int task) {
    const int first_block = op.first_block + task % tasks_per_row * kBlocksPerTask;
    search_blocks(op, task / tasks_per_row, first_block,
                  std::min(first_block + kBlocksPerTask, op.end_block));
  });
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

HWY_EXPORT(detect_preambles);
void run(const DetectPreambles& op) { HWY_DYNAMIC_DISPATCH(detect_preambles)(op); }

}  // namespace rfprint::cpu
#endif
