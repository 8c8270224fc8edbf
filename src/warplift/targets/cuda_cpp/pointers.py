"""C++'s pointers: indexing, and the conversions and choices that any type may need.

nvcc draws no conclusion from the type of an access, so a cast pointer may alias any other.
"""

from __future__ import annotations

from typing import NamedTuple

from warplift.ir.types import I1, Type
from warplift.targets.cuda_cpp import integers
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.syntax import BOOL, BYTE, LONG, NOTHING, CType, Expr, Kind

NULL = Expr(Kind.LITERAL, cpp.pointer_to(NOTHING), "nullptr")


class Offsets(NamedTuple):
    """How the indices of an address add up."""

    width: Type
    any_sign: bool  # the sum is never negative, or else nothing writes the memory


def cast(pointer: Expr, type: CType) -> Expr:
    if pointer.kind is Kind.CAST and pointer.operands[0].type.pointee:
        pointer = pointer.operands[0]
    elif pointer.kind is Kind.CAST:
        return Expr(Kind.CAST, type, operands=pointer.operands)
    return pointer if pointer.type == type else Expr(Kind.CAST, type, operands=(pointer,))


def converted(x: Expr, type: CType) -> Expr:
    """For an assignment or an argument of that type."""
    if type.is_integer:
        return x if type.base is I1 else integers.implicitly(x, type)
    source, target = x.type.pointee, type.pointee
    if source is None or target is None or x is NULL:
        return x
    keeps = target.const >= source.const and target.volatile >= source.volatile
    is_implicit = keeps and target.unqualified in (source.unqualified, NOTHING)
    return x if is_implicit else cast(x, type.unqualified)


def choice(test: Expr, yes: Expr, no: Expr, type: CType) -> Expr:
    if type.is_integer and type.base is not I1:
        return integers.conditional(test, yes, no, type.base)
    if type.pointee:
        yes, no = (x if x is NULL else cast(x, type) for x in (yes, no))
    return Expr(Kind.CONDITIONAL, type, operands=(test, yes, no))


def comparison(operator: str, x: Expr, y: Expr, is_signed: bool) -> Expr:
    if is_signed or (NULL in (x, y) and operator not in ("==", "!=")):
        x, y = (Expr(Kind.CAST, LONG._replace(signed=is_signed), operands=(p,)) for p in (x, y))
    elif x.type.pointee and y.type.pointee and NULL not in (x, y):
        y = y if x.type.pointee.unqualified == y.type.pointee.unqualified else cast(y, x.type)
    return cpp.binary(operator, x, y, BOOL)


def _dereferenced(pointer: Expr) -> Expr:
    assert pointer.type.pointee is not None
    if pointer.is_prefix("&"):
        return pointer.operands[0]
    return Expr(Kind.PREFIX, pointer.type.pointee, "*", (pointer,))


def retyped(place: Expr, type: CType) -> Expr:
    return _dereferenced(cast(cpp.address_of(place), cpp.pointer_to(type)))


def _serves(element: CType, wanted: CType) -> bool:
    return element.base is wanted.base and element.volatile >= wanted.volatile


def element(
    base: Expr,
    indices: list[tuple[Expr, int]],
    offset: int,
    wanted: CType | None,
    offsets: Offsets,
    is_single: bool,
) -> Expr:
    """The lvalue so many bytes on from `base`. Each index comes with the bytes of its step.

    Its type is the wanted one, but for sign and qualifiers. `is_single` is for what is no array.
    """
    own = base.type.pointee
    assert own is not None
    steps = [offset, *(size for _, size in indices)]

    def divides(type: CType) -> bool:
        return type.base.size > 0 and not any(step % type.base.size for step in steps)

    wanted = wanted and (own if _serves(own, wanted) else wanted._replace(const=own.const))
    unit = next(t for t in (wanted, own, BYTE._replace(const=own.const)) if t and divides(t))
    start, size = cast(base, cpp.pointer_to(unit)), unit.base.size
    if not indices and not offset and (is_single or start.kind in (Kind.CAST, Kind.PREFIX)):
        place = _dereferenced(start)
    else:
        index = _index([(x, step // size) for x, step in indices], offset // size, offsets)
        place = Expr(Kind.POSTFIX, unit, cpp.INDEX, (start, index))
    return place if wanted is None or unit is wanted else retyped(place, wanted)


def _index(indices: list[tuple[Expr, int]], fixed: int, offsets: Offsets) -> Expr:
    width = offsets.width
    terms = []
    for x, step in indices:
        is_negated = width.bits == 32 and x.is_prefix("-")  # in 64 bits it may be a widened word
        size = integers.scaled(x.operands[0] if is_negated else x, step, width, True)
        terms.append(integers.Term(size, is_negated))
    index = integers.total(terms, fixed, width, True)
    if width.bits == 64 or (offsets.any_sign and index.type.base.bits <= 32):
        return index
    return integers.exactly(index, CType(width, True))
