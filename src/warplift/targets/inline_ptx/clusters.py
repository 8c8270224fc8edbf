"""Instruction selection for the ops of clusters."""

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.ops import Operation
from warplift.ir.types import VOID
from warplift.targets.inline_ptx.assembly import ASSEMBLY, Assembly, ptx_instruction, ptx_vector

_COMPLETES = "mbarrier::complete_tx::bytes"
_RULES = Rules()


def rules(arch: str) -> Rules:
    def cancel(b: Builder, value: Value) -> Value:
        (multicast,) = value.attr_as(ops.Cancellation)
        name = f"clusterlaunchcontrol.try_cancel.async.shared::cta.{_COMPLETES}"
        text = f"{name}{'.multicast::cluster::all' * multicast}.b128 [$0], [$1];"
        is_specific = arch[-1] in "af" and arch != "sm_90a"
        return _ptx(b, text, value, "sm_100a" if multicast and not is_specific else "sm_100")

    return _RULES.then(Rules({ops.CANCEL_CLUSTER: (cancel,)}))


def _ptx(b: Builder, text: str, value: Value, arch: str = "sm_90") -> Value:
    return b.emit(ASSEMBLY, VOID, *value.args, attr=Assembly(text, arch))


@_RULES.on(ops.CLUSTER_ARRIVE, ops.CLUSTER_WAIT)
def _barrier(b: Builder, value: Value) -> Value:
    action = "arrive.relaxed" if value.op is ops.CLUSTER_ARRIVE else "wait"
    aligned = "" if value.attr_as(ops.Barrier).unaligned else ".aligned"
    return _ptx(b, f"barrier.cluster.{action}{aligned};", value)


@_RULES.on(ops.SEND)
def _send(b: Builder, value: Value) -> Value:
    (place, barrier, *words), (operation,) = value.args, value.attr_as(ops.Sending)
    bits, shape = words[0].type.bits, f".v{len(words)}" * (len(words) > 1)
    if operation is None:
        name = f"st.async.weak.shared::cluster.{_COMPLETES}{shape}.b{bits}"
    else:
        kind = "b" if operation in (Operation.AND, Operation.OR, Operation.XOR) else "u"
        kind, verb = (operation[0], operation[1:]) if len(operation) == 4 else (kind, operation)
        name = f"red.async.relaxed.cluster.shared::cluster.{_COMPLETES}.{verb}.{kind}{bits}"
    text = ptx_instruction(name, "[$]", ptx_vector(len(words)) if shape else "$", "[$]")
    instruction = Assembly(text, "sm_90")
    return b.emit(ASSEMBLY, VOID, place, *words, barrier, attr=instruction)
