#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/families/payload.hpp"

namespace rfprint::cuda {

RF_PAYLOAD_OPS(RF_DEFINE_CUDA_OP)

}  // namespace rfprint::cuda
