#include "runtime/monitor/evidence_buffer.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace rfprint {
namespace {

/// Enough to enrol a device from.
constexpr size_t kSuspectFrameCount = 32;
constexpr size_t kGenuineFrameCount = 16;
/// The time between a device's genuine frames, once it has kGenuineFrameCount.
constexpr double kGenuineIntervalSeconds = 10;
constexpr size_t kSuspectBudgetBytes = size_t{32} << 20;

}  // namespace

size_t estimate_evidence_bytes(const Packet& packet) {
  return sizeof(EvidencePacket) + packet.frame.get_cut_size() * sizeof(Complex) +
         packet.frame.psdu.size();
}

std::shared_ptr<const EvidencePacket> EvidenceBuffer::copy_packet(const Observation& frame) {
  auto copy = std::make_shared<EvidencePacket>(EvidencePacket{frame.recording, frame.packet});
  if (copy->packet.frame.resident.backend != nullptr) resident_packets_.push_back(copy);
  return copy;
}

void EvidenceBuffer::fetch_added_samples() {
  std::vector<Frame*> frames;
  for (const std::shared_ptr<EvidencePacket>& stored : resident_packets_) {
    if (stored.use_count() > 1) frames.push_back(&stored->packet.frame);
  }
  if (!frames.empty()) fetch_samples(frames);
  resident_packets_.clear();
}

void EvidenceBuffer::trim_episode(const EpisodeKey& key, Episode& episode, size_t count) {
  while (episode.packets.size() > count) {
    const size_t byte_count = estimate_evidence_bytes(episode.packets.front()->packet);
    episode.byte_count -= byte_count;
    get_used_bytes(key.kind) -= byte_count;
    episode.packets.erase(episode.packets.begin());
  }
}

void EvidenceBuffer::mark_unsaved(const std::shared_ptr<Episode>& episode) {
  if (std::ranges::find(unsaved_, episode) == unsaved_.end()) unsaved_.push_back(episode);
}

void EvidenceBuffer::add_suspect(const EpisodeKey& key, const Observation& frame,
                                 bool is_reported) {
  if (!is_enabled_) return;
  if (is_reported && (!episodes_.contains(key) || episodes_.at(key)->alert_id.empty())) return;
  std::shared_ptr<Episode>& episode = episodes_[key];
  if (!episode) episode = std::make_shared<Episode>();
  if (!episode->alert_id.empty()) {
    if (episode->packets.size() == kSuspectFrameCount) return;
    mark_unsaved(episode);
  }
  trim_episode(key, *episode, kSuspectFrameCount - 1);
  episode->packets.push_back(copy_packet(frame));
  episode->update_index = ++update_count_;
  const size_t byte_count = estimate_evidence_bytes(frame.packet);
  episode->byte_count += byte_count;
  size_t& used_bytes = get_used_bytes(key.kind);
  used_bytes += byte_count;
  while (used_bytes > kSuspectBudgetBytes) {
    const auto oldest = std::ranges::min_element(episodes_, {}, [&](const auto& entry) {
      return &get_used_bytes(entry.first.kind) == &used_bytes ? entry.second->update_index
                                                              : std::numeric_limits<int64_t>::max();
    });
    end_episode(EpisodeKey(oldest->first));
  }
}

void EvidenceBuffer::add_genuine(const std::string& device, const Observation& frame) {
  if (!is_enabled_) return;
  auto& [packets, last_seconds] = genuine_frames_[device][static_cast<size_t>(frame.family)];
  if (packets.size() < kGenuineFrameCount) {
    for (const auto& [key, episode] : episodes_) {
      if (!episode->alert_id.empty() && episode->genuine_device == device) mark_unsaved(episode);
    }
  } else if (frame.seconds - last_seconds >= kGenuineIntervalSeconds) {
    packets.erase(packets.begin());
  } else {
    return;
  }
  packets.push_back(copy_packet(frame));
  last_seconds = frame.seconds;
}

void EvidenceBuffer::attach_alert(const EpisodeKey& key, const Alert& alert, Family family) {
  const auto entry = episodes_.find(key);
  if (entry == episodes_.end()) return;
  // An earlier alert of the episode keeps the original, which may be unsaved.
  const std::shared_ptr<Episode>& episode = entry->second =
      std::make_shared<Episode>(*entry->second);
  trim_episode(key, *episode, std::max(alert.frame_count, 1));
  episode->alert_id = alert.id;
  episode->genuine_device = alert.nearest_device.empty() ? alert.device : alert.nearest_device;
  episode->family = family;
  episode->saved_suspect_count = episode->saved_genuine_count = 0;
  mark_unsaved(episode);
}

void EvidenceBuffer::merge_episode(const EpisodeKey& from, const EpisodeKey& to) {
  if (episodes_.contains(to)) return end_episode(from);
  if (auto node = episodes_.extract(from)) {
    node.key() = to;
    episodes_.insert(std::move(node));
  }
}

void EvidenceBuffer::end_episode(const EpisodeKey& key) {
  const auto entry = episodes_.find(key);
  if (entry == episodes_.end()) return;
  get_used_bytes(key.kind) -= entry->second->byte_count;
  episodes_.erase(entry);
}

std::vector<EvidenceSet> EvidenceBuffer::collect_unsaved() {
  std::vector<EvidenceSet> sets;
  for (const std::shared_ptr<Episode>& episode : std::exchange(unsaved_, {})) {
    EvidenceSet& set = sets.emplace_back(EvidenceSet{episode->alert_id});
    if (episode->packets.size() > episode->saved_suspect_count) {
      set.suspect_packets = episode->packets;
      episode->saved_suspect_count = episode->packets.size();
    }
    const auto genuine = genuine_frames_.find(episode->genuine_device);
    if (genuine == genuine_frames_.end()) continue;
    // Frames of another PHY are better than none.
    const EvidencePackets* packets = &genuine->second[static_cast<size_t>(episode->family)].packets;
    for (const GenuineFrames& other : genuine->second) {
      if (packets->empty()) packets = &other.packets;
    }
    if (packets->size() > episode->saved_genuine_count) {
      set.genuine_packets = *packets;
      episode->saved_genuine_count = packets->size();
    }
  }
  return sets;
}

}  // namespace rfprint
