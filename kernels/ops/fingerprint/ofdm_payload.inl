// The body of AccumulateOfdmPayload.
#pragma once

#include "kernels/ops/fingerprint/ofdm_encoder.inl"
#include "kernels/ops/fingerprint/payload_segments.inl"
#include "kernels/ops/symbol_tile.hpp"

namespace rfprint {
namespace payload {

/// The state of AccumulateOfdmPayload for one frame. A tile's row is the subcarrier plus 32.
template <class Team>
struct OfdmAccumulator {
  using Operation = AccumulateOfdmPayload;
  static constexpr int kRowCount = Operation::kFftSize;
  static constexpr int kLaneCount = Operation::kTileSymbols;
  static constexpr int kBins = PayloadStatistics::kBins;
  static constexpr float kAmplitude = 7.2111026F;  ///< The square root of 52.
  static constexpr int kFirstRow = kRowCount / 2 - PayloadStatistics::kCenterBin;

  RF_HD_INLINE OfdmAccumulator(const Operation& operation, const PayloadFrame& source,
                               Team owner_team, Operation::Local& local, float* scratch)
      : op(operation),
        frame(source),
        team(owner_team),
        encoder(*operation.tables, source, operation.known_bytes, local.code),
        transmitted(PlanarView::allocate(scratch, Operation::kTileSize)),
        cubic(PlanarView::allocate(scratch, Operation::kTileSize)),
        received(PlanarView::allocate(scratch, Operation::kTileSize)),
        work(PlanarView::allocate(scratch, Operation::kTileSize)),
        rotation(PlanarView::allocate(scratch, kRowCount)),
        training(PlanarView::allocate(scratch, kRowCount)),
        ramp(PlanarView::allocate(scratch, kRowCount)),
        partial(PlanarView::allocate(scratch, kRowCount)),
        sums(PlanarView::allocate(scratch, 8 * kRowCount)),
        corrections(PlanarView::allocate(scratch, Operation::kMaxSymbols)),
        means(PlanarView::allocate(scratch, Operation::kMaxSymbols)) {}

  /// The rows of `sums`. The energies are stored in pairs, as real and imaginary parts.
  enum Sum : uint8_t {
    kTransmittedMatch,
    kImageMatch,
    kCubicMatch,
    kTransmittedImage,
    kTransmittedCubic,
    kTransmittedAndReceivedEnergy,
    kImageAndCubicEnergy,
    kSumCount
  };

  RF_HD_INLINE static float get_subcarrier(int row) {
    return static_cast<float>(row) - kRowCount / 2.0F;
  }
  RF_HD_INLINE Complex get_sum(Sum sum, int bin) const {
    return sums[sum * kRowCount + kFirstRow + bin];
  }

  /// Transposes each group of kLaneCount rows of `tile_count` consecutive tiles, from one symbol
  /// per lane to one row per lane or back.
  RF_HD_INLINE void transpose(PlanarView tile, int tile_count) const {
    static_assert(kLaneCount == 8);
    team.transpose(tile.re, 2 * tile_count * kRowCount / kLaneCount);
  }

