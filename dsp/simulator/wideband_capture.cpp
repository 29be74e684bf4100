#include "dsp/simulator/wideband_capture.hpp"

#include <algorithm>

#include "kernels/base/parallel.hpp"

namespace rfprint {

WidebandCapture::WidebandCapture(const Scenario& scenario, const Simulator& simulator, int location,
                                 int64_t burst_count)
    : simulator_(&simulator),
      device_count_(scenario.devices),
      burst_count_(burst_count),
      // The index after the last burst's selects a random stream that no burst uses.
      random_(scenario.seed, RandomStream::kFrame, location, scenario.day, scenario.receiver,
              scenario.placement, burst_count) {
  for (const double offset_hz : get_scenario_offsets_hz(scenario))
    channels_.push_back({offset_hz, std::ssize(channels_)});
}

void WidebandCapture::extend_channel(ChannelState& channel, int64_t end) const {
  const int64_t channel_count = std::ssize(channels_);
  while (channel.end < end && channel.next_burst < burst_count_) {
    const Burst burst = simulator_->simulate_burst(channel.next_burst);
    channel.frames.push_back({channel.end + std::llround(burst.start), std::llround(burst.duration),
                              burst.mac, channel.offset_hz});
    channel.pending.insert(channel.pending.end(), burst.samples.begin(), burst.samples.end());
    channel.end += std::ssize(burst.samples);
    const int64_t device = burst.transmitter_index;
    channel.next_burst += device + channel_count < device_count_
                              ? channel_count
                              : device_count_ - device + device % channel_count;
  }
}

std::optional<WidebandCapture::Chunk> WidebandCapture::simulate_chunk() {
  constexpr int64_t kChunkSize = 1 << 18;
  parallel_for(static_cast<int>(channels_.size()),
               [&](int index) { extend_channel(channels_[index], position_ + kChunkSize); });
  const int64_t end = std::min(std::ranges::max_element(channels_, {}, &ChannelState::end)->end,
                               position_ + kChunkSize);
  if (end == position_) return std::nullopt;
  Chunk chunk{std::vector<Complex>(end - position_), {}};
  for (ChannelState& channel : channels_) {
    const int64_t count = std::min(std::ssize(channel.pending), std::ssize(chunk.samples));
    for (int64_t n = 0; n < count; ++n) chunk.samples[n] += channel.pending[n];
    channel.pending.erase(channel.pending.begin(), channel.pending.begin() + count);
    for (; !channel.frames.empty() && channel.frames.front().sample < end;
         channel.frames.pop_front())
      chunk.frames.push_back(channel.frames.front());
  }
  std::ranges::stable_sort(chunk.frames, {}, &SimulatedFrame::sample);
  simulator_->digitize_samples(chunk.samples, 0, 1, random_);
  position_ = end;
  return chunk;
}

}  // namespace rfprint
