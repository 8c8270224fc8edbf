"""Writes the calls of native routines, whose operands and results pass through the stack."""

from warplift.ir.core import Function, Value
from warplift.ir.types import I32, Type
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.native.routine import row_offsets, written
from warplift.targets.cpu.writer.code import lanes
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.llvm import emits


def _row_types(call: Value) -> list[Type]:
    return [*(arg.type for arg in call.args), *call.attr_as(cpu.Native).result_types]


def rows_bytes(kernel: Function) -> int:
    calls = (value for value in kernel.values() if value.op is cpu.NATIVE)
    return max((row_offsets(_row_types(call))[-1] for call in calls), default=0)


class NativeWriter(OpWriter):
    def __init__(self, values: LaneValues, layout: Layout) -> None:
        super().__init__(values)
        self.layout = layout

    @emits(cpu.NATIVE)
    def call_routine(self, value: Value) -> None:
        code, form = self.code, value.attr_as(cpu.Native)
        name, library = written(form, tuple(arg.type for arg in value.args))
        code.definitions.update(dict.fromkeys(library.functions.values()))
        self.layout.reasons |= library.reasons
        self.layout.has_tensor_memory |= library.uses_tensor_memory
        call = self._call_if_wanted if getattr(form.attr, "is_guarded", False) else self._call
        self.values.elements[value] = call(name, value)

    def _call_if_wanted(self, name: str, value: Value) -> list[str]:
        """Its last operand is a guard. If that is false in every lane, its results are zeros."""
        code, (skipped, wanted, onward) = self.code, self.code.new_labels("skip", "call", "onward")
        no_lane = self.let(f"icmp eq i32 {self.values.enabled_by(value.args[-1])}, 0")
        code.expect(no_lane, skipped, wanted)
        code.start(skipped)
        code.do(f"br label %{onward}")
        code.start(wanted)
        with self.values.side_path():
            results, returned = self._call(name, value), code.label
        code.do(f"br label %{onward}")
        code.start(onward)
        return [
            self.let(f"phi {lanes(type)} [ zeroinitializer, %{skipped} ], [ {x}, %{returned} ]")
            for x, type in zip(results, value.attr_as(cpu.Native).result_types)
        ]

    def _call(self, name: str, value: Value) -> list[str]:
        code, mask, offsets = self.code, self.values.mask, row_offsets(_row_types(value))
        rows = [self.let(f"getelementptr i8, ptr %rows, i32 {offset}") for offset in offsets[:-1]]
        for row, arg in zip(rows, value.args):
            self._store(row, arg)
        context = f"ptr %launch, ptr %worker, ptr %shared, i32 {self.layout.add_site(value)}"
        active = f"i32 {mask}, i32 {code.first_lane(mask)}"
        outcome = self.let(f"call {{ i1 }} @{name}({context}, {active}, ptr %rows)")
        (onward,) = code.new_labels("returned")
        code.expect(self.let(f"extractvalue {{ i1 }} {outcome}, 0"), onward, "stop")
        code.start(onward)
        results = zip(rows[len(value.args) :], value.attr_as(cpu.Native).result_types)
        return [self._load(row, type) for row, type in results]

    def _store(self, row: str, x: Value) -> None:
        vector, type = self.values.vector(x), lanes(x.type)
        if x.type.bits < 32:
            vector, type = self.let(f"zext {type} {vector} to {lanes(I32)}"), lanes(I32)
        self.code.do(f"store {type} {vector}, ptr {row}, align 64")

    def _load(self, row: str, type: Type) -> str:
        if type.bits >= 32:
            return self.let(f"load {lanes(type)}, ptr {row}, align 64")
        words = self.let(f"load {lanes(I32)}, ptr {row}, align 64")
        return self.let(f"trunc {lanes(I32)} {words} to {lanes(type)}")
