#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/backend.hpp"
#include "rfprint/inference.hpp"
#include "rfprint/model.hpp"
#include "runtime/data/dataset.hpp"
#include "runtime/inference/skip_reason.hpp"
#include "runtime/recipes/window_classifier.hpp"

namespace rfprint {

namespace {

/// Replaces each of `frames` that is resident on a back end other than `backend` by a copy in host
/// memory, and returns the copies.
std::vector<Frame> fetch_copies(std::span<const Frame*> frames, const Backend* backend) {
  const auto needs_copy = [&](const Frame* frame) {
    return frame->resident.backend != nullptr && frame->resident.backend != backend;
  };
  std::vector<Frame> copies;
  copies.reserve(std::ranges::count_if(frames, needs_copy));
  std::vector<Frame*> pointers;
  for (const Frame*& frame : frames) {
    if (needs_copy(frame)) frame = pointers.emplace_back(&copies.emplace_back(*frame));
  }
  fetch_samples(pointers);
  return copies;
}

}  // namespace

/// The classifier of one sub-model, and the mapping of its labels to the model's device indices.
class SubModelIdentifier {
 public:
  SubModelIdentifier(Backend& backend, const Model& model, const SubModel& sub_model,
                     const std::vector<std::string>& model_devices)
      : roster_(&model.roster),
        sub_model_(&sub_model),
        classifier_(make_classifier(backend, sub_model)) {
    for (const std::string& name : sub_model.devices) {
      labels_[name] = static_cast<int>(device_indices_.size());
      const auto listed = roster_->devices().find(name);
      if (listed != roster_->devices().end() && listed->second.allows_any_address)
        any_address_labels_.push_back(labels_[name]);
      device_indices_.push_back(
          static_cast<int>(std::ranges::lower_bound(model_devices, name) - model_devices.begin()));
    }
  }

  void restart() { classifier_->restart(); }

  /// Adds `frame` to the next batch. Its result is written to `naming`.
  void add_frame(const Frame& frame, Naming& naming) {
    frames_.push_back(&frame);
    namings_.push_back(&naming);
  }
  void clear_batch() {
    frames_.clear();
    namings_.clear();
  }

  /// Starts the batch. Returns whether finish_batch() needs the back end to be synchronized first.
  bool start_batch() {
    is_enqueued_ = !frames_.empty() && classifier_->enqueue_frames(frames_);
    return is_enqueued_;
  }

  void finish_batch(bool detailed) {
    if (frames_.empty()) return;
    write_namings(std::make_shared<const ClassificationResult>(
                      is_enqueued_ ? classifier_->collect_frames(frames_, detailed)
                                   : classify_windows(detailed)),
                  detailed);
    clear_batch();
  }

 private:
  ClassificationResult classify_windows(bool detailed) {
    std::vector<const Frame*> frames = frames_;
    const std::vector<Frame> copies = fetch_copies(frames, nullptr);
    return classifier_->classify(make_windows(frames, sub_model_->window), detailed);
  }

  void write_namings(const std::shared_ptr<const ClassificationResult>& result, bool detailed) {
    const size_t embedding_size = result->embeddings.size() / frames_.size();
    for (size_t row = 0; row < frames_.size(); ++row) {
      const auto [label, confidence] = result->decisions[row];
      Naming& naming = *namings_[row];
      naming = {
          .reason = result->reasons.empty() ? InconclusiveReason::kRecipe : result->reasons[row],
          .device = device_indices_[label],
          .confidence = confidence,
          .novelty = 1 - confidence};
      std::span<const DeviceScore> scores;
      if (!result->scores.empty()) {
        scores =
            std::span(result->scores).subspan(row * device_indices_.size(), device_indices_.size());
        set_open_set_scores(scores[label], naming);
        naming.fingerprint = {result, &result->fingerprints[row]};
        if (const std::optional<int> claimed = find_claimed_label(*frames_[row])) {
          naming.claimed = device_indices_[*claimed];
          naming.claimed_score = scores[*claimed];
        } else if (const std::optional<MacAddress>& address = frames_[row]->mac;
                   address && !any_address_labels_.empty() && roster_->owner(*address) == nullptr) {
          const int best = std::ranges::max(any_address_labels_, {}, [&](int candidate) {
            return scores[candidate].get_total();
          });
          naming.any_address_device = device_indices_[best];
          naming.any_address_score = scores[best];
        }
      }
      if (!detailed) continue;
      const auto embedding =
          std::span(result->embeddings).subspan(row * embedding_size, embedding_size);
      naming.embedding.assign(embedding.begin(), embedding.end());
      set_evidence(scores, naming);
    }
  }

  void set_open_set_scores(const DeviceScore& best_score, Naming& naming) const {
    naming.score = best_score;
    // For a device's own frames, a calibrated likelihood ratio is below 10^-n with a probability of
    // at most 10^-n.
    const float decades = -best_score.get_total() / std::numbers::ln10_v<float>;
    naming.novelty = decades >= 1 ? decades : 1 / (2 - decades);
    naming.stranger = naming.novelty > -std::log10(sub_model_->settings.stranger_false_alarms);
  }

