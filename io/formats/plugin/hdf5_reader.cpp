#include <hdf5.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "io/formats/plugin/lzf.hpp"
#include "io/formats/plugin/readers.hpp"

namespace rfprint {
namespace {

constexpr const char* kHdf5ReadError =
    "the file is truncated or corrupt, or requires an HDF5 filter that is not installed";

/// Shared ownership of an HDF5 identifier, which is closed when the last copy is destroyed.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id, const char* error_message = kHdf5ReadError) {
    if (id < 0) throw Error(error_message);
    id_.reset(new hid_t(id), [](const hid_t* owned_id) {
      const std::lock_guard lock(hdf5_mutex);
      H5Idec_ref(*owned_id);
      delete owned_id;
    });
  }
  hid_t operator*() const { return *id_; }

 private:
  std::shared_ptr<const hid_t> id_;
};

std::string get_matlab_class(hid_t dataset) {
  if (H5Aexists(dataset, "MATLAB_class") <= 0) return "";
  const Hdf5Handle attribute(H5Aopen(dataset, "MATLAB_class", H5P_DEFAULT));
  const Hdf5Handle type(H5Aget_type(*attribute));
  std::array<char, 32> text{};
  if (H5Tis_variable_str(*type) == 0 && H5Aget_storage_size(*attribute) < text.size())
    H5Aread(*attribute, *type, text.data());
  return text.data();
}

/// The HDF5 filter callback for LZF. h5py stores the chunk size in bytes as the third parameter.
/// Returns the size of the new `*buffer`, or 0 on failure.
size_t run_lzf_filter(unsigned flags, size_t parameter_count, const unsigned* parameters,
                      size_t input_bytes, size_t* buffer_bytes, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  size_t capacity = kMaxLzfExpansion * input_bytes;
  if (parameter_count >= 3 && parameters[2] != 0)
    capacity = std::min<size_t>(capacity, parameters[2]);
  auto* output = static_cast<uint8_t*>(H5allocate_memory(capacity, false));
  if (output == nullptr) return 0;
  const size_t output_bytes =
      decompress_lzf({static_cast<const uint8_t*>(*buffer), input_bytes}, {output, capacity})
          .value_or(0);
  // libhdf5 reads a whole chunk from the buffer, so a shorter result is corrupt.
  if (output_bytes == 0 || (parameter_count >= 3 && output_bytes < parameters[2])) {
    H5free_memory(output);
    return 0;
  }
  H5free_memory(std::exchange(*buffer, output));
  *buffer_bytes = capacity;
  return output_bytes;
}

void register_lzf_filter() {
  static constexpr H5Z_class2_t kFilter{H5Z_CLASS_T_VERS, 32000,         0, 1, "lzf", nullptr,
                                        nullptr,          run_lzf_filter};
  if (H5Zregister(&kFilter) < 0) throw Error("cannot register the LZF filter with libhdf5");
}

std::string get_member_name(hid_t compound_type, unsigned member_index) {
  const std::unique_ptr<char, herr_t (*)(void*)> name(
      H5Tget_member_name(compound_type, member_index), &H5free_memory);
  if (!name) throw Error(kHdf5ReadError);
  return name.get();
}

