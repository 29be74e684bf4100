// The body of AccumulateDsssPayload.
#pragma once

#include "kernels/ops/dsss/format.hpp"
#include "kernels/ops/fingerprint/payload_segments.inl"

namespace rfprint {
namespace payload {

/// The state of AccumulateDsssPayload for one frame.
template <class Team>
struct DsssAccumulator {
  using Operation = AccumulateDsssPayload;
  static constexpr int kSymbolLength = Operation::kSymbolSamples;
  static constexpr int kPitch = Operation::kPitch;
  static constexpr int kContextCount = Operation::kContextCount;
  static constexpr int kFoldSize = Operation::kFoldSize;

  RF_HD_INLINE DsssAccumulator(const Operation& operation, const PayloadFrame& source,
                               Team owner_team, Operation::Local& memory)
      : op(operation),
        frame(source),
        team(owner_team),
        local(memory),
        folded_count(source.cck.barker_symbol_count == 0
                         ? source.symbol_count
                         : source.cck.barker_symbol_count & -Operation::kBlockSymbols),
        phases(reinterpret_cast<const int16_t*>(operation.known_bytes + source.first_byte) + 1),
        rotation(make_mutable_view(memory.rotation)),
        fold(make_mutable_view(memory.fold)),
        corrections(make_mutable_view(memory.corrections)),
        means(make_mutable_view(memory.means)) {}

  RF_HD_INLINE Complex get_symbol(int index) const {
    const int quarters = phases[index];
    const auto sign = static_cast<float>(1 - (quarters & 2));
    const auto is_imaginary = static_cast<float>(quarters & 1);
    return {sign * (1 - is_imaginary), sign * is_imaginary};
  }

  /// Returns the position in +1 +1 +1 -1 that has the same sign changes as symbol `index`, or 4 if
  /// a neighbor is in quadrature.
  RF_HD_INLINE int get_context(int index) const {
    const int before = (phases[index] - phases[index - 1]) & 3;
    const int after = (phases[index + 1] - phases[index]) & 3;
    return ((before | after) & 1) != 0 ? 4 : after + (before == after ? 1 : 0);
  }

  /// Derotates block `index` by the nominal CFO, relative to its first sample, and sums its symbols
  /// by context into `out.fold`. Sets its element of `means` to its mean.
  template <class Subteam>
  RF_HD_INLINE void fold_block(Subteam subteam, int index, Operation::Block& out) const {
    const Complex* samples = op.samples + frame.first_sample + index * Operation::kBlockSamples;
    const PlanarView block = make_mutable_view(out.samples);
    const PlanarView block_fold = make_mutable_view(out.fold);
    const PlanarView symbols = make_mutable_view(out.symbols);
    subteam.parallel_for(Operation::kBlockSamples,
                         [&](int n) { block.set(n, (load(samples[n]) - frame.dc) * rotation[n]); });
    subteam.parallel_for(8, [&](int n) { block.set(Operation::kBlockSamples + n, {}); });
    subteam.parallel_for(kFoldSize, [&](int i) { block_fold.set(i, {}); });
    subteam.parallel_for(Operation::kBlockSymbols, [&](int m) {
      symbols.set(m, conj(get_symbol(index * Operation::kBlockSymbols + m)));
      out.contexts[m] = get_context(index * Operation::kBlockSymbols + m);
    });
    for (int m = 0; m < Operation::kBlockSymbols; ++m) {
      const Complex symbol = symbols[m];
      const PlanarView destination = block_fold + out.contexts[m] * kPitch;
      subteam.parallel_for(kPitch, [&](int n) {
        destination.set(n, destination[n] + block[m * kSymbolLength + n] * symbol);
      });
    }
    const Complex total = subteam.sum(Operation::kBlockSamples, [&](int n) { return block[n]; });
    const float energy =
        subteam.sum(Operation::kBlockSamples, [&](int n) { return norm(block[n]); });
    subteam.run_once([&] {
      means.set(index, total * (1.0F / Operation::kBlockSamples));
      out.energy = energy;
    });
  }

  RF_HD_INLINE static Complex add_contexts(PlanarView sums, int n) {
    Complex total{};
    RF_UNROLL
    for (int context = 0; context < kContextCount; ++context) total += sums[context * kPitch + n];
    return total;
  }

