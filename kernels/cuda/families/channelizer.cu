#include "kernels/cuda/ops.hpp"
#include "kernels/cuda/portable.cuh"
#include "kernels/ops/families/channelizer.hpp"

namespace rfprint::cuda {

RF_CHANNELIZER_OPS(RF_DEFINE_CUDA_OP)

}  // namespace rfprint::cuda
