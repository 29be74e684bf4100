// The CUDA kernels and launchers for portable operations (kernels/ops/team.hpp).
#pragma once

#include "kernels/cuda/ptx.cuh"
#include "kernels/ops/team.hpp"

namespace rfprint::cuda {

/// Sums over the lanes whose indices differ only in the bits with values in [kFirst, kLast). The
/// result is bit-identical on every lane, since each addition has the same two operands.
template <int kFirst = 1, int kLast = kWarpSize>
__device__ __forceinline__ float sum_lanes(float value) {
#pragma unroll
  for (int bit = kFirst; bit < kLast; bit *= 2) value += __shfl_xor_sync(kFullWarpMask, value, bit);
  return value;
}

template <int kFirst = 1, int kLast = kWarpSize>
__device__ __forceinline__ Complex sum_lanes(Complex value) {
  const float re = sum_lanes<kFirst, kLast>(value.re);
  return {re, sum_lanes<kFirst, kLast>(value.im)};
}

/// Returns the maximum over the warp's lanes, with the lowest index in a tie.
__device__ __forceinline__ IndexedValue argmax_lanes(IndexedValue maximum) {
#pragma unroll
  for (int bit = 1; bit < kWarpSize; bit *= 2) {
    const float value = __shfl_xor_sync(kFullWarpMask, maximum.value, bit);
    const int index = __shfl_xor_sync(kFullWarpMask, maximum.index, bit);
    if (value > maximum.value || (value == maximum.value && index < maximum.index))
      maximum = {value, index};
  }
  return maximum;
}

/// Exchanges element `index` of consecutive 8 x 8 matrices with its mirror image, unless it is the
/// later of the two.
__device__ __forceinline__ void transpose_element(float* matrices, int index) {
  const int mirror = (index & ~63) | (index & 7) << 3 | (index >> 3 & 7);
  if (mirror <= index) return;
  const float value = matrices[index];
  matrices[index] = matrices[mirror];
  matrices[mirror] = value;
}

/// The CUDA implementation of a team: one warp.
struct WarpTeam {
  static constexpr int kLoadsInFlight = 16;

  int lane;

  template <class F>
  __device__ void parallel_for(int count, F f) const {
    __syncwarp();  // Earlier reads by other lanes must finish before `f` overwrites their data.
    for (int i = lane; i < count; i += kWarpSize) f(i);
    __syncwarp();
  }

  template <int kWidth, class F>
  __device__ void parallel_for_2d(int row_count, F f) const {
    parallel_for(row_count * kWidth, [&](int i) { f(i / kWidth, i % kWidth); });
  }

  template <class F>
  __device__ void for_each_subteam(int count, F f) const {
    __syncwarp();
    for (int i = 0; i < count; ++i) f(i, *this);
    __syncwarp();
  }

  template <class F>
  __device__ auto sum(int count, F f) const {
    decltype(f(0)) total{};
    for (int i = lane; i < count; i += kWarpSize) total += f(i);
    return sum_lanes(total);
  }

  template <class F>
  __device__ IndexedValue argmax(int count, F f) const {
    IndexedValue maximum{f(0), 0};
    for (int i = lane; i < count; i += kWarpSize) {
      if (const float value = f(i); value > maximum.value) maximum = {value, i};
    }
    return argmax_lanes(maximum);
  }

  __device__ void transpose(float* matrices, int count) const {
    parallel_for(64 * count, [&](int i) { transpose_element(matrices, i); });
  }

  /// Does nothing, because other warps hide the memory latency.
  __device__ void prefetch(const Complex* /*samples*/, int /*count*/) const {}

  template <class F>
  __device__ void run_once(F f) const {
    if (lane == 0) f();
  }
};

/// A team of all the warps of a thread block, for a BlockOp.
struct BlockTeam {
  static constexpr int kLoadsInFlight = WarpTeam::kLoadsInFlight;

  __device__ static WarpTeam get_warp() { return {static_cast<int>(threadIdx.x % kWarpSize)}; }

