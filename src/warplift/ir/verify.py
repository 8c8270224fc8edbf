"""Checks the invariants that every pass may assume and must keep.

- Each block ends in its only terminator, which has as many successors as its op needs.
- `preds` and `succs` mirror each other, no edge appears twice, and none leads to the entry.
- A phi has one operand per predecessor.
- Each operand is defined in this function, has not been replaced, and dominates its use.
- Operand and result types fit the op's signature, and calls and returns fit their function.
"""

from __future__ import annotations

from collections.abc import Iterator

from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Module, Value
from warplift.ir.types import Type

_SUCCESSORS = {ops.JUMP: 1, ops.BRANCH: 2, ops.RETURN: 0, ops.EXIT: 0, ops.TRAP: 0}
_KINDS = {"I": "int", "J": "int", "F": "float", "G": "float", "P": "pointer", "Q": "pointer"}


class InvalidIR(Exception):
    """A front end or a pass broke an invariant."""


def verify(module: Module) -> None:
    for function in module.functions:
        for problem in _problems(function):
            raise InvalidIR(f"{function.name}: {problem}")


def _problems(function: Function) -> Iterator[str]:
    for block in function.blocks:
        yield from _shape_problems(function, block)
    cfg.find_dominators(function)
    position = {value: number for number, value in enumerate(function.values())}
    arguments = set(function.arguments)
    for block in function.blocks:
        for value in block.phis + block.body:
            where = f"{value} from {value.location}"
            if value.block is not block:
                yield f"{where} names another block as its own"
            for index, arg in enumerate(value.args):
                if arg in arguments or arg.op in (ops.CONST, ops.UNDEF, ops.SYMBOL):
                    continue
                if arg.forward is not None or arg not in position or arg.block is None:
                    yield f"{where} uses {arg}, which is not in the function"
                elif value.op is ops.PHI:
                    if not arg.block.dominates(block.preds[index]):
                        yield f"{where} takes {arg} along an edge that it does not dominate"
                elif not arg.block.dominates(block) or position[arg] >= position[value]:
                    yield f"{where} uses {arg}, which does not dominate it"
            if not _well_typed(function, value):
                yield f"{where} cannot take ({', '.join(str(arg.type) for arg in value.args)})"


def _shape_problems(function: Function, block: Block) -> Iterator[str]:
    ends = [value for value in block.body if value.op.effect == "terminator"]
    if not ends or ends != block.body[-1:]:
        yield "a block does not end in its only terminator"
    if len(block.succs) != _SUCCESSORS.get(block.terminator.op, len(block.succs)):
        yield f"{block.terminator} has {len(block.succs)} successors"
    if any(successor.preds.count(block) != 1 for successor in block.succs) or any(
        predecessor.succs.count(block) != 1 for predecessor in block.preds
    ):
        yield "an edge is doubled, or known at one end only"
    if function.blocks[0] in block.succs:
        yield "a block jumps to the entry"
    if any(len(phi.args) != len(block.preds) for phi in block.phis):
        yield "a phi does not have one operand per predecessor"


def _well_typed(function: Function, value: Value) -> bool:
    op, result = value.op, value.type
    types = [arg.type for arg in value.args]
    if op is ops.CALL:
        return types == [argument.type for argument in value.attr.arguments]
    if op is ops.RETURN:
        return types == function.results
    if op is ops.RESULT:
        return value.args[0].op is ops.CALL and value.args[0].attr.results[value.attr] is result
    if op.operands == ("*",):
        return result.name == op.result
    expected = list(op.operands)
    if expected[-1:] == ["..."]:
        expected = expected[:-2] + expected[-2:-1] * (len(types) - len(expected) + 2)
    bound: dict[str, Type] = {}
    return (
        len(types) == len(expected)
        and all(_fits(*pair, bound) for pair in zip([*expected, op.result], [*types, result]))
        and _sizes_fit(value)
    )


def _fits(pattern: str, type: Type, bound: dict[str, Type]) -> bool:
    if not pattern.isupper():
        return type.name == pattern
    kind = type.element.kind if pattern in "FG" else type.kind
    return bound.setdefault(pattern, type) is type and _KINDS.get(pattern, kind) == kind


def _sizes_fit(value: Value) -> bool:
    op, result = value.op, value.type
    source = value.args[0].type if value.args else result
    if op is ops.BITCAST:
        return source.bits == result.bits and "pointer" not in (source.kind, result.kind)
    if op is ops.TRUNC:
        return source.bits > result.bits
    if op is ops.ZEXT or op is ops.SEXT:
        return source.bits < result.bits
    if op is ops.VECTOR:
        return result.element is source and result.count == len(value.args)
    if op is ops.EXTRACT:
        return source.element is result and 0 <= value.attr < source.count
    return True
