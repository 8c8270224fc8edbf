"""The ops on integers that are no operator of C++."""

from collections import defaultdict

from warplift.analysis.ranges import upper_bound
from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import Function, Value, const, signed_value
from warplift.ir.op import Op
from warplift.ir.types import F64, I32, I64
from warplift.passes.rewrite import rewrite
from warplift.targets.cuda_cpp.operations.calls import PURE_CALL, Call
from warplift.targets.cuda_cpp.operations.instructions import pure_instruction
from warplift.targets.cuda_cpp.operations.spelling import (
    FREE,
    SIGNED,
    UNSIGNED,
    Operand,
    Sign,
    Spelling,
    call,
    call_helper,
    define,
)
from warplift.targets.cuda_cpp.operations.table import spells

_SHIFTS: dict[Op, tuple[str, str]] = {
    ops.SHL: ("shift_left", "shl.b"),
    ops.LSHR: ("shift_right", "shr.u"),
    ops.ASHR: ("shift_right_signed", "shr.s"),
}
_BIT_COUNTS: dict[Op, str] = {ops.POPCOUNT: "__popc", ops.CLZ: "__clz"}
_SIGN_COPIES = 0x8888  # the bits of a permutation's selector that __byte_perm ignores
_JOIN_WORDS = define(
    "unsigned long long $join_words(unsigned low, unsigned high)",
    "return (unsigned long long)high << 32 | low;",
)
_HIGH_WORD = define("unsigned $high_word(unsigned long long x)", "return x >> 32;")
_WRAPPING_ABS = {
    I32: define("unsigned $wrapping_abs(int x)", "return x < 0 ? 0u - x : x;"),
    I64: define("unsigned long long $wrapping_llabs(long long x)", "return x < 0 ? 0ULL - x : x;"),
}
_RULES = Rules()


@spells(*_SHIFTS)
def _shift(value: Value) -> Spelling | None:
    """C++ leaves a shift by the width or more undefined."""
    (name, mnemonic), bits = _SHIFTS[value.op], value.type.bits
    if upper_bound(value.args[1]) < bits:
        return None
    return pure_instruction(value, name + "64" * (bits == 64), f"{mnemonic}{bits}")


@spells(ops.SMIN, ops.SMAX, ops.UMIN, ops.UMAX)
def _extreme(value: Value) -> Spelling:
    sign, name = Sign.SIGNED if value.op.name[0] == "s" else Sign.UNSIGNED, value.op.name[1:]
    if value.type is I64:
        name = "u" * (sign is Sign.UNSIGNED) + "ll" + name
    operand = Operand(sign, exact=value.type is I32)
    return call(name, operand, operand, result=sign)


@spells(ops.ABS)
def _magnitude(value: Value) -> Spelling:
    """C++ leaves `abs` of the least value undefined, and from sm_100 on nvcc counts on that."""
    return call_helper(_WRAPPING_ABS[value.type], SIGNED, result=Sign.UNSIGNED)


def plain_magnitude(value: Value) -> Spelling:
    """For an operand that cannot be the least value."""
    if value.type is I64:
        return call("llabs", SIGNED, result=Sign.SIGNED)
    return call("abs", Operand(Sign.SIGNED, exact=True), result=Sign.SIGNED)


@spells(*_BIT_COUNTS)
def _count_bits(value: Value) -> Spelling:
    return call(_BIT_COUNTS[value.op], FREE, result=Sign.SIGNED)


@spells(ops.BITREVERSE)
def _reverse_bits(value: Value) -> Spelling:
    return call("__brev" + "ll" * (value.type is I64), UNSIGNED, result=Sign.UNSIGNED)


@spells(ops.UMULH)
def _high_product(_: Value) -> Spelling:
    return call("__umul64hi", UNSIGNED, UNSIGNED, result=Sign.UNSIGNED)


@spells(ops.FSHL, ops.FSHR)
def _funnel_shift(value: Value) -> Spelling:
    template = f"__funnelshift_{value.op.name[-1]}({{1}}, {{0}}, {{2}})"
    return Spelling(template, (UNSIGNED, UNSIGNED, FREE), Sign.UNSIGNED)


