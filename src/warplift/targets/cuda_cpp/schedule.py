"""Decides which values get a variable, and the order of each block's statements.

Effects keep their order. Everything else is computed as late as it can be: in the expression that
uses it if there is only one, else just before the first. So the order follows from the dataflow,
and not from how the machine code was scheduled. A block's effects number its *slots*: slot n is the
statements up to and including effect n.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from warplift.analysis.loops import Loop, find_loops
from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Value
from warplift.ir.identities import complement_of
from warplift.ir.ops import Access, Scope
from warplift.ir.types import GENERIC, GLOBAL, I1, LOCAL, SHARED, Type
from warplift.targets.cuda_cpp.addresses import is_object
from warplift.targets.cuda_cpp.facts import Facts

_END = sys.maxsize
# Rough numbers of characters: of a name, of what may be repeated, and of any expression.
_NAME, _WIDEST_REPEATED, _WIDEST_LINK, _WIDEST = 4, 30, 28, 80
_FREE = (ops.SEXT, ops.ZEXT, ops.SPACECAST, ops.RESULT, ops.FRAME)
_INFERRED_VOLATILE = Access(Scope.BLOCK, volatile=True)
_SPACES = (GLOBAL, SHARED, LOCAL, GENERIC)


class _Uses(NamedTuple):
    """A summary of where a value is needed."""

    block: Block  # which dominates them all
    slot: int
    number: int = 1
    is_conditional: bool = False  # after a `?`, an `&&` or an `||`
    is_in_effect: bool = False  # in the operands of an effect that is itself an operand

    def merged(self, other: _Uses) -> _Uses:
        block: Block | None = self.block
        while block and not block.dominates(other.block):
            block = block.idom
        assert block is not None
        slot = min((each.slot for each in (self, other) if each.block is block), default=_END)
        return _Uses(block, slot, self.number + other.number)


def _is_unordered(access: Value) -> bool:
    """Whether its order matters only against accesses to the same memory."""
    is_shared = access.args[0].type is SHARED
    return ops.is_plain(access) or (is_shared and access.attr == _INFERRED_VOLATILE)


def _is_load(value: Value) -> bool:
    return value.op is ops.LOAD and _is_unordered(value)


def _is_effect(value: Value) -> bool:
    return not (value.op.pure or value.op is ops.RESULT or _is_load(value))


def _disturbed(effect: Value) -> tuple[Type | None, ...]:
    """The spaces whose loads may not move past it. None is memory that nothing writes."""
    if effect.op is ops.STORE and _is_unordered(effect):
        return _SPACES if effect.args[0].type is GENERIC else (effect.args[0].type, GENERIC)
    if effect.op in ops.COLLECTIVES and effect.op is not ops.SYNC_WARP:
        return SHARED, GENERIC
    return (*_SPACES, None)


def _space(load: Value) -> Type | None:
    return None if load.attr_as(Access).invariant else load.args[0].type


class Schedule:
    def __init__(self, function: Function, facts: Facts) -> None:
        self._function, self._facts = function, facts
        self.named: set[Value] = {phi for block in function.blocks for phi in block.phis}
        self._loops: dict[Block, Loop] = {b: x for x in find_loops(function) for b in x.blocks}
        self._operands = {value: facts.operands(value) for value in function.values()}
        self._users = Counter(arg for operands in self._operands.values() for arg in operands)
        self._repeated: set[Value] = set()  # written out at each use
        self._places: dict[Value, tuple[Block, int]] = {}
        self._uses: dict[Value, _Uses] = {}
        self._roots: set[Value] = set()  # the statements that have no result to name
        self._reads: dict[Value, list[Value]] = {}
        self._choose_repeated()
        self._place()
        self._limit_widths()
        self.statements = self._ordered()

    def _own_width(self, value: Value) -> int:
        if value.op in _FREE or value.op is ops.LOAD or value.op is ops.READ:
            return 1
        spelling = self._facts.spellings.get(value)
        return min(len(spelling.template) - 2 * len(value.args), 24) if spelling else 3

    def _choose_repeated(self) -> None:
        passed = {arg for phi in self.named for arg in phi.args}
        widths: dict[Value, int] = {}
        for value, operands in self._operands.items():
            width = self._own_width(value) + sum(widths.get(arg, _NAME) for arg in operands)
            is_cheap = value.op.pure and (not operands or self._is_cheap(value))
            is_free = value in self._facts.addresses.folded or value.op in (ops.RESULT, ops.FRAME)
            is_copied = value in passed and bool(operands) and not self._is_field(value)
            if (is_free or (is_cheap and width <= _WIDEST_REPEATED)) and not is_copied:
                widths[value] = width
        self._repeated = set(widths)

    def _is_field(self, value: Value) -> bool:
        return value.op is ops.READ and is_object(self._facts.addresses.of(value.args[0]).root)

    def _is_cheap(self, value: Value) -> bool:
        op, first = value.op, value.args[0]
        if op is ops.READ:
            return not self._facts.addresses.of(first).terms
        if op is ops.ICMP:
            is_named = [x.block is not value.block or x.op is ops.PHI for x in value.args]
            return all(
                named or self._users[x] > 1 or not x.args for x, named in zip(value.args, is_named)
            )
        if op is ops.EXTRACT:
            return first.type.bits > 32
        return op in _FREE or op is ops.FNEG or (value.type is I1 and bool(complement_of(value)))

    def _use(self, value: Value, uses: _Uses) -> None:
        if value.block is not None and value.op is not ops.PHI:
            known = self._uses.get(value)
            self._uses[value] = known.merged(uses) if known else uses

    def _use_operands(self, value: Value, uses: _Uses) -> None:
        chooses = value.op is ops.SELECT or (value.op in (ops.AND, ops.OR) and value.type is I1)
        for index, operand in enumerate(self._operands[value]):
            self._use(operand, uses._replace(is_conditional=True) if chooses and index else uses)

    def _place(self) -> None:
        for block in self._function.blocks:
            for phi in block.phis:
                for source, arg in zip(block.preds, phi.args):
                    self._use(arg, _Uses(source, _END, 2))  # twice, so that it gets a name
        for block in reversed(self._function.blocks):
            self._place_block(block)

    def _deadlines(self, block: Block) -> dict[Value, int]:
        """The last slot for each load, and for what had better use its result by then."""
        number, last = sum(map(_is_effect, block.body[:-1])), dict[Type | None, int]()
        due: dict[Value, int] = {}
        for value in reversed(block.body[:-1]):
            if _is_effect(value):
                last.update(dict.fromkeys(_disturbed(value), number := number - 1))
            elif _is_load(value) and _space(value) in last:
                due[value] = last[_space(value)]
        ready: dict[Value, int] = {}  # the first slot in which it could be computed
        for value in block.body[:-1] if due else ():
            operands = self._operands[value]
            if not value.op.pure:
                ready[value] = number = number + _is_effect(value)
                continue
            ready[value] = max((ready.get(x, 0) for x in operands), default=0)
            sole = [due[x] for x in operands if x in due and self._users[x] == 1]
            if sole and min(sole) >= ready[value] and value.type.kind != "pointer":
                due[value] = min(sole)
        return due

    def _place_block(self, block: Block) -> None:
        self._use_operands(block.terminator, _Uses(block, _END))
        number, following = sum(map(_is_effect, block.body[:-1])), _END
        due = self._deadlines(block)
        loaded: set[tuple[int, Type | None]] = set()  # each slot, with the spaces that it reads
        for value in reversed(block.body[:-1]):
            uses = self._uses.get(value)
            wanted = uses.slot if uses and uses.block is block else _END
            is_alone = uses is not None and uses[:4] == (block, wanted, 1, False)
            if _is_effect(value):
                is_clear = not any((following, space) in loaded for space in _disturbed(value))
                is_next = uses is not None and wanted == following and not uses.is_in_effect
                following = number = number - 1
                is_inlined = is_alone and is_next and is_clear and not _has_results(value)
                self._settle(value, block, number, is_inlined)
            elif _is_load(value):
                slot = min(wanted, due.get(value, _END))
                loaded.add((slot, _space(value)))
                self._settle(value, block, slot, is_alone and slot == wanted)
            elif uses and value in self._repeated:
                self._use_operands(value, uses)
            elif uses and due.get(value, _END) < wanted:
                self._settle(value, block, due[value], False)
            elif uses:
                home = self._home(value, uses)
                slot = uses.slot if home is uses.block else _END
                self._settle(value, home, slot, uses.number == 1 and home is uses.block)

    def _settle(self, value: Value, block: Block, slot: int, is_inlined: bool) -> None:
        self._places[value], uses = (block, slot), _Uses(block, slot)
        if is_inlined:
            outer = self._uses[value]
            uses = _Uses(
                block, slot, 1, outer.is_conditional, outer.is_in_effect or _is_effect(value)
            )
        else:
            (self.named if value in self._uses or value.op is ops.LOAD else self._roots).add(value)
        self._use_operands(value, uses)

    def _home(self, value: Value, uses: _Uses) -> Block:
        """The latest block for a pure value. Only a trifle moves into a loop."""
        is_trifle = value.type is I1 or (
            value.type.kind == "int" and value.op not in ops.DIVISIONS
            and all(x.block is None or not x.args or x.op is ops.READ for x in value.args)
        )  # fmt: skip
        block: Block | None = uses.block
        if uses.number > 1 or not is_trifle:
            while block and block in self._loops and value.block not in self._loops[block].blocks:
                block = self._loops[block].header.idom
        assert block is not None
        return block

    def _limit_widths(self) -> None:
        """Names the widest parts of an expression until it fits on about a line."""
        widths: dict[Value, int] = {}

        def width(value: Value) -> int:
            if value.op is ops.CONST:
                return {"float": 8, "int": 2 * (value.type is not I1)}.get(value.type.kind, _NAME)
            if value in self.named or value not in self._operands:
                return _NAME
            if value in self._repeated or value not in widths:
                return self._own_width(value) + sum(map(width, self._operands[value]))
            return widths[value]

        for value in self._operands:
            if value not in self._places and value.op.effect != "terminator":
                continue
            if value.op is ops.FMA and (link := value.args[2]).op is ops.FMA:  # a line for each
                self.named.update([link] * (link in widths and width(link) > _WIDEST_LINK))
            if width(value) > _WIDEST + _WIDEST_LINK * (value.op is ops.STORE):
                for part in sorted(self._parts(value), key=width, reverse=True):
                    if width(value) > _WIDEST and width(part) > _WIDEST // 4:
                        self.named.add(part)
            widths[value] = width(value)

    def _parts(self, value: Value) -> list[Value]:
        """The outermost parts of its expression that could have a name."""
        found = list(self._operands[value])
        for part in found:
            found += self._operands[part] if part in self._repeated else ()
        return [part for part in found if part in self._places and part not in self.named]

    def reads(self, root: Value) -> list[Value]:
        """The named values that its expression mentions, each as often as it does."""
        if root not in self._reads:
            parts = list(self._operands[root])
            for part in parts:
                parts += () if part in self.named else self._operands.get(part, ())
            self._reads[root] = [part for part in parts if part in self.named]
        return self._reads[root]

    def _by_demand(self) -> list[Value]:
        """Every value after its operands, in the order in which the effects come to need them."""
        phis: list[Value] = []

        def roots() -> Iterator[Value]:
            for block in self._function.blocks:
                yield from (
                    v for v in block.body if _is_effect(v) or (_is_load(v) and v not in self._uses)
                )
            for phi in phis:
                yield from phi.args

        def operands(value: Value | None) -> Iterator[Value]:
            if value is None:
                return roots()
            phis.extend([value] * (value.op is ops.PHI))
            return iter(() if value.op is ops.PHI else self._operands.get(value, ()))

        return [value for value in cfg.postorder(None, operands) if value]

    def _ordered(self) -> dict[Block, list[Value]]:
        order = self._by_demand()
        rank = {value: number for number, value in enumerate(order)}
        statements: dict[Block, list[Value]] = {block: [] for block in self._function.blocks}
        for value in order:
            if value in self._places and (value in self.named or value in self._roots):
                statements[self._places[value][0]].append(value)
        for block, values in statements.items():
            block.phis = sorted(filter(rank.__contains__, block.phis), key=rank.__getitem__)
            values.sort(key=lambda value: (self._places[value][1], _is_effect(value)))
        return {block: self._updates_last(block, values) for block, values in statements.items()}

    def _updates_last(self, block: Block, values: list[Value]) -> list[Value]:
        """A loop's variable is changed after all that read it, so it needs no second name."""
        read = {operand for value in values for operand in self.reads(value)}
        phis = {
            phi.args[header.preds.index(block)]: phi
            for header in block.succs
            if header.dominates(block)
            for phi in header.phis
        }
        last = [v for v in values if v in phis and v not in read and self._places[v][1] == _END]
        if not last:
            return values
        tests = [end.terminator for end in (block, *block.succs) if end.terminator.op is ops.BRANCH]
        tested = {value for test in tests for value in self.reads(test)}
        last.sort(key=lambda value: (value in tested or phis[value] in tested, _is_step(value)))
        readers: dict[Value, list[Value]] = {phis[value]: [] for value in last}
        for value in last:
            for operand in self.reads(value):
                readers.get(operand, []).append(value)
        order = cfg.postorder(None, lambda v: readers[phis[v]] if v else last)
        moved = set(last)
        return [value for value in values if value not in moved] + [v for v in order if v]


def _is_step(value: Value) -> bool:
    return value.op is ops.ADD or value.op is ops.ELEMENT


def _has_results(value: Value) -> bool:
    return value.op is ops.CALL and len(value.callee.results) > 1
