"""Finds the loops that may be waiting for another thread."""

from __future__ import annotations

from collections import defaultdict

from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Value
from warplift.ir.ops import Access
from warplift.ir.types import SHARED
from warplift.passes.loops import Loop, find_loops


def mark_polled_loads(function: Function) -> None:
    """Machine code does not say that a shared load is volatile, but a loop that polls needs it.

    A load is taken to poll if its address is fixed in a loop, and a branch there depends on it.
    """
    loads = {v for v in function.values() if v.op is ops.LOAD and v.args[0].type is SHARED}
    loads = {load for load in loads if load.attr.scope == "thread"}
    in_block = defaultdict(list)
    for load in loads:
        in_block[load.block].append(load)
    for loop, blocks in _avoiding_barriers(find_loops(function)) if loads else ():
        inside = loads.intersection(load for block in blocks for load in in_block[block])
        if fixed := {load for load in inside if _is_fixed(load.args[0], loop.blocks)}:
            deciding = inside.intersection(_deciding_values(blocks))
            for load in fixed & deciding:
                load.attr = Access("block")
            loads -= inside - (deciding - fixed)  # only those can yet poll in a loop further in


def polling_loops(loops: list[Loop]) -> list[Loop]:
    """Those with a branch that depends on what an atomic or a volatile load saw in them."""

    def sees_others(value: Value) -> bool:
        volatile = value.op is ops.LOAD and value.attr.scope != "thread"
        return volatile or value.op is ops.ATOMIC or value.op is ops.CMPXCHG

    return [
        loop
        for loop, blocks in _avoiding_barriers(loops)
        if any(map(sees_others, _deciding_values(blocks)))
    ]


def _avoiding_barriers(loops: list[Loop]) -> list[tuple[Loop, set[Block]]]:
    """The loops that can go round without a barrier, and the blocks that they then go through."""

    def is_free(block: Block) -> bool:
        return not any(v.op is ops.BARRIER or v.op is ops.BARRIER_COUNT for v in block.body)

    outermost = [block for loop in loops if loop.parent is None for block in loop.blocks]
    cycles = cfg.cycles(filter(is_free, outermost), lambda block: block.succs)
    circling = {block for cycle in cycles for block in cycle}
    return [(loop, loop.blocks & circling) for loop in loops if circling.intersection(loop.entries)]


def _deciding_values(loop: set[Block]) -> list[Value]:
    found = [block.terminator for block in loop]
    seen, through_memory = set(found), False
    for value in found:
        fresh = [arg for arg in value.args if arg.block in loop and arg not in seen]
        if value.op is ops.LOAD and value.args[0].type.space in ("local", "generic"):
            if not through_memory:  # unoptimised code keeps its flags on the stack
                fresh += [v for block in loop for v in block.body if v.op is ops.STORE]
            through_memory = True
        seen.update(fresh)
        found += fresh
    return found


def _is_fixed(address: Value, loop: set[Block]) -> bool:
    parts = [address]
    for part in parts:
        if part.block in loop:
            if not part.op.pure or len(parts) > 64:
                return False
            parts += part.args
    return True