  /// Returns the label of the owner of the frame's address, if this sub-model has that device.
  std::optional<int> find_claimed_label(const Frame& frame) const {
    const std::string* owner = frame.mac ? roster_->owner(*frame.mac) : nullptr;
    const auto entry = owner != nullptr ? labels_.find(*owner) : labels_.end();
    return entry == labels_.end() ? std::nullopt : std::optional(entry->second);
  }

  /// `scores` is indexed by label, and is empty for a closed-set recipe.
  void set_evidence(std::span<const DeviceScore> scores, Naming& naming) const {
    // Log-likelihoods are clipped at this distance below the best, so that one outlier cannot
    // dominate a sum over packets.
    constexpr float kMaxLogLikelihoodDeficit = 10;
    if (scores.empty()) naming.evidence = {{naming.device, naming.confidence}};
    for (size_t label = 0; label < scores.size(); ++label) {
      const float score =
          kMaxLogLikelihoodDeficit + scores[label].get_total() - naming.score.get_total();
      if (score > 0) naming.evidence.emplace_back(device_indices_[label], score);
    }
  }

  const Roster* roster_;
  const SubModel* sub_model_;
  std::unique_ptr<WindowClassifier> classifier_;
  // The batch.
  std::vector<const Frame*> frames_;
  std::vector<Naming*> namings_;
  bool is_enqueued_ = false;

  std::vector<int> device_indices_;      ///< The model's device index for each label.
  std::map<std::string, int> labels_;    ///< The label of each device name.
  std::vector<int> any_address_labels_;  ///< The devices that may use any address.
};

std::string Skipped::text() const {
  int64_t total = 0;
  std::vector<std::string> reasons;
  for (const auto& [skip, count] : counts) {
    total += count;
    reasons.push_back(fmt::format("{} {}", count, kSkipNames[static_cast<size_t>(skip)]));
  }
  return total == 0 ? "" : fmt::format("skipped {} packets: {}", total, fmt::join(reasons, ", "));
}

std::string_view get_name(InconclusiveReason reason) {
  return std::array{"",
                    "weak",
                    "clipped",
                    "collided",
                    "after a gap",
                    "no preamble",
                    "poor fit",
                    "wider than 20 MHz",
                    "several chains",
                    "unreliable enrolment",
                    "insufficient evidence",
                    "skipped",
                    "the recipe cannot tell strangers"}[static_cast<size_t>(reason)];
}

struct [[gnu::visibility("hidden")]] Identifier::Impl {
  Backend* backend;
  const Model* model;
  std::vector<std::string> devices;
  std::string channel_label{};                   ///< The current recording's label.
  std::map<Family, SubModelIdentifier> parts{};  ///< Each is constructed on first use.

  /// Classifies the frames that were added to the parts, with one synchronization for all of them.
  void run_batches(bool detailed) {
    bool needs_wait = false;
    for (auto& [family, part] : parts) needs_wait |= part.start_batch();
    if (needs_wait) backend->wait();
    for (auto& [family, part] : parts) part.finish_batch(detailed);
  }
};

Identifier::Identifier(Backend& backend, const Model& model)
    : impl_(std::make_unique<Impl>(Impl{&backend, &model, model.devices()})) {}
Identifier::Identifier(Identifier&& other) noexcept = default;
Identifier& Identifier::operator=(Identifier&& other) noexcept = default;
Identifier::~Identifier() = default;

const std::vector<std::string>& Identifier::devices() const { return impl_->devices; }

void Identifier::begin(const Recording& recording) {
  if (std::exchange(impl_->channel_label, recording.channel) != recording.channel) restart();
}

void Identifier::restart() {
  for (auto& [family, part] : impl_->parts) part.restart();
}

std::vector<Naming> Identifier::identify(std::span<const Packet> packets, bool detailed) {
  // These bound the memory of a batch. They allow a whole block of the receiver in one.
  constexpr size_t kMaxHostSamples = size_t{1} << 22;
  const int max_frame_count = 4 * impl_->backend->get_traits().fingerprint_batch_size;

  std::vector<const Frame*> frames(packets.size());
  std::ranges::transform(packets, frames.begin(),
                         [](const Packet& packet) { return &packet.frame; });
  const std::vector<Frame> copies = fetch_copies(frames, impl_->backend);
  std::vector<Naming> namings(packets.size(), {Skip::kNoSubModel});
  // An exception may have interrupted the last call.
  for (auto& [family, part] : impl_->parts) part.clear_batch();
  int frame_count = 0;
  size_t host_sample_count = 0;
  for (size_t i = 0; i < frames.size(); ++i) {
    const Frame& frame = *frames[i];
    const SubModel* sub_model = impl_->model->part(get_family(frame.phy));
    if (sub_model == nullptr) continue;
    namings[i].skip = get_skip_reason(frame, sub_model->window);
    if (namings[i].skip != Skip::kNone) continue;
    impl_->parts
        .try_emplace(sub_model->family, *impl_->backend, *impl_->model, *sub_model, impl_->devices)
        .first->second.add_frame(frame, namings[i]);
    host_sample_count += frame.cut.samples.size();
    if (++frame_count < max_frame_count && host_sample_count < kMaxHostSamples) continue;
    impl_->run_batches(detailed);
    frame_count = 0;
    host_sample_count = 0;
  }
  impl_->run_batches(detailed);
  return namings;
}

}  // namespace rfprint