  template <class F>
  __device__ void parallel_for(int count, F f) const {
    __syncthreads();  // Earlier reads by other lanes must finish before `f` overwrites their data.
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x)) f(i);
    __syncthreads();
  }

  template <int kWidth, class F>
  __device__ void parallel_for_2d(int row_count, F f) const {
    parallel_for(row_count * kWidth, [&](int i) { f(i / kWidth, i % kWidth); });
  }

  template <class F>
  __device__ void for_each_subteam(int count, F f) const {
    const auto warp_count = static_cast<int>(blockDim.x / kWarpSize);
    __syncthreads();
    for (auto i = static_cast<int>(threadIdx.x / kWarpSize); i < count; i += warp_count)
      f(i, get_warp());
    __syncthreads();
  }

  /// Repeating a short sum in every warp takes less time than a broadcast through shared memory.
  template <class F>
  __device__ auto sum(int count, F f) const {
    return get_warp().sum(count, f);
  }

  template <class F>
  __device__ IndexedValue argmax(int count, F f) const {
    return get_warp().argmax(count, f);
  }

  __device__ void transpose(float* matrices, int count) const {
    parallel_for(64 * count, [&](int i) { transpose_element(matrices, i); });
  }

  __device__ void prefetch(const Complex* /*samples*/, int /*count*/) const {}

  template <class F>
  __device__ void run_once(F f) const {
    parallel_for(1, [&](int /*lane*/) { f(); });
  }
};

/// A team of 16 lanes, for a HalfWarpOp. Both halves of the warp pass the same barriers, so a half
/// without work still runs the operation, with `is_active` cleared.
struct HalfWarpTeam {
  static constexpr int kWidth = kWarpSize / 2;

  int lane;
  bool is_active;

  template <class F>
  __device__ void parallel_for(int count, F f) const {
    __syncwarp();
    if (is_active) {
#pragma unroll
      for (int first = 0; first < count; first += kWidth) {
        if (first + lane < count) f(first + lane);
      }
    }
    __syncwarp();
  }
};

inline constexpr int kElementThreads = 256;
inline constexpr int kTeamsPerBlock = 4;

/// Returns the number of a BlockOp's warps that one multiprocessor holds. 16 warps have 128
/// registers per thread.
template <class Kind>
constexpr int get_resident_warp_count() {
  if constexpr (requires { Kind::kResidentWarpCount; }) return Kind::kResidentWarpCount;
  return 16;
}
template <class Kind>
inline constexpr int kResidentWarpCount = get_resident_warp_count<Kind>();

template <class Kind>
__global__ void __launch_bounds__(kElementThreads) element_kernel(Kind op) {
  wait_for_previous_kernel();
  const size_t index = extent(blockIdx.x, kElementThreads) + threadIdx.x;
  if (index < op.get_element_count()) op.apply(index);
}

/// Runs team `index`, whose scratch memory is the one with index `slot` in its thread block.
template <class Kind, class Team>
__device__ __forceinline__ void run_team(const Kind& op, int index, Team team, unsigned slot) {
  if constexpr (HasScratch<Kind>) {
    op.apply(index, team,
             reinterpret_cast<float*>(get_shared_memory()) + extent(slot, op.get_scratch_size()));
  } else if constexpr (HasLocal<Kind>) {
    op.apply(index, team, reinterpret_cast<typename Kind::Local*>(get_shared_memory())[slot]);
  } else {
    op.apply(index, team);
  }
}

template <class Kind>
__global__ void __launch_bounds__(kTeamsPerBlock* kWarpSize, 1) team_kernel(Kind op) {
  wait_for_previous_kernel();
  const WarpTeam team{static_cast<int>(threadIdx.x)};
  const int team_count = op.get_team_count();
  if constexpr (HasDeviceCount<Kind>) {
    // Consecutive teams go to different blocks, so that a few teams use several multiprocessors.
    for (auto index = static_cast<int>(threadIdx.y * gridDim.x + blockIdx.x); index < team_count;
         index += static_cast<int>(gridDim.x * blockDim.y)) {
      run_team(op, index, team, threadIdx.y);
      __syncwarp();
    }
  } else {
    const auto index = static_cast<int>(blockIdx.x * blockDim.y + threadIdx.y);
    if (index < team_count) run_team(op, index, team, threadIdx.y);
  }
}

template <class Kind>
__global__ void __launch_bounds__(Kind::kMaxWarpCount* kWarpSize,
                                  ceil_div(kResidentWarpCount<Kind>, Kind::kMaxWarpCount))
    block_kernel(Kind op) {
  wait_for_previous_kernel();
  if constexpr (HasDeviceCount<Kind>) {
    const int team_count = op.get_team_count();
    for (unsigned index = blockIdx.x; static_cast<int>(index) < team_count; index += gridDim.x) {
      run_team(op, static_cast<int>(index), BlockTeam{}, 0);
      __syncthreads();
    }
  } else {
    run_team(op, static_cast<int>(blockIdx.x), BlockTeam{}, 0);
  }
}

/// The stride between two teams' `Local` objects: an odd multiple of 64 bytes, so that the halves
/// of a warp access different shared memory banks.
template <class Kind>
inline constexpr size_t kHalfWarpLocalBytes =
    round_up<size_t>(sizeof(typename Kind::Local), 128) + 64;

