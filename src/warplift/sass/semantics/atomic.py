"""Atomics and fences."""

from __future__ import annotations

from warplift.ir import ops
from warplift.ir.core import ONE, TRUE, Value
from warplift.ir.ops import Atomic
from warplift.ir.types import BF16, F16, F32, F64, I32, I64, VOID, vector
from warplift.sass.operands import Operands
from warplift.sass.semantics.memory import CACHE_HINTS, SCOPES, SPACES, stored_value
from warplift.sass.semantics.registry import semantics
from warplift.sass.syntax import Refusal

_OPERATIONS = {
    **{name.upper(): name for name in ("add", "and", "or", "xor", "min", "max", "inc", "dec")},
    "EXCH": "xchg",
    "CAS": "cas",
    "CAST": "cast",
}
_TYPES = {
    "32": (I32, False), "S32": (I32, True), "64": (I64, False), "S64": (I64, True),
    "F32": (F32, True), "F64": (F64, True),
    "F16x2": (vector(F16, 2), True), "BF16x2": (vector(BF16, 2), True),
}  # fmt: skip


def _update(i: Operands, first: int, space_letter: str) -> Value:
    """Apply the operation at the address in operand `first`. Gives what the instruction returns."""
    b, operation, (type, signed) = i.b, i.choice(_OPERATIONS), i.choice(_TYPES, (I32, False))
    i.has("STRONG", *CACHE_HINTS)
    scope = i.choice(SCOPES, "block" if space_letter == "S" else "device")
    address = i.address(first, SPACES[space_letter])
    if i.has("POPC"):  # each lane adds one, and the hardware counts them
        if operation != "inc" or not i.discards(0):
            raise Refusal("its result is not known")
        return b.emit(ops.ATOMIC, I32, address, ONE, i.guard, attr=Atomic("add", scope))

    operand = b.cast(stored_value(i, first + 1, I64 if type.bits == 64 else I32), type)
    if operation in ("cas", "cast"):
        new, attr = stored_value(i, first + 2, type), Atomic("xchg", scope)
        old = b.emit(ops.CMPXCHG, type, address, operand, new, i.guard, attr=attr)
        i.has("SPIN")  # it may fail although the values match, but need not
        return old if operation == "cas" else b.icmp("eq", old, operand)
    if type.element.kind == "float":
        if operation != "add" or i.rounding() != "rn":
            raise Refusal("only a float sum rounded to nearest is known")
        attr = Atomic("fadd", scope, i.has("FTZ"))
    else:
        attr = Atomic("us"[signed] * (operation in ("min", "max")) + operation, scope)
    return b.emit(ops.ATOMIC, type, address, operand, i.guard, attr=attr)


@semantics("ATOM", "ATOMG", "ATOMS")
def atomic(i: Operands) -> None:
    space_letter = i.opcode[4:]
    # The predicate says that the hardware could do it in this space. Here it always can.
    for output in i.optional_outputs(0, most=1) if space_letter != "S" else ():
        i.write(output, TRUE)
    result = _update(i, 1, space_letter)
    if result.type.bits == 1 and i.kind(0) == "register":
        result = i.b.resize(result, I64 if result.args[0].type is I64 else I32)
    i.write(0, result)


@semantics("RED", "REDG")
def reduction(i: Operands) -> None:
    _update(i, 0, "G")


@semantics("MEMBAR", needs_branch=True)
def fence(i: Operands) -> None:
    i.has("SC", "ALL")  # lifted as the stronger of the two
    i.b.emit(ops.FENCE, VOID, attr=i.choice(SCOPES))


@semantics("CCTL", needs_branch=True)
def cache_control(i: Operands) -> None:
    if i.has("IVALL"):  # drops stale lines: the acquiring half of a fence
        effects = [value for value in i.b.block.body[-8:] if not value.op.pure]
        if not effects or effects[-1].op is not ops.FENCE:
            i.b.emit(ops.FENCE, VOID, attr="device")
    else:  # a prefetch, which changes no result
        i.choice({"PF1": True, "PF2": True})
        i.address(0, "generic")


@semantics("ERRBAR", "CGAERRBAR")
def wait_for_errors(_: Operands) -> None:
    """Waits until earlier accesses can no longer fault. A lifted access faults at once."""
