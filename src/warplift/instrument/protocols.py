"""Works out the part that each access plays in the ways by which threads order each other."""

from collections import defaultdict

from warplift.analysis.accesses import base_and_offset
from warplift.analysis.loops import find_loops
from warplift.analysis.polling import barrier_free_loops, branch_inputs
from warplift.instrument.sites import NO_TRAITS, Trait
from warplift.ir import cfg, ops
from warplift.ir.core import Module, Value
from warplift.ir.identities import CASTS, is_const
from warplift.ir.ops import Access, Atomic, Fence, Operation, Ordering, Scope, WideSwap
from warplift.ir.types import SHARED

ACCESSES = ops.GUARDED | {ops.SWAP_WIDE}
_SWAPPING = (Operation.XCHG, Operation.OR, Operation.AND)
_COPYING = CASTS | {ops.PHI}
_MOST_TRACED = 32  # values between a load and the store that updates it


def scope_traits(scope: Scope) -> Trait:
    if scope is Scope.THREAD:
        return NO_TRAITS
    return Trait.STRONG if scope is Scope.BLOCK else Trait.STRONG | Trait.WIDE


def fence_traits(fence: Fence) -> Trait:
    traits = scope_traits(fence.scope)
    if fence.ordering is not Ordering.RELEASE:
        traits |= Trait.ACQUIRES
    return traits if fence.ordering is Ordering.ACQUIRE else traits | Trait.RELEASES


def _place(access: Value) -> tuple[Value, int]:
    return base_and_offset(access.args[0])


def _dominates(first: Value, second: Value) -> bool:
    return bool(first.block and second.block and first.block.dominates(second.block))


def _declared(access: Value) -> Trait:
    form = access.attr
    assert isinstance(form, Access | Atomic | WideSwap)
    traits = scope_traits(form.scope) | (Trait.ACQUIRES if form.acquires else NO_TRAITS)
    if access.op is ops.LOAD:
        return traits
    return traits | Trait.WRITES | (NO_TRAITS if access.op is ops.STORE else Trait.UPDATES)


def _may_poll(access: Value) -> bool:
    """An atomic that counts is at work, and not waiting."""
    if access.op is not ops.ATOMIC:
        return access.op is not ops.STORE
    return access.attr_as(Atomic).operation in _SWAPPING or is_const(access.args[1], 0)


def updated_load(store: Value) -> Value | None:
    """The load from the same place that it stores a function of, if there is one."""
    place, inputs = _place(store), [store.args[1]]
    for value in inputs:
        if value.op is ops.LOAD and _place(value) == place:
            return None if value is store.args[1] else value
        if value.op.pure and len(inputs) < _MOST_TRACED:
            inputs += value.args
    return None


class Protocols:
    """`traits` has those of each access. In machine code, polled shared loads must be marked."""

    def __init__(self, module: Module) -> None:
        self._kernel = kernel = module.kernel
        cfg.find_dominators(kernel)
        values = list(kernel.values())
        self._fences = [value for value in values if value.op is ops.FENCE]
        self.is_fenced = bool(self._fences)
        self.traits = {
            value: _declared(value)
            for value in values
            if value.op in ACCESSES and value.args[0].type.space in ("global", "shared", "generic")
        }
        self._loads: dict[tuple[Value, int], list[Value]] = defaultdict(list)
        for access in self.traits:
            if access.op is ops.LOAD:
                self._loads[_place(access)].append(access)
        self.updating = self._mark_swap_loops()
        self._mark_polls(self.updating, module.shared_in_order)
        self._mark_the_rest({arg for value in values for arg in value.args})
        if module.shared_in_order:
            self._mark_lost_releases()

    def _mark_swap_loops(self) -> set[Value]:
        """A load before a compare-and-swap of its place is only a guess, which the swap checks.

        Gives the loads and swaps that make up an atomic update so.
        """
        updating = set()
        for swap in (access for access in self.traits if access.op is ops.CMPXCHG):
            earlier = [load for load in self._loads[_place(swap)] if _dominates(load, swap)]
            copied = cfg.reachable([swap.args[1]], lambda x: x.args if x.op in _COPYING else ())
            for load in (*earlier, *(x for x in copied if x.op is ops.LOAD and x in self.traits)):
                if load in earlier or swap in copied:  # the next guess is the swap's result
                    self.traits[load] |= scope_traits(ops.scope_of(swap))
                    updating |= {load, swap} if swap.args[1].op is not ops.CONST else set()
        return updating

    def _mark_polls(self, updating: set[Value], in_order: bool) -> None:
        strong = {access for access, traits in self.traits.items() if traits & Trait.STRONG}
        candidates = set(filter(_may_poll, strong - updating))
        for _, blocks in barrier_free_loops(find_loops(self._kernel)) if candidates else ():
            for poll in candidates.intersection(branch_inputs(blocks)):
                self.traits[poll] |= Trait.POLLS
                # The first look is often peeled off the loop, and is as volatile as the others.
                if in_order and poll.op is ops.LOAD and poll.args[0].type is SHARED:
                    self.traits |= dict.fromkeys(self._loads[_place(poll)], self.traits[poll])

    def _mark_the_rest(self, used: set[Value]) -> None:
        # A flag in another block is the one visit that its owner cannot know to be over.
        has_flags = any(traits & Trait.POLLS for traits in self.traits.values())
        for access, traits in self.traits.items():
            if traits & Trait.STRONG and access in used:
                traits |= Trait.OBSERVES
            if traits & Trait.STRONG and traits & Trait.WRITES and self.is_fenced:
                traits |= Trait.RELEASES
            if not traits & Trait.STRONG and access.op is ops.STORE and updated_load(access):
                traits |= Trait.UPDATES
            if not (traits & Trait.STRONG and has_flags):
                traits |= Trait.VISITS
            self.traits[access] = traits

    def _mark_lost_releases(self) -> None:
        """In machine code, any store to shared memory after a fence may be a volatile flag's."""
        shared = [access for access in self.traits if access.args[0].type is SHARED]
        if not any(self.traits[access] & Trait.POLLS for access in shared):
            return
        fences = [x for x in self._fences if fence_traits(x.attr_as(Fence)) & Trait.RELEASES]
        fenced = cfg.reachable(filter(None, (x.block for x in fences)), lambda block: block.succs)
        for store in (access for access in shared if access.op is ops.STORE):
            if store.args[1].type.size <= 8 and store.block in fenced:
                self.traits[store] |= Trait.RELEASES

    @property
    def has_global_flags(self) -> bool:
        return any(
            traits & Trait.RELEASES and access.args[0].type is not SHARED
            for access, traits in self.traits.items()
        )
