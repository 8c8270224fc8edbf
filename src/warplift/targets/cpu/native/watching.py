"""How routines call the sanitizer's library. In other kernels, these add no code."""

from warplift.instrument.sites import Queue
from warplift.targets.cpu.native.builder import Expr, Operand
from warplift.targets.cpu.native.routine import Routine
from warplift.targets.cpu.shadow_abi import WARP_RECORD_BYTES, Entry


def call_entry(r: Routine, entry: Entry, *arguments: Expr | int, result: str = "void") -> Expr:
    """Numbers are passed as i32."""
    target = (r.field("launch", "shadow").to("ptr") + 8 * entry).load("ptr")
    given = (x if isinstance(x, Expr) else r.const("i32", x) for x in arguments)
    call = f"call {result} {target.name}({', '.join(map(str, given))})"
    if result != "void":
        return r.let(result, call)
    r.do(call)
    return target


def tell(r: Routine, entry: Entry, *arguments: Expr | int, result: str = "void") -> Expr:
    """Calls an entry that takes the warp's record first."""
    warp = r.field("worker", "watched").to("ptr") + r.warp * WARP_RECORD_BYTES
    return call_entry(r, entry, warp, *arguments, result=result)


def generic(r: Routine, place: Expr) -> Expr:
    """The library takes generic addresses. One of 32 bits is a shared offset."""
    if place.element == "i64":
        return place
    return place.to("i64", True) + r.call("generic_address", "i64", r.worker, r.const("i32", 0))


def touched(r: Routine, place: Expr, size: Operand, writes: bool = False) -> None:
    """The routine has read or written these bytes, for its lane."""
    if r.library.watched:
        tell(r, Entry.SPAN, int(writes), r.lane, generic(r, place), r.index(size))


def aim_at(r: Routine, barrier: Expr) -> None:
    """What the routine touches next is done when this mbarrier's phase ends."""
    if r.library.watched:
        tell(r, Entry.AIM_AT_MBARRIER, generic(r, barrier))


def arriving(r: Routine, barrier: Expr, queue: Queue) -> None:
    """The routine is about to arrive, on behalf of the work in a queue."""
    if r.library.watched:
        (row := r.scratch(8)).store(generic(r, barrier))
        tell(r, Entry.ARRIVE_AT_MBARRIER, queue, 1, row)
