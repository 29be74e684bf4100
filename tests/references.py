"""Writes reference results from PyTorch, SciPy and scikit-learn to the file named by argv[1].

All arithmetic is float64. For kernels that store values in 16 bits, the reference rounds the same
values to the same formats, and its ReLU thresholds are moved away from every pre-activation.
Otherwise, one rounding error that switches a unit on or off changes gradients by about 1%.
"""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.signal
import torch
from safetensors.torch import save_file
from sklearn.neighbors import KNeighborsClassifier
from torch import Tensor, nn
from torch.nn import functional
from torch_models import ComplexBlock, ImageBlock, Network, RealBlock, Shape, compute_total_loss
from torch_resnet import Convolution, ResNet, Unit, apply_affine

ANCHOR_COUNT = 5
REVERSAL_STRENGTH = 0.7
# AdamW is elementwise, so this prefix of each updated tensor is stored, to keep the file small.
MAX_UPDATED_VALUES = 16384

Tensors = dict[str, Tensor]


def quantize(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Returns the real or complex `x` rounded to `dtype`, in its original type."""
    if x.is_complex():
        return torch.complex(quantize(x.real, dtype), quantize(x.imag, dtype))
    return x.to(dtype).to(x.dtype)


def substitute_value(x: Tensor, value: Tensor) -> Tensor:
    """Returns `value` in the forward pass, and passes the gradient to `x` unchanged."""
    return value.detach() + (x - x.detach())


def round_value(x: Tensor, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return substitute_value(x, quantize(x.detach(), dtype))


def round_gradient(x: Tensor) -> Tensor:
    """Returns `x`, and rounds the gradient of this one use of it to bfloat16."""
    alias = x.view_as(x)
    if alias.requires_grad:
        alias.register_hook(lambda gradient: quantize(gradient, torch.bfloat16))
    return alias


def convolve_rounded(
    convolve: Callable[[Tensor, Tensor], Tensor], x: Tensor, weight: Tensor, dtype: torch.dtype
) -> Tensor:
    """Convolves with `dtype` operands in the forward pass and bfloat16 ones in the backward."""
    return substitute_value(
        convolve(round_value(x), round_value(weight)),
        convolve(quantize(x, dtype), quantize(weight, dtype)),
    )


class GpuComplexBlock(ComplexBlock):
    """ComplexBlock with the rounding of the CUDA 1-D convolution kernels."""

    def compute_pre_activation(self, x: Tensor) -> Tensor:
        if x.shape[1] > 1:  # The previous block stores float16, and takes a bfloat16 gradient.
            x = round_gradient(round_value(x, torch.float16))
        z = convolve_rounded(
            lambda x, weight: functional.conv1d(x, weight, padding=weight.shape[-1] // 2),
            x,
            torch.view_as_complex(self.weight),
            torch.float16,
        )
        return round_gradient(z) + torch.view_as_complex(self.bias)[:, None]

    def forward(self, x: Tensor) -> Tensor:
        z = self.compute_pre_activation(x)
        # The backward pass recomputes the activation from pre-activations saved in float16.
        recomputed = self.activate_and_pool(round_value(z, torch.float16))
        return substitute_value(recomputed, self.activate_and_pool(z))


class RoundedConv2d(nn.Conv2d):
    """A 3 x 3 convolution with `forward_dtype` operands forward and bfloat16 ones backward."""

    forward_dtype: torch.dtype

    def forward(self, x: Tensor) -> Tensor:
        z = convolve_rounded(
            lambda x, weight: functional.conv2d(x, weight, padding=1),
            x,
            self.weight,
            self.forward_dtype,
        )
        if self.forward_dtype == torch.float16:  # The GPU sums the rounded gradient for the bias.
            return round_gradient(z + self.bias[:, None, None])
        return round_gradient(z) + self.bias[:, None, None]


class RoundedConvolution(Convolution):
    """The ResNet's convolution: its weights, its output and both gradients are bfloat16."""

    def make_real_weight(self) -> Tensor:
        return round_value(super().make_real_weight())

    def forward(self, x: Tensor) -> Tensor:
        return round_value(Convolution.forward(self, round_gradient(round_value(x))))


class RoundedUnit(Unit, RoundedConvolution):
    """Unit with the rounding of the complex batch norm kernels."""

    def normalize(self, z: Tensor, shortcut: Tensor | None) -> Tensor:
        z = round_gradient(z)
        coefficients = self.compute_affine(z)
        u = apply_affine(z, *(value.detach() for value in coefficients))
        self.pre_activation = u if shortcut is None else u + shortcut
        # The gradients of the coefficients are summed before the output's gradient is rounded.
        coefficient_path = apply_affine(z.detach(), *coefficients)
        return round_gradient(self.pre_activation) + (coefficient_path - coefficient_path.detach())

    def activate(self, u: Tensor) -> Tensor:
        return round_value(super().activate(u))


def maximize_kink_margin(offset: nn.Parameter, values: Tensor) -> None:
    """Shifts each channel's `offset` so that `values` + shift is as far from 0 as possible.

    `values` has shape (count, channels) and holds the inputs of a ReLU, including `offset`. A shift
    is at most 0.2 standard deviations of `values`.
    """
    values = values.detach()
    shifts = values.std() * torch.linspace(-0.2, 0.2, 401, dtype=torch.float64)
    margins = torch.stack([(values + shift).abs().amin(0) for shift in shifts])
    offset.data = (offset + shifts[margins.argmax(0)]).float().double()


def capture_call(module: nn.Module, run: Callable[[], Any]) -> tuple[Tensor, Tensor]:
    """Calls `run`, and returns the first input and the output of `module` during that call."""
    calls = []
    hook = module.register_forward_hook(lambda _, inputs, y: calls.append((inputs[0], y)))
    with torch.no_grad():
        run()
    hook.remove()
    return calls[0]


def separate_relu_kinks(layers: list[Any], run: Callable[[], Any]) -> None:
    """Applies maximize_kink_margin to the bias of each layer that feeds a ReLU, in order."""
    for layer in layers:
        _, z = capture_call(layer, run)
        maximize_kink_margin(layer.bias, z.movedim(1, -1).flatten(0, -2))


def iterate_model_tensors(
    network: Network, get_value: Callable[[nn.Parameter], Tensor | None]
) -> Iterator[tuple[str, Tensor]]:
    """Yields get_value(parameter) with the name and layout that it has in a model file."""
    for name, parameter in network.named_parameters():
        layer, *suffix = name.split(".")
        value = get_value(parameter)
        if value is None:
            continue
        if layer == "blocks":
            name = f"conv{int(suffix[0]) + 1}.{suffix[-1]}"
            if network.block is ImageBlock and suffix[-1] == "weight":
                value = value.permute(0, 2, 3, 1)
        elif layer == "channel_norm":
            name = "channel_norm." + {"weight": "scale", "bias": "shift"}[suffix[0]]
        elif suffix == ["weight"]:
            value = value.T
        yield name, value.detach().float().contiguous()


def add_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": value for name, value in tensors.items()}


def run_training_step(
    network: Network, x: Tensor, devices: Tensor, channels: Tensor | None
) -> Tensors:
    """Returns the batch, the losses, the gradients, and the parameters before and after AdamW."""
    tensors = {"x": x.clone(), "devices": devices.int()}
    if channels is not None:
        tensors |= {"channels": channels.int(), "lambda": torch.tensor([REVERSAL_STRENGTH])}
    tensors |= add_prefix("before", dict(iterate_model_tensors(network, lambda p: p)))
    losses = network.compute_losses(x.double(), devices, channels, REVERSAL_STRENGTH)
    compute_total_loss(losses).backward()
    tensors |= {f"loss.{name}": loss.detach().float().reshape(1) for name, loss in losses.items()}
    tensors |= add_prefix("gradient", dict(iterate_model_tensors(network, lambda p: p.grad)))
    if channels is None:  # One network suffices for the optimiser.
        return tensors
    torch.optim.AdamW(network.parameters(), lr=1e-3).step()
    for name, value in iterate_model_tensors(network, lambda p: p):
        tensors[f"after.{name}"] = value.flatten()[:MAX_UPDATED_VALUES].clone()
    return tensors


def merge_variants(network_name: str, variants: dict[str, Tensors]) -> Tensors:
    """Prefixes each variant's tensors, and stores the initial weights, which are equal, once."""
    merged: Tensors = {}
    for variant, tensors in variants.items():
        for name, value in tensors.items():
            if name.startswith("before.") and name.endswith(".weight"):
                assert torch.equal(merged.setdefault(f"{network_name}.{name}", value), value)
            else:
                merged[f"{network_name}.{variant}.{name}"] = value
    return merged


def make_tripletdann_references() -> Tensors:
    shape = Shape()
    network = Network(shape)
    with torch.no_grad():
        network.latent.weight *= 12  # So that some triplets satisfy the margin.
        network.channel_norm.weight.uniform_(0.5, 1.5)
        network.channel_norm.bias.uniform_(-0.5, 0.5)
    network.double()
    x = torch.randn(3 * ANCHOR_COUNT, shape.length, 2) / 2**0.5
    devices = torch.randint(shape.devices, (ANCHOR_COUNT,))
    channels = torch.arange(ANCHOR_COUNT) % shape.channels

    # The benchmark's real-valued form must compute the same function.
    real_network = Network(shape, RealBlock).double()
    real_network.load_state_dict(network.state_dict())
    torch.testing.assert_close(real_network.embed(x.double()), network.embed(x.double()))

    def run_variant(block_type: type[ComplexBlock]) -> Tensors:
        variant = copy.deepcopy(network)
        for block in variant.blocks:
            block.__class__ = block_type

        def run() -> Tensors:
            return variant.compute_losses(x.double(), devices, channels, REVERSAL_STRENGTH)

        if block_type is GpuComplexBlock:
            for block in variant.blocks:
                with torch.no_grad():
                    z = block.compute_pre_activation(capture_call(block, run)[0])
                    relu_inputs = z.abs().transpose(1, 2).flatten(0, 1) + block.threshold
                maximize_kink_margin(block.threshold, relu_inputs)
            separate_relu_kinks([variant.hidden], run)
        separate_relu_kinks([variant.channel_hidden], run)
        return run_training_step(variant, x, devices, channels)

    return merge_variants(
        "tripletdann", {"float32": run_variant(ComplexBlock), "gpu": run_variant(GpuComplexBlock)}
    )


def make_cnn2d_references(x: Tensor, devices: Tensor) -> Tensors:
    network = Network(Shape(), ImageBlock).double()

    def run_variant(forward_dtypes: list[torch.dtype | None]) -> Tensors:
        variant = copy.deepcopy(network)
        convolutions = [block.convolution for block in variant.blocks]
        for convolution, dtype in zip(convolutions, forward_dtypes, strict=True):
            if dtype is not None:
                convolution.__class__ = RoundedConv2d
                convolution.forward_dtype = dtype
        separate_relu_kinks([*convolutions, variant.hidden], lambda: variant.embed(x.double()))
        return run_training_step(variant, x, devices, None)

    variants = {
        "float32": run_variant([None] * 3),
        "gpu": run_variant([torch.float16] * 3),
    }
    return merge_variants("cnn2d", variants)


def make_resnet_reference() -> Tensors:
    network = ResNet(128, (16, 32), 16).double()
    x = torch.randn(24, 128, 2) / 2**0.5
    devices = torch.randint(15, (len(x),))
    for module in network.modules():
        if isinstance(module, Convolution):
            module.__class__ = RoundedUnit if isinstance(module, Unit) else RoundedConvolution
    network.latent.register_forward_hook(lambda _, inputs, y: round_gradient(y))
    for unit in network.modules():
        if isinstance(unit, RoundedUnit):
            with torch.no_grad():
                network.compute_logits(x.double())
                relu_inputs = unit.pre_activation.norm(dim=2).flatten(0, 1) + unit.threshold
            maximize_kink_margin(unit.threshold, relu_inputs)

    loss = network.compute_losses(x.double(), devices, None, 0)["device"]
    loss.backward()
    tensors = {"x": x, "devices": devices.int(), "loss.device": loss.detach().float().reshape(1)}
    for name, parameter in network.named_parameters():
        name = re.sub(r"blocks\.(\d)", lambda match: f"block{int(match[1]) + 1}", name)
        for kind, value in (("before", parameter.detach()), ("gradient", parameter.grad)):
            value = value.T if name == "device_head.weight" else value
            tensors[f"{kind}.{name}"] = value.float().contiguous()
    return add_prefix("resnet", tensors)


def make_spectrogram_reference() -> Tensors:
    x = torch.randn(3, 320, dtype=torch.complex64)
    _, _, stft = scipy.signal.stft(
        x.numpy().astype(complex), nperseg=64, noverlap=48, boundary=None, return_onesided=False
    )
    # SciPy divides by the sum of the Hann window, which is 32.
    stft = np.fft.fftshift(stft, axes=1).transpose(0, 2, 1) * 32
    cis = 20 * np.log10(abs(stft[:, 1:]) / abs(stft[:, :-1]))
    return {
        "spectrogram.x": torch.view_as_real(x),
        "spectrogram.stft": torch.view_as_real(torch.tensor(stft)).float().contiguous(),
        "spectrogram.cis": torch.tensor(cis).float().contiguous(),
    }


def make_psd_references() -> Tensors:
    x = torch.randn(2, 500, dtype=torch.complex64) + torch.exp(0.7j * torch.arange(500))
    samples = x.numpy().astype(complex)
    tensors = {"psd.x": torch.view_as_real(x)}
    for window in ("hann", "hamming", "blackman", "bartlett", "boxcar"):
        _, welch = scipy.signal.welch(samples, 1, window, 64, detrend=False, return_onesided=False)
        lags = np.array([scipy.signal.correlate(row, row)[499 - 32 : 499 + 32] for row in samples])
        lags[:, 0] = 0
        weighted = lags * scipy.signal.get_window(window, 64) / 500
        correlogram = np.fft.fft(np.fft.ifftshift(weighted, axes=1)).real
        for method, density in (("welch", welch), ("correlogram", correlogram)):
            density = np.ascontiguousarray(np.fft.fftshift(density, axes=1))
            tensors[f"psd.{method}.{window}"] = torch.tensor(density).float()
    return tensors


def make_knn_reference() -> Tensors:
    labels = torch.randint(9, (700,))
    references = torch.randn(700, 12) + 0.3 * labels[:, None] - 60  # Offset, like dB values.
    x = references[:150] + torch.randn(150, 12)
    classifier = KNeighborsClassifier(5).fit(references.double().numpy(), labels.numpy())
    return {
        "knn.library": references,
        "knn.labels": labels.int(),
        "knn.x": x,
        "knn.named": torch.tensor(classifier.predict(x.double().numpy())).int(),
        "knn.share": torch.tensor(classifier.predict_proba(x.double().numpy()).max(1)).float(),
    }


def make_references() -> Tensors:
    torch.manual_seed(1)
    tensors = make_tripletdann_references() | make_spectrogram_reference()
    tensors |= make_cnn2d_references(
        tensors["tripletdann.gpu.x"][:ANCHOR_COUNT], tensors["tripletdann.gpu.devices"].long()
    )
    return tensors | make_resnet_reference() | make_psd_references() | make_knn_reference()


if __name__ == "__main__":
    save_file(make_references(), sys.argv[1])
