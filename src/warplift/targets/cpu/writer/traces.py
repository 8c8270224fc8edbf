"""Writes the probes of a kernel that is being traced, and the routine that prints their lines.

All of a line but its mask and its addresses is known beforehand. Lines go into one buffer in the
order in which they ran, and a list of *stretches* says which warp each part of it is from.
"""

from functools import cache

from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.types import I64
from warplift.targets.cpu.abi import LANES, offset_of
from warplift.targets.cpu.native.builder import Expr, FunctionBuilder
from warplift.targets.cpu.native.structs import Elements, Field, Link, Struct, nth
from warplift.targets.cpu.writer.code import lanes
from warplift.targets.cpu.writer.probes import BUFFERED_EVENTS, EVENT, PROBE, ProbeWriter
from warplift.targets.llvm import emits

EVENTS_BYTES = BUFFERED_EVENTS * EVENT.itemsize  # the `Recording` comes after these
MOVE_BYTES = 32  # text is copied in such pieces, so that many may be read or written past its end
ADDRESSES_BYTES = 22 * (LANES + 1)  # the most that one line's can take


class Template(Struct):
    """An instruction's line: a head with a gap for the mask, then any addresses, then a tail."""

    text = Field("ptr")
    mask_at = Field("i32")
    head_bytes = Field("i32")
    tail_bytes = Field("i32")
    exits = Field("i32")  # all ones if its lanes do


class Stretch(Struct):
    """Lines that one warp ran with no other between them. Its text follows the last one's."""

    block = Field("i64")  # counted along x first
    warp = Field("i32")
    end = Field("i32")
    lines = Field("i32")
    exited = Field("i32")


class Recording(Struct):
    templates = Link(Template)
    text = Field("ptr")
    stretch = Link(Stretch)  # the latest
    last_stretch = Field("ptr")
    drain = Field("ptr")  # a function that empties the text and the stretches
    text_limit = Field("i32")  # beyond which a buffer of events might not fit


class TraceWriter(ProbeWriter):
    def routines(self) -> str:
        return _routine()

    def _handle(self, events: str) -> None:
        self.code.do(f"call void @print_events(ptr %launch, ptr %worker, ptr %counters, {events})")

    @emits(ops.TRACED)
    def traced(self, value: Value) -> None:
        (guard, address), (instruction, has_address) = value.args, value.attr_as(ops.Step)
        self._add(has_address, instruction, self.values.enabled_by(guard))
        if has_address:
            self._store("operands", f"{lanes(I64)} {self.values.vector(address)}")


