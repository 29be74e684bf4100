#include "rfprint/inference.hpp"

namespace rfprint {
namespace {

/// Passes packets through a pipeline, and appends the results to `verdicts`.
struct VerdictCollector final : PacketSink {
  explicit VerdictCollector(VerdictPipeline& target) : pipeline(&target) {}

  void begin(const Recording& recording) override { pipeline->begin_recording(recording); }
  void take(std::span<const Packet> packets) override {
    for (PacketVerdict& verdict : pipeline->process_packets(packets)) {
      verdict.naming.fingerprint.reset();  // It shares ownership of the scores of the whole batch.
      verdicts.push_back(std::move(verdict));
    }
  }
  void end(int64_t /*undetected_count*/) override {}

  VerdictPipeline* pipeline;
  std::vector<PacketVerdict> verdicts;
};

}  // namespace

std::optional<float> PacketVerdict::get_confidence() const {
  return is_classified() ? std::optional(naming.confidence) : std::nullopt;
}

std::optional<float> PacketVerdict::get_novelty() const {
  return is_classified() ? std::optional(naming.novelty) : std::nullopt;
}

std::optional<float> PacketVerdict::get_llr() const {
  const bool has_llr = is_classified() && naming.reason != InconclusiveReason::kRecipe;
  return has_llr ? std::optional(verification.llr) : std::nullopt;
}

std::string_view PacketVerdict::get_reason_text() const {
  return is_classified() ? get_name(verification.reason)
                         : kSkipNames[static_cast<size_t>(naming.skip)];
}

VerdictPipeline::VerdictPipeline(Backend& backend, const Model& model)
    : backend_(&backend), model_(&model), identifier_(backend, model), judge_(model) {}

void VerdictPipeline::set_model(const Model& model) {
  identifier_ = Identifier(*backend_, model);
  if (recording_) identifier_.begin(*recording_);
  judge_.set_model(model);
  model_ = &model;
}

void VerdictPipeline::begin_recording(const Recording& recording) {
  recording_ = recording;
  identifier_.begin(recording);
  judge_.restart();
}

std::vector<PacketVerdict> VerdictPipeline::process_packets(std::span<const Packet> packets,
                                                            bool detailed) {
  std::vector<Naming> namings = identifier_.identify(packets, detailed);
  std::vector<PacketVerdict> verdicts;
  verdicts.reserve(packets.size());
  for (size_t i = 0; i < packets.size(); ++i) {
    const Frame& frame = packets[i].frame;
    Naming& naming = namings[i];
    const VerificationResult verification =
        judge_.judge(frame, naming, recording_ ? recording_->seconds_at(frame) : 0);
    ++summary_.verdict_counts[static_cast<size_t>(verification.verdict)];
    summary_.alert_count += verification.alert ? 1 : 0;
    summary_.skipped.add(naming.skip);
    verdicts.push_back({std::move(naming), verification});
  }
  return verdicts;
}

std::vector<PacketVerdict> VerdictPipeline::process_list(const PacketList& list) {
  identifier_.restart();
  judge_ = Judge(*model_);
  summary_ = {};
  VerdictCollector collector(*this);
  collector.verdicts.reserve(list.packets.size());
  list.feed(collector);
  return std::move(collector.verdicts);
}

VerdictSummary VerdictPipeline::get_summary() const {
  VerdictSummary summary = summary_;
  summary.unread_text = judge_.unread_text();
  return summary;
}

std::vector<PacketVerdict> identify_packets(Backend& backend, const Model& model,
                                            const PacketList& list) {
  return VerdictPipeline(backend, model).process_list(list);
}

}  // namespace rfprint
