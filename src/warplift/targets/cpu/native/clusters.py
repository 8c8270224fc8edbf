"""Cluster launch control."""

from warplift.ir import ops
from warplift.targets.cpu.abi import offset_of
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Routine, per_lane
from warplift.targets.cpu.native.watching import aim_at, touched

_ANSWER_BYTES = 16


@per_lane(ops.CANCEL_CLUSTER)
def cancel_cluster(r: Routine, form: ops.Cancellation, place: Expr, barrier: Expr) -> None:
    """Claims the next cluster, as a worker would."""
    counter = r.launch + offset_of("launch", "next_block")
    number = r.let("i64", f"atomicrmw add {counter}, i64 1 monotonic")
    first = r.call("first_block", "<3 x i32>", r.launch, number)
    worked = number.ult(r.field("launch", "blocks"))
    answer = r.const("<4 x i32>", 0).insert(0, first[0]).insert(1, first[1] | first[2] << 16)
    answer = worked.select(answer.insert(2, r.const("i32", 1)), 0)

    def deliver(there: Expr, its_barrier: Expr) -> None:
        r.shared(there, _ANSWER_BYTES, align=_ANSWER_BYTES).store(answer)
        aim_at(r, its_barrier)
        touched(r, there, _ANSWER_BYTES, writes=True)
        r.complete_bytes(its_barrier, _ANSWER_BYTES)

    if form.multicast:
        with r.loop(r.cluster_size) as rank:
            deliver(r.in_block(place, rank), r.in_block(barrier, rank))
    else:
        deliver(place, barrier)
