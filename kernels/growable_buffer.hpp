#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "kernels/buffer.hpp"

namespace rfprint {

/// One of the types of buffer.hpp that is allocated on first use, and replaced when it is too
/// small.
template <class Storage>
class GrowableBuffer {
 public:
  /// Returns a buffer of at least `size` elements. Growth discards the contents, and synchronizes
  /// the back end. `arguments` follow the size in the call of the constructor.
  template <class... Arguments>
  Storage& reserve(Backend& backend, size_t size, Arguments... arguments) {
    // The minimum and the headroom keep the variation between blocks from causing more growth.
    constexpr size_t kMinSize = (size_t{256} << 10) / sizeof(typename Storage::Element);
    if (!storage_ || storage_->size() < size)
      storage_.emplace(backend, std::max(std::bit_ceil(size + size / 4), kMinSize), arguments...);
    return *storage_;
  }

  /// Returns the buffer. reserve() must have been called.
  const Storage* operator->() const { return &*storage_; }

 private:
  std::optional<Storage> storage_;
};

}  // namespace rfprint
