"""Fills in the routines that are written in LLVM IR, in the .ll files beside this one.

In those, `${name}` is a constant, and `field(worker.block)` the address of a field of `%worker`.
"""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from string import Template

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function
from warplift.ir.ops import Atomic, FloatMode
from warplift.ir.types import INTEGERS, Type
from warplift.passes.lowering import lower
from warplift.targets.cpu import abi
from warplift.targets.cpu.flatten import Inputs, flatten
from warplift.targets.cpu.lanewise import LanewiseWriter, is_native
from warplift.targets.cpu.layout import REGION_CACHE, Layout
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.llvm import ATOMIC_NAMES

_CONSTANTS = {
    **{member.name: member.value for member in (*abi.Memory, *abi.Fault)},
    "REGION_CACHE": REGION_CACHE,
    "REGION_BYTES": abi.REGION.itemsize,
    "LOCAL_WINDOW": abi.LOCAL_WINDOW,
}


@cache
def _template(name: str) -> Template:
    def field(found: re.Match[str]) -> str:
        return f"getelementptr i8, ptr %{found[1]}, i64 {abi.offset_of(found[1], found[2])}"

    text = files(__package__).joinpath("routines", f"{name}.ll").read_text(encoding="utf-8")
    return Template(re.sub(r"field\((\w+)\.(\w+)\)", field, text))


def _fill(name: str, /, **constants: object) -> str:
    return _template(name).substitute(_CONSTANTS, **constants)


def support_routines(layout: Layout, lockstep: bool, shared_origin: int) -> str:
    names = (
        "shared_bytes",
        "stack_bytes",
        "shared_at",
        "warps_at",
        "stacks_at",
        "warp_stride",
        "warps",
    )
    constants = {name: getattr(layout, name) for name in names}
    constants["last_lanes"] = (1 << (layout.threads - 1) % abi.LANES + 1) - 1
    constants["shared_window"] = abi.SHARED_WINDOW + shared_origin
    parts = ("grid", "lockstep" if lockstep else "independent", "access")
    return "\n".join(_fill(name, **constants) for name in parts)


def combining_routine(operation: str, neutral: int) -> str:
    vector = "<32 x i32>"
    combined = f"{operation} {vector} %so_far, %offered"
    if operation[1:] in ("min", "max"):
        combined = f"call {vector} @llvm.{operation}.v32i32({vector} %so_far, {vector} %offered)"
    return _fill("combine", operation=operation, neutral=neutral, combined=combined)


@cache
def atomic_routine(atomic: Atomic, type: Type, compares: bool) -> tuple[str, str]:
    """The name and definition of a routine that does an atomic for each lane in turn."""
    bits, operation = INTEGERS[type.bits], "cas" if compares else atomic.operation
    name = f"atomic.{operation}.{type}{'.ftz' * atomic.ftz}"
    if operation == "cas":
        update = _fill("swap", type=bits)
    elif operation == "fadd":
        update = _fill("accumulate", type=bits, size=type.size, sum=_float_sum(type, atomic.ftz))
    else:
        verb = ATOMIC_NAMES.get(operation, operation)
        update = f"  %old = atomicrmw {verb} ptr %cell, {bits} %operand monotonic\n  br label %next"
    return name, _fill("atomic", name=name, type=bits, size=type.size, update=update)


def _float_sum(type: Type, ftz: bool) -> str:
    """Lines that give %new from %old and %operand, lowered as any other sum is."""
    function, bits = Function("sum"), INTEGERS[type.bits]
    b = Builder(function.add_block())
    old, operand = b.emit(ops.CLOCK, bits), b.emit(ops.CLOCK, bits)  # opaque stand-ins
    b.end(ops.RETURN, b.bits(b.fadd(b.cast(old, type), b.cast(operand, type), FloatMode(ftz=ftz))))
    lower(function, is_native)
    flatten(function, Inputs(0, []), 0, 0)
    writer = LanewiseWriter(Shapes(function, [], (1, 1, 1), True))
    writer.names = {old: "%old", operand: "%operand"}
    for value in b.block.body[:-1]:
        if value.args:
            writer.compute(value)
    writer.do(f"%new = add {bits} {writer.own(b.block.terminator.args[0])}, 0")
    return "\n".join(writer.lines)
