// The case of the three operations in kernels/ops/fingerprint/decision.hpp.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "kernels/ops/fingerprint/decision.hpp"
#include "tools/selftest/cases.hpp"

namespace rfprint::selftest {
namespace {

constexpr int kGridSize = OffsetGrid::kSize;
constexpr float kRatioScale = 0.8F;
constexpr float kPopulationMeanHz = 2e3F;
constexpr float kPopulationVariance = 4e8F;

double compute_t_density(double offset, double variance) {
  return std::pow(1 + offset * offset / (3 * variance), -2) / std::sqrt(variance);
}

/// The inputs, in host memory. Devices have one or two templates, and templates 0 to 2 columns.
struct DecisionInputs {
  DecisionInputs(int frame_count, int device_count, Random& random) : frames(frame_count) {
    for (int device = 0; device < device_count; ++device)
      first_templates.push_back(first_templates.back() + 1 + device % 2);
    for (int i = 0; i < first_templates.back(); ++i) {
      means_hz.push_back(2e4F * random.next_normal());
      short_term_variances.push_back(random.next_uniform(4e4F, 4e5F));
      long_term_variances.push_back(random.next_uniform(1e6F, 4e6F));
      for (int space = 0; space < 2; ++space) {
        const int count = (i + space) % 5 == 0 ? 2 * space : 1;
        columns[space].push_back({static_cast<int>(cohorts[space].size()), count});
        cohorts[space].insert(cohorts[space].end(), count, i % 3 == 1 ? 1 : 0);
      }
    }
    pitch = static_cast<int>(std::max(cohorts[0].size(), cohorts[1].size()));
    scores.resize(extent(frame_count, pitch));
    for (float& score : scores) score = 4 * random.next_normal() - 5;
    // The receiver adds 3 kHz to every CFO.
    for (int i = 0; i < frame_count; ++i) {
      const int source = random.next_index(first_templates.back());
      frames[i].space = i % 2;
      frames[i].cfo_hz = means_hz[source] + 3e3F + 300 * random.next_normal();
      frames[i].cfo_variance = i % 11 == 5 ? 0 : 1e4F;
      if (columns[i % 2][source].count > 0) scores[i * pitch + columns[i % 2][source].first] = 9;
    }
  }

  std::vector<Fingerprint> frames;
  std::vector<int> first_templates{0};
  std::vector<float> means_hz;
  std::vector<float> short_term_variances;
  std::vector<float> long_term_variances;
  std::vector<TemplateColumns> columns[2];
  std::vector<int> cohorts[2]{{0, 0}, {0, 0}};  ///< Column 1 is the only cohort.
  int pitch = 0;
  std::vector<float> scores;
};

/// Processes frames in order, in float64.
class DecisionReference {
 public:
  explicit DecisionReference(const DecisionInputs& inputs) : inputs_(&inputs) {}

  /// Sets the public members.
  void add_frame(int index) {
    const Fingerprint& frame = inputs_->frames[index];
    const float* scores = &inputs_->scores[extent(index, inputs_->pitch)];
    ratios.clear();
    for (const auto [first, count] : inputs_->columns[frame.space]) {
      double best = count == 0 ? 0 : -1e30;
      for (int column = first; column < first + count; ++column) {
        const int cohort = inputs_->cohorts[frame.space][column];
        best = std::max(
            best, scores[column] - (cohort == 0 ? 0 : std::log1p(std::exp(1.0 * scores[cohort]))));
      }
      ratios.push_back(kRatioScale * best);
    }
    cfo_ratios.assign(ratios.size(), 0);
    offset = {1, 0, 0};
    if (frame.cfo_variance == 0) return;
    const auto bin = static_cast<int>(std::lround(frame.cfo_hz / 4000.0) & 63);
    const double population = compute_t_density(frame.cfo_hz - kPopulationMeanHz,
                                                1.0 * kPopulationVariance + frame.cfo_variance);
    estimate_offset(bin);
    const auto [zero_probability, mean_hz, variance] = offset;
    for (size_t i = 0; i < ratios.size(); ++i) {
      const double short_term =
          zero_probability * get_short_term(frame, i, 0, 0) +
          (1 - zero_probability) * get_short_term(frame, i, mean_hz, variance);
      const double long_term = get_long_term(frame, i, (1 - zero_probability) * mean_hz);
      cfo_ratios[i] = std::log((short_term + long_term) / population + kCfoUnrelatedWeight);
    }
    update_bin(frame, population, bins_[bin]);
  }

