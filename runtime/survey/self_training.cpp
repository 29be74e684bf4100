#include "runtime/survey/self_training.hpp"

#include <algorithm>
#include <limits>

#include "kernels/base/cancellation.hpp"
#include "nn/classical/radio_clusterer.hpp"
#include "rfprint/corpus.hpp"
#include "rfprint/training.hpp"
#include "runtime/recipes/recipe.hpp"

namespace rfprint {
namespace {

/// One label, or kNoCluster, for each sampled packet.
using ClusterLabels = std::vector<int>;

/// A cluster needs this many packets of a family to be trained on, or to be a radio without an
/// address.
constexpr int kMinClusterSize = 5;

/// Returns the address under which a packet is clustered. Two single bursts are too noisy to match
/// each other, so bursts take a group address, which no transmitter has, from their nearest device.
std::optional<MacAddress> get_cluster_address(const Frame& frame, const Naming& naming) {
  if (frame.phy != Phy::kBurst) return frame.mac;
  return MacAddress{
      1, 0, 0, 0, static_cast<uint8_t>(naming.device >> 8), static_cast<uint8_t>(naming.device)};
}

class SelfTrainer {
 public:
  SelfTrainer(Backend& backend, const FrameSample& sample)
      : backend_(&backend), sample_(&sample), packets_(sample.get_packets()) {}

  /// Returns a label for each address, and kNoCluster for packets without one.
  ClusterLabels label_by_address() const {
    std::map<MacAddress, int> address_labels;
    ClusterLabels labels;
    labels.reserve(packets_.size());
    for (const SampledPacket* sampled : packets_) {
      const std::optional<MacAddress>& address = sampled->packet.frame.mac;
      labels.push_back(
          address ? address_labels.try_emplace(*address, address_labels.size()).first->second
                  : kNoCluster);
    }
    return labels;
  }

  /// Returns a model whose device names are the labels, or nullopt if no cluster is large enough.
  std::optional<Model> train_model(ClusterLabels labels) const {
    remove_small_clusters(labels);
    Corpus corpus;
    make_packet_list(labels).feed(corpus);
    if (corpus.get_datasets().empty()) return std::nullopt;
    TrainingSettings settings = TrainingSettings::of("robust");
    settings.validation_share = 0;
    TrainingObserver silent_observer;
    return train(*backend_, corpus, settings, silent_observer);
  }

  /// Returns provisional labels: the address or, in a family without frequent addresses, a narrow
  /// range of carrier frequency offset. A radio may have several labels.
  ClusterLabels make_initial_labels() const {
    constexpr float kCfoRangeHz = 1000;
    ClusterLabels labels = label_by_address();
    remove_small_clusters(labels);
    std::set<Family> labelled_families;
    for (size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] != kNoCluster) labelled_families.insert(get_packet_family(i));
    }
    // The fit of the CFO does not depend on the labels, so a model of one device provides it.
    ClusterLabels one_device(labels.size());
    for (size_t i = 0; i < labels.size(); ++i)
      one_device[i] = labelled_families.contains(get_packet_family(i)) ? kNoCluster : 0;
    const std::optional<Model> model = train_model(one_device);
    if (!model) return labels;
    std::multimap<float, size_t> indices_by_cfo;
    for_each_naming(*model, [&](size_t i, const Naming& naming) {
      if (naming.reason == InconclusiveReason::kNone)
        indices_by_cfo.emplace(naming.fingerprint->cfo_hz, i);
    });
    int label = static_cast<int>(labels.size());
    float range_end_hz = std::numeric_limits<float>::lowest();
    for (const auto& [cfo_hz, i] : indices_by_cfo) {
      if (cfo_hz > range_end_hz) {
        range_end_hz = cfo_hz + kCfoRangeHz;
        ++label;
      }
      labels[i] = label;
    }
    return labels;
  }

  std::vector<PacketAssignment> cluster_fingerprints(const Model& model) const {
    std::vector<const Gallery*> galleries(kFamilies.size());
    for (const SubModel& part : model.parts)
      galleries[static_cast<size_t>(part.family)] = get_recipe(part).find_gallery(part);
    RadioClusterer clusterer(galleries, {packets_.size() + 1, Surveyor::kMaxAddressCount});
    std::map<RadioId, RadioId> absorbers;
    const auto record_merge = [&](const RadioAssignment& assignment) {
      if (assignment.absorbed) absorbers[*assignment.absorbed] = assignment.radio;
      return static_cast<int>(assignment.radio);
    };
    std::vector<PacketAssignment> assignments(packets_.size());
    std::vector<std::optional<MacAddress>> addresses(packets_.size());
    for_each_naming(model, [&](size_t i, const Naming& naming) {
      const Frame& frame = packets_[i]->packet.frame;
      const Fingerprint* fingerprint =
          naming.reason == InconclusiveReason::kNone ? naming.fingerprint.get() : nullptr;
      if (fingerprint != nullptr) assignments[i].chain_count = fingerprint->chain_count;
      if (!frame.mac && (fingerprint == nullptr || fingerprint->is_wide != 0)) return;
      addresses[i] = get_cluster_address(frame, naming);
      assignments[i].cluster =
          record_merge(clusterer.add_frame(addresses[i], static_cast<int>(get_packet_family(i)),
                                           fingerprint, packets_[i]->traffic.first_time.seconds));
    });
    const std::map<RadioId, Radio>& radios = clusterer.get_radios();
    for (RadioId id = 0; radios.upper_bound(id) != radios.end();) {
      id = radios.upper_bound(id)->first;
      record_merge(clusterer.merge_radio(id));
    }

    std::map<MacAddress, int> owners;
    for (const auto& [id, radio] : radios) {
      for (const RadioAddress& entry : radio.addresses)
        owners[entry.address] = static_cast<int>(id);
    }
    for (size_t i = 0; i < packets_.size(); ++i) {
      int& cluster = assignments[i].cluster;
      if (addresses[i]) {
        cluster = owners.at(*addresses[i]);
      } else if (cluster != kNoCluster) {
        while (absorbers.contains(cluster)) cluster = static_cast<int>(absorbers[cluster]);
        const Radio& radio = radios.at(cluster);
        if (radio.addresses.empty() && radio.frame_count < kMinClusterSize) cluster = kNoCluster;
      }
    }
    return assignments;
  }

