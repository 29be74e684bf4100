#include "nn/classical/frame_cluster.hpp"

#include <Eigen/Cholesky>
#include <map>
#include <utility>

#include "kernels/ops/fingerprint/scoring.hpp"
#include "nn/classical/chain_leakage.hpp"
#include "nn/classical/chain_values.hpp"
#include "nn/classical/clusters.hpp"
#include "nn/classical/statistics.hpp"

namespace rfprint {
namespace {

using Block = Eigen::Matrix<double, kBlockSize, kBlockSize>;
using BlockVector = Eigen::Matrix<double, kBlockSize, 1>;
using StoredBlock = Eigen::Matrix<float, kBlockSize, kBlockSize>;
using StoredVector = Eigen::Matrix<float, kBlockSize, 1>;

constexpr int kMinFrames = 3;
/// A ridge that keeps a block invertible if some of its values are unused.
constexpr double kMinVariance = 1e-12;
/// The prior scales of a crystal's drift at 2.4 GHz: 0.02 ppm over minutes, and 0.6 over days.
constexpr float kShortTermCfoHz = 50;
constexpr float kLongTermCfoHz = 1500;
/// Pre-segmented array rows have one carrier frequency. WiSig's cards drift by about this much
/// between days.
constexpr float kRowLongTermCfoHz = 400;

template <class Vector>
BlockVector load_vector(const Vector& values, int first) {
  return Eigen::Map<const StoredVector>(&values[first]).cast<double>();
}

template <class Covariance>
Block load_block(const Covariance& covariance, int first) {
  return Eigen::Map<const StoredBlock>(&covariance[first][0]).cast<double>();
}

void store_block(const BlockVector& mean, const Block& covariance, int first,
                 Gaussian& destination) {
  Eigen::Map<StoredVector>(&destination.mean[first]) = mean.cast<float>();
  Eigen::Map<StoredBlock>(destination.covariance[first].data()) = covariance.cast<float>();
}

Block invert_block(Block matrix) {
  matrix.diagonal() = matrix.diagonal() * (1 + 1e-6) + BlockVector::Constant(kMinVariance);
  return matrix.llt().solve(Block::Identity());
}

/// Returns the noise variance of value `index`. A frame wider than 20 MHz measures only the first
/// block, the turn-on transient.
float get_noise_variance(const Fingerprint& frame, int index) {
  return frame.covariance[index][index % kBlockSize] +
         (frame.is_wide != 0 && index >= kBlockSize ? 1.0F : 0.0F);
}

using FramePointers = std::vector<const Fingerprint*>;

std::map<int, FramePointers> group_by_session(const FrameCluster& cluster) {
  std::map<int, FramePointers> sessions;
  for (const int i : cluster.members)
    sessions[cluster.frames->sessions[i]].push_back(&cluster.frames->fingerprints[i]);
  return sessions;
}

FingerprintVector get_medians(const FramePointers& frames) {
  FingerprintVector medians{};
  for (int i = 0; i < kFingerprintSize; ++i)
    medians[i] = get_median(frames, [&](const Fingerprint* frame) { return frame->values[i]; });
  return medians;
}

/// Returns Bessel's correction for squared errors around the median of `count` samples.
float get_sample_correction(size_t count) {
  return static_cast<float>(count) / (static_cast<float>(count) - 1);
}

/// Returns the precision-weighted mean of each block, with outliers down-weighted as under a
/// Student t density.
Gaussian average_frames(const FingerprintSpace& space, const FramePointers& frames,
                        const FingerprintVector& frame_variances, bool has_turn_on) {
  const FingerprintVector medians = get_medians(frames);
  Gaussian estimate;
  for (int first = 0; first < kFingerprintSize; first += kBlockSize) {
    const BlockVector any_radio = load_vector(space.any_radio_variances, first);
    const auto value_count = static_cast<double>((any_radio.array() > 0).count());
    if (value_count == 0) continue;
    std::vector<Block> precisions;
    for (const Fingerprint* frame : frames) {
      Block covariance = load_block(frame->covariance, first);
      for (int i = 0; i < kBlockSize; ++i)
        covariance(i, i) = get_noise_variance(*frame, first + i) + frame_variances[first + i];
      precisions.push_back(invert_block(covariance));
    }
    BlockVector mean = load_vector(medians, first);
    Block covariance;
    for (int pass = 0; pass < 3; ++pass) {
      Block precision = Block::Zero();
      BlockVector information = BlockVector::Zero();
      for (size_t i = 0; i < frames.size(); ++i) {
        const BlockVector error = load_vector(frames[i]->values, first) - mean;
        const BlockVector weighted_error = precisions[i] * error;
        const double weight = std::min(1.0, (value_count + 6) / (error.dot(weighted_error) + 1e-9));
        precision += weight * weight * precisions[i];
        information += weight * weight * weighted_error;
      }
      covariance = invert_block(precision);
      mean += covariance * information;
    }
    // In an unobserved direction, a frame's covariance is the fit's weak prior, which does not
    // decrease with more frames.
    const Block frame_covariance = covariance * static_cast<double>(frames.size());
    const BlockVector prior_precision = (4 * any_radio.array() + kMinVariance).inverse();
    // Part of the turn-on transient's error is model error for this propagation channel, which is
    // equal in all frames.
    constexpr double kPersistentFraction = 0.15;
    if (first == 0 && has_turn_on) covariance += kPersistentFraction * frame_covariance;
    store_block(mean,
                covariance + frame_covariance * prior_precision.asDiagonal() * frame_covariance,
                first, estimate);
  }
  return estimate;
}

/// Errors in separating the transmit chains mix their impairments, in proportion to the differences
/// between the chains. Returns the variance of that crosstalk in excess of a typical device's,
/// summed over enrolment and test.
FingerprintVector get_excess_crosstalk(const FingerprintSpace& space, const FrameCluster& cluster,
                                       const FingerprintVector& mean) {
  FingerprintVector variances{};
  for (int i = 0; cluster.space == kMultiChainSpace && i < kFingerprintSize; ++i) {
    // A separation error also appears as a slope of the I/Q image.
    const int source = i / kBlockSize == 1 ? i & ~2 : i;
    float difference = 0;
    for (int chain = 0; chain < kMaxChains; ++chain) {
      const int other = get_index_in_chain(source, chain);
      difference +=
          norm({mean[source] - mean[other], mean[source ^ 1] - mean[other ^ 1]}) / (kMaxChains - 1);
    }
    const float typical =
        2 * (space.population_variances[source] + space.population_variances[source ^ 1]);
    const float excess = std::clamp(difference / (typical + 1e-20F) - 0.5F, 0.0F, 4.0F);
    // The errors of enrolment and of a test add, and have heavy tails.
    constexpr float kErrorScale = 3;
    variances[i] = kErrorScale * cluster.sessions[0].crosstalk_variances[i] * excess;
  }
  return variances;
}

CfoDistribution estimate_cfo(const FrameCluster& cluster, FingerprintLayout layout) {
  if (!(cluster.sessions[0].cfo_variance > 0)) return {};
  // A session with few frames may be from another radio. So each is weighted by its frame count, up
  // to kMaxFrames, and by its distance from the median relative to a crystal's drift.
  constexpr int kMaxFrames = 8;
  std::vector<float> cfos;
  for (const SessionEstimate& session : cluster.sessions)
    cfos.insert(cfos.end(), std::min(session.frame_count, kMaxFrames), session.cfo_hz);
  const float median = get_median(std::move(cfos));
  float total = 0;
  float shift = 0;
  float square_sum = 0;
  float noise = 0;
  for (const SessionEstimate& session : cluster.sessions) {
    const float error = session.cfo_hz - median;
    const float weight = static_cast<float>(std::min(session.frame_count, kMaxFrames)) /
                         std::pow(1 + std::pow(error / kLongTermCfoHz, 2.0F), 2.0F);
    total += weight;
    shift += weight * error;
    square_sum += weight * error * error;
    noise += weight * session.cfo_variance;
  }
  shift /= total;
  const auto count = static_cast<float>(cluster.sessions.size());
  const float between_session_variance =
      std::max(square_sum / total - shift * shift, 0.0F) * count / std::max(count - 1, 1.0F);
  const float variance =
      noise / (total * count) + between_session_variance + cluster.cfo_frame_variance;
  const float mean = median + shift;
  // The CFO is proportional to the carrier, which changes by 2% within a band.
  const float drift = layout == FingerprintLayout::kImpairments
                          ? std::hypot(kLongTermCfoHz, 0.02F * mean)
                          : kRowLongTermCfoHz;
  return {mean, variance + kShortTermCfoHz * kShortTermCfoHz, variance + drift * drift};
}

}  // namespace

FrameCluster select_frames(const DeviceFrames& frames, int space) {
  const auto narrow_count = std::ranges::count(frames.fingerprints, 0, &Fingerprint::is_wide);
  FrameCluster cluster{&frames, space, {}};
  for (int i = 0; i < std::ssize(frames.fingerprints); ++i) {
    const Fingerprint& frame = frames.fingerprints[i];
    if (frame.space == space && (frame.is_wide == 0 || narrow_count < kMinFrames))
      cluster.members.push_back(i);
  }
  return cluster;
}

FingerprintVector measure_frame_variances(const FrameCluster& cluster) {
  std::array<ExcessVariance, kFingerprintSize> excesses;
  for (const auto& [session, frames] : group_by_session(cluster)) {
    if (frames.size() < 2) continue;
    const FingerprintVector medians = get_medians(frames);
    for (const Fingerprint* frame : frames) {
      for (int i = 0; i < kFingerprintSize; ++i) {
        const float error = frame->values[i] - medians[i];
        excesses[i].add(error * error * get_sample_correction(frames.size()),
                        get_noise_variance(*frame, i));
      }
    }
  }
  FingerprintVector variances{};
  std::ranges::transform(excesses, variances.begin(), &ExcessVariance::get_estimate);
  return variances;
}

std::vector<FrameCluster> split_cluster(const FrameCluster& cluster, const Gallery& gallery,
                                        bool are_bursts) {
  const FingerprintSpace& space = gallery.spaces[cluster.space];
  const std::vector<Fingerprint>& frames = cluster.frames->fingerprints;
  // Compression depends on the data rate, so it is excluded from clustering.
  const int value_count = gallery.layout == FingerprintLayout::kImpairments
                              ? get_value_index(PayloadTerm::kCubic, 0)
                              : kFingerprintSize;
  std::vector<FingerprintVector> points(frames.size());
  for (int k = 0; k < value_count; ++k) {
    if (!(space.any_radio_variances[k] > 0)) continue;
    const float noise = get_median(cluster.members, [&](int i) {
      return get_noise_variance(frames[i], k) + frames[i].bias_variances[k];
    });
    const float scale = 1 / std::sqrt(noise + space.frame_variances[k] +
                                      space.session_covariance[k][k % kBlockSize]);
    for (const int i : cluster.members) points[i][k] = frames[i].values[k] * scale;
  }
  std::vector<FrameCluster> parts;
  for (Cluster& part :
       find_clusters(points, cluster.members, get_separation_thresholds(are_bursts)))
    parts.push_back({cluster.frames, cluster.space, std::move(part.members)});
  return parts;
}

void summarize_cluster(const Gallery& gallery, FrameCluster& cluster) {
  constexpr float kPriorFrames = 30;
  const FingerprintSpace& space = gallery.spaces[cluster.space];
  const FingerprintVector cluster_variances = measure_frame_variances(cluster);
  const auto count = static_cast<float>(cluster.members.size());
  for (int i = 0; i < kFingerprintSize; ++i) {
    // The frame variance of the compression is proportional to each device's compression, so it is
    // not shrunk toward the space's.
    const bool is_compression = gallery.layout == FingerprintLayout::kImpairments &&
                                i >= get_value_index(PayloadTerm::kCubic, 0);
    const float typical = is_compression ? cluster_variances[i] : space.frame_variances[i];
    cluster.frame_variances[i] =
        std::max((count * cluster_variances[i] + kPriorFrames * typical) / (count + kPriorFrames),
                 typical * 0.5F);
  }
  ExcessVariance cfo_excess;
  cluster.sessions.clear();
  for (const auto& [session, frames] : group_by_session(cluster)) {
    SessionEstimate& estimate = cluster.sessions.emplace_back(SessionEstimate{
        session,
        static_cast<int>(frames.size()),
        average_frames(space, frames, cluster.frame_variances,
                       gallery.layout == FingerprintLayout::kImpairments),
        {},
        get_median(frames, [](const Fingerprint* frame) { return frame->cfo_hz; }),
        get_median(frames, [](const Fingerprint* frame) { return frame->cfo_variance; }) /
            static_cast<float>(frames.size())});
    if (cluster.space == kMultiChainSpace)
      mask_leakage_differences(space, estimate.estimate.covariance[0].data());
    for (int i = 0; i < kFingerprintSize; ++i)
      estimate.crosstalk_variances[i] =
          get_median(frames, [&](const Fingerprint* frame) { return frame->bias_variances[i]; });
    if (frames.size() < 2) continue;
    for (const Fingerprint* frame : frames) {
      const float error = frame->cfo_hz - estimate.cfo_hz;
      cfo_excess.add(error * error * get_sample_correction(frames.size()), frame->cfo_variance);
    }
  }
  cluster.cfo_frame_variance = cfo_excess.get_estimate();
}

Gaussian update_posterior(const FingerprintSpace& space, const Gaussian& prior,
                          const FrameCluster& cluster) {
  // Sessions on one day are correlated, so the effective session count is limited to this.
  constexpr float kMaxSessions = 3;
  const double weight = std::min(1.0, kMaxSessions / static_cast<double>(cluster.sessions.size()));
  Gaussian posterior;
  for (int first = 0; first < kFingerprintSize; first += kBlockSize) {
    const BlockVector prior_mean = load_vector(prior.mean, first);
    Block precision = invert_block(load_block(prior.covariance, first));
    BlockVector information = BlockVector::Zero();
    for (const SessionEstimate& session : cluster.sessions) {
      Block covariance = load_block(session.estimate.covariance, first) +
                         load_block(space.session_covariance, first) / weight;
      covariance.diagonal() += load_vector(session.crosstalk_variances, first);
      const Block session_precision = invert_block(covariance);
      precision += session_precision;
      information += session_precision * (load_vector(session.estimate.mean, first) - prior_mean);
    }
    const Block covariance = invert_block(precision);
    store_block(prior_mean + covariance * information, covariance, first, posterior);
  }
  return posterior;
}

Gaussian estimate_mean(const FingerprintSpace& space, const FrameCluster& cluster) {
  Gaussian prior;
  for (int i = 0; i < kFingerprintSize; ++i)
    prior.get_variance(i) = 1e4F * space.any_radio_variances[i];
  return update_posterior(space, prior, cluster);
}

DeviceTemplate make_template(const Gallery& gallery, const FrameCluster& cluster) {
  const FingerprintSpace& space = gallery.spaces[cluster.space];
  // The prior is the population, widened where the frames lie far outside it.
  const Gaussian estimate = estimate_mean(space, cluster);
  Gaussian prior{space.population_means};
  for (int i = 0; i < kFingerprintSize; ++i) {
    const float offset = estimate.mean[i] - prior.mean[i];
    const float variance = space.population_variances[i];
    prior.get_variance(i) =
        variance + std::max(offset * offset - 4 * (variance + estimate.get_variance(i)), 0.0F);
  }
  DeviceTemplate device_template{.space = cluster.space,
                                 .frame_count = static_cast<int>(cluster.members.size()),
                                 .posterior = update_posterior(space, prior, cluster),
                                 .cfo = estimate_cfo(cluster, gallery.layout)};
  std::ranges::transform(cluster.frame_variances,
                         get_excess_crosstalk(space, cluster, device_template.posterior.mean),
                         device_template.frame_variances.begin(), std::plus());
  return device_template;
}

void merge_cluster(const Gallery& gallery, const FrameCluster& cluster,
                   DeviceTemplate& device_template) {
  device_template.posterior =
      update_posterior(gallery.spaces[cluster.space], device_template.posterior, cluster);
  device_template.frame_count += static_cast<int>(cluster.members.size());
  const float new_fraction =
      static_cast<float>(cluster.members.size()) / static_cast<float>(device_template.frame_count);
  for (int i = 0; i < kFingerprintSize; ++i)
    device_template.frame_variances[i] +=
        new_fraction * (cluster.frame_variances[i] - device_template.frame_variances[i]);
  // The new CFO replaces the mean, and the variance grows to cover the previous one.
  const CfoDistribution previous_cfo =
      std::exchange(device_template.cfo, estimate_cfo(cluster, gallery.layout));
  const float change = device_template.cfo.mean_hz - previous_cfo.mean_hz;
  if (previous_cfo.long_term_variance > 0 && device_template.cfo.long_term_variance > 0)
    device_template.cfo.long_term_variance += change * change;
}

}  // namespace rfprint
