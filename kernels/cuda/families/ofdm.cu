#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/families/ofdm.hpp"

namespace rfprint::cuda {

RF_OFDM_OPS(RF_DEFINE_CUDA_OP)

}  // namespace rfprint::cuda
