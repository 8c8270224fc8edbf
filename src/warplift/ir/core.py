"""Values, blocks, functions and modules."""

from __future__ import annotations

import builtins
import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Literal, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from warplift import forks
from warplift.errors import printable
from warplift.ir.op import Op
from warplift.ir.types import I1, I32, I64, Space, Type, pointer

_Kind = TypeVar("_Kind")


class Location(NamedTuple):
    """The machine instruction, or the line of PTX or Lua, that a value came from."""

    address: int  # or the line's number
    text: str

    @staticmethod
    def line(file: str, number: int, text: str) -> Location:
        return _Described(number, text).describe(f"{file}:{number}", "")

    def with_source(self, source: str) -> Location:
        return _Described(*self).describe(self.place, source)

    @property
    def place(self) -> str:
        """As 0x00d0, or saxpy.lua:3."""
        return f"{self.address:#06x}"

    @property
    def source(self) -> str:
        """The line that the compiler made it from, as saxpy.cu:3, where that is recorded."""
        return ""

    def comment(self) -> str:
        """For the end of a line of IR, which nothing in the input may cut short."""
        return printable(f"{self.place} {self.text}" + (f" ({self.source})" if self.source else ""))

    def __str__(self) -> str:
        return f"{self.place} `{self.text}`" + (f" ({self.source})" if self.source else "")


class _Described(Location):
    """A location with its own `place` and `source`. Most are plain tuples, which cost less."""

    place = source = ""

    def describe(self, place: str, source: str) -> Location:
        self.place, self.source = place, source
        return self


class Value:
    """An op applied to operands. Constants, arguments and symbols are values without a block.

    There are no use lists. A pass replaces a value by setting its `forward`, and then has
    `resolve_operands` or a rewrite bring the users up to date.
    """

    __slots__ = ("__weakref__", "args", "attr", "block", "forward", "location", "op", "type")

    # Other names for `attr`, which give it its type where the op is known. See also `attr_as`.
    imm: int  # a constant's bits, or an index or size
    callee: Function
    variable: Global  # of a symbol
    slot: Slot  # of a kernel's argument

    def __init__(
        self,
        op: Op,
        type: Type,
        args: Sequence[Value] = (),
        attr: object = None,
        location: Location | None = None,
    ) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.attr = attr
        self.location = location
        self.block: Block | None = None
        self.forward: Value | None = None

    def attr_as(self, kind: builtins.type[_Kind]) -> _Kind:
        assert isinstance(self.attr, kind), self
        return self.attr

    def resolved(self) -> Value:
        value = self
        while value.forward is not None:
            value = value.forward
        return value

    def resolve_operands(self) -> None:
        args = []
        for arg in self.args:
            while arg.forward is not None:
                arg = arg.forward
            args.append(arg)
        self.args = tuple(args)

    def __repr__(self) -> str:
        return f"<{self.op} {self.type}{'' if self.attr is None else f' {self.attr}'}>"


for _alias in ("imm", "callee", "variable", "slot"):  # as fast to read as `attr` itself
    setattr(Value, _alias, vars(Value)["attr"])

CONST = Op("const", "-> T", "These bits.", attr=int)
UNDEF = Op("undef", "-> T", "Any value: what a register holds before its first write.")
ARGUMENT = Op("argument", "-> T", "A parameter of the function.", attr=object)
PHI = Op("phi", "T ... -> T", "The operand for the predecessor that ran.", "reads")

_constants: WeakValueDictionary[tuple[Type, int], Value] = WeakValueDictionary()
_constants_lock = forks.lock()


@lru_cache(maxsize=1 << 15)  # older ones last only while some code uses them
def const(type: Type, bits: int) -> Value:
    """The one constant of this type with these bits; negative numbers wrap."""
    bits &= type.mask
    with _constants_lock:
        return _constants.setdefault((type, bits), Value(CONST, type, (), bits))


@cache
def undef(type: Type) -> Value:
    return Value(UNDEF, type)


def signed(bits: int, width: int) -> int:
    return bits - (bits >> width - 1 << width)


def signed_value(constant: Value) -> int:
    return signed(constant.imm, constant.type.bits)


TRUE, FALSE = const(I1, 1), const(I1, 0)
ZERO, ONE, ALL_ONES = const(I32, 0), const(I32, 1), const(I32, -1)
ZERO64 = const(I64, 0)


class Block:
    """Phis, then other values, then a terminator. No edge appears twice."""

    __slots__ = ("body", "first", "idom", "last", "phis", "preds", "succs")

    def __init__(self) -> None:
        self.phis: list[Value] = []  # their operands are in the order of `preds`
        self.body: list[Value] = []
        self.preds: list[Block] = []
        self.succs: list[Block] = []
        # Set by cfg.find_dominators: the parent, and this subtree's range in a preorder walk.
        self.idom: Block | None = None
        self.first = self.last = 0

    @property
    def terminator(self) -> Value:
        return self.body[-1]

    def dominates(self, other: Block) -> bool:
        return self.first <= other.first <= self.last

    def add_phi(self, type: Type, args: Sequence[Value], location: Location | None = None) -> Value:
        phi = Value(PHI, type, args, None, location)
        phi.block = self
        self.phis.append(phi)
        return phi


Graph = tuple[list[Block], list[list[Block]]]
_CONTENTS = attrgetter("phis", "body")


class Evidence(NamedTuple):
    """What one instruction says about the type of a value. `explain` puts it into words."""

    role: Literal["use", "definition", "constant", "part", "pieces", "packing", "access"]
    type: Type
    location: Location | None
    depth: int = 0  # how many pointers lie between the parameter and that value
    nearby: bool = False  # it is about another value in the same array, so is only a hint


