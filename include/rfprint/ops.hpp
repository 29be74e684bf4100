// Signal-processing and neural-network operations on the caller's memory.
//
// Tensors are in device memory with a CUDA back end and in host memory with the CPU back end.
// With a CUDA back end, every call that takes tensors enqueues kernels on the back end's stream and
// returns. It neither allocates nor synchronizes, so it can be captured in a CUDA graph. With the
// CPU back end, a call returns when it has finished.
//
// A call checks all its arguments before it enqueues any work, and throws Error if a shape is
// wrong, if a pointer is null, misaligned or not in the back end's memory, or if an output overlaps
// another argument. Outputs are overwritten, never accumulated into. The gradient of a complex
// tensor is dL/dRe + j dL/dIm, as in PyTorch.
//
// A plan is immutable and cheap to copy. Its back end must outlive it, and one thread uses a back
// end at a time.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "rfprint/backend.hpp"
#include "rfprint/error.hpp"
#include "rfprint/export.hpp"
#include "rfprint/settings.hpp"

namespace rfprint::ops {

/// The element type of complex tensors. It must be aligned to 8 bytes, like CUDA's float2.
using Complex64 = std::complex<float>;

/// The largest number of elements in a tensor.
inline constexpr int64_t kMaxElementCount = int64_t{1} << 30;

/// The dimensions of a tensor, outermost first.
class RFPRINT_API Shape {
 public:
  static constexpr int kMaxRank = 4;

  /// Constructs the shape of a scalar, which has rank 0 and one element.
  Shape() = default;
  /// @param dimensions At most kMaxRank non-negative sizes, whose product fits in int64_t.
  /// @throws Error if `dimensions` exceeds these limits.
  explicit Shape(std::span<const int64_t> dimensions);
  /// @param dimensions As for the other constructor.
  Shape(std::initializer_list<int64_t> dimensions) : Shape(std::span(dimensions)) {}

  /// Returns the number of dimensions.
  int get_rank() const { return rank_; }
  /// Returns the product of the dimensions.
  int64_t get_element_count() const { return element_count_; }
  /// @param axis An index in [0, get_rank()).
  int64_t operator[](int axis) const { return dimensions_[axis]; }

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  std::array<int64_t, kMaxRank> dimensions_{};
  int64_t element_count_ = 1;
  int rank_ = 0;
};

/// Formats a shape as "(8, 16, 336)".
/// @param shape Any shape.
RFPRINT_API std::string to_string(const Shape& shape);

/// A non-owning view of a contiguous row-major tensor. Pass `{}` to omit an optional tensor.
template <class T>
struct TensorView {
  T* data = nullptr;
  Shape shape{};

  /// Converts a mutable view to a read-only one.
  operator TensorView<const T>() const { return {data, shape}; }
};

/// Uninitialized memory that the caller provides to a call. It may have any alignment.
struct Workspace {
  void* data = nullptr;
  size_t size_bytes = 0;
};

/// The number format of a convolution's matrix products. Sums are always float32.
enum class Precision : uint8_t {
  /// float32 on the CPU. A GPU splits each operand into two bfloat16, which keeps 16 bits of it.
  kFloat32,
  /// Operands, outputs and input gradients are rounded to bfloat16, which has 8 significant bits.
  kBfloat16,
};

/// The parameters of a complex convolution.
struct ComplexConv1dOptions {
  int out_channels = 0;  ///< From 1 to 8,192.
  int kernel_size = 0;   ///< At least 1, and at most 8,192 / in_channels.
  int stride = 1;        ///< In samples, from 1 to 2^20.
  int padding = 0;       ///< Zeros at each end of the input, from 0 to 2^20.
  Precision precision = Precision::kFloat32;
};

/// Complex 1-D convolution as in torch.nn.functional.conv1d:
/// y[n][o][t] = bias[o] + the sum over c and k of weight[o][c][k] x[n][c][t stride + k - padding].
class RFPRINT_API ComplexConv1dPlan {
 public:
  /// Allocates no back-end memory.
  /// @param backend The back end on which the plan runs.
  /// @param input_shape (batch_size, in_channels, length), with length + 2 padding >= kernel_size.
  /// @param options The convolution's parameters.
  /// @throws Error if an option is out of range, or if the unfolded input or the padded output
  ///         would have more than 2^29 elements.
  ComplexConv1dPlan(Backend& backend, const Shape& input_shape,
                    const ComplexConv1dOptions& options);

