"""A plain access to whole words that lie side by side, where others may have read them too.

It goes a vector of words at a time, and leaves to `visit` any word that may have a race.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NamedTuple

from warplift.targets.cpu.native.builder import Expr, vector_of
from warplift.targets.cpu.native.structs import Elements
from warplift.targets.cpu.sanitizer.cells import keeps_each_warp, visit
from warplift.targets.cpu.sanitizer.clocks import precedes
from warplift.targets.cpu.sanitizer.functions import I1, I64, Pointer, function, give_if
from warplift.targets.cpu.sanitizer.pages import (
    is_shared,
    plane_to_read,
    plane_to_write,
    word_of,
)
from warplift.targets.cpu.sanitizer.records import (
    SETTLED,
    SPREAD,
    Page,
    Part,
    Plane,
    Shadow,
    Warp,
)
from warplift.targets.cpu.sanitizer.shortcuts import WIDTH, Glance, stamps_in_run
from warplift.targets.cpu.sanitizer.stamps import LANE, placed

_VALUES = vector_of("i32", WIDTH)
Stamps = Annotated[Expr, vector_of("i64", WIDTH)]
Words = Annotated[Expr, vector_of("i1", WIDTH)]  # a set of those of a vector


def _any(words: Expr) -> Expr:
    return words.cast(f"i{WIDTH}").ne(0)


def _load(plane: Elements, word: Expr) -> Expr:
    """Volatile, or LLVM would make a masked store of a blend, which is slow on AMD's cores."""
    type = vector_of(plane.type, WIDTH)
    return word.code.let(type, f"load volatile {type}, {plane.address_of(word)}, align 1")


class _Past:
    """Finds the stamps that do not precede a warp's access."""

    def __init__(self, warp: Warp, address: Expr) -> None:
        self.warp, self.glance = warp, Glance(warp, address)
        synced = placed(warp.shadow, Part.TIME, warp.clock.times[warp.index])
        self.warp_floor = self.glance.start + synced

    def holds(self, old: Expr, new: Expr) -> Expr:
        """As at a glance, or by a collective of the whole warp."""
        same_warp = ((old ^ new) & self.warp.shadow.who & ~(LANE | SPREAD)) - 1
        is_synced = same_warp & old - self.warp_floor
        return (self.glance.at(old, new) | is_synced) < 0

    def lacks(self, old: Expr, new: Expr, among: Expr, exact: Expr | bool = True) -> Expr:
        """The words whose stamps do not precede. Unless it is `exact`, a few more."""
        found = old.code.variable(among & ~self.holds(old, new))
        with old.code.when(_any(found.get()) & exact):
            found.set(_unordered(self.warp, old, new, found.get()))
        return found.get()


@function
def _unordered(warp: Warp, olds: Stamps, news: Stamps, suspects: Words) -> Words:
    code = warp.code
    with code.when((olds.eq(olds[0]) & news.eq(news[0])).reduce("and") & suspects[0]):
        give_if(precedes(warp, olds[0], news[0]), suspects & False)
    left = code.variable(suspects)
    with code.set_bits(suspects.cast(f"i{WIDTH}").to("i32")) as n:
        left.set(left.get().insert(n, ~precedes(warp, olds[n], news[n])))
    return left.get()


class _Step(NamedTuple):
    """One vector of a sweep."""

    word: Expr
    live: Expr
    stamps: Expr


@contextmanager
def _each_step(address: Expr, count: Expr) -> Iterator[tuple[Expr, Expr, Expr]]:
    """Gives the number of its first word in the sweep and in the page, and which words exist."""
    code, first = address.code, word_of(address)
    with code.loop(count, step=WIDTH) as done:
        yield done, first + done, code.listed("i64", range(WIDTH)) < count - done


