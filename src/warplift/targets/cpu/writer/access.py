"""What loads, stores and atomics share: their addresses, their tests, and the call of a routine.

An access is tried as a few *runs* of lanes that lie close together, with one vector move for each.
Tests at run time guard what the shapes do not prove, the bounds among them. When one fails, or
there are no runs, a shared routine moves each lane's data and reports any fault. That is far less
code for LLVM to compile than a gather in place.
"""

from functools import reduce

from warplift.ir.core import Value
from warplift.ir.types import I1, I32, I64, INTEGERS, Type
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES, LAST, aligned, offset_of
from warplift.targets.cpu.bundles import Bundle
from warplift.targets.cpu.coalescing import Run
from warplift.targets.cpu.layout import REGION_CACHE, Layout
from warplift.targets.cpu.ops import Memory
from warplift.targets.cpu.writer.access_routines import LaneAccess
from warplift.targets.cpu.writer.code import INVARIANT, MASK, lanes, listed
from warplift.targets.cpu.writer.single_moves import Cells
from warplift.targets.cpu.writer.values import LaneValues
from warplift.targets.preparation import stored_as

_CONTEXT = "ptr %launch, ptr %worker, ptr %shared, ptr %stacks"
_WINDOWS = {Memory.SHARED: "%shared", Memory.LOCAL: "%stacks"}
_LINE, _FURTHEST_AHEAD, _MOST_PREFETCHED = 64, 2048, 16  # bytes, bytes and lines of the cache


