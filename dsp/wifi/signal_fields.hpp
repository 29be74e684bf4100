// Encoding of HT-SIG and VHT-SIG-A.
#pragma once

#include "kernels/ops/ofdm/signal_fields.hpp"

namespace rfprint::ofdm {

uint64_t pack_ht_signal(const HtSignal& signal);

/// Packs a single-user VHT-SIG-A with the convolutional code and the long guard interval.
uint64_t pack_vht_signal(const SignalParameters& parameters, int mcs);

}  // namespace rfprint::ofdm
