// The safetensors container: an 8-byte length, a JSON header, and little-endian arrays.
#pragma once

#include <map>
#include <vector>

#include "io/file.hpp"

namespace rfprint {

using TensorShape = std::vector<size_t>;

template <class T>
constexpr std::string_view get_dtype_name() {
  if (std::is_same_v<T, float>) return "F32";
  if (std::is_same_v<T, double>) return "F64";
  if (std::is_same_v<T, int32_t>) return "I32";
  if (std::is_same_v<T, int64_t>) return "I64";
  if (std::is_same_v<T, uint64_t>) return "U64";
  static_assert(sizeof(T) != 2);
  return "U8";
}

struct TensorEntry {
  std::string dtype;
  TensorShape shape;
  size_t begin = 0;  ///< Byte offset from the end of the header.
  size_t end = 0;    ///< Exclusive.
  uint32_t crc = 0;  ///< The CRC-32 of the data. Only TensorWriter maintains it.
};

/// The metadata key of the checksum: 8 hexadecimal digits, which docs/files.md defines.
inline constexpr const char* kChecksumKey = "crc32";

/// Reads tensors from a memory-mapped file. Accessors throw Error if a tensor is missing or has
/// another dtype.
class TensorReader {
 public:
  /// Returns whether `path` is a regular file that starts with a safetensors header.
  static bool is_safetensors_file(const Path& path);

  explicit TensorReader(const Path& path);

  /// Returns the metadata value for `key`, or an empty string if it is absent.
  std::string get_metadata(const std::string& key) const;
  bool contains(const std::string& name) const { return tensors_.contains(name); }
  const TensorShape& get_shape(const std::string& name) const { return get_entry(name).shape; }

  /// Returns a view of the mapped file, valid while any copy of this reader exists.
  template <class T>
  std::span<const T> get_values(const std::string& name) const {
    const std::string_view found = get_bytes(name, get_dtype_name<T>(), sizeof(T));
    return {reinterpret_cast<const T*>(found.data()), found.size() / sizeof(T)};
  }
  std::string_view get_text(const std::string& name) const { return get_bytes(name, "U8", 1); }

  /// Reads every tensor, and returns the value that kChecksumKey must have.
  std::string compute_checksum() const;

  /// Throws Error with the file's path and `reason`.
  [[noreturn]] void throw_corrupt_file_error(std::string_view reason) const;

 private:
  const TensorEntry& get_entry(const std::string& name) const;
  std::string_view get_bytes(const std::string& name, std::string_view dtype,
                             size_t element_bytes) const;

  std::string name_;
  MappedFile file_;
  std::string_view data_;
  std::map<std::string, TensorEntry> tensors_;
  std::map<std::string, std::string> metadata_;
};

/// Streams tensors to a file, and writes the header on commit(). Append tensors in order of
/// decreasing element size, so that each is aligned without padding.
class TensorWriter {
 public:
  explicit TensorWriter(const Path& path);
  /// Writes to an open, empty file, as OutputFile does.
  explicit TensorWriter(int descriptor);

  /// Appends rows of shape `row_shape` to tensor `name`. All calls for one tensor must be
  /// consecutive.
  template <class T>
  void append(const std::string& name, std::span<const T> values,
              const TensorShape& row_shape = {}) {
    append_bytes(name, get_dtype_name<T>(), sizeof(T),
                 {reinterpret_cast<const char*>(values.data()), values.size_bytes()}, row_shape);
  }
  void append_text(const std::string& name, std::string_view text) {
    append(name, std::span(text));
  }

  /// Writes the header, with `metadata` and the checksum, and moves the file to its path.
  void commit(std::map<std::string, std::string> metadata);

 private:
  void append_bytes(const std::string& name, std::string_view dtype, size_t element_bytes,
                    std::string_view bytes, const TensorShape& row_shape);

  OutputFile file_;
  std::map<std::string, TensorEntry> tensors_;
  size_t size_ = 0;
};

}  // namespace rfprint
