"""Writes a warp's loads, stores and atomics.

An access is tried as a few *runs* of lanes that lie close together, with one vector move for each.
Tests at run time guard what the shapes do not prove, the bounds among them. When one fails, or
there are no runs, a shared routine moves each lane's data and reports any fault. That is as fast
as most CPUs' gathers, and far less code for LLVM to compile.
"""

from functools import reduce
from typing import Literal

from warplift.ir.core import TRUE, Value
from warplift.ir.types import I1, I32, Type
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES, LAST, aligned, offset_of
from warplift.targets.cpu.coalescing import Run, runs_at
from warplift.targets.cpu.layout import REGION_CACHE, Layout
from warplift.targets.cpu.ops import Memory
from warplift.targets.cpu.writer.code import INVARIANT, MASK, WHOLE_WARP, lanes, listed, scalar
from warplift.targets.cpu.writer.routines import LaneAccess
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.llvm import emits
from warplift.targets.preparation import stored_as

_CONTEXT = "ptr %launch, ptr %worker, ptr %shared, ptr %stacks"
_WINDOWS = {Memory.SHARED: "%shared", Memory.LOCAL: "%stacks"}


class MemoryWriter(OpWriter):
    def __init__(self, values: LaneValues, layout: Layout, checked: bool) -> None:
        super().__init__(values)
        self.layout, self.checked = layout, checked
        self.routines: dict[LaneAccess, str] = {}  # the name of each that the code calls

    @emits(cpu.LOAD)
    def load(self, value: Value) -> str | None:
        type = value.type
        element, count = (type.element, type.count) if type.bits > 32 else (type, 1)
        self.values.elements[value] = loaded = _Access(self, value, element, count).write()
        return loaded[0] if count == 1 else None

    @emits(cpu.STORE)
    def store(self, value: Value) -> None:
        _Access(self, value, value.args[3].type, len(value.args) - 3).write()

    @emits(cpu.ATOMIC)
    def atomic(self, value: Value) -> str:
        return _Access(self, value, value.type, 1).move_lane_by_lane()[0]


