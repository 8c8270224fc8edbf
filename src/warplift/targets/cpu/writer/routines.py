"""Fills in the support routines, which are written in LLVM IR in `templates/`.

In those, `${name}` is a constant, and `field(worker.block)` the address of a field of `%worker`.
"""

from __future__ import annotations

import math
import re
from functools import cache
from importlib.resources import files
from string import Template
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function
from warplift.ir.op import Op
from warplift.ir.ops import Atomic
from warplift.ir.types import I32, INTEGERS, Type
from warplift.passes.legalize.lowering import lower
from warplift.passes.legalize.pointers import LOCAL_WINDOW, SHARED_WINDOW
from warplift.targets.cpu import abi
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.host import host
from warplift.targets.cpu.layout import REGION_CACHE, Layout
from warplift.targets.cpu.lower_memory import lower_memory
from warplift.targets.cpu.nans import correct_nans
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.writer.code import listed
from warplift.targets.cpu.writer.values import LaneValues
from warplift.targets.llvm import ATOMIC_NAMES
from warplift.targets.preparation import FLOAT_UPDATES, is_plain_float, updated_float

_GROUP = 8  # the lanes that a scattered access moves in one round
_FEWEST_GATHERED = 8  # fewer lanes are quicker one by one
_CONSTANTS = {
    **{fault.name: fault.value for fault in abi.Fault},
    "REGION_CACHE": REGION_CACHE,
    "REGION_BYTES": abi.REGION.itemsize,
    "TABLE_BYTES": abi.TABLE.itemsize,
    "HASH_FACTOR": f"{abi.HASH_FACTOR:X}",
    "LAST_BYTES": abi.LAST.itemsize,
    "LOCAL_WINDOW": LOCAL_WINDOW,
    "SHARED_WINDOW": SHARED_WINDOW,
    "SHARED_WORD": SHARED_WINDOW >> 32,
    "RANK_SHIFT": ops.RANK_SHIFT,
    "OFFSET_MASK": (1 << ops.RANK_SHIFT) - 1,
    "GROUP": _GROUP,
    "BARRIERS": abi.BARRIERS,
    **{name: number for number, name in enumerate(["STOPPED", "FINISHED", "PAUSED", "STUCK"])},
    "PATIENCE": 1024,  # the rounds that a block may run before it pauses
    "POLLING_COST": 512,  # what a round counts as, if lanes polled in it
    "MOST_STALLS": 32,
}


@cache
def _template(name: str) -> Template:
    def field(found: re.Match[str]) -> str:
        return f"getelementptr i8, ptr %{found[1]}, i64 {abi.offset_of(found[1], found[2])}"

    text = files(__package__).joinpath("templates", f"{name}.ll").read_text(encoding="utf-8")
    return Template(re.sub(r"field\((\w+)\.(\w+)\)", field, text))


def fill(name: str, /, **constants: object) -> str:
    return _template(name).substitute(_CONSTANTS, **constants)


class LaneAccess(NamedTuple):
    """What an access's routine is specialised for."""

    op: Op
    place: cpu.Place
    index_type: Type
    element: Type
    operands: int  # the elements of a load or a store, or the operands of an atomic
    checked: bool
    scattered: bool  # it first tries the whole warp at once

    @property
    def may_overhang(self) -> bool:
        return self.checked and self.place.needed is not None


