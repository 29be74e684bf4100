// The estimates of an 802.11b frame's timing, CFO, DC offset and SNR, as team functions. Each
// returns its result to every lane.
#pragma once

#include "kernels/ops/dsss/search.hpp"

namespace rfprint::dsss {

using SearchScratch = SearchDsssFrames::Local;

RF_HD_INLINE Complex normalize_magnitude(Complex value) {
  return value * (1 / sqrtf(norm(value) + 1e-30F));
}

/// Returns the offset in samples from the main finger to the start of a symbol on the strongest
/// path, at the end of the RAKE's kMaxTrainingSymbols training symbols.
template <class Team>
RF_HD_INLINE float estimate_timing(Team team, SearchScratch& scratch) {
  constexpr float kAveragingLength = 16;
  float* amplitudes = scratch.values;
  team.parallel_for(Rake::kFingerCount, [&](int finger) {
    float power = 0;
    for (int symbol = 0; symbol < Rake::kMaxTrainingSymbols; ++symbol)
      power += (norm(scratch.rake.get_finger(symbol, finger)) - power) * (1 / kAveragingLength);
    amplitudes[finger] = sqrtf(power);
  });
  const int peak =
      1 + team.argmax(Rake::kFingerCount - 2, [&](int i) { return amplitudes[i + 1]; }).index;
  const float curvature = 2 * amplitudes[peak] - amplitudes[peak - 1] - amplitudes[peak + 1];
  const float vertex = (amplitudes[peak + 1] - amplitudes[peak - 1]) / (2 * curvature);
  const float fraction = curvature > 0 ? fminf(fmaxf(vertex, -1), 1) : 0;
  return static_cast<float>(peak - Rake::kMainFinger) + fraction - 0.5F;
}

/// Sets `dc`, `power` and `noise` of `frame` from the `symbol_count` symbols before `header`, whose
/// phases precede `header_phases`. Under any multipath, two symbols with the same neighbors differ
/// only by a complex gain and by noise.
template <class Team>
RF_HD_INLINE void estimate_dc_and_snr(Team team, const Complex* header,
                                      const int16_t* header_phases, int symbol_count,
                                      SearchScratch& scratch, DsssFrame& frame) {
  const int sample_count = symbol_count * kSymbolSamples;
  const Complex* samples = header - sample_count;
  const int16_t* phases = header_phases - symbol_count;
  const Complex dc = team.sum(sample_count, [&](int n) { return load(samples[n]); }) *
                     (1 / static_cast<float>(sample_count));
  const auto get_context = [&](int symbol) {
    return (phases[symbol - 1] ^ phases[symbol]) | (phases[symbol + 1] ^ phases[symbol]) << 2;
  };
  // The last symbol is excluded, because the header's first may be in quadrature.
  const int usable_count = symbol_count - 1;
  float* energies = scratch.values;
  float* residuals = energies + Rake::kMaxTrainingSymbols;
  float* weights = residuals + Rake::kMaxTrainingSymbols;
  team.parallel_for(usable_count, [&](int symbol) {
    int match = symbol + 1;
    while (match < usable_count && get_context(match) != get_context(symbol)) ++match;
    const float weight = match < usable_count ? 1 : 0;
    const Complex* first = samples + symbol * kSymbolSamples;
    const Complex* second = samples + match * kSymbolSamples;
    Complex product{};
    float first_energy = 1e-36F;
    float second_energy = 1e-36F;
    for (int n = 0; n < kSymbolSamples; ++n) {
      product += (load(first[n]) - dc) * conj(load(second[n]) - dc);
      first_energy += norm(load(first[n]) - dc);
      second_energy += norm(load(second[n]) - dc);
    }
    const Complex gain = normalize_magnitude(product * (1 / (first_energy + second_energy))) *
                         sqrtf(first_energy / second_energy);
    float residual = 0;
    for (int n = 0; n < kSymbolSamples; ++n)
      residual += norm(load(first[n]) - dc - (load(second[n]) - dc) * gain);
    weights[symbol] = weight;
    energies[symbol] = weight * first_energy;
    residuals[symbol] = weight * residual / 2;
  });
  const float pair_count = team.sum(usable_count, [&](int symbol) { return weights[symbol]; });
  frame.dc = dc;
  frame.power = team.sum(usable_count, [&](int symbol) { return energies[symbol]; }) /
                (pair_count * kSymbolSamples);
  // Fitting the gain removed one sample's degrees of freedom from each pair.
  frame.noise = team.sum(usable_count, [&](int symbol) { return residuals[symbol]; }) /
                (pair_count * (kSymbolSamples - 1));
}

/// Returns the CFO in turns per symbol, from the known symbols [`first`, `end`) in `scratch`, which
/// it overwrites. `noise_ratio` is their noise variance relative to their power.
///
/// A step of the receiver's AGC changes the gain and the phase. The estimate is therefore the
/// least-squares slope of the phase with a separate intercept for each run of consistent blocks.
template <class Team>
RF_HD_INLINE float estimate_cfo(Team team, int first, int end, float noise_ratio,
                                SearchScratch& scratch) {
  constexpr int kBlockSymbols = 8;
  const int block_count = (end - first) / kBlockSymbols;
  const int count = block_count * kBlockSymbols;
  Complex* symbols = scratch.symbols + (end - count);
  const int16_t* phases = scratch.phases + (end - count);
  team.parallel_for(count, [&](int m) {
    store(symbols[m], load(symbols[m]) * get_quarter_turn_phasor(-phases[m]));
  });
  const float coarse_cfo = get_angle_turns(team.sum(count - 1, [&](int m) {
    return normalize_magnitude(load(symbols[m + 1]) * conj(load(symbols[m])));
  }));
  team.parallel_for(count, [&](int m) {
    store(symbols[m], load(symbols[m]) * make_phasor(-coarse_cfo * static_cast<float>(m)));
  });

  // A block that contains a step, or interference, gets a gain of 0.
  team.parallel_for(block_count, [&](int block) {
    Complex mean{};
    float power = 0;
    for (int m = block * kBlockSymbols; m < (block + 1) * kBlockSymbols; ++m) {
      mean += load(symbols[m]) * (1.0F / kBlockSymbols);
      power += norm(load(symbols[m])) * (1.0F / kBlockSymbols);
    }
    const bool is_coherent = power < norm(mean) * (1.01F + 4 * noise_ratio);
    store(scratch.block_gains[block], mean * (is_coherent ? 1.0F : 0.0F));
  });
  const int step_count = block_count - 1;
  team.parallel_for(step_count, [&](int block) {
    const Complex gain = load(scratch.block_gains[block]);
    store(scratch.steps[block],
          load(scratch.block_gains[block + 1]) * conj(gain) * (1 / (norm(gain) + 1e-30F)));
  });

  // The steps between blocks are consistent if they are close to their medoid.
  const float tolerance = fminf(0.004F + 4 * noise_ratio, 0.7F);
  const auto get_distance = [&](int block, Complex reference) {
    return min_value(norm(load(scratch.steps[block]) - reference), tolerance);
  };
  const int medoid = team.argmax(step_count,
                                 [&](int candidate) {
                                   const Complex reference =
                                       normalize_magnitude(load(scratch.steps[candidate]));
                                   float total = norm(reference) > 0.5F ? 0 : 1e3F;
                                   for (int block = 0; block < step_count; ++block)
                                     total += get_distance(block, reference);
                                   return -total;
                                 })
                         .index;
  const Complex reference = normalize_magnitude(load(scratch.steps[medoid]));
  const auto is_consistent = [&](int block) {
    return block >= 0 && block < step_count && get_distance(block, reference) < tolerance;
  };
  const Complex moments = team.sum(step_count, [&](int block) {
    if (!is_consistent(block)) return Complex{};
    int before = 1;
    int after = 1;
    while (is_consistent(block - before)) ++before;
    while (is_consistent(block + after)) ++after;
    const auto weight = static_cast<float>(before * after);
    return Complex{weight, weight * get_angle_turns(load(scratch.steps[block]))};
  });
  return coarse_cfo + moments.im / (kBlockSymbols * max_value(moments.re, 1.0F));
}

struct BarkerCorrelation {
  float peak_energy;  ///< In the best window of 300 ns.
  float total_energy;
};

/// Correlates `scratch.pulse` with the Barker code, after a frequency shift of `quarter_turns` per
/// sample.
template <class Team>
RF_HD_INLINE BarkerCorrelation correlate_shifted_pulse(Team team, int quarter_turns,
                                                       SearchScratch& scratch) {
  constexpr int kLagCount = 2 * kSymbolSamples;
  constexpr int kWindowLength = 6;
  team.parallel_for(SearchScratch::kPulseLength, [&](int n) {
    store(scratch.shifted_pulse[n],
          load(scratch.pulse[n]) * get_quarter_turn_phasor(quarter_turns * n));
  });
  float* squares = scratch.values;
  float* window_energies = squares + 2 * kLagCount;
  team.parallel_for(2 * kLagCount, [&](int i) {
    const float output = BarkerFilter::filter_at(&scratch.shifted_pulse->re + i);
    squares[i] = output * output;
  });
  team.parallel_for(2 * (kLagCount - kWindowLength), [&](int i) {
    float total = 0;
    RF_UNROLL
    for (int lag = 0; lag < kWindowLength; ++lag) total += squares[i + 2 * lag];
    window_energies[i] = total;
  });
  const IndexedValue peak = team.argmax(kLagCount - kWindowLength, [&](int lag) {
    return window_energies[2 * lag] + window_energies[2 * lag + 1];
  });
  return {peak.value, team.sum(2 * kLagCount, [&](int i) { return squares[i]; })};
}

/// Returns DsssFrame::match, or 0 if the frame belongs to a Wi-Fi channel 5, 10 or 15 MHz away.
/// Such a frame can decode, because its offset is a whole number of turns per symbol. `symbols` are
/// the RAKE's outputs for `samples`.
template <class Team>
RF_HD_INLINE float estimate_match(Team team, const Complex* samples, const Complex* symbols,
                                  const DsssFrame& frame, SearchScratch& scratch) {
  constexpr int kSymbolCount = 32;
  constexpr float kShiftMargin = 1.25F;
  const float energy = team.sum(kSymbolCount, [&](int m) { return norm(load(symbols[m])); });
  const float scale = 1 / (sqrtf(energy * kSymbolCount) * sqrtf(frame.power));
  // The mean of the symbols, each multiplied by its own conjugate, is the received pulse.
  const float* parts = &(samples - kSymbolSamples)->re;
  team.parallel_for(2 * SearchScratch::kPulseLength, [&](int i) {
    const float dc = frame.dc.re + static_cast<float>(i & 1) * (frame.dc.im - frame.dc.re);
    Complex total{};
    RF_NO_UNROLL
    for (int m = 0; m < kSymbolCount; ++m)
      total += load(symbols[m]) * (parts[2 * kSymbolSamples * m + i] - dc);
    scratch.pulse_products[0][i] = total.re;
    scratch.pulse_products[1][i] = total.im;
  });
  team.parallel_for(SearchScratch::kPulseLength, [&](int n) {
    store(scratch.pulse[n], get_conjugate_product(scratch.pulse_products, n) * scale);
  });
  const BarkerCorrelation own = correlate_shifted_pulse(team, 0, scratch);
  RF_NO_UNROLL
  for (int quarter_turns = 1; quarter_turns < 4; ++quarter_turns) {
    const BarkerCorrelation shifted = correlate_shifted_pulse(team, quarter_turns, scratch);
    if (shifted.peak_energy > kShiftMargin * own.peak_energy) return 0;
  }
  const float pulse_energy =
      team.sum(SearchScratch::kPulseLength, [&](int n) { return norm(load(scratch.pulse[n])); });
  return own.peak_energy / own.total_energy * min_value(pulse_energy / kSymbolSamples, 1.0F);
}

}  // namespace rfprint::dsss
