#include "dsp/features/chain_tables.hpp"

#include <memory>
#include <numbers>

#include "dsp/features/small_matrices.hpp"
#include "dsp/wifi/ofdm_modulator.hpp"

namespace rfprint {
namespace {

using ChainTables = ChainSplitTables;

constexpr int kProbeCount = ChainTables::kProbeCount;

struct ChannelModel {
  int chain_count;
  double delay_spread_ns;  ///< Time constant of the exponential power delay profile.
  double log_prior;
};

constexpr std::array<ChannelModel, ChainTables::kModelCount> kChannelModels{{{1, 10, 0},
                                                                             {1, 30, 0},
                                                                             {1, 60, 0},
                                                                             {1, 130, -1},
                                                                             {2, 10, 0},
                                                                             {2, 30, 0},
                                                                             {2, 70, -1},
                                                                             {2, 150, -2},
                                                                             {3, 10, -1},
                                                                             {3, 30, -1},
                                                                             {3, 90, -2}}};
static_assert(kChannelModels[ChainTables::get_first_model(2) - 1].chain_count == 1 &&
              kChannelModels[ChainTables::get_first_model(2)].chain_count == 2 &&
              kChannelModels[ChainTables::get_first_model(3) - 1].chain_count == 2 &&
              kChannelModels[ChainTables::get_first_model(3)].chain_count == 3);

constexpr int get_subcarrier(int probe) { return 2 * probe + 1 - kProbeCount; }

/// Returns exp(j 2 pi `subcarriers` `samples` / 64).
std::complex<double> get_phasor(double subcarriers, double samples) {
  return std::polar(1.0, std::numbers::pi * subcarriers * samples / 32);
}

/// Returns E[H[k + `offset`] conj(H[k])] for the frequency response H of transmit chain `chain`,
/// with the total power of all chains normalized to 1.
std::complex<double> get_correlation(const ChannelModel& model, int chain, int offset) {
  // The transmit and receive filters spread every path by about this many samples.
  constexpr double kFilterSpread = 0.4;
  if (model.chain_count == 1 ? chain != 0 : model.chain_count == 2 && chain == 1) return 0;
  const double frequency = std::numbers::pi * offset / 32;
  return get_phasor(offset, get_cyclic_shift(chain)) *
         std::exp(-std::pow(frequency * kFilterSpread, 2) / 2) /
         std::complex(1.0, frequency * model.delay_spread_ns / 50) /
         static_cast<double>(model.chain_count);
}

/// Returns one column per chain: the spectrum, around the boundary between the L-STF and L-LTF, of
/// the chain's waveform delayed by its cyclic shift, minus that of chain 0.
ComplexMatrix compute_boundary_errors() {
  constexpr int kOversampling = ofdm::kOversampling;
  constexpr int kBoundaryIndex = (ofdm::kPreambleSamples / 2 + 1) * kOversampling;
  const std::vector<Complex> reference = ofdm::modulate({});
  ComplexMatrix errors(kProbeCount, kMaxChains);
  for (int chain = 1; chain < kMaxChains; ++chain) {
    const std::vector<Complex> shifted = ofdm::modulate({}, get_cyclic_shift(chain));
    for (int n = -2 * kOversampling; n < 8 * kOversampling; ++n) {
      const Complex error = shifted[kBoundaryIndex + n - get_cyclic_shift(chain) * kOversampling] -
                            reference[kBoundaryIndex + n];
      for (int i = 0; i < kProbeCount; ++i)
        errors(i, chain) += std::complex<double>(error.re, error.im) *
                            get_phasor(get_subcarrier(i), -1.0 * n / kOversampling) /
                            (1.0 * kOversampling);
    }
  }
  return errors;
}

template <class Plane>
void store_entry(Plane (&planes)[2], int row, int column, std::complex<double> value) {
  planes[0][row][column] = static_cast<float>(value.real());
  planes[1][row][column] = static_cast<float>(value.imag());
}

template <class Plane>
void store_transposed(Plane (&planes)[2], const ComplexMatrix& matrix) {
  for (int i = 0; i < matrix.get_row_count(); ++i) {
    for (int j = 0; j < matrix.get_column_count(); ++j) store_entry(planes, j, i, matrix(i, j));
  }
}

/// Returns the inverse and the log-determinant of `covariance` + `noise` I.
std::pair<ComplexMatrix, double> invert_noisy_covariance(ComplexMatrix covariance, double noise) {
  for (int i = 0; i < kProbeCount; ++i) covariance(i, i) += noise;
  const ComplexMatrix whitener = invert_cholesky_factor(covariance);
  double determinant = 1;
  for (int i = 0; i < kProbeCount; ++i) determinant *= whitener(i, i).real();
  return {multiply_matrices(make_adjoint(whitener), whitener), -2 * std::log(determinant)};
}

void fill_model(const ChannelModel& model, const ComplexMatrix& join_errors,
                ChainTables::Model& output) {
  const ComplexMatrix zero(kProbeCount, kProbeCount);
  ComplexMatrix channel_covariance = zero;
  ComplexMatrix cross_covariance = zero;  // Of the boundary error with the frequency response.
  ComplexMatrix join_covariance = zero;
  ComplexMatrix chain_covariance = zero;  // Of chain 0's frequency response.
  for (int chain = 0; chain < kMaxChains; ++chain) {
    std::array<std::complex<double>, extent(2, ChainTables::kBins)> correlations;
    for (int i = 0; i < 2 * ChainTables::kBins; ++i)
      store_entry(output.correlations, chain, i,
                  correlations[i] = get_correlation(model, chain, i - ChainTables::kBins));
    for (int i = 0; i < kProbeCount; ++i) {
      for (int j = 0; j < kProbeCount; ++j) {
        const std::complex<double> value = correlations[ChainTables::kBins + 2 * (i - j)];
        channel_covariance(i, j) += value;
        cross_covariance(i, j) += join_errors(i, chain) * value;
        join_covariance(i, j) += join_errors(i, chain) * value * std::conj(join_errors(j, chain));
        if (chain == 0) chain_covariance(i, j) = value;
      }
    }
  }
  const auto [precision, log_determinant] =
      invert_noisy_covariance(channel_covariance, kChannelNoiseFloor);
  const ComplexMatrix gain = multiply_matrices(cross_covariance, precision);
  store_transposed(output.precision, precision);
  store_transposed(output.join_gain, gain);
  store_transposed(output.join_gain_adjoint, make_adjoint(gain));
  for (int i = 0; i < kProbeCount; ++i) {
    for (int j = i; j < kProbeCount; ++j) store_entry(output.diagonals, i, j - i, precision(i, j));
  }
  output.log_prior = static_cast<float>(model.log_prior - log_determinant);
  output.chain_count = model.chain_count;

  join_covariance -= multiply_matrices(gain, make_adjoint(cross_covariance));
  // The conditional cross-covariance of the boundary error with chain 0. Chain 0 has no boundary
  // error, so conditioning on the total response is the only source of it.
  const ComplexMatrix chain_join = multiply_matrices(gain, chain_covariance);
  const ComplexMatrix explained_covariance =
      multiply_matrices(chain_covariance, multiply_matrices(precision, chain_covariance));
  double prior_variance = 0;
  for (int i = 0; i < kProbeCount; ++i)
    prior_variance += (chain_covariance(i, i) - explained_covariance(i, i)).real();
  for (int level = 0; level < ChainTables::kNoiseLevelCount; ++level) {
    const auto [join_precision, join_log_determinant] =
        invert_noisy_covariance(join_covariance, ChainTables::get_join_noise(level));
    store_transposed(output.joins[level].precision, join_precision);
    output.joins[level].log_determinant = static_cast<float>(
        join_log_determinant + (level == ChainTables::kNoiseLevelCount - 1 && model.chain_count > 1
                                    ? kPathsOnlyPenalty
                                    : 0));
    const double explained_variance =
        compute_inner_product(chain_join, multiply_matrices(join_precision, chain_join)).real();
    // With three chains the errors have heavy tails, and those of the middle chain are larger.
    const double scale = model.chain_count == kMaxChains ? 1.5F : 0.8F;
    output.joins[level].split_variance =
        static_cast<float>(scale * (prior_variance - explained_variance) / kProbeCount);
  }
}

std::unique_ptr<ChainTables> make_chain_split_tables() {
  auto tables = std::make_unique<ChainTables>();
  const ComplexMatrix join_errors = compute_boundary_errors();
  store_transposed(tables->join_errors, join_errors);
  for (int i = 0; i < ChainTables::kModelCount; ++i)
    fill_model(kChannelModels[i], join_errors, tables->models[i]);
  for (int probe = 0; probe < kProbeCount; ++probe) {
    for (int i = 0; i < ChainTables::kDelayCount / 2; ++i)
      store_entry(tables->delay_phasors, probe, i,
                  get_phasor(2 * probe, ChainTables::get_delay(i)) * (probe == 0 ? 1.0 : 2.0));
    for (int n = 0; n < ChainTables::kJoinSamples; ++n)
      store_entry(tables->to_join_spectrum, n, probe,
                  get_phasor(get_subcarrier(probe), ChainTables::kJoinLead - n));
  }
  for (int tap = 0; tap < kChannelTaps; ++tap) {
    for (int bin = 0; bin < ChainTables::kBins; ++bin) {
      const std::complex<double> weight =
          get_phasor(bin - ChainTables::kBins / 2.0, tap - kMainTap);
      store_entry(tables->to_spectrum, tap, bin, weight);
      store_entry(tables->to_taps, bin, tap, std::conj(weight) / double{ChainTables::kBins});
    }
  }
  return tables;
}

}  // namespace

const ChainSplitTables& get_chain_split_tables() {
  static const std::unique_ptr<ChainTables> tables = make_chain_split_tables();
  return *tables;
}

}  // namespace rfprint