class Field(NamedTuple):
    type: Type
    pointees: tuple[Type, ...] = ()  # what it points to, what that points to, and so on
    evidence: tuple[Evidence, ...] = ()


@dataclass(eq=False)
class Slot:
    """A kernel parameter: its place in the parameter buffer, and its recovered type.

    A parameter that is no scalar is a pointer into parameter space, and has `fields`.
    """

    offset: int
    size: int
    known: bool = False  # the argument's type rests on evidence, not only on its size
    pointees: tuple[Type, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    fields: dict[int, Field] = field(default_factory=dict)  # by their offsets

    def layout(self) -> list[Field | int]:
        """The fields in order, with the number of bytes in each gap that the code never reads."""
        parts: list[Field | int] = []
        end = 0
        for offset, member in sorted(self.fields.items()):
            if end <= offset <= self.size - member.type.size:
                parts += [offset - end, member]
                end = offset + member.type.size
        return [part for part in (*parts, self.size - end) if part]


class Conflict(NamedTuple):
    """A value that is used as two types. It has the first, and is cast to the second."""

    location: Location | None  # of its definition
    chosen: Evidence
    other: Evidence


@dataclass(eq=False)
class Function:
    name: str
    arguments: list[Value] = field(default_factory=list)
    results: list[Type] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)  # the first is the entry; nothing jumps to it
    inline: bool = False  # a compiler's helper, of no interest to a reader
    # The blocks and their successors as `cfg` last sorted them, and as it last found dominators.
    sorted_as: Graph | None = field(default=None, init=False)
    dominators_as: Graph | None = field(default=None, init=False)

    def add_block(self) -> Block:
        self.blocks.append(Block())
        return self.blocks[-1]

    def add_argument(self, type: Type, slot: Slot | None = None) -> Value:
        self.arguments.append(Value(ARGUMENT, type, (), slot))
        return self.arguments[-1]

    def values(self) -> Iterator[Value]:
        return chain.from_iterable(chain.from_iterable(map(_CONTENTS, self.blocks)))

    def has(self, *wanted: Op) -> bool:
        return not frozenset(wanted).isdisjoint([value.op for value in self.values()])

    def resolve_operands(self) -> None:
        for value in self.values():
            for arg in value.args:
                if arg.forward is not None:
                    value.resolve_operands()
                    break

    def dismantle(self) -> None:
        """Breaks its reference cycles, which frees it sooner than the garbage collector would."""
        for block in self.blocks:
            for phi in block.phis:
                phi.args = ()
            block.phis, block.body = [], []

    def __repr__(self) -> str:
        return f"@{self.name}"


class Part(NamedTuple):
    """One of the source's variables, in a global that holds several."""

    name: str
    offset: int
    size: int


@dataclass(eq=False)
class Global:
    """Memory that exists before the launch. Shared memory grows by the launch's dynamic bytes."""

    name: str
    space: Space
    size: int
    align: int
    data: bytes = b""  # what is missing at the end is zero
    pointers: dict[int, tuple[Global, int]] = field(default_factory=dict)  # at offsets in `data`
    fixed: bool = False  # the host never changes it, so reads may be folded
    managed: bool = False  # a CUDA program's host code reaches it at the same address
    parts: tuple[Part, ...] = ()  # of a constant bank, as its symbols have them

    def __post_init__(self) -> None:
        self.address = Value(SYMBOL, pointer(self.space), (), self)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Global, tuple(getattr(self, each.name) for each in fields(self))

    def __repr__(self) -> str:
        return f"@{self.name}"


SYMBOL = Op("symbol", "-> P", "The address of a global.", attr=Global)


@dataclass(eq=False)
class Module:
    """A kernel, which comes first, and the functions that it calls."""

    functions: list[Function]
    max_threads: int = 0  # the launch bound on a block's threads; 0 if there is none
    # The code takes the low word of a generic address for the shared address plus this.
    shared_origin: int | None = None
    conflicts: list[Conflict] = field(default_factory=list)
    cluster: tuple[int, int, int] = (1, 1, 1)  # the blocks of each; zeros if a launch must say
    registers: int = 0  # the most that a thread may have, or starts with if warps trade them
    explanation: str = ""  # the source with its types, if the front end writes one
    block: tuple[int, int, int] | None = None  # the only shape that it may be launched with
    explicit_cluster: bool = False  # it runs in clusters, even if each has one block
    grid_of_clusters: bool = False  # CUDA's own launches count its grid in clusters
    max_cluster_blocks: int = 0
    min_blocks: int = 0  # how many blocks should fit on a multiprocessor at once
    # Any shared access may have been volatile. Machine code does not say, and runs all in order.
    shared_in_order: bool = False

    @property
    def kernel(self) -> Function:
        return self.functions[0]

    def globals(self) -> list[Global]:
        """Every global that the code names, or reaches through an initial value."""
        found = {
            arg.variable: None
            for function in self.functions
            for value in function.values()
            for arg in value.args
            if arg.op is SYMBOL
        }
        ordered: list[Global] = list(found)
        for variable in ordered:
            for target, _ in variable.pointers.values():
                if target not in found:
                    found[target] = None
                    ordered.append(target)
        return ordered


_pausing: list[bool] = []  # not empty while the collector is off on our account


def _resume_collector() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_collector)  # the thread that paused it is not there


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turns the garbage collector off: scanning the IR's many objects would double the time."""
    if was_enabled := gc.isenabled():  # otherwise it is for another thread to resume
        _pausing.append(True)
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            _resume_collector()
