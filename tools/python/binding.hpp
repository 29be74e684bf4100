// Declarations shared by the source files of the rfprint._core extension module.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "io/column_table.hpp"
#include "rfprint/backend.hpp"
#include "rfprint/error.hpp"
#include "rfprint/log.hpp"

namespace rfprint {
struct FeatureTable;
}

namespace rfprint::python {

namespace nb = nanobind;

void bind_inputs(nb::module_& module);
void bind_packets(nb::module_& module);
void bind_model(nb::module_& module);
void bind_survey(nb::module_& module);
void bind_training(nb::module_& module);

/// Creates the backend `name`, which is "cpu", "cuda", or "cuda:" and a GPU's index.
std::unique_ptr<Backend> make_backend(const std::string& name);

/// Sends `messages` to the "rfprint" logger, at the level of each one's severity. It needs the GIL.
void write_to_logger(const std::vector<LogMessage>& messages);

/// If constructed on the main thread, makes SIGINT also set `stop_requested` during its lifetime.
/// Guards may be nested, as they are when a training callback calls the library.
class InterruptHandlerGuard {
 public:
  InterruptHandlerGuard();
  InterruptHandlerGuard(const InterruptHandlerGuard&) = delete;
  InterruptHandlerGuard& operator=(const InterruptHandlerGuard&) = delete;
  ~InterruptHandlerGuard();

 private:
  bool is_installed_ = false;
};

/// Calls `function` with the GIL released. SIGINT stops it and raises KeyboardInterrupt.
template <class Function>
auto call_without_gil(Function function) {
  try {
    const InterruptHandlerGuard interrupt_guard;
    const nb::gil_scoped_release gil_release;
    return function();
  } catch (const Stopped&) {
    if (PyErr_CheckSignals() == 0) PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw nb::python_error();
  }
}

/// Returns `function(log)`, where the callback `log` may be called without the GIL. Its messages
/// are sent to Python's logger afterwards, even if `function` throws.
template <class Function>
auto call_with_log(Function function) {
  std::vector<LogMessage> messages;
  const LogCallback log = [&messages](const LogMessage& message) { messages.push_back(message); };
  try {
    auto result = function(log);
    write_to_logger(std::exchange(messages, {}));
    return result;
  } catch (...) {
    write_to_logger(messages);
    throw;
  }
}

/// Transfers ownership of `values` to a NumPy array of `Element`, without copying.
template <class Element, class T>
nb::object to_numpy(std::vector<T> values, const std::vector<size_t>& shape) {
  auto* storage = new std::vector<T>(std::move(values));
  const nb::capsule owner(
      storage, [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  return nb::ndarray<nb::numpy, Element>(storage->data(), shape.size(), shape.data(), owner).cast();
}

/// Returns the arrays (values, packet indices), and logs a warning if packets were skipped. The
/// values are complex64 if `is_complex`, and otherwise float32.
nb::tuple to_feature_rows(FeatureTable table, bool is_complex = false);

/// Decodes `text` as UTF-8, with U+FFFD for invalid bytes.
nb::str to_python(const std::string& text);
nb::list to_python(const std::vector<std::string>& texts);

/// A Column as it crosses the interface: its ColumnType, its cells and its strings.
using EncodedColumn =
    std::tuple<int, nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>,
               std::vector<std::string>>;
ColumnTable decode_columns(const std::map<std::string, EncodedColumn>& columns);

/// Returns what `write_contents`, which is called without the GIL, writes to a file descriptor.
nb::bytes write_to_bytes(const std::function<void(int)>& write_contents);
/// Calls `read_contents`, without the GIL, with the path of a file in memory that contains `bytes`.
void read_from_bytes(const nb::bytes& bytes, const std::function<void(const Path&)>& read_contents);
/// Returns a path that opens the file of `descriptor`, even if that has no name.
Path get_descriptor_path(int descriptor);

}  // namespace rfprint::python
