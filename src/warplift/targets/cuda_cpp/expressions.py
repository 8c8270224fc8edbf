"""Writes IR values as C++ expressions, with the operands that have no variable written in place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from warplift.errors import UnsupportedError
from warplift.ir import ops
from warplift.ir.core import Block, Function, Value, const, signed_value
from warplift.ir.identities import complement_of
from warplift.ir.op import Op
from warplift.ir.ops import FloatCC, IntCC
from warplift.ir.types import GENERIC, GLOBAL, I1, I32, I64, Type
from warplift.targets.cuda_cpp import integers, pointers
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.addresses import Address, is_object
from warplift.targets.cuda_cpp.facts import Facts
from warplift.targets.cuda_cpp.layouts import Layout
from warplift.targets.cuda_cpp.operations import (
    Operand,
    Preamble,
    Sign,
    Spelling,
    spell,
    spell_constant,
)
from warplift.targets.cuda_cpp.operations.types import float_literal
from warplift.targets.cuda_cpp.pointees import is_volatile, moved_value
from warplift.targets.cuda_cpp.pointers import converted
from warplift.targets.cuda_cpp.signatures import Signature
from warplift.targets.cuda_cpp.syntax import BOOL, CType, Expr, Kind, Variable, c_type

Writer = Callable[["Expressions", Value], Expr]
_WRITERS: dict[Op, Writer] = {}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SIGNS: dict[Op, str] = {
    ops.AND: "&", ops.OR: "|", ops.XOR: "^", ops.SDIV: "/", ops.UDIV: "/", ops.SREM: "%",
    ops.UREM: "%", ops.FMUL: "*", ops.FDIV: "/",
}  # fmt: skip
_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.ELEMENT, ops.SEXT, ops.ZEXT, ops.ICMP, ops.PHI)
_LARGEST_SCALE = 12  # a longer shift is not written as a product


def _writes(*written: Op) -> Callable[[Writer], Writer]:
    def add(writer: Writer) -> Writer:
        _WRITERS.update(dict.fromkeys(written, writer))
        return writer

    return add


class Expressions:
    """For one function. `block` is where the expression will stand."""

    def __init__(
        self,
        function: Function,
        facts: Facts,
        variables: Mapping[Value, Variable],
        layouts: Mapping[Value, Layout],
        signatures: Mapping[Function, Signature],
        preamble: Preamble,
    ) -> None:
        self.facts, self.variables, self.signatures = facts, variables, signatures
        self.block: Block = function.blocks[0]
        self._layouts, self._preamble = layouts, preamble
        self._intervals = facts.intervals[function]
        users = [value for value in function.values() if value.op not in _ARITHMETIC]
        self._bit_fields = {arg for user in users for arg in user.args if arg.op is ops.SHL}

    def of(self, value: Value, is_offset: bool = False) -> Expr:
        """In an offset, only the low bits of a sum matter, so it may overflow."""
        if variable := self.variables.get(value):
            x = cpp.name(variable)
        elif is_offset and self._is_arithmetic(value):
            x = self.arithmetic(value, is_offset)
        else:
            x = self.definition(value)
        if value.type.kind == "int" and value.type is not I1 and value.op is not ops.CONST:
            return integers.narrowed(x, value.type, self._intervals.at(value, self.block))
        return x

    def definition(self, value: Value) -> Expr:
        if spelling := self.facts.spellings.get(value):
            return self.spelled(spelling, value)
        if value.op not in _WRITERS:
            raise UnsupportedError(f"CUDA C++ has nothing for {value.op} from {value.location}")
        return _WRITERS[value.op](self, value)

    def exactly(self, value: Value, is_signed: bool) -> Expr:
        return integers.exactly(self.of(value), CType(value.type, is_signed))

    # Intrinsics and helpers

    def spelled(self, spelling: Spelling, value: Value) -> Expr:
        wanted = [(arg, each) for arg, each in zip(value.args, spelling.operands) if each]
        given = [self._argument(arg, operand, value) for arg, operand in wanted]
        tied = [x for x, (_, each) in zip(given, wanted) if each.sign is Sign.SAME]
        same = next(
            ((x.type.pointee or x.type).signed for x in tied if x.kind is not Kind.LITERAL), True
        )
        signs = {Sign.SIGNED: True, Sign.UNSIGNED: False, Sign.SAME: same}
        passed = iter([
            _passed(x, arg.type, operand, signs.get(operand.sign), not spelling.helpers)
            for x, (arg, operand) in zip(given, wanted)
        ])  # fmt: skip
        operands = tuple(next(passed) if each else _LEFT_OUT for each in spelling.operands)
        type = c_type(value.type, signs.get(spelling.result, False))
        call = Expr(Kind.POSTFIX, type, self._preamble.use(spelling), operands)
        return cpp.negated(call) if spelling.negated else call

    def _argument(self, arg: Value, operand: Operand, user: Value) -> Expr:
        if arg.type.kind != "pointer" or operand.pointee is None:
            return self.of(arg)
        is_signed = self.facts.signs.is_signed(moved_value(user))
        return cpp.address_of(self._place(arg, c_type(operand.pointee, is_signed), user))

    # Memory

    def accessed(self, access: Value) -> Expr:
        """The lvalue of a load or a store."""
        type = self.facts.type_of(moved_value(access))._replace(volatile=is_volatile(access))
        place = self._place(access.args[0], type, access)
        if access.op is ops.STORE and place.type.const:
            return pointers.retyped(place, place.type._replace(const=False))
        return place

    def _place(self, pointer: Value, type: CType, access: Value) -> Expr:
        return self.locate(self.facts.addresses.of(pointer), type, access)

    def locate(self, address: Address, type: CType | None, access: Value | None) -> Expr:
        root, offset, terms = address
        is_wide = root.type is GLOBAL or root.type is GENERIC
        any_sign = False
        if is_object(root):
            member = self._layouts[root].member_of(address)
            base, offset = member.start, offset - member.offset
            # An index into a later part may be negative. If it were unsigned, nvcc would take it
            # that the access cannot meet a write to an earlier part.
            any_sign = access is not None and (access.op is ops.READ or not member.offset)
        else:
            base = self.of(root)
        indices = [
            (self.exactly(x, True) if is_wide and x.type is not I64 else self.of(x, True), size)
            for x, size in terms
        ]
        width = pointers.Offsets(I64 if is_wide else I32, any_sign)
        is_single = not is_object(root) and not self.facts.pointees.usage(root).grain
        return pointers.element(base, indices, offset, type, width, is_single)

    # Integers

    def _is_arithmetic(self, value: Value) -> bool:
        if value.op is ops.SHL and value not in self._bit_fields:
            return value.args[1].op is ops.CONST and value.args[1].imm <= min(
                _LARGEST_SCALE, value.type.bits - 2
            )
        return value.op in (ops.ADD, ops.SUB, ops.MUL)

    def arithmetic(self, value: Value, is_offset: bool = False) -> Expr:
        (x, y), width = value.args, value.type
        if not self._is_arithmetic(value):
            return integers.shift_left(self.of(x), self.of(y), width)
        if value.op is ops.ADD or value.op is ops.SUB:
            return self._sum(value, is_offset)
        factor = integers.literal(1 << y.imm) if value.op is ops.SHL else self.of(y, is_offset)
        return integers.wrapping("*", self.of(x, is_offset), factor, width, is_offset)

    def _sum(self, total: Value, is_offset: bool) -> Expr:
        factors, fixed, work = Counter[Value](), 0, [(total, 1)]
        while work:
            value, sign = work.pop()
            if value.op is ops.CONST:
                fixed += sign * value.imm
            elif value.op in (ops.ADD, ops.SUB) and (value is total or value not in self.variables):
                x, y = value.args
                work += [(y, -sign if value.op is ops.SUB else sign), (x, sign)]
            else:
                factors[value] += sign
        terms = [
            integers.Term(
                integers.scaled(self.of(x, is_offset), abs(n), total.type, is_offset), n < 0
            )
            for x, n in factors.items()
            if n
        ]
        return integers.total(terms, signed_value(const(total.type, fixed)), total.type, is_offset)


_writes(ops.ADD, ops.SUB, ops.MUL, ops.SHL)(Expressions.arithmetic)
_LEFT_OUT = Expr(Kind.LITERAL, cpp.NOTHING)


def _passed(x: Expr, type: Type, operand: Operand, sign: bool | None, promotes: bool) -> Expr:
    if x.type.pointee is not None:
        pointee = x.type.pointee if operand.pointee else cpp.NOTHING
        pointee = pointee._replace(
            const=x.type.pointee.const and not operand.written, volatile=False
        )
        if pointee.is_integer and sign is not None:
            pointee = pointee._replace(signed=sign)
        return converted(x, cpp.pointer_to(pointee))
    if type.kind != "int" or type is I1:
        return x
    wanted = CType(type, x.type.signed if sign is None else sign)
    if not operand.exact:
        return integers.implicitly(x, wanted) if sign is not None else x
    return x if promotes and integers.promoted(x.type) == wanted else integers.typed(x, wanted)


@_writes(ops.CONST, ops.UNDEF)
def _constant(w: Expressions, value: Value) -> Expr:
    """What is undefined is zero, since C++ may not even copy a variable that has no value."""
    type, bits = value.type, value.imm or 0
    if type is I1:
        return cpp.boolean(bool(bits))
    if type.kind == "int":
        return integers.constant(type, bits)
    if type.kind == "pointer":
        number = Value(ops.INTTOPTR, type, (const(I64, bits),))
        if value.op is ops.CONST and (spelling := spell(number)):
            return w.spelled(spelling, number)
        return _from_number(w, number) if bits else pointers.NULL
    if spelling := spell_constant(type, bits):
        return w.spelled(spelling, value)
    magnitude = Expr(Kind.LITERAL, CType(type), float_literal(type, bits & ~type.sign_bit))
    return cpp.prefix("-", magnitude) if bits & type.sign_bit else magnitude


@_writes(ops.AND, ops.OR, ops.XOR)
def _bitwise(w: Expressions, value: Value) -> Expr:
    (x, y), width, sign = value.args, value.type, _SIGNS[value.op]
    if complement_of(value):
        return cpp.negated(w.of(x)) if width is I1 else integers.unary("~", w.of(x), width)
    if width is I1:
        if value.op is ops.XOR:
            return cpp.binary("!=", w.of(x), w.of(y), BOOL)
        return cpp.logical(sign * 2, w.of(x), w.of(y))
    other = integers.mask(width, y.imm) if y.op is ops.CONST else w.of(y)
    return integers.wrapping(sign, w.of(x), other, width)


@_writes(ops.LSHR, ops.ASHR)
def _shift_right(w: Expressions, value: Value) -> Expr:
    x, count = map(w.of, value.args)
    return integers.shift_right(x, count, CType(value.type, value.op is ops.ASHR))


@_writes(*ops.DIVISIONS)
def _division(w: Expressions, value: Value) -> Expr:
    type = CType(value.type, value.op in (ops.SDIV, ops.SREM))
    return integers.division(_SIGNS[value.op], w.of(value.args[0]), w.of(value.args[1]), type)


@_writes(ops.ICMP)
def _compare(w: Expressions, value: Value) -> Expr:
    order, type = value.attr_as(IntCC), value.args[0].type
    (x, y), sign = map(w.of, value.args), _RELATIONS[order.relation]
    if type.kind == "pointer":
        return pointers.comparison(sign, x, y, order.is_signed)
    if not order.is_equality:
        return integers.ordering(sign, x, y, CType(type, order.is_signed))
    return cpp.binary(sign, x, y, BOOL) if type is I1 else integers.equality(sign, x, y, type)


@_writes(ops.ZEXT, ops.SEXT)
def _extend(w: Expressions, value: Value) -> Expr:
    if value.op is ops.SEXT and value.args[0].type is I1:
        return integers.unary("-", w.of(value.args[0]), I32)
    return w.exactly(value.args[0], value.op is ops.SEXT)


@_writes(ops.TRUNC)
def _truncate(w: Expressions, value: Value) -> Expr:
    x, type = w.of(value.args[0]), w.facts.type_of(value)
    if value.type is I1:
        return cpp.binary(
            "!=", integers.wrapping("&", x, integers.literal(1), I32), integers.literal(0), BOOL
        )
    return x if x.type.base.bits <= 32 and integers.fits(x, type) else integers.cast(x, type)


@_writes(ops.SELECT)
def _select(w: Expressions, value: Value) -> Expr:
    test, yes, no = map(w.of, value.args)
    if test.is_prefix("!"):
        test, yes, no = test.operands[0], no, yes
    return pointers.choice(test, yes, no, w.facts.type_of(value))


@_writes(ops.FADD)
def _float_sum(w: Expressions, value: Value) -> Expr:
    x, y = map(w.of, value.args)
    if x.is_prefix("-") and not y.is_prefix("-"):
        x, y = y, x
    sign, y = ("-", y.operands[0]) if y.is_prefix("-") else ("+", y)
    return cpp.binary(sign, x, y, CType(value.type))


@_writes(ops.FMUL, ops.FDIV)
def _float_product(w: Expressions, value: Value) -> Expr:
    return cpp.binary(_SIGNS[value.op], w.of(value.args[0]), w.of(value.args[1]), CType(value.type))


@_writes(ops.FNEG)
def _float_negation(w: Expressions, value: Value) -> Expr:
    return cpp.prefix("-", w.of(value.args[0]))


@_writes(ops.FCMP)
def _float_comparison(w: Expressions, value: Value) -> Expr:
    order, (x, y) = value.attr_as(FloatCC), map(w.of, value.args)
    if order.is_ordered or order is FloatCC.UNE:
        return cpp.binary(_RELATIONS[order[1:]], x, y, BOOL)
    return cpp.negated(cpp.binary(_RELATIONS[order.negated[1:]], x, y, BOOL))


@_writes(ops.FCONVERT, ops.SITOF, ops.UITOF)
def _to_float(w: Expressions, value: Value) -> Expr:
    (x,) = value.args
    source = w.of(x) if value.op is ops.FCONVERT else w.exactly(x, value.op is ops.SITOF)
    return Expr(Kind.CAST, CType(value.type), operands=(source,))


@_writes(ops.LOAD, ops.READ)
def _load(w: Expressions, value: Value) -> Expr:
    place = w.accessed(value)
    return replace(place, type=place.type.unqualified)


@_writes(ops.ELEMENT, ops.SPACECAST, ops.SYMBOL, ops.FRAME, ops.ARGUMENT)
def _address(w: Expressions, value: Value) -> Expr:
    if value.op is ops.SPACECAST and value not in w.facts.addresses.steps:
        return w.of(value.args[0])
    return cpp.address_of(w.locate(w.facts.addresses.steps.get(value, Address(value)), None, None))


@_writes(ops.PTRTOINT)
def _to_number(w: Expressions, value: Value) -> Expr:
    return Expr(Kind.CAST, w.facts.type_of(value), operands=(w.of(value.args[0]),))


@_writes(ops.INTTOPTR)
def _from_number(w: Expressions, value: Value) -> Expr:
    number = w.of(value.args[0])
    if number.type.base is not I64:
        number = integers.cast(number, CType(I64, number.type.signed))
    return Expr(Kind.CAST, w.facts.type_of(value), operands=(number,))


@_writes(ops.CALL)
def _call(w: Expressions, value: Value) -> Expr:
    callee = w.signatures[value.callee]
    given = [converted(w.of(x), each.type) for x, each in zip(value.args, callee.parameters)]
    places = ", ".join(f"{{{number}}}" for number in range(len(given)))
    return Expr(Kind.POSTFIX, callee.result, f"{callee.name}({places})", tuple(given))


@_writes(ops.RESULT)
def _result(w: Expressions, value: Value) -> Expr:
    call, results = w.of(value.args[0]), w.signatures[value.args[0].callee].results
    if len(results) == 1:
        return call
    return Expr(Kind.POSTFIX, results[value.imm].type, "{0}." + results[value.imm].name, (call,))
