"""Compares each hot kernel with its roofline bound: max(FLOPs / peak rate, bytes / bandwidth)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, log2

import torch
from comparison import Config, Workload, measure_median_us

BATCH_SIZE = 512
CONV1D_SHAPES = ((336, 1, 16), (168, 16, 32), (84, 32, 64))
"""The length, input channels and output channels of each block."""
CONV2D_SHAPES = ((16 * 64, 1, 16), (8 * 32, 16, 32), (4 * 16, 32, 64))
"""The pixel count, input channels and output channels of each block."""


@dataclass(frozen=True)
class KernelCost:
    name: str
    case_pattern: str
    """A regular expression for the kernel's cases in rfprint_bench."""
    byte_count: float
    """Memory traffic if each input is read once and each output is written once."""
    float32_flops: float = 0
    """Real floating-point operations in float32, for the algorithm that the kernel uses."""
    half_precision_flops: float = 0


def count_fft_flops(fft_size: int) -> float:
    return 5 * fft_size * log2(fft_size)


def count_tiled_flops(fft_size: int) -> tuple[float, float]:
    """Returns the GEMM and FFT operations of one CPU pass over the blocks after the first."""
    blocks = [(BATCH_SIZE * ceil(n / (fft_size - 6)), a, b) for n, a, b in CONV1D_SHAPES[1:]]
    return (
        sum(tile_count * 6 * fft_size * a * b for tile_count, a, b in blocks),
        sum(tile_count * count_fft_flops(fft_size) * (a + b) for tile_count, a, b in blocks),
    )


def make_conv1d_costs(is_gpu: bool) -> list[KernelCost]:
    """The GPU convolves directly. The CPU's FFT tiles have 20 points forward and 16 backward."""
    direct_flops = [8 * 7 * BATCH_SIZE * length * a * b for length, a, b in CONV1D_SHAPES]
    cpu_forward_flops = direct_flops[0] + sum(count_tiled_flops(20))
    gemm_flops, fft_flops = count_tiled_flops(16)
    input_output_bytes = BATCH_SIZE * (336 * 8 + 2688 * 4)
    # Training also stores and reloads each block's output, its gradient and its pre-activations.
    intermediate_bytes = BATCH_SIZE * 3 * 5376 * (4 if is_gpu else 8) * 4
    return [
        KernelCost(
            "Convolution blocks, forward",
            "conv_stack_512",
            input_output_bytes,
            0 if is_gpu else cpu_forward_flops,
            sum(direct_flops) if is_gpu else 0,
        ),
        KernelCost(
            "Convolution blocks, forward and backward",
            "conv_forward_backward_512",
            input_output_bytes + intermediate_bytes,
            0 if is_gpu else cpu_forward_flops + 2 * direct_flops[0] + 1.5 * fft_flops,
            3 * sum(direct_flops) - direct_flops[0] if is_gpu else 2 * gemm_flops,
        ),
    ]


