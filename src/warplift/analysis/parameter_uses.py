"""Follows a kernel's parameters to the instructions that use them, for checking arguments.

Type recovery gives every value a type, guessing where it must, since a wrong one only reads badly.
A launch converts and refuses arguments, so it relies only on what is really done to the bits.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from warplift.analysis.accesses import base_and_offset, only_moves
from warplift.analysis.ranges import is_magnitude_test
from warplift.ir import cfg, ops
from warplift.ir.core import Function, Module, Value
from warplift.ir.identities import CASTS, uncast
from warplift.ir.ops import Atomic, Operation, Reduction
from warplift.ir.types import I1, I32, I64, LOCAL, PARAM, SHARED, Type


class Role(Enum):
    FLOAT = auto()
    ADDRESS = auto()
    NUMBER = auto()  # an integer whose magnitude matters
    SUM = auto()  # arithmetic that wraps, which checksums also do to any data
    BITS = auto()  # what is done to floats' bits as well as to integers


class Use(NamedTuple):
    """The role and the type in which one instruction takes or produces a value."""

    role: Role
    type: Type


class Path(IntEnum):
    """How bits got from one value to another, from the surest way to the least sure."""

    COPIED = auto()
    MERGED = auto()  # with other values, at a phi or a select
    FALLBACK = auto()  # where a guarded load is not made: a default, or a register's old content
    DOUBTFUL = auto()  # through memory or a bitwise op


@dataclass
class Flow:
    """The result of following some bits forwards: their uses, copies and stores."""

    uses: set[Use] = field(default_factory=set)  # along the surest path that has any
    carriers: set[Value] = field(default_factory=set)
    writes: set[Value] = field(default_factory=set)  # the accesses that may put them in memory
    is_stored: bool = False  # as they are, and not only as part of other bits
    is_dissected: bool = False  # into the fields that a float has


_WRITES = frozenset({ops.STORE, ops.ATOMIC, ops.CMPXCHG})
_SAME_BITS = CASTS | {ops.VECTOR, ops.EXTRACT}
_RESIZING = frozenset({ops.TRUNC, ops.HIGH, ops.PACK, ops.ZEXT})
_SUMS = frozenset({ops.ADD, ops.SUB, ops.MUL, ops.UMULH})
# They give one of their operands, and floats are often ordered by their bits.
_BOUNDS = frozenset({ops.SMIN, ops.SMAX, ops.UMIN, ops.UMAX, ops.REDUCE})
_TAKE_NUMBERS = ops.DIVISIONS | ops.BARRIERS | {
    ops.ABS, ops.SEXT, ops.SITOF, ops.UITOF, ops.ELEMENT, ops.SWITCH, ops.SLEEP, ops.ALLOCATE,
}  # fmt: skip
_MAKE_NUMBERS = ops.DIVISIONS | {ops.ABS, ops.SEXT, ops.FTOSI, ops.FTOUI, ops.SPECIAL}
_SHIFTS = frozenset({ops.SHL, ops.LSHR, ops.ASHR})
_BITWISE = _SHIFTS | {ops.AND, ops.OR, ops.XOR, ops.PERMUTE}
_MASKING = (Operation.AND, Operation.OR, Operation.XOR, Operation.INC, Operation.DEC)
_HALF_MASKS = (0xFFFF, 0xFFFF_0000)
# The magnitude, exponent and fraction of an f32, of an f64's high word, and of an f64.
_FLOAT_MASKS = frozenset({
    0x7FFF_FFFF, 0x7F80_0000, 0x7F_FFFF, 0x7FF0_0000, 0xF_FFFF, 2**63 - 1, 0x7FF << 52, 2**52 - 1,
})  # fmt: skip
_FLOAT_SHIFTS = (16, 20, 23, 52)  # the first rounds an f32 to a bf16
_WIDEST_STEP = 16


class ParameterUses:
    """Def-use queries on a module. Each takes time in proportion to the values that it visits."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._accesses: dict[Value, set[Value]] = {}

    @cached_property
    def _values(self) -> list[Value]:
        return [value for function in self._module.functions for value in function.values()]

    @cached_property
    def _users(self) -> dict[Value, list[tuple[Value, int]]]:
        users = defaultdict(list)
        for value in self._values:
            for index, arg in enumerate(value.args):
                users[arg].append((value, index))
        return users

    @cached_property
    def _returned_to(self) -> dict[tuple[Value, int], list[Value]]:
        """For each operand of a return, the results that it becomes."""
        results: dict[tuple[Function, int], list[Value]] = defaultdict(list)
        for value in self._values:
            if value.op is ops.RESULT:
                results[value.args[0].callee, value.imm].append(value)
        return {
            (end, index): results[function, index]
            for function in self._module.functions
            for block in function.blocks
            if (end := block.terminator).op is ops.RETURN
            for index in range(len(end.args))
        }

    @cached_property
    def _scratch_loads(self) -> dict[Type, list[Value]]:
        loads: dict[Type, list[Value]] = {SHARED: [], LOCAL: []}
        for value in self._values:
            if value.op is ops.LOAD and (space := _space(value)) in loads:
                loads[space].append(value)
        return loads

    def is_used(self, argument: Value) -> bool:
        return argument in self._users

    @cached_property
    def _prints(self) -> dict[Value, Value]:
        """For each store, the next printf in its block."""
        found, stores = dict[Value, Value](), list[Value]()
        for value in self._values:
            if value.op is ops.STORE:
                stores.append(value)
            elif value.op is ops.PRINT:
                found |= {store: value for store in stores if store.block is value.block}
                stores.clear()
        return found

    def printed(self, flow: Flow) -> Iterator[tuple[bytes, int]]:
        """The printf formats that are given the bits, each with their offset in its arguments."""
        for store in flow.writes:
            if call := self._prints.get(store):
                (text, start), (buffer, first) = map(base_and_offset, call.args)
                base, offset = base_and_offset(store.args[0])
                if text.op is ops.SYMBOL and base is buffer:
                    offset += _position(store.args[1], flow.carriers) - first
                    yield text.variable.data[start:].partition(b"\0")[0], offset

    def of_parameter(self, argument: Value) -> Flow:
        if argument.type is not PARAM:
            return self._follow([argument], whole=False)
        return self._follow(self.accesses(argument), whole=False)

    def fields(self, argument: Value) -> tuple[dict[Value, int], bool]:
        """The reads of a parameter at known offsets, and whether it may be read in other ways."""
        if argument.type is not PARAM:
            return self._pieces(argument, 0), False
        reads, reads_more, addresses = dict[Value, int](), False, [argument]
        for address in addresses:
            for user, _ in self._users.get(address, ()):
                if user.op is ops.READ:
                    reads |= self._pieces(user, base_and_offset(address)[1])
                elif user.op is ops.ELEMENT and user.args[1].op is ops.CONST:
                    addresses.append(user)
                else:
                    reads_more = True
        return reads, reads_more

    def _pieces(self, read: Value, offset: int) -> dict[Value, int]:
        """A read, or its words or elements if it is only taken apart, each with its offset."""
        pieces: dict[Value, int] = {}
        for user, _ in self._users.get(read, ()):
            if user.op is ops.EXTRACT:
                pieces |= self._pieces(user, offset + user.imm * user.type.size)
            elif user.op is ops.HIGH or (user.op is ops.TRUNC and user.type is I32):
                pieces[user] = offset + 4 * (user.op is ops.HIGH)
            elif user.op is ops.BITCAST and user.type.count > 1:
                pieces |= self._pieces(user, offset)
            else:
                return {read: offset}
        return pieces

    def is_whole(self, value: Value) -> bool:
        """Whether the code computes with all its bits as one number."""
        uses = self._follow([value], whole=True).uses
        return any(use.role is not Role.BITS and use.type.size == value.type.size for use in uses)

    def of_elements(self, pointer: Value) -> set[Use]:
        """How whole elements are used after they are loaded, and made before they are stored."""
        accesses = self.accesses(pointer)
        loads = [access for access in accesses if access.op is not ops.STORE]
        written = [access for access in accesses if access.op in _WRITES]
        updates = [a for a in written if a.op is not ops.STORE and not only_moves(a)]
        made = set(_definitions(access.args[-2] for access in written))
        return self._follow(loads, whole=True).uses | made | {_taken(a, 1) for a in updates}

    def accesses(self, pointer: Value) -> set[Value]:
        """The accesses whose addresses are derived from `pointer`."""
        if pointer not in self._accesses:
            self._accesses[pointer] = {
                user
                for address in cfg.reachable([pointer], self._derived)
                for user, index in self._users.get(address, ())
                if index == 0 and (user.op in ops.GUARDED or user.op is ops.READ)
            }
        return self._accesses[pointer]

    def _derived(self, pointer: Value) -> Iterator[Value]:
        for user, index in self._users.get(pointer, ()):
            yield from [user] if _offsets(user, index) else self._copies(user, index)

    def _copies(self, user: Value, index: int) -> list[Value]:
        """The values that may be this operand, unchanged."""
        op = user.op
        if op is ops.CALL:
            return [user.callee.arguments[index]]
        if op is ops.RETURN:
            return self._returned_to[user, index]
        is_moved = (op is ops.SELECT and index > 0) or (op is ops.SHUFFLE and index == 0)
        return [user] if is_moved or op is ops.PHI or op in _SAME_BITS else []

    def _follow(self, sources: Iterable[Value], whole: bool) -> Flow:
        """Follows copies forwards. With `whole`, splitting or packing a value counts as a use."""
        flow = Flow()
        work: dict[Path, list[Value]] = {path: [] for path in Path}
        work[Path.COPIED] += sources
        scratch = dict(self._scratch_loads)
        for path in Path:
            # A value that is stored may be in its register for that alone.
            is_sure = path < Path.FALLBACK or (path is Path.FALLBACK and not flow.is_stored)
            uses = set()
            for value in work[path]:
                if value in flow.carriers:
                    continue
                flow.carriers.add(value)
                for user, index in self._users.get(value, ()):
                    flow.is_dissected |= path is Path.COPIED and _takes_float_field(user)
                    if user.op in _WRITES and index > 0:
                        flow.writes.add(user)
                        flow.is_stored |= path is not Path.DOUBTFUL and not _masks(user)
                        work[Path.DOUBTFUL] += scratch.pop(_space(user), ())
                        if user.op is ops.STORE or only_moves(user):
                            continue
                    if (copies := self._copies(user, index)) or user.op is ops.RETURN:
                        work[max(path, _path(user, index))] += copies
                    elif not whole and _repacks(user):
                        work[path].append(user)
                    else:
                        uses.add(_taken(user, index))
                        work[Path.DOUBTFUL] += [user] * (user.op in _BITWISE)
                        work[max(path, Path.MERGED)] += [user] * (user.op in _BOUNDS)
            if is_sure and all(r.role is Role.BITS for r in flow.uses):
                flow.uses |= uses
        return flow


