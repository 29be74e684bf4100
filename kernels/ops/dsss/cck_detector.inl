// Detection of a block of CCK symbols, all in parallel. A non-coherent pass gives the carrier's
// phase and tentative symbols. If they leave a large error, maximum-likelihood passes follow, which
// predict the equalizer's colored error from the neighboring symbols.
#pragma once

#include "kernels/ops/dsss/cck_equalizer.inl"

namespace rfprint::dsss {

/// Returns `value` times j to the power of -`count`. With a constant `count` it is free.
RF_HD_INLINE Complex rotate_back(Complex value, int count) {
  const Complex rotated = (count & 1) != 0 ? Complex{value.im, -value.re} : value;
  return (count & 2) != 0 ? Complex{-rotated.re, -rotated.im} : rotated;
}

/// The first two stages of the fast Walsh transform. For each phi2 and phi3 of the code with
/// kBitCount bits per symbol, it calls f(phi2 + 4 phi3, first, second) with the correlations of the
/// symbol's halves. Their phases are phi1 + phi4, and phi1.
template <int kBitCount, class F>
RF_HD_INLINE void correlate_halves(PlanarView chips, F f) {
  constexpr int kPitch = CckScratch::kLaneCount;
  RF_UNROLL
  for (int phi2 = kBitCount == 8 ? 0 : 1; phi2 < 4; phi2 += kBitCount == 8 ? 1 : 2) {
    const Complex pairs[] = {rotate_back(chips[0], phi2) + chips[kPitch],
                             rotate_back(chips[2 * kPitch], phi2) - chips[3 * kPitch],
                             rotate_back(chips[4 * kPitch], phi2) + chips[5 * kPitch],
                             chips[7 * kPitch] - rotate_back(chips[6 * kPitch], phi2)};
    RF_UNROLL
    for (int phi3 = 0; phi3 < (kBitCount == 8 ? 4 : 1); ++phi3) {
      f(phi2 + 4 * phi3, rotate_back(pairs[0], phi3) + pairs[1],
        rotate_back(pairs[2], phi3) + pairs[3]);
    }
  }
}

/// Detects the symbols of block `block` of a payload.
template <class Team>
struct CckDetector {
  static constexpr int kLaneCount = CckScratch::kLaneCount;
  static constexpr int kGroupSymbols = CckScratch::kGroupSymbols;
  static constexpr int kErrorPitch = kLaneCount + 16;

  RF_HD_INLINE CckDetector(const CckFrontEnd<Team>& source, int block)
      : front_end(source),
        team(source.team),
        scratch(source.scratch),
        first_symbol(block * CckScratch::kBlockSymbols - CckScratch::kMarginSymbols),
        symbol_count(source.frame.header.get_payload_symbol_count()),
        bit_count(source.frame.header.get_bits_per_symbol()) {}

  /// These arrays are [chip][lane].
  RF_HD_INLINE PlanarView get_chips() const {
    return scratch.get_buffer(0, CckScratch::kChipCount);
  }
  RF_HD_INLINE PlanarView get_whitened_chips() const { return scratch.get_buffer(2); }
  /// [chip][kErrorPitch], with a zero before and after the lanes.
  RF_HD_INLINE PlanarView get_errors() const { return scratch.get_buffer(1, 8); }

  /// Returns 1 if `lane` holds a symbol of the payload, and otherwise 0.
  RF_HD_INLINE float get_weight(int lane) const {
    return static_cast<unsigned>(first_symbol + lane) < static_cast<unsigned>(symbol_count) ? 1.0F
                                                                                            : 0.0F;
  }

  /// Returns the time from the center of the training chips to that of the block, in samples.
  RF_HD_INLINE float get_elapsed_samples() const {
    return static_cast<float>(first_symbol * kCckChips + CckScratch::kChipCount) *
           CckFrontEnd<Team>::kChipSamples;
  }

