#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/families/signal.hpp"

namespace rfprint::cuda {

RF_SIGNAL_OPS(RF_DEFINE_CUDA_OP)

}  // namespace rfprint::cuda
