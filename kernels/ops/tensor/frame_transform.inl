// The body of FrameTransform: a mixed-radix Stockham FFT on several frames at once, one in each
// lane, so that every stage of every size vectorizes.
//
// Each back end supplies `Rows`, a view of complex values [row][lane] in scratch memory:
// - kLaneCount is the number of lanes, at most 8.
// - get(row, lane) and set(row, lane, value) access one value.
// - skip_rows(count) returns a view that starts `count` rows later.
// - for_each_butterfly(team, count, stride, f) calls f(i, base, lane) for i in [0, count), where
//   `base` is i rounded down to a multiple of `stride`. A compile-time 0 omits the twiddle factors.
// - gather(team, source, offsets, count, f) sets each row in [0, count) of each lane to
//   f(row, source[offsets[lane] + row]).
// - scatter(team, destination, lane_count, count, f) stores f(row, value) at
//   destination[lane * count + row], for the first `lane_count` lanes. It may modify the rows.
#pragma once

#include "kernels/ops/tensor/frame_transform.hpp"

namespace rfprint {
namespace frame_detail {

/// Returns exp(2 pi j index / radix), for an odd radix up to 7 and an index that is not a multiple
/// of it.
RF_HD constexpr Complex get_odd_root(int radix, int index) {
  const int remainder = index % radix;
  const int k = min_value(remainder, radix - remainder);
  Complex root{-0.5F, 0.866025404F};
  if (radix == 5)
    root = k == 1 ? Complex{0.309016994F, 0.951056516F} : Complex{-0.809016994F, 0.587785252F};
  if (radix == 7 && k == 1) root = {0.623489802F, 0.781831482F};
  if (radix == 7 && k == 2) root = {-0.222520934F, 0.974927912F};
  if (radix == 7 && k == 3) root = {-0.900968868F, 0.433883739F};
  return {root.re, k == remainder ? root.im : -root.im};
}

RF_HD inline Complex multiply_by_minus_j(Complex z) { return {z.im, -z.re}; }

/// Calls set_bin(k, value) for each bin of the DFT of get_sample(0) to get_sample(kRadix - 1).
template <int kRadix, class Getter, class Setter>
RF_HD void compute_butterfly(Getter get_sample, Setter set_bin) {
  const Complex first = get_sample(0);
  if constexpr (kRadix == 2) {
    const Complex second = get_sample(1);
    set_bin(0, first + second);
    set_bin(1, first - second);
  } else if constexpr (kRadix == 4) {
    const Complex second = get_sample(1);
    const Complex third = get_sample(2);
    const Complex fourth = get_sample(3);
    const Complex even_sum = first + third;
    const Complex even_difference = first - third;
    const Complex odd_sum = second + fourth;
    const Complex odd_difference = multiply_by_minus_j(second - fourth);
    set_bin(0, even_sum + odd_sum);
    set_bin(1, even_difference + odd_difference);
    set_bin(2, even_sum - odd_sum);
    set_bin(3, even_difference - odd_difference);
  } else if constexpr (kRadix == 8) {
    constexpr float kSqrtHalf = 0.707106781F;
    Complex even[4];
    compute_butterfly<4>([&](int n) { return get_sample(2 * n); },
                         [&](int k, Complex value) { store(even[k], load(value)); });
    compute_butterfly<4>([&](int n) { return get_sample(2 * n + 1); },
                         [&](int k, Complex value) {
                           const Complex rotated = k < 2 ? load(value) : multiply_by_minus_j(value);
                           const Complex odd =
                               k % 2 == 0 ? load(rotated)
                                          : (rotated + multiply_by_minus_j(rotated)) * kSqrtHalf;
                           set_bin(k, load(even[k]) + odd);
                           set_bin(k + 4, load(even[k]) - odd);
                         });
  } else {
    constexpr int kHalf = kRadix / 2;
    Complex sums[kHalf];
    Complex differences[kHalf];
    Complex total = load(first);
    RF_UNROLL
    for (int n = 1; n <= kHalf; ++n) {
      store(sums[n - 1], get_sample(n) + get_sample(kRadix - n));
      store(differences[n - 1], multiply_by_minus_j(get_sample(n) - get_sample(kRadix - n)));
      store(total, total + load(sums[n - 1]));
    }
    set_bin(0, load(total));
    RF_UNROLL
    for (int k = 1; k <= kHalf; ++k) {
      Complex even = first + load(sums[0]) * get_odd_root(kRadix, k).re;
      Complex odd = load(differences[0]) * get_odd_root(kRadix, k).im;
      RF_UNROLL
      for (int n = 2; n <= kHalf; ++n) {
        store(even, even + load(sums[n - 1]) * get_odd_root(kRadix, k * n).re);
        store(odd, odd + load(differences[n - 1]) * get_odd_root(kRadix, k * n).im);
      }
      set_bin(k, even + odd);
      set_bin(kRadix - k, even - odd);
    }
  }
}

/// Runs the stage that follows stages whose radices have the product `stride`.
template <int kRadix, class Team, class Rows>
RF_HD void run_stage(Team team, const FourierTables& tables, int stride, Rows input, Rows output) {
  const int count = tables.fft_size / kRadix;
  const Complex* roots = tables.roots;
  Rows::for_each_butterfly(team, count, stride, [&](int i, auto base, int lane) {
    const Rows source = input.skip_rows(i);
    const Rows destination = output.skip_rows(i + (kRadix - 1) * base);
    compute_butterfly<kRadix>(
        [&](int n) { return source.get(n * count, lane); },
        [&](int k, Complex value) {
          const int root_index = k * base;
          const bool has_twiddle = k != 0 && std::is_same_v<decltype(base), int>;
          destination.set(k * stride, lane,
                          has_twiddle ? value * load(roots[root_index]) : load(value));
        });
  });
}

/// Replaces each of the first `row_count` rows by f(row, lane, value).
template <class Team, class Rows, class F>
RF_HD void map_rows(Team team, Rows rows, int row_count, F f) {
  team.template parallel_for_2d<Rows::kLaneCount>(row_count, [&](int row, int lane) {
    rows.set(row, lane, f(row, lane, rows.get(row, lane)));
  });
}

/// Replaces the first `tables.bin_count` rows of `rows` by their DFT. It may exchange `rows` with
/// `spare`.
template <class Team, class Rows>
RF_HD void transform_rows(Team team, const FourierTables& tables, Rows& rows, Rows& spare) {
  const bool uses_chirp = tables.uses_chirp();
  if (uses_chirp) {
    map_rows(team, rows, tables.bin_count,
             [&](int row, int /*lane*/, Complex z) { return z * load(tables.chirp[row]); });
    team.template parallel_for_2d<Rows::kLaneCount>(
        tables.fft_size - tables.bin_count,
        [&](int row, int lane) { rows.set(tables.bin_count + row, lane, {}); });
  }
  for (int pass = 0; pass < (uses_chirp ? 2 : 1); ++pass) {
    for (int stride = 1, remaining = tables.fft_size; remaining > 1;) {
      const auto try_radix = [&](auto radix) {
        constexpr int kRadix = decltype(radix)::value;
        if (remaining % kRadix != 0) return false;
        run_stage<kRadix>(team, tables, stride, rows, spare);
        stride *= kRadix;
        remaining /= kRadix;
        return true;
      };
      // An odd first radix avoids a GPU's shared-memory bank conflicts.
      if (!try_radix(std::integral_constant<int, 7>()) &&
          !try_radix(std::integral_constant<int, 5>()) &&
          !try_radix(std::integral_constant<int, 3>()) &&
          // 4 x 4 is faster than 8 x 2.
          !(remaining != 16 && try_radix(std::integral_constant<int, 8>())) &&
          !try_radix(std::integral_constant<int, 4>()))
        try_radix(std::integral_constant<int, 2>());
      const Rows output = spare;
      spare = rows;
      rows = output;
    }
    if (!uses_chirp) return;
    // The second pass is an inverse FFT, computed as a forward FFT between two conjugations.
    const Complex* factors = pass == 0 ? tables.chirp_spectrum : tables.chirp;
    const float sign = pass == 0 ? -1.0F : 1.0F;
    map_rows(team, rows, pass == 0 ? tables.fft_size : tables.bin_count,
             [&](int row, int /*lane*/, Complex z) {
               return conj(z) * Complex{factors[row].re, sign * factors[row].im};
             });
  }
}

/// Describes the chunk of frames in each lane.
struct LaneHeader {
  static constexpr int kMaxLanes = 8;

