"""The cluster's barrier, what its blocks send each other, and cluster launch control."""

from warplift.frontends.sass.clusters import shared_address
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import Refusal
from warplift.frontends.sass.waterfall import issued_once
from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.ops import Operation
from warplift.ir.types import I32, I64, VOID

_OPERATIONS = {
    name.upper(): name for name in ("add", "min", "max", "inc", "dec", "and", "or", "xor")
}


def _places(i: Operands, index: int, count: int) -> list[Value]:
    """The shared addresses in a run of registers."""
    operand = i.operand(index, "memory")
    if len(operand.terms) != 1 or operand.terms[0].suffix not in ("", "64"):
        raise Refusal(f"operand {index + 1} is not a plain run of registers")
    first, *others = i.registers(operand.terms[0].number, count)
    if operand.number and others:
        raise Refusal("it is not known which of its addresses the offset is for")
    return [shared_address(i.thread, word) for word in (i.b.add(first, operand.number), *others)]


@semantics("UCGABAR_ARV", "UCGABAR_WAIT", needs_branch=True)
def cluster_barrier(i: Operands) -> None:
    op = ops.CLUSTER_ARRIVE if i.opcode == "UCGABAR_ARV" else ops.CLUSTER_WAIT
    i.b.emit(op, VOID, attr=ops.Barrier(unaligned=bool(i.thread.pending_sync)))


@semantics("STAS", needs_branch=True)
def store_in_block(i: Operands) -> None:
    """The pair in brackets is the address, and that of the mbarrier which counts the bytes."""
    words = i.words(1, i.choice({"32": 1, "64": 2, "128": 4}, 1))
    i.b.emit(ops.SEND, VOID, *_places(i, 0, 2), *words, attr=ops.Sending())


@semantics("REDAS", needs_branch=True)
def reduce_in_block(i: Operands) -> None:
    operation = Operation.of(i.choice(_OPERATIONS), i.has("S32"))
    operand = i.integer(1, I64 if i.has("64", "U64") else I32)
    i.b.emit(ops.SEND, VOID, *_places(i, 0, 2), operand, attr=ops.Sending(operation))


@semantics("UGETNEXTWORKID", needs_branch=True)
@issued_once
def cancel_cluster(i: Operands) -> None:
    form = ops.Cancellation(i.choice({"SELFCAST": False, "BROADCAST": True}))
    i.b.emit(ops.CANCEL_CLUSTER, VOID, *_places(i, 0, 1), *_places(i, 1, 1), attr=form)