  /// Returns (batch_size, out_channels, (length + 2 padding - kernel_size) / stride + 1).
  Shape get_output_shape() const;
  /// Returns the size in bytes of the workspace of forward().
  size_t get_forward_workspace_size() const;
  /// Returns the size in bytes of the workspace of backward().
  size_t get_backward_workspace_size() const;

  /// Computes the convolution.
  /// @param x The input, (batch_size, in_channels, length).
  /// @param weight (out_channels, in_channels, kernel_size).
  /// @param bias (out_channels). Optional.
  /// @param y Receives the output, of get_output_shape().
  /// @param workspace At least get_forward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<const Complex64> weight,
               TensorView<const Complex64> bias, TensorView<Complex64> y,
               Workspace workspace) const;

  /// Computes the gradients. It needs no state from forward().
  /// @param x The input, (batch_size, in_channels, length).
  /// @param weight (out_channels, in_channels, kernel_size).
  /// @param dy The gradient of the output, of get_output_shape().
  /// @param dx Receives the gradient of `x`, in its shape. Optional.
  /// @param d_weight Receives the gradient of `weight`, in its shape. Optional.
  /// @param d_bias Receives the gradient of the bias, (out_channels). Optional.
  /// @param workspace At least get_backward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void backward(TensorView<const Complex64> x, TensorView<const Complex64> weight,
                TensorView<const Complex64> dy, TensorView<Complex64> dx,
                TensorView<Complex64> d_weight, TensorView<Complex64> d_bias,
                Workspace workspace) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// The order in memory of a tensor of shape (batch_size, channel_count, length).
enum class TensorLayout : uint8_t {
  kChannelsFirst,  ///< Row-major.
  kChannelsLast,   ///< The channels of each position are adjacent.
};

/// The parameters of a fused convolution block.
struct ComplexConvBlockOptions {
  int out_channels = 0;  ///< From 1 to 512.
  int kernel_size = 0;   ///< Odd, from 1 to 15.
  /// Whether backward() may be asked for `dx`. If not, a one-channel input uses a faster kernel.
  bool requires_input_gradient = true;
  /// The kernels are channels-last. On the CPU they use such a tensor without a copy, if it is
  /// aligned to 64 bytes and its channel count is a multiple of 16.
  TensorLayout input_layout = TensorLayout::kChannelsFirst;   ///< Of `x` and `dx`.
  TensorLayout output_layout = TensorLayout::kChannelsFirst;  ///< Of `y` and `dy`.
};

/// Complex convolution with stride 1 and kernel_size / 2 padding, modReLU, and average pooling by
/// 2, in one kernel. Pooling drops the last position of an odd length.
///
/// On a GPU, activations are float16, saturating at 65,504, and gradients are bfloat16. The CPU
/// uses float32, except that backward() multiplies in bfloat16 on processors with AVX512-BF16.
class RFPRINT_API ComplexConvBlockPlan {
 public:
  /// Allocates no back-end memory.
  /// @param backend The back end on which the plan runs.
  /// @param input_shape (batch_size, in_channels, length), with at most 512 channels and a length
  ///        from 2 to 65,536.
  /// @param options The block's parameters.
  /// @throws Error if a size is out of range, or if an activation tensor would have more than 2^29
  ///         elements once its channels are padded to a multiple of 16.
  ComplexConvBlockPlan(Backend& backend, const Shape& input_shape,
                       const ComplexConvBlockOptions& options);

