// 20-point FFTs, with one channel in each SIMD lane. Included once per SIMD target.
#if defined(RFPRINT_FFT20_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RFPRINT_FFT20_INL
#undef RFPRINT_FFT20_INL
#else
#define RFPRINT_FFT20_INL
#endif

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {

/// Replaces the 5 values at `x` by their unnormalized DFT.
template <Direction kDirection>
HWY_INLINE void compute_dft5(ComplexVector* x) {
  const auto multiply_add = [](float factor, ComplexVector a, ComplexVector b) RF_SIMD_LAMBDA {
    return ComplexVector{hn::MulAdd(hn::Set(D{}, factor), a.re, b.re),
                         hn::MulAdd(hn::Set(D{}, factor), a.im, b.im)};
  };
  // Of the angles 2 pi / 5 and 4 pi / 5.
  constexpr float kCosine[] = {0.309016994F, -0.809016994F};
  constexpr float kSineRatio = 0.618033989F;
  const V sine = hn::Set(D{}, 0.951056516F);
  const ComplexVector sums[] = {x[1] + x[4], x[2] + x[3]};
  const ComplexVector differences[] = {x[1] - x[4], x[3] - x[2]};
  RF_UNROLL
  for (int i = 0; i < 2; ++i) {
    const ComplexVector even =
        multiply_add(kCosine[1 - i], sums[1], multiply_add(kCosine[i], sums[0], x[0]));
    const ComplexVector odd =
        multiply_add(i == 0 ? -kSineRatio : kSineRatio, differences[1 - i], differences[i]);
    const int k = kDirection == Direction::kForward ? 1 + i : 4 - i;
    x[k] = {hn::MulAdd(sine, odd.im, even.re), hn::NegMulAdd(sine, odd.re, even.im)};
    x[5 - k] = {hn::NegMulAdd(sine, odd.im, even.re), hn::MulAdd(sine, odd.re, even.im)};
  }
  x[0] = x[0] + sums[0] + sums[1];
}

/// Returns the rank of index `k` in the order in which compute_dft20() stores.
constexpr int get_store_rank(int k) { return k % 4 * 5 + k % 5; }

/// Calls store(k, bin) for the unnormalized DFT of load(n). It is the prime-factor algorithm, which
/// has no twiddle factors. Each value is loaded just before its butterfly and stored just after,
/// which minimizes register spills.
template <Direction kDirection, class Load, class Store>
HWY_INLINE void compute_dft20(Load load, Store store) {
  ComplexVector stage[5][4];
  RF_UNROLL
  for (int n = 0; n < 5; ++n) {
    RF_UNROLL
    for (int i = 0; i < 4; ++i) stage[n][i] = load((4 * n + 5 * i) % 20);
    compute_dft4<kDirection>(stage[n]);
  }
  RF_UNROLL
  for (int k = 0; k < 4; ++k) {
    ComplexVector bins[5];
    RF_UNROLL
    for (int n = 0; n < 5; ++n) bins[n] = stage[n][k];
    compute_dft5<kDirection>(bins);
    RF_UNROLL
    for (int i = 0; i < 5; ++i) store((5 * k + 16 * i) % 20, bins[i]);
  }
}

}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