  /// Fills get_chips() with the equalized chips, without the nominal CFO. `delay` is in samples.
  RF_HD_INLINE void load_chips(float delay) const {
    front_end.interpolate(first_symbol * kCckChips, delay);
    front_end.equalize();
    const float cfo = front_end.get_cfo_per_chip();
    team.parallel_for(kCckChips, [&](int chip) {
      store(scratch.chip_rotations[chip], make_phasor(-cfo * static_cast<float>(chip)));
    });
    const PlanarView rotations = scratch.get_lane_values(0);
    team.parallel_for(kLaneCount, [&](int lane) {
      rotations.set(lane, make_phasor(-cfo * static_cast<float>(lane * kCckChips)));
    });
    const PlanarView groups = front_end.get_chips();  // It becomes [group][chip][symbol].
    team.transpose(groups.re, CckScratch::kGroupCount);
    team.transpose(groups.im, CckScratch::kGroupCount);
    team.template parallel_for_2d<kGroupSymbols>(CckScratch::kGroupCount * kCckChips, [&](int row,
                                                                                          int i) {
      const int chip = row % kCckChips;
      const int lane = row - chip + i;
      get_chips().set(chip * kLaneCount + lane, groups[row * kGroupSymbols + i] * rotations[lane] *
                                                    load(scratch.chip_rotations[chip]));
    });
  }

  /// Selects phi2 and phi3 by the energy of the halves, and keeps those in the lane values 0 to 3.
  /// Values 4 and 5 get their fourth power, which removes the modulation, and 6 their amplitude.
  template <int kBitCount>
  RF_HD_INLINE void detect_noncoherently() const {
    team.parallel_for(kLaneCount, [&](int lane) {
      float best_energy = 1e-20F;
      int best_code = 0;
      Complex best_first{};
      Complex best_second{};
      correlate_halves<kBitCount>(get_chips() + lane, [&](int code, Complex first, Complex second) {
        const float energy = norm(first) + norm(second);
        const bool is_better = energy > best_energy;
        best_energy = is_better ? energy : best_energy;
        best_code = is_better ? code : best_code;
        best_first.re = is_better ? first.re : best_first.re;
        best_first.im = is_better ? first.im : best_first.im;
        best_second.re = is_better ? second.re : best_second.re;
        best_second.im = is_better ? second.im : best_second.im;
      });
      scratch.symbols[lane] = best_code << 2;
      scratch.get_lane_values(0).set(lane, best_first);
      scratch.get_lane_values(2).set(lane, best_second);
      const Complex first_square = best_first * best_first;
      const Complex second_square = best_second * best_second;
      scratch.get_lane_values(4).set(lane,
                                     (first_square * first_square + second_square * second_square) *
                                         (get_weight(lane) / best_energy));
      scratch.lane_values[6][lane] = sqrtf(best_energy * (1.0F / 32)) * get_weight(lane);
    });
  }

  /// Sets `scratch.corrections` to the inverse of each group's gain, from it and its neighbors. The
  /// block's phase is ambiguous by quarter turns, which the differential coding of phi1 cancels.
  RF_HD_INLINE void estimate_carrier() const {
    constexpr int kGroupCount = CckScratch::kGroupCount;
    team.parallel_for(kGroupCount, [&](int group) {
      Complex power{};
      Complex amplitude{};
      for (int lane = group * kGroupSymbols; lane < (group + 1) * kGroupSymbols; ++lane) {
        power += scratch.get_lane_values(4)[lane];
        amplitude += {scratch.lane_values[6][lane], get_weight(lane)};
      }
      store(scratch.group_powers[group], power);
      store(scratch.group_amplitudes[group], amplitude);
    });
    const auto add_neighbors = [](const Complex* values, int group) {
      const int center = min_value(max_value(group, 1), kGroupCount - 2);
      return load(values[center - 1]) + load(values[center]) + load(values[center + 1]);
    };
    team.parallel_for(kGroupCount, [&](int group) {
      scratch.group_angles[group] = get_angle_turns(add_neighbors(scratch.group_powers, group));
    });
    team.parallel_for(kGroupCount, [&](int group) {
      float angle = scratch.group_angles[group];
      for (int i = 0; i < group; ++i) {
        const float step = scratch.group_angles[i + 1] - scratch.group_angles[i];
        angle += step < -0.5F ? 1.0F : step > 0.5F ? -1.0F : 0.0F;
      }
      const Complex amplitude = add_neighbors(scratch.group_amplitudes, group);
      store(scratch.corrections[group],
            make_phasor(-angle / 4) *
                (scratch.equalizer.gain * amplitude.im / (amplitude.re + 1e-20F)));
    });
  }

  /// Sets `scratch.limiter_gains`. Beside a step of the receiver's gain, they keep a symbol's
  /// amplitude near its nominal value.
  RF_HD_INLINE void limit_amplitudes() const {
    team.template parallel_for_2d<kGroupSymbols>(CckScratch::kGroupCount, [&](int group, int i) {
      const int lane = group * kGroupSymbols + i;
      const float amplitude = scratch.lane_values[6][lane] *
                              sqrtf(norm(load(scratch.corrections[group]))) /
                              scratch.equalizer.gain;
      scratch.limiter_gains[lane] =
          amplitude > 0 ? min_value(max_value(amplitude, 0.75F), 1.33F) / amplitude : 1;
    });
  }