  /// Returns (batch_size, out_channels, length / 2).
  Shape get_output_shape() const;
  /// Returns the size in bytes of the state that forward() saves for backward(). It may be 0.
  size_t get_saved_state_size() const;
  /// Returns the size in bytes of the workspace of forward().
  size_t get_forward_workspace_size() const;
  /// Returns the size in bytes of the workspace of backward().
  size_t get_backward_workspace_size() const;

  /// Computes the block.
  /// @param x The input, (batch_size, in_channels, length).
  /// @param weight (out_channels, in_channels, kernel_size).
  /// @param bias (out_channels). Optional.
  /// @param threshold The additive term of modReLU, (out_channels).
  /// @param y Receives the output, of get_output_shape().
  /// @param saved_state At least get_saved_state_size() bytes, aligned to 64, which receive the
  ///        pre-activations for backward(). Pass `{}` for inference.
  /// @param workspace At least get_forward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<const Complex64> weight,
               TensorView<const Complex64> bias, TensorView<const float> threshold,
               TensorView<Complex64> y, Workspace saved_state, Workspace workspace) const;

  /// Computes the gradients.
  /// @param x As in forward().
  /// @param weight As in forward().
  /// @param bias As in forward().
  /// @param threshold As in forward().
  /// @param saved_state What forward() wrote. It is not modified.
  /// @param dy The gradient of the output, of get_output_shape().
  /// @param dx Receives the gradient of the input, in its shape. Optional, and allowed only with
  ///        `requires_input_gradient`.
  /// @param d_weight Receives the gradient of the weight, in its shape. Optional.
  /// @param d_bias Receives the gradient of the bias, (out_channels). Optional.
  /// @param d_threshold Receives the gradient of the threshold, (out_channels). Optional.
  /// @param workspace At least get_backward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void backward(TensorView<const Complex64> x, TensorView<const Complex64> weight,
                TensorView<const Complex64> bias, TensorView<const float> threshold,
                Workspace saved_state, TensorView<const Complex64> dy, TensorView<Complex64> dx,
                TensorView<Complex64> d_weight, TensorView<Complex64> d_bias,
                TensorView<float> d_threshold, Workspace workspace) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// modReLU in float32: y = max(r + threshold[channel], 0) x / r, where r = sqrt(|x|^2 + 1e-8).
class RFPRINT_API ModReluPlan {
 public:
  /// Allocates no back-end memory.
  /// @param backend The back end on which the plan runs.
  /// @param shape (batch_size, channel_count, ...), of rank 2 or more.
  /// @throws Error if `shape` has a lower rank, or has no elements or too many.
  ModReluPlan(Backend& backend, const Shape& shape);

  /// Returns the size in bytes of the workspace of backward().
  size_t get_backward_workspace_size() const;

  /// Applies modReLU.
  /// @param x The input, of the plan's shape.
  /// @param threshold The term that is added to the magnitude, (channel_count).
  /// @param y Receives the output, of the plan's shape.
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<const float> threshold,
               TensorView<Complex64> y) const;

  /// Computes the gradients.
  /// @param x The input, of the plan's shape.
  /// @param threshold (channel_count).
  /// @param dy The gradient of the output, of the plan's shape.
  /// @param dx Receives the gradient of `x`, of the plan's shape.
  /// @param d_threshold Receives the gradient of `threshold`, (channel_count). Optional.
  /// @param workspace At least get_backward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void backward(TensorView<const Complex64> x, TensorView<const float> threshold,
                TensorView<const Complex64> dy, TensorView<Complex64> dx,
                TensorView<float> d_threshold, Workspace workspace) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// Computes y = sqrt(|x|^2 + 1e-8), the magnitude that the networks pass to their dense layers.
/// @param backend The back end on which the operation runs.
/// @param x The input, of any shape.
/// @param y Receives the magnitudes, in the shape of `x`.
/// @throws Error for an invalid argument.
RFPRINT_API void magnitude_forward(Backend& backend, TensorView<const Complex64> x,
                                   TensorView<float> y);

