"""Finds which bytes of a load matter, and when.

Compilers widen loads, and move them out of their conditions. A race on what is then thrown away is
not the program's.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from warplift.analysis.demanded_bits import EVERY_BIT, operand_bits
from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Value

Condition = tuple[Value, bool]
_MOST_CONDITIONS = 4  # keeps a long chain of selects linear


class _Use(NamedTuple):
    conditions: tuple[Condition, ...]  # it has an effect only if these predicates are so
    bits: int

    def joined(self, other: _Use) -> _Use:
        common = tuple(each for each in self.conditions if each in other.conditions)
        return _Use(common, self.bits | other.bits)

    def under(self, condition: Value, truth: bool) -> _Use:
        is_new = condition.op is not ops.CONST and (condition, truth) not in self.conditions
        if not is_new or len(self.conditions) == _MOST_CONDITIONS:
            return self
        return self._replace(conditions=(*self.conditions, (condition, truth)))


_ALWAYS = _Use((), EVERY_BIT)


class Piece(NamedTuple):
    """Bytes of a load, which matter if all the conditions hold."""

    offset: int
    size: int
    conditions: tuple[Condition, ...]


def _on_the_way(use: _Use, home: Block, block: Block, is_edge: bool = False) -> _Use:
    """Adds the branch out of a value's own block that leads to its use."""
    if home.terminator.op is ops.BRANCH:
        for side, successor in enumerate(home.succs):
            is_only_way = len(successor.preds) == 1 and successor.dominates(block)
            if successor is block if is_edge else is_only_way and block is not home:
                return use.under(home.terminator.args[0], side == 0)
    return use


def _operand_uses(value: Value, use: _Use) -> Iterator[tuple[Value, _Use]]:
    for n, arg in enumerate(value.args):
        if arg.block is None:
            continue
        if value.op is ops.SELECT and n:
            yield arg, use.under(value.args[0], n == 1)
        elif value.op in ops.GUARDED and n < len(value.args) - 1:
            yield arg, use.under(value.args[-1], True)._replace(bits=EVERY_BIT)
        elif value.op.removable:
            yield arg, use._replace(bits=operand_bits(value, n, use.bits & value.type.mask))
        else:
            yield arg, use


class Relevance:
    def __init__(self, kernel: Function) -> None:
        """In one pass backwards. A phi is taken to need all of its operands."""
        cfg.find_dominators(kernel)
        self._uses: dict[Value, _Use] = {}
        self._elements: dict[tuple[Value, int], _Use] = {}  # of loads that are taken apart
        for block in kernel.blocks:
            for phi in block.phis:
                for arg, source in zip(phi.args, block.preds):
                    is_edge = arg.block is source
                    self._note(arg, _ALWAYS, block if is_edge else source, is_edge)
        for block in reversed(kernel.blocks):
            for value in reversed(block.body):
                self._pass_back(value, block)

    def _pass_back(self, value: Value, block: Block) -> None:
        use = self._uses.get(value) if value.op.pure else _ALWAYS
        if use is None:
            return
        if value.op is ops.EXTRACT and (load := value.args[0]).op is ops.LOAD and load.block:
            use, key = _on_the_way(use, load.block, block), (load, value.imm)
            self._elements[key] = use.joined(self._elements.get(key, use))
            return
        for arg, new in _operand_uses(value, use):
            self._note(arg, new, block)

    def _note(self, value: Value, use: _Use, block: Block, is_edge: bool = False) -> None:
        if value.block is not None:
            use = _on_the_way(use, value.block, block, is_edge)
            self._uses[value] = use.joined(self._uses.get(value, use))

    def pieces(self, load: Value) -> list[Piece]:
        """Each is aligned to its size, and they are as few as can be."""
        size, step, whole = load.type.size, load.type.element.size, self._uses.get(load)
        needs: list[tuple[Condition, ...] | None] = []
        for byte in range(size):
            uses = [
                use
                for use, at in (
                    (whole, byte),
                    (self._elements.get((load, byte // step)), byte % step),
                )
                if use and use.bits >> 8 * at & 255
            ]
            needs.append(uses[0].joined(uses[-1]).conditions if uses else None)
        found, offset = [], 0
        while offset < size:
            width = offset & -offset or size
            while len(set(needs[offset : offset + width])) > 1:
                width //= 2
            if (conditions := needs[offset]) is not None:
                found.append(Piece(offset, width, conditions))
            offset += width
        return found
