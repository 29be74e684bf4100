#pragma once

#include <type_traits>

#include "kernels/ops/team.hpp"

namespace rfprint {

/// The host implementation of a team (kernels/ops/team.hpp), as auto-vectorized loops. It uses the
/// SIMD target of the function that inlines it.
struct SimdTeam {
  static constexpr int kLoadsInFlight = 4;

  template <class F>
  static void parallel_for(int count, F f) {
#pragma GCC ivdep
    for (int i = 0; i < count; ++i) f(i);
  }

  template <int kWidth, class F>
  static void parallel_for_2d(int row_count, F f) {
    for (int row = 0; row < row_count; ++row) {
#pragma GCC ivdep
#pragma GCC unroll 1
      for (int lane = 0; lane < kWidth; ++lane) f(row, lane);
    }
  }

  template <class F>
  static void for_each_subteam(int count, F f) {
    for (int i = 0; i < count; ++i) f(i, SimdTeam{});
  }

  /// Uses kWidth partial sums on every target, so that it vectorizes without reassociation.
  template <class F>
  static auto sum(int count, F f) {
    constexpr int kWidth = 16;
    constexpr bool kIsComplex = std::is_same_v<decltype(f(0)), Complex>;
    float re[kWidth] = {};
    float im[kWidth] = {};
    const auto add = [&](int first, int lane_count) {
    // This unrolls the loop only after it is vectorized, which keeps the sums in registers.
#pragma GCC unroll 4
      for (int lane = 0; lane < lane_count; ++lane) {
        const auto term = f(first + lane);
        if constexpr (kIsComplex) {
          re[lane] += term.re;
          im[lane] += term.im;
        } else {
          re[lane] += term;
        }
      }
    };
    int first = 0;
    for (; first + kWidth <= count; first += kWidth) add(first, kWidth);
    if (first < count) add(first, count - first);
    const auto add_lanes = [](const float(&sums)[kWidth]) {
      using Vector [[gnu::vector_size(16)]] = float;
      Vector quads[4];
      memcpy(quads, sums, sizeof(quads));
      const Vector total = (quads[0] + quads[2]) + (quads[1] + quads[3]);
      return (total[0] + total[2]) + (total[1] + total[3]);
    };
    if constexpr (kIsComplex) {
      return Complex{add_lanes(re), add_lanes(im)};
    } else {
      return add_lanes(re);
    }
  }

  template <class F>
  static IndexedValue argmax(int count, F f) {
    IndexedValue maximum{f(0), 0};
    for (int i = 1; i < count; ++i) {
      if (const float value = f(i); value > maximum.value) maximum = {value, i};
    }
    return maximum;
  }

  /// Transposes 4 x 4 quadrants, whose shuffles are single instructions on every target.
  static void transpose(float* matrices, int count) {
    using Row [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;
    struct Quadrant {
      Row rows[4];
    };
    const auto load_transposed = [](const Row* rows) {
      const Row low_01 = __builtin_shufflevector(rows[0], rows[2], 0, 4, 1, 5);
      const Row low_23 = __builtin_shufflevector(rows[4], rows[6], 0, 4, 1, 5);
      const Row high_01 = __builtin_shufflevector(rows[0], rows[2], 2, 6, 3, 7);
      const Row high_23 = __builtin_shufflevector(rows[4], rows[6], 2, 6, 3, 7);
      return Quadrant{{__builtin_shufflevector(low_01, low_23, 0, 1, 4, 5),
                       __builtin_shufflevector(low_01, low_23, 2, 3, 6, 7),
                       __builtin_shufflevector(high_01, high_23, 0, 1, 4, 5),
                       __builtin_shufflevector(high_01, high_23, 2, 3, 6, 7)}};
    };
    const auto store = [](const Quadrant& quadrant, Row* rows) {
      for (int i = 0; i < 4; ++i) rows[2 * i] = quadrant.rows[i];
    };
    for (int i = 0; i < count; ++i) {
      Row* upper = reinterpret_cast<Row*>(matrices) + 16 * i;
      Row* lower = upper + 8;
      store(load_transposed(upper), upper);
      store(load_transposed(lower + 1), lower + 1);
      const Quadrant upper_right = load_transposed(upper + 1);
      store(load_transposed(lower), upper + 1);
      store(upper_right, lower);
    }
  }

  [[gnu::always_inline]] static void prefetch(const Complex* samples, int count) {
    for (int i = 0; i < count; i += 8) __builtin_prefetch(samples + i, 0, 2);
  }

  template <class F>
  static void run_once(F f) {
    f();
  }
};

}  // namespace rfprint
