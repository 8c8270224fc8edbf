"""Atomics, fences and cache control."""

from warplift.frontends.sass.modifiers import CACHE_HINTS, LINE_HINTS, SCOPES
from warplift.frontends.sass.operands import Operands, join_words
from warplift.frontends.sass.semantics.asynchronous import arrive_at_counter
from warplift.frontends.sass.semantics.memory import SPACES, stored_value
from warplift.frontends.sass.semantics.registry import semantics
from warplift.frontends.sass.syntax import Refusal
from warplift.ir import ops
from warplift.ir.core import ONE, TRUE, Value
from warplift.ir.ops import Atomic, Combined, Fence, IntCC, Operation, Ordering, Scope
from warplift.ir.types import BF16, F16, F32, F64, I32, I64, VOID, vector

_OPERATIONS = {op.upper(): op for op in ("add", "and", "or", "xor", "min", "max", "inc", "dec")}
_OPERATIONS |= {"EXCH": "xchg", "CAS": "cas", "CAST": "cast"}
_ON_FLOATS = {Operation.ADD: Operation.FADD} | {
    Operation.of(op, signed): Operation(f"f{op}")
    for op in ("min", "max")
    for signed in (False, True)
}
_QUAD = vector(I64, 2)
_TYPES = {
    "32": (I32, False), "S32": (I32, True), "64": (I64, False), "S64": (I64, True),
    "F32": (F32, True), "F64": (F64, True),
    "128": (_QUAD, False),
}  # fmt: skip
# Each word of a vector is updated on its own: its type, and how many there are.
_VECTORS = {
    **{f"F32x{words}": (F32, words) for words in (2, 4)},
    **{f"F16x{2 * words}": (vector(F16, 2), words) for words in (1, 2, 4)},
    **{f"BF16x{2 * words}": (vector(BF16, 2), words) for words in (1, 2, 4)},
}
# The elements that a load from several GPUs may have, and the words that they fill.
_COMBINED = {
    **{
        name: (Combined(str(type)), type.bits // 32)
        for name, (type, _) in _TYPES.items()
        if type.count == 1
    },
    **{name: (Combined(str(type.element)), words) for name, (type, words) in _VECTORS.items()},
    **{
        f"{element.upper()}x{4 * words}": (element, words)
        for element in (Combined.E4M3, Combined.E5M2)
        for words in (1, 2, 4)
    },
}


def _update(i: Operands, first: int, space_letter: str) -> Value:
    """Apply the operation at the address in operand `first`. Gives what the instruction returns."""
    b, operation, (type, signed) = i.b, i.choice(_OPERATIONS), i.choice(_TYPES, (I32, False))
    i.has("STRONG", *CACHE_HINTS)
    scope = i.choice(SCOPES, Scope.BLOCK if space_letter == "S" else Scope.DEVICE)
    # Within a block, one that acquires is the same instruction as one that does not.
    acquires = scope is Scope.BLOCK and first > 0 and not i.discards(0)
    swaps = operation in ("cas", "cast")
    attr = Atomic(Operation.of("xchg" if swaps else operation, signed), scope, acquires=acquires)
    address = i.address(first, SPACES[space_letter])
    if i.has("POPC"):  # each lane adds one, and the hardware counts them
        if operation != "inc" or not i.discards(0):
            raise Refusal("its result is not known")
        return b.emit(ops.ATOMIC, I32, address, ONE, i.guard, attr=Atomic(Operation.ADD, scope))
    if type is _QUAD:
        return _swap_quad(i, first + 1, address, operation, attr)
    word_type, count = i.choice(_VECTORS, (type, 0))
    if count:
        words = [b.cast(word, word_type) for word in i.words(first + 1, count)]
        return join_words(b, _update_floats(i, address, words, attr))

    operand = b.cast(stored_value(i, first + 1, I64 if type.bits == 64 else I32), type)
    if swaps:
        new = stored_value(i, first + 2, type)
        old = b.emit(ops.CMPXCHG, type, address, operand, new, i.guard, attr=attr)
        i.has("SPIN")  # it may fail although the values match, but need not
        return old if operation == "cas" else b.icmp(IntCC.EQ, old, operand)
    if type.kind == "float":
        return _update_floats(i, address, [operand], attr)[0]
    return b.emit(ops.ATOMIC, type, address, operand, i.guard, attr=attr)


def _update_floats(i: Operands, address: Value, operands: list[Value], attr: Atomic) -> list[Value]:
    b, type, operation, ftz = i.b, operands[0].type, _ON_FLOATS.get(attr.operation), i.has("FTZ")
    places = [b.offset(address, n * type.size) for n in range(len(operands))]
    if i.rounding() is not ops.Rounding.NEAREST:
        raise Refusal("only rounding to nearest is known")
    if operation is None or (operation is not Operation.FADD and type.count != 2):
        raise Refusal("this operation on floats is not known")
    if ftz and type is not F32:
        raise Refusal("only a sum of single floats is known to flush")
    attr = attr._replace(operation=operation, ftz=ftz)
    return [b.emit(ops.ATOMIC, type, *at, i.guard, attr=attr) for at in zip(places, operands)]


def _swap_quad(i: Operands, first: int, address: Value, operation: str, attr: Atomic) -> Value:
    if operation not in ("xchg", "cas"):
        raise Refusal("this operation on 128 bits is not known")
    b, form = i.b, ops.WideSwap(address.type, attr.scope, operation == "cas", attr.acquires)
    values = [stored_value(i, first + n, _QUAD) for n in range(1 + form.compares)]
    halves = [half for value in values for half in b.elements(value)]
    swap = b.emit(ops.SWAP_WIDE, VOID, address, *halves, i.guard, attr=form)
    return b.vector(b.outputs(swap, form.result_types))


@semantics("ATOM", "ATOMG", "ATOMS")
def atomic(i: Operands) -> None:
    space_letter = i.opcode[4:]
    # The predicate says that the hardware could do it in this space. Here it always can.
    for output in i.optional_outputs(0, most=1) if space_letter != "S" else ():
        i.write(output, TRUE)
    if i.has("ARRIVE"):
        arrive_at_counter(i, SPACES[space_letter])
        return
    result = _update(i, 1, space_letter)
    if result.type.bits == 1 and i.kind(0) == "register":
        result = i.b.resize(result, I64 if result.args[0].type is I64 else I32)
    i.write(0, result)


@semantics("RED", "REDG")
def reduction(i: Operands) -> None:
    _update(i, 0, "G")


@semantics("LDGMC", needs_branch=True)
def load_and_reduce(i: Operands) -> None:
    """Combines the copies that several GPUs hold of one address."""
    i.require("STRONG", "SYS")
    b, widens, signed = i.b, i.has("F32ADD", "HPADD"), not {"S32", "S64"}.isdisjoint(i.modifiers)
    name = "add" if widens else i.choice(_OPERATIONS)
    element, words = i.choice(_COMBINED, _COMBINED["32"])
    if is_float := element not in (Combined.I32, Combined.I64):
        i.require("RN")
    if name not in ("add", "min", "max", *("and", "or", "xor") * (not is_float)):
        raise Refusal("this operation is not known")
    if widens and element.bits > 16:
        raise Refusal("only sums of narrow floats are known to widen")
    operation = Operation(f"f{name}") if is_float else Operation.of(name, signed)
    form = ops.Multimem(operation, element, words, widens)
    loaded = b.emit(ops.LOAD_COMBINED, VOID, i.address(1, "global"), attr=form)
    i.write(0, join_words(b, b.outputs(loaded, form.result_types)))


@semantics("MEMBAR", needs_branch=True)
def fence(i: Operands) -> None:
    """Beyond a block's scope, the acquiring half of a fence is the CCTL that follows."""
    scope = i.choice(SCOPES)
    if i.has("ALL"):
        i.b.fence(scope, Ordering.ACQ_REL if scope is Scope.BLOCK else Ordering.RELEASE)
    else:
        i.has("SC")
        i.b.fence(scope)


def _acquire(i: Operands) -> None:
    """CCTL.IVALL names no scope, so it completes the fence before it or takes the widest in use."""
    effects = (value for value in reversed(i.b.block.body) if not value.op.pure)
    last = next(effects, None)
    if last is None or last.op is not ops.FENCE or ops.scope_of(last) is Scope.BLOCK:
        scope = Scope.SYSTEM if i.thread.may_run("STRONG.SYS", "MMIO") else Scope.DEVICE
        i.b.fence(scope, Ordering.ACQUIRE)
    elif last.attr_as(Fence).ordering is Ordering.RELEASE:
        last.attr = Fence(ops.scope_of(last), Ordering.ACQ_REL)


@semantics("CCTL", "CCTLL", needs_branch=True)
def cache_control(i: Operands) -> None:
    if i.has("IVALL"):  # drops stale lines: the acquiring half of a fence
        _acquire(i)
    elif i.has("LDCU"):  # part of acquiring a tensor map, whose PTX brings it back
        i.require("C", "IV", "DEEP")
        i.address(0, "generic")
    else:  # it prefetches, demotes or discards a line, and a discarded one may hold anything
        i.choice(dict.fromkeys(LINE_HINTS, True))
        i.address(0, "local" if i.opcode == "CCTLL" else "generic")


@semantics("PMTRIG")
def signal_profiler(i: Operands) -> None:
    """Only a profiler can see it."""
    i.immediate(0)


@semantics("ERRBAR", "CGAERRBAR")
def wait_for_errors(_: Operands) -> None:
    """Waits until earlier accesses can no longer fault. A lifted access faults at once."""
