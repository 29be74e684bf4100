// Owning arrays in a back end's memory. The back end must outlive them.
#pragma once

#include <cassert>
#include <memory>
#include <span>
#include <vector>

#include "kernels/backend.hpp"

namespace rfprint {

/// An uninitialized array in device memory or pinned host memory.
template <class T>
class Buffer {
 public:
  using Element = T;

  Buffer() = default;
  Buffer(Backend& backend, size_t size, MemoryKind memory_kind = MemoryKind::kDevice)
      : data_(
            size == 0 ? nullptr : static_cast<T*>(backend.allocate(size * sizeof(T), memory_kind)),
            Deleter{&backend, memory_kind}),
        size_(size) {}
  Buffer(Backend& backend, std::span<const T> values) : Buffer(backend, values.size()) {
    write(values);
  }

  T* data() const { return data_.get(); }
  size_t size() const { return size_; }

  void fill_zero() { get_backend().fill_zero(data(), size_ * sizeof(T)); }

  /// Overwrites the first `values.size()` elements, and synchronizes the back end.
  void write(std::span<const T> values) {
    assert(values.size() <= size_);
    get_backend().upload(data(), values.data(), values.size_bytes());
    get_backend().wait();
  }

  /// Returns a host copy of all elements, after earlier work on the back end has finished.
  std::vector<T> read() const {
    std::vector<T> values(size_);
    get_backend().download(values.data(), data(), size_ * sizeof(T));
    get_backend().wait();
    return values;
  }

 private:
  struct Deleter {
    Backend* backend;
    MemoryKind memory_kind;
    void operator()(T* pointer) const { backend->deallocate(pointer, memory_kind); }
  };

  Backend& get_backend() const { return *data_.get_deleter().backend; }

  std::unique_ptr<T, Deleter> data_{nullptr, Deleter{}};
  size_t size_ = 0;
};

/// A pinned host array and its device copy. With unified memory they are one array, and the copies
/// do nothing. Copies are asynchronous: synchronize the back end before accessing the host array.
template <class T>
class MirroredBuffer {
 public:
  using Element = T;

  MirroredBuffer(Backend& backend, size_t size)
      : backend_(&backend),
        is_unified_(backend.get_traits().has_unified_memory),
        host_(backend, size, MemoryKind::kPinnedHost),
        device_(backend, is_unified_ ? 0 : size) {}

  T* get_host_data() const { return host_.data(); }
  T* get_device_data() const { return is_unified_ ? host_.data() : device_.data(); }
  size_t size() const { return host_.size(); }

  /// Enqueues a copy of elements [`first`, `first` + `count`) to the device.
  void upload(size_t first, size_t count) const {
    if (is_unified_) return;
    backend_->upload(device_.data() + first, host_.data() + first, count * sizeof(T));
  }

  /// Like upload(), on the prefetch stream. Call Backend::wait_for_prefetch() before using them.
  void prefetch(size_t first, size_t count) const {
    if (is_unified_) return;
    backend_->prefetch(device_.data() + first, host_.data() + first, count * sizeof(T));
  }

  /// Enqueues a copy of the first `count` elements to the host.
  void download(size_t count) const {
    if (!is_unified_) backend_->download(host_.data(), device_.data(), count * sizeof(T));
  }

 private:
  Backend* backend_;
  bool is_unified_;
  Buffer<T> host_;
  Buffer<T> device_;
};

/// Passes the caller's host arrays, of at most `capacity` elements, to and from operations. With
/// unified memory it allocates nothing, and operations use the host arrays in place.
template <class T>
class TransferBuffer {
 public:
  using Element = T;

  TransferBuffer(Backend& backend, size_t capacity)
      : backend_(&backend),
        is_unified_(backend.get_traits().has_unified_memory),
        capacity_(capacity),
        device_(backend, is_unified_ ? 0 : capacity) {}

  size_t size() const { return capacity_; }

  /// Enqueues a copy of `host`, and returns the address from which operations read it.
  const T* upload(std::span<const T> host) const {
    if (is_unified_) return host.data();
    assert(host.size() <= device_.size());
    backend_->upload(device_.data(), host.data(), host.size_bytes());
    return device_.data();
  }

  /// Returns the address to which an operation writes a result that is destined for `host`.
  T* get_output(T* host) const { return is_unified_ ? host : device_.data(); }

  /// Enqueues a copy of the result at get_output(host.data()) to `host`.
  void download(std::span<T> host) const {
    if (is_unified_) return;
    assert(host.size() <= device_.size());
    backend_->download(host.data(), device_.data(), host.size_bytes());
  }

 private:
  Backend* backend_;
  bool is_unified_;
  size_t capacity_;
  Buffer<T> device_;
};

}  // namespace rfprint
