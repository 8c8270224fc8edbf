"""The routines that move a warp's data where its lanes do not lie in runs, and report faults."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function
from warplift.ir.op import OPS, Op
from warplift.ir.ops import Atomic, Operation
from warplift.ir.types import I32, INTEGERS, Type
from warplift.passes.legalize.lowering import lower
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.bundles import WINDOWS
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.lower_memory import lower_memory
from warplift.targets.cpu.nans import correct_nans
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.writer.code import VectorCode, lanes
from warplift.targets.cpu.writer.template import fill
from warplift.targets.cpu.writer.values import LaneValues
from warplift.targets.llvm import ATOMIC_NAMES
from warplift.targets.preparation import FLOAT_UPDATES, is_plain_float, updated_float

_GROUP = 8  # the lanes that a scattered access moves in one round
_FEWEST_GATHERED = 5  # fewer lanes are quicker one by one
_NO_OP_OF_ITS_NAME = (Operation.INC, Operation.DEC, Operation.XCHG)


class LaneAccess(NamedTuple):
    """What an access's routine is specialised for."""

    op: Op
    place: cpu.Place
    index_type: Type
    element: Type
    operands: int  # the elements of a load or a store, or the operands of an atomic
    checked: bool
    side_by_side: bool  # a lane's elements are; otherwise there is a row of lanes for each
    extent: int  # the bytes of each lane, if it first tries the whole warp at once

    @property
    def may_overhang(self) -> bool:
        return self.checked and self.place.needed is not None

    @property
    def size(self) -> int:
        return self.element.size * (1 if self.place.atomic else self.operands)

    @property
    def element_step(self) -> int:
        return self.element.size * (1 if self.side_by_side else LANES)


def access_routines(
    layout: Layout, accesses: dict[LaneAccess, str], constants: Mapping[str, object]
) -> Iterator[str]:
    by_lane: dict[LaneAccess, str] = {}  # one serves all the extents
    for access, name in accesses.items():
        facts = {**_describe(access), **constants, **_window(layout, access.place)}
        plain = access._replace(extent=0)
        if plain not in by_lane:
            by_lane[plain] = accesses.get(plain, f"{name}.by_lane")
            yield from _lane_by_lane(access, by_lane[plain], facts)
        if access.extent:
            facts |= {"name": name, "lane_by_lane": by_lane[plain], **_index_range(access)}
            yield fill("scattered", moves=_moves(access, facts), **facts)
    if any(access.may_overhang for access in accesses):
        yield fill("overlap")


def _lane_by_lane(access: LaneAccess, name: str, facts: dict[str, object]) -> Iterator[str]:
    overhang = "add i1 0, 0"
    if access.may_overhang:
        yield fill("overhang", name=f"{name}.overhang", **_overhang(access), **facts)
        arguments = "ptr %launch, ptr %worker, ptr %shared, ptr %mine, i64 %address"
        overhang = f"call i1 {name}.overhang({arguments})"
    yield fill("lanes", name=name, overhang=overhang, **facts)


def _window(layout: Layout, place: cpu.Place) -> dict[str, object]:
    bounds = layout.bounds(place)
    size = f"add i64 {len(bounds)}, 0"
    if layout.ends_with_launch(place):
        size = f"call i64 @shared_from(ptr %worker, i64 {bounds.start})"
    return {"window_start": bounds.start, "window_size": size}


def _overhang(access: LaneAccess) -> dict[str, object]:
    finish, bits = "br label %done", access.element.bits * access.operands
    if access.place.atomic:
        type, bits = INTEGERS[access.element.bits], access.element.bits
        # A swap that fails changes nothing, but may have meant to.
        swapped = "%expected, %replacement" if access.operands == 2 else "0, 0"
        finish = fill("write_back", type=type, swapped=f"xor {type} {swapped}")
    return {"whole": f"i{bits}", "needed": access.place.needed, "finish": finish}


@cache
def _describe(access: LaneAccess) -> dict[str, object]:
    place = access.place
    flags = {
        "checked": access.checked,
        "writes": access.op is not cpu.LOAD,
        "generic": place.memory is cpu.Memory.GENERIC,
        "in_shared": place.memory is cpu.Memory.SHARED,
        "in_window": place.memory in WINDOWS,
    }
    return {name: int(flag) for name, flag in flags.items()} | {
        "window": "%stacks" if place.memory is cpu.Memory.LOCAL else "%shared",
        "index": access.index_type,
        "extend": _extension(access),
        "scale": place.scale,
        "type": INTEGERS[access.element.bits],
        "size": access.size,
        "move": _update(access, place.atomic) if place.atomic else _move(access),
    }


