"""Which units and kernels of a file count. `load` and the commands all choose this way."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from warplift.api.unit import Unit, open_unit
from warplift.binary.container import Container
from warplift.binary.names import spellings
from warplift.errors import InputError


class Selected(NamedTuple):
    unit: Unit
    kernels: list[str]


class Selection:
    """With no `arch`, each kernel comes from the newest architecture that holds it."""

    def __init__(
        self,
        container: Container,
        arch: str | None = None,
        level: str | None = None,
        without: Collection[str] = (),
    ) -> None:
        self.container = container
        self._editions = container.editions(arch, level)
        self._without = without

    def editions(self, every_build: bool = False) -> Iterator[list[Selected]]:
        """Newest first, reading each only when it is reached."""
        newer: set[str] = set()
        for members in self._editions:
            units = [open_unit(member, self._without) for member in members]
            found = [Selected(u, [name for name in u.kernels if name not in newer]) for u in units]
            if not every_build:
                newer.update(*(kernels for _, kernels in found))
            yield found

    def matching(self, glob: str | None, every_build: bool = False) -> list[Selected]:
        """Each unit that holds a kernel with a spelling that matches."""
        found = [
            Selected(unit, names)
            for edition in self.editions(every_build)
            for unit, kernels in edition
            if (names := [name for name in kernels if _matches(name, glob)])
        ]
        if not found:
            which = f" that matches {glob!r}" if glob else "s"
            raise InputError(f"{self.container.path} has no kernel{which}")
        return found


def _matches(symbol: str, glob: str | None) -> bool:
    return glob is None or any(n == glob or fnmatchcase(n, glob) for n in spellings(symbol))
