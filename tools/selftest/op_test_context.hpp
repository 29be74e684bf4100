#pragma once

#include <complex>

#include "kernels/base/random.hpp"
#include "kernels/buffer.hpp"
#include "rfprint/ops.hpp"

namespace rfprint::selftest {

using RealVector = std::vector<double>;
using ComplexDouble = std::complex<double>;

/// The buffers and operations of one case on one back end. Each buffer has guard bytes on both
/// sides, and outputs are initialized to NaN.
class OpTestContext {
 public:
  explicit OpTestContext(Backend& backend) : backend_(&backend) {}

  Backend& get_backend() const { return *backend_; }
  Random& get_random() { return random_; }

  /// Returns Gaussian values that are exactly representable in every NumberFormat.
  RealVector draw_normal(size_t count, double standard_deviation = 1);

  template <class T>
  T* allocate_output(size_t count) {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }
  template <class T>
  T* upload(const std::vector<T>& values) {
    T* buffer = allocate_output<T>(values.size());
    backend_->upload(buffer, values.data(), values.size() * sizeof(T));
    backend_->wait();
    return buffer;
  }
  float* upload_floats(const RealVector& values) {
    return upload(std::vector<float>(values.begin(), values.end()));
  }
  /// `values` holds interleaved real and imaginary parts.
  Complex* upload_complex(const RealVector& values) {
    return reinterpret_cast<Complex*>(upload_floats(values));
  }
  void* upload_as(const RealVector& values, NumberFormat format);

  /// T is float, or ops::Complex64 if `values` holds interleaved parts.
  template <class T>
  ops::TensorView<T> upload_tensor(const RealVector& values, const ops::Shape& shape) {
    return {reinterpret_cast<T*>(upload_floats(values)), shape};
  }
  template <class T>
  ops::TensorView<T> allocate_tensor(const ops::Shape& shape) {
    return {allocate_output<T>(shape.get_element_count()), shape};
  }
  /// The address is odd, which is the worst case for the alignment of its buffers.
  ops::Workspace allocate_workspace(size_t size_bytes) {
    return {allocate_output<char>(size_bytes + 1) + 1, size_bytes};
  }

  template <class T>
  std::vector<T> download(const T* buffer, size_t count) const {
    std::vector<T> values(count);
    backend_->download(values.data(), buffer, count * sizeof(T));
    backend_->wait();
    return values;
  }

  /// Records a failure unless each element of `actual` is within `tolerance` times the largest
  /// magnitude in `expected`.
  void expect_near(const std::string& name, const void* actual, const RealVector& expected,
                   double tolerance, NumberFormat format = NumberFormat::kFloat32);
  /// Records a failure unless the float32 values at `actual` are the gradient at `x` of the inner
  /// product of `function` and `dy`. It compares with central differences, at about 40 indices.
  void expect_gradient(const std::string& name, const void* actual,
                       const std::function<RealVector(const RealVector&)>& function, RealVector x,
                       const RealVector& dy);
  void expect_true(bool condition, const std::string& description);

  /// Enqueues `setup_ops` and `ops`, and then runs `public_calls`.
  void enqueue() const;
  /// Synchronizes the back end, checks the guard bytes, and returns all recorded failures.
  std::vector<std::string> collect_failures();

  /// Operations that prepare the inputs of `ops`. Benchmarks do not time them.
  std::vector<Op> setup_ops;
  std::vector<Op> ops;
  /// Calls functions of rfprint/ops.hpp, which enqueue their own operations. It may be empty.
  std::function<void()> public_calls;
  /// Enqueues what must precede a repetition of `ops`, as in a benchmark. It may be empty.
  std::function<void()> reset_state;
  /// Computes the references and calls expect_near() or expect_true(). Benchmarks do not run it.
  std::function<void()> verify;

 private:
  void* allocate(size_t byte_count);

  Backend* backend_;
  Random random_{0, RandomStream::kSelfTest};
  std::vector<Buffer<uint8_t>> buffers_;
  std::vector<std::string> failures_;
};

/// The default relative tolerance of float32 arithmetic.
inline constexpr double kFloat32Tolerance = 2e-5;
/// The relative tolerance of a result that is rounded once to bfloat16.
inline constexpr double kBfloat16Tolerance = 5e-3;

}  // namespace rfprint::selftest
