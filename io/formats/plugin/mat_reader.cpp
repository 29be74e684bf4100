#include <matio.h>

#include <fstream>

#include "io/formats/plugin/readers.hpp"

namespace rfprint {
namespace {

using MatVariable = std::shared_ptr<matvar_t>;
using MatFile = std::shared_ptr<mat_t>;

/// matio reports a short or corrupt read only through its log callback.
thread_local bool has_logged_error = false;

MatFile open_mat(const Path& path) {
  // The message is `char*` in older versions of matio, and `const char*` in newer ones.
  Mat_LogInitFunc("rfprint", [](int level, auto* /*message*/) {
    has_logged_error =
        has_logged_error || level == MATIO_LOG_LEVEL_ERROR || level == MATIO_LOG_LEVEL_CRITICAL;
  });
  has_logged_error = false;
  mat_t* file = Mat_Open(path.c_str(), MAT_ACC_RDONLY);
  if (file == nullptr) throw Error("the file is truncated, or is not a MATLAB file");
  return {file, &Mat_Close};
}

Array make_array_header(const matvar_t& variable) {
  Array array{.is_complex = variable.isComplex != 0,
              .is_from_matlab = true,
              .is_boolean = variable.isLogical != 0};
  if (variable.dims != nullptr) array.shape.assign(variable.dims, variable.dims + variable.rank);
  const matio_classes type = variable.class_type;
  if (type == MAT_C_CHAR) {
    array.kind = Array::Kind::kText;
    array.scalar_bytes = 1;
  } else if (type >= MAT_C_DOUBLE && type <= MAT_C_UINT64) {
    array.kind = type <= MAT_C_SINGLE           ? Array::Kind::kFloat
                 : (type - MAT_C_INT8) % 2 == 0 ? Array::Kind::kSigned
                                                : Array::Kind::kUnsigned;
    array.scalar_bytes = Mat_SizeOfClass(type);
  }
  return array;
}

Array convert_mat_text(const matvar_t* variable) {
  if (variable->isComplex != 0) throw Error("a string is marked as complex");
  if (variable->data == nullptr || variable->nbytes == 0) return decode_char_matrix({}, 1);
  if (variable->data_size == 2)
    return decode_char_matrix({static_cast<const char16_t*>(variable->data), variable->nbytes / 2},
                              std::min(variable->dims[0], variable->nbytes));
  try {
    return decode_char_matrix(
        Path(std::string(static_cast<const char*>(variable->data), variable->nbytes)).u16string(),
        std::min(variable->dims[0], variable->nbytes));
  } catch (const std::filesystem::filesystem_error&) {
    throw Error("a string is not valid UTF-8");
  }
}

Array convert_mat_variable(matvar_t& variable, const MatVariable& owner) {
  Array array = make_array_header(variable);
  if (array.scalar_bytes == 0)
    throw Error(
        "the array's type is not numeric or text, or it is nested in a cell; save labels with "
        "cellstr");
  if (variable.class_type == MAT_C_CHAR) return convert_mat_text(&variable);
  if (variable.data == nullptr && array.get_element_count() > 0)
    throw Error("the variable is truncated or corrupt");
  if (variable.data == nullptr) return array;
  array.set_contiguous_strides(array.scalar_bytes, true);
  array.owner = owner;
  const auto* parts = static_cast<const mat_complex_split_t*>(variable.data);
  array.data = static_cast<const std::byte*>(array.is_complex ? parts->Re : variable.data);
  if (array.is_complex) array.imaginary = static_cast<const std::byte*>(parts->Im);
  return array;
}

/// A variable or a struct field. It is either one matrix, or a list of the cells of a cell array or
/// of the values of one field in a struct array.
struct MatLeaf {
  std::string name;
  matvar_t* matrix;                               ///< For a list, the cell array or struct array.
  std::optional<std::vector<matvar_t*>> cells{};  ///< A null element is an empty cell.

  Array make_header() const {
    Array header = make_array_header(*matrix);
    if (!cells) return header;
    header = make_cell_array_header(header.shape);
    for (const matvar_t* cell : *cells) {
      if (cell != nullptr) add_cell_header(header, make_array_header(*cell));
    }
    return header;
  }

