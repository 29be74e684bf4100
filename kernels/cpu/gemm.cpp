// The GEMM for the convolutions, dense layers and k-NN search. Their matrices are small and already
// in cache, so it reads them in place, without a BLAS library's packing and call overhead.
#include "kernels/cpu/gemm.hpp"

#include "kernels/base/math.hpp"
#include "kernels/cpu/simd_target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/bfloat16-inl.hpp"
#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

enum class Product : uint8_t { kFloat32, kBf16, kEmulatedBf16 };

template <Product kProduct, class Tag, class Vector>
HWY_INLINE Vector multiply_add([[maybe_unused]] Tag d, Vector left, Vector right, Vector sum) {
  if constexpr (kProduct == Product::kFloat32) {
    return hn::MulAdd(left, right, sum);
  } else if constexpr (kProduct == Product::kEmulatedBf16) {
    const hn::RebindToUnsigned<Tag> du;
    const Vector high_mask = hn::BitCast(d, hn::Set(du, 0xFFFF0000));
    sum = hn::MulAdd(hn::And(left, high_mask), hn::And(right, high_mask), sum);
    return hn::MulAdd(hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(du, left))),
                      hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(du, right))), sum);
  } else {
#if HWY_TARGET == HWY_AVX3  // Highway 1.0 has no target with this instruction.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
#endif
    return sum;
  }
}

/// Computes kRowCount rows and kVectorCount vectors of columns, and advances `c` past those rows.
template <Product kProduct, class Tag, int kVectorCount, int kRowCount>
HWY_INLINE void multiply_tile(const Gemm& gemm, const float* a, const float* b, float*& c) {
  constexpr ptrdiff_t kStep = hn::MaxLanes(Tag{});
  const Tag d;
  hn::Vec<Tag> sums[kRowCount][kVectorCount];
  const float* addend = c + gemm.addend_offset;
  RF_UNROLL
  for (int r = 0; r < kRowCount; ++r) {
    RF_UNROLL
    for (int v = 0; v < kVectorCount; ++v)
      sums[r][v] = gemm.accumulate ? hn::LoadU(d, addend + v * kStep) : hn::Zero(d);
    if (gemm.accumulate) advance_pointer(addend, gemm.c_row_stride);
  }
  int remaining = gemm.depth;
  do {
    hn::Vec<Tag> right[kVectorCount];
    RF_UNROLL
    for (int v = 0; v < kVectorCount; ++v) right[v] = hn::LoadU(d, b + v * kStep);
    RF_UNROLL
    for (int r = 0; r < kRowCount; ++r) {
      const auto left = hn::Set(d, a[r * gemm.a_row_stride]);
      RF_UNROLL
      for (int v = 0; v < kVectorCount; ++v)
        sums[r][v] = multiply_add<kProduct>(d, left, right[v], sums[r][v]);
    }
    a += gemm.a_depth_stride;
    b += gemm.b_depth_stride;
  } while (--remaining > 0);
  RF_UNROLL
  for (int r = 0; r < kRowCount; ++r) {
    RF_UNROLL
    for (int v = 0; v < kVectorCount; ++v) hn::StoreU(sums[r][v], d, c + v * kStep);
    advance_pointer(c, gemm.c_row_stride);
  }
}

/// The part of a batch that one call of multiply_tiles() computes.
struct TileRange {
  int first_product;
  int last_product;
  int first_row;
  int last_row;
  int first_column;
  int last_column;
};

template <Product kProduct, class Tag, int kVectorCount, int kRowCount>
HWY_NOINLINE void multiply_tiles(const Gemm& original, const TileRange range) {
  constexpr int kWidth = kVectorCount * hn::MaxLanes(Tag{});
  const Gemm batch = original;  // A copy cannot alias C, so its fields stay in registers.
  for (int index = range.first_product; index < range.last_product; ++index) {
    const Gemm gemm = batch.get_product(index);
    for (int column = range.first_column; column < range.last_column; column += kWidth) {
      float* c = gemm.c + range.first_row * gemm.c_row_stride + column;
      for (int row = range.first_row; row < range.last_row; row += kRowCount) {
        multiply_tile<kProduct, Tag, kVectorCount, kRowCount>(
            gemm, gemm.a + row * gemm.a_row_stride, gemm.b + column, c);
      }
    }
  }
}

using TileKernel = void (*)(const Gemm&, TileRange);

template <Product kProduct, class Tag, int kVectorCount, int kMaxRowCount>
TileKernel get_tile_kernel(int row_count) {
  if constexpr (kMaxRowCount > 1) {
    if (row_count < kMaxRowCount)
      return get_tile_kernel<kProduct, Tag, kVectorCount, kMaxRowCount - 1>(row_count);
  }
  return multiply_tiles<kProduct, Tag, kVectorCount, kMaxRowCount>;
}

