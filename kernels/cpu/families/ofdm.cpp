#include "kernels/ops/families/ofdm.hpp"

#include "kernels/cpu/portable.hpp"

namespace rfprint::cpu {

RF_OFDM_OPS(RF_DEFINE_CPU_OP)

}  // namespace rfprint::cpu
