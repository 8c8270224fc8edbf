"""The operands of a texture fetch, by name."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TypeVar

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Value
from warplift.ir.types import VOID

T = TypeVar("T")


def grouped(form: ops.Fetch, operands: Iterable[T]) -> dict[str, list[T]]:
    rest = iter(operands)
    return {name: list(islice(rest, len(types))) for name, types in form.operand_groups.items()}


def emit_fetch(b: Builder, form: ops.Fetch, **groups: Sequence[Value]) -> list[Value]:
    """Gives the results. Each operand is cast to its type."""
    given = (x for name in form.operand_groups for x in groups.get(name, ()))
    operands = [b.cast(x, type) for x, type in zip(given, form.operand_types, strict=True)]
    return b.outputs(b.emit(ops.TEXTURE_FETCH, VOID, *operands, attr=form), form.result_types)
