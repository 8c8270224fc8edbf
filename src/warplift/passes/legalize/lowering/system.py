"""Expansions for a device that is alone, and has no profiler and no launches from kernels."""

from functools import reduce

from warplift.ir import nans, ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value, const
from warplift.ir.ops import Access, FloatCC, IntCC, Multimem, Scope
from warplift.ir.types import I32, I64, VOID, vector

SYSTEM = Rules()


@SYSTEM.on(ops.ENVIRONMENT, ops.EVENT_COUNT, ops.DEVICE_GRAPH)
def _unset(_: Builder, value: Value) -> Value:
    return const(value.type, 0)


@SYSTEM.on(ops.LOAD_COMBINED)
def _load_only_copy(b: Builder, value: Value) -> Value:
    """Two words move as one, as they do in any access that other threads may see."""
    types, address = value.attr_as(Multimem).result_types, value.args[0]
    moved = {1: types[0], 2: I64, 4: vector(I32, 4)}[len(types)]
    loaded = b.load(moved, address, access=Access(Scope.SYSTEM))
    words = [b.low(loaded), b.high(loaded)] if len(types) == 2 else b.elements(loaded)
    return b.emit(ops.OUTPUTS, VOID, *words)


@SYSTEM.on(ops.FMA_IN_BOUNDS)
def _fma_in_bounds(b: Builder, value: Value) -> Value:
    results = []
    for x, y, z in zip(*map(b.elements, value.args)):
        marks = (b.icmp(IntCC.EQ, b.bits(each), ops.OUT_OF_BOUNDS_NAN) for each in (x, y, z))
        result = b.fma(x, y, z)
        result = b.select(b.fcmp(FloatCC.ORD, result, result), result, nans.canonical(x.type))
        results.append(b.select(reduce(b.or_, marks), const(x.type, 0), result))
    return b.vector(results) if value.type.count > 1 else results[0]
