// The spectrogram on a CPU with 8 or more lanes. A frame is an 8 x 8 matrix with one row in each
// vector: 8-point FFTs of the columns, twiddle factors, a transposition, and the same FFTs again.
#include "kernels/cpu/spectrogram.hpp"

#include <algorithm>

#include "kernels/base/parallel.hpp"
#include "kernels/base/simd_team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/spectrogram.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rfprint::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

constexpr int kBins = Spectrogram::kBins;
constexpr int kHopLength = Spectrogram::kHopLength;
constexpr ptrdiff_t kSide = 8;
using RowTag = hn::FixedTag<float, kSide>;
using Row = hn::Vec<RowTag>;
using ComplexRow = PlanarVector<Row>;

struct alignas(64) FrameTables {
  FrameTables() {
    for (int i = 0; i < kBins; ++i) {
      window[i] = 0.5F - 0.5F * std::cos(kTwoPi * static_cast<float>(i) / kBins);
      const auto exponent = static_cast<int>(i / kSide * (i % kSide));
      twiddles[0][i] = std::cos(kTwoPi * static_cast<float>(exponent) / kBins);
      twiddles[1][i] = -std::sin(kTwoPi * static_cast<float>(exponent) / kBins);
    }
  }

  float window[kBins];
  float twiddles[2][kBins];  ///< Real and imaginary parts.
};

/// Calls store(k, bin) for the DFT of load(n).
template <class Load, class Store>
HWY_INLINE void compute_dft8(Load load, Store store) {
  ComplexRow halves[2][4];
  RF_UNROLL
  for (int parity = 0; parity < 2; ++parity) {
    RF_UNROLL
    for (int i = 0; i < 4; ++i) halves[parity][i] = load(2 * i + parity);
    compute_dft4<Direction::kForward>(halves[parity]);
  }
  const Row scale = hn::Set(RowTag{}, 0.707106781F);
  RF_UNROLL
  for (int k = 0; k < 4; ++k) {
    const ComplexRow even = halves[0][k];
    ComplexRow odd = halves[1][k];
    if (k % 2 == 1) odd = {(odd.re + odd.im) * scale, (odd.im - odd.re) * scale};
    store(k, k < 2 ? even + odd : ComplexRow{even.re + odd.im, even.im - odd.re});
    store(k + 4, k < 2 ? even - odd : ComplexRow{even.re - odd.im, even.im + odd.re});
  }
}

/// Writes 4 columns of the 8 x 8 `matrix`, from `first_column` on, to `columns`. The loads exchange
/// the halves of the vectors, which as a shuffle is slow.
HWY_INLINE void load_columns(const float* matrix, ptrdiff_t first_column, Row* columns) {
  const RowTag d;
  const hn::Half<RowTag> half;
  const hn::Repartition<double, RowTag> pair_tag;
  Row rows[4];
  RF_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float* source = matrix + i * kSide + first_column;
    rows[i] = hn::Combine(d, hn::Load(half, source + 4 * kSide), hn::Load(half, source));
  }
  RF_UNROLL
  for (ptrdiff_t i = 0; i < 2; ++i) {
    const auto interleave = [&](Row a, Row b) RF_SIMD_LAMBDA {
      return hn::BitCast(pair_tag,
                         i == 0 ? hn::InterleaveLower(d, a, b) : hn::InterleaveUpper(d, a, b));
    };
    const auto first = interleave(rows[0], rows[1]);
    const auto second = interleave(rows[2], rows[3]);
    columns[2 * i] = hn::BitCast(d, hn::InterleaveLower(pair_tag, first, second));
    columns[2 * i + 1] = hn::BitCast(d, hn::InterleaveUpper(pair_tag, first, second));
  }
}

/// The first half of a frame's FFT, from its samples to `matrix`: [re or im][kBins].
HWY_INLINE void transform_columns(const FrameTables& tables, const float* re, const float* im,
                                  float* matrix) {
  const RowTag d;
  compute_dft8(
      [&](int n) RF_SIMD_LAMBDA {
        const Row window = hn::Load(d, tables.window + n * kSide);
        return ComplexRow{hn::Load(d, re + n * kSide) * window,
                          hn::Load(d, im + n * kSide) * window};
      },
      [&](int k, ComplexRow z) RF_SIMD_LAMBDA {
        const Row cosine = hn::Load(d, tables.twiddles[0] + k * kSide);
        const Row sine = hn::Load(d, tables.twiddles[1] + k * kSide);
        if (k > 0)
          z = {hn::NegMulAdd(z.im, sine, z.re * cosine), hn::MulAdd(z.re, sine, z.im * cosine)};
        hn::Store(z.re, d, matrix + k * kSide);
        hn::Store(z.im, d, matrix + kBins + k * kSide);
      });
}

