"""Writes a bundle of stores, or an atomic."""

from collections.abc import Callable
from itertools import combinations

from warplift.ir.core import TRUE, Value
from warplift.ir.types import I32
from warplift.targets.cpu.abi import LANES, aligned
from warplift.targets.cpu.coalescing import Run
from warplift.targets.cpu.writer.access import Access
from warplift.targets.cpu.writer.code import WHOLE_WARP, lanes, scalar
from warplift.targets.cpu.writer.single_moves import storer


class Stores(Access):
    def write(self) -> None:
        code, values = self.code, self.values
        for arg in (self.base, self.index, *self._rows):  # what follows dominates nothing later
            values.own(arg)
        some, done = code.new_labels("some", "done")
        if self.guard is not TRUE:  # LLVM also skips what only this needs
            code.do(
                f"br i1 {self.let(f'icmp ne i32 {self.mask}, 0')}, label %{some}, label %{done}"
            )
            code.start(some)
        with values.side_path():
            self._try_runs(done) if self.runs else self._call_routine()
        if self.tests or self.guard is not TRUE:
            code.do(f"br label %{done}")
            code.start(done)

    @property
    def _rows(self) -> list[Value]:
        return [x for member in self.bundle.distances for x in member.args[3:]]

    def _try_runs(self, done: str) -> None:
        code, addresses = self.code, self.locate_runs()
        if len(self.sites) > 1:
            self._test_apart(addresses)
        if self.tests:
            fast, slow = code.new_labels("fast", "slow")
            code.expect(self.passes(), fast, slow)
            code.start(slow)
            with self.values.side_path():
                self._call_routine()
            code.do(f"br label %{done}")
            code.start(fast)
        pointers = list(map(self.pointer_to, addresses))
        if len(self.runs) == 1 and self.bundle.span == self.bundle.size:
            self._store_first_lane(pointers[0])
        else:
            self._store_runs(pointers)

    def _test_apart(self, addresses: list[str]) -> None:
        """Where runs overlap, the later member must win, and only the routine keeps that order."""
        sizes = [len(self.bundle.owners(run)) * self.bundle.size for run in self.runs]
        for (x, x_size), (y, y_size) in combinations(zip(addresses, sizes), 2):
            to_last = self.let(f"add i64 {self.let(f'sub i64 {y}, {x}')}, {y_size - 1}")
            self.tests.append(self.let(f"icmp uge i64 {to_last}, {x_size + y_size - 1}"))

    def _store_runs(self, pointers: list[str]) -> None:
        """A cell that is not stored to may be written back only where no other core can write."""
        code, bundle = self.code, self.bundle
        is_sparse = not bundle.is_tiled and any(run.is_sparse for run in self.runs)
        if is_sparse or (bundle.has_gaps and not self.window and not code.has_masked_moves):
            self._each(self._store_singly, pointers)
        elif self.mask == WHOLE_WARP and not bundle.has_gaps:
            self._each(self._store_whole, pointers)
        elif code.has_masked_moves or self.window:
            self._each(self._store_masked if code.has_masked_moves else self._blend, pointers)
        else:  # without AVX-512 a masked store is slow, and takes only words. Most warps need none
            can_mask = code.has_masked_words and bundle.element.size >= 4
            every, some, stored = code.new_labels("every", "some", "stored")
            code.expect(self.let(f"icmp eq i32 {self.mask}, {WHOLE_WARP}"), every, some)
            partly = self._store_masked if can_mask else self._store_singly
            for label, store in ((every, self._store_whole), (some, partly)):
                code.start(label)
                with self.values.side_path():
                    self._each(store, pointers)
                code.do(f"br label %{stored}")
            code.start(stored)

    def _each(self, store: Callable[[Run, str], None], pointers: list[str]) -> None:
        for run, pointer in zip(self.runs, pointers):
            store(run, pointer)

    def _call_routine(self) -> None:
        code, element = self.code, self.bundle.element
        for n, x in enumerate(self._rows):
            row = code.field("worker", "data", n * LANES * element.size)
            code.do(f"store {lanes(x.type)} {self.values.vector(x)}, ptr {row}, align 32")
        places = [lane * element.size for lane in range(LANES)]
        members = [n * LANES * self.bundle.size for n in range(len(self.sites))]
        self.call_routine(code.field("worker", "data"), places, members)

    def _store_first_lane(self, pointer: str) -> None:
        type = scalar(self.bundle.element)
        for n, x in enumerate(self.data):
            cell = self.let(f"getelementptr {type}, ptr {pointer}, i32 {n}")
            first = self.values.in_lane(x, self.code.first_lane(self.mask))
            self.code.do(f"store {type} {first}, ptr {cell}, align 1")

    def _arrange(self, run: Run) -> tuple[str, list[int]]:
        """The data as it lies in memory, and the lane of each element, which is 32 in a gap."""
        code, element, count = self.code, self.bundle.element, self.bundle.count
        rows = [(self._as_element(x), LANES) for x in self._rows]
        picks, owners = [], []
        for owner in self.bundle.owners(run):
            member, lane = owner or (0, 0)
            picks += [(member * count + n) * LANES + lane for n in range(count)]
            owners += [lane if owner else LANES] * count
        whole = code.concatenate(element, rows)
        return code.shuffle(lanes(element, LANES * len(rows)), whole, picks), owners

    def _as_element(self, x: Value) -> str:
        """The members agree only in size."""
        own, wanted = lanes(x.type), lanes(self.bundle.element)
        vector = self.values.vector(x)
        return vector if own == wanted else self.let(f"bitcast {own} {vector} to {wanted}")

    def _store_whole(self, run: Run, pointer: str) -> None:
        data, owners = self._arrange(run)
        self.code.do(
            f"store {lanes(self.bundle.element, len(owners))} {data}, ptr {pointer}, align 1"
        )

    def _blend(self, run: Run, pointer: str) -> None:
        data, owners = self._arrange(run)
        type = lanes(self.bundle.element, len(owners))
        old, active = self.code.overwritten(type, pointer), " ".join(self.active_cells(owners))
        data = self.let(f"select {active}, {type} {data}, {type} {old}")
        self.code.do(f"store {type} {data}, ptr {pointer}, align 1")

    def _store_masked(self, run: Run, pointer: str) -> None:
        """Filled out to whole registers, which LLVM splits best."""
        code, element, (data, owners) = self.code, self.bundle.element, self._arrange(run)
        count = aligned(len(owners), 8)
        picks = [n % len(owners) for n in range(count)]
        filled = lanes(element, count), code.shuffle(lanes(element, len(owners)), data, picks)
        active = self.active_cells(owners + [LANES] * (count - len(owners)))
        name = self.masked("store", element, count)
        code.do(code.call(name, "void", filled, ("ptr", pointer), active))

    def _store_singly(self, run: Run, pointer: str) -> None:
        code, bundle = self.code, self.bundle
        cells, own = self.cells(run, bundle.element), list(range(run.first, run.first + run.lanes))
        name, offsets = code.function(storer(cells)), code.table("offsets", I32, cells.offsets)
        active = self.let(f"lshr i32 {self.mask}, {run.first}")
        for member, distance in bundle.distances.items():
            for n, x in enumerate(member.args[3:]):
                start = self.beyond(pointer, distance - bundle.least + n * bundle.element.size)
                data = (
                    f"{cells.type} {code.shuffle(lanes(bundle.element), self._as_element(x), own)}"
                )
                code.do(f"call void {name}(ptr {start}, {data}, i32 {active}, ptr {offsets})")
