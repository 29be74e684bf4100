"""Passes packets to a new process through a file descriptor, instead of through a pipe."""

import os
import sys
import weakref
from typing import Any

from . import _core


def is_spawning_process() -> bool:
    """Returns whether the caller is pickling the arguments of a process that is being started."""
    context = sys.modules.get("multiprocessing.context")
    return context is not None and context.get_spawning_popen() is not None


class SharedPacketSet:
    """An unnamed temporary packet set, which is deleted when the last process releases it."""

    def __init__(self, view: _core.PacketView) -> None:
        self._descriptor = _core.write_temporary_packet_set(view)
        weakref.finalize(self, os.close, self._descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        """The new process receives a PacketView that maps the file."""
        from multiprocessing.reduction import DupFd

        return _map_shared_descriptor, (DupFd(self._descriptor),)


def _map_shared_descriptor(handle: Any) -> _core.PacketView:
    descriptor = handle.detach()
    try:
        return _core.map_temporary_packet_set(descriptor)
    finally:
        os.close(descriptor)
