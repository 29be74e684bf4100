#include "io/formats/numpy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <regex>

#include "io/archive.hpp"
#include "io/formats/array_probe.hpp"
#include "io/formats/registry.hpp"
#include "kernels/base/math.hpp"

namespace rfprint {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kMaxNpyHeaderBytes = 10'000;

struct NpyHeader {
  Array array;
  size_t data_offset = 0;  ///< Byte offset of the first element.
  size_t element_bytes = 0;
  bool is_utf32 = false;  ///< Whether strings are UTF-32 (dtype U) or bytes (dtype S).
};

/// Parses the header in `bytes`, which is a prefix of a .npy file of `size` bytes.
NpyHeader parse_npy_header(std::string_view bytes, uint64_t size) {
  if (bytes.size() < 12 || !bytes.starts_with(kNpyMagic))
    throw Error("not a NumPy array: the .npy magic string is missing");
  const size_t prefix_bytes = bytes[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[8], prefix_bytes - 8);
  if (length > kMaxNpyHeaderBytes || prefix_bytes + length > bytes.size())
    throw Error(fmt::format(
        "the .npy header is truncated or too long: its length is {} bytes, and the limit is {}",
        length, kMaxNpyHeaderBytes));
  const std::string text(bytes.substr(prefix_bytes, length));
  if (text.find("|O'") != std::string::npos)
    throw Error(
        "the array contains pickled Python objects, which are never loaded; save it with "
        ".astype(str) or a "
        "numeric type");
  static const std::regex type_pattern(R"('descr': ?'([<>|=])([biufcSU])(\d{1,6})')");
  static const std::regex shape_pattern(R"('shape': ?\(([0-9L, ]{0,200})\))");
  static const std::regex digits_pattern(R"(\d+)");
  std::smatch type;
  std::smatch shape;
  if (!std::regex_search(text, type, type_pattern) ||
      !std::regex_search(text, shape, shape_pattern))
    throw Error("the dtype is not numeric or string, or the .npy header is corrupt");
  const char type_code = *type[2].first;
  NpyHeader header{{},
                   prefix_bytes + length,
                   std::stoul(type[3]) * (type_code == 'U' ? 4 : 1),
                   type_code == 'U'};
  Array& array = header.array;
  array.kind = type_code == 'S' || type_code == 'U'   ? Array::Kind::kText
               : type_code == 'f' || type_code == 'c' ? Array::Kind::kFloat
               : type_code == 'i'                     ? Array::Kind::kSigned
                                                      : Array::Kind::kUnsigned;
  array.is_complex = type_code == 'c';
  array.is_boolean = type_code == 'b';
  array.is_byte_swapped = type[1] == ">";
  array.scalar_bytes = header.element_bytes / (array.is_complex ? 2 : 1);
  const bool is_supported_size = std::has_single_bit(header.element_bytes) &&
                                 array.scalar_bytes <= 8 &&
                                 array.scalar_bytes >= (array.kind == Array::Kind::kFloat ? 2 : 1);
  if (array.is_text() ? header.element_bytes == 0 : !is_supported_size)
    throw Error(fmt::format("dtype '{}' with {}-byte elements is not supported", type_code,
                            header.element_bytes));
  for (std::sregex_iterator match(shape[1].first, shape[1].second, digits_pattern);
       match != std::sregex_iterator(); ++match)
    array.shape.push_back(std::strtoull(match->str().c_str(), nullptr, 10));
  const double claimed_bytes =
      array.get_element_count() * static_cast<double>(header.element_bytes);
  if (claimed_bytes != static_cast<double>(size - header.data_offset))
    throw Error(fmt::format(
        "the array is truncated or corrupt: its shape requires {:g} bytes, but {} are stored",
        claimed_bytes, size - header.data_offset));
  array.set_contiguous_strides(header.element_bytes, text.find("True") != std::string::npos);
  return header;
}

std::string decode_npy_string(const NpyHeader& header, const char* element) {
  if (!header.is_utf32) return {element, strnlen(element, header.element_bytes)};
  std::u32string code_points(header.element_bytes / 4, 0);
  std::memcpy(code_points.data(), element, header.element_bytes);
  for (char32_t& code_point : code_points) {
    if (header.array.is_byte_swapped) code_point = __builtin_bswap32(code_point);
    if (code_point > 0x10FFFF || (code_point >= 0xD800 && code_point < 0xE000))
      throw Error("a string contains an invalid Unicode code point");
  }
  return Path(code_points.c_str()).string();
}

Array parse_npy(std::string_view bytes, std::shared_ptr<const void> owner) {
  const NpyHeader header = parse_npy_header(bytes, bytes.size());
  Array array = header.array;
  array.owner = std::move(owner);
  array.data = reinterpret_cast<const std::byte*>(bytes.data() + header.data_offset);
  if (array.is_complex) array.imaginary = array.data + array.scalar_bytes;
  for (size_t i = 0; array.is_text() && i < array.size(); ++i)
    array.strings.push_back(
        decode_npy_string(header, bytes.data() + header.data_offset + array.get_byte_offset(i)));
  return array;
}

ArchiveReader open_npz(const MappedFile& file) {
  return {file, ArchiveReader::Kind::kZip, "a .npz file"};
}

/// Returns one unnamed array, which is a view of the mapped file.
std::vector<ArrayEntry> list_npy_arrays(const MappedFile& file) {
  return {{"", parse_npy_header(file.get_bytes(), file.get_bytes().size()).array,
           [file] { return parse_npy(file.get_bytes(), std::make_shared<MappedFile>(file)); }}};
}

std::vector<ArrayEntry> list_npz_arrays(const MappedFile& file) {
  std::vector<ArrayEntry> entries;
  ArchiveReader zip = open_npz(file);
  while (const std::optional<ArchiveReader::Member> member = zip.read_next_member()) {
    ArrayEntry& entry =
        entries.emplace_back(ArrayEntry{Path(member->name).replace_extension(), {}, {}});
    const std::string header_bytes = zip.read(kMaxNpyHeaderBytes + 12);
    try {
      entry.header = parse_npy_header(header_bytes, member->size_bytes).array;
      entry.load = [file, name = member->name] {
        ArchiveReader reader = open_npz(file);
        reader.seek_to_member(name);
        const auto bytes = std::make_shared<std::string>(reader.read());
        return parse_npy(*bytes, bytes);
      };
    } catch (const Error& error) {  // Deferred, so that an unused invalid array is not an error.
      entry.load = [cause = std::string(error.what())]() -> Array { throw Error(cause); };
    }
  }
  return entries;
}

std::vector<ArrayEntry> list_numpy_arrays(const Path& path) {
  const MappedFile file(path);
  return get_extension(path) == ".npz" ? list_npz_arrays(file) : list_npy_arrays(file);
}

}  // namespace

InputFormat make_numpy_format() {
  return {.name = "NumPy",
          .extensions = {{".npy"}, {".npz"}},
          .probe = probe_array_file,
          .list_arrays = list_numpy_arrays,
          .requires_regular_file = true};
}

void write_npy(const Path& path, std::span<const float> values, const std::vector<size_t>& shape,
               bool is_complex) {
  constexpr size_t kPrefixBytes = 10;
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({},), }}",
                                   is_complex ? "c8" : "f4", fmt::join(shape, ", "));
  header.resize(round_up<size_t>(kPrefixBytes + header.size() + 1, 64) - kPrefixBytes, ' ');
  header.back() = '\n';
  OutputFile file(path);
  file.write(kNpyMagic);
  file.write_array<uint16_t>(std::array<uint16_t, 2>{1, static_cast<uint16_t>(header.size())});
  file.write(header);
  file.write_array(values);
  file.commit();
}

}  // namespace rfprint
