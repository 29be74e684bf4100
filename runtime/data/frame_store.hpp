#pragma once

#include "rfprint/frame.hpp"

namespace rfprint {

/// Random access to immutable frames. Its functions may be called from several threads.
class FrameStore {
 public:
  virtual ~FrameStore() = default;

  /// Returns a stored frame, or else fills and returns `buffer`. The result may lack `psdu`, and
  /// unless `needs_samples` also `cut.samples` and `payload`. Throws Error if the frame is corrupt.
  virtual const Frame& get_frame(size_t index, Frame& buffer, bool needs_samples) const = 0;
  /// Returns the frame's decoded bytes, or none if they are not stored.
  virtual std::span<const uint8_t> get_psdu(size_t /*index*/) const { return {}; }
};

}  // namespace rfprint
