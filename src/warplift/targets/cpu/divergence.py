"""Small passes that prepare a kernel for lanes that diverge and reconverge."""

from __future__ import annotations

from warplift.analysis.liveness import uses
from warplift.analysis.loops import Loop
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import ALL_ONES, Block, Function, Module, Value, const
from warplift.ir.types import I1, VOID
from warplift.passes.simplify.cleanup import clean_up, remove_unused
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.native.routine import WHOLE_WARP

_MATRIX_OPS = cpu.OUT_OF_LINE | {ops.LOAD_MATRIX, ops.STORE_MATRIX}


def sync_matrix_ops(kernel: Function) -> None:
    """Syncs the warp before matrix ops, whose routines take all lanes to be present."""
    for block in kernel.blocks:
        b, body, block.body, synced = Builder(block), block.body, [], False
        for value in body:
            if (value.op in _MATRIX_OPS or value.op in WHOLE_WARP) and not synced:
                b.location, synced = value.location, True
                b.emit(ops.SYNC_WARP, VOID, ALL_ONES, attr=ops.Collective())
            elif value.op in ops.BARRIERS or value.op in ops.COLLECTIVES:
                synced = False
            block.body.append(value)
    remove_unused(kernel)


def predicate_traps(module: Module) -> None:
    """Makes a branch to a trap a `trap_if`. It is not divergent, as one trap ends the launch."""
    changed = False
    for block in module.kernel.blocks:
        for side, target in enumerate(block.succs if block.terminator.op is ops.BRANCH else ()):
            if (trap := target.body[0]).op is ops.TRAP:
                b, branch = Builder(block), block.body.pop()
                b.location, (condition,) = trap.location, branch.args
                condition = b.not_(condition) if side else condition
                b.emit(cpu.TRAP_IF, VOID, condition, attr=trap.attr_as(str))
                branch.args, changed = (const(I1, side),), True
                block.body.append(branch)
                break
    if changed:
        clean_up(module)


def close_loops(kernel: Function, loops: list[Loop]) -> None:
    """Gives the users beyond a loop a copy of each of its values, as loop-closed SSA does.

    The copy changes only in active lanes, so a lane that has left keeps its last value.
    """
    innermost = {block: loop for loop in loops for block in loop.blocks}
    copies: dict[Value, dict[int, Value]] = {}

    def seen_from(block: Block, arg: Value) -> Value:
        loop, left = innermost.get(arg.block), 0  # type: ignore[arg-type]
        while loop is not None and block not in loop.blocks:
            loop, left = loop.parent, left + 1
        if not left:
            return arg
        copy = Value(cpu.LIVE_OUT, arg.type, (arg,), left, arg.location)
        copy.block = arg.block
        return copies.setdefault(arg, {}).setdefault(left, copy)

    for user in {user: None for block, user, arg in uses(kernel) if arg.block in innermost}:
        assert user.block is not None
        places = user.block.preds if user.op is ops.PHI else [user.block] * len(user.args)
        user.args = list(map(seen_from, places, user.args))
    for block in innermost:
        *body, end = block.body
        made = [copy for value in block.phis + body for copy in copies.get(value, {}).values()]
        block.body = [*body, *made, end]
