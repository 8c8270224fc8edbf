"""Keeps the order of a warp's accesses on a GPU, where warp-synchronous code may rely on it.

The lanes of a warp run each instruction together, so one can read what another has just written,
with no `__syncwarp`. Work-items do not run in lockstep, so they must reconverge between any two
accesses that may pass data between lanes.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import islice, takewhile

from warplift.analysis.worklist import Worklist
from warplift.ir import cfg, ops
from warplift.ir.core import ALL_ONES, ZERO, Block, Function, Module, Value
from warplift.ir.ops import Access, Atomic, Collective
from warplift.ir.types import VOID
from warplift.targets.spirv.aliasing import LaneAliasing
from warplift.targets.spirv.counters import Counters
from warplift.targets.spirv.ops import RECONVERGE

_MAX_COMPARED = 32  # earlier accesses, for each access
_MAX_COUNTERS = 8  # each takes another analysis of the whole kernel


def relax_converged_syncs(kernel: Function) -> None:
    """A `sync_warp` of lanes known to be converged becomes `reconverge`. No loop may poll."""
    for value in kernel.values():
        if value.op is ops.SYNC_WARP and not value.attr_as(Collective).meets:
            value.op, value.args, value.attr = RECONVERGE, (), None


def insert_reconvergence(module: Module, block: tuple[int, int, int] | None) -> None:
    hazards = _Hazards(module, block).find()
    for each in {access.block for access in hazards}:
        assert each is not None
        body, each.body = each.body, []
        for value in body:
            if value in hazards:
                each.body.append(Value(RECONVERGE, VOID, (), None, value.location))
                each.body[-1].block = each
            each.body.append(value)


class _Hazards:
    """A forward dataflow analysis, in which sets of accesses are bit masks."""

    def __init__(self, module: Module, block: tuple[int, int, int] | None) -> None:
        self.kernel = kernel = module.kernel
        self.block = block
        self.by_counter: dict[Value, tuple[LaneAliasing, set[Value]]] = {}
        self.accesses = [value for value in kernel.values() if _is_visible_to_others(value)]
        self.bit = {access: 1 << number for number, access in enumerate(self.accesses)}
        self.in_space: dict[str, int] = defaultdict(int)
        self.writes = self.volatile = self.atomic = 0
        for access, bit in self.bit.items():
            space = access.args[0].type.space
            for other in ("shared", "global", "generic"):
                self.in_space[other] |= bit * (other == space or "generic" in (space, other))
            self.writes |= bit * (access.op is not ops.LOAD)
            if access.op in (ops.ATOMIC, ops.CMPXCHG):
                self.atomic |= bit
            elif not ops.is_plain(access) or (module.shared_in_order and space == "shared"):
                self.volatile |= bit
        groups: dict[Hashable, list[Value]] = defaultdict(list)
        for access in self.accesses if self.volatile else ():
            groups[self.aliasing.alias_class(access)].append(access)
        self.same_class: dict[Value, int] = {}
        for group in groups.values():
            self.same_class |= dict.fromkeys(group, sum(map(self.bit.__getitem__, group)))
        self.hazards: set[Value] = set()

    @cached_property
    def aliasing(self) -> LaneAliasing:
        return LaneAliasing(self.kernel, self.block)

    @cached_property
    def counters(self) -> Counters:
        return Counters(self.kernel)

    def find(self) -> set[Value]:
        """The accesses that lanes must reconverge before."""
        pending, entering = Worklist(self.kernel.blocks), dict.fromkeys(self.kernel.blocks, (0, 0))
        for block in pending:
            unordered, since_barrier = self.transfer(block, *entering[block])
            for successor in block.succs:
                # Lanes that came by another way were not there when these reconverged.
                arriving = since_barrier if len(successor.preds) > 1 else unordered
                before = entering[successor]
                entering[successor] = before[0] | arriving, before[1] | since_barrier
                if entering[successor] != before:
                    pending.add(successor)
        return self.hazards

    def transfer(self, block: Block, unordered: int, since_barrier: int) -> tuple[int, int]:
        """Updates the accesses made since these lanes reconverged, and since the warp did."""
        for value in block.body:
            if _orders_warp(value):
                unordered = since_barrier = 0
            elif value.op is RECONVERGE:
                unordered = 0
            elif bit := self.bit.get(value):
                if value in self.hazards or self.must_wait(value, unordered):
                    self.hazards.add(value)
                    unordered = 0
                unordered, since_barrier = unordered | bit, since_barrier | bit
        return unordered, since_barrier

    def must_wait(self, access: Value, earlier: int) -> bool:
        """Volatile accesses are kept in order unless that is provably needless.

        To do so for the rest, which may not race, would slow nearly every kernel down. They are
        kept in order only where they plainly do.
        """
        bit = self.bit[access]
        earlier &= self.in_space[access.args[0].type.space]
        earlier &= -1 if bit & self.writes else self.writes
        if not earlier:
            return False
        aliasing = self.aliasing
        suspects = earlier if bit & self.volatile else earlier & self.volatile
        if any(
            aliasing.must_alias(other, access) and not self.is_harmless(other, access)
            for other in islice(self.latest(earlier & ~suspects, self.bit), _MAX_COMPARED)
        ):
            return True
        return any(
            count == _MAX_COMPARED
            or (
                aliasing.may_alias(other, access)
                and not self.are_apart(suspects & self.same_class[other], access)
            )
            for count, other in enumerate(self.latest(suspects, self.same_class))
        )

    def are_apart(self, earlier: int, access: Value) -> bool:
        """Whether they share an iteration of some loop with it, and never its bytes in any one."""
        others = list(islice(self.latest(earlier, self.bit), _MAX_COMPARED + 1))
        blocks = [value.block for value in (access, *others)]
        for phi in self.counters.around(*blocks) if len(others) <= _MAX_COMPARED else ():
            if phi not in self.by_counter and len(self.by_counter) < _MAX_COUNTERS:
                aliasing = LaneAliasing(self.kernel, self.block, (phi, self.counters.values[phi]))
                self.by_counter[phi] = aliasing, _unordered_on_entry(phi)
            if phi in self.by_counter:
                aliasing, carried = self.by_counter[phi]
                if not any(x in carried or aliasing.may_alias(x, access) for x in others):
                    return True
        return False

    def is_harmless(self, first: Value, second: Value) -> bool:
        if not (self.bit[first] & self.atomic and self.bit[second] & self.atomic):
            return self.aliasing.same_address(first, second)  # each lane's own, by all signs
        only_reads = first.op is ops.ATOMIC and ZERO in (first.args[1], second.args[1])
        operations = {access.attr_as(Atomic).operation for access in (first, second)}
        return first is second or (len(operations) == 1 and not only_reads)

    def latest(self, accesses: int, covered: dict[Value, int]) -> Iterator[Value]:
        """The accesses from last to first, skipping those that `covered` gives for each."""
        while accesses:
            yield (access := self.accesses[accesses.bit_length() - 1])
            accesses &= ~covered[access]


def _orders_warp(value: Value) -> bool:
    is_whole_warp = value.op is ops.SYNC_WARP and value.args[0] is ALL_ONES
    return is_whole_warp or value.op in (ops.BARRIER, ops.BARRIER_COUNT)


def _unordered_on_entry(phi: Value) -> set[Value]:
    """The values from which control may reach the phi with no barrier on the way."""
    assert phi.block is not None
    found: set[Value] = set()

    def earlier(block: Block) -> list[Block]:
        tail = list(takewhile(lambda value: not _orders_warp(value), reversed(block.body)))
        found.update(tail)
        return block.preds if len(tail) == len(block.body) else []

    cfg.reachable(phi.block.preds, earlier)
    return found


def _is_visible_to_others(value: Value) -> bool:
    if value.op not in ops.GUARDED or (value.op is ops.LOAD and value.attr_as(Access).invariant):
        return False
    return value.args[0].type.space in ("shared", "global", "generic")
