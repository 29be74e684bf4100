"""The papers' networks as modules, whose weights convert to and from an rfprint.Model."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import rfprint

from .. import Error
from . import functional
from .layers import ComplexBatchNorm1d, ComplexConv1d, ComplexConvBlock, GradientReversal, ModReLU

if TYPE_CHECKING:
    from .. import Model

Weights = Mapping[str, NDArray[np.float32]]
"""Tensors with the names and shapes of a model file (docs/files.md)."""

_STEM_STRIDE = 16


def _view_linear(name: str, layer: nn.Linear) -> dict[str, Tensor]:
    return {f"{name}.weight": layer.weight.T, f"{name}.bias": layer.bias}


def _get_widths(weights: Weights, name_format: str, axis: int) -> list[int]:
    widths: list[int] = []
    while (name := name_format.format(len(widths) + 1)) in weights:
        widths.append(weights[name].shape[axis])
    return widths


def _get_file_shape(view: Tensor) -> tuple[int, ...]:
    """A view of rank 5 is (taps, stride, in_channels, ...), whose middle axes a file merges."""
    return (
        (view.shape[0], view.shape[1] * view.shape[2], *view.shape[3:])
        if view.dim() == 5
        else tuple(view.shape)
    )


class Network(nn.Module):
    """Maps complex64 windows, (batch_size, length) or (batch_size, 1, length), to device logits."""

    RECIPES: tuple[str, ...] = ()
    device_head: nn.Linear

    def embed(self, x: Tensor) -> Tensor:
        """Returns the vectors that `device_head` classifies, as rfprint.embed does."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.device_head(self.embed(x))
        return logits

    @classmethod
    def from_model(cls, model: Model, phy: str = "") -> Self:
        """Returns the network of `model` in evaluation mode. `phy` selects a sub-model."""
        if model.recipe not in cls.RECIPES:
            raise Error(
                f"the model's recipe is '{model.recipe}'; {cls.__name__} needs one of: "
                f"{', '.join(cls.RECIPES)}"
            )
        weights = model.get_weights(phy)
        network = cls._construct_for(weights, model.settings)
        network.load_weights(weights)
        return network.eval()

    def to_model(self, template: Model | Sequence[str], phy: str = "", **settings: Any) -> Model:
        """Returns a model with this network's weights, for rfprint.identify or rfprint.save.

        Args:
            template: A model of the same architecture, whose devices, window and roster are kept.
                For a network that was trained in PyTorch alone, the device name of each logit.
            phy: The sub-model of `template` to replace, or the new model's PHY ("ofdm" by default).
            settings: For a new model, further arguments of rfprint.Model.from_weights, such as the
                settings with which its windows were cut.
        """
        if not isinstance(template, rfprint.Model):
            recipe, architecture = self._describe_recipe()
            return rfprint.Model.from_weights(
                self.get_weights(),
                recipe,
                list(template),
                phy=phy or "ofdm",
                **(architecture | settings),
            )
        if settings:
            raise Error(f"`{next(iter(settings))}` has no effect with a template model; omit it")
        # The tensors' shapes reveal every other difference in the architecture.
        leak = self._describe_recipe()[1].get("leak")
        if leak is not None and not math.isclose(leak, template.settings["leak"], rel_tol=1e-6):
            raise Error(f"leak is {leak}; expected {template.settings['leak']}, the template's")
        return template.with_weights(self.get_weights(), phy=phy)

    def get_weights(self) -> dict[str, NDArray[np.float32]]:
        """Returns a copy of the parameters and running statistics, as a model file stores them."""
        return {
            name: view.detach().cpu().reshape(_get_file_shape(view)).numpy().copy()
            for name, view in self._view_weights().items()
        }

    @torch.no_grad()
    def load_weights(self, weights: Weights) -> None:
        """The inverse of `get_weights`. It changes nothing if a name or a shape differs."""
        views = self._view_weights()
        for name in sorted(views.keys() | weights.keys()):
            expected = _get_file_shape(views[name]) if name in views else "no such tensor"
            if name not in weights or weights[name].shape != expected:
                actual = f"has shape {weights[name].shape}" if name in weights else "is missing"
                raise Error(f"tensor {name} {actual}; expected {expected}")
        for name, view in views.items():
            view.copy_(torch.tensor(weights[name]).reshape(view.shape))

    @staticmethod
    def _add_channel_axis(x: Tensor) -> Tensor:
        return x.unsqueeze(1) if x.dim() == 2 else x

    @classmethod
    def _construct_for(cls, weights: Weights, settings: Mapping[str, Any]) -> Self:
        """Returns a network of the architecture that `weights` belong to."""
        raise NotImplementedError

    def _view_weights(self) -> dict[str, Tensor]:
        """Returns writable views of the parameters and buffers, with a model file's axis order."""
        raise NotImplementedError

    def _describe_recipe(self) -> tuple[str, dict[str, Any]]:
        """Returns the recipe and the training settings that give this architecture."""
        raise NotImplementedError


