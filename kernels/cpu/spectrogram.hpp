#pragma once

#include "kernels/ops/spectrogram.hpp"

namespace rfprint::cpu {

/// Computes `op` with FFTs, which is faster than its portable form if vectors have at least 8
/// lanes. Otherwise returns false, and writes nothing.
bool try_fft_spectrogram(const Spectrogram& op);

}  // namespace rfprint::cpu
