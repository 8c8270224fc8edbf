"""Checks the invariants that every pass may assume and must keep.

- Each block ends in its only terminator, which has as many successors as its op needs.
- `preds` and `succs` mirror each other, no edge appears twice, and none leads to the entry.
- A phi has one operand per predecessor.
- Each operand is defined in this function, has not been replaced, and dominates its use.
- The attribute has the op's attribute type.
- Operand and result types fit the op's signature, or what its attribute says where that has a `*`.
- Calls and returns fit their function, and an `output` or a `result` fits what it reads.
"""

from collections.abc import Iterator
from functools import cache

from warplift.ir import cfg, ops
from warplift.ir.attributes import checker
from warplift.ir.core import Block, Function, Module, Value
from warplift.ir.op import Op
from warplift.ir.types import I1, I32, SHARED, VOID, Type

_SUCCESSORS: dict[Op, int] = {ops.JUMP: 1, ops.BRANCH: 2, ops.RETURN: 0, ops.EXIT: 0, ops.TRAP: 0}
_KINDS = {"I": "int", "J": "int", "F": "float", "G": "float", "P": "pointer", "Q": "pointer"}
_ONLY_ATOMIC = tuple(map(ops.Operation, ("inc", "dec", "xchg", "fadd", "fmin", "fmax")))


class InvalidIR(Exception):
    """A front end or a pass broke an invariant."""


def verify(module: Module, when: str = "") -> None:
    for function in module.functions:
        for problem in _problems(function):
            raise InvalidIR(f"{when}{function.name}: {problem}")


def _problems(function: Function) -> Iterator[str]:
    for block in function.blocks:
        yield from _shape_problems(function, block)
    cfg.find_dominators(function)
    position = {value: number for number, value in enumerate(function.values())}
    arguments = set(function.arguments)
    for block in function.blocks:
        for value in block.phis + block.body:
            if value.block is not block:
                yield f"{value} from {value.location} names another block as its own"
            for index, arg in enumerate(value.args):
                if arg in arguments or arg.op in (ops.CONST, ops.UNDEF, ops.SYMBOL):
                    continue
                if arg.forward is not None or arg not in position or arg.block is None:
                    yield f"{value} from {value.location} uses {arg}, which is not in the function"
                elif value.op is ops.PHI:
                    if not arg.block.dominates(block.preds[index]):
                        yield f"{value} from {value.location}: {arg} does not dominate its edge"
                elif not arg.block.dominates(block) or position[arg] >= position[value]:
                    yield f"{value} from {value.location} uses {arg}, which does not dominate it"
            if not checker(value.op.attribute)(value.attr):
                yield f"{value} from {value.location} needs a {value.op.attribute.__name__}"
            elif not _well_typed(function, value):
                types = ", ".join(str(arg.type) for arg in value.args)
                yield f"{value} from {value.location} cannot take ({types})"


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
        return types == [argument.type for argument in value.callee.arguments]
    if op is ops.RETURN:
        return types == function.results
    if op is ops.RESULT or op is ops.OUTPUT:
        if types == [VOID] and isinstance(value.args[0].attr, ops.Tiles) and result.bits == 32:
            result = I32  # a tile's register may have any type of that size
        return len(types) == 1 and _outputs(value.args[0])[value.imm : value.imm + 1] == [result]
    if op.operands == ("*",):
        return _fits(op.result, result, {}) and _mixed_operands_fit(value, types)
    return _signature_fits(op, result, *types) and _details_fit(value)


def _outputs(value: Value) -> list[Type]:
    """The types of the results of an op that has several."""
    if hasattr(value.attr, "result_types"):
        return list(value.attr.result_types)
    match value.attr:
        case Function(results=results):
            return results
        case ops.Tiles(registers=count):
            return [I32] * (4 if value.op.name == "to_rows" else count)
    return [I32, I1] if value.op is ops.ELECT else [arg.type for arg in value.args]


def _mixed_operands_fit(value: Value, types: list[Type]) -> bool:
    if hasattr(value.attr, "operand_types"):
        return types == list(value.attr.operand_types)
    if hasattr(value.attr, "takes"):
        return bool(value.attr.takes(types))
    if isinstance(form := value.attr, ops.Tiles):
        return types[:1] == [SHARED] and [t.bits for t in types[1:]] == [32] * form.registers
    return VOID not in types


@cache
def _signature_fits(op: Op, result: Type, *types: Type) -> bool:
    expected = list(op.operands)
    if expected[-1:] == ["..."]:
        expected = expected[:-2] + expected[-2:-1] * (len(types) - len(expected) + 2)
    bound: dict[str, Type] = {}
    pairs = zip([*expected, op.result], [*types, result])
    return len(types) == len(expected) and all(_fits(*pair, bound) for pair in pairs)


def _fits(pattern: str, type: Type, bound: dict[str, Type]) -> bool:
    if not pattern.isupper():
        return type.name == pattern
    kind = type.element.kind if pattern in "FG" else type.kind
    return bound.setdefault(pattern, type) is type and _KINDS.get(pattern, kind) == kind


def _details_fit(value: Value) -> bool:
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
        return source.element is result and 0 <= value.imm < source.count
    if op is ops.SWITCH:
        targets = range(len(value.block.succs) if value.block else 0)
        return all(target in targets for _, target in value.attr_as(ops.Cases))
    if op is ops.REDUCE:
        return value.attr_as(ops.Reduction).operation not in _ONLY_ATOMIC
    return True
