"""The IR builder, which folds constants, applies rewrite rules and merges equal values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from warplift.ir import floats, ops
from warplift.ir.core import TRUE, ZERO, Block, Location, Value, const, undef
from warplift.ir.evaluate import evaluate
from warplift.ir.op import A, Op
from warplift.ir.ops import CONST, Access, FloatCC, FloatMode, IntCC, Ordering, Rounding
from warplift.ir.types import I1, I8, I32, I64, INTEGERS, VOID, Type, vector

Operand = Value | int  # a number takes the type of the operand beside it
NEAREST = FloatMode()
PLAIN = Access()

# A rule gets a value that is not yet placed, with any constant of a commutative op on the right.
# It returns an equal value, or None.
Rule = Callable[["Builder", Value], Value | None]


class Rules(dict[Op, tuple[Rule, ...]]):
    """Rewrites indexed by op. `@rules.on(op)` adds one after those already there."""

    def on(self, *matched: Op) -> Callable[[Rule], Rule]:
        def add(rule: Rule) -> Rule:
            for op in matched:
                self[op] = (*self.get(op, ()), rule)
            return rule

        return add

    def then(self, more: Rules) -> Rules:
        return Rules({op: (*self.get(op, ()), *more.get(op, ())) for op in (*self, *more)})


IDENTITIES = Rules()  # `identities.py` has them


class Builder:
    """Appends values to `block`. Equal pure values are merged (local value numbering).

    With `across_blocks`, those of dominating blocks are reused too; dominators must be known.
    Machine code is full of zero operands and of casts that undo each other, so some methods try
    those identities before they make a value.
    """

    def __init__(self, block: Block, rules: Rules = IDENTITIES, across_blocks: bool = False):
        self.block = block
        self.rules = rules
        self.across_blocks = across_blocks
        self.location: Location | None = None
        self._placed: dict[tuple[Any, ...], Value] = {}

    def place(self, value: Value) -> Value:
        """Put `value` at the end of the block, or return an equal value in its stead."""
        op, args = value.op, value.args
        if op.pure and args and args[0].op is CONST:
            if args[-1].op is CONST and all(arg.op is CONST for arg in args):
                if folded := evaluate(value):
                    return folded
            if op.commutative:
                value.args = args = (args[1], args[0])
        if op in self.rules:
            for rule in self.rules[op]:
                if (better := rule(self, value)) is not None:
                    return better
        block = self.block
        if op.pure:
            key = (op, value.type, value.attr, tuple(args))
            known = self._placed.setdefault(key, value)
            if known is not value:
                home = known.block
                if home is block or (self.across_blocks and home and home.dominates(block)):
                    return known
                self._placed[key] = value
        value.block = block
        block.body.append(value)
        return value

    def emit(self, op: Op[A], type: Type, *args: Value, attr: A | None = None) -> Value:
        return self.place(Value(op, type, args, attr, self.location))

    def binary(self, op: Op, x: Value, y: Operand) -> Value:
        y = const(x.type, y) if isinstance(y, int) else y
        return self.place(Value(op, x.type, (x, y), None, self.location))

    def unary(self, op: Op[A], x: Value, attr: A | None = None) -> Value:
        return self.place(Value(op, x.type, (x,), attr, self.location))

    # Integers

    def add(self, x: Value, y: Operand) -> Value:
        y = const(x.type, y) if isinstance(y, int) else y
        if y.op is CONST and not y.imm:
            return x
        if x.op is CONST and not x.imm:
            return y
        return self.place(Value(ops.ADD, x.type, (x, y), None, self.location))

    def sub(self, x: Value, y: Operand) -> Value:
        return self.binary(ops.SUB, x, y)

    def mul(self, x: Value, y: Operand) -> Value:
        return x if x is ZERO else self.binary(ops.MUL, x, y)

    def divide(self, op: Op, x: Value, y: Operand, bypass: bool = False) -> Value:
        y = const(x.type, y) if isinstance(y, int) else y
        return self.emit(op, x.type, x, y, attr=ops.Division(bypass))

    def and_(self, x: Value, y: Operand) -> Value:
        return self.binary(ops.AND, x, y)

    def or_(self, x: Value, y: Operand) -> Value:
        return self.binary(ops.OR, x, y)

    def xor(self, x: Value, y: Operand) -> Value:
        return self.binary(ops.XOR, x, y)

    def not_(self, x: Value) -> Value:
        return self.binary(ops.XOR, x, -1)

    def neg(self, x: Value) -> Value:
        return self.binary(ops.SUB, const(x.type, 0), x)

    def shift(self, op: Op, x: Value, count: Operand) -> Value:
        count = const(I32, count) if isinstance(count, int) else count
        return x if count is ZERO else self.binary(op, x, count)

    def shl(self, x: Value, count: Operand) -> Value:
        return self.shift(ops.SHL, x, count)

    def lshr(self, x: Value, count: Operand) -> Value:
        return self.shift(ops.LSHR, x, count)

    def ashr(self, x: Value, count: Operand) -> Value:
        return self.shift(ops.ASHR, x, count)

    def icmp(self, order: IntCC, x: Value, y: Operand) -> Value:
        return self.emit(ops.ICMP, I1, x, const(x.type, y) if isinstance(y, int) else y, attr=order)

    def select(self, condition: Value, yes: Value, no: Operand) -> Value:
        no = const(yes.type, no) if isinstance(no, int) else no
        return self.place(Value(ops.SELECT, yes.type, (condition, yes, no), None, self.location))

    def resize(self, x: Value, type: Type, signed: bool = False) -> Value:
        if x.type is type:
            return x
        op = ops.TRUNC if type.bits < x.type.bits else ops.SEXT if signed else ops.ZEXT
        return self.place(Value(op, type, (x,), None, self.location))

    def field(self, x: Value, start: int, type: Type) -> Value:
        """The bits of an integer from `start` up, as any narrower type."""
        if start or x.type.bits != type.bits:
            x = self.resize(self.lshr(x, start), INTEGERS[type.bits])
        return self.cast(x, type)

    def pack(self, low: Value, high: Value) -> Value:
        if low.op is ops.TRUNC and high.op is ops.HIGH and low.args[0] is high.args[0]:
            return low.args[0]
        return self.place(Value(ops.PACK, I64, (low, high), None, self.location))

    def low(self, x: Value) -> Value:
        return self.place(Value(ops.TRUNC, I32, (x,), None, self.location))

    def high(self, x: Value) -> Value:
        return self.place(Value(ops.HIGH, I32, (x,), None, self.location))

    # Floats

    def fadd(self, x: Value, y: Value | float, mode: FloatMode = NEAREST) -> Value:
        return self.emit(ops.FADD, x.type, x, _float(x.type, y), attr=mode)

    def fsub(self, x: Value, y: Value) -> Value:
        return self.fadd(x, self.unary(ops.FNEG, y))

    def fmul(self, x: Value, y: Value | float, mode: FloatMode = NEAREST) -> Value:
        return self.emit(ops.FMUL, x.type, x, _float(x.type, y), attr=mode)

    def fma(self, x: Value, y: Value | float, z: Value | float, mode: FloatMode = NEAREST) -> Value:
        return self.emit(ops.FMA, x.type, x, _float(x.type, y), _float(x.type, z), attr=mode)

    def fcmp(self, order: FloatCC, x: Value, y: Value | float) -> Value:
        return self.emit(ops.FCMP, I1, x, _float(x.type, y), attr=order)

    def fconvert(self, x: Value, type: Type, rounding: Rounding = Rounding.NEAREST) -> Value:
        return x if x.type is type else self.emit(ops.FCONVERT, type, x, attr=rounding)

    def approx(self, function: ops.Approx, x: Value) -> Value:
        return self.unary(ops.APPROX, x, function)

    # Any type

    def cast(self, x: Value, type: Type) -> Value:
        """The same bits, or the same address, as another type of the same size."""
        source = x.type
        if source is type:
            return x
        if x.op is ops.BITCAST and x.args[0].type is type:
            return x.args[0]
        if x.op is ops.UNDEF:
            return undef(type)
        if source.kind == "pointer":
            if type.kind == "pointer":
                return self.emit(ops.SPACECAST, type, x)
            return self.cast(self.emit(ops.PTRTOINT, I64, x), type)
        if type.kind == "pointer":
            return self.emit(ops.INTTOPTR, type, self.cast(x, I64))
        return self.place(Value(ops.BITCAST, type, (x,), None, self.location))

    def bits(self, x: Value) -> Value:
        return self.cast(x, INTEGERS[x.type.bits])

    def vector(self, elements: Sequence[Value]) -> Value:
        return self.emit(ops.VECTOR, vector(elements[0].type, len(elements)), *elements)

    def extract(self, x: Value, index: int) -> Value:
        return self.emit(ops.EXTRACT, x.type.element, x, attr=index)

    def elements(self, x: Value) -> list[Value]:
        return [self.extract(x, i) for i in range(x.type.count)] if x.type.count > 1 else [x]

    def outputs(self, source: Value, types: Sequence[Type]) -> list[Value]:
        return [self.emit(ops.OUTPUT, type, source, attr=n) for n, type in enumerate(types)]

    # Memory

    def offset(self, address: Value, index: Operand, element: Type = I8) -> Value:
        if isinstance(index, int):
            index = const(index_type(address.type), index)
        return self.emit(ops.ELEMENT, address.type, address, index, attr=element)

    def load(
        self, type: Type, address: Value, guard: Value = TRUE, access: Access = PLAIN
    ) -> Value:
        return self.emit(ops.LOAD, type, address, guard, attr=access)

    def store(self, address: Value, x: Value, guard: Value = TRUE, access: Access = PLAIN) -> None:
        self.emit(ops.STORE, VOID, address, x, guard, attr=access)

    def fence(self, scope: ops.Scope, ordering: Ordering = Ordering.SEQ_CST) -> None:
        self.emit(ops.FENCE, VOID, attr=ops.Fence(scope, ordering))

    def special(self, register: ops.Special) -> Value:
        return self.emit(ops.SPECIAL, I32, attr=register)

    def barrier(self) -> Value:
        """An aligned barrier for the whole block, as `__syncthreads()`."""
        return self.emit(ops.BARRIER, VOID, ZERO, ZERO, attr=ops.Barrier())

    # Control

    def end(self, op: Op[A], *args: Value, to: Sequence[Block] = (), attr: A | None = None) -> None:
        """Terminate the block. The caller extends the phis of its successors."""
        terminator = Value(op, VOID, args, attr, self.location)
        terminator.block = self.block
        self.block.body.append(terminator)
        self.block.succs = list(to)
        for successor in to:
            successor.preds.append(self.block)

    def jump(self, target: Block) -> None:
        self.end(ops.JUMP, to=[target])

    def branch(self, condition: Value, yes: Block, no: Block) -> None:
        if yes is no:
            self.jump(yes)
        else:
            self.end(ops.BRANCH, condition, to=[yes, no])

    def switch(self, selector: Value, cases: dict[int, Block], default: Block) -> None:
        targets = dict.fromkeys((default, *cases.values()))
        index = {block: position for position, block in enumerate(targets)}
        pairs = [(case, index[block]) for case, block in cases.items() if block is not default]
        self.end(ops.SWITCH, selector, to=list(targets), attr=ops.Cases(pairs))


def index_type(address: Type) -> Type:
    return I64 if address.space in ("global", "generic") else I32


def float_const(type: Type, number: float) -> Value:
    """`number` as a float, or in every element of a vector of floats."""
    bits = floats.encode(type.element, float(number))
    return const(type, sum(bits << i * type.element.bits for i in range(type.count)))


def _float(type: Type, operand: Value | float) -> Value:
    return operand if isinstance(operand, Value) else float_const(type, operand)
