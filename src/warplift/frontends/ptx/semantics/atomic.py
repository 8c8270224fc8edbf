"""Atomic updates, and accesses to the copies that several GPUs hold of one address."""

from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.modifiers import SCOPES
from warplift.frontends.ptx.operands import Operands, unpack
from warplift.frontends.ptx.semantics.memory import VECTORS, skip_hints, store
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.frontends.ptx.types import (
    BITS,
    DATA_TYPES,
    FLOATS,
    HALVES,
    LONG_BITS,
    LONG_NUMBERS,
)
from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.ops import Atomic, Combined, Operation, Ordering, Scope
from warplift.ir.types import F32, GLOBAL, I64, INTEGERS, VOID

_TYPES = {
    "and": LONG_BITS, "or": LONG_BITS, "xor": LONG_BITS, "inc": ("u32",), "dec": ("u32",),
    "exch": (*LONG_BITS, "b128"), "cas": (*BITS, "b128"), "add": (*LONG_NUMBERS, *FLOATS, *HALVES),
    **dict.fromkeys(("min", "max"), (*LONG_NUMBERS, *HALVES)),
}  # fmt: skip
# The types of `multimem`: each one's element, and how many of those a register holds.
_COMBINED = {
    **{name: (Combined(f"i{name[1:]}"), 1) for name in (*LONG_BITS, *LONG_NUMBERS)},
    **{
        name: (Combined(name.removesuffix("x2")), DATA_TYPES[name].lanes)
        for name in (*FLOATS, *HALVES)
    },
    **{
        element + suffix: (element, count)
        for element in (Combined.E4M3, Combined.E5M2)
        for suffix, count in (("", 1), ("x2", 2), ("x4", 4))
    },
}


def _atomic(i: Operands, name: str, space: str, scope: Scope) -> Atomic:
    data = i.data
    if data.name not in _TYPES[name]:
        raise Refusal(f"there is no atomic {name} of {data.name}")
    scope = Scope.BLOCK if space == "shared" else scope
    if data.is_float:  # only a sum of floats in global memory flushes
        flushes = not i.has("noftz") and data.element is F32 and space != "shared"
        return Atomic(Operation(f"f{name}"), scope, flushes)
    return Atomic(Operation.of("xchg" if name in ("exch", "cas") else name, data.signed), scope)


def _swap_wide(i: Operands, address: Value, compares: bool, attr: Atomic) -> list[Value]:
    form = ops.WideSwap(address.type, attr.scope, compares, attr.acquires)
    halves = [i.read(half, I64) for n in range(2, 3 + compares) for half in i.items(n, 2)]
    swap = i.b.emit(ops.SWAP_WIDE, VOID, address, *halves, i.guard, attr=form)
    return i.b.outputs(swap, form.result_types)


def _update_each(
    i: Operands, first: int, address: Value, compares: bool, attr: Atomic
) -> list[Value]:
    """The elements of a vector are updated one by one, but the extremes of halves in pairs."""
    b, operands = i.b, [i.read(each) for each in i.items(first + 1, i.choice(VECTORS, 1))]
    if paired := attr.operation in (Operation.FMIN, Operation.FMAX) and i.data.lanes == 1:
        if len(operands) == 1:
            raise Refusal("an atomic minimum or maximum of halves needs a vector")
        operands = [b.vector(pair) for pair in zip(operands[::2], operands[1::2])]
    olds: list[Value] = []
    for n, x in enumerate(operands):
        op, more = (ops.CMPXCHG, [i.read(first + 2)]) if compares else (ops.ATOMIC, [])
        old = b.emit(op, x.type, b.offset(address, n * x.type.size), x, *more, i.guard, attr=attr)
        olds += b.elements(old) if paired else [old]
    return olds


@semantics("atom", "red", "multimem.red", types=(*BITS, "b128", *_TYPES["add"]))
def update(i: Operands) -> None:
    """ptxas gives `multimem.red` no instruction of its own: its address reaches every copy."""
    b, first = i.b, int(i.name == "atom")  # the operand that holds the address
    name, space = i.word(_TYPES), i.space(first, "global", "shared")
    # Its fences have this scope, in any space.
    scope = i.choice(SCOPES, Scope.SYSTEM if i.name == "multimem.red" else Scope.DEVICE)
    attr = _atomic(i, name, space, scope)
    ordering = i.word(("relaxed", "acquire", "release", "acq_rel"), "relaxed")
    skip_hints(i, first + 2 + (name == "cas"))
    address, acquires = i.address(first, space), ordering in ("acquire", "acq_rel")
    attr = attr._replace(acquires=acquires and scope is Scope.BLOCK)
    if ordering in ("release", "acq_rel"):
        b.fence(scope, Ordering.RELEASE)
    if i.data.name == "b128":
        olds = _swap_wide(i, address, name == "cas", attr)
    else:
        olds = _update_each(i, first, address, name == "cas", attr)
    if acquires and not attr.acquires:
        b.fence(scope, Ordering.ACQUIRE)
    for target, old in zip(i.items(0, len(olds)) if first and i.kind(0) != "sink" else (), olds):
        i.write(target, old)


@semantics("multimem.st")
def store_to_all(i: Operands) -> None:
    """ptxas makes it a plain store, whose address reaches every copy."""
    element, count = i.choice(_COMBINED)
    i.data = DATA_TYPES[f"b{element.bits * count}"]
    store(i)


@semantics("multimem.ld_reduce", needs_branch=True)
def load_and_reduce(i: Operands) -> None:
    """ptxas gives every one the system's scope."""
    b, name, type = i.b, i.word(("add", "min", "max", "and", "or", "xor")), i.word(_COMBINED)
    (element, lanes), targets = _COMBINED[type], i.items(0, i.choice(VECTORS, 1))
    register, is_float = INTEGERS[element.bits * lanes], element[0] != "i"
    bits = register.bits * len(targets)
    fits = type in _TYPES[name] or (element.bits == 8 and name in ("add", "min", "max"))
    if not fits or bits not in (
        (32, 64, 128) if is_float and element.bits < 64 else (element.bits,)
    ):
        raise Refusal("its type does not fit its other modifiers")
    operation = Operation(f"f{name}") if is_float else Operation.of(name, type[0] == "s")
    widens = element.bits < 32 and name == "add" and i.has(f"acc::f{2 * element.bits}")
    ordering = i.word(("weak", "relaxed", "acquire"), "weak")
    scope = i.choice(SCOPES, Scope.SYSTEM)
    form = ops.Multimem(operation, element, bits // 32, widens)
    address = b.cast(i.address(1, i.space(1, "global")), GLOBAL)
    words = b.outputs(b.emit(ops.LOAD_COMBINED, VOID, address, attr=form), form.result_types)
    for target, field in zip(targets, (x for word in words for x in unpack(i, word, register))):
        i.write(target, field)
    if ordering == "acquire":
        b.fence(scope, Ordering.ACQUIRE)
