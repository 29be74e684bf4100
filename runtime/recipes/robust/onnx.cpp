#include "runtime/recipes/robust/onnx.hpp"

#include <numbers>

#include "kernels/ops/fingerprint/scoring.hpp"
#include "nn/classical/template_scorer.hpp"

namespace rfprint::robust {
namespace {

using onnx::Ints;
using onnx::Value;

/// The columns of the input's last row.
enum Scalar : uint8_t {
  kSpace,
  kIsWide,
  kCfo,
  kCfoVariance,
  kZeroOffsetProbability,
  kOffsetMean,
  kOffsetVariance
};

/// Unless stated, each value here has the shape [frames, templates or 1].
class GalleryGraph {
 public:
  GalleryGraph(onnx::Graph& graph, Value input, const SubModel& model)
      : graph_(&graph), input_(std::move(input)), model_(&model), gallery_(get_gallery(model)) {}

  Value add_outputs() const {
    Value ratios = score_space(kSingleChainSpace);
    if (gallery_.spaces.size() > 1)
      ratios = add_op("Where", add_op("Greater", get_scalar(kSpace), add_constant(0.5F)),
                      score_space(kMultiChainSpace), ratios);
    if (gallery_.population_cfo.long_term_variance > 0) ratios = add_op("Add", ratios, score_cfo());
    std::vector<Ints> device_templates(model_->devices.size());
    for (int64_t index = 0; const DeviceTemplate& device_template : gallery_.templates)
      device_templates[device_template.device].push_back(index++);
    const Value totals = reduce_max(ratios, device_templates);
    const Value decades = add_op(
        "Div", graph_->add_op("ReduceMax", {totals}, {{"axes", Ints{1}}, {"keepdims", int64_t{0}}}),
        add_constant(-std::numbers::ln10_v<float>));
    const Value low_novelty = add_op(
        "Reciprocal", add_op("Sub", add_constant(2), add_op("Min", decades, add_constant(1))));
    graph_->add_output("novelty", add_op("Max", decades, low_novelty), {});
    return add_op("Softmax", totals);
  }

 private:
  template <class... Values>
  Value add_op(const char* type, const Values&... inputs) const {
    return graph_->add_op(type, {inputs...});
  }
  Value add_constant(float value) const { return graph_->add_scalar(value); }
  Value add_constant(const std::vector<float>& values) const {
    return graph_->add_floats(values, {std::ssize(values)});
  }
  Value reshape(const Value& x, const Ints& shape) const {
    return add_op("Reshape", x, graph_->add_ints(shape));
  }
  Value get_column(const Value& x, int64_t index) const {
    return graph_->add_slice(x, 1, index, index + 1);
  }
  Value gather(const Value& x, const Ints& indices, const Ints& shape) const {
    return graph_->add_op("Gather", {x, graph_->add_ints(indices, shape)}, {{"axis", int64_t{1}}});
  }
  Value get_scalar(Scalar index) const {
    return get_column(add_op("Flatten", get_column(input_, kFingerprintSize)), index);
  }

  /// Returns ln(exp(a) + exp(b + offset))
  Value add_log_sum_exp(const Value& a, const Value& b, float offset = 0) const {
    const Value shifted = add_op("Add", b, add_constant(offset));
    return add_op("Add", add_op("Max", a, shifted),
                  add_op("Softplus", add_op("Neg", add_op("Abs", add_op("Sub", a, shifted)))));
  }

  /// Returns the maximum of `x` over the column indices of each group. No group may be empty.
  Value reduce_max(const Value& x, std::vector<Ints> groups) const {
    const size_t width = std::ranges::max(groups, {}, &Ints::size).size();
    Ints table;
    for (Ints& group : groups) {
      group.resize(width, group.at(0));
      table.insert(table.end(), group.begin(), group.end());
    }
    return graph_->add_op("ReduceMax",
                          {gather(x, table, {std::ssize(groups), static_cast<int64_t>(width)})},
                          {{"axes", Ints{2}}, {"keepdims", int64_t{0}}});
  }