  /// Multiplies get_chips() by `scratch.corrections` and `scratch.limiter_gains`.
  RF_HD_INLINE void correct_chips() const {
    team.template parallel_for_2d<kGroupSymbols>(
        kCckChips * CckScratch::kGroupCount, [&](int row, int lane) {
          const int i = row * kGroupSymbols + lane;
          const int group = row % CckScratch::kGroupCount;
          get_chips().set(i, get_chips()[i] * load(scratch.corrections[group]) *
                                 scratch.limiter_gains[group * kGroupSymbols + lane]);
        });
  }

  /// Sets `scratch.symbols` to tentative decisions, and corrects get_chips().
  RF_HD_INLINE void detect_tentatively() const {
    bit_count == 8 ? detect_noncoherently<8>() : detect_noncoherently<4>();
    estimate_carrier();
    limit_amplitudes();
    correct_chips();
    team.template parallel_for_2d<kGroupSymbols>(CckScratch::kGroupCount, [&](int group, int i) {
      const int lane = group * kGroupSymbols + i;
      const Complex correction = load(scratch.corrections[group]);
      const int first = quantize_phase(scratch.get_lane_values(0)[lane] * correction);
      const int second = quantize_phase(scratch.get_lane_values(2)[lane] * correction);
      scratch.symbols[lane] |= second | ((first - second) & 3) << 6;
    });
  }

  RF_HD_INLINE Complex get_decided_chip(int lane, int chip) const {
    return get_quarter_turn_phasor(get_cck_chip_phase(scratch.symbols[lane], chip));
  }

  /// Fills get_errors(), and lane value 6 with each symbol's squared error.
  RF_HD_INLINE void compute_errors() const {
    team.parallel_for(kCckChips, [&](int chip) {
      get_errors().set(chip * kErrorPitch - 1, {});
      get_errors().set(chip * kErrorPitch + kLaneCount, {});
    });
    team.parallel_for(kLaneCount, [&](int lane) {
      float energy = 0;
      RF_UNROLL
      for (int chip = 0; chip < kCckChips; ++chip) {
        const Complex error =
            (get_chips()[chip * kLaneCount + lane] - get_decided_chip(lane, chip)) *
            get_weight(lane);
        get_errors().set(chip * kErrorPitch + lane, error);
        energy += norm(error);
      }
      scratch.lane_values[6][lane] = energy;
    });
  }

  /// Multiplies the precision matrix by each symbol's chips, extended by its neighbors' errors.
  RF_HD_INLINE void whiten_chips() const {
    constexpr int kMaxLag = CckEqualizer::kMaxLag;
    team.parallel_for(kLaneCount, [&](int lane) {
      const auto get_extended = [&](int chip) {
        if (chip < 0) return get_errors()[(chip + kCckChips) * kErrorPitch + lane - 1];
        if (chip >= kCckChips) return get_errors()[(chip - kCckChips) * kErrorPitch + lane + 1];
        return get_chips()[chip * kLaneCount + lane];
      };
      RF_UNROLL
      for (int chip = 0; chip < kCckChips; ++chip) {
        ProductSum total;
        RF_UNROLL
        for (int lag = -kMaxLag; lag <= kMaxLag; ++lag)
          total.add(load(scratch.equalizer.precision[kMaxLag + lag]), get_extended(chip - lag));
        get_whitened_chips().set(chip * kLaneCount + lane, total.get_sum());
      }
    });
  }

  template <int kBitCount>
  RF_HD_INLINE void detect_coherently() const {
    team.parallel_for(kLaneCount, [&](int lane) {
      float best_metric = -INFINITY;
      int best_code = 0;
      Complex best_total{};
      correlate_halves<kBitCount>(
          get_whitened_chips() + lane, [&](int code, Complex first, Complex second) {
            RF_UNROLL
            for (int phi4 = 0; phi4 < 4; phi4 += kBitCount == 8 ? 1 : 2) {
              const Complex total = rotate_back(first, phi4) + second;
              const float metric = max_value(fabsf(total.re), fabsf(total.im)) -
                                   scratch.equalizer.half_energies[code + 16 * phi4];
              const bool is_better = metric > best_metric;
              best_metric = is_better ? metric : best_metric;
              best_code = is_better ? code + 16 * phi4 : best_code;
              best_total.re = is_better ? total.re : best_total.re;
              best_total.im = is_better ? total.im : best_total.im;
            }
          });
      scratch.symbols[lane] = best_code << 2 | quantize_phase(best_total);
    });
  }