/// Computes the gradient of magnitude_forward().
/// @param backend The back end on which the operation runs.
/// @param x The input, of any shape.
/// @param dy The gradient of the output, in the shape of `x`.
/// @param dx Receives the gradient of `x`, in its shape.
/// @throws Error for an invalid argument.
RFPRINT_API void magnitude_backward(Backend& backend, TensorView<const Complex64> x,
                                    TensorView<const float> dy, TensorView<Complex64> dx);

/// Complex batch normalization in float32: y = scale (V + 1e-4 I)^(-1/2) (x - mean) + bias for each
/// channel, where a complex value is a vector of two parts and V is their covariance matrix.
class RFPRINT_API ComplexBatchNormPlan {
 public:
  /// Allocates no back-end memory.
  /// @param backend The back end on which the plan runs.
  /// @param shape (batch_size, channel_count, ...), of rank 2 or more.
  /// @throws Error if `shape` has a lower rank, or has no elements or too many.
  ComplexBatchNormPlan(Backend& backend, const Shape& shape);

  /// Returns the size in bytes of the workspace of compute_statistics() and backward().
  size_t get_workspace_size() const;

  /// Computes the statistics of a batch.
  /// @param x The input, of the plan's shape.
  /// @param statistics Receives (5, channel_count): the means of the real and imaginary parts,
  ///        their biased variances, and their covariance.
  /// @param workspace At least get_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void compute_statistics(TensorView<const Complex64> x, TensorView<float> statistics,
                          Workspace workspace) const;

  /// Normalizes the input.
  /// @param x The input, of the plan's shape.
  /// @param statistics (5, channel_count): those of `x` in training, or else running averages.
  /// @param scale (3, channel_count): the two diagonal elements of each symmetric matrix, and then
  ///        its off-diagonal element.
  /// @param bias (channel_count).
  /// @param y Receives the output, of the plan's shape.
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<const float> statistics,
               TensorView<const float> scale, TensorView<const Complex64> bias,
               TensorView<Complex64> y) const;

  /// Computes the gradients.
  /// @param x As in forward().
  /// @param statistics As in forward().
  /// @param has_batch_statistics Whether `statistics` are those of `x`, and so contribute to `dx`.
  /// @param scale As in forward().
  /// @param dy The gradient of the output, of the plan's shape.
  /// @param dx Receives the gradient of `x`, in its shape. Optional.
  /// @param d_scale Receives the gradient of `scale`, in its shape. Optional.
  /// @param d_bias Receives the gradient of the bias, (channel_count). Optional.
  /// @param workspace At least get_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void backward(TensorView<const Complex64> x, TensorView<const float> statistics,
                bool has_batch_statistics, TensorView<const float> scale,
                TensorView<const Complex64> dy, TensorView<Complex64> dx, TensorView<float> d_scale,
                TensorView<Complex64> d_bias, Workspace workspace) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// Computes max(0, |anchor - positive|^2 - |anchor - negative|^2 + margin) for each triplet.
/// @param backend The back end on which the operation runs.
/// @param anchor Embeddings, (batch_size, embedding_size).
/// @param positive Embeddings of the anchors' classes, in the shape of `anchor`.
/// @param negative Embeddings of other classes, in the shape of `anchor`.
/// @param margin A finite squared distance.
/// @param losses Receives each triplet's loss, (batch_size).
/// @param mean_loss Receives the mean of `losses`, of shape (). Optional.
/// @throws Error for an invalid argument.
RFPRINT_API void triplet_loss_forward(Backend& backend, TensorView<const float> anchor,
                                      TensorView<const float> positive,
                                      TensorView<const float> negative, float margin,
                                      TensorView<float> losses, TensorView<float> mean_loss = {});

