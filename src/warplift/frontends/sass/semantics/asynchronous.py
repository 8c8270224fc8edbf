"""Asynchronous copies, mbarriers, and the fences and elections that go with them."""

import re

from warplift.binary.cubin import INSTRUCTION_BYTES
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.semantics.sync import active_mask, emit_collective
from warplift.frontends.sass.syntax import Refusal
from warplift.frontends.sass.thread import MEMBERS, Thread
from warplift.frontends.sass.waterfall import for_selected_lanes, selects_lane
from warplift.ir import ops
from warplift.ir.core import ONE, TRUE, ZERO, Value, const
from warplift.ir.ops import Arrival, Bytes, Dependency, Groups, Poll
from warplift.ir.types import GENERIC, GLOBAL, I1, I32, I64, SHARED, VOID, Space

_SYNC_BY_REGISTER = re.compile(r"WARPSYNC(\.EXCLUSIVE)? R")
_PREFETCHES = {"LTC64B": 64, "LTC128B": 128, "LTC256B": 256}
_COMMITS = {"LDGDEPBAR": False, "UTMACMDFLUSH": True}  # and whether the copies are bulk ones


@semantics("LDGSTS")
def copy_to_shared(i: Operands) -> None:
    b, size = i.b, i.choice({"32": 4, "64": 8, "128": 16}, 4)
    copy = ops.Copy(size, i.has("BYPASS"), i.choice(_PREFETCHES, 0))
    i.has("CONSTANT")  # the source never changes, which a copy has no use for knowing
    source, count = i.address(1, "global"), const(I32, size)
    if i.has("ZFILL"):  # the low bits of the address say how many bytes at the end are zeros
        address = b.cast(source, I64)
        count = b.sub(count, b.and_(b.low(address), size - 1))
        source = b.cast(b.and_(address, -size), GLOBAL)
    wanted = i.predicate(2) if i.kind(2) else TRUE
    target = i.address(0, "shared")
    b.emit(ops.COPY_ASYNC, VOID, target, source, count, wanted, i.guard, attr=copy)


@semantics(*_COMMITS, needs_branch=True)
def commit_copies(i: Operands) -> None:
    i.b.emit(ops.COMMIT_COPIES, VOID, attr=Groups(_COMMITS[i.opcode]))


