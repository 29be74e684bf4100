#include "dsp/receiver/phy_receivers.hpp"

#include <algorithm>
#include <bit>

#include "dsp/cfar.hpp"
#include "dsp/resampler.hpp"

namespace rfprint {
namespace {

/// The fastest decoded rate carries 0.45 bytes per sample, and at most two candidates decode the
/// same frame, so one byte per sample outlasts the stream's samples.
size_t get_bit_ring_capacity(const SampleStream& stream, int capacity) {
  return std::bit_ceil(extent(stream.get_row_count(), capacity));
}

}  // namespace

int PhyReceivers::get_max_retained_samples() {
  int sample_count = 0;
  for (const PhyDescriptor& phy : get_phy_registry())
    sample_count = std::max(sample_count, phy.history_samples + phy.max_frame_samples);
  return sample_count;
}

PhyReceivers::PhyReceivers(Backend& backend, const SampleStream& stream, int capacity,
                           double input_rate_hz, double false_alarm_rate)
    : backend_(&backend),
      ring_bytes_(backend, get_bit_ring_capacity(stream, capacity) + BitRing::kMaxRecordBytes),
      ring_cursor_(backend, 1),
      bit_ring_{ring_bytes_.data(), ring_cursor_.data(),
                static_cast<unsigned>(get_bit_ring_capacity(stream, capacity))} {
  static const FcsTables fcs_tables = make_fcs_tables();
  ring_cursor_.fill_zero();
  fcs_tables_ = {backend, std::span(&fcs_tables, 1)};
  const PhyReceiverContext context{.backend = &backend,
                                   .stream = &stream,
                                   .capacity = capacity,
                                   .cfar_threshold = compute_cfar_threshold(false_alarm_rate),
                                   .bit_ring = bit_ring_,
                                   .fcs_tables = fcs_tables_.data()};
  for (const PhyDescriptor& phy : get_phy_registry()) {
    // The stream needs at least one PHY to define its horizon.
    const bool is_in_band = stream.get_carrier_hz(0) <= phy.max_carrier_hz || entries_.empty();
    if (is_rate_at_least(input_rate_hz, phy.min_rate_hz) && is_in_band)
      entries_.push_back({phy.make_receiver(context), phy.history_samples, false});
  }
}

void PhyReceivers::receive_frames(std::vector<DetectedFrame>& frames) {
  for (Entry& entry : entries_) entry.needs_pass = true;
  while (std::ranges::any_of(entries_, &Entry::needs_pass)) {
    for (const Entry& entry : entries_) {
      if (entry.needs_pass) entry.receiver->enqueue_search();
    }
    backend_->wait();
    for (Entry& entry : entries_)
      entry.needs_pass = entry.needs_pass && entry.receiver->collect_frames(frames);
  }
}

int64_t PhyReceivers::get_horizon() const {
  int64_t horizon = INT64_MAX;
  for (const Entry& entry : entries_) horizon = std::min(horizon, entry.receiver->get_horizon());
  return horizon;
}

int64_t PhyReceivers::get_first_needed_position() const {
  return get_horizon() -
         std::ranges::max_element(entries_, {}, &Entry::history_samples)->history_samples;
}

void PhyReceivers::reset() {
  for (const Entry& entry : entries_) entry.receiver->reset();
}

}  // namespace rfprint
