"""Native routines: what the CPU calls for an op that is too large to expand in place.

    @per_lane(ops.COPY)
    def copy(r: Routine, form: Copy, target: Expr, source: Expr, size: Expr) -> None:
        r.shared(target, size).copy_from(r.memory(source, size), size)

A routine is written once for each attribute and list of operand types. A shared pointer arrives as
an i32 offset, any other as an i64, and 16-bit floats and their pairs as integers.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import cache, wraps
from hashlib import blake2s
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from warplift.ir.core import Value
from warplift.ir.op import Op
from warplift.ir.ops import RANK_SHIFT
from warplift.ir.types import Type
from warplift.passes.legalize.lowering import asynchronous as mbarrier
from warplift.targets.cpu.abi import LANES, STRUCTS, Fault, offset_of
from warplift.targets.cpu.native.builder import Expr, FunctionBuilder, Operand, vector_of
from warplift.targets.cpu.ops import Native
from warplift.targets.llvm import FLOAT_NAMES
from warplift.targets.preparation import stored_as

_P = ParamSpec("_P")
_Results = TypeVar("_Results", bound=Expr | Sequence[Expr] | None)
_Build = TypeVar("_Build", bound=Callable[..., object])
CONTEXT = "ptr %launch, ptr %worker, ptr %shared, i32 %site"


class Library:
    """A routine's functions, and what they need of the launch."""

    def __init__(self, watched: bool = False) -> None:
        self.watched = watched
        self.functions: dict[str, str] = {}
        self.results: dict[str, list[str] | str | None] = {}
        self.reasons: dict[int, str] = {}  # of its traps, by the number that they report
        self.uses_tensor_memory = False


