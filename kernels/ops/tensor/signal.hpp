// CFAR on a batch of signals of equal length.
#pragma once

#include "kernels/ops/detect.hpp"

namespace rfprint {

/// Cfar on each of `batch_size` consecutive signals.
struct BatchedCfar {
  using Local = Cfar::Local;

  int batch_size;
  Cfar first_signal;

  RF_HD int get_team_count() const { return batch_size * first_signal.get_team_count(); }

  template <class Team>
  RF_HD void apply(int tile_index, Team team, Local& local) const;
};

}  // namespace rfprint
