"""One launch, checked and bound, in the form that every device takes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from warplift.errors import InputError
from warplift.ir.core import Module
from warplift.runtime.arguments import Array, Bound, bind
from warplift.runtime.geometry import Extent, check_cluster, check_geometry
from warplift.runtime.parameters import Parameter
from warplift.runtime.reachable import Reachable


@dataclass(slots=True)
class Launch:
    grid: Extent
    block: Extent
    arguments: Bound
    shared_bytes: int
    checked: bool
    reachable: Reachable | None
    timeout: float | None
    cluster: Extent | None = None
    sanitize: bool = False

    @property
    def arrays(self) -> list[Array]:
        return [*self.arguments.arrays.values(), *(self.reachable.arrays if self.reachable else ())]

    @classmethod
    def of(
        cls,
        module: Module,
        grid: Any,
        block: Any,
        args: Sequence[object],
        shared_bytes: int,
        checked: bool,
        reachable: Iterable[object],
        timeout: float | None,
        parameters: Sequence[Parameter],
        cluster: Any = None,
        sanitize: bool = False,
    ) -> Launch:
        grid, block = check_geometry(module, grid, block, shared_bytes)
        cluster = check_cluster(module, grid, cluster)
        if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
            raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
        if sanitize and not checked:
            raise InputError("sanitize=True checks every access, so cannot go with checked=False")
        timeout = timeout and float(timeout)
        arrays = None if type(reachable) is tuple and not reachable else Reachable(reachable)
        bound = bind(parameters, args)
        shared_bytes, checked, sanitize = int(shared_bytes), bool(checked), bool(sanitize)
        return cls(grid, block, bound, shared_bytes, checked, arrays, timeout, cluster, sanitize)
