#pragma once

#include <deque>

#include "dsp/simulator/simulator.hpp"

namespace rfprint {

/// Sums the independent traffic of a scenario's `wifi_channels`, and passes it through one
/// receiver. That receiver's DC offset lies at the capture's center, its I/Q image of each channel
/// on the mirror frequency, and its ADC clips the sum.
class WidebandCapture {
 public:
  struct Chunk {
    std::vector<Complex> samples;
    /// The frames that start in the chunk, in order, with indices into the whole capture.
    std::vector<SimulatedFrame> frames;
  };

  /// The capture has the bursts of `simulator`, which must outlive it, up to `burst_count`.
  WidebandCapture(const Scenario& scenario, const Simulator& simulator, int location,
                  int64_t burst_count);

  /// Returns the next samples, or nullopt after the last burst of every channel.
  std::optional<Chunk> simulate_chunk();

 private:
  struct ChannelState {
    double offset_hz;
    int64_t next_burst;
    int64_t end = 0;                 ///< The capture's index after the channel's last burst so far.
    std::vector<Complex> pending{};  ///< The samples from the current chunk's start to `end`.
    std::deque<SimulatedFrame> frames{};
  };

  /// Simulates the channel's bursts until they reach index `end`, or it has no more.
  void extend_channel(ChannelState& channel, int64_t end) const;

  const Simulator* simulator_;
  int device_count_;
  int64_t burst_count_;
  Random random_;
  std::vector<ChannelState> channels_;
  int64_t position_ = 0;
};

}  // namespace rfprint