  /// Returns each value's log-density conditioned on the preceding values: [frames, templates,
  /// kFingerprintSize]. ONNX has no linear solver, so this unrolls Gaussian elimination of each
  /// block's covariance, augmented with the deviation from the mean.
  Value score_values(std::span<const ScoredTemplate> templates, float degrees_of_freedom) const {
    std::vector<float> constants;
    for (const ScoredTemplate& scored : templates) {
      for (int i = 0; i < kFingerprintSize; ++i) {
        std::ranges::copy(scored.density.covariance[i], std::back_inserter(constants));
        constants.push_back(-scored.density.mean[i]);
      }
    }
    Value rows = add_op("Add",
                        reshape(graph_->add_slice(input_, 1, 0, kFingerprintSize),
                                {-1, 1, kMaxBlocks, kBlockSize, kBlockSize + 1}),
                        graph_->add_floats(constants, {std::ssize(templates), kMaxBlocks,
                                                       kBlockSize, kBlockSize + 1}));
    std::vector<Value> terms;
    for (int64_t size = kBlockSize; size > 0; --size) {
      const Value row = graph_->add_slice(rows, 3, 0, 1);
      const Value variance = add_op("Max", graph_->add_slice(row, 4, 0, 1), add_constant(1e-20F));
      const Value error = graph_->add_slice(row, 4, size, size + 1);
      const Value tail = add_op("Add", add_constant(1),
                                add_op("Div", add_op("Mul", error, error),
                                       add_op("Mul", variance, add_constant(degrees_of_freedom))));
      terms.push_back(
          add_op("Add", add_op("Log", variance),
                 add_op("Mul", add_op("Log", tail), add_constant(degrees_of_freedom + 1))));
      if (size == 1) break;
      const Value remaining_rows = graph_->add_slice(rows, 3, 1, size);
      rows =
          add_op("Sub", graph_->add_slice(remaining_rows, 4, 1, size + 1),
                 add_op("Mul", add_op("Div", graph_->add_slice(remaining_rows, 4, 0, 1), variance),
                        graph_->add_slice(row, 4, 1, size + 1)));
    }
    return add_op("Mul",
                  reshape(graph_->add_op("Concat", terms, {{"axis", int64_t{4}}}),
                          {-1, std::ssize(templates), kFingerprintSize}),
                  add_constant(-0.5F));
  }

  /// Returns each template's log-likelihood ratio in `space`. It must match ScoreTemplates and
  /// TemplateScorer.
  Value score_space(int space) const {
    using enum ScoreTemplates::Reference;
    const std::vector<ScoredTemplate> templates =
        expand_templates(gallery_, gallery_.templates, space);
    const ScoreTemplates::TemplateSet set = get_scoring_parameters(gallery_);
    const Value values = score_values(templates, set.degrees_of_freedom);
    const auto sum_group = [&](int64_t first, int64_t end) {
      return graph_->add_op("ReduceSum",
                            {graph_->add_slice(values, 2, first, end), graph_->add_ints({2})},
                            {{"keepdims", int64_t{0}}});
    };
    const int first_leakage = get_value_index(PayloadTerm::kLeakage, 0);
    const int first_cubic = get_value_index(PayloadTerm::kCubic, 0);
    const Value turn_on = sum_group(0, kBlockSize);
    const Value image = sum_group(kBlockSize, first_leakage);
    const Value leakage = sum_group(first_leakage, first_cubic);
    const Value amplifier = sum_group(first_cubic, kFingerprintSize);
    const auto get_other_radio = [&](const Value& x) {
      return add_log_sum_exp(get_column(x, kPopulation), get_column(x, kAnyRadio),
                             set.any_radio_prior);
    };
    const Value narrow =
        add_op("Sum", image, leakage,
               add_log_sum_exp(amplifier, get_other_radio(amplifier), set.compression_prior));
    const Value wide = add_op("Sum", get_other_radio(image), get_column(leakage, kNoLeakage),
                              get_other_radio(amplifier));
    const Value densities =
        add_op("Add", add_log_sum_exp(turn_on, get_other_radio(turn_on), set.gain_step_prior),
               add_op("Mul", add_op("Sub", add_constant(1), get_scalar(kIsWide)),
                      add_log_sum_exp(narrow, wide, set.wide_prior)));

    std::vector<float> log_weights;
    std::vector<float> competitor_masks;
    Ints competitor_indices;
    std::vector<Ints> groups(gallery_.templates.size());
    for (const ScoredTemplate& scored : templates) {
      if (scored.source >= 0) groups[scored.source].push_back(std::ssize(log_weights));
      log_weights.push_back(scored.log_weight);
      competitor_indices.push_back(scored.cohort);
      competitor_masks.push_back(scored.cohort != 0 ? 1 : 0);
    }
    std::vector<float> scales;
    for (Ints& group : groups) {
      scales.push_back(group.empty() ? 0 : gallery_.ratio_scale);
      if (group.empty()) group.push_back(0);
    }
    const Value ratios = add_op("Add", add_op("Sub", densities, get_other_radio(densities)),
                                add_constant(log_weights));
    const Value penalties = add_op(
        "Mul",
        add_log_sum_exp(add_constant(0),
                        gather(ratios, competitor_indices, {std::ssize(competitor_indices)})),
        add_constant(competitor_masks));
    return add_op("Mul", reduce_max(add_op("Sub", ratios, penalties), groups),
                  add_constant(scales));
  }

