// Mixed-radix Stockham autosort FFT on interleaved samples.
//
// A pass of radix R on `stride` interleaved transforms of length n computes, for each group
// g < n / R and each q < stride,
//   y[q + stride (R g + k)] = exp(-+j 2 pi g k / n) DFT_k(x[q + stride (g + r n / R)], r < R).
// The first pass has radix 4 or 8 and a stride of 1, and is vectorized over g. The others are
// vectorized over q.
#include "kernels/base/fft.hpp"

#include <fmt/format.h>

#include <bit>
#include <complex>
#include <map>
#include <mutex>
#include <numbers>
#include <span>

#include "rfprint/error.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/base/fft.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rfprint::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::CappedTag<float, 8>;
using SampleTag = hn::Repartition<double, FloatTag>;  // One lane for each Complex.
using Vector = hn::Vec<FloatTag>;
constexpr ptrdiff_t kSamplesPerVector = hn::MaxLanes(SampleTag());

HWY_INLINE Vector load_samples(const Complex* samples) {
  return hn::LoadU(FloatTag(), &samples->re);
}

template <class V>
HWY_INLINE void store_samples(V values, Complex* samples) {
  hn::StoreU(hn::BitCast(FloatTag(), values), FloatTag(), &samples->re);
}

HWY_INLINE Vector broadcast_sample(Complex sample) {
  return hn::BitCast(FloatTag(), hn::Set(SampleTag(), std::bit_cast<double>(sample)));
}

/// Twiddle factors w as the pairs (w.re, w.re) and (-w.im, w.im).
struct Twiddles {
  Vector real_pairs;
  Vector imaginary_pairs;
};

HWY_INLINE Twiddles unpack_twiddles(Vector twiddles) {
  return {hn::DupEven(twiddles), hn::Xor(hn::DupOdd(twiddles), broadcast_sample({-0.0F, 0.0F}))};
}

HWY_INLINE Vector apply_twiddles(Vector x, Twiddles twiddles) {
  return hn::MulAdd(x, twiddles.real_pairs, hn::Reverse2(FloatTag(), x) * twiddles.imaginary_pairs);
}

// In the butterflies, `signs` is (1, -1) forward and (-1, 1) inverse, so that
// Reverse2(x) * signs is x times -j or j.
HWY_INLINE void compute_butterfly(Vector /*signs*/, Vector (&x)[2]) {
  const Vector difference = x[0] - x[1];
  x[0] = x[0] + x[1];
  x[1] = difference;
}

HWY_INLINE void compute_butterfly(Vector signs, Vector (&x)[4]) {
  const Vector even_sum = x[0] + x[2];
  const Vector even_difference = x[0] - x[2];
  const Vector odd_sum = x[1] + x[3];
  const Vector odd_difference = hn::Reverse2(FloatTag(), x[1] - x[3]);
  x[0] = even_sum + odd_sum;
  x[1] = hn::MulAdd(odd_difference, signs, even_difference);
  x[2] = even_sum - odd_sum;
  x[3] = hn::NegMulAdd(odd_difference, signs, even_difference);
}

HWY_INLINE void compute_butterfly(Vector signs, Vector (&x)[8]) {
  const FloatTag tag;
  Vector even[4] = {x[0], x[2], x[4], x[6]};
  Vector odd[4] = {x[1], x[3], x[5], x[7]};
  compute_butterfly(signs, even);
  compute_butterfly(signs, odd);
  const Vector sqrt_half = hn::Set(tag, std::numbers::sqrt2_v<float> / 2);
  const Vector scales[4] = {hn::Set(tag, 1), sqrt_half, signs, sqrt_half};
  odd[1] = hn::MulAdd(hn::Reverse2(tag, odd[1]), signs, odd[1]);
  odd[2] = hn::Reverse2(tag, odd[2]);
  odd[3] = hn::MulSub(hn::Reverse2(tag, odd[3]), signs, odd[3]);
#pragma GCC unroll 4
  for (int k = 0; k < 4; ++k) {
    x[k] = hn::MulAdd(odd[k], scales[k], even[k]);
    x[k + 4] = hn::NegMulAdd(odd[k], scales[k], even[k]);
  }
}

/// Returns exp(j 2 pi `k` / `radix`) for a `radix` of 3, 5 or 7.
constexpr Complex get_root_of_unity(int k, int radix) {
  constexpr Complex kRoots[3][4] = {
      {{1, 0}, {-0.5F, 0.866025404F}},
      {{1, 0}, {0.309016994F, 0.951056516F}, {-0.809016994F, 0.587785252F}},
      {{1, 0},
       {0.623489802F, 0.781831482F},
       {-0.222520934F, 0.974927912F},
       {-0.900968868F, 0.433883739F}}};
  const auto& roots = kRoots[radix / 2 - 1];
  return k % radix <= radix / 2 ? roots[k % radix] : conj(roots[radix - k % radix]);
}

