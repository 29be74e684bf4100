#include "runtime/recipes/robust/spaces.hpp"

#include <numeric>

#include "kernels/ops/fingerprint/scoring.hpp"
#include "nn/classical/chain_values.hpp"
#include "nn/classical/statistics.hpp"

namespace rfprint::robust {
namespace {

std::vector<float> get_deviations(const Basis& basis, Complex BasisFunction::* member) {
  std::vector<float> deviations(extent(2, kBasisSize));
  for (int j = 0; j < kBasisSize; ++j) {
    deviations[j] = (basis[j].*member).re;
    deviations[kBasisSize + j] = (basis[j].*member).im;
  }
  return deviations;
}

/// Adds to `variances` the projected variances of independent features whose standard deviations
/// are `scale` times `deviations`.
void add_variances(std::span<const float> projection, std::span<const float> deviations,
                   float scale, FingerprintVector& variances) {
  for (size_t i = 0; i < deviations.size() * kFingerprintSize; ++i)
    variances[i % kFingerprintSize] +=
        std::pow(scale * deviations[i / kFingerprintSize] * projection[i], 2.0F);
}

SpacePriors make_basis_priors(const Basis& basis, std::span<const float> projection) {
  SpacePriors priors;
  add_variances(projection, get_deviations(basis, &BasisFunction::deviation), 2,
                priors.any_radio_variances);
  add_variances(projection, get_deviations(basis, &BasisFunction::same_model_deviation), 1,
                priors.same_model_variances);
  return priors;
}

/// Returns the projection that copies each basis function's coefficient to its `value_index`. A
/// function that contributes to a payload term is also added to that term's value, so that the
/// value equals what the payload measures.
std::vector<float> select_values(const Basis& basis, bool is_multi_chain) {
  std::vector<float> projection(extent(2, kBasisSize, kFingerprintSize));
  for (int j = 0; j < kBasisSize; ++j) {
    const BasisFunction& function = basis[j];
    for (int part = 0; part < 2 && function.value_index; ++part) {
      float* row = &projection[extent(part * kBasisSize + j, kFingerprintSize) + part];
      row[get_value_index(function.payload_term, is_multi_chain ? j / kChainBasisSize : 0)] =
          function.payload_gain;
      row[*function.value_index] = 1;
    }
  }
  return projection;
}

/// Returns the indices of the features that the discriminants combine.
std::vector<int> select_features(const SubModel& model, const Basis* basis) {
  std::vector<int> indices;
  for (int i = 0; i < get_feature_count(get_kind(model)); ++i) {
    const BasisFunction* function = basis != nullptr ? &(*basis)[i % kBasisSize] : nullptr;
    const bool has_own_value =
        get_gallery(model).layout == FingerprintLayout::kImpairments && function->value_index;
    if (function == nullptr || (norm(function->deviation) > 0 && !has_own_value))
      indices.push_back(i);
  }
  return indices;
}

std::vector<FingerprintVector> project_features(const LabeledFeatures& features,
                                                std::span<const float> projection) {
  std::vector<FingerprintVector> points(features.labels.size());
  for (size_t i = 0; i < features.values.size(); ++i) {
    for (int k = 0; k < kFingerprintSize; ++k)
      points[i / features.width][k] +=
          features.values[i] * projection[i % features.width * kFingerprintSize + k];
  }
  return points;
}

/// Returns the blocks of P^T C P.
BlockCovariance project_covariance(std::span<const float> covariance,
                                   std::span<const float> projection) {
  const size_t width = projection.size() / kFingerprintSize;
  std::vector<float> product(projection.size());
  for (size_t i = 0; i < covariance.size(); ++i) {
    for (int k = 0; k < kFingerprintSize; ++k)
      product[i / width * kFingerprintSize + k] +=
          covariance[i] * projection[i % width * kFingerprintSize + k];
  }
  BlockCovariance projected{};
  for (size_t i = 0; i < projection.size(); ++i) {
    const size_t first = i - i % kFingerprintSize % kBlockSize;
    for (int j = 0; j < kBlockSize; ++j)
      projected[i % kFingerprintSize][j] += projection[i] * product[first + j];
  }
  return projected;
}

}  // namespace

FitOptions get_fit_options(const Gallery& gallery) {
  const bool has_impairment_layout = gallery.layout == FingerprintLayout::kImpairments;
  return {.uses_payload = has_impairment_layout,
          .fits_chains = has_impairment_layout,
          .reference_carrier_hz = gallery.reference_carrier_hz};
}

void initialize_gallery(SubModel& model) {
  Gallery& gallery = model.trained_state.emplace<Gallery>();
  const FingerprintKind kind = get_kind(model);
  if (!can_resolve_chains(kind, model.window)) {
    // On real rows at another receiver, the Gaussian model's ratios are about twice too large.
    // Equalized rows also have a residual channel response, which is fitted as impairments.
    const float row_scale = model.window.row_basis == RowBasis::kEqualized ? 0.3F : 0.55F;
    gallery.ratio_scale = kind == FingerprintKind::kBurst ? 1 : row_scale;
    return;
  }
  gallery.layout = FingerprintLayout::kImpairments;
  // OFDM transmitters lower their power for denser constellations.
  gallery.compression_deviation = kind == FingerprintKind::kOfdm ? 0.4F : 0.1F;
  gallery.wide_probability = kind == FingerprintKind::kOfdm ? 0.05F : 0;
}

std::vector<float> get_feature_deviations(const SubModel& model) {
  if (get_kind(model) == FingerprintKind::kBurst) return {};
  return get_deviations(make_preamble_model(get_kind(model), model.window).single_chain,
                        &BasisFunction::deviation);
}

SpacePriors make_discriminant_priors(const SubModel& model, std::span<const float> projection,
                                     int value_count, std::span<const FingerprintVector> means) {
  SpacePriors priors;
  if (get_kind(model) != FingerprintKind::kBurst)
    priors = make_basis_priors(make_preamble_model(get_kind(model), model.window).single_chain,
                               projection);
  std::iota(priors.classes.begin(), priors.classes.end(), 0);
  // Discriminants have unit variance within a device, and need not be near zero.
  constexpr float kMinVariance = 9;
  for (int k = 0; k < value_count; ++k)
    priors.any_radio_variances[k] +=
        kMinVariance +
        get_median(means, [&](const FingerprintVector& mean) { return mean[k] * mean[k]; });
  return priors;
}

std::vector<SpacePriors> create_spaces(const LabeledFeatures& features,
                                       const CovariancePriors& covariances, SubModel& model) {
  const bool has_impairment_layout = get_gallery(model).layout == FingerprintLayout::kImpairments;
  std::optional<PreambleModel> preamble;
  if (get_kind(model) != FingerprintKind::kBurst)
    preamble = make_preamble_model(get_kind(model), model.window);
  const std::vector<int> indices =
      select_features(model, preamble ? &preamble->single_chain : nullptr);
  const int count = std::min(has_impairment_layout ? kBlockSize : 2 * kBlockSize,
                             static_cast<int>(indices.size()));
  const Discriminants discriminants = find_discriminants(features, covariances, indices, count);
  std::vector<float> projection =
      has_impairment_layout ? select_values(preamble->single_chain, false)
                            : std::vector<float>(extent(features.width, kFingerprintSize));
  for (size_t i = 0; i < discriminants.weights.size(); ++i)
    projection[i / count * kFingerprintSize + i % count] = discriminants.weights[i];

  std::vector<SpacePriors> priors{
      make_discriminant_priors(model, projection, count, project_features(features, projection))};
  SpacePriors& single_chain = priors[0];
  std::ranges::copy(discriminants.within_variances, single_chain.min_frame_variances.begin());
  single_chain.session_covariance = project_covariance(covariances.channel_covariance, projection);
  // The projection already suppresses the variance that TGn channels add to bursts. With a weight
  // of 1, that variance would also shrink all device means to the population mean.
  constexpr float kBurstChannelWeight = 0.1F;
  for (auto& row : single_chain.session_covariance) {
    for (float& covariance : row) covariance *= preamble ? 1 : kBurstChannelWeight;
  }
  get_gallery(model).spaces = {{std::move(projection)}};
  if (!has_impairment_layout) {
    // The variance that another receiver adds to a discriminant, whose within-device variance is 1.
    constexpr float kReceiverVariance = 0.3F;
    for (int k = 0; k < count && preamble; ++k)
      single_chain.session_covariance[k][k % kBlockSize] += kReceiverVariance;
    return priors;
  }
  // With a payload, the errors of the other values are far below these preamble-only covariances.
  std::fill(single_chain.session_covariance.begin() + kBlockSize,
            single_chain.session_covariance.end(), BlockCovariance::value_type{});
  get_gallery(model).spaces.push_back({select_values(preamble->multi_chain, true)});
  SpacePriors& multi_chain = priors.emplace_back(
      make_basis_priors(preamble->multi_chain, get_gallery(model).spaces[1].projection));
  for (int i = 0; i < kFingerprintSize; ++i)
    multi_chain.classes[i] = get_index_in_chain(i, 0) + (i < kBlockSize ? kFingerprintSize : 0);
  return priors;
}

std::vector<FeatureProjection> get_projections(const Gallery& gallery) {
  std::vector<FeatureProjection> projections;
  for (const FingerprintSpace& space : gallery.spaces) {
    const bool is_multi_chain = !projections.empty();
    std::vector<float>& variances =
        projections.emplace_back(FeatureProjection{space.projection}).crosstalk_variances;
    if (gallery.layout != FingerprintLayout::kImpairments) continue;
    variances.resize(extent(kMaxChains, kFingerprintSize));
    for (int i = 0; i < kFingerprintSize; ++i) {
      if (!(space.any_radio_variances[i] > 0)) continue;
      // The error in separating the chains' channels varies with frequency, so it also affects the
      // image slope. The leakage and turn-on terms span few subcarriers, so they average it less.
      const bool is_image = i / kBlockSize == 1;
      const bool is_cubic = i >= get_value_index(PayloadTerm::kCubic, 0);
      const int source = is_image ? i & ~2 : i;
      const float gain = is_image || is_cubic ? 1 : 2;
      variances[(is_multi_chain ? get_value_chain(i) : 0) * kFingerprintSize + i] =
          gain * (space.population_variances[source] + 0.003F * space.any_radio_variances[source]);
    }
  }
  return projections;
}

FingerprintExtractor make_extractor(Backend& backend, const SubModel& model, int batch_size) {
  FingerprintExtractor extractor(backend, model.family, model.window,
                                 get_fit_options(get_gallery(model)), batch_size);
  extractor.set_projections(get_projections(get_gallery(model)));
  return extractor;
}

}  // namespace rfprint::robust
