"""The interface of a semantic function: an instruction's modifiers, operands and results.

A modifier or operand that the function does not consume refuses the instruction.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from warplift.frontends.ptx.addresses import (
    SPACES,
    address_of,
    pointer_to,
    shared_pointer,
    space_of,
    window,
)
from warplift.frontends.ptx.body import Instruction, Kind, Labelled, Operand
from warplift.frontends.ptx.declarations import Variable
from warplift.frontends.ptx.errors import Malformed, Refusal
from warplift.frontends.ptx.expressions import bits_of
from warplift.frontends.ptx.modifiers import MODIFIERS
from warplift.frontends.ptx.special import read_special
from warplift.frontends.ptx.thread import Thread
from warplift.frontends.ptx.types import DATA_TYPES, DataType, whole
from warplift.handling import refusal_reason
from warplift.ir.core import TRUE, Value, const
from warplift.ir.identities import complement_of
from warplift.ir.types import GENERIC, I1, I32, INTEGERS, SHARED, Type

T = TypeVar("T")
Which = int | Operand  # one of the instruction's operands, or an item of one


class Operands:
    data: DataType  # the type that chose the meaning

    def __init__(self, thread: Thread, instruction: Instruction, name: str) -> None:
        self.thread = thread
        self.b = thread.b
        self.instruction = instruction
        self.name = name  # the words that chose the meaning, as "add" or "cp.async"
        self.modifiers = list(instruction.words[name.count(".") + 1 :])
        self.operands = instruction.operands
        self.writes: list[tuple[Variable, Value]] = []
        self._unread = (1 << len(self.operands)) - 1
        self.guard = self.predicate(instruction.guard) if instruction.guard else TRUE

    # Modifiers

    def has(self, *names: str) -> bool:
        """Whether one of these modifiers is there. It consumes the first."""
        return bool(self.modifiers) and self.word(names, "") != ""

    def word(self, names: Collection[str], default: str | None = None) -> str:
        """Consumes the first modifier that is one of these. With no default, one must be."""
        for name in self.modifiers:
            if name in names:
                self.modifiers.remove(name)
                return name
        if default is None:
            raise Refusal(f"it has none of the modifiers .{', .'.join(names)}")
        return default

    def choice(self, meanings: Mapping[str, T], default: T | None = None) -> T:
        name = self.word(meanings, None if default is None else "")
        return meanings[name] if name or default is None else default

    def require(self, *names: str) -> None:
        for name in names:
            self.word((name,))

    def data_type(self, names: Collection[str]) -> DataType:
        return DATA_TYPES[self.word(names)]

    # The shape of the operands

    def take_guard(self) -> Value:
        """Removes and returns the guard, for a caller that applies it itself."""
        guard, self.guard = self.guard, TRUE
        return guard

    def kind(self, index: int) -> Kind | None:
        return self.operands[index].kind if index < len(self.operands) else None

    def operand(self, which: Which, *kinds: Kind) -> Operand:
        if isinstance(which, int):
            if not 0 <= which < len(self.operands):
                raise Refusal("it has too few operands")
            self._unread &= ~(1 << which)
            which = self.operands[which]
        if kinds and which.kind not in kinds:
            if which.kind == "name":
                raise Malformed(f"{which.name} is not declared")
            raise Refusal(f"it has a {which.kind} where a {kinds[0]} is expected")
        return which

    def items(self, which: Which, count: int) -> Sequence[Operand]:
        """The elements of a vector. A vector of one needs no braces."""
        operand = self.operand(which)
        if operand.kind == "name" and not operand.suffix and count == 4:  # as %tid
            return [operand._replace(suffix=axis) for axis in "xyzw"]
        items = _plain(operand).items if operand.kind == "vector" else (operand,)
        if len(items) != count:
            raise Refusal(f"it has {len(items)} registers where {count} are expected")
        return items

    def results(self, index: int) -> tuple[Operand, Operand]:
        """The two sides of d|p. If there is only one, the other is a sink."""
        operand = self.operand(index)
        first, second = operand.items if operand.kind == "pair" else (operand, Operand("sink"))
        return first, second

    def immediate(self, which: Which) -> int:
        number = self.operand(which, "number").number
        if not isinstance(number, int):
            raise Refusal("it has a float where a whole number is expected")
        return number

    def label(self, name: str) -> Labelled:
        found = self.instruction.scope.label(name)
        if found is None:
            raise Malformed(f"the label {name} is not defined")
        return found

    # Reading

    def register(self, variable: Variable) -> Value:
        return self.thread.read(variable)

    def read(self, which: Which, type: Type | None = None, chop: bool = False) -> Value:
        """Reads an operand, by default as the instruction's type. `chop` truncates a wider one."""
        operand, type, b = self.operand(which), type or whole(self.data), self.b
        if operand.kind == "vector" and len(operand.items) == 1:
            operand = operand.items[0]
        kind, target, number = operand.kind, operand.target, operand.number
        if kind == "number":
            return const(type, bool(number) if type is I1 else bits_of(number, type))
        if type is I1 and operand.prefix == "!":
            return b.not_(self.read(operand._replace(prefix=""), I1))
        if kind == "register" and isinstance(target, Variable) and isinstance(number, int):
            bits = self.register(target)
            if operand.prefix or operand.suffix:
                _plain(operand)
            if bits.type.bits != type.bits:
                if not chop or bits.type.bits < type.bits:
                    raise _wrong_size(target, type)
                bits = b.resize(bits, INTEGERS[type.bits])
            return b.cast(b.add(bits, number) if number else bits, type)
        if kind == "name" and not operand.prefix and not number:
            bits = read_special(self.thread, operand.name, operand.suffix)
        else:
            symbol = _plain(self.operand(operand, "register", "symbol"))
            bits = address_of(self.thread, symbol, type)
        return b.cast(b.resize(bits, INTEGERS[type.bits]), type)

    def word_at(self, which: Which) -> Value:
        return self.read(which, I32)

    def predicate(self, which: Which) -> Value:
        return self.read(which, I1)

    def lanes(self, which: Which, data: DataType | None = None) -> list[Value]:
        """The elements that are packed in an operand, lowest first."""
        data, b = data or self.data, self.b
        value = self.read(which, whole(data))
        if value.type.count == data.lanes:
            return b.elements(value)
        return unpack(self, value, data.element)

    def space(self, index: int, *allowed: str) -> str:
        """The state space of the address in an operand: generic, if the instruction names none."""
        spaces = {word: space for word, space in SPACES.items() if space in allowed}
        spaces |= {"shared::cluster": "cluster"} if "shared" in spaces else {}
        named = self.choice(spaces, "generic")
        return space_of(self.thread, self.operand(index, "address", "symbol"), named)

    def address(self, index: int, space: str) -> Value:
        operand = self.operand(index, "address", "symbol")
        target, base = operand.target, None
        if isinstance(target, Variable) and target.space == "reg":
            if (base := self.register(target)).type.bits < 32:
                raise _wrong_size(target, I32)
        return pointer_to(self.thread, operand, space_of(self.thread, operand, space), base)

    def shared_address(self, index: int) -> Value:
        """A shared pointer, from an operand that may hold a shared or a generic address."""
        return self.shared_addresses(index)[0]

    def shared_addresses(self, *indices: int) -> list[Value]:
        """The same, for several operands that one modifier is about."""
        space = "shared" if self.has("shared", "shared::cta", "shared::cluster") else "generic"
        return [self._in_shared_memory(index, space) for index in indices]

    def _in_shared_memory(self, index: int, space: str) -> Value:
        address = self.address(index, space)
        if address.type is GENERIC:
            b, start = self.b, window(self.thread, "shared", self.operand(index))
            address = shared_pointer(self.thread, b.low(b.sub(b.bits(address), start)))
        if address.type is not SHARED:
            raise Refusal("its address is not in shared memory")
        return address

    # Writing

    def write(self, which: Which, value: Value, extend: DataType | None = None) -> None:
        """Queues a result. With `extend`, a wider register is filled by that type's signedness."""
        operand = self.operand(which)
        if operand.kind == "vector" and len(operand.items) == 1:
            operand = operand.items[0]
        if operand.kind == "sink":
            return
        target, bits = self.operand(operand, "register").target, self.b.bits(value)
        assert isinstance(target, Variable)
        if operand.prefix or operand.suffix or operand.number:
            raise Refusal(f"a result cannot go to a part or a function of {target.name}")
        if bits.type is not target.type:
            if extend is None or target.type.bits < bits.type.bits:
                raise _wrong_size(target, bits.type)
            bits = self.b.resize(bits, target.type, extend.signed)
        self.writes.append((target, bits))

    def write_lanes(self, which: Which, lanes: Sequence[Value]) -> None:
        self.write(which, pack(self, lanes))

    def commit(self) -> None:
        """Checks that every modifier and operand was consumed, and writes the results."""
        if self.modifiers:
            name = self.modifiers[0]
            reason = name in MODIFIERS and refusal_reason(f"the modifier .{name}", MODIFIERS[name])
            raise Refusal(reason or f"the modifier .{name} is not known here")
        if self._unread:
            raise Refusal(f"operand {self._unread.bit_length()} is not expected")
        thread, guard = self.thread, self.guard
        for variable, value in self.writes:
            if guard is not TRUE:
                old, inverse = thread.read(variable), complement_of(guard)
                arms = (old, value) if inverse else (value, old)
                value = self.b.select(inverse or guard, *arms)
            thread.write(variable, value)