/// Returns whether member 0 of a two-member compound type is the imaginary part, as in (Imag,
/// Real), (q, i) or (i, r). Other names, such as NumPy's (f0, f1), are in the order real,
/// imaginary.
bool is_imaginary_member_first(hid_t compound_type) {
  std::array names{get_member_name(compound_type, 0), get_member_name(compound_type, 1)};
  for (std::string& name : names) {
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  const auto contains = [](const std::string& name, const char* text) {
    return name.find(text) != std::string::npos;
  };
  return names[0].starts_with("im") || names[0].starts_with('q') || names[0].ends_with("_q") ||
         contains(names[0], "imag") || names[1] == "r" || names[1] == "re" ||
         contains(names[1], "real");
}

/// Reads an attribute that is one number or one string. Returns an empty array for any other.
Array load_scalar_attribute(const Hdf5Handle& object, const std::string& name) {
  const std::lock_guard lock(hdf5_mutex);
  const Hdf5Handle attribute(H5Aopen(*object, name.c_str(), H5P_DEFAULT));
  const Hdf5Handle type(H5Aget_type(*attribute));
  if (H5Sget_simple_extent_npoints(*Hdf5Handle(H5Aget_space(*attribute))) != 1)
    return {.shape = {0}};
  const auto read_value = [&](hid_t memory_type, void* destination) {
    if (H5Aread(*attribute, memory_type, destination) < 0)
      throw Error("the attribute is not a number or a string");
  };
  if (H5Tget_class(*type) != H5T_STRING) {
    const auto value = std::make_shared<double>();
    read_value(H5T_NATIVE_DOUBLE, value.get());
    return {.scalar_bytes = sizeof(double),
            .data = reinterpret_cast<const std::byte*>(value.get()),
            .owner = value};
  }
  std::string text;
  if (H5Tis_variable_str(*type) > 0) {
    char* pointer = nullptr;
    read_value(*type, static_cast<void*>(&pointer));
    text = pointer != nullptr ? pointer : "";
    H5free_memory(pointer);
  } else if (H5Tget_size(*type) == H5Aget_storage_size(*attribute)) {
    text.resize(H5Tget_size(*type));
    read_value(*type, text.data());
    text.resize(strnlen(text.data(), text.size()));
  }
  return {.kind = Array::Kind::kText, .scalar_bytes = 1, .strings = {text}};
}

/// Appends the attributes of `object`, with `prefix` before their names.
void list_attributes(const Hdf5Handle& object, const std::string& prefix,
                     std::vector<ArrayEntry>& entries) {
  std::vector<std::string> names;
  const auto collect_name = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/,
                               void* destination) {
    static_cast<std::vector<std::string>*>(destination)->emplace_back(name);
    return herr_t{0};
  };
  if (H5Aiterate2(*object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect_name, &names) < 0)
    throw Error(kHdf5ReadError);
  for (const std::string& name : names)
    entries.push_back(
        {prefix + name, {}, [object, name] { return load_scalar_attribute(object, name); }, true});
}

class Hdf5Dataset {
 public:
  Hdf5Dataset(Hdf5Handle dataset, bool is_matlab)
      : dataset_(std::move(dataset)), type_(H5Dget_type(*dataset_)), is_matlab_(is_matlab) {
    const Hdf5Handle space(H5Dget_space(*dataset_));
    std::array<hsize_t, H5S_MAX_RANK> lengths{};
    const int rank = H5Sget_simple_extent_dims(*space, lengths.data(), nullptr);
    header.shape.assign(lengths.begin(), lengths.begin() + std::max(rank, 0));
    if (is_matlab) std::ranges::reverse(header.shape);
    header.is_from_matlab = is_matlab;
    // For an empty array, MATLAB stores the dimensions instead of the elements.
    if (is_matlab && H5Aexists(*dataset_, "MATLAB_empty") > 0) header.shape = {0};
    const H5T_class_t type_class = H5Tget_class(*type_);
    const std::string matlab_class = is_matlab ? get_matlab_class(*dataset_) : "";
    if (matlab_class == "string" || matlab_class == "categorical") return;
    if (type_class == H5T_STRING || (is_matlab && type_class == H5T_REFERENCE) ||
        matlab_class == "char") {
      header.kind = Array::Kind::kText;
      header.scalar_bytes = H5Tget_size(*type_);
      return;
    }
    header.is_complex = type_class == H5T_COMPOUND && H5Tget_nmembers(*type_) == 2;
    const Hdf5Handle scalar_type =
        header.is_complex ? Hdf5Handle(H5Tget_member_type(*type_, 0)) : type_;
    if (header.is_complex &&
        H5Tequal(*scalar_type, *Hdf5Handle(H5Tget_member_type(*type_, 1))) <= 0)
      return;
    // h5py stores Booleans as an enumeration, which is read as its underlying integers.
    const Hdf5Handle base_type = H5Tget_class(*scalar_type) == H5T_ENUM
                                     ? Hdf5Handle(H5Tget_super(*scalar_type))
                                     : scalar_type;
    header.is_boolean =
        matlab_class == "logical" || (type_class == H5T_ENUM && H5Tget_nmembers(*type_) == 2 &&
                                      H5Tget_member_index(*type_, "TRUE") >= 0);
    const H5T_class_t scalar_class = H5Tget_class(*base_type);
    if (scalar_class != H5T_FLOAT && scalar_class != H5T_INTEGER) return;
    header.kind = scalar_class == H5T_FLOAT              ? Array::Kind::kFloat
                  : H5Tget_sign(*base_type) == H5T_SGN_2 ? Array::Kind::kSigned
                                                         : Array::Kind::kUnsigned;
    scalar_type_ = Hdf5Handle(H5Tget_native_type(*scalar_type, H5T_DIR_ASCEND));
    if (H5Tget_size(**scalar_type_) <= 8) header.scalar_bytes = H5Tget_size(**scalar_type_);
  }

