"""The warp-wide product of floats below f64, from the lanes' registers.

A register of A or B holds a chunk of each of 8 lines, one after another. A dense product is done
transposed, so that the 16 rows of A make the vectors. In a sparse one each row picks from B.
"""

from warplift.ir import matrix, ops
from warplift.ir.ops import Format, Product
from warplift.ir.types import F16
from warplift.numerics.tensor_cores import sparse_unit
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.panels import (
    CHUNK,
    Panel,
    Tile,
    chunk_words,
    decode,
    joined,
    transposed_fours,
)
from warplift.targets.cpu.native.routine import Routine, Row, per_warp
from warplift.targets.cpu.native.sums import accumulate

_REGISTER = f"<{LANES} x i32>"


@per_warp(ops.MMA, only=lambda form: form.cores is not None)
def multiply(r: Routine, form: Product, operands: list[Row], results: list[Row]) -> None:
    assert form.cores
    left, right, addends, layout, scales_a, scales_b = matrix.split_operands(form, operands)
    tile = Tile(form.cores, form.k, (form.a,), (form.b,), form.sums, sparse=form.sparse)
    if form.scaling:
        scale, count = form.scaling
        tile = tile._replace(scale=scale, scale_block=form.k // count, packed=form.packed)
    panels = Panel(tile, form.k >> form.sparse, form.m), Panel(tile, form.k, 8)
    a = _decoded(r, panels[0], form.a, left, scales_a)
    b = _decoded(r, panels[1], form.b, right, scales_b)
    sums, d = _words(form, addends), r.scratch(form.m * 8 * 4)
    if form.sparse:
        for n in range(0, len(sums), 2):
            (d + n * 4 * LANES).store(sums[n].shuffle(_INTERLEAVED, sums[n + 1]))
        accumulate(r, panels, a, b, form.m, d, 32, 0, _layouts(r, form, layout[0]))
        halves = [(d + n * 4 * LANES).load("<64 x i32>") for n in range(0, len(sums), 2)]
        sums = [half.shuffle(range(n, 64, 2)) for half in halves for n in range(2)]
    else:
        pitch = 4 * form.m
        places = [[d + (2 * q + n) * pitch for q in range(4)] for n in range(2)]
        for n in range(2):
            for place, column in zip(places[n], _by_place(joined(sums[n::2]))):
                place.store(column)
        accumulate(r, (panels[1], panels[0]), b, a, 8, d, pitch, 32)
        both = [_by_lane([place.load(f"<{form.m} x i32>") for place in four]) for four in places]
        sums = [x.shuffle(range(n, n + LANES)) for n in range(0, pitch, LANES) for x in both]
    if form.sums is F16:
        sums = [low | high << 16 for low, high in zip(sums[::2], sums[1::2])]
    for row, words in zip(results, sums, strict=True):
        row.pointer.store(words)


_INTERLEAVED = [lane + n * LANES for lane in range(LANES) for n in range(2)]


def _words(form: Product, registers: list[Row]) -> list[Expr]:
    """A word for each of a lane's sums."""
    words = [row.pointer.load(_REGISTER) for row in registers]
    return [x for word in words for x in (word, word >> 16)] if form.sums is F16 else words


def _by_place(words: Expr) -> list[Expr]:
    """From lanes 4g + q, a vector over g for each q."""
    starts = [range(4 * n, words.count, 16) for n in range(4)]
    return transposed_fours([words.shuffle([s + q for s in ss for q in range(4)]) for ss in starts])


def _by_lane(places: list[Expr]) -> Expr:
    count = places[0].count
    order = [
        n * count + start + q for start in range(0, count, 4) for n in range(4) for q in range(4)
    ]
    return joined(transposed_fours(places)).shuffle(order)


def _decoded(
    r: Routine, panel: Panel, format: Format, registers: list[Row], more: list[Row]
) -> Expr:
    words, target = r.scratch(panel.words * panel.lines * 4), r.scratch(panel.size)
    eights = panel.lines // 8
    padding = 2 if format is Format.E2M1 and not panel.tile.packed else 0  # in the middle of a byte
    for chunk in range(len(registers) // eights):
        starts = [row.pointer for row in registers[chunk * eights :][:eights]]
        for n, word in enumerate(chunk_words(starts, CHUNK), 4 * chunk):
            (words + n * panel.lines * 4).store(word >> padding)
    decode(r, panel, format, target, words, scales=_scales(r, panel, *more) if more else None)
    return target


def _scales(r: Routine, panel: Panel, words: Row, byte: Row, lanes: Row) -> Expr:
    """A word for each line. The selectors are the same in all lanes."""
    count, eights = panel.tile.k // panel.tile.scale_block, panel.lines // 8
    first, found = lanes.at(0).to("i32") * eights & 3, r.const(f"<{panel.lines} x i32>", 0)
    for line in range(panel.lines):
        found = found.insert(line, words.at(first + (4 * (line % 8) + line // 8)))
    return found >> (byte.at(0).to("i32") & 4 - count) * 8


def _layouts(r: Routine, form: Product, words: Row) -> Expr:
    """8 bytes for each row. Rows g and g + 8 share the words of wide units, and else alternate."""
    layouts, unit = r.scratch(8 * form.m), sparse_unit(form.bits)
    lanes, size = form.k * form.bits // unit // 16, 2 if unit == 16 else 4
    with r.loop(8) as group:
        for piece in range(4 * lanes // size):
            place, within = divmod(form.selector * lanes * 4 + piece * size, 4)
            source = words.pointer + group * 16 + (place % 4 * 4 + within)
            target = layouts + group * 8 + (piece % 2 * 64 + piece // 2 * size)
            target.store(source.load(f"i{8 * size}"))
    return layouts