@semantics("DEPBAR", needs_branch=True)
def wait_for_scoreboard(i: Operands) -> None:
    """Waits for groups of copies, which count on scoreboard 0. The others guard registers."""
    if not i.has("LE"):
        i.operand(0, "name")
        return
    scoreboard, pending = i.operand(0, "name").text, i.immediate(1)
    if i.kind(2):
        i.operand(2, "name")
    # A wait for what bulk copies write differs only in dropping stale lines next.
    following = i.thread.code.instructions[i.thread.address // INSTRUCTION_BYTES + 1 :][:1]
    reads = not any("CCTL.IVALL" in text for _, text in following)
    for opcode, bulk in _COMMITS.items() if scoreboard == "SB0" else ():
        if i.thread.may_run(opcode):
            i.b.emit(ops.AWAIT_COPIES, VOID, attr=Groups(bulk, pending, bulk and reads))


@semantics("ARRIVES", needs_branch=True)
def arrive_after_copies(i: Operands) -> None:
    i.require("LDGSTSBAR", "64")
    barrier = i.address(0, "shared")
    if i.thread.kernel.cubin.version < 90:
        i.b.emit(ops.COUNTER_AFTER_COPIES, VOID, barrier)
    else:
        counted = i.choice({"ARVCNT": ops.Counted.ARRIVAL, "TRANSCNT": ops.Counted.BYTE})
        i.b.emit(ops.MBARRIER_AFTER_COPIES, VOID, barrier, attr=counted)


def arrive_at_counter(i: Operands, space: Space) -> None:
    """ATOMS.ARRIVE and ATOM.ARRIVE. Only the high word of the token is ever read."""
    i.require("64")
    if i.has("STRONG"):
        i.choice({"SM": True, "CTA": True})
    old = i.b.emit(ops.COUNTER_ARRIVE, I32, i.address(1, space), i.guard)
    i.write(0, i.b.pack(ZERO, old))


@semantics("SYNCS", needs_branch=True)
def mbarrier(i: Operands) -> None:
    i.choice({"EXCH": _initialise, "ARRIVE": _arrive, "PHASECHK": _test, "CCTL": _invalidate})(i)


def initialise_mbarrier(i: Operands, address: int = 0) -> None:
    """Initialises an mbarrier. Bits 1 to 20 of the next operand are minus its count."""
    i.require("64")
    b = i.b
    count = b.and_(b.neg(b.lshr(i.integer(address + 1), 1)), 0xFFFFF)
    b.emit(ops.MBARRIER_INIT, VOID, i.address(address, "shared"), count)


@for_selected_lanes
def _initialise(i: Operands) -> None:
    """SYNCS.EXCH, which ptxas uses only to initialise an mbarrier."""
    if not i.discards(0):
        raise Refusal("the old state of an mbarrier is not known")
    initialise_mbarrier(i, 1)


def stores_mbarrier(thread: Thread) -> bool:
    """Whether this store initialises an mbarrier, as from sm_100. Only .nv.info says so."""
    return thread.address in thread.section.mbarrier_inits and thread.kernel.cubin.version >= 90


def _invalidate(i: Operands) -> None:
    """SYNCS.CCTL. IVALL only publishes initialising stores, which need no more once lifted."""
    if not (i.thread.section.mbarrier_inits and i.has("IVALL")):
        i.require("IV")
        i.b.emit(ops.MBARRIER_INVALIDATE, VOID, i.address(0, "shared"))


def _arrive(i: Operands) -> None:
    """In AxTy, x arrivals and y bytes: R is the operand, and X the operand as bytes completed."""
    i.require("TRANS64")
    operand = i.integer(2)
    forms: dict[str, tuple[Value, Value, Arrival]] = {
        "A1T0": (ONE, ZERO, Arrival()),
        "ART0": (operand, ZERO, Arrival()),
        "A1TR": (ONE, operand, Arrival(Bytes.EXPECTED)),
        "A0T1": (ZERO, ONE, Arrival(Bytes.EXPECTED)),
        "A0TR": (ZERO, operand, Arrival(Bytes.EXPECTED)),
        "A0TX": (ZERO, operand, Arrival(Bytes.COMPLETED)),
    }
    arrivals, bytes_, arrival = i.choice(forms, forms["A1TR"])
    # With TMASK all lanes get one state, and in the low word the lanes to count themselves after.
    # Here each lane gets the state that it met, so there are none.
    arrival = arrival._replace(
        drops=i.has("OPTOUT"), completes=not i.has("TMASK"), remote=i.has("RED")
    )
    if (arrival.remote or arrivals is ZERO) and not i.discards(0):
        raise Refusal("its result is not known")
    barrier = i.address(1, "shared")
    token = i.b.emit(ops.MBARRIER_ARRIVE, I32, barrier, arrivals, bytes_, attr=arrival)
    i.write(0, i.b.pack(ZERO, token))


def _test(i: Operands) -> None:
    i.require("TRANS64")
    barrier, parity = i.address(1, "shared"), i.b.lshr(i.integer(2), 31)
    manner = Poll.TRY if i.has("TRYWAIT") else Poll.TEST
    i.write(0, i.b.emit(ops.MBARRIER_TEST, I1, barrier, parity, attr=manner))


@semantics("FENCE", needs_branch=True)
def proxy_fence(i: Operands) -> None:
    i.require("VIEW", "ASYNC")
    if i.has("T"):
        i.b.emit(ops.TMEM_ORDER, VOID, attr=ops.TmemOrder.STORES)
        return
    space = i.choice({"S": SHARED, "G": GLOBAL}, GENERIC)
    i.b.emit(ops.PROXY_FENCE, VOID, attr=space)


def _emit_elect(i: Operands) -> Value:
    """The cubin has no member mask for ELECT, so it is that of a WARPSYNC, or the active lanes."""
    thread = i.thread
    if thread.pending_sync:
        return emit_collective(i, ops.ELECT, VOID)
    if syncs := [value for value in i.b.block.body if value.op is ops.SYNC_WARP]:
        members = syncs[-1].args[0]
    elif any(_SYNC_BY_REGISTER.search(text) for _, text in thread.code.instructions):
        members = active_mask(thread)
    else:
        members = thread.read(MEMBERS)
    return i.b.emit(ops.ELECT, VOID, members, attr=ops.Collective())


@semantics("ELECT")
def elect(i: Operands) -> None:
    if i.predicate(2) is not TRUE:
        raise Refusal("an election among only some of the lanes is not known")
    if selects_lane(i):
        lane, chosen = i.b.special(ops.Special.LANEID), TRUE
    elif i.guard is not TRUE:
        raise Refusal("an election under a guard is not known")
    else:
        lane, chosen = i.b.outputs(_emit_elect(i), (I32, I1))
    i.write(0, chosen)
    i.write(1, lane)


@semantics("ACQBULK", "PREEXIT", needs_branch=True)
def depend_on_grid(i: Operands) -> None:
    action = Dependency.WAIT if i.opcode == "ACQBULK" else Dependency.LAUNCH_DEPENDENTS
    i.b.emit(ops.GRID_DEPENDENCY, VOID, attr=action)
