// Vector types of the convolution kernels, with one channel in each lane. Included once per SIMD
// target.
#if defined(RFPRINT_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RFPRINT_SIMD_INL
#undef RFPRINT_SIMD_INL
#else
#define RFPRINT_SIMD_INL
#endif

#include <hwy/highway.h>

#include "kernels/base/math.hpp"

/// The attributes of a lambda that uses vectors.
#define RF_SIMD_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::CappedTag<float, 16>;
using V = hn::Vec<D>;
inline constexpr int kLanes = hn::MaxLanes(D{});

/// Adds `step` to `pointer` behind an optimization barrier. Without it, GCC precomputes all the
/// addresses of an unrolled loop and spills them to the stack.
template <class T>
HWY_INLINE void advance_pointer(T*& pointer, ptrdiff_t step) {
  pointer += step;
  asm("" : "+r"(pointer));
}

/// Returns `count` floats at `memory`, and advances `memory` past them by whole cache lines.
inline float* allocate_floats(float*& memory, size_t count) {
  float* const first = memory;
  memory += round_up<size_t>(count, 16);
  return first;
}

template <class Vector>
struct PlanarVector {
  Vector re;
  Vector im;
};
using ComplexVector = PlanarVector<V>;

/// Number of floats of a ComplexVector in memory: the real parts, then the imaginary parts.
inline constexpr ptrdiff_t kComplexVectorSize = 2 * ptrdiff_t{kLanes};

template <class Vector>
HWY_INLINE PlanarVector<Vector> operator+(PlanarVector<Vector> a, PlanarVector<Vector> b) {
  return {a.re + b.re, a.im + b.im};
}
template <class Vector>
HWY_INLINE PlanarVector<Vector> operator-(PlanarVector<Vector> a, PlanarVector<Vector> b) {
  return {a.re - b.re, a.im - b.im};
}

/// The imaginary parts are `im_offset` floats after the real parts.
HWY_INLINE ComplexVector load_vector(const float* source, ptrdiff_t im_offset = kLanes) {
  return {hn::Load(D{}, source), hn::Load(D{}, source + im_offset)};
}
HWY_INLINE void store_vector(ComplexVector z, float* destination, ptrdiff_t im_offset = kLanes) {
  hn::Store(z.re, D{}, destination);
  hn::Store(z.im, D{}, destination + im_offset);
}

/// Rounds `low` and `high` to bfloat16, and returns them as the halves of 32-bit words.
HWY_INLINE V pack_bf16_pair(V low, V high) {
  const hn::RebindToUnsigned<D> du;
  const auto half_ulp = hn::Set(du, 0x8000);
  return hn::BitCast(D{},
                     hn::Or(hn::ShiftRight<16>(hn::BitCast(du, low) + half_ulp),
                            hn::And(hn::BitCast(du, high) + half_ulp, hn::Set(du, 0xFFFF0000))));
}

// Gauss's complex multiplication. With the planes (xr + xi, xr, xi) of x and (wr, wi - wr, -wr -
// wi) of w, and their products p, the product x w is (p[0] + p[2]) + j (p[0] + p[1]).

/// Stores the three planes of `x`, `stride` floats apart, and advances `destination` past them.
HWY_INLINE void store_input_planes(ComplexVector x, float*& destination, ptrdiff_t stride) {
  hn::Store(x.re + x.im, D{}, destination);
  store_vector(x, destination + stride, stride);
  advance_pointer(destination, 3 * stride);
}

HWY_INLINE void store_weight_planes(ComplexVector w, float* destination, ptrdiff_t stride) {
  hn::Store(w.re, D{}, destination);
  store_vector({w.im - w.re, hn::Neg(w.re + w.im)}, destination + stride, stride);
}

/// The adjoint of store_weight_planes().
HWY_INLINE ComplexVector load_weight_gradient(const float* source, ptrdiff_t stride) {
  const auto [second, third] = load_vector(source + stride, stride);
  return {hn::Load(D{}, source) - second - third, second - third};
}

HWY_INLINE ComplexVector load_product(const float* source, ptrdiff_t stride) {
  const V common = hn::Load(D{}, source);
  return {common + hn::Load(D{}, source + 2 * stride), common + hn::Load(D{}, source + stride)};
}

enum class Direction : uint8_t { kForward, kInverse };

/// Replaces the 4 values at `x` by their unnormalized DFT.
template <Direction kDirection, class Vector>
HWY_INLINE void compute_dft4(PlanarVector<Vector>* x) {
  const auto even_sum = x[0] + x[2];
  const auto even_difference = x[0] - x[2];
  const auto odd_sum = x[1] + x[3];
  const auto odd_difference = x[1] - x[3];
  constexpr int kIndex = kDirection == Direction::kForward ? 1 : 3;
  x[0] = even_sum + odd_sum;
  x[2] = even_sum - odd_sum;
  x[kIndex] = {even_difference.re + odd_difference.im, even_difference.im - odd_difference.re};
  x[4 - kIndex] = {even_difference.re - odd_difference.im, even_difference.im + odd_difference.re};
}

}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
