"""The size of a tensor copy, for a kernel that is being counted."""

from warplift.ir import ops
from warplift.targets.cpu.native.boxes import find_box, find_map
from warplift.targets.cpu.native.builder import Expr
from warplift.targets.cpu.native.routine import Routine, per_lane


@per_lane(ops.BOX_BYTES)
def box_bytes(r: Routine, form: ops.TensorCopy, map: Expr, offsets: Expr, *corner: Expr) -> Expr:
    box = find_box(r, form, find_map(r, map, form), offsets, corner)
    return (box.height * box.rows.chunks * box.rows.packed).to("i32")
