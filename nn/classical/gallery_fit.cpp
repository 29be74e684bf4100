#include "nn/classical/gallery_fit.hpp"

#include "kernels/base/parallel.hpp"
#include "kernels/ops/fingerprint/scoring.hpp"
#include "nn/classical/statistics.hpp"
#include "nn/classical/template_scorer.hpp"

namespace rfprint {
namespace {

size_t get_member_count(const FrameCluster& cluster) { return cluster.members.size(); }

/// Groups a device's frames by space. Returns the non-empty groups in order of decreasing size.
std::vector<FrameCluster> split_by_space(const Gallery& gallery, const DeviceFrames& frames) {
  std::vector<FrameCluster> clusters;
  clusters.reserve(gallery.spaces.size());
  for (int space = 0; space < std::ssize(gallery.spaces); ++space)
    clusters.push_back(select_frames(frames, space));
  std::erase_if(clusters, [](const FrameCluster& cluster) { return cluster.members.empty(); });
  std::ranges::stable_sort(clusters, std::greater(), get_member_count);
  return clusters;
}

std::vector<FrameCluster> find_device_clusters(const Gallery& gallery, const DeviceFrames& frames,
                                               bool are_bursts) {
  std::vector<FrameCluster> clusters;
  for (const FrameCluster& space_cluster : split_by_space(gallery, frames))
    std::ranges::move(split_cluster(space_cluster, gallery, are_bursts),
                      std::back_inserter(clusters));
  std::ranges::stable_sort(clusters, std::greater(), get_member_count);
  return clusters;
}

/// Returns whether a cluster's variance is too large for one transmit chain.
bool is_diffuse(const Gallery& gallery, const FrameCluster& cluster) {
  if (gallery.layout != FingerprintLayout::kImpairments) return false;
  const FingerprintSpace& space = gallery.spaces[cluster.space];
  const FingerprintVector variances = measure_frame_variances(cluster);
  for (const PayloadTerm term : {PayloadTerm::kLeakage, PayloadTerm::kImage}) {
    const int i = get_value_index(term, 0);
    if (variances[i] + variances[i + 1] > 0.1F * space.population_variances[i]) return true;
  }
  return false;
}

}  // namespace

void fit_spaces(std::span<const SpacePriors> priors, std::span<DeviceFrames* const> devices,
                bool are_bursts, Gallery& gallery) {
  const auto device_count = static_cast<int>(devices.size());
  initialize_spaces(priors, gallery);
  std::vector<FrameCluster> clusters;
  for (const DeviceFrames* frames : devices)
    clusters.push_back(split_by_space(gallery, *frames)[0]);
  estimate_frame_variances(priors, clusters, gallery);
  estimate_session_covariances(priors, {}, gallery);
  parallel_for(device_count, [&](int device) {
    clusters[device] = find_device_clusters(gallery, *devices[device], are_bursts)[0];
    summarize_cluster(gallery, clusters[device]);
  });
  // The population variances and session covariances depend on each other, so they are estimated
  // alternately.
  for (int pass = 0; pass < 2; ++pass) {
    estimate_session_covariances(priors, clusters, gallery);
    std::vector<DeviceMean> means;
    for (const FrameCluster& cluster : clusters) {
      const SessionEstimate& session = cluster.sessions[0];
      means.push_back({cluster.space,
                       estimate_mean(gallery.spaces[cluster.space], cluster),
                       {session.cfo_hz, session.cfo_variance, session.cfo_variance}});
    }
    estimate_population(priors, means, gallery);
  }
}

std::vector<float> score_frames(Backend& backend, const Gallery& gallery,
                                std::span<const DeviceTemplate> templates,
                                const DeviceFrames& frames) {
  return TemplateScorer(backend, gallery, templates).get_best_ratios(frames.fingerprints);
}

DeviceFingerprints fit_device(Backend& backend, const Gallery& gallery, const DeviceFrames& frames,
                              bool are_bursts) {
  constexpr size_t kMinFrames = 5;
  std::vector<FrameCluster> clusters = find_device_clusters(gallery, frames, are_bursts);
  DeviceFingerprints fitted;
  const auto add_template = [&](FrameCluster& cluster, TemplateStatus status) {
    summarize_cluster(gallery, cluster);
    DeviceTemplate& new_template = fitted.templates.emplace_back(make_template(gallery, cluster));
    new_template.status = status;
    new_template.log_weight = std::log(static_cast<float>(new_template.frame_count) /
                                       static_cast<float>(fitted.templates[0].frame_count));
    fitted.clusters.push_back(cluster);
  };
  add_template(clusters[0], TemplateStatus::kAccepted);
  const std::vector<float> ratios = score_frames(backend, gallery, fitted.templates, frames);
  size_t contradicting_count = 0;
  for (FrameCluster& cluster : std::span(clusters).subspan(1)) {
    const float ratio = get_median(cluster.members, [&](int i) { return ratios[i]; });
    const bool is_other_space =
        ratio > 0 && cluster.space != clusters[0].space && cluster.members.size() >= kMinFrames;
    if (are_bursts || (is_other_space && !is_diffuse(gallery, cluster))) {
      add_template(cluster, TemplateStatus::kAccepted);
    } else if (ratio < kContradictionRatio) {
      contradicting_count += cluster.members.size();
      if (cluster.members.size() >= kMinFrames) add_template(cluster, TemplateStatus::kUnconfirmed);
    }
  }
  if (3 * contradicting_count > frames.fingerprints.size()) {
    for (DeviceTemplate& device_template : fitted.templates)
      device_template.status = TemplateStatus::kUnconfirmed;
  }
  return fitted;
}

bool are_indistinguishable(const Gallery& gallery, const DeviceTemplate& first,
                           const DeviceTemplate& second) {
  if (first.space != second.space) return false;
  // The log-likelihood ratio of "one radio" against "two radios", assuming independent values.
  const FingerprintSpace& space = gallery.spaces[first.space];
  float ratio = 0;
  for (int i = 0; i < kFingerprintSize; ++i) {
    if (!(space.any_radio_variances[i] > 0)) continue;
    const float same_radio_variance =
        first.posterior.get_variance(i) + second.posterior.get_variance(i);
    const float different_radio_variance =
        std::max(2 * space.population_variances[i], same_radio_variance);
    const float offset = first.posterior.mean[i] - second.posterior.mean[i];
    ratio += (std::log(different_radio_variance / same_radio_variance) +
              offset * offset * (1 / different_radio_variance - 1 / same_radio_variance)) /
             2;
  }
  return ratio > kKnownRatio;
}

}  // namespace rfprint
