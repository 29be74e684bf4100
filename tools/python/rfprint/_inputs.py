"""Reads packets from files and from arrays in memory."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arguments import FilePath, encode_options, is_processor_name, make_string_list
from ._columns import encode_columns, format_labels
from ._core import Error
from ._packets import Packets

WifiChannels = int | Sequence[int] | str


def _format_wifi_channels(channels: WifiChannels | None) -> str | None:
    """Returns the value as the command line's --wifi-channel takes it."""
    return None if channels is None else ",".join(format_labels(channels))


def _convert_samples(samples: Any) -> object:
    """Returns `samples` in a form that the extension module can view."""
    if not hasattr(samples, "__dlpack__") and type(samples).__name__ != "PyCapsule":
        samples = np.asarray(samples)
    if not isinstance(samples, np.ndarray):
        if getattr(samples, "is_cuda", False):
            raise Error("`samples` is in GPU memory; expected host memory, as from samples.cpu()")
        return samples
    if samples.dtype.kind not in "iufc":
        raise Error(f"`samples` has dtype {samples.dtype}; expected numbers. For a file, use load")
    return samples if samples.dtype.isnative else samples.astype(samples.dtype.newbyteorder("="))


def load(
    *inputs: FilePath,
    format: str | None = None,
    rate: float | None = None,
    variable: str | None = None,
    layout: str | None = None,
    sigmf_channel: int | None = None,
    interleaved_channels: int | None = None,
    swap_iq: bool = False,
    frequency_offset: float | None = None,
    freq: float | None = None,
    wifi_channel: WifiChannels | None = None,
    labels: FilePath | None = None,
    label_variable: str | None = None,
    label_pattern: str | None = None,
    channel: str | None = None,
    channel_pattern: str | None = None,
    channel_column: str | Iterable[str] = (),
    columns: Mapping[str, ArrayLike] | None = None,
    where: str | Iterable[str] = (),
    slice: int | None = None,
    wifi: bool = False,
    backend: str = "cpu",
) -> Packets:
    """Reads the packets of files and directories.

    The keyword arguments are the input options of docs/inputs.md. `columns` gives metadata for all
    the packets, and `where` has conditions such as "day=1,2". With `wifi`, the rows of an array are
    searched for Wi-Fi frames instead of being used as bursts.
    """
    options = {k: v for k, v in locals().items() if k not in ("inputs", "columns", "backend")}
    options["wifi_channel"] = _format_wifi_channels(wifi_channel)
    options["channel_column"] = make_string_list(channel_column) or None
    options["where"] = make_string_list(where) or None
    paths = [os.fspath(path) for path in inputs]
    return Packets(_core.load(paths, encode_columns(columns), encode_options(**options), backend))


def detect(
    samples: object,
    rate: float | None = None,
    *,
    device: ArrayLike | None = None,
    channel: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    layout: str | None = None,
    sigmf_channel: int | None = None,
    swap_iq: bool = False,
    frequency_offset: float | None = None,
    freq: float | None = None,
    wifi_channel: WifiChannels | None = None,
    slice: int | None = None,
    wifi: bool = False,
    backend: str = "cpu",
) -> Packets:
    """Reads the packets of a NumPy array or DLPack tensor in host memory, without copying it.

    A 1-D array is searched for frames at the sample rate `rate`, in Hz. An array of shape (N, L)
    holds N bursts. The labels `device` and `channel`, and each of the metadata `columns`, have one
    value for each burst or one for all. The other keyword arguments are those of `load`.
    """
    if is_processor_name(device):
        raise Error(
            f"`device` is the transmitter's label; select the processor with `backend`, or pass "
            f"['{device!s}'] to use that label"
        )
    options = encode_options(
        rate=rate,
        layout=layout,
        sigmf_channel=sigmf_channel,
        swap_iq=swap_iq,
        frequency_offset=frequency_offset,
        freq=freq,
        wifi_channel=_format_wifi_channels(wifi_channel),
        slice=slice,
        wifi=wifi,
    )
    array, metadata = _convert_samples(samples), encode_columns(columns)
    return Packets(
        _core.detect(
            array, format_labels(device), format_labels(channel), metadata, options, backend
        )
    )
