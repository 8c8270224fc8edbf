"""Writes a warp's loads, stores and atomics. `bundles.py` says how loads are opened and read."""

from warplift.ir.core import TRUE, Value
from warplift.ir.types import Type
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.bundles import Bundle, elements_of
from warplift.targets.cpu.coalescing import Run
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.writer.access import Access
from warplift.targets.cpu.writer.access_routines import LaneAccess
from warplift.targets.cpu.writer.code import WHOLE_WARP, lanes, scalar
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.llvm import emits

_PAGE = 4096  # no system has smaller ones


class MemoryWriter(OpWriter):
    def __init__(self, values: LaneValues, layout: Layout, checked: bool) -> None:
        super().__init__(values)
        self.layout, self.checked = layout, checked
        self.routines: dict[LaneAccess, str] = {}  # the name of each that the code calls
        self.stage_bytes = 0
        self._opened: dict[Value, _Loads] = {}

    def open(self, bundle: Bundle) -> None:
        loads = _Loads(self.values, self.layout, self.routines, bundle, self.checked)
        if loads.open():
            self.stage_bytes = max(self.stage_bytes, bundle.staged_at + bundle.room)
        self._opened |= dict.fromkeys(bundle.distances, loads)

    @emits(cpu.LOAD)
    def load(self, value: Value) -> str | None:
        self.values.elements[value] = loaded = self._opened.pop(value).read(value)
        return loaded[0] if len(loaded) == 1 else None

    @emits(cpu.STORE, cpu.ATOMIC)
    def write(self, value: Value) -> str | None:
        bundle = Bundle(value, self.values.shapes)
        _Write(self.values, self.layout, self.routines, bundle, self.checked).write()
        if value.op is cpu.STORE:
            return None
        return f"load {lanes(value.type)}, ptr {self.code.field('worker', 'data')}, align 32"


