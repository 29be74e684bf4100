"""The operators as functions. Complex tensors are complex64, and real tensors are float32.

Each function raises rfprint.Error for an unsupported dtype, shape, device or option.
"""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor

from .. import Error
from . import _operators

Window = Tensor | str | None
"""Real values, which are centered if there are fewer than n_fft; the name of a periodic window
("hann", "hamming", "blackman", "bartlett" or "boxcar"); or None for "boxcar"."""


def _require_tensor(function_name: str, name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise Error(f"{function_name}: {name} is a {type(value).__name__}; expected a Tensor")


def _is_channels_last(x: Tensor) -> bool:
    return x.dim() >= 2 and x.stride(-2) == 1 and x.stride(-1) != 1


def _split_window(window: Window) -> tuple[Tensor | None, str]:
    """Returns the operators' arguments `window` and `window_name`."""
    if isinstance(window, str):
        return None, window
    if isinstance(window, Tensor) and window.dtype == torch.float64:
        window = window.float()
    return window, "boxcar"


def _unpack_size(value: int | tuple[int] | list[int]) -> int:
    return value[0] if isinstance(value, tuple | list) and len(value) == 1 else value  # type: ignore[return-value]


def complex_conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | tuple[int] = 1,
    padding: int | tuple[int] | Literal["same", "valid"] = 0,
) -> Tensor:
    """Computes torch.nn.functional.conv1d on complex tensors, without dilation or groups.

    Args:
        x: (batch_size, in_channels, length) or (in_channels, length).
        weight: (out_channels, in_channels, kernel_size).
        bias: (out_channels,), or None.
        stride: The step between outputs, in samples.
        padding: Zeros at each end, or "valid" for none, or "same" to keep the length.
    """
    stride = _unpack_size(stride)
    if isinstance(padding, str):
        if padding != "valid" and (padding != "same" or stride != 1):
            raise Error(
                f"complex_conv1d: padding is {padding!r} with stride {stride}; expected "
                "an integer, 'valid', or 'same' with stride 1"
            )
        extra_length = weight.shape[-1] - 1 if padding == "same" else 0
        if extra_length % 2 == 1:
            x = torch.nn.functional.pad(x, (0, 1))
        padding = extra_length // 2
    y: Tensor = _operators.complex_conv1d(x, weight, bias, stride, _unpack_size(padding))
    return y


def complex_conv_block(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    threshold: Tensor,
    *,
    channels_last: bool = False,
) -> Tensor:
    """Applies complex convolution with same padding, modReLU, and average pooling by 2.

    Args:
        x: (batch_size, in_channels, length) or (in_channels, length).
        weight: (out_channels, in_channels, kernel_size), with an odd kernel size of at most 15.
        bias: (out_channels,), or None.
        threshold: Real, (out_channels,). modReLU adds it to each magnitude.
        channels_last: Whether the result has the kernels' own memory layout, in which a position's
            channels are adjacent. The next block then needs no transposition.

    Returns:
        (batch_size, out_channels, length // 2).
    """
    _require_tensor("complex_conv_block", "x", x)
    saves_state = torch.is_grad_enabled() and any(
        isinstance(tensor, Tensor) and tensor.requires_grad
        for tensor in (weight, x, bias, threshold)
    )
    y: Tensor = _operators.complex_conv_block(
        x,
        weight,
        bias,
        threshold,
        _is_channels_last(x),
        channels_last,
        saves_state,
        saves_state and x.requires_grad,
    )[0]
    return y


def mod_relu(x: Tensor, threshold: Tensor) -> Tensor:
    """Computes relu(r + threshold) * x / r, where r = sqrt(|x|^2 + 1e-8).

    Args:
        x: (batch_size, channel_count, ...) or (channel_count,).
        threshold: Real, (channel_count,). A single value applies to an `x` of any shape.
    """
    y: Tensor = _operators.mod_relu(x, threshold)
    return y


