// Clustering without a model. A `robust` model is trained on provisional labels, its fingerprints
// are clustered, and the clusters become the next labels.
#pragma once

#include "rfprint/inference.hpp"
#include "runtime/survey/frame_sample.hpp"

namespace rfprint {

/// The label of a packet that is in no cluster.
inline constexpr int kNoCluster = -1;

struct PacketAssignment {
  int cluster = kNoCluster;
  int chain_count = 0;  ///< 0 if the packet has no usable fingerprint.
  /// Whether a model of the other half of the packets verifies it as from its cluster. It is
  /// nullopt for the packets of that half, and if the model has no template of the cluster.
  std::optional<bool> is_verified{};
};

/// Returns an assignment for each element of `sample.get_packets()`. All packets with one address
/// are in the same cluster.
std::vector<PacketAssignment> cluster_packets(Backend& backend, const FrameSample& sample);

}  // namespace rfprint
