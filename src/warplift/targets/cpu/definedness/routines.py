"""Reads and writes the shadow that says which bits of memory are defined.

`targets/cpu/shadow_memory.py` says where it lies, and what its bytes mean. A warp whose bytes are
all defined takes a short way; any other goes lane by lane, 16 bytes at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from warplift.instrument.definedness import ops as shadow
from warplift.instrument.definedness.ops import (
    COMPUTED,
    SCRATCH,
    SITE_AT,
    SITE_BITS,
    SOLID,
    THREAD_AT,
    THREAD_BITS,
    ShadowLoad,
    ShadowStore,
)
from warplift.instrument.sites import NO_SITE
from warplift.ir.op import Op
from warplift.ir.types import LOCAL, SHARED
from warplift.passes.legalize.pointers import LOCAL_WINDOW, SHARED_WINDOW
from warplift.targets.cpu import shadow_memory as memory
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.native.builder import Expr, vector_of
from warplift.targets.cpu.native.probes import report
from warplift.targets.cpu.native.routine import Routine, Row, per_warp, subroutine
from warplift.targets.cpu.shadow_memory import CHUNK, FRESH, MIRROR, VALID, Area, Mirrored

_Build = TypeVar("_Build", bound=Callable[..., None])
_MIRRORS: dict[Op, Callable[..., None]] = {}
BYTES = vector_of("i8", CHUNK)
_LAST_SITE = (1 << SITE_BITS) - 1
_UNROLLED = 8
_SPACING = 1061  # among the origins, from a site to the next: a prime above a block's threads
_ID = (1 << SITE_AT + SITE_BITS) - (1 << THREAD_AT)  # the bits of a tag that name its load


@per_warp(MIRROR, whole=False)
def _mirror(r: Routine, form: Mirrored, operands: list[Row], results: list[Row]) -> None:
    _MIRRORS[form.op](r, form.area, operands[0].at(0), form.attr, operands[1:], results)


def mirrors(*matched: Op) -> Callable[[_Build], _Build]:
    """Registers `build(r, area, site, attribute, operands, results)`, as `per_warp` does."""

    def register(build: _Build) -> _Build:
        _MIRRORS.update(dict.fromkeys(matched, build))
        return build

    return register


def mirrors_lanes(*matched: Op) -> Callable[[_Build], _Build]:
    """Registers `build(r, area, site, attribute, *operands)`, for one lane."""

    def register(build: _Build) -> _Build:
        @mirrors(*matched)
        def in_turn(
            r: Routine, area: Area, site: Expr, attr: Any, operands: list[Row], _: object
        ) -> None:
            with r.set_bits(r.lanes) as r.lane:
                build(r, area, site, attr, *(row.at(r.lane) for row in operands))

        return build

    return register


def own_area(r: Routine, area: Area) -> Expr:
    return r.own_shared + area.distance


def _setting(r: Routine, name: str) -> Expr:
    """Of global memory's shadow."""
    return (r.field("launch", "unwritten").to("ptr") + memory.SETTINGS.index(name) * 8).load("i64")


def _thread(r: Routine) -> Expr:
    return r.warp * LANES + r.lane


def _locate(r: Routine, area: Area, address: Expr) -> Expr:
    """The shadow of a generic address, or null if it has none."""
    found, own = r.variable(r.const("ptr", 0)), own_area(r, area)
    with r.either(address.ult(SHARED_WINDOW)) as (in_global, in_window):
        with in_global:
            if area.tracks_global:
                is_tracked = (address - _setting(r, "start")).ult(_setting(r, "size"))
                found.set(is_tracked.select(address + _setting(r, "distance"), 0).to("ptr"))
        with in_window, r.either((address - LOCAL_WINDOW).ult(area.stack_bytes)) as (stack, other):
            with stack:
                mine = own + (area.stacks_at + _thread(r) * area.stack_bytes)
                found.set(mine + (address - LOCAL_WINDOW))
            with other:
                one = r.const("i64", 1)
                real = r.call("find_in_window", "ptr", r.worker, r.own_shared, address, one)
                found.set(real.ne(0).select(real + area.distance, 0))
    return found.get()


def _first(r: Routine, count: Expr) -> Expr:
    """An i1 for each byte of a chunk."""
    return r.listed("i32", range(CHUNK)) < count


