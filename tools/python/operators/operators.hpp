// The operators of rfprint.torch, as functions of untyped tensors.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "rfprint/ops.hpp"

namespace rfprint::python {

/// The addresses and sizes of one call's tensors. An absent tensor has a size of 0.
class TensorArguments {
 public:
  TensorArguments(std::span<void* const> addresses, std::span<const int64_t> byte_counts,
                  ops::Workspace workspace)
      : addresses_(addresses), byte_counts_(byte_counts), workspace_(workspace) {}

  /// Returns tensor `index`, or an empty view if it is absent. Throws Error if its size in bytes is
  /// not that of `shape`.
  template <class T>
  ops::TensorView<T> get_tensor(size_t index, const ops::Shape& shape) const {
    const ops::Workspace bytes = get_bytes(index);
    if (bytes.size_bytes == 0) return {};
    check_size(index, shape, sizeof(T));
    return {static_cast<T*>(bytes.data), shape};
  }
  ops::TensorView<ops::Complex64> get_complex(size_t index, const ops::Shape& shape) const {
    return get_tensor<ops::Complex64>(index, shape);
  }
  ops::TensorView<float> get_real(size_t index, const ops::Shape& shape) const {
    return get_tensor<float>(index, shape);
  }
  ops::Workspace get_bytes(size_t index) const;
  ops::Workspace get_workspace() const { return workspace_; }

 private:
  void check_size(size_t index, const ops::Shape& shape, size_t element_bytes) const;

  std::span<void* const> addresses_;
  std::span<const int64_t> byte_counts_;
  ops::Workspace workspace_;
};

/// One pass of an operator, for fixed sizes.
///
/// The forward pass takes the input tensors and then the outputs. The backward pass takes the input
/// tensors, any second output of the forward pass, the first output's gradient, and then the
/// gradients of the differentiable inputs. rfprint/torch/_operators.py gives each one's order.
struct OperatorPass {
  std::function<void(const TensorArguments&)> run;
  size_t workspace_size = 0;
};

/// Plans a pass of the operator `name`. `parameters` are its sizes and options, in the order of
/// rfprint/torch/_operators.py. Throws Error if one is invalid.
OperatorPass plan_operator(std::string_view name, bool is_backward, Backend& backend,
                           std::span<const double> parameters);

}  // namespace rfprint::python