  Array load() const {
    const std::lock_guard lock(hdf5_mutex);
    if (header.scalar_bytes == 0)
      throw Error("the array's type is not numeric or text; in MATLAB, save labels with cellstr");
    require_readable_storage();
    if (scalar_type_) return load_numbers(*scalar_type_);
    const H5T_class_t type_class = H5Tget_class(*type_);
    return type_class == H5T_STRING      ? load_strings()
           : type_class == H5T_REFERENCE ? load_cell_array()
                                         : load_char_matrix();
  }

  /// Returns `header`, which for a cell array is completed from the headers of its cells.
  Array make_full_header() const {
    if (!is_cell_array()) return header;
    Array full_header = make_cell_array_header(header.shape);
    for_each_cell([&](const Hdf5Dataset& cell) { add_cell_header(full_header, cell.header); });
    return full_header;
  }

  Array header;

 private:
  bool is_cell_array() const { return header.is_text() && H5Tget_class(*type_) == H5T_REFERENCE; }

  double get_file_bytes() const {
    hsize_t file_bytes = 0;
    H5Fget_filesize(*Hdf5Handle(H5Iget_file_id(*dataset_)), &file_bytes);
    return static_cast<double>(file_bytes);
  }

  void require_readable_storage() const {
    if (H5Pget_external_count(*Hdf5Handle(H5Dget_create_plist(*dataset_))) != 0)
      throw Error("the array uses HDF5 external storage, which is not supported");
    require_plausible_size(
        header, std::min(static_cast<double>(H5Dget_storage_size(*dataset_)), get_file_bytes()));
  }

  /// Calls `visitor` for each cell in column-major order. A cell that is a struct is passed as this
  /// cell array, because neither kind of nesting can be loaded.
  void for_each_cell(const std::function<void(const Hdf5Dataset&)>& visitor) const {
    require_readable_storage();
    std::vector<hobj_ref_t> references(header.size());
    read(H5T_STD_REF_OBJ, references.data());
    for (const hobj_ref_t& reference : references) {
      const Hdf5Handle object(H5Rdereference2(*dataset_, H5P_DEFAULT, H5R_OBJECT, &reference));
      visitor(H5Iget_type(*object) == H5I_DATASET ? Hdf5Dataset(object, true) : *this);
    }
  }

  void read(hid_t type, void* destination) const {
    if (header.size() > 0 &&
        H5Dread(*dataset_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, destination) < 0)
      throw Error(kHdf5ReadError);
  }

