"""The operators as modules. Parameters are initialized as in rfprint's own networks."""

from __future__ import annotations

import math
from typing import Literal

import torch
from torch import Tensor, nn

from . import functional


def _make_conv_weight(out_channels: int, in_channels: int, kernel_size: int) -> nn.Parameter:
    """Returns weights of variance 1 / fan-in, which preserve the signal's power."""
    limit = math.sqrt(1.5 / (in_channels * kernel_size))
    weight = torch.empty(out_channels, in_channels, kernel_size, dtype=torch.complex64)
    torch.view_as_real(weight).uniform_(-limit, limit)
    return nn.Parameter(weight)


def _make_complex_bias(channel_count: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(channel_count, dtype=torch.complex64))


class ComplexConv1d(nn.Module):
    """`complex_conv1d`, with the parameters of a complex64 torch.nn.Conv1d."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int | Literal["same", "valid"] = 0,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.stride = stride
        self.padding = padding
        self.weight = _make_conv_weight(out_channels, in_channels, kernel_size)
        self.bias = _make_complex_bias(out_channels) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return functional.complex_conv1d(x, self.weight, self.bias, self.stride, self.padding)

    def extra_repr(self) -> str:
        out_channels, in_channels, kernel_size = self.weight.shape
        options = f"stride={self.stride}, padding={self.padding!r}"
        return f"{in_channels}, {out_channels}, {kernel_size}, {options}"


class ComplexConvBlock(nn.Module):
    """`complex_conv_block`. By default its output is channels-last, and so not contiguous."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        *,
        bias: bool = True,
        channels_last: bool = True,
    ) -> None:
        super().__init__()
        self.channels_last = channels_last
        self.weight = _make_conv_weight(out_channels, in_channels, kernel_size)
        self.bias = _make_complex_bias(out_channels) if bias else None
        self.threshold = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor) -> Tensor:
        return functional.complex_conv_block(
            x, self.weight, self.bias, self.threshold, channels_last=self.channels_last
        )

    def extra_repr(self) -> str:
        out_channels, in_channels, kernel_size = self.weight.shape
        return f"{in_channels}, {out_channels}, {kernel_size}"


class ModReLU(nn.Module):
    """`mod_relu`, with a learned threshold for each channel. A threshold of 0 is the identity."""

    def __init__(self, channel_count: int = 1, initial_threshold: float = 0.0) -> None:
        super().__init__()
        self.threshold = nn.Parameter(torch.full((channel_count,), float(initial_threshold)))

    def forward(self, x: Tensor) -> Tensor:
        return functional.mod_relu(x, self.threshold)

    def extra_repr(self) -> str:
        return str(len(self.threshold))


class Magnitude(nn.Module):
    """`magnitude`."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.magnitude(x)


class ComplexBatchNorm1d(nn.Module):
    """`complex_batch_norm`, whose output initially has unit power."""

    running_statistics: Tensor

    def __init__(self, channel_count: int, momentum: float = 0.1) -> None:
        super().__init__()
        self.momentum = momentum
        scale = torch.tensor([math.sqrt(0.5), math.sqrt(0.5), 0])
        self.scale = nn.Parameter(scale[:, None].repeat(1, channel_count))
        self.bias = _make_complex_bias(channel_count)
        statistics = torch.tensor([0, 0, 0.5, 0.5, 0])
        self.register_buffer("running_statistics", statistics[:, None].repeat(1, channel_count))

    def forward(self, x: Tensor) -> Tensor:
        return functional.complex_batch_norm(
            x, self.running_statistics, self.scale, self.bias, self.training, self.momentum
        )

    def extra_repr(self) -> str:
        return f"{len(self.bias)}, momentum={self.momentum}"


class GradientReversal(nn.Module):
    """`gradient_reversal`. `scale.fill_(value)` also reaches a compiled module or a CUDA graph."""

    scale: Tensor

    def __init__(self, scale: float = 1.0) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(float(scale)), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.gradient_reversal(x, self.scale)


class TripletLoss(nn.Module):
    """`triplet_loss`."""

    def __init__(
        self, margin: float = 1.0, reduction: Literal["mean", "sum", "none"] = "mean"
    ) -> None:
        super().__init__()
        self.margin = margin
        self.reduction = reduction

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return functional.triplet_loss(anchor, positive, negative, self.margin, self.reduction)


class TgnChannel(nn.Module):
    """`tgn_channel` in training mode, and the identity in evaluation mode."""

    def __init__(
        self,
        model: str = "C",
        *,
        sample_rate: float = 20e6,
        line_of_sight: bool = True,
        normalize: bool = True,
    ) -> None:
        super().__init__()
        self.model = model
        self.sample_rate = sample_rate
        self.line_of_sight = line_of_sight
        self.normalize = normalize

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return functional.tgn_channel(
            x,
            self.model,
            sample_rate=self.sample_rate,
            line_of_sight=self.line_of_sight,
            normalize=self.normalize,
        )

    def extra_repr(self) -> str:
        return f"{self.model!r}, sample_rate={self.sample_rate}"
