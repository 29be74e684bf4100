#include <fmt/format.h>

#include <algorithm>

#include "kernels/base/math.hpp"
#include "nn/classical/statistics.hpp"
#include "runtime/survey/self_training.hpp"

namespace rfprint {
namespace {

/// Returns the mean power of the first 8 us of a frame, in dB.
float measure_preamble_power_db(const Cut& cut) {
  const std::span preamble = std::span(cut.samples).subspan(static_cast<size_t>(cut.preamble_at));
  const size_t count = std::min(preamble.size(), static_cast<size_t>(cut.rate_hz * 8e-6));
  float energy = 1e-30F;
  for (const Complex sample : preamble.first(count)) energy += norm(sample);
  return to_decibels(energy / static_cast<float>(count));
}

/// Collects one cluster's sampled packets.
class RadioBuilder {
 public:
  void add_packet(const FrameSample& sample, const SampledPacket& sampled,
                  const PacketAssignment& assignment) {
    const Frame& frame = sampled.packet.frame;
    const FrameSample::Group& group = sample.get_groups().at(frame.mac);
    if (!frame.mac) {
      TrafficSummary traffic = sampled.traffic;
      traffic.frame_count = group.stride;  // It stands for the frames that were not sampled.
      radio_.traffic.merge(traffic);
    } else if (&sampled == group.packets.data()) {
      radio_.addresses.push_back(*frame.mac);
      radio_.traffic.merge(group.traffic);
    }
    radio_.packet_indices.push_back(sampled.index);
    if (assignment.chain_count > 0)
      chain_counts_.push_back(static_cast<float>(assignment.chain_count));
    if (frame.phy != Phy::kBurst) {
      snrs_db_.push_back(frame.snr_db);
      powers_db_.push_back(measure_preamble_power_db(frame.cut));
    }
    tested_count_ += assignment.is_verified ? 1 : 0;
    verified_count_ += assignment.is_verified.value_or(false) ? 1 : 0;
  }

  SurveyedRadio make_radio() const {
    SurveyedRadio radio = radio_;
    if (!chain_counts_.empty()) radio.chain_count = std::lround(get_median(chain_counts_));
    if (!snrs_db_.empty()) {
      radio.snr_db = get_median(snrs_db_);
      radio.power_dbfs = get_median(powers_db_);
    }
    if (tested_count_ > 0)
      radio.verified_fraction =
          static_cast<float>(verified_count_) / static_cast<float>(tested_count_);
    return radio;
  }

 private:
  SurveyedRadio radio_;
  std::vector<float> chain_counts_;
  std::vector<float> snrs_db_;
  std::vector<float> powers_db_;
  int tested_count_ = 0;
  int verified_count_ = 0;
};

}  // namespace

struct [[gnu::visibility("hidden")]] Surveyor::Impl {
  FrameSample sample;
};

Surveyor::Surveyor() : impl_(std::make_unique<Impl>()) {}
Surveyor::~Surveyor() = default;

void Surveyor::begin(const Recording& recording) { impl_->sample.begin_recording(recording); }

void Surveyor::take(std::span<const Packet> packets) {
  for (const Packet& packet : packets) impl_->sample.add_packet(packet);
}

SurveyResult Surveyor::find_radios(Backend& backend) const {
  const FrameSample& sample = impl_->sample;
  const std::vector<const SampledPacket*> packets = sample.get_packets();
  const std::vector<PacketAssignment> assignments = cluster_packets(backend, sample);
  std::map<int, RadioBuilder> builders;
  for (size_t i = 0; i < packets.size(); ++i) {
    if (assignments[i].cluster != kNoCluster)
      builders[assignments[i].cluster].add_packet(sample, *packets[i], assignments[i]);
  }
  SurveyResult result{{}, sample.get_frame_count()};
  for (const auto& [cluster, builder] : builders) result.radios.push_back(builder.make_radio());
  std::ranges::sort(result.radios, {}, [](const SurveyedRadio& radio) {
    return std::pair(-radio.traffic.frame_count, radio.traffic.first_index);
  });
  for (int number = 0; SurveyedRadio & radio : result.radios)
    radio.name = fmt::format("radio-{:02}", ++number);
  return result;
}

}  // namespace rfprint
