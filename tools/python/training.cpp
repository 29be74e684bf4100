// Bindings that create models: training, enrolment, and the exchange of weights.
#include "rfprint/training.hpp"

#include <fmt/format.h>

#include <chrono>

#include "rfprint/corpus.hpp"
#include "runtime/features/features.hpp"
#include "runtime/model/model_json.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/model/version.hpp"
#include "runtime/recipes/recipe.hpp"
#include "runtime/training/model_edit.hpp"
#include "tools/python/loaded_model.hpp"

namespace rfprint::python {
namespace {

using WeightArrays = std::map<std::string, nb::ndarray<const float, nb::c_contig, nb::device::cpu>>;

/// Calls the methods of a Python object, which rfprint/_training.py defines, with the GIL held.
class PythonTrainingObserver final : public TrainingObserver {
 public:
  PythonTrainingObserver(nb::handle target, int epoch_count, Roster roster,
                         std::string backend_name)
      : target_(target),
        epoch_count_(epoch_count),
        snapshot_{{}, std::move(roster), std::string(get_version())},
        backend_name_(std::move(backend_name)) {}

  void note(const std::string& message) override { log_message({message, Severity::kInfo}); }
  void warn(const std::string& message) override { log_message({message, Severity::kWarning}); }

  void stepped(int epoch, int step, int steps_per_epoch) override {
    constexpr std::chrono::milliseconds kMinInterval(100);
    const auto now = std::chrono::steady_clock::now();
    if (now - last_step_time_ < kMinInterval) return;
    last_step_time_ = now;
    const nb::gil_scoped_acquire gil;
    target_.attr("report_step")(epoch, step, steps_per_epoch, epoch_count_);
  }

  void finished_epoch(const SubModel& model) override {
    std::vector<SubModel>& parts = snapshot_.parts;
    if (parts.empty() || parts.back().family != model.family) parts.emplace_back();
    parts.back() = model;
    const nb::gil_scoped_acquire gil;
    is_stop_requested_ = nb::cast<bool>(
        target_.attr("report_epoch")(std::make_shared<LoadedModel>(snapshot_, backend_name_)));
  }

  bool should_stop() override { return is_stop_requested_; }

 private:
  static void log_message(const LogMessage& message) {
    const nb::gil_scoped_acquire gil;
    write_to_logger({message});
  }

