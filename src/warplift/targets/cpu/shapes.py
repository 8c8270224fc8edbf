"""Divergence analysis: the *shape* of a value is how it varies across the lanes of a warp.

A value is *exact* if each lane's differs from lane 0's by an offset known here; it is *uniform* if
those are all zero. Exact values are computed once per warp, as scalars. The rest are vectors, with
perhaps a stride within each row of the block: proved, or a guess that accesses test at run time.

The block's shape is known, so whatever depends on nothing but the thread's index is simply worked
out for every thread. That covers any arithmetic on it without a rule for each.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from warplift.analysis.loops import Loop
from warplift.analysis.thread_tables import (
    ARITHMETIC,
    Table,
    as_signed,
    tabulate,
    thread_indices,
    trailing_zeros,
)
from warplift.analysis.worklist import Worklist
from warplift.ir import ops
from warplift.ir.core import Block, Function, Value, signed, signed_value
from warplift.ir.ops import CONST, Special
from warplift.ir.types import I1
from warplift.passes.legalize.spilling import RESTORE, SAVE
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.ops import Memory, Place
from warplift.targets.cpu.quotients import QUOTIENT, REMAINDER
from warplift.targets.cpu.schedule import Schedule

ZEROS = (0,) * LANES
_FACTS = attrgetter("offsets", "stride", "zero_bits", "proved", "row_zero_bits")


@dataclass(frozen=True, eq=False, slots=True)
class Shape:
    offsets: tuple[int, ...] | None = None
    stride: int | None = None  # from lane to lane within a row of the block
    zero_bits: int = 0  # how many low bits of lane 0's value are known to be zero
    table: Table | None = None
    proved: bool = False  # the stride holds in every lane, active or not
    row_zero_bits: int = 0  # as `zero_bits`, for the first lane of every row

    @property
    def exact(self) -> bool:
        return self.offsets is not None

    @property
    def uniform(self) -> bool:
        return self.offsets == ZEROS

    def never_carries(self, bits: int) -> bool:
        """Whether it is exact, with offsets that only fill low bits which are zero in lane 0."""
        room = 1 << min(self.zero_bits, bits - 1)
        return self.offsets is not None and 0 <= min(self.offsets) <= max(self.offsets) < room

    def same(self, other: Shape) -> bool:
        return _FACTS(self) == _FACTS(other) and (self.table is None) == (other.table is None)


VARYING = Shape()
_CONSTANTS = [Shape(ZEROS, 0, zero_bits, None, True, zero_bits) for zero_bits in range(65)]
UNIFORM = _CONSTANTS[0]
_CLAMPS = frozenset({ops.SELECT, ops.SMIN, ops.SMAX, ops.UMIN, ops.UMAX})
_ALWAYS_UNIFORM = frozenset({
    ops.ACTIVE_MASK, ops.CLOCK, cpu.INPUT, cpu.LANE_BITS, ops.LIVING, cpu.MET, cpu.POSITION,
    cpu.SHOULD_YIELD, cpu.RANK,
})  # fmt: skip


def _in_rows(stride: int | None, zero_bits: int) -> Shape:
    return Shape(stride=stride, proved=True, row_zero_bits=min(zero_bits, 64))


class Shapes:
    def __init__(
        self,
        function: Function,
        loops: list[Loop],
        block: tuple[int, int, int],
        lockstep: bool = True,
    ) -> None:
        self.schedule = Schedule(function, loops)
        self.lockstep = lockstep
        self.known: dict[Value, Shape] = {}
        self.row = block[0] if block[0] in (8, 16) and block[1] * block[2] > 1 else LANES
        self.indices = thread_indices(block)
        self._solve()

    def __getitem__(self, value: Value) -> Shape:
        shape = self.known.get(value)
        if shape is None:  # a constant, or a value that no lane computes
            is_integer = value.op is CONST and value.type.kind == "int"
            shape = _CONSTANTS[trailing_zeros(value.imm)] if is_integer else UNIFORM
        return shape

    def _solve(self) -> None:
        """Start from everything being uniform, and give that up only where it must go."""
        schedule, known = self.schedule, self.known
        values = [value for block in schedule.order for value in block.phis + block.body]
        pending, dependents = Worklist(values), self._dependents(values)
        schedule.update()
        while pending:
            for value in pending:
                if value.op.effect == "terminator":
                    assert value.block is not None
                    if len(value.block.succs) > 1 and not self[value.args[0]].uniform:
                        schedule.diverge(value.block)
                    continue
                old = known.get(value)
                shape = None if old is VARYING else self._shape(value)
                if shape is not None and shape is not old and not (old and shape.same(old)):
                    known[value] = shape
                    for dependent in dependents[value]:
                        pending.add(dependent)
            for place in schedule.update():
                for dependent in dependents[place]:
                    pending.add(dependent)

    def _dependents(self, values: list[Value]) -> dict[Value | Block | Loop, list[Value]]:
        """Whose shape may change with a value's, or once lanes part in a block or a loop."""
        found: dict[Value | Block | Loop, list[Value]] = defaultdict(list)
        for value in values:
            assert value.block is not None
            causes: list[Value | Block | Loop] = [*value.args]
            if value.op is ops.PHI:
                causes += [value, value.block]
            elif value.op is RESTORE:
                causes.append(value.attr_as(Value))
            elif value.op is SAVE or value.op is cpu.LIVE_OUT:
                causes += self.schedule.loops_left(value)
            for cause in causes:
                found[cause].append(value)
        return found

    def table(self, value: Value) -> Any:
        """Its bits in every thread, if they are known."""
        return np.uint64(value.imm) if value.op is CONST else self[value].table

    def _shape(self, value: Value) -> Shape | None:
        """None if it depends on a value that has no shape yet."""
        op, known = value.op, self.known
        if op is ops.PHI:
            return self._merge(value)
        if op is RESTORE:
            return known.get(value.attr_as(Value))
        args = []
        for arg in value.args:
            if (shape := known.get(arg)) is None and arg.block is not None:
                return None
            args.append(shape or self[arg])
        if op is SAVE or op is cpu.LIVE_OUT:
            if self.schedule.leaves_divergent_loop(value) or (op is SAVE and not self.lockstep):
                return Shape(stride=args[0].stride)
            return args[0]
        if op is ops.SPECIAL:
            table = self.indices.get(value.attr_as(Special))
            return UNIFORM if table is None else self._from_table(table, 32)
        if op in _ALWAYS_UNIFORM:
            return UNIFORM
        if op.pure:
            return self._pure(value, args)
        if op is cpu.LOAD and (memory := value.attr_as(Place).memory) is not Memory.LOCAL:
            # A generic address may be one on the stack, which differs by lane.
            if memory is not Memory.GENERIC and args[0].uniform and args[1].uniform:
                return UNIFORM
            return Shape(stride=0) if args[1].stride == 0 else VARYING
        if op is cpu.FROM_LANE or op is cpu.REDUCE or op is cpu.TALLIED:
            return UNIFORM if args[op is not cpu.TALLIED].uniform else VARYING
        return VARYING

    def _merge(self, phi: Value) -> Shape | None:
        args = [
            a for a in phi.args if a.op is not ops.UNDEF and (a.block is None or a in self.known)
        ]
        if not args:
            # A cycle that starts from nothing but undefined values must start somewhere.
            return UNIFORM if any(arg.op is ops.UNDEF for arg in phi.args) else None
        shapes = [self[arg] for arg in args] + ([self.known[phi]] if phi in self.known else [])
        offsets = {shape.offsets for shape in shapes}
        merging = phi.block in self.schedule.merging
        strides = {shape.stride for shape in shapes}
        row_zero_bits = min(shape.row_zero_bits for shape in shapes)
        if len(offsets) == 1 and shapes[0].exact and not merging:
            zero_bits = min(shape.zero_bits for shape in shapes)
            return replace(shapes[0], zero_bits=zero_bits, table=None, row_zero_bits=row_zero_bits)
        if len(strides) == 1 and all(shape.proved for shape in shapes) and not merging:
            return _in_rows(strides.pop(), row_zero_bits)
        if strides != {0} or merging:
            strides.discard(0)
        return Shape(stride=strides.pop()) if len(strides) == 1 and None not in strides else VARYING

    def _from_table(self, table: Table, bits: int) -> Shape:
        differences = as_signed(table - table[:, :1], bits)
        if (differences != differences[0]).any() or (bits == 1 and differences.any()):
            steps = np.diff(differences.reshape(-1, self.row)).ravel()
            return Shape(None, int(np.median(steps)) or None, 0, table)
        zero_bits = trailing_zeros(int(np.bitwise_or.reduce(table[:, 0])))
        return replace(self._exact(differences[0].tolist(), bits, zero_bits), table=table)

    def _exact(self, offsets: list[int], bits: int, zero_bits: int) -> Shape:
        mask = (1 << bits) - 1
        offsets = [signed(offset & mask, bits) for offset in offsets]
        steps = {offsets[n] - offsets[n - 1] for n in range(LANES) if n % self.row}
        stride, zero_bits = steps.pop() if len(steps) == 1 else None, min(zero_bits, 64)
        row_zero_bits = min(zero_bits, *map(trailing_zeros, offsets[:: self.row]))
        return Shape(tuple(offsets), stride, zero_bits, None, stride is not None, row_zero_bits)

    def _pure(self, value: Value, args: list[Shape]) -> Shape:
        type = value.type
        if args and args[-1] is VARYING and value.op not in _CLAMPS:
            return VARYING  # the commonest case, of which nothing below can make more
        if type.kind == "int":
            if any(arg.table is not None for arg in args):  # and not just constants
                tables = [self.table(arg) for arg in value.args]
                if all(table is not None for table in tables):
                    if (table := tabulate(value, tables)) is not None:
                        return self._from_table(table, type.bits)
            if type is not I1 and all(arg.exact for arg in args):
                if (shape := self._affine(value, args)) is not None:
                    return shape
        if all(arg.uniform for arg in args):
            return UNIFORM
        stride = _guess_stride(value, [arg.stride for arg in args])
        if stride is not None and all(arg.proved for arg in args):
            if (zero_bits := self._prove_stride(value, args)) is not None:
                return _in_rows(stride, zero_bits)
        return VARYING if stride is None else Shape(stride=stride)

    def _prove_stride(self, value: Value, args: list[Shape]) -> int | None:
        """The result's `row_zero_bits`, if what its operands' strides suggest is certain."""
        op, x, y = value.op, args[0], args[-1]
        if op is ops.ADD or op is ops.SUB:
            return min(x.row_zero_bits, y.row_zero_bits)
        if op is ops.MUL:
            return x.row_zero_bits + y.row_zero_bits
        if op is ops.SHL and value.args[1].op is CONST:
            return x.row_zero_bits + int(value.args[1].imm)
        if op is ops.ZEXT or op is ops.SEXT:  # the steps must not carry out of the zero bits
            room = 1 << min(x.row_zero_bits, value.args[0].type.bits - 1)
            return x.row_zero_bits if 0 <= (x.stride or 0) * (self.row - 1) < room else None
        return 0 if op is ops.TRUNC or not any(arg.stride for arg in args) else None

    def _affine(self, value: Value, args: list[Shape]) -> Shape | None:
        op, bits, x, y = value.op, value.type.bits, args[0], args[-1]
        assert x.offsets is not None and y.offsets is not None
        number = value.args[-1].imm if value.args[-1].op is CONST else None
        if op is ops.ADD or op is ops.SUB:
            offsets = list(map(ARITHMETIC[op], x.offsets, y.offsets))
            zero_bits = min(x.zero_bits, y.zero_bits)
        elif op is ops.MUL and (number is not None or (x.uniform and y.uniform)):
            offsets, zero_bits = [n * (number or 0) for n in x.offsets], x.zero_bits + y.zero_bits
        elif op is ops.SHL and number is not None and number < bits:
            offsets, zero_bits = [n << number for n in x.offsets], x.zero_bits + number
        elif op is ops.TRUNC:
            offsets, zero_bits = list(x.offsets), x.zero_bits
        elif op is ops.SELECT and x.uniform and args[1].offsets == y.offsets:
            offsets, zero_bits = list(y.offsets), min(args[1].zero_bits, y.zero_bits)
        elif not x.never_carries(value.args[0].type.bits):
            return None
        elif op is ops.ZEXT or op is ops.SEXT:
            offsets, zero_bits = list(x.offsets), x.zero_bits
        elif op is ops.AND and number is not None:
            offsets, zero_bits = [n & number for n in x.offsets], max(x.zero_bits, y.zero_bits)
        elif op in (ops.LSHR, ops.ASHR) and number is not None and number < bits:
            offsets, zero_bits = [n >> number for n in x.offsets], max(x.zero_bits - number, 0)
        else:
            return None
        if not any(offsets):
            return _CONSTANTS[min(zero_bits, 64)]
        return self._exact(offsets, bits, zero_bits)


def _guess_stride(value: Value, strides: list[int | None]) -> int | None:
    op, last = value.op, value.args[-1]
    if all(stride == 0 for stride in strides):
        return 0
    if op in _CLAMPS:  # clamped at an edge, perhaps
        moving = set(strides[-2:]) - {0}
        return moving.pop() if len(moving) == 1 else None
    if op is QUOTIENT or op is REMAINDER:
        _, dividend, divisor = strides
        return None if divisor != 0 or dividend is None else dividend * (op is REMAINDER)
    x, y = strides[0], strides[-1]
    if x is None or y is None:
        return None
    if op is ops.ADD or op is ops.SUB:
        return x + y if op is ops.ADD else x - y
    if last.op is CONST and (op is ops.MUL or (op is ops.SHL and last.imm < 32)):
        return x * (signed_value(last) if op is ops.MUL else 1 << last.imm)
    return x if op in (ops.ZEXT, ops.SEXT, ops.TRUNC, ops.PACK) else None
