"""The small part of C++ that the decompiler writes: types, expressions and statements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from warplift.ir.core import Location
from warplift.ir.types import GENERIC, I1, I8, I32, I64, VOID, Type


class CType(NamedTuple):
    """An IR type, with what C++ adds to it."""

    base: Type
    signed: bool = False
    pointee: CType | None = None
    const: bool = False
    volatile: bool = False
    struct: str = ""  # the name of a struct, whose base is void

    @property
    def is_integer(self) -> bool:
        return self.base.kind == "int"

    @property
    def unqualified(self) -> CType:
        return self._replace(const=False, volatile=False) if self.const or self.volatile else self


def pointer_to(pointee: CType) -> CType:
    return CType(GENERIC, pointee=pointee)


NOTHING, BOOL, BYTE = CType(VOID), CType(I1), CType(I8)
INT, LONG = CType(I32, signed=True), CType(I64, signed=True)


def c_type(type: Type, signed: bool = False) -> CType:
    if type.kind == "pointer":
        return pointer_to(NOTHING)
    return CType(type, signed and type.kind == "int" and type is not I1)


@dataclass(eq=False, slots=True)
class Variable:
    type: CType
    role: str = "v"  # what its name is made from
    name: str = ""  # a local gets one where it is declared
    default: Expr | None = field(default=None, repr=False)  # if some path gives it no value


class Kind(Enum):
    NAME = auto()
    OBJECT = auto()  # the name of something in memory
    LITERAL = auto()
    POSTFIX = auto()  # a call, an index or a member: the text is a template for the operands
    PREFIX = auto()
    CAST = auto()
    BINARY = auto()
    CONDITIONAL = auto()


Bounds = tuple[int, int]
INDEX = "{0}[{1}]"


@dataclass(slots=True)
class Expr:
    kind: Kind
    type: CType
    text: str = ""
    operands: tuple[Expr, ...] = ()
    variable: Variable | None = None
    bounds: Bounds | None = field(default=None, compare=False)  # of an integer, if any are known

    def is_binary(self, *operators: str) -> bool:
        return self.kind is Kind.BINARY and self.text in operators

    def is_prefix(self, operator: str) -> bool:
        return self.kind is Kind.PREFIX and self.text == operator

    def parts(self) -> list[Expr]:
        found = [self]
        for part in found:
            found += part.operands
        return found

    def variables(self) -> list[Variable]:
        return [part.variable for part in self.parts() if part.variable]

    @property
    def has_call(self) -> bool:
        return any(part.kind is Kind.POSTFIX and "(" in part.text for part in self.parts())

    @property
    def may_touch_memory(self) -> bool:
        parts = self.parts()
        is_place = any(x.kind is Kind.OBJECT or x.text == INDEX or x.is_prefix("*") for x in parts)
        return is_place or self.has_call


def name(variable: Variable) -> Expr:
    return Expr(Kind.NAME, variable.type, variable=variable)


def prefix(operator: str, x: Expr) -> Expr:
    return Expr(Kind.PREFIX, x.type, operator, (x,))


def binary(operator: str, x: Expr, y: Expr, type: CType) -> Expr:
    return Expr(Kind.BINARY, type, operator, (x, y))


def address_of(place: Expr) -> Expr:
    if place.is_prefix("*"):
        return place.operands[0]
    if place.text == INDEX and place.operands[1].text == "0":
        return place.operands[0]
    return Expr(Kind.PREFIX, pointer_to(place.type), "&", (place,))


def boolean(truth: bool) -> Expr:
    return Expr(Kind.LITERAL, BOOL, str(truth).lower())


_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
COMPARISONS = tuple(_OPPOSITE)


def negated(test: Expr) -> Expr:
    if test.is_prefix("!"):
        return test.operands[0]
    if _has_opposite(test):
        return Expr(Kind.BINARY, BOOL, _OPPOSITE[test.text], test.operands)
    if test.is_binary("&&", "||"):
        x, y = map(negated, test.operands)
        if not (_is_awkward(x) or _is_awkward(y)):
            return logical("&&" if test.text == "||" else "||", x, y)
    return Expr(Kind.PREFIX, BOOL, "!", (test,))


def _has_opposite(test: Expr) -> bool:
    """With a NaN, `a < b` and `a >= b` are both false."""
    if test.is_binary("==", "!="):
        return True
    return test.is_binary(*COMPARISONS) and test.operands[0].type.base.kind != "float"


def _is_awkward(test: Expr) -> bool:
    return test.is_prefix("!") and test.operands[0].kind is Kind.BINARY


def logical(operator: str, x: Expr, y: Expr) -> Expr:
    """`&&` or `||`, grouped from the left."""
    rest = []
    while y.is_binary(operator):
        y, last = y.operands
        rest.append(last)
    for operand in (y, *reversed(rest)):
        x = binary(operator, x, operand, BOOL)
    return x


# Statements


@dataclass(eq=False, slots=True)
class Label:
    name: str = ""


class Statement:
    """Those that hold others are rebuilt and never changed, which keeps `targets` true."""

    targets: frozenset[Label] = frozenset()  # of the gotos in it
    depth = 0  # how many levels of statements it holds
    falls_through = True
    breaks = continues = False  # it has such a jump, for a statement round it

    def expressions(self) -> Iterable[Expr]:
        """Its own, without those of the statements in it."""
        return ()

    def bodies(self) -> Iterable[Body]:
        return ()

    def _summarise(self) -> None:
        inner = [statement for body in self.bodies() for statement in body]
        self.targets = frozenset().union(*(statement.targets for statement in inner))
        self.depth = 1 + max((statement.depth for statement in inner), default=0)
        self.breaks = any(statement.breaks for statement in inner)
        self.continues = any(statement.continues for statement in inner)


Body = list[Statement]


def falls_through(body: Body) -> bool:
    return not body or body[-1].falls_through


def walk(body: Body) -> Iterator[Statement]:
    """Every statement, with the inner ones, in the order of the text."""
    stack = body[::-1]
    while stack:
        yield (statement := stack.pop())
        for inner in reversed(list(statement.bodies())):
            stack += reversed(inner)


@dataclass
class Assign(Statement):
    target: Expr
    value: Expr
    location: Location | None = field(default=None, compare=False)
    is_copy: bool = False  # on an edge, of a constant or a variable
    declares: bool = False

    def expressions(self) -> Iterable[Expr]:
        return self.target, self.value


@dataclass
class Evaluate(Statement):
    value: Expr
    location: Location | None = field(default=None, compare=False)
    falls_through: bool = True

    def expressions(self) -> Iterable[Expr]:
        return (self.value,)


@dataclass
class Declare(Statement):
    variable: Variable


@dataclass
class Return(Statement):
    value: Expr | None = None
    falls_through = False

    def expressions(self) -> Iterable[Expr]:
        return (self.value,) if self.value else ()


@dataclass
class Jump(Statement):
    keyword: str
    falls_through = False

    def __post_init__(self) -> None:
        self.breaks, self.continues = self.keyword == "break", self.keyword == "continue"


BREAK, CONTINUE = Jump("break"), Jump("continue")


@dataclass
class Goto(Statement):
    label: Label
    falls_through = False

    def __post_init__(self) -> None:
        self.targets = frozenset([self.label])


@dataclass
class Labelled(Statement):
    """The place that a label names."""

    label: Label


@dataclass
class If(Statement):
    test: Expr
    then: Body
    otherwise: Body = field(default_factory=list)

    def __post_init__(self) -> None:
        self._summarise()
        self.falls_through = falls_through(self.then) or falls_through(self.otherwise)

    def expressions(self) -> Iterable[Expr]:
        return (self.test,)

    def bodies(self) -> Iterable[Body]:
        return self.then, self.otherwise


@dataclass
class Loop(Statement):
    """`for (start; test; step)`, `while (test)`, or with `tests_last`, `do` and `while`."""

    body: Body
    test: Expr | None = None
    start: Body = field(default_factory=list)
    step: Body = field(default_factory=list)
    tests_last: bool = False
    unroll: int = 1  # how many copies of the body nvcc should make, or 0 for all

    def __post_init__(self) -> None:
        self._summarise()
        self.falls_through = self.breaks or self.test is not None
        self.breaks = self.continues = False

    def expressions(self) -> Iterable[Expr]:
        heading = [part for each in (*self.start, *self.step) for part in each.expressions()]
        return [*heading, self.test] if self.test else heading

    def bodies(self) -> Iterable[Body]:
        return (self.body,)


class Case(NamedTuple):
    values: tuple[Expr, ...]  # none for the default
    body: Body  # which never runs on into the next case


@dataclass
class Switch(Statement):
    selector: Expr
    cases: list[Case]

    def __post_init__(self) -> None:
        self._summarise()
        self.falls_through, self.breaks = self.breaks or all(c.values for c in self.cases), False

    def expressions(self) -> Iterable[Expr]:
        return (self.selector,)

    def bodies(self) -> Iterable[Body]:
        return [case.body for case in self.cases]


def with_bodies(statement: Statement, bodies: list[Body]) -> Statement:
    """A copy of an `if`, a loop or a switch, which holds these instead."""
    match statement:
        case If(test):
            return If(test, *bodies)
        case Loop():
            return replace(statement, body=bodies[0])
        case Switch(selector, cases):
            return Switch(selector, [Case(c.values, body) for c, body in zip(cases, bodies)])
    return statement


def conditionally(test: Expr, then: Body, otherwise: Body) -> If:
    return If(test, then, otherwise) if then or not otherwise else If(negated(test), otherwise)


def assigned(statement: Statement) -> Variable | None:
    return statement.target.variable if isinstance(statement, Assign) else None


def variables_read(statement: Statement) -> list[Variable]:
    parts = list(statement.expressions())[bool(assigned(statement)) :]
    return [variable for part in parts for variable in part.variables()]
