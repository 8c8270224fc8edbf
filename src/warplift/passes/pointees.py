"""Finds what pointers point to, from the accesses through all the pointers into one array."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from warplift.ir import ops
from warplift.ir.core import Clue, Value
from warplift.ir.types import SHARED, Type
from warplift.passes.accesses import STORES
from warplift.passes.recast import uncast

_MAX_LEVELS = 3


class Sighting(NamedTuple):
    """An access, the type of the elements that it moves, and why they have that type."""

    access: Value
    type: Type
    weight: int
    reason: Clue | None


class Place(NamedTuple):
    """Accesses that are likely to move one type.

    The arrays in shared memory, like the fields of a struct, differ in their constant offsets.
    """

    array: Value
    bits: int
    offset: int
    is_scalar: bool  # a lone variable in shared memory, which says little about the rest


def _constant_part(value: Value) -> int:
    if value.op is ops.ADD:
        value = value.args[1]
    return int(value.attr) if value.op is ops.CONST else 0


class Arrays:
    """A union-find forest of pointers. Each tree points into one array, which its root names."""

    def __init__(self) -> None:
        self._parents: dict[Value, Value] = {}
        self._sightings: dict[Value, list[Sighting]] = defaultdict(list)
        self._elements: dict[Value, Sighting] = {}

    def root(self, pointer: Value) -> Value:
        parents = self._parents
        while (parent := parents.get(pointer, pointer)) is not pointer:
            parents[pointer] = grandparent = parents.get(parent, parent)
            pointer = grandparent
        return pointer

    def unite(self, a: Value, b: Value) -> None:
        self._parents[self.root(a)] = self.root(b)

    def behind(self, address: Value) -> Value:
        address = uncast(address)
        while address.op is ops.ELEMENT or address.op is ops.SPACECAST:
            address = uncast(address.args[0])
        return self.root(address)

    def place(self, address: Value, bits: int) -> Place:
        array, address = self.behind(address), uncast(address)
        offset = address.args[1] if address.op is ops.ELEMENT else address
        is_scalar = array.type is SHARED and offset.op in (ops.CONST, ops.SYMBOL)
        return Place(array, bits, _constant_part(offset), is_scalar)

    def add(self, address: Value, sighting: Sighting) -> None:
        self._sightings[self.behind(address)].append(sighting)

    def decide(self, copies: Sequence[Sequence[tuple[Value, Value, int]]]) -> None:
        """Each copy is the accesses that move some untyped bits, with their addresses and sizes.

        A copy may move several elements at once. It gives its arrays the element of one of them.
        """
        elements = self._elements = {a: _best(seen) for a, seen in self._sightings.items()}
        through: dict[Value, list[int]] = defaultdict(list)
        for number, copy in enumerate(copies):
            for array in {self.behind(address) for _, address, _ in copy}:
                through[array].append(number)
        known = list(elements)
        for array in known:
            if array not in through:
                continue
            entering, leaving = (self._passing(array, outwards) for outwards in (False, True))
            for access, address, size in (end for n in through[array] for end in copies[n]):
                if (other := self.behind(address)) in elements:
                    continue
                _, type, weight, reason = leaving if access.op in STORES else entering
                if reason and type.size <= size:
                    elements[other] = Sighting(access, type, weight, reason._replace(nearby=True))
                    known.append(other)

    def _passing(self, array: Value, outwards: bool) -> Sighting:
        """Shared memory is reused: what leaves was stored there, and what enters will be read."""
        seen = [s for s in self._sightings[array] if (s.access.op in STORES) == outwards]
        return _best(seen) if seen and array.type is SHARED else self._elements[array]

    def element(self, pointer: Value) -> Type | None:
        found = self._elements.get(self.behind(pointer))
        return found.type if found else None

    def describe(self, pointer: Value) -> tuple[tuple[Type, ...], tuple[Clue, ...]]:
        """What it points to, level by level, and the clues to that."""
        types: list[Type] = []
        clues: list[Clue] = []
        while len(types) < _MAX_LEVELS and (found := self._elements.get(self.root(pointer))):
            pointer, type, _, reason = found
            types.append(type)
            clues.append(Clue("access", type, pointer.location, len(types)))
            clues += [reason._replace(depth=len(types))] if reason else []
        return tuple(types), tuple(clues)


def _best(sightings: list[Sighting]) -> Sighting:
    """The type with most weight, unless that is an integer which only moves narrower elements."""
    votes: Counter[Type] = Counter()
    for sighting in sightings:
        votes[sighting.type] += sighting.weight * sighting.type.size
    type = votes.most_common(1)[0][0]
    narrowest = min(votes, key=lambda type: (type.bits, -votes[type]))
    if type.kind == "int" and narrowest.bits < type.bits:
        stored = (s for s in sightings if s.access.op in STORES)
        if any(s.type is narrowest for s in stored) or _only_moved(sightings, type):
            type = narrowest
    return max((s for s in sightings if s.type is type), key=lambda sighting: sighting.weight)


def _only_moved(sightings: list[Sighting], type: Type) -> bool:
    return all(sighting.weight <= 1 for sighting in sightings if sighting.type is type)