/// Computes every whole panel of kVectorCount vectors from `column` on, and advances `column`. The
/// rows are split into tiles whose heights differ by at most 1, because a short last tile would
/// have too few accumulators to hide the latency of a multiply-add.
template <Product kProduct, int kMaxRowCount, int kVectorCount, class Tag>
HWY_INLINE void multiply_panels(Tag /*d*/, const Gemm& gemm, int& column) {
  constexpr int kWidth = kVectorCount * hn::MaxLanes(Tag{});
  const int first = column;
  column += (gemm.column_count - first) / kWidth * kWidth;
  if (column == first || gemm.row_count == 0) return;
  const int tile_count = ceil_div(gemm.row_count, kMaxRowCount);
  const int height = gemm.row_count / tile_count;
  const int taller_count = gemm.row_count % tile_count;
  const int taller_row = height * (tile_count - taller_count);
  const TileKernel kernel = get_tile_kernel<kProduct, Tag, kVectorCount, kMaxRowCount>(height);
  if (taller_count == 0) return kernel(gemm, {0, gemm.batch_size, 0, taller_row, first, column});
  const TileKernel taller = get_tile_kernel<kProduct, Tag, kVectorCount, kMaxRowCount>(height + 1);
  for (int index = 0; index < gemm.batch_size; ++index) {
    kernel(gemm, {index, index + 1, 0, taller_row, first, column});
    taller(gemm, {index, index + 1, taller_row, gemm.row_count, first, column});
  }
}

/// Computes every whole vector of columns, and returns the number of those columns.
template <Product kProduct>
int multiply_vectors(const Gemm& gemm) {
  const hn::ScalableTag<float> d;
  int column = 0;
  if (gemm.row_count == 1) multiply_panels<kProduct, 1, 8>(d, gemm, column);
  if constexpr (HWY_TARGET == HWY_AVX3) {  // 24 accumulators in 32 registers, else 12 in 16.
    multiply_panels<kProduct, 6, 4>(d, gemm, column);
    multiply_panels<kProduct, 8, 2>(d, gemm, column);
  } else {
    if (gemm.row_count <= 2) multiply_panels<kProduct, 2, 4>(d, gemm, column);
    multiply_panels<kProduct, 6, 2>(d, gemm, column);
  }
  multiply_panels<kProduct, 8, 1>(d, gemm, column);
  return column;
}

void multiply_float32(const Gemm& gemm) {
  int column = multiply_vectors<Product::kFloat32>(gemm);
  multiply_panels<Product::kFloat32, 4, 1>(hn::CappedTag<float, 4>{}, gemm, column);
  multiply_panels<Product::kFloat32, 4, 1>(hn::CappedTag<float, 1>{}, gemm, column);
}

void multiply_bf16(const Gemm& gemm) {
#if HWY_TARGET == HWY_AVX3
  if (uses_amx()) return run_gemm_amx(gemm);
  if (has_bf16_dot_product()) {
    multiply_vectors<Product::kBf16>(gemm);
    return;
  }
#endif
  int column = 0;
  multiply_panels<Product::kEmulatedBf16, 4, 1>(hn::ScalableTag<float>{}, gemm, column);
}

SimdTarget get_compiled_target() {
  if constexpr (HWY_TARGET == HWY_AVX3) return SimdTarget::kAvx512;
  return HWY_TARGET == HWY_AVX2 ? SimdTarget::kAvx2 : SimdTarget::kBaseline;
}

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

// The kernels' AVX-512, bfloat16 and AMX code is compiled only for HWY_AVX3. Highway would prefer a
// newer target, such as AVX3_ZEN4 or AVX3_SPR, and so bypass that code.
static_assert((HWY_TARGETS & (HWY_AVX3 - 1)) == 0,
              "HWY_DISABLED_TARGETS must include every x86 target newer than HWY_AVX3");

HWY_EXPORT(get_compiled_target);
HWY_EXPORT(multiply_float32);
HWY_EXPORT(multiply_bf16);

// Defined here because a translation unit of its own would parse Highway again for each target.
SimdTarget get_simd_target() { return HWY_DYNAMIC_DISPATCH(get_compiled_target)(); }

void run_gemm(const Gemm& gemm) { HWY_DYNAMIC_DISPATCH(multiply_float32)(gemm); }

void run_gemm_bf16(const Gemm& gemm) { HWY_DYNAMIC_DISPATCH(multiply_bf16)(gemm); }

}  // namespace rfprint::cpu
#endif