class Access:
    """A bundle as it is written."""

    def __init__(
        self,
        values: LaneValues,
        layout: Layout,
        routines: dict[LaneAccess, str],
        bundle: Bundle,
        checked: bool,
    ) -> None:
        self.values, self.code, self.let = values, values.code, values.let
        self.layout, self.routines, self.bundle = layout, routines, bundle
        self.place, self.shape, self.runs = bundle.place, bundle.shape, bundle.runs
        self.base, self.index, self.guard, *self.data = bundle.first.args  # of one member
        self.sites = [layout.add_site(member) for member in bundle.distances]
        self.window = _WINDOWS.get(self.place.memory)
        # Windows always are checked, as the test is cheap and lets idle lanes be read too.
        is_global = self.place.memory is Memory.GLOBAL
        self.checked = checked if is_global else self.place.memory is not Memory.TRUSTED
        self.must_test = self.checked and not all(map(self._is_safe, bundle.distances))
        self.tests: list[str] = []  # what the runs need to be true
        self.mask = values.enabled_by(self.guard)
        if self.place.volatile:
            self.code.do('fence syncscope("singlethread") seq_cst')

    def passes(self) -> str:
        return reduce(lambda x, y: self.let(f"and i1 {x}, {y}"), self.tests)

    # Addresses

    def locate_runs(self) -> list[str]:
        """The lowest address of each, among all the members. It also makes their tests."""
        values, shape, least = self.values, self.shape, self.bundle.least
        if shape.offsets is not None:
            lane_0 = self._address(values.own(self.index), min(shape.offsets), max(shape.offsets))
            starts = [(lane_0, shape.offsets[run.first] * self.place.scale) for run in self.runs]
        else:
            assert shape.stride is not None
            if not shape.proved:
                self._test_stride(shape.stride, values.shapes.row)
            reach = sorted((0, shape.stride * (values.shapes.row - 1)))
            indices = [values.at_lane(self.index, run.first) for run in self.runs]
            starts = [(self._address(index, *reach), 0) for index in indices]
        addresses = [
            self.let(f"add i64 {start}, {offset + run.start + least}")
            for run, (start, offset) in zip(self.runs, starts)
        ]
        if self.must_test:
            self._test_bounds(addresses)
        is_update = bool(self.data) and self.bundle.has_gaps  # of records that were just loaded
        if self.place.memory is Memory.GLOBAL and shape.stride and not is_update:
            self._prefetch(addresses, shape.stride * self.place.scale)
        return addresses

    def _prefetch(self, addresses: list[str], step: int) -> None:
        """What the block after next is likely to want; in a loop, what the next warp is.

        A block touches too many rows, and too little of each, for the CPU to foresee that.
        """
        shapes = self.values.shapes
        in_loop = self.bundle.first.block in shapes.schedule.innermost
        threads = shapes.row if in_loop else 2 * self.layout.block[0]
        ahead = min(max(abs(step) * threads, _LINE if in_loop else 2 * _LINE), _FURTHEST_AHEAD)
        lines = [
            (address, (ahead if step > 0 else -ahead) + offset)
            for run, address in zip(self.runs, addresses)
            for offset in range(0, run.span * self.bundle.size, _LINE)
        ]
        for address, offset in lines[:_MOST_PREFETCHED]:
            pointer = "ptr", self.pointer_to(self.let(f"add i64 {address}, {offset}"))
            to_read_soon = ("i32", "0"), ("i32", "3"), ("i32", "1")
            self.code.do(self.code.call("llvm.prefetch.p0", "void", pointer, *to_read_soon))

    def pointer_to(self, address: str) -> str:
        if self.window:
            return self.let(f"getelementptr i8, ptr {self.window}, i64 {address}")
        return self.let(f"inttoptr i64 {address} to ptr")

    def beyond(self, pointer: str, offset: int) -> str:
        return self.let(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def _address(self, index: str, least: int, most: int) -> str:
        """Of one lane, whose neighbours' indices are between `least` and `most` further on."""
        if self.index.type is I32:
            for offset in sorted({least, most} - {0}) if self.bundle.may_wrap else ():
                order = "us"[self.place.signed] + ("lt" if offset > 0 else "gt")
                other = self.let(f"add i32 {index}, {offset}")
                self.tests.append(self.let(f"icmp {order} i32 {index}, {other}"))
            index = self.let(f"{'sext' if self.place.signed else 'zext'} i32 {index} to i64")
        scaled = self.let(f"mul i64 {index}, {self.place.scale}")
        return self.let(f"add i64 {self.values.own(self.base)}, {scaled}")

    def _test_stride(self, stride: int, row: int) -> None:
        vector, type = self.values.own(self.index), lanes(self.index.type)
        leaders = self.code.shuffle(type, vector, [n - n % row for n in range(LANES)])
        steps = listed(self.index.type, *(stride * (n % row) for n in range(LANES)))
        astray = self.let(f"icmp ne {type} {vector}, {self.let(f'add {type} {leaders}, {steps}')}")
        failing = self.let(f"and i32 {self.mask}, {self.code.to_bits(astray)}")
        self.tests.append(self.let(f"icmp eq i32 {failing}, 0"))

    # Bounds

    def _is_safe(self, member: Value) -> bool:
        """Whether every lane's address is known to be good, active or not."""
        table, reach = self.values.shapes.table(member.args[1]), self.bundle.size
        # A guessed stride is tested only in active lanes, so its runs may go beyond the table.
        if not self.window or table is None or (self.runs and not self.shape.exact):
            return False
        if self.place.needed and member.op is cpu.LOAD:  # the rest lies in shared memory's padding
            reach = self.place.needed.bit_length()
        bounds = self.layout.bounds(self.place)
        inside = int(table.min()) >= bounds.start and int(table.max()) + reach <= bounds.stop
        return inside and not (table % self.bundle.size).any()

    def _test_bounds(self, addresses: list[str]) -> None:
        start, places = self._region()
        for address in addresses:
            # Rotated, an offset that is out of line is also out of range.
            offset = ("i64", self.let(f"sub i64 {address}, {start}"))
            shift = ("i64", str(self.bundle.size.bit_length() - 1))
            place = self.let(self.code.call("llvm.fshr.i64", "i64", offset, offset, shift))
            self.tests.append(self.let(f"icmp ult i64 {place}, {places}"))

    def _region(self) -> tuple[str, str]:
        """A start, and the number of places from there at which a run fits."""
        size = self.bundle.size
        if self.window:
            bounds = self.layout.bounds(self.place)
            first = aligned(bounds.start, size)
            unusable = first + self.bundle.span - size
            if not self.layout.ends_with_launch(self.place):
                return str(first), str(max(bounds.stop - unusable, 0) // size)
            end = self.let(f"load i64, ptr {self.code.field('worker', 'shared_bytes')}{INVARIANT}")
            room = self.code.call("llvm.usub.sat.i64", "i64", ("i64", end), ("i64", str(unusable)))
            return str(first), self.let(f"udiv i64 {self.let(room)}, {size}")
        last = REGION_CACHE + LAST.itemsize * self.sites[0]
        start, places = (
            self.let(f"getelementptr i8, ptr %worker, i64 {last + offset_of('last', name)}")
            for name in ("start", "places")
        )
        return self.let(f"load i64, ptr {start}"), self.let(f"load i64, ptr {places}")

    # Moves of some lanes

    def cells(self, run: Run, element: Type) -> Cells:
        return Cells(element, tuple(place * self.bundle.size for place in run.places))

    def active_cells(self, owners: list[int]) -> tuple[str, str]:
        """The type and the name of a vector with an i1 for each lane named, or false for 32."""
        vector = self.code.shuffle(MASK, self.code.to_vector(self.mask), owners, "zeroinitializer")
        return lanes(I1, len(owners)), vector

    @staticmethod
    def masked(verb: str, element: Type, count: int) -> str:
        return f"llvm.masked.{verb}.v{count}{stored_as(element)}.p0"

    # The routine

    def call_routine(self, items: str, places: list[int], member_places: list[int]) -> None:
        """Each lane's data is at `items`, plus its own place and that of the member."""
        code, bundle, element = self.code, self.bundle, self.bundle.element
        is_load = bundle.first.op is cpu.LOAD
        # Whole warps are likely to reach the routine of an irregular access, so it gets more code.
        is_plain = self.place.memory is not Memory.GENERIC and not self.place.volatile
        at_once = not bundle.is_regular and (is_plain or bool(self.place.atomic and self.window))
        kind = LaneAccess(
            bundle.first.op,
            self.place,
            self.index.type,
            element if self.place.atomic else INTEGERS[element.bits],
            max(bundle.count, len(self.data)),
            self.must_test,
            side_by_side=is_load and bundle.in_place and bundle.count > 1,
            extent=bundle.extent if at_once and self.place.scale > 0 else 0,
        )
        name = self.routines.setdefault(kind, f"@access{len(self.routines)}")
        pattern = code.table("pattern", I64, [*self._pass_indices(), *places])
        distances = (distance - bundle.least for distance in bundle.distances.values())
        each = (n for member in zip(self.sites, distances, member_places) for n in member)
        members = code.table("members", I32, [bundle.span, len(self.sites), *each])
        base = self.let(f"add i64 {self.values.own(self.base)}, {bundle.least}")
        details = f"i32 {self.mask}, i64 {base}, ptr {pattern}, ptr {members}, ptr {items}"
        (onward,) = code.new_labels("moved")
        succeeded = self.let(f"call preserve_mostcc i1 {name}({_CONTEXT}, {details})")
        code.expect(succeeded, onward, "stop")
        code.start(onward)

    def _pass_indices(self) -> list[int]:
        """Gives the mask that takes a lane to one whose index is stored, and each lane's offset."""
        code, values, type = self.code, self.values, self.index.type
        if not self.bundle.is_regular:
            vector, indices = values.vector(self.index), code.field("worker", "indices")
            code.do(f"store {lanes(type)} {vector}, ptr {indices}, align 64")
            return [-1] + [0] * LANES
        row, stride = LANES if self.shape.exact else values.shapes.row, self.shape.stride or 0
        for first in range(0, LANES, row):
            index = values.at_lane(self.index, first)
            code.do(
                f"store {type} {index}, ptr {code.field('worker', 'indices', first * type.size)}"
            )
        return [-row, *(self.shape.offsets or (stride * (n % row) for n in range(LANES)))]
