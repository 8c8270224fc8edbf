"""The nested arms of new branches: moves pure code into them, and their values out through phis."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from warplift.ir.core import Block, Function, Value, undef
from warplift.ir.types import VOID


@dataclass(eq=False)
class Arm:
    """One side of a branch. A root stands for the whole block that the branches are made in."""

    entry: Block
    parent: Arm | None = None
    join: Block | None = None
    side: int = 0  # its place among the predecessors of the join

    def is_within(self, other: Arm) -> bool:
        arm: Arm | None = self
        while arm and arm is not other:
            arm = arm.parent
        return arm is other


Arms = dict[Block | None, Arm]  # the innermost of each block


def sink_into_arms(function: Function, arms: Arms) -> None:
    """Moves each pure value to the innermost arm that holds all its uses. Blocks must be sorted."""
    users: dict[Value, Arm | None] = {}

    def use(value: Value, arm: Arm | None) -> None:
        common = users.get(value, arm)
        while common and not (arm and arm.is_within(common)):
            common = common.parent
        users[value] = common

    for block in function.blocks:
        for phi in block.phis:
            for source, arg in zip(block.preds, phi.args):
                use(arg, arms.get(source))
    sunk: dict[Block, list[Value]] = defaultdict(list)
    for block in reversed(function.blocks):
        home = arms.get(block)
        for value in reversed(block.body):
            arm = users.get(value)
            if home and arm and arm is not home and arm.is_within(home) and _may_sink(value):
                value.block = arm.entry
                sunk[arm.entry].append(value)
            for arg in value.args:
                use(arg, arms.get(value.block))
    for block in function.blocks:
        if block in arms:
            block.body = sunk[block][::-1] + [value for value in block.body if value.block is block]


def _may_sink(value: Value) -> bool:
    """The stack stays in the entry, and the results of an op stay with it."""
    return value.op.pure and bool(value.args) and value.args[0].type is not VOID


def export_from_arms(function: Function, arms: Arms) -> None:
    """A value that is used beyond its arm gets a phi, which is undefined on the other side."""
    phis: dict[Value, Value] = {}

    def seen_from(block: Block, value: Value) -> Value:
        user = arms.get(block)
        while (arm := arms.get(value.block)) and arm.join and not (user and user.is_within(arm)):
            if value not in phis:
                args = [value if side == arm.side else undef(value.type) for side in (0, 1)]
                phis[value] = arm.join.add_phi(value.type, args)
            value = phis[value]
        return value

    for block in function.blocks:
        for phi in list(block.phis):
            phi.args = [seen_from(source, arg) for source, arg in zip(block.preds, phi.args)]
        for value in block.body:
            if any(arg.block is not block and arg.block in arms for arg in value.args):
                value.args = [seen_from(block, arg) for arg in value.args]
