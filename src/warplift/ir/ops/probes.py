"""Ops that report what each original instruction does. `instrument/probes.py` places them."""

from typing import NamedTuple

from warplift.ir.op import Op
from warplift.ir.ops.bulk import TensorCopy


class Touch(NamedTuple):
    instruction: int
    size: int  # in bytes, for each lane
    request: int = 0  # with the instruction's later pieces; 0 for those, and for constant memory


class Step(NamedTuple):
    instruction: int
    has_address: bool = False


ISSUED = Op("issued", "i1 -> void", "An instruction starts, with this guard.", "writes", attr=int)
WROTE = Op("wrote", "i32 i1 -> void", "It gives a register this word.", "writes", attr=int)
CHOSE = Op("chose", "i32 -> void", "It jumps to this one of several targets.", "writes", attr=int)
TOUCHED = Op("touched", "ptr.generic i1 -> void", "It accesses memory here.", "writes", attr=Touch)
LOOKED_UP = Op(
    "looked_up",
    "i32 i1 -> void",
    "It reads a parameter or constant that has no address, but this place.",
    "writes",
    attr=Touch,
)
MOVED = Op("moved", "i32 -> void", "It has another unit move so many bytes.", "writes", attr=int)
BOX_BYTES = Op(
    "box_bytes",
    "ptr.generic i32 i32 ... -> i32",
    "The size of a tensor copy (map, offsets, coordinates).",
    "reads",
    attr=TensorCopy,
)
TRACED = Op(
    "traced",
    "i1 i64 -> void",
    "For a trace: an instruction starts, with this guard and this address in its operand.",
    "writes",
    attr=Step,
)
LIVING = Op("living", "-> i32", "The lanes of the warp that have not exited.", "reads")
