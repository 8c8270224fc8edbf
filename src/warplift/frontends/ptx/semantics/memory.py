"""Loads and stores in every space, and the fences that order them."""

from collections.abc import Sequence

from warplift.frontends.ptx import modifiers, parameters
from warplift.frontends.ptx.addresses import is_generic
from warplift.frontends.ptx.body import Operand
from warplift.frontends.ptx.declarations import Variable
from warplift.frontends.ptx.errors import Refusal
from warplift.frontends.ptx.operands import Operands, pack, unpack
from warplift.frontends.ptx.semantics.registry import semantics
from warplift.frontends.ptx.types import IN_MEMORY
from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.ops import PROXY_FENCE, Access, Ordering, Scope
from warplift.ir.types import GENERIC, GLOBAL, I32, I64, INTEGERS, SHARED, VOID, Type, vector

VECTORS = {"v2": 2, "v4": 4, "v8": 8}
_WIDEST = 128  # bits in one access of the IR


def skip_hints(i: Operands, policy: int) -> None:
    """Consumes the cache hints, which change no result. Operand `policy` may hold one."""
    while i.has(*modifiers.HINTS):
        pass
    if i.has("L2::cache_hint") and i.kind(policy):
        i.read(policy, I64)


def _access(i: Operands, ordering: str) -> tuple[Access, bool]:
    """The access's attribute, and whether `ordering` needs a fence, which may go unguarded."""
    skip_hints(i, 2)
    invariant = i.name == "ldu" or (i.name == "ld" and i.has("nc"))
    if given := i.word(("relaxed", ordering), ""):
        scope, mmio = i.choice(modifiers.SCOPES), i.has("mmio")
        acquires = given == "acquire" and scope is Scope.BLOCK
        fenced = given == ordering and not acquires
        return Access(scope, volatile=mmio, mmio=mmio, acquires=acquires), fenced
    i.has("weak")
    i.has(*modifiers.CACHE_CHOICES)
    access = i.choice(modifiers.CACHINGS, Access())
    return Access(invariant=True) if invariant else access, False


def _registers(i: Operands, index: int) -> Sequence[Operand]:
    """The register for each element that is moved."""
    items = i.items(index, i.choice(VECTORS, 1) * i.data.lanes)
    if len(items) * i.data.element.bits > 2 * _WIDEST:
        raise Refusal(f"it moves more than {2 * _WIDEST} bits")
    return items


def _pieces(items: Sequence[Operand], element: Type) -> list[tuple[int, Sequence[Operand]]]:
    """The offset and the registers of each access. What a sink stands for is not touched."""
    step = 1 if any(item.kind == "sink" for item in items) else _WIDEST // element.bits
    starts = (start for start in range(0, len(items), step) if items[start].kind != "sink")
    return [(start * element.size, items[start : start + step]) for start in starts]


def _is_one_word(access: Access, bits: int) -> bool:
    """Whether a vector must move as one i64, as code that publishes a flag with a value needs."""
    return access.scope is not Scope.THREAD and bits == 64


