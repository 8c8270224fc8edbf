"""What the writers of counters and of traces share.

A probe at most stores its operands in a buffer. One routine then works through the buffer, so a
kernel of thousands of probes has few calls to keep its vectors across, and compiles quickly.
"""

import numpy as np

from warplift.targets.cpu import abi
from warplift.targets.cpu.writer.values import LaneValues, OpWriter

BUFFERED_EVENTS = 64

# What is known of a probe beforehand, and what it leaves in the buffer if it needs to.
PROBE = np.dtype([
    ("kind", "u1"), ("guarded", "u1"), ("size", "u1"), ("request", "u1"), ("instruction", "u4"),
])  # fmt: skip
EVENT = np.dtype([("operands", "u8", abi.LANES), ("enabled", "u4"), ("padding", "u1", 60)])

abi.STRUCTS.update(probe=PROBE, event=EVENT)


class ProbeWriter(OpWriter):
    """A worker's `counters` leads to a record, which starts with the buffer."""

    def __init__(self, values: LaneValues) -> None:
        super().__init__(values)
        self._pending: list[tuple[int, ...]] = []  # a PROBE for each event in the buffer

    def routines(self) -> str:
        """The functions that the probes call."""
        raise NotImplementedError

    def _handle(self, events: str) -> None:
        """Calls one, with the operands `events`: the active lanes, the probes and their number."""
        raise NotImplementedError

    def start(self) -> None:
        """Writes what the function's entry needs. At position 0 the warp is new."""
        self.code.do(f"%counters = load ptr, ptr {self.code.field('worker', 'counters')}")
        place, is_new = self.code.field("warp", "alive"), self.let("icmp eq i32 %position, 0")
        alive = self.let(
            f"select i1 {is_new}, i32 %lanes, i32 {self.let(f'load i32, ptr {place}')}"
        )
        self.code.do(f"store i32 {alive}, ptr {place}")

    def flush(self) -> None:
        """Empties the buffer. A block must end with this, as its events share its mask."""
        if self._pending:
            probes, self._pending = np.array(self._pending, PROBE).view(np.int64), []
            table = self.code.table("probes", "i64", probes.tolist())
            self._handle(f"i32 {self.values.mask}, ptr {table}, i32 {len(probes)}")

    def _store(self, field: str, operand: str) -> None:
        offset = (len(self._pending) - 1) * EVENT.itemsize + abi.offset_of("event", field)
        pointer = self.let(f"getelementptr i8, ptr %counters, i64 {offset}")
        self.code.do(f"store {operand}, ptr {pointer}, align 8")

    def _add(self, kind: int, number: int, enabled: str, size: int = 0, request: int = 0) -> None:
        if len(self._pending) == BUFFERED_EVENTS:
            self.flush()
        guarded = enabled != self.values.mask
        self._pending.append((kind, guarded, size, request, number))
        if guarded:
            self._store("enabled", f"i32 {enabled}")