def _extension(access: LaneAccess) -> str:
    return "bitcast" if access.index_type.bits == 64 else "sext" if access.place.signed else "zext"


# The whole warp at once


def _index_range(access: LaneAccess) -> dict[str, object]:
    index, scale, size = access.index_type, access.place.scale, access.size
    least, bias = 0 if _extension(access) == "zext" else -index.sign_bit, (1 << 62) // scale
    return {
        "extent": access.extent,
        "bias": bias,
        "scaled_bias": (bias + 1) * scale - 1,
        "least_index": least,
        "most_index": least + index.mask,
        "narrow": "trunc" if index is I32 else "bitcast",
        "odd_scale": scale % size,
        "varying_alignment": size if scale % size else 1,
        "fixed_alignment": 1 if scale % size else size,
    }


def _moves(access: LaneAccess, facts: dict[str, object]) -> str:
    if access.op is cpu.ATOMIC:
        return "  br label %some\n" + fill("each_lane", **facts)
    code = VectorCode()
    if access.op is cpu.STORE:
        _store_group(code, access)
        whole = fill("store_groups", store_group="\n".join(code.lines), GROUP=_GROUP, **facts)
        return whole + fill("each_lane", **facts)
    if code.has_fast_gathers and access.extent == access.element.size >= 4:
        return fill("gather", **facts)
    _load_group(code, access)
    fewest, text = _FEWEST_GATHERED, "\n".join(code.lines)
    return fill("load_groups", load_group=text, fewest_lanes=fewest, GROUP=_GROUP, **facts)


def _cell(code: VectorCode, access: LaneAccess, lane: int) -> str:
    """A pointer to the data of a lane of the group."""
    index = access.index_type
    place = code.let(f"getelementptr {index}, ptr %their_indices, i32 {lane}")
    own = code.let(f"load {index}, ptr {place}")
    wide = code.let(f"{_extension(access)} {index} {own} to i64")
    address = code.let(f"add i64 %origin, {code.let(f'mul i64 {wide}, {access.place.scale}')}")
    return code.let(f"inttoptr i64 {address} to ptr")


def _store_group(code: VectorCode, access: LaneAccess) -> None:
    element = access.element
    for lane in range(_GROUP):
        cell = _cell(code, access, lane)
        for n in range(access.operands):
            here = code.let(f"getelementptr {element}, ptr %theirs, i32 {n * LANES + lane}")
            there = code.let(f"getelementptr {element}, ptr {cell}, i32 {n}")
            item = code.let(f"load {element}, ptr {here}, align 1")
            code.do(f"store {element} {item}, ptr {there}, align 1")


def _load_group(code: VectorCode, access: LaneAccess) -> None:
    """Neighbouring words are loaded four at a time, and transposed."""
    element, cells = access.element, [_cell(code, access, lane) for lane in range(_GROUP)]
    done, count = 0, access.extent // element.size
    while done < count:
        starts = [code.let(f"getelementptr {element}, ptr {cell}, i32 {done}") for cell in cells]
        width = min(count - done, 4) if element is I32 else 1
        for row in _transposed(code, starts, width) if width > 1 else [_row(code, element, starts)]:
            place = code.let(f"getelementptr {element}, ptr %theirs, i32 {done * LANES}")
            # Volatile, as a store in halves stalls the next load.
            code.do(f"store volatile {lanes(element, _GROUP)} {row}, ptr {place}, align 1")
            done += 1


def _row(code: VectorCode, element: Type, cells: list[str]) -> str:
    row, type = "poison", lanes(element, _GROUP)
    for lane, cell in enumerate(cells):
        item = code.let(f"load {element}, ptr {cell}, align 1")
        row = code.let(f"insertelement {type} {row}, {element} {item}, i32 {lane}")
    return row


def _transposed(code: VectorCode, cells: list[str], width: int) -> list[str]:
    """A row for each of so many words, by the shuffles that x86 has within 128 bits."""
    own, type = lanes(I32, width), lanes(I32, _GROUP)
    words = [code.let(f"load {own}, ptr {cell}, align 1") for cell in cells]
    picks = [half * width + n % width for half in range(2) for n in range(4)]
    pairs = [code.shuffle(own, words[n], picks, words[n + 4]) for n in range(4)]

    def mixed(x: str, y: str, picks: tuple[int, ...]) -> str:
        return code.shuffle(type, x, [half + n for half in (0, 4) for n in picks], y)

    halves = [
        [mixed(pairs[n], pairs[n + 1], picks) for n in (0, 2)]
        for picks in ((0, 8, 1, 9), (2, 10, 3, 11))
    ]
    return [mixed(x, y, picks) for x, y in halves for picks in ((0, 1, 8, 9), (2, 3, 10, 11))][
        :width
    ]


