"""Tells which of a kernel's sites a thread can get to from which."""

from collections.abc import Sequence

from warplift.ir import cfg
from warplift.ir.core import Block, Function


def regions_and_leads(kernel: Function, blocks: Sequence[Block]) -> tuple[list[int], list[int]]:
    """Numbers the region of each of the blocks, and gives the set that each region leads to.

    A region is an outermost loop, or a block that is in none. It leads to itself.
    """
    cfg.sort_blocks(kernel)
    cycles = cfg.cycles(kernel.blocks, lambda block: block.succs)
    heads = {block: cycle[0] for cycle in cycles for block in cycle}
    numbers: dict[Block, int] = {}
    regions = [numbers.setdefault(heads.get(block, block), len(numbers)) for block in blocks]
    own = {
        block: 1 << numbers[head]
        for block in kernel.blocks
        if (head := heads.get(block, block)) in numbers
    }
    ahead = cfg.live_in(kernel, own, {})
    return regions, [ahead[head] for head in numbers]