def _space(access: Value) -> Type:
    address = access.args[0]
    while address.op is ops.ELEMENT or address.op is ops.SPACECAST:
        address = address.args[0]
    return address.type


def _position(stored: Value, carriers: set[Value]) -> int:
    """Where the followed bits start in a value that may be put together from several."""
    offset = 0
    while (stored := uncast(stored)).op is ops.VECTOR or stored.op is ops.PACK:
        index = next((n for n, part in enumerate(stored.args) if part in carriers), 0)
        stored = stored.args[index]
        offset += index * stored.type.size
    return offset


def _offsets(user: Value, index: int) -> bool:
    if user.op is ops.ADD:
        return user.type is I64
    return index == 0 and user.op in (ops.ELEMENT, ops.SPACECAST, ops.SUB)


def _path(user: Value, index: int) -> Path:
    if user.op is ops.SELECT:
        other = uncast(user.args[3 - index])
        is_guarded_load = other.op is ops.LOAD and other.args[1].op is not ops.CONST
        return Path.FALLBACK if is_guarded_load else Path.MERGED
    return Path.MERGED if user.op is ops.PHI or user.op is ops.RETURN else Path.COPIED


def _masks(access: Value) -> bool:
    return access.op is ops.ATOMIC and access.attr_as(Atomic).operation in _MASKING


