"""Writes a warp's loads, stores and atomics."""

from warplift.analysis.liveness import uses
from warplift.ir import ops
from warplift.ir.core import Function, Value
from warplift.ir.types import I8, I16, I32
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.bundles import Bundle
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.writer.access_routines import LaneAccess
from warplift.targets.cpu.writer.code import lanes
from warplift.targets.cpu.writer.loads import Loads
from warplift.targets.cpu.writer.stores import Stores
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.llvm import emits


class MemoryWriter(OpWriter):
    def __init__(self, values: LaneValues, layout: Layout, kernel: Function, checked: bool) -> None:
        super().__init__(values)
        self.layout, self.checked = layout, checked
        self.routines: dict[LaneAccess, str] = {}  # the name of each that the code calls
        self.stage_bytes = 0
        self._opened: dict[Value, Loads] = {}
        self._extended: dict[Value, bool] = {}  # of narrow loads: whether all users want words
        for _, user, arg in uses(kernel):
            if arg.op is cpu.LOAD and arg.type in (I8, I16):
                extends = user.op is ops.ZEXT and user.type is I32
                self._extended[arg] = extends and self._extended.get(arg, True)

    def write_bundle(self, bundle: Bundle) -> None:
        """Loads are only opened."""
        parts = self.values, self.layout, self.routines, bundle, self.checked
        if bundle.first.op is not cpu.LOAD:
            Stores(*parts).write()
            return
        if (loads := Loads(*parts)).open():
            self.stage_bytes = max(self.stage_bytes, bundle.staged_at + bundle.room)
        self._opened |= dict.fromkeys(bundle.distances, loads)

    @emits(cpu.LOAD)
    def load(self, value: Value) -> str | None:
        loaded = self._opened.pop(value).read(value, self._extended.get(value, False))
        self.values.elements[value] = loaded
        return loaded[0] if len(loaded) == 1 else None

    @emits(cpu.STORE)
    def store(self, value: Value) -> None:
        self.write_bundle(Bundle(value, self.values.shapes))

    @emits(cpu.ATOMIC)
    def atomic(self, value: Value) -> str:
        self.store(value)
        return f"load {lanes(value.type)}, ptr {self.code.field('worker', 'data')}, align 32"
