"""Conversion between array-like values and the extension module's encoded columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core import Error

# These mirror ColumnType and Column::kMissing in io/column_table.hpp.
BOOLEAN, INTEGER, REAL, TEXT = range(4)
MISSING_CELL = np.iinfo(np.int64).min


class EncodedColumn(NamedTuple):
    """Each cell is an integer, the bits of a float64, an index into `strings`, or MISSING_CELL."""

    type: int
    cells: NDArray[np.int64]
    strings: list[str]

    def decode(self) -> NDArray[Any]:
        """Returns the values. A missing one is "" in text, and otherwise NaN."""
        is_missing = self.cells == MISSING_CELL
        if self.type == TEXT:
            return np.array([*self.strings, ""])[np.where(is_missing, -1, self.cells)]
        if self.type == REAL or is_missing.any():
            numbers = self.cells.view(np.float64) if self.type == REAL else self.cells
            return np.where(is_missing, np.nan, numbers)
        return self.cells.astype(bool if self.type == BOOLEAN else np.int64)

    def factorize(self) -> tuple[NDArray[np.int64], list[Any]]:
        """Returns each row's index into the sorted distinct values or else -1, and those values."""
        is_present = self.cells != MISSING_CELL
        distinct_cells, inverse = np.unique(self.cells[is_present], return_inverse=True)
        values = self._replace(cells=distinct_cells).decode()
        order = np.argsort(values)
        codes = np.full(len(self.cells), -1)
        codes[is_present] = np.argsort(order)[inverse]
        return codes, values[order].tolist()


def format_labels(labels: ArrayLike | None) -> list[str]:
    """Converts labels to the strings that the file readers produce. None is no label."""

    def format_label(label: object) -> str:
        if label is None or isinstance(label, bytes):
            return (label or b"").decode()
        return str(int(label) if isinstance(label, float) and label.is_integer() else label)

    return [] if labels is None else [format_label(x) for x in np.asarray(labels).ravel().tolist()]


def encode_text(texts: list[str]) -> EncodedColumn:
    indices: dict[str, int] = {}
    cells = np.array([indices.setdefault(text, len(indices)) for text in texts], np.int64)
    return EncodedColumn(TEXT, cells, list(indices))


def encode_column(name: str, values: ArrayLike | None) -> EncodedColumn:
    """Encodes a scalar or a vector. None, NaN, NaT and "" are missing values."""
    array = np.asarray(values)
    if sum(length != 1 for length in array.shape) > 1:
        raise Error(f"the column '{name}' has shape {array.shape}; expected a scalar or a vector")
    array = array.ravel()
    if array.dtype.kind == "O":
        is_present = np.array([x is not None and x == x for x in array], bool)
        present_values = np.array(array[is_present].tolist())
        if present_values.dtype.kind == "O":
            present_values = present_values.astype(str)
        column = encode_column(name, present_values)
        cells = np.full(len(array), MISSING_CELL)
        cells[is_present] = column.cells
        return column._replace(cells=cells)
    if array.dtype.kind == "M":
        return encode_text(np.where(np.isnat(array), "", array.astype(str)).tolist())
    exceeds_int64 = array.dtype.kind == "u" and array.size > 0 and int(array.max()) >= 2**63
    if array.dtype.kind in "SUT" or exceeds_int64:
        return encode_text(format_labels(array))
    if array.dtype.kind == "f":
        # The addition turns -0.0, whose bits are MISSING_CELL, into 0.0.
        return EncodedColumn(REAL, (array.astype(np.float64) + 0.0).view(np.int64), [])
    if array.dtype.kind in "biu":
        column_type = BOOLEAN if array.dtype.kind == "b" else INTEGER
        return EncodedColumn(column_type, array.astype(np.int64), [])
    raise Error(f"the column '{name}' has dtype {array.dtype}; expected real numbers or strings")


def encode_columns(columns: Mapping[str, ArrayLike] | None) -> dict[str, EncodedColumn]:
    items = () if columns is None else columns.items()
    return {str(name): encode_column(name, values) for name, values in items}
