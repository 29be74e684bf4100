#include "io/safetensors.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "kernels/base/cancellation.hpp"
#include "rfprint/error.hpp"

namespace rfprint {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little);
constexpr size_t kLengthBytes = sizeof(uint64_t);
/// Bytes reserved for the JSON header. The format allows padding it with spaces.
constexpr uint64_t kHeaderBytes = 16384 - kLengthBytes;

size_t count_elements(const TensorShape& shape) {
  return std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
}

std::optional<uint64_t> parse_header_length(std::string_view bytes) {
  constexpr uint64_t kMaxHeaderBytes = 100'000'000;
  if (bytes.size() < kLengthBytes + 2 || bytes.substr(kLengthBytes, 2) != "{\"")
    return std::nullopt;
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  return length >= 2 && length <= kMaxHeaderBytes ? std::optional(length) : std::nullopt;
}

uint32_t update_crc(uint32_t crc, std::string_view bytes) {
  // zlib resets the CRC for a null pointer, which an empty view may have.
  return bytes.empty() ? crc
                       : crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// Returns the CRC-32 of the metadata followed by each tensor's name, shape and data, all in order
/// of name. It is independent of the file's layout, so another program may rewrite the container.
std::string combine_checksums(const std::map<std::string, std::string>& metadata,
                              const std::map<std::string, TensorEntry>& tensors) {
  uint32_t crc = 0;
  for (const auto& [key, value] : metadata) {
    if (key != kChecksumKey) crc = update_crc(crc, key + value);
  }
  for (const auto& [name, tensor] : tensors) {
    crc = update_crc(crc, name);
    crc = update_crc(crc, {reinterpret_cast<const char*>(tensor.shape.data()),
                           tensor.shape.size() * sizeof(size_t)});
    crc = crc32_combine(crc, tensor.crc, static_cast<z_off_t>(tensor.end - tensor.begin));
  }
  return fmt::format("{:08x}", crc);
}

}  // namespace

bool TensorReader::is_safetensors_file(const Path& path) {
  return is_regular_file(path) && file_size(path) > 0 &&
         parse_header_length(MappedFile(path).get_bytes());
}

TensorReader::TensorReader(const Path& path) : name_(path.string()), file_(path) {
  const std::optional<uint64_t> length = parse_header_length(file_.get_bytes());
  if (!length) throw Error(name_ + ": not a model or a packet set (a safetensors file)");
  if (kLengthBytes + *length > file_.get_bytes().size())
    throw_corrupt_file_error("the header is truncated");
  data_ = file_.get_bytes().substr(kLengthBytes + *length);
  try {
    const Json header = Json::parse(file_.get_bytes().substr(kLengthBytes, *length));
    for (const auto& [key, value] : header.items()) {
      if (key == "__metadata__") {
        value.get_to(metadata_);
        continue;
      }
      const auto [begin, end] = value.at("data_offsets").get<std::array<size_t, 2>>();
      if (begin > end || end > data_.size())
        throw_corrupt_file_error(fmt::format("tensor '{}' is truncated", key));
      tensors_[key] = {value.at("dtype"), value.at("shape"), begin, end};
    }
  } catch (const Json::exception& error) {
    throw_corrupt_file_error(error.what());
  }
}

std::string TensorReader::compute_checksum() const {
  constexpr size_t kChunkBytes = size_t{1} << 26;
  std::map<std::string, TensorEntry> tensors = tensors_;
  size_t total_bytes = 0;
  for (auto& [name, tensor] : tensors) {
    total_bytes += tensor.end - tensor.begin;
    if (total_bytes > data_.size()) throw_corrupt_file_error("its tensors overlap");
    for (size_t offset = tensor.begin; offset < tensor.end; offset += kChunkBytes) {
      if (offset > tensor.begin) throw_if_stop_requested();
      tensor.crc =
          update_crc(tensor.crc, data_.substr(offset, std::min(kChunkBytes, tensor.end - offset)));
    }
  }
  return combine_checksums(metadata_, tensors);
}

void TensorReader::throw_corrupt_file_error(std::string_view reason) const {
  throw Error(fmt::format("{}: the file is corrupt: {}", name_, reason));
}

std::string TensorReader::get_metadata(const std::string& key) const {
  const auto found = metadata_.find(key);
  return found == metadata_.end() ? "" : found->second;
}

const TensorEntry& TensorReader::get_entry(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end())
    throw_corrupt_file_error(fmt::format("tensor '{}' is missing", name));
  return found->second;
}

std::string_view TensorReader::get_bytes(const std::string& name, std::string_view dtype,
                                         size_t element_bytes) const {
  const TensorEntry& tensor = get_entry(name);
  const std::string_view found = data_.substr(tensor.begin, tensor.end - tensor.begin);
  if (tensor.dtype != dtype || found.size() != count_elements(tensor.shape) * element_bytes ||
      reinterpret_cast<uintptr_t>(found.data()) % element_bytes != 0) {
    throw_corrupt_file_error(
        fmt::format("'{}' is not an aligned {} tensor of the shape in the header", name, dtype));
  }
  return found;
}

TensorWriter::TensorWriter(const Path& path) : file_(path) {
  file_.write(std::string(kLengthBytes + kHeaderBytes, ' '));
}

TensorWriter::TensorWriter(int descriptor) : file_(descriptor) {
  file_.write(std::string(kLengthBytes + kHeaderBytes, ' '));
}

void TensorWriter::append_bytes(const std::string& name, std::string_view dtype,
                                size_t element_bytes, std::string_view bytes,
                                const TensorShape& row_shape) {
  const auto [found, is_inserted] =
      tensors_.try_emplace(name, TensorEntry{std::string(dtype), {0}, size_, size_});
  TensorEntry& tensor = found->second;
  if (tensor.end != size_ || size_ % element_bytes != 0)
    throw std::logic_error("tensor out of order: " + name);
  if (is_inserted) std::ranges::copy(row_shape, std::back_inserter(tensor.shape));
  tensor.shape[0] += bytes.size() / element_bytes / count_elements(row_shape);
  tensor.end = size_ += bytes.size();
  tensor.crc = update_crc(tensor.crc, bytes);
  file_.write(bytes);
}

void TensorWriter::commit(std::map<std::string, std::string> metadata) {
  metadata[kChecksumKey] = combine_checksums(metadata, tensors_);
  Json header{{"__metadata__", metadata}};
  for (const auto& [name, tensor] : tensors_) {
    header[name] = {{"dtype", tensor.dtype},
                    {"shape", tensor.shape},
                    {"data_offsets", {tensor.begin, tensor.end}}};
  }
  const std::string text = header.dump();
  if (text.size() > kHeaderBytes) throw std::logic_error("too many tensors for the header");
  file_.rewind();
  file_.write_array(std::span(&kHeaderBytes, 1));
  file_.write(text);
  file_.commit();
}

}  // namespace rfprint
