"""Which of a thread's effects may change places."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from warplift.ir import ops
from warplift.ir.op import Op
from warplift.ir.types import Type

_EXCHANGES = frozenset[Op](
    {ops.SHUFFLE, ops.BALLOT, ops.MATCH, ops.REDUCE}
)  # these order no memory


class Effect(Protocol):
    """A value, or anything else that applies an op to operands."""

    @property
    def op(self) -> Op: ...
    @property
    def type(self) -> Type: ...
    @property
    def attr(self) -> object: ...
    @property
    def args(self) -> Sequence[Effect]: ...


def is_ordinary(effect: Effect) -> bool:
    """Whether it is a load or a store that other threads cannot count on."""
    access = effect.attr
    if not isinstance(access, ops.Access) or access.volatile or access.acquires:
        return False
    return access.scope is ops.Scope.THREAD


def is_ordinary_load(effect: Effect) -> bool:
    return effect.op is ops.LOAD and is_ordinary(effect)


def may_swap(x: Effect, y: Effect, apart: bool = False) -> bool:
    """`apart` says that in any one thread the two accesses have no byte in common.

    That is no help in shared memory, where lanes may pass data to their neighbours.
    """
    if not is_ordinary(x):
        x, y = y, x
    if not is_ordinary(x):
        return False
    if y.op not in ops.GUARDED:
        return x.op is ops.LOAD and y.op in _EXCHANGES and x.args[0].type.space == "global"
    spaces = {x.args[0].type.space, y.args[0].type.space}
    separate = len(spaces) == 2 and "generic" not in spaces
    if not is_ordinary(y):
        return separate and not (isinstance(y.attr, ops.Access | ops.Atomic) and y.attr.acquires)
    if separate or x.op is y.op is ops.LOAD or _is_invariant(x) or _is_invariant(y):
        return True
    return apart and spaces.isdisjoint(("shared", "generic"))


def _is_invariant(access: Effect) -> bool:
    return isinstance(access.attr, ops.Access) and access.attr.invariant
