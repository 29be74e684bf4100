// The interface between Receiver and the detector and decoder of one PHY.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "dsp/receiver/detected_frame.hpp"
#include "dsp/receiver/sample_stream.hpp"
#include "kernels/ops/bit_ring.hpp"
#include "kernels/ops/fcs.hpp"

namespace rfprint {

/// The constructor argument of a PhyReceiver. The objects that it points to outlive the receiver.
struct PhyReceiverContext {
  Backend* backend;
  const SampleStream* stream;   ///< Shared by all PHYs.
  int capacity;                 ///< The maximum number of samples in a row of `stream`.
  float cfar_threshold;         ///< For the Cfar operation that locates a frame's onset.
  BitRing bit_ring;             ///< Receives the decoded bits of frames with a valid FCS.
  const FcsTables* fcs_tables;  ///< In device memory.
};

/// Detects and decodes the frames of one PHY in all rows of a SampleStream. Its results must not
/// depend on how the input is split into chunks.
class PhyReceiver {
 public:
  PhyReceiver() = default;
  PhyReceiver(const PhyReceiver&) = delete;
  PhyReceiver& operator=(const PhyReceiver&) = delete;
  virtual ~PhyReceiver() = default;

  /// Enqueues the operations that search the newly appended samples and decode the frames that they
  /// complete. It must not synchronize the back end, and the number of operations must not depend
  /// on the number of rows or frames.
  virtual void enqueue_search() = 0;

  /// Appends the decoded frames to `frames`, after the back end has been synchronized. Once the
  /// stream has an input end, it appends all remaining frames. Returns true if it needs another
  /// enqueue_search() on the same samples, as when a buffer was too small for every frame.
  virtual bool collect_frames(std::vector<DetectedFrame>& frames) = 0;

  /// Returns the earliest `order_position` that a frame can have if it has not been returned yet.
  virtual int64_t get_horizon() const = 0;

  /// Restores the initial state. The stream restarts at position 0.
  virtual void reset() = 0;
};

/// One entry of the PHY registry.
struct PhyDescriptor {
  double min_rate_hz;                ///< The PHY is disabled for input at a lower sample rate.
  double max_carrier_hz = INFINITY;  ///< It is also disabled for a higher center frequency.
  /// The length of the longest frame in samples at 20 MS/s. The stream's capacity includes it.
  int max_frame_samples;
  int history_samples;  ///< Samples before the horizon that it and measure_frame() read.
  std::unique_ptr<PhyReceiver> (*make_receiver)(const PhyReceiverContext& context);
};

/// The value of PhyDescriptor::make_receiver for the class `ReceiverType`.
template <class ReceiverType>
std::unique_ptr<PhyReceiver> make_phy_receiver(const PhyReceiverContext& context) {
  return std::make_unique<ReceiverType>(context);
}

/// Returns every registered PHY. The registry is in phy_registry.cpp.
std::span<const PhyDescriptor> get_phy_registry();

}  // namespace rfprint
