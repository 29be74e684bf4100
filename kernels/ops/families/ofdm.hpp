// The kernel bodies of RF_OFDM_OPS (kernels/ops/op_list.hpp).
#pragma once

#include "kernels/ops/ofdm/demodulator.inl"
#include "kernels/ops/ofdm/finish.inl"
#include "kernels/ops/ofdm/header.inl"
