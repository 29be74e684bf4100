// Interpolation to two samples per chip, equalization, and the equalizer's training on the end of
// the PLCP preamble and header.
#pragma once

#include "kernels/ops/dsss/cck.hpp"
#include "kernels/ops/dsss/search.hpp"
#include "kernels/ops/fingerprint/linear_algebra.hpp"

namespace rfprint::dsss {

/// Converts the samples of one frame to chips, CckScratch::kChipCount at a time.
template <class Team>
struct CckFrontEnd {
  static constexpr int kChipCount = CckScratch::kChipCount;
  static constexpr int kTapCount = CckEqualizer::kTapCount;
  static constexpr float kChipSamples = static_cast<float>(kSymbolSamples) / kBarkerChips;
  /// The linear systems have this many columns, the last but one of which is the right-hand side.
  static constexpr int kMatrixPitch = kTapCount + 2;

  RF_HD_INLINE float get_cfo_per_chip() const { return frame.cfo * kChipSamples; }

  /// Returns the values at the centers of the chips, or with a `phase` of 1 halfway after them.
  RF_HD_INLINE PlanarView get_plane(int phase) const {
    return scratch.get_buffer(2, phase * CckScratch::kPlaneLength);
  }
  /// Returns the input of equalizer tap `tap` for each chip.
  RF_HD_INLINE PlanarView get_tap_input(int tap) const { return get_plane(tap & 1) + (tap >> 1); }
  RF_HD_INLINE PlanarView get_chips() const { return scratch.get_buffer(0); }

  /// Fills the planes for the chips from `first_chip`, which counts from the payload's start.
  /// `delay` is added to their nominal times, in samples.
  RF_HD_INLINE void interpolate(int first_chip, float delay) const {
    constexpr int kPitch = CckScratch::kPeriodPitch;
    constexpr int kCenterTap = CckScratch::kInterpolatorTaps / 2;
    constexpr int kSpan = CckScratch::kPeriodCount * kSymbolSamples;
    constexpr int kInputLength = kSpan + 16;
    // An integer part keeps the time exact in long frames. The offset makes it positive.
    const int scaled_time = (first_chip + CckScratch::kPlaneLength) * kSymbolSamples;
    const float time = static_cast<float>(scaled_time % kBarkerChips) / kBarkerChips +
                       (0.5F - CckEqualizer::kDelayChips) * kChipSamples + frame.timing + delay;
    const float fraction = time - floorf(time);
    const int first = frame.get_payload_start() + scaled_time / kBarkerChips - kSpan +
                      static_cast<int>(floorf(time)) - kCenterTap;

    // The DC offset is estimated for each block, because it changes with the receiver's gain.
    const Complex* dc_samples = samples + (min_value(first + kSpan, frame.get_end()) - kSpan);
    const Complex dc = team.sum(kSpan, [&](int n) { return load(dc_samples[n]); }) * (1.0F / kSpan);
    const float scale = 1 / sqrtf(frame.power);
    const int count = max_value(min_value(frame.get_required_end() - first, kInputLength), 0);
    const PlanarView input = scratch.get_buffer(0);
    team.parallel_for(count, [&](int n) { input.set(n, (load(samples[first + n]) - dc) * scale); });
    team.parallel_for(kInputLength - count, [&](int n) { input.set(count + n, {}); });

    // Output k of a period is at input k - k / 11, so neighboring lanes read neighboring inputs.
    team.template parallel_for_2d<kPitch>(CckScratch::kInterpolatorTaps, [&](int tap, int lane) {
      constexpr float kWindowWidth = 9;
      const float distance = static_cast<float>(tap - kCenterTap) - fraction +
                             static_cast<float>(lane) * (1.0F / kBarkerChips);
      const float magnitude = min_value(max_value(fabsf(distance), 1e-4F), kWindowWidth / 2);
      const float window = make_phasor(magnitude * (0.5F / kWindowWidth)).re;
      scratch.interpolator[tap][lane] =
          window * window * make_phasor(magnitude / 2).im / (magnitude * (kTwoPi / 2));
    });
    const PlanarView output = scratch.get_buffer(1);
    constexpr int kPeriodsPerRow = 4;  // They share each load of a coefficient.
    team.template parallel_for_2d<kPitch>(
        CckScratch::kPeriodCount / kPeriodsPerRow, [&](int row, int lane) {
          const PlanarView row_input = input + row * kPeriodsPerRow * kSymbolSamples + lane;
          Complex totals[kPeriodsPerRow] = {};
          RF_NO_UNROLL
          for (int tap = 0; tap < CckScratch::kInterpolatorTaps; ++tap) {
            RF_UNROLL
            for (int i = 0; i < kPeriodsPerRow; ++i)
              totals[i] += row_input[i * kSymbolSamples + tap] * scratch.interpolator[tap][lane];
          }
          RF_UNROLL
          for (int i = 0; i < kPeriodsPerRow; ++i)
            output.set((row * kPeriodsPerRow + i) * kPitch + lane, totals[i]);
        });
    team.template parallel_for_2d<kBarkerChips>(
        CckScratch::kPeriodCount, [&](int period, int chip) {
          get_plane(0).set(period * kBarkerChips + chip, output[period * kPitch + 2 * chip]);
          get_plane(1).set(period * kBarkerChips + chip, output[period * kPitch + 2 * chip + 1]);
        });
  }