  /// Sets `is_verified` for the later half of each cluster's packets of each family.
  void verify_clusters(std::vector<PacketAssignment>& assignments) const {
    ClusterLabels training_labels = get_labels(assignments);
    ClusterLabels test_labels(packets_.size(), kNoCluster);
    for (const auto& [key, indices] : group_by_cluster(training_labels)) {
      const size_t training_count = (indices.size() + 1) / 2;
      if (training_count < kMinClusterSize) continue;
      for (const size_t i : std::span(indices).subspan(training_count))
        std::swap(training_labels[i], test_labels[i]);
    }
    const std::optional<Model> model = train_model(training_labels);
    if (!model) return;
    const std::vector<std::string> devices = model->devices();
    const std::vector<PacketVerdict> verdicts =
        identify_packets(*backend_, *model, make_packet_list(test_labels));
    auto verdict = verdicts.begin();
    for (size_t i = 0; i < packets_.size(); ++i) {
      if (test_labels[i] == kNoCluster) continue;
      const VerificationResult& result = verdict++->verification;
      const std::string name = std::to_string(test_labels[i]);
      if (std::ranges::binary_search(devices, name))
        assignments[i].is_verified =
            result.verdict == Verdict::kKnown && devices[result.device] == name;
    }
  }

  static ClusterLabels get_labels(std::span<const PacketAssignment> assignments) {
    ClusterLabels labels(assignments.size());
    std::ranges::transform(assignments, labels.begin(), &PacketAssignment::cluster);
    return labels;
  }

 private:
  Family get_packet_family(size_t index) const {
    return get_family(packets_[index]->packet.frame.phy);
  }

  /// Returns the indices of each cluster's packets of each family.
  std::map<std::pair<int, Family>, std::vector<size_t>> group_by_cluster(
      const ClusterLabels& labels) const {
    std::map<std::pair<int, Family>, std::vector<size_t>> groups;
    for (size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] != kNoCluster) groups[{labels[i], get_packet_family(i)}].push_back(i);
    }
    return groups;
  }

  /// Keeps only the largest clusters, which bounds the number of templates that are scored.
  void remove_small_clusters(ClusterLabels& labels) const {
    constexpr size_t kMaxTrainedClusterCount = 512;
    std::vector<std::vector<size_t>> groups;
    for (auto& [key, indices] : group_by_cluster(labels)) groups.push_back(std::move(indices));
    std::ranges::stable_sort(groups, std::greater(), std::ranges::size);
    for (size_t rank = 0; rank < groups.size(); ++rank) {
      if (rank < kMaxTrainedClusterCount && groups[rank].size() >= kMinClusterSize) continue;
      for (const size_t i : groups[rank]) labels[i] = kNoCluster;
    }
  }

  /// Returns the packets that have a label, with that label as their device.
  PacketList make_packet_list(const ClusterLabels& labels) const {
    PacketList list;
    std::optional<size_t> recording_index;
    for (size_t i = 0; i < packets_.size(); ++i) {
      if (labels[i] == kNoCluster) continue;
      if (recording_index != packets_[i]->recording_index)
        list.begin(
            sample_->get_recordings()[recording_index.emplace(packets_[i]->recording_index)]);
      list.take({&packets_[i]->packet, 1});
      list.packets.back().device = std::to_string(labels[i]);
    }
    return list;
  }

  /// Calls visit(index, naming) for each packet, in order.
  template <class Visitor>
  void for_each_naming(const Model& model, Visitor visit) const {
    constexpr size_t kChunkSize = 512;
    Identifier identifier(*backend_, model);
    for (size_t first = 0; first < packets_.size();) {
      throw_if_stop_requested();
      const size_t recording_index = packets_[first]->recording_index;
      std::vector<Packet> chunk;
      for (size_t i = first; i < std::min(packets_.size(), first + kChunkSize) &&
                             packets_[i]->recording_index == recording_index;
           ++i)
        chunk.push_back(packets_[i]->packet);
      identifier.begin(sample_->get_recordings()[recording_index]);
      for (const Naming& naming : identifier.identify(chunk)) visit(first++, naming);
    }
  }

  Backend* backend_;
  const FrameSample* sample_;
  std::vector<const SampledPacket*> packets_;
};

}  // namespace

std::vector<PacketAssignment> cluster_packets(Backend& backend, const FrameSample& sample) {
  // Addresses are nearly correct labels from the start, but the clusters of bursts improve slowly.
  const bool has_bursts = std::ranges::any_of(
      sample.get_packets(),
      [](const SampledPacket* sampled) { return sampled->packet.frame.phy == Phy::kBurst; });
  const int round_count = has_bursts ? 8 : 2;
  const SelfTrainer trainer(backend, sample);
  std::vector<PacketAssignment> assignments;
  for (const int label : trainer.label_by_address()) assignments.push_back({label});
  for (int round = 0; round < round_count; ++round) {
    const std::optional<Model> model = trainer.train_model(
        round == 0 ? trainer.make_initial_labels() : SelfTrainer::get_labels(assignments));
    if (model) assignments = trainer.cluster_fingerprints(*model);
  }
  trainer.verify_clusters(assignments);
  return assignments;
}

}  // namespace rfprint