  /// Sets `cubic` to the spectrum of x (|x|^2 - 2), computed at twice the sample rate. The even
  /// samples are in `received` and the odd ones in `work`, in digit-reversed order.
  RF_HD_INLINE void compute_cubic() const {
    constexpr int kButterflyCount = kRowCount / 4;
    const Complex* twiddles = op.tables->twiddles;
    const auto for_each_butterfly = [&](auto f) {
      team.template parallel_for_2d<kLaneCount>(2 * kButterflyCount, [&](int index, int lane) {
        const int phase = index / kButterflyCount;
        f(phase, index % kButterflyCount, received + (2 * Operation::kTileSize * phase + lane),
          lane);
      });
    };
    // The inverse transform is the conjugate of the forward transform of the conjugate.
    for_each_butterfly([&](int phase, int index, PlanarView tile, int lane) {
      const Butterfly<16> butterfly(index);
      const Quad inputs = butterfly.generate([&](int row) {
        return conj(transmitted[row * kLaneCount + lane]) * load(twiddles[phase * row]);
      });
      butterfly.write(tile, butterfly.rotate(transform_quad(inputs), twiddles));
    });
    for_each_butterfly([&](int /*phase*/, int index, PlanarView tile, int /*lane*/) {
      Butterfly<4>(index).decimate_in_frequency(tile, twiddles);
    });
    for_each_butterfly([&](int /*phase*/, int index, PlanarView tile, int /*lane*/) {
      constexpr float kGain = 1.0F / (2 * kRowCount);
      const auto distort = [](Complex x) {
        return conj(x) * (norm(x) * (kGain / (kAmplitude * kAmplitude)) - 2 * kGain);
      };
      const Butterfly<1> butterfly(index);
      const Quad x = transform_quad(butterfly.read(tile));
      butterfly.write(tile,
                      transform_quad({distort(x.a), distort(x.b), distort(x.c), distort(x.d)}));
    });
    for_each_butterfly([&](int /*phase*/, int index, PlanarView tile, int /*lane*/) {
      const Butterfly<4> butterfly(index);
      butterfly.write(tile, butterfly.decimate_in_time(tile, twiddles));
    });
    team.template parallel_for_2d<kLaneCount>(kButterflyCount, [&](int index, int lane) {
      const Butterfly<16> butterfly(index);
      const Quad even = butterfly.decimate_in_time(received + lane, twiddles);
      const Quad odd = butterfly.decimate_in_time(work + lane, twiddles);
      const Quad shifts = butterfly.generate([&](int row) { return load(twiddles[row]); });
      butterfly.write(cubic + lane, {even.a + odd.a * shifts.a, even.b + odd.b * shifts.b,
                                     even.c + odd.c * shifts.c, even.d + odd.d * shifts.d});
    });
  }

  /// Sets `ramp` to cancel a phase slope of `slope` cycles per subcarrier.
  RF_HD_INLINE void set_ramp(float slope) const {
    team.parallel_for(kRowCount,
                      [&](int row) { ramp.set(row, make_phasor(-slope * get_subcarrier(row))); });
  }

  /// Transforms the symbols starting at `first` into `received`, and removes the clock drift
  /// `slope` that has been estimated so far. Lanes past the last symbol are zero.
  RF_HD_INLINE void demodulate(int first, float slope) const {
    constexpr int kGroupCount = kRowCount / kLaneCount;
    const int last = frame.symbol_count - 1;
    const auto get_window = [&](int symbol) {
      return op.samples + (frame.first_sample + min_value(symbol, last) * frame.symbol_pitch);
    };
    team.template parallel_for_2d<kLaneCount>(kRowCount, [&](int index, int lane) {
      const int symbol = index / kGroupCount;
      const int group = index % kGroupCount;
      const int n = group * kLaneCount + lane;
      const float mask = first + symbol <= last ? 1 : 0;
      work.set((group * kLaneCount + symbol) * kLaneCount + lane,
               (load(get_window(first + symbol)[n]) - frame.dc) * rotation[n] * mask);
    });
    transpose(work, 1);
    set_ramp(slope);
    const Complex* twiddles = op.tables->twiddles;
    team.template parallel_for_2d<kLaneCount>(kRowCount / 4, [&](int index, int lane) {
      Butterfly<16>(index).decimate_in_frequency(work + lane, twiddles);
    });
    team.template parallel_for_2d<kLaneCount>(kRowCount / 4, [&](int index, int lane) {
      Butterfly<4>(index).decimate_in_frequency(work + lane, twiddles);
    });
    team.template parallel_for_2d<kLaneCount>(kRowCount / 4, [&](int index, int lane) {
      // The last stage also undoes the digit reversal.
      const Quad x = transform_quad(Butterfly<1>(index % 4 * 4 + index / 4).read(work + lane));
      const Butterfly<16> output(index);
      const Quad gains = output.generate([&](int row) { return ramp[row]; });
      output.write(received + lane, {x.a * gains.a, x.b * gains.b, x.c * gains.c, x.d * gains.d});
    });
  }

