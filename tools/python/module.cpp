#include <fmt/format.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <complex>
#include <csignal>
#include <cstring>

#include "io/control_characters.hpp"
#include "io/file.hpp"
#include "rfprint/cuda.hpp"
#include "rfprint/features.hpp"
#include "runtime/model/version.hpp"
#include "tools/python/binding.hpp"

namespace rfprint::python {
namespace {

struct sigaction python_sigint_action{};
bool is_interrupt_handler_installed = false;  // Only the main thread accesses it.

FileHandle create_memory_file() {
  FileHandle file(fdopen(memfd_create("rfprint", MFD_CLOEXEC), "r+"), &std::fclose);
  if (!file) throw Error(fmt::format("cannot create a file in memory: {}", std::strerror(errno)));
  return file;
}

}  // namespace

std::unique_ptr<Backend> make_backend(const std::string& name) {
  if (name == "cpu") return make_cpu_backend();
  if (name == "cuda") return make_cuda_backend();
  constexpr std::string_view kGpuPrefix = "cuda:";
  const std::string index = name.starts_with(kGpuPrefix) ? name.substr(kGpuPrefix.size()) : "";
  if (index.empty() || index.size() > 4 ||
      index.find_first_not_of("0123456789") != std::string::npos)
    throw Error("invalid backend '" + name + "'; expected 'cpu', 'cuda' or 'cuda:INDEX'");
  return make_cuda_backend({.gpu_index = std::stoi(index)});
}

void write_to_logger(const std::vector<LogMessage>& messages) {
  for (const LogMessage& message : messages) {
    const nb::object logger = nb::module_::import_("logging").attr("getLogger")("rfprint");
    logger.attr(message.severity == Severity::kWarning ? "warning" : "info")(
        "%s", to_python(escape_control_characters(message)));
  }
}

InterruptHandlerGuard::InterruptHandlerGuard() {
  if (gettid() != getpid() || is_interrupt_handler_installed) return;
  sigaction(SIGINT, nullptr, &python_sigint_action);
  if (python_sigint_action.sa_handler == SIG_IGN || python_sigint_action.sa_handler == SIG_DFL ||
      (python_sigint_action.sa_flags & SA_SIGINFO) != 0)
    return;
  struct sigaction chained_action = python_sigint_action;
  chained_action.sa_handler = [](int signal) {
    stop_requested = true;
    python_sigint_action.sa_handler(signal);
  };
  is_interrupt_handler_installed = is_installed_ = sigaction(SIGINT, &chained_action, nullptr) == 0;
}

InterruptHandlerGuard::~InterruptHandlerGuard() {
  if (!is_installed_) return;
  sigaction(SIGINT, &python_sigint_action, nullptr);
  is_interrupt_handler_installed = false;
  stop_requested = false;
}

nb::tuple to_feature_rows(FeatureTable table, bool is_complex) {
  if (!table.skipped.counts.empty()) write_to_logger({{table.skipped.text(), Severity::kWarning}});
  return nb::make_tuple(is_complex
                            ? to_numpy<std::complex<float>>(std::move(table.values), table.shape)
                            : to_numpy<float>(std::move(table.values), table.shape),
                        to_numpy<int64_t>(table.packets, {table.packets.size()}));
}

nb::str to_python(const std::string& text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::list to_python(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_python(text));
  return list;
}

ColumnTable decode_columns(const std::map<std::string, EncodedColumn>& columns) {
  ColumnTable table;
  for (const auto& [name, encoded] : columns) {
    if (name.empty()) throw Error("a column's name is empty");
    const auto& [type_index, cells, strings] = encoded;
    const auto type = static_cast<ColumnType>(type_index);
    Column& column = table.try_emplace(name, type).first->second;
    for (const int64_t cell : std::span(cells.data(), cells.size()))
      column.append(Column::decode_cell(type, cell, strings));
  }
  return table;
}

Path get_descriptor_path(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

nb::bytes write_to_bytes(const std::function<void(int)>& write_contents) {
  const FileHandle file = create_memory_file();
  call_without_gil([&] { write_contents(fileno(file.get())); });
  const MappedFile mapping(get_descriptor_path(fileno(file.get())));
  return nb::bytes(mapping.get_bytes().data(), mapping.get_bytes().size());
}

void read_from_bytes(const nb::bytes& bytes,
                     const std::function<void(const Path&)>& read_contents) {
  const std::string_view contents(bytes.c_str(), bytes.size());
  call_without_gil([&] {
    const FileHandle file = create_memory_file();
    OutputFile output(fileno(file.get()));
    output.write(contents);
    output.commit();
    read_contents(get_descriptor_path(fileno(file.get())));
  });
}

}  // namespace rfprint::python

NB_MODULE(_core, module) {
  using namespace rfprint::python;
  module.attr("Error") = nb::steal(PyErr_NewException("rfprint.Error", nullptr, nullptr));
  nb::register_exception_translator(
      [](const std::exception_ptr& exception, void* type) {
        try {
          std::rethrow_exception(exception);
        } catch (const rfprint::Error& error) {
          PyErr_SetObject(static_cast<PyObject*>(type),
                          to_python(rfprint::escape_control_characters(error.what())).ptr());
        }
      },
      nb::object(module.attr("Error")).release().ptr());
  module.attr("__version__") = to_python(std::string(rfprint::get_version()));
  module.def(
      "set_threads",
      [](int count) {
        if (count < 1 || count > 1024)
          throw rfprint::Error(fmt::format("thread count is {}; expected 1 to 1024", count));
        rfprint::set_threads(count);
      },
      "Sets the number of CPU threads for the calls that this thread makes.");
  // A forked child lacks the pool's threads, and would wait for them forever.
  module.def("release_thread_pool", [] { omp_pause_resource_all(omp_pause_soft); });
  bind_packets(module);
  bind_inputs(module);
  bind_model(module);
  bind_training(module);
  bind_survey(module);
}