def _repacks(user: Value) -> bool:
    """Whether it only moves halves or words about."""
    if user.op in _RESIZING:
        return user.type is not I1
    if user.op is ops.OR:
        return all(arg.op is ops.ZEXT or _shifts_by(arg, {16}) for arg in user.args)
    if user.op not in _BITWISE or user.args[-1].op is not ops.CONST:
        return False
    if user.op is ops.AND:
        return user.args[1].imm in _HALF_MASKS
    return user.op is ops.PERMUTE or (user.op is not ops.ASHR and _shifts_by(user, {16}))


def _shifts_by(value: Value, counts: Collection[int]) -> bool:
    return value.op in _SHIFTS and value.args[1].op is ops.CONST and value.args[1].imm in counts


def _takes_float_field(user: Value) -> bool:
    if user.op is ops.AND:
        return user.args[1].op is ops.CONST and user.args[1].imm in _FLOAT_MASKS
    return user.op is not ops.SHL and _shifts_by(user, _FLOAT_SHIFTS)


def _taken(user: Value, index: int) -> Use:
    op, type = user.op, user.args[index].type.element
    if type.kind != "int":
        return Use(Role.FLOAT if type.kind == "float" else Role.ADDRESS, type)
    operation = user.attr.operation if isinstance(user.attr, Atomic | Reduction) else None
    if op in _SUMS or operation is Operation.ADD:
        return Use(Role.SUM, type)
    is_count = index > 0 and (op in _SHIFTS or op is ops.SHUFFLE)
    is_number = is_count or is_magnitude_test(user) or op in _TAKE_NUMBERS
    return Use(Role.NUMBER if is_number else Role.BITS, type)


