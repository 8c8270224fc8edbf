"""Which cubins and kernels of a file a command works on."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from warplift.binary.container import Container, read_cubin
from warplift.binary.cubin import KernelInfo
from warplift.binary.names import spellings
from warplift.errors import InputError


class Selected(NamedTuple):
    path: Path
    arch: str
    kernels: list[KernelInfo]


def select(
    container: Container, arch: str | None, glob: str | None, newest_only: bool
) -> Iterator[Selected]:
    """Each cubin that holds a wanted kernel, from the newest architecture down."""
    newer: set[str] = set()
    for edition in container.editions(arch):
        found: set[str] = set()
        for member in edition:
            for path in container.cubin_paths(member):
                kernels = [k for k in read_cubin(path).kernels.values() if _matches(k.name, glob)]
                kernels = [k for k in kernels if not (newest_only and k.name in newer)]
                found.update(kernel.name for kernel in kernels)
                if kernels:
                    yield Selected(path, member, kernels)
        newer |= found
    if not newer:
        raise InputError(
            f"{container.path} has no kernel{f' that matches {glob!r}' if glob else 's'}"
        )


def _matches(symbol: str, glob: str | None) -> bool:
    return glob is None or any(n == glob or fnmatchcase(n, glob) for n in spellings(symbol))
