// The kernel bodies of RF_SIGNAL_OPS (kernels/ops/op_list.hpp).
#pragma once

#include "kernels/ops/tensor/bispectrum.inl"
#include "kernels/ops/tensor/frame_tables.inl"
#include "kernels/ops/tensor/multipath.inl"
#include "kernels/ops/tensor/normalize.inl"
