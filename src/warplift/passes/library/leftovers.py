"""Removes what folded code leaves behind: branches that decide nothing, and an unread stack."""

from collections import Counter
from collections.abc import Collection

from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Value
from warplift.passes.legalize.pointers import root_and_steps
from warplift.passes.simplify.cleanup import remove_unused


def remove_leftovers(function: Function, pure_calls: Collection[Value]) -> None:
    remove_unused(function, pure_calls)
    _remove_idle_branches(function, pure_calls)
    remove_unused(function, pure_calls)
    if stores := _unread_stores(function):  # the last loads may have gone with those branches
        remove_leftovers(function, {*pure_calls, *stores})


def _unread_stores(function: Function) -> set[Value]:
    """All those to the stack, if nothing else uses it."""
    stores = set()
    for value in function.values():
        for n, arg in enumerate(value.args):
            if value.op is not ops.ELEMENT and root_and_steps(arg)[0].op is ops.FRAME:
                if value.op is not ops.STORE or n:
                    return set()
                stores.add(value)
    return stores


def _remove_idle_branches(function: Function, pure_calls: Collection[Value]) -> None:
    """From the last block up, so that inner branches and the code for their tests go first."""
    uses = Counter(arg for value in function.values() for arg in value.args)
    cfg.sort_blocks(function)
    rank = {block: n for n, block in enumerate(function.blocks)}

    def is_dead(value: Value) -> bool:
        return not uses[value] and (
            value.op.pure or value.op in (ops.PHI, ops.RESULT) or value in pure_calls
        )

    def arrival(source: Block, block: Block) -> tuple[Block, list[Value]]:
        """The first block from here that does something, and what its phis take."""
        while block.terminator.op is ops.JUMP and rank[block.succs[0]] > rank[block]:
            if not all(map(is_dead, (*block.phis, *block.body[:-1]))):
                break
            source, block = block, block.succs[0]
        return block, [phi.args[block.preds.index(source)] for phi in block.phis if uses[phi]]

    for block in reversed(function.blocks):
        end = block.terminator
        if end.op is ops.BRANCH and arrival(block, block.succs[0]) == arrival(
            block, block.succs[1]
        ):
            released = list(end.args)
            cfg.remove_predecessor(block.succs.pop(), block)
            end.op, end.args = ops.JUMP, ()
            for value in released:
                uses[value] -= 1
                if is_dead(value):
                    released += value.args
    cfg.sort_blocks(function)