/// Computes the gradients of triplet_loss_forward().
/// @param backend The back end on which the operation runs.
/// @param anchor Embeddings, (batch_size, embedding_size).
/// @param positive In the shape of `anchor`.
/// @param negative In the shape of `anchor`.
/// @param margin A finite squared distance.
/// @param d_losses The gradient of each triplet's loss, (batch_size), or of their mean, ().
/// @param d_anchor Receives the gradient of `anchor`, in its shape.
/// @param d_positive Receives the gradient of `positive`, in its shape.
/// @param d_negative Receives the gradient of `negative`, in its shape.
/// @throws Error for an invalid argument.
RFPRINT_API void triplet_loss_backward(Backend& backend, TensorView<const float> anchor,
                                       TensorView<const float> positive,
                                       TensorView<const float> negative, float margin,
                                       TensorView<const float> d_losses, TensorView<float> d_anchor,
                                       TensorView<float> d_positive, TensorView<float> d_negative);

/// Computes dx = -lambda dy, the backward pass of a gradient reversal layer. The forward pass is
/// the identity and needs no call.
/// @param backend The back end on which the operation runs.
/// @param dy The gradient of the output, of any shape.
/// @param lambda The scale of the reversed gradient.
/// @param dx Receives the gradient of the input, in the shape of `dy`.
/// @throws Error for an invalid argument.
RFPRINT_API void gradient_reversal_backward(Backend& backend, TensorView<const float> dy,
                                            float lambda, TensorView<float> dx);

/// Computes dx = -lambda dy with `lambda` in back-end memory, so that a captured graph can follow a
/// schedule.
/// @param backend The back end on which the operation runs.
/// @param dy The gradient of the output, of any shape.
/// @param lambda A scalar, of shape ().
/// @param dx Receives the gradient of the input, in the shape of `dy`.
/// @throws Error for an invalid argument.
RFPRINT_API void gradient_reversal_backward(Backend& backend, TensorView<const float> dy,
                                            TensorView<const float> lambda, TensorView<float> dx);

/// Detects rises in power with cell-averaging CFAR. It compares the energy of the 4 samples that
/// end at each index with that of 32 reference samples before a guard interval of 4. The first 39
/// samples of each signal have incomplete windows and are never detections.
/// @param backend The back end on which the operation runs.
/// @param x Signals, (batch_size, length).
/// @param false_alarm_rate The probability of a detection at one sample of white Gaussian noise,
///        from 1e-30 to below 1.
/// @param detections Receives 1 at each detection and 0 elsewhere, in the shape of `x`.
/// @throws Error for an invalid argument.
RFPRINT_API void detect_cfar(Backend& backend, TensorView<const Complex64> x,
                             double false_alarm_rate, TensorView<uint8_t> detections);

/// The named window functions, in their periodic forms.
enum class Window : uint8_t { kBoxcar, kHann, kHamming, kBlackman, kBartlett };

/// The parameters of a short-time Fourier transform or a power spectrum.
struct SpectrumOptions {
  /// Samples in a frame, from 2 to 16,384. Sizes with no prime factor above 7 are the fastest.
  int n_fft = 64;
  /// Samples between the starts of consecutive frames, at least 1. The default is n_fft / 4 for
  /// the STFT, as in PyTorch, and n_fft - n_fft / 2 for the power spectrum, as in SciPy.
  std::optional<int> hop_length = std::nullopt;
  Window window = Window::kHann;
  /// Whether the bins start at -(n_fft / 2) instead of 0.
  bool use_fftshift = false;
};

/// The unscaled two-sided short-time Fourier transform, in float32. It equals torch.stft with
/// center=False, with the last two dimensions exchanged.
class RFPRINT_API StftPlan {
 public:
  /// Allocates no back-end memory.
  /// @param backend The back end on which the plan runs.
  /// @param input_shape (batch_size, length), with length >= n_fft.
  /// @param options The transform's parameters.
  /// @throws Error if a size or an option is out of range.
  StftPlan(Backend& backend, const Shape& input_shape, const SpectrumOptions& options = {});

  /// Returns (batch_size, (length - n_fft) / hop_length + 1, n_fft).
  Shape get_output_shape() const;
  /// Returns the size in bytes of the workspace of forward().
  size_t get_forward_workspace_size() const;
  /// Returns the size in bytes of the workspace of backward().
  size_t get_backward_workspace_size() const;