  RealVector ratios;
  RealVector cfo_ratios;
  std::array<double, 3> offset{};  ///< The members of ReceiverOffset.

 private:
  struct Bin {
    RealVector log_evidence = RealVector(kGridSize);
    int frame_count = 0;
  };

  double get_short_term(const Fingerprint& frame, size_t i, double offset_hz,
                        double variance) const {
    return kCfoShortTermWeight *
           compute_t_density(frame.cfo_hz - offset_hz - inputs_->means_hz[i],
                             inputs_->short_term_variances[i] + variance + frame.cfo_variance);
  }
  double get_long_term(const Fingerprint& frame, size_t i, double offset_hz) const {
    return kCfoLongTermWeight *
           compute_t_density(frame.cfo_hz - offset_hz - inputs_->means_hz[i],
                             1.0 * inputs_->long_term_variances[i] + frame.cfo_variance);
  }

  void estimate_offset(int frame_bin) {
    RealVector weights(kGridSize);
    for (int i = 0; i < OffsetGrid::kPointCount; ++i)
      weights[i] = compute_t_density(OffsetGrid::get_offset_hz(i), 1500.0 * 1500);
    weights.back() = 0.1 * std::reduce(weights.begin(), weights.end());
    for (const auto& [index, bin] : bins_) {
      const bool is_excluded = ((index - frame_bin + 1) & 63) <= 2;
      for (int i = 0; !is_excluded && i < kGridSize; ++i)
        weights[i] *= std::exp(bin.log_evidence[i] - std::ranges::max(bin.log_evidence));
    }
    std::array<double, 3> moments{};
    for (int i = 0; i < OffsetGrid::kPointCount; ++i) {
      for (int power = 0; power < 3; ++power)
        moments[power] += weights[i] * std::pow(OffsetGrid::get_offset_hz(i), power);
    }
    const double mean = moments[1] / moments[0];
    offset = {weights.back() / (weights.back() + moments[0]), mean,
              (moments[2] / moments[0] - mean * mean) / 3 + OffsetGrid::kPointVariance};
  }

  void update_bin(const Fingerprint& frame, double population, Bin& bin) const {
    std::vector<size_t> candidates;
    double max_ratio = 0;
    for (size_t i = 0; i < ratios.size(); ++i) {
      if (std::abs(frame.cfo_hz - inputs_->means_hz[i]) >= 11750) continue;
      candidates.push_back(i);
      max_ratio = std::max(max_ratio, ratios[i]);
    }
    std::erase_if(candidates, [&](size_t i) { return ratios[i] < max_ratio - 4; });
    bin.frame_count = std::min(bin.frame_count + 1, 32);
    for (int point = 0; point < kGridSize; ++point) {
      const bool is_zero = point == OffsetGrid::kPointCount;
      const double offset_hz = is_zero ? 0 : OffsetGrid::get_offset_hz(point);
      double likelihood = static_cast<double>(ratios.size()) * population;
      for (const size_t i : candidates)
        likelihood +=
            std::exp(ratios[i]) *
            (get_short_term(frame, i, offset_hz, is_zero ? 0 : OffsetGrid::kPointVariance) +
             get_long_term(frame, i, offset_hz));
      bin.log_evidence[point] +=
          (std::log(likelihood) - bin.log_evidence[point]) / (bin.frame_count + 1);
    }
  }

