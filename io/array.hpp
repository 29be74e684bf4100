// N-dimensional arrays of numbers or strings, independent of the file format that stores them.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <vector>

#include "io/file.hpp"
#include "rfprint/error.hpp"

namespace rfprint {

/// A strided view of numbers, a list of strings, or a MATLAB cell array of numeric arrays.
struct Array {
  enum class Kind : uint8_t { kSigned, kUnsigned, kFloat, kText, kCell };

  /// Upper bound on the compression ratio of deflate. A header that implies more is corrupt.
  static constexpr double kMaxCompressionRatio = 1040;

  bool is_text() const { return kind == Kind::kText; }
  /// Returns the product of `shape` as a double, so that a corrupt shape cannot overflow it.
  double get_element_count() const {
    double product = 1;
    for (const size_t length : shape) product *= static_cast<double>(length);
    return product;
  }
  size_t size() const { return static_cast<size_t>(get_element_count()); }

  /// Sets `strides` for a contiguous array in row-major or column-major order.
  void set_contiguous_strides(size_t element_bytes, bool column_major) {
    strides.resize(shape.size());
    for (size_t i = 0; i < shape.size(); ++i) {
      const size_t axis = column_major ? i : shape.size() - 1 - i;
      strides[axis] = static_cast<ptrdiff_t>(element_bytes);
      element_bytes *= shape[axis];
    }
  }

  // `index` is a flat index in row-major order, regardless of `strides`.

  ptrdiff_t get_byte_offset(size_t index) const;
  double get_number(size_t index) const;
  /// Returns an element as UTF-8. An integral value has no decimal point, even in a float array.
  std::string get_text(size_t index) const;
  /// Converts `count` scalars that are `stride` bytes apart and writes them to every second float
  /// of `destination`. Integers are scaled as by SampleFormat::convert.
  void read_components(const std::byte* source, ptrdiff_t stride, size_t count,
                       float* destination) const;

  /// Returns the type and shape, such as "complex64 (300, 1024)".
  std::string describe() const;

  Kind kind = Kind::kFloat;
  size_t scalar_bytes = 0;  ///< Size of one scalar, or of one component of a complex number.
  bool is_complex = false;
  bool is_byte_swapped = false;  ///< Whether the byte order differs from the host's.
  std::vector<size_t> shape{};
  std::vector<ptrdiff_t> strides{};      ///< In bytes.
  const std::byte* data = nullptr;       ///< The first element, or its real component.
  const std::byte* imaginary = nullptr;  ///< The first imaginary component; uses `strides`.
  std::vector<std::string> strings{};    ///< The elements, if `is_text()`.
  std::shared_ptr<const void> owner{};   ///< Keeps `data` and `imaginary` alive.
  /// The elements in column-major order, for Kind::kCell. `is_complex` is true if any of them is.
  std::vector<Array> cells{};
  bool is_from_matlab = false;  ///< MATLAB has no convention for which axis holds the samples.
  bool is_boolean = false;      ///< Whether the integers are Booleans.
};

/// A named array in a file, whose data is loaded on demand.
struct ArrayEntry {
  std::string name;
  Array header;  ///< Type and shape, without data. `scalar_bytes` is 0 for an unsupported type.
  std::function<Array()> load;
  /// Whether it is an HDF5 attribute, whose `name` is that of its owner, a slash, and its own. Its
  /// `header` is not set.
  bool is_attribute = false;
};

/// Throws Error if `stored_bytes` cannot contain the array even at the maximum compression ratio.
inline void require_plausible_size(const Array& header, double stored_bytes) {
  const double claimed_bytes =
      header.get_element_count() * static_cast<double>(header.scalar_bytes);
  if (claimed_bytes > stored_bytes * Array::kMaxCompressionRatio)
    throw Error(
        fmt::format("the array is truncated or corrupt: its shape requires {:g} bytes, but at most "
                    "{:g} are stored",
                    claimed_bytes, stored_bytes));
}

}  // namespace rfprint
