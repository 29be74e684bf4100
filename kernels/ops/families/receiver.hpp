// The kernel bodies of RF_RECEIVER_OPS (kernels/ops/op_list.hpp).
#pragma once

#include "kernels/ops/detect.inl"