  nb::handle target_;
  int epoch_count_;
  Model snapshot_;  ///< The finished sub-models, and the current one.
  std::string backend_name_;
  std::chrono::steady_clock::time_point last_step_time_;
  bool is_stop_requested_ = false;
};

/// An empty `recipe` selects that of `warm_start`.
SharedModel train_model(const PacketView& packets, const std::string& recipe,
                        const std::string& settings_json, const PacketView* validation_packets,
                        const LoadedModel* warm_start, const std::string& roster_path,
                        nb::handle observer_object, const std::string& backend_name) {
  const Model* initial_model = warm_start != nullptr ? &warm_start->get_model() : nullptr;
  TrainingSettings settings = initial_model != nullptr
                                  ? get_warm_start_settings(*initial_model, recipe)
                                  : TrainingSettings::of(recipe);
  apply_settings(Json::parse(settings_json), settings);
  // train() repeats these checks, but only after the packets have been copied.
  settings.validate();
  require_used_settings(settings);
  return call_without_gil([&] {
    const std::unique_ptr<Backend> backend = make_backend(backend_name);
    const Roster roster = !roster_path.empty()       ? Roster::read(roster_path)
                          : initial_model != nullptr ? initial_model->roster
                                                     : Roster();
    Corpus corpus(roster);
    packets.feed(corpus);
    Corpus validation(roster);
    if (validation_packets != nullptr) validation_packets->feed(validation);
    PythonTrainingObserver observer(observer_object, settings.epochs, roster, backend_name);
    return std::make_shared<LoadedModel>(
        train(*backend, corpus, settings, observer, {},
              {validation_packets != nullptr ? &validation : nullptr, initial_model}),
        backend_name);
  });
}

SharedModel make_edited_model(LoadedModel& loaded_model, const PacketView* packets,
                              const std::string& enrolment_name,
                              const std::vector<std::string>& removals,
                              const std::vector<std::pair<std::string, std::string>>& renamings,
                              const std::string& roster_path) {
  if (packets == nullptr && !enrolment_name.empty())
    throw Error("`name` has no effect without `packets`");
  return call_with_log([&](const LogCallback& log) {
    return loaded_model.call_with_backend([&](Backend& backend) {
      ModelEdit edit{removals, renamings, roster_path, {}, enrolment_name, &backend};
      if (packets != nullptr)
        edit.read_packets = [packets](PacketSink& sink) { packets->feed(sink); };
      Model model = loaded_model.get_model();
      edit_model(model, edit, log);
      return std::make_shared<LoadedModel>(std::move(model), loaded_model.get_backend_name());
    });
  });
}

std::vector<WeightTensor> copy_weight_arrays(const WeightArrays& arrays) {
  std::vector<WeightTensor> weights;
  weights.reserve(arrays.size());
  for (const auto& [name, array] : arrays) {
    weights.push_back({name,
                       {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                       {array.data(), array.data() + array.size()}});
  }
  return weights;
}

nb::dict get_weight_arrays(const LoadedModel& model, const std::string& family_name) {
  nb::dict arrays;
  for (WeightTensor& weight : get_weights(model.get_model().only_part(family_name)))
    arrays[to_python(weight.name)] = to_numpy<float>(std::move(weight.values), weight.shape);
  return arrays;
}

SharedModel replace_weights(const LoadedModel& loaded_model, const WeightArrays& arrays,
                            const std::vector<std::string>& devices,
                            const std::string& family_name) {
  Model model = loaded_model.get_model();
  const Family family = model.only_part(family_name).family;
  set_weights(*std::ranges::find(model.parts, family, &SubModel::family),
              copy_weight_arrays(arrays), devices);
  return std::make_shared<LoadedModel>(std::move(model), loaded_model.get_backend_name());
}

/// Selects the window for `packets`, which may be empty unless the family is that of bursts.
SharedModel make_model_from_weights(const WeightArrays& arrays, const std::string& recipe,
                                    const std::vector<std::string>& devices,
                                    const std::string& family_name, const PacketView& packets,
                                    const std::string& settings_json,
                                    const std::string& backend_name) {
  TrainingSettings settings = TrainingSettings::of(recipe);
  apply_settings(Json::parse(settings_json), settings);
  settings.validate();
  const auto* family = std::ranges::find(kFamilies, family_name, get_family_name);
  require_setting(family != kFamilies.end(), "`phy`", family_name, "ofdm, dsss or burst");
  get_recipe(recipe).apply_automatic_settings(settings, *family, packets.size());
  WindowShapes shapes = select_window_shapes(
      packets, [&](Family packet_family, std::span<const Frame* const> frames) {
        return select_window(settings, packet_family, frames);
      });
  if (!shapes.contains(*family)) {
    if (packets.size() > 0) throw Error(fmt::format("`packets` has no {} packet", family_name));
    if (*family == Family::kBurst && settings.burst_samples == 0)
      throw Error("the input length of bursts is unknown; pass `packets` or `burst_samples`");
    shapes[*family] = select_window(settings, *family);
  }
  return std::make_shared<LoadedModel>(
      make_network_model(settings, *family, shapes[*family], devices, copy_weight_arrays(arrays)),
      backend_name);
}

}  // namespace

void bind_training(nb::module_& module) {
  module.def("train", &train_model, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  module.def("enrol", &make_edited_model, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg());
  module.def("get_weights", &get_weight_arrays);
  module.def("replace_weights", &replace_weights);
  module.def("make_model_from_weights", &make_model_from_weights);
}

}  // namespace rfprint::python
