"""Predicates runs of like branches, so that they are straight code in which to look for a loop.

What is not rolled gets its branches back when guards are expanded.
"""

from __future__ import annotations

from itertools import groupby

from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Block, Function
from warplift.ir.op import Op
from warplift.ir.types import Type
from warplift.passes.lift.idioms.diamonds import Diamond, diamond_around, if_convert
from warplift.passes.rolling.seeds import FEWEST


def predicate_like_branches(function: Function) -> None:
    """Blocks must be sorted, and stay so."""
    by_head = {d.head: d for block in function.blocks if (d := _diamond(block))}
    joins, merged = {diamond.join for diamond in by_head.values()}, False
    for diamond in [d for d in by_head.values() if d.head not in joins]:
        chain = [diamond]
        while chain[-1].join in by_head:
            chain.append(by_head[chain[-1].join])
        runs = [list(run) for _, run in groupby(chain, key=_accesses)]
        for run in (run for run in reversed(runs) if len(run) >= FEWEST):
            for each in run:
                _predicate(each)
            _merge([run[0].head, *(each.join for each in run)])
            merged = True
    if merged:
        function.resolve_operands()
        cfg.sort_blocks(function)


def _diamond(arm: Block) -> Diamond | None:
    """One that only its accesses keep from being straight code."""
    diamond = diamond_around(arm)
    if not diamond or len(diamond.join.preds) != 2 or diamond.join is diamond.head:
        return None
    kinds = _accesses(diamond)
    return diamond if kinds and all(op in ops.GUARDED for op, _ in kinds) else None


def _accesses(diamond: Diamond) -> list[tuple[Op, Type]]:
    effects = [x for arm in diamond.arms for x in diamond.contents(arm) if not x.op.pure]
    return sorted(((x.op, x.type) for x in effects), key=repr)


def _predicate(diamond: Diamond) -> None:
    branch = diamond.head.terminator
    for arm, outcome in zip(diamond.arms, (True, False)):
        if arm is not diamond.head:
            b, body, arm.body = Builder(arm), arm.body, []
            for value in body:
                if value.op in ops.GUARDED:
                    b.location = value.location
                    test = branch.args[0] if outcome else b.not_(branch.args[0])
                    value.args = [*value.args[:-1], b.and_(test, value.args[-1])]
                arm.body.append(value)
    if_convert(diamond, diamond.arms[0])


def _merge(blocks: list[Block]) -> None:
    """Each only jumps to the next."""
    first, *rest = blocks
    for block in rest:
        for phi in block.phis:
            phi.forward = phi.args[0]
        for value in block.body:
            value.block = first
        first.body[-1:] = block.body
    cfg.move_successors(rest[-1], first)
    for block in rest:
        block.succs = []
