// The programming model of portable operations, which are written once for both back ends. The
// header declares the operation's struct, and a .inl file of the same name defines its `apply`.
//
// An element operation has `get_element_count()` and `apply(index)`. An element runs on one SIMD
// lane on the CPU, and on one thread on the GPU.
//
// A team operation has `get_team_count()` and `apply(index, team)`. A team is one thread with SIMD
// loops on the CPU, and one warp on the GPU. If the operation declares a type `Local`, `apply` also
// receives an uninitialized `Local&` on the stack or in shared memory. If it has
// `get_scratch_size()`, `apply` receives that many floats instead, at most kMaxScratchFloats. The
// optional `kTeamsPerTask` is the CPU scheduler's grain size.
//
// If an earlier operation computes the number of teams, the operation also has
// `get_max_team_count()`, an upper bound that the host knows. `get_team_count()` may then read
// device memory, and must return the same value until the operation has finished.
//
// A team has these members:
// - parallel_for(n, f) calls f(i) for i in [0, n) in any order, followed by a barrier.
// - parallel_for_2d<w>(n, f) does the same for f(row, lane), with row in [0, n) and lane in [0, w).
// - sum(n, f) returns the sum of f(i), a float or Complex, to every lane.
// - argmax(n, f) returns the maximum of f(i) and its lowest index to every lane.
// - run_once(f) calls f() on one lane.
// - for_each_subteam(n, f) calls f(i, subteam) for i in [0, n) in any order, followed by a barrier.
//   A subteam is one warp of a BlockOp's team, and otherwise the team itself.
// - transpose(x, n) transposes n consecutive 8 x 8 float matrices in place.
// - prefetch(x, n) hints that n samples will be read soon.
// - kLoadsInFlight is the number of independent loads that a lane should issue together.
#pragma once

#include <type_traits>

#include "kernels/base/math.hpp"

// nvcc may not inline a large function, which forces its reference arguments into local memory.
#ifdef __CUDACC__
#define RF_HD_INLINE __host__ __device__ __forceinline__
#define RF_NO_UNROLL
#else
#define RF_HD_INLINE inline
#define RF_NO_UNROLL _Pragma("GCC unroll 1")
#endif

namespace rfprint {

struct IndexedValue {
  float value;
  int index;
};

/// 48 KB, the shared memory per block that every GPU provides without an opt-in.
inline constexpr int kMaxScratchFloats = 12 * 1024;

/// Complex values with separate real and imaginary arrays, for SIMD access.
struct PlanarView {
  float* re;
  float* im;

  /// Returns a view of `count` values at `memory`, and advances `memory` past them.
  RF_HD static PlanarView allocate(float*& memory, ptrdiff_t count) {
    memory += 2 * count;
    return {memory - 2 * count, memory - count};
  }
  RF_HD PlanarView operator+(ptrdiff_t i) const { return {re + i, im + i}; }
  RF_HD Complex operator[](ptrdiff_t i) const { return {re[i], im[i]}; }
  RF_HD void set(ptrdiff_t i, Complex value) const {
    re[i] = value.re;
    im[i] = value.im;
  }
};

/// Calls f(first, count) over [0, size) in groups of kUnrollCount, then one at a time. `count` is a
/// compile-time constant, so a loop over it unrolls and the enclosing loop vectorizes.
template <int kUnrollCount, class F>
RF_HD void for_each_unrolled(int size, F f) {
  int first = 0;
  for (; first + kUnrollCount <= size; first += kUnrollCount)
    f(first, std::integral_constant<int, kUnrollCount>());
  for (; first < size; ++first) f(first, std::integral_constant<int, 1>());
}

template <class Kind>
concept ElementOp = requires(const Kind& op) { op.apply(op.get_element_count()); };

template <class Kind>
concept TeamOp = requires(const Kind& op) { op.get_team_count(); };

template <class Kind>
concept HasDeviceCount = requires(const Kind& op) { op.get_max_team_count(); };

template <class Kind>
concept HasLocal = requires { typename Kind::Local; };

/// A team operation that a GPU runs as two teams per warp, because its main loop has only 16
/// iterations. It may call only parallel_for(), and every team must make the same sequence of
/// calls.
template <class Kind>
concept HalfWarpOp = HasLocal<Kind> && Kind::kUsesHalfWarp;

/// A team operation whose team on a GPU is a thread block of kMinWarpCount to kMaxWarpCount warps,
/// both powers of two: the fewer the teams, the more warps each has. Results do not depend on that
/// number. Every warp evaluates the whole of a sum() or argmax(), so `f` must have no side effects,
/// and independent or long sums belong in for_each_subteam(). Every lane must make the same
/// sequence of calls. A thread has 128 registers, or 255 if the optional kResidentWarpCount is 8.
template <class Kind>
concept BlockOp = TeamOp<Kind> && (Kind::kMinWarpCount <= Kind::kMaxWarpCount);

template <class Kind>
concept HasScratch = requires(const Kind& op) { op.get_scratch_size(); };

}  // namespace rfprint