  /// Computes the transform.
  /// @param x Signals, (batch_size, length).
  /// @param window Replaces `options.window`: 1 to n_fft values, centered in the frame. Optional.
  /// @param y Receives the output, of get_output_shape().
  /// @param workspace At least get_forward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<const float> window,
               TensorView<Complex64> y, Workspace workspace) const;

  /// Computes the gradient of the signals.
  /// @param window As in forward().
  /// @param dy The gradient of the output, of get_output_shape().
  /// @param dx Receives the gradient, (batch_size, length).
  /// @param workspace At least get_backward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void backward(TensorView<const float> window, TensorView<const Complex64> dy,
                TensorView<Complex64> dx, Workspace workspace) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// The two-sided power spectral density at a sample rate of 1 by Welch's method, in float32. It
/// equals scipy.signal.welch with detrend=False.
class RFPRINT_API PowerSpectrumPlan {
 public:
  /// Allocates no back-end memory.
  /// @param backend The back end on which the plan runs.
  /// @param input_shape (batch_size, length), with length >= n_fft.
  /// @param options The transform's parameters.
  /// @throws Error if a size or an option is out of range.
  PowerSpectrumPlan(Backend& backend, const Shape& input_shape,
                    const SpectrumOptions& options = {});

  /// Returns (batch_size, n_fft).
  Shape get_output_shape() const;
  /// Returns the size in bytes of the workspace of forward().
  size_t get_forward_workspace_size() const;
  /// Returns the size in bytes of the workspace of backward().
  size_t get_backward_workspace_size() const;

  /// Computes each signal's density.
  /// @param x Signals, (batch_size, length).
  /// @param window Replaces `options.window`: 1 to n_fft values, centered in the frame. Optional.
  /// @param y Receives the output, of get_output_shape().
  /// @param workspace At least get_forward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<const float> window, TensorView<float> y,
               Workspace workspace) const;

  /// Computes the gradient of the signals.
  /// @param x As in forward().
  /// @param window As in forward().
  /// @param dy The gradient of the output, of get_output_shape().
  /// @param dx Receives the gradient, (batch_size, length).
  /// @param workspace At least get_backward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void backward(TensorView<const Complex64> x, TensorView<const float> window,
                TensorView<const float> dy, TensorView<Complex64> dx, Workspace workspace) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// The paths in the plane of (f1, f2) over which the bispectrum's magnitude is averaged.
enum class Integration : uint8_t {
  kSquare,    ///< n_fft / 2 paths of constant max(|f1|, |f2|).
  kRadial,    ///< n_fft / 2 paths of constant f2 / f1.
  kAxial,     ///< n_fft paths of constant f1, from -(n_fft / 2) on.
  kCircular,  ///< n_fft / 2 paths of constant f1^2 + f2^2.
  kNone,      ///< The whole plane, with both frequencies from -(n_fft / 2) on.
};

/// The parameters of a bispectrum.
struct BispectrumOptions {
  int n_fft = 64;  ///< Samples in a segment, from 4 to 1,024.
  Window window = Window::kHann;
  Integration integration = Integration::kSquare;
};

/// The magnitude of the bispectrum, in float32. B(f1, f2) is the mean of X(f1) X(f2) conj(X(f1 +
/// f2)) over the non-overlapping segments of a signal that is scaled to unit power. Each segment
/// has its mean removed, and is multiplied by the window scaled to unit energy.
class RFPRINT_API BispectrumPlan {
 public:
  /// Allocates no back-end memory.
  /// @param backend The back end on which the plan runs.
  /// @param input_shape (batch_size, length), with length >= n_fft.
  /// @param options The transform's parameters.
  /// @throws Error if a size or an option is out of range.
  BispectrumPlan(Backend& backend, const Shape& input_shape, const BispectrumOptions& options = {});

  /// Returns (batch_size, path_count), or (batch_size, n_fft, n_fft) with Integration::kNone.
  Shape get_output_shape() const;
  /// Returns the size in bytes of the workspace of forward().
  size_t get_forward_workspace_size() const;
  /// Returns the size in bytes of the workspace of backward().
  size_t get_backward_workspace_size() const;

