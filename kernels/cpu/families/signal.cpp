#include "kernels/ops/families/signal.hpp"

#include "kernels/cpu/portable.hpp"

namespace rfprint::cpu {

RF_SIGNAL_OPS(RF_DEFINE_CPU_OP)

}  // namespace rfprint::cpu