  Array load_numbers(Hdf5Handle type) const {
    Array array = header;
    if (array.is_complex) {
      const Hdf5Handle scalar_type = type;
      type = Hdf5Handle(H5Tcreate(H5T_COMPOUND, 2 * array.scalar_bytes));
      const bool is_imaginary_first = is_imaginary_member_first(*type_);
      for (const unsigned member_index : {0U, 1U}) {
        H5Tinsert(*type, get_member_name(*type_, member_index).c_str(),
                  (is_imaginary_first ? 1 - member_index : member_index) * array.scalar_bytes,
                  *scalar_type);
      }
    }
    const size_t element_bytes = H5Tget_size(*type);
    const auto bytes =
        std::make_shared_for_overwrite<std::byte[]>(array.size() * element_bytes + 16);
    read(*type, bytes.get());
    array.set_contiguous_strides(element_bytes, is_matlab_);
    array.owner = bytes;
    array.data = bytes.get();
    if (array.is_complex) array.imaginary = array.data + array.scalar_bytes;
    return array;
  }

  Array load_strings() const {
    Array array = header;
    if (H5Tis_variable_str(*type_) > 0) {
      std::vector<char*> pointers(array.size());
      read(*type_, static_cast<void*>(pointers.data()));
      for (char* text : pointers) {
        array.strings.emplace_back(text != nullptr ? text : "");
        H5free_memory(text);
      }
      return array;
    }
    std::string bytes(array.size() * array.scalar_bytes, 0);
    read(*type_, bytes.data());
    for (size_t offset = 0; offset < bytes.size(); offset += array.scalar_bytes)
      array.strings.emplace_back(&bytes[offset], strnlen(&bytes[offset], array.scalar_bytes));
    return array;
  }

  Array load_char_matrix() const {
    std::u16string code_units(header.size(), 0);
    if (!code_units.empty()) read(H5T_NATIVE_UINT16, code_units.data());
    return decode_char_matrix(code_units, header.shape.empty() ? 1 : header.shape[0]);
  }

  Array load_cell_array() const {
    Array array = make_full_header();
    // Many cells may refer to one data set, so the total size needs its own check.
    double remaining_bytes = get_file_bytes() * Array::kMaxCompressionRatio;
    for_each_cell([&](const Hdf5Dataset& cell) {
      if (cell.is_cell_array())
        throw Error("a cell contains a cell array or a struct; expected numbers or text");
      remaining_bytes -=
          cell.header.get_element_count() * static_cast<double>(cell.header.scalar_bytes);
      if (remaining_bytes < 0)
        throw Error(
            "the cell array is truncated or corrupt: its cells are larger than the file can "
            "contain");
      append_cell(array, cell.load());
    });
    return array;
  }

  Hdf5Handle dataset_;
  Hdf5Handle type_;
  bool is_matlab_;
  std::optional<Hdf5Handle> scalar_type_;  // Native scalar type of a numeric data set.
};

}  // namespace

std::vector<ArrayEntry> list_hdf5_arrays(const Path& path, bool is_matlab) {
  const std::lock_guard lock(hdf5_mutex);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  register_lzf_filter();
  const Hdf5Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT),
                        "the file is truncated, is open for writing, or is not an HDF5 file");
  // Follow only hard links, because soft and external links can refer to other files.
  std::vector<std::string> names;
  const auto collect_name = [](hid_t /*group*/, const char* name, const H5L_info_t* link,
                               void* destination) {
    if (link->type == H5L_TYPE_HARD && name[0] != '#')
      static_cast<std::vector<std::string>*>(destination)->emplace_back(name);
    return herr_t{0};
  };
  if (H5Lvisit(*file, H5_INDEX_NAME, H5_ITER_INC, collect_name, &names) < 0)
    throw Error(kHdf5ReadError);
  std::vector<ArrayEntry> entries;
  if (!is_matlab) list_attributes(Hdf5Handle(H5Oopen(*file, "/", H5P_DEFAULT)), "", entries);
  for (const std::string& name : names) {
    const Hdf5Handle object(H5Oopen(*file, name.c_str(), H5P_DEFAULT));
    if (!is_matlab) list_attributes(object, name + "/", entries);
    if (H5Iget_type(*object) != H5I_DATASET) continue;
    const Hdf5Dataset dataset(object, is_matlab);
    entries.push_back({name, dataset.make_full_header(), [dataset] { return dataset.load(); }});
  }
  return entries;
}

}  // namespace rfprint
