"""Integers in a normal form: a constant plus multiples of atoms, with no wrapping.

A register's value is a sum less its overflow, P - 2**32 * floor(P / 2**32). Carries, shifts, masks
and comparisons are such floors too, so they cancel by plain algebra however machine code has spread
them over its instructions. Equal forms are equal numbers; the converse need not hold.
"""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from hashlib import blake2b
from itertools import pairwise
from operator import or_

PRIME = 2**127 - 1  # forms are told apart by a hash in this field
WORD = 32
_ONES = (1 << WORD) - 1


def digest(*parts: object) -> int:
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=15).digest(), "little")


class Atom(int):
    """A term that the algebra treats as a variable. As an int, it is the hash of its definition."""

    low: int
    high: int
    quotient_of: tuple[Sum, int] | None  # if it is a floor: the sum, and the bits dropped


# A bitwise function of words in algebraic normal form: an exclusive or of conjunctions, each with
# the mask of the positions where it counts.
Bitwise = dict[frozenset["Sum"], int]
_CONSTANT: frozenset[Sum] = frozenset()


class Sum:
    __slots__ = ("bitwise", "code", "constant", "high", "low", "terms")

    def __init__(self, terms: dict[Atom, int], constant: int, low: int, high: int) -> None:
        self.terms, self.constant = terms, constant
        self.low, self.high = (low, high) if terms else (constant, constant)
        self.code = (constant + sum(atom * times for atom, times in terms.items())) % PRIME
        self.bitwise: Bitwise | None = None  # if a logical op made it

    def __hash__(self) -> int:
        return hash(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sum) and self.code == other.code

    def __repr__(self) -> str:
        return hex(self.code)

    def __add__(self, other: Sum | int) -> Sum:
        if isinstance(other, int):
            return Sum(self.terms, self.constant + other, self.low + other, self.high + other)
        terms = dict(self.terms)
        for atom, times in other.terms.items():
            if total := terms.pop(atom, 0) + times:
                terms[atom] = total
        constant = self.constant + other.constant
        return Sum(terms, constant, self.low + other.low, self.high + other.high)

    def __mul__(self, factor: int) -> Sum:
        terms = {atom: times * factor for atom, times in self.terms.items() if factor}
        return Sum(terms, self.constant * factor, *sorted((self.low * factor, self.high * factor)))

    def __neg__(self) -> Sum:
        return self * -1

    def __sub__(self, other: Sum | int) -> Sum:
        return self + -other

    def within(self, low: int, high: int) -> Sum:
        return Sum(self.terms, self.constant, max(low, self.low), min(high, self.high))


def number(value: int) -> Sum:
    return Sum({}, value, value, value)


def opaque(
    definition: object, high: int, low: int = 0, quotient_of: tuple[Sum, int] | None = None
) -> Sum:
    atom = Atom(digest(definition))
    atom.low, atom.high, atom.quotient_of = low, high, quotient_of
    return Sum({atom: 1}, 0, low, high)


def of_terms(terms: dict[Atom, int], constant: int) -> Sum:
    low = high = constant
    for atom, times in terms.items():
        low += times * (atom.low if times > 0 else atom.high)
        high += times * (atom.high if times > 0 else atom.low)
    return Sum(terms, constant, low, high)


def floor(x: Sum, bits: int) -> Sum:
    """x / 2**bits, rounded down. `bits` is a word's at most."""
    low, high = x.low >> bits, x.high >> bits
    if low == high or not bits:
        return number(low) if bits else x
    if x.high - x.low == 1:
        return x + (low - x.low)
    # Multiples of the divisor come out whole. What stays is as near to zero as it can be.
    half, whole, rest = 1 << bits - 1, {}, {}
    for atom, times in x.terms.items():
        if quotient := times + half - 1 >> bits:
            whole[atom] = quotient
        if remainder := times - (quotient << bits):
            rest[atom] = remainder
    fraction = _floor_of_rest(of_terms(rest, x.constant & 2 * half - 1), bits)
    return (of_terms(whole, x.constant >> bits) + fraction).within(low, high)


