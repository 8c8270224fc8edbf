"""Backward slices of a function, in a hashable form that can key a cache."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Block, Function, Value, const
from warplift.ir.op import Op
from warplift.ir.ops import CONST
from warplift.ir.types import Type

_MAX_STEPS = 500
_MAX_DEPTH = 130
_OUTSIDE = frozenset({ops.ARGUMENT, ops.SYMBOL, ops.UNDEF})
_MOVES = frozenset({
    ops.BITCAST, ops.PACK, ops.TRUNC, ops.HIGH, ops.ZEXT, ops.SEXT, ops.FNEG, ops.FABS, ops.READ,
    ops.ELEMENT,
})  # fmt: skip
_EDITS = frozenset({ops.AND, ops.XOR, ops.LSHR, ops.ASHR, ops.FSHL, ops.FSHR, ops.PERMUTE})


class Step(NamedTuple):
    op: Op
    type: Type
    attr: Any  # an input's is its number
    operands: tuple[int, ...]


class Dataflow(NamedTuple):
    steps: tuple[Step, ...]
    roots: tuple[int, ...]

    def values(
        self, inputs: Sequence[Value] = (), literal: Callable[[Value], Value] = lambda x: x
    ) -> tuple[list[Value], list[Value]]:
        """The roots and inputs as IR again, in no block. Inputs and literals may be replaced."""
        made: list[Value] = []
        for op, type, attr, operands in self.steps:
            if op is CONST or (op is ops.ARGUMENT and inputs):
                made.append(literal(const(type, attr)) if op is CONST else inputs[attr])
            else:
                made.append(Value(op, type, [made[n] for n in operands], attr))
        return [made[n] for n in self.roots], [x for x in made if x.op is ops.ARGUMENT]


class Slice(NamedTuple):
    dataflow: Dataflow
    inputs: list[Value]  # what each input of the dataflow is in the function

    def inputs_at(self, b: Builder, call: Value) -> list[Value]:
        """The inputs of a function's results, as they are at one of its calls."""
        passed = dict(zip(call.callee.arguments, (arg.resolved() for arg in call.args)))

        def copy(value: Value) -> Value:
            if value in passed or value.block is None:
                return passed.get(value, value)
            return b.emit(value.op, value.type, *map(copy, value.args), attr=value.attr)

        return [copy(value) for value in self.inputs]


def inputs_of(values: Iterable[Value]) -> list[Value]:
    """The inputs that these values of a dataflow depend on, in order."""
    found = cfg.reachable(values, lambda value: value.args)
    return sorted((x for x in found if x.op is ops.ARGUMENT), key=lambda x: x.imm)


class _TooLarge(Exception):
    pass


def backward_slice(roots: Iterable[Value], inputs: Collection[Value] = ()) -> Slice | None:
    """The slice stops at `inputs` and at impure ops. None if it is too large."""
    return _Slicer(lambda x: x in inputs or not x.op.pure).slice(roots)


def sources(values: Iterable[Value]) -> set[Value]:
    """The values that these are made from by moves and changes of sign or width alone."""
    found, pending = set(), list(values)
    for value in pending:
        value = value.resolved()
        varying = [arg for arg in value.args if arg.resolved().op is not CONST]
        if value.op in _MOVES or (value.op in _EDITS and len(varying) == 1) or _negates(value):
            pending += varying
        else:
            found.add(value)
    return found


def _negates(value: Value) -> bool:
    return value.op is ops.FADD and value.args[1] is const(value.type, value.type.sign_bit)


def slice_results(function: Function) -> Slice | None:
    """The results of a pure, loop-free function, with selects for branches and reads as inputs."""
    cfg.find_dominators(function)
    position = {block: n for n, block in enumerate(function.blocks)}
    for block in function.blocks:
        *body, end = block.body
        if end.op not in (ops.JUMP, ops.BRANCH, ops.RETURN) or not all(x.op.pure for x in body):
            return None
        if any(position[successor] <= position[block] for successor in block.succs):
            return None
    ends = [block for block in function.blocks if block.terminator.op is ops.RETURN]
    results = (
        chosen(function.blocks[0], {(end, None): end.terminator.args[n] for end in ends})
        for n in range(len(function.results))
    )
    return _Slicer(lambda x: x.op is ops.READ).slice(results)


def chosen(start: Block, by_edge: dict[tuple[Block, Block | None], Value]) -> Value:
    """A tree of selects for the value of the edge taken after `start`. An edge to None returns.

    On the ways from `start` to those edges there must be no loop and no switch.
    """
    found: dict[Block, Value | None] = {}
    last = {source for source, _ in by_edge}
    leading = cfg.reachable(last, lambda block: () if block is start else block.preds)

    def onward(block: Block) -> list[Block]:
        return [to for to in block.succs if to in leading and (block, to) not in by_edge]

    for block in cfg.postorder(start, onward):
        targets: Sequence[Block | None] = block.succs or [None] * (block in last)
        arms = [by_edge.get((block, to)) or (found.get(to) if to else None) for to in targets]
        taken = list(dict.fromkeys(arm for arm in arms if arm))
        if len(taken) == 2:
            taken = [Value(ops.SELECT, taken[0].type, (block.terminator.args[0], *taken))]
        found[block] = taken[0] if taken else None
    result = found[start]
    assert result is not None
    return result


class _Slicer:
    def __init__(self, is_input: Callable[[Value], bool]) -> None:
        self.is_input = is_input
        self.inputs: list[Value] = []
        self.steps: dict[Step, int] = {}
        self.numbers: dict[Value, int] = {}

    def slice(self, roots: Iterable[Value]) -> Slice | None:
        try:
            numbers = tuple(self._number(root, 0) for root in roots)
        except _TooLarge:
            return None
        return Slice(Dataflow(tuple(self.steps), numbers), self.inputs)

    def _number(self, value: Value, depth: int) -> int:
        value = value.resolved()
        if value in self.numbers:
            return self.numbers[value]
        if depth > _MAX_DEPTH or len(self.steps) > _MAX_STEPS:
            raise _TooLarge
        op, block = value.op, value.block
        if op is not CONST and (op in _OUTSIDE or self.is_input(value)):
            step = Step(ops.ARGUMENT, value.type, len(self.inputs), ())
            self.inputs.append(value)
        elif op is ops.PHI:
            assert block is not None and block.idom is not None
            edges = zip(block.preds, value.args)
            choice = chosen(block.idom, {(source, block): arg for source, arg in edges})
            self.numbers[value] = self._number(choice, depth + 1)
            return self.numbers[value]
        else:
            operands = tuple([self._number(arg, depth + 1) for arg in value.args])
            step = Step(op, value.type, value.attr, operands)
        self.numbers[value] = self.steps.setdefault(step, len(self.steps))
        return self.numbers[value]