def _moved_as(element: Type, count: int, access: Access) -> Type:
    """The IR type in which the elements are moved. Its vectors are of words or more."""
    bits = element.bits * count
    if count > 1 and _is_one_word(access, bits):
        return I64
    if count == 1 or element.bits >= 32:
        return element if count == 1 else vector(element, count)
    return INTEGERS[bits] if bits <= 32 else vector(I32, bits // 32)


def _parameter(i: Operands, index: int) -> tuple[Variable, int] | None:
    """The parameter that an address names, and the offset in it, if its bytes are in registers."""
    operand = i.operand(index)
    target, offset = operand.target, operand.number
    if not isinstance(target, Variable) or not isinstance(offset, int):
        return None
    if not parameters.is_in_registers(i.thread, target):
        return None
    if operand.items:
        raise Refusal(f"{target.name} is passed in registers, which cannot be indexed")
    return target, offset


@semantics("ld", "ldu", types=IN_MEMORY)
def load(i: Operands) -> None:
    b, element, targets = i.b, i.data.element, _registers(i, 0)
    space = i.space(1, "global", "shared", "local", "const", "param")
    access, acquires = _access(i, "acquire")
    if space == "const" and is_generic(i.thread, space):
        access = Access(invariant=True)
    elif space in ("param", "const"):
        for target, value in zip(targets, _read_fields(i, space, len(targets))):
            i.write(target, value, extend=i.data)
        return
    address = i.address(1, space)
    for offset, piece in _pieces(targets, element):
        type = _moved_as(element, len(piece), access)
        loaded = b.load(type, b.offset(address, offset), i.guard, access)
        fields = [field for word in b.elements(loaded) for field in unpack(i, word, element)]
        for target, value in zip(piece, fields):
            i.write(target, value, extend=i.data)
    if acquires:
        b.fence(access.scope, Ordering.ACQUIRE)


def _read_fields(i: Operands, space: str, count: int) -> list[Value]:
    """Reads a parameter or a constant, element by element."""
    b, element = i.b, i.data.element
    offsets = range(0, count * element.size, element.size)
    if place := _parameter(i, 1):
        parameter, start = place
        parameters.check_within(parameter, start, offsets.stop)
        words, type = parameters.contents(i.thread, parameter), INTEGERS[element.bits]
        return [parameters.bytes_at(b, words, start + offset, type) for offset in offsets]
    address = i.address(1, space)
    return [b.emit(ops.READ, element, b.offset(address, offset)) for offset in offsets]


@semantics("st", types=IN_MEMORY)
def store(i: Operands) -> None:
    b, element, sources = i.b, i.data.element, _registers(i, 1)
    space = i.space(0, "global", "shared", "local", "param")
    access, releases = _access(i, "release")
    if space in ("param", "const"):
        _store_parameter(i, [b.bits(i.read(source, element, chop=True)) for source in sources])
        return
    address = i.address(0, space)
    if releases:
        b.fence(access.scope, Ordering.RELEASE)
    for offset, piece in _pieces(sources, element):
        fields = [i.read(source, element, chop=True) for source in piece]
        whole = _is_one_word(access, len(fields) * element.bits)
        step = len(fields) if whole else max(32 // element.bits, 1)
        words = [pack(i, fields[start : start + step]) for start in range(0, len(fields), step)]
        data = b.vector(words) if len(words) > 1 else words[0]
        b.store(b.offset(address, offset), data, i.guard, access)


def _store_parameter(i: Operands, fields: list[Value]) -> None:
    b, place = i.b, _parameter(i, 0)
    if place is None or place[0] in i.thread.arguments:
        raise Refusal("it writes to memory that cannot change")
    parameter, offset = place
    parameters.check_within(parameter, offset, len(fields) * fields[0].type.size)
    parts, words = parameter.parts, dict[Variable, Value]()
    type = INTEGERS[min(fields[0].type.bits, parts[0].type.bits)]
    if offset % type.size:
        type = INTEGERS[8]
    for field in (piece for whole in fields for piece in unpack(i, whole, type)):
        index, within = divmod(offset, parts[0].size)
        part, offset = parts[index], offset + type.size
        old = field if type is part.type else words.get(part) or i.register(part)
        words[part] = parameters.with_bytes(b, old, within, field)
    i.writes += words.items()


@semantics("prefetch", "prefetchu", "applypriority", "discard")
def advise_cache(i: Operands) -> None:
    """Cache hints, which change no result. A discarded line may keep what it held."""
    i.has("L1", "L2", "L2::evict_last", "L2::evict_normal")
    i.space(0, "global", "local", "const", "param")
    if i.name in ("applypriority", "discard"):
        i.immediate(1)


@semantics("membar", needs_branch=True)
def barrier_for_memory(i: Operands) -> None:
    i.b.fence(i.choice({"cta": Scope.BLOCK, "gl": Scope.DEVICE, "sys": Scope.SYSTEM}))


@semantics("fence", needs_branch=True)
def order_accesses(i: Operands) -> None:
    i.has(*modifiers.FENCE_RESTRICTIONS)
    i.b.fence(i.choice(modifiers.SCOPES), i.choice(modifiers.ORDERINGS, Ordering.ACQ_REL))


@semantics("fence.proxy", "membar.proxy", needs_branch=True)
def order_proxies(i: Operands) -> None:
    if not i.has("async"):
        raise Refusal(f"the proxy .{''.join(i.modifiers[:1])} is not known")
    spaces = {"global": GLOBAL, "shared::cta": SHARED, "shared::cluster": GENERIC}
    i.b.emit(PROXY_FENCE, VOID, attr=i.choice(spaces, GENERIC))
