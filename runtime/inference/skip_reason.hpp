#pragma once

#include "rfprint/inference.hpp"

namespace rfprint {

/// Returns why `frame` cannot fill an input window of shape `window`, or Skip::kNone if it can.
inline Skip get_skip_reason(const Frame& frame, const WindowShape& window) {
  if (frame.get_cut_size() == 0) return Skip::kEmpty;
  return window.is_long_enough(frame) ? Skip::kNone : Skip::kTooShort;
}

}  // namespace rfprint
