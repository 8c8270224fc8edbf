"""Declares shared memory and stacks.

An object becomes separate arrays where the bounds of its indices keep every access within one.
Otherwise it stays one array, and the arrays that it seems to hold are pointers into that.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from warplift.analysis.accesses import STORES, moved_type
from warplift.ir import ops
from warplift.ir.arrays import SharedArray, array_of
from warplift.ir.core import Value
from warplift.ir.types import I32, Type
from warplift.targets.cuda_cpp import pointers
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.declarations import Names
from warplift.targets.cuda_cpp.facts import Facts
from warplift.targets.cuda_cpp.layouts import Layout, Member, Site, member_for, sites_by_member
from warplift.targets.cuda_cpp.printer import Printer
from warplift.targets.cuda_cpp.symbols import is_declared
from warplift.targets.readable import short_name

_MOST_ARRAYS = 8
_WIDEST_ACCESS = 16


class Scratch(NamedTuple):
    layout: Layout
    declarations: list[str]


def declare_scratch(
    root: Value, sites: list[Site], facts: Facts, names: Names, printer: Printer
) -> Scratch:
    is_shared = root.op is ops.SYMBOL
    size, align = (root.variable.size, root.variable.align) if is_shared else (root.imm or 1, 16)
    symbols = {a.start: a for site in sites for x in site.accesses if (a := array_of(x))}
    if is_shared and root.variable.parts:  # it is one of the source's arrays
        symbols = {0: SharedArray(root.variable.name, 0, size)}
    arrays = _arrays(sites, symbols, size, is_shared)
    groups = sites_by_member([span.start for _, span in arrays], sites)
    members = [member_for(*array, group, facts) for array, group in zip(arrays, groups)]
    placed = [(site, member) for member, group in zip(members, groups) for site in group]
    is_apart = len(members) > 1 and all(_stays_within(*each, facts) for each in placed)
    if not is_apart:
        members[0] = member_for(members[0].name, range(size), groups[0], facts)
        _make_alike(members, sites, facts)
    lines = []
    for member, group in zip(members, groups):
        if member is members[0] or is_apart:
            needed = _alignment(member, group if is_apart else sites, align)
            lines.append(_definition(member, "__shared__ " * is_shared, needed, names, printer))
        else:
            member.name = names.fresh(member.name)
            lines.append(_view(member, members[0], printer))
    return Scratch(Layout(members), lines)


def _arrays(
    sites: list[Site], symbols: dict[int, SharedArray], size: int, is_shared: bool
) -> list[tuple[str, range]]:
    """The name and the bytes of each. What several functions use is one array."""
    starts = sorted({0, *symbols}) if symbols else _guessed_starts(sites, size, is_shared)
    if len({site.function for site in sites}) > 1:
        starts = [0]
    arrays = []
    for start, end in pairwise([*starts, size]):
        name = "stack" if not is_shared else "shared" if start < size else "dynamic"
        if symbol := symbols.get(start):
            name, end = short_name(symbol.name), start + (symbol.size or end - start)
        arrays.append((name + "_" * is_declared(name), range(start, end)))
    return arrays


def _make_alike(members: list[Member], sites: list[Site], facts: Facts) -> None:
    """Parts of one array that have one type also get one sign and qualifier, which saves casts."""
    common = member_for("", range(members[0].size), sites, facts).element
    for member in members:
        member.is_array |= len(members) > 1
        if member.element.base is common.base:
            member.element = common


def _guessed_starts(sites: list[Site], size: int, is_shared: bool) -> list[int]:
    """An array starts where the type changes, or at a write with reads both below and above it."""

    def kind(site: Site) -> Type:
        return moved_type(site.accesses[0]).element

    def is_read(site: Site) -> bool:
        return not any(access.op in STORES for access in site.accesses)

    known = [
        s for s in sites if s.accesses and s.address.offset >= 0 and (is_shared or not s.is_fixed)
    ]
    known.sort(key=lambda site: (site.address.offset, is_read(site)))
    last_read = max((site.address.offset for site in known if is_read(site)), default=0)
    is_unrolled = len({site.address.offset for site in known if not is_read(site)}) > _MOST_ARRAYS
    starts = [0]
    for before, site in pairwise(known):
        offset = site.address.offset
        is_new = is_shared and is_read(before) and not is_read(site) and offset <= last_read
        is_new = is_new and not is_unrolled and not (before.is_fixed and site.is_fixed)
        stride = max([before.size, *(step for _, step in before.address.terms)])
        is_clear = offset >= max(before.address.offset + before.size, starts[-1] + 2 * stride)
        if is_clear and (is_new or kind(site) is not kind(before)) and offset != size:
            starts.append(offset)
    starts = starts if len(starts) <= _MOST_ARRAYS else [0]
    is_dynamic = is_shared and any(site.address.offset >= size for site in sites)
    return sorted({*starts, size}) if is_dynamic else starts


def _stays_within(site: Site, member: Member, facts: Facts) -> bool:
    if not site.is_access or member.offset % site.size:
        return False
    low = high = site.address.offset - member.offset
    assert site.user.block is not None
    for index, step in site.address.terms:
        least, most = facts.intervals[site.function].at(index, site.user.block)
        low, high = low + least * step, high + most * step
    return low >= 0 and high + site.size <= member.size


def _alignment(member: Member, sites: list[Site], most: int) -> int:
    """0 if its type's own is enough."""
    needed = max((site.size or most for site in sites), default=0)
    needed = most if most > _WIDEST_ACCESS else needed
    return needed if needed > member.element.base.size else 0


def _definition(member: Member, space: str, align: int, names: Names, printer: Printer) -> str:
    type, wanted = printer.type(member.element), member.name
    if not member.size:  # all the kernels of a file must agree on the type of an extern name
        words = type.replace("*", " pointer").replace("_", " ").split()
        align = max(align, _WIDEST_ACCESS)
        wanted = "_".join(["dynamic", *words, *[str(align)] * (align > _WIDEST_ACCESS)])
        space = "extern " + space
    member.name = names.fresh(wanted)
    return f"{space}{f'__align__({align}) ' * bool(align)}{type} {member.declarator};"


def _view(member: Member, whole: Member, printer: Printer) -> str:
    offsets, type = pointers.Offsets(I32, False), cpp.pointer_to(member.element)
    place = pointers.element(whole.start, [], member.offset, None, offsets, False)
    start = pointers.converted(cpp.address_of(place), type)
    return f"{printer.type(type)} {member.name} = {printer.expression(start)};"
