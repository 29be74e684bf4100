// The kernel bodies of RF_DSSS_OPS (kernels/ops/op_list.hpp).
#pragma once

#include "kernels/ops/barker.inl"
#include "kernels/ops/dsss/decode.inl"
#include "kernels/ops/dsss/search.inl"
