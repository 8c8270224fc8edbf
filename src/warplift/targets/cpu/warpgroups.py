"""Prepares the warpgroup's products, of which each warp does its own rows, at once.

A thread may have 128 accumulators, which is 512 vector registers. As values they would be copied at
each product, blended at each join and saved at each suspension point, and LLVM would take minutes.
So they live in *slots* in the warp's memory, where products update them in place.

Each result of a product, and each phi that one reaches, has a slot as its *home*. A slot is only a
cache: a use reads it if it still holds that value on every path, and otherwise keeps the value that
was read where it was made.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from warplift.ir import cfg, ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import ZERO, Block, Function, Value, const
from warplift.ir.op import Op
from warplift.ir.ops import GroupProduct
from warplift.ir.types import I32, I64, VOID, Type
from warplift.ir.warpgroup import inputs_and_addends
from warplift.passes.rewrite import rewrite
from warplift.passes.simplify.cleanup import remove_unused
from warplift.targets.cpu.abi import GROUP_BARRIER, GROUP_THREADS, LANES

SLOT_BYTES = 4 * LANES


class Slots(NamedTuple):
    first: int
    length: int = 1


class InPlace(NamedTuple):
    """A product whose last operand is the address of the slots that hold C, and then D."""

    product: GroupProduct

    @property
    def operand_types(self) -> tuple[Type, ...]:
        return *self.product.input_types, I64


PUT = Op("cpu.put", "T -> void", "Into a slot.", "writes", attr=Slots)
GET = Op("cpu.get", "-> T", "From a slot.", "reads", attr=Slots)
SLOTS = Op("cpu.slots", "-> i64", "The address of their words, lane by lane.", "reads", attr=Slots)
MULTIPLY = Op("cpu.group_mma", "* -> void", "A warp's rows of a product.", "writes", attr=InPlace)

_Contents = dict[int, Value]  # by slot


def prepare_warpgroups(kernel: Function, block: tuple[int, int, int]) -> None:
    if kernel.has(ops.AWAIT_PRODUCTS):
        meet = Rules({ops.AWAIT_PRODUCTS: (lambda b, _: _meet_in_group(b, block),)})
        rewrite(kernel, IDENTITIES.then(meet))
    if kernel.has(ops.GROUP_MMA):
        cfg.sort_blocks(kernel)
        remove_unused(kernel)
        _Accumulators(kernel).move_to_slots()
        remove_unused(kernel)


def _meet_in_group(b: Builder, block: tuple[int, int, int]) -> Value:
    """After a wait, one thread may give the matrices away: all four warps must have read them."""
    number, threads = const(I32, GROUP_BARRIER), ZERO
    if math.prod(block) > GROUP_THREADS:
        x, y, z = map(b.special, ops.TID)
        linear = b.add(b.mul(b.add(b.mul(z, block[1]), y), block[0]), x)
        number = b.add(b.lshr(linear, GROUP_THREADS.bit_length() - 1), number)
        threads = const(I32, GROUP_THREADS)
    return b.emit(ops.BARRIER, VOID, number, threads, attr=ops.Barrier())


def _bits_of(value: Value) -> Value:
    """A slot has no type."""
    while value.op is ops.BITCAST:
        value = value.args[0]
    return value


def _find_origins(kernel: Function) -> dict[Value, Value]:
    """Each result of a product, and each phi that one reaches, with that result."""
    phis: dict[Value, list[Value]] = defaultdict(list)
    origins: dict[Value, Value] = {}
    for value in kernel.values():
        if value.op is ops.OUTPUT and value.args[0].op is ops.GROUP_MMA:
            origins[value] = value
        for arg in value.args if value.op is ops.PHI else ():
            phis[_bits_of(arg)].append(value)
    work = list(origins)
    for value in work:
        fresh = [phi for phi in phis[value] if phi not in origins]
        origins.update(dict.fromkeys(fresh, origins[value]))
        work += fresh
    return origins


def _assign_slots(products: Sequence[Value], origins: dict[Value, Value]) -> dict[Value, Slots]:
    """Products share their slots if one's results go on to another, or meet another's."""
    partners: dict[Value, set[Value]] = defaultdict(set)

    def join(product: Value, index: int, other: Value) -> None:
        if (result := origins.get(_bits_of(other))) and result.imm == index:
            partners[product].add(result.args[0])
            partners[result.args[0]].add(product)

    for product in products:
        for index, addend in enumerate(inputs_and_addends(product)[1]):
            join(product, index, addend)
    for value, result in origins.items():
        for arg in value.args if value.op is ops.PHI else ():
            join(result.args[0], result.imm, arg)
    slots: dict[Value, Slots] = {}
    end = 0
    for product in products:
        if product not in slots:
            sharing = cfg.reachable([product], partners.__getitem__)
            slots |= {each: Slots(end, len(inputs_and_addends(each)[1])) for each in sharing}
            end += max(slots[each].length for each in sharing)
    return slots


class _Accumulators:
    def __init__(self, kernel: Function) -> None:
        self.kernel, origins = kernel, _find_origins(kernel)
        self.slots = _assign_slots([v for v in kernel.values() if v.op is ops.GROUP_MMA], origins)
        self.homes = {x: self.slots[each.args[0]].first + each.imm for x, each in origins.items()}
        self.results: dict[Value, _Contents] = defaultdict(dict)
        for value, slot in self.homes.items():
            if value.op is ops.OUTPUT:
                self.results[value.args[0]][slot] = value
        # If several phis of a block have one home, the last gets it.
        self.phis = {
            block: {self.homes[phi]: phi for phi in block.phis if phi in self.homes}
            for block in kernel.blocks
        }
        self.at_end: dict[Block, _Contents] = {}

    def at_start(self, block: Block) -> _Contents:
        first, *others = [self.at_end[pred] for pred in block.preds if pred in self.at_end] or [{}]
        common = {n: x for n, x in first.items() if all(each.get(n) is x for each in others)}
        return common | self.phis[block]

    def overwrite(self, contents: _Contents, product: Value) -> None:
        first, count = self.slots[product]
        for slot in range(first, first + count):
            contents.pop(slot, None)
        contents |= self.results[product]

    def find_contents(self) -> None:
        changed = True
        while changed:
            changed = False
            for block in self.kernel.blocks:
                contents = self.at_start(block)
                for product in filter(self.slots.__contains__, block.body):
                    self.overwrite(contents, product)
                changed |= contents != self.at_end.get(block)
                self.at_end[block] = contents

    def move_to_slots(self) -> None:
        self.find_contents()
        starts = {block: self.at_start(block) for block in self.kernel.blocks}
        for block, contents in starts.items():
            self.rewrite_block(block, contents)
        for block in starts:
            for edge, source in enumerate(block.preds if block.phis else ()):
                self.rewrite_edge(source, edge, block)
            block.phis = [phi for phi in block.phis if phi.forward is None]
        self.kernel.resolve_operands()

    def latest(self, b: Builder, contents: _Contents, x: Value) -> Value:
        """Reads it again if it is still at home, so that it need not be kept until here."""
        slot = self.homes.get(source := _bits_of(x))
        if slot is None or contents.get(slot) is not source:
            return x
        return b.emit(GET, x.type, attr=Slots(slot))

    def put(self, b: Builder, contents: _Contents, wanted: _Contents) -> None:
        """Everything is read before anything is written."""
        moves = [(slot, self.latest(b, contents, x)) for slot, x in _lacking(contents, wanted)]
        for slot, x in moves:
            b.emit(PUT, VOID, x, attr=Slots(slot))

    def rewrite_block(self, block: Block, contents: _Contents) -> None:
        b, body, block.body = Builder(block), block.body, []
        self.read_results(b, self.phis[block])
        for value in body:
            b.location = value.location
            if value in self.slots:
                self.multiply(b, contents, value)
            elif value not in self.homes:
                if value.op is not ops.BITCAST:
                    value.args = [self.latest(b, contents, x) for x in value.args]
                block.body.append(value)

    def multiply(self, b: Builder, contents: _Contents, product: Value) -> None:
        (inputs, addends), slots = inputs_and_addends(product), self.slots[product]
        inputs = [self.latest(b, contents, x) for x in inputs]
        self.put(b, contents, dict(enumerate(addends, slots.first)))
        form = InPlace(product.attr_as(GroupProduct))
        b.emit(MULTIPLY, VOID, *inputs, b.emit(SLOTS, I64, attr=slots), attr=form)
        self.overwrite(contents, product)
        self.read_results(b, self.results[product])

    @staticmethod
    def read_results(b: Builder, made: _Contents) -> None:
        for slot, value in made.items():
            value.forward = b.emit(GET, value.type, attr=Slots(slot))

    def rewrite_edge(self, source: Block, edge: int, block: Block) -> None:
        contents, wanted = (
            self.at_end[source],
            {n: x.args[edge] for n, x in self.phis[block].items()},
        )
        if source.succs[1:] and _lacking(contents, wanted):
            source = cfg.split_edge(self.kernel, source, block)
        b, end = Builder(source), source.body.pop()
        b.location = end.location
        for phi in block.phis:
            if phi.forward is None:
                phi.args = args = list(phi.args)
                args[edge] = self.latest(b, contents, args[edge])
        self.put(b, contents, wanted)
        source.body.append(end)


def _lacking(contents: _Contents, wanted: _Contents) -> list[tuple[int, Value]]:
    return [
        (slot, x)
        for slot, x in wanted.items()
        if x.op is not ops.UNDEF and contents.get(slot) is not _bits_of(x)
    ]
