// The kernel bodies of RF_PAYLOAD_OPS (kernels/ops/op_list.hpp).
#pragma once

#include "kernels/ops/fingerprint/cuts.inl"
#include "kernels/ops/fingerprint/dsss_payload.inl"
#include "kernels/ops/fingerprint/ofdm_payload.inl"