  int offsets[kMaxLanes];       ///< The index in `samples` of the current frame.
  int frame_counts[kMaxLanes];  ///< The frames in the chunk.
  int signals[kMaxLanes];
  float weights[kMaxLanes];  ///< The power scale, or 0 after the chunk's last frame.
};
static_assert(sizeof(LaneHeader) == FrameTransform::kHeaderSize * sizeof(float));

}  // namespace frame_detail

template <class Rows>
RF_HD int count_frame_groups(const FrameTransform& op) {
  return ceil_div(op.signal_count * op.get_chunk_count(), Rows::kLaneCount);
}

/// Processes Rows::kLaneCount consecutive chunks. Lanes past the last chunk repeat it.
template <class Rows, class Team>
RF_HD void transform_frame_group(const FrameTransform& op, int group, Team team, float* scratch) {
  using Mode = FrameTransform::Mode;
  constexpr int kLanes = Rows::kLaneCount;
  const FourierTables tables = op.tables;
  const int bin_count = tables.bin_count;
  const int chunk_count = op.get_chunk_count();
  const int first_chunk = group * kLanes;
  const int lane_count = min_value(op.signal_count * chunk_count - first_chunk, kLanes);
  auto& header = *reinterpret_cast<frame_detail::LaneHeader*>(scratch);
  Rows rows{scratch + FrameTransform::kHeaderSize};
  Rows spare{rows.data + extent(2, kLanes, tables.fft_size)};
  float* power = spare.data + extent(2, kLanes, tables.fft_size);

  team.parallel_for(kLanes, [&](int lane) {
    const int chunk = first_chunk + min_value(lane, lane_count - 1);
    const int signal = chunk / chunk_count;
    const int frame = (chunk - signal * chunk_count) * op.frames_per_chunk;
    header.offsets[lane] = signal * op.length + frame * op.hop_length;
    header.frame_counts[lane] = min_value(op.frame_count - frame, op.frames_per_chunk);
    header.signals[lane] = signal;
    header.weights[lane] = op.power_scale;
  });
  const bool is_gradient = op.mode == Mode::kSpectraGradient || op.mode == Mode::kPowerGradient;
  // Each pass is one transform. The adjoint of the DFT is the DFT between two conjugations.
  const int pass_count = op.mode == Mode::kPowerGradient ? 2 : op.frames_per_chunk;
  if (op.mode == Mode::kPower) team.parallel_for(kLanes * bin_count, [&](int i) { power[i] = 0; });
  for (int pass = 0; pass < pass_count; ++pass) {
    if (op.mode == Mode::kPowerGradient && pass == 1) {
      frame_detail::map_rows(team, rows, bin_count, [&](int row, int lane, Complex z) {
        return conj(z) * (2 * op.power_scale * op.d_power[header.signals[lane] * bin_count + row]);
      });
    } else if (op.mode == Mode::kSpectraGradient || tables.taper == nullptr) {
      const float sign = is_gradient ? -1.0F : 1.0F;
      rows.gather(team, op.samples, header.offsets, bin_count,
                  [&](int /*row*/, Complex z) { return Complex{z.re, sign * z.im}; });
    } else {
      rows.gather(team, op.samples, header.offsets, bin_count,
                  [&](int row, Complex z) { return z * load(tables.taper[row]); });
    }
    frame_detail::transform_rows(team, tables, rows, spare);
    if (op.mode != Mode::kPower) continue;
    team.template parallel_for_2d<kLanes>(bin_count, [&](int row, int lane) {
      power[row * kLanes + lane] += norm(rows.get(row, lane)) * header.weights[lane];
    });
    team.parallel_for(kLanes, [&](int lane) {
      const bool has_next_frame = pass + 1 < header.frame_counts[lane];
      header.offsets[lane] += has_next_frame ? op.hop_length : 0;
      header.weights[lane] = has_next_frame ? op.power_scale : 0;
    });
  }

  const size_t output_offset = extent(first_chunk, bin_count);
  if (op.mode == Mode::kPower) {
    for (int lane = 0; lane < lane_count; ++lane) {
      float* destination = op.power_sums + output_offset + extent(lane, bin_count);
      team.parallel_for(bin_count, [&](int bin) { destination[bin] = power[bin * kLanes + lane]; });
    }
  } else if (is_gradient) {
    rows.scatter(team, op.frames + output_offset, lane_count, bin_count,
                 [&](int row, Complex z) { return conj(z * load(tables.taper[row])); });
  } else {
    rows.scatter(team, op.frames + output_offset, lane_count, bin_count,
                 [](int /*row*/, Complex z) { return load(z); });
  }
}

}  // namespace rfprint
