// GCC 12 cannot tell that the FCS reads only the words of a team's local memory that were written.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include "kernels/ops/families/dsss.hpp"

#include "kernels/cpu/portable.hpp"

namespace rfprint::cpu {

RF_DSSS_OPS(RF_DEFINE_CPU_OP)

}  // namespace rfprint::cpu
