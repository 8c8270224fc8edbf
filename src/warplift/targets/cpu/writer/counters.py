"""Writes the probes of a kernel that is being counted.

A probe at most stores its operands in a buffer. One routine then works through the buffer, so a
kernel of thousands of probes has few calls to keep its vectors across, and compiles quickly.
"""

from enum import IntEnum

import numpy as np

from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.types import I32, I64
from warplift.passes.legalize.pointers import SHARED_WINDOW
from warplift.targets.cpu import abi
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.writer.code import lanes, listed
from warplift.targets.cpu.writer.template import fill
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.llvm import emits

CONSTANT_WINDOW = 0x7FF3 << 48  # where the places of constants are taken to lie
LONGEST_DISTANCE = 4096  # the histogram's last bin holds this reuse distance and all beyond
_BUFFERED_EVENTS = 64


class Event(IntEnum):
    ISSUED = 0
    WROTE = 1
    WROTE_UNIFORM = 2  # the shapes prove the word to be the same in all lanes
    CHOSE = 3
    TOUCHED = 4


def _words(*names: str) -> list[tuple[str, str]]:
    return [(name, "u8") for name in names]


# What is known of a probe beforehand, and what it leaves in the buffer if it needs to.
PROBE = np.dtype([
    ("kind", "u1"), ("guarded", "u1"), ("size", "u1"), ("request", "u1"), ("instruction", "u4"),
])  # fmt: skip
EVENT = np.dtype([("operands", "u8", abi.LANES), ("enabled", "u4"), ("padding", "u1", 60)])

# What one instruction has done. Some or all of the active lanes are enabled by its guard.
TALLY = np.dtype(_words(
    "issued", "active_lanes", "enabled_lanes", "any_enabled", "divided",
    "results", "result_lanes", "distinct_results", "uniform_results",
    "global_requests", "sectors", "shared_requests", "shared_conflicts",
))  # fmt: skip

# A stretch of memory, and a bit for each of its bytes that is touched. All workers share these.
MAP = np.dtype(_words("start", "size", "bits"))

# One per warp, on a clock of its own instructions. When it last used each register follows it.
HISTORY = np.dtype(_words("clock", "started", "active"))

# One per worker. Instruction n uses the registers in `registers` from `firsts[n]` to the next.
COUNTERS = np.dtype([
    ("events", EVENT, _BUFFERED_EVENTS),
    *_words("tallies", "firsts", "registers", "histories", "history_bytes"),
    *_words("maps", "maps_end", "last_map", "distance_sum"),
    ("distances", "u8", LONGEST_DISTANCE + 1),
])  # fmt: skip

abi.STRUCTS.update(
    probe=PROBE, event=EVENT, tally=TALLY, map=MAP, history=HISTORY, counters=COUNTERS
)


def counting_routines() -> str:
    constants = {event.name: event.value for event in Event}
    constants |= {f"{name}_bytes": abi.STRUCTS[name].itemsize for name in ("event", "tally", "map")}
    constants |= {"uses_at": HISTORY.itemsize, "longest_distance": LONGEST_DISTANCE}
    text = fill("counters", shared_window=SHARED_WINDOW, **constants)
    neighbours = listed(I32, *(max(lane - 1, 0) for lane in range(abi.LANES)))
    for type in (I32, I64):
        numbers = listed(type, *range(abi.LANES))
        text += fill("leaders", type=type, numbers=numbers, neighbours=neighbours)
    return text


class CounterWriter(OpWriter):
    def __init__(self, values: LaneValues) -> None:
        super().__init__(values)
        self._pending: list[tuple[int, ...]] = []  # a PROBE for each event in the buffer

    def start(self) -> None:
        """Writes what the function's entry needs."""
        self.code.do(f"%counters = load ptr, ptr {self.code.field('worker', 'counters')}")
        arguments = "ptr %counters, ptr %warp, i32 %index, i32 %position, i32 %lanes"
        self.code.do(f"%history = call ptr @find_history({arguments})")

    def flush(self) -> None:
        """Counts the events in the buffer. A block must end with this, as they share its mask."""
        if self._pending:
            probes, self._pending = np.array(self._pending, PROBE).view(np.int64), []
            table = self.code.table("probes", "i64", probes.tolist())
            arguments = f"ptr %counters, ptr %history, i32 {self.values.mask}, ptr {table}"
            self.code.do(f"call void @count_events({arguments}, i32 {len(probes)})")

    def _store(self, field: str, operand: str) -> None:
        offset = (len(self._pending) - 1) * EVENT.itemsize + abi.offset_of("event", field)
        pointer = self.code.field("counters", "events", offset)
        self.code.do(f"store {operand}, ptr {pointer}, align 8")

    def _add(self, kind: Event, number: int, enabled: str, size: int = 0, request: int = 0) -> None:
        if len(self._pending) == _BUFFERED_EVENTS:
            self.flush()
        guarded = enabled != self.values.mask
        self._pending.append((kind, guarded, size, request, number))
        if guarded:
            self._store("enabled", f"i32 {enabled}")

    @emits(ops.ISSUED)
    def issued(self, value: Value) -> None:
        self._add(Event.ISSUED, value.imm, self.values.enabled_by(value.args[0]))

    @emits(ops.WROTE)
    def wrote(self, value: Value) -> None:
        word, enabled = value.args[0], self.values.enabled_by(value.args[1])
        if self.values.shapes[word].uniform:
            self._add(Event.WROTE_UNIFORM, value.imm, enabled)
        else:
            self._add(Event.WROTE, value.imm, enabled)
            self._store("operands", f"{lanes(I32)} {self.values.vector(word)}")

    @emits(ops.CHOSE)
    def chose(self, value: Value) -> None:
        self._add(Event.CHOSE, value.imm, self.values.mask)
        self._store("operands", f"{lanes(I32)} {self.values.vector(value.args[0])}")

    @emits(cpu.TOUCHED, ops.LOOKED_UP)
    def touched(self, value: Value) -> None:
        (address, guard), (instruction, size, request) = value.args, value.attr_as(ops.Touch)
        values = self.values
        values.wide, enabled = not values.shapes[address].uniform, values.enabled_by(guard)
        if not values.wide:  # lane 0 can stand for all
            enabled = self.let(f"zext i1 {self.let(f'icmp ne i32 {enabled}, 0')} to i32")
        name, type = values.operand(address), values.type(I64)
        if value.op is ops.LOOKED_UP:
            place = self.let(f"zext {values.typed(address)} to {type}")
            name = self.let(f"or {type} {place}, {values.number(I64, CONSTANT_WINDOW)}")
        self._add(Event.TOUCHED, instruction, enabled, size, request)
        self._store("operands", f"{type} {name}")
