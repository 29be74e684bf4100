#include "tools/python/operators/operators.hpp"

#include <fmt/format.h>

#include <climits>
#include <cmath>

namespace rfprint::python {
namespace {

using Tensors = const TensorArguments&;

/// The arguments of plan_operator(). Each `next` function consumes parameters.
struct PlanRequest {
  double next_real() {
    if (parameters.empty()) throw Error("the operator has too few parameters");
    const double value = parameters.front();
    parameters = parameters.subspan(1);
    return value;
  }
  int next_int() {
    const double value = next_real();
    if (!(std::abs(value) <= INT_MAX))
      throw Error(fmt::format("a size is {}; expected at most {}", value, ops::kMaxElementCount));
    return static_cast<int>(value);
  }
  bool next_flag() { return next_int() != 0; }
  template <class Enum>
  Enum next_enum() {
    return static_cast<Enum>(next_int());
  }
  ops::Shape next_shape(size_t rank) {
    std::array<int64_t, ops::Shape::kMaxRank> storage{};
    const std::span dimensions = std::span(storage).first(rank);
    for (int64_t& dimension : dimensions) dimension = next_int();
    return ops::Shape(dimensions);
  }

  Backend* backend;
  bool is_backward;
  std::span<const double> parameters;
};

OperatorPass plan_complex_conv1d(PlanRequest& request) {
  const ops::Shape x = request.next_shape(3);
  const ops::ComplexConv1dOptions options{request.next_int(), request.next_int(),
                                          request.next_int(), request.next_int()};
  const ops::ComplexConv1dPlan plan(*request.backend, x, options);
  const ops::Shape weight{options.out_channels, x[1], options.kernel_size};
  const ops::Shape bias{options.out_channels};
  const ops::Shape y = plan.get_output_shape();
  const auto forward = [=](Tensors t) {
    plan.forward(t.get_complex(0, x), t.get_complex(1, weight), t.get_complex(2, bias),
                 t.get_complex(3, y), t.get_workspace());
  };
  const auto backward = [=](Tensors t) {
    plan.backward(t.get_complex(0, x), t.get_complex(1, weight), t.get_complex(3, y),
                  t.get_complex(4, x), t.get_complex(5, weight), t.get_complex(6, bias),
                  t.get_workspace());
  };
  if (request.is_backward) return {backward, plan.get_backward_workspace_size()};
  return {forward, plan.get_forward_workspace_size()};
}

OperatorPass plan_complex_conv_block(PlanRequest& request) {
  const ops::Shape x = request.next_shape(3);
  const ops::ComplexConvBlockOptions options{
      request.next_int(), request.next_int(), request.next_flag(),
      request.next_enum<ops::TensorLayout>(), request.next_enum<ops::TensorLayout>()};
  const ops::ComplexConvBlockPlan plan(*request.backend, x, options);
  const ops::Shape weight{options.out_channels, x[1], options.kernel_size};
  const ops::Shape channels{options.out_channels};
  const ops::Shape y = plan.get_output_shape();
  const auto forward = [=](Tensors t) {
    plan.forward(t.get_complex(0, x), t.get_complex(1, weight), t.get_complex(2, channels),
                 t.get_real(3, channels), t.get_complex(4, y), t.get_bytes(5), t.get_workspace());
  };
  const auto backward = [=](Tensors t) {
    plan.backward(t.get_complex(0, x), t.get_complex(1, weight), t.get_complex(2, channels),
                  t.get_real(3, channels), t.get_bytes(4), t.get_complex(5, y), t.get_complex(6, x),
                  t.get_complex(7, weight), t.get_complex(8, channels), t.get_real(9, channels),
                  t.get_workspace());
  };
  if (request.is_backward) return {backward, plan.get_backward_workspace_size()};
  return {forward, plan.get_forward_workspace_size()};
}

OperatorPass plan_mod_relu(PlanRequest& request) {
  const ops::Shape x = request.next_shape(3);
  const ops::ModReluPlan plan(*request.backend, x);
  const ops::Shape channels{x[1]};
  const auto forward = [=](Tensors t) {
    plan.forward(t.get_complex(0, x), t.get_real(1, channels), t.get_complex(2, x));
  };
  const auto backward = [=](Tensors t) {
    plan.backward(t.get_complex(0, x), t.get_real(1, channels), t.get_complex(2, x),
                  t.get_complex(3, x), t.get_real(4, channels), t.get_workspace());
  };
  if (request.is_backward) return {backward, plan.get_backward_workspace_size()};
  return {forward};
}

OperatorPass plan_magnitude(PlanRequest& request) {
  const ops::Shape x = request.next_shape(1);
  Backend* backend = request.backend;
  const auto forward = [=](Tensors t) {
    ops::magnitude_forward(*backend, t.get_complex(0, x), t.get_real(1, x));
  };
  const auto backward = [=](Tensors t) {
    ops::magnitude_backward(*backend, t.get_complex(0, x), t.get_real(1, x), t.get_complex(2, x));
  };
  if (request.is_backward) return {backward};
  return {forward};
}

OperatorPass plan_complex_batch_norm(PlanRequest& request) {
  const ops::Shape x = request.next_shape(3);
  const bool has_batch_statistics = request.next_flag();
  const ops::ComplexBatchNormPlan plan(*request.backend, x);
  const ops::Shape scale{3, x[1]};
  const ops::Shape bias{x[1]};
  const ops::Shape statistics{5, x[1]};
  const auto forward = [=](Tensors t) {
    const auto values = t.get_real(has_batch_statistics ? 5 : 3, statistics);
    if (has_batch_statistics)
      plan.compute_statistics(t.get_complex(0, x), values, t.get_workspace());
    plan.forward(t.get_complex(0, x), values, t.get_real(1, scale), t.get_complex(2, bias),
                 t.get_complex(4, x));
  };
  const auto backward = [=](Tensors t) {
    plan.backward(t.get_complex(0, x), t.get_real(has_batch_statistics ? 4 : 3, statistics),
                  has_batch_statistics, t.get_real(1, scale), t.get_complex(5, x),
                  t.get_complex(6, x), t.get_real(7, scale), t.get_complex(8, bias),
                  t.get_workspace());
  };
  if (request.is_backward) return {backward, plan.get_workspace_size()};
  return {forward, plan.get_workspace_size()};
}

OperatorPass plan_triplet_loss(PlanRequest& request) {
  const ops::Shape x = request.next_shape(2);
  const auto margin = static_cast<float>(request.next_real());
  const bool returns_mean = request.next_flag();
  const ops::Shape y = returns_mean ? ops::Shape{} : ops::Shape{x[0]};
  Backend* backend = request.backend;
  const auto forward = [=](Tensors t) {
    using RealTensor = ops::TensorView<float>;
    const RealTensor output = t.get_real(3, y);
    const RealTensor scratch{static_cast<float*>(t.get_workspace().data), {x[0]}};
    ops::triplet_loss_forward(*backend, t.get_real(0, x), t.get_real(1, x), t.get_real(2, x),
                              margin, returns_mean ? scratch : output,
                              returns_mean ? output : RealTensor{});
  };
  const auto backward = [=](Tensors t) {
    ops::triplet_loss_backward(*backend, t.get_real(0, x), t.get_real(1, x), t.get_real(2, x),
                               margin, t.get_real(3, y), t.get_real(4, x), t.get_real(5, x),
                               t.get_real(6, x));
  };
  if (request.is_backward) return {backward};
  return {forward, returns_mean ? x[0] * sizeof(float) : 0};
}

OperatorPass plan_cfar(PlanRequest& request) {
  const ops::Shape x = request.next_shape(2);
  const double false_alarm_rate = request.next_real();
  return {[=, backend = request.backend](Tensors t) {
    ops::detect_cfar(*backend, t.get_complex(0, x), false_alarm_rate, t.get_tensor<uint8_t>(1, x));
  }};
}

ops::SpectrumOptions read_spectrum_options(PlanRequest& request) {
  return {request.next_int(), request.next_int(), request.next_enum<ops::Window>(),
          request.next_flag()};
}

OperatorPass plan_stft(PlanRequest& request) {
  const ops::Shape x = request.next_shape(2);
  const ops::Shape window = request.next_shape(1);
  const ops::StftPlan plan(*request.backend, x, read_spectrum_options(request));
  const ops::Shape y = plan.get_output_shape();
  const auto forward = [=](Tensors t) {
    plan.forward(t.get_complex(0, x), t.get_real(1, window), t.get_complex(2, y),
                 t.get_workspace());
  };
  const auto backward = [=](Tensors t) {
    plan.backward(t.get_real(1, window), t.get_complex(2, y), t.get_complex(3, x),
                  t.get_workspace());
  };
  if (request.is_backward) return {backward, plan.get_backward_workspace_size()};
  return {forward, plan.get_forward_workspace_size()};
}

/// Binds a PowerSpectrumPlan or a BispectrumPlan.
template <class Plan>
OperatorPass bind_real_spectrum(const Plan& plan, const ops::Shape& x, const ops::Shape& window,
                                bool is_backward) {
  const ops::Shape y = plan.get_output_shape();
  const auto forward = [=](Tensors t) {
    plan.forward(t.get_complex(0, x), t.get_real(1, window), t.get_real(2, y), t.get_workspace());
  };
  const auto backward = [=](Tensors t) {
    plan.backward(t.get_complex(0, x), t.get_real(1, window), t.get_real(2, y), t.get_complex(3, x),
                  t.get_workspace());
  };
  if (is_backward) return {backward, plan.get_backward_workspace_size()};
  return {forward, plan.get_forward_workspace_size()};
}

OperatorPass plan_power_spectrum(PlanRequest& request) {
  const ops::Shape x = request.next_shape(2);
  const ops::Shape window = request.next_shape(1);
  const ops::PowerSpectrumPlan plan(*request.backend, x, read_spectrum_options(request));
  return bind_real_spectrum(plan, x, window, request.is_backward);
}

OperatorPass plan_bispectrum(PlanRequest& request) {
  const ops::Shape x = request.next_shape(2);
  const ops::Shape window = request.next_shape(1);
  const ops::BispectrumPlan plan(*request.backend, x,
                                 {request.next_int(), request.next_enum<ops::Window>(),
                                  request.next_enum<ops::Integration>()});
  return bind_real_spectrum(plan, x, window, request.is_backward);
}

OperatorPass plan_tgn_channel(PlanRequest& request) {
  const ops::Shape x = request.next_shape(2);
  const ops::TgnChannelPlan plan(*request.backend, x,
                                 {static_cast<char>('A' + request.next_int()), request.next_real(),
                                  request.next_flag(), request.next_flag()});
  const ops::Shape gains{x[0], ops::TgnChannelPlan::kGainCount};
  const auto forward = [=](Tensors t) {
    plan.forward(t.get_complex(0, x), t.get_complex(1, gains), t.get_complex(2, x),
                 t.get_workspace());
  };
  const auto backward = [=](Tensors t) {
    plan.backward(t.get_complex(0, x), t.get_complex(1, gains), t.get_complex(2, x),
                  t.get_complex(3, x), t.get_workspace());
  };
  if (request.is_backward) return {backward, plan.get_backward_workspace_size()};
  return {forward, plan.get_forward_workspace_size()};
}

constexpr std::pair<std::string_view, OperatorPass (*)(PlanRequest&)> kOperators[] = {
    {"bispectrum", plan_bispectrum},
    {"cfar", plan_cfar},
    {"complex_batch_norm", plan_complex_batch_norm},
    {"complex_conv1d", plan_complex_conv1d},
    {"complex_conv_block", plan_complex_conv_block},
    {"magnitude", plan_magnitude},
    {"mod_relu", plan_mod_relu},
    {"power_spectrum", plan_power_spectrum},
    {"stft", plan_stft},
    {"tgn_channel", plan_tgn_channel},
    {"triplet_loss", plan_triplet_loss}};

}  // namespace

ops::Workspace TensorArguments::get_bytes(size_t index) const {
  if (index >= addresses_.size())
    throw Error(
        fmt::format("the call has {} tensors; expected more than {}", addresses_.size(), index));
  if (byte_counts_[index] == 0) return {};
  return {addresses_[index], static_cast<size_t>(byte_counts_[index])};
}

void TensorArguments::check_size(size_t index, const ops::Shape& shape,
                                 size_t element_bytes) const {
  const size_t expected_bytes = shape.get_element_count() * element_bytes;
  if (static_cast<size_t>(byte_counts_[index]) == expected_bytes) return;
  throw Error(fmt::format("tensor {} has {} bytes; expected {} for shape {}", index,
                          byte_counts_[index], expected_bytes, to_string(shape)));
}

OperatorPass plan_operator(std::string_view name, bool is_backward, Backend& backend,
                           std::span<const double> parameters) {
  PlanRequest request{&backend, is_backward, parameters};
  for (const auto& [operator_name, plan] : kOperators) {
    if (operator_name == name) return plan(request);
  }
  throw Error(fmt::format("there is no operator '{}'", name));
}

}  // namespace rfprint::python
