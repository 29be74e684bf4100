#include "io/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "rfprint/error.hpp"

namespace rfprint {
namespace {

[[noreturn]] void throw_system_error(std::string_view name, const char* operation) {
  throw Error(fmt::format("{}: cannot {}: {}", name, operation, std::strerror(errno)));
}

FileHandle open_for_reading(const Path& path) {
  if (path == "-") return {stdin, [](std::FILE* /*file*/) { return 0; }};
  return {std::fopen(path.c_str(), "rbe"), &std::fclose};
}

FileHandle open_for_writing(const Path& path, int flags, unsigned mode) {
  const int descriptor = open_descriptor(path, O_WRONLY | flags, mode);
  return {descriptor < 0 ? nullptr : fdopen(descriptor, "wb"), &std::fclose};
}

/// Gives the file `descriptor` the owner, group, mode and access control list of `source`, if that
/// exists. Without the privilege to set the group, it removes the group's permissions instead. File
/// systems without permissions, such as FAT, reject these calls, so failures are ignored.
void copy_permissions(const Path& source, int descriptor) {
  struct stat status{};
  if (stat(source.c_str(), &status) != 0) return;
  constexpr const char* kAclAttribute = "system.posix_acl_access";
  std::string acl(size_t{1} << 16, 0);
  const ssize_t acl_bytes = getxattr(source.c_str(), kAclAttribute, acl.data(), acl.size());
  if (acl_bytes > 0) {
    fsetxattr(descriptor, kAclAttribute, acl.data(), acl_bytes, 0);
  } else {
    fremovexattr(descriptor, kAclAttribute);  // The directory's default list may have added one.
  }
  const bool has_same_group = fchown(descriptor, status.st_uid, status.st_gid) == 0 ||
                              fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
  fchmod(descriptor, status.st_mode & (has_same_group ? 0777 : 0707));
}

/// Ranks of one job write some files concurrently, each briefly.
constexpr std::chrono::seconds kOutputLockTimeout{10};

}  // namespace

int open_descriptor(const Path& path, int flags, unsigned mode) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, mode);
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int duplicate = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(descriptor);
  return duplicate;
}

bool is_same_file(int descriptor, const Path& path) {
  struct stat open_status{};
  struct stat path_status{};
  return fstat(descriptor, &open_status) == 0 && stat(path.c_str(), &path_status) == 0 &&
         open_status.st_dev == path_status.st_dev && open_status.st_ino == path_status.st_ino;
}

std::string read_file_prefix(const Path& path, size_t max_bytes) {
  std::error_code error;
  if (path == "-" || !is_regular_file(path, error)) return "";
  const FileHandle file = open_for_reading(path);
  std::string prefix(max_bytes, 0);
  prefix.resize(file ? std::fread(prefix.data(), 1, max_bytes, file.get()) : 0);
  return prefix;
}

std::string get_extension(const Path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

InputFile::InputFile(const Path& path)
    : name_(get_display_name(path)), file_(open_for_reading(path)) {
  struct stat status{};
  if (!file_ || fstat(get_descriptor(), &status) != 0) throw_system_error(name_, "open");
  if (S_ISDIR(status.st_mode)) throw Error(name_ + ": is a directory; expected a file");
  if (S_ISFIFO(status.st_mode)) fcntl(get_descriptor(), F_SETPIPE_SZ, 1 << 20);
  if (S_ISREG(status.st_mode)) size_ = status.st_size - lseek(get_descriptor(), 0, SEEK_CUR);
}

void InputFile::skip(uint64_t bytes) const {
  if (bytes > 0 && lseek(get_descriptor(), static_cast<off_t>(bytes), SEEK_CUR) < 0)
    throw_system_error(name_, "seek");
}

bool InputFile::wait_until_readable(std::chrono::milliseconds timeout) const {
  pollfd input{get_descriptor(), POLLIN, 0};
  return poll(&input, 1, static_cast<int>(timeout.count())) > 0;
}

std::optional<size_t> InputFile::read_some(std::span<std::byte> destination) {
  const ssize_t count = read(get_descriptor(), destination.data(), destination.size());
  if (count < 0 && errno != EINTR && errno != EAGAIN) throw_system_error(name_, "read");
  return count == 0 ? std::nullopt : std::optional<size_t>(std::max<ssize_t>(count, 0));
}

MappedFile::MappedFile(const Path& path) {
  const InputFile file(path);
  const std::optional<uint64_t> size = file.size();
  if (!size) throw Error(file.get_name() + ": must be a regular file, not a pipe or a device");
  if (*size == 0) throw Error(file.get_name() + ": the file is empty");
  size_ = *size;
  void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.get_descriptor(), 0);
  if (data == MAP_FAILED) throw_system_error(file.get_name(), "map");
  data_.reset(static_cast<const char*>(data),
              [data, size = size_](const char* /*mapping*/) { munmap(data, size); });
}

