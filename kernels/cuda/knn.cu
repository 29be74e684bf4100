// Exact k-nearest-neighbor search: dot products by cuBLASLt, and top-k selection by warps.
#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/knn.hpp"

namespace rfprint::cuda {
namespace {

struct TopK {
  Neighbor neighbors[KnnSearch::kMaxK];
};

/// Inserts the candidates [0, `count`) into the sorted `top_k`; among equal scores the lower
/// candidate wins. A warp loads 512 scores into registers at a time, and usually rejects them all
/// with one argmax against the k-th best score.
template <class GetScore, class GetIndex>
__device__ void insert_candidates(const KnnSearch& op, WarpTeam team, TopK& top_k, int count,
                                  GetScore get_score, GetIndex get_index) {
  constexpr int kScoresPerLane = 16;
  for (int first = 0; first < count; first += kScoresPerLane * kWarpSize) {
    float scores[kScoresPerLane];
#pragma unroll
    for (int i = 0; i < kScoresPerLane; ++i) {
      const int candidate = first + i * kWarpSize + team.lane;
      scores[i] = candidate < count ? get_score(candidate) : -INFINITY;
    }
    while (true) {
      IndexedValue best{scores[0], team.lane};
#pragma unroll
      for (int i = 1; i < kScoresPerLane; ++i) {
        if (scores[i] > best.value) best = {scores[i], i * kWarpSize + team.lane};
      }
      best = argmax_lanes(best);
      if (!(best.value > top_k.neighbors[op.k - 1].score)) break;
      team.parallel_for(1, [&](int /*i*/) {
        op.insert(top_k.neighbors, {best.value, get_index(first + best.index)});
      });
#pragma unroll
      for (int i = 0; i < kScoresPerLane; ++i) {
        if (best.index == i * kWarpSize + team.lane) scores[i] = -INFINITY;
      }
    }
  }
}

/// Each warp selects the top k of one query in one segment of a chunk of references. Chunks after
/// the first continue from the lists in `output`.
struct SelectTopK {
  using Local = TopK;

  KnnSearch op;
  int first_reference;
  int chunk_size;
  int segment_size;
  const float* dot_products;  ///< [query_count][chunk_size]
  Neighbor* output;           ///< [query_count][get_segment_count()][k]

  RF_HD int get_segment_count() const { return ceil_div(chunk_size, segment_size); }
  RF_HD int get_team_count() const { return op.query_count * get_segment_count(); }

  __device__ void apply(int index, WarpTeam team, TopK& top_k) const {
    const int offset = index % get_segment_count() * segment_size;
    const int first = first_reference + offset;
    const float* row = dot_products + extent(index / get_segment_count(), chunk_size) + offset;
    Neighbor* stored = output + extent(index, op.k);
    team.parallel_for(op.k, [&](int i) {
      top_k.neighbors[i] = first_reference == 0 ? Neighbor{-INFINITY, 0} : stored[i];
    });
    insert_candidates(
        op, team, top_k, min_value(segment_size, chunk_size - offset),
        [&](int i) { return __ldg(row + i) - __ldg(op.half_squared_norms + first + i); },
        [&](int i) { return first + i; });
    team.parallel_for(op.k, [&](int i) { stored[i] = top_k.neighbors[i]; });
  }
};

/// Each warp merges one query's per-segment lists into `op.nearest`.
struct MergeTopK {
  using Local = TopK;

  KnnSearch op;
  int candidate_count;
  const Neighbor* candidates;  ///< [query_count][candidate_count]

  RF_HD int get_team_count() const { return op.query_count; }

  __device__ void apply(int query, WarpTeam team, TopK& top_k) const {
    const Neighbor* row = candidates + extent(query, candidate_count);
    team.parallel_for(op.k, [&](int i) { top_k.neighbors[i] = {-INFINITY, 0}; });
    insert_candidates(
        op, team, top_k, candidate_count, [&](int i) { return __ldg(&row[i].score); },
        [&](int i) { return __ldg(&row[i].index); });
    team.parallel_for(op.k,
                      [&](int i) { op.nearest[extent(query, op.k) + i] = top_k.neighbors[i]; });
  }
};

/// With few queries, one warp for each would leave the GPU idle. If all dot products fit in the
/// workspace, this splits each query over several warps, and returns true.
bool try_segmented_search(const LaunchContext& context, const KnnSearch& op) {
  constexpr int kSegmentSize = 1024;
  const int candidate_count = ceil_div(op.reference_count, kSegmentSize) * op.k;
  const size_t product_count = extent(op.query_count, op.reference_count);
  const size_t required_bytes =
      product_count * sizeof(float) + extent(op.query_count, candidate_count, sizeof(Neighbor));
  const size_t workspace_bytes = extent(LaunchContext::kWorkspaceFloatsPerMultiprocessor,
                                        context.multiprocessor_count, sizeof(float));
  if (op.reference_count <= 4 * kSegmentSize || required_bytes > workspace_bytes) return false;

  auto* candidates = reinterpret_cast<Neighbor*>(context.workspace + product_count);
  context.blas->multiply(context.stream, {op.query_count,
                                          op.reference_count,
                                          op.width,
                                          {op.x},
                                          {op.references, true},
                                          context.workspace});
  launch_teams(context,
               SelectTopK{op, 0, op.reference_count, kSegmentSize, context.workspace, candidates});
  launch_teams(context, MergeTopK{op, candidate_count, candidates});
  return true;
}

}  // namespace

void run(const LaunchContext& context, const KnnSearch& op) {
  if (try_segmented_search(context, op)) return;
  for (int first = 0; first < op.reference_count; first += KnnSearch::kReferenceChunkSize) {
    const int count = min_value(KnnSearch::kReferenceChunkSize, op.reference_count - first);
    context.blas->multiply(context.stream, {op.query_count,
                                            count,
                                            op.width,
                                            {op.x},
                                            {op.references + extent(first, op.width), true},
                                            op.scratch});
    launch_teams(context, SelectTopK{op, first, count, count, op.scratch, op.nearest});
  }
}

}  // namespace rfprint::cuda
