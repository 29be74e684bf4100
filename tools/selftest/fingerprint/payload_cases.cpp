#include <fmt/format.h>

#include "dsp/resampler.hpp"
#include "dsp/wifi/dsss.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"
#include "kernels/ops/fingerprint/chain_split.hpp"
#include "kernels/ops/fingerprint/payload.hpp"
#include "tools/selftest/fingerprint/synthetic_frame.hpp"

namespace rfprint::selftest {
namespace {

constexpr int kPayloadBinCount = PayloadStatistics::kBins;
constexpr int kFftSize = ofdm::kFftSize;

/// The spectra of PayloadStatistics, before the delay is removed, and the inputs of the other
/// fields.
struct PayloadReference {
  ComplexVector channel = ComplexVector(kPayloadBinCount);
  ComplexVector image_match = ComplexVector(kPayloadBinCount);
  ComplexVector cubic_match = ComplexVector(kPayloadBinCount);
  RealVector image_energy = RealVector(kPayloadBinCount);
  RealVector cubic_energy = RealVector(kPayloadBinCount);
  double noise_variance = 0;

  // A segment is an OFDM symbol, or a block of 802.11b symbols.
  int segment_length = 0;
  int segment_pitch = 0;
  ComplexVector corrections;  ///< exp(-j carrier phase) at each segment's first sample.
  ComplexVector means;        ///< The mean of each derotated segment, without the modulation.
  double mean_variance = 0;
  RealVector taper;  ///< Each sample's weight in its segment's mean; empty for equal weights.