def _is_code(held: Expr) -> Expr:
    return held.eq(memory.COPIED) | held.eq(memory.COMPUTED)


def _origin(r: Routine, area: Area, tag: Expr) -> Expr:
    """The entry that may have the address which a tag's thread last loaded at its site."""
    number = tag.field(SITE_AT, SITE_BITS) * _SPACING + tag.field(THREAD_AT, THREAD_BITS)
    return own_area(r, area) + (number % memory.ORIGINS * memory.ORIGIN_BYTES + area.origins_at)


def new_tag(r: Routine, area: Area, site: Expr, address: Expr) -> Expr:
    """For an undefined byte that this thread finds at this site. An address of 0 is none."""
    tag = (site + 1).umin(_LAST_SITE) << SITE_AT | _thread(r) << THREAD_AT
    _origin(r, area, tag).store(address.splat(2).insert(1, tag.to("i64")))
    return tag


def _unwritten_managed(r: Routine, address: Expr) -> Expr:
    """As a shadow: managed memory holds a pattern until the host or the device writes it."""
    held = r.variable(r.const(BYTES, VALID))
    with r.when((address - _setting(r, "managed_start")).ult(_setting(r, "managed_size"))):
        words = (address & -8).to("ptr").load("<2 x i64>")
        fresh = words.eq(memory.PATTERN).shuffle([n // 8 for n in range(CHUNK)])
        held.set(fresh.select(r.const(BYTES, FRESH), VALID))
    return held.get()


@subroutine
def examine(r: Routine, area: Area, site: Expr, address: Expr, count: Expr) -> list[Expr]:
    """The mask of up to a chunk's bytes, and their tag."""
    place, found = _locate(r, area, address), r.variable(r.const(BYTES, VALID))
    with r.either(place.ne(0)) as (tracked, other):
        with tracked:
            found.set(place.load(BYTES))
        with other:
            if area.tracks_global:
                found.set(_unwritten_managed(r, address))
    held = _first(r, count).select(found.get(), VALID)
    mask, tag = _is_code(held).select(r.const(BYTES, -1), ~held), r.variable(r.const("i32", 0))
    with r.when(held.ne(VALID).reduce("or"), likely=False):
        undefined = mask.ne(0).cast("i16")
        first = r.intrinsic("cttz", "i16", undefined, r.const("i1", 1)).to("i64")
        is_solid = r.intrinsic("ctpop", "i16", undefined).to("i32").eq(count)
        is_own = (held.ne(VALID) & ~_is_code(held)).reduce("or") & ~address.ult(SHARED_WINDOW)
        flags = held.eq(memory.COMPUTED).reduce("or").select(COMPUTED, 0)
        flags |= is_solid.select(SOLID, 0) | is_own.select(SCRATCH, 0)
        tag.set(new_tag(r, area, site, address + first) | flags)
    return [mask, tag.get()]


@subroutine
def _report(r: Routine, area: Area, site: Expr, tag: Expr, address: Expr) -> None:
    """With an address of 0, it gives the one that the value was loaded from."""
    entry, origin = _origin(r, area, tag).load("<2 x i64>"), tag.field(SITE_AT, SITE_BITS)
    is_known = entry[1].eq((tag & _ID).to("i64"))
    address = (is_known & address.eq(0)).select(entry[0], address)
    thread = is_known.select(tag.field(THREAD_AT, THREAD_BITS), _thread(r))
    report(r, site, origin.eq(_LAST_SITE).select(NO_SITE, origin - 1), address, thread)


def _is_padding(r: Routine, mask: Expr, tag: Expr, count: Expr, in_every_lane: Expr) -> Expr:
    """Whether it looks like a copy of a struct: a gap of whole words must be in each such copy."""
    has_data = (mask.eq(0) & _first(r, count)).reduce("or")
    lacks_word = mask.cast("<4 x i32>").eq(-1).reduce("or")
    return has_data & (tag & (COMPUTED | SOLID)).eq(0) & (in_every_lane | ~lacks_word)


def _is_followed(r: Routine, area: Area) -> Expr:
    """Whether it is a program's device memory, and no mere heap. Only that has managed memory."""
    return _setting(r, "managed_size").ne(0) if area.tracks_global else r.const("i1", 0)


@subroutine
def deposit(r: Routine, area: Area, site: Expr, address: Expr, count: Expr, *stored: Expr) -> None:
    """Notes a store of up to a chunk: a mask, a tag, and two flags.

    Those say whether every lane stores a whole undefined word, and whether it is a message.
    """
    mask, tag, in_every_lane, is_message = stored
    place, held = _locate(r, area, address), r.variable(r.const(BYTES, VALID))
    with r.when(mask.ne(0).reduce("or"), likely=False):
        in_global = address.ult(SHARED_WINDOW)
        is_harmless = in_global.select(
            _is_padding(r, mask, tag, count, in_every_lane),
            (tag & (COMPUTED | SCRATCH)).eq(SCRATCH),
        )
        code = (tag < 0).select(memory.COMPUTED, memory.COPIED, "i8")
        bits = _is_code(~mask).select(~mask | 0xF, ~mask)
        held.set(mask.eq(-1).select(is_harmless.select(FRESH, code), bits))
        with r.when(in_global & ~is_harmless):
            is_result = ~is_message & (tag & (COMPUTED | SCRATCH)).ne(0)
            is_output = place.eq(0) | is_result & (is_followed := _is_followed(r, area))
            with r.when(is_output | is_followed):
                _report(r, area, site + (~is_output).to("i32"), tag, is_output.select(0, address))
            held.set(is_output.select(VALID, held.get()))  # one finding is enough
    with r.when(place.ne(0)):
        _write(r, place, held.get(), count)


def _write(r: Routine, place: Expr, held: Expr, count: Expr) -> None:
    """No more than so many bytes, since another core may be writing the next."""
    with r.either(count.eq(CHUNK)) as (whole, part):
        with whole:
            place.store(held)
        with part, r.loop(count) as n:
            (place + n).store(held[n])


def define(r: Routine, area: Area, address: Expr, count: Expr) -> None:
    no, zero = r.const("i1", 0), r.const("i32", 0)
    deposit(r, area, zero, address, count, r.const(BYTES, 0), zero, no, no)


def in_shared(r: Routine, offset: Expr) -> Expr:
    return r.call("generic_address", "i64", r.worker, offset.to("i32"))


class _Warp:
    """The lanes of one access."""

    def __init__(
        self, r: Routine, area: Area, form: ShadowLoad | ShadowStore, rows: list[Row]
    ) -> None:
        self.r, self.area, self.form, self.addresses = r, area, form, rows[0]
        self.type, self.size = form.address, form.size
        self.lanes = r.lanes & rows[-1].load().cast("i32")
        self.active = self.lanes.cast(vector_of("i1", LANES))

    def address(self, lane: Expr) -> Expr:
        given = self.addresses.at(lane)
        if self.type is LOCAL:
            return given.to("i64") + LOCAL_WINDOW
        return in_shared(self.r, given) if self.type is SHARED else given

    def spread(self) -> tuple[Expr, Expr, Expr]:
        """Whether their shadows lie in one piece; the first lane's; and offsets from there."""
        r, area = self.r, self.area
        lane = r.intrinsic("cttz", "i32", self.lanes | 1 << LANES - 1, r.const("i1", 1))
        first = self.addresses.at(lane)
        every = self.active.select(self.addresses.load(), first)
        if self.type is SHARED:
            fits = every.ult(area.shared_bytes).reduce("and")
            return fits, own_area(r, area) + first, every - first
        if self.type is LOCAL:
            fits, size = every.ult(area.stack_bytes).reduce("and"), area.stack_bytes
            others = self.active.select((r.listed("i32", range(LANES)) - lane) * size, 0)
            own = own_area(r, area) + (area.stacks_at + (r.warp * LANES + lane) * size)
            return fits, own + first, every - first + others
        near = (every - first + (1 << 30)).ult(1 << 31)
        fits = (near & (every - _setting(r, "start")).ult(_setting(r, "size"))).reduce("and")
        return fits, (first + _setting(r, "distance")).to("ptr"), (every - first).to("i32")

    @property
    def has_short_way(self) -> bool:
        return not self.form.rare and (self.type in (SHARED, LOCAL) or self.area.tracks_global)

    def each_place(self, start: Expr, offsets: Expr) -> Iterator[Expr]:
        """A few times in a loop."""
        r, kept = self.r, self.r.scratch(4 * LANES)
        kept.store(offsets)
        with r.loop(4 * LANES, step=4 * _UNROLLED) as at:
            for n in range(_UNROLLED):
                yield start + (kept + at + 4 * n).load("i32")

    def chunks(self) -> Iterator[tuple[int, Expr]]:
        """The offset and the size of each."""
        for start in range(0, self.size, CHUNK):
            yield start, self.r.const("i32", min(self.size, CHUNK))

    @property
    def item(self) -> str:
        return f"i{8 * self.size}" if self.size <= 8 else vector_of("i64", self.size // 8)


def _is_valid(held: Expr) -> Expr:
    return (held.reduce("and") if held.count else held).eq(-1)


@mirrors(shadow.SHADOW_LOAD)
def _load(
    r: Routine, area: Area, site: Expr, form: ShadowLoad, operands: list[Row], results: list[Row]
) -> None:
    warp, is_done = _Warp(r, area, form, operands), r.variable(r.const("i1", 0))
    for row in results:
        row.store(r.const(vector_of("i32", LANES), 0))
    if warp.has_short_way:
        fits, start, offsets = warp.spread()
        with r.when(fits, likely=True):
            if form.address is not LOCAL:
                with r.when(offsets.ult(LANES * form.size).reduce("and")):
                    is_done.set(_is_valid(start.load(vector_of("i64", 4 * form.size))))
            with r.when(~is_done.get()):
                held = r.variable(r.const(warp.item, -1))
                for place in warp.each_place(start, offsets):
                    held.set(held.get() & place.load(warp.item))
                is_done.set(_is_valid(held.get()))
    with r.when(~is_done.get()), r.set_bits(warp.lanes) as r.lane:
        for at, count in warp.chunks():
            mask, tag = examine(r, area, site, warp.address(r.lane) + at, count)
            for n in range(min(form.words, CHUNK // 4)):
                word = mask.cast("<4 x i32>")[n]
                results[at // 4 + n].put(r.lane, word)
                results[form.words + at // 4 + n].put(r.lane, word.ne(0).select(tag, 0))


def _all_lack_a_word(r: Routine, lanes: Expr, masks: list[Row]) -> Expr:
    for row in masks:
        lanes &= row.load().ne(-1).cast("i32")
    return lanes.eq(0)


@mirrors(shadow.SHADOW_STORE)
def _store(
    r: Routine, area: Area, site: Expr, form: ShadowStore, operands: list[Row], _: object
) -> None:
    warp, is_done = _Warp(r, area, form, operands), r.variable(r.const("i1", 0))
    suspects = r.const("i32", 0)
    if not form.defined:
        suspects = warp.lanes & operands[1].load().ne(0).cast("i32")
    if warp.has_short_way:
        fits, start, offsets = warp.spread()
        is_done.set(fits & suspects.eq(0) & warp.lanes.ne(0))
        in_line = r.listed("i32", range(0, LANES * form.size, form.size))
        with r.when(is_done.get()), r.either(offsets.eq(in_line).reduce("and")) as (row, apart):
            with row:
                start.store(r.const(vector_of("i64", 4 * form.size), -1))
            with apart:
                for place in warp.each_place(start, offsets):
                    place.store(r.const(warp.item, -1))
    with r.when(~is_done.get()), r.set_bits(warp.lanes) as r.lane:
        for at, count in warp.chunks():
            mask, tag = r.const("<4 x i32>", 0), r.const("i32", 0)
            if not form.defined:
                tag = operands[1].at(r.lane)
                for n, row_of_masks in enumerate(operands[2:-1][at // 4 :][: CHUNK // 4]):
                    mask = mask.insert(n, row_of_masks.at(r.lane))
            flags = _all_lack_a_word(r, warp.lanes, operands[2:-1]), r.const("i1", form.message)
            deposit(r, area, site, warp.address(r.lane) + at, count, mask.cast(BYTES), tag, *flags)


@mirrors(shadow.UNDEFINED_USE)
def _use(r: Routine, area: Area, site: Expr, _: None, operands: list[Row], __: object) -> None:
    tags, guards = operands
    with r.set_bits(r.lanes & guards.load().cast("i32")) as r.lane:
        _report(r, area, site, tags.at(r.lane), r.const("i64", 0))
