"""The sanitizer's probes. Each only passes its operands on to the library, so compiles quickly."""

from warplift.instrument import race_probes as probes
from warplift.instrument.race_probes import Probe, Queued
from warplift.instrument.sites import REPORT
from warplift.ir.core import Function
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Routine, Row, per_lane, per_warp
from warplift.targets.cpu.native.watching import aim_at, call_entry, generic, tell, touched
from warplift.targets.cpu.shadow_abi import Entry

_MARGIN = 64  # round stored data, of which the library reads whole words and vectors


def watch_routines(kernel: Function) -> None:
    """Has every routine of a kernel tell what it touches. Memory is lowered already."""
    for call in (value for value in kernel.values() if value.op is cpu.NATIVE):
        call.attr = call.attr_as(cpu.Native)._replace(watched=True)


def _where(r: Routine, guard: Row) -> Expr:
    return guard.load().cast("i32") & r.lanes


def _addresses(r: Routine, row: Row) -> Expr:
    if row.type == "i64":
        return row.pointer
    (wide := r.scratch(8 * LANES)).store(generic(r, row.load()))
    return wide


def _by_lane(r: Routine, rows: list[Row], size: int) -> Expr:
    """Lays out what each lane stored, lane after lane."""
    if not rows:
        return r.const("ptr", 0)
    start, parts = r.scratch(LANES * size + 2 * _MARGIN) + _MARGIN, [row.load() for row in rows]
    while len(parts) > 1:
        parts = [x.shuffle(range(2 * x.count), y) for x, y in zip(parts[::2], parts[1::2])]
    order = [n * LANES + lane for lane in range(LANES) for n in range(len(rows))]
    start.store(parts[0].shuffle(order))
    return start


@per_warp(probes.START, whole=False)
def _start(r: Routine, *_: object) -> None:
    with r.when((r.warp | r.rank).eq(0)):
        call_entry(r, Entry.START_CLUSTER, r.field("launch", "shadow").to("ptr"), r.worker)


@per_warp(probes.ACCESSED, whole=False)
def _accessed(r: Routine, probe: Probe, operands: list[Row], _: list[Row]) -> None:
    (address, guard, *stored), shift = operands, r.const("i64", probe.size.bit_length() - 1)
    with r.when((lanes := _where(r, guard)).ne(0)):
        row, data = _addresses(r, address), _by_lane(r, stored, probe.size)
        tell(r, Entry.ACCESS, probe.site, r.lanes, lanes, row, shift, data)


@per_lane(probes.ALLOCATED)
def _allocated(r: Routine, _: None, address: Expr, size: Expr) -> None:
    tell(r, Entry.FORGET, address, size)


@per_warp(probes.ISSUING, whole=False)
def _issuing(r: Routine, site: int, *_: object) -> None:
    tell(r, Entry.ISSUE, site)


@per_lane(probes.SENDING)
def _sending(r: Routine, probe: Probe, place: Expr, barrier: Expr) -> None:
    r.shared(place, probe.size)
    aim_at(r, barrier)
    touched(r, place, probe.size, writes=True)


@per_warp(probes.COMMITTED, whole=False)
def _committed(r: Routine, queued: Queued, *_: object) -> None:
    tell(r, Entry.COMMIT, queued.queue)


@per_warp(probes.AWAITED, whole=False)
def _awaited(r: Routine, queued: Queued, *_: object) -> None:
    tell(r, Entry.AWAIT, *queued)


@per_warp(probes.TICKET, whole=False)
def _ticket(r: Routine, site: int, _: list[Row], results: list[Row]) -> None:
    results[0].store(tell(r, Entry.TICKET, site, r.lane, result="i64").splat(LANES))


@per_warp(probes.REDEEM, whole=False)
def _redeem(r: Routine, site: int, operands: list[Row], _: list[Row]) -> None:
    tell(r, Entry.REDEEM, site, r.lane, operands[0].at(r.lane))


@per_warp(probes.FENCED, whole=False)
def _fenced(r: Routine, site: int, *_: object) -> None:
    tell(r, Entry.FENCE, site)


def _through_flag(r: Routine, entry: Entry, probe: Probe, address: Row, guard: Row) -> None:
    with r.when((lanes := _where(r, guard)).ne(0)):
        tell(r, entry, probe.site, lanes, _addresses(r, address), r.const("i64", probe.size))


@per_warp(probes.RELEASING, whole=False)
def _releasing(r: Routine, probe: Probe, operands: list[Row], _: list[Row]) -> None:
    _through_flag(r, Entry.RELEASE, probe, *operands)


@per_warp(probes.OBSERVED, whole=False)
def _observed(r: Routine, probe: Probe, operands: list[Row], _: list[Row]) -> None:
    _through_flag(r, Entry.OBSERVE, probe, *operands)


@per_warp(probes.ARRIVING, whole=False)
def _arriving(r: Routine, queued: Queued, operands: list[Row], _: list[Row]) -> None:
    with r.when((lanes := _where(r, operands[1])).ne(0)):
        tell(r, Entry.ARRIVE_AT_MBARRIER, queued.queue, lanes, _addresses(r, operands[0]))


@per_warp(probes.AT_BARRIER, whole=False)
def _at_barrier(r: Routine, site: int, operands: list[Row], _: list[Row]) -> None:
    tell(r, Entry.ARRIVE_AT_BARRIER, site, r.lanes, *(row.at(r.lane) for row in operands))


@per_warp(probes.PAST_BARRIER, whole=False)
def _past_barrier(r: Routine, *_: object) -> None:
    tell(r, Entry.LEAVE_BARRIER, r.lanes)


@per_warp(probes.AT_CLUSTER, whole=False)
def _at_cluster(r: Routine, *_: object) -> None:
    tell(r, Entry.ARRIVE_IN_CLUSTER, r.lanes)


@per_warp(probes.PAST_CLUSTER, whole=False)
def _past_cluster(r: Routine, *_: object) -> None:
    tell(r, Entry.LEAVE_CLUSTER_BARRIER, r.lanes)


@per_warp(probes.MET, whole=False)
def _met(r: Routine, site: int, operands: list[Row], _: list[Row]) -> None:
    tell(r, Entry.COLLECTIVE, site, r.lanes, operands[0].pointer)


def report(r: Routine, site: Expr, origin: Expr, address: Expr, origin_thread: Expr) -> None:
    """Records a site's complaint for the routine's lane, as the op `report` does.

    The origin may be a site of another thread of the block. If it has a complaint, that is shown.
    """
    tell(r, Entry.COMPLAIN, site, r.lane, origin, origin_thread, address)


@per_warp(REPORT, whole=False)
def _report(r: Routine, site: int, operands: list[Row], _: list[Row]) -> None:
    guard, address, origin = operands
    with r.set_bits(_where(r, guard)) as r.lane:
        thread = r.warp * LANES + r.lane
        report(r, r.const("i32", site), origin.at(r.lane), address.at(r.lane), thread)
