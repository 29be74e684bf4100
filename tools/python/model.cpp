// Bindings for a trained model: its description, its files, inference and evaluation.
#include <cmath>

#include "io/file.hpp"
#include "kernels/base/log.hpp"
#include "rfprint/monitor.hpp"
#include "rfprint/onnx.hpp"
#include "runtime/evaluation/evaluation_json.hpp"
#include "runtime/evaluation/evaluation_warnings.hpp"
#include "runtime/features/features.hpp"
#include "runtime/model/model_file.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/recipes/recipe.hpp"
#include "tools/python/loaded_model.hpp"
#include "tools/report/figures.hpp"

namespace rfprint::python {
namespace {

/// Collects one element per packet in each column. An absent device is -1, and an absent score NaN.
class VerdictColumnSink final : public PacketSink {
 public:
  explicit VerdictColumnSink(VerdictPipeline& pipeline) : pipeline_(&pipeline) {}

  void begin(const Recording& recording) override { pipeline_->begin_recording(recording); }
  void take(std::span<const Packet> packets) override {
    for (const PacketVerdict& verdict : pipeline_->process_packets(packets)) {
      const VerificationResult& result = verdict.verification;
      device_.push_back(result.device);
      confidence_.push_back(verdict.get_confidence().value_or(NAN));
      novelty_.push_back(verdict.get_novelty().value_or(NAN));
      llr_.push_back(verdict.get_llr().value_or(NAN));
      verdict_.push_back(static_cast<uint8_t>(result.verdict));
      trusted_.push_back(result.trusted ? 1 : 0);
      alert_.push_back(result.alert ? 1 : 0);
    }
  }
  void end(int64_t /*undetected_count*/) override {}

  /// Moves the columns into a dictionary of NumPy arrays.
  nb::dict take_arrays() {
    const std::vector shape{device_.size()};
    nb::dict arrays;
    arrays["device"] = to_numpy<int32_t>(std::move(device_), shape);
    arrays["confidence"] = to_numpy<float>(std::move(confidence_), shape);
    arrays["novelty"] = to_numpy<float>(std::move(novelty_), shape);
    arrays["llr"] = to_numpy<float>(std::move(llr_), shape);
    arrays["verdict"] = to_numpy<uint8_t>(std::move(verdict_), shape);
    arrays["trusted"] = to_numpy<bool>(std::move(trusted_), shape);
    arrays["alert"] = to_numpy<bool>(std::move(alert_), shape);
    return arrays;
  }

