"""The special registers whose values come from a GPU's driver or its profiler."""

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Value
from warplift.ir.op import Op
from warplift.ir.ops import WORKSPACE, Special
from warplift.ir.types import I32, I64, Type

# By their names in PTX: each one's op, type and attribute.
GPU_REGISTERS: dict[str, tuple[Op, Type, int | None]] = {
    **{f"envreg{n}": (ops.ENVIRONMENT, I32, n) for n in range(32)},
    **{f"pm{n}": (ops.EVENT_COUNT, I32, n) for n in range(8)},
    **{f"pm{n}_64": (ops.EVENT_COUNT, I64, n) for n in range(8)},
    "gridid": (ops.GRID_ID, I64, None),
    "current_graph_exec": (ops.DEVICE_GRAPH, I64, None),
}


def read_gpu_register(b: Builder, name: str) -> Value:
    if name in WORKSPACE:
        return b.special(Special(name))
    op, type, number = GPU_REGISTERS[name]
    return b.emit(op, type, attr=number)
