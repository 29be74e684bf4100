// Argument validation and profiler ranges for the calls of rfprint/ops.hpp.
#pragma once

#include <array>
#include <string_view>
#include <type_traits>

#include "kernels/backend.hpp"
#include "rfprint/ops.hpp"

namespace rfprint::ops {

/// The limit on the elements of a convolution's internal matrices, whose kernels index floats with
/// 32-bit integers.
inline constexpr int64_t kMaxMatrixElementCount = int64_t{1} << 29;

/// The type under which kernels access elements of the public type T.
template <class T>
using KernelType =
    std::conditional_t<std::is_same_v<std::remove_const_t<T>, Complex64>,
                       std::conditional_t<std::is_const_v<T>, const Complex, Complex>, T>;

/// Lives for the duration of one public call. It holds the call's profiler range, and throws an
/// Error that begins with the call's name for each invalid argument. Valid arguments cause no heap
/// allocation.
class CallScope {
 public:
  /// `call_name` must be a string literal.
  CallScope(Backend& backend, const char* call_name);
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();

  [[noreturn]] void throw_error(std::string_view message) const;

  /// Requires min <= value <= max.
  void check_range(const char* name, int64_t value, int64_t min, int64_t max) const;
  /// Requires from 1 to kMaxElementCount elements.
  void check_element_count(const char* name, const Shape& shape) const;
  /// Also requires one dimension for each of `axis_names`.
  void check_axes(const char* name, const Shape& shape,
                  std::initializer_list<const char*> axis_names) const;

  /// Requires the shape (batch_size, channel_count, ...), and returns its first two dimensions and
  /// the product of the others.
  std::array<int, 3> check_channel_shape(const char* name, const Shape& shape) const;

  /// Checks a tensor's shape and memory, and returns its data. A tensor of const elements is an
  /// input and any other an output, which must not overlap another argument.
  template <class T>
  KernelType<T>* check_tensor(const char* name, TensorView<T> tensor, const Shape& expected_shape) {
    check_shape(name, tensor.shape, expected_shape);
    check_memory(
        {name, tensor.data, tensor.shape.get_element_count() * sizeof(T), !std::is_const_v<T>},
        sizeof(T));
    return reinterpret_cast<KernelType<T>*>(tensor.data);
  }

  /// As check_tensor(), but returns null for an omitted tensor.
  template <class T>
  KernelType<T>* check_optional_tensor(const char* name, TensorView<T> tensor,
                                       const Shape& expected_shape) {
    if (tensor.data == nullptr && tensor.shape == Shape{}) return nullptr;
    return check_tensor(name, tensor, expected_shape);
  }

  /// Checks that `workspace` has `required_bytes` that overlap no other argument, and returns it.
  void* check_workspace(const char* name, Workspace workspace, size_t required_bytes,
                        size_t alignment = 1);

 private:
  struct Region {
    const char* name;
    const void* data;
    size_t size_bytes;
    bool is_output;
  };
  static constexpr int kMaxRegions = 12;

  void check_shape(const char* name, const Shape& shape, const Shape& expected_shape) const;
  void check_memory(const Region& region, size_t alignment);

  Backend* backend_;
  const char* call_name_;
  std::array<Region, kMaxRegions> regions_{};
  int region_count_ = 0;
};

}  // namespace rfprint::ops