 private:
  VerdictPipeline* pipeline_;
  std::vector<int32_t> device_;
  std::vector<float> confidence_;
  std::vector<float> novelty_;
  std::vector<float> llr_;
  std::vector<uint8_t> verdict_;
  std::vector<uint8_t> trusted_;
  std::vector<uint8_t> alert_;
};

nb::dict identify_to_arrays(LoadedModel& model, const PacketView& packets) {
  VerdictColumnSink columns = call_with_log([&](const LogCallback& log) {
    return model.call_with_backend([&](Backend& /*backend*/) {
      VerdictPipeline& pipeline = model.get_pipeline();
      pipeline.process_list({});  // Discards the state of earlier calls.
      VerdictColumnSink sink(pipeline);
      packets.feed(sink);
      const Skipped skipped = pipeline.get_summary().skipped;
      if (!skipped.counts.empty()) log_warning(log, skipped.text());
      return sink;
    });
  });
  return columns.take_arrays();
}

/// Also writes a report, unless `report_path` is empty.
/// Returns the JSON line of each event.
std::vector<std::string> monitor_to_json(LoadedModel& model, const PacketView& packets,
                                         const std::string& state_directory, int evidence_mib,
                                         double status_interval_seconds) {
  struct LineCollector final : MonitorObserver {
    void on_event(const MonitorEvent& event) override { lines.push_back(event.json); }

    std::vector<std::string> lines;
  };
  return call_with_log([&](const LogCallback& log) {
    return model.call_with_backend([&](Backend& backend) {
      LineCollector collector;
      Monitor monitor(backend, model.get_model(),
                      {state_directory, evidence_mib, status_interval_seconds, log}, collector);
      packets.feed(monitor);
      return std::move(collector.lines);
    });
  });
}

std::string evaluate_to_json(LoadedModel& model, const PacketView& packets,
                             const std::vector<std::string>& group_by,
                             const std::string& report_path) {
  return call_with_log([&](const LogCallback& log) {
    return model.call_with_backend([&](Backend& backend) {
      const auto serialize_evaluation = [&](const Evaluation& evaluation) {
        log_evaluation_warnings(evaluation, log);
        return serialize_json(to_json(evaluation));
      };
      if (report_path.empty()) {
        Evaluator evaluator(backend, model.get_model(), group_by);
        packets.feed(evaluator);
        return serialize_evaluation(evaluator.result());
      }
      require_writable(report_path);
      report::EvaluationReporter reporter(backend, model.get_model(), group_by);
      packets.feed(reporter);
      report::write_report(reporter.make_report(), report_path);
      return serialize_evaluation(reporter.get_result());
    });
  });
}

/// Returns a sub-model's history, without the scores that its recipe does not compute.
Json describe_history(const SubModel& part, Json history) {
  const Recipe& recipe = get_recipe(part);
  std::vector<const char*> unused_names;
  if (!recipe.get_traits().has_epochs) unused_names = {"device_loss", "device_accuracy"};
  if (!recipe.has_triplet_loss(part)) unused_names.push_back("triplet_loss");
  if (!recipe.has_adversary(part))
    unused_names.insert(unused_names.end(), {"channel_loss", "channel_accuracy", "lambda"});
  for (Json& record : history) {
    for (const char* name : unused_names) record.erase(name);
  }
  return history;
}

std::string describe_model(const LoadedModel& loaded_model) {
  const Model& model = loaded_model.get_model();
  Json parts = Json::object();
  for (const SubModel& part : model.parts) {
    Json description = to_json_description(part);
    parts[std::string(get_family_name(part.family))] = {
        {"devices", part.devices},
        {"settings", std::move(description["settings"])},
        {"history", describe_history(part, std::move(description["history"]))},
        {"parameter_count", get_recipe(part).count_parameters(part)}};
  }
  return serialize_json(
      {{"devices", model.devices()}, {"version", model.version}, {"parts", std::move(parts)}});
}

void bind_model_storage(nb::module_& module) {
  module.def("load_model", [](const std::string& path, const std::string& backend_name) {
    auto model = std::make_shared<LoadedModel>(call_without_gil([&] { return load_model(path); }),
                                               backend_name);
    model->call_with_backend([](Backend& /*backend*/) {});  // Reports an unusable backend now.
    return model;
  });
  module.def("save_model", [](const LoadedModel& model, const std::string& path) {
    call_without_gil([&] { save_model(model.get_model(), path); });
  });
  module.def("serialize_model", [](const LoadedModel& model) {
    return write_to_bytes([&](int descriptor) {
      TensorWriter writer(descriptor);
      write_model(model.get_model(), writer);
    });
  });
  module.def("deserialize_model", [](const nb::bytes& bytes, const std::string& backend_name) {
    Model model;
    read_from_bytes(bytes, [&](const Path& path) { model = load_model(path); });
    return std::make_shared<LoadedModel>(std::move(model), backend_name);
  });
  module.def("export",
             [](const LoadedModel& model, const std::string& path, const std::string& family_name) {
               call_without_gil([&] {
                 write_file(path, onnx::export_model(model.get_model().only_part(family_name)));
               });
             });
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<LoadedModel>(module, "LoadedModel")
      .def("get_backend_name", &LoadedModel::get_backend_name)
      .def("describe", &describe_model)
      .def("select_family", [](const LoadedModel& model, const std::string& family_name) {
        return std::string(get_family_name(model.get_model().only_part(family_name).family));
      });
  bind_model_storage(module);
  module.def("identify", &identify_to_arrays);
  module.attr("DEFAULT_EVIDENCE_MIB") = MonitorOptions().evidence_mib;
  module.def("monitor", &monitor_to_json);
  module.def("evaluate", &evaluate_to_json);
  module.def("get_report_paths", [](const std::string& html_path) {
    const std::array paths = report::get_report_paths(html_path);
    return std::vector<std::string>(paths.begin(), paths.end());
  });
  module.def("embed", [](LoadedModel& model, const PacketView& packets) {
    return to_feature_rows(model.call_with_backend(
        [&](Backend& backend) { return compute_embeddings(backend, packets, model.get_model()); }));
  });
  module.def("compute_probabilities", [](LoadedModel& model, const PacketView& packets) {
    return to_feature_rows(model.call_with_backend([&](Backend& backend) {
      return compute_probabilities(backend, packets, model.get_model());
    }));
  });
  module.def("onnx_inputs", [](LoadedModel& model, const PacketView& packets,
                               const std::string& family_name) {
    return to_feature_rows(model.call_with_backend([&](Backend& backend) {
      return compute_onnx_inputs(backend, packets, model.get_model().only_part(family_name));
    }));
  });
}

}  // namespace rfprint::python
