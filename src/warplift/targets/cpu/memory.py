"""Writes a warp's loads, stores and atomics.

An access is tried as a few *runs* of lanes, each contiguous or all at one address. Tests at run
time guard what the shapes do not prove, the bounds among them. When one fails, or there are no
runs, a routine does the access lane by lane and reports any fault. That is about as fast as most
CPUs' gathers, and far less code for LLVM to compile.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.core import TRUE, Function, Value
from warplift.ir.types import I1, I32, Type
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES, Memory
from warplift.targets.cpu.host import host
from warplift.targets.cpu.lanewise import MASK, LanewiseWriter, lanes, listed, scalar
from warplift.targets.cpu.layout import REGION_CACHE, Layout
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.support import LaneAccess
from warplift.targets.llvm import emits
from warplift.targets.preparation import stored_as

LIKELY = ', !prof !{!"branch_weights", i32 1000, i32 1}'
CONTEXT = "ptr %launch, ptr %worker, ptr %shared, ptr %stacks"
_MAX_RUNS = 4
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

    def __post_init__(self) -> None:
        self.base, self.index, self.guard, *self.data = self.value.args
        self.place: cpu.Place = self.value.attr
        self.size = self.element.size * self.count
        self.stores = self.value.op is not cpu.LOAD


class MemoryWriter(LanewiseWriter):
    def __init__(self, function: Function, shapes: Shapes, layout: Layout, checked: bool) -> None:
        super().__init__(shapes)
        self.function = function
        self.schedule = shapes.schedule
        self.slots: dict[Value, int] = {}  # where each save goes, in a warp
        self.layout = layout
        self.checked = checked
        self.sites: list[Value] = []
        self.routines: dict[LaneAccess, str] = {}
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
        t = Transfer(value, type, count, self.mask, self.site(value))
        if t.guard is not TRUE:
            t.mask = self.let(f"and i32 {t.mask}, {self.lanes_where(t.guard)}")
        if t.place.volatile:
            self.do('fence syncscope("singlethread") seq_cst')
        for arg in value.args:  # read now, since the paths below do not dominate what follows
            self.own(arg)
        table = self.shapes.table(t.index)
        if t.place.memory in _WINDOWS and table is not None:
            inside = int(table.max()) + t.size <= self.layout.window_bytes(t.place.memory)
            t.safe = inside and not (table % t.size).any()
        return t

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
        self.transfer(self.begin(value, value.args[3].type, len(value.args) - 3))
        return ""

    @emits(cpu.UPDATE)
    def update(self, value: Value) -> str:
        return self.move_lane_by_lane(self.begin(value, value.type, 1))[0]

    def transfer(self, t: Transfer) -> list[str]:
        runs = self.find_runs(t)
        if not runs:
            return self.move_lane_by_lane(t)
        self.test_runs(t, runs)
        if not t.tests:
            return self.move_runs(t, runs)
        fast, slow, move, done = self.new_labels("fast", "slow", "move", "done")
        self.do(f"br i1 {self.all_of(t.tests)}, label %{fast}, label %{slow}{LIKELY}")
        self.start(slow)
        outcomes = []
        if t.guard is TRUE:
            self.do(f"br label %{move}")
        else:
            outcomes.append((slow, ["zeroinitializer"] * t.count))
            self.do(f"br i1 {self.let(f'icmp ne i32 {t.mask}, 0')}, label %{move}, label %{done}")
        for label in (move, fast):
            spread = dict(self.spread)
            self.start(label)
            results = self.move_runs(t, runs) if label is fast else self.move_lane_by_lane(t)
            outcomes.append((self.label, results))
            self.do(f"br label %{done}")
            self.spread = spread
        self.start(done)
        edges = [
            ", ".join(f"[ {found[n]}, %{label} ]" for label, found in outcomes)
            for n in range(0 if t.stores else t.count)
        ]
        return [self.let(f"phi {self.type(t.element)} {incoming}") for incoming in edges]

    def all_of(self, tests: list[str]) -> str:
        result = tests[0]
        for test in tests[1:]:
            result = self.let(f"and i1 {result}, {test}")
        return result

    # Finding the runs

    def find_runs(self, t: Transfer) -> list[Run]:
        shape, scale, row = self.shapes[t.index], t.place.scale, self.shapes.row
        if shape.offsets is not None:
            offsets = tuple(offset * scale for offset in shape.offsets)
            if not (pieces := _pieces(offsets, t.size, t.stores)):
                return []
            start = self.address_of(t, self.own(t.index), min(shape.offsets), max(shape.offsets))
            return [
                Run(first, count, self.let(f"add i64 {start}, {offsets[first]}"), contiguous)
                for first, count, contiguous in pieces
            ]
        stride = shape.stride
        if stride is None or (stride * scale != t.size and (stride or t.stores)):
            return []
        self.test_stride(t, stride)
        reach = sorted((0, stride * (row - 1)))
        return [
            Run(n, row, self.address_of(t, self.in_lane(t.index, str(n)), *reach), bool(stride))
            for n in range(0, LANES, row)
        ]

    def address_of(self, t: Transfer, index: str, least: int, most: int) -> str:
        """Of one lane, whose neighbours' indices are between `least` and `most` further on."""
        if t.index.type is I32:
            # Indices that wrap round are not in line once widened. In a window, they are outside.
            for offset in {least, most} - {0} if t.place.memory not in _WINDOWS else ():
                order = "us"[t.place.signed] + ("lt" if offset > 0 else "gt")
                other = self.let(f"add i32 {index}, {offset}")
                t.tests.append(self.let(f"icmp {order} i32 {index}, {other}"))
            index = self.let(f"{'sext' if t.place.signed else 'zext'} i32 {index} to i64")
        scaled = self.let(f"mul i64 {index}, {t.place.scale}")
        return self.let(f"add i64 {self.own(t.base)}, {scaled}")

    def test_stride(self, t: Transfer, stride: int) -> None:
        vector, type, row = self.own(t.index), lanes(t.index.type), self.shapes.row
        leaders = self.shuffle(type, vector, [n - n % row for n in range(LANES)])
        steps = listed(t.index.type, (stride * (n % row) for n in range(LANES)))
        astray = self.let(f"icmp ne {type} {vector}, {self.let(f'add {type} {leaders}, {steps}')}")
        failing = self.let(f"and i32 {t.mask}, {self.to_bits(astray)}")
        t.tests.append(self.let(f"icmp eq i32 {failing}, 0"))

    # Bounds

    def is_checked(self, t: Transfer) -> bool:
        """Windows always are, as the test is cheap and lets idle lanes be read too."""
        memory = t.place.memory
        return memory is not Memory.TRUSTED and (self.checked or memory is not Memory.GLOBAL)

    def needs_mask(self, t: Transfer) -> bool:
        return t.stores or not self.is_checked(t)

    def test_runs(self, t: Transfer, runs: list[Run]) -> None:
        for run in runs if self.is_checked(t) and not t.safe else ():
            start, room = self.region(t, t.size * (run.lanes if run.contiguous else 1))
            offset = self.let(f"sub i64 {run.address}, {start}")
            t.tests.append(self.let(f"icmp ult i64 {offset}, {room}"))
            low_bits = self.let(f"and i64 {run.address}, {t.size - 1}")
            t.tests.append(self.let(f"icmp eq i64 {low_bits}, 0"))
        if not self.needs_mask(t) or self.masks_cheaply(runs):
            return
        if len(runs) > 1 or runs[0].contiguous:
            t.tests.append(self.let(f"icmp eq i32 {t.mask}, -1"))
        elif t.guard is not TRUE:
            t.tests.append(self.let(f"icmp ne i32 {t.mask}, 0"))

    def masks_cheaply(self, runs: list[Run]) -> bool:
        return host().has_masked_moves and all(run.contiguous for run in runs)

    def region(self, t: Transfer, span: int) -> tuple[str, str]:
        """A start, and the number of addresses from there at which `span` bytes fit."""
        if t.place.memory in _WINDOWS:
            return "0", str(max(self.layout.window_bytes(t.place.memory) - span + 1, 0))
        start, size = (
            self.let(f"load i64, ptr {self.let(f'getelementptr i8, ptr %worker, i64 {offset}')}")
            for offset in (REGION_CACHE + 16 * t.site, REGION_CACHE + 16 * t.site + 8)
        )
        room = self.call("llvm.usub.sat.i64", "i64", ("i64", size), ("i64", str(span - 1)))
        return start, self.let(room)

    # Moving the data

    def masked(self, element: Type, count: int, pointer: str, mask: str, data: str = "") -> str:
        """A load, or with `data` a store, of the elements that a vector of i1 picks."""
        type, verb = lanes(element, count), "store" if data else "load"
        name = f"llvm.masked.{verb}.v{count}{stored_as(element)}.p0"
        arguments = [("ptr", pointer), (lanes(I1, count), mask)]
        if data:
            self.do(self.call(name, "void", (type, data), *arguments))
            return ""
        return self.let(self.call(name, type, *arguments, (type, "zeroinitializer")))

    def concatenate(self, element: Type, parts: list[tuple[str, int]]) -> str:
        whole, length = parts[0]
        for name, count in parts[1:]:
            width = max(length, count)
            whole, name = (
                self.shuffle(lanes(element, size), part, [n % size for n in range(width)])
                for part, size in ((whole, length), (name, count))
            )
            order = [*range(length), *range(width, width + count)]
            whole, length = self.shuffle(lanes(element, width), whole, order, name), length + count
        return whole

    def move_runs(self, t: Transfer, runs: list[Run]) -> list[str]:
        masked, parts = self.needs_mask(t) and self.masks_cheaply(runs), []
        for run in runs:
            if t.place.memory in _WINDOWS:
                window = _WINDOWS[t.place.memory]
                pointer = self.let(f"getelementptr i8, ptr {window}, i64 {run.address}")
            else:
                pointer = self.let(f"inttoptr i64 {run.address} to ptr")
            if run.contiguous:
                parts.append(self.move_contiguous(t, run, pointer, masked))
            else:
                parts.append(self.move_one(t, run, pointer))
        if t.stores or not self.wide:
            return parts[0]
        return [
            self.concatenate(t.element, [(part[n], run.lanes) for part, run in zip(parts, runs)])
            for n in range(t.count)
        ]

    def move_contiguous(self, t: Transfer, run: Run, pointer: str, masked: bool) -> list[str]:
        """In memory, each lane's elements lie side by side."""
        order = [(run.first + lane, n) for lane in range(run.lanes) for n in range(t.count)]
        type, data = lanes(t.element, len(order)), ""
        if t.stores:
            whole = self.concatenate(t.element, [(self.vector(x), LANES) for x in t.data])
            picks = [n * LANES + lane for lane, n in order]
            data = self.shuffle(lanes(t.element, LANES * t.count), whole, picks)
        if masked:
            mask = self.shuffle(MASK, self.to_vector(t.mask), [lane for lane, _ in order])
            whole = self.masked(t.element, len(order), pointer, mask, data)
        elif t.stores:
            self.do(f"store {type} {data}, ptr {pointer}, align 1")
        else:
            whole = self.let(f"load {type}, ptr {pointer}, align 1")
        if t.stores:
            return []
        return [
            self.shuffle(type, whole, list(range(n, len(order), t.count))) for n in range(t.count)
        ]

    def move_one(self, t: Transfer, run: Run, pointer: str) -> list[str]:
        """Lanes that are all at one address. If several store, the first wins."""
        type = scalar(t.element)
        cells = [self.let(f"getelementptr {type}, ptr {pointer}, i32 {n}") for n in range(t.count)]
        for cell, x in zip(cells, t.data):
            self.do(f"store {type} {self.in_lane(x, self.first_lane(t.mask))}, ptr {cell}, align 1")
        loaded = [self.let(f"load {type}, ptr {cell}, align 1") for cell in cells if not t.stores]
        return [self.splat(t.element, name, run.lanes) for name in loaded] if self.wide else loaded

    def move_lane_by_lane(self, t: Transfer) -> list[str]:
        """The routine finds a vector of indices and a vector for each element in the worker."""
        type, index_type = lanes(t.element), lanes(t.index.type)
        rows = [
            self.field("worker", "data", n * LANES * t.element.size)
            for n in range(max(t.count, len(t.data)))
        ]
        indices = self.field("worker", "indices")
        self.do(f"store {index_type} {self.vector(t.index)}, ptr {indices}, align 64")
        for row, x in zip(rows, t.data):
            self.do(f"store {type} {self.vector(x)}, ptr {row}, align 32")
        access = LaneAccess(
            t.value.op, t.place, t.index.type, t.element, len(rows), self.is_checked(t)
        )
        name = self.routines.setdefault(access, f"@access{len(self.routines)}")
        arguments = f"{CONTEXT}, i32 {t.site}, i32 {t.mask}, i64 {self.own(t.base)}"
        succeeded = self.let(f"call preserve_mostcc i1 {name}({arguments})")
        (onward,) = self.new_labels("moved")
        self.do(f"br i1 {succeeded}, label %{onward}, label %stop{LIKELY}")
        self.start(onward)
        if t.value.op is cpu.STORE:
            return []
        if not self.wide:
            lane, item = self.first_lane(t.mask), scalar(t.element)
            rows = [self.let(f"getelementptr {item}, ptr {row}, i32 {lane}") for row in rows]
        return [
            self.let(f"load {self.type(t.element)}, ptr {row}, align 1") for row in rows[: t.count]
        ]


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
