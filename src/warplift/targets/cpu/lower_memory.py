"""Lowers pointers to integers, parameters to a launch's inputs, and accesses to this target's ops.

Afterwards a vector wider than a word is only ever loaded, and taken apart at once.
"""

from warplift.ir import ops
from warplift.ir.arrays import array_of
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import TRUE, ZERO64, Function, Value
from warplift.ir.ops import Atomic, IntCC, Special
from warplift.ir.types import I32, I64, SPACES, VOID, Type
from warplift.passes.legalize.pointers import PointerLowering, fixed_offset, root_and_steps
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES, aligned
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.native.routine import ROUTINES, SPECIALISERS, has_routine
from warplift.targets.cpu.ops import Memory, Place

_MEMORIES = {
    "global": Memory.GLOBAL, "generic": Memory.GENERIC, "shared": Memory.SHARED,
    "local": Memory.LOCAL, "constant": Memory.GLOBAL, "param": Memory.GLOBAL,
}  # fmt: skip
_MAY_BE_SHARED = (Memory.SHARED, Memory.GENERIC)


def lower_memory(function: Function, layout: Layout, checked: bool = False) -> None:
    """If `checked`, an access is held to its own shared array, where that is known."""
    lowering, rules = _Lowering(layout, checked), Rules()
    rules.on(ops.READ)(lowering.read)
    rules.on(ops.LOAD)(lowering.load)
    rules.on(ops.STORE)(lowering.store)
    rules.on(ops.ATOMIC, ops.CMPXCHG)(lowering.atomic)
    rules.on(ops.SET_CONDITION)(_set_condition)
    rules.on(*cpu.ON_INTEGERS)(_on_integers)
    rules.on(*ROUTINES)(lowering.call_routine)
    lowering.pointers.run(function, lowering.make_inputs(function), rules)
    function.arguments = []


def _set_condition(b: Builder, value: Value) -> Value:
    """Under `exec`, a condition's handle is the address of its word."""
    handle, word = value.args
    return b.emit(cpu.STORE, VOID, ZERO64, handle, TRUE, word, attr=Place(Memory.GLOBAL))


def _on_integers(b: Builder, value: Value) -> Value:
    return b.emit(cpu.ON_INTEGERS[value.op], value.type, *value.args, attr=value.attr)


