// CFAR and the correlogram, on the kernels of the receiver and of the kNN recipes.
#include "kernels/ops/tensor/signal.hpp"

#include <fmt/format.h>

#include "dsp/cfar.hpp"
#include "dsp/features/spectral_features.hpp"
#include "runtime/ops/call_scope.hpp"

namespace rfprint::ops {
namespace {

FeaturePlan make_correlogram_tables(Backend& backend, const Shape& shape,
                                    FeatureSettings settings) {
  const CallScope scope(backend, "CorrelogramPlan");
  scope.check_axes("x", shape, {"batch_size", "length"});
  settings.psd_method = "correlogram";
  settings.validate(FeatureKind::kPsd);
  const auto [min_length, max_length] = settings.get_length_range(FeatureKind::kPsd);
  scope.check_range("length", shape[1], min_length, max_length);
  return {backend, FeatureKind::kPsd, settings, static_cast<int>(shape[1])};
}

}  // namespace

void detect_cfar(Backend& backend, TensorView<const Complex64> x, double false_alarm_rate,
                 TensorView<uint8_t> detections) {
  constexpr double kMinFalseAlarmRate = 1e-30;
  CallScope scope(backend, "detect_cfar");
  scope.check_axes("x", x.shape, {"batch_size", "length"});
  if (!(false_alarm_rate >= kMinFalseAlarmRate && false_alarm_rate < 1)) {
    scope.throw_error(fmt::format("false_alarm_rate is {}; expected at least {} and less than 1",
                                  false_alarm_rate, kMinFalseAlarmRate));
  }
  backend.run(BatchedCfar{static_cast<int>(x.shape[0]),
                          {static_cast<int>(x.shape[1]), compute_cfar_threshold(false_alarm_rate),
                           scope.check_tensor("x", x, x.shape),
                           scope.check_tensor("detections", detections, x.shape)}});
}

struct [[gnu::visibility("hidden")]] CorrelogramPlan::Impl {
  Impl(Backend& plan_backend, const Shape& shape, const FeatureSettings& settings)
      : backend(&plan_backend),
        input_shape(shape),
        tables(make_correlogram_tables(plan_backend, shape, settings)) {}

  Backend* backend;
  Shape input_shape;
  FeaturePlan tables;
};

CorrelogramPlan::CorrelogramPlan(Backend& backend, const Shape& input_shape,
                                 const FeatureSettings& settings)
    : impl_(std::make_shared<Impl>(backend, input_shape, settings)) {}

void CorrelogramPlan::forward(TensorView<const Complex64> x, TensorView<float> y) const {
  const Impl& plan = *impl_;
  CallScope scope(*plan.backend, "CorrelogramPlan::forward");
  const Complex* x_data = scope.check_tensor("x", x, plan.input_shape);
  float* y_data = scope.check_tensor("y", y, {x.shape[0], plan.tables.get_feature_count()});
  plan.backend->run(
      plan.tables.make_operation(static_cast<int>(x.shape[0]), x_data, y_data, false));
}

}  // namespace rfprint::ops
