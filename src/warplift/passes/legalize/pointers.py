"""Lowers pointers to integers, for targets that have no generic address space.

A shared or local pointer becomes a 32-bit offset. As a generic address it lies in a *window*, above
every real address, so an access can tell the three spaces apart.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import ZERO, Function, Value, const, undef
from warplift.ir.ops import IntCC
from warplift.ir.types import I32, I64, Type, vector
from warplift.passes.rewrite import rewrite

SHARED_WINDOW = 0x7FF1 << 48
LOCAL_WINDOW = 0x7FF2 << 48
HALVES = Rules()  # lower the pairs of 16-bit floats to integer words


class PointerLowering:
    def __init__(self, spaces: Collection[str], shared_origin: int) -> None:
        self.spaces = spaces
        self.windows = {"shared": SHARED_WINDOW + shared_origin, "local": LOCAL_WINDOW}
        self.space_of: dict[Value, str] = {}  # where each value's first operand pointed
        self._cast_to: dict[Value, str] = {}
        # In a cluster, the shared window has all the blocks, and offsets count from the own one.
        self.rank: Callable[[Builder], Value] | None = None

    def plain(self, type: Type) -> Type:
        if type.element.kind != "pointer" or type.element.space not in self.spaces:
            return type
        if type.count > 1:
            return vector(I64, type.count)
        return I32 if type.space in self.windows else I64

    def run(self, function: Function, leaves: dict[Value, Value], accesses: Rules) -> None:
        """`leaves` replace arguments and symbols. The rules `accesses` must lower each access."""

        def leaf(arg: Value) -> Value:
            if arg in leaves or arg.block is not None or (type := self.plain(arg.type)) is arg.type:
                return leaves.get(arg, arg)
            if arg.op is ops.UNDEF:
                return undef(type)
            return const(type, arg.imm if arg.op is ops.CONST else 0)

        values = list(function.values())
        for value in values:
            if value.args and value.args[0].type.kind == "pointer":
                self.space_of[value] = value.args[0].type.space
                self._cast_to[value] = value.type.space
            value.args = [leaf(arg) for arg in value.args]
        for value in values:
            value.type = self.plain(value.type)
        rules = Rules()
        rules.on(ops.ELEMENT)(_element)
        rules.on(ops.SPACECAST)(self._change_space)
        rules.on(ops.PTRTOINT, ops.INTTOPTR)(_same_number)
        rules.on(ops.FRAME)(lambda b, value: ZERO)
        rules.on(ops.IN_SPACE)(lambda b, x: self.in_space(b, x.args[0], x.attr_as(Type).space))
        rules.on(ops.IN_CLUSTER)(lambda b, x: self._in_window(b, x.args[0], "shared"))
        rewrite(function, rules.then(accesses).then(HALVES).then(IDENTITIES))

    def _change_space(self, b: Builder, value: Value) -> Value:
        (address,) = value.args
        if address.type.kind == "pointer":
            return address
        if self._cast_to[value] in self.windows:
            return self.within(b, address, self._cast_to[value])
        space = self.space_of[value]
        address = b.add(address, self._own_start(b, space))
        return b.add(b.resize(address, I64), self.windows.get(space, 0))

    def _own_start(self, b: Builder, space: str) -> Value | int:
        return b.shl(self.rank(b), ops.RANK_SHIFT) if self.rank and space == "shared" else 0

    def within(self, b: Builder, address: Value, space: str) -> Value:
        offset = b.low(b.sub(address, self.windows[space]))
        return b.sub(offset, self._own_start(b, space)) if self.rank else offset

    def in_space(self, b: Builder, address: Value, space: str) -> Value:
        inside = self._in_window(b, address, space)
        if not self.rank or space != "shared":
            return inside
        rank = b.lshr(b.low(b.cast(address, I64)), ops.RANK_SHIFT)
        return b.and_(inside, b.icmp(IntCC.EQ, rank, self.rank(b)))

    def _in_window(self, b: Builder, address: Value, space: str) -> Value:
        window = b.high(b.cast(address, I64))
        if space == "global":
            return b.icmp(IntCC.ULT, window, SHARED_WINDOW >> 32)
        return b.icmp(IntCC.EQ, window, self.windows[space] >> 32)


def root_and_steps(address: Value) -> tuple[Value, list[Value]]:
    """An address's base pointer, and the chain of `element` ops between the two."""
    steps = []
    while address.op is ops.ELEMENT:
        steps.append(address)
        address = address.args[0]
    return address, steps


def fixed_offset(steps: list[Value]) -> int | None:
    if any(step.args[1].op is not ops.CONST for step in steps):
        return None
    return sum(step.args[1].imm * step.attr_as(Type).size for step in steps) & I32.mask


def _element(b: Builder, value: Value) -> Value | None:
    address, index = value.args
    if address.type.kind == "pointer":
        return None
    shift = value.attr_as(Type).size.bit_length() - 1
    return b.add(address, b.shl(b.resize(index, address.type, signed=True), shift))


def _same_number(b: Builder, value: Value) -> Value | None:
    (x,) = value.args
    return None if "pointer" in (x.type.kind, value.type.kind) else b.resize(x, value.type)


@HALVES.on(ops.VECTOR)
def _join_halves(b: Builder, value: Value) -> Value | None:
    if value.type.bits > 32:
        return None
    low, high = (b.resize(b.bits(half), I32) for half in value.args)
    return b.cast(b.or_(low, b.shl(high, 16)), value.type)


@HALVES.on(ops.EXTRACT)
def _take_half(b: Builder, value: Value) -> Value | None:
    (pair,) = value.args
    if pair.op is ops.UNDEF:
        return undef(value.type)
    return b.field(b.bits(pair), 16 * value.imm, value.type) if pair.type.bits == 32 else None
