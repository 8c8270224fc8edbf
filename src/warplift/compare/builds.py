"""Finds the two builds to compare, and runs ptxas where machine code is wanted but missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from warplift.api import module as api
from warplift.api.kernel import Kernel
from warplift.api.selection import open_unit
from warplift.api.unit import Unit
from warplift.architectures import arch_version
from warplift.binary.container import Container
from warplift.binary.files import read_groups
from warplift.binary.member import Member
from warplift.compare.ptxas import assemble
from warplift.errors import InputError
from warplift.instrument.probes import ProbedModule
from warplift.ir.core import Module
from warplift.targets.preparation import static_shared_bytes


@dataclass(eq=False)
class Build:
    """One kernel, at one level and for one architecture."""

    file: str
    kernel: Kernel
    source: Kernel | None = None  # the file's PTX, if ptxas had to make this from it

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

    @property
    def registers(self) -> int:
        """What the cubin records, or else what the code shows."""
        if self.kernel.registers:
            return self.kernel.registers
        named = {each for row in self.probed.instructions for each in (*row.reads, *row.writes)}
        return len(named) if self.level == "ptx" else max(named, default=-1) + 1

    @property
    def shared_bytes(self) -> int:
        declared = self.unit.kernels[self.kernel.name].shared_bytes
        return static_shared_bytes(self.probed) if declared is None else declared

    def __str__(self) -> str:
        what = "PTX" if self.level == "ptx" else "machine code"
        where = "that ptxas made from" if self.source else "in"
        part = "" if self.unit.name == Path(self.file).name else f" ({self.unit.name})"
        return f"{what} for {self.kernel.arch} {where} {self.file}{part}"


class Wanted(NamedTuple):
    """A build, as a command names it."""

    file: str
    name: str
    arch: str | None
    level: str | None
    unit: str | None
    hidden: bool

    def _module(self) -> api.Module:
        return api.load(self.file, self.arch, self.level, unit=self.unit, hidden=self.hidden)

    def kernel(self) -> Kernel:
        return self._module()[self.name]

    def has_twins(self) -> bool:
        return len(self._module().twins(self.name)) > 1

    def is_there(self) -> bool:
        """Whether the file has this kernel. An error is left for the later search to report."""
        try:
            return self.name in self._module()
        except InputError:
            return False

    def build(self) -> Build:
        container = Container(Path(self.file), self.hidden)
        if not container.architectures("ptx") and not container.architectures("sass"):
            raise InputError(f"{self.file} holds no PTX or machine code: `warplift lift` makes PTX")
        if self.level == "sass" and not self.is_there():
            ptx = self._replace(level="ptx")
            if ptx.is_there() or not container.architectures("sass"):
                source = ptx.kernel()
                return Build(self.file, assemble(source, self.arch), source)
        return Build(self.file, self.kernel())


def find_builds(
    files: Sequence[str],
    names: Sequence[str],
    archs: Sequence[str] = (),
    levels: Sequence[str] = (),
    units: Sequence[str] = (),
    hidden: bool = False,
) -> tuple[Build, Build]:
    """Loads the two builds. Each list has an item for each build, or one for both, or none."""
    if len(archs) == 2 and not levels:  # architectures may well share their PTX
        levels = ["sass"]
    given = files, names, archs, levels, units
    if max(map(len, given)) > 2:
        raise InputError("two builds are compared, so no option can be given more than twice")

    def wanted(end: int) -> Wanted:
        arch, level, unit = (items[end] if items else None for items in (archs, levels, units))
        return Wanted(files[end], names[end], arch, level, unit, hidden)

    if max(map(len, given)) == 2:
        return wanted(0).build(), wanted(-1).build()
    if levels:
        raise InputError("one file at one level is one build: name a second file or --arch")
    sass = wanted(0)._replace(level="sass").build()
    return Build(sass.file, sass.source or _ptx_of(sass.kernel, wanted(0))), sass


def _ptx_of(sass: Kernel, wanted: Wanted) -> Kernel:
    """The PTX that `sass` came from. Another translation unit may use the same name."""
    for member in _ptx_beside(sass, read_groups(Path(wanted.file), wanted.hidden)):
        if sass.name in (unit := open_unit(member)).kernels:
            return Kernel(unit, sass.name)
    # Linking -rdc code parts the machine code from its PTX.
    anywhere = wanted._replace(name=sass.name, arch=sass.arch, level="sass", unit=None)
    if not anywhere.has_twins():
        for arch in (sass.arch, None):
            if (ptx := anywhere._replace(arch=arch, level="ptx")).is_there():
                return ptx.kernel()
    raise InputError(
        f"{wanted.file} holds no PTX of {sass.demangled} to compare its machine code with:"
        " name a second file, such as the .ptx that it was made from"
    )


def _ptx_beside(sass: Kernel, groups: list[list[Member]]) -> list[Member]:
    """The PTX in the translation unit of `sass`, nearest architecture first.

    Libraries keep PTX only for their newest architecture, so a newer one is accepted too.
    """

    def distance(member: Member) -> tuple[bool, int, bool]:
        steps = arch_version(member.arch) - arch_version(sass.arch)
        return steps > 0, abs(steps), member.arch != sass.arch

    own = next(group for group in groups if any(member.name == sass.unit for member in group))
    return sorted((member for member in own if member.kind == "ptx"), key=distance)
