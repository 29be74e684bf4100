#include "nn/classical/template_scorer.hpp"

#include <algorithm>

#include "kernels/ops/fingerprint/decision.hpp"

namespace rfprint {
namespace {

using Tile = ScoreTemplates::Tile;

constexpr int kFirstCubic = get_value_index(PayloadTerm::kCubic, 0);
constexpr std::array kTerms{PayloadTerm::kLeakage, PayloadTerm::kImage, PayloadTerm::kImageSlope,
                            PayloadTerm::kCubic};

/// Returns the predictive density of a frame, given the `density` of its device's mean.
Gaussian predict_frames(const Gallery& gallery, const FingerprintSpace& space, Gaussian density,
                        const FingerprintVector& frame_variances) {
  for (int i = 0; i < kFingerprintSize; ++i) {
    for (int j = 0; j < kBlockSize; ++j) density.covariance[i][j] += space.session_covariance[i][j];
    density.get_variance(i) += space.any_radio_variances[i] > 0 ? frame_variances[i] : 1;
  }
  // A change of transmit power scales the compression of all chains by the same factor.
  const float variance = gallery.compression_deviation * gallery.compression_deviation;
  for (int i = kFirstCubic; i < kFingerprintSize; ++i) {
    // The same effect explains most of the compression's variance in training, so it is subtracted
    // to avoid counting it twice.
    constexpr float kExplainedFraction = 0.9F;
    density.get_variance(i) -= std::min(variance * density.mean[i] * density.mean[i],
                                        kExplainedFraction * frame_variances[i]);
    for (int j = kFirstCubic; j < kFingerprintSize; ++j)
      density.covariance[i][j % kBlockSize] += variance * density.mean[i] * density.mean[j];
  }
  return density;
}

Gaussian predict_population(const Gallery& gallery, const FingerprintSpace& space,
                            const FingerprintVector& variances) {
  Gaussian density{space.population_means};
  for (int i = 0; i < kFingerprintSize; ++i) density.get_variance(i) = variances[i];
  return predict_frames(gallery, space, density, space.frame_variances);
}

/// Returns `base` with the impairments of `source_chain` of `source_density` copied to each of
/// `target_chains`, which are then perfectly correlated.
Gaussian copy_chain(const FingerprintSpace& space, Gaussian base, const Gaussian& source_density,
                    int source_chain, std::span<const int> target_chains) {
  std::vector<std::pair<int, int>> indices;
  for (const int chain : target_chains) {
    for (const PayloadTerm term : kTerms) {
      if (!(space.any_radio_variances[get_value_index(term, chain)] > 0)) continue;
      for (const int part : {0, 1})
        indices.emplace_back(get_value_index(term, chain) + part,
                             get_value_index(term, source_chain) + part);
    }
  }
  for (const auto& [target, source] : indices) {
    base.mean[target] = source_density.mean[source];
    for (int j = 0; j < kBlockSize; ++j)
      base.covariance[target][j] =
          base.covariance[target / kBlockSize * kBlockSize + j][target % kBlockSize] = 0;
  }
  for (const auto& [row, source_row] : indices) {
    for (const auto& [column, source_column] : indices) {
      if (row / kBlockSize == column / kBlockSize)
        base.covariance[row][column % kBlockSize] =
            source_density.covariance[source_row][source_column % kBlockSize];
    }
  }
  return base;
}

/// Returns whether chain `chain` was observed in the frames of a multi-chain template.
bool has_chain(const FingerprintSpace& space, const DeviceTemplate& device_template, int chain) {
  return std::ranges::any_of(
      std::array{PayloadTerm::kImage, PayloadTerm::kLeakage, PayloadTerm::kCubic},
      [&](PayloadTerm term) {
        const int index = get_value_index(term, chain);
        return device_template.posterior.get_variance(index) <
               0.25F * space.population_variances[index];
      });
}

/// A device far outside the population is probably of another radio model, so the values in which
/// it differs do not distinguish it from other radios of that model. Returns the population shifted
/// to those values, or nothing if the device is inside the population.
std::optional<Gaussian> make_cohort_density(const Gaussian& population, const Gaussian& device) {
  std::optional<Gaussian> cohort;
  for (int i = 0; i < kFingerprintSize; ++i) {
    const float offset = device.mean[i] - population.mean[i];
    if (offset * offset < 12 * population.get_variance(i)) continue;
    if (!cohort) cohort = population;
    cohort->mean[i] = device.mean[i];
    cohort->get_variance(i) = std::max(population.get_variance(i), device.get_variance(i));
  }
  return cohort;
}

std::vector<Tile> pack_tiles(std::span<const ScoredTemplate> templates) {
  std::vector<Tile> tiles(ceil_div<size_t>(templates.size(), ScoreTemplates::kTileSize));
  for (size_t index = 0; index < tiles.size() * ScoreTemplates::kTileSize; ++index) {
    const ScoredTemplate& scored = templates[index < templates.size() ? index : 0];
    Tile& tile = tiles[index / ScoreTemplates::kTileSize];
    const size_t lane = index % ScoreTemplates::kTileSize;
    tile.log_weights[lane] = scored.log_weight;
    for (int i = 0; i < kFingerprintSize; ++i) {
      tile.means[i][lane] = scored.density.mean[i];
      const int row = i % kBlockSize;
      for (int j = 0; j <= row; ++j)
        tile.covariances[i / kBlockSize][row * (row + 1) / 2 + j][lane] =
            scored.density.covariance[i][j];
    }
  }
  return tiles;
}

}  // namespace

std::vector<ScoredTemplate> expand_templates(const Gallery& gallery,
                                             std::span<const DeviceTemplate> templates,
                                             int space_index) {
  const FingerprintSpace& space = gallery.spaces[space_index];
  const Gaussian population = predict_population(gallery, space, space.population_variances);
  Gaussian no_leakage = predict_population(gallery, space, {});
  std::fill(&no_leakage.mean[get_value_index(PayloadTerm::kLeakage, 0)],
            &no_leakage.mean[kFirstCubic], 0);
  std::vector<ScoredTemplate> expanded{
      {-1, population},
      {-1, predict_population(gallery, space, space.any_radio_variances)},
      {-1, no_leakage}};
  for (int index = 0; index < std::ssize(templates); ++index) {
    const DeviceTemplate& device_template = templates[index];
    const FingerprintSpace& template_space = gallery.spaces[device_template.space];
    const Gaussian density = predict_frames(gallery, template_space, device_template.posterior,
                                            device_template.frame_variances);
    if (device_template.space == space_index) {
      expanded.push_back({index, density, device_template.log_weight});
    } else if (space_index == kMultiChainSpace) {
      // Multipath echoes can be fitted as additional chains, which then all have the same
      // impairments.
      expanded.push_back({index, copy_chain(space, population, density, 0, std::array{0, 1, 2}),
                          device_template.log_weight});
    } else {
      // A device may transmit from one of its chains, or the other chains may be faded.
      for (int chain = 0; chain < kMaxChains; ++chain) {
        if (has_chain(template_space, device_template, chain))
          expanded.push_back({index, copy_chain(space, population, density, chain, std::array{0}),
                              device_template.log_weight + std::log(0.5F)});
      }
    }
  }
  for (size_t index = ScoreTemplates::kReferenceCount, end = expanded.size(); index < end;
       ++index) {
    const std::optional<Gaussian> cohort = make_cohort_density(population, expanded[index].density);
    if (!cohort) continue;
    expanded[index].cohort = static_cast<int>(expanded.size());
    expanded.push_back({-1, *cohort, std::log(0.5F)});
  }
  return expanded;
}

ScoreTemplates::TemplateSet get_scoring_parameters(const Gallery& gallery) {
  constexpr float kImpossible = -1e4F;
  const bool is_impairment_layout = gallery.layout == FingerprintLayout::kImpairments;
  const FingerprintVector& variances = gallery.spaces[0].any_radio_variances;
  int block_count = kMaxBlocks;
  while (block_count > 1 && !(variances[extent(block_count - 1, kBlockSize)] > 0)) --block_count;
  return {.tiles = nullptr,
          .tile_count = 0,
          .block_count = block_count,
          .degrees_of_freedom = is_impairment_layout ? 10.0F : 3.0F,
          .any_radio_prior = std::log(0.05F),
          .gain_step_prior = is_impairment_layout
                                 ? std::log(gallery.wide_probability > 0 ? 0.003F : 3e-4F)
                                 : kImpossible,
          .compression_prior = is_impairment_layout ? std::log(0.03F) : kImpossible,
          .wide_prior =
              gallery.wide_probability > 0 ? std::log(gallery.wide_probability) : kImpossible};
}

TemplateScorer::TemplateScorer(Backend& backend, const Gallery& gallery,
                               std::span<const DeviceTemplate> templates)
    : backend_(&backend), ratio_scale_(gallery.ratio_scale) {
  for (int space = 0; space < std::ssize(gallery.spaces); ++space) {
    const std::vector<ScoredTemplate> expanded = expand_templates(gallery, templates, space);
    const Buffer<Tile>& tiles = tiles_.emplace_back(backend, pack_tiles(expanded));
    sets_[space] = get_scoring_parameters(gallery);
    sets_[space].tiles = tiles.data();
    sets_[space].tile_count = static_cast<int>(tiles.size());
    pitch_ = std::max(pitch_, sets_[space].tile_count * ScoreTemplates::kTileSize);
    std::ranges::transform(
        expanded, columns_.emplace_back(expanded.size()).begin(),
        [](const ScoredTemplate& scored) { return Column{scored.source, scored.cohort}; });
  }
}

const float* TemplateScorer::enqueue_scoring(const Fingerprint* fingerprints, int count) {
  float* scores = scores_.reserve(*backend_, extent(count, pitch_)).get_device_data();
  backend_->run(ScoreTemplates{count, fingerprints, sets_[kSingleChainSpace],
                               sets_[kMultiChainSpace], pitch_, scores});
  return scores;
}

std::vector<float> TemplateScorer::get_best_ratios(std::span<const Fingerprint> fingerprints) {
  if (fingerprints.empty()) return {};
  enqueue_scoring(fingerprints_.reserve(*backend_, fingerprints.size()).upload(fingerprints),
                  static_cast<int>(fingerprints.size()));
  scores_->download(fingerprints.size() * pitch_);
  backend_->wait();
  std::vector<float> best_ratios(fingerprints.size());
  for (size_t i = 0; i < fingerprints.size(); ++i) {
    std::optional<float> max_ratio;
    for (int column = 0; const auto [source, cohort] : columns_[fingerprints[i].space]) {
      const float ratio = get_cohort_ratio(scores_->get_host_data() + i * pitch_, column++, cohort);
      if (source >= 0) max_ratio = std::max(max_ratio.value_or(ratio), ratio);
    }
    best_ratios[i] = ratio_scale_ * max_ratio.value_or(0);
  }
  return best_ratios;
}

}  // namespace rfprint
