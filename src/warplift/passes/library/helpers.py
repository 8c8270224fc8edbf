"""Small functions for what nvcc fused: `expf(x) + y`, with its last product not rounded.

No C++ is sure to compile to that again. So the kernel's own code for it is kept, under a name.
"""

from __future__ import annotations

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Function, Module, Value, const
from warplift.ir.types import VOID
from warplift.passes.library.calls import HELPER
from warplift.passes.library.search import Argument
from warplift.passes.lift.proofs.slicing import backward_slice
from warplift.passes.simplify.algebra import SIMPLIFICATIONS
from warplift.passes.simplify.cleanup import remove_unused


def outline_fused(name: str, fma: Value, x: Argument) -> Function | None:
    """A function of the argument and the addend, which does what leads to this fma."""
    factors = backward_slice(fma.args[:2], [x.value])
    if not factors or factors.inputs != [x.value]:
        return None
    helper = Function(name, results=[fma.type], inline=True)
    given, addend = helper.add_argument(x.value.type), helper.add_argument(fma.type)
    b, made = Builder(helper.add_block(), SIMPLIFICATIONS), list[Value]()
    for op, type, attr, operands in factors.dataflow.steps:
        if op is ops.ARGUMENT:
            made.append(b.unary(ops.FNEG, given) if x.negated else given)
        elif op is ops.CONST:
            made.append(const(type, attr))
        else:
            made.append(b.emit(op, type, *(made[n] for n in operands), attr=attr))
    first, second = (made[n] for n in factors.dataflow.roots)
    b.end(ops.RETURN, b.fma(first, second, addend))
    remove_unused(helper)
    return helper


def call_helpers(module: Module) -> None:
    helpers: dict[Function, None] = {}
    for function in module.functions:
        for block in function.blocks if function.has(HELPER) else ():
            body, block.body = block.body, []
            for value in body:
                if value.op is HELPER:
                    helpers[value.callee] = None
                    call = Value(ops.CALL, VOID, value.args, value.attr, value.location)
                    call.block, value.op, value.args, value.attr = block, ops.RESULT, [call], 0
                    block.body.append(call)
                block.body.append(value)
    module.functions += [helper for helper in helpers if helper not in module.functions]