  /// Returns the offset of the block's chips from `delay`, in samples. It minimizes their squared
  /// error from the tentative symbols, as a parabola through three offsets.
  RF_HD_INLINE float measure_timing_error(float delay) const {
    constexpr float kSpacing = 0.125F;
    float early = 0;
    float prompt = 0;
    float late = 0;
    RF_NO_UNROLL
    for (int pass = 0; pass < 3; ++pass) {
      load_chips(delay + (pass == 0 ? 0 : pass == 1 ? -kSpacing : kSpacing));
      pass == 0 ? detect_tentatively() : correct_chips();
      // A delay can also rotate the chips, so the error is that at the best common phase.
      const PlanarView correlations = scratch.get_lane_values(0);
      team.parallel_for(kLaneCount, [&](int lane) {
        Complex correlation{};
        float energy = 0;
        RF_UNROLL
        for (int chip = 0; chip < kCckChips; ++chip) {
          correlation += get_chips()[chip * kLaneCount + lane] * conj(get_decided_chip(lane, chip));
          energy += norm(get_chips()[chip * kLaneCount + lane]);
        }
        correlations.set(lane, correlation);
        scratch.lane_values[6][lane] = energy;
      });
      const float total = team.sum(kLaneCount, [&](int lane) {
        return scratch.lane_values[6][lane];
      }) - 2 * sqrtf(norm(team.sum(kLaneCount, [&](int lane) { return correlations[lane]; })));
      prompt = pass == 0 ? total : prompt;
      early = pass == 1 ? total : early;
      late = total;
    }
    const float curvature = early + late - 2 * prompt;
    const float vertex = kSpacing * (early - late) / (2 * curvature);
    return curvature > 0 ? fminf(fmaxf(vertex, -1), 1) : 0;
  }

  /// Writes the block's scrambled bytes at their offsets in the payload `bytes`.
  RF_HD_INLINE void decode_block(float clock_offset, uint8_t* bytes) const {
    // The squared distance between codewords is at least 8, so a symbol whose squared error is
    // well below a quarter of that needs no further pass.
    constexpr float kMaxFinalError = 1;
    constexpr int kMaxPassCount = 2;
    constexpr int kMargin = CckScratch::kMarginSymbols;
    load_chips(clock_offset * get_elapsed_samples());
    detect_tentatively();
    RF_NO_UNROLL
    for (int pass = 0; pass < kMaxPassCount; ++pass) {
      compute_errors();
      const float uncertain_count = team.sum(kLaneCount, [&](int lane) {
        return scratch.lane_values[6][lane] > kMaxFinalError ? 1.0F : 0.0F;
      });
      if (uncertain_count == 0) break;
      whiten_chips();
      bit_count == 8 ? detect_coherently<8>() : detect_coherently<4>();
    }
    if (first_symbol < 0) {
      // The reference for the first phi1 is the header's last Barker symbol.
      const Complex reference = team.sum(kBarkerChips, [&](int i) {
        const int chip = kMargin * kCckChips - kBarkerChips + i;
        return get_chips()[chip % kCckChips * kLaneCount + chip / kCckChips] *
               static_cast<float>(get_barker_chip(i));
      });
      team.parallel_for(
          1, [&](int /*lane*/) { scratch.symbols[kMargin - 1] = quantize_phase(reference); });
    }
    const int first = first_symbol + kMargin;
    const int symbols_per_byte = 8 / bit_count;
    const auto get_bits = [&](int i) {
      return decode_cck_symbol(scratch.symbols[kMargin + i], bit_count, first + i,
                               scratch.symbols[kMargin + i - 1]);
    };
    uint8_t* block_bytes = bytes + first / symbols_per_byte;
    team.parallel_for(
        min_value(symbol_count - first, CckScratch::kBlockSymbols) / symbols_per_byte, [&](int i) {
          block_bytes[i] =
              bit_count == 8 ? get_bits(i) : get_bits(2 * i) | get_bits(2 * i + 1) << 4;
        });
  }

  const CckFrontEnd<Team>& front_end;
  Team team;
  CckScratch& scratch;
  int first_symbol;  ///< The payload symbol in lane 0.
  int symbol_count;  ///< Of the payload.
  int bit_count;     ///< Per symbol.
};

}  // namespace rfprint::dsss
