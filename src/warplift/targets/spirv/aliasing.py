"""Alias analysis across lanes: whether two lanes of a warp may access the same bytes.

The low 32 bits of an address are taken as an affine form: a table with a number for each thread,
plus multiples of unknown values. Those leave the lowest bits alone, which often tells lanes apart.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warplift.analysis.thread_tables import LANES, tabulate, thread_indices, trailing_zeros
from warplift.ir import cfg, ops
from warplift.ir.core import TRUE, Block, Function, Value
from warplift.ir.ops import Special
from warplift.ir.types import Type

_BITS = 32
_MASK = (1 << _BITS) - 1
_MAX_TERMS = 16
_CASTS = (ops.ZEXT, ops.SEXT, ops.TRUNC, ops.PACK, ops.PTRTOINT, ops.INTTOPTR, ops.SPACECAST)
_OTHER_LANES = ~np.eye(LANES, dtype=bool)


class _Affine(NamedTuple):
    table: Any  # of 64-bit numbers, whose high words mean nothing
    terms: dict[Value, int]  # each unknown value, and its factor

    def plus(self, other: _Affine, factor: int = 1) -> _Affine:
        terms = dict(self.terms)
        for value, own in other.terms.items():
            terms[value] = terms.get(value, 0) + own * factor & _MASK
        table = self.table + other.table * np.uint64(factor & _MASK)
        return _Affine(table, {value: own for value, own in terms.items() if own})

    def zero_bits(self) -> int:
        ones = int(np.bitwise_or.reduce(self.table, axis=None))
        return min(_BITS, trailing_zeros(ones), *map(trailing_zeros, self.terms.values()))


_ZERO = _Affine(np.zeros((1, 1), np.uint64), {})


class LaneAliasing:
    def __init__(
        self,
        kernel: Function,
        block: tuple[int, int, int] | None,
        counter: tuple[Value, Sequence[Value]] | None = None,
    ) -> None:
        """With a loop's `counter` and its values, it answers only for one iteration at a time.

        Its tables then have a row for each warp and each of those values.
        """
        cfg.find_dominators(kernel)
        indices = thread_indices(block or (LANES, 1, 1))
        threads = np.arange(indices["laneid"].size).reshape(-1, LANES)
        self._tables: dict[Value, Any] = {}
        if counter:
            phi, values = counter
            numbers = np.array([[value.imm] for value in values], np.uint64)
            self._tables[phi] = numbers.repeat(len(threads), axis=0)
            indices = {name: np.tile(table, (len(values), 1)) for name, table in indices.items()}
            threads = np.tile(threads, (len(values), 1))
        self._indices = indices if block else {"laneid": indices["laneid"]}
        self._invariant: set[Value] = set()  # the same in all threads of a block, at all times
        self._forms: dict[Value, _Affine] = {}
        self._reaching: dict[Block | None, Any] = {}  # the threads that may run it
        self._reaching[None] = threads < math.prod(block or [LANES])
        wanted = _deciding_accesses(kernel)
        for each in kernel.blocks:
            self._reaching[each] = self._reaching[each.idom] & self._entering(each)
            for value in filter(wanted.__contains__, each.body):
                self._classify(value)
        words = [v for v in kernel.values() if v in wanted and v.type.bits >= _BITS]
        has_phis = any(value.op is ops.PHI for value in words)
        for phis_too in (False, True)[: 1 + has_phis]:  # the first pass finds the steps of loops
            for value in words:
                if phis_too or value.op is not ops.PHI:
                    found = self._derive(value)
                    self._forms[value] = (
                        found if len(found.terms) <= _MAX_TERMS else _unknown(value)
                    )

    def may_alias(self, first: Value, second: Value) -> bool:
        """Holds even if the two accesses run in different iterations of a loop."""
        if {first.args[0].type.space, second.args[0].type.space} == {"shared", "generic"}:
            return True
        x, y = self._affine(first.args[0]), self._affine(second.args[0])
        apart = map(trailing_zeros, x.plus(y, -1).terms.values())
        return self._overlap(
            first, second, min(self._invariant_bits(x), self._invariant_bits(y), *apart)
        )

    def alias_class(self, access: Value) -> Hashable:
        """Accesses for which this is equal get the same answers from `may_alias`."""
        address = self._affine(access.args[0])
        mask = (1 << self._invariant_bits(address)) - 1
        terms = frozenset((value, n & mask) for value, n in address.terms.items() if n & mask)
        low_bits = address.table & np.uint64(mask)
        table = np.where(self._active(access), low_bits, np.uint64(1 << _BITS))
        return access.args[0].type, _size(access), mask, terms, table.tobytes()

    def must_alias(self, first: Value, second: Value) -> bool:
        """Whether the addresses have the same unknown terms, and two lanes' bytes overlap."""
        x, y = self._affine(first.args[0]), self._affine(second.args[0])
        return x.terms == y.terms and self._overlap(first, second, _BITS)

    def same_address(self, first: Value, second: Value) -> bool:
        apart = self._affine(first.args[0]).plus(self._affine(second.args[0]), -1)
        return apart.zero_bits() == _BITS

    def _invariant_bits(self, address: _Affine) -> int:
        """How many low bits of the address are the same whenever a thread computes it."""
        varying = (n for value, n in address.terms.items() if not self._is_invariant(value))
        return min(map(trailing_zeros, varying), default=_BITS)

    def _overlap(self, first: Value, second: Value, known_bits: int) -> bool:
        x, y = self._affine(first.args[0]).table, self._affine(second.args[0]).table
        size, other_size = _size(first), _size(second)
        gaps = x[:, :, None] - y[:, None, :] + np.uint64(size - 1)
        near = gaps & np.uint64((1 << known_bits) - 1) < size + other_size - 1
        pairs = self._active(first)[:, :, None] & self._active(second)[:, None, :]
        return bool((near & pairs & _OTHER_LANES).any())

    def _active(self, access: Value) -> Any:
        """A table of the threads that may make the access."""
        return self._reaching[access.block] & self._may_be(access.args[-1], True)

    def _entering(self, block: Block) -> Any:
        if len(block.preds) != 1 or (end := block.preds[0].terminator).op is not ops.BRANCH:
            return True
        return self._may_be(end.args[0], block is block.preds[0].succs[0])

    def _may_be(self, condition: Value, truth: bool, depth: int = 3) -> Any:
        if (table := self._table(condition)) is not None:
            return table == truth
        op, args = condition.op, condition.args
        if depth and op is ops.XOR and args[1] is TRUE:
            return self._may_be(args[0], not truth, depth - 1)
        if depth and op is (ops.AND if truth else ops.OR):
            return self._may_be(args[0], truth, depth - 1) & self._may_be(args[1], truth, depth - 1)
        return True

    def _table(self, value: Value) -> Any:
        if value.op is ops.CONST:
            return np.full((1, 1), value.imm & (1 << 64) - 1, np.uint64)
        return self._tables.get(value)

    def _is_invariant(self, value: Value) -> bool:
        return value in self._invariant or (value.block is None and value.op is not ops.UNDEF)

    def _classify(self, value: Value) -> None:
        if value.op is ops.SPECIAL:
            self._tables[value] = self._indices.get(value.attr_as(Special))
            if value.attr_as(Special).startswith(("ntid", "ctaid", "nctaid")):
                self._invariant.add(value)
        elif value.op.pure and value.args:
            tables = [self._table(arg) for arg in value.args]
            if value.type.kind == "int" and all(table is not None for table in tables):
                self._tables[value] = tabulate(value, tables)
            elif all(map(self._is_invariant, value.args)):
                self._invariant.add(value)

    def _affine(self, value: Value) -> _Affine:
        table = self._table(value)
        return self._forms.get(value) or _unknown(value) if table is None else _Affine(table, {})

    def _derive(self, value: Value) -> _Affine:
        op, args = value.op, value.args
        if value.attr is Special.TID_X:  # the block's shape is unknown, so this is approximate
            return _Affine(self._indices["laneid"], {value: 1})
        if op is ops.PHI:
            return self._derive_phi(value)
        if op is ops.ADD or op is ops.SUB:
            return self._affine(args[0]).plus(self._affine(args[1]), 1 if op is ops.ADD else -1)
        if op is ops.ELEMENT and args[1].type.bits >= _BITS:
            return self._affine(args[0]).plus(self._affine(args[1]), value.attr_as(Type).size)
        if (op is ops.MUL or op is ops.SHL) and args[1].op is ops.CONST:
            factor = args[1].imm if op is ops.MUL else 1 << min(args[1].imm, _BITS)
            return _ZERO.plus(self._affine(args[0]), factor)
        return (
            self._affine(args[0])
            if op in _CASTS and args[0].type.bits >= _BITS
            else _unknown(value)
        )

    def _derive_phi(self, phi: Value) -> _Affine:
        """Its first value, plus any multiple of what divides its steps and its other values."""
        assert phi.block is not None
        edges = [
            (phi.block.dominates(b), self._affine(a)) for b, a in zip(phi.block.preds, phi.args)
        ]
        start = next(found for is_back, found in edges if not is_back)
        changes = [found.plus(_unknown(phi) if is_back else start, -1) for is_back, found in edges]
        return start.plus(_unknown(phi), 1 << min(change.zero_bits() for change in changes))


def _deciding_accesses(kernel: Function) -> set[Value]:
    """The values from which addresses, guards and branches are computed."""
    roots = [block.terminator.args[0] for block in kernel.blocks if block.terminator.args]
    roots += [v.args[n] for v in kernel.values() if v.op in ops.GUARDED for n in (0, -1)]
    return cfg.reachable(roots, lambda v: v.args if v.op.pure or v.op is ops.PHI else ())


def _unknown(value: Value) -> _Affine:
    return _Affine(_ZERO.table, {value: 1})


def _size(access: Value) -> int:
    return (access.args[1] if access.op is ops.STORE else access).type.size