def _write(past: _Past, page: Page, step: _Step, regular: Expr, data: Expr) -> Expr:
    """Gives the words that it has dealt with."""
    shadow, code, (word, _, new) = past.warp.shadow, page.code, step
    writes = Elements(page.planes[Plane.WRITE], "i64")
    done = code.variable(regular)
    for plane in (Plane.READ, Plane.OTHER_READ):
        with code.when(page.planes[plane].ne(0)):
            old = _load(Elements(page.planes[plane], "i64"), word)
            done.set(done.get() & ~past.lacks(old, new, done.get()))
    for plane in (Plane.READ, Plane.OTHER_READ):
        with code.when(page.planes[plane].ne(0)):
            reads = Elements(page.planes[plane], "i64")
            reads.address_of(word).store(done.get().select(0, _load(reads, word)))
    writes.address_of(word).store(done.get().select(new, _load(writes, word)))
    values = plane_to_read(shadow, page, Plane.VALUE)
    values.address_of(word).store(done.get().select(data.load(_VALUES), _load(values, word)))
    return done.get()


def _read(past: _Past, page: Page, step: _Step, regular: Expr, address: Expr) -> Expr:
    """Keeps the new read, and the furthest from it of those that do not precede it."""
    shadow, code, (word, _, new) = past.warp.shadow, page.code, step
    reads, done = Elements(page.planes[Plane.READ], "i64"), code.variable(regular)
    last, marked = _load(reads, word), code.variable(new)
    is_apart = past.lacks(last, new, regular, shadow.has_clocks)
    with code.when(_any(is_apart) | page.planes[Plane.OTHER_READ].ne(0)):
        others = plane_to_write(shadow, page, Plane.OTHER_READ)
        other = _load(others, word)
        near = is_apart.select((last ^ new) & shadow.who, 0)
        is_too = past.lacks(other, new, regular, shadow.has_clocks)
        far = is_too.select((other ^ new) & shadow.who, 0)
        done.set(regular & ~(near.ne(0) & far.ne(0) & keeps_each_warp(shadow, address)))
        kept = (far > near).select(other, near.eq(0).select(0, last))
        others.address_of(word).store(done.get().select(kept, other))
        settles = ((near | far) >> shadow.starts[Part.CLUSTER]).ne(0) & ~shadow.publishes
        marked.set(new | settles.select(SETTLED, 0, "i64"))
    reads.address_of(word).store(done.get().select(marked.get(), last))
    return done.get()


@function
def sweep(
    warp: Warp, page: Page, address: I64, count: I64, stamp: I64, into: I64, shift: I64,
    data: Pointer, writes: bool,
) -> None:  # fmt: skip
    """For so many words. The first lies `into` bytes into a run, whose lanes have 2^shift each."""
    code, shadow, past = warp.code, warp.shadow, _Past(warp, address)
    for plane in (Plane.WRITE, Plane.VALUE) if writes else (Plane.READ,):
        plane_to_write(shadow, page, plane)
    with _each_step(address, count) as (first, word, live):
        step = _Step(word, live, stamps_in_run(stamp, into + first * 4, shift, WIDTH))
        old = _load(plane_to_read(shadow, page, Plane.WRITE), word)
        regular = code.variable(live)
        with code.when(_any(old.ne(0))):
            regular.set(live & (old >= 0))
            regular.set(regular.get() & ~past.lacks(old, step.stamps, regular.get()))
        if writes:
            done = _write(past, page, step, regular.get(), data + first * 4)
        else:
            done = _read(past, page, step, regular.get(), address)
        with code.set_bits((live & ~done).cast(f"i{WIDTH}").to("i64")) as n:
            value = (data + (first + n) * 4).load("i32") if writes else code.const("i32", 0)
            visit(warp, page, address + (first + n) * 4, step.stamps[n], value)


@function
def are_settled(shadow: Shadow, page: Page, address: I64, count: I64) -> I1:
    """Any write to such words races with a read that they have. It takes no lock to see that."""
    give_if(is_shared(address), False)
    reads = plane_to_read(shadow, page, Plane.READ)
    with _each_step(address, count) as (_, word, live):
        give_if(_any(live & (_load(reads, word) & SETTLED).eq(0)), False)
    return shadow.code.const("i1", True)
