"""The per-packet arrays that need no training: aligned windows and fitted impairments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import encode_options
from ._core import Error
from ._model import Model, get_loaded_model


def select_windows(
    view: _core.PacketView, model: Model | None, find_preamble: bool, settings: Mapping[str, object]
) -> str:
    """Returns the JSON description of each packet family's window."""
    if model is None:
        return _core.select_windows(view, encode_options(**settings), find_preamble)
    if find_preamble or settings:
        name = next(iter(settings), "find_preamble")
        raise Error(f"`{name}` has no effect with `model`, which stores its own window")
    return _core.get_model_windows(get_loaded_model(model))


def expand_rows(
    values: NDArray[np.float32], indices: NDArray[np.int64], packet_count: int
) -> NDArray[np.float32]:
    """Returns one row per packet: `values` at `indices`, and NaN for the skipped packets."""
    if len(indices) == packet_count:
        return values
    rows = np.full((packet_count, values.shape[1]), np.nan, np.float32)
    rows[indices] = values
    return rows


def compute_impairments(
    view: _core.PacketView, chain: int, backend: str
) -> dict[str, NDArray[Any]]:
    rows = expand_rows(*_core.compute_impairments(view, chain, backend), len(view))
    arrays: dict[str, NDArray[Any]] = {}
    for index, name in enumerate(_core.IMPAIRMENT_NAMES):
        if name.endswith("_re"):
            arrays[name[:-3]] = rows[:, index : index + 2].copy().view(np.complex64)[:, 0]
        elif not name.endswith("_im"):
            arrays[name] = rows[:, index].copy()
    arrays["coefficients"] = rows[:, len(_core.IMPAIRMENT_NAMES) :].copy().view(np.complex64)
    return arrays
