#include "kernels/ops/families/payload.hpp"

#include "kernels/cpu/portable.hpp"

namespace rfprint::cpu {

RF_PAYLOAD_OPS(RF_DEFINE_CPU_OP)

}  // namespace rfprint::cpu
