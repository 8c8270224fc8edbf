"""Expansions of what surrounds bulk and tensor copies, where only ordinary caches hold memory."""

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.ops import Ordering, Scope
from warplift.ir.types import VOID

BULK = Rules()


@BULK.on(ops.BULK_PREFETCH, ops.TENSOR_PREFETCH, ops.TENSOR_MAP_PREFETCH)
def _hint(b: Builder, _: Value) -> Value:
    return b.emit(ops.OUTPUTS, VOID)


@BULK.on(ops.TENSOR_MAP_RELEASE, ops.TENSOR_MAP_ACQUIRE)
def _order_tensor_map(b: Builder, value: Value) -> Value:
    ordering = Ordering.RELEASE if value.op is ops.TENSOR_MAP_RELEASE else Ordering.ACQUIRE
    return b.emit(ops.FENCE, VOID, attr=ops.Fence(value.attr_as(Scope), ordering))


@BULK.on(ops.ALIAS_FENCE)
def _order_aliases(b: Builder, _: Value) -> Value:
    return b.emit(ops.FENCE, VOID, attr=ops.Fence(Scope.SYSTEM))
