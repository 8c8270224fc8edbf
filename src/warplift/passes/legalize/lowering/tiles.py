"""Expansions of the ops that load, store and transpose matrices."""

from collections.abc import Iterable
from functools import reduce

from warplift.ir import matrix, ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import TRUE, Value, const
from warplift.ir.ops import IntCC, Tiles
from warplift.ir.types import I32, VOID, vector
from warplift.passes.legalize.lowering.warp import Warp
from warplift.passes.legalize.rows import FROM_ROWS, TO_ROWS

TILES = Rules()


def _join(b: Builder, fields: Iterable[Value], bits: int) -> Value:
    """A word made of the low bits of each of these."""
    mask = (1 << bits) - 1
    return reduce(b.or_, [b.shl(b.and_(x, mask), n * bits) for n, x in enumerate(fields)])


def _transpose_halves(warp: Warp, word: Value) -> Value:
    b = warp.b
    place, shift = b.lshr(warp.group, 1), b.shl(b.and_(warp.group, 1), 4)
    rows = [b.add(b.shl(warp.place, 1), n) for n in range(2)]
    return _join(b, [b.lshr(warp.read(word, warp.lane_at(row, place)), shift) for row in rows], 16)


def _column_of_bytes(warp: Warp, words: list[Value], column: Value) -> Value:
    """Rows 4q to 4q + 3 of a 16 by 16 matrix, whose upper and lower halves are in `words`."""
    b, found = warp.b, []
    for n in range(4):
        row = b.add(b.shl(warp.place, 2), n)
        source = warp.lane_at(b.and_(row, 7), b.lshr(column, 2))
        word = warp.choose([warp.read(word, source) for word in words], b.lshr(row, 3))
        found.append(b.lshr(word, b.shl(b.and_(column, 3), 3)))
    return _join(b, found, 8)


def _row_of_bytes(warp: Warp, word: Value) -> Value:
    """Rows 4q to 4q + 3 of column g, of a 16 by 8 matrix that is laid out as D is."""
    b, found = warp.b, []
    for n in range(4):
        row = b.add(b.shl(warp.place, 2), n)
        byte = b.add(b.and_(warp.group, 1), b.shl(b.lshr(row, 3), 1))
        source = warp.lane_at(b.and_(row, 7), b.lshr(warp.group, 1))
        found.append(b.lshr(warp.read(word, source), b.shl(byte, 3)))
    return _join(b, found, 8)


def _holds_row(b: Builder, tiles: Tiles) -> Value:
    return TRUE if tiles.registers == 4 else b.icmp(IntCC.ULT, Warp(b).lane, 8 * tiles.registers)


@TILES.on(ops.LOAD_MATRIX)
def _load(b: Builder, value: Value) -> Value:
    tiles = value.attr_as(Tiles)
    row = b.load(vector(I32, 4), value.args[0], _holds_row(b, tiles))
    registers = b.emit(FROM_ROWS, VOID, *b.elements(row), attr=tiles)
    return b.emit(ops.OUTPUTS, VOID, *b.outputs(registers, [I32] * tiles.registers))


@TILES.on(ops.STORE_MATRIX)
def _store(b: Builder, value: Value) -> Value:
    (address, *registers), tiles = value.args, value.attr_as(Tiles)
    row = b.outputs(b.emit(TO_ROWS, VOID, *map(b.bits, registers), attr=tiles), [I32] * 4)
    return b.emit(ops.STORE, VOID, address, b.vector(row), _holds_row(b, tiles), attr=ops.Access())


@TILES.on(FROM_ROWS)
def _from_rows(b: Builder, value: Value) -> Value:
    warp, (count, bits, transposed), row = Warp(b), value.attr_as(Tiles), value.args
    if bits < 8:
        starts = [divmod(4 * bits * quarter, 32) for quarter in range(4)]
        fours = [b.emit(ops.FSHR, I32, row[n + 1], row[n], const(I32, at)) for n, at in starts]
        row = [matrix.spread_to_bytes(b, four, bits) for four in fours]
    words = [
        warp.choose([warp.read(word, b.add(warp.group, 8 * n)) for word in row], warp.place)
        for n in range(count)
    ]
    if transposed and bits == 16:
        words = [_transpose_halves(warp, word) for word in words]
    elif transposed:
        words = [
            _column_of_bytes(warp, words[n : n + 2], b.add(warp.group, half))
            for n in range(0, count, 2)
            for half in (0, 8)
        ]
    return b.emit(ops.OUTPUTS, VOID, *words)


@TILES.on(TO_ROWS)
def _to_rows(b: Builder, value: Value) -> Value:
    warp, tiles, words = Warp(b), value.attr_as(Tiles), value.args
    if tiles.transposed:
        transpose = _transpose_halves if tiles.bits == 16 else _row_of_bytes
        words = [transpose(warp, word) for word in words]
    sources = [warp.lane_at(b.and_(warp.lane, 7), place) for place in range(4)]
    row = [
        warp.choose([warp.read(word, source) for word in words], b.lshr(warp.lane, 3))
        for source in sources
    ]
    return b.emit(ops.OUTPUTS, VOID, *row)


@TILES.on(ops.TRANSPOSE)
def _transpose(b: Builder, value: Value) -> Value:
    return b.cast(_transpose_halves(Warp(b), b.bits(value.args[0])), value.type)