class ChannelAdversary(nn.Module):
    """Predicts the channel label from an embedding, through a gradient reversal layer."""

    def __init__(self, latent: int, hidden: int, label_count: int) -> None:
        super().__init__()
        self.reversal = GradientReversal()
        self.norm = nn.BatchNorm1d(latent, track_running_stats=False)
        self.hidden = nn.Linear(latent, hidden)
        self.head = nn.Linear(hidden, label_count)

    def forward(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(self.hidden(self.norm(self.reversal(embedding))).relu())
        return logits


class TripletDann(Network):
    """The complex-valued CNN of the recipes cvcnn, dann, tripletcnn and tripletdann.

    Args:
        device_count: The number of logits.
        channel_label_count: The logits of `adversary`, which is None if this is less than 2.
        length: Samples in a window.
        widths, taps, hidden, leak, latent, adversary_hidden: The training settings of those names.
    """

    RECIPES = ("cvcnn", "dann", "tripletcnn", "tripletdann")

    def __init__(
        self,
        device_count: int = 15,
        channel_label_count: int = 0,
        *,
        length: int = 336,
        widths: Sequence[int] = (16, 32, 64),
        taps: int = 7,
        hidden: int = 128,
        leak: float = 0.1,
        latent: int = 64,
        adversary_hidden: int = 256,
    ) -> None:
        super().__init__()
        self._architecture = {
            "widths": list(widths),
            "taps": taps,
            "hidden": hidden,
            "leak": leak,
            "latent": latent,
        }
        self.leak = leak
        self.blocks = nn.Sequential(
            *(ComplexConvBlock(i, o, taps) for i, o in pairwise((1, *widths)))
        )
        self.hidden = nn.Linear((length >> len(widths)) * widths[-1], hidden)
        self.latent = nn.Linear(hidden, latent)
        self.device_head = nn.Linear(latent, device_count)
        self.adversary = (
            ChannelAdversary(latent, adversary_hidden, channel_label_count)
            if channel_label_count > 1
            else None
        )

    def embed(self, x: Tensor) -> Tensor:
        # The dense layer's inputs are ordered by position, as the blocks' outputs are in memory.
        features = functional.magnitude(self.blocks(self._add_channel_axis(x)).mT).flatten(1)
        embedding: Tensor = self.latent(nn.functional.leaky_relu(self.hidden(features), self.leak))
        return embedding

    @classmethod
    def _construct_for(cls, weights: Weights, settings: Mapping[str, Any]) -> Self:
        widths = _get_widths(weights, "conv{}.weight", 0)
        feature_count, hidden = weights["hidden.weight"].shape
        latent, device_count = weights["device_head.weight"].shape
        head = weights.get("channel_head.weight")
        adversary_hidden, channel_label_count = (0, 0) if head is None else head.shape
        return cls(
            device_count,
            channel_label_count,
            length=feature_count // widths[-1] << len(widths),
            widths=widths,
            taps=weights["conv1.weight"].shape[2],
            hidden=hidden,
            leak=settings["leak"],
            latent=latent,
            adversary_hidden=adversary_hidden,
        )

    def _view_weights(self) -> dict[str, Tensor]:
        views: dict[str, Tensor] = {}
        for index, block in enumerate(self.blocks, 1):
            for name, parameter in block.named_parameters():
                views[f"conv{index}.{name}"] = (
                    torch.view_as_real(parameter) if parameter.is_complex() else parameter
                )
        views |= _view_linear("hidden", self.hidden) | _view_linear("latent", self.latent)
        views |= _view_linear("device_head", self.device_head)
        if self.adversary is not None:
            views["channel_norm.scale"] = self.adversary.norm.weight
            views["channel_norm.shift"] = self.adversary.norm.bias
            views |= _view_linear("channel_hidden", self.adversary.hidden)
            views |= _view_linear("channel_head", self.adversary.head)
        return views

    def _describe_recipe(self) -> tuple[str, dict[str, Any]]:
        if self.adversary is None:
            return "cvcnn", self._architecture
        return "tripletdann", self._architecture | {
            "adversary_hidden": self.adversary.hidden.out_features
        }


def _make_strided_conv(
    in_channels: int, out_channels: int, taps: int, stride: int
) -> ComplexConv1d:
    """Returns a centered convolution, each of whose `taps` covers `stride` positions."""
    return ComplexConv1d(
        in_channels, out_channels, taps * stride, stride, taps // 2 * stride, bias=False
    )


def _view_strided_conv(convolution: ComplexConv1d) -> Tensor:
    taps: Tensor = torch.view_as_real(convolution.weight).unflatten(2, (-1, convolution.stride))
    return taps.permute(2, 3, 1, 0, 4)


class ComplexUnit(nn.Module):
    """Convolution, complex batch normalization, an optional shortcut, and modReLU."""

    def __init__(self, in_channels: int, out_channels: int, taps: int, stride: int = 1) -> None:
        super().__init__()
        self.convolution = _make_strided_conv(in_channels, out_channels, taps, stride)
        self.norm = ComplexBatchNorm1d(out_channels)
        self.activation = ModReLU(out_channels, -0.3)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        z = self.norm(self.convolution(x))
        y: Tensor = self.activation(z if shortcut is None else z + shortcut)
        return y

    def view_weights(self, name: str) -> dict[str, Tensor]:
        statistics = self.norm.running_statistics
        return {
            f"{name}.weight": _view_strided_conv(self.convolution),
            f"{name}.scale": self.norm.scale[:2],
            f"{name}.cross_scale": self.norm.scale[2],
            f"{name}.shift": torch.view_as_real(self.norm.bias).T,
            f"{name}.threshold": self.activation.threshold,
            f"{name}.mean": statistics[:2],
            f"{name}.variance": statistics[2:4],
            f"{name}.covariance": statistics[4],
        }


class ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, taps: int, stride: int) -> None:
        super().__init__()
        self.first = ComplexUnit(in_channels, out_channels, taps, stride)
        self.second = ComplexUnit(out_channels, out_channels, taps)
        self.projection = (
            _make_strided_conv(in_channels, out_channels, 1, stride) if stride > 1 else None
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.second(self.first(x), x if self.projection is None else self.projection(x))
        return y


class ComplexResNet(Network):
    """The network of the recipe complex-resnet, in float32.

    Args:
        device_count: The number of logits.
        length: Samples in a window: a multiple of the total stride, 16 << (len(widths) - 1). With
            None, as for bursts, the dense layers take each position separately and are averaged.
        widths, taps, hidden, latent: The training settings of those names.
    """

    RECIPES = ("complex-resnet",)

    def __init__(
        self,
        device_count: int = 15,
        *,
        length: int | None = 1024,
        widths: Sequence[int] = (32, 32, 64),
        taps: int = 3,
        hidden: int = 64,
        latent: int = 64,
    ) -> None:
        super().__init__()
        total_stride = _STEM_STRIDE << (len(widths) - 1)
        if length is not None and (length < 1 or length % total_stride != 0):
            raise Error(f"length is {length}; expected a positive multiple of {total_stride}")
        self._architecture = {
            "widths": list(widths),
            "taps": taps,
            "hidden": hidden,
            "latent": latent,
        }
        self.stem = ComplexUnit(1, widths[0], taps, _STEM_STRIDE)
        self.blocks = nn.Sequential(
            ResidualBlock(widths[0], widths[0], taps, 1),
            *(ResidualBlock(i, o, taps, 2) for i, o in pairwise(widths)),
        )
        self.hidden = ComplexUnit(
            widths[-1], hidden, 1, 1 if length is None else length // total_stride
        )
        self.latent = ComplexUnit(hidden, latent, 1)
        self.device_head = nn.Linear(latent, device_count)

    def embed(self, x: Tensor) -> Tensor:
        y = self.latent(self.hidden(self.blocks(self.stem(self._add_channel_axis(x)))))
        return functional.magnitude(y).mean(-1)

    @classmethod
    def _construct_for(cls, weights: Weights, settings: Mapping[str, Any]) -> Self:
        widths = _get_widths(weights, "block{}.first.weight", 2)
        _, feature_count, hidden, _ = weights["hidden.weight"].shape
        latent, device_count = weights["device_head.weight"].shape
        return cls(
            device_count,
            length=feature_count // widths[-1] * _STEM_STRIDE << (len(widths) - 1),
            widths=widths,
            taps=weights["stem.weight"].shape[0],
            hidden=hidden,
            latent=latent,
        )

    def _view_weights(self) -> dict[str, Tensor]:
        views = self.stem.view_weights("stem")
        for index, block in enumerate(self.blocks, 1):
            assert isinstance(block, ResidualBlock)
            views |= block.first.view_weights(f"block{index}.first")
            views |= block.second.view_weights(f"block{index}.second")
            if block.projection is not None:
                views[f"block{index}.projection.weight"] = _view_strided_conv(block.projection)
        views |= self.hidden.view_weights("hidden") | self.latent.view_weights("latent")
        return views | _view_linear("device_head", self.device_head)

    def _describe_recipe(self) -> tuple[str, dict[str, Any]]:
        return "complex-resnet", self._architecture
