#pragma once

#include "rfprint/packet.hpp"

namespace rfprint {

/// Passes every call to another sink. It is the base class of sinks that transform packets.
class ForwardingSink : public PacketSink {
 public:
  explicit ForwardingSink(PacketSink& sink) : sink_(&sink) {}

  bool needs_host_samples() const override { return sink_->needs_host_samples(); }
  void begin(const Recording& recording) override { sink_->begin(recording); }
  void take(std::span<const Packet> packets) override { sink_->take(packets); }
  void gap(const GapEvent& event) override { sink_->gap(event); }
  void progress(const StreamStatistics& statistics) override { sink_->progress(statistics); }
  void end(int64_t undetected_count) override { sink_->end(undetected_count); }

 private:
  PacketSink* sink_;
};

}  // namespace rfprint
