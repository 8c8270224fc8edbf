"""Shows a vectoriser how addresses step from one work-item to the next.

Machine code keeps a thread's index inside byte offsets that may wrap, and inside the variables of
loops. Either way a compiler loses the stride, and gathers what it could load as one vector.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from warplift.analysis.liveness import uses
from warplift.analysis.ranges import upper_bound
from warplift.ir import cfg, ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import Block, Function, Value, const, signed
from warplift.ir.types import GLOBAL, I8, I32, I64, INTEGERS, SHARED, Type
from warplift.passes.rewrite import rewrite
from warplift.targets.spirv.ops import LOCAL_ID

_MOST_TERMS = 8
_LAST_THREAD = 1023
_NEAR = 1 << 24  # bytes: so many terms below this, and any valid offset, sum to less than 2**31


class _Sum(NamedTuple):
    """A constant plus multiples of values, modulo the width. For a pointer they count bytes."""

    constant: int
    terms: dict[Value, int]

    def plus(self, other: _Sum, factor: int, bits: int) -> _Sum:
        terms, mask = dict(self.terms), (1 << bits) - 1
        for value, own in other.terms.items():
            terms[value] = terms.get(value, 0) + own * factor & mask
        constant = self.constant + other.constant * factor & mask
        return _Sum(constant, {value: own for value, own in terms.items() if own})


_NOTHING = _Sum(0, {})


class _Sums:
    def __init__(self, kernel: Function) -> None:
        self._found: dict[Value, _Sum] = {}
        cfg.sort_blocks(kernel)
        for value in kernel.values():
            if (found := self._derive(value)) and len(found.terms) <= _MOST_TERMS:
                self._found[value] = found

    def __getitem__(self, value: Value) -> _Sum:
        if value.op is ops.CONST:
            return _Sum(value.imm, {})
        return self._found.get(value) or _Sum(0, {value: 1})

    def _derive(self, value: Value) -> _Sum | None:
        op, args, bits = value.op, value.args, value.type.bits
        if op is ops.ADD or op is ops.SUB:
            return self[args[0]].plus(self[args[1]], 1 if op is ops.ADD else -1, bits)
        if (op is ops.MUL or op is ops.SHL) and args[1].op is ops.CONST:
            factor = args[1].imm if op is ops.MUL else 1 << min(args[1].imm, bits)
            return _NOTHING.plus(self[args[0]], factor, bits)
        if op is ops.ELEMENT and value.type is GLOBAL and args[1].type is I64:
            return self[args[0]].plus(self[args[1]], value.attr_as(Type).size, bits)
        return None


def _total(b: Builder, type: Type, parts: _Sum) -> Value:
    total = const(type, 0)
    for value, factor in parts.terms.items():
        total = b.add(total, value.resolved() if factor == 1 else b.mul(value.resolved(), factor))
    return b.add(total, parts.constant)


def split_inductions(kernel: Function) -> None:
    """A variable that starts at a thread's own value becomes that, plus a counter common to all."""
    cfg.find_dominators(kernel)
    headers = [b for b in kernel.blocks if b.phis and sum(map(b.dominates, b.preds)) == 1]
    if not (headers := [header for header in headers if len(header.preds) == 2]):
        return
    sums, varying = _Sums(kernel), _from_thread_index(kernel)
    for header in headers:
        back = int(header.dominates(header.preds[1]))
        for phi in list(header.phis):
            if phi.args[1 - back] in varying and (phi.type in (I32, I64, GLOBAL)):
                step = sums[phi.args[back]].plus(sums[phi], -1, phi.type.bits)
                is_integer = all(term.type.kind == "int" for term in step.terms)
                if is_integer and varying.isdisjoint(step.terms):
                    _split(header, phi, back, step)
    kernel.resolve_operands()