def support_routines(
    layout: Layout, lockstep: bool, checked: bool, accesses: dict[LaneAccess, str]
) -> str:
    """The entry point, the scheduler of a block's warps, and a routine for each of the accesses."""
    names = "stack_bytes shared_at warps_at stacks_at warp_stride warps worker_bytes"
    names += " block_bytes cluster_size tensor_memory_at"
    constants = {name: getattr(layout, name) for name in names.split()}
    constants["shared_bytes"] = "%given" if layout.shared_room else layout.shared_bytes
    constants["last_lanes"] = (1 << (math.prod(layout.block) - 1) % abi.LANES + 1) - 1
    constants["shared_window"] = SHARED_WINDOW + layout.shared_origin
    flags = {"may_wait": layout.may_wait, "clustered": layout.clustered, "checks": checked}
    flags["pauses"] = layout.may_wait or layout.clustered
    x, y, _ = layout.cluster
    constants |= {
        "cluster": listed(I32, *layout.cluster),
        "cluster_steps": listed(I32, 1, x, x * y),
    }
    constants |= {name: int(flag) for name, flag in flags.items()}
    constants["cleared_bytes"] = abi.TENSOR_HEADER * layout.has_tensor_memory
    constants["region_cache_bytes"] = layout.shared_at - REGION_CACHE
    parts = ["grid", "resident" if layout.may_wait else "in_turn"]
    parts += ["lockstep" if lockstep else "independent", "regions", "spaces", "permute"]
    parts += ["cluster" if layout.clustered else "single", host().family]
    routines = [fill(name, **constants) for name in parts]
    for access, name in accesses.items():
        facts = {**_describe(access), **constants, **_window(layout, access.place)}
        if access.scattered:
            facts |= _scatter(access)
            routines.append(fill("scattered", name=name, lane_by_lane=f"{name}.by_lane", **facts))
            name += ".by_lane"
        overhang = "add i1 0, 0"
        if access.may_overhang:
            routines.append(fill("overhang", name=f"{name}.overhang", **_overhang(access), **facts))
            arguments = "ptr %launch, ptr %worker, ptr %shared, ptr %mine, i64 %address"
            overhang = f"call i1 {name}.overhang({arguments})"
        routines.append(fill("lanes", name=name, overhang=overhang, **facts))
    if any(access.may_overhang for access in accesses):
        routines.append(fill("overlap"))
    return "\n".join(routines)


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
    op, place, index, element, operands, checked, _ = access
    flags = {
        "checked": checked,
        "writes": op is not cpu.LOAD,
        "generic": place.memory is cpu.Memory.GENERIC,
        "in_shared": place.memory is cpu.Memory.SHARED,
        "in_window": place.memory in (cpu.Memory.SHARED, cpu.Memory.LOCAL),
    }
    return {name: int(flag) for name, flag in flags.items()} | {
        "window": "%stacks" if place.memory is cpu.Memory.LOCAL else "%shared",
        "index": index,
        "extend": _extension(access),
        "scale": place.scale,
        "type": INTEGERS[element.bits],
        "size": element.size * (1 if place.atomic else operands),
        "move": _update(place.atomic, element, operands) if place.atomic else _move(access),
    }


def _extension(access: LaneAccess) -> str:
    return "bitcast" if access.index_type.bits == 64 else "sext" if access.place.signed else "zext"


@cache
def _scatter(access: LaneAccess) -> dict[str, object]:
    """Scalar moves: gather instructions are slower on many CPUs, and faster on few."""
    index, type, loads = access.index_type, INTEGERS[access.element.bits], access.op is cpu.LOAD
    lines, group = [], f"<{_GROUP} x {type}>"
    for lane in range(_GROUP):
        lines += [
            f"%index_at{lane} = getelementptr {index}, ptr %their_indices, i32 {lane}",
            f"%index{lane} = load {index}, ptr %index_at{lane}",
            f"%wide{lane} = {_extension(access)} {index} %index{lane} to i64",
            f"%offset{lane} = mul i64 %wide{lane}, {access.place.scale}",
            f"%address{lane} = add i64 %origin, %offset{lane}",
            f"%cell{lane} = inttoptr i64 %address{lane} to ptr",
        ]
        for n in range(access.operands):
            id, so_far = f"{lane}.{n}", f"%loaded{lane - 1}.{n}" if lane else "poison"
            lines += [
                f"%there{id} = getelementptr {type}, ptr %cell{lane}, i32 {n}",
                f"%here{id} = getelementptr {type}, ptr %theirs, i32 {n * abi.LANES + lane}",
                f"%item{id} = load {type}, ptr %{'there' if loads else 'here'}{id}, align 1",
                f"%loaded{id} = insertelement {group} {so_far}, {type} %item{id}, i32 {lane}"
                if loads
                else f"store {type} %item{id}, ptr %there{id}, align 1",
            ]
    for n in range(access.operands * loads):  # volatile, as a store in halves stalls the next load
        lines.append(f"store volatile {group} %loaded{_GROUP - 1}.{n}, ptr %here0.{n}, align 1")
    return {
        "move_group": "\n".join(lines),
        "fewest_lanes": _FEWEST_GATHERED if loads else abi.LANES,
        "order": "u" if _extension(access) == "zext" else "s",
        "widest_spread": (1 << 62) // max(abs(access.place.scale), 1),
    }