  /// Fills get_chips() from the planes. The chips still rotate with the CFO.
  RF_HD_INLINE void equalize() const {
    constexpr int kHalf = kChipCount / 2;  // Two chips share each load of a tap.
    team.parallel_for(kHalf, [&](int n) {
      ProductSum first;
      ProductSum second;
      RF_UNROLL
      for (int tap = 0; tap < kTapCount; ++tap) {
        first.add(load(scratch.equalizer.taps[tap]), get_tap_input(tap)[n]);
        second.add(load(scratch.equalizer.taps[tap]), get_tap_input(tap)[kHalf + n]);
      }
      get_chips().set(n, first.get_sum());
      get_chips().set(kHalf + n, second.get_sum());
    });
  }

  RF_HD_INLINE PlanarView get_matrix() const { return scratch.get_buffer(1); }
  RF_HD_INLINE Complex get_solution(int row) const {
    return get_matrix()[row * kMatrixPitch + kTapCount];
  }

  /// Solves the positive definite system of `size` rows in get_matrix(), by Gauss-Jordan
  /// elimination. Its diagonal must be about 1.
  RF_HD_INLINE void solve_system(int size) const {
    const PlanarView matrix = get_matrix();
    const PlanarView pivot_row = scratch.get_lane_values(0);
    const PlanarView multipliers = scratch.get_lane_values(2);
    for (int pivot = 0; pivot < size; ++pivot) {
      const float scale = 1 / matrix.re[pivot * kMatrixPitch + pivot];
      team.parallel_for(kMatrixPitch, [&](int i) {
        pivot_row.set(i, matrix[pivot * kMatrixPitch + i] * scale);
        multipliers.set(i, matrix[i * kMatrixPitch + pivot] - Complex{i == pivot ? 1.0F : 0.0F, 0});
      });
      team.template parallel_for_2d<kMatrixPitch>(size, [&](int row, int column) {
        const int i = row * kMatrixPitch + column;
        matrix.set(i, matrix[i] - multipliers[row] * pivot_row[column]);
      });
    }
  }

  RF_HD_INLINE void clear_matrix() const {
    team.parallel_for(kMatrixPitch * kMatrixPitch, [&](int i) { get_matrix().set(i, {}); });
  }

  /// Fits the taps to `target` by least squares.
  RF_HD_INLINE void fit_taps(PlanarView target) const {
    // Without it, a high SNR gives large taps outside the signal's band, which make the equalizer
    // sensitive to the timing.
    constexpr float kRegularization = 6e-3F;
    const PlanarView matrix = get_matrix();
    clear_matrix();
    // The first two rows of the covariance matrix, and the right-hand side.
    team.for_each_subteam(3 * kTapCount, [&](int i, auto subteam) {
      const int row = i / kTapCount;
      const int tap = i % kTapCount;
      const PlanarView left = get_tap_input(row < 2 ? row : tap);
      const PlanarView right = row < 2 ? get_tap_input(tap) : target;
      const Complex total =
          subteam.sum(kChipCount, [&](int n) { return conj(left[n]) * right[n]; });
      subteam.run_once([&] {
        matrix.set(row < 2 ? row * kMatrixPitch + tap : tap * kMatrixPitch + kTapCount,
                   total * (1.0F / kChipCount));
      });
    });
    // Along a diagonal, each sum differs from the one two rows earlier by its first and last terms.
    team.parallel_for(2 * kTapCount, [&](int i) {
      int row = i / kTapCount;
      int column = i % kTapCount;
      if (column < row) return;
      Complex total = matrix[row * kMatrixPitch + column];
      if (row == column) total = {total.re + kRegularization, 0};
      for (; column < kTapCount; row += 2, column += 2) {
        matrix.set(column * kMatrixPitch + row, conj(total));
        matrix.set(row * kMatrixPitch + column, total);
        const PlanarView left = get_tap_input(row);
        const PlanarView right = get_tap_input(column);
        total += (conj(left[kChipCount]) * right[kChipCount] - conj(left[0]) * right[0]) *
                 (1.0F / kChipCount);
      }
    });
    solve_system(kTapCount);
    team.parallel_for(kTapCount,
                      [&](int tap) { store(scratch.equalizer.taps[tap], get_solution(tap)); });
  }

