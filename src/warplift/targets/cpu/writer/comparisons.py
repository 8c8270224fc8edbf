"""Compares an exact value with a uniform one in scalar code, as in `if (i < n)`.

The lanes' offsets are known, so the distance between the two picks the set of lanes from a table.
"""

import operator
from collections.abc import Callable, Iterable
from functools import lru_cache

from warplift.ir.core import Value, signed
from warplift.ir.ops import IntCC
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.writer.code import VectorCode

_FURTHEST = 128  # of the offsets


def lane_set(truths: Iterable[object]) -> int:
    return signed(sum(1 << lane for lane, truth in enumerate(truths) if truth), 32)


@lru_cache(maxsize=256)
def _sets(offsets: tuple[int, ...], relation: str, moving_first: bool) -> list[int]:
    """For each distance from lane 0 to the limit, from -1 to beyond every lane."""
    holds, order = getattr(operator, relation), 1 if moving_first else -1
    return [
        lane_set(holds(*(offset, distance)[::order]) for offset in offsets)
        for distance in range(-1, max(offsets) + 2)
    ]


def compared_lanes(
    code: VectorCode, shapes: Shapes, comparison: Value, name_of: Callable[[Value], str]
) -> str | None:
    """The lanes in which it holds, or None if it is of another kind."""
    moving_first, order = shapes[comparison.args[1]].uniform, comparison.attr_as(IntCC)
    moving, limit = comparison.args[:: 1 if moving_first else -1]
    shape, type = shapes[moving], moving.type
    if not shapes[limit].uniform or type.bits < 32 or not shape.never_carries(type.bits):
        return None
    if shape.offsets is None or max(shape.offsets) > _FURTHEST:
        return None
    sets, x, y = _sets(shape.offsets, order.relation, moving_first), name_of(moving), name_of(limit)
    reached = code.let(f"icmp {'sle' if order.is_signed else 'ule'} {type} {x}, {y}")
    bounded = (type.name, code.let(f"sub {type} {y}, {x}")), (type.name, str(len(sets) - 2))
    distance = code.let(code.call(f"llvm.umin.{type}", type.name, *bounded))
    row = code.let(f"select i1 {reached}, {type} {code.let(f'add {type} {distance}, 1')}, {type} 0")
    return code.looked_up(sets, f"{type} {row}")
