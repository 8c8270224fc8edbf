"""Recovers which integers are signed, by a vote of the ops that make and use them.

The choice changes only where casts are needed, never a result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from warplift.ir import ops
from warplift.ir.core import Function, Module, Value
from warplift.ir.op import Op
from warplift.ir.ops import IntCC
from warplift.ir.types import I1, Type
from warplift.targets.cuda_cpp.intervals import Intervals
from warplift.targets.cuda_cpp.operations import Sign, Spelling
from warplift.targets.cuda_cpp.webs import Webs, copies

# Votes for signed are positive.
_TAKES: dict[Op, float] = {
    **dict.fromkeys((ops.SEXT, ops.ASHR, ops.SDIV, ops.SREM, ops.SITOF), 1),
    **dict.fromkeys((ops.ZEXT, ops.LSHR, ops.UDIV, ops.UREM, ops.UITOF), -1),
}
_SAYS = {Sign.SIGNED: 1.0, Sign.UNSIGNED: -1.0}
_BITWISE = (ops.AND, ops.OR, ops.XOR)
_WRAPPING = (ops.ADD, ops.SUB, ops.MUL, ops.SHL)
_PASSING = (*_WRAPPING, ops.SELECT, ops.SHUFFLE, *_BITWISE)
_HINT = 0.25


class Signs:
    def __init__(
        self,
        module: Module,
        spellings: Mapping[Value, Spelling],
        intervals: Mapping[Function, Intervals],
    ) -> None:
        self._webs = Webs()
        self._votes: dict[Value, float] = defaultdict(float)
        for source, target in copies(module):
            if source.type.kind == "int" and source.op is not ops.SPECIAL:
                self._webs.unite(source, target)
        for function in module.functions:
            known = intervals[function]
            for value in reversed(list(function.values())):
                assert value.block is not None
                low, high = known.at(value, value.block) if value.op in _WRAPPING else (0, 0)
                votes = self._votes_of(value, spellings.get(value))
                if high - low == value.type.mask > 0:  # an unsigned operand saves a cast
                    votes = iter([(x, -_HINT / 8) for x in value.args if x.block])
                for voted, weight in votes:
                    if weight and voted.type.kind == "int" and voted.type is not I1:
                        # A compiler takes either form for a number that it knows is positive.
                        if weight > 0 or known.at(voted, value.block)[0] < 0:
                            self.vote(voted, weight)

    def vote(self, value: Value, weight: float) -> None:
        if value.op is not ops.CONST and value.op is not ops.UNDEF:
            self._votes[self._webs.root(value)] += weight

    def votes(self, value: Value) -> float:
        return self._votes.get(self._webs.root(value), 0)

    def is_signed(self, value: Value) -> bool:
        return self.elect([value], value.type)

    def elect(self, voters: Iterable[Value], type: Type) -> bool:
        """Without evidence, words are `int` and narrower ones are unsigned."""
        total = sum(map(self.votes, voters))
        return total > 0 if total else type.bits >= 32

    def _votes_of(self, value: Value, spelling: Spelling | None) -> Iterator[tuple[Value, float]]:
        op, args = value.op, value.args
        if op in _TAKES:
            yield from ((arg, _TAKES[op]) for arg in args[: 1 + (op in ops.DIVISIONS)])
            yield value, _TAKES[op] * _HINT
        elif op is ops.ICMP and not (order := value.attr_as(IntCC)).is_equality:
            yield from ((arg, 1 if order.is_signed else -1) for arg in args)
        elif op is ops.ELEMENT:
            yield args[1], _HINT
        elif op is ops.XOR or op is ops.OR:
            yield value, -_HINT
        elif spelling:
            yield from ((x, _SAYS.get(o.sign, 0)) for x, o in zip(args, spelling.operands) if o)
            yield value, _SAYS.get(spelling.result, 0) * _HINT
        if op in _PASSING and (total := self.votes(value)):
            share = max(-1, min(total, 1)) * _HINT
            yield from ((arg, share) for arg in args[: 1 if op in (ops.SHL, ops.SHUFFLE) else 3])
