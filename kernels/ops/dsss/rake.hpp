// A RAKE receiver for Barker symbols, as team functions. Each finger is the Barker matched filter
// at one delay.
#pragma once

#include "kernels/ops/barker.hpp"

namespace rfprint::dsss {

/// Returns the multiple of a quarter turn that is nearest to the phase of `value`, from 0 to 3.
RF_HD_INLINE int quantize_phase(Complex value) {
  const int in_phase = value.re < 0 ? 2 : 0;
  const int quadrature = value.im < 0 ? 3 : 1;
  return fabsf(value.re) < fabsf(value.im) ? quadrature : in_phase;
}

/// Returns the phase change of a DBPSK or DQPSK symbol in quarter turns. `rotation` is the phasor
/// by which the CFO advances the carrier in one symbol.
RF_HD_INLINE int detect_phase_change(Complex symbol, Complex previous, Complex rotation,
                                     int bits_per_symbol) {
  const Complex change = symbol * conj(previous) * conj(rotation);
  return quantize_phase({change.re, bits_per_symbol == 2 ? change.im : 0});
}

/// Returns the scrambled bits of `count` phase changes.
RF_HD_INLINE uint64_t pack_phase_changes(const int* changes, int count, int bits_per_symbol) {
  const unsigned mask = (1U << bits_per_symbol) - 1;
  uint64_t bits = 0;
  for (int i = count; i-- > 0;) bits = bits << bits_per_symbol | (decode_dqpsk(changes[i]) & mask);
  return bits;
}

/// Returns the sum of x[index] conj(y). `products` holds the sums of the interleaved parts of x
/// times the real part of y, and times its imaginary part.
template <int kSize>
RF_HD_INLINE Complex get_conjugate_product(const float (&products)[2][kSize], int index) {
  return {products[0][2 * index] + products[1][2 * index + 1],
          products[0][2 * index + 1] - products[1][2 * index]};
}

/// The state of the receiver, in team-local memory. The `samples` arguments point to the start of a
/// symbol on the strongest path.
struct Rake {
  static constexpr int kFingerCount = 8;
  static constexpr int kMainFinger = 2;
  static constexpr int kMaxTrainingSymbols = 48;
  /// The length of the combined matched filter of all fingers.
  static constexpr int kFilterLength = kSymbolSamples + kFingerCount;

  /// Estimates each finger's gain relative to the main finger's over `symbol_count` symbols, which
  /// needs neither the data nor the CFO. The filter is scaled to give symbols of about unit power.
  template <class Team>
  RF_HD_INLINE void train(Team team, const Complex* samples, int symbol_count) {
    constexpr int kPadding = kSymbolSamples - 1;
    const float* parts = &(samples - kMainFinger)->re;
    constexpr int kGroupFloats = BarkerFilter::kGroupFloats;
    team.template parallel_for_2d<kGroupFloats>(symbol_count, [&](int symbol, int lane) {
      float outputs[2 * kFingerCount / kGroupFloats];
      BarkerFilter::filter_groups(parts + 2 * kSymbolSamples * symbol + lane, outputs);
      RF_UNROLL
      for (int i = 0; i < 2 * kFingerCount / kGroupFloats; ++i)
        fingers[symbol][i * kGroupFloats + lane] = outputs[i];
    });
    team.parallel_for(2 * (kPadding + kFilterLength), [&](int i) { gains[i] = 0; });
    team.parallel_for(2 * kFingerCount, [&](int i) {
      Complex total{};
      RF_NO_UNROLL
      for (int symbol = 0; symbol < symbol_count; ++symbol)
        total += get_finger(symbol, kMainFinger) * fingers[symbol][i];
      products[0][i] = total.re;
      products[1][i] = total.im;
    });
    const float energy = get_conjugate_product(products, kMainFinger).re + 1e-36F;
    const float scale = sqrtf(static_cast<float>(symbol_count)) / sqrtf(energy);
    team.parallel_for(kFingerCount, [&](int finger) {
      const Complex gain = get_conjugate_product(products, finger) * (1 / energy);
      gains[2 * (kPadding + finger)] = gain.re * scale;
      gains[2 * (kPadding + finger) + 1] = gain.im * scale;
    });
    team.parallel_for(2 * kFilterLength, [&](int i) {
      filter[i] = BarkerFilter::filter_at(gains + 2 * kPadding + i, -2);
    });
    team.parallel_for(kFilterLength, [&](int n) {
      quadrature_filter[2 * n] = -filter[2 * n + 1];
      quadrature_filter[2 * n + 1] = filter[2 * n];
    });
  }

  /// Returns the output of `finger` for symbol `symbol` of the last train().
  RF_HD_INLINE Complex get_finger(int symbol, int finger) const {
    return {fingers[symbol][2 * finger], fingers[symbol][2 * finger + 1]};
  }

  /// Writes the maximum-ratio combination of the fingers for each of `symbol_count` symbols.
  template <class Team>
  RF_HD_INLINE void despread(Team team, const Complex* samples, int symbol_count,
                             Complex* symbols) const {
    constexpr int kWidth = 8;
    team.parallel_for(symbol_count, [&](int symbol) {
      const float* parts = &(samples + (symbol * kSymbolSamples - kMainFinger))->re;
      float re[kWidth] = {};
      float im[kWidth] = {};
      RF_UNROLL
      for (int first = 0; first < 2 * kFilterLength; first += kWidth) {
        RF_NO_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          re[i] += parts[first + i] * filter[first + i];
          im[i] += parts[first + i] * quadrature_filter[first + i];
        }
      }
      float re_half[kWidth / 2];
      float im_half[kWidth / 2];
      RF_NO_UNROLL
      for (int i = 0; i < kWidth / 2; ++i) {
        re_half[i] = re[i] + re[i + kWidth / 2];
        im_half[i] = im[i] + im[i + kWidth / 2];
      }
      store(symbols[symbol], {(re_half[0] + re_half[2]) + (re_half[1] + re_half[3]),
                              (im_half[0] + im_half[2]) + (im_half[1] + im_half[3])});
    });
  }

  // All arrays hold interleaved real and imaginary parts.
  float filter[2 * kFilterLength];
  float quadrature_filter[2 * kFilterLength];  ///< j times `filter`.
  float fingers[kMaxTrainingSymbols][2 * kFingerCount];
  float products[2][2 * kFingerCount];
  float gains[2 * (kSymbolSamples - 1 + kFilterLength)];  ///< Zero-padded on both sides.
};

}  // namespace rfprint::dsss
