"""Nests the blocks of a reducible graph as loops, branches and switches.

A block with one way in is written at that edge. Any other follows the code of its dominator, or the
loop that it is an exit of, and is reached by a forward goto, which `gotos.py` then removes.
"""

from __future__ import annotations

from collections import defaultdict

from warplift.analysis.loops import Loop, find_loops
from warplift.errors import UnsupportedError
from warplift.ir import cfg
from warplift.ir.core import Block
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.flow import Flow
from warplift.targets.cuda_cpp.gotos import Sequence
from warplift.targets.cuda_cpp.syntax import Body, Label

DEEPEST_LOOPS = 48
_LONGEST_EXIT, _LONGEST_CASE, _LONGEST_STEP = 12, 64, 4  # in statements


def structure(flow: Flow) -> Body:
    return _Structure(flow).function()


class _Structure:
    def __init__(self, flow: Flow) -> None:
        self._flow, self._code, graph = flow, flow.code, flow.graph
        order = list(graph.blocks)
        cfg.find_dominators(graph)
        self._position = {block: number for number, block in enumerate(order)}
        loops = find_loops(graph)
        self._headed = {loop.header: loop for loop in loops}
        self._innermost = {block: loop for loop in loops for block in loop.blocks}
        self._labels: dict[Block, Label] = defaultdict(Label)  # before a block, or its loop
        self._again: dict[Block, Label] = defaultdict(Label)  # at the end of a header's loop
        self._end = Label()
        self._measure(order)
        self._followers: dict[Block | Loop, list[Block]] = defaultdict(list)
        self._place(order)
        self._depth = 0

    def _measure(self, order: list[Block]) -> None:
        """The statements that each block dominates, and whether they lead anywhere else."""
        self._sizes = {block: len(self._code[block].statements) + 1 for block in order}
        reach = {block: (block.first, block.first) for block in order}
        for block in reversed(order):
            onward = [s.first for s in block.succs if not self._flow.is_end(s)]
            reach[block] = min([reach[block][0], *onward]), max([reach[block][1], *onward])
            self._sizes[block] += _LONGEST_EXIT * (block in self._headed)
            if parent := block.idom:
                self._sizes[parent] += self._sizes[block]
                ends = (*reach[parent], *reach[block])
                reach[parent] = min(ends), max(ends)
        self._rejoining = {b for b, (low, high) in reach.items() if low < b.first or high > b.last}

    def _place(self, order: list[Block]) -> None:
        exits: dict[Loop, list[Block]] = defaultdict(list)
        for block in order[1:]:
            parent = block.idom
            assert parent is not None
            if self._flow.is_end(block):
                continue
            left = self._left_loop(parent, block)
            if sum(not block.dominates(source) for source in block.preds) > 1:
                self._followers[left or parent].append(block)
            elif left:
                exits[left].append(block)
            elif self._code[parent].cases and self._sizes[block] > max(
                self._sizes[parent] // 2, _LONGEST_CASE
            ):
                self._followers[parent].append(block)
        for loop, blocks in exits.items():
            self._followers[loop] += self._main_exits(loop, blocks)
            self._followers[loop].sort(key=self._position.__getitem__)
        self._labelled = {block for blocks in self._followers.values() for block in blocks}

    def _left_loop(self, source: Block, target: Block) -> Loop | None:
        """The outermost loop that holds the first and not the second."""
        left, loop = None, self._innermost.get(source)
        while loop and target not in loop.blocks:
            left, loop = loop, loop.parent
        return left

    def _main_exits(self, loop: Loop, exits: list[Block]) -> list[Block]:
        """Of the exits with one way in, those that go after the loop. The rest go inside it."""
        targets = {s for block in loop.blocks for s in block.succs if s not in loop.blocks}
        joins = [each for each in targets.difference(exits) if not self._flow.is_end(each)]
        rejoining = [each for each in exits if each in self._rejoining]
        largest = max(exits, key=self._sizes.__getitem__)
        if not joins and len(rejoining) <= 1:
            tested = [each for each in exits if loop.header in each.preds]
            main = (rejoining or tested or [largest])[0]
            is_long = self._sizes[largest] > max(self._sizes[main], _LONGEST_CASE)
            return [largest, main] if is_long else [main]
        return [largest] if self._sizes[largest] > _LONGEST_EXIT else []

    def function(self) -> Body:
        sequence = self._sequence(self._flow.graph.blocks[0])
        sequence.arrive(self._end, cpp.Return())
        return sequence.body

    def _goto(self, source: Block, target: Block) -> cpp.Goto | None:
        """None if the target is written at this edge."""
        if self._flow.is_end(target):
            return cpp.Goto(self._end)
        if target.dominates(source):
            return cpp.Goto(self._again[target])
        return cpp.Goto(self._labels[target]) if target in self._labelled else None

    def _arm(self, source: Block, target: Block) -> Body:
        goto = self._goto(source, target)
        return [goto] if goto else self._sequence(target).body

    def _sequence(
        self, first: Block, loop: Loop | None = None, step: Block | None = None
    ) -> Sequence:
        """Only the smaller way of a branch is nested, so this recurses little."""
        sequence, pending = Sequence(), [first]
        while pending:
            block = pending.pop()
            if block is step:
                continue
            if block in self._labelled and block is not first:
                sequence.arrive(self._labels[block])
            if (headed := self._headed.get(block)) and headed is not loop:
                pending += reversed(self._followers[headed])
                sequence.extend([self._loop(headed)])
                continue
            pending += reversed(self._followers[block])
            sequence.extend(self._code[block].statements)
            if onward := self._ending(block, sequence):
                goto = self._goto(block, onward)
                sequence.extend([goto]) if goto else pending.append(onward)
        return sequence

    def _ending(self, block: Block, sequence: Sequence) -> Block | None:
        """Adds the block's branch, and gives the successor that is left."""
        code = self._code[block]
        if code.test is None:
            if not block.succs and cpp.falls_through(code.statements):
                sequence.extend([cpp.Goto(self._end)])
            return block.succs[0] if block.succs else None
        if code.cases is not None:
            arms = [cpp.Case(v, self._arm(block, s)) for v, s in zip(code.cases, block.succs)]
            sequence.extend([cpp.Switch(code.test, [*arms[1:], arms[0]])])
            return None
        side = min((0, 1), key=lambda side: self._weight(block, block.succs[side]))
        test = cpp.negated(code.test) if side else code.test
        sequence.extend([cpp.If(test, self._arm(block, block.succs[side]))])
        return block.succs[1 - side]

    def _weight(self, source: Block, target: Block) -> tuple[bool, int]:
        size = 0 if self._goto(source, target) else self._sizes[target]
        return size > _LONGEST_CASE or not self._left_loop(source, target), size

    def _loop(self, loop: Loop) -> cpp.Loop:
        self._depth += 1
        if self._depth > DEEPEST_LOOPS:
            raise UnsupportedError(f"loops are nested more than {DEEPEST_LOOPS} deep")
        step = self._step(loop)
        sequence = self._sequence(loop.header, loop, step)
        sequence.arrive(self._labels[step] if step else self._again[loop.header], cpp.CONTINUE)
        self._depth -= 1
        updates = self._code[step].statements if step else []
        return cpp.Loop(sequence.body, step=updates, unroll=self._code[loop.header].unroll)

    def _step(self, loop: Loop) -> Block | None:
        """A join that only updates variables and goes round again. `continue` can reach that."""
        latch, *others = [block for block in loop.header.preds if block in loop.blocks]
        statements = self._code[latch].statements
        if others or latch is loop.header or latch not in self._labelled or len(latch.succs) > 1:
            return None
        is_simple = len(statements) <= _LONGEST_STEP and all(map(cpp.assigned, statements))
        return latch if is_simple and self._code[latch].test is None else None
