"""Opens a bundle of loads, and reads its members. `bundles.py` says what those mean."""

from collections import Counter
from functools import cached_property

from warplift.ir.core import TRUE, Value
from warplift.ir.types import I8, I32, Type
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.bundles import elements_of
from warplift.targets.cpu.coalescing import Run
from warplift.targets.cpu.writer.access import Access
from warplift.targets.cpu.writer.code import WHOLE_WARP, lanes, scalar
from warplift.targets.cpu.writer.single_moves import loader, quad_loader

_PAGE = 4096  # no system has smaller ones
_QUAD = 16  # bytes of four words
_SHUFFLED = 16  # the bytes within which x86 can pick any


class Loads(Access):
    pointers: dict[int, list[str]]  # to each run, for the members at a distance
    _quads: dict[tuple[Run, int], str]  # that have been read, by their run and their start

    def open(self) -> bool:
        """True if it uses the stage."""
        bundle, self._quads = self.bundle, {}
        if not self.runs:
            self._call_routine()
            return True
        addresses = self.locate_runs()
        if self._must_skip_idle_lanes and not self._is_masked:
            self.tests.append(self._are_mapped(addresses))
        distances = [bundle.least] if bundle.overlaid else bundle.distances.values()
        self.pointers = {
            distance: [self.beyond(self.pointer_to(a), distance - bundle.least) for a in addresses]
            for distance in distances
        }
        if bundle.is_regular and not self.tests:
            return False
        self._test_or_stage()
        return True

    def _test_or_stage(self) -> None:
        code, bundle = self.code, self.bundle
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

    def read(self, member: Value, is_extended: bool) -> list[str]:
        """`is_extended` if all its users fill it out to a word with zeros."""
        if is_extended and self._can_read_as_words():
            elements = [self._read_as_words(member)]
        elif self._shares_quad(member):
            elements = [self._read_from_quad(member)]
        elif self.bundle.in_place:
            elements = self._read_runs(member, self.values.wide)
        else:
            elements = self._read_rows(member)
        if self.guard is TRUE:
            return elements
        # With no lane enabled, the stage may never have been written.
        return [
            self.let(f"freeze {self.values.type(elements_of(member)[0])} {x}") for x in elements
        ]

    @property
    def _must_skip_idle_lanes(self) -> bool:
        return not self.checked and self.mask != WHOLE_WARP

    @property
    def _is_masked(self) -> bool:
        can_be = self.code.has_masked_moves and all(run.contiguous for run in self.runs)
        return can_be and self._must_skip_idle_lanes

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

    def _staged_runs(self, distance: int) -> list[str]:
        start = self.bundle.staged_at + self.bundle.member_place(distance)
        places = self.bundle.run_places()[:-1] if self.bundle.in_place else []
        return [self.beyond("%stage", start + place) for place in places]

    def _rows(self, member: Value) -> list[str]:
        bundle = self.bundle
        start = bundle.staged_at + bundle.member_place(bundle.distances[member])
        step = LANES * bundle.element.size
        return [self.beyond("%stage", start + n * step) for n in range(bundle.count)]

    def _read_rows(self, member: Value) -> list[str]:
        element, rows = elements_of(member)[0], self._rows(member)
        if not self.values.wide:  # any active lane has it
            lane = self.let(f"urem i32 {self.code.first_lane(self.mask)}, {LANES}")
            rows = [self.let(f"getelementptr {scalar(element)}, ptr {x}, i32 {lane}") for x in rows]
        return [self.let(f"load {self.values.type(element)}, ptr {row}, align 1") for row in rows]

    def _call_routine(self) -> None:
        bundle = self.bundle
        places = list(map(bundle.member_place, bundle.distances.values()))
        self.call_routine(self.beyond("%stage", bundle.staged_at), bundle.lane_places(), places)

    def _copy_to_stage(self) -> None:
        for member in self.bundle.distances:
            type = lanes(elements_of(member)[0])
            for row, element in zip(self._rows(member), self._read_runs(member, wide=True)):
                self.code.do(f"store {type} {element}, ptr {row}, align 1")

    def _pointers_of(self, member: Value) -> list[str]:
        least, distance = self.bundle.least, self.bundle.distances[member]
        if not self.bundle.overlaid:
            return self.pointers[distance]
        return [self.beyond(pointer, distance - least) for pointer in self.pointers[least]]

    def _read_runs(self, member: Value, wide: bool) -> list[str]:
        (element, _), pointers = elements_of(member), self._pointers_of(member)
        if not wide:
            return self._read_one(element, pointers[0])
        parts = [self._read_run(member, *each) for each in zip(self.runs, pointers)]
        lengths = [run.lanes for run in self.runs]
        return [self.code.concatenate(element, [*zip(each, lengths)]) for each in zip(*parts)]

    def _read_one(self, element: Type, pointer: str) -> list[str]:
        cells = (self.beyond(pointer, n * element.size) for n in range(self.bundle.count))
        return [self.let(f"load {scalar(element)}, ptr {cell}, align 1") for cell in cells]

    def _read_run(self, member: Value, run: Run, pointer: str) -> list[str]:
        """In memory, each lane's elements lie side by side."""
        code, (element, count) = self.code, elements_of(member)
        type = lanes(element, run.span * count)
        if self._is_masked:
            active = self.active_cells([lane for lane in run.owners(LANES) for _ in range(count)])
            name = self.masked("load", element, run.span * count)
            whole = self.let(
                code.call(name, type, ("ptr", pointer), active, (type, "zeroinitializer"))
            )
        elif run.is_sparse:
            cells = self.cells(run, element)
            call = f"call {cells.type} {code.function(loader(cells))}"
            starts = [self.beyond(pointer, n * element.size) for n in range(count)]
            return [self.let(f"{call}(ptr {start})") for start in starts]
        elif run.span == 1:
            return [code.splat(element, x, run.lanes) for x in self._read_one(element, pointer)]
        else:
            whole = self.let(f"load {type}, ptr {pointer}, align 1")
        return [
            code.shuffle(type, whole, [p * count + n for p in run.places]) for n in range(count)
        ]

    # Fields of records, four at a time

    @cached_property
    def _members_by_quad(self) -> Counter[int]:
        bundle = self.bundle
        has_words = bundle.size == 4 and bundle.extent >= _QUAD
        is_sparse = all(run.is_sparse and run.lanes in (8, 16, 32) for run in self.runs)
        distances = bundle.distances.values() if bundle.overlaid and has_words and is_sparse else ()
        return Counter((distance - bundle.least) // _QUAD for distance in distances)

    def _shares_quad(self, member: Value) -> bool:
        offset = self.bundle.distances[member] - self.bundle.least
        return self._members_by_quad[offset // _QUAD] > 1

    def _read_from_quad(self, member: Value) -> str:
        code, bundle, parts = self.code, self.bundle, []
        offset = bundle.distances[member] - bundle.least
        start = min(offset // _QUAD * _QUAD, bundle.extent - _QUAD)
        for run, pointer in zip(self.runs, self.pointers[bundle.least]):
            cells = self.cells(run, I32)
            if (run, start) not in self._quads:
                call = f"call {cells.quad_type} {code.function(quad_loader(cells))}"
                self._quads[run, start] = self.let(f"{call}(ptr {self.beyond(pointer, start)})")
            quad = f"{cells.quad_type} {self._quads[run, start]}"
            parts.append((self.let(f"extractvalue {quad}, {(offset - start) // 4}"), run.lanes))
        words = code.concatenate(I32, parts)
        return self.let(f"bitcast {lanes(I32)} {words} to {lanes(member.type)}")

    # Bytes and halves, straight into words. LLVM would first pack them, and then spread them again.

    def _can_read_as_words(self) -> bool:
        if not self.bundle.in_place or not self.values.wide or self._is_masked:
            return False
        size = self.bundle.size
        return all(
            run.lanes % 8 == 0
            and (run.contiguous or run.span * size >= _SHUFFLED)
            and all((max(four) - min(four) + 1) * size <= _SHUFFLED for four in _fours(run))
            for run in self.runs
        )

    def _read_as_words(self, member: Value) -> str:
        parts = []
        for run, pointer in zip(self.runs, self._pointers_of(member)):
            if run.contiguous:
                parts += [
                    self._extend_eight(member.type, pointer, n) for n in range(0, run.lanes, 8)
                ]
            else:
                fours = _fours(run)
                parts += [
                    self._pick_eight(run, pointer, *two) for two in zip(fours[::2], fours[1::2])
                ]
        words = self.code.concatenate(I32, [(part, 8) for part in parts])
        return self.let(f"trunc {lanes(I32)} {words} to {lanes(member.type)}")

    def _extend_eight(self, type: Type, pointer: str, first: int) -> str:
        narrow = lanes(type, 8)
        loaded = self.let(f"load {narrow}, ptr {self.beyond(pointer, first * type.size)}, align 1")
        return self.let(f"zext {narrow} {loaded} to {lanes(I32, 8)}")

    def _pick_eight(self, run: Run, pointer: str, *fours: tuple[int, ...]) -> str:
        size, halves, picks = self.bundle.size, [], []
        for half, four in enumerate(fours):
            start = min(min(four) * size, run.span * size - _SHUFFLED)
            place = self.beyond(pointer, start)
            halves.append(
                (self.let(f"load {lanes(I8, _SHUFFLED)}, ptr {place}, align 1"), _SHUFFLED)
            )
            firsts = [half * _SHUFFLED + place * size - start for place in four]
            picks += [
                first + n if n < size else 2 * _SHUFFLED for first in firsts for n in range(4)
            ]
        type = lanes(I8, 2 * _SHUFFLED)
        picked = self.code.shuffle(
            type, self.code.concatenate(I8, halves), picks, "zeroinitializer"
        )
        return self.let(f"bitcast {type} {picked} to {lanes(I32, 8)}")


def _fours(run: Run) -> list[tuple[int, ...]]:
    return [run.places[n : n + 4] for n in range(0, run.lanes, 4)]
