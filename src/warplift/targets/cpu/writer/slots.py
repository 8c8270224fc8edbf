"""Writes the accesses to a warp's accumulators, which `warpgroups.py` has moved to memory."""

from warplift.ir.core import Function, Value
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.warpgroups import GET, PUT, SLOT_BYTES, SLOTS, Slots
from warplift.targets.cpu.writer.code import WHOLE_WARP, lanes
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.llvm import emits


class SlotWriter(OpWriter):
    def __init__(self, values: LaneValues, layout: Layout, kernel: Function) -> None:
        super().__init__(values)
        ends = [sum(value.attr) for value in kernel.values() if isinstance(value.attr, Slots)]
        self._start = layout.add_slot(SLOT_BYTES * max(ends)) if ends else 0

    def _pointer(self, value: Value) -> str:
        offset = self._start + SLOT_BYTES * value.attr_as(Slots).first
        return self.let(f"getelementptr i8, ptr %warp, i64 {offset}")

    @emits(SLOTS)
    def address(self, value: Value) -> str:
        return self.code.splat(value.type, self.let(f"ptrtoint ptr {self._pointer(value)} to i64"))

    @emits(GET)
    def get(self, value: Value) -> str:
        return f"load {lanes(value.type)}, ptr {self._pointer(value)}, align 64"

    @emits(PUT)
    def put(self, value: Value) -> None:
        (x,), code, pointer = value.args, self.code, self._pointer(value)
        type, vector, mask = lanes(x.type), self.values.vector(x), self.values.mask
        if mask != WHOLE_WARP:
            vector = code.blend(mask, type, vector, code.overwritten(type, pointer))
        code.do(f"store {type} {vector}, ptr {pointer}, align 64")
