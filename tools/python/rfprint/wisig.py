"""Reads WiSig pickle files without executing any code that they reference."""

from __future__ import annotations

import os
import pickle
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arguments import FilePath
from ._core import Error
from ._inputs import detect
from ._packets import Packets, concatenate

SAMPLE_RATE_HZ = 25e6


class _RecordedCall:
    """Replaces a callable referenced by the pickle, and records its arguments and state."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_RecordedCall]:
        if not re.fullmatch(
            r"numpy(\._?core\.(multiarray|numeric))?\.(_reconstruct|_frombuffer|ndarray|dtype|scalar)"
            r"|_codecs\.encode|(__builtin__|builtins)\.bytes",
            f"{module}.{name}",
        ):
            raise Error(f"the pickle references {module}.{name}; only NumPy arrays are loaded")
        # Return a new subclass each time, because a pickle can set attributes on the result.
        return type(name, (_RecordedCall,), {})


def _decode_bytes(data: Any) -> Any:
    if isinstance(data, _RecordedCall):  # Older protocols store bytes as text.
        data = data.arguments[0] if data.arguments else b""
    return data.encode("latin1") if isinstance(data, str) else data


def _decode_array(data: Any, dtype: _RecordedCall, shape: Any, order: Any = "C") -> NDArray[Any]:
    code = f"{dtype.state[1]}{dtype.arguments[0]}"
    if not re.fullmatch(r"[<>|=][biufcSU]\d+", code):
        raise Error(f"unsupported array dtype {code:.20}; expected a numeric or string dtype")
    return np.frombuffer(_decode_bytes(data), code).reshape(shape, order=order)


def _decode_value(value: Any) -> Any:
    kind = type(value).__name__ if isinstance(value, _RecordedCall) else None
    if kind == "_reconstruct":
        _, shape, dtype, is_fortran_order, data = value.state
        return _decode_array(data, dtype, shape, "F" if is_fortran_order else "C")
    if kind == "_frombuffer":
        return _decode_array(*value.arguments[:4])
    if kind == "scalar":
        return _decode_array(value.arguments[1], value.arguments[0], ()).item()
    return value


def _iterate_signal_sets(
    content: dict[str, Any], equalized: bool
) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Yields (transmitter, receiver, day, signals) for each combination in the file."""

    def get_names(key: str) -> list[Any]:
        return [_decode_value(name) for name in _decode_value(content[key])]

    if "node_list" in content:
        if equalized:
            raise Error("equalized has no effect on a full-set file, which holds one version")
        for tx, signals in zip(get_names("node_list"), content["data"], strict=True):
            yield tx, None, None, signals
        return
    if int(equalized) not in get_names("equalized_list"):
        raise Error(f"the file has no signals with equalized={equalized}")
    version = get_names("equalized_list").index(int(equalized))
    for tx, receivers in zip(get_names("tx_list"), content["data"], strict=True):
        for rx, days in zip(get_names("rx_list"), receivers, strict=True):
            for day, versions in zip(get_names("capture_date_list"), days, strict=True):
                yield tx, rx, day, versions[version]


def _check_selection(parameter: str, selection: list[str] | None, names: set[Any]) -> None:
    """Raises Error unless `selection` is None, or a non-empty list of elements of `names`."""
    if selection is None:
        return
    if names == {None}:
        raise Error(f"{parameter} has no effect on a full-set file, which has one receiver and day")
    if isinstance(selection, str) or not selection or not names.issuperset(selection):
        raise Error(f"invalid {parameter} {selection!r}; expected a list from {sorted(names)}")


def load(
    path: FilePath,
    *,
    equalized: bool = False,
    receivers: list[str] | None = None,
    days: list[str] | None = None,
) -> Packets:
    """Loads a compact or full-set WiSig file as bursts, with a channel label per receiver and day.

    The packets of a compact file have the columns `receiver` and `day`.

    `equalized` selects the equalised signals. `receivers` and `days` restrict the file to those
    names; None selects all.
    """
    signals_by_channel: dict[tuple[Any, Any], list[tuple[str, NDArray[Any]]]] = {}
    receiver_names, day_names = set(), set()
    with open(path, "rb") as file:
        try:
            for tx, rx, day, stored in _iterate_signal_sets(
                _RestrictedUnpickler(file, encoding="latin1").load(), equalized
            ):
                receiver_names.add(rx)
                day_names.add(day)
                signals = _decode_value(stored)
                if len(signals) and rx in (receivers or [rx]) and day in (days or [day]):
                    signals_by_channel.setdefault((rx, day), []).append((str(tx), signals))
            _check_selection("receivers", receivers, receiver_names)
            _check_selection("days", days, day_names)
        except Error as error:
            raise Error(f"{path}: {error}") from None
        except Exception as error:  # A corrupt pickle can raise any exception type.
            raise Error(
                f"{path}: the file is truncated or is not a WiSig file: {error!r}"
            ) from error
    if not signals_by_channel:
        raise Error(f"{path}: no signals match receivers={receivers} and days={days}")
    # Use one array per channel label, because the receiver's DC offset is estimated per array.
    return concatenate(
        detect(
            np.concatenate([signals for _, signals in signal_sets]),
            SAMPLE_RATE_HZ,
            device=np.repeat(
                [tx for tx, _ in signal_sets], [len(signals) for _, signals in signal_sets]
            ),
            channel=os.path.basename(path) if rx is None else f"{rx} {day}",
            columns=None if rx is None else {"receiver": rx, "day": day},
            layout="NL2",
        )
        for (rx, day), signal_sets in signals_by_channel.items()
    )
