// Small complex matrix products for the fingerprint operations.
#pragma once

#include "kernels/ops/team.hpp"

namespace rfprint {

/// A sum of complex products in four independent accumulators, with one FMA each per term.
struct ProductSum {
  RF_HD void add(Complex a, Complex b) {
    by_re += b * a.re;
    by_im += b * a.im;
  }
  /// Return the sum of a b, and the sum of conj(a) b.
  RF_HD Complex get_sum() const { return {by_re.re - by_im.im, by_re.im + by_im.re}; }
  RF_HD Complex get_conjugate_sum() const { return {by_re.re + by_im.im, by_re.im - by_im.re}; }

  Complex by_re{};
  Complex by_im{};
};

/// A read-only PlanarView.
struct ConstPlanarView {
  const float* re;
  const float* im;

  ConstPlanarView() = default;
  RF_HD ConstPlanarView(const float* real, const float* imaginary) : re(real), im(imaginary) {}
  RF_HD ConstPlanarView(PlanarView view)
      : re(view.re), im(view.im) {}  // NOLINT(google-explicit-constructor)

  /// `values` holds `size` real parts, and then as many imaginary parts.
  RF_HD static ConstPlanarView split(const float* values, ptrdiff_t size) {
    return {values, values + size};
  }
  RF_HD ConstPlanarView operator+(ptrdiff_t i) const { return {re + i, im + i}; }
  RF_HD Complex operator[](ptrdiff_t i) const { return {re[i], im[i]}; }
};

/// Returns a view of an array whose first dimension selects the real or the imaginary part.
template <class Part>
RF_HD ConstPlanarView make_planar_view(const Part (&parts)[2]) {
  return ConstPlanarView::split(reinterpret_cast<const float*>(parts),
                                sizeof(Part) / sizeof(float));
}

/// Like make_planar_view(), for writing.
template <size_t kSize>
RF_HD PlanarView make_mutable_view(float (&parts)[2][kSize]) {
  return {parts[0], parts[1]};
}

/// Returns the ProductSum of x[k * x_pitch] and y[k * y_pitch] for k in [0, kTermCount). Even and
/// odd terms accumulate separately, to hide the addition latency. The loop is not unrolled: GCC
/// vectorizes the enclosing loop anyway, and compiles much faster.
template <int kTermCount, class Left, class Right>
RF_HD_INLINE ProductSum sum_products(Left x, int x_pitch, Right y, int y_pitch) {
  ProductSum even;
  ProductSum odd;
  const auto add_term = [&](int k, ProductSum& sum) { sum.add(x[k * x_pitch], y[k * y_pitch]); };
  RF_NO_UNROLL
  for (int k = 0; k + 1 < kTermCount; k += 2) {
    add_term(k, even);
    add_term(k + 1, odd);
  }
  if constexpr (kTermCount % 2 != 0) add_term(kTermCount - 1, even);
  return {even.by_re + odd.by_re, even.by_im + odd.by_im};
}

/// The columns of a matrix product are computed in groups of this many, which is one AVX2 vector.
inline constexpr int kProductGroupSize = 8;

/// A vector times a matrix. Column j is the sum of left[k * left_stride] right[k * right_stride +
/// j] for k in [0, term_count).
struct ProductOperands {
  ConstPlanarView left;
  ConstPlanarView right;
  int right_stride;
  int term_count;
  int left_stride = 1;
};

enum class LeftOperand : uint8_t { kPlain, kConjugate };

struct SimdTeam;
template <class Team>
inline constexpr bool kIsSimdTeam = std::is_same_v<Team, SimdTeam>;

/// Computes kGroupCount groups of columns at once, with the sums in vector registers. Up to three
/// groups need four sums for each column, instead of two, to hide the latency of an addition.
template <int kGroupCount, LeftOperand kLeft>
inline void multiply_on_cpu([[maybe_unused]] const ProductOperands& operands,
                            [[maybe_unused]] float (&sums)[2][kGroupCount][kProductGroupSize]) {
#ifndef __CUDACC__
  using Vector [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = float;
  constexpr int kLastSet = kGroupCount <= 3 ? 1 : 0;
  Vector re[kLastSet + 1][kGroupCount] = {};
  Vector im[kLastSet + 1][kGroupCount] = {};
  ConstPlanarView left = operands.left;
  ConstPlanarView right = operands.right;
  RF_NO_UNROLL
  for (int k = 0; k < operands.term_count; ++k) {
    const Vector a_re = *left.re - Vector{};
    const Vector a_im = *left.im - Vector{};
    RF_UNROLL
    for (int group = 0; group < kGroupCount; ++group) {
      const Vector b_re = reinterpret_cast<const Vector*>(right.re)[group];
      const Vector b_im = reinterpret_cast<const Vector*>(right.im)[group];
      // Without this barrier, GCC repeats each load as a memory operand of both of its uses.
      asm volatile("" ::: "memory");
      re[0][group] += b_re * a_re;
      im[0][group] += b_im * a_re;
      if constexpr (kLeft == LeftOperand::kPlain) {
        re[kLastSet][group] -= b_im * a_im;
        im[kLastSet][group] += b_re * a_im;
      } else {
        re[kLastSet][group] += b_im * a_im;
        im[kLastSet][group] -= b_re * a_im;
      }
    }
    left = left + operands.left_stride;
    right = right + operands.right_stride;
  }
  RF_UNROLL
  for (int group = 0; group < kGroupCount; ++group) {
    *reinterpret_cast<Vector*>(sums[0][group]) =
        kLastSet == 0 ? re[0][group] : re[0][group] + re[kLastSet][group];
    *reinterpret_cast<Vector*>(sums[1][group]) =
        kLastSet == 0 ? im[0][group] : im[0][group] + im[kLastSet][group];
  }
#endif
}

/// Computes `block_count` products with kGroupCount groups of columns each. get_operands(block)
/// returns a ProductOperands, and write(block, group, lane, sum) receives each column. A GPU thread
/// computes one column.
template <int kGroupCount, LeftOperand kLeft = LeftOperand::kPlain, class Team, class GetOperands,
          class Write>
RF_HD_INLINE void multiply_blocks(Team team, int block_count, GetOperands get_operands,
                                  Write write) {
  if constexpr (kIsSimdTeam<Team>) {
    for (int block = 0; block < block_count; ++block) {
      float sums[2][kGroupCount][kProductGroupSize];
      multiply_on_cpu<kGroupCount, kLeft>(get_operands(block), sums);
      team.template parallel_for_2d<kProductGroupSize>(kGroupCount, [&](int group, int lane) {
        write(block, group, lane, Complex{sums[0][group][lane], sums[1][group][lane]});
      });
    }
  } else {
    constexpr int kWidth = kGroupCount * kProductGroupSize;
    team.template parallel_for_2d<kWidth>(block_count, [&](int block, int column) {
      const ProductOperands operands = get_operands(block);
      ProductSum total;
#ifdef __CUDA_ARCH__
#pragma unroll 8
#endif
      for (int k = 0; k < operands.term_count; ++k)
        total.add(operands.left[k * operands.left_stride],
                  operands.right[k * operands.right_stride + column]);
      write(block, column / kProductGroupSize, column % kProductGroupSize,
            kLeft == LeftOperand::kPlain ? total.get_sum() : total.get_conjugate_sum());
    });
  }
}

/// Calls write(j, sum) for each column j of one product. `width` is a multiple of kBlockWidth, the
/// number of columns that the CPU computes at once.
template <int kBlockWidth, LeftOperand kLeft = LeftOperand::kPlain, class Team, class Write>
RF_HD_INLINE void multiply_vector_matrix(Team team, const ProductOperands& operands, int width,
                                         Write write) {
  static_assert(kBlockWidth % kProductGroupSize == 0);
  multiply_blocks<kBlockWidth / kProductGroupSize, kLeft>(
      team, width / kBlockWidth,
      [&](int block) {
        ProductOperands shifted = operands;
        shifted.right = operands.right + block * kBlockWidth;
        return shifted;
      },
      [&](int block, int group, int lane, Complex sum) {
        write(block * kBlockWidth + group * kProductGroupSize + lane, sum);
      });
}

}  // namespace rfprint
