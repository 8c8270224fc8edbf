"""Declares each variable in the innermost scope that needs it, and then names it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain, count

from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.syntax import Body, Variable

COUNTER = "counter"  # the role of a variable that is named i, j or k
_ALWAYS_NUMBERED = ("v",)


@dataclass(eq=False)
class _Scope:
    body: Body  # for a loop's heading, its start
    parent: _Scope | None
    index: int  # of the statement in the parent that holds it
    depth: int
    is_heading: bool = False
    declared: dict[int, list[Variable]] = field(default_factory=dict)

    def inner(self, body: Body, index: int, is_heading: bool = False) -> _Scope:
        return _Scope(body, self, index, self.depth + 1, is_heading)


_Place = tuple[_Scope, int]


def declare(body: Body) -> None:
    """For the variables that have no name yet."""
    homes: dict[Variable, _Place] = {}
    _find_homes(_Scope(body, None, 0, 0), homes)
    for variable, (scope, index) in homes.items():
        if scope.is_heading and scope.parent and not _initialises(scope.body, 0, variable):
            scope, index = scope.parent, scope.index
            homes[variable] = scope, index
        scope.declared.setdefault(index, []).append(variable)
    for scope in dict.fromkeys(scope for scope, _ in homes.values()):
        _insert_declarations(scope)


def _find_homes(scope: _Scope, homes: dict[Variable, _Place]) -> None:
    for index, statement in enumerate(scope.body):
        place = scope, index
        if isinstance(statement, cpp.Loop):
            place = scope.inner(statement.start, index, is_heading=True), 0
        for x in statement.expressions():
            for variable in x.variables():
                if not variable.name:
                    homes[variable] = _common(homes.get(variable, place), place)
        for body in statement.bodies():
            _find_homes(place[0].inner(body, place[1]), homes)


def _common(first: _Place, later: _Place) -> _Place:
    (scope, index), other = first, later[0]
    while scope is not other:
        if other.depth > scope.depth:
            assert other.parent is not None
            other = other.parent
        else:
            assert scope.parent is not None
            scope, index = scope.parent, scope.index
    return scope, index


def _initialises(body: Body, index: int, variable: Variable) -> bool:
    is_set = index < len(body) and cpp.assigned(body[index]) is variable
    return is_set and variable not in cpp.variables_read(body[index])


def _insert_declarations(scope: _Scope) -> None:
    """A goto may not jump into the life of a variable, so those that it would pass go first."""
    old, body = list(scope.body), scope.body
    labels = [index for index, each in enumerate(old) if isinstance(each, cpp.Labelled)]
    first_goto = next((index for index, each in enumerate(old) if each.targets), len(old))
    passed = range(first_goto + 1, labels[-1] if labels else 0)
    body.clear()
    for index, statement in enumerate(old):
        if index == first_goto:
            body += [_declaration(each) for n in passed for each in scope.declared.get(n, ())]
        for variable in () if index in passed else scope.declared.get(index, ()):
            if isinstance(statement, cpp.Assign) and _initialises(old, index, variable):
                statement.declares = True
            else:
                body.append(_declaration(variable))
        body.append(statement)


def _declaration(variable: Variable) -> cpp.Statement:
    if variable.default is None:
        return cpp.Declare(variable)
    return cpp.Assign(cpp.name(variable), variable.default, is_copy=True, declares=True)


class Names:
    """Makes names from roles, each different from the others and from those that are taken."""

    def __init__(self, is_taken: Callable[[str], bool]) -> None:
        self._is_taken = is_taken
        self._given: set[str] = set()
        self._counts: Counter[str] = Counter()

    def copy(self) -> Names:
        twin = Names(self._is_taken)
        twin._given, twin._counts = self._given.copy(), self._counts.copy()
        return twin

    def is_taken(self, name: str) -> bool:
        return name in self._given or self._is_taken(name)

    def fresh(self, role: str) -> str:
        while True:
            self._counts[role] += 1
            number = self._counts[role]
            is_bare = number == 1 and role not in _ALWAYS_NUMBERED
            name = role if is_bare else f"{role}{'_' * role[-1].isdigit()}{number}"
            if not self.is_taken(name):
                self._given.add(name)
                return name

    def name_locals(self, body: Body) -> None:
        """In the order of the text. A loop's counter may share its name with another loop's."""
        labels = count(1)
        for statement in cpp.walk(body):
            if isinstance(statement, cpp.Labelled):
                statement.label.name = f"skip{next(labels)}"
            for variable in _declared(statement):
                if variable.role != COUNTER:
                    variable.name = self.fresh(variable.role)
        self._name_counters(body, set())

    def _name_counters(self, body: Body, outer: set[str]) -> None:
        visible = set(outer)
        for statement in body:
            scope = set(visible) if isinstance(statement, cpp.Loop) else visible
            for variable in _declared(statement):
                if variable.role == COUNTER:
                    names = chain("ijkm", (f"i{number}" for number in count(2)))
                    variable.name = next(
                        n for n in names if n not in scope and not self.is_taken(n)
                    )
                    scope.add(variable.name)
            for inner in statement.bodies():
                self._name_counters(inner, scope)


def _declared(statement: cpp.Statement) -> Iterable[Variable]:
    if isinstance(statement, cpp.Declare):
        return [statement.variable]
    statements = statement.start if isinstance(statement, cpp.Loop) else [statement]
    declaring = [each for each in statements if isinstance(each, cpp.Assign) and each.declares]
    return filter(None, map(cpp.assigned, declaring))
