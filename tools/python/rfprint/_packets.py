"""The array-like collection of packets."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arguments import check_argument_type
from ._columns import EncodedColumn, encode_columns, encode_text, format_labels
from ._core import Error
from ._dataset import WindowDataset
from ._indexing import check_mask, resolve_index, resolve_indices
from ._measurements import compute_impairments, select_windows
from ._sharing import SharedPacketSet, is_spawning_process
from ._table_format import format_cell, format_count, format_html_table, format_text_table

if TYPE_CHECKING:
    from ._model import Model

# Built-in columns that the representation omits, to keep its lines short.
_UNPRINTED_COLUMNS = frozenset(
    ("source", "sample", "time", "mac", "fcs_ok", "length", "bandwidth_mhz", "stream_count")
)


class Packet(dict[str, Any]):
    """One packet's `samples` and its value in each column, as keys and as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the packet has no field {name!r}; it has {', '.join(self)}")
        return self[name]

    def __repr__(self) -> str:
        def format_field(value: object) -> str:
            return (
                f"<{value.dtype} {value.shape}>" if isinstance(value, np.ndarray) else repr(value)
            )

        return (
            f"Packet({', '.join(f'{format_cell(k)}={format_field(v)}' for k, v in self.items())})"
        )


class _CachedList(list[str]):
    """A list that records whether its holder has modified it, which invalidates it as a cache."""

    is_modified = False


def _track_modification(method: Callable[..., Any]) -> Callable[..., Any]:
    def call_method(self: _CachedList, *arguments: Any, **keywords: Any) -> Any:
        self.is_modified = True
        return method(self, *arguments, **keywords)

    return call_method


for _name in (
    *("append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"),
    *("__setitem__", "__delitem__", "__iadd__", "__imul__"),
):
    setattr(_CachedList, _name, _track_modification(getattr(list, _name)))


