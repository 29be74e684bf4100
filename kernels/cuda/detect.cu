// DetectPreambles. A thread block keeps the sums and scores of its part of a row in shared memory.
#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/detect.hpp"

namespace rfprint::cuda {
namespace {

constexpr int kDetectionThreads = 256;
/// Lanes for each block of kStfPeriod samples. Each loads two samples as one 16-byte vector.
constexpr int kLanesPerBlock = kStfPeriod / 2;
/// A thread block sums one block for each thread, and searches those that have all their sums.
constexpr int kScoredBlocks = kDetectionThreads - BlockSums::kLookahead;
constexpr int kSearchedBlocks = kScoredBlocks - 2 * DetectPreambles::kRadius;

struct SamplePair {
  Complex first;
  Complex second;
};

__device__ __forceinline__ SamplePair subtract_block_mean(float4 raw) {
  const SamplePair x{{raw.x, raw.y}, {raw.z, raw.w}};
  const Complex mean = sum_lanes<1, kLanesPerBlock>(x.first + x.second) * (1.0F / kStfPeriod);
  return {x.first - mean, x.second - mean};
}

__global__ void __launch_bounds__(kDetectionThreads) detect_preambles_kernel(DetectPreambles op) {
  wait_for_previous_kernel();
  auto* scores = reinterpret_cast<float*>(get_shared_memory());
  const BlockSums sums{scores + kDetectionThreads, scores + 2 * kDetectionThreads,
                       scores + 3 * kDetectionThreads};
  const auto row = static_cast<int>(blockIdx.y);
  const auto thread = static_cast<int>(threadIdx.x);
  const int first_block =
      op.first_block + static_cast<int>(blockIdx.x) * kSearchedBlocks - DetectPreambles::kRadius;

  // Each group of lanes sums consecutive blocks, one for each of its lanes, with all its loads in
  // flight together. Groups past the end repeat the last block, because they must still shuffle.
  const int lane = thread % kLanesPerBlock;
  const auto* row_pairs = reinterpret_cast<const float4*>(op.rows.get_row(row));
  const int last_block = op.end_block + DetectPreambles::kBlocksAfter - 1;
  float4 raw[kLanesPerBlock + 1];
#pragma unroll
  for (int i = 0; i <= kLanesPerBlock; ++i) {
    const int block = min_value(first_block + thread - lane + i, last_block);
    raw[i] = __ldg(row_pairs + extent(block, kLanesPerBlock) + lane);
  }
  SamplePair current = subtract_block_mean(raw[0]);
#pragma unroll
  for (int i = 0; i < kLanesPerBlock; ++i) {
    const SamplePair next = subtract_block_mean(raw[i + 1]);
    const float power = sum_lanes<1, kLanesPerBlock>(norm(current.first) + norm(current.second));
    const Complex lag = sum_lanes<1, kLanesPerBlock>(next.first * conj(current.first) +
                                                     next.second * conj(current.second));
    if (lane == i) {
      sums.power[thread] = power;
      sums.lag_re[thread] = lag.re;
      sums.lag_im[thread] = lag.im;
    }
    current = next;
  }
  __syncthreads();
  if (thread < kScoredBlocks) scores[thread] = sums.compute_score(thread);
  __syncthreads();
  const int index = thread + DetectPreambles::kRadius;
  if (thread < kSearchedBlocks && first_block + index < op.end_block &&
      op.is_peak(scores + index) && !sums.is_early_sidelobe(index))
    op.add_candidate({row, first_block + index, sums.get_correlation_contrast(index)});
}

}  // namespace

void run(const LaunchContext& context, const DetectPreambles& op) {
  if (op.end_block <= op.first_block) return;
  launch_kernel(detect_preambles_kernel, context,
                {dim3(ceil_div(op.end_block - op.first_block, kSearchedBlocks), op.rows.row_count),
                 kDetectionThreads, extent(4, kDetectionThreads, sizeof(float))},
                op);
}

}  // namespace rfprint::cuda
