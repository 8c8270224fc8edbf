"""Adds the probes that find races, asynchronous hazards, and synchronisation with wrong members.

It runs before any op is lowered, while waits and mbarriers are still ops of their own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial, reduce

from warplift.analysis.uniformity import divergent_blocks
from warplift.instrument import exemptions
from warplift.instrument import race_probes as probes
from warplift.instrument.protocols import (
    ACCESSES,
    Protocols,
    fence_traits,
    scope_traits,
    updated_load,
)
from warplift.instrument.race_probes import Probe, Queued
from warplift.instrument.regions import regions_and_leads
from warplift.instrument.relevance import Condition, Piece, Relevance
from warplift.instrument.sites import NO_TRAITS, Queue, Sites, Trait, Watch
from warplift.instrument.tickets import tickets_of_uses
from warplift.ir import ops
from warplift.ir.builder import Builder, index_type
from warplift.ir.core import ALL_ONES, TRUE, ZERO, Block, Module, Value
from warplift.ir.identities import uncast
from warplift.ir.op import Op
from warplift.ir.ops import BulkUpdate, Collective, Groups, IntCC, Scope, TmemOrder
from warplift.ir.types import GENERIC, I1, I32, I64, LOCAL, VOID

_ROW_BYTES = 16  # of a matrix in shared memory
_ATOMIC = Trait.WRITES | Trait.UPDATES | Trait.STRONG | Trait.WIDE

# The ops whose routines tell what they touch: a name, queues to read and write in, and traits.
_ROUTINES: dict[Op, tuple[str, Queue, Queue, Trait]] = {
    ops.BULK_LOAD: ("a bulk copy", Queue.MBARRIER, Queue.MBARRIER, NO_TRAITS),
    ops.BULK_SEND: ("a bulk copy", Queue.MBARRIER, Queue.MBARRIER, NO_TRAITS),
    ops.TENSOR_LOAD: ("a tensor copy", Queue.MBARRIER, Queue.MBARRIER, NO_TRAITS),
    ops.CANCEL_CLUSTER: ("a cancellation", Queue.MBARRIER, Queue.MBARRIER, NO_TRAITS),
    ops.SEND: ("st.async", Queue.MBARRIER, Queue.MBARRIER, Trait.UPDATES),
    ops.BULK_STORE: ("a bulk copy", Queue.BULK_READS, Queue.BULK_WRITES, NO_TRAITS),
    ops.TENSOR_STORE: ("a tensor copy", Queue.BULK_READS, Queue.BULK_WRITES, NO_TRAITS),
    ops.BULK_ZERO: ("st.bulk", Queue.NONE, Queue.NONE, NO_TRAITS),
    ops.GROUP_MMA: ("wgmma", Queue.PRODUCTS, Queue.PRODUCTS, Trait.TOGETHER),
    ops.TMEM_ALLOCATE: ("tcgen05.alloc", Queue.NONE, Queue.NONE, Trait.TOGETHER),
    ops.TMEM_LOAD: ("tcgen05.ld", Queue.NONE, Queue.NONE, Trait.TOGETHER),
    ops.TMEM_STORE: ("tcgen05.st", Queue.NONE, Queue.TENSOR_STORES, Trait.TOGETHER | Trait.UPDATES),
    ops.TMEM_MMA: ("tcgen05.mma", Queue.TENSOR, Queue.TENSOR, Trait.UPDATES),
    ops.TMEM_COPY: ("tcgen05.cp", Queue.TENSOR, Queue.TENSOR, Trait.UPDATES),
    ops.TMEM_SHIFT: ("tcgen05.shift", Queue.TENSOR, Queue.TENSOR, Trait.UPDATES),
}
_ARRIVALS = (
    ops.MBARRIER_ARRIVE, ops.COUNTER_ARRIVE, ops.MBARRIER_AFTER_COPIES, ops.COUNTER_AFTER_COPIES,
)  # fmt: skip
_NEED_CLOCKS = (
    *_ROUTINES, *_ARRIVALS, ops.COPY_ASYNC, ops.FENCE, ops.MBARRIER_INIT, ops.MBARRIER_TEST,
    ops.TMEM_COMMIT, ops.CLUSTER_ARRIVE, ops.CLUSTER_WAIT,
)  # fmt: skip

_Rule = Callable[["_Prober", Value], None]
_BEFORE: dict[Op, _Rule] = {}
_AFTER: dict[Op, _Rule] = {}


def _rule(table: dict[Op, _Rule], *matched: Op) -> Callable[[_Rule], _Rule]:
    def add(rule: _Rule) -> _Rule:
        table.update(dict.fromkeys(matched, rule))
        return rule

    return add


_before, _after = partial(_rule, _BEFORE), partial(_rule, _AFTER)


def probe_races(module: Module, sites: Sites, distinct: bool, clustered: bool) -> Watch:
    """If the arguments are `distinct`, no two overlap. The module is one function."""
    prober = _Prober(module, sites, distinct, clustered)
    for block in module.kernel.blocks:
        prober.rewrite(block)
    prober.redeem_tickets()
    regions, leads = regions_and_leads(module.kernel, prober.homes)
    has_flags = prober.protocols.has_global_flags
    return Watch(sites, regions, leads, module.shared_in_order, prober.has_clocks, has_flags)


class _Prober:
    def __init__(self, module: Module, sites: Sites, distinct: bool, clustered: bool) -> None:
        self.kernel = kernel = module.kernel
        self.sites, self.in_order, self.b = sites, module.shared_in_order, Builder(kernel.blocks[0])
        self.protocols, self.relevance = Protocols(module), Relevance(kernel)
        self.homes: list[Block] = []  # of the sites
        self.tickets: dict[Value, Value] = {}
        self.changes_if: dict[Value, Condition] = {}  # of stores that may put back what was there
        self.has_stack = kernel.has(ops.FRAME)
        counts = any(x.op in ops.BARRIERS and x.args[1] is not ZERO for x in kernel.values())
        self.has_clocks = counts or kernel.has(*_NEED_CLOCKS)
        self.exempt = exemptions.of_inputs(kernel) if distinct else set()
        waits = kernel.has(*ops.BARRIERS, *ops.COLLECTIVES)
        self.divergent = divergent_blocks(kernel) if waits else set()
        if not self.has_clocks and not clustered:
            self.exempt |= exemptions.between_barriers(kernel, self.divergent)
        # In the block at hand: the place of each value, and of the next op that may order threads.
        self._places: dict[Value, tuple[int, int]] = {}
        self._postponed: dict[Value, list[Callable[[], None]]] = defaultdict(list)

    def site(
        self, at: Value, action: str, traits: Trait = NO_TRAITS, queue: Queue = Queue.NONE
    ) -> int:
        self.homes.append(self.b.block)
        return self.sites.add(at, action, traits, queue)

    def rewrite(self, block: Block) -> None:
        b, body, block.body = self.b, block.body, []
        b.block, self._places, limit = block, {}, len(body)
        for place, value in reversed(list(enumerate(body))):
            self._places[value] = place, limit
            limit = place if self._may_order(value) else limit
        for store in body:
            if load := self._load_under(store):
                self._note_update(load, store)
        if block is self.kernel.blocks[0]:
            b.emit(probes.START, VOID)
        for value in body:
            b.location = value.location
            if value.op in _BEFORE:
                _BEFORE[value.op](self, value)
            block.body.append(value)
            if value.op in _AFTER:
                _AFTER[value.op](self, value)
            for probe in self._postponed.pop(value, ()):
                probe()

    def _load_under(self, store: Value) -> Value | None:
        """The load that it updates, if nothing between the two may order threads."""
        if (
            store.op is not ops.STORE
            or not self.protocols.traits.get(store, NO_TRAITS) & Trait.UPDATES
        ):
            return None
        load = updated_load(store)
        if load not in self._places or self._places[load][1] < self._places[store][0]:
            return None
        is_same = load.args[1] is store.args[2] and load.type.size == store.args[1].type.size
        return load if is_same else None

    def _note_update(self, load: Value, store: Value) -> None:
        """Whatever races with the load of `x += y` races with its store.

        But `x = c ? y : x` is taken to write only if `c` holds.
        """
        stored = uncast(store.args[1])
        arms = list(map(uncast, stored.args[1:])) if stored.op is ops.SELECT else []
        if load in arms:
            self.changes_if[store] = stored.args[0], load is arms[1]
        else:
            self.exempt.add(load)

    def _may_order(self, value: Value) -> bool:
        if value.op is ops.LOAD or value.op is ops.STORE:
            return bool(
                self.protocols.traits.get(value, NO_TRAITS) & (Trait.STRONG | Trait.RELEASES)
            )
        return not value.op.removable or value.op in ops.COLLECTIVES

    def _also(self, guard: Value, condition: Condition) -> Value:
        predicate, truth = condition
        return self.b.and_(guard, predicate if truth else self.b.not_(predicate))

    def guard(self, access: Value) -> Value:
        """When it counts. A thread's stack is its own."""
        address, guard, b = access.args[0], access.args[-1], self.b
        if access in self.changes_if:
            guard = self._also(guard, self.changes_if[access])
        if address.type is not GENERIC or not self.has_stack:
            return guard
        return b.and_(guard, b.not_(b.emit(ops.IN_SPACE, I1, address, attr=LOCAL)))

    def accessed(self, address: Value, guard: Value, size: int, site: int, *data: Value) -> None:
        self.b.emit(probes.ACCESSED, VOID, address, guard, *data, attr=Probe(site, size))

    def probe_piece(self, load: Value, site: int, piece: Piece) -> None:
        """Waits until its conditions are known, if nothing before then may order threads."""
        (place, limit), last = self._places[load], load
        conditions = [each for each in piece.conditions if self._is_known(each[0], limit)]
        for condition, _ in conditions:
            if self._places.get(condition, (-1, 0))[0] > place:
                place, last = self._places[condition][0], condition

        def probe() -> None:
            guard = reduce(self._also, conditions, self.guard(load))
            self.accessed(self.b.offset(load.args[0], piece.offset), guard, piece.size, site)

        self._postponed[last].append(probe)

    def _is_known(self, condition: Value, limit: int) -> bool:
        if condition in self._places:
            return self._places[condition][0] < limit
        return condition.block is None or condition.block.dominates(self.b.block)

    def redeem_tickets(self) -> None:
        uses = tickets_of_uses(self.kernel, self.tickets) if self.tickets else {}
        for block in (each for each in self.kernel.blocks if not uses.keys().isdisjoint(each.body)):
            self.b.block, body, block.body = block, block.body, []
            for value in body:
                self.b.location = value.location
                for ticket in uses.get(value, ()):
                    self.b.emit(probes.REDEEM, VOID, ticket, attr=self.site(value, "use"))
                block.body.append(value)


