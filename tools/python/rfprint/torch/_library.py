"""The C interface of librfprint_operators.so (tools/python/operators/c_interface.cpp)."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from pathlib import Path

from .. import Error

_library = ctypes.CDLL(str(Path(__file__).parents[1] / "librfprint_operators.so"))

_plan_call = _library.rfprint_plan_call
_plan_call.restype = ctypes.c_char_p
_plan_call.argtypes = [
    *(ctypes.c_char_p, ctypes.c_bool, ctypes.c_int, ctypes.c_void_p),
    *(ctypes.POINTER(ctypes.c_double), ctypes.c_size_t),
    *(ctypes.POINTER(ctypes.c_int64), ctypes.c_size_t),
    *(ctypes.POINTER(ctypes.c_void_p), ctypes.POINTER(ctypes.c_size_t)),
]
_run_call = _library.rfprint_run_call
_run_call.restype = ctypes.c_char_p
_run_call.argtypes = [ctypes.c_void_p, ctypes.c_char_p]
_library.rfprint_destroy_call.restype = None
_library.rfprint_destroy_call.argtypes = [ctypes.c_void_p]

Stream = tuple[int, int]
"""A GPU's index and the address of one of its streams."""

CPU_STREAM: Stream = (-1, 0)


class PlannedCall:
    """One pass of an operator, for fixed sizes on one stream."""

    # A class attribute, because module globals may be cleared before the last instance.
    _destroy_call = _library.rfprint_destroy_call

    def __init__(
        self,
        name: str,
        is_backward: bool,
        stream: Stream,
        parameters: Sequence[float],
        byte_counts: Sequence[int],
    ) -> None:
        self._name = name
        self._handle = ctypes.c_void_p()
        workspace_size = ctypes.c_size_t()
        message = _plan_call(
            name.encode(),
            is_backward,
            *stream,
            (ctypes.c_double * len(parameters))(*parameters),
            len(parameters),
            (ctypes.c_int64 * len(byte_counts))(*byte_counts),
            len(byte_counts),
            ctypes.byref(self._handle),
            ctypes.byref(workspace_size),
        )
        if message is not None:
            raise self._make_error(message)
        self.gpu_workspace_size = 0 if stream == CPU_STREAM else workspace_size.value
        self._pack_addresses = struct.Struct(f"{len(byte_counts) + 1}P").pack

    def __del__(self) -> None:
        self._destroy_call(self._handle)

    def run(self, tensor_addresses: Sequence[int], workspace_address: int) -> None:
        """Runs the call on the CPU, or enqueues it on its stream. It releases the GIL."""
        message = _run_call(
            self._handle, self._pack_addresses(*tensor_addresses, workspace_address)
        )
        if message is not None:
            raise self._make_error(message)

    def _make_error(self, message: bytes) -> Error:
        """Replaces the name of the C++ function at the start of `message` by the operator's."""
        text = message.decode(errors="replace")
        function_name, _, reason = text.partition(": ")
        return Error(f"{self._name}: {text if ' ' in function_name else reason or text}")
