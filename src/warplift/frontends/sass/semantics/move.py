"""Moves between registers, predicates and special registers."""

from warplift.frontends.sass.banks import Reader, gpu_register, shared_bytes, shared_window, special
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.quads import move_in_quad
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.semantics.sync import active_mask
from warplift.frontends.sass.syntax import UP, P, Refusal
from warplift.frontends.sass.thread import Thread
from warplift.frontends.sass.waterfall import selects_lane, share_with_warp
from warplift.ir import ops
from warplift.ir.core import ALL_ONES, FALSE, ONE, ZERO, ZERO64, Value, const
from warplift.ir.ops import Clock, Cluster, Collective, IntCC, Special
from warplift.ir.types import I8, I32, I64


@semantics("MOV", "UMOV", "MOV32I")
def move(i: Operands) -> None:
    i.has("SPILL")  # of a uniform register, which R2UR.FILL brings back
    if i.kind(2) == "integer":
        move_in_quad(i)
    else:
        i.write(0, i.integer(1, I64 if i.has("64") else I32))


@semantics("RPCMOV")
def move_return_address(i: Operands) -> None:
    """ptxas borrows this pair of registers when it has no others."""
    i.require("32")
    i.write(0, i.integer(1))


@semantics("SEL", "USEL")
def select(i: Operands) -> None:
    type = I64 if i.has("64") else I32
    i.write(0, i.b.select(i.predicate(3), i.integer(1, type), i.integer(2, type)))


@semantics("R2UR")
def to_uniform_register(i: Operands) -> None:
    """ptxas moves only what all lanes agree on, or asks here whether they disagree."""
    i.has("BROADCAST", "FILL")
    b, outputs = i.b, i.optional_outputs(0, most=1)
    x = i.integer(1)
    i.write(0, x if outputs else share_with_warp(i, x))
    for output in outputs:
        if not selects_lane(i):
            active = active_mask(i.thread)
            alike = b.emit(ops.MATCH, I32, x, active, attr=Collective())
            i.write(output, b.icmp(IntCC.NE, alike, active))
        elif not i.has("OR"):  # which would keep an earlier disagreement
            i.write(output, FALSE)


def _predicate_file(i: Operands, index: int) -> int:
    name = i.operand(index, "name").text
    if name not in ("PR", "UPR"):
        raise Refusal(f"{name} is not a predicate file")
    return P if name == "PR" else UP


@semantics("P2R", "UP2UR")
def predicates_to_register(i: Operands) -> None:
    b, start = i.b, i.choice({"B0": 0, "B1": 8, "B2": 16, "B3": 24}, 0)
    file, mask = _predicate_file(i, 1), i.immediate(3) & 0xFF
    result = b.and_(i.integer(2), ~(mask << start))
    for n in range(7):
        if mask >> n & 1:
            result = b.or_(result, b.select(i.register(file + n), const(I32, 1 << start + n), 0))
    i.write(0, result)


@semantics("R2P", "UR2UP")
def register_to_predicates(i: Operands) -> None:
    file, byte, mask = _predicate_file(i, 0), i.part(1, I8), i.immediate(2) if i.kind(2) else 0xFF
    for n in range(7):
        if mask >> n & 1:
            i.write_variable(file + n, i.b.icmp(IntCC.NE, i.b.and_(byte, 1 << n), 0))


def _lanes_from(thread: Thread, start: int) -> Value:
    """The mask of the lanes from this one plus `start` up."""
    return thread.b.shl(const(I32, -1 << start), thread.b.special(Special.LANEID))


def _shared_window_high(thread: Thread) -> Value:
    thread.kernel.module.shared_origin = thread.kernel.cubin.reserved_shared
    return thread.b.high(shared_window(thread))


_INDICES = {"SR_TID": ops.TID, "SR_CTAID": ops.CTAID}
_CLOCKS = {"SR_CLOCKLO": Clock.CYCLES, "SR_GLOBALTIMERLO": Clock.NANOSECONDS}
_SPECIAL: dict[str, Reader] = {
    "SR_LANEID": special(Special.LANEID),
    "SR_EQMASK": lambda t: t.b.shl(ONE, t.b.special(Special.LANEID)),
    "SR_GEMASK": lambda t: _lanes_from(t, 0),
    "SR_GTMASK": lambda t: _lanes_from(t, 1),
    "SR_LTMASK": lambda t: t.b.xor(_lanes_from(t, 0), ALL_ONES),
    "SR_LEMASK": lambda t: t.b.xor(_lanes_from(t, 1), ALL_ONES),
    "SR_VIRTUALSMID": special(Special.SMID),
    # ptxas reads only this field of each.
    "SR_VIRTID": lambda t: t.b.shl(t.b.special(Special.WARPID), 8),
    "SR_VIRTCFG": lambda t: t.b.shl(t.b.special(Special.NWARPID), 8),
    "SR_CLOCKHI": lambda t: t.b.high(t.b.emit(ops.CLOCK, I64, attr=Clock.CYCLES)),
    "SR_GLOBALTIMERHI": lambda t: t.b.high(t.b.emit(ops.CLOCK, I64, attr=Clock.NANOSECONDS)),
    **{f"SR_PM{n}": gpu_register(f"pm{n}") for n in range(8)},
    "SR_SMEMSZ": shared_bytes,
    "SR_SWINHI": _shared_window_high,
    "SR_SWINLO": lambda _: ZERO,  # CUDA 11 reads it; later compilers take it for granted
    "SR_CgaCtaId": special(Cluster.CTARANK),
    "SR_CgaSize": lambda _: ZERO,  # only chooses among the copies of the cluster's shape in bank 0
    "SR_LMEMHIOFF": lambda _: ZERO,  # the lowest address of the stack
}


@semantics("S2R", "S2UR", "CS2R", "CS2UR")
def read_special(i: Operands) -> None:
    source, b = i.operand(1, "name"), i.b
    type = I64 if i.opcode[0] == "C" and not i.has("32") else I32
    if source.text == "SRZ":
        i.write(0, b.resize(ZERO64, type))
    elif source.text in _CLOCKS:
        i.write(0, b.resize(b.emit(ops.CLOCK, I64, attr=_CLOCKS[source.text]), type))
    elif source.text.startswith("SR_PM") and source.text in _SPECIAL and type is I64:
        i.write(0, gpu_register(f"pm{source.text[-1]}_64")(i.thread))
    elif source.text in _INDICES and source.suffix in ("X", "Y", "Z") and type is I32:
        i.write(0, i.b.special(_INDICES[source.text]["XYZ".index(source.suffix)]))
    elif source.text in _SPECIAL and not source.suffix and type is I32:
        i.write(0, _SPECIAL[source.text](i.thread))
    else:
        raise Refusal(f"the special register {source.text} is not known")
