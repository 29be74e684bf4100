"""The schema, argument checks and output shapes of each operator in torch.ops.rfprint."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import Error
from ._dispatch import LIBRARY, Operator, Signature, TensorSpec, define_operator

# These follow the enumerations and constants of rfprint/ops.hpp.
WINDOWS = ("boxcar", "hann", "hamming", "blackman", "bartlett")
INTEGRATIONS = ("square", "radial", "axial", "circular", "none")
TGN_MODELS = ("A", "B", "C", "D", "E", "F")
TGN_GAIN_COUNT = 19

COMPLEX = torch.complex64
REAL = torch.float32


def check_tensor(name: str, tensor: Tensor | None, dtype: torch.dtype, *axes: int | str) -> None:
    """Each of `axes` is a required size or the name of a free one. "..." allows further axes."""
    named_axes = [axis for axis in axes if not (isinstance(axis, str) and axis == "...")]
    if tensor is not None and tensor.dtype == dtype:
        if len(named_axes) < len(axes):
            if tensor.dim() >= len(named_axes):
                return
        elif tensor.dim() == len(axes) and all(
            isinstance(axis, str) or axis == size
            for axis, size in zip(axes, tensor.shape, strict=True)
        ):
            return
    actual = "None" if tensor is None else f"{tensor.dtype} with shape {tuple(tensor.shape)}"
    raise Error(f"{name} must be {dtype} with shape ({', '.join(map(str, axes))}); got {actual}")


def check_integer(name: str, value: object, minimum: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise Error(f"{name} is {value!r}; expected an integer of at least {minimum}")


def find_choice(name: str, value: str, choices: Sequence[str]) -> int:
    if value not in choices:
        raise Error(f"invalid {name} {value!r}; expected one of: {', '.join(choices)}")
    return choices.index(value)


def flatten_batch(x: Tensor, rank: int) -> tuple[int, ...]:
    """Returns the shape of `x` with all but its last `rank` dimensions merged into one."""
    return (math.prod(x.shape[:-rank]), *x.shape[-rank:])


def check_convolution(x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    batch_axes = () if x is not None and x.dim() == 2 else ("batch_size",)
    check_tensor("x", x, COMPLEX, *batch_axes, "in_channels", "length")
    if x.shape[-2] == 0 or x.shape[-1] == 0:
        raise Error(f"x has shape {tuple(x.shape)}; only the batch size may be 0")
    check_tensor("weight", weight, COMPLEX, "out_channels", x.shape[-2], "kernel_size")
    if bias is not None:
        check_tensor("bias", bias, COMPLEX, weight.shape[0])


def describe_complex_conv1d(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int
) -> Signature:
    check_convolution(x, weight, bias)
    check_integer("stride", stride, 1)
    check_integer("padding", padding, 0)
    out_channels, _, kernel_size = weight.shape
    length = x.shape[-1]
    if length + 2 * padding < kernel_size:
        raise Error(
            f"length {length} with padding {padding} is shorter than kernel_size {kernel_size}; "
            "increase the padding"
        )
    shape = (*x.shape[:-2], out_channels, (length + 2 * padding - kernel_size) // stride + 1)
    parameters = (*flatten_batch(x, 2), out_channels, kernel_size, stride, padding)
    return Signature(parameters, (TensorSpec(shape, COMPLEX),))


def describe_complex_conv_block(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    threshold: Tensor,
    is_input_channels_last: bool,
    is_output_channels_last: bool,
    saves_state: bool,
    requires_input_gradient: bool,
) -> Signature:
    check_convolution(x, weight, bias)
    out_channels, _, kernel_size = weight.shape
    check_tensor("threshold", threshold, REAL, out_channels)
    batch_size, in_channels, length = flatten_batch(x, 2)
    # Two pre-activations for each output, with padded channels: float32 on the CPU, else float16.
    state_size = (
        batch_size * (length // 2) * ((out_channels + 15) // 16 * 16) * (8 if x.is_cuda else 16)
    )
    if in_channels == 1 and not requires_input_gradient and not x.is_cuda:
        saves_state = False  # That kernel computes them again.
    options = requires_input_gradient, is_input_channels_last, is_output_channels_last
    return Signature(
        (batch_size, in_channels, length, out_channels, kernel_size, *options),
        (
            TensorSpec(
                (*x.shape[:-2], out_channels, length // 2), COMPLEX, is_output_channels_last
            ),
            TensorSpec((state_size if saves_state else 0,), torch.uint8),
        ),
        is_input_channels_last,
    )


def describe_mod_relu(x: Tensor, threshold: Tensor) -> Signature:
    check_tensor("x", x, COMPLEX, "...")
    check_tensor("threshold", threshold, REAL, "...")
    outputs = (TensorSpec(tuple(x.shape), COMPLEX),)
    if x.dim() == 0 or threshold.numel() == 1:
        check_tensor("threshold", threshold, REAL, *[1] * min(threshold.dim(), 1))
        length = x.shape[-1] if x.dim() > 0 else 1
        return Signature((math.prod(x.shape[:-1]), 1, length), outputs)
    batch_size, channel_count, *rest = x.shape if x.dim() > 1 else (1, *x.shape)
    check_tensor("threshold", threshold, REAL, channel_count)
    return Signature((batch_size, channel_count, math.prod(rest)), outputs)


def describe_magnitude(x: Tensor) -> Signature:
    check_tensor("x", x, COMPLEX, "...")
    return Signature((x.numel(),), (TensorSpec(tuple(x.shape), REAL),))


def describe_complex_batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, statistics: Tensor | None
) -> Signature:
    """Without `statistics`, those of the batch are used and returned."""
    check_tensor("x", x, COMPLEX, "batch_size", "channel_count", "...")
    channel_count = x.shape[1]
    check_tensor("scale", scale, REAL, 3, channel_count)
    check_tensor("bias", bias, COMPLEX, channel_count)
    if statistics is not None:
        check_tensor("running_statistics", statistics, REAL, 5, channel_count)
    return Signature(
        (x.shape[0], channel_count, math.prod(x.shape[2:]), statistics is None),
        (
            TensorSpec(tuple(x.shape), COMPLEX),
            TensorSpec((5, channel_count) if statistics is None else (0,), REAL),
        ),
    )


def describe_triplet_loss(
    anchor: Tensor, positive: Tensor, negative: Tensor, margin: float, returns_mean: bool
) -> Signature:
    check_tensor("anchor", anchor, REAL, "...", "embedding_size")
    check_tensor("positive", positive, REAL, *anchor.shape)
    check_tensor("negative", negative, REAL, *anchor.shape)
    if anchor.shape[-1] == 0:
        raise Error(
            f"anchor has shape {tuple(anchor.shape)}; expected an embedding size of 1 or more"
        )
    shape = () if returns_mean else tuple(anchor.shape[:-1])
    return Signature((*flatten_batch(anchor, 1), margin, returns_mean), (TensorSpec(shape, REAL),))


def describe_cfar(x: Tensor, false_alarm_rate: float) -> Signature:
    check_tensor("x", x, COMPLEX, "...", "length")
    return Signature(
        (*flatten_batch(x, 1), false_alarm_rate), (TensorSpec(tuple(x.shape), torch.bool),)
    )


def check_frames(x: Tensor, window: Tensor | None, n_fft: int) -> tuple[int, ...]:
    """Returns the batch size, the length, the window's length and n_fft."""
    check_tensor("x", x, COMPLEX, "...", "length")
    check_integer("n_fft", n_fft, 2)
    if x.shape[-1] < n_fft:
        raise Error(f"x has shape {tuple(x.shape)}; expected a length of at least n_fft = {n_fft}")
    if window is None:
        return (*flatten_batch(x, 1), 0, n_fft)
    check_tensor("window", window, REAL, "window_length")
    if window.shape[0] < 1 or window.shape[0] > n_fft:
        raise Error(f"window has {window.shape[0]} values; expected 1 to n_fft = {n_fft}")
    return (*flatten_batch(x, 1), window.shape[0], n_fft)


