"""The warp-wide matrices of `nvcuda::wmma`.

PTX does not say which lane holds which element. Here they lie as for `mma`, in tiles of up to 16 by
8, which is how ptxas has them too. A product that is wider than it is tall is done transposed.
"""

from dataclasses import dataclass

from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.operands import Operands, pack, unpack
from warplift.frontends.ptx.semantics import matrix
from warplift.frontends.ptx.semantics.matrix import ORDERS, SUMS, read_fragment, write_fragment
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.ir import ops
from warplift.ir.builder import Builder, index_type
from warplift.ir.core import Value, const
from warplift.ir.matrix import product, split_operands
from warplift.ir.ops import Format, Product, Special
from warplift.ir.types import F16, F32, I32, INTEGERS, Type

_OF_DEPTH_16 = ("f16", "bf16", "s8", "u8")
_FACTORS = {
    (16, 16, 16): _OF_DEPTH_16, (32, 8, 16): _OF_DEPTH_16, (8, 32, 16): _OF_DEPTH_16,
    (16, 16, 8): ("tf32",), (8, 8, 4): ("f64",), (8, 8, 32): ("s4", "u4"), (8, 8, 128): ("b1",),
}  # fmt: skip
_SHAPES = {"m{}n{}k{}".format(*shape): shape for shape in _FACTORS}
_HALF_REGISTERS = 8  # a factor in f16 has so many, however few it needs, and repeats itself


@dataclass
class _Fragment:
    """One of A, B and C, as a matrix whose rows are spread over the warp's groups of four lanes."""

    rows: int
    columns: int
    transposed: bool  # these rows are the columns of the matrix that the instruction names
    bits: int
    run: int  # so many neighbours in a row are in one lane
    tile: tuple[int, int]

    def corners(self) -> list[tuple[int, int]]:
        """Where lane 0 has each of its runs, tile by tile."""
        height, width = self.tile
        return [
            (top + down, left + across)
            for top in range(0, self.rows, height)
            for left in range(0, self.columns, width)
            for across in range(0, width, 4 * self.run)
            for down in range(0, height, 8)
        ]


