"""Gives a parameter that is passed by value a struct, with a field for each part that is read."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from warplift.errors import UnsupportedError
from warplift.ir.core import Value
from warplift.targets.cuda_cpp.facts import Facts
from warplift.targets.cuda_cpp.layouts import Layout, Member, Site, member_for
from warplift.targets.cuda_cpp.printer import INDENT, Printer
from warplift.targets.cuda_cpp.roles import Roles
from warplift.targets.cuda_cpp.syntax import BYTE, Variable

_WIDEST_ALIGNMENT = 16  # that a read needs


class Struct(NamedTuple):
    layout: Layout
    alignas: str  # empty, or ending in a space
    fields: str
    is_addressed: bool  # the kernel needs its place in memory, and not only its fields' values


def struct_for(
    argument: Value,
    owner: Variable,
    previous_end: int,
    sites: list[Site],
    facts: Facts,
    roles: Roles,
    printer: Printer,
) -> Struct:
    """It has the parameter's size, and an alignment that puts it at the parameter's offset."""
    slot, least = argument.slot, 1
    while least <= slot.offset - previous_end:
        least *= 2
    if slot.size % least or (least <= _WIDEST_ALIGNMENT and slot.offset % least):
        raise UnsupportedError(f"C++ cannot put a parameter at offset {slot.offset}")
    most = max(least, min(n & -n or _WIDEST_ALIGNMENT for n in (slot.offset, slot.size, 0)))
    members = _with_gaps(_fields(sites, slot.size, most, facts, roles), slot.size)
    lines = [f"{INDENT}{printer.type(m.element)} {m.declarator};\n" for m in members]
    for member in members:
        member.owner = owner
    layout = Layout(members)
    is_aligned = least <= max(member.element.base.size for member in members)
    is_addressed = not all(_is_field(site, layout) for site in sites)
    for member in members if is_addressed else ():
        member.element = member.element._replace(const=True)
    return Struct(layout, "" if is_aligned else f"alignas({least}) ", "".join(lines), is_addressed)


def _is_field(site: Site, layout: Layout) -> bool:
    member = layout.member_at(site.address.offset)
    is_whole = member.offset == site.address.offset and member.element.base is site.user.type
    return site.is_fixed and is_whole


def _fields(sites: list[Site], size: int, align: int, facts: Facts, roles: Roles) -> list[Member]:
    """An indexed field is an array, up to the next that has another type or is indexed itself."""
    inside = (site for site in sites if 0 <= site.address.offset < size)
    groups = [list(each) for _, each in groupby(inside, key=lambda site: site.address.offset)]
    members: list[Member] = []
    for number, group in enumerate(groups):
        start = end = group[0].address.offset
        if members and start < members[-1].offset + members[-1].size:
            continue
        if all(site.is_fixed for site in group):
            end += group[0].size
        else:
            later = (each for each in groups[number + 1 :] if not _continues(group, each))
            end = next((each[0].address.offset for each in later), size)
        member = member_for("", range(start, min(end, size)), group, facts)
        if member.element.base.size > align:
            member.element, member.is_array = BYTE, True
        role = "" if member.is_array else roles.of_parameter([site.user for site in group]).name
        member.name = f"{role or ('array' if member.is_array else 'field')}_{start}"
        members.append(member)
    return members


def _continues(array: list[Site], later: list[Site]) -> bool:
    types = {access.type for site in (*array, *later) for access in site.accesses}
    return len(types) <= 1 and all(site.is_fixed for site in later)


def _with_gaps(fields: list[Member], size: int) -> list[Member]:
    """Bytes that are never read have a field too, unless they are only padding."""
    members, end = [], 0
    for member in fields:
        if member.offset - end >= member.element.base.size:
            members.append(Member(f"unused_{end}", end, member.offset - end, BYTE))
        members.append(member)
        end = member.offset + member.size
    if size - end >= max((member.element.base.size for member in fields), default=1):
        members.append(Member(f"unused_{end}", end, size - end, BYTE))
    return members