  /// Fills `fold`, `corrections` and `means`, and returns the frame's energy.
  RF_HD_INLINE float fold_frame(int block_count) const {
    team.parallel_for(kFoldSize, [&](int i) { fold.set(i, {}); });
    float energy = 0;
    for (int first = 0; first < block_count; first += Operation::kMaxWarpCount) {
      const int count = min_value(Operation::kMaxWarpCount, block_count - first);
      team.for_each_subteam(
          count, [&](int i, auto subteam) { fold_block(subteam, first + i, local.blocks[i]); });
      for (int i = 0; i < count; ++i) {
        const PlanarView block_fold = make_mutable_view(local.blocks[i].fold);
        energy += local.blocks[i].energy;
        const Complex correlation = team.sum(kSymbolLength, [&](int n) {
          return add_contexts(block_fold, n) * conj(add_contexts(fold, n));
        });
        const Complex correction = first + i == 0 ? Complex{1, 0} : conj(normalize(correlation));
        team.parallel_for(kFoldSize,
                          [&](int n) { fold.set(n, fold[n] + block_fold[n] * correction); });
        team.run_once([&] { corrections.set(first + i, correction); });
      }
    }
    // The Barker code does not sum to zero, so the symbols add to each block's mean.
    const Complex symbol_mean = team.sum(kSymbolLength, [&](int n) {
      return add_contexts(fold, n);
    }) * (1 / static_cast<float>(folded_count * Operation::kBlockSamples));
    team.parallel_for(block_count, [&](int index) {
      Complex total{};
      for (int m = 0; m < Operation::kBlockSymbols; ++m)
        total += get_symbol(index * Operation::kBlockSymbols + m);
      means.set(index, means[index] * corrections[index] - total * symbol_mean);
    });
    return energy;
  }

  RF_HD_INLINE Segments get_barker_segments(float noise) const {
    const Complex rotation_mean = team.sum(Operation::kBlockSamples, [&](int n) {
      return rotation[n];
    }) * (1 / (frame.gain * Operation::kBlockSamples));
    return {folded_count / Operation::kBlockSymbols,
            Operation::kBlockSamples,
            corrections,
            means,
            noise / Operation::kBlockSamples,
            rotation_mean,
            {}};
  }

  /// Returns the weight of the instant `time`, in samples from a block's start, in the block's
  /// mean. CCK chips do not sum to nearly zero. Without a taper, the parts of their pulses that
  /// cross the block's edges would exceed the noise.
  RF_HD_INLINE static float get_taper(float time) {
    constexpr float kHalfLength = Operation::kBlockSamples / 2.0F;
    constexpr float kHalfWidth = kHalfLength - 4;  // The margin is for the clock offset.
    constexpr float kRampLength = 36;
    const float ramp = (kHalfWidth - fabsf(time - kHalfLength)) * (1 / kRampLength);
    return min_value(max_value(ramp, 0.0F), 1.0F) * (1 / (2 * kHalfWidth - kRampLength));
  }

  /// Sets element `index` of `means`, `chip_means` and `chip_correlations` from that block's
  /// samples and transmitted chips.
  template <class Subteam>
  RF_HD_INLINE void correlate_chips(Subteam subteam, int index, Operation::Block& memory) const {
    constexpr int kChipCount = Operation::kBlockSymbols * dsss::kBarkerChips;
    constexpr float kChipSamples = static_cast<float>(kSymbolLength) / dsss::kBarkerChips;
    const int barker_count = frame.cck.barker_symbol_count;
    const int first_cck_chip =
        (barker_count - index * Operation::kBlockSymbols) * dsss::kBarkerChips;
    const int barker_chip_count = min_value(max_value(first_cck_chip, 0), kChipCount);
    const PlanarView chips = make_mutable_view(memory.samples);
    subteam.parallel_for(barker_chip_count, [&](int k) {
      chips.set(k, get_symbol(index * Operation::kBlockSymbols + k / dsss::kBarkerChips) *
                       static_cast<float>(dsss::get_barker_chip(k % dsss::kBarkerChips)));
    });
    // Both counts are multiples of a CCK symbol.
    const int16_t* symbols =
        phases + barker_count + (barker_chip_count - first_cck_chip) / dsss::kCckChips;
    subteam.parallel_for((kChipCount - barker_chip_count) / dsss::kCckChips, [&](int m) {
      RF_UNROLL
      for (int k = 0; k < dsss::kCckChips; ++k) {
        chips.set(barker_chip_count + m * dsss::kCckChips + k,
                  dsss::get_quarter_turn_phasor(dsss::get_cck_chip_phase(symbols[m], k)));
      }
    });

    const Complex* samples = op.samples + frame.first_sample + index * Operation::kBlockSamples;
    const auto get_sample = [&](int n) { return (load(samples[n]) - frame.dc) * rotation[n]; };
    const auto get_time = [](int k) { return (static_cast<float>(k) + 0.5F) * kChipSamples; };
    const float delay = frame.delay + CckLayout::kClockOffsetUnit *
                                          static_cast<float>(frame.cck.clock_offset) *
                                          static_cast<float>(index * Operation::kBlockSamples);
    const Complex mean = subteam.sum(Operation::kBlockSamples, [&](int n) {
      return get_sample(n) * get_taper(static_cast<float>(n) - delay);
    });
    const Complex chip_mean =
        subteam.sum(kChipCount, [&](int k) { return chips[k] * get_taper(get_time(k)); });
    constexpr int kEdgeChips = 8;  // Their samples may be in another block.
    const Complex correlation = subteam.sum(kChipCount - 2 * kEdgeChips, [&](int i) {
      const int k = kEdgeChips + i;
      return get_sample(static_cast<int>(floorf(get_time(k) + delay + 0.5F))) * conj(chips[k]);
    });
    subteam.run_once([&] {
      means.set(index, mean);
      make_mutable_view(local.chip_means).set(index, chip_mean * kChipSamples);
      make_mutable_view(local.chip_correlations).set(index, correlation);
    });
  }