def magnitude(x: Tensor) -> Tensor:
    """Computes sqrt(|x|^2 + 1e-8), whose gradient is finite at 0. It stays channels-last."""
    _require_tensor("magnitude", "x", x)
    y: Tensor = _operators.magnitude(x.mT).mT if _is_channels_last(x) else _operators.magnitude(x)
    return y


def complex_batch_norm(
    x: Tensor,
    running_statistics: Tensor | None,
    scale: Tensor,
    bias: Tensor,
    training: bool = False,
    momentum: float = 0.1,
) -> Tensor:
    """Whitens each channel's real and imaginary parts, and then applies `scale` and `bias`.

    Args:
        x: (batch_size, channel_count, ...).
        running_statistics: Real, (5, channel_count): the means of both parts, their biased
            variances, and their covariance. If it is None, the batch's statistics are used.
        scale: Real, (3, channel_count): the diagonal of a symmetric 2 x 2 matrix, and then its
            off-diagonal element.
        bias: (channel_count,).
        training: Whether to use the batch's statistics, and to update `running_statistics`.
        momentum: The weight of the batch in that update.
    """
    outputs: tuple[Tensor, Tensor] = _operators.complex_batch_norm(
        x, scale, bias, None if training else running_statistics
    )
    y, statistics = outputs
    if training and running_statistics is not None and x.numel() > 0:
        running_statistics.lerp_(statistics, momentum)
    return y


def triplet_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Tensor:
    """Computes relu(|anchor - positive|^2 - |anchor - negative|^2 + margin) for each triplet.

    The distances are squared, unlike those of torch.nn.functional.triplet_margin_loss. The three
    tensors are real and have one shape, (..., embedding_size). 16-bit inputs are converted. The
    mean of an empty batch is 0.
    """
    if reduction not in ("mean", "sum", "none"):
        raise Error(
            f"triplet_loss: invalid reduction {reduction!r}; expected one of: mean, sum, none"
        )
    if isinstance(anchor, Tensor) and anchor.dtype in (torch.float16, torch.bfloat16):
        anchor, positive, negative = anchor.float(), positive.float(), negative.float()
    loss: Tensor = _operators.triplet_loss(anchor, positive, negative, margin, reduction == "mean")
    return loss.sum() if reduction == "sum" else loss


def gradient_reversal(x: Tensor, scale: float | Tensor = 1.0) -> Tensor:
    """Returns `x`, of any dtype, and multiplies its gradient by -scale.

    A compiled function or a CUDA graph records a float `scale`, so pass a tensor of shape () if it
    follows a schedule.
    """
    _require_tensor("gradient_reversal", "x", x)
    if isinstance(scale, Tensor):
        if scale.dim() != 0:
            raise Error(f"gradient_reversal: scale has shape {tuple(scale.shape)}; expected ()")
        scale = scale.detach()
    if not (torch.is_grad_enabled() and x.requires_grad):
        return x
    if not torch.compiler.is_compiling():
        view: Tensor = _operators.ReverseGradient.apply(x, scale)
        return view
    if not isinstance(scale, Tensor):
        scale = torch.full((), scale, dtype=torch.float64, device=x.device)
    y: Tensor = _operators.gradient_reversal(x, scale)
    return y


def cfar(x: Tensor, false_alarm_rate: float = 1e-6) -> Tensor:
    """Detects rises in power with cell-averaging CFAR, and returns booleans in the shape of `x`.

    It compares the energy of the 4 samples that end at each index with that of 32 reference samples
    before a guard interval of 4. The first 39 samples of a signal are never detections.

    Args:
        x: Signals, (..., length).
        false_alarm_rate: The probability of a detection at one sample of white Gaussian noise.
    """
    detections: Tensor = _operators.cfar(x, false_alarm_rate)
    return detections


