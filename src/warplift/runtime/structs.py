"""Lays a tuple out as the struct that a parameter is.

The rule is C's: each member at its own alignment. A bare number does not say its size, so every
size is tried, and the layout must fit the parameter and the places that the code reads.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warplift.errors import InputError

_SIZES = (1, 2, 4, 8)
_WIDEST_VECTOR = 16  # CUDA aligns a float2 or an int4 to its size
_MOST_LAYOUTS = 512  # that are kept in view at once


class Member(NamedTuple):
    """What laying out needs to know of one value. A bare number has no size."""

    size: int = 0
    align: int = 0
    is_float: bool = False
    is_wide: bool = False  # an integer that needs 64 bits


Shape = Member | tuple["Shape", ...]


class Read(NamedTuple):
    offset: int
    size: int
    is_whole: bool  # the code computes with it as one number, so it is not several small members


class _Layout(NamedTuple):
    unread: int  # members, of which a struct is taken to have as few as it can
    places: tuple[range | None, ...]  # for each member, the bytes that matter; None if none do


_Layouts = dict[tuple[int, int], set[_Layout]]  # by their end and their alignment


class _Unsettled(Exception):
    pass


def lay_out(
    name: str, shape: tuple[Shape, ...], size: int, reads: Sequence[Read], reads_more: bool
) -> Sequence[range | None]:
    """The bytes of each member, in order, or None for a bare number that is never read.

    With `reads_more`, the code also indexes the struct or takes its address.
    """
    search, found = _Search(size, reads, reads_more), set[_Layout]()
    try:
        for (end, align), layouts in search.struct(shape, 0).items():
            # The struct may be declared with a wider alignment than its members have.
            may_be_wider = not reads_more and all(read.offset < end for read in reads)
            aligns = [align, *(max(align, wider) for wider in (8, _WIDEST_VECTOR) if may_be_wider)]
            sizes = {_rounded(max(end, 1), each) for each in aligns}
            if size in sizes and not search.skips_a_number(end, size):
                found = _best(found | layouts)
    except _Unsettled:
        found.clear()
    if len(found) == 1:
        return _clipped(list(_members(shape)), found.pop().places, size)
    raise InputError(f"{name} is a tuple, {_problem(shape, size, reads, bool(found))}")


def _clipped(
    members: Sequence[Member], places: Sequence[range | None], end: int
) -> list[range | None]:
    """Gives each bare number the largest size that leaves the next member alone."""
    clipped = list(places)
    for number in reversed(range(len(places))):
        if place := places[number]:
            size = max(size for size in _SIZES if size <= min(place.stop, end) - place.start)
            end = place.start
            clipped[number] = place if members[number].size else range(end, end + size)
    return clipped


def _problem(shape: Shape, size: int, reads: Sequence[Read], several_fit: bool) -> str:
    places = ", ".join(f"{read.size} at {read.offset}" for read in reads[:8])
    struct = f"the parameter's {size} bytes" + f", of which the code reads {places}" * bool(reads)
    struct += " and more" * (len(reads) > 8)
    if not all(member.size for member in _members(shape)):
        problem = "can be laid out in several ways" if several_fit else "has no sure layout"
        return f"which {problem} in {struct}: give each member, and each number as a NumPy scalar"
    if several_fit:
        return f"whose inner tuples may be aligned as vectors or not, in {struct}: pass a record"
    return f"whose members, laid out as in C, do not make up {struct}"


def _members(shape: Shape) -> Iterator[Member]:
    if isinstance(shape, Member):
        yield shape
    else:
        for part in shape:
            yield from _members(part)


class _Search:
    def __init__(self, size: int, reads: Sequence[Read], reads_more: bool) -> None:
        self._size, self._reads, self._reads_more = size, sorted(reads), reads_more
        self._starts = [read.offset for read in self._reads]
        self._numbers = [read.offset for read in self._reads if read.is_whole]
        self._inner: dict[tuple[Shape, int], _Layouts] = {}

    def struct(self, shape: tuple[Shape, ...], start: int) -> _Layouts:
        states: _Layouts = {(start, 1): {_Layout(0, ())}}
        for part in shape:
            following: _Layouts = {}
            for (end, align), heads in states.items():
                for (stop, own), tails in self._part(part, end):
                    joined = {_Layout(a[0] + b[0], a[1] + b[1]) for a in heads for b in tails}
                    key = stop, max(align, own)
                    following[key] = _best(joined | following.get(key, set()))
            if len(states := following) > _MOST_LAYOUTS:
                raise _Unsettled
        return states

    def skips_a_number(self, start: int, stop: int) -> bool:
        """Whether the code computes with something in this padding. A copy may well read it."""
        return bisect_left(self._numbers, start) < bisect_left(self._numbers, stop)

    def _part(self, part: Shape, end: int) -> Iterator[tuple[tuple[int, int], set[_Layout]]]:
        if not isinstance(part, Member):
            yield from self._inner_struct(part, end)
            return
        choices = [(part.size, part.align)] if part.size else zip(_SIZES, _SIZES)
        for size, align in choices:
            place = range(start := _rounded(end, align), start + size)
            if place.stop <= self._size and not self.skips_a_number(end, start):
                if layout := self._member(part, place):
                    yield (place.stop, align), {layout}

    def _inner_struct(
        self, shape: tuple[Shape, ...], end: int
    ) -> Iterator[tuple[tuple[int, int], set[_Layout]]]:
        for align in (1, 2, 4, 8, 16, 32, 64):
            if self.skips_a_number(end, start := _rounded(end, align)):
                return
            if (shape, start) not in self._inner:
                self._inner[shape, start] = self.struct(shape, start)
            for (stop, own), layouts in self._inner[shape, start].items():
                is_vector = stop - start == align == own * len(shape) <= _WIDEST_VECTOR
                padded = _rounded(stop, align)
                if (own == align or is_vector) and not self.skips_a_number(stop, padded):
                    yield (padded, align), layouts

    def _member(self, member: Member, place: range) -> _Layout | None:
        near = slice(
            bisect_right(self._starts, place.start - _WIDEST_VECTOR),
            bisect_left(self._starts, place.stop),
        )
        reads = [read for read in self._reads[near] if read.offset + read.size > place.start]
        if member.size:
            return _Layout(int(not reads and not self._reads_more), (place,))
        if not reads:
            return None if self._reads_more else _Layout(1, (None,))
        last = max(read.offset + read.size for read in reads)
        is_one = all((read.offset, read.size) == (place.start, len(place)) for read in reads)
        splits = any(
            read.is_whole and (read.offset < place.start or read.offset + read.size > place.stop)
            for read in reads
        )
        # A number that joins two is more often a tuple with a member missing.
        joins = len({read.offset for read in reads if read.is_whole}) > 1
        if splits or (joins and not member.is_wide) or (member.is_float and not is_one):
            return None
        # What an integer spills into padding is harmless, so sizes that differ only there agree.
        return _Layout(0, (range(place.start, last),))


def _best(layouts: set[_Layout]) -> set[_Layout]:
    """Two are enough to know that there are several."""
    fewest = min((layout.unread for layout in layouts), default=0)
    return set([layout for layout in layouts if layout.unread == fewest][:2])


def _rounded(offset: int, align: int) -> int:
    return offset + -offset % align
