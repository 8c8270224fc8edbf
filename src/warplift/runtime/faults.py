"""Puts into words the fault that a CPU worker recorded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warplift.ir.core import Value, signed
from warplift.passes.numbering import LOCAL_WINDOW, SHARED_WINDOW
from warplift.runtime.arguments import Array
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES, Fault, Memory
from warplift.targets.cpu.compile import Program
from warplift.targets.cpu.layout import Layout

_NEAR = 1 << 20  # an access this close to an array was probably meant for it
_PROBLEMS = {
    Fault.OUT_OF_BOUNDS: "out-of-bounds",
    Fault.MISALIGNED: "misaligned",
    Fault.READ_ONLY: "forbidden",
}
_VERBS = {cpu.LOAD: "load", cpu.STORE: "store", cpu.UPDATE: "atomic"}


def describe_fault(
    worker: Any, program: Program, arrays: Sequence[Array], failure: str | None
) -> str:
    """`failure` is what went wrong in a service, such as an assert."""
    kind, site = Fault(worker["fault"]), program.sites[worker["fault_site"]]
    if kind is Fault.TRAP:
        what = failure or site.attr
    elif kind is Fault.DEADLOCK:
        what = "deadlock: threads wait for others that will never come"
    else:
        place = _place(site, int(worker["fault_address"]), program.layout, arrays)
        what = f"{_PROBLEMS[kind]} {_VERBS[site.op]} {place}"
    x, y, _ = program.layout.block
    linear = int(worker["warp"]) * LANES + int(worker["fault_lane"])
    thread = linear % x, linear // x % y, linear // (x * y)
    return f"{what}, at {site.location} in block {tuple(worker['block'].tolist())}, thread {thread}"


def _place(site: Value, address: int, layout: Layout, arrays: Sequence[Array]) -> str:
    memory = site.attr.memory
    if memory is Memory.SHARED:
        return f"at byte {signed(address, 64)} of the {layout.shared_bytes} of shared memory"
    if memory is Memory.LOCAL or address >> 32 == LOCAL_WINDOW >> 32:
        return f"on the thread's stack of {layout.stack_bytes} bytes"
    if address >> 32 == SHARED_WINDOW >> 32:
        return f"in the {layout.shared_bytes} bytes of shared memory"
    if address < _NEAR:
        return f"through a null pointer, at {address:#x}"

    def distance(array: Array) -> int:
        return max(array.address - address, address + 1 - array.address - array.data.nbytes, 0)

    name, data, start = nearest = min(arrays, key=distance)
    if distance(nearest) > _NEAR:
        return f"at {address:#x}, which is in no argument and no array listed as reachable"
    read_only = "" if data.flags.writeable else " and is read-only"
    return f"at byte {address - start} of {name}, which has {data.nbytes} bytes{read_only}"
