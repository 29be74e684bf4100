// The body of DemodulateOfdmSymbols.
#pragma once

#include "kernels/ops/ofdm/equalizer.inl"

namespace rfprint {
namespace ofdm {

struct DemodulationScratch {
  static constexpr int kGroupCount = 4;  ///< Sums over the tones are split into this many parts.
  static constexpr int kPartialCount = kGroupCount * kTileSymbols;
  static constexpr int kSlopeGridSize = 16;

  union {
    TransformScratch transform;
    float weights[kSoftPlaneBytes];  ///< Each point's reliability.
  };
  ToneTile points;  ///< Equalized, and scaled so that the constellation lies on odd integers.
  float reliability[kToneCount];
  float distances[kToneCount];                     ///< Each tone's subcarrier minus the centroid.
  PlanarArray<kPilotCount * kTileSymbols> pilots;  ///< Weighted, with their values removed.
  PlanarArray<kTileSymbols + 2> pilot_sums;        ///< With a zero at each end.
  PlanarArray<kToneCount> ramp;                    ///< Cancels the phase slope.
  PlanarArray<kTileSymbols> rotations;             ///< Cancel each symbol's phase.
  float slopes[kSlopeGridSize];
  float pilot_powers[kSlopeGridSize];  ///< Of the sum of each symbol's pilots, with each slope.
  float errors[kPartialCount];
  float error_moments[kPartialCount];
};

/// Demodulates one tile. A sample clock offset delays each symbol in proportion to its time, which
/// causes a phase slope over the subcarriers. Slopes are in turns per subcarrier.
template <class Team>
struct Demodulator {
  using Scratch = DemodulationScratch;
  /// The pilots are 14 subcarriers apart, so they determine a slope only modulo this period.
  static constexpr float kSlopePeriod = 1.0F / 14;

  Team team;
  const ReceiverTables& tables;
  const RateTable& rate;
  Scratch& scratch;
  int symbol_count;

  /// Sets `points`, `reliability` and `pilots`. Returns the offset of the last symbol's end.
  RF_HD_INLINE int equalize(const SampleRows& rows, const PayloadJob& job, int first_symbol) const {
    const bool is_ht = job.header.data.is_ht();
    const int pitch = job.header.prefix_length + kFftSize;
    const int first_offset = (is_ht ? kHtDataOffset : count_frame_samples(0)) +
                             first_symbol * pitch + job.header.prefix_length;
    const ChannelEstimate& channel = job.channel;
    const float scale = rate.inverse_unit;
    transform_symbols(
        team, rows, job.preamble, tables, symbol_count,
        [&](int symbol) { return first_offset + symbol * pitch; },
        [&](int tone, int symbol, Complex value) {
          scratch.points.set(
              tone, symbol,
              value * (Complex{channel.inverse_re[tone], channel.inverse_im[tone]} * scale));
        },
        scratch.transform);
    team.parallel_for(kToneCount,
                      [&](int tone) { scratch.reliability[tone] = channel.reliability[tone]; });
    team.template parallel_for_2d<kTileSymbols>(kPilotCount, [&](int pilot, int symbol) {
      const int tone = kDataToneCount + pilot;
      const float value = is_ht ? get_ht_pilot_value(first_symbol + symbol, pilot)
                                : get_pilot_value(first_symbol + symbol + 1, pilot);
      scratch.pilots.set(pilot * kTileSymbols + symbol,
                         scratch.points.get(tone, symbol) * (value * scratch.reliability[tone]));
    });
    return first_offset + symbol_count * pitch;
  }

  /// Sets `distances` from the centroid of the data tones' reliability, about which a slope is
  /// independent of the common phase. Returns the sums of the reliability and of its second moment.
  RF_HD_INLINE Complex center_tones() const {
    const Complex sums = team.sum(kDataToneCount, [&](int tone) {
      return Complex{1, tables.subcarriers[tone]} * scratch.reliability[tone];
    });
    const float centroid = sums.im / sums.re;
    team.parallel_for(kToneCount, [&](int tone) {
      scratch.distances[tone] = tables.subcarriers[tone] - centroid;
    });
    return {sums.re, team.sum(kDataToneCount, [&](int tone) {
              return scratch.reliability[tone] * scratch.distances[tone] * scratch.distances[tone];
            })};
  }