  /// Fits an autoregressive model to the equalizer's error from `target`.
  RF_HD_INLINE void fit_error_model(PlanarView target) const {
    constexpr int kMaxLag = CckEqualizer::kMaxLag;
    constexpr float kRegularization = 0.02F;
    CckEqualizer& equalizer = scratch.equalizer;
    const PlanarView errors = get_chips();
    const PlanarView covariance = scratch.get_lane_values(4);
    equalize();
    team.parallel_for(kChipCount, [&](int n) { errors.set(n, errors[n] - target[n]); });
    team.for_each_subteam(kMaxLag + 1, [&](int lag, auto subteam) {
      const Complex total =
          subteam.sum(kChipCount - lag, [&](int n) { return errors[n + lag] * conj(errors[n]); });
      subteam.run_once([&] {
        covariance.set(lag, total * make_phasor(-get_cfo_per_chip() * static_cast<float>(lag)));
      });
    });
    clear_matrix();
    const float energy = covariance.re[0] + 1e-12F;
    team.parallel_for((kMaxLag + 1) * (kMaxLag + 1), [&](int i) {
      const int row = i / (kMaxLag + 1);
      const int column = i % (kMaxLag + 1);
      const Complex value =
          row > column ? covariance[row - column] : conj(covariance[column - row]);
      get_matrix().set(row * kMatrixPitch + column,
                       row == column ? Complex{1 + kRegularization, 0} : value * (1 / energy));
      if (i == 0) get_matrix().set(kTapCount, {1, 0});
    });
    solve_system(kMaxLag + 1);  // The solution is the prediction-error filter.
    team.parallel_for(kMaxLag + 1, [&](int lag) {
      Complex total{};
      for (int i = 0; i + lag <= kMaxLag; ++i)
        total += get_solution(i + lag) * conj(get_solution(i));
      store(equalizer.precision[kMaxLag - lag], conj(total));
      store(equalizer.precision[kMaxLag + lag], total);
      if (lag == 0) equalizer.gain = max_value(1 - energy / kChipCount, 0.1F);
    });
    team.parallel_for(CckEqualizer::kCodewordCount, [&](int codeword) {
      float total = 0;  // Without the diagonal, which is the same for all codewords.
      RF_UNROLL
      for (int i = 1; i < kCckChips; ++i) {
        RF_UNROLL
        for (int k = 0; k < i; ++k) {
          const Complex product = get_quarter_turn_phasor(get_cck_chip_phase(codeword << 2, k) -
                                                          get_cck_chip_phase(codeword << 2, i));
          total += (product * load(equalizer.precision[kMaxLag + i - k])).re;
        }
      }
      equalizer.half_energies[codeword] = total;
    });
  }

  /// Sets `scratch.equalizer` from the last kChipCount chips before the payload. `payload_phases`
  /// points past the phases of their Barker symbols.
  RF_HD_INLINE void train(const int16_t* payload_phases) const {
    constexpr int kSymbolCount = ceil_div(kChipCount, kBarkerChips);
    interpolate(-kChipCount, 0);
    const PlanarView target = scratch.get_buffer(0, kChipCount);
    team.parallel_for(kChipCount, [&](int n) {
      const int chip = n + kSymbolCount * kBarkerChips - kChipCount;
      const int phase = payload_phases[chip / kBarkerChips - kSymbolCount] + 1 -
                        get_barker_chip(chip % kBarkerChips);
      target.re[n] = 0.25F * static_cast<float>(phase);
    });
    team.parallel_for(kChipCount, [&](int n) {
      target.set(n, make_phasor(target.re[n] + get_cfo_per_chip() * static_cast<float>(n)));
    });
    fit_taps(target);
    fit_error_model(target);
  }

  const Complex* samples;  ///< The frame's row.
  const DsssFrame& frame;
  Team team;
  CckScratch& scratch;
};

}  // namespace rfprint::dsss
