#include "nn/classical/radio_clusterer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>
#include <utility>

#include "nn/classical/cfo_model.hpp"
#include "nn/classical/fingerprint_comparison.hpp"

namespace rfprint {
namespace {

/// The minimum natural-log likelihood ratio of a match, after subtracting the logarithm of the
/// number of radios.
constexpr float kMatchRatio = 4;
/// An address stays with a radio once this many of its frames have matched that radio.
constexpr int kBindingVoteCount = 4;
constexpr int kMaxSupport = 8;
/// Only this many radios are compared with full covariances.
constexpr size_t kCandidateCount = 4;

int get_space(const RadioSignature& signature) { return signature.average.get_raw_mean().space; }

/// Returns the natural-log likelihood ratio of "one radio" against "two radios" from the CFO.
float compare_cfos(const Gallery& gallery, const RadioSignature& first,
                   const RadioSignature& second) {
  // A crystal's drift at 2.4 GHz: within kShortTermSeconds, and over days or during its warm-up.
  constexpr float kShortTermDriftHz = 100;
  constexpr float kLongTermDriftHz = 2000;
  constexpr double kShortTermSeconds = 600;
  const Fingerprint& a = first.average.get_raw_mean();
  const Fingerprint& b = second.average.get_raw_mean();
  const float population_variance = gallery.population_cfo.long_term_variance;
  if (!(population_variance > 0 && a.cfo_variance > 0 && b.cfo_variance > 0)) return 0;
  const float offset_hz = a.cfo_hz - b.cfo_hz;
  const float noise = a.cfo_variance + b.cfo_variance;
  const float short_term_weight =
      std::abs(first.seconds - second.seconds) < kShortTermSeconds ? kCfoShortTermWeight : 0;
  const float density =
      short_term_weight *
          get_cfo_density(offset_hz, noise + kShortTermDriftHz * kShortTermDriftHz) +
      (1 - short_term_weight) *
          get_cfo_density(offset_hz, noise + kLongTermDriftHz * kLongTermDriftHz);
  return std::log(density / get_cfo_density(offset_hz, noise + 2 * population_variance) +
                  kCfoUnrelatedWeight);
}

/// Returns the squared difference of each value over its variance, for two means in `space`.
FingerprintVector get_squared_scores(const FingerprintSpace& space, const Fingerprint& a,
                                     const Fingerprint& b) {
  FingerprintVector scores;
  for (int i = 0; i < kFingerprintSize; ++i) {
    const int column = i % kBlockSize;
    const float offset = a.values[i] - b.values[i];
    scores[i] = offset * offset /
                (a.covariance[i][column] + b.covariance[i][column] + a.bias_variances[i] +
                 b.bias_variances[i] + 2 * space.session_covariance[i][column] +
                 2 * space.frame_variances[i] + 1e-20F);
  }
  return scores;
}

}  // namespace

RadioClusterer::RadioClusterer(std::vector<const Gallery*> galleries, ClustererLimits limits)
    : galleries_(std::move(galleries)), limits_(limits) {}

std::optional<RadioId> RadioClusterer::find_match(const RadioSignature& query,
                                                  RadioId excluded) const {
  // These three rank the candidates, at a fraction of the cost of compare_impairments().
  constexpr float kMinCfoRatio = -2;
  constexpr float kMaxSquaredScore = 12;
  constexpr float kOtherSpaceDistance = 30;
  struct Candidate {
    float rank;
    float cfo_ratio;
    RadioId id;
    const RadioSignature* signature;
  };
  const Gallery& gallery = *galleries_[query.gallery_index];
  const FingerprintSpace& space = gallery.spaces[get_space(query)];
  std::vector<Candidate> candidates;
  for (const auto& [id, radio] : radios_) {
    for (const RadioSignature& signature : radio.signatures) {
      if (id == excluded || signature.gallery_index != query.gallery_index) continue;
      const float cfo_ratio = compare_cfos(gallery, query, signature);
      if (cfo_ratio < kMinCfoRatio) continue;
      float distance = kOtherSpaceDistance;
      if (get_space(signature) == get_space(query)) {
        distance = 0;
        for (const float score : get_squared_scores(space, query.average.get_raw_mean(),
                                                    signature.average.get_raw_mean()))
          distance += std::min(score, kMaxSquaredScore);
      }
      const auto frame_count = static_cast<unsigned>(signature.average.get_frame_count());
      candidates.push_back(
          {cfo_ratio - distance / 2 + static_cast<float>(std::bit_width(frame_count)), cfo_ratio,
           id, &signature});
    }
  }
  if (candidates.empty()) return std::nullopt;
  const std::span nearest =
      std::span(candidates).first(std::min(candidates.size(), kCandidateCount));
  std::ranges::partial_sort(candidates, candidates.begin() + std::ssize(nearest), std::greater(),
                            &Candidate::rank);

  const Fingerprint query_mean = query.average.get_fingerprint(space);
  std::optional<RadioId> match;
  float best_ratio = kMatchRatio + std::log(static_cast<float>(radios_.size()));
  for (const Candidate& candidate : nearest) {
    const FrameAverage& average = candidate.signature->average;
    const Fingerprint mean =
        average.get_fingerprint(gallery.spaces[get_space(*candidate.signature)]);
    const float ratio = candidate.cfo_ratio +
                        compare_impairments(gallery, {query_mean, query.average.get_frame_count()},
                                            {mean, average.get_frame_count()});
    if (!(ratio > best_ratio)) continue;
    best_ratio = ratio;
    match = candidate.id;
  }
  return match;
}

void RadioClusterer::add_fingerprint(Radio& radio, const RadioSignature& frame) const {
  // A frame with a value this many standard deviations from the mean does not agree with it. The
  // amplifier's values are exempt, since they depend on the data rate.
  constexpr float kOutlierDeviations = 5;
  const auto signature = std::ranges::find_if(radio.signatures, [&](const RadioSignature& other) {
    return other.gallery_index == frame.gallery_index && get_space(other) == get_space(frame);
  });
  if (signature == radio.signatures.end()) return radio.signatures.push_back(frame);
  const FingerprintSpace& space = galleries_[frame.gallery_index]->spaces[get_space(frame)];
  const Fingerprint& fingerprint = frame.average.get_raw_mean();
  const FingerprintVector scores =
      get_squared_scores(space, fingerprint, signature->average.get_raw_mean());
  if (std::ranges::max(std::span(scores).first(get_value_index(PayloadTerm::kCubic, 0))) <
      kOutlierDeviations * kOutlierDeviations) {
    signature->average.add(space, fingerprint);
    signature->support = std::min(signature->support + 1, kMaxSupport);
    signature->seconds = frame.seconds;
  } else if (--signature->support == 0) {
    *signature = frame;
  }
}

void RadioClusterer::assign_address(RadioId id, RadioAddress entry) {
  if (const auto owner = owners_.find(entry.address); owner != owners_.end()) {
    std::vector<RadioAddress>& previous_addresses = radios_.at(owner->second).addresses;
    const auto previous =
        std::ranges::find(previous_addresses, entry.address, &RadioAddress::address);
    if (owner->second == id) entry.vote_count += previous->vote_count;
    previous_addresses.erase(previous);
  }
  std::vector<RadioAddress>& addresses = radios_.at(id).addresses;
  if (addresses.size() >= limits_.max_address_count) {
    // An address that was used once is discarded first, so that a flood keeps the others.
    const auto discarded = std::ranges::min_element(addresses, {}, &RadioAddress::vote_count);
    owners_.erase(discarded->address);
    addresses.erase(discarded);
  }
  addresses.push_back({entry.address, std::min(entry.vote_count, kBindingVoteCount)});
  owners_[entry.address] = id;
}

RadioId RadioClusterer::select_evicted_radio() const {
  const size_t pinned_count =
      std::ranges::count_if(radios_, [](const auto& entry) { return entry.second.is_pinned; });
  const bool evicts_pinned = 4 * pinned_count > 3 * limits_.max_radio_count;
  // Of the radios with the fewest frames, a pseudorandom one is evicted. Evicting the oldest would
  // let a flood displace every slow transmitter before its second frame.
  const auto get_key = [&](const std::pair<const RadioId, Radio>& entry) {
    const auto& [id, radio] = entry;
    constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
    return std::tuple(radio.is_pinned != evicts_pinned,
                      evicts_pinned ? radio.last_seconds : static_cast<double>(radio.frame_count),
                      static_cast<uint64_t>(id) * (static_cast<uint64_t>(next_id_) * kMultiplier));
  };
  return std::ranges::min_element(radios_, {}, get_key)->first;
}

RadioAssignment RadioClusterer::add_frame(const std::optional<MacAddress>& address,
                                          int gallery_index, const Fingerprint* fingerprint,
                                          double seconds) {
  std::optional<RadioSignature> frame;
  if (fingerprint != nullptr && fingerprint->is_wide == 0) {
    frame = {gallery_index, 1, seconds};
    frame->average.add(galleries_[gallery_index]->spaces[fingerprint->space], *fingerprint);
  }
  std::optional<RadioId> id;
  int vote_count = 0;
  if (const auto owner = address ? owners_.find(*address) : owners_.end(); owner != owners_.end()) {
    const auto entry =
        std::ranges::find(radios_.at(owner->second).addresses, *address, &RadioAddress::address);
    if (!frame || entry->vote_count >= kBindingVoteCount) id = owner->second;
  }
  if (!id && frame) {
    id = find_match(*frame, 0);
    vote_count = 1;
  }
  std::optional<RadioId> evicted;
  if (!id) {
    if (radios_.size() >= limits_.max_radio_count)
      remove_radio(evicted.emplace(select_evicted_radio()));
    radios_[id.emplace(next_id_++)] = {};
    vote_count = kBindingVoteCount;
  }
  if (address && vote_count > 0) assign_address(*id, {*address, vote_count});

  Radio& radio = radios_.at(*id);
  radio.last_seconds = seconds;
  if (frame) add_fingerprint(radio, *frame);
  constexpr int64_t kMaxMergeInterval = 1024;
  ++radio.frame_count;
  const bool is_merge_due =
      radio.frame_count > 1 && (std::has_single_bit(static_cast<uint64_t>(radio.frame_count)) ||
                                radio.frame_count % kMaxMergeInterval == 0);
  return is_merge_due ? merge_radio(*id) : RadioAssignment{*id, std::nullopt, evicted};
}

RadioAssignment RadioClusterer::merge_radio(RadioId id) {
  std::optional<RadioId> match;
  for (const RadioSignature& signature : radios_.at(id).signatures) {
    if (!match) match = find_match(signature, id);
  }
  if (!match) return {id};
  // The older radio keeps its identifier.
  const RadioId kept_id = std::min(id, *match);
  const RadioId absorbed_id = std::max(id, *match);
  const Radio absorbed = radios_.at(absorbed_id);
  remove_radio(absorbed_id);
  for (const RadioAddress& entry : absorbed.addresses) assign_address(kept_id, entry);
  Radio& kept = radios_.at(kept_id);
  kept.frame_count += absorbed.frame_count;
  kept.last_seconds = std::max(kept.last_seconds, absorbed.last_seconds);
  kept.is_pinned |= absorbed.is_pinned;
  for (const RadioSignature& signature : absorbed.signatures) {
    const auto existing = std::ranges::find_if(kept.signatures, [&](const RadioSignature& other) {
      return other.gallery_index == signature.gallery_index &&
             get_space(other) == get_space(signature);
    });
    if (existing == kept.signatures.end()) {
      kept.signatures.push_back(signature);
    } else if (signature.average.get_frame_count() > existing->average.get_frame_count()) {
      *existing = signature;
    }
  }
  return {kept_id, absorbed_id};
}

void RadioClusterer::remove_radio(RadioId id) {
  for (const RadioAddress& entry : radios_.at(id).addresses) owners_.erase(entry.address);
  radios_.erase(id);
}

void RadioClusterer::restore_radio(RadioId id, Radio radio) {
  const std::vector<RadioAddress> addresses = std::exchange(radio.addresses, {});
  radios_.emplace(id, std::move(radio));
  for (const RadioAddress& entry : addresses) assign_address(id, entry);
  next_id_ = std::max(next_id_, id + 1);
}

}  // namespace rfprint
