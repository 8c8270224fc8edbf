"""Finds spin loops: those that may be polling memory until another thread writes it."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from warplift.analysis.loops import Loop
from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Value
from warplift.ir.types import SHARED

_READING_ANEW = frozenset({ops.ATOMIC, ops.CMPXCHG, ops.SWAP_WIDE, ops.LOAD_COMBINED})


def polling_loops(loops: list[Loop]) -> list[Loop]:
    """The loops with a branch that depends on an atomic or a volatile load inside them."""
    free = barrier_free_loops(loops)
    return [loop for loop, blocks in free if _seeing_others(branch_inputs(blocks), blocks)]


def watches_other_blocks(function: Function, loops: list[Loop]) -> bool:
    """Whether a loop uses what another block, another kernel or the host may be writing."""
    watching = {
        value
        for loop in loops
        if loop.parent is None
        for value in _seeing_others((v for block in loop.blocks for v in block.body), loop.blocks)
        if value.args[0].type is not SHARED
    }
    return bool(watching) and any(not watching.isdisjoint(v.args) for v in function.values())


def _seeing_others(values: Iterable[Value], loop: Collection[Block]) -> list[Value]:
    """The accesses that read anew each time round. After a fence, even a plain load does."""
    is_fenced = any(value.op is ops.FENCE for block in loop for value in block.body)

    def sees(load: Value) -> bool:
        return not ops.is_plain(load) or (is_fenced and load.args[0].type.space != "local")

    return [v for v in values if v.op in _READING_ANEW or (v.op is ops.LOAD and sees(v))]


def barrier_free_loops(loops: list[Loop]) -> list[tuple[Loop, set[Block]]]:
    """The loops that can iterate without a barrier, each with the blocks of such iterations."""

    def is_free(block: Block) -> bool:
        return not any(v.op is ops.BARRIER or v.op is ops.BARRIER_COUNT for v in block.body)

    outermost = [block for loop in loops if loop.parent is None for block in loop.blocks]
    cycles = cfg.cycles(filter(is_free, outermost), lambda block: block.succs)
    circling = {block for cycle in cycles for block in cycle}
    return [(loop, loop.blocks & circling) for loop in loops if circling.intersection(loop.entries)]


def branch_inputs(loop: set[Block]) -> list[Value]:
    """The values in the loop on which its branches depend: their backward slice."""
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
