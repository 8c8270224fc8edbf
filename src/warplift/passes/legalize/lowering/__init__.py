"""Rewrites ops that a target lacks in terms of simpler ones. Each expansion is written once."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import Function, Value
from warplift.passes.legalize.lowering.approximations import APPROXIMATIONS
from warplift.passes.legalize.lowering.asynchronous import ASYNCHRONOUS
from warplift.passes.legalize.lowering.bulk import BULK
from warplift.passes.legalize.lowering.clusters import CLUSTERS
from warplift.passes.legalize.lowering.floating import FLOATING
from warplift.passes.legalize.lowering.integer import INTEGER
from warplift.passes.legalize.lowering.matrix import MATRIX
from warplift.passes.legalize.lowering.shortcuts import SHORTCUTS, may_have_shortcut
from warplift.passes.legalize.lowering.system import SYSTEM
from warplift.passes.legalize.lowering.tensor_memory import TENSOR_MEMORY
from warplift.passes.legalize.lowering.warpgroup import WARPGROUP
from warplift.passes.rewrite import rewrite

_FAMILIES = (
    INTEGER, FLOATING, APPROXIMATIONS, MATRIX, ASYNCHRONOUS, BULK, CLUSTERS, SYSTEM, TENSOR_MEMORY,
    WARPGROUP,
)  # fmt: skip
_EXPANSIONS = reduce(Rules.then, _FAMILIES)


def lower(function: Function, is_native: Callable[[Value], bool]) -> None:
    """What an expansion builds is lowered in its turn."""

    def expand(b: Builder, value: Value) -> Value | None:
        if not is_native(value):
            for expansion in _EXPANSIONS[value.op]:
                if (simpler := expansion(b, value)) is not None:
                    return simpler
        return None

    if any(may_have_shortcut(value) and not is_native(value) for value in function.values()):
        rewrite(function, SHORTCUTS)
    if not all(value.op not in _EXPANSIONS or is_native(value) for value in function.values()):
        rewrite(function, IDENTITIES.then(Rules(dict.fromkeys(_EXPANSIONS, (expand,)))))
