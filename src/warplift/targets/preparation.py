"""The steps and queries that the CPU and SPIR-V targets share, as neither has NVIDIA's hardware."""

from __future__ import annotations

from functools import cache

from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import ONE, Function, Module, Value, const
from warplift.ir.ops import Atomic, Operation, Rounding, Special
from warplift.ir.types import BF16, F32, F64, GENERIC, GLOBAL, I1, I32, I64, INTEGERS, SHARED, Type
from warplift.passes.legalize.recursion import remove_calls
from warplift.passes.legalize.wide_vectors import split_live_vectors
from warplift.passes.rewrite import rewrite
from warplift.passes.simplify.algebra import SIMPLIFICATIONS
from warplift.passes.simplify.inline import inline_calls

FLOAT_UPDATES = (Operation.FADD, Operation.FMIN, Operation.FMAX)
_MOST_WARPS = 32  # in a block
_HARDWARE = Rules()


def make_one_function(module: Module) -> None:
    """Removes every call. What only NVIDIA's GPUs have is then modelled in IR."""
    inline_calls(module, lambda _: True)
    for function in module.functions:
        split_live_vectors(function)
    remove_calls(module)
    if any(map(_depends_on_hardware, module.kernel.values())):
        rewrite(module.kernel, _HARDWARE.then(IDENTITIES))


def _depends_on_hardware(value: Value) -> bool:
    if value.op is ops.SPECIAL:
        return value.attr in (Special.WARPID, Special.NWARPID, Special.NSMID)
    return (
        value.op is ops.ATOMIC
        and value.attr_as(Atomic).ftz
        and value.args[0].type in (GENERIC, SHARED)
    )


@_HARDWARE.on(ops.SPECIAL)
def _place_of_warp(b: Builder, value: Value) -> Value | None:
    """There is one multiprocessor, and a warp has the number that it has in its block."""
    if value.attr != Special.WARPID:
        return {"nwarpid": const(I32, _MOST_WARPS), "nsmid": ONE}.get(value.attr_as(Special))
    linear = b.special(Special.TID_Z)
    for axis in "yx":
        size, index = (b.special(Special(f"{name}.{axis}")) for name in ("ntid", "tid"))
        linear = b.add(b.mul(linear, size), index)
    return b.lshr(linear, 5)


@_HARDWARE.on(ops.ATOMIC)
def _flush_by_space(b: Builder, value: Value) -> Value | None:
    """Only the adder beside global memory flushes. Afterwards, `ftz` holds in any space."""
    if not _depends_on_hardware(value):
        return None
    (address, operand, guard), atomic = value.args, value.attr_as(Atomic)
    exact = atomic._replace(ftz=False)
    if address.type is SHARED:
        return b.emit(ops.ATOMIC, value.type, *value.args, attr=exact)
    in_shared = b.emit(ops.IN_CLUSTER, I1, address)
    kept = b.emit(ops.ATOMIC, value.type, address, operand, b.and_(guard, in_shared), attr=exact)
    elsewhere = b.and_(guard, b.not_(in_shared))
    in_global = b.cast(address, GLOBAL)
    flushed = b.emit(ops.ATOMIC, value.type, in_global, operand, elsewhere, attr=atomic)
    return b.select(in_shared, kept, flushed)


def specialise(kernel: Function, block: tuple[int, int, int] | None, dynamic_shared: int) -> None:
    """Folds the special registers that the launch's shape decides into constants."""
    known = {"dynamic_smem_size": dynamic_shared, "smid": 0}
    for axis, size in zip("xyz", block or ()):
        known |= {f"ntid.{axis}": size} | ({f"tid.{axis}": 0} if size == 1 else {})

    def constant(_: object, value: Value) -> Value | None:
        name = value.attr_as(Special)
        return const(I32, known[name]) if name in known else None

    rewrite(kernel, SIMPLIFICATIONS.then(Rules({ops.SPECIAL: (constant,)})))


def synchronises_grid(module: Module) -> bool:
    """Whether it needs a cooperative launch, in which all the blocks are resident together."""
    return any(
        value.op is ops.SPECIAL and value.attr in ops.WORKSPACE
        for function in module.functions
        for value in function.values()
    )


def updated_float(b: Builder, atomic: Atomic, old: Value, operand: Value) -> Value:
    """What an atomic whose operation is among `FLOAT_UPDATES` stores."""
    if atomic.operation is Operation.FADD:
        return b.fadd(old, operand, ops.FloatMode(ftz=atomic.ftz))
    op = ops.FMIN if atomic.operation is Operation.FMIN else ops.FMAX
    return b.vector([b.binary(op, *pair) for pair in zip(b.elements(old), b.elements(operand))])


def frame_bytes(kernel: Function) -> int:
    return max((value.imm for value in kernel.values() if value.op is ops.FRAME), default=0)


def static_shared_bytes(module: Module) -> int:
    return sum(variable.size for variable in module.globals() if variable.space == "shared")


def is_plain_float(value: Value) -> bool:
    """Whether it is a float op that every processor has, and so needs no lowering."""
    op, type = value.op, value.type
    source = value.args[0].type if value.args else type
    if op is ops.FCONVERT:
        plain = F32 in (source, type) and BF16 not in (source, type)
        return plain and (value.attr == Rounding.NEAREST or type.bits > source.bits)
    if source.element.bits == 16 and source.element.kind == "float":
        return False
    if op in (ops.FADD, ops.FMUL, ops.FMA):
        return value.attr == ops.FloatMode()
    if op is ops.SITOF or op is ops.UITOF:
        return type.bits > 16 and (
            value.attr == Rounding.NEAREST or (type is F64 and source is not I64)
        )
    if op is ops.FTOSI or op is ops.FTOUI:
        return value.attr == Rounding.ZERO
    return op in (ops.FNEG, ops.FABS, ops.FMIN, ops.FMAX, ops.FROUND, ops.FCMP)


@cache
def stored_as(type: Type) -> Type:
    """16-bit floats and their pairs are only moved and converted, so are kept as integers."""
    return type if type.kind == "int" or type in (F32, F64) else INTEGERS[type.bits]
