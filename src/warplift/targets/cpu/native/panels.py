"""Decodes a factor of a matrix product into panels, from which `sums.py` can sum in vectors.

A *line* is a row of A or a column of B. A panel holds 8 or 16 lines, side by side: first a vector
of their numbers for each k, and then vectors of their exponents, packed as the elements were.
"""

from collections.abc import Sequence
from typing import NamedTuple

from warplift.ir.ops import Combine, Cores, Format
from warplift.ir.types import I32, Type
from warplift.numerics.tensor_cores import ENCODINGS, Summation, summation
from warplift.targets.cpu.native.builder import Expr, Operand, vector_of
from warplift.targets.cpu.native.routine import Routine, subroutine

CHUNK = 16  # bytes of a line that always lie together


class Tile(NamedTuple):
    """What is known of a product when it is compiled."""

    cores: Cores
    k: int  # a sparse A has half as many
    a: tuple[Format, ...]  # the formats that it may have, all of one width
    b: tuple[Format, ...]
    sums: Type
    combine: Combine = Combine.MUL
    saturate: bool = False
    sparse: bool = False
    scale: Format | None = None  # UE8M0 or UE4M3
    scale_block: int = 32  # so many k share a scale
    packed: bool = False  # e2m1, two to a byte

    @property
    def bits(self) -> int:
        return 4 if self.packed else self.a[0].padded_bits

    @property
    def rule(self) -> Summation:
        return summation(self.cores, self.a[0], self.sums, self.packed)

    @property
    def number(self) -> str:
        """The type of a panel's numbers. Single bits stay 32 to a word."""
        return "i32" if self.bits == 1 else "double" if self.scale else "float"

    @property
    def exponent_bits(self) -> int:
        return 32 if self.sparse or self.scale else self.bits


class Marks(NamedTuple):
    """The exponents that stand for a zero, and for an infinity or a NaN.

    A product's is then above -zero / 2 just if a factor is special, and else below zero / 2 just if
    one is zero.
    """

    zero: int
    special: int

    @staticmethod
    def of(bits: int) -> "Marks":
        return Marks(-64, 127) if bits == 8 else Marks(-4096, 8191)


class Panel(NamedTuple):
    """Where things are in a panel, in bytes."""

    tile: Tile
    k: int
    lines: int

    @property
    def words(self) -> int:
        """Of a line, before it is decoded."""
        return self.k * self.tile.bits // 32

    @property
    def number_size(self) -> int:
        return 8 if self.tile.number == "double" else 4

    @property
    def numbers(self) -> int:
        return self.words if self.tile.bits == 1 else self.k

    @property
    def exponents_at(self) -> int:
        return self.numbers * self.lines * self.number_size

    @property
    def size(self) -> int:
        exponent_bits = 0 if self.tile.sums is I32 else self.tile.exponent_bits
        return self.exponents_at + self.k * self.lines * exponent_bits // 8


def power_of_two(exponent: Expr, type: str) -> Expr:
    if type == "float":
        return (exponent + 127 << 23).cast(type)
    return ((exponent + 1023).to("i64") << 52).cast(type)


# Gathering: a line's words, as a vector across the lines for each


def joined(parts: Sequence[Expr]) -> Expr:
    """A power of two of vectors, end to end."""
    while len(parts) > 1:
        parts = [x.shuffle(range(2 * x.count), y) for x, y in zip(parts[::2], parts[1::2])]
    return parts[0]