  const DecisionInputs* inputs_;
  std::map<int, Bin> bins_;
};

void verify_decisions(OpTestContext& context, const DecisionInputs& inputs,
                      const ScoreDevices& op) {
  // The offset's weights are exponential in float32 sums of up to 64 log-likelihoods near -10.
  constexpr double kTolerance = 1e-3;
  const std::vector scores = context.download(op.scores, extent(op.frame_count, op.device_count));
  const std::vector decisions = context.download(op.decisions, op.frame_count);
  const auto is_near = [](double actual, double expected, double scale) {
    return std::abs(actual - expected) <= kTolerance * scale;
  };
  DecisionReference reference(inputs);
  for (int frame = 0; frame < op.frame_count; ++frame) {
    reference.add_frame(frame);
    const auto get_total = [&](int i) { return reference.ratios[i] + reference.cfo_ratios[i]; };
    RealVector odds(op.device_count);
    bool has_expected_scores = true;
    for (int device = 0; device < op.device_count; ++device) {
      const ScoreDevices::Score& score = scores[extent(frame, op.device_count) + device];
      const int first = inputs.first_templates[device];
      const int last = inputs.first_templates[device + 1] - 1;
      const int index = score.template_index == first ? first : last;
      odds[device] = std::exp(std::max(get_total(first), get_total(last)));
      has_expected_scores &= score.template_index == index &&
                             is_near(get_total(index), std::log(odds[device]), 1) &&
                             is_near(score.ratio, reference.ratios[index], 1) &&
                             is_near(score.cfo_ratio, reference.cfo_ratios[index], 1);
    }
    const auto [device, confidence, offset] = decisions[frame];
    const auto best = std::ranges::max_element(odds);
    context.expect_true(has_expected_scores,
                        fmt::format("scores[{}] matches the reference", frame));
    context.expect_true(device == best - odds.begin() &&
                            is_near(confidence, *best / std::reduce(odds.begin(), odds.end()), 1),
                        fmt::format("decisions[{}] matches the reference", frame));
    context.expect_true(is_near(offset.zero_probability, reference.offset[0], 1) &&
                            is_near(offset.mean_hz, reference.offset[1], OffsetGrid::kStepHz) &&
                            is_near(offset.variance, reference.offset[2], reference.offset[2]),
                        fmt::format("the offset of frame {} matches the reference", frame));
  }
}

}  // namespace

OpTestCase make_score_devices_case(int frame_count, int device_count) {
  return {
      fmt::format("score_devices_{}x{}", frame_count, device_count), [=](OpTestContext& context) {
        const DecisionInputs inputs(frame_count, device_count, context.get_random());
        const int template_count = inputs.first_templates.back();
        const CfoModel cfo_model{template_count,
                                 context.upload(inputs.means_hz),
                                 context.upload(inputs.short_term_variances),
                                 context.upload(inputs.long_term_variances),
                                 kPopulationMeanHz,
                                 kPopulationVariance};
        const Fingerprint* frames = context.upload(inputs.frames);
        auto* ratios = context.allocate_output<float>(extent(frame_count, template_count));
        auto* grids = context.allocate_output<OffsetGrid>(frame_count);
        auto* state = context.upload(std::vector<TrackReceiverOffset::State>(1));
        const auto upload_space = [&](int space) {
          return ScoreReceiverOffsets::Space{context.upload(inputs.columns[space]),
                                             context.upload(inputs.cohorts[space])};
        };
        const ScoreDevices op{
            frame_count,
            frames,
            ratios,
            grids,
            cfo_model,
            device_count,
            context.upload(inputs.first_templates),
            context.allocate_output<float>(extent(frame_count, template_count + device_count)),
            context.allocate_output<ScoreDevices::Score>(extent(frame_count, device_count)),
            context.allocate_output<ScoreDevices::Decision>(frame_count)};
        // Two calls of the tracker test that it keeps its state.
        const int first_count = frame_count / 4;
        context.ops = {
            ScoreReceiverOffsets{frame_count, frames, context.upload(inputs.scores), inputs.pitch,
                                 upload_space(kSingleChainSpace), upload_space(kMultiChainSpace),
                                 kRatioScale, cfo_model, ratios, grids},
            TrackReceiverOffset{first_count, frames, cfo_model, state, grids},
            TrackReceiverOffset{frame_count - first_count, frames + first_count, cfo_model, state,
                                grids + first_count},
            op};
        context.verify = [=, &context] { verify_decisions(context, inputs, op); };
      }};
}

}  // namespace rfprint::selftest
