"""Records findings. Those with one reason and one pair of sites share a row."""

from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.structs import nth
from warplift.targets.cpu.sanitizer.functions import I32, I64, entry, fresh, function
from warplift.targets.cpu.sanitizer.pages import locked
from warplift.targets.cpu.sanitizer.records import (
    MOST_FINDINGS,
    THREAD_AT,
    Part,
    Reason,
    Shadow,
    Warp,
)
from warplift.targets.cpu.sanitizer.stamps import WARP_AT, part, share, share_warp, stamp_of
from warplift.targets.cpu.shadow_abi import Entry

_SITE_BITS = 28


def _distance(shadow: Shadow, first: Expr, second: Expr) -> Expr:
    """0 within a warp, 1 within a block, 2 within a cluster, and else 3."""
    within = [share(shadow, first, second, each) for each in (Part.RANK, Part.CLUSTER)]
    shared = [each.to("i32") for each in (share_warp(shadow, first, second), *within)]
    return shadow.code.const("i32", 3) - shared[0] - shared[1] - shared[2]


@function
def _record(
    shadow: Shadow, reason: I32, first: I64, second: I64, address: I64, detail: I32
) -> None:
    """It keeps the case whose threads are furthest apart, as its remedy serves for all.

    Among those it keeps the lowest address, which does not depend on how the cores ran.
    """
    code = shadow.code
    x, y = (part(shadow, stamp, Part.SITE).to("i64") for stamp in (first, second))
    key = (reason.to("i64") << _SITE_BITS | x.min(y)) << _SITE_BITS | x.max(y)
    with locked(shadow, shadow.address_of("lock"), code.const("i1", True)):
        count, at = shadow.finding_count, fresh(code, "i32")
        with code.repeat(lambda: (at.get() < count) & nth(shadow.findings, at.get()).key.ne(key)):
            at.set(at.get() + 1)
        with code.when(at.get() < MOST_FINDINGS):
            row, is_new = nth(shadow.findings, at.get()), at.get().eq(count)
            shadow.finding_count = count + is_new.to("i32")
            row.count = is_new.select(0, row.count) + 1
            further = _distance(shadow, first, second) - _distance(shadow, row.first, row.second)
            further = reason.eq(Reason.UNORDERED).select(further, 0)
            with code.when(is_new | (further > 0) | further.eq(0) & address.ult(row.address)):
                row.key, row.reason, row.detail = key, reason, detail
                row.first, row.second, row.address = first, second, address


def report(
    shadow: Shadow,
    reason: Reason | Expr,
    first: Expr | int,
    second: Expr,
    address: Expr | int = 0,
    detail: Expr | int = 0,
) -> None:
    """A `first` or an `address` of 0 is none."""
    code = shadow.code
    why, shown = (x if isinstance(x, Expr) else code.const("i32", int(x)) for x in (reason, detail))
    _record(shadow, why, code.index(first), second, code.index(address), shown)


@entry(Entry.COMPLAIN)
def complain(warp: Warp, site: I32, lane: I32, origin: I32, thread: I32, address: I64) -> None:
    """The `origin`, unless it is below 0, is an earlier site of that thread of the block."""
    own = stamp_of(warp, origin.max(0), warp.code.const("i32", 0))
    threads = warp.shadow.masks[Part.THREAD] << THREAD_AT & -(1 << WARP_AT)
    first = (origin >= 0).select(own & ~threads | thread.to("i64") << THREAD_AT, 0)
    report(warp.shadow, Reason.COMPLAINT, first, stamp_of(warp, site, lane), address)
