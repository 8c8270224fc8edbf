"""Writes a bundle of stores, or an atomic."""

from warplift.ir.core import TRUE, Value
from warplift.targets.cpu.abi import LANES, aligned
from warplift.targets.cpu.coalescing import Run
from warplift.targets.cpu.writer.access import Access
from warplift.targets.cpu.writer.code import WHOLE_WARP, lanes, scalar


class Stores(Access):
    def write(self) -> None:
        code, values = self.code, self.values
        # What was in a gap may be written back only where no other CPU thread can write.
        if self.bundle.has_gaps and not self.window and not code.has_masked_moves:
            self.bundle.give_up_runs()
            self.runs = []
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
        is_one_place = len(self.runs) == 1 and self.bundle.span == self.bundle.size
        # Without AVX-512 a masked store is slow, and takes only words. Most warps need none.
        prefers_whole = not (code.has_masked_moves or self.window or is_one_place)
        whole = None
        if prefers_whole and self.mask != WHOLE_WARP:
            whole = self.let(f"icmp eq i32 {self.mask}, {WHOLE_WARP}")
            if not code.has_masked_words or self.bundle.element.size < 4:
                self.tests.append(whole)
                whole = None
        fast, slow, every, some, stored = code.new_labels("fast", "slow", "every", "some", "stored")
        if self.tests:
            code.expect(self.passes(), fast, slow)
            code.start(slow)
            with self.values.side_path():
                self._call_routine()
            code.do(f"br label %{done}")
            code.start(fast)
        pointers = list(map(self.pointer_to, addresses))
        if is_one_place:
            self._store_first_lane(pointers[0])
            return
        moves = [(pointer, *self._arrange(run)) for run, pointer in zip(self.runs, pointers)]
        if whole:
            code.expect(whole, every, some)
            code.start(some)
            for move in moves:
                self._store_masked(*move)
            code.do(f"br label %{stored}")
            code.start(every)
        is_partial = self.bundle.has_gaps or (self.mask != WHOLE_WARP and not prefers_whole)
        for move in moves:
            self._store_masked(*move) if is_partial and code.has_masked_moves else self._store(
                *move, is_partial
            )
        if whole:
            code.do(f"br label %{stored}")
            code.start(stored)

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

    def _store(self, pointer: str, data: str, owners: list[int], blends: bool) -> None:
        type = lanes(self.bundle.element, len(owners))
        if blends:
            old, active = self.code.overwritten(type, pointer), " ".join(self.active_cells(owners))
            data = self.let(f"select {active}, {type} {data}, {type} {old}")
        self.code.do(f"store {type} {data}, ptr {pointer}, align 1")

    def _store_masked(self, pointer: str, data: str, owners: list[int]) -> None:
        """Filled out to whole registers, which LLVM splits best."""
        code, element, count = self.code, self.bundle.element, aligned(len(owners), 8)
        picks = [n % len(owners) for n in range(count)]
        filled = lanes(element, count), code.shuffle(lanes(element, len(owners)), data, picks)
        active = self.active_cells(owners + [LANES] * (count - len(owners)))
        code.do(
            code.call(
                self.masked("store", element, count), "void", filled, ("ptr", pointer), active
            )
        )
