"""Expansions of the ops of clusters, for a target whose accesses reach any block."""

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import TRUE, ZERO, Value, const
from warplift.ir.types import I32, VOID

CLUSTERS = Rules()


@CLUSTERS.on(ops.SEND)
def _send(b: Builder, value: Value) -> Value:
    (place, barrier, *words), (operation,) = value.args, value.attr_as(ops.Sending)
    data = b.vector(words) if len(words) > 1 else words[0]
    if operation is None:
        b.store(place, data)
    else:
        b.emit(ops.ATOMIC, data.type, place, data, TRUE, attr=ops.Atomic(operation))
    completion = ops.Arrival(ops.Bytes.COMPLETED, remote=True)
    b.emit(ops.MBARRIER_ARRIVE, I32, barrier, ZERO, const(I32, data.type.size), attr=completion)
    return b.emit(ops.OUTPUTS, VOID)
