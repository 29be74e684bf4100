// File I/O whose errors include the path.
#pragma once

#include <chrono>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "io/output_lock.hpp"
#include "rfprint/packet.hpp"

namespace rfprint {

using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Returns `path` as shown in messages, which is "standard input" for "-".
inline std::string get_display_name(const Path& path) {
  return path == "-" ? "standard input" : path.string();
}
/// Returns the extension of `path` in lower case, with the leading dot.
std::string get_extension(const Path& path);

/// Calls open() with O_CLOEXEC. The result is never 0, 1 or 2, so that a process whose standard
/// streams are closed does not print into the file. Returns -1 and sets errno on failure.
int open_descriptor(const Path& path, int flags, unsigned mode);
/// Returns whether `path` exists and is the file that `descriptor` has open.
bool is_same_file(int descriptor, const Path& path);
/// Returns the first `max_bytes` bytes of a regular file, or an empty string for any other path.
std::string read_file_prefix(const Path& path, size_t max_bytes);

/// A file or a pipe that is read sequentially. The path "-" is standard input.
class InputFile {
 public:
  explicit InputFile(const Path& path);

  /// Returns the display name for messages.
  const std::string& get_name() const { return name_; }
  /// Returns the size in bytes, or nullopt for a pipe.
  std::optional<uint64_t> size() const { return size_; }
  int get_descriptor() const { return fileno(file_.get()); }

  /// Seeks forward by `bytes`. Requires a regular file unless `bytes` is 0.
  void skip(uint64_t bytes) const;
  /// Waits up to `timeout`, and returns whether read_some() would return without blocking.
  bool wait_until_readable(std::chrono::milliseconds timeout) const;
  /// Reads the available bytes, blocking until there is at least one or a signal interrupts the
  /// read. Returns the byte count, or nullopt at end of file.
  std::optional<size_t> read_some(std::span<std::byte> destination);

 private:
  std::string name_;
  FileHandle file_;
  std::optional<uint64_t> size_;
};

/// A read-only memory mapping of a non-empty regular file. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  std::string_view get_bytes() const { return {data_.get(), size_}; }

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

/// Writes a file atomically. Data goes to a temporary file, which commit() renames to the path.
/// Destruction without commit() removes the temporary file and leaves the path unchanged. It holds
/// the path's OutputLock, and a file that it replaces keeps its permissions and owner.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  /// Writes to the empty file that `descriptor` has open, without a lock or a rename. The caller
  /// keeps ownership of `descriptor`.
  explicit OutputFile(int descriptor);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  template <class T>
  void write_array(std::span<const T> values) {
    write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }
  /// Seeks to offset 0, for example to overwrite a header.
  void rewind();
  void commit();

 private:
  Path path_;
  std::optional<OutputLock> lock_;  // Released by commit().
  Path temporary_path_;
  FileHandle file_;
};

/// Writes directly to the path without user-space buffering, so that written data survives SIGKILL.
class UnbufferedFile {
 public:
  /// If `truncate_file` is true, creates or truncates the file. Otherwise the file must exist.
  UnbufferedFile(Path path, bool truncate_file);

  /// Appends `bytes`. On failure, truncates the file to a multiple of `record_bytes` and throws
  /// Error.
  void append(std::span<const std::byte> bytes, size_t record_bytes);
  void write_at(uint64_t offset, std::string_view bytes);
  void flush();

 private:
  Path path_;
  FileHandle file_;
  uint64_t size_ = 0;
};

/// Throws Error if an OutputFile cannot be created at `path`, so that a long job can fail early.
void require_writable(const Path& path);
/// Writes `bytes` to `path` atomically.
void write_file(const Path& path, std::string_view bytes);

}  // namespace rfprint
