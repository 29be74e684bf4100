#include "tools/selftest/fingerprint/fit_reference.hpp"

#include "dsp/features/preamble_tables.hpp"
#include "kernels/ops/fingerprint/impairment_fit.hpp"
#include "tools/selftest/fingerprint/synthetic_frame.hpp"

namespace rfprint::selftest {
namespace {

constexpr int kTapCount = kChannelTaps;
constexpr int kBinCount = ChainSplitTables::kBins;

/// Returns `count` samples of `taps` * `sequence`, from sample `first` on.
ComplexVector convolve_sequence(const ComplexVector& taps, const std::vector<Complex>& sequence,
                                int first, int count) {
  ComplexVector result(count);
  for (int l = 0; l < kTapCount; ++l) {
    const int end = taps[l] == 0.0 ? 0 : std::min<int>(count, std::ssize(sequence) - first - l);
    for (int i = std::max(-first - l, 0); i < end; ++i)
      result[i] += taps[l] * to_complex_double(sequence[first + i + l]);
  }
  return result;
}

class ReferenceFitter {
 public:
  ReferenceFitter(const PreambleModel& model, const FitImpairments& op, bool fits_chains,
                  std::span<const Complex> window, const FrameMetadata& metadata)
      : model_(model),
        fits_chains_(fits_chains),
        receiver_image_(metadata.is_centered ? to_complex_double(op.receiver_image) : 0),
        window_(window),
        payload_(metadata.payload != nullptr ? *metadata.payload : PayloadStatistics{}) {
    fit_channel(0);
    const NormalEquations phase_slope = build_phase_slope_equations();
    const double cfo_error = phase_slope.solve()[0].real() / kRadiansPerTurn;
    fit_channel(cfo_error);
    if (op.split_tables != nullptr) split_channel();
    fit_basis();
    result_.cfo = metadata.cfo + cfo_error;
    result_.cfo_variance = (result_.residual_power + 0.008) / (2 * phase_slope.gram[0][0].real()) /
                           (kRadiansPerTurn * kRadiansPerTurn);
    if (payload_spectrum_.empty()) return;
    const double precision = 1 / result_.cfo_variance + 1.0 / payload_.cfo_variance;
    result_.cfo =
        (result_.cfo / result_.cfo_variance + 1.0 * payload_.cfo / payload_.cfo_variance) /
        precision;
    result_.cfo_variance = 1 / precision;
  }

  const FitReference& get_result() const { return result_; }

 private:
  /// Samples before `first` are zero.
  ComplexVector apply_weights(int first,
                              const std::function<ComplexDouble(int)>& get_sample) const {
    return make_vector(model_.observed_samples, [&](int n) {
      return n < first ? 0 : get_sample(n) * double{model_.weights[n]};
    });
  }

  NormalEquations build_channel_equations(const ComplexVector& target) const {
    ComplexMatrix columns(kTapCount);
    for (int l = 0; l < kTapCount; ++l)
      columns[l] = apply_weights(model_.steady_state_start,
                                 [&](int n) { return to_complex_double(model_.preamble[n + l]); });
    NormalEquations equations(columns, target);
    for (int l = 0; l < kTapCount; ++l) equations.gram[l][l] += get_channel_ridge(model_, l, true);
    return equations;
  }

  void fit_channel(double cfo) {
    const ComplexVector target = apply_weights(
        0, [&](int n) { return to_complex_double(window_[n]) * compute_phasor(-cfo * n); });
    taps_ = build_channel_equations(target).solve();
    const ComplexVector fitted =
        convolve_sequence(taps_, model_.preamble, 0, model_.observed_samples);
    fitted_ = apply_weights(0, [&](int n) { return fitted[n]; });
    residual_ = subtract_columns(target, {fitted_}, {1});
  }

  /// The regressor is the derivative of the fitted samples by a slope in radians per sample. The
  /// channel is eliminated from its equation.
  NormalEquations build_phase_slope_equations() const {
    const auto get_steady_state_sample = [&](int n) {
      return n < model_.steady_state_start ? 0 : fitted_[n];
    };
    const double center =
        sum_terms(model_.observed_samples,
                  [&](int n) { return std::norm(get_steady_state_sample(n)) * n; })
            .real() /
        compute_energy(make_vector(model_.observed_samples, get_steady_state_sample));
    const ComplexVector regressor = make_vector(model_.observed_samples, [&](int n) {
      return get_steady_state_sample(n) * ComplexDouble(0, n - center);
    });
    const NormalEquations channel = build_channel_equations(regressor);
    NormalEquations slope({regressor}, residual_);
    slope.gram[0][0] -= compute_dot(channel.right_hand_side, channel.solve());
    return slope;
  }

