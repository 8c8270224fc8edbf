"""A SPIR-V kernel for OpenCL, whose parameters have the types that it declares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from warplift.api.kernel import Kernel
from warplift.api.params import Param, describe
from warplift.api.spirv_unit import SpirvUnit
from warplift.errors import UnsupportedError
from warplift.ir.types import SHARED
from warplift.targets.spirv.signature import Signature

if TYPE_CHECKING:
    from warplift.runtime.devices import Runner
    from warplift.runtime.launch import Launch


class SpirvKernel(Kernel):
    _unit: SpirvUnit
    _synchronises_grid = False

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self._unit.entry_points[self.name])

    @property
    def params(self) -> list[Param]:
        """A pointer to local memory has a type such as local<f32>."""
        described = [(describe(a), a.type) for a in self._signature.module.kernel.arguments]
        return [
            replace(param, type=param.type.replace("ptr", "local")) if type is SHARED else param
            for param, type in described
        ]

    def spirv(self) -> bytes:
        """The whole module that holds it."""
        return self._unit.binary

    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *args: object,
        device: str = "opencl",
        **options: Any,
    ) -> None:
        """`grid` counts work-groups, and `block` is the local size.

        A pointer to local memory takes its size in bytes. If the last is left out, it has
        `shared_bytes`.
        """
        super().launch(grid, block, *args, device=device, **options)

    @cached_property
    def _bind(self) -> Callable[..., Launch]:
        from warplift.runtime.opencl.declared import Binder  # listing has no need of NumPy

        return Binder(self._signature.module).bind

    def _runner(self, device: str) -> Runner:
        from warplift.runtime.opencl.devices import choose_device
        from warplift.runtime.opencl.foreign import ForeignKernel, ForeignProgram

        kind, _, choice = str(device).partition(":")
        if kind != "opencl":
            raise UnsupportedError(f"SPIR-V runs only on the device opencl, and not on {device}")
        chosen, unit = choose_device(choice), self._unit
        with unit.lock:
            program = unit.programs.setdefault(chosen, ForeignProgram(unit.binary, chosen))
            return self._runners.setdefault(device, ForeignKernel(program, self._signature))