template <class Kind>
__global__ void __launch_bounds__(kTeamsPerBlock* HalfWarpTeam::kWidth) half_warp_kernel(Kind op) {
  wait_for_previous_kernel();
  const auto slot = static_cast<int>(threadIdx.x / HalfWarpTeam::kWidth);
  const int index = static_cast<int>(blockIdx.x) * kTeamsPerBlock + slot;
  const HalfWarpTeam team{static_cast<int>(threadIdx.x % HalfWarpTeam::kWidth),
                          index < op.get_team_count()};
  char* local = get_shared_memory() + slot * kHalfWarpLocalBytes<Kind>;
  op.apply(team.is_active ? index : 0, team, *reinterpret_cast<typename Kind::Local*>(local));
}

template <class Kind>
void launch_elements(const LaunchContext& context, const Kind& op) {
  if (op.get_element_count() == 0) return;
  const auto block_count =
      static_cast<unsigned>(ceil_div<size_t>(op.get_element_count(), kElementThreads));
  launch_kernel(element_kernel<Kind>, context, {block_count, kElementThreads}, op);
}

template <class Kind>
size_t get_team_shared_bytes([[maybe_unused]] const Kind& op) {
  size_t shared_bytes = 0;
  if constexpr (HasLocal<Kind>) shared_bytes = sizeof(typename Kind::Local);
  if constexpr (HasScratch<Kind>) shared_bytes = op.get_scratch_size() * sizeof(float);
  return shared_bytes;
}

/// Returns the number of teams in the grid. If the operation's count is in device memory, the grid
/// occupies the GPU once, with teams of `warp_count` warps, and loops.
template <class Kind>
int count_launched_teams([[maybe_unused]] const LaunchContext& context, const Kind& op,
                         [[maybe_unused]] int warp_count) {
  if constexpr (HasDeviceCount<Kind>) {
    return min_value(op.get_max_team_count(),
                     ceil_div(kResidentWarpCount<Kind>, warp_count) * context.multiprocessor_count);
  } else {
    return op.get_team_count();
  }
}

template <class Kind>
void launch_blocks(const LaunchContext& context, const Kind& op) {
  const int team_count = count_launched_teams(context, op, Kind::kMaxWarpCount);
  if (team_count == 0) return;
  const int teams_per_multiprocessor = ceil_div(team_count, context.multiprocessor_count);
  int warp_count = Kind::kMaxWarpCount;
  while (warp_count > Kind::kMinWarpCount &&
         warp_count * teams_per_multiprocessor > kResidentWarpCount<Kind>)
    warp_count /= 2;
  launch_kernel(block_kernel<Kind>, context,
                {dim3(team_count), dim3(warp_count * kWarpSize), get_team_shared_bytes(op)}, op);
}

template <class Kind>
void launch_teams(const LaunchContext& context, const Kind& op) {
  const int team_count = count_launched_teams(context, op, 1);
  if (team_count == 0) return;
  const size_t shared_bytes = get_team_shared_bytes(op);
  int teams_per_block = kTeamsPerBlock;
  while (teams_per_block > 1 && teams_per_block * shared_bytes > kMaxScratchFloats * sizeof(float))
    --teams_per_block;
  launch_kernel(team_kernel<Kind>, context,
                {dim3(ceil_div(team_count, teams_per_block)), dim3(kWarpSize, teams_per_block),
                 teams_per_block * shared_bytes},
                op);
}

template <class Kind>
void launch_half_warps(const LaunchContext& context, const Kind& op) {
  constexpr size_t kSharedBytes = kTeamsPerBlock * kHalfWarpLocalBytes<Kind>;
  static_assert(kSharedBytes <= kMaxScratchFloats * sizeof(float));
  if (op.get_team_count() == 0) return;
  launch_kernel(half_warp_kernel<Kind>, context,
                {dim3(ceil_div(op.get_team_count(), kTeamsPerBlock)),
                 dim3(kTeamsPerBlock * HalfWarpTeam::kWidth), kSharedBytes},
                op);
}

template <class Kind>
void launch_portable(const LaunchContext& context, const Kind& op) {
  if constexpr (ElementOp<Kind>) {
    launch_elements(context, op);
  } else if constexpr (HalfWarpOp<Kind>) {
    launch_half_warps(context, op);
  } else if constexpr (BlockOp<Kind>) {
    launch_blocks(context, op);
  } else {
    launch_teams(context, op);
  }
}

/// Defines the `run` overload that ops.hpp declares for a portable operation.
#define RF_DEFINE_CUDA_OP(Kind) \
  void run(const LaunchContext& context, const Kind& op) { launch_portable(context, op); }

}  // namespace rfprint::cuda
