// Bindings of PacketView, and of the features that need no model.
#include <fcntl.h>

#include <cmath>
#include <complex>
#include <cstring>

#include "io/temporary_file.hpp"
#include "rfprint/corpus.hpp"
#include "runtime/data/event_json.hpp"
#include "runtime/data/packet_set.hpp"
#include "runtime/features/features.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/model/settings.hpp"
#include "tools/python/loaded_model.hpp"
#include "tools/python/options.hpp"

namespace rfprint::python {
namespace {

using IndexArray = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// A missing value is an empty string in a text column, and otherwise NaN.
nb::object value_to_python(const std::optional<ColumnValue>& value, ColumnType type) {
  if (type == ColumnType::kText) return to_python(value ? format_column_value(*value) : "");
  return std::visit([](const auto& alternative) { return nb::cast(alternative); },
                    value.value_or(double{NAN}));
}

/// Returns a dictionary of the packet's samples, and of its value in each column.
nb::dict get_packet_fields(const PacketView& packets, size_t index) {
  if (index >= packets.size()) throw nb::index_error();
  Packet packet;
  packets.read_packet(index, packet);
  nb::dict fields;
  for (const auto& [name, type] : packets.get_schema()) {
    fields[to_python(name)] =
        value_to_python(find_column_value(name, packets.get_recording(index), packet), type);
  }
  const std::span<const Complex> samples = packet.frame.cut.samples;
  fields["samples"] =
      to_numpy<std::complex<float>>(std::vector(samples.begin(), samples.end()), {samples.size()});
  return fields;
}

nb::tuple encode_column(const PacketView& packets, const std::string& name) {
  const Column column = call_without_gil([&] { return packets.get_column(name); });
  return nb::make_tuple(static_cast<int>(column.get_type()),
                        to_numpy<int64_t>(column.get_cells(), {column.size()}),
                        to_python(column.get_strings()));
}

std::string serialize_records(const PacketView& packets) {
  return call_without_gil([&] {
    std::string text = "[";
    Packet packet;
    for (size_t index = 0; index < packets.size(); ++index) {
      packets.read_packet(index, packet);
      text.append(index == 0 ? "" : ",")
          .append(serialize_json(make_frame_json(packets.get_recording(index), packet)));
    }
    return text + "]";
  });
}

void write_packets(const PacketView& packets, int descriptor) {
  write_packet_set(descriptor, [&](PacketSink& sink) { packets.feed(sink); });
}

/// Returns the descriptor of an unnamed file that contains `packets`. The caller owns it.
int write_temporary_packet_set(const PacketView& packets) {
  return call_without_gil([&] {
    const FileHandle file = create_temporary_file();
    if (!file)
      throw Error(fmt::format("{}: cannot create a temporary packet set: {}; set TMPDIR",
                              get_temporary_directory().string(), std::strerror(errno)));
    write_packets(packets, fileno(file.get()));
    return fcntl(fileno(file.get()), F_DUPFD_CLOEXEC, 0);
  });
}

/// Returns `shapes` as JSON text, in which Python stores and pickles them.
std::string serialize_window_shapes(const WindowShapes& shapes) {
  Json description = Json::object();
  for (const auto& [family, shape] : shapes) {
    Json& entry = description[std::string(get_family_name(family))] = window_to_json(shape);
    entry["rate_hz"] = shape.rate_hz;
    entry["length"] = shape.get_length();
  }
  return serialize_json(description);
}

WindowShapes parse_window_shapes(const std::string& text) {
  const Json description = Json::parse(text);
  WindowShapes shapes;
  for (const Family family : kFamilies) {
    const auto entry = description.find(get_family_name(family));
    if (entry == description.end()) continue;
    WindowShape& shape = shapes[family] = parse_window(*entry);
    entry->at("rate_hz").get_to(shape.rate_hz);
    shape.validate(family);
  }
  if (shapes.empty()) throw Error("the description of the windows has no packet family");
  return shapes;
}

std::string select_windows(const PacketView& packets, const std::string& settings_json,
                           bool finds_preamble) {
  const Json values = Json::parse(settings_json);
  TrainingSettings settings = get_window_settings();
  apply_settings(values, settings);
  OptionNames names = get_option_names(values);
  for (const std::string& name : names) {
    if (!is_window_setting(name)) reject_options(names, {name}, "on a window");
  }
  if (finds_preamble) names.insert("find_preamble");
  return call_without_gil([&] {
    return serialize_window_shapes(
        select_aligned_windows(packets, settings, finds_preamble, names));
  });
}

nb::tuple compute_spectral_features(const PacketView& packets, const std::string& kind_name,
                                    const std::string& settings_json, bool is_in_decibels,
                                    const std::string& backend_name) {
  const FeatureKind kind = parse_feature_kind(kind_name);
  const Json values = Json::parse(settings_json);
  OptionNames option_names = get_option_names(values);
  if (is_in_decibels) option_names.insert("decibels");
  check_feature_options(option_names, kind);
  FeatureTable table = call_without_gil([&] {
    TrainingSettings settings = settings_for(kind);
    apply_settings(values, settings);
    settings.validate();
    return compute_features(*make_backend(backend_name), packets, kind, settings, is_in_decibels);
  });
  return to_feature_rows(std::move(table), kind == FeatureKind::kStft);
}

void bind_packet_view(nb::module_& module) {
  nb::class_<PacketView>(module, "PacketView")
      .def(nb::init<>())
      .def("__len__", &PacketView::size)
      .def("select_packets",
           [](const PacketView& packets, const IndexArray& indices) {
             return packets.select_packets({indices.data(), indices.size()});
           })
      .def("assign_columns",
           [](const PacketView& packets, const std::map<std::string, EncodedColumn>& columns) {
             const ColumnTable table = decode_columns(columns);
             return call_without_gil([&] { return packets.assign_columns(table); });
           })
      .def("get_column_names",
           [](const PacketView& packets) {
             nb::list names;
             for (const auto& [name, type] : packets.get_schema()) names.append(to_python(name));
             return names;
           })
      .def("get_column", &encode_column)
      .def("get_packet", &get_packet_fields)
      .def("serialize_records", &serialize_records);
  module.def("concatenate", [](const std::vector<PacketView>& views) {
    return call_without_gil([&] { return PacketView::concatenate(views); });
  });
}

void bind_packet_storage(nb::module_& module) {
  module.def("save_packets", [](const PacketView& packets, const std::string& path) {
    call_without_gil([&] {
      PacketSetWriter writer(path);
      packets.feed(writer);
      writer.commit();
    });
  });
  module.def("serialize_packets", [](const PacketView& packets) {
    return write_to_bytes([&](int descriptor) { write_packets(packets, descriptor); });
  });
  module.def("deserialize_packets", [](const nb::bytes& bytes) {
    PacketView packets;
    read_from_bytes(bytes, [&](const Path& path) { packets = PacketView::map_packet_set(path); });
    return packets;
  });
  module.def("write_temporary_packet_set", &write_temporary_packet_set);
  module.def("map_temporary_packet_set", [](int descriptor) {
    return call_without_gil([&] {
      return PacketView::map_packet_set(get_descriptor_path(descriptor),
                                        /*verifies_checksum=*/false);
    });
  });
}

}  // namespace

void bind_packets(nb::module_& module) {
  bind_packet_view(module);
  bind_packet_storage(module);
  module.def("features", &compute_spectral_features);
  module.def("select_windows", &select_windows);
  module.def("get_model_windows", [](const LoadedModel& model) {
    return serialize_window_shapes(get_window_shapes(model.get_model()));
  });
  module.def("compute_windows", [](const PacketView& packets, const std::string& shapes_json) {
    FeatureTable table = call_without_gil(
        [&] { return compute_windows(packets, parse_window_shapes(shapes_json)); });
    return to_numpy<std::complex<float>>(std::move(table.values), table.shape);
  });
  module.attr("IMPAIRMENT_NAMES") =
      to_python(std::vector<std::string>(kImpairmentNames.begin(), kImpairmentNames.end()));
  module.def("compute_impairments",
             [](const PacketView& packets, int chain, const std::string& backend_name) {
               return to_feature_rows(call_without_gil([&] {
                 return compute_impairments(*make_backend(backend_name), packets, chain);
               }));
             });
}

}  // namespace rfprint::python
