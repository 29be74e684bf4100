// The per-packet inputs and outputs of a trained model.
#include <algorithm>

#include "runtime/data/dataset.hpp"
#include "runtime/features/features.hpp"
#include "runtime/model/onnx_export.hpp"
#include "runtime/recipes/window_classifier.hpp"

namespace rfprint {
namespace {

/// Computes rows with the classifier of each family, in the order and with the state of Identifier.
/// `compute_rows` receives the sub-model, its classifier and the windows.
template <class Function>
FeatureTable collect_classifier_rows(Backend& backend, const PacketView& packets,
                                     const Model& model, Function compute_rows) {
  std::map<Family, std::unique_ptr<WindowClassifier>> classifiers;
  RowCollector collector(
      packets, get_window_shapes(model), [&](Family family, std::span<const Frame* const> frames) {
        const SubModel& part = *model.part(family);
        std::unique_ptr<WindowClassifier>& classifier = classifiers[family];
        if (!classifier) classifier = make_classifier(backend, part);
        return compute_rows(part, *classifier, make_windows(frames, part.window));
      });
  for (size_t first = 0, end = 0; first < packets.size(); first = end) {
    const std::string& channel_label = packets.get_recording(first).channel;
    while (end < packets.size() && packets.get_recording(end).channel == channel_label) ++end;
    for (const auto& [family, classifier] : classifiers) classifier->restart();
    collector.add_range(first, end);
  }
  return collector.take_table();
}

}  // namespace

FeatureTable compute_embeddings(Backend& backend, const PacketView& packets, const Model& model) {
  return collect_classifier_rows(
      backend, packets, model,
      [](const SubModel& /*part*/, WindowClassifier& classifier, const WindowBatch& windows) {
        return classifier.classify(windows, true).embeddings;
      });
}

FeatureTable compute_probabilities(Backend& backend, const PacketView& packets,
                                   const Model& model) {
  const std::vector<std::string> devices = model.devices();
  return collect_classifier_rows(
      backend, packets, model,
      [&](const SubModel& part, WindowClassifier& classifier, const WindowBatch& windows) {
        const std::vector<float> probabilities = classifier.compute_probabilities(windows);
        const size_t label_count = part.devices.size();
        const size_t row_count = probabilities.size() / label_count;
        std::vector<float> rows(row_count * devices.size());
        for (size_t label = 0; label < label_count; ++label) {
          const size_t column =
              std::ranges::lower_bound(devices, part.devices[label]) - devices.begin();
          for (size_t row = 0; row < row_count; ++row)
            rows[row * devices.size() + column] = probabilities[row * label_count + label];
        }
        return rows;
      });
}

FeatureTable compute_onnx_inputs(Backend& backend, const PacketView& packets,
                                 const SubModel& model) {
  RowCollector collector(packets, {{model.family, model.window}},
                         [&](Family /*family*/, std::span<const Frame* const> frames) {
                           return onnx::make_inputs(backend, model,
                                                    make_windows(frames, model.window));
                         });
  collector.add_range(0, packets.size());
  return collector.take_table(onnx::get_input_shape(model));
}

FeatureTable compute_embeddings(Backend& backend, std::span<const Packet> packets,
                                const Model& model) {
  return compute_embeddings(backend, PacketView::borrow_packets(packets), model);
}

FeatureTable compute_probabilities(Backend& backend, const PacketList& list, const Model& model) {
  return compute_probabilities(backend, PacketView::borrow_packets(list), model);
}

FeatureTable compute_onnx_inputs(Backend& backend, std::span<const Packet> packets,
                                 const SubModel& model) {
  return compute_onnx_inputs(backend, PacketView::borrow_packets(packets), model);
}

}  // namespace rfprint