def _move(access: LaneAccess) -> str:
    """Other threads must see a volatile access whole. None sees a stack, whose words lie apart."""
    type, count = INTEGERS[access.element.bits], access.operands
    size = type.size * count
    if not access.place.volatile or size < 8:
        return _copy(access)
    elements, whole = f"<{count} x {type}>", "i64" if size == 8 else "<2 x i64>"
    lines = ["%adjacent = icmp eq i64 %word_step, 4", "br i1 %adjacent, label %whole, label %apart"]
    lines += ["apart:", _copy(access), "whole:"]
    lines += [
        f"%row{n} = getelementptr {type}, ptr %mine, i32 {n * abi.LANES}" for n in range(count)
    ]
    if access.op is cpu.LOAD:
        lines.append(f"%all = load volatile {whole}, ptr %cell, align 1")
        lines.append(f"%items = bitcast {whole} %all to {elements}")
        for n in range(count):
            lines.append(f"%item{n} = extractelement {elements} %items, i32 {n}")
            lines.append(f"store {type} %item{n}, ptr %row{n}")
    else:
        items = "poison"
        for n in range(count):
            lines.append(f"%item{n} = load {type}, ptr %row{n}")
            lines.append(f"%items{n} = insertelement {elements} {items}, {type} %item{n}, i32 {n}")
            items = f"%items{n}"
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
        here = start // size * size * abi.LANES + start % size
        lines += [
            f"%distance{start} = mul i64 %word_step, {start // 4}",
            f"%there{start} = getelementptr i8, ptr %cell, i64 %distance{start}",
            f"%here{start} = getelementptr i8, ptr %mine, i64 {here}",
            f"%piece{start} = load i{8 * piece}, ptr {source}, align 1",
            f"store i{8 * piece} %piece{start}, ptr {target}, align 1",
        ]
    return "\n".join([*lines, "br label %next"])


def _update(atomic: Atomic, type: Type, operands: int) -> str:
    bits = INTEGERS[type.bits]
    if operands == 2:
        return fill("swap", type=bits)
    if atomic.operation in FLOAT_UPDATES:
        return fill("accumulate", type=bits, size=type.size, sum=_float_update(type, atomic))
    return fill("atomic", type=bits, operation=ATOMIC_NAMES.get(atomic.operation, atomic.operation))


def reducing_routine(operation: str, neutral: int) -> str:
    vector = "<32 x i32>"
    combined = f"{operation} {vector} %so_far, %offered"
    if operation[1:] in ("min", "max"):
        combined = f"call {vector} @llvm.{operation}.v32i32({vector} %so_far, {vector} %offered)"
    return fill("combine", operation=operation, neutral=neutral, combined=combined)


def _float_update(type: Type, atomic: Atomic) -> str:
    """Lines that give %new from %old and %operand, lowered as any other arithmetic is."""
    function, bits = Function("sum"), INTEGERS[type.bits]
    b = Builder(function.add_block())
    old, operand = b.emit(ops.CLOCK, bits), b.emit(ops.CLOCK, bits)  # opaque stand-ins
    b.end(ops.RETURN, b.bits(updated_float(b, atomic, b.cast(old, type), b.cast(operand, type))))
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
