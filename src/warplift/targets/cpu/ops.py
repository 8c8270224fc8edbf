"""Ops that exist only on the way to CPU code. Pointers have become integers by then."""

from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.arrays import SharedArray
from warplift.ir.op import OPS, Op, Option
from warplift.ir.ops import Atomic, Operation, Touch
from warplift.ir.types import Type
from warplift.passes.legalize.rows import FROM_ROWS, TO_ROWS

# These are not lowered in place: each becomes a call.
OUT_OF_LINE = frozenset[Op]({ops.MMA, ops.QUAD_MMA, ops.TRANSPOSE, FROM_ROWS, TO_ROWS})


class Memory(Option):
    """What an access's address means."""

    GLOBAL = "global"  # a host address, within one of the launch's regions
    GENERIC = "generic"  # the same, or an address in a window
    SHARED = "shared"  # an offset in the block's shared memory
    LOCAL = "local"  # an offset in the warp's stacks, which are interleaved word by word
    TRUSTED = "trusted"  # a host address that the code has already checked


class Place(NamedTuple):
    """An access is at `base + scale * index`: its first operands, which its guard follows."""

    memory: Memory
    volatile: bool = False
    scale: int = 1
    signed: bool = True  # how an i32 index is widened
    atomic: Atomic | None = None
    array: SharedArray | None = None  # the part of shared memory that it must stay in
    needed: int | None = None  # if it may be widened, a bit for each byte that must be in bounds


class Native(NamedTuple):
    """An op that a routine in `native/` does."""

    op: Op
    attr: object
    result_types: tuple[Type, ...]
    watched: bool = False  # it tells the sanitizer what it touches


class Reason(Option):
    BARRIER, MEETING, CLUSTER, YIELD = "barrier", "meeting", "cluster", "yield"


class Suspension(NamedTuple):
    reason: Reason
    position: int  # where the lanes resume


INPUT = Op("cpu.input", "-> T", "From the launch's bytes, at this offset.", attr=int)
RANK = Op("cpu.rank", "-> i32", "Of the block, in its cluster.")
OPERAND = Op("cpu.operand", "-> T", "This operand of an out-of-line routine.", "reads", attr=int)
OPAQUE = Op("cpu.opaque", "F -> F", "Its operand, which LLVM may not look into.")
DIFFERENCE = Op("cpu.difference", "F F -> F", "Unlike a sum with `fneg`, it keeps a NaN's sign.")
LOAD = Op("cpu.load", "i64 I i1 -> T", "From an address, under a guard.", "reads", attr=Place)
STORE = Op("cpu.store", "i64 I i1 T ... -> void", "Neighbouring elements.", "writes", attr=Place)
ATOMIC = Op("cpu.atomic", "i64 I i1 T ... -> T", "With two operands, a swap.", "writes", attr=Place)
ACCESSES = frozenset[Op]({LOAD, STORE, ATOMIC})

NATIVE = Op("cpu.native", "* -> void", "Calls a routine.", "writes", attr=Native)

PRINT = Op("cpu.print", "i64 i64 -> i32", "As `print`.", "writes")
FAIL = Op("cpu.fail", "i64 i64 i32 i64 -> void", "As `fail`.", "writes")
ALLOCATE = Op("cpu.allocate", "i64 -> i64", "As `allocate`.", "writes")
FREE = Op("cpu.free", "i64 -> void", "As `free`.", "writes")
TOUCHED = Op("cpu.touched", "i64 i1 -> void", "As `touched`.", "writes", attr=Touch)
SERVICES = (PRINT, FAIL, ALLOCATE, FREE)
ON_INTEGERS: dict[Op, Op] = {OPS[op.name.removeprefix("cpu.")]: op for op in (*SERVICES, TOUCHED)}

TRAP_IF = Op("cpu.trap_if", "i1 -> void", "Traps if it is true in any lane.", "writes", attr=str)
LIVE_OUT = Op("cpu.live_out", "T -> T", "As each lane left so many loops.", "reads", attr=int)

LANE_BITS = Op("cpu.lane_bits", "i1 -> i32", "A bit from each lane, active or not.", "reads")
FROM_LANE = Op("cpu.from_lane", "T i32 i32 -> T", "Another lane's, if it is in the set.", "reads")
MATCH = Op("cpu.match", "I -> i32", "The lanes with an equal operand, active or not.", "reads")
REDUCE = Op("cpu.reduce", "i32 i32 -> i32", "Over a set of lanes.", "reads", attr=Operation)

SUSPEND = Op("cpu.suspend", "i32 ... -> void", "Active lanes wait.", "terminator", attr=Suspension)
POSITION = Op("cpu.position", "-> i32", "Where the lanes resume.")
OFFER = Op("cpu.offer", "T -> void", "Shows a value to the lanes that it will meet.", "writes")
EXCHANGED = Op("cpu.exchanged", "-> T", "What each lane offered at the last meeting.", "reads")
MET = Op("cpu.met", "-> i32", "The lanes of the last meeting.", "reads")
TALLY = Op("cpu.tally", "i32 i1 -> void", "Counts true operands at a barrier.", "writes")
TALLIED = Op("cpu.tallied", "i32 -> i32", "That count, once the barrier has opened.", "reads")
SHOULD_YIELD = Op("cpu.should_yield", "-> i1", "Now and then true, so others can run.", "reads")
