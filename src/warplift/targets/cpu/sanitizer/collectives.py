"""A warp's collectives: they order their members, who must all come with the same mask."""

from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.sanitizer.clocks import order_lanes
from warplift.targets.cpu.sanitizer.functions import I32, I64, Pointer, entry, function
from warplift.targets.cpu.sanitizer.records import THREAD_AT, Reason, Warp
from warplift.targets.cpu.sanitizer.reports import report
from warplift.targets.cpu.sanitizer.stamps import LANE, is_past, lowest, stamp_of
from warplift.targets.cpu.shadow_abi import Entry


def by_first(stamp: Expr, lanes: Expr) -> Expr:
    """The same stamp, for the first of these lanes."""
    return stamp & ~LANE | lowest(lanes).to("i64") << THREAD_AT


def report_absent(warp: Warp, stamp: Expr, lanes: Expr) -> None:
    """Those of the lanes that a collective waited for have gone past it, and got here."""
    with warp.code.when((absent := lanes & warp.absent).ne(0), likely=False):
        mask = warp.absent | warp.present
        reason, late = Reason.SKIPPED_COLLECTIVE, by_first(stamp, absent)
        report(warp.shadow, reason, warp.collective, late, detail=mask)
        warp.absent = 0


@function
def check_rejoining(warp: Warp, stamp: I64, lanes: I32) -> None:
    """A member may stay away from a collective only to exit, and so never rejoins the others."""
    with warp.code.when((lanes & warp.present).ne(0)):
        report_absent(warp, stamp, lanes)


def _note_absent(warp: Warp, stamp: Expr, present: Expr, absent: Expr) -> None:
    """They may have run on already, while the others waited."""
    code, last = warp.code, warp.last_access
    warp.absent |= absent
    warp.present, warp.collective = present, stamp
    with code.when(last.ne(0)), code.when(is_past(warp.shadow, last, stamp)):
        report_absent(warp, last, warp.last_lanes)


@entry(Entry.COLLECTIVE)
def collective(warp: Warp, site: I32, lanes: I32, row: Pointer) -> None:
    """The lanes have done one, with these masks. Members that met them elsewhere come later."""
    code, shadow, masks = warp.code, warp.shadow, row.load(f"<{LANES} x i32>")
    stamp, left = stamp_of(warp, site, code.const("i32", 0)), code.variable(lanes)
    with code.repeat(lambda: left.get().ne(0)):
        mask = masks[lowest(left.get())]
        group = masks.eq(mask).cast("i32") & lanes
        left.set(left.get() & ~group)
        with code.when((strangers := group & ~mask).ne(0), likely=False):
            report(shadow, Reason.NOT_MEMBER, 0, by_first(stamp, strangers), detail=mask)
        with code.when((others := mask & lanes & ~group).ne(0), likely=False):
            pair = by_first(stamp, group), by_first(stamp, others)
            report(shadow, Reason.OTHER_MASK, *pair, detail=mask)
        with code.either((group & ~warp.absent).eq(0)) as (late, first):
            with late:
                warp.absent &= ~group
            with first:
                check_rejoining(warp, stamp, group)
                order_lanes(warp, mask | group)
                with code.when((absent := mask & ~lanes).ne(0)):
                    _note_absent(warp, by_first(stamp, group), group, absent)