# Accesses


def _size(access: Value) -> int:
    if access.op is ops.SWAP_WIDE:
        return 16
    return access.args[1].type.size if access.op is ops.STORE else access.type.size


def _action(access: Value, traits: Trait) -> str:
    if access.op is not ops.LOAD and access.op is not ops.STORE:
        action = "atomic update"
    else:
        action = "atomic " * bool(traits & Trait.STRONG) + ("read", "write")[access.op is ops.STORE]
    return action + " of block scope" * (traits & (Trait.STRONG | Trait.WIDE) == Trait.STRONG)


def _release(p: _Prober, access: Value, guard: Value) -> None:
    site = p.site(access, "release", p.protocols.traits[access])
    p.b.emit(probes.RELEASING, VOID, access.args[0], guard, attr=Probe(site, _size(access)))


def _swapped_part(p: _Prober, swap: Value, guard: Value, site: int) -> None:
    """An atomic on a half or a byte is a loop on its word, so only a byte that changes counts."""
    b, (address, expected, new, _) = p.b, swap.args
    change = b.select(b.icmp(IntCC.EQ, swap, expected), b.xor(expected, new), 0)
    byte = b.lshr(b.unary(ops.CLZ, b.unary(ops.BITREVERSE, change)), 3)
    place = b.offset(address, b.resize(byte, index_type(address.type)))
    p.accessed(place, b.and_(guard, b.icmp(IntCC.NE, change, 0)), 1, site)