  /// Removes each symbol's common phase and the tile's phase slope over the subcarriers, and
  /// returns that slope in cycles per subcarrier.
  RF_HD_INLINE float remove_phase(int first, float centroid) const {
    constexpr int kPartCount = 4 * kLaneCount;
    team.template parallel_for_2d<kLaneCount>(kPartCount / kLaneCount, [&](int part, int lane) {
      Complex total{};
      Complex moment{};
      float curvature = 0;
      const float offset = get_subcarrier(part) - centroid;
      RF_UNROLL
      for (int step = 0; step < kRowCount; step += 4) {
        const int i = (step + part) * kLaneCount + lane;
        const Complex product = received[i] * conj(training[step + part] * transmitted[i]);
        const float distance = offset + static_cast<float>(step);
        total += product;
        moment += product * distance;
        curvature += distance * distance * sqrtf(norm(product));
      }
      partial.set(part * kLaneCount + lane, total);
      partial.set(kPartCount + part * kLaneCount + lane, moment);
      ramp.re[part * kLaneCount + lane] = curvature;
    });
    const auto add_parts = [&](int i) {
      return partial[i] + partial[i + kLaneCount] + partial[i + 2 * kLaneCount] +
             partial[i + 3 * kLaneCount];
    };
    team.parallel_for(kLaneCount, [&](int lane) {
      corrections.set(first + lane, conj(normalize(add_parts(lane))));
    });
    const float moment = team.sum(kLaneCount, [&](int lane) {
      return (add_parts(kPartCount + lane) * corrections[first + lane]).im;
    });
    const float slope =
        moment / (team.sum(kPartCount, [&](int i) { return ramp.re[i]; }) + 1e-20F) / kTwoPi;
    const Complex centering = make_phasor(slope * centroid);
    team.parallel_for(kLaneCount, [&](int lane) {
      corrections.set(first + lane, corrections[first + lane] * centering);
    });
    set_ramp(slope);
    team.template parallel_for_2d<kLaneCount>(kRowCount, [&](int row, int lane) {
      const int i = row * kLaneCount + lane;
      received.set(i, received[i] * corrections[first + lane] * ramp[row]);
      work.set(i, conj(transmitted[(kRowCount - row) % kRowCount * kLaneCount + lane]));
    });
    team.parallel_for(kLaneCount, [&](int lane) {
      means.set(first + lane, received[kRowCount / 2 * kLaneCount + lane] * (1 / kAmplitude));
    });
    return slope;
  }

  /// Adds the tile's products to `sums`. `work` holds the image regressor. It leaves the tiles
  /// transposed.
  RF_HD_INLINE void accumulate() const {
    transpose(transmitted, 4);
    team.template parallel_for_2d<kLaneCount>(kRowCount / kLaneCount, [&](int group, int lane) {
      const int row = group * kLaneCount + lane;
      Complex totals[kSumCount] = {};
      RF_UNROLL
      for (int symbol = 0; symbol < kLaneCount; ++symbol) {
        const int i = (group * kLaneCount + symbol) * kLaneCount + lane;
        const Complex x = transmitted[i];
        const Complex y = received[i];
        const Complex image = work[i];
        const Complex distortion = cubic[i];
        totals[kTransmittedMatch] += conj(x) * y;
        totals[kImageMatch] += conj(image) * y;
        totals[kCubicMatch] += conj(distortion) * y;
        totals[kTransmittedImage] += conj(image) * x;
        totals[kTransmittedCubic] += conj(distortion) * x;
        totals[kTransmittedAndReceivedEnergy] += {norm(x), norm(y)};
        totals[kImageAndCubicEnergy] += {norm(image), norm(distortion)};
      }
      RF_UNROLL
      for (int sum = 0; sum < kSumCount; ++sum)
        sums.set(sum * kRowCount + row, sums[sum * kRowCount + row] + totals[sum]);
    });
  }

