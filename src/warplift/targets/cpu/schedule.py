"""Lays a warp's blocks out in one order, to be run under masks.

After a block, the warp goes to the earliest block that has lanes waiting, so lanes rejoin as early
as they can, and those that leave a loop wait for the rest. Which blocks may have lanes waiting is
worked out here, following Moll and Hack's partial linearisation. Where none can, as after branches
that all lanes take alike, a branch stays a plain jump and nothing is blended.
"""

from __future__ import annotations

from collections.abc import Iterable

from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function
from warplift.passes.loops import Loop, nested_order


def only_exits(block: Block) -> bool:
    """Lanes that go to such a block are just dropped."""
    return block.body[0].op is ops.EXIT and bool(block.preds)


class Schedule:
    """Sets of blocks are bit masks over their positions in `order`."""

    def __init__(self, function: Function, loops: list[Loop]) -> None:
        self.loops = loops
        self.innermost = {block: loop for loop in loops for block in loop.blocks}
        self.order = [block for block in nested_order(function, loops) if not only_exits(block)]
        self.bit = {block: 1 << position for position, block in enumerate(self.order)}
        self.divergent: set[Block] = set()  # whose branch the lanes may take differently
        self.waiting = dict.fromkeys(self.order, 0)  # where other lanes may be, as a block runs
        self.may_be_empty = 0
        self.merging: set[Block] = set()  # that lanes may reach at different times
        self.divergent_loops: set[Loop] = set()  # that lanes may leave at different times

    def set_of(self, blocks: Iterable[Block]) -> int:
        return sum(self.bit.get(block, 0) for block in blocks)

    def first(self, blocks: int) -> Block | None:
        return self.order[(blocks & -blocks).bit_length() - 1] if blocks else None

    def outcomes(self, block: Block) -> list[list[Block]]:
        """The sets of successors that can get lanes together."""
        if block in self.divergent or not block.succs:
            return [block.succs]
        return [[successor] for successor in block.succs]

    def update(self) -> None:
        """Bring the rest up to date with `divergent`. Everything only ever grows."""
        changed = True
        while changed:
            changed = False
            for block in self.order:
                if self.may_be_empty & self.bit[block]:
                    self._go_on(self.waiting[block], 0)
                for targets in self.outcomes(block):
                    reached = self.set_of(targets)
                    certain = reached if len(targets) == 1 else 0
                    changed |= (
                        self._go_on(self.waiting[block] | reached, certain)
                        and reached < self.bit[block]
                    )
        extents = {loop: self.set_of(loop.blocks) for loop in self.loops}
        for block in self.order:
            for targets in self.outcomes(block):
                others = self.waiting[block] | self.set_of(targets)
                for target in targets:
                    if self.waiting[block] & self.bit.get(target, 0):
                        self.merging.add(target)
                    loop = self.innermost.get(block) if target in self.bit else None
                    while loop and target not in loop.blocks:
                        if others & extents[loop]:
                            self.divergent_loops.add(loop)
                        loop = loop.parent

    def _go_on(self, candidates: int, certain: int) -> bool:
        """The warp moves to the first candidate. Returns whether that block learnt anything."""
        block = self.first(candidates)
        if block is None:
            return False
        bit, before = self.bit[block], self.waiting[block]
        self.may_be_empty |= bit & ~certain
        self.waiting[block] |= candidates ^ bit
        return self.waiting[block] != before

    def whole(self) -> set[Block]:
        """The blocks that have all the lanes that the function started with, whenever they run."""
        thinned = 0  # where the warp may go on to, after some lanes have left it
        for block in self.order:
            for targets in self.outcomes(block):
                if not targets or any(map(only_exits, targets)):
                    thinned |= self.waiting[block] | self.set_of(targets)
        firsts = [block for block in self.order if thinned & self.bit[block]]
        later = set(cfg.postorder(None, lambda block: block.succs if block else firsts))
        return {block for block in self.order if block not in later and not self.waiting[block]}

    def in_divergent_loop(self, block: Block, within: Loop | None = None) -> bool:
        """Whether lanes may leave, at different times, a loop round `block` inside `within`."""
        loop = self.innermost.get(block)
        while loop is not None and loop is not within:
            if loop in self.divergent_loops:
                return True
            loop = loop.parent
        return False
