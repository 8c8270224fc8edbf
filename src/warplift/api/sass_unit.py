"""A unit of machine code."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from warplift import cache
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

    def translate(self, name: str, counted: bool) -> Module:
        from warplift.frontends.sass.lifter import KernelLifter
        from warplift.frontends.sass.probes import lift_for_counting

        kernel = self.cubin.kernels[name]
        given = self.data, self.listing_for(kernel), kernel
        return lift_for_counting(*given) if counted else KernelLifter.run(*given).kernel.module

    def lift(self, name: str, counted: bool = False, without: tuple[str, ...] = ()) -> Module:
        if counted or self.member.kind != "cubin" or not cache.folder():
            return super().lift(name, counted, without)
        from warplift.ir import packing

        with self.lock:
            key = ("kernel", self.cache_key, name, self.without + without)
            if cached := cache.read(key):  # it must share its globals with the other kernels
                return packing.unpack(cached, self.data.global_numbered)
            module = super().lift(name, without=without)
            cache.write(key, packing.pack(module, self.data.number_of))
            return module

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