  /// Computes the mean of |B| along each path.
  /// @param x Signals, (batch_size, length).
  /// @param window Replaces `options.window`: 1 to n_fft values, centered in the frame. Optional.
  /// @param y Receives the output, of get_output_shape().
  /// @param workspace At least get_forward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<const float> window, TensorView<float> y,
               Workspace workspace) const;

  /// Computes the gradient of the signals.
  /// @param x As in forward().
  /// @param window As in forward().
  /// @param dy The gradient of the output, of get_output_shape().
  /// @param dx Receives the gradient, (batch_size, length).
  /// @param workspace At least get_backward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void backward(TensorView<const Complex64> x, TensorView<const float> window,
                TensorView<const float> dy, TensorView<Complex64> dx, Workspace workspace) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// The power spectral density by the correlogram method, as in the kNN recipes: the transform of
/// the biased autocorrelation at lags below bins / 2, weighted by the window. It has no gradient.
class RFPRINT_API CorrelogramPlan {
 public:
  /// Allocates and uploads the FFT tables, and synchronizes the back end.
  /// @param backend The back end on which the plan runs.
  /// @param input_shape (batch_size, length), with a length from settings.bins to 16,384.
  /// @param settings `bins` (a power of two from 16 to 1,024) and `window`.
  /// @throws Error if a size or a setting is invalid.
  CorrelogramPlan(Backend& backend, const Shape& input_shape, const FeatureSettings& settings = {});

  /// Computes each signal's density at a sample rate of 1, from bin -bins / 2 on.
  /// @param x Signals, (batch_size, length).
  /// @param y Receives the densities, (batch_size, bins).
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<float> y) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

/// The parameters of a multipath channel.
struct TgnChannelOptions {
  char model = 'C';              ///< The IEEE 802.11n (TGn) model, from 'A' to 'F'.
  double sample_rate_hz = 20e6;  ///< Positive, and at most 400e6.
  bool has_line_of_sight = true;
  bool normalizes_power = true;  ///< Whether each output signal is scaled to unit power.
};

/// Filters each signal by its own realization of a TGn channel, whose expected power gain is 1. The
/// output is aligned to the strongest tap, and samples outside a signal are zero.
class RFPRINT_API TgnChannelPlan {
 public:
  /// The random values that define a realization. A model with fewer paths ignores the last ones.
  static constexpr int kGainCount = 19;

  /// Allocates no back-end memory.
  /// @param backend The back end on which the plan runs.
  /// @param shape (batch_size, length).
  /// @param options The channel's parameters.
  /// @throws Error if a size or an option is out of range.
  TgnChannelPlan(Backend& backend, const Shape& shape, const TgnChannelOptions& options = {});

  /// Returns the size in bytes of the workspace of forward().
  size_t get_forward_workspace_size() const;
  /// Returns the size in bytes of the workspace of backward().
  size_t get_backward_workspace_size() const;

  /// Applies the channels.
  /// @param x Signals, of the plan's shape.
  /// @param gains (batch_size, kGainCount) complex Gaussian values of unit power. The first of each
  ///        row gives the phase of the line-of-sight path, and the others the scattered paths.
  /// @param y Receives the filtered signals, of the plan's shape.
  /// @param workspace At least get_forward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void forward(TensorView<const Complex64> x, TensorView<const Complex64> gains,
               TensorView<Complex64> y, Workspace workspace) const;

  /// Computes the gradient of the signals.
  /// @param x As in forward().
  /// @param gains As in forward().
  /// @param dy The gradient of the output, of the plan's shape.
  /// @param dx Receives the gradient, of the plan's shape.
  /// @param workspace At least get_backward_workspace_size() bytes.
  /// @throws Error for an invalid argument.
  void backward(TensorView<const Complex64> x, TensorView<const Complex64> gains,
                TensorView<const Complex64> dy, TensorView<Complex64> dx,
                Workspace workspace) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace rfprint::ops
