"""Writes the probes of a kernel that is being counted."""

from enum import IntEnum

import numpy as np

from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.types import I32, I64
from warplift.passes.legalize.pointers import SHARED_WINDOW
from warplift.targets.cpu import abi
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.writer.code import lanes, listed
from warplift.targets.cpu.writer.probes import BUFFERED_EVENTS, EVENT, ProbeWriter
from warplift.targets.cpu.writer.template import fill
from warplift.targets.llvm import emits

CONSTANT_WINDOW = 0x7FF3 << 48  # where the places of constants are taken to lie
LONGEST_DISTANCE = 4096  # the histogram's last bin holds this reuse distance and all beyond


class Event(IntEnum):
    ISSUED = 0
    WROTE = 1
    WROTE_UNIFORM = 2  # the shapes prove the word to be the same in all lanes
    CHOSE = 3
    TOUCHED = 4
    MOVED = 5


def _words(*names: str) -> list[tuple[str, str]]:
    return [(name, "u8") for name in names]


# What one instruction has done. Some or all of the active lanes are enabled by its guard.
TALLY = np.dtype(_words(
    "issued", "active_lanes", "enabled_lanes", "any_enabled", "divided",
    "results", "result_lanes", "distinct_results", "uniform_results",
    "global_requests", "sectors", "shared_requests", "shared_conflicts", "moved_bytes",
))  # fmt: skip

# A stretch of memory, and a bit for each of its bytes that is touched. All cores share these.
MAP = np.dtype(_words("start", "size", "bits"))

# One per warp, on a clock of its own instructions. When it last used each register follows it.
HISTORY = np.dtype(_words("clock", "started", "active"))

# One per core, which has the workers from `first_worker` on.
# Instruction n uses the registers in `registers` from `firsts[n]` to the next.
COUNTERS = np.dtype([
    ("events", EVENT, BUFFERED_EVENTS),
    *_words("tallies", "firsts", "registers", "histories", "history_bytes"),
    *_words("first_worker", "block_bytes", "warps"),
    *_words("maps", "maps_end", "last_map", "distance_sum"),
    ("distances", "u8", LONGEST_DISTANCE + 1),
])  # fmt: skip

abi.STRUCTS.update(tally=TALLY, map=MAP, history=HISTORY, counters=COUNTERS)


class CounterWriter(ProbeWriter):
    def routines(self) -> str:
        constants = {event.name: event.value for event in Event}
        sized = "event", "tally", "map"
        constants |= {f"{name}_bytes": abi.STRUCTS[name].itemsize for name in sized}
        constants |= {"uses_at": HISTORY.itemsize, "longest_distance": LONGEST_DISTANCE}
        text = fill("counters", shared_window=SHARED_WINDOW, **constants)
        neighbours = listed(I32, *(max(lane - 1, 0) for lane in range(abi.LANES)))
        for type in (I32, I64):
            numbers = listed(type, *range(abi.LANES))
            text += fill("leaders", type=type, numbers=numbers, neighbours=neighbours)
        return text

    def start(self) -> None:
        super().start()
        arguments = "ptr %counters, ptr %worker, i32 %index, i32 %position"
        self.code.do(f"%history = call ptr @find_history({arguments})")

    def _handle(self, events: str) -> None:
        self.code.do(f"call void @count_events(ptr %counters, ptr %history, {events})")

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

    @emits(ops.CHOSE, ops.MOVED)
    def report_word(self, value: Value) -> None:
        self._add(Event[value.op.name.upper()], value.imm, self.values.mask)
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