  double get_weight(int n) const { return taper.empty() ? 1.0 / segment_length : taper[n]; }
};

/// Returns segment `index` minus the DC offset, with the CFO removed from its own first sample on.
ComplexVector read_segment(const std::vector<Complex>& stream, const PayloadFrame& frame,
                           const PayloadReference& reference, int index) {
  return make_vector(reference.segment_length, [&](int n) {
    const ComplexDouble sample =
        to_complex_double(stream[frame.first_sample + index * reference.segment_pitch + n]);
    return (sample - to_complex_double(frame.dc)) * compute_phasor(-1.0 * frame.cfo * n) *
           double{frame.gain};
  });
}

ComplexDouble compute_unit_conjugate(ComplexDouble value) {
  return std::conj(value) / std::abs(value);
}

/// An OFDM symbol and its regressors, each indexed by the subcarrier plus 32.
struct OfdmSymbol {
  ComplexVector transmitted;
  ComplexVector image;
  ComplexVector cubic;
  ComplexVector received;
};

OfdmSymbol transform_symbol(const Complex* spectrum, const ComplexVector& window) {
  constexpr int kOversampled = 2 * kFftSize;
  static const ComplexVector roots =
      make_vector(kOversampled, [](int i) { return compute_phasor(1.0 * i / kOversampled); });
  const auto get_root = [](int row, int time) {
    return roots[(row - kFftSize / 2) * time & (kOversampled - 1)];
  };
  const double amplitude = std::sqrt(ofdm::kSubcarrierCount);
  OfdmSymbol symbol;
  symbol.transmitted = make_vector(kFftSize, [&](int row) {
    return to_complex_double(spectrum[ofdm::get_fft_bin(row - kFftSize / 2)]);
  });
  symbol.image = make_vector(kFftSize, [&](int row) {
    return std::conj(symbol.transmitted[(kFftSize - row) % kFftSize]);
  });
  const ComplexVector distortion = make_vector(kOversampled, [&](int time) {
    const ComplexDouble x =
        sum_terms(kFftSize,
                  [&](int row) { return symbol.transmitted[row] * get_root(row, time); }) /
        amplitude;
    return x * (std::norm(x) - 2);
  });
  const auto transform = [&](const ComplexVector& x) {
    const auto size = static_cast<int>(x.size());
    return make_vector(kFftSize, [&](int row) {
      return sum_terms(size,
                       [&](int n) { return x[n] * get_root(row, -n * kOversampled / size); }) *
             (amplitude / size);
    });
  };
  symbol.cubic = transform(distortion);
  symbol.received = transform(window);
  return symbol;
}

/// Removes each symbol's common phase and each tile's phase slope from `received`, and returns the
/// symbols' corrections.
ComplexVector track_phases(std::span<OfdmSymbol> symbols) {
  constexpr size_t kTileSymbols = AccumulateOfdmPayload::kTileSymbols;
  const ComplexVector training = make_vector(kFftSize, [&](int row) {
    return symbols[0].received[row] * std::conj(symbols[0].transmitted[row]);
  });
  const double centroid =
      sum_terms(kFftSize,
                [&](int row) { return std::norm(training[row]) * (row - kFftSize / 2.0); })
          .real() /
      compute_energy(training);
  ComplexVector corrections(symbols.size());
  double slope = 0;
  const auto get_received = [&](size_t m, int row) {
    return symbols[m].received[row] * compute_phasor(-slope * (row - kFftSize / 2.0));
  };
  for (size_t first = 0; first < symbols.size(); first += kTileSymbols) {
    const size_t end = std::min(first + kTileSymbols, symbols.size());
    double moment = 0;
    double curvature = 0;
    for (size_t m = first; m < end; ++m) {
      const ComplexVector products = make_vector(kFftSize, [&](int row) {
        return get_received(m, row) * std::conj(training[row] * symbols[m].transmitted[row]);
      });
      corrections[m] =
          compute_unit_conjugate(sum_terms(kFftSize, [&](int row) { return products[row]; }));
      for (int row = 0; row < kFftSize; ++row) {
        const double distance = row - kFftSize / 2.0 - centroid;
        moment += distance * (products[row] * corrections[m]).imag();
        curvature += distance * distance * std::abs(products[row]);
      }
    }
    const double step = moment / curvature / kRadiansPerTurn;
    slope += step;
    for (size_t m = first; m < end; ++m) {
      corrections[m] *= compute_phasor(step * centroid);
      symbols[m].received =
          make_vector(kFftSize, [&](int row) { return get_received(m, row) * corrections[m]; });
    }
  }
  return corrections;
}

PayloadReference compute_ofdm_reference(const SyntheticFrame& frame) {
  const int symbol_count = frame.payload.symbol_count;
  const std::vector<Complex> stream = frame.record_stream();
  PayloadReference reference;
  reference.segment_length = kFftSize;
  reference.segment_pitch = frame.payload.symbol_pitch;
  std::vector<OfdmSymbol> symbols(symbol_count);
  for (int m = 0; m < symbol_count; ++m)
    symbols[m] = transform_symbol(&frame.spectra[extent(m, kFftSize)],
                                  read_segment(stream, frame.payload, reference, m));
  reference.corrections = track_phases(symbols);
  const auto get_column = [&](ComplexVector OfdmSymbol::* field, int subcarrier) {
    return make_vector(symbol_count,
                       [&](int m) { return (symbols[m].*field)[kFftSize / 2 + subcarrier]; });
  };
  double residual_energy = 0;
  for (const int subcarrier : ofdm::kSubcarriers) {
    const int bin = kCenterBin + subcarrier;
    const ComplexMatrix transmitted{get_column(&OfdmSymbol::transmitted, subcarrier)};
    const auto remove_linear_term = [&](ComplexVector OfdmSymbol::* field) {
      const ComplexVector column = get_column(field, subcarrier);
      return subtract_columns(column, transmitted, NormalEquations(transmitted, column).solve());
    };
    const ComplexVector received = get_column(&OfdmSymbol::received, subcarrier);
    const ComplexVector image = remove_linear_term(&OfdmSymbol::image);
    const ComplexVector cubic = remove_linear_term(&OfdmSymbol::cubic);
    reference.channel[bin] = NormalEquations(transmitted, received).solve()[0];
    reference.image_match[bin] = compute_dot(image, received);
    reference.cubic_match[bin] = compute_dot(cubic, received);
    reference.image_energy[bin] = compute_energy(image);
    reference.cubic_energy[bin] = compute_energy(cubic);
    residual_energy +=
        compute_energy(remove_linear_term(&OfdmSymbol::received)) + 1e-5 * compute_energy(received);
  }
  reference.noise_variance =
      residual_energy / ((ofdm::kSubcarrierCount - 0.5) * (symbol_count - 1));
  reference.means = get_column(&OfdmSymbol::received, 0);
  for (ComplexDouble& mean : reference.means) mean /= std::sqrt(ofdm::kSubcarrierCount);
  reference.mean_variance = reference.noise_variance / ofdm::kSubcarrierCount;
  return reference;
}

constexpr int kPeriodPhases[] = {0, 0, 0, 2};
constexpr int kPeriodSymbols = std::size(kPeriodPhases);

/// Returns the index in kPeriodPhases with the same phase steps as `phases[0]` has to its
/// neighbors, or kPeriodSymbols if there is none.
int find_context(const int16_t* phases) {
  const auto has_same_step = [&](int index, int offset) {
    return ((phases[offset] - phases[0] - kPeriodPhases[(index + offset) & 3] +
             kPeriodPhases[index]) &
            3) == 0;
  };
  int index = 0;
  while (index < kPeriodSymbols && !(has_same_step(index, -1) && has_same_step(index, 1))) ++index;
  return index;
}

/// Returns the spectrum of the least-squares channel for one received period of kPeriodPhases.
ComplexVector fit_period(const ComplexVector& period) {
  constexpr int kPeriod = AccumulateDsssPayload::kPeriod;
  std::vector<Complex> symbols(extent(3, kPeriodSymbols));
  for (size_t m = 0; m < symbols.size(); ++m)
    symbols[m] = dsss::get_symbol(kPeriodPhases[m % kPeriodSymbols]);
  std::vector<Complex> transmitted(extent(3, kPeriod));
  Resampler::get_cached(ofdm::kOversampling * ofdm::kSampleRateHz, ofdm::kSampleRateHz)
      .resample(dsss::modulate(symbols, 0), 0, {0, ofdm::kOversampling}, 0, transmitted);
  ComplexMatrix columns(kChannelTaps);
  for (int l = 0; l < kChannelTaps; ++l)
    columns[l] = make_vector(
        kPeriod, [&](int n) { return to_complex_double(transmitted[kPeriod + n + l - kMainTap]); });
  NormalEquations equations(columns, period);
  for (int l = 0; l < kChannelTaps; ++l) equations.gram[l][l] += 1e-3;
  const ComplexVector taps = equations.solve();
  return make_vector(kPayloadBinCount, [&](int bin) {
    return bin <= 2 * kCenterBin ? evaluate_channel(taps, bin - kCenterBin) : 0;
  });
}

PayloadReference compute_barker_reference(const SyntheticFrame& frame, int symbol_count) {
  constexpr int kBlockSymbols = AccumulateDsssPayload::kBlockSymbols;
  constexpr int kSamples = dsss::kSymbolSamples;
  const std::vector<Complex> stream = frame.record_stream();
  const auto get_symbol = [&](int m) { return compute_phasor(frame.phases[m + 1] / 4.0); };
  PayloadReference reference;
  reference.segment_length = reference.segment_pitch = AccumulateDsssPayload::kBlockSamples;
  ComplexMatrix pulses;  // Each symbol's samples, divided by the symbol and the carrier.
  const auto sum_pulses = [&](int first, int count) {
    return make_vector(kSamples, [&](int n) {
      return sum_terms(count, [&](int m) { return pulses[first + m][n]; });
    });
  };
  for (int first = 0; first < symbol_count; first += kBlockSymbols) {
    const ComplexVector block =
        read_segment(stream, frame.payload, reference, first / kBlockSymbols);
    for (int m = 0; m < kBlockSymbols; ++m)
      pulses.push_back(make_vector(
          kSamples, [&](int n) { return block[m * kSamples + n] / get_symbol(first + m); }));
    reference.corrections.push_back(
        first == 0 ? 1
                   : compute_unit_conjugate(
                         compute_dot(sum_pulses(0, first), sum_pulses(first, kBlockSymbols))));
    for (ComplexVector& pulse : std::span(pulses).subspan(first)) {
      for (ComplexDouble& sample : pulse) sample *= reference.corrections.back();
    }
  }
  const ComplexVector pulse_sum = sum_pulses(0, symbol_count);
  reference.means = make_vector(symbol_count / kBlockSymbols, [&](int block) {
    return sum_terms(
               reference.segment_length,
               [&](int i) {
                 const int m = block * kBlockSymbols + i / kSamples;
                 return (pulses[m][i % kSamples] - pulse_sum[i % kSamples] / (1.0 * symbol_count)) *
                        get_symbol(m);
               }) /
           (1.0 * reference.segment_length);
  });
  ComplexVector period;
  double residual_energy = 0;
  for (int context = 0; context <= kPeriodSymbols; ++context) {
    const ComplexMatrix indicator{make_vector(symbol_count, [&](int m) {
      return find_context(&frame.phases[m + 1]) == context ? 1 : 0;
    })};
    for (int n = 0; n < kSamples && compute_energy(indicator[0]) > 0; ++n) {
      const ComplexVector values =
          make_vector(symbol_count, [&](int m) { return pulses[m][n] * indicator[0][m]; });
      const ComplexVector mean = NormalEquations(indicator, values).solve();
      residual_energy += compute_energy(subtract_columns(values, indicator, mean));
      if (context < kPeriodSymbols)
        period.push_back(mean[0] * compute_phasor(kPeriodPhases[context] / 4.0));
    }
  }
  reference.channel = fit_period(period);
  reference.noise_variance =
      residual_energy / ((symbol_count - kPeriodSymbols - 1) * kSamples) + 1e-5;
  reference.mean_variance = reference.noise_variance / reference.segment_length;
  return reference;
}

/// Returns the trapezoidal window of a block with CCK symbols, `time` samples from its start.
double evaluate_taper(double time) {
  constexpr double kMargin = 4;
  constexpr double kRampLength = 36;
  constexpr double kWidth = AccumulateDsssPayload::kBlockSamples - 2 * kMargin;
  const double edge_distance = std::min(time - kMargin, kMargin + kWidth - time);
  return std::clamp(edge_distance / kRampLength, 0.0, 1.0) / (kWidth - kRampLength);
}

/// Returns the chips of the Barker symbols and then of the CCK symbols, on the axes.
ComplexVector list_chips(const SyntheticFrame& frame) {
  ComplexVector chips;
  for (int m = 0; m + 1 < std::ssize(frame.phases); ++m) {
    const int symbol = frame.phases[m + 1];
    const bool is_barker = m < frame.payload.cck.barker_symbol_count;
    for (int k = 0; k < (is_barker ? dsss::kBarkerChips : dsss::kCckChips); ++k) {
      chips.push_back(is_barker ? compute_phasor(symbol / 4.0) * (1.0 * dsss::get_barker_chip(k))
                                : compute_phasor(dsss::get_cck_chip_phase(symbol, k) / 4.0));
    }
  }
  return chips;
}

/// The whole blocks of Barker symbols give the channel and the noise. Each block's correlation with
/// its chips gives its phase.
PayloadReference compute_cck_reference(const SyntheticFrame& frame) {
  constexpr int kBlockSymbols = AccumulateDsssPayload::kBlockSymbols;
  constexpr int kBlockSamples = AccumulateDsssPayload::kBlockSamples;
  constexpr int kBlockChips = kBlockSymbols * dsss::kBarkerChips;
  constexpr int kEdgeChips = 8;
  constexpr double kChipSamples = 1.0 * kBlockSamples / kBlockChips;
  const PayloadFrame& payload = frame.payload;
  const int barker_block_count = payload.cck.barker_symbol_count / kBlockSymbols;
  PayloadReference reference = compute_barker_reference(frame, barker_block_count * kBlockSymbols);
  const std::vector<Complex> stream = frame.record_stream();
  const ComplexVector chips = list_chips(frame);
  ComplexVector correlations;
  ComplexVector sample_means;
  ComplexVector chip_means;
  for (int block = 0; block < payload.symbol_count / kBlockSymbols; ++block) {
    const ComplexVector samples = read_segment(stream, payload, reference, block);
    const double delay = payload.delay + double{CckLayout::kClockOffsetUnit} *
                                             payload.cck.clock_offset * block * kBlockSamples;
    const auto get_chip = [&](int k) { return chips[block * kBlockChips + k]; };
    correlations.push_back(sum_terms(kBlockChips - 2 * kEdgeChips, [&](int i) {
      const int k = kEdgeChips + i;
      return samples[std::lround((k + 0.5) * kChipSamples + delay)] * std::conj(get_chip(k));
    }));
    sample_means.push_back(
        sum_terms(kBlockSamples, [&](int n) { return samples[n] * evaluate_taper(n - delay); }));
    chip_means.push_back(sum_terms(kBlockChips, [&](int k) {
      return get_chip(k) * (evaluate_taper((k + 0.5) * kChipSamples) * kChipSamples);
    }));
  }
  const ComplexDouble alignment = std::conj(compute_unit_conjugate(sum_terms(
      barker_block_count, [&](int m) { return reference.corrections[m] * correlations[m]; })));
  const ComplexDouble dc_response = reference.channel[kCenterBin] * compute_phasor(1.0 / 8);
  reference.corrections.clear();
  reference.means.clear();
  for (size_t m = payload.cck.window_block_count; m < correlations.size(); ++m) {
    reference.corrections.push_back(compute_unit_conjugate(correlations[m]) * alignment);
    reference.means.push_back(sample_means[m] * reference.corrections.back() -
                              chip_means[m] * dc_response);
  }
  reference.mean_variance = 0;
  for (int n = 0; n < kBlockSamples; ++n) {
    const double weight = reference.taper.emplace_back(evaluate_taper(n));
    reference.mean_variance += reference.noise_variance * weight * weight;
  }
  return reference;
}

PayloadReference compute_dsss_reference(const SyntheticFrame& frame) {
  return frame.payload.cck.barker_symbol_count > 0
             ? compute_cck_reference(frame)
             : compute_barker_reference(frame, frame.payload.symbol_count);
}

/// The tolerance of a difference of float32 sums that are each about 1,000 times as large.
constexpr double kCancellationTolerance = 2e-3;

/// The CFO is the slope of a straight line through the segments' unwrapped phases.
void expect_cfo(OpTestContext& context, const PayloadFrame& frame,
                const PayloadReference& reference, const PayloadStatistics* actual) {
  const auto count = static_cast<int>(reference.corrections.size());
  ComplexVector phases(count);
  for (int m = 1; m < count; ++m)
    phases[m] =
        phases[m - 1] + std::arg(reference.corrections[m - 1] / reference.corrections[m] *
                                 compute_phasor(-1.0 * frame.cfo * reference.segment_pitch));
  const NormalEquations line_fit({make_vector(count, [&](int m) { return m - (count - 1) / 2.0; })},
                                 phases);
  const double slope = line_fit.solve()[0].real();
  const double scatter = compute_energy(
      make_vector(count - 1, [&](int m) { return phases[m + 1] - phases[m] - slope; }));
  const double phase_variance = std::max(scatter / count, reference.mean_variance) / 2 + 2e-4;
  const double scale = 1 / (kRadiansPerTurn * reference.segment_pitch);
  context.expect_near("cfo", &actual->cfo, {frame.cfo + slope * scale}, kFloat32Tolerance);
  context.expect_near("cfo_variance", &actual->cfo_variance,
                      {phase_variance / line_fit.gram[0][0].real() * scale * scale},
                      10 * kFloat32Tolerance);
}

/// The means are a constant, the leakage, plus the derotated error in the DC offset.
void expect_leakage(OpTestContext& context, const PayloadFrame& frame,
                    const PayloadReference& reference, bool has_image,
                    const PayloadStatistics* actual) {
  constexpr double kPriorSegments = 3;
  const auto count = static_cast<int>(reference.corrections.size());
  const auto get_mean_rotation = [&](int m, int power) {
    return sum_terms(reference.segment_length, [&](int n) {
      return std::pow(reference.corrections[m] * compute_phasor(-1.0 * frame.cfo * n), power) *
             reference.get_weight(n);
    });
  };
  const ComplexMatrix columns{ComplexVector(count, 1),
                              make_vector(count, [&](int m) { return get_mean_rotation(m, 1); })};
  NormalEquations equations(columns, reference.means);
  equations.gram[1][1] += reference.mean_variance / (frame.dc_variance * frame.gain * frame.gain);
  const ComplexVector solution = equations.solve();
  const double variance = (compute_energy(subtract_columns(reference.means, columns, solution)) +
                           kPriorSegments * reference.mean_variance) /
                          (count - 1 + kPriorSegments);
  // The leakage is about 1/30 of the samples, and inherits their rounding errors.
  context.expect_near("leakage", actual->leakage, to_planar({solution[0]}), 10 * kFloat32Tolerance);
  context.expect_near(
      "leakage_variance", &actual->leakage_variance,
      {variance * solve_cholesky(factorize_cholesky(equations.gram), {1, 0})[0].real()},
      kCancellationTolerance);
  // This mean of unit phasors can be near 0.01.
  const ComplexDouble image_gain =
      has_image ? sum_terms(count, [&](int m) { return get_mean_rotation(m, 2); }) / (1.0 * count)
                : 0;
  context.expect_near("receiver_image_gain", actual->receiver_image_gain, to_planar({image_gain}),
                      10 * kFloat32Tolerance);
}

void verify_payload(OpTestContext& context, const SyntheticFrame& frame, bool is_dsss,
                    const PayloadStatistics* actual) {
  const PayloadReference reference =
      is_dsss ? compute_dsss_reference(frame) : compute_ofdm_reference(frame);
  const auto remove_delay = [&](const ComplexVector& spectrum) {
    return to_planar(make_vector(kPayloadBinCount, [&](int bin) {
      return spectrum[bin] *
             compute_phasor(1.0 * frame.payload.delay * (bin - kCenterBin) / kFftSize);
    }));
  };
  context.expect_near("channel", actual->channel, remove_delay(reference.channel),
                      kFloat32Tolerance);
  // The linear term that is subtracted from a match is about 10 times as large as the result.
  context.expect_near("image_match", actual->image_match, remove_delay(reference.image_match),
                      10 * kFloat32Tolerance);
  context.expect_near("cubic_match", actual->cubic_match, remove_delay(reference.cubic_match),
                      10 * kFloat32Tolerance);
  context.expect_near("image_energy", actual->image_energy, reference.image_energy,
                      kFloat32Tolerance);
  context.expect_near("cubic_energy", actual->cubic_energy, reference.cubic_energy,
                      kFloat32Tolerance);
  context.expect_near("noise_variance", &actual->noise_variance, {reference.noise_variance},
                      kCancellationTolerance);
  context.expect_near("symbol_count", &actual->symbol_count, {1.0 * frame.payload.symbol_count}, 0);
  expect_cfo(context, frame.payload, reference, actual);
  expect_leakage(context, frame.payload, reference, !is_dsss, actual);

  const PayloadStatistics statistics = context.download(actual, 1)[0];
  if (frame.payload.first_byte < 0) return;  // The unknown symbols count as noise.
  // Fewer symbols cannot resolve the error of the initial CFO.
  if (frame.payload.symbol_count >= 13)
    expect_cfo_recovered(context, frame, frame.payload.cfo, statistics.cfo,
                         statistics.cfo_variance);
  // The noise and the impairments have a power near 0.002. Over 128 symbols, uncorrected clock
  // drift would add 0.03.
  context.expect_true(
      is_dsss || statistics.noise_variance < 0.003,
      fmt::format("noise_variance {:.2g} excludes the clock drift", statistics.noise_variance));
}

}  // namespace

OpTestCase make_accumulate_payload_case(FrameShape shape, int frame_count) {
  const std::string format = shape.is_dsss ? (shape.barker_symbol_count > 0 ? "cck" : "dsss")
                                           : fmt::format("ofdm_rate{}{}", shape.rate_index,
                                                         shape.is_data_known ? "" : "_pilots");
  return {fmt::format("accumulate_payload_{}_{}x{}", format, frame_count, shape.symbol_count),
          [=](OpTestContext& context) {
            const std::vector<SyntheticFrame> frames =
                make_synthetic_frames(shape, frame_count, context.get_random());
            auto* statistics = context.allocate_output<PayloadStatistics>(frame_count);
            context.ops = {make_payload_operation(context, frames, frame_count, statistics)};
            context.verify = [=, &context] {
              for (int i = 0; i < frame_count; ++i)
                verify_payload(context, frames[i % frames.size()], shape.is_dsss, statistics + i);
            };
          }};
}

}  // namespace rfprint::selftest
