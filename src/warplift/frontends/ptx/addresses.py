"""Addresses. A register holds a global or generic address in full, and any other as an offset.

In code that knows of clusters, a shared address has its block's rank in the top byte, as on a GPU.
"""

from warplift.frontends.ptx.body import Operand
from warplift.frontends.ptx.data import code_address
from warplift.frontends.ptx.declarations import Variable
from warplift.frontends.ptx.errors import Malformed, Refusal
from warplift.frontends.ptx.source import Routine
from warplift.frontends.ptx.thread import Thread
from warplift.ir.core import ZERO, Value, const
from warplift.ir.ops import CLUSTER, RANK_SHIFT, SERVICES, Cluster
from warplift.ir.types import GENERIC, I32, I64, INTEGERS, PARAM, Type, pointer

SPACES = {
    "global": "global", "local": "local", "const": "const",
    "shared": "shared", "shared::cta": "shared", "shared::cluster": "shared",
    "param": "param", "param::entry": "param", "param::func": "param",
}  # fmt: skip


def _own_block(thread: Thread) -> Value:
    """The shared address at which the thread's own block starts."""
    if not thread.kernel.knows_clusters:
        return ZERO
    return thread.b.shl(thread.b.emit(CLUSTER, I32, attr=Cluster.CTARANK), RANK_SHIFT)


def shared_pointer(thread: Thread, word: Value) -> Value:
    """The pointer for a shared address in a register."""
    b, own = thread.b, _own_block(thread)
    return b.offset(thread.kernel.shared.address, word if own is ZERO else b.sub(word, own))


def address_of(thread: Thread, symbol: Operand, type: Type) -> Value:
    """A symbol's address in its own space, as an integer of the size of `type`."""
    b, target, kernel = thread.b, symbol.target, thread.kernel
    assert target is not None and isinstance(symbol.number, int)
    if isinstance(target, Routine):
        if target.body is None and target.name not in SERVICES.values():
            raise Refusal(f"{target.name} is defined in another module")
        address = const(I64, code_address(target))
    elif target in thread.locals:
        address = thread.locals[target]
    elif target in thread.arguments:
        address = const(I32, kernel.offsets[target])
    elif target.space == "shared":
        address = b.add(kernel.shared.offset_of(target), _own_block(thread))
    elif target.space == "const" and kernel.source.passes_constants:
        bank, offset = kernel.data.place(target)
        address = b.add(b.cast(b.cast(bank.address, GENERIC), I64), offset)
    elif target.space == "const":
        address = const(I32, kernel.data.place(target)[1])
    elif target.space == "global":
        address = b.cast(kernel.data.place(target)[0].address, I64)
    elif target.space == "opaque":
        raise Refusal("references to textures and surfaces are not supported")
    else:
        raise Refusal(f"{target.name} has no address")
    if type.bits < address.type.bits:
        raise Refusal(f"the address of {target.name} does not fit in {type.bits} bits")
    address = b.resize(address, INTEGERS[type.bits])
    for index in symbol.items:
        assert isinstance(target, Variable) and isinstance(index.target, Variable)
        elements = b.resize(thread.read(index.target), address.type, signed=True)
        address = b.add(address, b.mul(elements, target.data.bits // 8))
    return b.add(address, symbol.number)


def is_generic(thread: Thread, space: str) -> bool:
    """Whether addresses in the space are the same numbers as generic ones."""
    if space == "const":
        return thread.kernel.source.passes_constants
    return space in ("global", "generic")


def space_of(thread: Thread, operand: Operand, named: str) -> str:
    """The space that an address lies in, given the one that the instruction names.

    A variable has its own. A device function's parameter is on the stack if its address is taken.
    """
    target = operand.target
    if not isinstance(target, Variable):
        return named
    if target.space == "reg":
        on_stack = named == "param" and thread.origins.get(target) in thread.locals
        return "local" if on_stack else named
    own = "local" if target in thread.locals else target.space
    if named not in ("generic", own, target.space) and (named, own) != ("cluster", "shared"):
        raise Refusal(f"{target.name} is not in .{named}")
    return own


def origin(thread: Thread, space: str, operand: Operand) -> tuple[Value, int]:
    """The base pointer for addresses in a space, and the offset in the space that it points to."""
    kernel = thread.kernel
    if space == "param":
        struct = _struct_behind(thread, operand)
        return thread.arguments[struct], kernel.offsets[struct]
    if space == "const":
        return kernel.data.bank().address, 0
    return thread.frame if space == "local" else kernel.shared.address, 0


def _struct_behind(thread: Thread, operand: Operand) -> Variable:
    """The struct parameter that an address is into. Any gives the right bytes, but not fields."""
    structs = [parameter for parameter, value in thread.arguments.items() if value.type is PARAM]
    if not structs:
        raise Refusal("the address of no kernel parameter is taken")
    target = operand.target
    likely = thread.origins.get(target, target) if isinstance(target, Variable) else None
    return likely if likely and likely in structs else structs[0]


def window(thread: Thread, space: str, operand: Operand) -> Value:
    """The generic address of offset 0 in a space."""
    b = thread.b
    if is_generic(thread, space):
        return const(I64, 0)
    start, offset = origin(thread, space, operand)
    address = b.add(b.cast(b.cast(start, GENERIC), I64), -offset)
    if space == "shared" and thread.kernel.knows_clusters:
        # In halves, so that no compiler takes what is made of it for the block's own memory.
        return b.pack(b.sub(b.low(address), _own_block(thread)), b.high(address))
    return address


def pointer_to(thread: Thread, operand: Operand, space: str, base: Value | None) -> Value:
    """An operand as an IR pointer. `space` is from `space_of`; `base` is its register's value."""
    b, number = thread.b, operand.number
    if operand.name and operand.target is None:
        raise Malformed(f"{operand.name} is not declared")
    if not isinstance(number, int) or operand.prefix or operand.suffix:
        raise Refusal("its address is not known")
    if base is None:
        symbol = operand._replace(number=0)
        base = address_of(thread, symbol, I64) if operand.target else const(I64, 0)
    if is_generic(thread, space):
        if base.type is I32 and "address_size" not in thread.kernel.source.settings:
            raise Refusal("with no .address_size 64 its address has 32 bits, which reach no array")
        type = pointer("global") if space == "global" else GENERIC
        return b.cast(b.add(b.resize(base, I64), number), type)
    if space in ("shared", "cluster"):
        word = b.add(b.resize(base, I32), number)
        if space == "shared":
            return shared_pointer(thread, word)
        # An ordinary access reaches another block by a generic address.
        return b.cast(b.add(window(thread, "shared", operand), b.resize(word, I64)), GENERIC)
    start, offset = origin(thread, space, operand)
    return b.offset(start, b.add(b.resize(base, I32), number - offset))
