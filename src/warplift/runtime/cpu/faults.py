"""Puts into words the fault that a CPU worker recorded."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warplift.errors import KernelFault
from warplift.ir.core import Value, signed
from warplift.ir.ops import RANK_SHIFT
from warplift.passes.legalize.pointers import LOCAL_WINDOW, SHARED_WINDOW
from warplift.runtime.arguments import Array
from warplift.runtime.memory import Allocation
from warplift.runtime.memory import Memory as DeviceMemory
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import Fault
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.ops import Memory, Place

_NEAR = 1 << 20  # an access this close to an array was probably meant for it
_WIDEST_ACCESS = 16
_MOST_SEARCHED_BYTES = 16 << 20  # of each array
_PROBLEMS = {
    Fault.OUT_OF_BOUNDS: "out-of-bounds",
    Fault.MISALIGNED: "misaligned",
    Fault.READ_ONLY: "forbidden",
}
_VERBS = {cpu.LOAD: "load", cpu.STORE: "store", cpu.ATOMIC: "atomic", cpu.NATIVE: "access"}


class BadAddress(KernelFault):
    """An access was outside what it may touch."""


class MisalignedAddress(KernelFault):
    """An access was not at a multiple of its size."""


class FailedAssertion(KernelFault):
    """An `assert` failed."""


class Surroundings(NamedTuple):
    """All that a launch could touch."""

    memory: DeviceMemory
    lent: Sequence[Array] | None  # None if the launch came from a stream
    inputs: Allocation

    def allocations(self) -> list[Allocation]:
        lent = [Allocation(n, at, x.nbytes, x.flags.writeable) for n, x, at in self.lent or ()]
        return [*lent, *self.memory, self.inputs]


def describe_fault(
    worker: Any, layout: Layout, around: Surroundings, failure: KernelFault | None
) -> KernelFault:
    """`failure` is what went wrong in a service, such as an assert."""
    kind, site = Fault(worker["fault"]), layout.sites[worker["fault_site"]]
    error = type(failure) if failure else KernelFault
    if kind is Fault.TRAP:
        what = failure or site.attr
    elif kind is Fault.REJECTED:
        reason, shown = divmod(int(worker["fault_address"]), 1 << 32)
        what = layout.reasons[reason].format(shown)
    elif kind is Fault.DEADLOCK:
        what = "deadlock: threads wait for others that will never come"
    else:
        address = int(worker["fault_address"])
        error = MisalignedAddress if kind is Fault.MISALIGNED else BadAddress
        what = _use_after_free(kind, site, address, around.memory) or (
            f"{_PROBLEMS[kind]} {_VERBS[site.op]} {_place(kind, site, address, layout, around)}"
        )
        if kind is Fault.OUT_OF_BOUNDS and _is_on_stack(site, address):
            what += " (a stack overflow, or a wrong index)"
    thread = layout.thread_at(int(worker["warp"]), int(worker["fault_lane"]))
    block = tuple(worker["block"].tolist())
    return error(f"{what}, at {site.location} in block {block}, thread {thread}")


def _use_after_free(kind: Fault, site: Value, address: int, memory: DeviceMemory) -> str | None:
    if kind is not Fault.OUT_OF_BOUNDS or memory.find(address):
        return None
    if not (freed := memory.find_freed(address)):
        return None
    return (
        f"use after free: {_VERBS[site.op]} at byte {address - freed.address} of {freed.name},"
        f" which had {freed.size} bytes and has been freed"
    )


def _access(site: Value) -> Place:
    """A native routine reports generic addresses."""
    return site.attr if isinstance(site.attr, Place) else Place(Memory.GENERIC)


def _is_on_stack(site: Value, address: int) -> bool:
    return _access(site).memory is Memory.LOCAL or address >> 32 == LOCAL_WINDOW >> 32


def _place(kind: Fault, site: Value, address: int, layout: Layout, around: Surroundings) -> str:
    if (access := _access(site)).memory is Memory.SHARED:
        bounds, array = layout.bounds(access), access.array
        offset, where = signed(address, 64) - bounds.start, f" in {array.name}" if array else ""
        return f"at byte {offset} of the {len(bounds)} of shared memory{where}"
    if _is_on_stack(site, address):
        return f"on the thread's stack of {layout.stack_bytes} bytes"
    if address >> 32 == SHARED_WINDOW >> 32:
        rank, offset = divmod(address - SHARED_WINDOW, 1 << RANK_SHIFT)
        place = f"at byte {offset - layout.shared_origin} of the {layout.shared_bytes}"
        whose = f" in block {rank} of a cluster of {layout.cluster_size}"
        return f"{place} bytes of shared memory" + whose * bool(rank or layout.clustered)
    if address < _NEAR:
        return f"through a null pointer (address {address:#x})"

    def distance(each: Allocation) -> int:
        return max(each.address - address, address + 1 - each.address - each.size, 0)

    nearest = min(allocations := around.allocations(), key=distance)
    start, is_far = nearest.address, distance(nearest) > _NEAR
    if is_far and around.lent is None:
        return f"at {address:#x}, which is in no allocation (a pointer to the host's own memory?)"
    stray = kind is Fault.OUT_OF_BOUNDS and around.lent is not None
    if (holder := stray and _holder_of_stray_pointer(address, allocations)) or is_far:
        hint = f" (a pointer in {holder} leads there)" if holder else ""
        return f"at {address:#x}, which is in no argument and no array listed as reachable{hint}"
    place = f"at byte {address - start} of {nearest.name}, which has {nearest.size} bytes"
    if kind is Fault.MISALIGNED and start % _WIDEST_ACCESS:
        place += f" and is aligned to only {start & -start}"
    return place if nearest.writable else f"{place} and is read-only"


def _holder_of_stray_pointer(address: int, arrays: Sequence[Allocation]) -> str | None:
    """The array that holds a pointer to near there, which points into none of the launch's."""
    for array in arrays:
        size = max(min(array.size, _MOST_SEARCHED_BYTES) - (skipped := -array.address % 8), 0)
        words = np.frombuffer(ctypes.string_at(array.address + skipped, size // 8 * 8), np.uint64)
        near = words[(words > max(address - _NEAR, 0)) & (words < min(address + _NEAR, 1 << 63))]
        for other in arrays if near.size else ():
            near = near[(near < other.address) | (near >= other.address + max(other.size, 1))]
        if near.size:
            return array.name
    return None
