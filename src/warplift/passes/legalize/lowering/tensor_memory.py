"""Expansions of the ops of tensor memory, for targets that do its work as soon as it is started."""

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.types import VOID

TENSOR_MEMORY = Rules()


@TENSOR_MEMORY.on(ops.TMEM_ORDER)
def _nothing_to_await(b: Builder, _: Value) -> Value:
    return b.emit(ops.OUTPUTS, VOID)