def _split(header: Block, phi: Value, back: int, step: _Sum) -> None:
    type, start, latch = INTEGERS[phi.type.bits], phi.args[1 - back].resolved(), header.preds[back]
    header.phis.remove(phi)
    counter, end = header.add_phi(type, (), phi.location), latch.body.pop()
    b = Builder(latch)
    following = b.add(counter, _total(b, type, step))
    counter.args = (const(type, 0), following) if back else (following, const(type, 0))
    latch.body.append(end)
    b, body, header.body = Builder(header), header.body, []
    phi.forward = b.offset(start, counter) if phi.type is GLOBAL else b.add(start, counter)
    header.body += body


def _from_thread_index(kernel: Function) -> set[Value]:
    """The values that are computed from the index along which work-items form vectors."""
    users = defaultdict(list)
    for _, user, arg in uses(kernel):
        users[arg].append(user)
    wanted = (ops.Special.TID_X, ops.Special.LANEID)
    indices = [v for v in kernel.values() if v.op is ops.SPECIAL and v.attr in wanted]
    return cfg.reachable(indices, users.__getitem__)


def index_shared_memory(kernel: Function) -> None:
    """The small terms of a byte offset become an index of whole elements, which cannot wrap.

    The rest, taken as signed, is then the valid offset less those terms, so it needs no bound.
    """
    if not any(value.type is SHARED for value in kernel.values()):
        return
    sums = _Sums(kernel)

    def readdress(b: Builder, access: Value) -> None:
        address, *operands = access.args
        if address.op is not ops.ELEMENT or address.type is not SHARED or address.attr is not I8:
            return
        (base, offset), moved = address.args, operands[0] if access.op is ops.STORE else access
        if base.op is ops.SYMBOL and offset.type is I32:
            access.args = (_indexed(b, base, sums[offset], moved.type), *operands)

    rewrite(kernel, IDENTITIES.then(Rules(dict.fromkeys(ops.GUARDED, (readdress,)))))


def _indexed(b: Builder, base: Value, offset: _Sum, element: Type) -> Value:
    small, rest = {}, {}
    for value, own in offset.terms.items():
        factor = signed(own, 32)
        if factor % element.size == 0 and abs(factor) * upper_bound(value.resolved()) < _NEAR:
            small[value] = factor // element.size
        else:
            rest[value] = own
    near = signed(offset.constant, 32) if abs(signed(offset.constant, 32)) < _NEAR else 0
    steps = (
        (_total(b, I32, _Sum(offset.constant - near, rest)), I8),
        (b.resize(_total(b, I32, _Sum(0, small)), I64, signed=True), element),
        (const(I32, near), I8),
    )
    for index, type in steps:
        base = base if index is const(index.type, 0) else b.offset(base, index, type)
    return base


def widen_indices(kernel: Function) -> None:
    """Sums of the thread's indices that cannot wrap are made in 64 bits, which OpenCL's own have.

    Otherwise a compiler cuts and extends them with a pair of shifts, which hides the stride.
    """
    sums = _Sums(kernel)

    def widen(b: Builder, value: Value) -> Value | None:
        (narrow,) = value.args
        if narrow.type is not I32 or value.type is not I64 or is_thread_index(narrow):
            return None
        constant, terms = signed(sums[narrow].constant, 32), sums[narrow].terms
        if not terms or not all(map(is_thread_index, terms)):
            return None
        factors = [signed(factor, 32) for factor in terms.values()]
        least = constant + sum(min(factor, 0) * _LAST_THREAD for factor in factors)
        most = constant + sum(max(factor, 0) * _LAST_THREAD for factor in factors)
        if least < (-I32.sign_bit if value.op is ops.SEXT else 0) or most >= I32.sign_bit:
            return None
        wide = _Sum(constant, {})
        for term, factor in zip(terms, factors):  # two terms may have become one value
            wide = wide.plus(_Sum(0, {b.resize(term.resolved(), I64): 1}), factor, 64)
        return _total(b, I64, wide)

    rewrite(kernel, Rules(dict.fromkeys((ops.SEXT, ops.ZEXT), (widen,))))


def is_thread_index(value: Value) -> bool:
    return value.op is LOCAL_ID or (value.op is ops.SPECIAL and value.attr in ops.TID)
