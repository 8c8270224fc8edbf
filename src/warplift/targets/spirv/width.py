"""Chooses how many work-items a CPU runtime should put in a vector."""

from warplift.analysis.loops import find_loops
from warplift.ir import ops
from warplift.ir.core import Function
from warplift.ir.types import F64

WIDE = 16  # two of AVX2's registers, or one of AVX-512's

_MOST_CARRIED = 8  # values of a loop that still fit in registers, at two each
_OPS_PER_ACCESS = 12  # from which a kernel's time goes on arithmetic


def is_latency_bound(kernel: Function) -> bool:
    """Whether its ops mostly wait for each other, so that two registers cost little more than one.

    That holds for a loop with few variables, and for long arithmetic. Doubles take two already.
    """
    values = list(kernel.values())
    if any(value.type.element is F64 for value in values):
        return False
    if loops := find_loops(kernel):
        return all(len(loop.header.phis) <= _MOST_CARRIED for loop in loops)
    return len(values) >= _OPS_PER_ACCESS * sum(value.op in ops.GUARDED for value in values) > 0
