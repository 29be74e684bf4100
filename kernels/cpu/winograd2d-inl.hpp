// Winograd's F(4 x 4, 3 x 3), which convolves a tile of 4 x 4 pixels with 36 multiplications
// instead of 144 (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"). Included
// once per SIMD target.
#if defined(RFPRINT_WINOGRAD2D_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RFPRINT_WINOGRAD2D_INL
#undef RFPRINT_WINOGRAD2D_INL
#else
#define RFPRINT_WINOGRAD2D_INL
#endif

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {

template <int kRows, int kColumns>
struct TransformMatrix {
  static constexpr int kRowCount = kRows;
  static constexpr int kColumnCount = kColumns;

  constexpr TransformMatrix<kColumns, kRows> transpose() const {
    TransformMatrix<kColumns, kRows> result{};
    for (int i = 0; i < kRows * kColumns; ++i)
      result.values[i % kColumns][i / kColumns] = values[i / kColumns][i % kColumns];
    return result;
  }

  float values[kRows][kColumns];
};

// The interpolation points are 0, a, -a, b, -b and infinity. These values of a and b give less
// rounding error than 1 and 2, and their powers are exact in float32.
inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kA2 = kA * kA;
inline constexpr float kB2 = kB * kB;
inline constexpr float kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
inline constexpr float kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

// clang-format off
inline constexpr TransformMatrix<6, 6> kInputTransform{{
    {kA2 * kB2, 0,         -kA2 - kB2, 0,          1, 0},
    {0,         -kA * kB2, -kB2,       kA,         1, 0},
    {0,         kA * kB2,  -kB2,       -kA,        1, 0},
    {0,         -kB * kA2, -kA2,       kB,         1, 0},
    {0,         kB * kA2,  -kA2,       -kB,        1, 0},
    {0,         kA2 * kB2, 0,          -kA2 - kB2, 0, 1}}};
inline constexpr TransformMatrix<6, 3> kWeightTransform{{
    {1 / (kA2 * kB2), 0,             0},
    {kScaleA,         kScaleA * kA,  kScaleA * kA2},
    {kScaleA,         -kScaleA * kA, kScaleA * kA2},
    {kScaleB,         kScaleB * kB,  kScaleB * kB2},
    {kScaleB,         -kScaleB * kB, kScaleB * kB2},
    {0,               0,             1}}};
inline constexpr TransformMatrix<4, 6> kOutputTransform{{
    {1, 1,        1,         1,        1,         0},
    {0, kA,       -kA,       kB,       -kB,       0},
    {0, kA2,      kA2,       kB2,      kB2,       0},
    {0, kA * kA2, -kA * kA2, kB * kB2, -kB * kB2, 1}}};
// clang-format on
inline constexpr auto kInputAdjoint = kInputTransform.transpose();
inline constexpr auto kWeightAdjoint = kWeightTransform.transpose();
inline constexpr auto kOutputAdjoint = kOutputTransform.transpose();

/// Returns row `row` of kMatrix times `x`. Once the loops are unrolled, zeros cost nothing and ones
/// need no multiplication.
template <const auto& kMatrix>
HWY_INLINE V multiply_row(int row, const V* x) {
  V sum = hn::Zero(D{});
  bool is_empty = true;
  RF_UNROLL
  for (int i = 0; i < kMatrix.kColumnCount; ++i) {
    if (kMatrix.values[row][i] != 1) continue;
    sum = is_empty ? x[i] : sum + x[i];
    is_empty = false;
  }
  RF_UNROLL
  for (int i = 0; i < kMatrix.kColumnCount; ++i) {
    const float factor = kMatrix.values[row][i];
    if (factor == 0 || factor == 1) continue;
    sum = is_empty ? x[i] * hn::Set(D{}, factor) : hn::MulAdd(x[i], hn::Set(D{}, factor), sum);
    is_empty = false;
  }
  return sum;
}

/// Computes kMatrix X kMatrix^T. It calls load(row, column) for X in row-major order, and
/// store(row, column, value) for the result in column-major order.
template <const auto& kMatrix, class Load, class Store>
HWY_INLINE void transform_tile(Load load, Store store) {
  constexpr int kInputSize = kMatrix.kColumnCount;
  constexpr int kOutputSize = kMatrix.kRowCount;
  V columns[kOutputSize][kInputSize];
  RF_UNROLL
  for (int row = 0; row < kInputSize; ++row) {
    V x[kInputSize];
    RF_UNROLL
    for (int column = 0; column < kInputSize; ++column) x[column] = load(row, column);
    RF_UNROLL
    for (int column = 0; column < kOutputSize; ++column)
      columns[column][row] = multiply_row<kMatrix>(column, x);
  }
  RF_UNROLL
  for (int column = 0; column < kOutputSize; ++column) {
    RF_UNROLL
    for (int row = 0; row < kOutputSize; ++row)
      store(row, column, multiply_row<kMatrix>(row, columns[column]));
  }
}

/// Transforms the tile that `load` returns, and stores its 36 planes `stride` floats apart.
template <const auto& kMatrix, class Load>
HWY_INLINE void transform_to_planes(Load load, float* destination, ptrdiff_t stride) {
  transform_tile<kMatrix>(load, [&](int /*row*/, int /*column*/, V value) RF_SIMD_LAMBDA {
    hn::Store(value, D{}, destination);
    advance_pointer(destination, stride);
  });
}

/// The counterpart of transform_to_planes(). It calls store(row, column, value) in row-major order.
template <const auto& kMatrix, class Store>
HWY_INLINE void transform_from_planes(const float* source, ptrdiff_t stride, Store store) {
  // The planes are in column-major order, so this transforms the transposed tile.
  transform_tile<kMatrix>(
      [&](int /*column*/, int /*row*/) RF_SIMD_LAMBDA {
        const V value = hn::Load(D{}, source);
        advance_pointer(source, stride);
        return value;
      },
      [&](int column, int row, V value) RF_SIMD_LAMBDA { store(row, column, value); });
}

}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
