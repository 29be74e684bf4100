// The k-nearest-neighbour recipes, on spectral features in dB. The trained state is a
// KnnReferenceSet.
#include "nn/classical/knn.hpp"

#include <algorithm>
#include <numeric>

#include "dsp/features/spectral_features.hpp"
#include "runtime/data/file_format.hpp"
#include "runtime/model/onnx_graph.hpp"
#include "runtime/model/settings.hpp"
#include "runtime/recipes/recipe.hpp"
#include "runtime/recipes/window_classifier.hpp"
#include "runtime/recipes/window_selection.hpp"
#include "runtime/training/training_set.hpp"

namespace rfprint {
namespace {

const KnnReferenceSet& get_references(const SubModel& model) {
  return get_trained_state<KnnReferenceSet>(model);
}

class KnnWindowClassifier final : public WindowClassifier {
 public:
  KnnWindowClassifier(Backend& backend, const SubModel& model, FeatureExtractor extractor)
      : model_(&model),
        extractor_(std::move(extractor)),
        classifier_(backend, get_references(model), model.settings.neighbours) {}

  ClassificationResult classify(const WindowBatch& windows, bool needs_embeddings) override {
    std::vector<float> features = extractor_.extract(windows.samples);
    return {classifier_.classify(features),
            needs_embeddings ? std::move(features) : std::vector<float>()};
  }

  /// A device's probability is its fraction of the votes.
  std::vector<float> compute_probabilities(const WindowBatch& windows) override {
    std::vector<Neighbor> neighbors;
    const size_t row_count =
        classifier_.classify(extractor_.extract(windows.samples), &neighbors).size();
    const std::vector<int>& labels = get_references(*model_).labels;
    std::vector<float> probabilities(row_count * model_->devices.size());
    for (size_t i = 0; i < neighbors.size(); ++i) {
      const size_t k = neighbors.size() / row_count;
      probabilities[i / k * model_->devices.size() + labels[neighbors[i].index]] +=
          1 / static_cast<float>(k);
    }
    return probabilities;
  }

 private:
  const SubModel* model_;
  FeatureExtractor extractor_;
  KnnClassifier classifier_;
};

class KnnRecipe final : public Recipe {
 public:
  KnnRecipe(std::string_view name, std::string_view summary, FeatureKind feature_kind)
      : Recipe({.name = name, .summary = summary, .benchmark_family = Family::kDsss}),
        feature_kind_(feature_kind) {}

  void apply_defaults(TrainingSettings& settings) const override {
    apply_wideband_input_defaults(settings);
  }

  void validate_settings(const TrainingSettings& settings) const override {
    settings.features.validate(feature_kind_);
    require_setting(settings.augment == "none", "augment", settings.augment,
                    "none with nearest neighbours");
    const int max_length = settings.features.get_length_range(feature_kind_).second;
    const std::string expected = fmt::format("at most {}", max_length);
    const int wifi_length = settings.transient_samples + settings.preamble_samples;
    require_setting(wifi_length <= max_length, "transient_samples + preamble_samples", wifi_length,
                    expected);
    require_setting(settings.burst_samples <= max_length, "burst_samples", settings.burst_samples,
                    expected);
  }

  bool uses_setting(const TrainingSettings& settings, std::string_view name) const override {
    if (name == "psd_method") return feature_kind_ == FeatureKind::kPsd;
    if (name == "integration") return feature_kind_ == FeatureKind::kBispectrum;
    return is_one_of(name, {"augment", "bins", "window", "neighbours"}) ||
           Recipe::uses_setting(settings, name);
  }

  int get_padded_length(const TrainingSettings& settings,
                        const WindowShape& window) const override {
    return std::max(window.get_length(), settings.features.bins);
  }

  void train(const TrainingContext& context, SubModel& model) const override {
    KnnReferenceSet references;
    const FeatureExtractor extractor = make_extractor(context.backend, model);
    for_each_chunk(context.training_set.entries, [&](std::span<const int> entries) {
      std::ranges::copy(
          extractor.extract(context.dataset.compute_windows(entries, model.window).samples),
          std::back_inserter(references.vectors));
    });
    for (const PacketGroup& group : context.training_set.groups)
      references.labels.push_back(group.device_label);
    model.trained_state = std::move(references);
  }

  std::unique_ptr<WindowClassifier> make_classifier(Backend& backend, const SubModel& model,
                                                    int /*batch_size*/) const override {
    return std::make_unique<KnnWindowClassifier>(backend, model, make_extractor(backend, model));
  }

  size_t count_parameters(const SubModel& model) const override {
    return get_references(model).vectors.size();
  }

