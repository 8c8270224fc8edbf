"""Instruction selection for asynchronous copies, mbarriers and clusters.

What has no rule for an architecture is left to `passes/legalize/lowering/asynchronous.py`.
"""

from warplift.ir import ops
from warplift.ir.builder import Builder, Rule, Rules
from warplift.ir.core import ONE, TRUE, ZERO, Value
from warplift.ir.identities import is_const
from warplift.ir.op import Op
from warplift.ir.ops import Bytes, Cluster, Groups
from warplift.ir.types import GENERIC, GLOBAL, I1, I32, I64, SHARED, VOID, Type
from warplift.targets.inline_ptx.assembly import ASSEMBLY, Assembly

CLUSTER_REGISTER = Op("nvvm.cluster", "-> i32", "From the hardware.", attr=Cluster)
IN_CLUSTER_SPACE = Op("nvvm.in_cluster", "ptr.generic -> i1", "PTX's isspacep.shared::cluster.")
_ARRIVE_AFTER_COPIES = "cp.async.mbarrier.arrive.noinc.shared.b64 [$0];"
_ANY, _SINCE_80, _SINCE_90, _ONLY_8X, _NOT_8X = (Rules() for _ in range(5))


def asynchronous_rules(version: int) -> Rules:
    rules = _ANY.then(_ONLY_8X if 80 <= version < 90 else _NOT_8X)
    if version >= 80:
        rules = rules.then(_SINCE_80)
    return rules.then(_SINCE_90) if version >= 90 else rules


def _ptx(b: Builder, arch: int, text: str, *args: Value, outputs: tuple[Type, ...] = ()) -> Value:
    instruction = Assembly(text, f"sm_{arch}", outputs)
    return b.emit(ASSEMBLY, VOID, *args, attr=instruction)


def _result(b: Builder, arch: int, type: Type, text: str, *args: Value) -> Value:
    return b.outputs(_ptx(b, arch, text, *args, outputs=(type,)), [type])[0]


def _instruction(arch: int, text: str, *outputs: Type) -> Rule:
    """A rule that passes an op's operands to one instruction. `{}` stands for its attribute."""
    return lambda b, value: _ptx(b, arch, text.format(value.attr), *value.args, outputs=outputs)


# Copies


@_SINCE_80.on(ops.COPY_ASYNC)
def _copy(b: Builder, value: Value) -> Value:
    target, source, count, wanted, guard = value.args
    size, bypass, prefetch = value.attr_as(ops.Copy)
    name = f"cp.async.{'cg' if bypass else 'ca'}.shared.global"
    hint = f".L2::{prefetch}B" if prefetch else ""
    text, args = f"{name}{hint} [$0], [$1], {size}", [target, source]
    if not is_const(count, size):
        text, args = text + ", $2", [*args, b.select(wanted, count, 0)]
    elif wanted is not TRUE:
        text, args = text + ", !$2", [*args, wanted]
    if guard is not TRUE:
        text, args = f"@${len(args)} {text}", [*args, guard]
    return _ptx(b, 80, text + ";", *args)


@_SINCE_90.on(ops.COMMIT_COPIES, ops.AWAIT_COPIES)
def _group(b: Builder, value: Value) -> Value:
    bulk, pending, reads = value.attr_as(Groups)
    wait = f"wait_group{'.read' * reads} {pending}"
    verb = "commit_group" if value.op is ops.COMMIT_COPIES else wait
    return _ptx(b, 90 if bulk else 80, f"cp.async{'.bulk' * bulk}.{verb};")


@_ONLY_8X.on(ops.COMMIT_COPIES, ops.AWAIT_COPIES)
def _group_unless_bulk(b: Builder, value: Value) -> Value | None:
    return None if value.attr_as(Groups).bulk else _group(b, value)


@_SINCE_90.on(ops.PROXY_FENCE)
def _proxy_fence(b: Builder, value: Value) -> Value:
    space = {SHARED: ".shared::cta", GLOBAL: ".global", GENERIC: ""}[value.attr_as(Type)]
    return _ptx(b, 90, f"fence.proxy.async{space};")


# The mbarriers of sm_90. Their lowering is not safe among warps that run at the same time, so an
# older GPU gets these instructions too, and the kernel is refused for it.

_ANY.on(ops.MBARRIER_INIT)(_instruction(90, "mbarrier.init.shared.b64 [$0], $1;"))
_ANY.on(ops.MBARRIER_INVALIDATE)(_instruction(90, "mbarrier.inval.shared.b64 [$0];"))


