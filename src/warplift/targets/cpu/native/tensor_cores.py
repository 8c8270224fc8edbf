"""The product of two matrices in memory, with a tensor core's bits.

Elements are little-endian, at their own width. A float of 6 or 4 bits has the low bits of a byte,
unless it is packed. D has a word for each sum, and an f16 is in the low half of that.
"""

from typing import NamedTuple

from warplift.ir.ops import Format
from warplift.ir.types import I32
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.panels import (
    CHUNK,
    Panel,
    Tile,
    chunk_words,
    crosswise_word,
    decode,
    joined,
)
from warplift.targets.cpu.native.routine import Routine, subroutine
from warplift.targets.cpu.native.sums import accumulate

__all__ = ["Factor", "Tile", "multiply"]

_LINES = 16  # in a panel
_ROWS = 64  # of A that are kept decoded


class Factor(NamedTuple):
    """The rows of A or the columns of B. Line i starts at `address + i * pitch`."""

    address: Expr
    pitch: Expr | int
    transposed: Expr | bool = False  # it is each k that starts there, and lines are neighbours
    negate: Expr | bool = False
    format: Expr | int = 0  # which of the tile's
    scales: Expr | None = None  # 4 bytes for each line, in order of k
    layout: Expr | None = None  # 8 bytes for each row of a sparse A: its metadata, in order of k


def multiply(
    r: Routine, tile: Tile, rows: Expr | int, columns: Expr | int,
    a: Factor, b: Factor, d: Expr, d_pitch: Expr | int,
) -> None:  # fmt: skip
    """D += A * B. The counts are multiples of 8, and nothing beyond them is touched."""
    _multiply(r, tile, rows, columns, d, d_pitch, *a, *b)


@subroutine
def _multiply(
    r: Routine, tile: Tile, rows: Expr | int, columns: Expr | int,
    d: Expr, d_pitch: Expr | int, *fields: Expr | int | None,
) -> None:  # fmt: skip
    a, b = Factor._make(fields[: len(Factor._fields)]), Factor._make(fields[len(Factor._fields) :])
    panels = Panel(tile, tile.k >> tile.sparse, _LINES), Panel(tile, tile.k, _LINES)
    lefts, right = r.scratch(_ROWS // _LINES * panels[0].size), r.scratch(panels[1].size)
    height, width, pitch = r.index(rows), r.index(columns), r.index(d_pitch)
    with r.loop(height, step=_ROWS) as top:
        bottom = height.min(top + _ROWS)
        with r.loop(bottom, top, _LINES) as row:
            left = lefts + (row - top) // _LINES * panels[0].size
            _fill(r, panels[0], tile.a, left, a, row, height - row)
        with r.loop(width, step=_LINES) as column:
            _fill(r, panels[1], tile.b, right, b, column, width - column)
            upper = _second_eight(width - column) * 4
            with r.loop(bottom, top, _LINES) as row:
                left = lefts + (row - top) // _LINES * panels[0].size
                corner, count = d + row * pitch + column * 4, (height - row).min(_LINES)
                layouts = None if a.layout is None or not tile.sparse else a.layout + row * 8
                accumulate(r, panels, left, right, count, corner, pitch, upper, layouts)


def _second_eight(left: Expr) -> Expr:
    """Where only 8 lines are left, they are taken twice."""
    return (left > 8).select(8, 0, "i64")


def _fill(
    r: Routine, panel: Panel, formats: tuple[Format, ...], target: Expr,
    factor: Factor, line: Expr, left: Expr,
) -> None:  # fmt: skip
    words, pitch = r.scratch(panel.words * _LINES * 4), r.index(factor.pitch)
    firsts, tile = (line, line + _second_eight(left)), panel.tile
    if isinstance(factor.transposed, Expr) and tile.bits >= 8:
        with r.either(factor.transposed) as (yes, no):
            with yes:
                _gather_crosswise(r, panel, words, factor.address, pitch, *firsts)
            with no:
                _gather(r, panel, words, factor.address, pitch, *firsts)
    else:
        gather = _gather_crosswise if factor.transposed is True else _gather
        gather(r, panel, words, factor.address, pitch, *firsts)
    sign = scales = None
    if factor.negate is not False and tile.sums is not I32:
        negate = factor.negate if isinstance(factor.negate, Expr) else r.const("i1", 1)
        sign = negate.select(-1.0, 1.0, "float")
    if tile.scale and factor.scales is not None:
        scales = joined([(factor.scales + first * 4).load("<8 x i32>") for first in firsts])
    if not isinstance(factor.format, Expr):
        decode(r, panel, formats[factor.format], target, words, sign, scales)
        return
    for number, format in enumerate(formats):
        with r.when(factor.format.umin(len(formats) - 1).eq(number)):
            decode(r, panel, format, target, words, sign, scales)


@subroutine
def _gather(r: Routine, panel: Panel, words: Expr, source: Expr, pitch: Expr, *lines: Expr) -> None:
    with r.loop(r.index(panel.words * 4), step=CHUNK) as start:
        found = chunk_words([source + line * pitch + start for line in lines], pitch)
        for n, word in enumerate(found):
            (words + (start + 4 * n) * _LINES).store(word)


@subroutine
def _gather_crosswise(
    r: Routine, panel: Panel, words: Expr, source: Expr, pitch: Expr, *lines: Expr
) -> None:
    bits = panel.tile.bits
    with r.loop(r.index(panel.words)) as index:
        start = source + index * (32 // bits) * pitch
        word = crosswise_word([start + line * (bits // 8) for line in lines], pitch, bits)
        (words + index * (4 * _LINES)).store(word)