  /// Sets `slopes` and `pilot_powers` on a grid that spans at most one period and `max_slope`. A
  /// Newton step moves each slope to the maximum power in its cell.
  RF_HD_INLINE void search_pilot_slopes(float max_slope) const {
    const auto correlate = [&](int lag) {
      return team.sum((kPilotCount - lag) * kTileSymbols, [&](int i) {
        return scratch.pilots[i + lag * kTileSymbols] * conj(scratch.pilots[i]);
      });
    };
    const float energy = correlate(0).re;
    const Complex lags[] = {correlate(1), correlate(2), correlate(3)};
    // Returns the sum over the lags l of l^power times their correlation, with `slope` removed.
    const auto sum_lags = [&](float slope, int power) {
      const Complex step = make_phasor(-slope / kSlopePeriod);
      const Complex third = load(lags[2]) * step * (power == 0 ? 1.0F : power == 1 ? 3.0F : 9.0F);
      const Complex second = (load(lags[1]) * static_cast<float>(1 << power) + third) * step;
      return (load(lags[0]) + second) * step;
    };
    const float grid_step = 2 * min_value(max_slope, kSlopePeriod / 2) / Scratch::kSlopeGridSize;
    team.parallel_for(Scratch::kSlopeGridSize, [&](int i) {
      const float center =
          grid_step * (static_cast<float>(i) - 0.5F * (Scratch::kSlopeGridSize - 1));
      const float correction = sum_lags(center, 1).im / max_value(sum_lags(center, 2).re, 1e-20F);
      const float slope =
          center + clamp_symmetric(correction * (kSlopePeriod / kTwoPi), grid_step / 2);
      scratch.slopes[i] = slope;
      scratch.pilot_powers[i] = energy + 2 * sum_lags(slope, 0).re;
    });
  }

  RF_HD_INLINE void set_ramp(float slope) const {
    team.parallel_for(kToneCount, [&](int tone) {
      scratch.ramp.set(tone, make_phasor(-slope * scratch.distances[tone]));
    });
  }

  /// Sets `ramp` for `slope`, and `rotations` from the pilots. The sum of four pilots is noisy, so
  /// it is averaged with those of the adjacent symbols, with the residual CFO removed.
  RF_HD_INLINE void set_rotations_from_pilots(float slope) const {
    set_ramp(slope);
    PlanarArray<kTileSymbols + 2>& sums = scratch.pilot_sums;
    team.parallel_for(2, [&](int end) { sums.set(end * (kTileSymbols + 1), {}); });
    team.parallel_for(kTileSymbols, [&](int symbol) {
      Complex sum{};
      RF_UNROLL
      for (int pilot = 0; pilot < kPilotCount; ++pilot)
        sum += scratch.pilots[pilot * kTileSymbols + symbol] * scratch.ramp[kDataToneCount + pilot];
      sums.set(symbol + 1, sum);
    });
    const Complex step = to_unit_magnitude(team.sum(
                             kTileSymbols, [&](int i) { return sums[i + 1] * conj(sums[i]); })) *
                         0.5F;
    team.parallel_for(kTileSymbols, [&](int symbol) {
      const Complex sum = sums[symbol + 1] + sums[symbol] * step + sums[symbol + 2] * conj(step);
      scratch.rotations.set(symbol, conj(to_unit_magnitude(sum)));
    });
  }

  RF_HD_INLINE Complex get_corrected_point(int tone, int symbol) const {
    return scratch.points.get(tone, symbol) * scratch.ramp[tone] * scratch.rotations[symbol];
  }

