"""C++'s integer arithmetic, with as few casts as keep it defined and give the IR's bits.

An expression *stands for* an IR value if converting it to the value's width gives the value's bits.
So it may have either sign, and be narrower or wider. Wrapping ops take such operands as they are.
Comparisons, divisions and right shifts need *exact* ones, whose number is the value's own.
"""

from dataclasses import replace
from typing import NamedTuple

from warplift.ir.core import signed
from warplift.ir.types import I1, I32, I64, Type
from warplift.targets.cuda_cpp.intervals import combine
from warplift.targets.cuda_cpp.syntax import BOOL, INT, LONG, Bounds, CType, Expr, Kind

UNSIGNED, UNSIGNED_LONG = CType(I32), CType(I64)
_SUFFIXES = {INT: "", UNSIGNED: "u", LONG: "LL", UNSIGNED_LONG: "ULL"}


def limits(type: CType) -> Bounds:
    base = type.base
    return (-base.sign_bit, base.sign_bit - 1) if type.signed else (0, base.mask)


def bounds(x: Expr) -> Bounds:
    return x.bounds or limits(x.type)


def _within(inner: Bounds, type: CType) -> bool:
    low, high = limits(type)
    return low <= inner[0] and inner[1] <= high


def fits(x: Expr, type: CType) -> bool:
    return _within(bounds(x), type)


def number_of(x: Expr) -> int | None:
    return x.bounds[0] if x.kind is Kind.LITERAL and x.bounds else None


def promoted(type: CType) -> CType:
    return INT if type.base.bits < 32 else type.unqualified


def common(x: Expr, y: Expr) -> CType:
    """The type of the usual arithmetic conversions."""
    types = promoted(x.type), promoted(y.type)
    return max(types, key=lambda type: (type.base.bits, not type.signed))


def literal(number: int, type: CType | None = None, in_hex: bool = False) -> Expr:
    """Without `type`, it has the first one that holds the number."""
    type = type or next(each for each in _SUFFIXES if _within((number, number), each))
    if number == limits(type)[0] and number:  # its magnitude is no literal of that type
        text = "INT_MIN" if type == INT else "LLONG_MIN"
    else:
        in_hex = number > 9 and (in_hex or _is_bit_pattern(number))
        text = (hex(number) if in_hex else str(number)) + _SUFFIXES[type]
    return Expr(Kind.LITERAL, type, text, bounds=(number, number))


def _is_bit_pattern(number: int) -> bool:
    runs = (number ^ number >> 1).bit_count()
    return number >= 0xFFFF and number % 1000 != 0 and (runs <= 4 or number >= 1 << 28)


def _wrapped(number: int, type: CType) -> int:
    bits = number & type.base.mask
    return signed(bits, type.base.bits) if type.signed else bits


def constant(type: Type, bits: int) -> Expr:
    """It is negative only if that makes it small."""
    return literal(_wrapped(bits, CType(type, type.bits >= 32 and bits > type.mask - 0xFFFF)))


def mask(type: Type, bits: int) -> Expr:
    """The constant of a bitwise op."""
    if type.bits >= 32 and bits > type.mask - 0xFFF:
        return unary("~", mask(type, bits ^ type.mask), I32)
    return literal(bits, in_hex=bits > 63)


def cast(x: Expr, type: CType) -> Expr:
    if x.type.unqualified == type:
        return x
    if (number := number_of(x)) is not None:
        return literal(_wrapped(number, type), promoted(type), x.text.startswith("0x"))
    known = bounds(x) if fits(x, type) else None
    return Expr(Kind.CAST, type, operands=(without_cast(x, type.base),), bounds=known)


def typed(x: Expr, type: CType) -> Expr:
    """Like `cast`, but even a literal gets a narrow type."""
    x = x if type.base is I1 else cast(x, type)
    return x if x.type.unqualified == type else Expr(Kind.CAST, type, operands=(x,))


def without_cast(x: Expr, width: Type) -> Expr:
    """What else stands for the same value of this width, without the cast that `x` may be."""
    is_needless = x.kind is Kind.CAST and x.type.base.bits >= width.bits
    return x.operands[0] if is_needless and x.operands[0].type.is_integer else x