  /// Sets `payload_spectrum_` if the payload's channel estimate agrees with `spectrum`, and returns
  /// each bin's gain from that estimate to `spectrum`.
  ComplexVector align_payload(const ComplexVector& spectrum) {
    const ComplexVector channel = read_planar(payload_.channel[0], PayloadStatistics::kBins);
    ComplexVector payload_channel = make_vector(kBinCount, [&](int bin) {
      return std::abs(bin - kBinCount / 2) <= kCenterBin ? channel[bin - kBinCount / 2 + kCenterBin]
                                                         : 0;
    });
    payload_channel[kBinCount / 2] = (4.0 * (channel[kCenterBin - 1] + channel[kCenterBin + 1]) -
                                      channel[kCenterBin - 2] - channel[kCenterBin + 2]) /
                                     6.0;
    const auto get_step = [&](int distance) {
      return sum_terms(kBinCount - distance, [&](int bin) {
        return spectrum[bin + distance] *
               std::conj(payload_channel[bin + distance] * spectrum[bin]) * payload_channel[bin];
      });
    };
    const double coarse = std::arg(get_step(1));
    const double slope = coarse + std::arg(get_step(16) * std::polar(1.0, -16 * coarse)) / 16;
    const auto get_rotation = [&](int bin) {
      return std::polar(1.0, slope * (bin - kBinCount / 2.0));
    };
    const ComplexDouble gain =
        NormalEquations(
            {make_vector(kBinCount,
                         [&](int bin) { return payload_channel[bin] * get_rotation(bin); })},
            spectrum)
            .solve()[0];
    if (std::norm(gain) * compute_energy(payload_channel) >
        0.7 * compute_energy(
                  std::span(spectrum).subspan(kBinCount / 2 - kCenterBin, 2 * kCenterBin + 1)))
      payload_spectrum_ = payload_channel;
    return make_vector(kBinCount, [&](int bin) { return gain * get_rotation(bin); });
  }

  int find_join_noise_level() const {
    constexpr int kLastLevel = ChainSplitTables::kNoiseLevelCount - 1;
    if (model_.shift_errors.empty()) return kLastLevel;
    const auto tail =
        std::span(residual_).subspan(model_.ltf_start + ChainSplitTables::kJoinSamples);
    const double noise =
        compute_energy(tail) / static_cast<double>(tail.size()) * ChainSplitTables::kJoinSamples;
    int level = 0;
    while (level < kLastLevel && noise > 2 * ChainSplitTables::get_join_noise(level)) ++level;
    return level;
  }

  /// Adds an equal correction to each active chain of `parts` so that they sum to `total`.
  ComplexMatrix distribute_remainder(const ComplexVector& total, ComplexMatrix parts) const {
    const ComplexVector remainder = subtract_columns(total, parts, ComplexVector(kMaxChains, 1));
    for (const int chain : list_chains(result_.chain_count))
      parts[chain] = subtract_columns(parts[chain], {remainder}, {-1.0 / result_.chain_count});
    return parts;
  }