OutputFile::OutputFile(Path path)
    : path_(std::move(path)),
      lock_(std::in_place, path_, kOutputLockTimeout),
      file_(nullptr, &std::fclose) {
  const Path& target = lock_->get_resolved_path();
  // A replacement is private until commit() gives it the permissions of the existing file.
  const unsigned mode = exists(target) ? 0600 : 0666;
  for (int attempt = 0; !file_; ++attempt) {
    temporary_path_ = target.parent_path() /
                      fmt::format(".{}.{}-{}.part", target.filename().string(), getpid(), attempt);
    file_ = open_for_writing(temporary_path_, O_CREAT | O_EXCL, mode);
    if (!file_ && errno != EEXIST) throw_system_error(path_.string(), "write");
  }
}

OutputFile::OutputFile(int descriptor)
    : path_("temporary file"),
      file_(fdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w"), &std::fclose) {
  if (!file_) throw_system_error(path_.string(), "write");
}

OutputFile::~OutputFile() {
  if (file_ && lock_) unlink(temporary_path_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) {
    throw_system_error(path_.string(), "write");
  }
}

void OutputFile::rewind() {
  if (std::fseek(file_.get(), 0, SEEK_SET) != 0) throw_system_error(path_.string(), "write");
}

void OutputFile::commit() {
  if (!lock_) {
    if (std::fclose(file_.release()) != 0) throw_system_error(path_.string(), "write");
    return;
  }
  copy_permissions(lock_->get_resolved_path(), fileno(file_.get()));
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0 ||
      std::rename(temporary_path_.c_str(), lock_->get_resolved_path().c_str()) != 0) {
    throw_system_error(path_.string(), "write");
  }
  file_.reset();
  lock_.reset();
}

UnbufferedFile::UnbufferedFile(Path path, bool truncate_file)
    : path_(std::move(path)),
      file_(open_for_writing(path_, truncate_file ? O_CREAT | O_TRUNC : 0, 0666)) {
  if (!file_) throw_system_error(path_.string(), "write");
}

void UnbufferedFile::append(std::span<const std::byte> bytes, size_t record_bytes) {
  const int descriptor = fileno(file_.get());
  const uint64_t previous_size = size_;
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) {
      const int saved_errno = errno;
      std::error_code ignored;
      resize_file(path_, size_ - size_ % record_bytes, ignored);
      errno = saved_errno;
      throw_system_error(path_.string(), "write");
    }
    size_ += count;
    bytes = bytes.subspan(count);
  }
  // Start writeback incrementally, so that the kernel does not block the writer to flush a large
  // backlog of dirty pages.
  constexpr uint64_t kWritebackBytes = 8 << 20;
  if (size_ / kWritebackBytes > previous_size / kWritebackBytes)
    sync_file_range(descriptor, 0, static_cast<off64_t>(size_ / kWritebackBytes * kWritebackBytes),
                    SYNC_FILE_RANGE_WRITE);
}

void UnbufferedFile::write_at(uint64_t offset, std::string_view bytes) {
  if (pwrite(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(offset)) !=
      std::ssize(bytes))
    throw_system_error(path_.string(), "write");
}

void UnbufferedFile::flush() {
  if (fdatasync(fileno(file_.get())) != 0) throw_system_error(path_.string(), "write");
}

void require_writable(const Path& path) { const OutputFile probe(path); }

void write_file(const Path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace rfprint
