"""A data set for PyTorch's DataLoader. It implements the protocol without importing PyTorch."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._columns import REAL
from ._indexing import resolve_indices

if TYPE_CHECKING:
    from ._packets import Packets


class WindowDataset:
    """A sequence of (window, *targets). `Packets.dataset` creates it.

    An integer selects one example. A slice, a mask or an array of indices selects a batch, as a
    tuple of arrays. `classes` lists the classes of each target that is a class index.
    """

    def __init__(
        self,
        packets: Packets,
        window_shapes: str,
        targets: Sequence[str],
        classes: Mapping[str, Sequence[Any]],
    ) -> None:
        self.packets = packets
        self.classes: dict[str, list[Any]] = {}
        self._window_shapes = window_shapes
        self._target_names = list(targets)
        self._target_arrays: list[NDArray[Any]] = []
        self._process_id = os.getpid()
        for name in targets:
            if name not in classes and packets._get_column(name).type == REAL:
                self._target_arrays.append(packets[name].astype(np.float32))
            else:
                codes, self.classes[name] = packets.encode(name, classes.get(name))
                self._target_arrays.append(codes)

    def __len__(self) -> int:
        return len(self.packets)

    def __getitem__(self, key: Any) -> tuple[Any, ...]:
        indices = resolve_indices(key, len(self))
        if isinstance(indices, int):
            return self.__getitems__([indices])[0]
        if os.getpid() != self._process_id:
            # In a DataLoader's worker, more threads would compete with the other workers.
            _core.set_threads(1)
        view = self.packets._view.select_packets(indices)
        windows = _core.compute_windows(view, self._window_shapes)
        return windows, *(targets[indices] for targets in self._target_arrays)

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Any, ...]]:
        """Returns the examples of a batch. DataLoader calls it instead of `__getitem__`."""
        return list(zip(*self[np.asarray(indices)], strict=True))

    def __repr__(self) -> str:
        return f"WindowDataset({len(self):,} examples, targets={self._target_names})"
