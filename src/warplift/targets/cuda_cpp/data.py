"""Defines a module's variables in global and constant memory, with their initial values.

A constant bank is its variables in their order, which is how ptxas lays them out again.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

from warplift.errors import UnsupportedError
from warplift.ir import cfg, floats
from warplift.ir.core import Global, Part, Value, signed
from warplift.ir.types import I8, INTEGERS
from warplift.targets.cuda_cpp import integers
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.declarations import Names
from warplift.targets.cuda_cpp.facts import Facts
from warplift.targets.cuda_cpp.layouts import Layout, Member, Site, member_for, sites_by_member
from warplift.targets.cuda_cpp.operations.types import float_literal
from warplift.targets.cuda_cpp.printer import COLUMNS, INDENT, Printer
from warplift.targets.cuda_cpp.symbols import variable_name
from warplift.targets.cuda_cpp.syntax import NOTHING, CType

_LARGEST_DECIMAL = 1 << 24  # a table with larger numbers is taken for bit patterns


def define_variables(
    known: Mapping[Global, Layout],
    sites: Mapping[Value, list[Site]],
    facts: Facts,
    names: Names,
    printer: Printer,
) -> tuple[dict[Global, Layout], list[str]]:
    """The layouts and the text of those that the module uses and the file does not have yet."""

    def targets(variable: Global | None) -> list[Global]:
        found = [t for t, _ in variable.pointers.values()] if variable else facts.module.globals()
        return [each for each in found if each.space != "shared" and each not in known]

    ordered = [variable for variable in cfg.postorder(None, targets) if variable]
    fresh = {v: _layout(v, sites.get(v.address, []), facts, names) for v in ordered}
    layouts, texts = {**known, **fresh}, []
    pending = {member for layout in fresh.values() for member in layout.members}
    has_banks = sum(variable.space == "constant" for variable in layouts) > 1
    for variable in ordered:
        end = 0
        for member in fresh[variable].members:
            items = _items(variable, member, layouts, pending)
            head = _head(variable, member, end, has_banks, printer)
            texts.append(_definition(head, member, items))
            pending.remove(member)
            end = member.offset + member.size
    return fresh, texts


def _parts(variable: Global) -> Iterator[Part]:
    """With those that keep the others at their offsets, or hold bytes that have no name."""
    end, size = 0, max(variable.size, 1)
    for part in (*sorted(variable.parts, key=lambda part: part.offset), Part("", size, 0)):
        if part.offset < end:
            continue
        gap = part.offset - end
        if (
            gap >= (part.offset & -part.offset) > 0
            or any(variable.data[end : part.offset])
            or (gap and not end)
        ):
            yield Part(variable.name, end, gap)
        if part.size:
            yield part
        end = part.offset + part.size


def _layout(variable: Global, sites: list[Site], facts: Facts, names: Names) -> Layout:
    parts, members = list(_parts(variable)), []
    for part, group in zip(parts, sites_by_member([part.offset for part in parts], sites)):
        span = range(part.offset, part.offset + part.size)
        member = member_for(names.fresh(variable_name(part.name)), span, group, facts)
        element = _stored_type(variable, member, bool(group and group[0].accesses))
        member.is_array |= element.base.size != member.size
        member.element = element._replace(const=variable.fixed)
        members.append(member)
    return Layout(members)


def _stored_type(variable: Global, member: Member, is_accessed: bool) -> CType:
    """A type in which the initial value can be written."""
    span = range(member.offset, member.offset + member.size)
    element, data = member.element, variable.data[span.start : span.stop]
    if places := [offset - span.start for offset in variable.pointers if offset in span]:
        if any(place % 8 for place in (*places, member.size)):
            raise UnsupportedError(f"{variable.name} holds a pointer that is not aligned")
        return cpp.pointer_to(NOTHING)
    if not is_accessed and not _is_text(data) and not math.gcd(member.size, span.start) % 4:
        return integers.UNSIGNED
    if not any(data):
        return element
    if element.pointee:
        return cpp.pointer_to(NOTHING)
    type = element.base.element
    if type.kind == "float":
        numbers = (floats.decode(type, bits) for bits in _words(data, type.size))
        if type.bits == 16 or not all(map(math.isfinite, numbers)):
            type = INTEGERS[type.bits]
    return element if type is element.base else cpp.c_type(type)


def _is_text(data: bytes) -> bool:
    text = data.removesuffix(b"\0")
    return 0 < len(text) < len(data) and all(32 <= byte < 127 or byte in b"\n\t" for byte in text)


def _words(data: bytes, size: int) -> Iterator[int]:
    return (int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size))


def _head(variable: Global, member: Member, end: int, has_banks: bool, printer: Printer) -> str:
    """Of several banks in a file, each starts aligned, since one read may span two variables."""
    natural, offset = member.element.base.size, member.offset
    align = min(offset & -offset or variable.align, variable.align)
    while align <= offset - end:
        align *= 2
    space = "__constant__" if variable.space == "constant" else "__device__"
    words = ["static"] * variable.fixed + ["__managed__" if variable.managed else space]
    starts_bank = has_banks and not offset and member.size < variable.size
    if align > natural and (member.is_array or end % align or starts_bank):
        words.append(f"__align__({align})")
    return " ".join([*words, printer.type(member.element), member.declarator])


def _items(
    variable: Global, member: Member, layouts: Mapping[Global, Layout], pending: set[Member]
) -> list[str] | str:
    """Without the zeros at the end."""
    element, start = member.element, member.offset
    data, size = variable.data[start : start + member.size], element.base.size
    if element.base is I8 and len(data) == member.size and _is_text(data):
        text = data[:-1].decode().replace("\\", "\\\\").replace('"', '\\"').replace("??", "?\\?")
        return '"' + text.replace("\n", "\\n").replace("\t", "\\t") + '"'
    if element.pointee is None:
        return _numbers(element, list(_words(data.rstrip(b"\0"), size)))
    items = []
    for number, bits in enumerate(_words(data.ljust(member.size, b"\0"), size)):
        item = f"(void*){bits:#x}" if bits else "nullptr"
        if pointer := variable.pointers.get(start + size * number):
            target = layouts[pointer[0]].member_at(pointer[1])
            if target in pending:
                raise UnsupportedError(f"nvcc allows no cycle of pointers, as {variable.name} has")
            offset = pointer[1] - target.offset
            item = f"(char*)&{target.name} + {offset}" if offset else f"(void*)&{target.name}"
        items.append(item)
    while items and items[-1] == "nullptr":
        items.pop()
    return items


def _numbers(type: CType, words: list[int]) -> list[str]:
    if type.base.kind == "float":
        return [float_literal(type.base, bits) for bits in words]
    if not type.signed and max(words, default=0) > _LARGEST_DECIMAL:
        return [f"{bits:#0{2 + 2 * type.base.size}x}" for bits in words]
    numbers = (signed(bits, type.base.bits) for bits in words) if type.signed else words
    return ["LLONG_MIN" if number == -(1 << 63) else str(number) for number in numbers]


def _definition(head: str, member: Member, items: list[str] | str) -> str:
    if isinstance(items, str):
        return f"{head} = {items};"
    if not items:
        return f"{head} = {{}};" if member.element.const else f"{head};"
    line = f"{head} = {{{', '.join(items)}}};" if member.is_array else f"{head} = {items[0]};"
    return line if len(line) <= COLUMNS else "\n".join([head + " = {", *_filled(items), "};"])


def _filled(items: Iterable[str]) -> Iterator[str]:
    line = INDENT[1:]
    for item in items:
        if len(line) + len(item) + 2 > COLUMNS:
            yield line
            line = INDENT[1:]
        line += f" {item},"
    yield line
