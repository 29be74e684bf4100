// The float32 complex convolution: im2col, and one real dense layer on interleaved parts.
#include "kernels/cuda/dense_blas.hpp"
#include "kernels/cuda/ops.hpp"
#include "kernels/ops/tensor/conv1d.hpp"

namespace rfprint::cuda {
namespace {

/// Enqueues the unfolding of the input and the weight, and returns the layer that multiplies them.
template <class Kind>
DenseForward unfold_operands(const LaunchContext& context, const UnfoldedConv1d& unfolded,
                             const Kind& op) {
  run(context, UnfoldToChannelsLast{unfolded.x, op.x, op.scratch.x});
  run(context,
      UnfoldWeight{unfolded.weight, op.weight, reinterpret_cast<Complex*>(op.scratch.weight)});
  return {{2 * unfolded.weight.in_pitch, 2 * unfolded.weight.out_pitch, false},
          unfolded.x.batch_size * unfolded.x.row_count,
          op.scratch.weight,
          op.scratch.x,
          op.scratch.y};
}

}  // namespace

void run(const LaunchContext& context, const TensorConv1dForward& op) {
  const UnfoldedConv1d unfolded = UnfoldedConv1d::make_dense(op.shape);
  run_without_blas(context, unfold_operands(context, unfolded, op));
  run(context, FoldToChannelsFirst{unfolded.y, op.scratch.y, op.bias, op.y});
}

void run(const LaunchContext& context, const TensorConv1dBackward& op) {
  const UnfoldedConv1d unfolded = UnfoldedConv1d::make_dense(op.shape);
  const Conv1dScratch& scratch = op.scratch;
  const DenseForward layer = unfold_operands(context, unfolded, op);
  run(context, UnfoldToChannelsLast{unfolded.y, op.dy, scratch.y});
  // A layer without ReLU does not read its output, so dy stands in for it.
  run_without_blas(context,
                   DenseBackward{layer.shape, layer.row_count, layer.parameters, layer.x, scratch.y,
                                 scratch.y, scratch.dx, false, scratch.d_weight});
  if (op.dx != nullptr) run(context, FoldToChannelsFirst{unfolded.x, scratch.dx, nullptr, op.dx});
  if (op.d_weight == nullptr) return;
  run(context, FoldWeightGradient{unfolded.weight, reinterpret_cast<Complex*>(scratch.d_weight),
                                  op.d_weight});
}

}  // namespace rfprint::cuda