  /// Returns the segments of a frame with CCK symbols. Each block's phase is that of the strongest
  /// path, rotated to agree with the folded blocks. `period` is their mean waveform.
  RF_HD_INLINE Segments compute_chip_segments(PlanarView period, float noise) const {
    constexpr float kSqrtHalf = 0.70710678F;
    const ConstPlanarView to_center =
        make_planar_view(op.tables->to_channel) + PayloadStatistics::kCenterBin;
    // The channel is defined for chips on the diagonals.
    const Complex dc_response = team.sum(Operation::kPeriod, [&](int n) {
      return period[n] * to_center[n * PayloadStatistics::kBins];
    }) * Complex{kSqrtHalf, kSqrtHalf};
    const int block_count = frame.symbol_count / Operation::kBlockSymbols;
    for (int first = 0; first < block_count; first += Operation::kMaxWarpCount) {
      team.for_each_subteam(
          min_value(Operation::kMaxWarpCount, block_count - first),
          [&](int i, auto subteam) { correlate_chips(subteam, first + i, local.blocks[i]); });
    }
    const PlanarView correlations = make_mutable_view(local.chip_correlations);
    const PlanarView chip_means = make_mutable_view(local.chip_means);
    const Complex alignment =
        normalize(team.sum(folded_count / Operation::kBlockSymbols,
                           [&](int index) { return corrections[index] * correlations[index]; }));
    team.parallel_for(block_count, [&](int index) {
      corrections.set(index, conj(normalize(correlations[index])) * alignment);
      means.set(index, means[index] * corrections[index] - chip_means[index] * dc_response);
    });
    const Complex rotation_mean = team.sum(Operation::kBlockSamples, [&](int n) {
      return rotation[n] * get_taper(static_cast<float>(n));
    }) * (1 / frame.gain);
    const float noise_gain = team.sum(Operation::kBlockSamples, [&](int n) {
      return get_taper(static_cast<float>(n)) * get_taper(static_cast<float>(n));
    });
    const int first = frame.cck.window_block_count;
    return {block_count - first,
            Operation::kBlockSamples,
            corrections + first,
            means + first,
            noise * noise_gain,
            rotation_mean,
            {}};
  }

  RF_HD_INLINE void run(PayloadStatistics& out) const {
    constexpr int kBins = PayloadStatistics::kBins;
    const int block_count = folded_count / Operation::kBlockSymbols;
    team.parallel_for(Operation::kBlockSamples, [&](int n) {
      rotation.set(n, make_phasor(-frame.cfo * static_cast<float>(n)) * frame.gain);
    });
    float residual = fold_frame(block_count);

    team.for_each_subteam(kContextCount, [&](int context, auto subteam) {
      const float count =
          subteam.sum(folded_count, [&](int m) { return get_context(m) == context ? 1.0F : 0.0F; });
      subteam.run_once([&] { local.context_weights[context] = 1 / max_value(count, 1e-3F); });
    });
    const PlanarView period = make_mutable_view(local.blocks[0].samples);
    for (int context = 0; context < kContextCount; ++context) {
      const float weight = local.context_weights[context];
      const PlanarView sums = fold + context * kPitch;
      residual -= weight * team.sum(kSymbolLength, [&](int n) { return norm(sums[n]); });
      if (context == 4) break;
      team.parallel_for(kSymbolLength, [&](int n) {
        period.set(context * kSymbolLength + n, sums[n] * (context == 3 ? -weight : weight));
      });
    }
    const float noise = max_value(residual, 0.0F) /
                            static_cast<float>((folded_count - kContextCount) * kSymbolLength) +
                        1e-5F;
    const ConstPlanarView to_channel = make_planar_view(op.tables->to_channel);
    multiply_vector_matrix<8>(
        team, {period, to_channel, kBins, Operation::kPeriod}, kBins,
        [&](int bin, Complex channel) {
          store_bin(frame, bin, channel, out.channel);
          out.image_match[0][bin] = out.image_match[1][bin] = out.image_energy[bin] = 0;
          out.cubic_match[0][bin] = out.cubic_match[1][bin] = out.cubic_energy[bin] = 0;
        });
    team.run_once([&] { out.noise_variance = noise; });
    const Segments segments = frame.cck.barker_symbol_count == 0
                                  ? get_barker_segments(noise)
                                  : compute_chip_segments(period, noise);
    estimate_cfo(team, frame, segments, out);
    estimate_leakage(team, frame, segments, out);
  }

  const Operation& op;
  const PayloadFrame& frame;
  Team team;
  Operation::Local& local;
  int folded_count;  ///< The Barker symbols that give the channel and the noise.
  const int16_t* phases;
  PlanarView rotation;  ///< Removes the CFO within a block.
  PlanarView fold;
  PlanarView corrections;
  PlanarView means;
};

}  // namespace payload

template <class Team>
RF_HD_INLINE void AccumulateDsssPayload::apply(int index, Team team, Local& local) const {
  const PayloadFrame frame = frames[index];
  payload::DsssAccumulator<Team>(*this, frame, team, local).run(statistics[index]);
}

}  // namespace rfprint
