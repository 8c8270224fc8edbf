"""Proves that two kernels are one dataflow graph, however each was scheduled.

Pure values are numbered by what they compute, wherever they lie. Phis and effects are numbered by
their place in a canonical order, which colour refinement finds. A poor order can only make equal
kernels look different, as the last numbering is exact.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import fields

from warplift.analysis.accesses import base_and_offset
from warplift.binary.names import portable_name
from warplift.compare.diff.levels import levels_in
from warplift.ir import cfg, ops
from warplift.ir.copy import copy_module
from warplift.ir.core import Block, Function, Global, Module, Value
from warplift.ir.identities import complement_of
from warplift.ir.ops import IntCC
from warplift.passes.simplify.cleanup import clean_up
from warplift.passes.simplify.inline import inline_calls

_MOST_ROUNDS = 8  # each tells apart the phis that differ one more trip round a loop away
_MOST_TERMS = 16
_ASSOCIATIVE = frozenset({
    ops.ADD, ops.MUL, ops.AND, ops.OR, ops.XOR, ops.SMIN, ops.SMAX, ops.UMIN, ops.UMAX,
})  # fmt: skip
# These change no result: they are the register allocator's orders, or remarks for a reader.
_NOT_COMPARED = ("functions", "conflicts", "explanation", "registers", "min_blocks")


def same_dataflow(old: Module, new: Module) -> bool:
    numbers: dict[Hashable, int] = {}
    if len(old.functions) + len(new.functions) > 2:  # a subroutine's registers order its arguments
        old, new = _inlined(old), _inlined(new)
    return _describe(old, numbers) == _describe(new, numbers)


def _inlined(original: Module) -> Module:
    inline_calls(module := copy_module(original), lambda _: True)
    clean_up(module)
    return module


def _describe(module: Module, numbers: dict[Hashable, int]) -> list[object]:
    attributes = [getattr(module, f.name) for f in fields(module) if f.name not in _NOT_COMPARED]
    slots = [(argument.slot.offset, argument.slot.size) for argument in module.kernel.arguments]
    variables = _Variables(module)
    callees = {function: number for number, function in enumerate(module.functions)}
    code = [_Numbering(each, numbers, variables, callees).describe() for each in module.functions]
    return [attributes, slots, code, variables.pointers()]


class _Variables:
    """Names a module's globals by what both builds would call them, and not by their places."""

    def __init__(self, module: Module) -> None:
        self._names: dict[Global, Hashable] = {}
        seen = Counter[Hashable]()
        for variable in module.globals():
            made_up = variable.space == "shared" or variable.fixed  # from the kernel's name
            name = "" if made_up else portable_name(variable.name)
            parts = tuple(part._replace(name=portable_name(part.name)) for part in variable.parts)
            content = variable.size, variable.data.rstrip(b"\0"), parts, variable.managed
            seen[key := (name, variable.space, content)] += 1
            self._names[variable] = key, seen[key]

    def __getitem__(self, variable: Global) -> Hashable:
        return self._names[variable]

    def pointers(self) -> dict[Hashable, object]:
        """Those among their initial values. A name holds all the rest."""
        return {
            (name, at): (self[target], offset)
            for variable, name in self._names.items()
            for at, (target, offset) in variable.pointers.items()
        }