def stft(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    window: Window = None,
    *,
    fftshift: bool = False,
) -> Tensor:
    """Computes torch.stft with center=False on complex signals.

    Args:
        x: Signals, (..., length).
        n_fft: Samples in a frame, from 2 to 16,384.
        hop_length: Samples between the starts of frames. The default is n_fft // 4.
        window: The taper. It has a gradient if it has n_fft values.
        fftshift: Whether the bins start at -(n_fft // 2) instead of 0.

    Returns:
        (..., n_fft, frame_count).
    """
    if hop_length is None:
        hop_length = max(n_fft // 4, 1)
    values, name = _split_window(window)
    if isinstance(values, Tensor) and values.requires_grad and values.shape == (n_fft,):
        # PyTorch differentiates the tapering, and the kernel transforms the tapered frames.
        _operators.describe_stft(x, values, n_fft, hop_length, name, fftshift)
        x = (x.unfold(-1, n_fft, hop_length) * values).flatten(-2)
        values, hop_length = None, n_fft
    y: Tensor = _operators.stft(x, values, n_fft, hop_length, name, fftshift)
    return y


def power_spectrum(
    x: Tensor,
    n_fft: int = 64,
    hop_length: int | None = None,
    window: Window = "hann",
    *,
    fftshift: bool = False,
) -> Tensor:
    """Computes scipy.signal.welch with detrend=False, at a sample rate of 1.

    Args:
        x: Signals, (..., length).
        n_fft: Samples in a segment, from 2 to 16,384.
        hop_length: Samples between the starts of segments. By default they overlap by n_fft // 2.
        window: The taper.
        fftshift: Whether the bins start at -(n_fft // 2), as in rfprint.features, instead of 0.

    Returns:
        The two-sided power spectral density, (..., n_fft).
    """
    if hop_length is None:
        hop_length = n_fft - n_fft // 2
    values, name = _split_window(window)
    y: Tensor = _operators.power_spectrum(x, values, n_fft, hop_length, name, fftshift)
    return y


def bispectrum(
    x: Tensor,
    n_fft: int = 64,
    window: Window = "hann",
    integration: Literal["square", "radial", "axial", "circular", "none"] = "square",
) -> Tensor:
    """Computes the mean of |B(f1, f2)| along each integration path.

    B is the mean of X(f1) X(f2) conj(X(f1 + f2)) over the non-overlapping segments of a signal that
    is scaled to unit power. Each segment has its mean removed, and is multiplied by the window
    scaled to unit energy.

    Args:
        x: Signals, (..., length).
        n_fft: Samples in a segment, from 4 to 1,024.
        window: The taper.
        integration: The paths. "none" gives the whole plane, from frequency -(n_fft // 2) on.

    Returns:
        (..., n_fft // 2), or (..., n_fft) for "axial", or (..., n_fft, n_fft) for "none".
    """
    values, name = _split_window(window)
    y: Tensor = _operators.bispectrum(x, values, n_fft, name, integration)
    return y


def tgn_channel(
    x: Tensor,
    model: str = "C",
    *,
    sample_rate: float = 20e6,
    line_of_sight: bool = True,
    normalize: bool = True,
    generator: torch.Generator | None = None,
    gains: Tensor | None = None,
) -> Tensor:
    """Filters each signal by its own random IEEE 802.11n (TGn) multipath channel.

    The output is aligned to the channel's strongest tap, and samples outside a signal are zero.

    Args:
        x: Signals, (..., length).
        model: The channel model, "A" to "F".
        sample_rate: The rate of `x` in Hz, at most 400e6.
        line_of_sight: Whether the first path has the model's Ricean component.
        normalize: Whether to scale each output to unit power, as rfprint's windows are. Otherwise
            the channel's expected power gain is 1.
        generator: The source of the path gains. The default is PyTorch's for the device.
        gains: Replaces the random draw: (..., 19) complex Gaussian values of unit power.
    """
    _require_tensor("tgn_channel", "x", x)
    if gains is None:
        shape = (*x.shape[:-1], _operators.TGN_GAIN_COUNT)
        # The overload that takes a generator does not support symbolic sizes.
        options = {} if generator is None else {"generator": generator}
        gains = torch.randn(shape, dtype=torch.complex64, device=x.device, **options)  # type: ignore[call-overload]
    elif generator is not None:
        raise Error("tgn_channel: generator has no effect with gains; pass only one of them")
    y: Tensor = _operators.tgn_channel(x, gains, model, sample_rate, line_of_sight, normalize)
    return y
