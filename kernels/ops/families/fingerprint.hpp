// The kernel bodies of RF_FINGERPRINT_OPS (kernels/ops/op_list.hpp).
#pragma once

#include "kernels/ops/fingerprint/decision.inl"
#include "kernels/ops/fingerprint/scoring.inl"
#include "kernels/ops/fingerprint/windows.inl"
