#pragma once

#include "dsp/features/packet_window.hpp"
#include "kernels/base/math.hpp"
#include "rfprint/inference.hpp"
#include "rfprint/model.hpp"

namespace rfprint::robust {

/// Returns the SNR, in dB, of a fit to a unit-power window, given its `residual_power`.
inline float get_fit_snr_db(float residual_power) {
  return to_decibels(std::max(1 / residual_power - 1, 0.01F));
}

/// Returns why a frame's fingerprint is unreliable, or kNone. `residual_power` and `chain_count`
/// are from its fit.
InconclusiveReason check_quality(const SubModel& model, const Frame& frame,
                                 const WindowSource& source, const WindowQuality& quality,
                                 float residual_power, int chain_count);

/// Likewise for a frame in host memory, whose WindowQuality it computes.
InconclusiveReason check_quality(const SubModel& model, const Frame& frame,
                                 const WindowSource& source, float residual_power, int chain_count);

}  // namespace rfprint::robust