def implicitly(x: Expr, type: CType) -> Expr:
    """For where C++ converts to `type` by itself."""
    if (number := number_of(x)) is not None:
        return literal(_wrapped(number, type), in_hex=x.text.startswith("0x"))
    return x if type.base is I1 else without_cast(x, type.base)


def exactly(x: Expr, type: CType) -> Expr:
    """The number that the bits are as `type`, though perhaps in another type."""
    if fits(x, type):
        return x
    if (number := number_of(x)) is not None:
        return literal(_wrapped(number, type))
    return cast(x, type)


def narrowed(x: Expr, width: Type, known: Bounds) -> Expr:
    """Adds what is known of the signed value that `x` stands for."""
    if fits(x, CType(width, True)) or (known[0] >= 0 and fits(x, CType(width))):
        (low, high) = bounds(x)
        if max(low, known[0]) <= min(high, known[1]):  # code that cannot run may contradict itself
            return replace(x, bounds=(max(low, known[0]), min(high, known[1])))
    return x


def _cast_one(x: Expr, y: Expr, type: CType) -> tuple[Expr, Expr]:
    """A literal takes a suffix, which is less to read than a cast."""
    number = number_of(y)
    if number is not None and _within((number, number), type):
        return x, cast(y, type)
    return cast(x, type), y


def _widened(x: Expr, y: Expr, width: Type) -> tuple[Expr, Expr]:
    return _cast_one(x, y, CType(width, x.type.signed or y.type.signed))


def may_overflow(operator: str, x: Expr, y: Expr) -> bool:
    type = common(x, y)
    return type.signed and not _within(combine(operator, bounds(x), bounds(y)) or (0, 0), type)


def wrapping(operator: str, x: Expr, y: Expr, width: Type, is_offset: bool = False) -> Expr:
    """A sum, a product or a bitwise op. In an address's offset, overflow changes nothing."""
    type, known = common(x, y), combine(operator, bounds(x), bounds(y))
    is_exact = known is not None and _within(known, type)
    if type.base.bits < width.bits and not is_exact:
        x, y = _widened(x, y, width)
    if not is_offset and operator in "+-*" and may_overflow(operator, x, y):
        unsigned = CType(common(x, y).base)
        is_update = operator != "*" and x.kind is Kind.NAME and y.kind is Kind.NAME
        x, y = (x, cast(y, unsigned)) if is_update else _cast_one(x, y, unsigned)
    type = common(x, y)
    known = known if known and _within(known, type) else None
    return Expr(Kind.BINARY, type, operator, (x, y), bounds=known)


def scaled(x: Expr, factor: int, width: Type, is_offset: bool) -> Expr:
    return x if factor == 1 else wrapping("*", x, literal(factor), width, is_offset)


class Term(NamedTuple):
    value: Expr
    is_subtracted: bool = False


def total(terms: list[Term], fixed: int, width: Type, is_offset: bool = False) -> Expr:
    """Products come first and the constant last, as in `row * n + column - 1`."""
    terms = sorted(terms, key=lambda term: (term.is_subtracted, not term.value.is_binary("*")))
    if not terms:
        return literal(fixed)
    if fixed:
        is_small = -0xFFFFF < fixed < 0
        number = Term(literal(-fixed if is_small else fixed & width.mask), is_small)
        terms.insert(0 if terms[0].is_subtracted and fixed > 0 else len(terms), number)
    if len(terms) > 2 and not is_offset and may_overflow("+", terms[0].value, terms[1].value):
        # An unsigned term makes the whole sum wrap, and so saves a cast.
        terms.sort(key=lambda term: term.is_subtracted or term.value.type != CType(width))
    (result, is_negated), *rest = terms
    result = unary("-", result, width) if is_negated else result
    for x, is_subtracted in rest:
        result = wrapping("+-"[is_subtracted], result, x, width, is_offset)
    return result


