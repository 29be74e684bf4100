#pragma once

#include "kernels/ops/atomic.hpp"

namespace rfprint {

/// A ring buffer in device memory for the decoded bits of frames with a valid FCS. A frame can be
/// reported several blocks after it was decoded, and its payload is then re-encoded from here.
struct BitRing {
  static constexpr int kMaxRecordBytes = 4352;
  static constexpr int kAlignment = 16;

  uint8_t* bytes;     ///< `capacity` + kMaxRecordBytes bytes, so that no record wraps around.
  unsigned* cursor;   ///< The number of bytes reserved so far, modulo 2^32.
  unsigned capacity;  ///< A power of two.

  /// Returns the offset in `bytes` of a new record of at most kMaxRecordBytes, which is a multiple
  /// of kAlignment. Only one lane of a team may call it.
  RF_HD int reserve_record(int byte_count) const {
    const auto aligned_count = static_cast<unsigned>(round_up(byte_count, kAlignment));
    return static_cast<int>(fetch_add(cursor, aligned_count) & (capacity - 1));
  }
};

}  // namespace rfprint
