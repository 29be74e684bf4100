#include "nn/classical/device_scorer.hpp"

#include <algorithm>

namespace rfprint {
namespace {

std::vector<DeviceTemplate> sort_by_device(std::vector<DeviceTemplate> templates) {
  std::ranges::stable_sort(templates, {}, &DeviceTemplate::device);
  return templates;
}

}  // namespace

DeviceScorer::DeviceScorer(Backend& backend, const Gallery& gallery, int device_count)
    : backend_(&backend),
      device_count_(device_count),
      ratio_scale_(gallery.ratio_scale),
      templates_(sort_by_device(gallery.templates)),
      statuses_(templates_.size()),
      template_scorer_(backend, gallery, templates_),
      state_(backend, 1) {
  const size_t count = templates_.size();
  for (int space = 0; space < std::ssize(gallery.spaces); ++space) {
    const std::span<const TemplateScorer::Column> scored = template_scorer_.get_columns(space);
    std::vector<TemplateColumns> columns(count);
    std::vector<int> cohorts(scored.size());
    for (int column = 0; column < std::ssize(scored); ++column) {
      const auto [source, cohort] = scored[column];
      cohorts[column] = cohort;
      if (source >= 0 && columns[source].count++ == 0) columns[source].first = column;
    }
    columns_[space] = {backend, columns};
    cohorts_[space] = {backend, cohorts};
  }
  std::vector<int> first_templates(device_count + 1);
  std::vector<float> parameters(3 * count);
  for (size_t i = 0; i < count; ++i) {
    const DeviceTemplate& device_template = templates_[i];
    statuses_[i] = device_template.status;
    first_templates[device_template.device + 1] = static_cast<int>(i + 1);
    const CfoDistribution& cfo =
        device_template.cfo.long_term_variance > 0 ? device_template.cfo : gallery.population_cfo;
    parameters[i] = cfo.mean_hz;
    parameters[count + i] = cfo.short_term_variance;
    parameters[2 * count + i] = cfo.long_term_variance;
  }
  first_templates_ = {backend, first_templates};
  cfo_parameters_ = {backend, parameters};
  cfo_model_ = {static_cast<int>(count),        cfo_parameters_.data(),
                cfo_parameters_.data() + count, cfo_parameters_.data() + 2 * count,
                gallery.population_cfo.mean_hz, gallery.population_cfo.long_term_variance};
  reset();
}

void DeviceScorer::enqueue_scoring(const Fingerprint* fingerprints, int count) {
  const size_t template_count = templates_.size();
  float* ratios =
      workspace_.reserve(*backend_, count * (2 * template_count + device_count_)).data();
  OffsetGrid* grids = grids_.reserve(*backend_, count).data();
  scores_.reserve(*backend_, extent(count, device_count_), MemoryKind::kPinnedHost);
  decisions_.reserve(*backend_, count, MemoryKind::kPinnedHost);
  const auto get_space = [&](int space) {
    return ScoreReceiverOffsets::Space{columns_[space].data(), cohorts_[space].data()};
  };
  const float* template_scores = template_scorer_.enqueue_scoring(fingerprints, count);
  backend_->run(ScoreReceiverOffsets{count, fingerprints, template_scores,
                                     template_scorer_.get_pitch(), get_space(kSingleChainSpace),
                                     get_space(kMultiChainSpace), ratio_scale_, cfo_model_, ratios,
                                     grids});
  backend_->run(TrackReceiverOffset{count, fingerprints, cfo_model_, state_.data(), grids});
  backend_->run(ScoreDevices{count, fingerprints, ratios, grids, cfo_model_, device_count_,
                             first_templates_.data(), ratios + count * template_count,
                             scores_->data(), decisions_->data()});
}

void DeviceScorer::append_scores(size_t frame_count, std::vector<DeviceScore>& scores) const {
  const std::span results(scores_->data(), frame_count * device_count_);
  scores.resize(scores.size() + results.size());
  std::ranges::transform(results, scores.end() - std::ssize(results),
                         [statuses = statuses_.data()](const ScoreDevices::Score& score) {
                           return DeviceScore{score.ratio, score.cfo_ratio,
                                              statuses[score.template_index]};
                         });
}

}  // namespace rfprint
