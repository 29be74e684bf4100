// A 64-point FFT of eight OFDM symbols at a time. A tile is [row][symbol], so that the symbols
// occupy the SIMD lanes and no butterfly needs a shuffle.
#pragma once

#include "kernels/ops/team.hpp"

namespace rfprint {

/// The four values of a radix-4 butterfly.
struct Quad {
  Complex a;
  Complex b;
  Complex c;
  Complex d;
};

/// Returns the 4-point DFT of `x`.
RF_HD_INLINE Quad transform_quad(const Quad& x) {
  const Complex even_sum = x.a + x.c;
  const Complex even_difference = x.a - x.c;
  const Complex odd_sum = x.b + x.d;
  const Complex rotated{x.b.im - x.d.im, x.d.re - x.b.re};
  return {even_sum + odd_sum, even_difference + rotated, even_sum - odd_sum,
          even_difference - rotated};
}

/// One of the 16 butterflies of a stage of a 64-point FFT over the rows of a tile. Its four rows
/// are kSpacing apart. A `tile` argument points to one lane, and `twiddles[i]` is exp(-j 2 pi i /
/// 128).
template <int kSpacing>
class Butterfly {
 public:
  RF_HD_INLINE explicit Butterfly(int index)
      : offset_(index % kSpacing), first_row_((index - offset_) * 4 + offset_) {}

  /// Returns get_value(row) for each of the rows.
  template <class F>
  RF_HD_INLINE Quad generate(F get_value) const {
    return {get_value(first_row_), get_value(first_row_ + kSpacing),
            get_value(first_row_ + 2 * kSpacing), get_value(first_row_ + 3 * kSpacing)};
  }
  RF_HD_INLINE Quad read(PlanarView tile) const {
    return generate([&](int row) { return tile[row * kLaneCount]; });
  }
  RF_HD_INLINE void write(PlanarView tile, const Quad& x) const {
    const PlanarView first = tile + first_row_ * kLaneCount;
    first.set(0, x.a);
    first.set(kSpacing * kLaneCount, x.b);
    first.set(2 * kSpacing * kLaneCount, x.c);
    first.set(3 * kSpacing * kLaneCount, x.d);
  }
  RF_HD_INLINE Quad rotate(const Quad& x, const Complex* twiddles) const {
    const int step = offset_ * (32 / kSpacing);
    return {load(x.a), x.b * load(twiddles[step]), x.c * load(twiddles[2 * step]),
            x.d * load(twiddles[3 * step])};
  }

  RF_HD_INLINE void decimate_in_frequency(PlanarView tile, const Complex* twiddles) const {
    write(tile, rotate(transform_quad(read(tile)), twiddles));
  }
  RF_HD_INLINE Quad decimate_in_time(PlanarView tile, const Complex* twiddles) const {
    return transform_quad(rotate(read(tile), twiddles));
  }

 private:
  static constexpr int kLaneCount = 8;

  int offset_;
  int first_row_;
};

/// Returns the row that holds output `index` of transform_tile(): its base-4 digit reversal.
RF_HD_INLINE constexpr int get_output_row(int index) {
  return (index & 3) << 4 | (index & 12) | index >> 4;
}

/// An in-place radix-4 FFT over the 64 rows of `tile`. `twiddles[i]` is exp(-j 2 pi i / 128).
template <class Team>
RF_HD_INLINE void transform_tile(Team team, PlanarView tile, const Complex* twiddles) {
  constexpr int kLaneCount = 8;
  team.template parallel_for_2d<kLaneCount>(16, [&](int index, int lane) {
    Butterfly<16>(index).decimate_in_frequency(tile + lane, twiddles);
  });
  team.template parallel_for_2d<kLaneCount>(16, [&](int index, int lane) {
    Butterfly<4>(index).decimate_in_frequency(tile + lane, twiddles);
  });
  team.template parallel_for_2d<kLaneCount>(16, [&](int index, int lane) {
    const Butterfly<1> butterfly(index);
    butterfly.write(tile + lane, transform_quad(butterfly.read(tile + lane)));
  });
}

}  // namespace rfprint
