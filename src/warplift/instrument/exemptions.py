"""Finds loads that cannot race, and so need no probe. In most kernels, that is most of them."""

from collections import defaultdict
from collections.abc import Collection

from warplift.analysis.accesses import base_and_offset
from warplift.analysis.worklist import Worklist
from warplift.ir import cfg, ops
from warplift.ir.core import ZERO, Block, Function, Value
from warplift.ir.types import I1, PARAM, SHARED

_WRITING = frozenset({
    ops.STORE, ops.ATOMIC, ops.CMPXCHG, ops.SWAP_WIDE, ops.STORE_MATRIX, ops.BULK_STORE,
})  # fmt: skip
_ANYWHERE = 1  # as a set of arrays


def _is_write(value: Value, *spaces: str) -> bool:
    return value.op in _WRITING and value.args[0].type.space in spaces


def between_barriers(kernel: Function, divergent: Collection[Block]) -> set[Value]:
    """The shared loads that barriers part from every write to shared memory.

    It holds only for a kernel with no asynchronous work, in no cluster.
    """
    Stretch = tuple[Block, int]  # of a block's body, between its barriers
    stretch_of: dict[Value, Stretch] = {}
    neighbours: dict[Stretch, list[Stretch]] = defaultdict(list)
    for block in kernel.blocks:
        count = 0
        for value in block.body:
            if value.op in ops.BARRIERS:
                if block in divergent or value.args[1] is not ZERO:
                    return set()  # threads may then be in different stretches at once
                count += 1
            elif value.op in _WRITING or value.op is ops.LOAD or value.op is ops.LOAD_MATRIX:
                stretch_of[value] = block, count
        for successor in block.succs:
            neighbours[block, count].append((successor, 0))
            neighbours[successor, 0].append((block, count))
    writing = [each for value, each in stretch_of.items() if _is_write(value, "shared", "generic")]
    written = cfg.reachable(writing, neighbours.__getitem__)
    return {x for x, each in stretch_of.items() if each not in written and x.args[0].type is SHARED}


class _Arrays:
    """For each value, a bit for each parameter or variable whose address it may be made from."""

    def __init__(self, kernel: Function) -> None:
        self._bits: dict[object, int] = {}
        self._known: dict[Value, int] = {}
        values, users = list(kernel.values()), defaultdict(list)
        for value in values:
            for arg in value.args:
                users[arg].append(value)
        self._settle(values, users)

    def _settle(self, values: list[Value], users: dict[Value, list[Value]]) -> None:
        pending = Worklist(values)
        while pending:
            for value in pending:
                if (arrays := self._derive(value)) != self._known.get(value, 0):
                    self._known[value] = arrays
                    for user in users[value]:
                        pending.add(user)

    def _bit(self, root: object) -> int:
        return self._bits.setdefault(root, 2 << len(self._bits))

    def _derive(self, value: Value) -> int:
        is_pointer = value.type.element.kind == "pointer"
        if value.op is ops.FRAME:
            return self._bit(ops.FRAME)
        if value.op is ops.READ and is_pointer:
            base, _ = field = base_and_offset(value.args[0])
            return self._bit(field) if base.op is ops.ARGUMENT and base.type is PARAM else _ANYWHERE
        if value.op is ops.INTTOPTR:
            return _ANYWHERE
        if value.op is ops.READ or not (value.op.pure or value.op is ops.PHI) or value.type is I1:
            return _ANYWHERE * is_pointer
        arrays = _ANYWHERE * (is_pointer and value.op in (ops.OUTPUT, ops.RESULT))
        for arg in value.args:
            arrays |= self[arg]
        return arrays

    def __getitem__(self, value: Value) -> int:
        if value.op in (ops.ARGUMENT, ops.SYMBOL) and value.type.kind == "pointer":
            return self._bit(value)
        return self._known.get(value, 0)


def of_inputs(kernel: Function) -> set[Value]:
    """The accesses that read global arrays which nothing writes, if no two parameters overlap."""
    if kernel.has(ops.TENSOR_STORE):
        return set()
    arrays, written = _Arrays(kernel), 0
    for value in kernel.values():
        if _is_write(value, "global", "generic"):
            written |= arrays[value.args[0]] or _ANYWHERE
    if written & _ANYWHERE:
        return set()
    suspects = written | _ANYWHERE if written else 0
    sources = {ops.LOAD: 0, ops.COPY_ASYNC: 1}
    return {
        value
        for value in kernel.values()
        if value.op in sources
        and (address := value.args[sources[value.op]]).type.space == "global"
        and not (arrays[address] or _ANYWHERE) & suspects
    }
