"""The order of a block's effects that no scheduler can change.

An op's *level* is one more than the highest among the earlier ops that it must follow. All legal
schedules of a block give the same levels: this is the Foata normal form of its trace.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable

from warplift.analysis.accesses import base_and_offset, moved_type
from warplift.ir import ops
from warplift.ir.core import Block, Value
from warplift.ir.types import GENERIC, GLOBAL, LOCAL, SHARED, Type

# Converged lanes exchange registers by these, which memory has no part in.
_AMONG_REGISTERS = frozenset({
    ops.SHUFFLE, ops.BALLOT, ops.MATCH, ops.REDUCE, ops.MMA, ops.QUAD_MMA, ops.TRANSPOSE,
    ops.RESULT,
})  # fmt: skip


class _Accesses:
    """The levels of the loads, or of the stores, in one space."""

    def __init__(self) -> None:
        self._by_byte: dict[tuple[Hashable, int], int] = {}
        self._highest: dict[Hashable, int] = {}  # of the two bases that have the highest

    def following(self, base: Hashable, span: range) -> int:
        """The highest among those that may overlap. Two bases may overlap anywhere."""
        others = (level for other, level in self._highest.items() if other != base)
        return max(*others, *(self._by_byte.get((base, at), 0) for at in span), 0)

    def add(self, base: Hashable, span: range, level: int) -> None:
        for at in span:
            self._by_byte[base, at] = max(self._by_byte.get((base, at), 0), level)
        self._highest[base] = max(self._highest.get(base, 0), level)
        if len(self._highest) > 2:
            del self._highest[min(self._highest, key=self._highest.__getitem__)]


def levels_in(block: Block, name_of: Callable[[Value], Hashable]) -> dict[Value, int]:
    """For each op of the body that is not pure. Values with one name must be equal."""
    loads: dict[Type, _Accesses] = defaultdict(_Accesses)
    stores: dict[Type, _Accesses] = defaultdict(_Accesses)
    levels, floor, top = {}, 0, 0

    def place(access: Value) -> int:
        address, is_store = access.args[0], access.op is ops.STORE
        pointer, offset = base_and_offset(address)
        size = moved_type(access).size if access.op is not ops.LOAD_MATRIX else 16
        base, span = name_of(pointer), range(offset, offset + size)
        spaces = (GLOBAL, SHARED, LOCAL) if address.type is GENERIC else (address.type,)
        level = floor
        for space in spaces:
            # Lanes pass data through shared memory, so one's load may read another's store.
            across = None if space is SHARED else base
            level = max(level, stores[space].following(base if is_store else across, span))
            if is_store:
                level = max(level, loads[space].following(across, span))
        for space in spaces:
            (stores if is_store else loads)[space].add(base, span, level + 1)
        return level + 1

    for value in block.body:
        if value.op.pure:
            continue
        if value.op in (ops.LOAD, ops.STORE) and ops.is_plain(value):
            levels[value] = 0 if value.attr_as(ops.Access).invariant else place(value)
        elif value.op is ops.LOAD_MATRIX:
            levels[value] = place(value)
        elif value.op in _AMONG_REGISTERS and not getattr(value.attr, "meets", False):
            levels[value] = 0
        else:
            levels[value] = floor = top + 1
        top = max(top, levels[value])
    return levels
