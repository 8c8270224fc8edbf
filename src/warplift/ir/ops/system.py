"""What a GPU shares with its driver and with other GPUs, and Hopper's additions to arithmetic."""

from typing import NamedTuple

from warplift.ir.op import Op, Option
from warplift.ir.ops.memory import Operation, Scope
from warplift.ir.types import I1, I32, I64, Type

OUT_OF_BOUNDS_NAN = 0x7FF7  # in each 16 bits of an element that a tensor copy finds outside


class WideSwap(NamedTuple):
    """Its operands are the address, the two halves of each value, and a guard."""

    address: Type
    scope: Scope
    compares: bool = False  # the expected value comes before the new one
    acquires: bool = False  # as for any atomic

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return self.address, *[I64] * (4 if self.compares else 2), I1

    @property
    def result_types(self) -> tuple[Type, ...]:
        return I64, I64


class Combined(Option):
    """The elements of a load from several GPUs. Its operation says whether integers have a sign."""

    I32, I64, F32, F64 = "i32", "i64", "f32", "f64"
    F16, BF16, E4M3, E5M2 = "f16", "bf16", "e4m3", "e5m2"

    @property
    def bits(self) -> int:
        return 8 if self[0] == "e" else int(self[-2:])


class Multimem(NamedTuple):
    operation: Operation
    element: Combined
    words: int
    widens: bool = False  # a sum is kept in twice the bits, and rounded once

    @property
    def result_types(self) -> tuple[Type, ...]:
        return (I64,) if self.element.bits == 64 else (I32,) * self.words


SWAP_WIDE = Op("swap_wide", "* -> void", "An atomic swap of 128 bits.", "writes", attr=WideSwap)
LOAD_COMBINED = Op(
    "load_combined",
    "ptr.global -> void",
    "Combines each GPU's copy, in relaxed order: PTX's multimem.ld_reduce.",
    "writes",
    attr=Multimem,
)
FMA_IN_BOUNDS = Op(
    "fma_in_bounds", "F F F -> F", "As `fma`, but +0 if an operand is the out-of-bounds NaN."
)

GRID_ID = Op("grid_id", "-> i64", "The launch's number in its context.")
DEVICE_GRAPH = Op("device_graph", "-> i64", "The graph that a kernel launched it in, or 0.")
ENVIRONMENT = Op("environment", "-> i32", "A register that the driver sets: %envreg.", attr=int)
EVENT_COUNT = Op(
    "event_count", "-> I", "A counter that a profiler sets up: %pm.", "reads", attr=int
)
