"""Expansions of the warpgroup's ops, for targets whose products end as soon as they start."""

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.types import VOID

WARPGROUP = Rules()


@WARPGROUP.on(ops.FENCE_PRODUCTS, ops.COMMIT_PRODUCTS, ops.LIMIT_REGISTERS)
def _nothing(b: Builder, _: Value) -> Value:
    return b.emit(ops.OUTPUTS, VOID)
