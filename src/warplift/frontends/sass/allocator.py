"""Finds the allocations of tensor memory in the code that ptxas writes for them.

One elected lane takes the columns and stores their address; of a pair, only the even block's does,
and tells the other. The code also keeps an account in reserved shared memory, which the driver sets
up, and traps on a misuse. The IR's ops are for a whole warp, and check their own use. So each step
moves to where the lanes part for it, and the account goes: it reads as if all were well.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from warplift.errors import UnsupportedError
from warplift.frontends.sass.context import KernelContext
from warplift.ir import cfg, ops
from warplift.ir.builder import Builder
from warplift.ir.core import ALL_ONES, FALSE, ONE, TRUE, ZERO, Block, Function, Value, const, undef
from warplift.ir.identities import is_const
from warplift.ir.op import Op
from warplift.ir.ops import RANK_SHIFT, TMEM_UNIT, CtaGroup
from warplift.ir.types import GENERIC, I1, I32, LOCAL, SHARED, VOID

FIND_UNITS = Op("sass.find_units", "i32 -> i32", "Takes so many.", "writes", attr=CtaGroup)
_RELEASES = (ops.TMEM_FREE, ops.TMEM_RELINQUISH)
_FOR_GROUPS = (CtaGroup, ops.TmemProduct, ops.TmemCopy, ops.TmemCommit)  # all agree in a kernel
_ACCOUNT = ("__nv_reservedSMEM_tcgen05", "__nv_reservedSMEM_alloc", "__nv_reservedSMEM_tmem")
_OFFSET_MASK = (1 << RANK_SHIFT) - 1
_IN_BLOCK = 0x654  # the permutation that puts a rank above an offset
_DEPTH = 12  # of the expressions that are followed


def find_allocations(kernel: KernelContext) -> None:
    functions = kernel.module.functions
    if kernel.cubin.version < 100 or not any(f.has(FIND_UNITS, *_RELEASES) for f in functions):
        return
    symbols = (symbol for symbol in kernel.cubin.symbols if symbol.name.startswith(_ACCOUNT))
    start = kernel.cubin.reserved_shared
    account = {each.offset - start + n for each in symbols for n in range(min(each.size, start))}
    forms = (value.attr for function in functions for value in function.values())
    pair = any(isinstance(form, _FOR_GROUPS) and form.pair for form in forms)
    for function in functions:
        cfg.find_dominators(function)
        entries = [value for value in function.values() if _is_entry(value, account)]
        try:
            gone = entries + _replace_finds(function, entries) + _move_releases(function, entries)
        except _Unknown as unknown:
            where = f"{kernel.info.name}: cannot lift at {unknown.args[0].location}"
            raise UnsupportedError(f"{where}: this way to allocate is not known") from None
        for value in gone:
            assert value.block
            value.block.body.remove(value)
            value.forward = _when_all_is_well(value)
        function.resolve_operands()
        for value in function.values():  # their machine code is the same for a pair
            if value.op in _RELEASES:
                value.attr = CtaGroup(pair)


class _Unknown(Exception):
    """Has the value whose surroundings are not as ptxas writes them."""


def _when_all_is_well(entry: Value) -> Value:
    """Words are masks of the units that are taken, and a byte says that no more may be."""
    if entry.op is ops.LOAD:
        return ALL_ONES if entry.type is I32 else const(entry.type, 0)
    return TRUE if entry.type is I1 else undef(entry.type)


def _is_entry(value: Value, account: set[int]) -> bool:
    """Whether it uses the account, in its own block or in the other."""
    if value.op.pure or value.op is ops.PHI:
        return False
    offsets = (_offset(arg) for arg in value.args if arg.type in (SHARED, GENERIC))
    return any(at is not None and at - (_OFFSET_MASK + 1) in account for at in offsets)


def _offset(value: Value, depth: int = _DEPTH) -> int | None:
    """The bits of a shared address below the block's rank, if they are constant."""
    op, args = value.op, value.args
    if op is ops.CONST:
        return value.imm & _OFFSET_MASK
    if op is ops.SYMBOL:
        return 0 if value.type is SHARED else None
    if op is ops.SHL or op is ops.MUL:
        return 0 if is_const(args[1], RANK_SHIFT if op is ops.SHL else 1 << RANK_SHIFT) else None
    if op is ops.SPACECAST or (op is ops.PERMUTE and is_const(args[2], _IN_BLOCK)):
        return _offset(args[op is ops.PERMUTE], depth)
    if op not in (ops.ADD, ops.ELEMENT) or not depth:
        return None
    first, second = (_offset(arg, depth - 1) for arg in args)
    return None if first is None or second is None else first + second & _OFFSET_MASK


