"""Expansions of the ops that load, store and transpose matrices."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from warplift.ir import matrix, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Value
from warplift.ir.identities import Rules
from warplift.ir.types import I8, I16, I32, I64, VOID
from warplift.passes.lowering.warp import Warp

TILES = Rules()


def _join(b: Builder, fields: Iterable[Value], bits: int) -> Value:
    """A word made of the low bits of each of these."""
    mask = (1 << bits) - 1
    return reduce(b.or_, [b.shl(b.and_(x, mask), n * bits) for n, x in enumerate(fields)])


def _own_part(warp: Warp, address: Value, register: int, size: int) -> Value:
    """The address of this lane's `size` bytes, in the row that its group holds in a register."""
    b, steps = warp.b, []
    while address.op is ops.ELEMENT and address.args[1].op is ops.CONST:  # the same in every lane
        steps.append(address)
        address = address.args[0]
    own = b.low(b.cast(address, I64))
    row = warp.read(own, b.add(warp.group, 8 * register))
    address = b.offset(address, b.add(b.sub(row, own), b.mul(warp.place, size)))
    for step in steps:
        address = b.offset(address, step.args[1], step.attr)
    return address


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


def _load_word(warp: Warp, address: Value, register: int, bits: int) -> Value:
    b, size = warp.b, min(bits // 2, 4)
    address = _own_part(warp, address, register, size)
    if bits >= 8:
        return b.load(I32, address)
    unit = I16 if size == 2 else I8
    parts = [b.resize(b.load(unit, b.offset(address, n)), I32) for n in range(0, size, unit.size)]
    return matrix.spread_to_bytes(b, _join(b, parts, unit.bits), bits)


@TILES.on(matrix.LOAD_MATRIX)
def _load(b: Builder, value: Value) -> Value:
    warp, (count, bits, transposed) = Warp(b), value.attr
    words = [_load_word(warp, value.args[0], n, bits) for n in range(count)]
    if transposed and bits == 16:
        words = [_transpose_halves(warp, word) for word in words]
    elif transposed:
        words = [
            _column_of_bytes(warp, words[n : n + 2], b.add(warp.group, half))
            for n in range(0, count, 2)
            for half in (0, 8)
        ]
    return b.emit(ops.OUTPUTS, VOID, *words)


@TILES.on(matrix.STORE_MATRIX)
def _store(b: Builder, value: Value) -> Value:
    warp, tiles, (address, *words) = Warp(b), value.attr, value.args
    for register, word in enumerate(map(b.bits, words)):
        if tiles.transposed:
            word = _transpose_halves(warp, word) if tiles.bits == 16 else _row_of_bytes(warp, word)
        b.store(_own_part(warp, address, register, 4), word)
    return b.emit(ops.OUTPUTS, VOID)


@TILES.on(matrix.TRANSPOSE)
def _transpose(b: Builder, value: Value) -> Value:
    return b.cast(_transpose_halves(Warp(b), b.bits(value.args[0])), value.type)