/// An odd radix. Outputs k and kRadix - k share the sums and differences of mirrored inputs.
template <int kRadix>
HWY_INLINE void compute_butterfly(Vector signs, Vector (&x)[kRadix]) {
  const FloatTag tag;
  constexpr int kPairCount = kRadix / 2;
  const Vector first = x[0];
  Vector sums[kPairCount];
  Vector differences[kPairCount];
#pragma GCC unroll 3
  for (int r = 0; r < kPairCount; ++r) {
    sums[r] = x[r + 1] + x[kRadix - 1 - r];
    differences[r] = hn::Reverse2(tag, x[r + 1] - x[kRadix - 1 - r]);
    x[0] = x[0] + sums[r];
  }
#pragma GCC unroll 3
  for (int k = 1; k <= kPairCount; ++k) {
    Vector even = first;
    Vector odd = hn::Zero(tag);
#pragma GCC unroll 3
    for (int r = 0; r < kPairCount; ++r) {
      const Complex root = get_root_of_unity(k * (r + 1), kRadix);
      even = hn::MulAdd(sums[r], hn::Set(tag, root.re), even);
      odd = hn::MulAdd(differences[r], hn::Set(tag, root.im), odd);
    }
    x[k] = hn::MulAdd(odd, signs, even);
    x[kRadix - k] = hn::NegMulAdd(odd, signs, even);
  }
}

template <int kRadix>
HWY_INLINE void load_and_transform(const Complex* input, ptrdiff_t step, Vector signs,
                                   Vector (&x)[kRadix]) {
#pragma GCC unroll 8
  for (int r = 0; r < kRadix; ++r) x[r] = load_samples(input + r * step);
  compute_butterfly(signs, x);
}

/// Stores sample i of rows[k] at output[kPitch i + k], for i and k below kSamplesPerVector.
template <ptrdiff_t kPitch>
HWY_INLINE void store_transposed(const Vector* rows, Complex* output) {
  const SampleTag tag;
  const auto get_row = [&](int k) HWY_ATTR { return hn::BitCast(tag, rows[k]); };
  const auto even_01 = hn::InterleaveLower(tag, get_row(0), get_row(1));
  const auto odd_01 = hn::InterleaveUpper(tag, get_row(0), get_row(1));
  if constexpr (kSamplesPerVector == 2) {
    store_samples(even_01, output);
    store_samples(odd_01, output + kPitch);
  } else {
    const auto even_23 = hn::InterleaveLower(tag, get_row(2), get_row(3));
    const auto odd_23 = hn::InterleaveUpper(tag, get_row(2), get_row(3));
    store_samples(hn::ConcatLowerLower(tag, even_23, even_01), output);
    store_samples(hn::ConcatLowerLower(tag, odd_23, odd_01), output + kPitch);
    store_samples(hn::ConcatUpperUpper(tag, even_23, even_01), output + 2 * kPitch);
    store_samples(hn::ConcatUpperUpper(tag, odd_23, odd_01), output + 3 * kPitch);
  }
}

/// The twiddle factors have shape [k - 1][group].
template <int kRadix>
HWY_INLINE void run_first_pass(const Fft::Pass& pass, Vector signs, const Complex* input,
                               Complex* output) {
  const ptrdiff_t group_count = pass.group_count;
  const Complex* twiddles = pass.twiddles.data();
  for (ptrdiff_t first = 0; first < group_count; first += kSamplesPerVector) {
    // A last partial vector overlaps the previous one.
    const ptrdiff_t group = min_value(first, group_count - kSamplesPerVector);
    Vector x[kRadix];
    load_and_transform(input + group, group_count, signs, x);
#pragma GCC unroll 8
    for (int k = 1; k < kRadix; ++k) {
      x[k] = apply_twiddles(
          x[k], unpack_twiddles(load_samples(twiddles + (k - 1) * group_count + group)));
    }
#pragma GCC unroll 4
    for (int k = 0; k < kRadix; k += kSamplesPerVector)
      store_transposed<kRadix>(x + k, output + kRadix * group + k);
  }
}

/// The twiddle factors have shape [group][k - 1][2], as the pairs of Twiddles. The last pass has
/// none, and may run in place.
template <int kRadix, bool kIsLast>
HWY_INLINE void run_pass_of_radix(const Fft::Pass& pass, ptrdiff_t stride, Vector signs,
                                  const Complex* input, Complex* output) {
  const ptrdiff_t group_count = kIsLast ? 1 : pass.group_count;
  const Complex* all_twiddles = pass.twiddles.data();
  for (ptrdiff_t group = 0; group < group_count; ++group) {
    for (ptrdiff_t q = 0; q < stride; q += kSamplesPerVector) {
      Vector x[kRadix];
      load_and_transform(input + stride * group + q, stride * group_count, signs, x);
#pragma GCC unroll 8
      for (int k = 0; k < kRadix; ++k) {
        if (!kIsLast && k > 0) {
          const Complex* pairs = all_twiddles + 2 * (group * (kRadix - 1) + k - 1);
          x[k] = apply_twiddles(x[k], {broadcast_sample(pairs[0]), broadcast_sample(pairs[1])});
        }
        store_samples(x[k], output + stride * (kRadix * group + k) + q);
      }
    }
  }
}

