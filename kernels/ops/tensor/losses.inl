#pragma once

#include "kernels/ops/losses.inl"
#include "kernels/ops/tensor/losses.hpp"

namespace rfprint {

RF_HD inline Triplet get_triplet(const TripletBatch& batch, int row) {
  const size_t offset = extent(row, batch.width);
  return {batch.anchors + offset, batch.positives + offset, batch.negatives + offset, batch.width};
}

template <class Team>
RF_HD void TripletLossForward::apply(int row, Team team) const {
  const float excess = get_triplet(batch, row).compute_excess(batch.margin, team);
  team.run_once([&] { losses[row] = max_value(excess, 0.0F); });
}

template <class Team>
RF_HD void TripletLossBackward::apply(int row, Team team) const {
  const Triplet triplet = get_triplet(batch, row);
  const float d_loss = is_mean ? *d_losses / static_cast<float>(batch.row_count) : d_losses[row];
  const float scale = triplet.compute_excess(batch.margin, team) > 0 ? 2 * d_loss : 0.0F;
  const size_t offset = extent(row, batch.width);
  triplet.write_gradients(scale, d_anchors + offset, d_positives + offset, d_negatives + offset,
                          team);
}

RF_HD inline void GradientReversalBackward::apply(size_t index) const {
  dx[index] = -(device_lambda != nullptr ? *device_lambda : lambda) * dy[index];
}

}  // namespace rfprint
