#pragma once

#include <cstdint>

#include "kernels/base/math.hpp"

namespace rfprint::ops {

/// Divides a caller's workspace of any alignment into aligned buffers.
class WorkspaceLayout {
 public:
  /// That of the widest SIMD load. GPU kernels need 16 bytes.
  static constexpr size_t kAlignment = 64;

  /// The position of one buffer in the workspace.
  struct Slot {
    template <class T = void>
    T* get_pointer(void* workspace) const {
      const size_t padding = -reinterpret_cast<uintptr_t>(workspace) % kAlignment;
      return reinterpret_cast<T*>(static_cast<char*>(workspace) + padding + offset);
    }

    size_t offset = 0;
  };

  Slot add_buffer(size_t size_bytes) {
    const Slot slot{end_offset_};
    end_offset_ += round_up(size_bytes, kAlignment);
    return slot;
  }

  template <class T>
  Slot add_array(size_t element_count) {
    return add_buffer(element_count * sizeof(T));
  }

  /// Returns the bytes that the buffers added so far need, including the worst-case padding.
  size_t get_size() const { return end_offset_ + kAlignment - 1; }

 private:
  size_t end_offset_ = 0;
};

}  // namespace rfprint::ops
