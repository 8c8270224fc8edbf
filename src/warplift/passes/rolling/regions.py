"""The stretches of control flow that may be all that became of one loop."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from warplift.analysis.loops import find_loops
from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Value
from warplift.passes.rolling.traces import ROLLABLE

_MOST_BLOCKS = 160
_HIGHEST_HEAD = 10  # dominators above a loop


@dataclass(eq=False)
class Region:
    """The blocks between the end of `head` and the start of `end`, or else of the thread's exit."""

    head: Block
    blocks: list[Block]
    end: Block | None


class Flow:
    """A function's innermost loops that leave only from their latch, and the code round them."""

    def __init__(self, function: Function) -> None:
        cfg.find_dominators(function)
        self.rank = {block: n for n, block in enumerate(function.blocks)}
        self.loops: dict[Block, list[Block]] = {}  # by header, each with its latch last
        loops = find_loops(function)
        outer = {loop.parent for loop in loops}
        for loop in sorted(loops, key=lambda loop: self.rank[loop.header]):
            *inside, latch = blocks = sorted(loop.blocks, key=self.rank.__getitem__)
            stays = all(s in loop.blocks and s is not blocks[0] for b in inside for s in b.succs)
            if loop not in outer and len(loop.entries) == 1 and stays and len(latch.succs) == 2:
                if all(map(_is_supported, blocks)) and _is_counted(blocks):
                    self.loops[blocks[0]] = blocks

    def successors(self, block: Block) -> list[Block]:
        """With a loop taken as one step."""
        return [s for s in self.loops.get(block, [block])[-1].succs if s is not block]

    def spans(self, head: Block) -> Iterator[tuple[list[Block], Block | None]]:
        """Each block that all paths from the head's end meet at, after the blocks before it."""
        frontier, passed, exits = set(head.succs), list[Block](), False
        if any(self.rank[block] <= self.rank[head] for block in frontier):
            return
        while frontier and len(passed) < _MOST_BLOCKS:
            block = min(frontier, key=self.rank.__getitem__)
            frontier.remove(block)
            if not frontier and not exits:
                yield list(passed), block
            onward = self.successors(block)
            if not _is_supported(block) or any(self.rank[s] <= self.rank[block] for s in onward):
                return
            passed += self.loops.get(block, [block])
            frontier.update(onward)
            exits |= not onward
        if not frontier:
            yield passed, None

    def regions(self, header: Block, taken: Collection[Block]) -> list[Region]:
        """Those round a loop that do only its kinds of work, and are not taken. Largest first."""
        kinds = {_kind(value) for block in self.loops[header] for value in block.body}
        found, head = [], header.idom
        for _ in range(_HIGHEST_HEAD):
            if head is None or head in taken:
                break
            for blocks, end in self.spans(head) if _is_supported_end(head) else ():
                if any(b in taken or not kinds.issuperset(map(_kind, b.body)) for b in blocks):
                    break
                sources = {source for block in blocks for source in block.preds}
                if header in blocks and sources <= {head, *blocks} and end not in taken:
                    found.append(Region(head, blocks, end))
            head = head.idom
        return sorted(found, key=lambda region: -len(region.blocks))


def _is_counted(blocks: list[Block]) -> bool:
    """Whether it ends by a test of a variable that steps by constants. This only saves time."""
    header, latch = blocks[0], blocks[-1]
    test = latch.terminator.args[0]
    if test.op is not ops.ICMP or all(successor in blocks for successor in latch.succs):
        return False
    phis = (x for x in map(_less_constants, test.args) if x in header.phis)
    return any(_less_constants(phi.args[header.preds.index(latch)]) is phi for phi in phis)


def _less_constants(value: Value) -> Value:
    while value.op is ops.TRUNC or (value.op is ops.ADD and value.args[1].op is ops.CONST):
        value = value.args[0]
    return value


def _is_supported_end(block: Block) -> bool:
    return block.terminator.op in (ops.JUMP, ops.BRANCH, ops.EXIT)


def _is_supported(block: Block) -> bool:
    return _is_supported_end(block) and all(v.op.pure or v.op in ROLLABLE for v in block.body[:-1])


def _kind(value: Value) -> object:
    """None for what may be a loop's bookkeeping, or be hoisted out of it."""
    if value.op.pure or value.op.effect == "terminator":
        return None
    return value.op, value.args[0].type if value.args else None
