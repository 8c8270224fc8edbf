"""16- and 64-bit division and remainder, which are calls to ptxas's subroutines.

The name says what a subroutine computes, but not in which registers, and ptxas specialises each
copy for its callers. So a copy is run on a few numbers, to see which way of reading it fits.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations, product
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.builder import Builder, float_const
from warplift.ir.core import Block, Function, Value, const
from warplift.ir.ops import Op
from warplift.ir.types import I16, I32, I64, Type

_ROUTINE = re.compile(r"\$__cuda_sm20_(div|rem)_([su])(16|64)(?:_\d+)?$")
# Pairs of dividend and divisor, which narrower operands take the low bits of.
_PROBES = (
    (0x7A3C91E5D2B8C6F1, 0x00000123F456E7AB),
    (0xD6E8FEB86659FD93, 0x00000000000000C5),
    (0x9E3779B97F4A7C15, 0xFFFFFFF18A5B0379),
    (0x5851F42DCC957F2D, 0xFFFFFFFFFFFFFFE3),
    (0xFFFFFFFFFFFFFFFF, 0),
    (0x0000000000001234, 0),
)


class Operand(NamedTuple):
    """One or two values in the subroutine, and how they make an operand."""

    parts: tuple[Value, ...]  # the low one first
    narrow: Type  # the bits of a single part that count
    signed: bool

    def build(self, b: Builder, values: Sequence[Value], type: Type) -> Value:
        if len(values) == 2:
            return b.pack(*values)
        return b.resize(b.resize(values[0], self.narrow), type, self.signed)

    def split(self, b: Builder, number: int) -> list[Value]:
        if len(self.parts) == 2:
            return [const(I32, number), const(I32, number >> 32)]
        return [b.resize(const(self.narrow, number), self.parts[0].type, self.signed)]


class Meaning(NamedTuple):
    """What one result of a subroutine is."""

    op: Op
    type: Type
    dividend: Operand
    divisor: Operand
    is_high: bool

    def build(self, b: Builder, inputs: dict[Value, Value]) -> Value:
        n, d = (
            operand.build(b, [_copy(b, part, inputs) for part in operand.parts], self.type)
            for operand in (self.dividend, self.divisor)
        )
        whole = b.divide(self.op, n, d)
        return b.high(whole) if self.is_high else b.resize(whole, I32)


def meanings(routine: Function) -> dict[int, Meaning]:
    """By the position of the result. Registers that were only scratch space have none."""
    name = _ROUTINE.search(routine.name)
    *body, end = routine.blocks[0].body
    if not name or end.op is not ops.RETURN or not all(value.op.pure for value in body):
        return {}
    op, signed = ops.OPS[name[2] + name[1]], name[2] == "s"
    type = I64 if name[3] == "64" else I32
    divisor = _inputs([value for value in body if value.op is ops.APPROX])
    b, found = Builder(Block()), {}

    @cache
    def run(dividend: Operand, divisor: Operand, probe: tuple[int, int]) -> dict[Value, Value]:
        known: dict[Value, Value] = {}
        for operand, number in zip((dividend, divisor), probe):
            known.update(zip(operand.parts, operand.split(b, number)))
        for value in body:
            if value not in known:
                known[value] = _folded(b, value, [known.get(arg, arg) for arg in value.args])
        return known

    for position, result in enumerate(end.args):
        dividend = [value for value in _inputs([result]) if value not in divisor]
        tops, bottoms = (_operands(parts, type, signed) for parts in (dividend, divisor))
        for n, d, is_high in product(tops, bottoms, (False, True) if type is I64 else (False,)):
            meaning, runs = Meaning(op, type, n, d, is_high), (run(n, d, p) for p in _PROBES)
            if all(known[result] is meaning.build(b, known) for known in runs):
                found[position] = meaning
                break
    return found


def _operands(parts: list[Value], type: Type, signed: bool) -> Iterator[Operand]:
    if [part.type for part in parts] == [I32, I32] and type is I64:
        yield from (Operand(order, I64, signed) for order in permutations(parts))
    elif len(parts) == 1 and parts[0].type in (I16, I32, I64):
        if type is I32:
            yield Operand((parts[0],), I16, signed)
        else:
            yield from (Operand((parts[0],), parts[0].type, sign) for sign in (False, True))


def _inputs(results: list[Value]) -> list[Value]:
    """The arguments and the constant memory that these values depend on."""
    found, seen = list(results), set(results)
    for value in found:
        if value.op is not ops.READ:
            found += [arg for arg in dict.fromkeys(value.args) if arg not in seen]
            seen.update(value.args)
    return [value for value in found if value.op is ops.ARGUMENT or value.op is ops.READ]


def _folded(b: Builder, value: Value, args: list[Value]) -> Value:
    if value.op is ops.APPROX and value.attr == "rcp":
        return b.binary(ops.FDIV, float_const(value.type, 1), args[0])
    return b.emit(value.op, value.type, *args, attr=value.attr)


def _copy(b: Builder, value: Value, inputs: dict[Value, Value]) -> Value:
    if value in inputs or value.block is None:
        return inputs.get(value, value)
    return b.emit(value.op, value.type, *(_copy(b, x, inputs) for x in value.args), attr=value.attr)


def bypass_subroutine(call: Value, results: list[Value], known: dict[int, Meaning]) -> None:
    """Compute the results before the call, which is left with them unused."""
    block = call.block
    assert block is not None
    position, b = block.body.index(call), Builder(block)
    block.body, rest = block.body[:position], block.body[position:]
    b.location = call.location
    inputs = dict(zip(call.attr.arguments, (arg.resolved() for arg in call.args)))
    for result in results:
        if result.attr in known:
            result.forward = known[result.attr].build(b, inputs)
    block.body += rest
