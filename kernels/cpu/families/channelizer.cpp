#include "kernels/ops/families/channelizer.hpp"

#include "kernels/cpu/portable.hpp"

namespace rfprint::cpu {

RF_CHANNELIZER_OPS(RF_DEFINE_CPU_OP)

}  // namespace rfprint::cpu