def _copied_from(value: Value) -> Sequence[Value]:
    if value.op is ops.SELECT or value.op is ops.SHUFFLE:
        return value.args[1:] if value.op is ops.SELECT else value.args[:1]
    return value.args if value.op in _SAME_BITS or value.op is ops.PHI else ()


def _definitions(stored: Iterable[Value]) -> Iterator[Use]:
    for value in cfg.reachable(stored, _copied_from):
        op, type = value.op, value.type.element
        if op in _SUMS or op in _MAKE_NUMBERS:
            yield Use(Role.NUMBER, type)
        elif type.kind == "float" and op.pure and value.args and not _copied_from(value):
            yield Use(Role.FLOAT, type)


def byte_strides(accesses: Iterable[Value]) -> Iterator[int]:
    """How far apart, in bytes, the addresses are for consecutive threads or loaded indices."""
    work = [(access.args[0], 1) for access in accesses]
    seen = set()
    for value, scale in work:
        if (value, scale) in seen or not 0 < scale <= _WIDEST_STEP:
            continue
        seen.add((value, scale))
        op, args = value.op, value.args
        if op is ops.SPECIAL or (op is ops.LOAD and value.type.kind == "int"):
            yield scale
        elif op is ops.ELEMENT:
            work += [(args[0], scale), (args[1], scale * value.attr_as(Type).size)]
        elif (op is ops.MUL or op is ops.SHL) and args[1].op is ops.CONST:
            factor = args[1].imm if op is ops.MUL else 1 << min(args[1].imm, _WIDEST_STEP)
            work.append((args[0], scale * factor))
        elif op in CASTS or op in (ops.SPACECAST, ops.SEXT, ops.ZEXT, ops.ADD, ops.SUB, ops.PHI):
            work += [(arg, scale) for arg in args]
