"""Times the training loop of examples/train_torch.py with rfprint's layers and with PyTorch's own.

Compilation is not timed. Every variant has the same windows, loss and optimizer.
"""

from __future__ import annotations

import argparse
import runpy
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch_references
from torch import Tensor, nn
from torch_models import MAGNITUDE_EPSILON, ComplexBlock, RealBlock
from torch_operators import measure_us

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/train_torch.py"))


class FftChannel(nn.Module):
    # Inductor generates no code for complex tensors.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, x: Tensor) -> Tensor:
        return torch_references.tgn_channel(x, torch.randn(len(x), 10, dtype=torch.complex64))


class PlainFeatures(nn.Module):
    """The example's blocks as complex convolutions, or as real channels-last ones in `dtype`."""

    def __init__(self, shapes: list[torch.Size], dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        block = ComplexBlock if dtype.is_complex else RealBlock
        self.blocks = nn.Sequential(*(block(i, o, taps) for o, i, taps in shapes))

    def forward(self, x: Tensor) -> Tensor:
        if self.dtype.is_complex:
            return torch_references.magnitude(self.blocks(x.unsqueeze(1)))
        with torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            y: Tensor = self.blocks(RealBlock.prepare_input(torch.view_as_real(x)))
        re, im = y.permute(0, 2, 3, 1).float().chunk(2, dim=-1)
        return (re * re + im * im + MAGNITUDE_EPSILON).sqrt()


def make_plain_network(dtype: torch.dtype, is_compiled: bool) -> Any:
    network = EXAMPLE["CosineClassifier"]()
    shapes = [p.shape for name, p in network.features.named_parameters() if name.endswith("weight")]
    network.augment, network.features = FftChannel(), PlainFeatures(shapes, dtype)
    if is_compiled:
        network.compile()
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--steps", type=int, default=40, help="in each measurement")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    networks = {"rfprint": EXAMPLE["CosineClassifier"]()}
    networks["PyTorch, complex64"] = make_plain_network(torch.complex64, False)
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    for dtype in [torch.float32] + [torch.bfloat16] * has_bfloat16:
        name = f"PyTorch, real channels-last {str(dtype).removeprefix('torch.')}"
        networks[name] = make_plain_network(dtype, False)
        if not options.no_compile:
            networks[f"{name}, compiled"] = make_plain_network(dtype, True)
    data = EXAMPLE["load_windows"](location=0)
    workloads = [partial(EXAMPLE["train"], n, *data, options.steps) for n in networks.values()]
    times_us = measure_us(workloads, 0, "cpu")
    print("| Layers | ms a step | Relative time |\n| --- | --- | --- |")
    for name, time_us in zip(networks, times_us, strict=True):
        print(f"| {name} | {time_us / options.steps / 1000:.1f} | {time_us / times_us[0]:.1f} |")


if __name__ == "__main__":
    main()