@spells(ops.PERMUTE)
def _permute(value: Value) -> Spelling:
    selector = value.args[2]
    if selector.op is ops.CONST and not selector.imm & _SIGN_COPIES:
        template = f"__byte_perm({{0}}, {{1}}, {selector.imm & 0xFFFF:#06x})"
        return Spelling(template, (FREE, FREE), Sign.UNSIGNED)
    return pure_instruction(value, "permute_bytes", "prmt.b32")


@spells(ops.PACK)
def _join_words(_: Value) -> Spelling:
    return call_helper(_JOIN_WORDS, FREE, FREE, result=Sign.UNSIGNED)


@spells(ops.HIGH)
def _high_word(_: Value) -> Spelling:
    return call_helper(_HIGH_WORD, FREE, result=Sign.UNSIGNED)


def fit_integers(function: Function) -> None:
    """Gives ops the widths that CUDA's functions have, and finds the ones for parts of words."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for value in function.values():
        for arg in value.args:
            if arg.op is ops.MUL and arg.type is I64:
                users[arg].append(value)
    in_words = {
        product
        for product, its in users.items()
        if all(user.op in (ops.HIGH, ops.TRUNC) and user.type is I32 for user in its)
    }

    def word_of_product(b: Builder, value: Value) -> Value | None:
        return _word_of_product(b, value) if value.args[0] in in_words else None

    products = Rules(dict.fromkeys((ops.HIGH, ops.TRUNC), (word_of_product,)))
    rewrite(function, IDENTITIES.then(products).then(_RULES))


def _word_of_product(b: Builder, value: Value) -> Value | None:
    factors = value.args[0].args
    for extension, name in (ops.ZEXT, "__umulhi"), (ops.SEXT, "__mulhi"):
        x, y = (_narrowed(factor, extension) for factor in factors)
        if x and y and value.op is ops.TRUNC:
            return b.mul(x, y)
        if x and y:
            form = Call(name + "({0}, {1})", signed=extension is ops.SEXT)
            return b.emit(PURE_CALL, I32, x, y, attr=form)
    return None


def _narrowed(value: Value, extension: Op) -> Value | None:
    """The word of which this is that extension."""
    if value.op is ops.CONST:
        word = const(I32, value.imm)
        extended = signed_value(word) & I64.mask if extension is ops.SEXT else word.imm
        return word if extended == value.imm else None
    return value.args[0] if value.op is extension and value.args[0].type is I32 else None


@_RULES.on(*_SHIFTS, *_BIT_COUNTS, ops.BITREVERSE, ops.ABS, ops.SMIN, ops.SMAX, ops.UMIN, ops.UMAX)
def _as_word(b: Builder, value: Value) -> Value | None:
    op, spare = value.op, 32 - value.type.bits
    if spare <= 0 or (op in _SHIFTS and upper_bound(value.args[1]) < value.type.bits):
        return None
    is_signed = op in (ops.ASHR, ops.ABS, ops.SMIN, ops.SMAX)
    word = b.emit(op, I32, *(b.resize(x, I32, is_signed) for x in value.args))
    if op is ops.CLZ or op is ops.BITREVERSE:
        word = b.sub(word, spare) if op is ops.CLZ else b.lshr(word, spare)
    return b.resize(word, value.type)


@_RULES.on(*_BIT_COUNTS)
def _count_in_64_bits(b: Builder, value: Value) -> Value | None:
    if value.type is not I64:
        return None
    form = Call(_BIT_COUNTS[value.op] + "ll({0})", signed=True)
    return b.resize(b.emit(PURE_CALL, I32, *value.args, attr=form), I64)


@_RULES.on(ops.HIGH, ops.TRUNC)
def _word_of_double(b: Builder, value: Value) -> Value | None:
    (bits,) = value.args
    if value.type is not I32 or bits.op is not ops.BITCAST or bits.args[0].type is not F64:
        return None
    form = Call(f"__double2{'hi' if value.op is ops.HIGH else 'lo'}int({{0}})", signed=True)
    return b.emit(PURE_CALL, I32, *bits.args, attr=form)


@_RULES.on(ops.BITCAST)
def _double_of_words(b: Builder, value: Value) -> Value | None:
    if value.type is not F64 or value.args[0].op is not ops.PACK:
        return None
    return b.emit(PURE_CALL, F64, *value.args[0].args, attr=Call("__hiloint2double({1}, {0})"))
