"""Asynchronous work. A stamp's time is the number of its group, which a wait makes known."""

from warplift.instrument.sites import Queue
from warplift.targets.cpu.sanitizer.clocks import tick
from warplift.targets.cpu.sanitizer.functions import I32, I64, entry, give_if
from warplift.targets.cpu.sanitizer.records import Part, Reason, Warp
from warplift.targets.cpu.sanitizer.reports import report
from warplift.targets.cpu.sanitizer.stamps import clock_index, index_of, part, stamp_of
from warplift.targets.cpu.shadow_abi import Entry


@entry(Entry.ISSUE)
def issue(warp: Warp, site: I32) -> None:
    warp.issued = site


@entry(Entry.COMMIT)
def commit(warp: Warp, queue: I32) -> None:
    """Lanes that commit apart make a group each, so a wait may cover more than it would."""
    tick(warp, queue)


@entry(Entry.AWAIT)
def wait(warp: Warp, queue: I32, pending: I32) -> None:
    shadow, times = warp.shadow, warp.clock.times
    give_if(shadow.channels[queue] < 0)
    index = clock_index(shadow, shadow.channels[queue], warp.index)
    finished = (warp.times[queue] - pending - times[index]).max(0)
    times[index] += finished
    warp.own_copies += queue.eq(Queue.COPIES).select(finished, 0)


@entry(Entry.TICKET)
def ticket(warp: Warp, site: I32, lane: I32) -> I64:
    """Goes with the results of a product that has just started."""
    return stamp_of(warp, site, lane)


@entry(Entry.REDEEM)
def redeem(warp: Warp, site: I32, lane: I32, stamp: I64) -> None:
    """A value with this ticket is used. One that is no product's has 0."""
    shadow = warp.shadow
    give_if(stamp.eq(0))
    give_if(part(shadow, stamp, Part.TIME) < warp.clock.times[index_of(shadow, stamp)])
    report(shadow, Reason.UNFINISHED, stamp, stamp_of(warp, site, lane))
