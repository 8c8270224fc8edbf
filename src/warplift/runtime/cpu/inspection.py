"""Runs a launch under the sanitizer."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from warplift.errors import KernelFault
from warplift.runtime.cpu.compiled import Compiled
from warplift.runtime.cpu.launch_memory import LaunchMemory
from warplift.runtime.geometry import Extent
from warplift.runtime.launch import Launch
from warplift.runtime.sanitizer.findings import Finding, SanitizerFault, listed
from warplift.runtime.sanitizer.footprints import Footprint
from warplift.runtime.sanitizer.shadow import Hooks, Shadow, Tables
from warplift.runtime.sanitizer.wording import Wording

_tables: weakref.WeakKeyDictionary[Compiled, Tables] = weakref.WeakKeyDictionary()


class Inspection(NamedTuple):
    findings: list[Finding]
    footprint: Footprint | None
    fault: KernelFault | None  # that ended the launch
    shadow_bytes: int

    def raise_any(self) -> None:
        """A fault may be a finding's doing, so its message has those too."""
        if self.fault and self.findings:
            self.fault.args = (f"{self.fault}\n{listed(self.findings)}",)
            self.fault.findings = self.findings  # type: ignore[attr-defined]
        if self.fault or self.findings:
            raise self.fault or SanitizerFault.of(self.findings)


def are_distinct(launch: Launch) -> bool:
    """Whether each array can be reached through one parameter only."""
    arrays, data = launch.arguments.arrays, launch.arguments.data
    spans = sorted((address, address + array.nbytes) for _, array, address in arrays.values())
    if launch.reachable or any(start < end for (_, end), (start, _) in itertools.pairwise(spans)):
        return False
    words = enumerate(np.frombuffer(data, np.uint64, len(data) // 8).tolist())
    numbers = [word for n, word in words if 8 * n not in arrays]
    return not any(start <= word <= end for word in numbers for start, end in spans)


def inspect(
    memory: LaunchMemory,
    grid: Extent,
    run: Callable[[], object],
    lender: Launch | None = None,
    footprint: bool = False,
) -> Inspection:
    """The memory is fresh and filled. `run` ends only once no core is at work in it."""
    compiled, fault = memory.compiled, None
    assert compiled.layout.watch
    tables = _tables.get(compiled) or _tables.setdefault(compiled, Tables(compiled.layout.watch))
    hooks = Hooks(*memory.hooks())
    with closing(Shadow(compiled.layout, tables, grid, memory.cores, hooks)) as shadow:
        memory.attach(shadow.address)
        try:
            run()
        except KernelFault as error:
            fault = error
        rows = shadow.finish(has_ended=not fault and not compiled.context.failure)
        findings = []
        if rows.size:
            findings = Wording(shadow.format, memory.surroundings(lender).allocations()).findings(
                rows
            )
        used = shadow.used_bytes
        return Inspection(findings, shadow.footprint() if footprint else None, fault, used)