def describe_power_spectrum(
    x: Tensor, window: Tensor | None, n_fft: int, hop_length: int, window_name: str, fftshift: bool
) -> Signature:
    sizes = check_frames(x, window, n_fft)
    check_integer("hop_length", hop_length, 1)
    return Signature(
        (*sizes, hop_length, find_choice("window", window_name, WINDOWS), fftshift),
        (TensorSpec((*x.shape[:-1], n_fft), REAL),),
    )


def describe_stft(
    x: Tensor, window: Tensor | None, n_fft: int, hop_length: int, window_name: str, fftshift: bool
) -> Signature:
    signature = describe_power_spectrum(x, window, n_fft, hop_length, window_name, fftshift)
    shape = (*x.shape[:-1], n_fft, (x.shape[-1] - n_fft) // hop_length + 1)
    return Signature(signature.parameters, (TensorSpec(shape, COMPLEX, is_transposed=True),))


def describe_bispectrum(
    x: Tensor, window: Tensor | None, n_fft: int, window_name: str, integration: str
) -> Signature:
    parameters = (
        *check_frames(x, window, n_fft),
        find_choice("window", window_name, WINDOWS),
        find_choice("integration", integration, INTEGRATIONS),
    )
    shape = {"none": (n_fft, n_fft), "axial": (n_fft,)}.get(integration, (n_fft // 2,))
    return Signature(parameters, (TensorSpec((*x.shape[:-1], *shape), REAL),))


def describe_tgn_channel(
    x: Tensor, gains: Tensor, model: str, sample_rate: float, line_of_sight: bool, normalize: bool
) -> Signature:
    check_tensor("x", x, COMPLEX, "...", "length")
    check_tensor("gains", gains, COMPLEX, *x.shape[:-1], TGN_GAIN_COUNT)
    options = find_choice("model", model, TGN_MODELS), sample_rate, line_of_sight, normalize
    return Signature((*flatten_batch(x, 1), *options), (TensorSpec(tuple(x.shape), COMPLEX),))


_CONVOLUTION_TENSORS = "Tensor x, Tensor weight, Tensor? bias"
_SIGNAL_TENSORS = "Tensor x, Tensor? window"
_SPECTRUM_OPTIONS = "int n_fft, int hop_length, str window_name, bool fftshift"

complex_conv1d = Operator(
    "complex_conv1d",
    _CONVOLUTION_TENSORS,
    "int stride, int padding",
    describe_complex_conv1d,
    gradient_count=3,
)
complex_conv_block = Operator(
    "complex_conv_block",
    f"{_CONVOLUTION_TENSORS}, Tensor threshold",
    "bool is_input_channels_last, bool is_output_channels_last, bool saves_state, "
    "bool requires_input_gradient",
    describe_complex_conv_block,
    gradient_count=4,
    output_count=2,
)
mod_relu = Operator(
    "mod_relu",
    "Tensor x, Tensor threshold",
    "",
    describe_mod_relu,
    gradient_count=2,
    required_gradient_mask=0b1,
)
magnitude = Operator("magnitude", "Tensor x", "", describe_magnitude, gradient_count=1)
complex_batch_norm = Operator(
    "complex_batch_norm",
    "Tensor x, Tensor scale, Tensor bias, Tensor? running_statistics",
    "",
    describe_complex_batch_norm,
    gradient_count=3,
    output_count=2,
)
triplet_loss = Operator(
    "triplet_loss",
    "Tensor anchor, Tensor positive, Tensor negative",
    "float margin, bool returns_mean",
    describe_triplet_loss,
    gradient_count=3,
    required_gradient_mask=0b111,
)
cfar = Operator("cfar", "Tensor x", "float false_alarm_rate", describe_cfar, gradient_count=0)
stft = Operator("stft", _SIGNAL_TENSORS, _SPECTRUM_OPTIONS, describe_stft, gradient_count=1)
power_spectrum = Operator(
    "power_spectrum", _SIGNAL_TENSORS, _SPECTRUM_OPTIONS, describe_power_spectrum, gradient_count=1
)
bispectrum = Operator(
    "bispectrum",
    _SIGNAL_TENSORS,
    "int n_fft, str window_name, str integration",
    describe_bispectrum,
    gradient_count=1,
)
tgn_channel = Operator(
    "tgn_channel",
    "Tensor x, Tensor gains",
    "str model, float sample_rate, bool line_of_sight, bool normalize",
    describe_tgn_channel,
    gradient_count=1,
)


class ReverseGradient(torch.autograd.Function):
    """Gradient reversal in eager mode, where its output can be a view.

    Its only arithmetic is one multiplication, which PyTorch does for every dtype.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, scale: float | Tensor) -> Tensor:
        context.factor = -scale
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0].mul(context.factor), None


def _copy_input(x: Tensor, scale: Tensor) -> Tensor:
    return x.clone()


def _save_factor(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.factor = -inputs[1]


# A custom operator may not return a view of its input.
gradient_reversal = define_operator(
    "gradient_reversal", "Tensor x, Tensor scale", 1, _copy_input, _copy_input
)
torch.library.register_autograd(
    gradient_reversal, ReverseGradient.backward, setup_context=_save_factor, lib=LIBRARY
)