  /// Returns each template's CFO log-likelihood ratio. It must match ScoreDevices.
  Value score_cfo() const {
    const auto get_density = [&](const Value& error, const Value& extra_variance) {
      const Value variance = add_op("Add", extra_variance, get_scalar(kCfoVariance));
      const Value tail = add_op(
          "Add", add_constant(1),
          add_op("Div", add_op("Mul", error, error), add_op("Mul", variance, add_constant(3))));
      return add_op("Reciprocal",
                    add_op("Mul", add_op("Sqrt", variance), add_op("Mul", tail, tail)));
    };
    const CfoDistribution& population = gallery_.population_cfo;
    const auto collect_cfo_values = [&](float CfoDistribution::* member) {
      std::vector<float> values;
      values.reserve(gallery_.templates.size());
      for (const DeviceTemplate& device_template : gallery_.templates)
        values.push_back(
            (device_template.cfo.long_term_variance > 0 ? device_template.cfo : population).*
            member);
      return add_constant(values);
    };
    const Value error =
        add_op("Sub", get_scalar(kCfo), collect_cfo_values(&CfoDistribution::mean_hz));
    const Value variances = collect_cfo_values(&CfoDistribution::short_term_variance);
    const Value shifted_probability =
        add_op("Sub", add_constant(1), get_scalar(kZeroOffsetProbability));
    const Value short_term = add_op(
        "Add", add_op("Mul", get_scalar(kZeroOffsetProbability), get_density(error, variances)),
        add_op("Mul", shifted_probability,
               get_density(add_op("Sub", error, get_scalar(kOffsetMean)),
                           add_op("Add", variances, get_scalar(kOffsetVariance)))));
    const Value long_term = get_density(
        add_op("Sub", error, add_op("Mul", shifted_probability, get_scalar(kOffsetMean))),
        collect_cfo_values(&CfoDistribution::long_term_variance));
    const Value density =
        add_op("Add", add_op("Mul", short_term, add_constant(kCfoShortTermWeight)),
               add_op("Mul", long_term, add_constant(kCfoLongTermWeight)));
    const Value unrelated =
        get_density(add_op("Sub", get_scalar(kCfo), add_constant(population.mean_hz)),
                    add_constant(population.long_term_variance));
    return add_op(
        "Log", add_op("Add", add_op("Div", density, unrelated), add_constant(kCfoUnrelatedWeight)));
  }

  onnx::Graph* graph_;
  Value input_;
  const SubModel* model_;
  const Gallery& gallery_;
};

}  // namespace

std::vector<float> make_onnx_inputs(Backend& backend, const SubModel& model,
                                    const WindowBatch& windows) {
  const ClassificationResult result =
      make_classifier(backend, model)->classify(windows, /*needs_embeddings=*/true);
  std::vector<float> inputs;
  for (size_t index = 0; const Fingerprint& frame : result.fingerprints) {
    for (int i = 0; i < kFingerprintSize; ++i) {
      for (int j = 0; j < kBlockSize; ++j)
        inputs.push_back(frame.covariance[i][j] +
                         (j == i % kBlockSize ? frame.bias_variances[i] : 0));
      inputs.push_back(frame.values[i]);
    }
    const ReceiverOffset& offset = result.offsets[index++];
    const std::array<float, kBlockSize + 1> scalars{static_cast<float>(frame.space),
                                                    static_cast<float>(frame.is_wide),
                                                    frame.cfo_hz,
                                                    frame.cfo_variance,
                                                    offset.zero_probability,
                                                    offset.mean_hz,
                                                    offset.variance};
    inputs.insert(inputs.end(), scalars.begin(), scalars.end());
  }
  return inputs;
}

Value add_onnx_gallery(onnx::Graph& graph, const Value& input, const SubModel& model) {
  return GalleryGraph(graph, input, model).add_outputs();
}

}  // namespace rfprint::robust