def make_kernel_costs(config: Config) -> list[KernelCost]:
    dense_flops = 2 * BATCH_SIZE * 2688 * 128
    # After the first block, Winograd's method on the CPU needs a quarter of the multiplications.
    conv2d_flops = sum(
        2 * 9 * BATCH_SIZE * pixels * a * b / (1 if config.is_gpu or a == 1 else 4)
        for pixels, a, b in CONV2D_SHAPES
    )
    conv2d_bytes = sum(BATCH_SIZE * pixels * (4 * a + b) for pixels, a, b in CONV2D_SHAPES)
    row_count = BATCH_SIZE * 64
    # In float32, Gauss's method and Winograd's reduce 8 operations for each complex product to 3.
    resnet_flops = 3 * 3 * 32 * 32 * row_count * (8 if has_bfloat16(config) else 3)
    fft_flops = count_fft_flops(64)
    return [
        *make_conv1d_costs(config.is_gpu),
        KernelCost(
            "First dense layer, forward",
            "dense_forward_512x2688",
            4 * 2688 * (BATCH_SIZE + 128),
            0 if config.is_gpu else dense_flops,
            3 * dense_flops if config.is_gpu else 0,
        ),
        KernelCost(
            "2-D blocks, forward and backward",
            "conv2d_training_512",
            3 * conv2d_bytes,
            0 if config.is_gpu else 3 * conv2d_flops,
            3 * conv2d_flops if config.is_gpu else 0,
        ),
        KernelCost(
            "ResNet convolution, forward and backward",
            "complex_conv1d_512x64",
            640 * row_count,
            0,
            resnet_flops,
        ),
        KernelCost(
            "Complex batch norm, forward and backward",
            "complex_batch_norm",
            13 * 128 * row_count,
            100 * 32 * row_count,
        ),
        KernelCost(
            "Preamble fit",
            "fit_impairments_ofdm_512x320_chains1_symbols0",
            BATCH_SIZE * 7532,
            BATCH_SIZE * 1.15e6,
        ),
        KernelCost("CFAR", "cfar", 9 * 2**24, 16 * 2**24),
        KernelCost("STFT", "stft", 4096 * 8 * (320 + 17 * 64), 4096 * 17 * fft_flops),
        KernelCost("Welch PSD", "psd_welch", 2048 * 8448, 2048 * 31 * (fft_flops + 6 * 64)),
        KernelCost(
            "Bispectrum", "bispectrum_square", BATCH_SIZE * 8320, BATCH_SIZE * 16 * 2080 * 14
        ),
        KernelCost("kNN, 1,024 queries", "knn_1024x", 256 * 100_000, 128 * 1024 * 100_000),
    ]


def has_bfloat16(config: Config) -> bool:
    """Whether the hardware supports bfloat16. PyTorch's emulation is far slower than float32."""
    return config.is_gpu or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def measure_peak_rates(config: Config) -> tuple[float, float, float]:
    """Returns the bytes, float32 FLOPs and bfloat16 FLOPs that PyTorch reaches per microsecond."""

    def measure_call_us(call: Workload) -> float:
        def run_calls() -> None:
            for _ in range(config.queue_depth):
                call()
            if config.is_gpu:
                torch.cuda.synchronize()

        return measure_median_us(run_calls, config.seconds) / config.queue_depth

    def measure_gemm_rate(dtype: torch.dtype) -> float:
        size = 4096 if config.is_gpu else 1024
        a, b, c = torch.randn(3, size, size, device=config.device).to(dtype)
        return 2 * size**3 / measure_call_us(lambda: torch.mm(a, b, out=c))

    torch.set_float32_matmul_precision("highest")
    source, destination = torch.ones(2, 2**26, device=config.device)
    float32_rate = measure_gemm_rate(torch.float32)
    bandwidth = 2 * source.nbytes / measure_call_us(lambda: destination.copy_(source))
    bfloat16_rate = measure_gemm_rate(torch.bfloat16) if has_bfloat16(config) else 0
    return bandwidth, float32_rate, max(float32_rate, bfloat16_rate)


def measure_roofline(config: Config) -> Iterator[str]:
    """Yields the peak rates, and then the lines of a Markdown table."""
    bandwidth, float32_rate, bfloat16_rate = measure_peak_rates(config)
    yield (
        f"Measured peaks: {bandwidth / 1e3:,.0f} GB/s, {float32_rate / 1e3:,.0f} GFLOP/s in float32"
        f" and {bfloat16_rate / 1e3:,.0f} in bfloat16.\n"
    )
    yield "| Kernel | µs | Roofline bound, µs | Limited by | Efficiency |"
    yield "| --- | --- | --- | --- | --- |"
    for cost in make_kernel_costs(config):
        time_us = config.measure_operations_us(cost.case_pattern)
        compute_us = cost.float32_flops / float32_rate + cost.half_precision_flops / bfloat16_rate
        bound_us, resource = max((cost.byte_count / bandwidth, "Memory"), (compute_us, "Compute"))
        efficiency = bound_us / time_us
        yield f"| {cost.name} | {time_us:,.1f} | {bound_us:,.1f} | {resource} | {efficiency:.0%} |"