# One lane


def _move(access: LaneAccess) -> str:
    """Other threads must see a volatile access whole. None sees a stack, whose words lie apart."""
    type, count = INTEGERS[access.element.bits], access.operands
    size = type.size * count
    if not access.place.volatile or size < 8:
        return _copy(access)
    elements, whole = f"<{count} x {type}>", "i64" if size == 8 else "<2 x i64>"
    lines = ["%adjacent = icmp eq i64 %word_step, 4", "br i1 %adjacent, label %whole, label %apart"]
    lines += ["apart:", _copy(access), "whole:"]
    step = access.element_step
    lines += [f"%row{n} = getelementptr i8, ptr %mine, i32 {n * step}" for n in range(count)]
    if access.op is cpu.LOAD:
        lines.append(f"%all = load volatile {whole}, ptr %cell, align 1")
        lines.append(f"%pieces = bitcast {whole} %all to {elements}")
        for n in range(count):
            lines.append(f"%item{n} = extractelement {elements} %pieces, i32 {n}")
            lines.append(f"store {type} %item{n}, ptr %row{n}")
    else:
        items = "poison"
        for n in range(count):
            lines.append(f"%item{n} = load {type}, ptr %row{n}")
            lines.append(f"%pieces{n} = insertelement {elements} {items}, {type} %item{n}, i32 {n}")
            items = f"%pieces{n}"
        lines.append(f"%all = bitcast {elements} {items} to {whole}")
        lines.append(f"store volatile {whole} %all, ptr %cell, align 1")
    return "\n".join([*lines, "br label %next"])


def _copy(access: LaneAccess) -> str:
    """A generic address may be on the stack, where a lane's words are not neighbours."""
    size, lines = access.element.size, []
    piece = min(size, 4) if access.place.memory is cpu.Memory.GENERIC else size
    for start in range(0, size * access.operands, piece):
        ends = [f"%there{start}", f"%here{start}"]
        source, target = ends if access.op is cpu.LOAD else ends[::-1]
        here = start // size * access.element_step + start % size
        lines += [
            f"%distance{start} = mul i64 %word_step, {start // 4}",
            f"%there{start} = getelementptr i8, ptr %cell, i64 %distance{start}",
            f"%here{start} = getelementptr i8, ptr %mine, i64 {here}",
            f"%piece{start} = load i{8 * piece}, ptr {source}, align 1",
            f"store i{8 * piece} %piece{start}, ptr {target}, align 1",
        ]
    return "\n".join([*lines, "br label %next"])


def _update(access: LaneAccess, atomic: Atomic) -> str:
    type, bits, operation = access.element, INTEGERS[access.element.bits], atomic.operation
    if access.operands == 2:
        return fill("swap", type=bits)
    if access.place.memory in WINDOWS and operation not in _NO_OP_OF_ITS_NAME:
        return fill("update", type=bits, sum=_updated(type, atomic))
    if operation in FLOAT_UPDATES:
        return fill("accumulate", type=bits, size=type.size, sum=_updated(type, atomic))
    return fill("atomic", type=bits, operation=ATOMIC_NAMES.get(operation, operation))


def _updated(type: Type, atomic: Atomic) -> str:
    """Lines that give %new from %old and %operand, lowered as any other arithmetic is."""
    function, bits = Function("sum"), INTEGERS[type.bits]
    b = Builder(function.add_block())
    old, operand = b.emit(ops.CLOCK, bits), b.emit(ops.CLOCK, bits)  # opaque stand-ins
    if atomic.operation in FLOAT_UPDATES:
        new = b.bits(updated_float(b, atomic, b.cast(old, type), b.cast(operand, type)))
    else:
        new = b.binary(OPS[atomic.operation], old, operand)
    b.end(ops.RETURN, new)
    correct_nans(function)
    lower(function, is_plain_float)
    lower_memory(function, Layout())
    values = LaneValues(Shapes(function, [], (1, 1, 1)))
    values.names = {old: "%old", operand: "%operand"}
    for value in b.block.body[:-1]:
        if value.args:
            values.compute(value)
    values.code.do(f"%new = add {bits} {values.own(b.block.terminator.args[0])}, 0")
    return "\n".join(values.code.lines)