class Routine(FunctionBuilder):
    """Each function returns a flag first, which is false after a fault."""

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.library = library
        names = (parameter.split() for parameter in CONTEXT.split(", "))
        self._context = [Expr(self, type, name) for type, name in names]
        self.launch, self.worker, self.own_shared, _ = self._context
        self.lanes = Expr(self, "i32", "%lanes")  # the active ones
        self.lane = Expr(self, "i32", "%lane")  # the one that a fault is laid to

    def field(self, struct: str, name: str, index: int = 0) -> Expr:
        """Loads a field of the launch or of the worker, as `abi.py` has them."""
        size, base = STRUCTS[struct][name].base.itemsize, getattr(self, struct)
        loaded: Expr = (base + (offset_of(struct, name) + index * size)).load(f"i{8 * size}")
        return loaded

    @property
    def warp(self) -> Expr:
        """The warp's number in its block."""
        return self.field("worker", "warp")

    # Faults

    def _fault_unless(self, good: Expr, kind: Operand, detail: Expr) -> None:
        with self.when(~good, likely=False):
            kind = kind if isinstance(kind, Expr) else self.const("i32", int(kind))
            details = f"{kind}, i32 %site, {self.lane}, {detail}"
            self.do(f"call preserve_mostcc void @fault(ptr %launch, ptr %worker, {details})")
            self.leave("br label %failed")

    def trap_unless(self, good: Expr, reason: str, shown: Expr | None = None) -> None:
        """Ends the launch. The reason may have one field, as `{:#x}`, for 32 bits of `shown`."""
        number = zlib.crc32(reason.encode())
        self.library.reasons[number] = reason
        low = self.const("i64", 0) if shown is None else shown.to("i32").to("i64")
        self._fault_unless(good, Fault.REJECTED, low | number << 32)

    # Memory

    def shared(self, offset: Expr, size: Operand, align: int = 1) -> Expr:
        """A checked pointer to shared memory, of this block or another in its cluster."""
        pointer = self.call("find_shared", "ptr", *self._context[1:3], offset, self._size(size))
        reported = self.call("generic_address", "i64", self.worker, offset)
        self._fault_unless(pointer.ne(0), Fault.OUT_OF_BOUNDS, reported)
        self._fault_unless((offset & align - 1).eq(0), Fault.MISALIGNED, reported)
        return pointer

    def memory(self, address: Expr, size: Operand, writes: bool = False, align: int = 1) -> Expr:
        """A checked pointer for a generic address, which may not be on a thread's stack."""
        extent = address, self._size(size)
        pointer = self.call("find_memory", "ptr", *self._context, *extent, self.const("i1", writes))
        with self.when(pointer.eq(0), likely=False):
            problem = self.call("memory_problem", "{ i32, i64 }", self.launch, *extent)
            kind = self.let("i32", f"extractvalue {problem}, 0")
            self._fault_unless(pointer.ne(0), kind, self.let("i64", f"extractvalue {problem}, 1"))
        self._fault_unless((address & align - 1).eq(0), Fault.MISALIGNED, address)
        return pointer

    def has_memory(self, address: Expr, size: Operand) -> Expr:
        """Whether those bytes of global memory exist, even in an unchecked launch."""
        extent = address, self._size(size), self.const("i1", False)
        return self.call("region_for", "ptr", self.launch, *extent).ne(0)

    def _size(self, size: Operand) -> Expr:
        return size.to("i64") if isinstance(size, Expr) else self.const("i64", size)

    def tensor_memory(self, rank: Expr | None = None) -> Expr:
        """A block's TENSOR_BYTES, after TENSOR_HEADER bytes of its own that start as zeros."""
        self.library.uses_tensor_memory = True
        rank = self.rank if rank is None else rank
        self.trap_unless(rank.ult(self.cluster_size), "its cluster has no block {}", rank)
        return self.call("tensor_memory", "ptr", self.worker, rank)

    # Clusters

    @property
    def rank(self) -> Expr:
        return self.call("own_rank", "i32", self.worker)

    @property
    def cluster_size(self) -> Expr:
        return self.call("cluster_size", "i32")

    def rank_of(self, offset: Expr) -> Expr:
        """The block that a shared address is in."""
        return self.rank + (offset + (1 << RANK_SHIFT - 1)).ashr(RANK_SHIFT)

    def in_block(self, offset: Expr, rank: Expr) -> Expr:
        """The same place in the shared memory of the block with this rank."""
        return offset + (rank - self.rank_of(offset) << RANK_SHIFT)

    def complete_bytes(self, barrier: Expr, count: Operand) -> None:
        """Counts bytes off an mbarrier."""
        self._update_mbarrier(barrier, -(self._size(count) << mbarrier.BYTES_AT))

    def arrive(self, barrier: Expr) -> None:
        self._update_mbarrier(barrier, self.const("i64", -1 << mbarrier.PENDING_AT))

    def _update_mbarrier(self, barrier: Expr, change: Expr) -> None:
        place = self.shared(barrier, 8, align=8)
        state = place.load("i64") + change
        renewal = (state & mbarrier.COUNT_MASK) << mbarrier.PENDING_AT | 1 << mbarrier.PARITY_AT
        ended = (state & mbarrier.AWAITED).eq(mbarrier.NO_BYTES)
        place.store(state + ended.select(renewal, 0))

    # Functions

    def finish(self, name: str, parameters: Sequence[Expr], results: Sequence[Expr]) -> None:
        returns = _returned([x.type for x in results])
        whole = self.let(returns, f"insertvalue {returns} poison, i1 true, 0")
        for number, result in enumerate(results, 1):
            whole = self.let(returns, f"insertvalue {whole}, {result}, {number}")
        self.do(f"ret {whole}")
        self._start("failed")
        self.do(f"ret {returns} zeroinitializer")
        listed = ", ".join([CONTEXT, "i32 %lanes", "i32 %lane", *map(str, parameters)])
        self.library.functions[name] = self.text(f"{returns} @{name}({listed}) noinline #0")

    def invoke(self, name: str, types: Sequence[str], *arguments: Expr) -> list[Expr]:
        given = *self._context, self.lanes, self.lane, *arguments
        whole = self.call(name, _returned(types), *given)
        with self.when(~self.let("i1", f"extractvalue {whole}, 0"), likely=False):
            self.leave("br label %failed")
        return [self.let(type, f"extractvalue {whole}, {n}") for n, type in enumerate(types, 1)]


def _returned(types: Sequence[str]) -> str:
    return f"{{ {', '.join(['i1', *types])} }}"


def _listed(results: Expr | Sequence[Expr] | None) -> list[Expr]:
    return [] if results is None else [results] if isinstance(results, Expr) else list(results)


def _symbol(stem: str, *specialised_for: object) -> str:
    return f"{stem}.{blake2s(repr(specialised_for).encode(), digest_size=8).hexdigest()}"


