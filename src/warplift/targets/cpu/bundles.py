"""Groups accesses whose addresses differ by constants into *bundles*, which are checked as one.

*Opening* a bundle checks it, and leaves pointers from which each member is later *read* with no
branch. Those lead into the program's memory if the lanes lie in runs. Otherwise, or if a test
fails, a routine copies the data to a *stage* on the stack, and they lead there.

Stores are bundled if they fill each other's gaps, as those of a pixel's three colours do.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.core import Value, signed
from warplift.ir.types import I32, I64, Type
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES, aligned
from warplift.targets.cpu.coalescing import Run, runs_at
from warplift.targets.cpu.ops import Memory, Place
from warplift.targets.cpu.shapes import Shapes

WINDOWS = (Memory.SHARED, Memory.LOCAL)
_WIDEST_OVERLAY = 4096  # bytes between the members, if they share their pointers
_WIDEST_GATHER, _MOST_GATHERED = 32, 8  # bytes and elements of one lane, if they do not
_MOST_TERMS = 6


def elements_of(access: Value) -> tuple[Type, int]:
    """Each lane moves so many neighbours of this type."""
    type = access.type
    if access.op is cpu.STORE:
        return access.args[3].type, len(access.args) - 3
    return (type.element, type.count) if access.op is cpu.LOAD and type.bits > 32 else (type, 1)


class Bundle:
    """Accesses that differ only in a constant distance. An atomic is alone in one."""

    def __init__(self, first: Value, shapes: Shapes) -> None:
        self.first, self.place, self.shape = first, first.attr_as(Place), shapes[first.args[1]]
        self.distances = {first: 0}  # of each member, in bytes
        self.least = self.most = 0  # among those
        self.element, self.count = elements_of(first)
        self.size = self.element.size * self.count
        self.runs = self._find_runs(shapes.row)
        self.staged_at = 0  # its place on the stage

        # One generic address may mean a different place in each lane.
        is_known = self.shape.exact or self.shape.proved
        self.is_regular = bool(self.runs) and is_known and self.place.memory is not Memory.GENERIC
        like_rows = bool(self.runs) and self.count == 1 and all(r.contiguous for r in self.runs)
        self.in_place = self.is_regular or like_rows  # or the stage has a row for each element
        self.overlaid = self.is_regular and not self.may_wrap  # members share cells of the stage

    def _find_runs(self, row: int) -> list[Run]:
        shape, place, runs = self.shape, self.place, []
        # LLVM would split a run into its elements, where another worker must see each vector whole.
        if place.atomic or (place.volatile and self.count > 1 and place.memory not in WINDOWS):
            return []
        if shape.offsets is not None:
            runs = runs_at([offset * place.scale for offset in shape.offsets], self.size, row)
        elif shape.stride is not None:
            if one := Run.of(0, [shape.stride * place.scale * n for n in range(row)], self.size):
                runs = [one._replace(first=first) for first in range(0, LANES, row)]
            runs = [] if one and one.is_sparse and not shape.proved else runs
        if self.first.op is cpu.LOAD or (len(runs) == 1 and runs[0].span == 1):
            return runs
        return [] if any(run.collides for run in runs) else runs

    @property
    def may_wrap(self) -> bool:
        """Whether the lanes' indices may be out of line once widened, and still be in bounds."""
        is_narrow = self.first.args[1].type is I32
        return is_narrow and self.place.memory not in WINDOWS and not self.shape.never_carries(32)

    def admit(self, access: Value, distance: int) -> bool:
        least, most = min(self.least, distance), max(self.most, distance)
        widest = min(_WIDEST_GATHER, _MOST_GATHERED * self.element.size) - self.size
        if self.overlaid and access.op is cpu.LOAD:
            widest = _WIDEST_OVERLAY
        if distance % self.size or most - least > widest:
            return False
        self.distances[access], self.least, self.most = distance, least, most
        return True

    def owners(self, run: Run) -> list[tuple[int, int] | None]:
        """A member's number and a lane, for each place that the run covers."""
        owners: list[tuple[int, int] | None] = [None] * (run.span + self.extent // self.size - 1)
        for number, distance in enumerate(self.distances.values()):
            for lane, place in enumerate(run.places, run.first):
                owners[place + (distance - self.least) // self.size] = number, lane
        return owners

    @property
    def has_gaps(self) -> bool:
        return any(None in self.owners(run) for run in self.runs)

    @property
    def is_tiled(self) -> bool:
        """Whether each place in the runs belongs to just one lane of one member."""
        cells = sum(len(self.owners(run)) for run in self.runs)
        return not self.has_gaps and cells == LANES * len(self.distances)

    @property
    def extent(self) -> int:
        """The bytes from one lane's first to its last."""
        return self.most - self.least + self.size

    @property
    def span(self) -> int:
        """The most bytes that the members cover with one run."""
        return self.extent + self.size * (max((run.span for run in self.runs), default=1) - 1)

    # The stage, in bytes from `staged_at`

    def run_places(self) -> list[int]:
        """Where each run starts, and then where the last ends."""
        places = [0]
        for run in self.runs:
            places.append(places[-1] + (self.span if self.overlaid else run.span * self.size))
        return places

    def lane_places(self) -> list[int]:
        if not self.in_place:
            return [lane * self.element.size for lane in range(LANES)]
        starts = zip(self.runs, self.run_places())
        return [start + place * self.size for run, start in starts for place in run.places]

    def member_place(self, distance: int) -> int:
        if self.overlaid:
            return distance - self.least
        each = self.run_places()[-1] if self.in_place else LANES * self.size
        return (distance - self.least) // self.size * each

    @property
    def room(self) -> int:
        end = self.run_places()[-1] if self.overlaid else self.member_place(self.most + self.size)
        return aligned(end, 64)


class _Sum(NamedTuple):
    """An integer as multiples of other values, and a constant."""

    terms: frozenset[tuple[Value, int]]
    constant: int


class Bundler:
    """Holds the bundles that later loads of a block may still join."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self.bundles: list[Bundle] = []
        self.room = 0
        self._latest: dict[Hashable, tuple[Bundle, int]] = {}  # with its first member's constant
        self._sums: dict[Value, _Sum] = {}

    def note(self, value: Value) -> None:
        """Takes each pure value after its operands."""
        op, last, terms = value.op, value.args[-1] if value.args else value, Counter[Value]()
        if op is ops.ADD or op is ops.SUB:
            factors = [1, 1 if op is ops.ADD else -1]
        elif last.op is ops.CONST and (op is ops.MUL or op is ops.SHL):
            factors = [last.imm if op is ops.MUL else 1 << min(last.imm, 64)]
        else:
            return
        constant, mask = 0, value.type.mask
        for factor, part in zip(factors, map(self._sum, value.args)):
            terms.update({term: factor * times for term, times in part.terms})
            constant += factor * part.constant
        if len(terms) <= _MOST_TERMS:
            multiples = frozenset((term, times & mask) for term, times in terms.items())
            self._sums[value] = _Sum(multiples, constant & mask)

    def _sum(self, value: Value) -> _Sum:
        if value.op is ops.CONST:
            return _Sum(frozenset(), value.imm)
        return self._sums.get(value) or _Sum(frozenset({(value, 1)}), 0)

    def _address(self, access: Value) -> tuple[Hashable, int]:
        """What the members of a bundle have in common, and the constant that tells them apart."""
        (base, index, guard, *_), place = access.args, access.attr_as(Place)
        whole, part = self._sum(base), self._sum(index)
        if index.type is I32 and place.memory not in WINDOWS:  # a sum may wrap before it is widened
            part = _Sum(frozenset({(index, 1)}), 0)
        element, count = elements_of(access)
        form = place, index.type, element.size, count, self.shapes[index].offsets
        constant = whole.constant + place.scale * signed(part.constant, index.type.bits)
        return (whole.terms, part.terms, guard, form), constant

    def add(self, load: Value) -> Bundle | None:
        """Gives the load's bundle, if that is a new one."""
        key, constant = self._address(load)
        if key in self._latest:
            bundle, origin = self._latest[key]
            before = bundle.room
            if bundle.admit(load, signed(constant - origin & I64.mask, 64)):
                self.room += bundle.room - before
                return None
        self.bundles.append(bundle := Bundle(load, self.shapes))
        self._latest[key] = bundle, constant
        self.room += bundle.room
        return bundle

    def joins(self, store: Value, bundle: Bundle) -> bool:
        """Adds the store to those, if it belongs among them."""
        (key, constant), (their_key, origin) = self._address(store), self._address(bundle.first)
        distance = signed(constant - origin & I64.mask, 64)
        is_new = key == their_key and distance not in bundle.distances.values()
        return is_new and bundle.admit(store, distance)

    def close(self) -> None:
        """All the members have been read, so later bundles can have the stage."""
        place = 0
        for bundle in self.bundles:
            bundle.staged_at, place = place, place + bundle.room
        self.bundles, self._latest, self.room = [], {}, 0