template <bool kIsLast>
HWY_INLINE void run_later_pass(const Fft::Pass& pass, ptrdiff_t stride, Vector signs,
                               const Complex* input, Complex* output) {
  switch (pass.radix) {
    case 2:
      return run_pass_of_radix<2, kIsLast>(pass, stride, signs, input, output);
    case 3:
      return run_pass_of_radix<3, kIsLast>(pass, stride, signs, input, output);
    case 4:
      return run_pass_of_radix<4, kIsLast>(pass, stride, signs, input, output);
    case 5:
      return run_pass_of_radix<5, kIsLast>(pass, stride, signs, input, output);
    case 7:
      return run_pass_of_radix<7, kIsLast>(pass, stride, signs, input, output);
    default:
      return run_pass_of_radix<8, kIsLast>(pass, stride, signs, input, output);
  }
}

/// `sign` is 1 for the forward transform and -1 for the inverse. The passes alternate between
/// `scratch` and `output`.
void transform_samples(std::span<const Fft::Pass> passes, float sign, const Complex* input,
                       Complex* scratch, Complex* output) {
  const Vector signs = broadcast_sample({sign, -sign});
  ptrdiff_t stride = passes[0].radix;
  if (stride == 8) {
    run_first_pass<8>(passes[0], signs, input, scratch);
  } else {
    run_first_pass<4>(passes[0], signs, input, scratch);
  }
  Complex* source = scratch;
  Complex* target = output;
  for (const Fft::Pass& pass : passes.subspan(1, passes.size() - 2)) {
    run_later_pass<false>(pass, stride, signs, source, target);
    std::swap(source, target);
    stride *= pass.radix;
  }
  run_later_pass<true>(passes.back(), stride, signs, source, output);
}

}  // namespace
}  // namespace rfprint::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint {

HWY_EXPORT(transform_samples);

namespace {

/// Returns the radix of the pass that splits transforms of `length` points, or 0 if there is none.
int select_radix(int length) {
  if (length % 16 == 0 && length % 32 != 0) return 4;  // Two radix-4 passes, not radix 8 and 2.
  for (const int radix : {8, 4, 2, 3, 5, 7}) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

}  // namespace

bool Fft::is_size_supported(int size) {
  if (size < kMinSize || size > kMaxSize || size % 4 != 0) return false;
  while (select_radix(size) != 0) size /= select_radix(size);
  return size == 1;
}

const Fft& Fft::get_cached(int size, Direction direction) {
  static std::mutex mutex;
  static std::map<std::pair<int, Direction>, Fft> cache;
  const std::lock_guard lock(mutex);
  return cache.try_emplace({size, direction}, size, direction).first->second;
}

Fft::Fft(int size, Direction direction) : sign_(direction == Direction::kForward ? 1 : -1) {
  if (!is_size_supported(size)) {
    throw Error(fmt::format(
        "FFT size is {}; expected a multiple of 4 from {} to {} with no prime factor above 7", size,
        kMinSize, kMaxSize));
  }
  for (int length = size; length > 1; length /= passes_.back().radix) {
    const int radix = select_radix(length);
    const int group_count = length / radix;
    const bool is_first = length == size;
    std::vector<Complex> twiddles(extent(is_first ? 1 : 2, radix - 1, group_count));
    for (int group = 0; group < group_count; ++group) {
      for (int k = 1; k < radix; ++k) {
        const std::complex<float> twiddle(
            std::polar(1.0, -2 * std::numbers::pi * sign_ * group * k / length));
        if (is_first) {
          twiddles[extent(k - 1, group_count) + group] = {twiddle.real(), twiddle.imag()};
          continue;
        }
        Complex* pairs = &twiddles[2 * (extent(group, radix - 1) + k - 1)];
        pairs[0] = {twiddle.real(), twiddle.real()};
        pairs[1] = {-twiddle.imag(), twiddle.imag()};
      }
    }
    passes_.push_back({radix, group_count, std::move(twiddles)});
  }
}

void Fft::operator()(const Complex* input, Complex* output) const {
  thread_local const auto scratch = hwy::AllocateAligned<Complex>(kMaxSize);
  HWY_DYNAMIC_DISPATCH(transform_samples)(passes_, sign_, input, scratch.get(), output);
}

}  // namespace rfprint
#endif
