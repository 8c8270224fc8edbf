"""Symbolic execution of dataflow, along each path through its selects.

A value is one or two words in normal form. Float arithmetic is uninterpreted, apart from the signs
of factors, and that adding -0 changes no number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from warplift.ir import ops
from warplift.ir.builder import NEAREST
from warplift.ir.core import Value, const
from warplift.ir.evaluate import evaluate
from warplift.ir.op import Op
from warplift.ir.ops import CONST, FloatCC, IntCC
from warplift.ir.types import F32, F64, I1, Type
from warplift.passes.lift.proofs import sums
from warplift.passes.lift.proofs.sums import PRIME, WORD, Sum, digest, floor, number, product, wrap

Words = tuple[Sum, ...]  # the low one first
Choices = dict[Sum, bool]
_MAX_PATHS = 1000
_SIGN = number(1 << WORD - 1)
_AS_LESS = {FloatCC.OGT: FloatCC.OLT, FloatCC.OGE: FloatCC.OLE}


def are_equal(pairs: Sequence[tuple[Value, Value]]) -> bool:
    """True only if the two of each pair are equal for every input."""
    executor = _Executor()
    for count, _ in enumerate(executor.paths()):
        if count > _MAX_PATHS or any(executor.run(x) != executor.run(y) for x, y in pairs):
            return False
    return True


def fingerprint(values: dict[int, Value]) -> int | None:
    """A hash of the function that these numbered values compute, or None if it has too many paths.

    Each path's hash is weighted by the product of its conditions, so their order does not matter.
    """
    executor, total = _Executor(), 0
    for count, choices in enumerate(executor.paths()):
        if count > _MAX_PATHS:
            return None
        weight = digest({number: executor.run(value) for number, value in values.items()})
        for test, outcome in choices.items():
            weight = weight * (test.code if outcome else 1 - test.code) % PRIME
        total += weight
    return total % PRIME


class _Executor:
    def __init__(self) -> None:
        self._results: dict[tuple[Any, ...], Words] = {}  # which paths share
        self._on_path: dict[Value, Words] = {}
        self._choices: Choices = {}
        self._untried: list[Choices] = [{}]

    def paths(self) -> Iterator[Choices]:
        """Each path's conditions. They are filled in as the caller runs its values on that path."""
        while self._untried:
            self._choices, self._on_path = self._untried.pop(), {}
            yield self._choices

    def run(self, value: Value) -> Words:
        if (known := self._on_path.get(value)) is None:
            known = self._on_path[value] = self._step(value)
        return known

    def _holds(self, condition: Value) -> bool:
        (test,) = self.run(condition)
        if not test.terms:
            return bool(test.constant)
        if inverted := test.terms[min(test.terms)] < 0:
            test = -test + 1
        if test not in self._choices:
            self._untried.append({**self._choices, test: False})
            self._choices[test] = True
        return self._choices[test] != inverted

    def _step(self, value: Value) -> Words:
        op, args = value.op, value.args
        if op is ops.SELECT:
            return self.run(args[1] if self._holds(args[0]) else args[2])
        if value.type is I1 and op in (ops.AND, ops.OR, ops.XOR) and args[1].op is not CONST:
            if op is ops.XOR:
                return (number(self._holds(args[0]) != self._holds(args[1])),)
            return (number((all if op is ops.AND else any)(map(self._holds, args))),)
        operands = tuple(map(self.run, args))
        key = (op, value.type, value.attr, operands, args[0].type if args else None)
        if key not in self._results:
            self._results[key] = apply(value, operands)
        return self._results[key]


def _constant(type: Type, bits: int) -> Words:
    return tuple(number(bits >> at & (1 << WORD) - 1) for at in range(0, type.bits, WORD))


def apply(value: Value, operands: Sequence[Words]) -> Words:
    """The normal form of a pure op that is no select."""
    if value.op is CONST:
        return _constant(value.type, value.imm)
    if operands and not any(word.terms for words in operands for word in words):
        numbers = (sum(w.constant << WORD * n for n, w in enumerate(x)) for x in operands)
        args = [const(arg.type, bits) for arg, bits in zip(value.args, numbers)]
        if folded := evaluate(Value(value.op, value.type, args, value.attr)):
            return _constant(value.type, folded.imm)
    meaning = _MEANINGS.get(value.op) if value.type.count == 1 else None
    result = meaning(value, *operands) if meaning else None
    ordered = sorted(operands, key=repr) if value.op.commutative else operands
    return result or _uninterpreted(value, ordered)