  /// Sums get_term(tone, received, decision) over each group of data tones of each symbol, where
  /// `decision` is the nearest constellation point, and calls store_sum(index, sum) for each.
  template <class GetTerm, class StoreSum>
  RF_HD_INLINE void sum_decisions(GetTerm get_term, StoreSum store_sum) const {
    constexpr int kGroupSize = kDataToneCount / Scratch::kGroupCount;
    const auto max_level = static_cast<float>((1 << rate.axis_bits) - 1);
    const float quadrature = rate.bits_per_subcarrier > 1 ? 1 : 0;
    const auto decide = [&](float value) {
      // Adding this constant rounds to an even integer.
      constexpr float kRoundingConstant = 25165824.0F;
      return ((clamp_symmetric(value, max_level) + 1 + kRoundingConstant) - kRoundingConstant) - 1;
    };
    team.template parallel_for_2d<kTileSymbols>(Scratch::kGroupCount, [&](int group, int symbol) {
      Complex sum{};
      RF_UNROLL
      for (int i = 0; i < kGroupSize; ++i) {
        const int tone = group * kGroupSize + i;
        const Complex point = get_corrected_point(tone, symbol);
        const Complex received{clamp_symmetric(point.re, max_level + 1),
                               clamp_symmetric(point.im, max_level + 1)};
        sum += get_term(tone, received, Complex{decide(point.re), decide(point.im) * quadrature});
      }
      store_sum(group * kTileSymbols + symbol, sum);
    });
  }

  /// Returns the weighted squared distance of the points from the constellation.
  RF_HD_INLINE float measure_decision_error() const {
    sum_decisions(
        [&](int tone, Complex received, Complex decision) {
          return Complex{norm(received - decision) * scratch.reliability[tone], 0};
        },
        [&](int partial, Complex sum) { scratch.errors[partial] = sum.re; });
    return team.sum(Scratch::kPartialCount, [&](int i) { return scratch.errors[i]; });
  }

  /// Returns the slope that the pilots indicate. Late in a long frame they can indicate several:
  /// aliases, and sidelobes where some pilots have faded. The data points then decide among all
  /// that give half the maximum power.
  RF_HD_INLINE float estimate_slope(float max_slope) const {
    search_pilot_slopes(max_slope);
    const IndexedValue best =
        team.argmax(Scratch::kSlopeGridSize, [&](int i) { return scratch.pilot_powers[i]; });
    float best_slope = scratch.slopes[best.index];
    if (max_slope < kSlopePeriod / 6) return best_slope;  // The range is narrower than any lobe.
    const auto max_alias = static_cast<int>((max_slope + kSlopePeriod / 2) / kSlopePeriod);
    float min_error = INFINITY;
    for (int i = 0; i < Scratch::kSlopeGridSize; ++i) {
      if (scratch.pilot_powers[i] < best.value / 2) continue;
      for (int alias = -max_alias; alias <= max_alias; ++alias) {
        const float slope = scratch.slopes[i] + static_cast<float>(alias) * kSlopePeriod;
        if (alias != 0 && !(fabsf(slope) <= max_slope)) continue;
        set_rotations_from_pilots(slope);
        const float error = measure_decision_error();
        if (error < min_error) best_slope = slope;
        min_error = min_value(min_error, error);
      }
    }
    return best_slope;
  }

  /// Returns the pilots' `slope`, weighted against a prior of zero with the standard deviation
  /// `typical_slope`. Early in a frame the pilots' error exceeds the drift.
  RF_HD_INLINE float shrink_slope(float slope, float typical_slope,
                                  const Preamble& preamble) const {
    float moment = 1e-9F;
    for (int tone = kDataToneCount; tone < kToneCount; ++tone)
      moment += scratch.reliability[tone] * scratch.distances[tone] * scratch.distances[tone];
    // The channel estimate adds half a symbol's noise, which no averaging over symbols reduces.
    const float phase_variance =
        preamble.noise / (2 * preamble.power) * (1 / static_cast<float>(symbol_count) + 0.5F);
    const float prior_variance = typical_slope * typical_slope;
    return slope * prior_variance / (prior_variance + phase_variance / (kTwoPi * kTwoPi * moment));
  }