def unpack(i: Operands, bits: Value, type: Type) -> list[Value]:
    """All the fields of an integer, lowest first."""
    b = i.b
    if bits.type.bits == type.bits:
        return [b.cast(bits, type)]
    if bits.type.bits == 64:
        return [field for word in (b.low(bits), b.high(bits)) for field in unpack(i, word, type)]
    return [b.field(bits, start, type) for start in range(0, bits.type.bits, type.bits)]


def pack(i: Operands, fields: Sequence[Value]) -> Value:
    """The reverse of `unpack`."""
    b, type, middle = i.b, fields[0].type, len(fields) // 2
    if len(fields) == 1:
        return fields[0]
    if type.bits * len(fields) == 64:
        return b.pack(b.bits(pack(i, fields[:middle])), b.bits(pack(i, fields[middle:])))
    if type.kind == "float":
        return b.vector(fields)
    joined = const(INTEGERS[type.bits * len(fields)], 0)
    for position, field in enumerate(fields):
        joined = b.or_(joined, b.shl(b.resize(field, joined.type), position * type.bits))
    return joined


def _plain(operand: Operand) -> Operand:
    if operand.prefix or operand.suffix:
        extra = operand.prefix or f".{operand.suffix}"
        raise Refusal(f"{extra} is not expected on {operand.name}")
    return operand


def _wrong_size(register: Variable, type: Type) -> Refusal:
    return Refusal(f"{register.name} has {register.type.bits} bits, where {type.bits} are expected")
