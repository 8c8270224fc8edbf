"""Selects a file's units and kernels by architecture, level and name."""

from __future__ import annotations

from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

from warplift.api.sass_unit import SassUnit
from warplift.api.unit import Unit
from warplift.binary.container import Container
from warplift.binary.member import Member
from warplift.binary.names import answers_to, spellings
from warplift.errors import InputError


def open_unit(member: Member, without: Collection[str] = ()) -> Unit:
    """`without` names the passes to leave out. A front end is imported when first needed."""
    if member.kind == "listing":
        from warplift.api.listing_unit import ListingUnit

        return ListingUnit(member, without)
    if member.kind == "ptx":
        from warplift.api.ptx_unit import PtxUnit

        return PtxUnit(member, without)
    if member.kind == "lua":
        from warplift.api.lua_unit import LuaUnit

        return LuaUnit(member, without)
    if member.kind == "spirv":
        from warplift.api.spirv_unit import SpirvUnit

        return SpirvUnit(member, without)
    return SassUnit(member, without)


class Selected(NamedTuple):
    unit: Unit
    kernels: list[str]


class Selection:
    """The selected units, in editions: one for each architecture and level, newest first.

    With no `arch`, each kernel comes from the newest edition that holds it.
    """

    def __init__(
        self,
        container: Container,
        arch: str | None = None,
        level: str | None = None,
        without: Collection[str] = (),
        unit: str | int | None = None,
    ) -> None:
        self.container = container
        self._editions = [
            [open_unit(member, without) for member in members]
            for members in container.editions(arch, level, unit)
        ]

    def __len__(self) -> int:
        return len(self._editions)

    def edition(self, number: int, every_build: bool = False) -> list[Selected]:
        """The kernels of one edition that no newer one has, or all of them with `every_build`."""
        units = self._editions[number]
        if every_build:
            return [Selected(unit, list(unit.kernels)) for unit in units]
        newer = {name for others in self._editions[:number] for u in others for name in u.kernels}
        # A program built with -rdc also keeps its code as it was before linking.
        linked = {name for u in units for name, facts in u.kernels.items() if facts.linked}

        def counts(name: str, unit: Unit) -> bool:
            return name not in newer and (unit.kernels[name].linked or name not in linked)

        return [Selected(u, [name for name in u.kernels if counts(name, u)]) for u in units]

    def holding(self, symbol: str) -> list[Unit]:
        """The units that the editions take this kernel from, found without reading the others."""
        for units in self._editions:
            if found := [unit for unit in units if unit.has_kernel(symbol)]:
                return [unit for unit in found if unit.kernels[symbol].linked] or found
        return []

    def search(self, glob: str | None, every_build: bool = False) -> list[Selected]:
        """The kernels whose symbol or demangled name matches `glob`, by unit."""
        return [
            Selected(unit, names)
            for number in range(len(self))
            for unit, kernels in self.edition(number, every_build)
            if (names := [name for name in kernels if _matches(name, glob)])
        ]

    def matching(self, glob: str | None, every_build: bool = False) -> list[Selected]:
        """As `search`, where to find none is an error."""
        if not (found := self.search(glob, every_build)):
            which = f" that matches {glob!r}" if glob else "s"
            hint = "; --hidden searches its data too" * bool(self.container.hidden_members())
            raise InputError(f"{self.container.path} has no kernel{which}{hint}")
        return found


def _matches(symbol: str, glob: str | None) -> bool:
    if glob is None or glob == symbol:
        return True
    return answers_to(symbol, glob) or any(fnmatchcase(name, glob) for name in spellings(symbol))