def _fragment(shape: tuple[int, int, int], role: str, bits: int) -> _Fragment:
    m, n, k = shape
    flipped = n > m
    tall, narrow = max(m, n), min(m, n)
    if role in "cd":
        return _Fragment(tall, narrow, flipped, bits, 2, (min(tall, 16), 8))
    is_left = (role == "a") != flipped
    rows, height = (tall, min(tall, 16)) if is_left else (narrow, 8)
    return _Fragment(rows, k, role == "b", bits, max(32 // bits, 1), (height, k))


def _places(i: Operands, fragment: _Fragment, index: int) -> tuple[list[Value], Type]:
    """The addresses of a lane's pieces in order, and their type. Runs may lie apart in memory."""
    b, bits, run = i.b, fragment.bits, fragment.run
    by_rows = (i.choice(ORDERS) is ops.Major.ROW) != fragment.transposed
    if bits < 8 and not by_rows:
        raise Refusal("elements of less than a byte must have A by rows and B by columns")
    start = i.address(index, i.space(index, "global", "shared"))
    length = const(I32, fragment.columns if by_rows else fragment.rows)
    stride, lane = i.word_at(2) if i.kind(2) else length, i.b.special(Special.LANEID)
    together = max(32 // bits, 1) if by_rows else 1
    places, wide = [], index_type(start.type)
    for top, left in fragment.corners():
        for step in range(0, run, together):
            row = b.add(b.lshr(lane, 2), top)
            column = b.add(b.mul(b.and_(lane, 3), run), left + step)
            major, minor = (row, column) if by_rows else (column, row)
            major, minor, pitch = (b.resize(x, wide) for x in (major, minor, stride))
            elements = b.add(b.mul(major, pitch), minor)
            offset = b.mul(elements, bits // 8) if bits >= 8 else b.lshr(b.mul(elements, bits), 3)
            places.append(b.offset(start, offset))
    return places, INTEGERS[bits * together]


def _moved(i: Operands, roles: str) -> tuple[_Fragment, str]:
    """The fragment that a load or a store moves, and its role and element type, as "af16"."""
    i.require("sync")
    i.has("aligned")
    role, shape = i.word(tuple(roles)), i.choice(_SHAPES)
    element = i.word(SUMS if role in "cd" else _FACTORS[shape])
    bits = SUMS[element].bits if role in "cd" else Format(element).padded_bits
    return _fragment(shape, role, bits), role + element


@semantics("wmma.load", needs_branch=True)
def load(i: Operands) -> None:
    fragment, kind = _moved(i, "abc")
    places, type = _places(i, fragment, 1)
    pieces, step = [i.b.load(type, place, i.guard) for place in places], max(32 // type.bits, 1)
    words = [pack(i, pieces[start : start + step]) for start in range(0, len(pieces), step)]
    write_fragment(i, words * (_HALF_REGISTERS // len(words) if kind in ("af16", "bf16") else 1))


@semantics("wmma.store", needs_branch=True)
def store(i: Operands) -> None:
    fragment, _ = _moved(i, "d")
    places, type = _places(i, fragment, 0)
    word = INTEGERS[max(type.bits, 32)]
    words = read_fragment(i, 1, [word] * (len(places) * type.bits // word.bits))
    for place, piece in zip(places, (x for word in words for x in unpack(i, word, type))):
        i.b.store(place, piece, i.guard)


def _factor(
    i: Operands, index: int, types: tuple[Type, ...], tiles: int, element: str
) -> list[list[Value]]:
    """Reads a factor's registers, and groups them by tile."""
    size = len(types)
    count = _HALF_REGISTERS if element == "f16" else size * tiles
    registers = read_fragment(i, index, [types[0]] * count)
    return [registers[start : start + size] for start in range(0, size * tiles, size)]


def _as_sums(i: Operands, registers: list[Value], type: Type) -> list[Value]:
    b = i.b
    if registers[0].type.element is type:
        return registers
    numbers = [b.fconvert(x, type) for register in registers for x in b.elements(register)]
    return numbers if type is F32 else [b.vector(pair) for pair in zip(numbers[::2], numbers[1::2])]


def _product(b: Builder, form: Product, *operands: Value) -> list[Value]:
    """ptxas takes tf32 in two steps, which shows where one would be a single block."""
    if form.a is not Format.TF32 or form.cores is ops.Cores.AMPERE:
        return product(b, form, *operands)
    rows, columns, sums, *_ = split_operands(form, operands)
    for step in range(2):
        sums = product(b, form._replace(k=4), *rows[2 * step : 2 * step + 2], columns[step], *sums)
    return sums


@semantics("wmma.mma", needs_branch=True)
def multiply(i: Operands) -> None:
    i.require("sync")
    i.has("aligned")
    for _ in "ab":  # the loads have seen to the layouts
        i.word(ORDERS)
    b, shape, d = i.b, i.choice(_SHAPES), i.choice(SUMS)
    in_halves = sum(word in SUMS or word in matrix.FACTORS for word in i.modifiers) == 1
    kinds = [("f16" if in_halves else i.word(_FACTORS[shape]), index) for index in (1, 2)]
    c, (m, n, k) = i.choice(SUMS), shape
    (left, left_index), (right, right_index) = kinds[::-1] if n > m else kinds
    height = min(max(m, n), 16)
    form = Product(height, k, Format(left), Format(right), d if c is d else F32)
    form = matrix.with_options(i, form)
    if left not in _FACTORS[shape] or (c is not d and ({c, d} != {F16, F32} or left != "f16")):
        raise Refusal("its types do not fit its shape")
    lefts = _factor(i, left_index, form.a_registers, max(m, n) // height, left)
    rights = _factor(i, right_index, form.b_registers, min(m, n) // 8, right)
    given = form._replace(sums=c).d_registers * (len(lefts) * len(rights))
    addends, size = _as_sums(i, read_fragment(i, 3, given), form.sums), len(form.d_registers)
    sums: list[Value] = []
    for rows in lefts:
        for columns in rights:
            operands = *rows, *columns, *addends[len(sums) : len(sums) + size]
            sums += _product(b, form, *operands)
    write_fragment(i, _as_sums(i, sums, d))