def _uninterpreted(value: Value, operands: object) -> Words:
    source = value.args[0].type if value.args else None
    name = digest(value.op, value.type, source, value.attr, operands)
    return tuple(
        sums.opaque((name, at), (1 << min(value.type.bits, WORD)) - 1)
        for at in range(0, value.type.bits, WORD)
    )


def _carried(type: Type, *columns: Sum) -> Words:
    """The words of a number, given what each column adds up to."""
    low = wrap(columns[0], min(type.bits, WORD))
    if type.bits <= WORD:
        return (low,)
    return low, wrap(sum(columns[1:2], floor(columns[0], WORD)))


def _signed(type: Type, x: Words) -> Words:
    bits = min(type.bits, WORD)
    top = x[-1] - floor(x[-1], bits - 1) * (1 << bits)
    return *x[:-1], top.within(-1 << bits - 1, (1 << bits - 1) - 1)


def _multiply(value: Value, x: Words, y: Words) -> Words:
    middle = [product(x[0], y[1]) + product(x[1], y[0])] if len(x) == 2 else []
    if value.op is ops.MUL:
        return _carried(value.type, product(x[0], y[0]), *middle)
    carry = floor(floor(product(x[0], y[0]), WORD) + middle[0], WORD)
    return _carried(value.type, product(x[1], y[1]) + carry)


def _shift(value: Value, x: Words, count: Words) -> Words | None:
    if count[0].terms or len(x) > 1:
        return None
    bits = min(count[0].constant, WORD)
    if value.op is ops.SHL:
        return _carried(value.type, x[0] * (1 << bits))
    width, shifted = value.type.bits, floor(x[0], bits)
    if value.op is ops.LSHR:
        return (shifted,)
    return (_filled(shifted, floor(x[0], width - 1), max(width - bits, 0), width),)


def _filled(x: Sum, sign: Sum, start: int, end: int) -> Sum:
    """x, with copies of a bit in the empty positions above it."""
    return (x + sign * ((1 << end) - (1 << start))).within(0, (1 << end) - 1)


def _funnel_shift(value: Value, high: Words, low: Words, count: Words) -> Words | None:
    if count[0].terms:
        return None
    bits = count[0].constant % WORD
    right = bits if value.op is ops.FSHR else WORD - bits
    return (wrap(floor(low[0], right) + high[0] * (1 << WORD - right)),)


def _permute(_: Value, low: Words, high: Words, selector: Words) -> Words | None:
    if selector[0].terms:
        return None
    total = number(0)
    for position in range(4):
        choice = selector[0].constant >> 4 * position
        byte = wrap(floor((low, high)[choice >> 2 & 1][0], 8 * (choice & 3)), 8)
        total += (floor(byte, 7) * 255 if choice & 8 else byte) * (1 << 8 * position)
    return (total,)


def _compare(value: Value, x: Words, y: Words, tie: Words | None = None) -> Words:
    order, type = value.attr_as(IntCC), value.args[0].type
    inverted = order.relation in ("ne", "ge", "le")
    if order.is_signed:
        x, y = _signed(type, x), _signed(type, y)
    if order.relation in ("gt", "le"):
        x, y = y, x
    # Whether the words so far are equal, or else whether they borrow.
    is_equality = order.is_equality
    flag = number(is_equality) if tie is None else -tie[0] + 1 if inverted else tie[0]
    for a, b in zip(x, y):
        flag = -floor((wrap(a - b) if is_equality else a - b) - flag, WORD)
    return ((-flag + 1 if inverted else flag).within(0, 1),)


def _bitwise(combine: Callable[[Sum, Sum], Sum]) -> Callable[..., Words]:
    def meaning(value: Value, x: Words, y: Words) -> Words:
        if value.type is I1 and value.op is ops.XOR and y[0].constant and not y[0].terms:
            return (-x[0] + 1,)
        return tuple(map(combine, x, y))

    return meaning


def negated_words(x: Words) -> Words:
    return *x[:-1], sums.xor(x[-1], _SIGN)