/// The second half. Calls store(index of the first bin, bins), with frequency 0 at index kBins / 2.
template <class Store>
HWY_INLINE void transform_rows(const float* matrix, Store store) {
  Row re[kSide];
  Row im[kSide];
  RF_UNROLL
  for (int first = 0; first < kSide; first += 4) {
    load_columns(matrix, first, re + first);
    load_columns(matrix + kBins, first, im + first);
  }
  compute_dft8([&](int n) RF_SIMD_LAMBDA { return ComplexRow{re[n], im[n]}; },
               [&](int k, ComplexRow z) RF_SIMD_LAMBDA { store((k + 4) % kSide * kSide, z); });
}

HWY_FLATTEN void transform_packet(const Spectrogram op, const FrameTables& tables, int packet) {
  // Each stage handles a chunk of frames, so that consecutive iterations are independent.
  constexpr int kChunkFrameCount = 20;
  constexpr int kOverlap = kBins - kHopLength;
  const RowTag d;
  HWY_ALIGN float samples[2][kChunkFrameCount * kHopLength + kOverlap];
  HWY_ALIGN float matrices[kChunkFrameCount][2 * kBins];
  HWY_ALIGN float powers[kChunkFrameCount * kBins];
  HWY_ALIGN float levels_db[kBins] = {};
  for (int first = 0; first < op.frame_count; first += kChunkFrameCount) {
    const int frame_count = std::min(kChunkFrameCount, op.frame_count - first);
    const Complex* source = op.samples + extent(packet, op.pitch) + extent(first, kHopLength);
    Complex* stft =
        op.stft != nullptr ? op.stft + (extent(packet, op.frame_count) + first) * kBins : nullptr;
    for (int i = 0; i < frame_count * kHopLength + kOverlap; i += kSide) {
      ComplexRow z;
      hn::LoadInterleaved2(d, &source[i].re, z.re, z.im);
      hn::Store(z.re, d, samples[0] + i);
      hn::Store(z.im, d, samples[1] + i);
      if (packet + 1 < op.packet_count) SimdTeam::prefetch(source + op.pitch + i, kSide);
    }
    for (ptrdiff_t frame = 0; frame < frame_count; ++frame) {
      if (stft != nullptr) SimdTeam::prefetch(stft + frame * kBins, kBins);
      transform_columns(tables, samples[0] + frame * kHopLength, samples[1] + frame * kHopLength,
                        matrices[frame]);
    }
    for (ptrdiff_t frame = 0; stft != nullptr && frame < frame_count; ++frame) {
      transform_rows(matrices[frame], [&](ptrdiff_t bin, ComplexRow z) RF_SIMD_LAMBDA {
        hn::StoreInterleaved2(z.re, z.im, d, &stft[frame * kBins + bin].re);
      });
    }
    if (op.cis == nullptr) continue;
    for (ptrdiff_t frame = 0; frame < frame_count; ++frame) {
      transform_rows(matrices[frame], [&](ptrdiff_t bin, ComplexRow z) RF_SIMD_LAMBDA {
        hn::Store(z.re * z.re + z.im * z.im, d, powers + frame * kBins + bin);
      });
    }
    const float* frame_powers = powers;
    // The barrier keeps GCC from jamming two frames into a loop that it does not vectorize.
    for (int frame = 0; frame < frame_count; ++frame, advance_pointer(frame_powers, kBins)) {
      float* row = op.get_cis_row(packet, first + frame);
#pragma GCC ivdep
      for (int i = 0; i < kBins; ++i)
        row[i] = Spectrogram::update_level(frame_powers[i], levels_db[i]);
    }
  }
}

bool compute_spectrogram(const Spectrogram& op) {
  static const FrameTables tables;
  parallel_for(ceil_div(op.packet_count, Spectrogram::kTeamsPerTask), [&](int task) {
    const int first = task * Spectrogram::kTeamsPerTask;
    for (int i = first; i < std::min(op.packet_count, first + Spectrogram::kTeamsPerTask); ++i)
      transform_packet(op, tables, i);
  });
  return true;
}

#else

bool compute_spectrogram(const Spectrogram& /*op*/) { return false; }

#endif

}  // namespace
}  // namespace rfprint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rfprint::cpu {

HWY_EXPORT(compute_spectrogram);
bool try_fft_spectrogram(const Spectrogram& op) {
  return HWY_DYNAMIC_DISPATCH(compute_spectrogram)(op);
}

}  // namespace rfprint::cpu
#endif
