// The test for ADC clipping.
#pragma once

#include "kernels/ops/fingerprint/linear_algebra.hpp"

namespace rfprint {

/// The working memory of detect_clipping().
struct ClippingScratch {
  static constexpr int kLaneCount = 32;

  float lows[2][kLaneCount];
  float highs[2][kLaneCount];
};

/// Returns whether many of get_sample(n), for n in [0, `count`), equal the extreme I or Q values.
template <class Team, class F>
RF_HD_INLINE bool detect_clipping(Team team, int count, F get_sample, ClippingScratch& scratch) {
  constexpr int kLaneCount = ClippingScratch::kLaneCount;
  const auto take_min = [](Complex a, Complex b) {
    return Complex{min_value(a.re, b.re), min_value(a.im, b.im)};
  };
  const auto take_max = [](Complex a, Complex b) {
    return Complex{max_value(a.re, b.re), max_value(a.im, b.im)};
  };
  const PlanarView lows = make_mutable_view(scratch.lows);
  const PlanarView highs = make_mutable_view(scratch.highs);
  // The CPU vectorizes the inner loop, and a GPU needs loads without barriers between them.
  if constexpr (kIsSimdTeam<Team>) {
    scratch = {};
    for (int first = 0; first < count; first += kLaneCount) {
      team.parallel_for(min_value(kLaneCount, count - first), [&](int lane) {
        const Complex x = get_sample(first + lane);
        lows.set(lane, take_min(lows[lane], x));
        highs.set(lane, take_max(highs[lane], x));
      });
    }
  } else {
    team.parallel_for(kLaneCount, [&](int lane) {
      Complex low{};
      Complex high{};
      for (int n = lane; n < count; n += kLaneCount) {
        low = take_min(low, get_sample(n));
        high = take_max(high, get_sample(n));
      }
      lows.set(lane, low);
      highs.set(lane, high);
    });
  }
  Complex low{};
  Complex high{};
  for (int lane = 0; lane < kLaneCount; ++lane) {
    store(low, take_min(low, lows[lane]));
    store(high, take_max(high, highs[lane]));
  }
  // The numbers of components at a limit, and near one.
  const Complex counts = team.sum(count, [&](int n) {
    const Complex x = get_sample(n);
    const Complex headroom = take_min(high - x, x - low);
    const auto count_within = [&](float fraction) {
      return (headroom.re < fraction * (high.re - low.re) ? 1.0F : 0.0F) +
             (headroom.im < fraction * (high.im - low.im) ? 1.0F : 0.0F);
    };
    return Complex{count_within(1e-5F), count_within(0.1F)};
  });
  const int min_count = max_value(12, count / 25);
  return counts.re >= static_cast<float>(min_count) && 3 * counts.re > counts.im;
}

}  // namespace rfprint
