// Incremental clustering of frames into physical radios, in bounded memory and without labels.
//
// Frames with one address belong to one radio. The frame of a new address joins the radio that its
// fingerprint matches, or starts a new one. As a radio's mean fingerprint becomes more precise, it
// is compared with the others again, and merged into one that it matches.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "nn/classical/frame_average.hpp"

namespace rfprint {

/// A radio's mean fingerprint in one space of one gallery. It is trivially copyable.
struct RadioSignature {
  int gallery_index = 0;
  /// Frames that agreed with `average` minus those that did not. At 0, `average` starts again, so
  /// that it follows the majority of the frames.
  int support = 0;
  double seconds = 0;  ///< The time of the last frame in `average`.
  FrameAverage average{};
};

struct RadioAddress {
  MacAddress address;
  /// The frames with this address whose fingerprint matched the radio, up to the number from which
  /// the address alone decides.
  int vote_count;
};

struct Radio {
  int64_t frame_count = 0;
  double last_seconds = 0;
  bool is_pinned = false;                    ///< See RadioClusterer::pin_radio().
  std::vector<RadioAddress> addresses{};     ///< The most recent ones, oldest first.
  std::vector<RadioSignature> signatures{};  ///< At most one for each gallery and space.
};

/// Identifies a radio. Values are not reused.
using RadioId = int64_t;

struct RadioAssignment {
  RadioId radio;                      ///< The frame's radio.
  std::optional<RadioId> absorbed{};  ///< A radio that was merged into `radio`.
  std::optional<RadioId> evicted{};   ///< A radio that was discarded, because the table was full.
};

struct ClustererLimits {
  size_t max_radio_count = 512;
  size_t max_address_count = 16;  ///< For each radio.
};

class RadioClusterer {
 public:
  /// `galleries` must outlive this object. Only their statistical models are used, and not their
  /// templates. An element may be null if no fingerprint is passed with its index.
  explicit RadioClusterer(std::vector<const Gallery*> galleries, ClustererLimits limits = {});

  /// Assigns one frame to a radio. `fingerprint` is null if the frame has no usable one, and is
  /// otherwise from gallery `gallery_index`. `seconds` must not decrease from call to call.
  RadioAssignment add_frame(const std::optional<MacAddress>& address, int gallery_index,
                            const Fingerprint* fingerprint, double seconds);

  /// Merges a radio into the one that it matches best, if any matches. add_frame() calls it each
  /// time that a radio's frame count doubles.
  RadioAssignment merge_radio(RadioId id);

  /// Protects a radio from eviction, for as long as at most 3/4 of a full table is protected.
  void pin_radio(RadioId id) { radios_.at(id).is_pinned = true; }
  void remove_radio(RadioId id);
  /// Adds a radio that get_radios() returned, for example in an earlier process.
  void restore_radio(RadioId id, Radio radio);

  const std::map<RadioId, Radio>& get_radios() const { return radios_; }

 private:
  /// Returns the radio, other than `excluded`, that `query` matches best, if any matches.
  std::optional<RadioId> find_match(const RadioSignature& query, RadioId excluded) const;
  void add_fingerprint(Radio& radio, const RadioSignature& frame) const;
  /// Moves `entry.address` to radio `id`, and adds `entry.vote_count` to its votes there.
  void assign_address(RadioId id, RadioAddress entry);
  RadioId select_evicted_radio() const;

  std::vector<const Gallery*> galleries_;
  ClustererLimits limits_;
  std::map<RadioId, Radio> radios_;
  std::map<MacAddress, RadioId> owners_;
  RadioId next_id_ = 1;
};

}  // namespace rfprint