def _float_sign(value: Value, x: Words) -> Words | None:
    if value.type not in (F32, F64):
        return None
    return negated_words(x) if value.op is ops.FNEG else (*x[:-1], sums.and_(x[-1], _SIGN - 1))


def _float_product(value: Value, x: Words, y: Words, *addend: Words) -> Words | None:
    if value.type not in (F32, F64):
        return None
    flipped = [sums.has_top_bit_flipped(factor[-1]) for factor in (x, y)]
    factors = [negated_words(factor) if flip else factor for factor, flip in zip((x, y), flipped)]
    return _uninterpreted(value, (sorted(factors, key=repr), flipped[0] != flipped[1], addend))


def _float_sum(value: Value, x: Words, y: Words) -> Words | None:
    """Adding -0 is how machine code negates a float into a register."""
    zero = _constant(value.type, value.type.sign_bit)
    return None if value.attr != NEAREST else x if y == zero else y if x == zero else None


def _compare_floats(value: Value, x: Words, y: Words) -> Words:
    order = value.attr_as(FloatCC)
    if not order.is_ordered:
        (opposite,) = _compare_floats(Value(ops.FCMP, I1, value.args, order.negated), x, y)
        return (-opposite + 1,)
    if order in _AS_LESS or (order not in _AS_LESS.values() and repr(x) > repr(y)):
        x, y, order = y, x, _AS_LESS.get(order, order)
    return _uninterpreted(Value(ops.FCMP, I1, value.args, order), (x, y))


def _from_unsigned(value: Value, x: Words) -> Words:
    """The width of the operand makes no difference."""
    return _uninterpreted(Value(value.op, value.type, (), value.attr), (*x, number(0))[:2])


def _read(value: Value, address: Words) -> Words | None:
    """Word by word, since one instruction may read two where another reads each."""
    if value.type.bits % WORD:
        return None
    places = (address[0] + at for at in range(0, value.type.size, 4))
    return tuple(sums.opaque(("read", place, address[1]), (1 << WORD) - 1) for place in places)


def _element(value: Value, base: Words, index: Words) -> Words | None:
    if value.type.space not in ("constant", "param"):
        return None
    return base[0] + index[0] * value.attr_as(Type).size, base[1]


def _extend(value: Value, x: Words) -> Words:
    if value.op is not ops.SEXT:
        return _carried(value.type, x[0])
    width = value.args[0].type.bits
    sign = floor(x[0], width - 1)
    low = _filled(x[0], sign, width, min(value.type.bits, WORD))
    return (low,) if value.type.bits <= WORD else (low, _filled(number(0), sign, 0, WORD))


_MEANINGS: dict[Op, Callable[..., Words | None]] = {
    ops.ADD: lambda v, x, y: _carried(v.type, *map(Sum.__add__, x, y)),
    ops.SUB: lambda v, x, y: _carried(v.type, *map(Sum.__sub__, x, y)),
    ops.ADD_WIDE: lambda v, *terms: _carried(v.type, sum((x[0] for x in terms), number(0))),
    ops.MUL: _multiply,
    ops.UMULH: _multiply,
    ops.AND: _bitwise(sums.and_),
    ops.OR: _bitwise(sums.inclusive_or),
    ops.XOR: _bitwise(sums.xor),
    **dict.fromkeys((ops.SHL, ops.LSHR, ops.ASHR), _shift),
    **dict.fromkeys((ops.FSHL, ops.FSHR), _funnel_shift),
    ops.PERMUTE: _permute,
    ops.ICMP: _compare,
    ops.ICMP_CHAIN: _compare,
    ops.PACK: lambda _, low, high: (*low, *high),
    ops.HIGH: lambda _, x: x[1:],
    **dict.fromkeys((ops.TRUNC, ops.ZEXT, ops.SEXT), _extend),
    ops.BITCAST: lambda _, x: x,
    ops.FNEG: _float_sign,
    ops.FABS: _float_sign,
    ops.FADD: _float_sum,
    ops.FMUL: _float_product,
    ops.FMA: _float_product,
    ops.FCMP: _compare_floats,
    ops.UITOF: _from_unsigned,
    ops.READ: _read,
    ops.ELEMENT: _element,
}