def _unit_in(data: Value) -> Value | None:
    """The unit, if this is the address of its first column."""
    scales = {ops.MUL: TMEM_UNIT, ops.SHL: TMEM_UNIT.bit_length() - 1}
    return data.args[0] if data.op in scales and is_const(data.args[1], scales[data.op]) else None


def _replace_finds(function: Function, entries: list[Value]) -> list[Value]:
    """Adds the allocations, and gives the values that they stand for."""
    finds = [value for value in function.values() if value.op is FIND_UNITS]
    if not entries and function.has(ops.TMEM_FREE):
        raise _Unknown(next(value for value in function.values() if value.op is ops.TMEM_FREE))
    # An address is stored where the account is told of it.
    updating = {entry.block: None for entry in entries if entry.op is ops.ATOMIC and entry.block}
    stores = [
        (value, unit)
        for block in updating
        for value in block.body
        if value.op is ops.STORE and (unit := _unit_in(value.args[1]))
    ]
    # The odd block of a pair is sent the unit, in the place where it then stores the address.
    pairs = [find for find in finds if find.attr_as(CtaGroup).pair]
    gone = [s for s, unit in stores if pairs and unit.op is ops.LOAD and unit.args[0] is s.args[0]]
    if len(gone) != len(pairs):
        raise _Unknown(pairs[0])
    for find in finds:
        own = [store for store, unit in stores if unit is find]
        if len(own) != 1 or own[0].args[2] is not TRUE or not (parting := _parting(find, entries)):
            raise _Unknown(find)
        with _before_branch(parting, find) as b:
            target, units = _hoisted(b, own[0], [own[0].args[0], find.args[0]])
            columns = b.mul(units, TMEM_UNIT)
            b.emit(ops.TMEM_ALLOCATE, VOID, target, columns, attr=find.attr_as(CtaGroup))
        gone += [find, *own]
    return gone


def _move_releases(function: Function, entries: list[Value]) -> list[Value]:
    """In unoptimised code these are for an elected lane too. Gives those that it has replaced."""
    gone = []
    for release in [value for value in function.values() if value.op in _RELEASES]:
        if parting := _parting(release, entries):
            with _before_branch(parting, release) as b:
                b.emit(release.op, VOID, *_hoisted(b, release, release.args), attr=CtaGroup())
            gone.append(release)
    return gone


def _dominators(block: Block) -> Iterator[tuple[Block, Block]]:
    """Each dominator, from the nearest, with the one below it."""
    while block.idom:
        yield block.idom, block
        block = block.idom


def _is_election(value: Value) -> bool:
    return value.op is ops.OUTPUT and value.type is I1 and value.args[0].op is ops.ELECT


def _is_parity(value: Value) -> bool:
    return value.op is ops.AND and value.args[1] is ONE


def _parting(step: Value, entries: list[Value]) -> Block | None:
    """The block whose branch first parts the lane that takes a step from the rest of its group."""
    assert step.block
    answers = {_is_election: TRUE} | ({_is_parity: ZERO} if step.attr_as(CtaGroup).pair else {})
    awaited = set(answers)

    def assuming(value: Value, depth: int) -> Value:
        if value in entries:
            return _when_all_is_well(value)
        for test, answer in answers.items():
            if test(value):
                awaited.discard(test)
                return answer
        if not (depth and value.op.pure and value.args) or value.op is ops.OUTPUT:
            return value
        args = [assuming(arg, depth - 1) for arg in value.args]
        return Builder(Block()).emit(value.op, value.type, *args, attr=value.attr)

    for block, below in _dominators(step.block):
        if below.preds != [block]:
            break
        if block.terminator.op is ops.BRANCH:
            taken = TRUE if below is block.succs[0] else FALSE
            if assuming(block.terminator.args[0], _DEPTH) is not taken:
                break
            if not awaited:
                return block
        elif block.terminator.op is not ops.JUMP:
            break
    return None


@contextmanager
def _before_branch(block: Block, original: Value) -> Iterator[Builder]:
    b, branch = Builder(block), block.body.pop()
    b.location = original.location
    yield b
    block.body.append(branch)


def _hoisted(b: Builder, user: Value, operands: Sequence[Value]) -> list[Value]:
    """The operands, computed again in the builder's block, which dominates their user."""
    last, parting = user.block, b.block
    assert last
    passed = [last, *(block for block, _ in _dominators(last) if not block.dominates(parting))]
    spills = any(v.op is ops.STORE and v.args[0].type is LOCAL for x in passed for v in x.body)

    def again(value: Value) -> Value:
        if value.block is None or value.block.dominates(parting):
            return value
        reloads = value.op is ops.LOAD and value.args[0].type is LOCAL and not spills
        if not (value.op.pure or reloads):
            raise _Unknown(user)
        return b.emit(value.op, value.type, *map(again, value.args), attr=value.attr)

    return list(map(again, operands))
