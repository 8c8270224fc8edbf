"""Shows on a terminal what is being compiled, without disturbing what the program has written."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from warplift.binary.names import demangle
from warplift.errors import printable

_PATIENCE = 0.2  # seconds; what comes from the cache is not worth a flicker
# The cursor stays where it was, and a long name is cut at the margin.
_SHOWN = "\x1b7\x1b[?7l\x1b[2m warplift: compiling {}\x1b[0m\x1b[?7h\x1b8"
_ERASED = "\x1b[K"


@contextmanager
def compiling(kernel: str) -> Iterator[None]:
    if not os.isatty(2) or os.environ.get("TERM") == "dumb":
        yield
        return
    shown = threading.Event()

    def show() -> None:
        _write(_SHOWN.format(printable(demangle(kernel))))
        shown.set()

    (timer := threading.Timer(_PATIENCE, show)).start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if shown.is_set():
            _write(_ERASED)


def _write(text: str) -> None:
    with suppress(OSError):
        os.write(2, text.encode(errors="replace"))