@_before(ops.STORE, ops.ATOMIC, ops.SWAP_WIDE)
def _before_write(p: _Prober, access: Value) -> None:
    if p.protocols.traits.get(access, NO_TRAITS) & Trait.RELEASES:
        _release(p, access, p.guard(access))


@_after(*ACCESSES)
def _after_access(p: _Prober, access: Value) -> None:
    b, address, traits = p.b, access.args[0], p.protocols.traits.get(access)
    if traits is None or access in p.exempt:
        return
    site, size = p.site(access, _action(access, traits), traits), _size(access)
    if access.op is ops.LOAD and not traits & Trait.STRONG:
        for piece in p.relevance.pieces(access):
            p.probe_piece(access, site, piece)
        return
    guard = p.guard(access)
    if access.op is ops.STORE:
        stored = b.elements(access.args[1]) if size > 4 else [access.args[1]]
        p.accessed(address, guard, size, site, *map(b.bits, stored))
    elif access not in p.protocols.updating or size != 4:
        p.accessed(address, guard, size, site)
    elif access.op is ops.CMPXCHG:
        _swapped_part(p, access, guard, site)
    if traits & Trait.OBSERVES and p.has_clocks:
        b.emit(probes.OBSERVED, VOID, address, guard, attr=Probe(site, size))
    if traits & Trait.RELEASES and access.op is ops.CMPXCHG:
        _release(p, access, b.and_(guard, b.icmp(IntCC.EQ, access, access.args[1])))


