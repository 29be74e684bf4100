"""A progress line that is redrawn in place, in a terminal or a notebook."""

import sys
import time
from typing import TextIO


def is_notebook() -> bool:
    """Returns whether the process is a Jupyter kernel, without importing IPython."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def is_interactive() -> bool:
    return is_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class ProgressLine:
    """Writes to standard error or, since a notebook shows that as a warning, to standard output."""

    def __init__(self) -> None:
        self._stream: TextIO = sys.stdout if is_notebook() else sys.stderr
        self._start_time = time.monotonic()
        self._line_length = 0

    def draw(self, fraction: float, text: str) -> None:
        bar = ("#" * round(10 * fraction)).ljust(10, "-")
        line = f"[{bar}] {text}, {time.monotonic() - self._start_time:.0f} s"
        print(f"\r{line.ljust(self._line_length)}", end="", file=self._stream, flush=True)
        self._line_length = len(line)

    def finish(self) -> None:
        """Ends the line, if one has been drawn."""
        if self._line_length > 0:
            print(file=self._stream, flush=True)
        self._line_length = 0
