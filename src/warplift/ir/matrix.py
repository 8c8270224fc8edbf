"""Helpers for building and taking apart the tensor cores' ops, for front ends and targets."""

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import ALL_ONES, Value, const
from warplift.ir.types import I32, VOID, Type

T = TypeVar("T")


def split_operands(form: ops.Product | ops.QuadProduct, operands: Sequence[T]) -> list[list[T]]:
    """The registers of A, B and C; a sparse A's layout; and the operands for A's and B's scales."""
    sizes = [2, 2, len(form.c_registers), 0] if isinstance(form, ops.QuadProduct) else [
        *map(len, (form.a_registers, form.b_registers, form.d_registers)), form.sparse
    ]  # fmt: skip
    rest = iter(operands)
    return [list(itertools.islice(rest, size)) for size in (*sizes, 3, 3)]


def d_registers(product: Value) -> tuple[Type, ...]:
    assert isinstance(product.attr, ops.Product | ops.QuadProduct)
    return product.attr.d_registers


def product(b: Builder, form: ops.Product, *operands: Value) -> list[Value]:
    return b.outputs(b.emit(ops.MMA, VOID, *operands, attr=form), form.d_registers)


def from_lane(b: Builder, x: Value, source: Value) -> Value:
    """A shuffle over the whole warp."""
    by_index = ops.Shuffle(ops.ShuffleMode.INDEX)
    return b.emit(ops.SHUFFLE, x.type, x, source, const(I32, 31), ALL_ONES, attr=by_index)


def spread_to_bytes(b: Builder, packed: Value, bits: int) -> Value:
    """The four lowest fields of a word, each in a byte of its own."""
    mask = (1 << bits) - 1
    return reduce(b.or_, [b.and_(b.shl(packed, n * (8 - bits)), mask << 8 * n) for n in range(4)])