class _Access:
    """One access as it is written. Each lane moves `count` neighbouring elements."""

    def __init__(self, memory: MemoryWriter, value: Value, element: Type, count: int) -> None:
        self.values, self.code, self.let = memory.values, memory.code, memory.let
        self.layout, self.routines = memory.layout, memory.routines
        self.op, self.place = value.op, value.attr_as(cpu.Place)
        self.site = self.layout.add_site(value)
        self.base, self.index, self.guard, *self.data = value.args
        self.element, self.count, self.size = element, count, element.size * count
        self.shape, self.stores = self.values.shapes[self.index], value.op is not cpu.LOAD
        space = self.place.memory
        self.in_window = space in _WINDOWS
        # Windows always are checked, as the test is cheap and lets idle lanes be read too.
        self.checked = memory.checked if space is Memory.GLOBAL else space is not Memory.TRUSTED
        self.tests: list[str] = []  # what the fast way needs to be true
        self.runs: dict[Run, str] = {}  # with the lowest address of each

        self.mask = self.values.enabled_by(self.guard)
        if self.place.volatile:
            self.code.do('fence syncscope("singlethread") seq_cst')
        for arg in value.args:  # read now, since the paths below do not dominate what follows
            self.values.own(arg)

    @property
    def span(self) -> int:
        """The most bytes that one of its moves covers."""
        return self.size * max((run.span for run in self.runs), default=1)

    def write(self) -> list[str]:
        """Gives the elements that it loads."""
        # LLVM would split a run into its elements, where another worker must see each vector whole.
        if self.count == 1 or self.in_window or not self.place.volatile:
            self.find_runs()
        if not self.runs:
            return self.move_lane_by_lane()
        self.test_runs()
        if not self.tests:
            return self.move_runs()
        code, outcomes = self.code, {}
        fast, slow, move, done = code.new_labels("fast", "slow", "move", "done")
        code.expect(reduce(lambda x, y: self.let(f"and i1 {x}, {y}"), self.tests), fast, slow)
        code.start(slow)
        if self.guard is TRUE:
            code.do(f"br label %{move}")
        else:
            outcomes[slow] = ["zeroinitializer"] * self.count
            any_lane = self.let(f"icmp ne i32 {self.mask}, 0")
            code.do(f"br i1 {any_lane}, label %{move}, label %{done}")
        for label, way in ((move, self.move_lane_by_lane), (fast, self.move_runs)):
            code.start(label)
            with self.values.side_path():
                results = way()
            outcomes[code.label] = results
            code.do(f"br label %{done}")
        code.start(done)
        edges = [
            ", ".join(f"[ {found[n]}, %{label} ]" for label, found in outcomes.items())
            for n in range(0 if self.stores else self.count)
        ]
        return [self.let(f"phi {self.values.type(self.element)} {incoming}") for incoming in edges]

    # Finding the runs

    def find_runs(self) -> None:
        values, shape, scale = self.values, self.shape, self.place.scale
        row = values.shapes.row
        if shape.offsets is not None:
            offsets = [offset * scale for offset in shape.offsets]
            if not self.can_move(runs := runs_at(offsets, self.size, row)):
                return
            lane_0 = self.address_of(values.own(self.index), min(shape.offsets), max(shape.offsets))
            for run in runs:
                self.runs[run] = self.let(f"add i64 {lane_0}, {offsets[run.first] + run.start}")
        elif shape.stride is not None:
            one = Run.of(0, [shape.stride * scale * lane for lane in range(row)], self.size)
            runs = [one._replace(first=first) for first in range(0, LANES, row)] if one else []
            if not self.can_move(runs):
                return
            if not shape.proved:
                self.test_stride(shape.stride, row)
            reach = sorted((0, shape.stride * (row - 1)))
            for run in runs:
                first = self.address_of(values.in_lane(self.index, str(run.first)), *reach)
                self.runs[run] = self.let(f"add i64 {first}, {run.start}")

    def can_move(self, runs: list[Run]) -> bool:
        """A store may write back what was in a gap only where no other CPU thread can write."""
        if not runs or not self.stores or (len(runs) == 1 and runs[0].span == 1):
            return bool(runs)
        return not any(run.collides or (run.has_gaps and not self.in_window) for run in runs)

    def address_of(self, index: str, least: int, most: int) -> str:
        """Of one lane, whose neighbours' indices are between `least` and `most` further on."""
        if self.index.type is I32:
            # Indices that wrap round are not in line once widened. In a window, they are outside.
            for offset in {least, most} - {0} if not self.in_window else ():
                order = "us"[self.place.signed] + ("lt" if offset > 0 else "gt")
                other = self.let(f"add i32 {index}, {offset}")
                self.tests.append(self.let(f"icmp {order} i32 {index}, {other}"))
            index = self.let(f"{'sext' if self.place.signed else 'zext'} i32 {index} to i64")
        scaled = self.let(f"mul i64 {index}, {self.place.scale}")
        return self.let(f"add i64 {self.values.own(self.base)}, {scaled}")

    def test_stride(self, stride: int, row: int) -> None:
        vector, type = self.values.own(self.index), lanes(self.index.type)
        leaders = self.code.shuffle(type, vector, [n - n % row for n in range(LANES)])
        steps = listed(self.index.type, *(stride * (n % row) for n in range(LANES)))
        astray = self.let(f"icmp ne {type} {vector}, {self.let(f'add {type} {leaders}, {steps}')}")
        failing = self.let(f"and i32 {self.mask}, {self.code.to_bits(astray)}")
        self.tests.append(self.let(f"icmp eq i32 {failing}, 0"))

    # Bounds

    def masking(self) -> Literal["needless", "masked move", "blend", "some lane", "every lane"]:
        """How the runs keep idle lanes from doing harm."""
        if self.mask == WHOLE_WARP or (self.checked and not self.stores):
            return "needless"
        if self.code.has_masked_moves and all(run.contiguous for run in self.runs):
            return "masked move"
        if len(self.runs) == 1 and self.span == self.size:
            return "needless" if self.guard is TRUE else "some lane"
        return "blend" if self.in_window else "every lane"

    def is_safe(self) -> bool:
        """Whether every lane's address is known to be good, active or not."""
        table, reach = self.values.shapes.table(self.index), self.size
        # A guessed stride is tested only in active lanes, so its runs may go beyond the table.
        if not self.in_window or table is None or not self.shape.exact:
            return False
        if self.place.needed and not self.stores:  # the rest lies in shared memory's padding
            reach = self.place.needed.bit_length()
        bounds = self.layout.bounds(self.place)
        inside = int(table.min()) >= bounds.start and int(table.max()) + reach <= bounds.stop
        return inside and not (table % self.size).any()

    def test_runs(self) -> None:
        if self.checked and not self.is_safe():
            start, places = self.region()
            for address in self.runs.values():
                # Rotated, an offset that is out of line is also out of range.
                offset = ("i64", self.let(f"sub i64 {address}, {start}"))
                shift = ("i64", str(self.size.bit_length() - 1))
                place = self.let(self.code.call("llvm.fshr.i64", "i64", offset, offset, shift))
                self.tests.append(self.let(f"icmp ult i64 {place}, {places}"))
        if self.masking() == "every lane":
            self.tests.append(self.let(f"icmp eq i32 {self.mask}, {WHOLE_WARP}"))
        elif self.masking() == "some lane":
            self.tests.append(self.let(f"icmp ne i32 {self.mask}, 0"))

    def region(self) -> tuple[str, str]:
        """A start, and the number of places from there at which a run fits."""
        if self.in_window:
            bounds = self.layout.bounds(self.place)
            first = aligned(bounds.start, self.size)
            unusable = first + self.span - self.size
            if not self.layout.ends_with_launch(self.place):
                return str(first), str(max(bounds.stop - unusable, 0) // self.size)
            end = self.let(f"load i64, ptr {self.code.field('worker', 'shared_bytes')}{INVARIANT}")
            room = self.code.call("llvm.usub.sat.i64", "i64", ("i64", end), ("i64", str(unusable)))
            return str(first), self.let(f"udiv i64 {self.let(room)}, {self.size}")
        last = REGION_CACHE + LAST.itemsize * self.site
        start, places = (
            self.let(f"getelementptr i8, ptr %worker, i64 {last + offset_of('last', name)}")
            for name in ("start", "places")
        )
        return self.let(f"load i64, ptr {start}"), self.let(f"load i64, ptr {places}")

    # Moving the data

    def move_runs(self) -> list[str]:
        parts, window = [], _WINDOWS.get(self.place.memory)
        for run, address in self.runs.items():
            if window:
                pointer = self.let(f"getelementptr i8, ptr {window}, i64 {address}")
            else:
                pointer = self.let(f"inttoptr i64 {address} to ptr")
            if self.stores and self.span > self.size:
                self.store_run(run, pointer)
            elif run.span > 1 or self.masking() == "masked move":
                parts.append(self.load_run(run, pointer))
            else:
                parts.append(self.move_one(run, pointer))
        if self.stores or not self.values.wide:
            return [] if self.stores else parts[0]
        lengths = [run.lanes for run in self.runs]
        return [self.code.concatenate(self.element, [*zip(each, lengths)]) for each in zip(*parts)]

    def active_cells(self, run: Run) -> tuple[str, str]:
        """The type and the name of a vector with an i1 for each element that a run covers."""
        picks = [lane for lane in run.owners(LANES) for _ in range(self.count)]
        vector = self.code.shuffle(MASK, self.code.to_vector(self.mask), picks, "zeroinitializer")
        return lanes(I1, len(picks)), vector

    def masked(self, verb: str, run: Run) -> str:
        return f"llvm.masked.{verb}.v{run.span * self.count}{stored_as(self.element)}.p0"

    def load_run(self, run: Run, pointer: str) -> list[str]:
        """In memory, each lane's elements lie side by side."""
        type = lanes(self.element, run.span * self.count)
        if self.masking() == "masked move":
            arguments = ("ptr", pointer), self.active_cells(run), (type, "zeroinitializer")
            whole = self.let(self.code.call(self.masked("load", run), type, *arguments))
        else:
            whole = self.let(f"load {type}, ptr {pointer}, align 1")
        return [
            self.code.shuffle(type, whole, [place * self.count + n for place in run.places])
            for n in range(self.count)
        ]

    def store_run(self, run: Run, pointer: str) -> None:
        code, element = self.code, self.element
        picks = [n * LANES + lane for lane in run.owners(0) for n in range(self.count)]
        whole = code.concatenate(element, [(self.values.vector(x), LANES) for x in self.data])
        type = lanes(element, len(picks))
        data = code.shuffle(lanes(element, LANES * self.count), whole, picks)
        if self.masking() == "masked move":
            arguments = (type, data), ("ptr", pointer), self.active_cells(run)
            code.do(code.call(self.masked("store", run), "void", *arguments))
            return
        if self.masking() == "blend" or run.has_gaps:
            old, active = code.overwritten(type, pointer), " ".join(self.active_cells(run))
            data = self.let(f"select {active}, {type} {data}, {type} {old}")
        code.do(f"store {type} {data}, ptr {pointer}, align 1")

    def move_one(self, run: Run, pointer: str) -> list[str]:
        """For lanes that are all at one address. If several store, the first wins."""
        code, type, count = self.code, scalar(self.element), self.count
        cells = [self.let(f"getelementptr {type}, ptr {pointer}, i32 {n}") for n in range(count)]
        for cell, x in zip(cells, self.data):
            first = self.values.in_lane(x, code.first_lane(self.mask))
            code.do(f"store {type} {first}, ptr {cell}, align 1")
        loaded = [self.let(f"load {type}, ptr {at}, align 1") for at in cells if not self.stores]
        return [code.splat(self.element, x, run.lanes) if self.values.wide else x for x in loaded]

    def move_lane_by_lane(self) -> list[str]:
        """The routine finds a vector of indices and a vector for each element in the worker."""
        code, values, element, index = self.code, self.values, self.element, self.index
        rows = [
            code.field("worker", "data", n * LANES * element.size)
            for n in range(max(self.count, len(self.data)))
        ]
        indices = code.field("worker", "indices")
        code.do(f"store {lanes(index.type)} {values.vector(index)}, ptr {indices}, align 64")
        for row, x in zip(rows, self.data):
            code.do(f"store {lanes(element)} {values.vector(x)}, ptr {row}, align 32")
        access = LaneAccess(
            self.op, self.place, index.type, element, len(rows), self.checked, self.may_scatter()
        )
        name = self.routines.setdefault(access, f"@access{len(self.routines)}")
        details = f"i32 {self.site}, i32 {self.mask}, i64 {values.own(self.base)}, i64 {self.span}"
        (onward,) = code.new_labels("moved")
        succeeded = self.let(f"call preserve_mostcc i1 {name}({_CONTEXT}, {details})")
        code.expect(succeeded, onward, "stop")
        code.start(onward)
        if self.op is cpu.STORE:
            return []
        if not values.wide:
            lane, item = code.first_lane(self.mask), scalar(element)
            rows = [self.let(f"getelementptr {item}, ptr {row}, i32 {lane}") for row in rows]
        type = values.type(element)
        return [self.let(f"load {type}, ptr {row}, align 1") for row in rows[: self.count]]

    def may_scatter(self) -> bool:
        """Whether whole warps are likely to reach the routine, so that it is worth more code."""
        if self.op is cpu.ATOMIC or self.place.memory is Memory.GENERIC or self.place.volatile:
            return False
        return not (self.runs and (self.shape.exact or self.shape.proved))