  Array convert(const MatVariable& owner) const {
    if (!cells) return convert_mat_variable(*matrix, owner);
    Array array = make_header();
    for (matvar_t* cell : *cells) {
      const bool is_empty = cell == nullptr || cell->class_type == MAT_C_EMPTY ||
                            make_array_header(*cell).get_element_count() == 0;
      append_cell(array, is_empty ? Array{.shape = {0}} : convert_mat_variable(*cell, owner));
    }
    return array;
  }
};

/// Appends the leaves of `variable` to `leaves`, recursing into the fields of a scalar struct.
void collect_leaves(matvar_t& variable, const std::string& name, std::vector<MatLeaf>& leaves) {
  if (variable.class_type != MAT_C_CELL && variable.class_type != MAT_C_STRUCT)
    return leaves.push_back({name, &variable});
  const bool is_struct = variable.class_type == MAT_C_STRUCT;
  const size_t field_count = is_struct ? Mat_VarGetNumberOfFields(&variable) : 1;
  const double element_count = make_array_header(variable).get_element_count();
  // matio stores one pointer per element and field.
  const size_t pointer_count = variable.data == nullptr ? 0 : variable.nbytes / sizeof(matvar_t*);
  if (element_count * static_cast<double>(field_count) > static_cast<double>(pointer_count))
    throw Error("a cell array or struct is truncated or corrupt");
  char* const* field_names = is_struct ? Mat_VarGetStructFieldnames(&variable) : nullptr;
  for (size_t field = 0; field < field_count; ++field) {
    if (is_struct && (field_names == nullptr || field_names[field] == nullptr)) continue;
    const std::string leaf_name = is_struct ? name + "/" + field_names[field] : name;
    std::vector<matvar_t*> cells(static_cast<size_t>(element_count));
    for (size_t i = 0; i < cells.size(); ++i)
      cells[i] = is_struct ? Mat_VarGetStructFieldByIndex(&variable, field, i)
                           : Mat_VarGetCell(&variable, static_cast<int>(i));
    if (!is_struct || cells.size() != 1) {
      leaves.push_back({leaf_name, &variable, std::move(cells)});
    } else if (cells[0] != nullptr) {
      collect_leaves(*cells[0], leaf_name, leaves);
    }
  }
}

std::vector<MatLeaf> list_leaves(matvar_t& variable, const std::string& name) {
  std::vector<MatLeaf> leaves;
  collect_leaves(variable, name, leaves);
  return leaves;
}

Array load_mat_array(const Path& path, const std::string& variable_name, const std::string& name) {
  const std::lock_guard lock(hdf5_mutex);
  const MatFile file = open_mat(path);
  const MatVariable variable(Mat_VarRead(file.get(), variable_name.c_str()), &Mat_VarFree);
  if (!variable || has_logged_error) throw Error("the variable is truncated or corrupt");
  for (const MatLeaf& leaf : list_leaves(*variable, variable_name)) {
    if (leaf.name == name) return leaf.convert(variable);
  }
  throw Error("the variable is truncated or corrupt");
}

/// Checks the element lengths of a version 5 file, because matio reads a truncated variable as
/// zeros.
void require_untruncated(const Path& path) {
  std::ifstream file(path, std::ios::binary);
  std::array<char, 128> header{};
  file.read(header.data(), header.size());
  const uint64_t size = file_size(path);
  uint64_t offset = header.size();
  for (std::array<uint32_t, 2> tag{}; file.seekg(static_cast<std::streamoff>(offset))
                                          .read(reinterpret_cast<char*>(tag.data()), 8);)
    offset += uint64_t{8} + (header[126] == 'M' ? __builtin_bswap32(tag[1]) : tag[1]);
  if (offset > size)
    throw Error(fmt::format("the file is truncated: its variables require {} bytes, but it has {}",
                            offset, size));
}

}  // namespace

std::vector<ArrayEntry> list_mat_arrays(const Path& path) {
  const std::lock_guard lock(hdf5_mutex);
  std::array<char, 520> prefix{};
  std::ifstream(path, std::ios::binary).read(prefix.data(), prefix.size());
  // Version 7.3 is HDF5, normally after a 512-byte user block.
  for (const size_t offset : {0, 512}) {
    if (std::string_view(&prefix[offset], 4) == "\x89HDF") return list_hdf5_arrays(path, true);
  }
  const MatFile file = open_mat(path);
  if (Mat_GetVersion(file.get()) != MAT_FT_MAT5)
    throw Error("the file is not a MATLAB file of version 5 or later");
  require_untruncated(path);
  std::vector<ArrayEntry> entries;
  for (MatVariable variable;
       (variable = MatVariable(Mat_VarReadNextInfo(file.get()), &Mat_VarFree));) {
    if (variable->name == nullptr) continue;
    const std::string variable_name = variable->name;
    // MATLAB stores integral values in the smallest type that fits, up to 8 times smaller than
    // their class.
    const double max_stored_bytes =
        static_cast<double>(file_size(path)) *
        (variable->compression == MAT_COMPRESSION_NONE ? 8 / Array::kMaxCompressionRatio : 8);
    for (const MatLeaf& leaf : list_leaves(*variable, variable_name)) {
      Array header = leaf.make_header();
      require_plausible_size(header, max_stored_bytes);
      for (const matvar_t* cell : leaf.cells.value_or(std::vector<matvar_t*>())) {
        if (cell != nullptr) require_plausible_size(make_array_header(*cell), max_stored_bytes);
      }
      entries.push_back({leaf.name, std::move(header), [path, variable_name, name = leaf.name] {
                           return load_mat_array(path, variable_name, name);
                         }});
    }
  }
  return entries;
}

}  // namespace rfprint
