"""Shortens the start of a command that launches kernels."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


@contextmanager
def starting_quickly() -> Iterator[None]:
    """Loads modules with no search for garbage, and without NumPy's threads, which go unused."""
    is_ours = _BLAS_THREADS not in os.environ
    os.environ.setdefault(_BLAS_THREADS, "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        if is_ours:  # the program's own commands are not to see it
            del os.environ[_BLAS_THREADS]
