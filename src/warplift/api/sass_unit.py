"""A unit of machine code."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from warplift.api.unit import Facts, Placement, Unit
from warplift.binary.cubin import Cubin
from warplift.errors import UnsupportedError

if TYPE_CHECKING:
    from warplift.ir.core import Module
    from warplift.sass.data import Data
    from warplift.sass.listing import Listing

# The front end is imported when first used, so that listing a file does without it.


class SassUnit(Unit):
    def _read_cubin(self) -> Cubin:
        return Cubin(self.name, self.member.content())

    @cached_property
    def cubin(self) -> Cubin:
        return self._read_cubin()

    @cached_property
    def data(self) -> Data:
        from warplift.sass.data import Data

        return Data(self.cubin)

    @cached_property
    def listing(self) -> Listing:
        from warplift.sass.listing import Listing

        return Listing(self.cubin)

    def read_kernels(self) -> Mapping[str, Facts]:
        return {
            name: Facts(k.instructions, k.parameters, k.registers, k.shared_bytes, k.frame_bytes)
            for name, k in self._read_cubin().kernels.items()
        }

    def translate(self, name: str, counted: bool) -> Module:
        from warplift.sass.lifter import lift_kernel
        from warplift.sass.probes import lift_for_counting

        lift = lift_for_counting if counted else lift_kernel
        return lift(self.data, self.listing, self.cubin.kernels[name])

    def variable_names(self) -> list[str]:
        return [symbol.name for symbol in self.data.variables()]

    def place(self, variable: str) -> Placement:
        from warplift.sass.syntax import Refusal

        symbol = self.data.symbols[variable]
        try:
            return Placement(*self.data.place(symbol), symbol.size)
        except Refusal as reason:
            raise UnsupportedError(f"{variable}: {reason}") from None
