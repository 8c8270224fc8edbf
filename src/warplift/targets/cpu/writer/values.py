"""Holds each value as a scalar or as a vector of 32, and writes the ops that work lane by lane."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

from warplift.ir import floats, ops
from warplift.ir.core import TRUE, Block, Value, const
from warplift.ir.op import Op
from warplift.ir.ops import Scope, Special
from warplift.ir.types import F16, F32, I1, I16, I32, I64, INTEGERS, Type
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.quotients import QUOTIENT, REMAINDER
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.writer.code import (
    INVARIANT,
    WHOLE_WARP,
    VectorCode,
    lanes,
    listed,
    scalar,
)
from warplift.targets.cpu.writer.comparisons import compared_lanes, lane_set
from warplift.targets.llvm import Emitter, PureEmitter, emits, literal
from warplift.targets.preparation import stored_as

_AXES = {"x": 0, "y": 4, "z": 8}
_DEEPEST = 8  # of an expression that is worked out again in scalars


class LaneValues(PureEmitter):
    """A value's name holds a scalar, for lane 0, if its shape is exact; otherwise a vector."""

    code: VectorCode

    def __init__(self, shapes: Shapes) -> None:
        super().__init__(VectorCode())
        self.shapes = shapes
        self.wide = False  # whether the op being written works on vectors
        self.variables: dict[Value, str] = {}  # for the values that other blocks use
        self.elements: dict[Value, list[str]] = {}  # of an op that gives several vectors
        self._writers: dict[Op, Callable[[Value], str | None]] = {}
        self.register(self)
        self.start_block(WHOLE_WARP)

    def register(self, emitter: Emitter) -> None:
        self._writers |= {op: MethodType(each, emitter) for op, each in emitter.emitters.items()}

    def start_block(self, mask: str, block: Block | None = None) -> None:
        self.mask, self.block = mask, block  # the mask has the active lanes
        self.names: dict[Value, str] = {}
        self._spread: dict[Value, str] = {}  # exact values as vectors
        self._scalars: dict[tuple[Value, int], str] = {}  # of single lanes
        self._sets: dict[Value, str] = {}  # the lanes in which a condition holds

    @contextmanager
    def side_path(self) -> Iterator[None]:
        """For code that does not dominate what follows it. The names that it makes are dropped."""
        known: list[dict[Any, str]] = [self.names, self._spread, self._scalars, self._sets]
        sizes = [(names, len(names)) for names in known]
        yield
        for names, size in sizes:
            while len(names) > size:
                names.popitem()

    def compute(self, value: Value) -> None:
        shape = self.shapes[value]
        self.wide = not shape.exact
        tabulated = shape.table is not None and shape.exact and value.op.pure
        needs_vectors = tabulated and not all(self.shapes[arg].exact for arg in value.args)
        if text := self._look_up(value) if needs_vectors else self._writers[value.op](value):
            self.names[value] = text if text[0] == "%" or " " not in text else self.let(text)

    # A value in the form that its user needs

    def type(self, type: Type) -> str:
        return lanes(type) if self.wide else scalar(type)

    def mangled(self, type: Type) -> str:
        return f"v{LANES}{type}" if self.wide else type.name

    def operand(self, value: Value) -> str:
        return self.vector(value) if self.wide else self.own(value)

    def held_as(self, value: Value) -> str:
        return scalar(value.type) if self.shapes[value].exact else lanes(value.type)

    def own(self, value: Value) -> str:
        """The value as it is held."""
        if value.block is None:
            return literal(stored_as(value.type), value.imm or 0)
        if value not in self.names:
            self.names[value] = self.let(f"load {self.held_as(value)}, ptr {self.variables[value]}")
        return self.names[value]

    def vector(self, value: Value) -> str:
        shape, type = self.shapes[value], value.type
        if shape.offsets is None:
            return self.own(value)
        if value not in self._spread:
            name = self.code.splat(type, self.own(value))
            if not shape.uniform:
                name = self.let(f"add {lanes(type)} {name}, {listed(type, *shape.offsets)}")
            self._spread[value] = name
        return self._spread[value]

    def in_lane(self, value: Value, lane: str) -> str:
        if self.shapes[value].uniform:
            return self.own(value)
        return self.let(f"extractelement {lanes(value.type)} {self.vector(value)}, i32 {lane}")

    def at_lane(self, value: Value, lane: int, depth: int = _DEEPEST) -> str:
        """An integer. Worked out again from scalars, it may leave its vector with no use."""
        if (value, lane) in self._scalars:
            return self._scalars[value, lane]
        shape, op, type = self.shapes[value], value.op, value.type
        is_near = depth and shape.proved and value.block is self.block
        if shape.offsets is not None:
            text = f"add {type} {self.own(value)}, {shape.offsets[lane]}"
        elif is_near and op in (ops.ADD, ops.SUB, ops.MUL):
            x, y = (self.at_lane(arg, lane, depth - 1) for arg in value.args)
            text = f"{op} {type} {x}, {y}"
        elif is_near and op is ops.SHL and (count := value.args[1]).op is ops.CONST:
            factor = literal(type, 1 << min(count.imm, 64) & type.mask)
            text = f"mul {type} {self.at_lane(value.args[0], lane, depth - 1)}, {factor}"
        elif is_near and op in (ops.SEXT, ops.ZEXT, ops.TRUNC):
            x = self.at_lane(value.args[0], lane, depth - 1)
            text = f"{op} {value.args[0].type} {x} to {type}"
        else:
            text = f"extractelement {lanes(type)} {self.own(value)}, i32 {lane}"
        name = self._scalars[value, lane] = self.let(text)
        return name

    def lanes_where(self, condition: Value) -> str:
        return self._known_lanes(condition, _DEEPEST) or self.code.to_bits(self.own(condition))

    def _known_lanes(self, condition: Value, depth: int) -> str | None:
        """The same, if scalar code can find some of it."""
        if condition in self._sets:
            return self._sets[condition]
        shape, op, found = self.shapes[condition], condition.op, None
        if shape.exact:
            found = self.let(f"sext i1 {self.own(condition)} to i32")
        elif shape.table is not None:
            found = self.code.looked_up(list(map(lane_set, shape.table.tolist())), "i32 %index")
        elif condition.block is not self.block or not depth:
            return None
        elif op is ops.ICMP and not self.code.has_masked_moves:  # those compare into a set
            found = compared_lanes(self.code, self.shapes, condition, self.own)
        elif op in (ops.AND, ops.OR, ops.XOR):
            parts = [self._known_lanes(arg, depth - 1) for arg in condition.args]
            if any(parts):
                x, y = (p or self.code.to_bits(self.own(a)) for p, a in zip(parts, condition.args))
                found = self.let(f"{op} i32 {x}, {y}")
        if found:
            self._sets[condition] = found
        return found

    def active_where(self, condition: Value) -> str:
        return self.let(f"and i32 {self.mask}, {self.lanes_where(condition)}")

    def enabled_by(self, guard: Value) -> str:
        return self.mask if guard is TRUE else self.active_where(guard)

    def as_words(self, x: Value) -> str:
        """Any value, as the i64 lanes that routines and services take."""
        bits = lanes(INTEGERS[x.type.bits])
        name = self.let(f"bitcast {lanes(x.type)} {self.vector(x)} to {bits}")
        return name if x.type.bits == 64 else self.let(f"zext {bits} {name} to {lanes(I64)}")

    def from_words(self, pointer: str, type: Type) -> str:
        name = self.let(f"load {lanes(I64)}, ptr {pointer}, align 64")
        bits = lanes(INTEGERS[type.bits])
        if type.bits < 64:
            name = self.let(f"trunc {lanes(I64)} {name} to {bits}")
        return f"bitcast {bits} {name} to {lanes(type)}"

    # Ops

    def _look_up(self, value: Value) -> str:
        """A value that was worked out for every thread, from its row for this warp."""
        table, type = self.shapes[value].table, value.type
        assert table is not None
        rows = [listed(type, *r) if self.wide else literal(type, r[0]) for r in table.tolist()]
        if not self.wide:
            if len(set(rows)) == 1:
                return rows[0]
            if type is I32 and rows == [str(n * int(rows[1])) for n in range(len(rows))]:
                return f"mul i32 %index, {rows[1]}"
        symbol = self.code.table("table", held := self.type(type), rows)
        return f"load {held}, ptr {self.let(f'getelementptr {held}, ptr {symbol}, i32 %index')}"

    @emits(ops.EXTRACT, ops.OUTPUT)
    def element(self, value: Value) -> str:
        return self.elements[value.args[0]][value.imm]

    @emits(QUOTIENT, REMAINDER)
    def marked(self, value: Value) -> str:
        return f"add {self.typed(value.args[0])}, {self.number(value.type, 0)}"

    @emits(ops.SELECT)
    def select(self, value: Value) -> str:
        """x86 takes many instructions to spread a bit over the lanes, and few to branch on it."""
        condition, *arms = value.args
        test = (
            f"i1 {self.own(condition)}" if self.shapes[condition].exact else self.typed(condition)
        )
        return f"select {test}, {', '.join(map(self.typed, arms))}"

    @emits(cpu.LIVE_OUT)
    def live_out(self, value: Value) -> str:
        (x,), type = value.args, lanes(value.type)
        if not self.shapes.schedule.leaves_divergent_loop(value):
            return self.own(x)
        earlier = self.let(f"load {type}, ptr {self.variables[value]}")
        return self.code.blend(self.mask, type, self.vector(x), earlier)

    @emits(ops.FCONVERT)
    def convert_float(self, value: Value) -> str:
        (x,), half = value.args, self.type(F16).replace("i16", "half")
        if x.type is F16:
            narrow = self.let(f"bitcast {self.typed(x)} to {half}")
            return f"fpext {half} {narrow} to {self.type(F32)}"
        if value.type is F16:
            narrowed = self.let(f"fptrunc {self.typed(x)} to {half}")
            return f"bitcast {half} {narrowed} to {self.type(I16)}"
        return self.convert(value)

    @emits(ops.FTOSI, ops.FTOUI)
    def truncate_float(self, value: Value) -> str:
        (x,), target, signed = value.args, value.type, value.op is ops.FTOSI
        type = self.type(target)
        result = self.let(f"{'fptosi' if signed else 'fptoui'} {self.typed(x)} to {type}")
        for order, limit, held in floats.saturation(x.type, target, signed):
            bound = self.operand(const(x.type, floats.encode(x.type, float(limit))))
            beyond = self.let(f"fcmp {order} {self.typed(x)}, {bound}")
            arms = f"{type} {self.number(target, held)}, {type} {result}"
            result = self.let(f"select {self.type(I1)} {beyond}, {arms}")
        return result

    @emits(cpu.OPAQUE)
    def opaque(self, value: Value) -> str:
        name = f"llvm.arithmetic.fence.{self.mangled(value.type)}"
        return self.call_with(name, value.type, *value.args)

    @emits(cpu.DIFFERENCE)
    def difference(self, value: Value) -> str:
        return f"fsub {self.typed(value.args[0])}, {self.operand(value.args[1])}"

    @emits(cpu.INPUT)
    def input(self, value: Value) -> str:
        address = self.let(f"getelementptr i8, ptr %inputs, i64 {value.imm}")
        return f"load {scalar(value.type)}, ptr {address}, align 1{INVARIANT}"

    @emits(ops.SPECIAL)
    def special(self, value: Value) -> str:
        name, _, axis = value.attr_as(Special).partition(".")
        if name in ("ctaid", "nctaid"):
            field = ("worker", "block") if name == "ctaid" else ("launch", "grid")
            return f"load i32, ptr {self.code.field(*field, _AXES[axis])}"
        if value.attr in ops.WORKSPACE:
            offset = 4 * ops.WORKSPACE.index(value.attr)
            return f"load i32, ptr {self.code.field('launch', 'workspace', offset)}"
        return self._look_up(value)

    @emits(cpu.OPERAND)
    def routine_operand(self, value: Value) -> str:
        return f"%operand{value.imm}"

    @emits(ops.CLOCK)
    def clock(self, _: Value) -> str:
        return self.call("llvm.readcyclecounter", "i64")

    @emits(ops.SLEEP)
    def sleep(self, _: Value) -> None:
        """Any pause up to the limit will do, so there is none."""

    @emits(ops.FENCE)
    def fence(self, value: Value) -> None:
        within_block = ops.scope_of(value) == Scope.BLOCK
        self.code.do("fence" + ' syncscope("singlethread")' * within_block + " seq_cst")


class OpWriter(Emitter):
    """A part of the writer. `LaneValues.compute` hands it the ops that its methods emit."""

    def __init__(self, values: LaneValues) -> None:
        self.values, self.code, self.let = values, values.code, values.let
        values.register(self)