def unary(operator: str, x: Expr, width: Type) -> Expr:
    """`-` or `~`."""
    low, high = bounds(x)
    known = (-high, -low) if operator == "-" else (~high, ~low)
    type = promoted(x.type)
    if not _within(known, type) and (type.signed or type.base.bits < width.bits):
        is_wider = type.base.bits < width.bits
        x = cast(x, type := CType(width, True) if is_wider else CType(type.base))
    return Expr(Kind.PREFIX, type, operator, (x,), bounds=known if _within(known, type) else None)


def shift_left(x: Expr, count: Expr, width: Type) -> Expr:
    """The count must be below the width."""
    type = max(promoted(x.type), CType(width, x.type.signed), key=lambda each: each.base.bits)
    known = combine("<<", bounds(x), _counts(count, width))
    if type.signed and not (known and known[0] >= 0 and _within(known, type)):
        type = CType(type.base)
    x = x if promoted(x.type) == type else cast(x, type)
    known = known if known and _within(known, type) else None
    return Expr(Kind.BINARY, type, "<<", (x, count), bounds=known)


def shift_right(x: Expr, count: Expr, type: CType) -> Expr:
    x, counts = exactly(x, type), _counts(count, type.base)
    if counts[1] >= promoted(x.type).base.bits:
        x = cast(x, type)
    known = combine(">>", bounds(x), counts)
    return Expr(Kind.BINARY, promoted(x.type), ">>", (x, count), bounds=known)


def _counts(count: Expr, width: Type) -> Bounds:
    low, high = bounds(count)
    return max(low, 0), min(high, width.bits - 1)


def _balanced(x: Expr, y: Expr, type: CType) -> tuple[Expr, Expr]:
    """Both exactly as `type`, and so that C++'s conversions change neither."""
    x, y = exactly(x, type), exactly(y, type)
    if not fits(x, common(x, y)):
        return x, cast(y, type)
    return (x, y) if fits(y, common(x, y)) else (cast(x, type), y)


def division(operator: str, x: Expr, y: Expr, type: CType) -> Expr:
    x, y = _balanced(x, y, type)
    if common(x, y).base.bits < type.base.bits and not (number_of(y) or 0) > 0:
        x = cast(x, type)  # by 0 or -1, a narrower division has another result
    known = combine(operator, bounds(x), bounds(y))
    return Expr(Kind.BINARY, common(x, y), operator, (x, y), bounds=known)


def ordering(operator: str, x: Expr, y: Expr, type: CType) -> Expr:
    x, y = _balanced(x, y, type)
    if (number := number_of(y)) is not None:
        # `x > 0` for `x >= 1`, and `x < 16` for `x <= 15`.
        other = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}[operator]
        near = number + (1 if operator in ("<=", ">") else -1)
        if _roundness(near) > _roundness(number) and _within((near, near), y.type):
            operator, y = other, literal(near, y.type)
    return Expr(Kind.BINARY, BOOL, operator, (x, y))


def _roundness(number: int) -> int:
    return 2 if number == 0 else int(number % 4 == 0 or number % 10 == 0)


def equality(operator: str, x: Expr, y: Expr, width: Type) -> Expr:
    mixes = not (fits(x, common(x, y)) and fits(y, common(x, y)))
    if common(x, y).base is not width or (mixes and number_of(y) is not None):
        is_signed = not fits(x, CType(width)) and fits(x, CType(width, True))
        x, y = _balanced(x, y, CType(width, is_signed))
    return Expr(Kind.BINARY, BOOL, operator, (x, y))


def conditional(test: Expr, yes: Expr, no: Expr, width: Type) -> Expr:
    type = common(yes, no)
    if type.base.bits < width.bits and not (fits(yes, type) and fits(no, type)):
        yes, no = _widened(yes, no, width)
    type = common(yes, no)
    yes, no = (x if number_of(x) is None else exactly(x, type) for x in (yes, no))
    ends = (*bounds(yes), *bounds(no))
    known = (min(ends), max(ends)) if _within((min(ends), max(ends)), type) else None
    return Expr(Kind.CONDITIONAL, type, operands=(test, yes, no), bounds=known)