  /// Projects the transmitted symbols out of the sums, and returns the noise variance.
  RF_HD_INLINE float write_spectra(PayloadStatistics& out) const {
    const auto get_weight = [&](int bin) {
      const float energy = get_sum(kTransmittedAndReceivedEnergy, bin).re;
      return energy > 0 && bin <= 2 * PayloadStatistics::kCenterBin ? 1 / energy : 0.0F;
    };
    const auto get_mask = [&](int bin) { return get_weight(bin) > 0 ? 1.0F : 0.0F; };
    team.parallel_for(kBins, [&](int bin) {
      const Complex channel = get_sum(kTransmittedMatch, bin) * get_weight(bin);
      const Complex energies = get_sum(kImageAndCubicEnergy, bin) * get_mask(bin);
      const Complex image = get_sum(kTransmittedImage, bin);
      const Complex distortion = get_sum(kTransmittedCubic, bin);
      store_bin(frame, bin, channel, out.channel);
      store_bin(frame, bin, (get_sum(kImageMatch, bin) - image * channel) * get_mask(bin),
                out.image_match);
      store_bin(frame, bin, (get_sum(kCubicMatch, bin) - distortion * channel) * get_mask(bin),
                out.cubic_match);
      out.image_energy[bin] = max_value(energies.re - norm(image) * get_weight(bin), 0.0F);
      out.cubic_energy[bin] = max_value(energies.im - norm(distortion) * get_weight(bin), 0.0F);
    });
    const Complex energies = team.sum(kBins, [&](int bin) {
      const float total = get_sum(kTransmittedAndReceivedEnergy, bin).im * get_mask(bin);
      return Complex{total - norm(get_sum(kTransmittedMatch, bin)) * get_weight(bin), total};
    });
    constexpr float kUsedBins = 2 * PayloadStatistics::kCenterBin;
    return (max_value(energies.re, 0.0F) + 1e-5F * energies.im + 1e-9F) /
           ((kUsedBins - 0.5F) * static_cast<float>(frame.symbol_count - 1));
  }

  RF_HD_INLINE void run(PayloadStatistics& out) const {
    // The alternating sign moves subcarrier 0 to row 32.
    const float gain = frame.gain * kAmplitude / kRowCount;
    team.parallel_for(kRowCount, [&](int n) {
      rotation.set(n, make_phasor((0.5F - frame.cfo) * static_cast<float>(n)) * gain);
    });
    team.parallel_for(kSumCount * kRowCount, [&](int i) { sums.set(i, {}); });
    float slope = 0;
    float centroid = 0;
    for (int first = 0; first < frame.symbol_count; first += kLaneCount) {
      for (int symbol = first; symbol < min_value<int>(first + kLaneCount, frame.symbol_count);
           ++symbol)
        team.prefetch(op.samples + (frame.first_sample + symbol * frame.symbol_pitch), kRowCount);
      encoder.encode_tile(team, first, transmitted);
      compute_cubic();
      demodulate(first, slope);
      if (first == 0) {
        team.parallel_for(kRowCount, [&](int row) {
          training.set(row, received[row * kLaneCount] * conj(transmitted[row * kLaneCount]));
        });
        const Complex moments = team.sum(kRowCount, [&](int row) {
          return Complex{1, get_subcarrier(row)} * norm(training[row]);
        });
        centroid = moments.im / (moments.re + 1e-20F);
      }
      slope += remove_phase(first, centroid);
      accumulate();
    }
    const float noise = write_spectra(out);
    team.run_once([&] { out.noise_variance = noise; });
    // The factor 1 - 2 (n mod 2) removes the alternating sign of `rotation`.
    const Complex rotation_sum = team.sum(
        kRowCount, [&](int n) { return rotation[n] * static_cast<float>(1 - 2 * (n & 1)); });
    const Complex squared_rotation_sum =
        team.sum(kRowCount, [&](int n) { return rotation[n] * rotation[n]; });
    const Segments segments{frame.symbol_count,
                            frame.symbol_pitch,
                            corrections,
                            means,
                            noise / (kAmplitude * kAmplitude),
                            rotation_sum * (1 / (gain * kRowCount)),
                            squared_rotation_sum * (1 / gain) * (1 / (gain * kRowCount))};
    estimate_cfo(team, frame, segments, out);
    estimate_leakage(team, frame, segments, out);
  }

  const Operation& op;
  const PayloadFrame& frame;
  Team team;
  OfdmEncoder encoder;
  PlanarView transmitted;
  PlanarView cubic;
  PlanarView received;
  PlanarView work;
  PlanarView rotation;  ///< Removes the CFO within a window.
  PlanarView training;  ///< The channel estimate from the first symbol.
  PlanarView ramp;
  PlanarView partial;
  PlanarView sums;
  PlanarView corrections;
  PlanarView means;
};

}  // namespace payload

template <class Team>
RF_HD_INLINE void AccumulateOfdmPayload::apply(int index, Team team, Local& local) const {
  const PayloadFrame frame = frames[index];
  payload::OfdmAccumulator<Team>(*this, frame, team, local, local.floats).run(statistics[index]);
}

}  // namespace rfprint