class _Numbering:
    """Numbers one function's values. Both kernels draw on the same `numbers`."""

    def __init__(
        self,
        function: Function,
        numbers: dict[Hashable, int],
        variables: _Variables,
        callees: dict[Function, int],
    ) -> None:
        self._numbers, self._variables, self._callees = numbers, variables, callees
        self._function = function
        self._blocks = cfg.postorder(function.blocks[0], _successors)[::-1]
        self._place = {block: number for number, block in enumerate(self._blocks)}
        self._of: dict[Value, int] = {}
        self._terms: dict[Value, list[int]] = {}
        for index, argument in enumerate(function.arguments):
            self._of[argument] = self._number(ops.ARGUMENT, argument.type, index)

    def describe(self) -> list[object]:
        """Each block's phis and effects in their canonical order, with their operands."""
        self._refine()
        order: dict[Block, list[Value]] = {}
        unique = self._each_its_own_number()
        for block in self._blocks:
            levels = levels_in(block, unique.__getitem__)
            effects = sorted(levels, key=lambda value: (levels[value], self._of[value]))
            order[block] = sorted(block.phis, key=self._of.__getitem__) + effects
        self._fix({value: n for values in order.values() for n, value in enumerate(values)})
        return [
            ([self._key(value) for value in values], [self._place[s] for s in _successors(block)])
            for block, values in order.items()
        ]

    def _refine(self) -> None:
        """Colours each value by what it is made of, until more rounds tell no more phis apart."""
        phis = {phi: place for block, place in self._place.items() for phi in block.phis}
        self._of |= {phi: self._number(phi.type, place) for phi, place in phis.items()}
        colours = -1
        for _ in range(_MOST_ROUNDS):
            for block in self._blocks:
                for value in block.body:
                    self._of[value] = self._number(self._key(value))
            if colours in (len(phis), colours := len({self._of[phi] for phi in phis})):
                break
            self._of |= {phi: self._number(self._of[phi], self._key(phi)) for phi in phis}

    def _each_its_own_number(self) -> dict[Value, int]:
        """A numbering in which equal numbers mean equal values, as colours need not."""
        colours = self._of.copy()
        self._fix({value: n for n, value in enumerate(self._function.values())})
        unique, self._of = self._of, colours
        return unique

    def _fix(self, places: dict[Value, int]) -> None:
        """Numbers each phi and effect by its place in its block, and the rest from those."""
        for block in self._blocks:
            for value in block.phis + block.body:
                key = self._key(value) if value.op.pure else (self._place[block], places[value])
                self._of[value] = self._number(key)

    def _number(self, *key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _operand(self, value: Value) -> int:
        if value not in self._of:  # a constant, or a symbol
            attr = self._variables[value.variable] if value.op is ops.SYMBOL else value.attr
            self._of[value] = self._number(value.op, value.type, attr)
        return self._of[value]

    def _key(self, value: Value) -> Hashable:
        op, attr, args = value.op, value.attr, list(map(self._operand, value.args))
        if op is ops.PHI:
            assert value.block
            return op, *sorted(zip(map(self._place.__getitem__, value.block.preds), args))
        if op in _ASSOCIATIVE:
            args = self._terms[value] = self._flattened(value, args)
        elif op is ops.ICMP:
            attr, args = min((attr, args), (value.attr_as(IntCC).swapped, args[::-1]))
        elif op is ops.BRANCH or op is ops.SELECT:
            test, negated = _plain_test(value.args[0])
            args = [self._test(test), *(args[:0:-1] if negated else args[1:])]
        elif op is ops.READ and (place := _in_variable(value.args[0])):
            attr, args = place, []
        elif op is ops.CALL:
            attr = self._callees[value.callee]
        elif op is ops.TRAP:
            attr = None  # its message cites an address
        elif op.commutative or op is ops.FMA:
            args[:2] = sorted(args[:2])
        return op, value.type, attr, *args

    def _flattened(self, value: Value, args: list[int]) -> list[int]:
        """The terms of a chain such as (a + b) + c, in order."""
        parts = (self._terms[x] if x.op is value.op else [n] for x, n in zip(value.args, args))
        terms = [term for part in parts for term in part]
        return sorted(terms if len(terms) <= _MOST_TERMS else args)

    def _test(self, test: Value) -> int:
        """The number of a condition, or of its negation where `_plain_test` says so."""
        if test.op is not ops.ICMP:
            return self._operand(test)
        cc, args = test.attr_as(IntCC), list(map(self._operand, test.args))
        if cc.is_equality:
            return self._number(IntCC.EQ, *sorted(args))
        strict = cc.negated if cc.relation in ("le", "ge") else cc
        return self._number(cc.is_signed, *(args if strict.is_less else args[::-1]))


def _in_variable(address: Value) -> Hashable | None:
    """A fixed address in a constant bank, as a place in one of its variables, which may move."""
    base, offset = base_and_offset(address)
    bank = base.variable if base.op is ops.SYMBOL and not base.variable.pointers else None
    for name, start, size in bank.parts if bank else ():
        if start <= offset < start + size:
            data = base.variable.data[start : start + size].rstrip(b"\0")
            return portable_name(name), offset - start, size, data
    return None


def _plain_test(test: Value) -> tuple[Value, bool]:
    """A condition without its negations, and whether it has an odd number. `a >= b` has one."""
    negated = False
    while inverse := complement_of(test):
        test, negated = inverse, not negated
    if test.op is ops.ICMP:
        negated ^= test.attr_as(IntCC).relation in ("ne", "le", "ge")
    return test, negated


def _successors(block: Block) -> list[Block]:
    end = block.terminator
    return (
        block.succs[::-1] if end.op is ops.BRANCH and _plain_test(end.args[0])[1] else block.succs
    )