@_after(ops.LOAD_COMBINED)
def _load_combined(p: _Prober, load: Value) -> None:
    site = p.site(load, "atomic read", scope_traits(Scope.SYSTEM))
    p.accessed(load.args[0], TRUE, 4 * load.attr_as(ops.Multimem).words, site)


@_after(ops.LOAD_MATRIX, ops.STORE_MATRIX)
def _move_matrix(p: _Prober, move: Value) -> None:
    if move not in p.exempt:
        b, rows, stores = p.b, 8 * move.attr_as(ops.Tiles).registers, move.op is ops.STORE_MATRIX
        has_row = TRUE if rows == 32 else b.icmp(IntCC.ULT, b.special(ops.Special.LANEID), rows)
        traits = Trait.TOGETHER | (Trait.WRITES if stores else NO_TRAITS)
        site = p.site(move, "write" if stores else "read", traits)
        p.accessed(move.args[0], has_row, _ROW_BYTES, site)


@_after(ops.ALLOCATE)
def _allocate(p: _Prober, call: Value) -> None:
    p.b.emit(probes.ALLOCATED, VOID, call, call.args[0])


# Asynchronous work


@_after(ops.COPY_ASYNC)
def _copy(p: _Prober, copy: Value) -> None:
    """A source that is read only in part is not watched."""
    (target, source, count, wanted, guard), size = copy.args, copy.attr_as(ops.Copy).size
    b = p.b
    if copy not in p.exempt:
        reads = b.and_(b.and_(guard, wanted), b.icmp(IntCC.UGE, count, size))
        p.accessed(source, reads, size, p.site(copy, "read of cp.async", queue=Queue.COPIES))
    p.accessed(target, guard, size, p.site(copy, "write of cp.async", Trait.WRITES, Queue.COPIES))


@_before(*_ROUTINES)
def _issue(p: _Prober, work: Value) -> None:
    (name, reads, writes, traits), form = _ROUTINES[work.op], work.attr
    site = p.site(work, f"read of {name}", traits & ~Trait.UPDATES, reads)
    traits |= Trait.WRITES
    if isinstance(form, ops.BulkCopy):
        traits |= scope_traits(form.scope)
    reduces = isinstance(form, ops.BulkCopy | ops.TensorCopy) and form.update is not BulkUpdate.NONE
    if reduces or (isinstance(form, ops.Sending) and form.operation):
        traits |= _ATOMIC
    p.site(work, f"write of {name}", traits, writes)
    p.b.emit(probes.ISSUING, VOID, attr=site)
    if work.op is ops.SEND:
        size = sum(word.type.size for word in work.args[2:])
        p.b.emit(probes.SENDING, VOID, *work.args[:2], attr=Probe(site, size))


@_after(ops.GROUP_MMA)
def _start_product(p: _Prober, product: Value) -> None:
    site = p.site(product, "wgmma", queue=Queue.PRODUCTS)
    p.tickets[product] = p.b.emit(probes.TICKET, I64, attr=site)


def _queues(value: Value) -> list[Queue]:
    if not isinstance(groups := value.attr, Groups):
        return [Queue.PRODUCTS]
    if not groups.bulk:
        return [Queue.COPIES]
    return [Queue.BULK_READS] if groups.reads else [Queue.BULK_READS, Queue.BULK_WRITES]


