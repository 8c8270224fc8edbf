"""Gathers the tree of comparisons and jump tables that a compiler makes of a `switch`.

The constants of the tests cut the selector's values into ranges, in each of which all the tests
come out alike. So following one value of each range through the tree shows where all of them go.
"""

from __future__ import annotations

from itertools import pairwise

from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import Block, Function, Value, const
from warplift.ir.evaluate import evaluate
from warplift.ir.types import I1

_FEWEST_WAYS, _LONGEST_RANGE, _MOST_TESTS = 4, 32, 256
_LOGIC = (ops.AND, ops.OR, ops.XOR)
Way = tuple[Block, tuple[Value, ...]]  # a block, and what its phis are given


def gather_switches(function: Function) -> None:
    cfg.sort_blocks(function)
    gone: set[Block] = set()
    for root in list(function.blocks):
        if root not in gone and len(root.succs) > 1 and (tested := _tested(root.terminator)):
            tree, cuts = _tree(root, *tested)
            ways = _ways(tree, tested[0], cuts)
            if ways and (len(set(ways.values())) >= _FEWEST_WAYS or any(map(_is_table, tree))):
                _replace(function, tree, tested[0], ways)
                gone.update(tree[1:])
    function.blocks = [block for block in function.blocks if block not in gone]


def _is_table(block: Block) -> bool:
    return block.terminator.op is ops.SWITCH


def _tested(end: Value) -> tuple[Value, set[int]] | None:
    """The one value that a terminator depends on, and the values of it at which that may change."""
    if end.op is ops.SWITCH:
        tests = [(end.args[0], [case for case, _ in end.attr_as(ops.Cases)])]
    else:
        parts = cfg.reachable(end.args, lambda x: x.args if x.op in _LOGIC and x.type is I1 else ())
        leaves = [part for part in parts if part.op not in (*_LOGIC, ops.CONST)]
        if not all(x.op is ops.ICMP and x.args[1].op is ops.CONST for x in leaves):
            return None
        tests = [(leaf.args[0], [leaf.args[1].imm]) for leaf in leaves]
    selectors, cuts = set(), set[int]()
    for x, constants in tests:
        if x.op is ops.UMIN and x.args[1].op is ops.CONST:
            x, constants = x.args[0], [*constants, x.args[1].imm]
        bias = 0
        if x.op is ops.ADD and x.args[1].op is ops.CONST:
            x, bias = x.args[0], x.args[1].imm
        edges = [0, x.type.sign_bit, *constants, *(each + 1 for each in constants)]
        cuts.update(edge - bias & x.type.mask for edge in edges)
        selectors.add(x)
    is_number = len(selectors) == 1 and x.type.kind == "int" and x.type is not I1
    return (x, cuts) if is_number and x.op is not ops.CONST else None


def _tree(root: Block, selector: Value, cuts: set[int]) -> tuple[list[Block], set[int]]:
    """The blocks that only test the selector, from the root down."""
    tree = [root]
    for block in tree:
        for inner in block.succs:
            is_test = len(inner.preds) == 1 and len(inner.succs) > 1 and len(tree) < _MOST_TESTS
            if is_test and not inner.phis and all(map(_may_hoist, inner.body[:-1])):
                if (tested := _tested(inner.terminator)) and tested[0] is selector:
                    tree.append(inner)
                    cuts = cuts | tested[1]
    return tree, cuts


def _may_hoist(value: Value) -> bool:
    return value.op.pure and value.op is not ops.READ and value.op not in ops.DIVISIONS


def _ways(tree: list[Block], selector: Value, cuts: set[int]) -> dict[int | None, Way] | None:
    """For each case, and for None as the default. Only that may have long ranges."""
    ways: dict[int | None, Way] = {}
    inside = set(tree[1:])
    for start, end in pairwise(sorted({0, *cuts, selector.type.mask + 1})):
        way = _follow(tree[0], inside, {selector: const(selector.type, start)})
        if end - start <= _LONGEST_RANGE:
            ways.update(dict.fromkeys(range(start, end), way))
        elif ways.setdefault(None, way) != way:
            return None
    return ways if None in ways else None


def _follow(block: Block, inside: set[Block], known: dict[Value, Value]) -> Way:
    def operands(value: Value) -> tuple[Value, ...]:
        return () if value in known else tuple(value.args)

    while True:
        end = block.terminator
        for part in cfg.postorder(end.args[0], operands):
            if part not in known:
                folded = Value(part.op, part.type, [known[arg] for arg in part.args], part.attr)
                known[part] = (evaluate(folded) if part.args else None) or part
        bits = known[end.args[0]].imm
        side = dict(end.attr_as(ops.Cases)).get(bits, 0) if _is_table(block) else 1 - bits
        target = block.succs[side]
        if target not in inside:
            index = target.preds.index(block)
            return target, tuple(phi.args[index] for phi in target.phis)
        block = target


def _replace(
    function: Function, tree: list[Block], selector: Value, ways: dict[int | None, Way]
) -> None:
    root, inside = tree[0], set(tree[1:])
    b = Builder(root)
    b.location = root.body.pop().location
    for block in tree:
        for target in block.succs:
            if target not in inside:
                cfg.remove_predecessor(target, block)
        for value in block.body[:-1] if block is not root else ():
            value.block = root
            root.body.append(value)
    edges = {way: function.add_block() for way in dict.fromkeys(ways.values())}
    cases = {case: edges[way] for case, way in ways.items() if case is not None}
    b.switch(selector, cases, edges[ways[None]])
    for (target, operands), edge in edges.items():
        b.block = edge
        b.jump(target)
        for phi, operand in zip(target.phis, operands):
            phi.args = [*phi.args, operand]