class _Lowering:
    def __init__(self, layout: Layout, checked: bool) -> None:
        self.layout, self.checked = layout, checked
        self.pointers = PointerLowering(SPACES, layout.shared_origin)
        if layout.cluster_size > 1:
            self.pointers.rank = lambda b: b.emit(cpu.RANK, I32)
        self.extents: dict[Value, tuple[Value, int]] = {}  # of what a read may touch

    def make_inputs(self, function: Function) -> dict[Value, Value]:
        """What stands in for each argument and symbol."""
        b, start = Builder(function.blocks[0]), self.layout.parameter_bytes
        body, b.block.body = b.block.body, []
        leaves: dict[Value, Value] = {}
        own_address = b.emit(cpu.INPUT, I64, attr=start)
        for argument in function.arguments:
            if argument.type.space == "param":
                leaves[argument] = b.add(own_address, argument.slot.offset)
            else:
                type = self.pointers.plain(argument.type)
                leaves[argument] = self.input(b, type, argument.slot.offset)
        for number, variable in enumerate(self.layout.globals, 1):
            leaves[variable.address] = b.emit(cpu.INPUT, I64, attr=start + 8 * number)
        b.block.body += body
        for value in function.values():
            if value.op is ops.READ:
                self.note_extent(value, leaves, own_address)
        return leaves

    @staticmethod
    def input(b: Builder, type: Type, offset: int) -> Value:
        if type.count == 1 or type.bits <= 32:
            return b.emit(cpu.INPUT, type, attr=offset)
        step = type.element.size
        return b.vector(
            [b.emit(cpu.INPUT, type.element, attr=offset + n * step) for n in range(type.count)]
        )

    def note_extent(self, read: Value, leaves: dict[Value, Value], parameters: Value) -> None:
        root, steps = root_and_steps(read.args[0])
        offset = fixed_offset(steps)
        if root not in leaves:
            return
        if root.op is not ops.ARGUMENT:
            self.extents[read] = leaves[root], root.variable.size
        elif offset is not None and offset + read.type.size <= root.slot.size:
            read.op, read.args, read.attr = cpu.INPUT, (), root.slot.offset + offset
        else:  # a biased index may reach the other parameters
            self.extents[read] = parameters, self.layout.parameter_bytes

    def read(self, b: Builder, value: Value) -> Value:
        (address,), type = value.args, value.type
        if value not in self.extents:
            return b.emit(cpu.LOAD, type, ZERO64, address, TRUE, attr=Place(Memory.GLOBAL))
        start, size = self.extents[value]
        offset = b.low(b.sub(address, start.resolved()))
        # A widened read may hang over the end, into the padding that all such memory has.
        inside = b.icmp(IntCC.ULT, offset, max(aligned(size, type.size) - type.size + 1, 0))
        address = b.add(start.resolved(), b.resize(offset, I64))
        return b.emit(cpu.LOAD, type, ZERO64, address, inside, attr=Place(Memory.TRUSTED))

    def call_routine(self, b: Builder, value: Value) -> Value | None:
        if not has_routine(value.op, value.attr):
            return None
        several = value.type is VOID
        types = getattr(value.attr, "result_types", ()) if several else [value.type]
        attr = SPECIALISERS[value.op](value) if value.op in SPECIALISERS else value.attr
        form = cpu.Native(value.op, attr, tuple(map(self.pointers.plain, types)))
        call = b.emit(cpu.NATIVE, VOID, *value.args, attr=form)
        return call if several else b.outputs(call, form.result_types)[0]

    def locate(self, b: Builder, access: Value) -> tuple[Value, Place]:
        address, memory = access.args[0], _MEMORIES[self.pointers.space_of[access]]
        array = array_of(access) if self.checked and memory in _MAY_BE_SHARED else None
        if array and memory is Memory.GENERIC and self.pointers.rank:
            address, memory = self.pointers.within(b, address, "shared"), Memory.SHARED
        elif array and memory is Memory.GENERIC:
            address, memory = b.sub(address, self.pointers.windows["shared"]), Memory.SHARED
        return address, Place(memory, not ops.is_plain(access), array=array)

    def stack_words(self, b: Builder, offset: Value, type: Type) -> list[Value]:
        """The lanes' stacks are interleaved, so that one offset in all of them is contiguous."""
        offset = b.binary(ops.UMIN, offset, self.layout.stack_bytes)  # out of bounds it stays
        lane = b.shl(b.special(Special.LANEID), 2)
        first = b.add(b.or_(b.shl(b.and_(offset, ~3), 5), b.and_(offset, 3)), lane)
        return [b.add(first, 4 * LANES * n) for n in range(max(type.size // 4, 1))]

    def load(self, b: Builder, value: Value) -> Value:
        (address, place), guard, type = self.locate(b, value), value.args[1], value.type
        if place.memory is not Memory.LOCAL:
            loaded = b.emit(cpu.LOAD, type, ZERO64, address, guard, attr=place)
            return b.vector(b.elements(loaded)) if type.bits > 32 and type.count > 1 else loaded
        addresses = self.stack_words(b, address, type)
        if type.bits <= 32:
            return b.emit(cpu.LOAD, type, ZERO64, addresses[0], guard, attr=place)
        words = [b.emit(cpu.LOAD, I32, ZERO64, word, guard, attr=place) for word in addresses]
        if type.element.bits == 64:
            words = [b.pack(*words[n : n + 2]) for n in range(0, len(words), 2)]
        elements = [b.cast(word, type.element) for word in words]
        return b.vector(elements) if type.count > 1 else elements[0]

    def store(self, b: Builder, value: Value) -> Value:
        (address, place), (_, data, guard) = self.locate(b, value), value.args
        elements = b.elements(data) if data.type.bits > 32 else [data]
        if place.memory is not Memory.LOCAL:
            return b.emit(cpu.STORE, VOID, ZERO64, address, guard, *elements, attr=place)
        if elements[0].type.bits == 64:
            elements = [half(b.bits(x)) for x in elements for half in (b.low, b.high)]
        for word, element in zip(self.stack_words(b, address, data.type), elements):
            done = b.emit(cpu.STORE, VOID, ZERO64, word, guard, element, attr=place)
        return done

    def atomic(self, b: Builder, value: Value) -> Value:
        (address, place), (_, *operands, guard) = self.locate(b, value), value.args
        place = place._replace(atomic=value.attr_as(Atomic))
        return b.emit(cpu.ATOMIC, value.type, ZERO64, address, guard, *operands, attr=place)