  void split_channel() {
    ComplexVector spectrum = make_vector(
        kBinCount, [&](int bin) { return evaluate_channel(taps_, bin - kBinCount / 2); });
    const ComplexVector alignment =
        payload_.symbol_count > 0 ? align_payload(spectrum) : ComplexVector(kBinCount, 1);
    if (!payload_spectrum_.empty())
      spectrum =
          make_vector(kBinCount, [&](int bin) { return payload_spectrum_[bin] * alignment[bin]; });
    const SplitReference split = compute_split_reference(
        spectrum,
        std::span(residual_).subspan(std::max(model_.ltf_start - ChainSplitTables::kJoinLead, 0)),
        find_join_noise_level());
    result_.chain_count = split.chain_count;
    const auto get_crosstalk = [&](double power_fraction) {
      return (split.chain_count > 1 ? split.split_variance / (power_fraction + 1e-3) : 0) +
             kWrongCountCrosstalk * split.wrong_count_probability;
    };
    result_.crosstalk[0] = get_crosstalk(1);
    if (split.chain_count == 1) return;

    const double total_power = sum_terms(kMaxChains, [&](int chain) {
                                 return compute_energy(split.spectra[chain]);
                               }).real();
    const double shifted_power_fraction = 1 - compute_energy(split.spectra[0]) / total_power;
    if (shifted_power_fraction < kMinShiftedPowerFraction) {
      result_.chain_count = 1;
      result_.crosstalk[0] = 2 * shifted_power_fraction;
    }
    if (result_.chain_count == 1 || !fits_chains_) return;
    for (const int chain : list_chains(split.chain_count))
      result_.crosstalk[chain] = get_crosstalk(compute_energy(split.spectra[chain]) / total_power);
    for (const ComplexVector& part : split.spectra) {
      chain_taps_.push_back(make_vector(kTapCount, [&](int l) {
        return sum_terms(kBinCount,
                         [&](int bin) {
                           return part[bin] * compute_phasor((bin - kBinCount / 2.0) *
                                                             (kMainTap - l) / kBinCount);
                         }) /
               double{kBinCount};
      }));
      chain_spectra_.push_back(
          make_vector(kBinCount, [&](int bin) { return part[bin] / alignment[bin]; }));
    }
    chain_taps_ = distribute_remainder(taps_, chain_taps_);
    if (!payload_spectrum_.empty())
      chain_spectra_ = distribute_remainder(payload_spectrum_, chain_spectra_);
    for (size_t chain = 1; chain <= model_.shift_errors.size(); ++chain) {
      const ComplexVector error = convolve_sequence(
          chain_taps_[chain], model_.shift_errors[chain - 1], 0, model_.observed_samples);
      for (const int first : model_.field_starts) {
        for (int n = first; n < first + FitImpairments::kFieldStartSamples; ++n)
          residual_[n] -= error[n];
      }
    }
  }

  /// The payload as observations of unit variance: each bin's image, each bin's cubic term, and the
  /// leakage.
  NormalEquations build_payload_equations(const Basis& basis) const {
    constexpr int kUsedBins = 2 * kCenterBin + 1;
    constexpr int kLeakageRow = 2 * kUsedBins;
    constexpr int kOffset = kBinCount / 2 - kCenterBin;
    const auto get_scale = [&](const float* energies, int bin) {
      return std::sqrt(1.0 * energies[bin] / payload_.noise_variance);
    };
    const double leakage_scale = 1 / std::sqrt(double{payload_.leakage_variance});
    const ComplexDouble receiver_image =
        receiver_image_ * read_planar(payload_.receiver_image_gain, 1)[0];
    ComplexVector target(kLeakageRow + 1);
    target[kLeakageRow] = read_planar(payload_.leakage, 1)[0] * leakage_scale;
    for (int bin = 0; bin < kUsedBins; ++bin) {
      const auto get_coefficient = [&](const auto& matches, const float* energies) {
        return ComplexDouble(matches[0][bin], matches[1][bin]) /
               std::max<double>(energies[bin], 1e-30);
      };
      target[bin] = (get_coefficient(payload_.image_match, payload_.image_energy) -
                     receiver_image * std::conj(payload_spectrum_[kBinCount - kOffset - bin])) *
                    get_scale(payload_.image_energy, bin);
      target[kUsedBins + bin] = get_coefficient(payload_.cubic_match, payload_.cubic_energy) *
                                get_scale(payload_.cubic_energy, bin);
    }
    ComplexMatrix columns(kBasisSize, ComplexVector(target.size()));
    for (int j = 0; j < kBasisSize; ++j) {
      const PayloadTerm term = basis[j].payload_term;
      for (int bin = 0; bin < kUsedBins; ++bin) {
        const ComplexDouble gain =
            (chain_taps_.empty() ? payload_spectrum_
                                 : chain_spectra_[j / kChainBasisSize])[kOffset + bin] *
            double{basis[j].payload_gain};
        const ComplexDouble image = gain * get_scale(payload_.image_energy, bin);
        if (term == PayloadTerm::kLeakage && bin == kCenterBin)
          columns[j][kLeakageRow] = gain * leakage_scale;
        if (term == PayloadTerm::kImage) columns[j][bin] = image;
        if (term == PayloadTerm::kImageSlope)
          columns[j][bin] =
              image * ComplexDouble(0, kRadiansPerTurn * (bin - kCenterBin) / (2 * kBinCount));
        if (term == PayloadTerm::kCubic)
          columns[j][kUsedBins + bin] = gain * get_scale(payload_.cubic_energy, bin);
      }
    }
    return {columns, target};
  }