def transposed_fours(vectors: Sequence[Expr]) -> list[Expr]:
    """Four vectors of words, with each 4 by 4 square transposed: the shuffles that x86 has."""
    count = vectors[0].count

    def mixed(x: Expr, y: Expr, picks: tuple[int, ...]) -> Expr:
        places = [n % 4 + n // 4 * count for n in picks]
        return x.shuffle([start + n for start in range(0, count, 4) for n in places], y)

    pairs = [
        [mixed(vectors[n], vectors[n + 1], picks) for n in (0, 2)]
        for picks in ((0, 4, 1, 5), (2, 6, 3, 7))
    ]
    return [mixed(x, y, picks) for x, y in pairs for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]


def chunk_words(eights: Sequence[Expr], pitch: Operand) -> list[Expr]:
    """The four words of a chunk, of eight lines from each of these addresses."""
    chunks = [(start + pitch * n).load("<4 x i32>") for start in eights for n in range(8)]
    return transposed_fours([joined(chunks[n::4]) for n in range(4)])


def crosswise_word(eights: Sequence[Expr], pitch: Operand, bits: int) -> Expr:
    """One word of each line, where it is the lines that are neighbours in memory."""
    word = eights[0].code.const(vector_of("i32", 8 * len(eights)), 0)
    for n in range(32 // bits):
        parts = [(start + pitch * n).load(vector_of(f"i{bits}", 8)) for start in eights]
        word |= joined(parts).to("i32") << n * bits
    return word


# Decoding


def _number(code: Expr, format: Format) -> Expr:
    """The float for the low bits of each word."""
    if format not in ENCODINGS:
        spare = 32 - format.padded_bits
        top = code << spare
        whole = top.ashr(spare) if format in (Format.S8, Format.S4) else top >> spare
        return whole.to("float", signed=True)
    encoding = ENCODINGS[format]
    if encoding.exponent_bits == 8:
        return (code << 23 - encoding.fraction_bits).cast("float")
    code, shift = code.to("i16"), 10 - encoding.fraction_bits
    if encoding.exponent_bits == 5:
        return (code << shift).cast("half").to("float")
    size = code & encoding.sign_bit - 1
    half = size << shift | (code & encoding.sign_bit) * (0x8000 // encoding.sign_bit)
    if encoding.first_special:
        half = size.eq(encoding.first_special).select(0x7FFF, half)
    return half.cast("half").to("float") * 2.0 ** (15 - encoding.bias)


def _exponent(code: Expr, format: Format) -> Expr:
    encoding, marks = ENCODINGS[format], Marks.of(int(code.element[1:]))
    size = code & encoding.sign_bit - 1
    exponent = (size >> encoding.fraction_bits).max(1) - encoding.bias
    if encoding.first_special:
        exponent = (size >= encoding.first_special).select(marks.special, exponent)
    return size.eq(0).select(marks.zero, exponent)


def _scaled(tile: Tile, number: Expr, exponent: Expr, code: Expr) -> tuple[Expr, Expr]:
    marks = Marks.of(32)
    if tile.scale is Format.UE8M0:
        shift = code - 127
        scale = code.eq(255).select(float("nan"), power_of_two(shift, "double"))
    else:
        shift, scale = _exponent(code, Format.E4M3), _number(code & 127, Format.E4M3).to("double")
    number = number.to("double") * scale
    exponent = shift if tile.packed else exponent + shift
    # An infinity or a NaN needs no mark, as a scaled product is always summed in doubles.
    return number, number.eq(0).select(marks.zero, exponent)


@subroutine
def decode(
    r: Routine, panel: Panel, format: Format, target: Expr, words: Expr,
    sign: Expr | None = None, scales: Expr | None = None,
) -> None:  # fmt: skip
    """Fills a panel from gathered `words`. `sign` is 1 or -1; `scales` has a word for each line."""
    tile, lines = panel.tile, panel.lines
    count = 1 if tile.bits == 1 else 32 // tile.bits
    with r.loop(r.index(panel.words)) as index:
        word = (words + index * (4 * lines)).load(vector_of("i32", lines))
        word = word >> 13 if format is Format.TF32 else word
        numbers = target + index * (count * lines * panel.number_size)
        packs = count * tile.exponent_bits // 32
        exponents = target + panel.exponents_at + index * (packs * 4 * lines)
        for n in range(count):
            code = word >> n * tile.bits
            number = code if tile.bits == 1 else _number(code, format)
            number = number if sign is None else number * sign
            if tile.sums is not I32 and packs == count:
                exponent = _exponent(code, format)
                if scales is not None:
                    share = tile.scale_block * panel.k // tile.k
                    byte = index.to("i32") * count // share
                    number, exponent = _scaled(tile, number, exponent, scales >> byte * 8 & 255)
                (exponents + n * 4 * lines).store(exponent)
            (numbers + n * lines * panel.number_size).store(number)
        if tile.sums is not I32 and packs < count:
            exponents.store(_exponent(word.cast(vector_of(f"i{tile.bits}", count * lines)), format))