class Packets:
    """An immutable sequence of Wi-Fi frames or bursts, with labels and metadata columns.

    An integer selects a `Packet`. A slice, a mask or an array of indices selects `Packets`, which
    share their samples with the original. A string selects a column, as a read-only array.
    """

    def __init__(self, view: _core.PacketView | None = None) -> None:
        if view is not None and not isinstance(view, _core.PacketView):
            raise TypeError("Packets has no public arguments; use rfprint.detect or rfprint.load")
        self._view = _core.PacketView() if view is None else view
        self._arrays: dict[str, NDArray[Any]] = {}
        self._lists: dict[str, _CachedList] = {}
        self._shared_set: SharedPacketSet | None = None

    def __len__(self) -> int:
        return len(self._view)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> Packet: ...
    @overload
    def __getitem__(self, key: slice | EllipsisType | ArrayLike) -> Packets: ...

    def __getitem__(self, key: Any) -> NDArray[Any] | Packet | Packets:
        if isinstance(key, str):
            return self._get_array(key)
        indices = resolve_indices(key, len(self))
        if isinstance(indices, int):
            return Packet(self._view.get_packet(indices))
        return Packets(self._view.select_packets(indices))

    def __iter__(self) -> Iterator[Packet]:
        return (Packet(self._view.get_packet(index)) for index in range(len(self)))

    def __add__(self, other: Packets) -> Packets:
        return concatenate([self, other]) if isinstance(other, Packets) else NotImplemented

    def __radd__(self, other: int) -> Packets:
        """Accepts the initial 0 of `sum`."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        if not is_spawning_process():
            return _deserialize_packets, (_core.serialize_packets(self._view),)
        self._shared_set = self._shared_set or SharedPacketSet(self._view)
        return Packets, (self._shared_set,)

    def __copy__(self) -> Packets:
        return self

    def __deepcopy__(self, memo: object) -> Packets:
        return self

    def __repr__(self) -> str:
        return format_text_table(*self._make_preview())

    def _repr_html_(self) -> str:
        return format_html_table(*self._make_preview())

    @property
    def columns(self) -> list[str]:
        """The names of the labels, the metadata, and the built-in columns that have values."""
        return self._view.get_column_names()

    @property
    def labels(self) -> list[str]:
        """Each packet's device label, or "". `packets["device"]` gives them as an array."""
        return self._get_list("device")

    @property
    def channels(self) -> list[str]:
        """Each packet's channel label. `packets["channel"]` gives them as an array."""
        return self._get_list("channel")

    def where(self, mask: ArrayLike | None = None, /, **values: Any) -> Packets:
        """Selects the packets whose element of `mask` is true, and whose columns have `values`.

        Each of `values` is one value or a collection, as in `where(day=[1, 2], receiver=0)`.
        """
        is_selected = np.ones(len(self), bool) if mask is None else check_mask(mask, len(self))
        for name, value in values.items():
            column = self[name]
            is_collection = isinstance(value, Iterable) and not isinstance(value, str | np.ndarray)
            accepted = np.ravel(list(value) if is_collection else value)
            if column.dtype.kind == "U":
                accepted = np.array(format_labels(accepted), str)
            elif accepted.size > 0 and accepted.dtype.kind not in "biuf":
                raise Error(f"`{name}` is {value!r}; expected numbers, as the column has")
            is_selected = is_selected & np.isin(column, accepted)
        return self[is_selected]

    def assign(self, **columns: ArrayLike) -> Packets:
        """Returns these packets with columns added or replaced, including `device` and `channel`.

        Each argument has one value per packet, or one for all.
        """
        encoded = encode_columns(columns)
        for name in {"device", "channel"} & columns.keys():
            encoded[name] = encode_text(format_labels(columns[name]) or [""])
        return Packets(self._view.assign_columns(encoded))

    def encode(
        self, column: str = "device", classes: Sequence[Any] | None = None
    ) -> tuple[NDArray[np.int64], list[Any]]:
        """Returns each packet's class index, or -1 if it has none, and the list of classes.

        The classes are `classes`, or else the sorted distinct values of `column`.
        """
        codes, values = self._get_column(column).factorize()
        if classes is None:
            return codes, values
        indices = {value: index for index, value in enumerate(classes)}
        return np.array([*(indices.get(value, -1) for value in values), -1])[codes], list(classes)

    def group_by(self, column: str) -> dict[Any, Packets]:
        """Returns the packets that have each value of `column`, in order of value."""
        codes, values = self.encode(column)
        order = np.argsort(codes, kind="stable")
        starts = np.searchsorted(codes[order], np.arange(len(values) + 1))
        return {value: self[order[starts[i] : starts[i + 1]]] for i, value in enumerate(values)}

    def samples(self, index: SupportsIndex) -> NDArray[np.complex64]:
        """Returns a copy of one packet's stored samples, at the rate of its input."""
        fields = self._view.get_packet(resolve_index(operator.index(index), len(self)))
        samples: NDArray[np.complex64] = fields["samples"]
        return samples

    def records(self) -> list[dict[str, Any]]:
        """Returns the fields that `rfprint detect` prints for each packet."""
        records: list[dict[str, Any]] = json.loads(self._view.serialize_records())
        return records

    def windows(
        self, model: Model | None = None, *, find_preamble: bool = False, **settings: object
    ) -> NDArray[np.complex64]:
        """Returns an (N, L) array of each packet's samples, aligned and at unit power.

        The windows are the input of `model`, or else those that `settings` specify:
        `transient_samples`, `preamble_samples`, `sample_rate_hz`, `cfo`, `dc` and `burst_samples`.
        `find_preamble` aligns bursts to the OFDM preamble that they begin with.
        """
        shapes = select_windows(self._view, model, find_preamble, settings)
        return _core.compute_windows(self._view, shapes)

    def impairments(self, *, chain: int = 0, backend: str = "cpu") -> dict[str, NDArray[Any]]:
        """Fits each packet's transmitter impairments, and returns arrays with one row per packet.

        `chain` is the index of the transmit chain to describe. A value that a packet does not
        reveal is NaN. docs/python.md defines the keys.
        """
        return compute_impairments(self._view, chain, backend)

    def dataset(
        self,
        *targets: str,
        classes: Mapping[str, Sequence[Any]] | None = None,
        model: Model | None = None,
        find_preamble: bool = False,
        **settings: object,
    ) -> WindowDataset:
        """Returns a map-style data set of (window, *targets), which computes windows on demand.

        `targets` are column names, by default "device". A column of real numbers gives its value.
        Any other gives an index into its `classes`, which default to the devices of `model` or to
        the sorted values. The remaining arguments are those of `windows`.
        """
        shapes = select_windows(self._view, model, find_preamble, settings)
        classes = dict(classes or {})
        if model is not None:
            is_single = len(model.families) == 1
            classes.setdefault("device", model.get_devices() if is_single else model.devices)
        return WindowDataset(self, shapes, targets or ("device",), classes)

    def _get_column(self, name: str) -> EncodedColumn:
        return EncodedColumn(*self._view.get_column(name))

    def _get_array(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            array = self._get_column(name).decode()
            array.flags.writeable = False
            self._arrays[name] = array
        return self._arrays[name]

    def _get_list(self, name: str) -> list[str]:
        if name not in self._lists or self._lists[name].is_modified:
            self._lists[name] = _CachedList(self[name].tolist())
        return self._lists[name]

    def _make_preview(self) -> tuple[str, list[list[str]]]:
        """Returns a title, and a table of the first and last packets."""
        counts = [
            format_count(len(self._get_column(name).strings), name)
            for name in ("device", "channel")
        ]
        title = f"Packets: {', '.join([format_count(len(self), 'packet'), *counts])}"
        names = [name for name in self.columns if name not in _UNPRINTED_COLUMNS]

        def make_row(index: int) -> list[str]:
            packet = self[index]
            return [str(index), *(format_cell(packet[n]) for n in names), str(len(packet.samples))]

        header = ["", *map(format_cell, names), "samples"]
        if len(self) <= 10:
            return title, [header, *map(make_row, range(len(self)))] if self else []
        head, tail = map(make_row, range(5)), map(make_row, range(len(self) - 5, len(self)))
        return title, [header, *head, ["..."] * len(header), *tail]


def _deserialize_packets(packet_set: bytes) -> Packets:
    return Packets(_core.deserialize_packets(packet_set))


def get_view(packets: Packets, name: str = "packets") -> _core.PacketView:
    """Returns the extension module's object. Raises TypeError, naming the argument `name`."""
    check_argument_type(name, packets, Packets, "as rfprint.detect and rfprint.load return")
    return packets._view


def concatenate(parts: Iterable[Packets]) -> Packets:
    """Joins collections without copying their samples. A column that one lacks is missing there."""
    return Packets(_core.concatenate([get_view(part, "parts") for part in parts]))
