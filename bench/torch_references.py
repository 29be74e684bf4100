"""rfprint.torch's operators in plain PyTorch: references for the tests, and benchmark baselines.

Each function takes the arguments of the operator with the same name, in any precision.
"""

from __future__ import annotations

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional
from torch_models import MAGNITUDE_EPSILON

# Model B of IEEE 802.11-03/940r4: each cluster's first path, and its paths' powers in dB.
TGN_B_CLUSTERS = (
    (0, (0, -5.4, -10.8, -16.2, -21.7)),
    (2, (-3.2, -6.3, -9.4, -12.5, -15.6, -18.7, -21.8)),
)
TGN_B_PATH_SPACING_SECONDS = 10e-9
GUARD_TAP_COUNT = 8


def compute_power(x: Tensor) -> Tensor:
    return x.real.square() + x.imag.square()


def magnitude(x: Tensor) -> Tensor:
    return (compute_power(x) + MAGNITUDE_EPSILON).sqrt()


def mod_relu(x: Tensor, threshold: Tensor) -> Tensor:
    threshold = threshold.reshape(-1, *[1] * (x.dim() - 2))
    return x * functional.relu(1 + threshold * (compute_power(x) + MAGNITUDE_EPSILON).rsqrt())


def complex_conv_block(x: Tensor, weight: Tensor, bias: Tensor | None, threshold: Tensor) -> Tensor:
    y = mod_relu(functional.conv1d(x, weight, bias, padding=weight.shape[-1] // 2), threshold)
    return (y[..., 0:-1:2] + y[..., 1::2]) / 2


def compute_statistics(x: Tensor) -> Tensor:
    axes = (0, *range(2, x.dim()))
    mean = x.mean(axes, keepdim=True)
    re, im = torch.view_as_real(x - mean).unbind(-1)
    moments = [(a * b).mean(axes) for a, b in ((re, re), (im, im), (re, im))]
    return torch.stack([mean.real.flatten(), mean.imag.flatten(), *moments])


def complex_batch_norm(
    x: Tensor, running_statistics: Tensor | None, scale: Tensor, bias: Tensor
) -> Tensor:
    statistics = compute_statistics(x) if running_statistics is None else running_statistics
    shape = (-1, x.shape[1], *[1] * (x.dim() - 2))
    mean_re, mean_im, rr, ii, ri = statistics.reshape(shape)
    g_rr, g_ii, g_ri = scale.reshape(shape)
    rr, ii = rr + 1e-4, ii + 1e-4
    root = (rr * ii - ri * ri).sqrt()
    w_rr, w_ii, w_ri = torch.stack([ii + root, rr + root, -ri]) / (
        root * (rr + ii + 2 * root).sqrt()
    )
    from_re = torch.complex(g_rr * w_rr + g_ri * w_ri, g_ri * w_rr + g_ii * w_ri)
    from_im = torch.complex(g_rr * w_ri + g_ri * w_ii, g_ri * w_ri + g_ii * w_ii)
    y: Tensor = (x.real - mean_re) * from_re + (x.imag - mean_im) * from_im
    return y + bias.reshape(shape[1:])


def triplet_loss(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    distances = [(anchor - other).square().sum(-1) for other in (positive, negative)]
    return functional.relu(distances[0] - distances[1] + margin).mean()


def cfar(x: Tensor, threshold: float) -> Tensor:
    """Takes the ratio of test to reference energy, instead of the false alarm rate."""
    sums = {1: compute_power(x)}
    for size in (1, 2, 4, 8, 16):
        sums[2 * size] = sums[size][..., :-size] + sums[size][..., size:]
    return functional.pad(sums[4][..., 36:] > threshold * sums[32][..., :-8], (39, 0))


def stft(x: Tensor, n_fft: int, hop_length: int, window: Tensor) -> Tensor:
    return torch.stft(x, n_fft, hop_length, len(window), window, center=False)


def power_spectrum(x: Tensor, n_fft: int, hop_length: int, window: Tensor) -> Tensor:
    spectra = torch.fft.fft(x.unfold(-1, n_fft, hop_length) * window)
    return compute_power(spectra).mean(-2) / window.square().sum()


@cache
def make_path_means(
    n_fft: int, integration: str, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Returns the plane's cells that are on a path, and the matrix that averages each path's."""
    half = n_fft // 2
    f1, f2 = torch.cartesian_prod(*[torch.arange(n_fft) - half] * 2).T
    paths = {
        "axial": f1 + half,
        "square": f1.abs() - 1,
        "radial": ((f1 + f2) * half // (2 * f1).where(f1 != 0, 1)).clamp(max=half - 1),
        "circular": torch.hypot(f1.double(), f2.double()).round().long() - 1,
    }[integration]
    path_count = n_fft if integration == "axial" else half
    is_on_path = (paths < path_count) & (
        (f1 != 0) & (f2.abs() <= f1.abs()) | (integration == "axial")
    )
    membership = functional.one_hot(paths[is_on_path], path_count).double()
    return is_on_path.nonzero()[:, 0].to(device), (membership / membership.sum(0)).to(device, dtype)


def bispectrum(x: Tensor, n_fft: int, window: Tensor, integration: str = "square") -> Tensor:
    segments = (x * compute_power(x).mean(-1, keepdim=True).rsqrt()).unfold(-1, n_fft, n_fft)
    spectra = torch.fft.fft((segments - segments.mean(-1, keepdim=True)) * (window / window.norm()))
    bins = torch.fft.fftshift(spectra, -1)
    # Row f1 of this view holds conj(X(f1 + f2)).
    repeated = spectra.roll(n_fft // 2 * 2, -1).conj()
    sum_bins = torch.cat([repeated, repeated[..., :-1]], -1).unfold(-1, n_fft, 1)
    plane = (
        torch.einsum("...sa,...sab->...ab", bins, sum_bins * bins.unsqueeze(-2)).abs()
        / segments.shape[-2]
    )
    if integration == "none":
        return plane
    cells, means = make_path_means(n_fft, integration, plane.dtype, plane.device)
    result: Tensor = plane.flatten(-2)[..., cells] @ means
    return result


@cache
def make_tgn_b_filters(sample_rate: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Returns a fractional-delay filter for the line of sight and for each scattered path."""
    powers = torch.zeros(10, dtype=torch.float64)
    for first_path, levels_db in TGN_B_CLUSTERS:
        powers[1 + first_path :][: len(levels_db)] += 10 ** (torch.tensor(levels_db).double() / 10)
    powers[0] = powers[1]  # The model's Ricean K-factor is 0 dB.
    delays = (torch.arange(10.0).double() - 1).relu() * TGN_B_PATH_SPACING_SECONDS * sample_rate
    tap_count = math.ceil((2 * GUARD_TAP_COUNT + 1 + int(delays[-1])) / 4) * 4
    offsets = torch.arange(tap_count) - GUARD_TAP_COUNT - delays[:, None]
    taper = torch.cos(math.pi / 2 * (offsets / GUARD_TAP_COUNT).clamp(-1, 1)).square()
    return ((powers / powers.sum()).sqrt()[:, None] * offsets.sinc() * taper).to(device, dtype)


def tgn_channel(
    x: Tensor, gains: Tensor, sample_rate: float = 20e6, normalize: bool = True
) -> Tensor:
    """Applies model B to signals of shape (batch_size, length), by FFT convolution."""
    filters = make_tgn_b_filters(sample_rate, x.dtype, x.device)
    taps = torch.cat([gains[:, :1].sgn(), gains[:, 1 : len(filters)]], 1) @ filters
    delays = (
        compute_power(taps[:, GUARD_TAP_COUNT:-GUARD_TAP_COUNT]).argmax(1, keepdim=True)
        + GUARD_TAP_COUNT
    )
    length = x.shape[1]
    size = math.ceil((length + taps.shape[1]) / 128) * 128
    filtered = torch.fft.ifft(torch.fft.fft(x, size) * torch.fft.fft(taps, size))
    y: Tensor = filtered.gather(1, delays + torch.arange(length, device=x.device))
    return y * compute_power(y).mean(1, keepdim=True).rsqrt() if normalize else y
