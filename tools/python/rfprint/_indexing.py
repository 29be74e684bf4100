"""NumPy's indexing rules for one axis, in time proportional to the selection."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core import Error


def resolve_index(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for {length} packets")
    return index % length


def resolve_indices(key: Any, length: int) -> int | NDArray[np.int64]:
    """Returns the non-negative index, or the array of them, that `key` selects."""
    if isinstance(key, tuple):
        keys = [element for element in key if element is not Ellipsis] or [Ellipsis]
        if len(keys) > 1:
            raise IndexError(f"packets have 1 dimension, but {len(keys)} were indexed")
        key = keys[0]
    if type(key) is int:
        return resolve_index(key, length)
    if key is Ellipsis or isinstance(key, slice):
        return np.arange(*(slice(None) if key is Ellipsis else key).indices(length))
    array = np.asarray(key)
    if array.dtype.kind == "b" and array.shape != (length,):
        hint = '; compare packets["device"], since packets.labels is a list' * (array.ndim == 0)
        raise IndexError(f"the mask has shape {array.shape}; expected ({length},){hint}")
    if array.dtype.kind == "b":
        return np.flatnonzero(array)
    if array.ndim > 1 or (array.dtype.kind not in "iu" and array.size > 0):
        raise IndexError(
            f"the index has dtype {array.dtype} and shape {array.shape}; expected an integer, a "
            "slice, a column name, or a vector of integers or Booleans"
        )
    if array.ndim == 0:
        return resolve_index(int(array), length)
    for bound in (array.min(), array.max()) if array.size > 0 else ():
        resolve_index(int(bound), length)
    return array.astype(np.int64) % max(length, 1)


def check_mask(mask: ArrayLike, length: int) -> NDArray[np.bool_]:
    """Returns `mask` as an array. Raises Error unless it has `length` Booleans."""
    array = np.asarray(mask)
    if array.shape != (length,):
        raise Error(f"mask has {array.size} elements; expected {length}, one per packet")
    if array.dtype.kind != "b" and length > 0:
        raise Error(
            f"mask has dtype {array.dtype}; expected bool. For indices, use packets[indices]"
        )
    return array.astype(bool)
