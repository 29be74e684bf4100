// The kernel bodies of RF_CHANNELIZER_OPS (kernels/ops/op_list.hpp).
#pragma once

#include "kernels/ops/channelize.inl"
