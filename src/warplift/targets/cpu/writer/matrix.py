"""Writes the tensor-core ops as calls. Each form's routine is made from its usual lowering.

Expanded in place, the hundreds of products in a GEMM would take LLVM minutes to compile. Most
products of floats do not come here, as `native/mma.py` has a faster way.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from warplift.ir import matrix, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function, Module, Value
from warplift.ir.op import Op
from warplift.ir.types import I32, VOID, Type
from warplift.passes.legalize.lowering import lower
from warplift.passes.legalize.rows import FROM_ROWS, TO_ROWS
from warplift.passes.simplify.cleanup import clean_up
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.lower_memory import lower_memory
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.suspension import split_at_waits
from warplift.targets.cpu.writer.code import lanes
from warplift.targets.cpu.writer.crosslane import CrossLaneWriter
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.llvm import emits
from warplift.targets.preparation import is_plain_float


class _Form(NamedTuple):
    """What a routine is specialised for."""

    op: Op
    attr: object
    operands: tuple[Type, ...]
    results: tuple[Type, ...]

    @staticmethod
    def of(value: Value) -> _Form:
        op, operands = value.op, tuple(arg.type for arg in value.args)
        if op is FROM_ROWS or op is TO_ROWS:
            count = 4 if op is TO_ROWS else value.attr_as(ops.Tiles).registers
            return _Form(op, value.attr, operands, (I32,) * count)
        results = operands if op is ops.TRANSPOSE else matrix.d_registers(value)
        return _Form(op, value.attr, operands, results)

    @property
    def name(self) -> str:
        fields = self.attr if isinstance(self.attr, tuple) else self.operands
        return "@" + ".".join(map(str, (self.op, *fields)))

    @property
    def returns(self) -> str:
        return f"{{ {', '.join(map(lanes, self.results))} }}"


class MatrixWriter(OpWriter):
    @emits(*cpu.OUT_OF_LINE)
    def call_routine(self, value: Value) -> str | None:
        form = _Form.of(value)
        definition, declarations = _routine(form)
        self.code.definitions[definition] = None
        self.code.declarations.update(declarations)
        arguments = ", ".join(f"{lanes(arg.type)} {self.values.vector(arg)}" for arg in value.args)
        call = f"{form.returns} {self.let(f'call {form.returns} {form.name}({arguments})')}"
        results = [self.let(f"extractvalue {call}, {n}") for n in range(len(form.results))]
        self.values.elements[value] = results
        return None if value.type is VOID else results[0]


def _lowered(form: _Form) -> Function:
    function = Function(form.name)
    b = Builder(function.add_block())
    operands = [b.emit(cpu.OPERAND, type, attr=n) for n, type in enumerate(form.operands)]
    if form.op is ops.TRANSPOSE:
        results = [b.unary(form.op, operands[0])]
    else:
        results = b.outputs(b.emit(form.op, VOID, *operands, attr=form.attr), form.results)
    b.end(ops.RETURN, *results)
    lower(function, is_plain_float)
    lower_memory(function, Layout())
    split_at_waits(function, lockstep=True)
    clean_up(Module([function]))
    return function


@cache
def _routine(form: _Form) -> tuple[str, dict[str, None]]:
    """Its definition, and the declarations that it needs."""
    function = _lowered(form)
    (block,), values = function.blocks, LaneValues(Shapes(function, [], Layout.block))
    CrossLaneWriter(values)
    for value in block.body[:-1]:
        values.compute(value)
    results = "poison"
    for n, result in enumerate(block.terminator.args):
        item = f"{lanes(result.type)} {values.vector(result)}, {n}"
        results = values.let(f"insertvalue {form.returns} {results}, {item}")
    parameters = ", ".join(f"{lanes(type)} %operand{n}" for n, type in enumerate(form.operands))
    head = f"define internal {form.returns} {form.name}({parameters}) noinline #0 {{"
    lines = [head, *values.code.lines, f"  ret {form.returns} {results}", "}"]
    return "\n".join(lines), values.code.declarations
