#include "nn/classical/fingerprint_comparison.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "nn/classical/template_scorer.hpp"

namespace rfprint {
namespace {

constexpr int kFirstAmplifierIndex = get_value_index(PayloadTerm::kCubic, 0);

Impairment get_impairment(const Gallery& gallery, int index) {
  if (gallery.layout != FingerprintLayout::kImpairments) return Impairment::kTurnOn;
  return index >= kFirstAmplifierIndex ? Impairment::kAmplifier
                                       : static_cast<Impairment>(index / kBlockSize);
}

/// Each value's error given the earlier values of its block, and the variance of that error.
struct Innovations {
  FingerprintVector errors;
  FingerprintVector variances;
};

/// Decorrelates `difference.mean` by an LDL factorization of `difference.covariance`.
Innovations decorrelate(Gaussian difference) {
  Innovations result{difference.mean, {}};
  for (int i = 0; i < kFingerprintSize; ++i)
    result.variances[i] = std::max(1e-5F * difference.get_variance(i), 1e-20F);
  for (int i = 0; i < kFingerprintSize; ++i) {
    const std::array<float, kBlockSize> row = difference.covariance[i];
    result.variances[i] = std::max(result.variances[i], row[i % kBlockSize]);
    const float precision = 1 / result.variances[i];
    for (int later = i + 1; later % kBlockSize != 0; ++later) {
      const float factor = row[later % kBlockSize] * precision;
      result.errors[later] -= factor * result.errors[i];
      for (int j = 0; j < kBlockSize; ++j) difference.covariance[later][j] -= factor * row[j];
    }
  }
  return result;
}

float compare_in_one_space(const Gallery& gallery, FingerprintMean first, FingerprintMean second) {
  const Fingerprint& a = first.fingerprint;
  const Fingerprint& b = second.fingerprint;
  const FingerprintSpace& space = gallery.spaces[a.space];
  const float scatter =
      1 / static_cast<float>(first.frame_count) + 1 / static_cast<float>(second.frame_count);
  Gaussian difference;
  for (int i = 0; i < kFingerprintSize; ++i) {
    if (!(space.any_radio_variances[i] > 0)) {
      difference.get_variance(i) = 1;
      continue;
    }
    difference.mean[i] = a.values[i] - b.values[i];
    for (int j = 0; j < kBlockSize; ++j)
      difference.covariance[i][j] =
          a.covariance[i][j] + b.covariance[i][j] + 2 * space.session_covariance[i][j];
    difference.get_variance(i) +=
        a.bias_variances[i] + b.bias_variances[i] + scatter * space.frame_variances[i];
  }
  // A change of transmit power scales the compression of all chains by the same factor.
  const float power_variance = std::pow(gallery.compression_deviation / 2, 2.0F) * (scatter + 0.2F);
  for (int i = kFirstAmplifierIndex; i < kFingerprintSize; ++i) {
    for (int j = kFirstAmplifierIndex; j < kFingerprintSize; ++j)
      difference.covariance[i][j % kBlockSize] +=
          power_variance * (a.values[i] + b.values[i]) * (a.values[j] + b.values[j]);
  }
  const Innovations same = decorrelate(difference);
  for (int i = 0; i < kFingerprintSize; ++i)
    difference.get_variance(i) += 2 * space.population_variances[i];
  const Innovations different = decorrelate(difference);

  // Each error has a Student t density. The factors of three values cannot overflow a float.
  const float degrees_of_freedom = get_scoring_parameters(gallery).degrees_of_freedom;
  const auto get_tail = [&](const Innovations& innovations, int i) {
    const float error = innovations.errors[i];
    return 1 + std::min(error * error / (degrees_of_freedom * innovations.variances[i]), 1e9F);
  };
  float ratio = 0;
  for (int group = 0; group < kFingerprintSize; group += 3) {
    float variance_ratio = 1;
    float tail_ratio = 1;
    for (int i = group; i < group + 3; ++i) {
      variance_ratio *= different.variances[i] / same.variances[i];
      tail_ratio *= get_tail(different, i) / get_tail(same, i);
    }
    ratio += (std::log(variance_ratio) + (degrees_of_freedom + 1) * std::log(tail_ratio)) / 2;
  }
  return gallery.ratio_scale * ratio;
}

/// Returns one chain of a multi-chain fingerprint in the single-chain space. The values that the
/// two spaces do not share are unobserved.
Fingerprint extract_chain(const Gallery& gallery, const Fingerprint& source, int chain) {
  constexpr std::array kTerms{PayloadTerm::kLeakage, PayloadTerm::kImage, PayloadTerm::kImageSlope,
                              PayloadTerm::kCubic};
  constexpr float kUnobservedScale = 100;
  const FingerprintSpace& space = gallery.spaces[kSingleChainSpace];
  Fingerprint result{};
  for (int i = 0; i < kFingerprintSize; ++i)
    result.covariance[i][i % kBlockSize] = kUnobservedScale * space.any_radio_variances[i];
  for (const PayloadTerm term : kTerms) {
    for (const int part : {0, 1}) {
      const int target = get_value_index(term, 0) + part;
      const int index = get_value_index(term, chain) + part;
      if (!(gallery.spaces[kMultiChainSpace].any_radio_variances[index] > 0)) continue;
      result.values[target] = source.values[index];
      result.bias_variances[target] = source.bias_variances[index];
      result.covariance[target][target % kBlockSize] = source.covariance[index][index % kBlockSize];
    }
  }
  return result;
}

}  // namespace

float compare_impairments(const Gallery& gallery, FingerprintMean first, FingerprintMean second) {
  if (first.fingerprint.space == second.fingerprint.space)
    return compare_in_one_space(gallery, first, second);
  const bool is_first_multi_chain = first.fingerprint.space == kMultiChainSpace;
  const FingerprintMean multi_chain = is_first_multi_chain ? first : second;
  // A radio with several chains may transmit from any one of them.
  const int chain_count = std::clamp(multi_chain.fingerprint.chain_count, 2, kMaxChains);
  float best_ratio = std::numeric_limits<float>::lowest();
  for (int chain = 0; chain < chain_count; ++chain) {
    const Fingerprint extracted = extract_chain(gallery, multi_chain.fingerprint, chain);
    best_ratio =
        std::max(best_ratio, compare_in_one_space(gallery, {extracted, multi_chain.frame_count},
                                                  is_first_multi_chain ? second : first));
  }
  return best_ratio - std::log(static_cast<float>(chain_count));
}

std::optional<ImpairmentDeviations> measure_deviations(const Gallery& gallery, int device,
                                                       const Fingerprint& fingerprint) {
  std::vector<DeviceTemplate> templates;
  std::ranges::copy_if(gallery.templates, std::back_inserter(templates),
                       [&](const DeviceTemplate& stored) { return stored.device == device; });
  std::optional<ImpairmentDeviations> nearest;
  float min_distance = 0;
  for (ScoredTemplate& scored : expand_templates(gallery, templates, fingerprint.space)) {
    if (scored.source < 0) continue;
    Gaussian& difference = scored.density;
    for (int i = 0; i < kFingerprintSize; ++i) {
      difference.mean[i] = fingerprint.values[i] - difference.mean[i];
      for (int j = 0; j < kBlockSize; ++j)
        difference.covariance[i][j] += fingerprint.covariance[i][j];
      difference.get_variance(i) += fingerprint.bias_variances[i];
    }
    // The mix of data rates changes the shape of the compression as well as its scale.
    const float shape_deviation = gallery.compression_deviation / 4 *
                                  std::hypot(fingerprint.values[kFirstAmplifierIndex],
                                             fingerprint.values[kFirstAmplifierIndex + 1]);
    for (int i = kFirstAmplifierIndex; i < kFingerprintSize; ++i)
      difference.get_variance(i) += shape_deviation * shape_deviation;
    const Innovations innovations = decorrelate(difference);
    ImpairmentDeviations deviations{};
    float distance = 0;
    for (int i = 0; i < kFingerprintSize; ++i) {
      const float deviation = std::abs(innovations.errors[i]) / std::sqrt(innovations.variances[i]);
      float& largest = deviations[static_cast<size_t>(get_impairment(gallery, i))];
      largest = std::max(largest, deviation);
      distance += deviation * deviation;
    }
    if (const CfoDistribution& cfo = templates[scored.source].cfo;
        cfo.long_term_variance > 0 && fingerprint.cfo_variance > 0) {
      deviations[static_cast<size_t>(Impairment::kCfo)] =
          std::abs(fingerprint.cfo_hz - cfo.mean_hz) /
          std::sqrt(cfo.long_term_variance + fingerprint.cfo_variance);
    }
    if (nearest && distance >= min_distance) continue;
    nearest = deviations;
    min_distance = distance;
  }
  return nearest;
}

}  // namespace rfprint