@_after(ops.COMMIT_COPIES, ops.COMMIT_PRODUCTS)
def _commit(p: _Prober, commit: Value) -> None:
    for queue in _queues(commit):
        p.b.emit(probes.COMMITTED, VOID, attr=Queued(queue.value))


@_after(ops.AWAIT_COPIES, ops.AWAIT_PRODUCTS)
def _await(p: _Prober, wait: Value) -> None:
    pending = wait.attr.pending if isinstance(wait.attr, Groups) else wait.imm
    for queue in _queues(wait):
        p.b.emit(probes.AWAITED, VOID, attr=Queued(queue.value, pending))


@_after(ops.TMEM_ORDER)
def _await_stores(p: _Prober, order: Value) -> None:
    if order.attr is TmemOrder.STORES:
        for op in (probes.COMMITTED, probes.AWAITED):
            p.b.emit(op, VOID, attr=Queued(Queue.TENSOR_STORES.value))


# Synchronisation


@_after(ops.FENCE)
def _fence(p: _Prober, fence: Value) -> None:
    site = p.site(fence, "fence", fence_traits(fence.attr_as(ops.Fence)))
    p.b.emit(probes.FENCED, VOID, attr=site)


def _phase_word(p: _Prober, value: Value) -> Value:
    """An mbarrier is watched by its second word, which has the parity."""
    return p.b.offset(value.args[0], 4)


@_after(ops.MBARRIER_INIT)
def _initialise(p: _Prober, init: Value) -> None:
    site = p.site(init, "initialisation of an mbarrier", Trait.WRITES | Trait.INITIALISES)
    p.accessed(_phase_word(p, init), TRUE, 4, site)


@_before(*_ARRIVALS)
def _arrive(p: _Prober, arrival: Value) -> None:
    guard = arrival.args[1] if arrival.op is ops.COUNTER_ARRIVE else TRUE
    queue = Queue.COPIES if arrival.type is VOID else Queue.NONE
    site = p.site(arrival, "arrival at an mbarrier", _ATOMIC)
    p.accessed(_phase_word(p, arrival), guard, 4, site)
    p.b.emit(probes.ARRIVING, VOID, arrival.args[0], guard, attr=Queued(queue.value))


@_after(ops.MBARRIER_TEST)
def _test(p: _Prober, test: Value) -> None:
    word = _phase_word(p, test)
    site = p.site(test, "wait at an mbarrier", Trait.STRONG | Trait.WIDE)
    p.accessed(word, test, 4, site)
    p.b.emit(probes.OBSERVED, VOID, word, test, attr=Probe(site, 4))


@_before(*ops.BARRIERS)
def _reach_barrier(p: _Prober, barrier: Value) -> None:
    (number, threads, *_), waits = barrier.args, barrier.op is not ops.ARRIVE
    traits = NO_TRAITS if barrier.attr_as(ops.Barrier).unaligned else Trait.ALIGNED
    site = p.site(barrier, "barrier", traits | Trait.ACQUIRES if waits else traits)
    living = ZERO if threads is ZERO else p.b.emit(ops.LIVING, I32)
    p.b.emit(probes.AT_BARRIER, VOID, living, number, threads, attr=site)


@_after(ops.BARRIER, ops.BARRIER_COUNT, ops.CLUSTER_ARRIVE, ops.CLUSTER_WAIT)
def _pass(p: _Prober, value: Value) -> None:
    others = {ops.CLUSTER_ARRIVE: probes.AT_CLUSTER, ops.CLUSTER_WAIT: probes.PAST_CLUSTER}
    p.b.emit(others.get(value.op, probes.PAST_BARRIER), VOID)


@_after(*ops.COLLECTIVES, ops.ELECT)
def _meet(p: _Prober, collective: Value) -> None:
    """In machine code, lanes that have not parted are ordered anyway."""
    b, members = p.b, collective.args[-1]
    are_here = members.op is ops.ACTIVE_MASK and not collective.attr_as(Collective).meets
    are_here |= collective.op is ops.ELECT and p.in_order  # whose members are a guess there
    if p.in_order and (are_here or (members is ALL_ONES and b.block not in p.divergent)):
        return
    members = b.emit(ops.ACTIVE_MASK, I32) if are_here else members
    b.emit(probes.MET, VOID, members, attr=p.site(collective, "collective"))