class _Loads(Access):
    pointers: dict[int, list[str]]  # to each run, for the members at a distance

    def open(self) -> bool:
        """True if it uses the stage."""
        code, bundle = self.code, self.bundle
        if not self.runs:
            self._call_routine()
            return True
        addresses = self.locate_runs()
        if not self.checked and self.mask != WHOLE_WARP and not self.has_masked_moves:
            self.tests.append(self._are_mapped(addresses))
        distances = [bundle.least] if bundle.overlaid else bundle.distances.values()
        self.pointers = {
            distance: [self._beyond(self.pointer_to(a), distance - bundle.least) for a in addresses]
            for distance in distances
        }
        if bundle.is_regular and not self.tests:
            return False
        fast, slow, call, done = code.new_labels("fast", "slow", "call", "done")
        staged = {distance: self._staged_runs(distance) for distance in self.pointers}
        code.expect(self.passes() if self.tests else "true", fast, slow)
        code.start(slow)
        code.do(f"br i1 {self.let(f'icmp ne i32 {self.mask}, 0')}, label %{call}, label %{done}")
        code.start(call)
        with self.values.side_path():
            self._call_routine()
        called = code.label
        code.do(f"br label %{done}")
        code.start(fast)
        if not bundle.in_place:
            self._copy_to_stage()
        code.do(f"br label %{done}")
        code.start(done)
        for distance, own in self.pointers.items() if bundle.in_place else ():
            self.pointers[distance] = [
                self.let(f"phi ptr [ {x}, %{fast} ], [ {y}, %{slow} ], [ {y}, %{called} ]")
                for x, y in zip(own, staged[distance])
            ]
        return True

    def read(self, member: Value) -> list[str]:
        if self.bundle.in_place:
            elements = self._read_runs(member, self.values.wide)
        else:
            elements = self._read_rows(member)
        if self.guard is TRUE:
            return elements
        # With no lane enabled, the stage may never have been written.
        return [
            self.let(f"freeze {self.values.type(elements_of(member)[0])} {x}") for x in elements
        ]

    def _are_mapped(self, addresses: list[str]) -> str:
        """Whether idle lanes can be read: each run is in the page of one that is active."""
        whole, safe = self.let(f"icmp eq i32 {self.mask}, {WHOLE_WARP}"), "true"
        for run, address in zip(self.runs, addresses):
            active = self.let(f"and i32 {self.mask}, u0x{(1 << run.lanes) - 1 << run.first:X}")
            safe = self.let(f"and i1 {safe}, {self.let(f'icmp ne i32 {active}, 0')}")
            if run.span > 1:
                offset = self.let(f"and i64 {address}, {_PAGE - 1}")
                within = self.let(f"icmp sle i64 {offset}, {_PAGE - self.bundle.span}")
                safe = self.let(f"and i1 {safe}, {within}")
        return self.let(f"or i1 {whole}, {safe}")

    def _beyond(self, pointer: str, offset: int) -> str:
        return self.let(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def _staged_runs(self, distance: int) -> list[str]:
        start = self.bundle.staged_at + self.bundle.member_place(distance)
        places = self.bundle.run_places()[:-1] if self.bundle.in_place else []
        return [self._beyond("%stage", start + place) for place in places]

    def _rows(self, member: Value) -> list[str]:
        bundle = self.bundle
        start = bundle.staged_at + bundle.member_place(bundle.distances[member])
        step = LANES * bundle.element.size
        return [self._beyond("%stage", start + n * step) for n in range(bundle.count)]

    def _read_rows(self, member: Value) -> list[str]:
        element, rows = elements_of(member)[0], self._rows(member)
        if not self.values.wide:  # any active lane has it
            lane = self.let(f"urem i32 {self.code.first_lane(self.mask)}, {LANES}")
            rows = [self.let(f"getelementptr {scalar(element)}, ptr {x}, i32 {lane}") for x in rows]
        return [self.let(f"load {self.values.type(element)}, ptr {row}, align 1") for row in rows]

    def _call_routine(self) -> None:
        bundle = self.bundle
        places = list(map(bundle.member_place, bundle.distances.values()))
        self.call_routine(self._beyond("%stage", bundle.staged_at), bundle.lane_places(), places)

    def _copy_to_stage(self) -> None:
        for member in self.bundle.distances:
            type = lanes(elements_of(member)[0])
            for row, element in zip(self._rows(member), self._read_runs(member, wide=True)):
                self.code.do(f"store {type} {element}, ptr {row}, align 1")

    def _read_runs(self, member: Value, wide: bool) -> list[str]:
        bundle, (element, _) = self.bundle, elements_of(member)
        distance = bundle.distances[member]
        if bundle.overlaid:
            pointers = [
                self._beyond(p, distance - bundle.least) for p in self.pointers[bundle.least]
            ]
        else:
            pointers = self.pointers[distance]
        if not wide:
            return self._read_one(element, pointers[0])
        parts = [self._read_run(member, *each) for each in zip(self.runs, pointers)]
        lengths = [run.lanes for run in self.runs]
        return [self.code.concatenate(element, [*zip(each, lengths)]) for each in zip(*parts)]

    def _read_one(self, element: Type, pointer: str) -> list[str]:
        cells = (self._beyond(pointer, n * element.size) for n in range(self.bundle.count))
        return [self.let(f"load {scalar(element)}, ptr {cell}, align 1") for cell in cells]

    def _read_run(self, member: Value, run: Run, pointer: str) -> list[str]:
        """In memory, each lane's elements lie side by side."""
        code, (element, count) = self.code, elements_of(member)
        type = lanes(element, run.span * count)
        if not self.checked and self.mask != WHOLE_WARP and self.has_masked_moves:
            arguments = ("ptr", pointer), self.active_cells(run), (type, "zeroinitializer")
            whole = self.let(code.call(self.masked("load", run, member), type, *arguments))
        elif run.span == 1:
            return [code.splat(element, x, run.lanes) for x in self._read_one(element, pointer)]
        else:
            whole = self.let(f"load {type}, ptr {pointer}, align 1")
        return [
            code.shuffle(type, whole, [p * count + n for p in run.places]) for n in range(count)
        ]


class _Write(Access):
    """A store or an atomic."""

    def write(self) -> None:
        code = self.code
        some, fast, slow, done = code.new_labels("some", "fast", "slow", "done")
        for arg in (self.base, self.index, *self.data):  # what follows dominates nothing later
            self.values.own(arg)
        with self.values.side_path():
            if self.guard is not TRUE:  # LLVM also skips what only this needs
                any_lane = self.let(f"icmp ne i32 {self.mask}, 0")
                code.do(f"br i1 {any_lane}, label %{some}, label %{done}")
                code.start(some)
            addresses = self.locate_runs() if self.runs else []
            if self.runs and self._needs_every_lane():
                self.tests.append(self.let(f"icmp eq i32 {self.mask}, {WHOLE_WARP}"))
            if self.tests:
                code.expect(self.passes(), fast, slow)
                code.start(slow)
            if self.tests or not self.runs:
                with self.values.side_path():
                    self._call_routine()
            if self.tests:
                code.do(f"br label %{done}")
                code.start(fast)
            for run, address in zip(self.runs, addresses):
                self._store_run(run, self.pointer_to(address))
        if self.tests or self.guard is not TRUE:
            code.do(f"br label %{done}")
            code.start(done)

    @property
    def _is_one_place(self) -> bool:
        return len(self.runs) == 1 and self.runs[0].span == 1

    def _needs_every_lane(self) -> bool:
        """Idle lanes' cells may be written back only in a window."""
        is_masked = self.has_masked_moves or self._is_one_place or bool(self.window)
        return self.mask != WHOLE_WARP and not is_masked

    def _call_routine(self) -> None:
        element = self.bundle.element
        for n, x in enumerate(self.data):
            row = self.code.field("worker", "data", n * LANES * element.size)
            self.code.do(f"store {lanes(element)} {self.values.vector(x)}, ptr {row}, align 32")
        places = [lane * element.size for lane in range(LANES)]
        self.call_routine(self.code.field("worker", "data"), places, [0])

    def _store_run(self, run: Run, pointer: str) -> None:
        code, element, count = self.code, self.bundle.element, self.bundle.count
        if self._is_one_place:  # the first lane wins
            for n, x in enumerate(self.data):
                cell = self.let(f"getelementptr {scalar(element)}, ptr {pointer}, i32 {n}")
                first = self.values.in_lane(x, code.first_lane(self.mask))
                code.do(f"store {scalar(element)} {first}, ptr {cell}, align 1")
            return
        picks = [n * LANES + lane for lane in run.owners(0) for n in range(count)]
        whole = code.concatenate(element, [(self.values.vector(x), LANES) for x in self.data])
        type, is_partial = lanes(element, len(picks)), self.mask != WHOLE_WARP
        data = code.shuffle(lanes(element, LANES * count), whole, picks)
        if is_partial and self.has_masked_moves:
            arguments = (type, data), ("ptr", pointer), self.active_cells(run)
            code.do(code.call(self.masked("store", run, self.bundle.first), "void", *arguments))
            return
        if (is_partial and self.window) or run.has_gaps:
            old, active = code.overwritten(type, pointer), " ".join(self.active_cells(run))
            data = self.let(f"select {active}, {type} {data}, {type} {old}")
        code.do(f"store {type} {data}, ptr {pointer}, align 1")
