"""Type inference by fixed point: what one round of compiling leaves for the next.

Types flow forward as the code is written out, so only what flows backward is unknown: what a loop
carries round, what a recursive function takes and gives, and what a Lua table must hold. Each round
seeds the solver with what it saw arrive at those places, and the next assumes the solution. Nothing
ever narrows, so this ends, with a round that meets nothing that it did not assume.
"""

import enum
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn, cast

from warplift.errors import UnsupportedError
from warplift.frontends.lua import data
from warplift.frontends.lua import values as v
from warplift.frontends.lua.data import Argument, Element, Record, Scalar
from warplift.frontends.lua.syntax import Function, Loop
from warplift.frontends.lua.values import Form, LuaValue, Variant
from warplift.infer import Solver
from warplift.ir.core import Location

Place = tuple[int, Hashable]  # a table's name and a key; the stack is table 0


MAX_NESTING = 100
MAX_STEPS = 200_000


class Fact(enum.Enum):
    """What may hold anywhere in a kernel. Most are said of a region, and of the records there that
    some fields lead to."""

    CHANGED = enum.auto()  # a field is stored to
    REPLACED = enum.auto()  # a slot is given another record
    REPLACED_IN_RECURSION = enum.auto()
    SHARED = enum.auto()  # some of its records are in two places
    RECEIVES = enum.auto()  # a record that is also elsewhere is stored in it
    RECURSION_WAITS = enum.auto()  # a recursive function waits for other threads
    COOPERATES = enum.auto()  # the threads of a block work together


class Restart(Exception):
    """Abandons a round, the rest of which would teach nothing."""


class TooLarge(Exception):
    """Ends the whole compilation at once."""


class Budget:
    """Counts the work of one round, and limits it."""

    nesting = steps = loops = 0
    merged = 0  # how many values have been carried through joins

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise TooLarge(f"with its calls inlined, the kernel has over {MAX_STEPS:,} expressions")
        if self.nesting >= MAX_NESTING:
            raise TooLarge(f"blocks, calls and expressions nest more than {MAX_NESTING} deep")
        self.nesting += 1
        try:
            yield
        finally:
            self.nesting -= 1


class Assumption(NamedTuple):
    kind: v.UnionForm
    witnesses: dict[Hashable, Variant]

    def covers(self, value: LuaValue) -> bool:
        forms = ((v.family(item.form), item.form) for _, item in v.cases(value))
        kind = self.kind
        return all(key in kind and v.join_forms(kind[key], x) == kind[key] for key, x in forms)


class Inference:
    def __init__(self) -> None:
        self.changed: Location | None = None  # where this round last met something new
        self.unrolled: dict[Loop, int] = {}  # with the most iterations to unroll
        self.recursive: set[Function] = set()
        self.looping: dict[Function, bool] = {}  # whether its tail calls to itself make a loop
        self.captures: dict[Hashable, Argument] = {}  # the hidden parameters
        self.layouts: dict[Hashable, Element] = {}  # of the arrays that began empty
        self.varying: set[Hashable] = set()  # the parts that a loop changes
        self._facts: set[Hashable] = set()
        self._denied: set[Hashable] = set()  # what this round has taken to be false
        self._names: dict[Hashable, int] = {}
        self._forms: Solver[Form, Variant] = Solver(v.join_forms)
        self._assumed: dict[Hashable, dict[Place, Assumption]] = {}
        self._stored: Solver[Scalar, Location | None] = Solver(data.widest)
        self._elements: dict[Hashable, Scalar] = {}

    def name(self, description: Hashable) -> int:
        """Interns a description as a positive number, which is the same in every round."""
        return self._names.setdefault(description, len(self._names) + 1)

    def restart(self, at: Location) -> NoReturn:
        self.changed = at
        raise Restart

    def knows(self, *fact: Hashable) -> bool:
        """Whether any round so far has learnt this Fact. If it is learnt later, another runs."""
        if fact not in self._facts:
            self._denied.add(fact)
        return fact in self._facts

    def learn(self, at: Location, *fact: Hashable) -> None:
        self._facts.add(fact)
        if fact in self._denied:
            self.changed = at

    def assumed(self, point: Hashable) -> dict[Place, Assumption]:
        return self._assumed.get(point, {})

    def observe(self, point: Hashable, place: Place, value: LuaValue) -> None:
        """Records that a value reached a point whose assumptions do not cover it."""
        for _, item in v.cases(value):
            weight = item.form.precision if isinstance(item.form, v.NumberForm) else 0
            self._forms.seed((point, place, v.family(item.form)), item.form, weight, item)
            self.changed = item.at

    def observe_store(self, key: Hashable, scalar: Scalar, at: Location | None) -> None:
        """Records that a field of a Lua table holds this type: at first, or since a store."""
        self._stored.seed(key, scalar, 1, at)
        self.changed = at or self.changed

    def element(self, key: Hashable, given: Element, fields: tuple[str, ...] = ()) -> Element:
        """Gives the element type that a Lua table is to be copied as."""
        given = given if fields else self.layouts.get(key, given)
        if not isinstance(given, Record):
            return self._elements.get((key, fields), given)
        widened = (self.element(key, f.element, (*fields, f.name)) for f in given.fields)
        return data.as_in_c([(f.name, x, f.shape) for f, x in zip(given.fields, widened)])

    def solve(self) -> None:
        """Turns what this round observed into the assumptions of the next."""
        self._denied.clear()
        stored = self._stored.solve()
        for _, *rivals in stored.clashes:
            places = " and ".join({seed.evidence.place: 0 for seed in rivals if seed.evidence})
            raise UnsupportedError(
                f"{places}: a table that a kernel writes cannot hold both booleans and numbers;"
                " fill it with values of the type that is stored"
            )
        elements = {key: seed.fact for key, seed in stored.decided.items()}
        if elements != self._elements:  # what is assumed speaks of arrays of the former types
            self._forms, self.varying = Solver(v.join_forms), set()
        self._elements, self._assumed, self.changed = elements, {}, None
        for variable, (form, _, witness) in self._forms.solve().decided.items():
            point, place, key = cast(tuple[Hashable, Place, Hashable], variable)
            assumption = self._assumed.setdefault(point, {}).setdefault(place, Assumption({}, {}))
            assumption.kind[key], assumption.witnesses[key] = form, witness