class _Printer:
    """Code that adds to the text. Each number is followed by a space."""

    def __init__(self, start: Expr) -> None:
        self.code, self.end = start.code, start.code.variable(start)

    def literal(self, text: str) -> None:
        self.end.get().store(self.code.listed("i8", list(text.encode())))
        self.end.set(self.end.get() + len(text))

    def copy(self, source: Expr, size: Expr) -> None:
        with self.code.loop(size, step=MOVE_BYTES) as at:
            (self.end.get() + at).store((source + at).load(f"<{MOVE_BYTES} x i8>"))
        self.end.set(self.end.get() + size)

    def unsigned(self, number: Expr, base: int) -> None:
        code = self.code
        left, place = code.variable(number // base), code.variable(self.end.get())
        with code.repeat(lambda: left.get().ne(0)):
            left.set(left.get() // base)
            place.set(place.get() + 1)
        first = self.end.get()
        self.end.set(place.get() + 1)
        left.set(number)
        with code.repeat(lambda: first.ule(place.get())):
            place.get().store(_digits(left.get() % base))
            left.set(left.get() // base)
            place.set(place.get() - 1)
        self.literal(" ")

    def signed(self, number: Expr) -> None:
        with self.code.when(number < 0):
            self.literal("-")
        self.unsigned((number < 0).select(-number, number), 10)

    def addresses(self, addresses: Elements, mask: Expr) -> None:
        """Form 1 is a base and a stride, and form 2 a base and each step to the next lane."""
        code = self.code
        with code.either(mask.eq(0)) as (idle, busy):
            with idle:
                self.literal("1 0x0 0 ")
            with busy:
                first = code.intrinsic("cttz", "i32", mask, code.const("i1", 1))
                is_even, last = _is_even(addresses, mask, first), code.variable(addresses[first])
                self.literal("1 0x")
                (self.end.get() - 4).store(is_even.select(ord("1"), ord("2"), "i8"))
                self.unsigned(last.get(), 16)
                with code.set_bits(is_even.select(2 << first, mask & mask - 1)) as lane:
                    self.signed(addresses[lane] - last.get())
                    last.set(addresses[lane])


def _digits(numbers: Expr) -> Expr:
    return (numbers + (numbers < 10).select(ord("0"), ord("a") - 10, numbers.element)).to("i8")


def _is_even(addresses: Elements, mask: Expr, first: Expr) -> Expr:
    """Whether the lanes are two or more neighbours, whose addresses have one 32-bit stride."""
    code, run = mask.code, mask >> first
    every = addresses.pointer.load(f"<{LANES} x i64>")
    steps = every - every.shuffle([0, *range(LANES - 1)])
    stride = addresses[first + 1 & LANES - 1] - addresses[first]
    others = code.let("i32", f"bitcast {steps.ne(stride)} to i32") & mask & mask - 1
    fits = stride.to("i32").to("i64", signed=True).eq(stride)
    return run.ugt(1) & (run & run + 1).eq(0) & others.eq(0) & fits


def _stretch_for(recording: Recording, launch: Expr, worker: Expr) -> Stretch:
    """The running warp's, with room after it for a buffer of events."""
    code, stretch = launch.code, recording.stretch
    is_full = stretch.pointer.eq(recording.last_stretch) | stretch.end.ugt(recording.text_limit)
    with code.when(is_full, likely=False):
        code.do(f"call void {recording.drain.name}()")
    x, y, z, width, height = (
        (record + (offset_of(*field) + 4 * axis)).load("i32").to("i64")
        for record, field, axes in (
            (worker, ("worker", "block"), 3),
            (launch, ("launch", "grid"), 2),
        )
        for axis in range(axes)
    )
    block, warp = x + width * (y + height * z), (worker + offset_of("worker", "warp")).load("i32")
    latest = recording.stretch
    with code.when(latest.block.ne(block) | latest.warp.ne(warp)):
        recording.stretch = fresh = nth(latest, 1)
        fresh.block, fresh.warp, fresh.end = block, warp, latest.end
        fresh.lines = fresh.exited = 0
    return recording.stretch


@cache
def _routine() -> str:
    code = FunctionBuilder()
    parameters = {"launch": "ptr", "worker": "ptr", "events": "ptr"}
    parameters |= {"active": "i32", "probes": "ptr", "count": "i32"}
    given = [Expr(code, type, f"%{name}") for name, type in parameters.items()]
    launch, worker, events, active, probes, count = given
    recording = Recording(events + EVENTS_BYTES)
    stretch = _stretch_for(recording, launch, worker)
    printer = _Printer(recording.text + stretch.end)
    with code.loop(count) as number:
        probe, event = probes + number * PROBE.itemsize, events + number * EVENT.itemsize
        has_address, is_guarded = (
            (probe + offset_of("probe", name)).load("i8").ne(0) for name in ("kind", "guarded")
        )
        mask = is_guarded.select((event + offset_of("event", "enabled")).load("i32"), active)
        instruction = (probe + offset_of("probe", "instruction")).load("i32")
        template, start = nth(recording.templates, instruction), printer.end.get()
        printer.copy(template.text, template.head_bytes)
        nibbles = mask >> code.listed("i32", range(28, -4, -4)) & 15
        (start + template.mask_at).store(_digits(nibbles))
        with code.when(has_address):
            printer.addresses(Elements(event, "i64"), mask)
        printer.copy(template.text + template.head_bytes, template.tail_bytes)
        stretch.exited |= mask & template.exits
    stretch.lines += count
    stretch.end = (printer.end.get().to("i64") - recording.text.to("i64")).to("i32")
    code.do("ret void")
    return code.text(f"void @print_events({', '.join(map(str, given))}) noinline #0") + "\n"
