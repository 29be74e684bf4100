// 16-point FFTs, with one channel in each SIMD lane. Included once per SIMD target.
#if defined(RFPRINT_FFT16_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RFPRINT_FFT16_INL
#undef RFPRINT_FFT16_INL
#else
#define RFPRINT_FFT16_INL
#endif

#include "kernels/cpu/conv_layout.hpp"
#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define RF_FOR_EACH_BIN(n) _Pragma("GCC unroll 16") for (int n = 0; (n) < kFftSize; ++(n))

/// Returns the difference from `n` to the next index that compute_dft16() loads or stores.
constexpr int get_next_bin_step(int n) { return n < 12 ? 4 : n < 15 ? -11 : 1; }

/// Returns `z` times the 16th root of unity with exponent `k`, from 0 to 9, of the transform.
template <Direction kDirection>
HWY_INLINE ComplexVector apply_twiddle(ComplexVector z, int k) {
  // cos(2 pi k / 16); the sine is the entry at |k - 4|.
  constexpr float kCosine[] = {1,  0.92387953F,  0.70710678F,  0.38268343F,
                               0,  -0.38268343F, -0.70710678F, -0.92387953F,
                               -1, -0.92387953F};
  constexpr bool kIsForward = kDirection == Direction::kForward;
  if (k == 0) return z;
  if (k == 4) return {kIsForward ? z.im : hn::Neg(z.im), kIsForward ? hn::Neg(z.re) : z.re};
  const V cosine = hn::Set(D{}, kCosine[k]);
  const V sine = hn::Set(D{}, (kIsForward ? -1.0F : 1.0F) * kCosine[k < 4 ? 4 - k : k - 4]);
  return {hn::NegMulAdd(z.im, sine, z.re * cosine), hn::MulAdd(z.re, sine, z.im * cosine)};
}

/// Calls store(k, bin) for the unnormalized DFT of load(n), in two radix-4 stages. Each value is
/// loaded just before its butterfly and stored just after, which minimizes register spills.
template <Direction kDirection, class Load, class Store>
HWY_INLINE void compute_dft16(Load load, Store store) {
  ComplexVector stage[4][4];
  RF_UNROLL
  for (int n = 0; n < 4; ++n) {
    RF_UNROLL
    for (int i = 0; i < 4; ++i) stage[n][i] = load(n + 4 * i);
    compute_dft4<kDirection>(stage[n]);
  }
  RF_UNROLL
  for (int k = 0; k < 4; ++k) {
    ComplexVector bins[4];
    RF_UNROLL
    for (int n = 0; n < 4; ++n) bins[n] = apply_twiddle<kDirection>(stage[n][k], n * k);
    compute_dft4<kDirection>(bins);
    RF_UNROLL
    for (int i = 0; i < 4; ++i) store(k + 4 * i, bins[i]);
  }
}

/// The part of a 32-bit word to which a value is stored: all of it as float32, or one half as
/// bfloat16. Store the low half first, because that clears the high half.
enum class WordPart : uint8_t { kWhole, kLow, kHigh };

HWY_INLINE WordPart get_word_half(int index) {
  return index % 2 == 0 ? WordPart::kLow : WordPart::kHigh;
}

HWY_INLINE void store_part(WordPart part, V value, float* destination) {
  const hn::RebindToUnsigned<D> du;
  const auto rounded = hn::BitCast(du, value) + hn::Set(du, 0x8000);
  if (part == WordPart::kLow) value = hn::BitCast(D{}, hn::ShiftRight<16>(rounded));
  if (part == WordPart::kHigh)
    value = hn::Or(hn::Load(D{}, destination),
                   hn::BitCast(D{}, hn::And(rounded, hn::Set(du, 0xFFFF0000))));
  hn::Store(value, D{}, destination);
}

/// 16 positions or bins of kLanes channels.
struct Fft16 {
  V re[kFftSize];
  V im[kFftSize];

  /// Both directions are unnormalized.
  HWY_INLINE void forward() { transform<Direction::kForward>(); }
  HWY_INLINE void inverse() { transform<Direction::kInverse>(); }

  /// Writes each bin as three planes, re + im, re and im, to one half of their words.
  HWY_INLINE void store_planes(float* destination, size_t plane, WordPart half) const {
    half == WordPart::kLow ? store_planes_as<WordPart::kLow>(destination, plane)
                           : store_planes_as<WordPart::kHigh>(destination, plane);
  }

 private:
  template <WordPart kPart>
  HWY_INLINE void store_planes_as(float* destination, size_t plane) const {
    RF_FOR_EACH_BIN(n) {
      store_part(kPart, re[n] + im[n], destination);
      store_part(kPart, re[n], destination + plane);
      store_part(kPart, im[n], destination + 2 * plane);
      advance_pointer(destination, 3 * plane);
    }
  }

  template <Direction kDirection>
  HWY_INLINE void transform() {
    compute_dft16<kDirection>([&](int n) RF_SIMD_LAMBDA { return ComplexVector{re[n], im[n]}; },
                              [&](int k, ComplexVector bin) RF_SIMD_LAMBDA {
                                re[k] = bin.re;
                                im[k] = bin.im;
                              });
  }
};

}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
