"""Replaces code that has the fingerprint of a library function with a call of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from warplift.architectures import arch_version
from warplift.ir import floats, ops
from warplift.ir.builder import Builder, float_const
from warplift.ir.core import Block, Function, Module, Value
from warplift.ir.ops import CONST
from warplift.ir.types import F32, VOID
from warplift.passes.library.calls import HELPER, LIBRARY, LIBRARY_PAIR, Pair
from warplift.passes.library.forms import Form, Needs, anchors, forms, routines
from warplift.passes.library.helpers import outline_fused
from warplift.passes.library.leftovers import remove_leftovers
from warplift.passes.library.search import Argument, Search, Site, anchor_of, floats_under

_MOST_STRANGERS = 4  # that are tried as a second argument


class _Match(NamedTuple):
    site: Site
    form: Form
    arguments: list[Argument]


def fold_library_calls(module: Module, arch: str) -> None:
    """`arch` is the one that the result will be compiled for."""
    helpers: dict[str, Function] = {}
    for function in module.functions:
        starts = _starts(function)
        if starts:
            search = Search(function, routines())
            matches = _find(search, starts, forms(arch_version(arch)))
            if matches:
                _Folder(search, helpers).fold(function, matches)


def _starts(function: Function) -> dict[tuple[Value, Block], Needs]:
    """The possible arguments, each with the block of its anchors, and how to search from it."""
    known, found = anchors(), defaultdict[tuple[Value, Block], Needs](lambda: Needs(0))
    for block in function.blocks:
        for value in block.body:
            if needs := known.get(anchor_of(value)):
                for argument in (x for arg in value.args[:2] for x in floats_under(arg)):
                    found[argument, block] |= needs
    return found


def _find(
    search: Search, starts: dict[tuple[Value, Block], Needs], known: dict[int, Form]
) -> list[_Match]:
    """Of two matches for one value, the one from further back is the larger function."""
    matches: dict[tuple[Value, Block | None], _Match] = {}
    position = search.code.position
    for (x, top), needs in sorted(starts.items(), key=lambda start: position.get(start[0][0], -1)):
        for readings, by_exponent in _attempts(search, x, needs):
            for arguments in readings:
                found = [
                    _Match(site, known[site.fingerprint], arguments)
                    for site in search.sites(arguments, top, by_exponent)
                    if site.fingerprint in known
                ]
                for match in filter(_can_fold, found):
                    matches.setdefault((match.site.value, match.site.top), match)
                if found and not any(user.op is ops.FNEG for user in search.users[x]):
                    break
    return list(matches.values())


def _attempts(
    search: Search, x: Value, needs: Needs
) -> Iterator[tuple[list[list[Argument]], bool]]:
    """Sets of arguments that differ only in their signs, and whether to search by exponent."""
    firsts = search.readings(x)
    if Needs.EXPONENTS in needs and x.type is F32:
        yield [[first] for first in firsts], True
    if needs & ~Needs.EXPONENTS:
        yield [[first] for first in firsts], False
    if Needs.TWO in needs:
        for y in [y for y in search.strangers if y.type is x.type][:_MOST_STRANGERS]:
            yield [list(pair) for pair in product(firsts, search.readings(y))], False


def _can_fold(match: _Match) -> bool:
    site, homes = match.site, (argument.value.block for argument in match.arguments)
    where = site.top or site.value.block
    in_reach = all(not home or (where and home.dominates(where)) for home in homes)
    return in_reach and (not site.product or match.form == Form("expf", ("x",)))


class _Folder:
    def __init__(self, search: Search, helpers: dict[str, Function]) -> None:
        self.code, self.helpers = search.code, helpers

    def fold(self, function: Function, matches: list[_Match]) -> None:
        after: dict[Value, list[_Match]] = defaultdict(list)
        for match in matches:
            after[match.site.top.terminator if match.site.top else match.site.value].append(match)
        pure = {v for v in function.values() if v.op is ops.CALL and self.code.is_pure(v.callee)}
        fused = {match.site.value: self._helper(match) for match in matches if match.site.product}
        b = Builder(function.blocks[0], across_blocks=True)
        for block in function.blocks:
            b.block, body, block.body = block, block.body, []
            for value in (*block.phis, *body):
                for match in after.get(value, ()):
                    b.location = value.location
                    self._replace(b, match, fused.get(value))
                if value.op is not ops.PHI:
                    block.body.append(value)
        function.resolve_operands()
        remove_leftovers(function, pure)

    def _helper(self, match: _Match) -> Function | None:
        name = ("" if match.site.product > 0 else "minus_") + f"{match.form.name}_plus"
        if name not in self.helpers:
            if helper := outline_fused(name, match.site.value, match.arguments[0]):
                self.helpers[name] = helper
        return self.helpers.get(name)

    def _replace(self, b: Builder, match: _Match, helper: Function | None) -> None:
        (value, _, top, sign), form = match.site, match.form
        args = [_operand(b, word, match.arguments) for word in form.operands]
        type = args[0].type
        if sign and not _absorbs_rounding(value.args[2]):
            if helper:
                value.forward = b.emit(HELPER, type, *args, value.args[2], attr=helper)
            return
        if form.output is None:
            call = b.emit(LIBRARY, type, *args, attr=form.name)
        else:
            both = b.emit(LIBRARY_PAIR, VOID, *args, attr=Pair(form.name, type))
            call = b.outputs(both, [type, type])[form.output]
        if sign:
            call = b.fadd(call if sign > 0 else b.unary(ops.FNEG, call), value.args[2])
        call = b.cast(call, value.type)
        if top and value.block:
            value.args = [
                call if top.dominates(s) else x for s, x in zip(value.block.preds, value.args)
            ]
        else:
            value.forward = call


def _absorbs_rounding(addend: Value) -> bool:
    """expf's last product is by a power of two, so is exact unless it is subnormal or overflows.

    Beside a constant of ordinary size, neither of those changes the sum.
    """
    return addend.op is CONST and 2.0**-60 <= abs(floats.decode(addend.type, addend.imm)) <= 2.0**60


def _operand(b: Builder, word: str, arguments: list[Argument]) -> Value:
    name = word.strip("|")
    if name not in ("x", "y"):
        return float_const(arguments[0].value.type, float(word))
    value, negated, canonical = arguments["xy".index(name)]
    value = b.unary(ops.FNEG, value) if negated else value
    value = b.unary(ops.CANONICALIZE, value) if canonical else value
    return value if name == word else b.unary(ops.FABS, value)
