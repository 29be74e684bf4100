// The recent suspect and genuine frames, kept in bounded memory until an alert needs them.
#pragma once

#include <compare>
#include <map>

#include "runtime/monitor/site_model.hpp"

namespace rfprint {

struct EvidencePacket {
  std::shared_ptr<const Recording> recording;
  Packet packet;
};
using EvidencePackets = std::vector<std::shared_ptr<const EvidencePacket>>;

/// The frames to store for an alert. An empty list leaves the stored frames as they are.
struct EvidenceSet {
  std::string alert_id;
  EvidencePackets suspect_packets{};
  EvidencePackets genuine_packets{};
};

/// Identifies an episode: by its radio for AlertKind::kUnknownTransmitter, else by its address.
struct EpisodeKey {
  AlertKind kind;
  int64_t radio = 0;
  MacAddress address{};
  Family family = Family::kOfdm;  ///< Set only for AlertKind::kUnverifiedAddress.

  friend auto operator<=>(const EpisodeKey&, const EpisodeKey&) = default;
};

class EvidenceBuffer {
 public:
  /// If `is_enabled` is false, it keeps no frames.
  explicit EvidenceBuffer(bool is_enabled) : is_enabled_(is_enabled) {}

  /// Keeps a suspect frame. Before the episode's alert it may displace the oldest one. If
  /// `is_reported`, it is kept only to complete the evidence of that alert.
  void add_suspect(const EpisodeKey& key, const Observation& frame, bool is_reported);
  /// Keeps a verified frame of `device`, unless that device has enough recent ones.
  void add_genuine(const std::string& device, const Observation& frame);
  /// Copies the samples of the frames that were added to host memory. It must be called before the
  /// PacketSink::take() that received them returns.
  void fetch_added_samples();

  /// Assigns the episode's last `alert.frame_count` frames, and its later ones, to `alert`.
  void attach_alert(const EpisodeKey& key, const Alert& alert, Family family);
  /// Moves the frames of episode `from` to episode `to`, unless that has its own.
  void merge_episode(const EpisodeKey& from, const EpisodeKey& to);
  void end_episode(const EpisodeKey& key);

  /// Returns whether an alert has frames that collect_unsaved() has not returned.
  bool has_unsaved() const { return !unsaved_.empty(); }
  /// Returns the evidence of each alert that has gained frames since the previous call.
  std::vector<EvidenceSet> collect_unsaved();

 private:
  struct Episode {
    EvidencePackets packets;
    size_t byte_count = 0;
    int64_t update_index = 0;  ///< Orders the episodes by their last frame.
    std::string alert_id;      ///< Empty before the alert.
    std::string genuine_device;
    Family family = Family::kOfdm;
    size_t saved_suspect_count = 0;
    size_t saved_genuine_count = 0;
  };
  struct GenuineFrames {
    EvidencePackets packets;
    double last_seconds = 0;
  };

  std::shared_ptr<const EvidencePacket> copy_packet(const Observation& frame);
  /// Discards all but the last `count` frames of `episode`.
  void trim_episode(const EpisodeKey& key, Episode& episode, size_t count);
  void mark_unsaved(const std::shared_ptr<Episode>& episode);
  /// Unknown transmitters have their own memory budget, so that they displace no other evidence.
  size_t& get_used_bytes(AlertKind kind) {
    return used_bytes_[kind == AlertKind::kUnknownTransmitter ? 1 : 0];
  }

  bool is_enabled_;
  std::map<EpisodeKey, std::shared_ptr<Episode>> episodes_;
  std::map<std::string, std::array<GenuineFrames, kFamilies.size()>> genuine_frames_;
  std::vector<std::shared_ptr<Episode>> unsaved_;
  std::vector<std::shared_ptr<EvidencePacket>> resident_packets_;
  std::array<size_t, 2> used_bytes_{};
  int64_t update_count_ = 0;
};

/// Returns an upper bound of the bytes that `packet` takes in memory, or in the evidence files.
size_t estimate_evidence_bytes(const Packet& packet);

}  // namespace rfprint
