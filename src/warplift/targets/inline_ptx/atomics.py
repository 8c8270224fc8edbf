"""The PTX of an atomic, with its scope and its ordering."""

from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.ops import Atomic, Operation
from warplift.ir.types import F32, SHARED, Type
from warplift.targets.inline_ptx.assembly import SCOPES, state_space

_OPERATIONS = {
    "add": "add.u", "and": "and.b", "or": "or.b", "xor": "xor.b", "xchg": "exch.b",
    "smin": "min.s", "smax": "max.s", "umin": "min.u", "umax": "max.u", "inc": "inc.u",
    "dec": "dec.u",
}  # fmt: skip
# atom.add.noftz.f32 needs sm_90 and a newer PTX than LLVM writes.
_SUM_WITHOUT_FLUSH = """{{
  .reg .b32 seen, sum; .reg .pred lost;
  ld.relaxed.{scope}{space}.b32 seen, [$1];
retry:
  add.rn.f32 sum, seen, $2;
  atom{qualifiers}.cas.b32 sum, [$1], seen, sum;
  setp.ne.b32 lost, sum, seen;
  mov.b32 seen, sum;
  @lost bra retry;
  mov.b32 $0, seen;
}}"""


def loses_subnormals(atomic: Value) -> bool:
    is_sum = atomic.attr_as(Atomic).operation == Operation.FADD and atomic.type is F32
    return is_sum and not atomic.attr_as(Atomic).ftz and atomic.args[0].type is not SHARED


def atomic_text(atomic: Value) -> str:
    """$0 is the old value, and the operands follow, but for the guard."""
    attr, space = atomic.attr_as(Atomic), state_space(atomic.args[0].type)
    scope = SCOPES[attr.scope]
    qualifiers = f".{'acquire' if attr.acquires else 'relaxed'}.{scope}{space}"
    if atomic.op is ops.CMPXCHG:
        return f"atom{qualifiers}.cas.b{atomic.type.bits} $0, [$1], $2, $3;"
    if loses_subnormals(atomic):
        return _SUM_WITHOUT_FLUSH.format(scope=scope, space=space, qualifiers=qualifiers)
    return f"atom{qualifiers}.{_operation(attr, atomic.type)} $0, [$1], $2;"


def _operation(attr: Atomic, type: Type) -> str:
    if attr.operation != Operation.FADD:
        return f"{_OPERATIONS[attr.operation]}{type.bits}"
    if type.element.bits > 16:
        return f"add.{type}"
    return f"add.noftz.{type.element}{'x2' * (type.count == 2)}"
