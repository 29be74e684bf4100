#pragma once

#include "dsp/receiver/phy_receiver.hpp"
#include "kernels/buffer.hpp"

namespace rfprint {

/// The receivers of all registered PHYs on one SampleStream, and the device memory that they share.
class PhyReceivers {
 public:
  /// Returns the maximum number of samples, at 20 MS/s, that a stream must keep between blocks.
  static int get_max_retained_samples();

  /// `capacity` is the maximum number of samples in a row of `stream`. PHYs that need more than
  /// `input_rate_hz` are disabled.
  PhyReceivers(Backend& backend, const SampleStream& stream, int capacity, double input_rate_hz,
               double false_alarm_rate);

  /// Appends to `frames` those that the stream's new samples complete. It synchronizes the back end
  /// once, unless a PHY needs another pass.
  void receive_frames(std::vector<DetectedFrame>& frames);

  /// Returns the earliest `order_position` that a frame can have if it has not been returned yet.
  int64_t get_horizon() const;
  /// Returns the earliest position that the PHYs, or the frames from the horizon on, still need.
  int64_t get_first_needed_position() const;
  /// Returns the ring that holds the decoded bits of every frame whose samples the stream holds.
  const BitRing& get_bit_ring() const { return bit_ring_; }

  void reset();

 private:
  struct Entry {
    std::unique_ptr<PhyReceiver> receiver;
    int history_samples;
    bool needs_pass;
  };

  Backend* backend_;
  Buffer<uint8_t> ring_bytes_;
  Buffer<unsigned> ring_cursor_;
  BitRing bit_ring_;
  Buffer<FcsTables> fcs_tables_;
  std::vector<Entry> entries_;
};

}  // namespace rfprint
