"""A unit of PTX."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from warplift.api.unit import Facts, Unit
from warplift.errors import InputError, UnsupportedError
from warplift.frontends.ptx.directives import apply_launch_directives
from warplift.frontends.ptx.errors import Malformed, Refusal
from warplift.frontends.ptx.source import Routine, Source
from warplift.ir.core import Global, Module

if TYPE_CHECKING:
    from warplift.frontends.ptx.data import Data


class PtxUnit(Unit):
    def _read_source(self) -> Source:
        return Source(self.name, self.member.content())

    @cached_property
    def data(self) -> Data:
        from warplift.frontends.ptx.data import Data

        return Data(self._read_source())

    def read_kernels(self) -> Mapping[str, Facts]:
        try:
            routines = self._read_source().routines()
            return {each.name: _facts(each) for each in routines if each.is_kernel and each.body}
        except InputError as error:
            if not self.member.is_string:
                raise
            warnings.warn(f"a string of PTX is left out, as it is not whole: {error}", stacklevel=1)
            return {}

    def routine(self, name: str) -> Routine:
        routine = self.data.source.symbols[name]
        assert isinstance(routine, Routine)
        return routine

    @property
    def shared_globals(self) -> Data:
        return self.data

    def translate(self, name: str, counted: bool) -> Module:
        if counted:
            from warplift.frontends.ptx.probes import lift_for_counting

            return lift_for_counting(self.data, self.routine(name))
        from warplift.frontends.ptx.lifter import KernelLifter

        return KernelLifter(self.data, self.routine(name)).lift()

    def parameter_types(self, name: str) -> list[str]:
        declared = self.routine(name).signature.parameters
        in_ptx = ["" if each.shape else f".{each.data.name}" for each in declared]
        return super().parameter_types(name) or in_ptx

    def instructions(self, name: str) -> list[str]:
        from warplift.frontends.ptx.body import parse_body

        source, routines, found = self.data.source, [self.routine(name)], list[str]()
        for routine in routines:
            for instruction in parse_body(source, routine).instructions:
                found.append(instruction.location.text)
                for target in (operand.target for operand in instruction.operands):
                    if isinstance(target, Routine) and target not in routines:
                        routines.append(target)
        return found

    def variable_names(self) -> list[str]:
        return [variable.name for variable in self.data.variables()]

    def place(self, variable: str) -> tuple[Global, int, int]:
        found = next(each for each in self.data.variables() if each.name == variable)
        try:
            return *self.data.place(found), found.size
        except Refusal as reason:
            raise UnsupportedError(f"{variable}: {reason}") from None


def _facts(kernel: Routine) -> Facts:
    sizes = (parameter.size for parameter in kernel.signature.parameters)
    bounds = Module([])
    with suppress(Malformed):  # lifting the kernel says so, and the others can still be used
        apply_launch_directives(kernel, bounds)
    return Facts(
        kernel.count_instructions(),
        list(zip(kernel.parameter_offsets(), sizes)),
        max_threads=bounds.max_threads or None,
        block=bounds.block,
        cluster=bounds.cluster if bounds.explicit_cluster and all(bounds.cluster) else None,
    )