@_ANY.on(ops.MBARRIER_ARRIVE)
def _arrive(b: Builder, value: Value) -> Value:
    (barrier, arrivals, bytes_), arrival = value.args, value.attr_as(ops.Arrival)
    space = "shared::cluster" if arrival.remote else "shared"
    if arrivals is ZERO:
        verb = "complete_tx" if arrival.bytes == Bytes.COMPLETED else "expect_tx"
        _ptx(b, 90, f"mbarrier.{verb}.{space}.b64 [$0], $1;", barrier, bytes_)
        return ZERO
    verb, counts = "arrive_drop" if arrival.drops else "arrive", [arrivals]
    if arrival.bytes == Bytes.EXPECTED:  # which comes with one arrival
        verb, counts = verb + ".expect_tx", [bytes_]
    elif not arrival.completes:
        verb += ".noComplete"
    elif arrivals is ONE:
        counts = []
    name = f"mbarrier.{verb}.{space}.b64"
    if arrival.remote:
        _ptx(b, 90, f"{name} _, [$0]{', $1' * len(counts)};", barrier, *counts)
        return ZERO
    return b.high(_result(b, 90, I64, f"{name} $0, [$1]{', $2' * len(counts)};", barrier, *counts))


@_ANY.on(ops.MBARRIER_TEST)
def _test(b: Builder, value: Value) -> Value:
    text = f"mbarrier.{value.attr_as(ops.Poll)}_wait.parity.shared.b64 $0, [$1], $2;"
    return _result(b, 90, I1, text, *value.args)


@_ANY.on(ops.MBARRIER_AFTER_COPIES)
def _arrive_after_copies(b: Builder, value: Value) -> Value:
    if value.attr == ops.Counted.ARRIVAL:
        return _ptx(b, 90, _ARRIVE_AFTER_COPIES, *value.args)
    # PTX has this only together with the expectation of the byte, so the earlier one is met here.
    _ptx(b, 90, "cp.async.mbarrier.arrive.shared.b64 [$0];", *value.args)
    return _ptx(b, 90, "mbarrier.complete_tx.shared.b64 [$0], 1;", *value.args)


# The mbarriers of sm_80. The code knows their layout, so any other GPU updates them as plain words.

_ONLY_8X.on(ops.COUNTER_AFTER_COPIES)(_instruction(80, _ARRIVE_AFTER_COPIES))


@_ONLY_8X.on(ops.COUNTER_ARRIVE)
def _arrive_at_counter(b: Builder, value: Value) -> Value:
    space = ".shared" if value.args[0].type is SHARED else ""
    return b.high(_result(b, 80, I64, f"@$2 mbarrier.arrive{space}.b64 $0, [$1];", *value.args))


# The parity and the next phase's count must change together, which takes a compare-and-swap. One
# lane does it for all those at the same barrier.
COUNT_ARRIVALS = f"""{{
  .reg .b32 peers, earlier, count, leader, reload, next, seen; .reg .pred follows, ended, lost;
  @!$2 bra done;
  activemask.b32 peers;
  match.any.sync.b64 peers, $1, peers;
  bar.warp.sync peers;
  popc.b32 count, peers;
  mov.b32 earlier, %lanemask_lt;
  and.b32 earlier, earlier, peers;
  setp.ne.u32 follows, earlier, 0;
  mov.b32 $0, 0;
  @follows bra share;
retry:
  ld.acquire.cta.b32 $0, [$1+4];
  ld.relaxed.cta.b32 reload, [$1];
  add.u32 reload, reload, {ops.COUNTER_BIAS};
  add.u32 next, $0, count;
  shl.b32 seen, next, 1;
  setp.eq.u32 ended, seen, 0;
  @ended add.u32 next, next, reload;
  atom.acq_rel.cta.cas.b32 seen, [$1+4], $0, next;
  setp.ne.u32 lost, seen, $0;
  @lost bra retry;
share:
  brev.b32 leader, peers;
  clz.b32 leader, leader;
  shfl.sync.idx.b32 $0, $0, leader, 31, peers;
  popc.b32 earlier, earlier;
  add.u32 $0, $0, earlier;
done:
}}"""


@_NOT_8X.on(ops.COUNTER_ARRIVE)
def _swap_counter(b: Builder, value: Value) -> Value:
    address, guard = value.args
    return _result(b, 75, I32, COUNT_ARRIVALS, b.cast(address, GENERIC), guard)


@_NOT_8X.on(ops.COUNTER_AFTER_COPIES)
def _wait_then_arrive(b: Builder, value: Value) -> Value:
    b.emit(ops.COMMIT_COPIES, VOID, attr=ops.Groups())
    b.emit(ops.AWAIT_COPIES, VOID, attr=ops.Groups())
    b.emit(ops.COUNTER_ARRIVE, I32, *value.args, TRUE)
    return b.emit(ops.OUTPUTS, VOID)


# Warps, clusters and grids

_SINCE_90.on(ops.GRID_DEPENDENCY)(_instruction(90, "griddepcontrol.{};"))
_SINCE_90.on(ops.ELECT)(_instruction(90, "elect.sync $0|$1, $2;", I32, I1))


@_SINCE_90.on(ops.CLUSTER)
def _cluster(b: Builder, value: Value) -> Value:
    if value.attr is Cluster.IS_EXPLICIT:
        return b.resize(_result(b, 90, I1, "mov.pred $0, %is_explicit_cluster;"), I32)
    return b.emit(CLUSTER_REGISTER, I32, attr=value.attr_as(Cluster))


@_SINCE_90.on(ops.IN_CLUSTER)
def _in_cluster(b: Builder, value: Value) -> Value:
    return b.emit(IN_CLUSTER_SPACE, I1, *value.args)
