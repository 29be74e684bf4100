"""Simulated captures."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import encode_options


class _CaptureFields(NamedTuple):
    samples: NDArray[np.complex64]
    rate: float
    starts: NDArray[np.int64]
    labels: list[str]


class SimulatedCapture(_CaptureFields):
    """Samples at `rate` Hz, with each frame's first sample index and true transmitter address.

    `freq` is the center frequency in Hz. It is an attribute, and not one of the four elements.
    """

    freq: float | None = None

    def _replace(self, **fields: Any) -> Self:
        capture = super()._replace(**fields)
        capture.freq = self.freq
        return capture


def simulate(
    devices: int = 15,
    frames: int = 100,
    location: int = 0,
    *,
    preset: Literal["office"] | None = None,
    seed: int = 1,
    phy: Literal["ofdm", "dsss", "mixed"] = "ofdm",
    placement: Literal["sl", "ml"] | None = None,
    tgn: str = "C",
    line_of_sight: bool = True,
    snr: float = 30,
    day: int = 0,
    receiver: int = 0,
    impostors: int = 0,
    rotating_devices: int = 0,
    rate: float | None = None,
    carrier: float | None = None,
    wifi_channel: int | Sequence[int] | None = None,
    first_channel_gain: float | None = None,
    frame_rate: float | None = None,
    mbps: float = 0,
    body_bytes: int = 0,
    two_antenna_devices: int = 0,
    frame_lengths: Literal["short", "office"] | None = None,
    chains: int | None = None,
    chain_spread: float | None = None,
    switching_fraction: float | None = None,
    snr_spread: float | None = None,
    ht_fraction: float | None = None,
    wideband_fraction: float | None = None,
    wide_frame_fraction: float | None = None,
    duplicate_fraction: float | None = None,
    agc_fraction: float | None = None,
    saturation: float | None = None,
    warm_up_fraction: float | None = None,
    collision_fraction: float | None = None,
) -> SimulatedCapture:
    """Simulates one location's capture, with `frames` frames per device in round-robin order.

    The keyword arguments are the options of docs/simulator.md. An option that is None takes its
    value from `preset`, or its default if there is no preset.
    """
    options = dict(locals())
    options["wifi_channel"] = None if wifi_channel is None else np.ravel(wifi_channel)
    samples, rate, starts, labels, freq = _core.simulate(encode_options(**options))
    capture = SimulatedCapture(samples, rate, starts, labels)
    capture.freq = freq
    return capture
