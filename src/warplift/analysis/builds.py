"""Finds the two builds to compare, and runs ptxas where machine code is wanted but missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from warplift.analysis.ptxas import assemble
from warplift.api import Kernel, load
from warplift.api.unit import Unit
from warplift.binary.container import Container
from warplift.errors import InputError
from warplift.ir.core import Module
from warplift.ir.probes import ProbedModule


@dataclass(eq=False)
class Build:
    """One kernel, at one level and for one architecture."""

    file: str
    kernel: Kernel
    assembled: bool = False  # by ptxas, from the file's PTX

    @property
    def unit(self) -> Unit:
        return self.kernel._unit

    @property
    def level(self) -> str:
        return self.unit.level

    @property
    def typed(self) -> Module:
        return self.kernel._lifted

    @cached_property
    def probed(self) -> ProbedModule:
        module = self.unit.lift(self.kernel.name, counted=True)
        assert isinstance(module, ProbedModule)
        return module

    def __str__(self) -> str:
        what = "PTX" if self.level == "ptx" else "machine code"
        source = "that ptxas made from" if self.assembled else "in"
        return f"{what} for {self.kernel.arch} {source} {self.file}"


class _Wanted(NamedTuple):
    file: str
    name: str
    arch: str | None
    level: str | None
    unit: str | None

    def kernel(self) -> Kernel:
        return load(self.file, self.arch, self.level, unit=self.unit)[self.name]

    def is_there(self) -> bool:
        """Whatever is wrong with the file or the names is reported by the search that follows."""
        try:
            return self.name in load(self.file, self.arch, self.level, unit=self.unit)
        except InputError:
            return False


def find_builds(
    files: Sequence[str],
    names: Sequence[str],
    archs: Sequence[str] = (),
    levels: Sequence[str] = (),
    units: Sequence[str] = (),
) -> tuple[Build, Build]:
    """Each list has an item for each build, or one for both. The last three may have none."""
    if len(archs) == 2 and not levels:  # architectures may well share their PTX
        levels = ["sass"]
    given = files, names, archs, levels, units
    if max(map(len, given)) > 2:
        raise InputError("two builds are compared, so no option can be given more than twice")
    first, second = (
        _Wanted(files[end], names[end], *(items[end] if items else None for items in given[2:]))
        for end in (0, -1)
    )
    if max(map(len, given)) == 2:
        return _find(first), _find(second)
    if levels:
        raise InputError("one file at one level is one build: name a second file or --arch")
    return _ptx_and_sass(first)


def _ptx_and_sass(wanted: _Wanted) -> tuple[Build, Build]:
    sass = _find(wanted._replace(level="sass"))
    # Libraries keep PTX only for their newest architecture, which then has to stand for the rest.
    for arch in (sass.kernel.arch, None):
        ptx = wanted._replace(name=sass.kernel.name, arch=arch, level="ptx")
        if ptx.is_there():
            return _find(ptx), sass
    raise InputError(
        f"{wanted.file} holds no PTX of {sass.kernel.demangled} to compare its machine code with:"
        " name a second file, such as the .ptx that it was made from"
    )


def _find(wanted: _Wanted) -> Build:
    container = Container(Path(wanted.file))
    if not container.architectures("ptx") and not container.architectures("sass"):
        raise InputError(f"{wanted.file} holds no PTX or machine code: `warplift lift` makes PTX")
    if wanted.level == "sass" and not wanted.is_there():
        ptx = wanted._replace(level="ptx")
        if ptx.is_there() or not container.architectures("sass"):
            return Build(wanted.file, assemble(ptx.kernel(), wanted.arch), assembled=True)
    return Build(wanted.file, wanted.kernel())
