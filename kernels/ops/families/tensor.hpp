// The kernel bodies of RF_TENSOR_OPS (kernels/ops/op_list.hpp).
#pragma once

#include "kernels/ops/tensor/batch_norm.inl"
#include "kernels/ops/tensor/conv_parameters.inl"
#include "kernels/ops/tensor/layout.inl"
#include "kernels/ops/tensor/losses.inl"
#include "kernels/ops/tensor/mod_relu.inl"
#include "kernels/ops/tensor/reduction.inl"
#include "kernels/ops/tensor/signal.inl"