  void save(const SubModel& model, TensorWriter& writer) const override {
    const KnnReferenceSet& references = get_references(model);
    writer.append<float>(get_tensor_name(model, "library"), references.vectors,
                         {extent(references.get_width())});
    writer.append<int>(get_tensor_name(model, "library_labels"), references.labels);
  }

  void load(const TensorReader& file, const nlohmann::ordered_json& /*description*/,
            SubModel& model) const override {
    const std::string labels_name = get_tensor_name(model, "library_labels");
    const std::span<const int> labels = file.get_values<int>(labels_name);
    if (labels.empty())
      file.throw_corrupt_file_error(fmt::format("tensor '{}' is empty", labels_name));
    for (const int label : labels)
      require_stored_range(file, "a label in library_labels", label, 0,
                           std::ssize(model.devices) - 1);
    const auto [min_length, max_length] = model.settings.features.get_length_range(feature_kind_);
    require_stored_range(file, "the input length", model.window.get_length(), min_length,
                         max_length);
    const std::span<const float> vectors = read_finite_values(
        file, get_tensor_name(model, "library"), {labels.size(), get_feature_count(model)});
    model.trained_state =
        KnnReferenceSet{{vectors.begin(), vectors.end()}, {labels.begin(), labels.end()}};
  }

  std::vector<size_t> get_onnx_input_shape(const SubModel& model) const override {
    return {get_feature_count(model)};
  }

  std::vector<float> make_onnx_inputs(Backend& backend, const SubModel& model,
                                      const WindowBatch& windows) const override {
    return make_extractor(backend, model).extract(windows.samples);
  }

  /// A device's probability is its fraction of the votes.
  onnx::Value add_onnx_nodes(onnx::Graph& graph, const onnx::Value& input,
                             const SubModel& model) const override {
    const KnnReferenceSet& references = get_references(model);
    const int64_t width = references.get_width();
    const int64_t reference_count = std::ssize(references.labels);
    // Subtracting the mean avoids cancellation: features in dB have a large common offset.
    std::vector<float> mean(width);
    for (size_t i = 0; i < references.vectors.size(); ++i)
      mean[i % width] += references.vectors[i] / static_cast<float>(reference_count);
    std::vector<float> vectors = references.vectors;
    std::vector<float> biases(reference_count);
    for (size_t i = 0; i < vectors.size(); ++i) {
      vectors[i] -= mean[i % width];
      biases[i / width] -= vectors[i] * vectors[i] / 2;
    }
    const onnx::Value scores =
        graph.add_op("Gemm",
                     {graph.add_op("Sub", {input, graph.add_floats(mean, {width})}),
                      graph.add_floats(vectors, {reference_count, width}),
                      graph.add_floats(biases, {reference_count})},
                     {{"transB", int64_t{1}}});
    const int64_t k = std::min<int64_t>(model.settings.neighbours, reference_count);
    const onnx::Value nearest_indices =
        graph.add_op("TopK", {scores, graph.add_ints({k})}, {}, 1, 2);
    const onnx::Value labels = graph.add_op(
        "Gather",
        {graph.add_ints({references.labels.begin(), references.labels.end()}, {reference_count, 1}),
         nearest_indices});
    onnx::Ints devices(model.devices.size());
    std::iota(devices.begin(), devices.end(), 0);
    const onnx::Value votes = graph.add_op(
        "Cast", {graph.add_op("Equal", {labels, graph.add_ints(devices)})}, {{"to", int64_t{1}}});
    return graph.add_op("ReduceMean", {votes}, {{"axes", onnx::Ints{1}}, {"keepdims", int64_t{0}}});
  }

  void initialize_randomly(SubModel& model) const override {
    constexpr int kReferenceCount = 8000;
    KnnReferenceSet references;
    for (const Complex sample : make_benchmark_noise(kReferenceCount * get_feature_count(model)))
      references.vectors.push_back(sample.re);
    for (int i = 0; i < kReferenceCount; ++i)
      references.labels.push_back(i % static_cast<int>(model.devices.size()));
    model.trained_state = std::move(references);
  }

 private:
  size_t get_feature_count(const SubModel& model) const {
    return model.settings.features.get_shape(feature_kind_, model.window.get_length())[0];
  }

  FeatureExtractor make_extractor(Backend& backend, const SubModel& model) const {
    return {backend, feature_kind_, model.settings.features, model.window.get_length(), true};
  }

  FeatureKind feature_kind_;
};

}  // namespace

const Recipe& get_psd_knn_recipe() {
  static const KnnRecipe recipe("psd-knn", "kNN on power spectra", FeatureKind::kPsd);
  return recipe;
}

const Recipe& get_bispectrum_knn_recipe() {
  static const KnnRecipe recipe("bispectrum-knn", "kNN on integrated bispectra",
                                FeatureKind::kBispectrum);
  return recipe;
}

}  // namespace rfprint
