#pragma once

#include "kernels/ops/detect.inl"
#include "kernels/ops/tensor/signal.hpp"

namespace rfprint {

template <class Team>
RF_HD void BatchedCfar::apply(int tile_index, Team team, Local& local) const {
  const int tiles_per_signal = first_signal.get_team_count();
  const size_t offset = extent(tile_index / tiles_per_signal, first_signal.size);
  Cfar cfar = first_signal;
  cfar.samples += offset;
  cfar.flags += offset;
  cfar.apply(tile_index % tiles_per_signal, team, local);
}

}  // namespace rfprint
