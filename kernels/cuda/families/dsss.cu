#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/families/dsss.hpp"

namespace rfprint::cuda {

RF_DSSS_OPS(RF_DEFINE_CUDA_OP)

}  // namespace rfprint::cuda
