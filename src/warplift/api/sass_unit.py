"""A unit of machine code."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from warplift.api.unit import Facts, Unit
from warplift.binary.cubin import Cubin, KernelInfo
from warplift.binary.reader import read_cubin
from warplift.errors import UnsupportedError
from warplift.ir.core import Global, Module

if TYPE_CHECKING:
    from warplift.frontends.sass.data import Data
    from warplift.frontends.sass.listing import Listing

# The front end is imported when first used, so that listing a file does without it.

_FIRST_WITH_16_BYTES = 70  # to an instruction


def _load_lifter() -> None:
    import_module("warplift.frontends.sass.lifter")
    import_module("warplift.passes.pipeline")


class SassUnit(Unit):
    def read_cubin(self) -> Cubin:
        return read_cubin(self.name, self.member.content())

    @cached_property
    def cubin(self) -> Cubin:
        return self.read_cubin()

    @cached_property
    def data(self) -> Data:
        from warplift.frontends.sass.data import Data

        return Data(self.cubin)

    @cached_property
    def listing(self) -> Listing:
        from warplift.frontends.sass.listing import Disassembly

        return Disassembly(self.cubin, self.expected)

    @cached_property
    def _parameter_names(self) -> dict[str, list[str]]:
        from warplift.binary.debug_info import parameter_names

        return parameter_names(self.cubin)

    def parameter_names(self, name: str) -> list[str]:
        return self._parameter_names.get(name, [])

    def listing_for(self, kernel: KernelInfo) -> Listing:
        """The listing with its relocations applied. Shared offsets differ for each kernel."""
        listing = self.listing
        if self.cubin.linked:
            return listing
        from warplift.frontends.sass.relocations import relocate

        return lambda section: relocate(self.data, kernel, listing(section))

    def read_kernels(self) -> Mapping[str, Facts]:
        cubin = self.cubin if "cubin" in vars(self) else self.read_cubin()
        return {
            name: Facts(
                kernel.instructions if cubin.version >= _FIRST_WITH_16_BYTES else None,
                kernel.parameters,
                kernel.registers,
                kernel.shared_bytes,
                kernel.frame_bytes,
                cubin.linked,
                kernel.max_threads or None,
                kernel.block,
                kernel.cluster,
            )
            for name, kernel in cubin.kernels.items()
        }

    @property
    def shared_globals(self) -> Data | None:
        """Reading a saved listing warns of what it lacks, which must be said every time."""
        return self.data if self.member.kind == "cubin" else None

    def translate(self, name: str, counted: bool) -> Module:
        from warplift.binary.tools import meanwhile

        kernel = self.cubin.kernels[name]
        if self.member.kind == "cubin" and not kernel.code.refusals:
            with meanwhile(_load_lifter):
                self.listing(kernel.code.name)
        given = self.data, self.listing_for(kernel), kernel
        if counted:
            from warplift.frontends.sass.probes import lift_for_counting

            return lift_for_counting(*given)
        from warplift.frontends.sass.lifter import KernelLifter

        return KernelLifter.run(*given).kernel.module

    def instructions(self, name: str) -> list[str]:
        from warplift.frontends.sass.listing import parse_section, with_callees

        code = self.cubin.kernels[name].code
        sections = [code, *sorted(with_callees([code]) - {code}, key=lambda each: each.index)]
        listed = (parse_section(self.listing(section.name)) for section in sections)
        return [instruction.text for each in listed for instruction in each.instructions]

    def variable_names(self) -> list[str]:
        return [symbol.name for symbol in self.data.variables()]

    def place(self, variable: str) -> tuple[Global, int, int]:
        from warplift.frontends.sass.syntax import Refusal

        symbol = self.data.symbols[variable]
        try:
            return *self.data.place(symbol), symbol.size
        except Refusal as reason:
            raise UnsupportedError(f"{variable}: {reason}") from None
        except RecursionError:
            raise UnsupportedError(f"{variable}: its chain of pointers is too long") from None
