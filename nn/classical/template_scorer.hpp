#pragma once

#include <span>

#include "kernels/growable_buffer.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"
#include "nn/classical/gallery.hpp"

namespace rfprint {

/// The predictive density of a template for the frames of one space.
struct ScoredTemplate {
  int source;  ///< The index of the stored template, or -1 for a reference density.
  Gaussian density;
  float log_weight = 0;
  /// If the template is outside the population, the index of the reference density for other radios
  /// of its model; otherwise 0.
  int cohort = 0;
};

/// Returns the reference densities of ScoreTemplates, the templates that are stored in `space`, and
/// the templates of the other space converted to it.
std::vector<ScoredTemplate> expand_templates(const Gallery& gallery,
                                             std::span<const DeviceTemplate> templates, int space);

/// Returns the parameters of ScoreTemplates for `gallery`, without the tiles.
ScoreTemplates::TemplateSet get_scoring_parameters(const Gallery& gallery);

/// Computes log-likelihood ratios of fingerprints against templates, on a back end.
class TemplateScorer {
 public:
  /// The members of ScoredTemplate that identify one column of the scores.
  struct Column {
    int source;
    int cohort;
  };

  TemplateScorer(Backend& backend, const Gallery& gallery,
                 std::span<const DeviceTemplate> templates);

  /// Enqueues ScoreTemplates for `count` fingerprints in device memory. Returns the device address
  /// of the scores, with shape [count][get_pitch()].
  const float* enqueue_scoring(const Fingerprint* fingerprints, int count);
  int get_pitch() const { return pitch_; }
  /// Returns the columns for the frames of `space`. Those of one template are consecutive.
  std::span<const Column> get_columns(int space) const { return columns_[space]; }

  /// Returns the highest ratio of each of any number of `fingerprints` in host memory.
  std::vector<float> get_best_ratios(std::span<const Fingerprint> fingerprints);

 private:
  Backend* backend_;
  float ratio_scale_;
  int pitch_ = 0;
  std::array<ScoreTemplates::TemplateSet, 2> sets_{};
  std::vector<Buffer<ScoreTemplates::Tile>> tiles_;
  std::vector<std::vector<Column>> columns_;  // By space.
  GrowableBuffer<MirroredBuffer<float>> scores_;
  GrowableBuffer<TransferBuffer<Fingerprint>> fingerprints_;
};

}  // namespace rfprint