def subroutine(
    build: Callable[Concatenate[Routine, _P], _Results],
) -> Callable[Concatenate[Routine, _P], _Results]:
    """Makes a function of it, which a kernel holds once.

    Arguments that are `Expr`s become its parameters. It is written again for each choice of the
    others, which their `repr` must tell apart.
    """

    @wraps(build)
    def call(r: Routine, /, *args: _P.args, **named: _P.kwargs) -> _Results:
        given: dict[Any, Any] = {**dict(enumerate(args)), **named}
        passed = {key: x for key, x in given.items() if isinstance(x, Expr)}
        choices = {key: passed[key].type if key in passed else x for key, x in given.items()}
        name, library = _symbol(build.__name__, build.__module__, choices), r.library
        if name not in library.results:
            inner = Routine(library)
            own = {key: Expr(inner, x.type, f"%p.{key}") for key, x in passed.items()}
            given |= own
            made = build(inner, *map(given.pop, range(len(args))), **given)
            inner.finish(name, list(own.values()), _listed(made))
            types = [x.type for x in _listed(made)]
            library.results[name] = made.type if isinstance(made, Expr) else types or None
        shape = library.results[name]
        types = [shape] if isinstance(shape, str) else shape or []
        results = r.invoke(name, types, *passed.values())
        return cast(_Results, results[0] if isinstance(shape, str) else results or None)

    return call


class Row(NamedTuple):
    """An operand or a result, for all 32 lanes. Rows lie one after another, in their order.

    A lane has 4 bytes of a row, or 8 for a 64-bit type.
    """

    pointer: Expr
    type: str

    @property
    def _held(self) -> str:
        return "i32" if self.type in ("i1", "i8", "i16") else self.type

    def _cell(self, lane: Operand) -> Expr:
        return self.pointer + lane * (8 if self.type in ("i64", "double") else 4)

    def load(self) -> Expr:
        return self.pointer.load(vector_of(self._held, LANES)).to(self.type)

    def store(self, items: Expr) -> None:
        self.pointer.store(items.to(self._held))

    def at(self, lane: Operand) -> Expr:
        return self._cell(lane).load(self._held).to(self.type)

    def put(self, lane: Operand, item: Expr) -> None:
        assert item.type == self.type, f"{item.type} for {self.type}"
        self._cell(lane).store(item.to(self._held))


def row_offsets(types: Sequence[Type]) -> list[int]:
    """Where each row starts, and then where they end."""
    offsets = [0]
    for type in types:
        offsets.append(offsets[-1] + LANES * max(type.size, 4))
    return offsets


WarpBuild = Callable[[Routine, Any, list[Row], list[Row]], None]
ROUTINES: dict[Op, WarpBuild] = {}
SPECIALISERS: dict[Op, Callable[[Value], object]] = {}
WHOLE_WARP: set[Op] = set()  # the lanes meet before these
_ONLY: dict[Op, Callable[[Any], bool]] = {}


def has_routine(op: Op, attr: object) -> bool:
    return op in ROUTINES and (op not in _ONLY or _ONLY[op](attr))


def per_warp(
    *matched: Op, whole: bool = True, only: Callable[[Any], bool] | None = None
) -> Callable[[_Build], _Build]:
    """Registers `build(r, attribute, operands, results)`, which has a `Row` for each of those.

    If it is not for the `whole` warp, only the lanes in `r.lanes` have operands. `only`
    picks the attributes that it is for.
    """

    def register(build: _Build) -> _Build:
        ROUTINES.update(dict.fromkeys(matched, cast(WarpBuild, build)))
        WHOLE_WARP.update(matched if whole else ())
        _ONLY.update(dict.fromkeys(matched, only) if only else {})
        return build

    return register


def per_lane(*matched: Op) -> Callable[[_Build], _Build]:
    """Registers `build(r, attribute, *operands)`, which gives one lane's results."""

    def register(build: _Build) -> _Build:
        @per_warp(*matched, whole=False)
        def in_turn(r: Routine, attr: object, operands: list[Row], results: list[Row]) -> None:
            with r.set_bits(r.lanes) as r.lane:
                made: Any = build(r, attr, *(row.at(r.lane) for row in operands))
                for row, item in zip(results, _listed(made), strict=True):
                    row.put(r.lane, item)

        return build

    return register


def specialises(op: Op) -> Callable[[_Build], _Build]:
    """Registers `choose(value)`, whose result the op's routine gets in place of the attribute."""

    def register(choose: _Build) -> _Build:
        SPECIALISERS[op] = choose
        return choose

    return register


@cache
def written(form: Native, operands: tuple[Type, ...]) -> tuple[str, Library]:
    """The name of an op's routine, which takes the address of its rows."""
    name = _symbol(form.op.name, form, operands)
    r, types = Routine(Library(form.watched)), (*operands, *form.result_types)
    start = Expr(r, "ptr", "%rows")
    held = [FLOAT_NAMES.get(stored_as(type), stored_as(type).name) for type in types]
    rows = [Row(start + offset, type) for offset, type in zip(row_offsets(types), held)]
    ROUTINES[form.op](r, form.attr, rows[: len(operands)], rows[len(operands) :])
    r.finish(name, [start], [])
    return name, r.library
