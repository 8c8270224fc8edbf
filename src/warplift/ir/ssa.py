"""Turns reads and writes of numbered variables into pruned SSA, for every front end and pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from warplift.ir import cfg, ops
from warplift.ir.core import Block, Function, Value, undef
from warplift.ir.types import Type


class Variables:
    """Fill the blocks in any order, each from top to bottom; then call `finish`."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.types: dict[int, Type] = {}
        self.written: dict[Block, dict[int, Value]] = defaultdict(dict)
        self._incoming: dict[Block, dict[int, Value]] = defaultdict(dict)

    def write(self, block: Block, variable: int, value: Value) -> None:
        self.written[block][variable] = value

    def read(self, block: Block, variable: int, type: Type) -> Value:
        value = self.written[block].get(variable) or self._incoming[block].get(variable)
        if value is None:
            value = self._incoming[block][variable] = Value(ops.ARGUMENT, type)
            self.types[variable] = type
        return value

    def finish(self, initial: Callable[[int, Type], Value] | None = None) -> None:
        """Place the phis. `initial` gives, in order, the variables that are read before a write."""
        function = self.function
        cfg.find_dominators(function)
        uses = {block: _mask(found) for block, found in self._incoming.items()}
        kills = {block: _mask(found) for block, found in self.written.items()}
        live = cfg.live_in(function, uses, kills)
        merged = _merged_variables(function, kills)

        at_entry = {
            variable: initial(variable, type) if initial else undef(type)
            for variable in cfg.members(live[function.blocks[0]])
            for type in [self.types[variable]]
        }
        at_end: dict[Block | None, dict[int, Value]] = {None: at_entry}
        phis = []
        for block in function.blocks:
            current = at_end[block] = dict(at_end[block.idom])
            for variable in cfg.members(merged[block] & live[block]):
                current[variable] = block.add_phi(self.types[variable], ())
                phis.append((block, variable, current[variable]))
            for variable, placeholder in self._incoming[block].items():
                placeholder.forward = current[variable]
            current.update(self.written[block])
        for block, variable, phi in phis:
            phi.args = [at_end[predecessor][variable] for predecessor in block.preds]
            phi.location = block.body[0].location
        function.resolve_operands()


def _mask(variables: dict[int, Value]) -> int:
    return sum(1 << variable for variable in variables)


def _merged_variables(function: Function, kills: dict[Block, int]) -> dict[Block, int]:
    """For each block, the variables that have it in their iterated dominance frontier."""
    frontier_edges = []
    for block in function.blocks:
        if len(block.preds) > 1:
            seen = set()
            for runner in block.preds:
                while runner is not block.idom and runner.idom and runner not in seen:
                    seen.add(runner)
                    frontier_edges.append((runner, block))
                    runner = runner.idom
    merged = dict.fromkeys(function.blocks, 0)
    changed = True
    while changed:
        changed = False
        for source, block in frontier_edges:
            if (more := merged[block] | merged[source] | kills.get(source, 0)) != merged[block]:
                merged[block], changed = more, True
    return merged


def repair(function: Function, versions: dict[Value, list[Value]]) -> None:
    """Restore SSA after each key was given further definitions: a use takes the latest one."""
    variables = Variables(function)
    used = {value: number for number, value in enumerate(versions)}
    defined = used | {copy: used[value] for value, copies in versions.items() for copy in copies}

    def current(block: Block, arg: Value) -> Value:
        return variables.read(block, used[arg], arg.type) if arg in used else arg

    for block in function.blocks:
        for value in block.phis + block.body:
            if value.op is not ops.PHI and not used.keys().isdisjoint(value.args):
                value.args = [current(block, arg) for arg in value.args]
            if value in defined:
                variables.write(block, defined[value], value)
    for block in function.blocks:
        for phi in block.phis:
            phi.args = [current(source, arg) for source, arg in zip(block.preds, phi.args)]
    variables.finish()
