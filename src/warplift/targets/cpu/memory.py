"""Writes a warp's loads, stores and atomics.

An access is tried as a few *runs* of lanes, each contiguous or all at one address; failing that, as
a gather or a scatter. Tests at run time guard what the shapes do not prove, the bounds among them.
When one fails, a routine in support.ll does the access lane by lane, and reports any fault.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.core import TRUE, Function, Value
from warplift.ir.types import I1, I32, I64, Type
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES, Memory
from warplift.targets.cpu.lanewise import MASK, LanewiseWriter, lanes, listed, scalar, stored_as
from warplift.targets.cpu.layout import REGION_CACHE, Layout
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.support import atomic_routine
from warplift.targets.llvm import emits

LIKELY = ', !prof !{!"branch_weights", i32 1000, i32 1}'
CONTEXT = "ptr %launch, ptr %worker, ptr %shared, ptr %stacks"
_MAX_RUNS = 4
_MAX_DEPTH = 8
_WINDOWS = {Memory.SHARED: "%shared", Memory.LOCAL: "%stacks"}


class Run(NamedTuple):
    first: int
    lanes: int
    address: str  # the first lane's
    contiguous: bool  # or else all at that address


@dataclass
class Transfer:
    value: Value
    element: Type
    count: int
    mask: str
    site: int
    tests: list[str] = field(default_factory=list)  # what the fast way needs to be true
    safe: bool = False  # every lane's address is known to be good, active or not

    @property
    def address(self) -> Value:
        return self.value.args[0]

    @property
    def memory(self) -> Memory:
        memory: Memory = self.value.attr.memory
        return memory

    @property
    def size(self) -> int:
        return self.element.size * self.count

    @property
    def stores(self) -> bool:
        return self.value.op is not cpu.LOAD


class MemoryWriter(LanewiseWriter):
    def __init__(self, function: Function, shapes: Shapes, layout: Layout, checked: bool) -> None:
        super().__init__(shapes)
        self.function = function
        self.schedule = shapes.schedule
        self.slots: dict[Value, int] = {}  # where each save goes, in a warp
        self.layout = layout
        self.checked = checked
        self.sites: list[Value] = []
        self.label = ""  # of the LLVM block being written
        self.loaded: dict[Value, list[str]] = {}  # the elements of wide vectors
        self._labels = 0

    def new_labels(self, *names: str) -> list[str]:
        self._labels += 1
        return [f"{name}{self._labels}" for name in names]

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(label + ":")

    def site(self, value: Value) -> int:
        self.sites.append(value)
        return len(self.sites) - 1

    def begin(self, value: Value, type: Type, count: int) -> Transfer:
        guard, mask = value.args[1], self.mask
        if guard is not TRUE:
            mask = self.let(f"and i32 {mask}, {self.lanes_where(guard)}")
        if value.attr.volatile:
            self.do('fence syncscope("singlethread") seq_cst')
        for arg in value.args:  # read now, since the paths below do not dominate what follows
            self.own(arg)
        transfer = Transfer(value, type, count, mask, self.site(value))
        table = self.shapes[transfer.address].table
        if transfer.memory in _WINDOWS and table is not None:
            inside = int(table.max()) + transfer.size <= self.window_bytes(transfer)
            transfer.safe = inside and not (table % transfer.size).any()
        return transfer

    def window_bytes(self, transfer: Transfer) -> int:
        shared = transfer.memory is Memory.SHARED
        return self.layout.shared_bytes if shared else LANES * self.layout.stack_bytes

    @emits(cpu.LOAD)
    def load(self, value: Value) -> str:
        type = value.type
        element, count = (type.element, type.count) if type.bits > 32 else (type, 1)
        self.loaded[value] = self.transfer(self.begin(value, element, count))
        return self.loaded[value][0] if count == 1 else ""

    @emits(ops.EXTRACT)
    def extract(self, value: Value) -> str:
        index: int = value.attr
        return self.loaded[value.args[0]][index]

    @emits(cpu.STORE)
    def store(self, value: Value) -> str:
        self.transfer(self.begin(value, value.args[2].type, len(value.args) - 2))
        return ""

    def transfer(self, t: Transfer) -> list[str]:
        names, spread = dict(self.names), dict(self.spread)
        attempt, fast, slow, done = self.new_labels("attempt", "fast", "slow", "done")
        outcomes = []
        if t.value.args[1] is not TRUE and not (t.safe and not t.stores):
            outcomes.append((self.label, ["zeroinitializer"] * t.count))
            self.do(
                f"br i1 {self.let(f'icmp ne i32 {t.mask}, 0')}, label %{attempt}, label %{done}"
            )
            self.start(attempt)
        runs = self.find_runs(t)
        if runs or t.element.bits >= 32:
            self.test_runs(t, runs) if runs else self.test_lanes(t)
            if t.tests:
                self.do(f"br i1 {self.all_of(t.tests)}, label %{fast}, label %{slow}{LIKELY}")
                self.start(fast)
            before = dict(self.names), dict(self.spread)
            results = self.move_runs(t, runs) if runs else self.move_scattered(t)
            if not outcomes and not t.tests:
                return results
            outcomes.append((self.label, results))
            self.do(f"br label %{done}")
            self.names, self.spread = before
            if t.tests:
                self.start(slow)
        if t.tests or not (runs or t.element.bits >= 32):
            results = self.move_lane_by_lane(t)
            outcomes.append((self.label, results))
            self.do(f"br label %{done}")
        self.start(done)
        self.names, self.spread = names, spread
        edges = [
            ", ".join(f"[ {found[n]}, %{label} ]" for label, found in outcomes)
            for n in range(t.count * (not t.stores))
        ]
        return [self.let(f"phi {self.type(t.element)} {incoming}") for incoming in edges]

    def all_of(self, tests: list[str]) -> str:
        result = tests[0]
        for test in tests[1:]:
            result = self.let(f"and i1 {result}, {test}")
        return result

    def holds_where_active(self, t: Transfer, vector: str) -> str:
        failing = self.let(f"and i32 {t.mask}, {self.let(f'xor i32 {self.to_bits(vector)}, -1')}")
        return self.let(f"icmp eq i32 {failing}, 0")

    # Finding the runs

    def find_runs(self, t: Transfer) -> list[Run]:
        shape, type = self.shapes[t.address], t.address.type
        if shape.offsets is not None:
            pieces = _pieces(shape.offsets, t.size, t.stores)
            start = self.own(t.address)
            return [
                Run(
                    first,
                    count,
                    self.let(f"add {type} {start}, {shape.offsets[first]}"),
                    contiguous,
                )
                for first, count, contiguous in pieces
            ]
        if shape.stride != t.size and (shape.stride != 0 or t.stores):
            return []
        row, contiguous = self.shapes.row, bool(shape.stride)
        runs = [
            Run(first, row, self.at_lane(t.address, first), contiguous)
            for first in range(0, LANES, row)
        ]
        self.test_stride(t, t.address)
        return runs

    def taken_apart(self, value: Value) -> bool:
        """Whether a 64-bit address is best followed down to its 32-bit index."""
        shape = self.shapes[value]
        if shape.exact or shape.stride is None or shape.table is not None or value.type is not I64:
            return False
        if any(self.shapes[arg].stride is None for arg in value.args) or _depth(value) > _MAX_DEPTH:
            return False
        if value.op is ops.SHL or value.op is ops.MUL:
            return value.args[1].op is ops.CONST and (
                value.op is ops.MUL or value.args[1].attr < 32
            )
        return value.op in (ops.ADD, ops.ZEXT, ops.SEXT) and value.args[0].type.bits >= 32

    def address_parts(self, value: Value) -> list[Value]:
        """The values that `at_lane` and `test_stride` read."""
        parts = [value]
        for part in parts:
            parts += part.args if self.taken_apart(part) else ()
        return parts

    def at_lane(self, value: Value, lane: int) -> str:
        """One lane of a value, by scalar arithmetic where that spares computing the vector."""
        offsets, type = self.shapes[value].offsets, value.type
        if offsets is not None:
            return self.let(f"add {type} {self.own(value)}, {offsets[lane]}")
        if not self.taken_apart(value):
            return self.in_lane(value, str(lane))
        x = self.at_lane(value.args[0], lane)
        if len(value.args) == 1:
            return self.let(f"{value.op} i32 {x} to i64")
        y = self.at_lane(value.args[1], lane) if value.op is ops.ADD else self.own(value.args[1])
        return self.let(f"{value.op} i64 {x}, {y}")

    def test_stride(self, t: Transfer, value: Value, extension: ops.Op | None = None) -> None:
        shape, type, row = self.shapes[value], value.type, self.shapes.row
        assert shape.stride is not None
        if self.taken_apart(value):
            for arg in value.args[: 1 + (value.op is ops.ADD)]:
                self.test_stride(t, arg, value.op if len(value.args) == 1 else None)
            return
        if not shape.exact:
            vector, leaders = self.own(value), [n - n % row for n in range(LANES)]
            steps = listed(type, (shape.stride * (n % row) for n in range(LANES)))
            expected = self.let(
                f"add {lanes(type)} {self.shuffle(lanes(type), vector, leaders)}, {steps}"
            )
            t.tests.append(
                self.holds_where_active(t, self.let(f"icmp eq {lanes(type)} {vector}, {expected}"))
            )
        for first in range(0, LANES, row) if extension and shape.stride else ():
            # A row that wraps round in 32 bits is not in line once it is widened.
            start = self.at_lane(value, first)
            end = self.let(f"add i32 {start}, {shape.stride * (row - 1)}")
            order = "us"[extension is ops.SEXT] + ("lt" if shape.stride > 0 else "gt")
            t.tests.append(self.let(f"icmp {order} i32 {start}, {end}"))

    # Bounds

    def needs_check(self, t: Transfer) -> bool:
        unchecked = t.safe or t.memory is Memory.TRUSTED or not self.checked
        return t.memory is Memory.GENERIC or not unchecked

    def region(self, t: Transfer, span: int) -> tuple[str, str]:
        """A start, and the number of addresses from there at which `span` bytes fit."""
        if t.memory in _WINDOWS:
            return "0", str(max(self.window_bytes(t) - span + 1, 0))
        start, size = (
            self.let(f"load i64, ptr {self.let(f'getelementptr i8, ptr %worker, i64 {offset}')}")
            for offset in (REGION_CACHE + 16 * t.site, REGION_CACHE + 16 * t.site + 8)
        )
        return start, self.let(
            self.call("llvm.usub.sat.i64", "i64", ("i64", size), ("i64", str(span - 1)))
        )

    def test_runs(self, t: Transfer, runs: list[Run]) -> None:
        type = t.address.type
        for run in runs if self.needs_check(t) else ():
            start, room = self.region(t, t.size * (run.lanes if run.contiguous else 1))
            t.tests.append(
                self.let(
                    f"icmp ult {type} {self.let(f'sub {type} {run.address}, {start}')}, {room}"
                )
            )
            t.tests.append(
                self.let(f"icmp eq {type} {self.let(f'and {type} {run.address}, {t.size - 1}')}, 0")
            )

    def test_lanes(self, t: Transfer) -> None:
        if not self.needs_check(t):
            return
        type, vector, addresses = t.address.type, lanes(t.address.type), self.vector(t.address)
        start, room = (self.splat(type, name) for name in self.region(t, t.size))
        inside = self.let(
            f"icmp ult {vector} {self.let(f'sub {vector} {addresses}, {start}')}, {room}"
        )
        low_bits = self.let(f"and {vector} {addresses}, {self.splat(type, str(t.size - 1))}")
        in_line = self.let(f"icmp eq {vector} {low_bits}, zeroinitializer")
        t.tests.append(self.holds_where_active(t, self.let(f"and {MASK} {inside}, {in_line}")))

    # Moving the data

    def pointer(self, t: Transfer, address: str, count: int = 0) -> str:
        type, result = (
            (lanes(t.address.type), f"<{count} x ptr>") if count else (t.address.type.name, "ptr")
        )
        if t.memory in _WINDOWS:
            return self.let(f"getelementptr i8, ptr {_WINDOWS[t.memory]}, {type} {address}")
        return self.let(f"inttoptr {type} {address} to {result}")

    def masked(
        self, verb: str, element: Type, count: int, pointer: str, mask: str, data: str = ""
    ) -> str:
        type, scattered = lanes(element, count), verb in ("gather", "scatter")
        name = f"llvm.masked.{verb}.v{count}{stored_as(element)}.{f'v{count}' * scattered}p0"
        arguments = [
            (f"<{count} x ptr>" if scattered else "ptr", pointer),
            (lanes(I1, count), mask),
        ]
        if data:
            self.do(self.call(name, "void", (type, data), *arguments))
            return ""
        return self.let(self.call(name, type, *arguments, (type, "zeroinitializer")))

    def interleaved(self, t: Transfer) -> str:
        """The data to store, as it lies in memory for contiguous lanes."""
        whole = self.concatenate(t.element, [(self.vector(x), LANES) for x in t.value.args[2:]])
        order = [n * LANES + lane for lane in range(LANES) for n in range(t.count)]
        return whole if t.count == 1 else self.shuffle(lanes(t.element, len(order)), whole, order)

    def separated(self, t: Transfer, whole: str, count: int) -> list[str]:
        type = lanes(t.element, count * t.count)
        if t.count == 1:
            return [whole]
        return [
            self.shuffle(type, whole, list(range(n, count * t.count, t.count)))
            for n in range(t.count)
        ]

    def concatenate(self, element: Type, parts: list[tuple[str, int]]) -> str:
        whole, length = parts[0]
        for name, count in parts[1:]:
            width = max(length, count)
            whole, name = (
                part
                if size == width
                else self.shuffle(lanes(element, size), part, [n % size for n in range(width)])
                for part, size in ((whole, length), (name, count))
            )
            whole = self.shuffle(
                lanes(element, width), whole, [*range(length), *range(width, width + count)], name
            )
            length += count
        return whole

    def move_runs(self, t: Transfer, runs: list[Run]) -> list[str]:
        data = self.interleaved(t) if t.stores and runs[0].contiguous else ""
        parts = []
        for run in runs:
            pointer, length = self.pointer(t, run.address), run.lanes * t.count
            if not run.contiguous:
                parts.append(self.move_one(t, run, pointer))
                continue
            positions = range(run.first * t.count, run.first * t.count + length)
            if not t.stores and (t.safe or self.needs_check(t)):  # idle lanes' bytes are there too
                whole = self.let(f"load {lanes(t.element, length)}, ptr {pointer}, align 1")
            else:
                mask = self.shuffle(MASK, self.to_vector(t.mask), [n // t.count for n in positions])
                piece = data and self.shuffle(
                    lanes(t.element, LANES * t.count), data, list(positions)
                )
                whole = self.masked(
                    "store" if t.stores else "load", t.element, length, pointer, mask, piece
                )
            parts.append([] if t.stores else self.separated(t, whole, run.lanes))
        if t.stores or not self.wide:
            return parts[0]
        return [
            self.concatenate(t.element, [(p[n], r.lanes) for p, r in zip(parts, runs)])
            for n in range(t.count)
        ]

    def move_one(self, t: Transfer, run: Run, pointer: str) -> list[str]:
        """Lanes that are all at one address. If several store, the first wins."""
        type = scalar(t.element)
        if run.lanes < LANES and not (t.safe or self.needs_check(t)):
            mine = self.let(f"and i32 {t.mask}, {(1 << run.lanes) - 1 << run.first}")
            pointer = self.let(
                f"select i1 {self.let(f'icmp ne i32 {mine}, 0')}, ptr {pointer}, ptr %worker"
            )
        if t.stores:
            lane, whole = self.first_lane(t.mask), "poison"
            for n, element in enumerate(t.value.args[2:]):
                item = f"{type} {self.in_lane(element, lane)}, i32 {n}"
                whole = self.let(f"insertelement {lanes(t.element, t.count)} {whole}, {item}")
            self.do(f"store {lanes(t.element, t.count)} {whole}, ptr {pointer}, align 1")
            return []
        addresses = [
            self.let(f"getelementptr {type}, ptr {pointer}, i32 {n}") for n in range(t.count)
        ]
        loaded = [self.let(f"load {type}, ptr {address}, align 1") for address in addresses]
        return [self.splat(t.element, name, run.lanes) for name in loaded] if self.wide else loaded

    def move_scattered(self, t: Transfer) -> list[str]:
        first, mask, results = (
            self.pointer(t, self.vector(t.address), LANES),
            self.to_vector(t.mask),
            [],
        )
        for n in range(t.count):
            pointers = self.let(
                f"getelementptr {scalar(t.element)}, <{LANES} x ptr> {first}, i32 {n}"
            )
            data = self.vector(t.value.args[2 + n]) if t.stores else ""
            results.append(
                self.masked("scatter" if data else "gather", t.element, LANES, pointers, mask, data)
            )
        return results

    def call_routine(self, t: Transfer, name: str, *more: str) -> None:
        addresses = self.vector(t.address)
        if t.address.type is I32:
            addresses = self.let(f"zext {lanes(I32)} {addresses} to {lanes(I64)}")
        self.do(
            f"store {lanes(I64)} {addresses}, ptr {self.field('worker', 'addresses')}, align 64"
        )
        arguments = ", ".join([CONTEXT, f"i32 {t.site}, i32 {t.memory:d}, i32 {t.mask}", *more])
        succeeded, (onward,) = self.let(f"call i1 @{name}({arguments})"), self.new_labels("moved")
        self.do(f"br i1 {succeeded}, label %{onward}, label %stop{LIKELY}")
        self.start(onward)

    def move_lane_by_lane(self, t: Transfer) -> list[str]:
        data, type = self.field("worker", "data"), lanes(t.element, LANES * t.count)
        if t.stores:
            self.do(f"store {type} {self.interleaved(t)}, ptr {data}, align 64")
        self.call_routine(t, "transfer", f"i64 {t.size}, i1 {t.stores:d}")
        if t.stores:
            return []
        results = self.separated(t, self.let(f"load {type}, ptr {data}, align 64"), LANES)
        if self.wide:
            return results
        lane = self.first_lane(t.mask)
        return [
            self.let(f"extractelement {lanes(t.element)} {name}, i32 {lane}") for name in results
        ]

    @emits(cpu.UPDATE)
    def update(self, value: Value) -> str:
        t, type = self.begin(value, value.type, 1), lanes(value.type)
        for operand, name in zip(value.args[2:], ("data", "operands")):
            self.do(
                f"store {type} {self.vector(operand)}, ptr {self.field('worker', name)}, align 64"
            )
        name, definition = atomic_routine(value.attr.atomic, value.type, len(value.args) == 4)
        self.definitions[definition] = None
        self.call_routine(t, name)
        return f"load {type}, ptr {self.field('worker', 'data')}, align 64"


def _pieces(offsets: tuple[int, ...], size: int, stores: bool) -> list[tuple[int, int, bool]]:
    """The first lane, length and kind of each run; nothing if runs are not worth it."""
    pieces, first = [], 0
    while first < LANES:
        step = 0 if offsets[first + 1 : first + 2] == offsets[first : first + 1] else size
        end = first + 1
        while end < LANES and offsets[end] - offsets[end - 1] == step:
            end += 1
        pieces.append((first, end - first, bool(step)))
        first = end
    colliding = stores and len(pieces) > 1 and not all(piece[2] for piece in pieces)
    return [] if colliding or len(pieces) > _MAX_RUNS else pieces


def _depth(value: Value, limit: int = _MAX_DEPTH + 1) -> int:
    """Of the 64-bit sums in an address. Each pointer of an unrolled loop adds to the last."""
    if value.op is not ops.ADD or value.type is not I64 or not limit:
        return 0
    return 1 + max(_depth(arg, limit - 1) for arg in value.args)
