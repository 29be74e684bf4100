"""Times each operator of rfprint.torch beside its fastest eager PyTorch equivalent."""

from __future__ import annotations

import argparse
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import rfprint.torch as rt
import torch
import torch_references as reference
from torch import Tensor
from torch.nn import functional
from torch_models import RealBlock, ReverseGradient

Implementation = tuple[Callable[..., Tensor], Sequence[Any]]
"""A function and its arguments."""


@dataclass(frozen=True)
class Case:
    name: str
    rfprint: Implementation
    baselines: list[Implementation]


def draw_complex(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.complex64, requires_grad=True)


def make_case(name: str, arguments: Sequence[Any], *functions: Callable[..., Tensor]) -> Case:
    return Case(name, (functions[0], arguments), [(f, arguments) for f in functions[1:]])


def apply_mod_relu_with_sign(x: Tensor, threshold: Tensor) -> Tensor:
    return x.sgn() * functional.relu(x.abs() + threshold[:, None])


def make_layer_cases(batch_size: int) -> Iterator[Case]:
    # Input channels, length, output channels, kernel size and stride.
    for c, length, o, k, stride in (
        (1, 336, 16, 7, 1),
        (32, 84, 64, 7, 1),
        (64, 64, 128, 3, 2),
        (128, 32, 128, 1, 1),
    ):
        x = draw_complex(batch_size, c, length)
        convolution = x.detach() if c == 1 else x, draw_complex(o, c, k), draw_complex(o)
        sizes = f"{c} to {o} channels, {k} taps"
        arguments = (*convolution, stride, k // 2)
        yield make_case(
            f"complex_conv1d, {sizes}, stride {stride}",
            arguments,
            rt.complex_conv1d,
            functional.conv1d,
        )
        if k == 7:
            block = (*convolution, torch.randn(o, requires_grad=True))
            case = make_case(
                f"complex_conv_block, {sizes}",
                block,
                rt.complex_conv_block,
                reference.complex_conv_block,
            )
            # The real form gets its own best layout for free.
            real_x = torch.randn(batch_size, 1, length, 2 * c).permute(0, 3, 1, 2)
            real_block = RealBlock(c, o, k)
            real_arguments = real_x.requires_grad_(c > 1), *real_block.parameters()
            case.baselines.append((lambda x, *_, layer=real_block: layer(x), real_arguments))
            yield case

    x, threshold = draw_complex(batch_size, 32, 84), torch.randn(32, requires_grad=True)
    yield make_case(
        "mod_relu", (x, threshold), rt.mod_relu, reference.mod_relu, apply_mod_relu_with_sign
    )
    yield make_case("magnitude", (x,), rt.magnitude, reference.magnitude, torch.abs)
    norm = x, None, torch.randn(3, 32, requires_grad=True), draw_complex(32)
    yield make_case("complex_batch_norm", norm, rt.complex_batch_norm, reference.complex_batch_norm)
    triplets = [torch.randn(16 * batch_size, 64, requires_grad=True) for _ in range(3)]
    yield make_case(
        "triplet_loss",
        triplets,
        rt.triplet_loss,
        reference.triplet_loss,
        functional.triplet_margin_loss,
    )
    yield make_case(
        "gradient_reversal", (triplets[0], 0.5), rt.gradient_reversal, ReverseGradient.apply
    )


def make_signal_cases(batch_size: int) -> Iterator[Case]:
    x = draw_complex(batch_size, 4096)
    yield Case("cfar", (rt.cfar, (x.detach(), 1e-6)), [(reference.cfar, (x.detach(), 0.8))])
    for n_fft in (64, 257, 400, 1024):
        window = torch.hann_window(n_fft)
        yield make_case(
            f"stft, {n_fft} bins", (x, n_fft, n_fft // 4, window), rt.stft, reference.stft
        )
        arguments = x, n_fft, n_fft // 2, window
        yield make_case(
            f"power_spectrum, {n_fft} bins", arguments, rt.power_spectrum, reference.power_spectrum
        )
    windows = draw_complex(batch_size, 336)
    yield make_case(
        "bispectrum, 64 bins",
        (windows, 64, torch.hann_window(64)),
        rt.bispectrum,
        reference.bispectrum,
    )

    def draw_and_apply_channels(x: Tensor) -> Tensor:
        return reference.tgn_channel(x, torch.randn(len(x), 10, dtype=x.dtype, device=x.device))

    yield make_case(
        "tgn_channel", (windows,), partial(rt.tgn_channel, model="B"), draw_and_apply_channels
    )


def make_workload(
    implementation: Implementation, has_backward: bool
) -> Callable[[], object] | None:
    """Returns None for the backward pass of an operator that has none."""
    function, arguments = implementation
    if not has_backward:
        return partial(function, *arguments)
    inputs = [a for a in arguments if isinstance(a, Tensor) and a.requires_grad]
    if not inputs:
        return None
    dy = torch.randn_like(function(*arguments))
    return lambda: torch.autograd.grad(function(*arguments), inputs, dy)


def measure_us(
    workloads: Sequence[Callable[[], object]], seconds: float, device: str
) -> list[float]:
    """Returns each workload's time in its fastest of 5 interleaved rounds.

    One CPU thread is timed by its CPU time, which other processes barely affect.
    """
    is_gpu = device == "cuda"
    read_clock = (
        time.thread_time if not is_gpu and torch.get_num_threads() == 1 else time.perf_counter
    )

    def measure_calls(workload: Callable[[], object], call_count: int) -> float:
        start = read_clock()
        for _ in range(call_count):
            workload()
        if is_gpu:
            torch.cuda.synchronize()
        return (read_clock() - start) / call_count

    call_counts = [
        max(int(seconds / 5 / min(measure_calls(w, 1) for _ in range(2))), 1) for w in workloads
    ]
    rounds = [list(map(measure_calls, workloads, call_counts)) for _ in range(5)]
    return [1e6 * min(times) for times in zip(*rounds, strict=True)]


def compare(case: Case, has_backward: bool, seconds: float, device: str) -> str:
    candidates = [make_workload(i, has_backward) for i in (case.rfprint, *case.baselines)]
    workloads = [workload for workload in candidates if workload is not None]
    if not workloads:
        return ""
    with torch.set_grad_enabled(has_backward):
        own_us, *baseline_us = measure_us(workloads, seconds, device)
    return f"{own_us:,.0f} ({min(baseline_us) / own_us:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 256])
    parser.add_argument("--seconds", type=float, default=0.2, help="for each measurement")
    parser.add_argument("--only", default="", help="a regular expression for the rows")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    if options.device != "cpu":
        torch.set_default_device(options.device)

    tables = [[*make_layer_cases(size), *make_signal_cases(size)] for size in options.batch_sizes]
    torch.set_default_device(None)  # A default device slows every call.
    columns = [f"Batch of {size} | With backward" for size in options.batch_sizes]
    print("| µs (speed-up) |", " | ".join(columns), "|")
    print("| --- " * (1 + 2 * len(columns)) + "|")
    for cases in zip(*tables, strict=True):
        if re.search(options.only, cases[0].name):
            cells = [
                compare(c, b, options.seconds, options.device) for c in cases for b in (False, True)
            ]
            name, comma, sizes = cases[0].name.partition(",")
            print(f"| `{name}`{comma}{sizes} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
