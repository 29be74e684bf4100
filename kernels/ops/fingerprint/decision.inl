// The bodies of the operations in decision.hpp.
#pragma once

#include "kernels/ops/fingerprint/decision.hpp"
#include "kernels/ops/fingerprint/linear_algebra.hpp"

namespace rfprint {

template <class Team>
RF_HD_INLINE void ScoreReceiverOffsets::apply(int frame, Team team, Local& local) const {
  const Fingerprint& fingerprint = fingerprints[frame];
  const Space space = fingerprint.space == kMultiChainSpace ? multi_chain : single_chain;
  const int template_count = cfo_model.template_count;
  const float* frame_scores = scores + extent(frame, pitch);
  float* frame_ratios = ratios + extent(frame, template_count);
  team.parallel_for(template_count, [&](int index) {
    const TemplateColumns columns = space.columns[index];
    float best = columns.count > 0 ? -1e30F : 0;
    for (int column = columns.first; column < columns.first + columns.count; ++column)
      best = max_value(best, get_cohort_ratio(frame_scores, column, space.cohorts[column]));
    frame_ratios[index] = ratio_scale * best;
  });
  float* out = grids[frame].log_likelihoods;
  if (!cfo_model.applies_to(fingerprint))
    return team.parallel_for(OffsetGrid::kSize, [&](int i) { out[i] = 0; });

  // A template counts only if some candidate offset explains the frame's CFO.
  const float cfo_hz = fingerprint.cfo_hz;
  const float noise_variance = fingerprint.cfo_variance;
  const auto get_ratio = [&](int index) {
    constexpr float kRangeHz = OffsetGrid::kPointCount * OffsetGrid::kStepHz / 2;
    const float ratio = frame_ratios[index];
    return fabsf(cfo_hz - cfo_model.means_hz[index]) < kRangeHz ? ratio : -1e30F;
  };
  const float max_ratio = max_value(team.argmax(template_count, get_ratio).value, 0.0F);
  // A priori, an unknown transmitter is as likely as all templates together.
  const float unknown = static_cast<float>(template_count) *
                        cfo_model.get_population_density(fingerprint) *
                        natural_exp(-min_value(max_ratio, 30.0F));
  team.parallel_for(OffsetGrid::kSize, [&](int i) { local.likelihoods[i] = unknown; });
  const float min_ratio = max_ratio - 4;
  constexpr int kGroupSize = 32;
  for (int first = 0; first < template_count; first += kGroupSize) {
    const int count = min_value(kGroupSize, template_count - first);
    const float likely_count =
        team.sum(count, [&](int i) { return get_ratio(first + i) >= min_ratio ? 1.0F : 0.0F; });
    for (int index = first; likely_count > 0 && index < first + count; ++index) {
      if (!(get_ratio(index) >= min_ratio)) continue;
      const float weight = natural_exp(frame_ratios[index] - max_ratio);
      const float error = cfo_hz - cfo_model.means_hz[index];
      const float short_term = cfo_model.short_term_variances[index] + noise_variance;
      const float long_term = cfo_model.long_term_variances[index] + noise_variance;
      team.parallel_for(OffsetGrid::kSize, [&](int i) {
        const float is_point = i < OffsetGrid::kPointCount ? 1 : 0;
        const float residual = error - is_point * OffsetGrid::get_offset_hz(i);
        const float variance = short_term + is_point * OffsetGrid::kPointVariance;
        local.likelihoods[i] +=
            weight * (kCfoShortTermWeight * get_cfo_density(residual, variance) +
                      kCfoLongTermWeight * get_cfo_density(residual, long_term));
      });
    }
  }
  team.parallel_for(OffsetGrid::kSize,
                    [&](int i) { out[i] = natural_log(local.likelihoods[i] + 1e-30F); });
}

template <class Team>
RF_HD_INLINE void TrackReceiverOffset::apply(int /*index*/, Team team, Local& local) const {
  constexpr int kSize = OffsetGrid::kSize;
  team.template parallel_for_2d<kSize>(
      kBinCount, [&](int bin, int i) { local.bins[bin][i] = state->bins[bin][i]; });
  for (int first = 0; first < frame_count; first += kChunkFrames) {
    const int count = min_value(kChunkFrames, frame_count - first);
    team.parallel_for(count, [&](int frame) {
      const Fingerprint& fingerprint = fingerprints[first + frame];
      local.frame_bins[frame] =
          static_cast<int>(lroundf(fingerprint.cfo_hz / kBinWidthHz) & (kBinCount - 1));
      local.weights[frame] = cfo_model.applies_to(fingerprint) ? 1 : 0;
    });
    // Returns the number of frames in a bin, before frame `end` of the chunk.
    const auto count_frames = [&](int bin, int end) {
      int added_count = 0;
      for (int frame = 0; frame < end; ++frame)
        added_count += (local.frame_bins[frame] == bin) & (local.weights[frame] > 0) ? 1 : 0;
      return min_value(state->frame_counts[bin] + static_cast<float>(added_count), kMemoryFrames);
    };
    team.parallel_for(count, [&](int frame) {
      local.gains[frame] =
          local.weights[frame] / (count_frames(local.frame_bins[frame], frame + 1) + 1);
    });
    team.parallel_for(kBinCount,
                      [&](int bin) { state->frame_counts[bin] = count_frames(bin, count); });
    team.template parallel_for_2d<kSize>(count, [&](int frame, int i) {
      local.grids[frame][i] = grids[first + frame].log_likelihoods[i];
    });
    // Each candidate offset is an independent recurrence over the frames.
    team.parallel_for(kSize, [&](int i) {
      double total = state->totals[i];
      for (int frame = 0; frame < count; ++frame) {
        const int bin = local.frame_bins[frame];
        const float own = local.bins[bin][i];
        const float neighbors =
            local.bins[(bin + 1) & (kBinCount - 1)][i] + local.bins[(bin - 1) & (kBinCount - 1)][i];
        const float updated = own + local.gains[frame] * (local.grids[frame][i] - own);
        total -= own;
        grids[first + frame].log_likelihoods[i] = static_cast<float>(total) - neighbors;
        total += updated;
        local.bins[bin][i] = updated;
      }
      state->totals[i] = total;
    });
  }
  team.template parallel_for_2d<kSize>(
      kBinCount, [&](int bin, int i) { state->bins[bin][i] = local.bins[bin][i]; });
}

namespace decision {

/// Returns the posterior of the receiver's offset. It overwrites `weights`.
template <class Team>
RF_HD_INLINE ReceiverOffset compute_offset_posterior(Team team, const OffsetGrid& grid,
                                                     float (&weights)[OffsetGrid::kSize]) {
  constexpr float kOffsetScaleHz = 1500;
  // The prior odds that the receiver is the training receiver, with zero offset.
  constexpr float kZeroOffsetOdds = 0.1F;
  const auto is_point = [](int i) { return i < OffsetGrid::kPointCount ? 1.0F : 0.0F; };
  const auto get_prior = [&](int i) {
    return is_point(i) *
           get_cfo_density(OffsetGrid::get_offset_hz(i), kOffsetScaleHz * kOffsetScaleHz);
  };
  const float* evidence = grid.log_likelihoods;
  const float max_evidence =
      team.argmax(OffsetGrid::kSize, [&](int i) { return evidence[i]; }).value;
  const float zero_prior = kZeroOffsetOdds * team.sum(OffsetGrid::kSize, get_prior);
  team.parallel_for(OffsetGrid::kSize, [&](int i) {
    weights[i] = (get_prior(i) + (1 - is_point(i)) * zero_prior) *
                 natural_exp(max_value(evidence[i] - max_evidence, -40.0F));
  });
  const Complex moments = team.sum(OffsetGrid::kSize, [&](int i) {
    return Complex{1, OffsetGrid::get_offset_hz(i)} * (is_point(i) * weights[i]);
  });
  const float mean = moments.im / moments.re;
  const float scatter = team.sum(OffsetGrid::kSize, [&](int i) {
    const float deviation = OffsetGrid::get_offset_hz(i) - mean;
    return is_point(i) * weights[i] * deviation * deviation;
  });
  const float zero_weight = weights[OffsetGrid::kPointCount];
  // A Student t density with 3 degrees of freedom has 3 times the variance of its scale.
  return {zero_weight / (moments.re + zero_weight), mean,
          scatter / moments.re / 3 + OffsetGrid::kPointVariance};
}

}  // namespace decision

template <class Team>
RF_HD_INLINE void ScoreDevices::apply(int frame, Team team, Local& local) const {
  const Fingerprint& fingerprint = fingerprints[frame];
  const int template_count = cfo_model.template_count;
  const float* frame_ratios = ratios + extent(frame, template_count);
  float* cfo_ratios = workspace + extent(frame, template_count + device_count);
  float* totals = cfo_ratios + template_count;
  ReceiverOffset offset{1, 0, 0};
  if (cfo_model.applies_to(fingerprint)) {
    offset = decision::compute_offset_posterior(team, grids[frame], local.weights);
    const float scale = 1 / cfo_model.get_population_density(fingerprint);
    const float cfo_hz = fingerprint.cfo_hz;
    const float noise_variance = fingerprint.cfo_variance;
    const float offset_probability = 1 - offset.zero_probability;
    team.parallel_for(template_count, [&](int i) {
      const float error = cfo_hz - cfo_model.means_hz[i];
      const float variance = cfo_model.short_term_variances[i] + noise_variance;
      const float short_term =
          offset.zero_probability * get_cfo_density(error, variance) +
          offset_probability * get_cfo_density(error - offset.mean_hz, variance + offset.variance);
      const float long_term = get_cfo_density(error - offset_probability * offset.mean_hz,
                                              cfo_model.long_term_variances[i] + noise_variance);
      cfo_ratios[i] =
          natural_log((kCfoShortTermWeight * short_term + kCfoLongTermWeight * long_term) * scale +
                      kCfoUnrelatedWeight);
    });
  } else {
    team.parallel_for(template_count, [&](int i) { cfo_ratios[i] = 0; });
  }

  team.parallel_for(device_count, [&](int device) {
    int best = first_templates[device];
    for (int i = best + 1; i < first_templates[device + 1]; ++i) {
      if (frame_ratios[i] + cfo_ratios[i] > frame_ratios[best] + cfo_ratios[best]) best = i;
    }
    totals[device] = frame_ratios[best] + cfo_ratios[best];
    scores[extent(frame, device_count) + device] = {frame_ratios[best], cfo_ratios[best], best};
  });
  const IndexedValue best = team.argmax(device_count, [&](int device) { return totals[device]; });
  const float other_odds = team.sum(device_count, [&](int device) {
    const float deficit = best.value - totals[device];
    const float odds = natural_exp(-min_value(deficit, 16.0F));
    return (deficit < 16) & (device != best.index) ? odds : 0;
  });
  team.run_once([&] { decisions[frame] = {best.index, 1 / (1 + other_odds), offset}; });
}

}  // namespace rfprint
