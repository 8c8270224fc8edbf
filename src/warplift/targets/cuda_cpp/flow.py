"""A graph of blocks of C++ statements, and what is simplified before it is given a structure."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from operator import and_

from warplift.ir import cfg
from warplift.ir.core import Block, Function
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.syntax import Body, Expr, Statement, Variable

_LARGEST_TEST = 48  # in parts of an expression


@dataclass
class Code:
    """With no successor and no `return`, a block ends the function."""

    statements: Body = field(default_factory=list)
    test: Expr | None = None  # chooses the first successor if true, or is a switch's selector
    cases: list[tuple[Expr, ...]] | None = None  # for each successor; the first is the default
    unroll: int = 1  # for the loop that it is the header of


class Flow:
    """The blocks only give the edges, so that the IR's analyses apply."""

    def __init__(self) -> None:
        self.graph = Function("")
        self.code: dict[Block, Code] = {}

    def add(self, code: Code) -> Block:
        block = self.graph.add_block()
        self.code[block] = code
        return block

    def link(self, source: Block, target: Block) -> None:
        source.succs.append(target)
        target.preds.append(source)

    def is_branch(self, block: Block) -> bool:
        return self.code[block].test is not None and self.code[block].cases is None

    def is_end(self, block: Block) -> bool:
        return not block.succs and not self.code[block].statements

    def simplify(self) -> None:
        cfg.sort_blocks(self.graph)
        self._skip_empty_blocks()
        for block in reversed(self.graph.blocks):
            while self.is_branch(block) and self._join_tests(block):
                pass
        self._relink()
        self._hoist_copies()
        self._drop_repeated_copies()
        self._skip_empty_blocks()

    def _relink(self) -> None:
        """Drops the blocks that nothing reaches any longer."""
        blocks = cfg.postorder(self.graph.blocks[0], lambda block: reversed(block.succs))[::-1]
        for block in blocks:
            block.preds = []
        for block in blocks:
            for successor in block.succs:
                successor.preds.append(block)
        self.graph.blocks = blocks

    def _skip_empty_blocks(self) -> None:
        """A loop keeps its header."""
        onward: dict[Block, Block] = {}
        later: set[Block] = set()
        for block in reversed(self.graph.blocks[1:]):
            later.add(block)
            code = self.code[block]
            if len(block.succs) == 1 and not (code.statements or code.test):
                if later.isdisjoint(block.preds):
                    onward[block] = onward.get(block.succs[0], block.succs[0])
        for block in self.graph.blocks:
            block.succs = [onward.get(successor, successor) for successor in block.succs]
        self._relink()

    def _is_same_way(self, x: Block, y: Block) -> bool:
        if x is y:
            return True
        is_plain = self.code[x].test is None and _are_copies(self.code[x].statements)
        return is_plain and x.succs == y.succs and self.code[x] == self.code[y]

    def _join_tests(self, block: Block) -> bool:
        """Takes in a successor that only tests, and shares one of its ways, with `&&` or `||`."""
        code = self.code[block]
        for side, inner in enumerate(block.succs):
            other, second = block.succs[1 - side], self.code[inner]
            if len(inner.preds) > 1 or second.statements or not self.is_branch(inner):
                continue
            assert code.test and second.test
            if len(code.test.parts()) + len(second.test.parts()) > _LARGEST_TEST:
                continue
            for way, shared in enumerate(inner.succs):
                if self._is_same_way(shared, other):
                    test = second.test if way != side else cpp.negated(second.test)
                    code.test = cpp.logical("||" if side else "&&", code.test, test)
                    block.succs[side] = onward = inner.succs[1 - way]
                    onward.preds[onward.preds.index(inner)] = block
                    shared.preds.remove(inner)
                    return True
        return False

    def _hoist_copies(self) -> None:
        """Copies that only one way out of a branch needs go before it, if the other never minds."""
        position = {block: number for number, block in enumerate(self.graph.blocks)}

        def is_join(target: Block, source: Block) -> bool:
            """Not the way into a loop, whose first values belong in its heading."""
            latest = max(map(position.__getitem__, target.preds))
            return len(target.preds) > 1 and not position[source] < position[target] <= latest

        found = [
            (block, side)
            for block in self.graph.blocks
            if self.is_branch(block)
            for side, way in enumerate(block.succs)
            if len(way.preds) == 1 and len(way.succs) == 1 and is_join(way.succs[0], way)
            if self.code[way].test is None and _are_copies(self.code[way].statements)
        ]
        if not found:
            return
        bits, live = self._liveness()
        changed = set()
        for block, side in found:
            code, copies = self.code[block], self.code[block.succs[side]].statements
            assert code.test is not None
            written = [variable for variable in map(cpp.assigned, copies) if variable]
            is_needed = any(live[block.succs[1 - side]] & bits[each] for each in written)
            if (
                not is_needed
                and block not in changed
                and set(written).isdisjoint(code.test.variables())
            ):
                code.statements += copies
                copies.clear()
                changed.add(block)

    def _drop_repeated_copies(self) -> None:
        """A copy is needless if every path has made it already, and changed neither side since."""
        numbers: dict[tuple[tuple[Variable, ...], str], int] = {}
        spoiled: dict[Variable | None, int] = defaultdict(int)  # by setting each variable

        def bit(statement: Statement) -> int:
            if not isinstance(statement, cpp.Assign) or not statement.is_copy:
                return 0
            sides = *statement.target.variables(), *statement.value.variables()
            found = numbers.setdefault((sides, repr(statement.value)), 1 << len(numbers))
            for side in sides:
                spoiled[side] |= found
            return found

        blocks = self.graph.blocks
        bits = {block: list(map(bit, self.code[block].statements)) for block in blocks}
        made = dict.fromkeys(blocks, -1)  # on leaving each

        def run(block: Block, kept: Body) -> int:
            known = reduce(and_, [made[source] for source in block.preds] or [0])
            for statement, own in zip(self.code[block].statements, bits[block]):
                if not known & own:
                    kept.append(statement)
                known = known & ~spoiled.get(cpp.assigned(statement), 0) | own
            return known

        before = None
        while numbers and before != made:
            before = dict(made)
            for block in blocks:
                made[block] = run(block, [])
        for block in blocks if numbers else ():
            run(block, kept := Body())
            self.code[block].statements = kept

    def _liveness(self) -> tuple[dict[Variable, int], dict[Block, int]]:
        bits: dict[Variable, int] = {}

        def mask(variables: list[Variable]) -> int:
            return sum(bits.setdefault(each, 1 << len(bits)) for each in set(variables))

        uses, kills = dict[Block, int](), dict[Block, int]()
        for block in self.graph.blocks:
            code = self.code[block]
            used, killed = mask(code.test.variables()) if code.test else 0, 0
            for statement in reversed(code.statements):
                written = mask(list(filter(None, [cpp.assigned(statement)])))
                used, killed = (
                    used & ~written | mask(cpp.variables_read(statement)),
                    killed | written,
                )
            uses[block], kills[block] = used, killed
        return bits, cfg.live_in(self.graph, uses, kills)


def _are_copies(statements: Body) -> bool:
    return all(isinstance(s, cpp.Assign) and s.is_copy for s in statements)