  /// Corrects `rotations` and `ramp` by decision-directed least squares, and returns the corrected
  /// `slope`. `moments` is the result of center_tones().
  RF_HD_INLINE float refine_phases(float slope, Complex moments) const {
    sum_decisions(
        [&](int tone, Complex received, Complex decision) {
          const float error = (received * conj(decision)).im * scratch.reliability[tone];
          return Complex{error, error * scratch.distances[tone]};
        },
        [&](int partial, Complex sum) {
          scratch.errors[partial] = sum.re;
          scratch.error_moments[partial] = sum.im;
        });
    // The constellation's mean energy is the square of `inverse_unit`.
    const float to_turns = 1 / (kTwoPi * rate.inverse_unit * rate.inverse_unit);
    slope += team.sum(Scratch::kPartialCount, [&](int i) { return scratch.error_moments[i]; }) *
             to_turns / (moments.im * static_cast<float>(symbol_count));
    const float phase_scale = -to_turns / moments.re;
    team.parallel_for(kTileSymbols, [&](int symbol) {
      float error = 0;
      RF_UNROLL
      for (int group = 0; group < Scratch::kGroupCount; ++group)
        error += scratch.errors[group * kTileSymbols + symbol];
      scratch.rotations.set(symbol, scratch.rotations[symbol] * make_phasor(error * phase_scale));
    });
    set_ramp(slope);
    return slope;
  }

  /// Writes the kBitCount soft bit planes of one axis. Each bit's distance from its decision
  /// boundary follows from that of the previous bit.
  template <int kBitCount>
  RF_HD_INLINE void demap_axis(const float* coordinates, int8_t* planes) const {
    team.parallel_for(kSoftPlaneBytes, [=, weights = scratch.weights](int i) {
      const float weight = weights[i];
      float distance = clamp_symmetric(coordinates[i], 1 << kBitCount);
      RF_UNROLL
      for (int bit = 0; bit < kBitCount; ++bit) {
        planes[bit * kSoftPlaneBytes + i] = to_soft_bit(distance, weight);
        distance = static_cast<float>(1 << (kBitCount - 1 - bit)) - fabsf(distance);
      }
    });
  }

  /// Writes the tile's soft bits, and overwrites `points`.
  RF_HD_INLINE void demap(int8_t* soft_bits) const {
    const int axis_bits = rate.axis_bits;
    const int bit_count = rate.bits_per_subcarrier;
    team.template parallel_for_2d<kTileSymbols>(kDataToneCount, [&](int tone, int symbol) {
      scratch.points.set(tone, symbol, get_corrected_point(tone, symbol));
      scratch.weights[tone * kTileSymbols + symbol] = scratch.reliability[tone];
    });
    for (int bit = 0; bit < bit_count; bit += axis_bits) {
      const float* coordinates = bit == 0 ? scratch.points.re : scratch.points.im;
      int8_t* planes = soft_bits + extent(bit, kSoftPlaneBytes);
      if (axis_bits == 1) demap_axis<1>(coordinates, planes);
      if (axis_bits == 2) demap_axis<2>(coordinates, planes);
      if (axis_bits == 3) demap_axis<3>(coordinates, planes);
    }
    team.parallel_for(kTileSymbols, [=](int symbol) { soft_bits[kSoftZeroOffset + symbol] = 0; });
  }
};

}  // namespace ofdm

template <class Team>
RF_HD_INLINE void DemodulateOfdmSymbols::apply(int tile, Team team, Local& local) const {
  constexpr float kMaxClockOffsetPpm = 100;
  constexpr float kTypicalClockOffsetPpm = 20;
  constexpr int kRefinementCount = 2;
  if (work.tile_jobs[tile] < 0) return;
  const ofdm::PayloadJob& job = work.jobs[work.tile_jobs[tile]];
  const ofdm::DataField& data = job.header.data;
  const int first_symbol = (tile - job.first_tile) * ofdm::kTileSymbols;
  const ofdm::Demodulator<Team> demodulator{
      team, *work.tables, work.tables->rates[data.rate_index], local,
      min_value(data.symbol_count - first_symbol, ofdm::kTileSymbols)};
  const int end_offset = demodulator.equalize(rows, job, first_symbol);
  const Complex moments = demodulator.center_tones();
  const float slope_per_ppm = 1e-6F * static_cast<float>(end_offset) / ofdm::kFftSize;
  const float max_slope = kMaxClockOffsetPpm * slope_per_ppm;
  float slope = demodulator.shrink_slope(demodulator.estimate_slope(max_slope),
                                         kTypicalClockOffsetPpm * slope_per_ppm, job.preamble);
  demodulator.set_rotations_from_pilots(slope);
  for (int i = 0; i < kRefinementCount; ++i) slope = demodulator.refine_phases(slope, moments);
  demodulator.demap(work.get_soft_bits(tile));
}

}  // namespace rfprint