def _floor_of_rest(x: Sum, bits: int) -> Sum:
    if x.low >> bits == x.high >> bits:
        return number(x.low >> bits)
    together = reduce(or_, x.terms.values())
    if zeros := (together & -together).bit_length() - 1:
        terms = {atom: times >> zeros for atom, times in x.terms.items()}
        return floor(of_terms(terms, x.constant >> zeros), bits - zeros)
    # Of x and -x, only one gets an atom.
    leading = min((atom for atom, times in x.terms.items() if times != 1 << bits - 1), default=None)
    if leading is not None and x.terms[leading] < 0:
        return -floor(-x + ((1 << bits) - 1), bits)
    (atom, times), *others = x.terms.items()
    if not others and times == 1 and atom.quotient_of and atom.quotient_of[1] + bits <= WORD:
        inner, dropped = atom.quotient_of
        return floor(inner + (x.constant << dropped), dropped + bits)
    return opaque(("floor", x, bits), x.high >> bits, x.low >> bits, (x, bits))


def wrap(x: Sum, bits: int = WORD) -> Sum:
    """x modulo 2**bits."""
    if 0 <= x.low <= x.high < 1 << bits:
        return x
    return (x - floor(x, bits) * (1 << bits)).within(0, (1 << bits) - 1)


def product(x: Sum, y: Sum) -> Sum:
    """The product of two words. It is an atom, unless a factor is plus or minus a power of two."""
    for factor, other in ((x, y), (y, x)):
        size = min(factor.constant, (1 << WORD) - factor.constant)
        if not factor.terms and (size.bit_count() <= 1 or not other.terms):
            return other * factor.constant
    return opaque(("product", sorted((x.code, y.code))), x.high * y.high)


def blend(test: Sum, yes: Sum, no: Sum) -> Sum:
    """test * yes + (1 - test) * no, as an atom whose hash is that polynomial of their hashes.

    So it does not matter how choices are nested, or their tests joined.
    """
    if not test.terms or yes == no:
        return yes if test.constant else no
    atom = Atom((test.code * yes.code + (1 - test.code) * no.code) % PRIME)
    atom.low, atom.high, atom.quotient_of = min(yes.low, no.low), max(yes.high, no.high), None
    return Sum({atom: 1}, 0, atom.low, atom.high)


def bitwise_of(x: Sum) -> Bitwise:
    if x.bitwise is not None:
        return x.bitwise
    return {frozenset([x]): _ONES} if x.terms else {_CONSTANT: x.constant}


def has_top_bit_flipped(x: Sum) -> bool:
    """True for just one of a word and that word with its top bit inverted."""
    return bool(bitwise_of(x).get(_CONSTANT, 0) >> WORD - 1)


def and_(x: Sum, y: Sum) -> Sum:
    return _from_bitwise(_conjunction(x, y))


def xor(x: Sum, y: Sum) -> Sum:
    return _from_bitwise([*bitwise_of(x).items(), *bitwise_of(y).items()])


def inclusive_or(x: Sum, y: Sum) -> Sum:
    return _from_bitwise([*bitwise_of(x).items(), *bitwise_of(y).items(), *_conjunction(x, y)])


def _conjunction(x: Sum, y: Sum) -> list[tuple[frozenset[Sum], int]]:
    return [(a | b, m & n) for a, m in bitwise_of(x).items() for b, n in bitwise_of(y).items()]


def _from_bitwise(parts: list[tuple[frozenset[Sum], int]]) -> Sum:
    masks: Bitwise = defaultdict(int)
    for words, mask in parts:
        masks[words] ^= mask
    form = {words: mask for words, mask in masks.items() if mask}
    # Each run of positions with the same function is a field of that function's word.
    edges = reduce(or_, (mask ^ mask << 1 for mask in form.values()), 1 | 1 << WORD)
    starts = [position for position in range(WORD + 1) if edges >> position & 1]
    total = number(0)
    for start, end in pairwise(starts):
        word = _whole_word([words for words, mask in form.items() if mask >> start & 1])
        total += wrap(floor(word, start), end - start) * (1 << start)
    total = total.within(0, _ONES)
    total.bitwise = form
    return total


def _whole_word(conjunctions: list[frozenset[Sum]]) -> Sum:
    varying = [words for words in conjunctions if words]
    if len(varying) == 1 and len(varying[0]) == 1:
        (word,) = varying[0]
    else:
        names = sorted(sorted(word.code for word in words) for words in varying)
        word = opaque(("bitwise", names), _ONES) if names else number(0)
    return -word + _ONES if _CONSTANT in conjunctions else word
