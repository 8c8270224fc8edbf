"""128-bit atomics, and the number of a launch."""

from warplift.ir import ops
from warplift.ir.types import SHARED
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Routine, per_lane


@per_lane(ops.SWAP_WIDE)
def swap_wide(r: Routine, form: ops.WideSwap, address: Expr, *operands: Expr) -> list[Expr]:
    *halves, guard = operands
    given = [low.to("i128") | high.to("i128") << 64 for low, high in zip(halves[::2], halves[1::2])]
    old = r.variable(r.const("i128", 0))
    with r.when(guard):
        if form.address is SHARED:
            cell = r.shared(address, 16, align=16)
        else:
            cell = r.memory(address, 16, writes=True, align=16)
        if form.compares:
            pair = "{ i128, i1 }"
            outcome = r.let(pair, f"cmpxchg {cell}, {given[0]}, {given[1]} monotonic monotonic")
            old.set(r.let("i128", f"extractvalue {outcome}, 0"))
        else:
            old.set(r.let("i128", f"atomicrmw xchg {cell}, {given[0]} monotonic"))
    return [old.get().to("i64"), (old.get() >> 64).to("i64")]


@per_lane(ops.GRID_ID)
def grid_id(r: Routine, _: None) -> Expr:
    return r.field("launch", "number")