  /// One least-squares fit of the corrections to the channel and the basis's coefficients.
  void fit_basis() {
    const bool is_multi_chain = !chain_taps_.empty();
    const Basis& basis = is_multi_chain ? model_.multi_chain : model_.single_chain;
    const int row_count = std::ssize(window_) + 2 * kTapCount;  // From sample -kTapCount on.
    ComplexMatrix columns(kTapCount + kBasisSize);
    for (int l = 0; l < kTapCount; ++l)
      columns[l] =
          convolve_sequence(make_unit_vector(kTapCount, l), model_.tapered, -kTapCount, row_count);
    for (int j = 0; j < kBasisSize; ++j)
      columns[kTapCount + j] =
          convolve_sequence(is_multi_chain ? chain_taps_[j / kChainBasisSize] : taps_,
                            basis[j].samples, -kTapCount, row_count);
    ComplexVector target(row_count);
    std::ranges::copy(residual_, target.begin() + kTapCount);
    NormalEquations equations(columns, target);
    for (int i = 0; i < kTapCount + kBasisSize; ++i)
      equations.gram[i][i] +=
          i < kTapCount ? get_channel_ridge(model_, i, false) : 1e-4 * equations.gram[i][i] + 1e-3;
    const double energy = compute_energy(target);
    const double noise =
        (energy - compute_dot(equations.right_hand_side, equations.solve()).real() +
         1e-4 * energy) /
            count_degrees_of_freedom(model_) +
        1e-7;

    for (int j = 0; is_multi_chain && j < kBasisSize; ++j)
      equations.gram[kTapCount + j][kTapCount + j] += noise * get_prior_precision(basis[j]);
    if (!payload_spectrum_.empty()) {
      const NormalEquations payload = build_payload_equations(basis);
      for (int i = 0; i < kBasisSize; ++i) {
        equations.right_hand_side[kTapCount + i] += noise * payload.right_hand_side[i];
        for (int j = 0; j < kBasisSize; ++j)
          equations.gram[kTapCount + i][kTapCount + j] += noise * payload.gram[i][j];
      }
    }
    const ComplexMatrix factor = factorize_cholesky(equations.gram);
    const ComplexVector solution = solve_cholesky(factor, equations.right_hand_side);
    result_.values.assign(solution.begin() + kTapCount, solution.end());
    result_.residual_power = noise;
    result_.covariance_factor.resize(extent(kBasisSize, kBasisSize));
    for (int j = 0; j < kBasisSize; ++j) {
      const ComplexVector column =
          whiten_vector(factor, make_unit_vector(kTapCount + kBasisSize, kTapCount + j));
      for (int i = 0; i < kBasisSize; ++i)
        result_.covariance_factor[i * kBasisSize + j] = column[kTapCount + i] * std::sqrt(noise);
    }
  }

  const PreambleModel& model_;
  bool fits_chains_;
  ComplexDouble receiver_image_;
  std::span<const Complex> window_;
  PayloadStatistics payload_;
  ComplexVector taps_;
  ComplexVector fitted_;
  ComplexVector residual_;
  ComplexVector payload_spectrum_;  // Empty if the payload is not used.
  ComplexMatrix chain_taps_;        // Empty if the frame is fitted as one chain.
  ComplexMatrix chain_spectra_;     // Each chain's part of `payload_spectrum_`.
  FitReference result_;
};

}  // namespace

FitReference compute_fit_reference(const PreambleModel& model, const FitImpairments& op,
                                   bool fits_chains, std::span<const Complex> window,
                                   const FrameMetadata& metadata) {
  FitReference result = ReferenceFitter(model, op, fits_chains, window, metadata).get_result();
  const double scale = metadata.cfo_scale;
  const double scaling_error = std::min(std::abs(result.cfo * scale - result.cfo) / 2, 5e-5);
  result.cfo *= scale;
  result.cfo_variance = result.cfo_variance * scale * scale + scaling_error * scaling_error;
  return result;
}

}  // namespace rfprint::selftest
