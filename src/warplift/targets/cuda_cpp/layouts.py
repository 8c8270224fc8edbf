"""How C++ names the bytes of a variable, a struct or a stack: as members, each with its type."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass
from math import gcd
from typing import NamedTuple

from warplift.analysis.accesses import moved_type
from warplift.ir import ops
from warplift.ir.core import Function, Value
from warplift.ir.types import CONSTANT
from warplift.targets.cuda_cpp import syntax as cpp
from warplift.targets.cuda_cpp.addresses import Address, is_object
from warplift.targets.cuda_cpp.facts import Facts
from warplift.targets.cuda_cpp.pointees import ACCESSES
from warplift.targets.cuda_cpp.syntax import BYTE, CType, Expr, Kind, Variable


@dataclass(eq=False)
class Member:
    name: str
    offset: int
    size: int
    element: CType
    is_array: bool = True
    owner: Variable | None = None  # the struct that it is a field of

    @property
    def start(self) -> Expr:
        """A pointer to its first element."""
        type = cpp.pointer_to(self.element) if self.is_array else self.element
        whole = Expr(Kind.OBJECT, type, self.name)
        if self.owner:
            whole = Expr(Kind.POSTFIX, type, "{0}." + self.name, (cpp.name(self.owner),))
        return whole if self.is_array else cpp.address_of(whole)

    @property
    def declarator(self) -> str:
        count = self.size // self.element.base.size
        return f"{self.name}[{count or ''}]" if self.is_array else self.name


class Layout:
    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self._offsets = [member.offset for member in members]

    def member_at(self, offset: int) -> Member:
        return self.members[_position(self._offsets, offset)]

    def member_of(self, address: Address) -> Member:
        return self.members[_holder(self._offsets, address)]


def _position(starts: list[int], offset: int) -> int:
    return max(bisect(starts, offset) - 1, 0)


def _holder(starts: list[int], address: Address) -> int:
    """A constant that is too small to index is not meant: `table[i - 1]` only starts from there."""
    number = _position(starts, address.offset)
    if address.terms and address.root.op is ops.SYMBOL and address.root.type is CONSTANT:
        step = min(abs(size) for _, size in address.terms)
        while number + 1 < len(starts) and starts[number + 1] - starts[number] < 2 * step:
            number += 1
    return number


class Site(NamedTuple):
    """One place where the code names an address in an object."""

    function: Function
    user: Value
    address: Address
    is_access: bool  # otherwise the pointer goes on elsewhere
    accesses: list[Value]  # those that it is known to lead to

    @property
    def is_fixed(self) -> bool:
        return self.is_access and not self.address.terms

    @property
    def size(self) -> int:
        return moved_type(self.user).size if self.is_access else 0


def find_sites(facts: Facts) -> dict[Value, list[Site]]:
    """For each object, by their offsets."""
    sites, addresses = defaultdict(list), facts.addresses
    for function in facts.module.functions:
        for value in function.values():
            named = [addresses.steps.get(value)] * (value not in addresses.folded)
            if value not in addresses.steps:
                named = [addresses.of(x) if x.type.kind == "pointer" else None for x in value.args]
            for index, address in enumerate(named):
                if address and is_object(address.root):
                    is_access = index == 0 and value.op in ACCESSES
                    accesses = [value] if is_access else facts.pointees.usage(value).accesses
                    sites[address.root].append(Site(function, value, address, is_access, accesses))
    for each in sites.values():
        each.sort(key=lambda site: site.address.offset)
    return sites


def member_for(name: str, span: range, sites: list[Site], facts: Facts) -> Member:
    """Those bytes, with the type that the sites use them as."""
    accesses = list(dict.fromkeys(access for site in sites for access in site.accesses))
    steps = [size for site in sites for _, size in site.address.terms]
    grain = gcd(len(span), span.start, *steps, *(site.address.offset for site in sites))
    element = facts.pointees.element(accesses, grain) if accesses else BYTE
    if gcd(len(span), span.start) % element.base.size:
        element = BYTE._replace(volatile=element.volatile)
    is_scalar = len(span) == element.base.size and all(site.is_fixed for site in sites)
    return Member(name, span.start, len(span), element, not is_scalar)


def sites_by_member(starts: list[int], sites: list[Site]) -> list[list[Site]]:
    groups: list[list[Site]] = [[] for _ in starts]
    for site in sites:
        groups[_holder(starts, site.address)].append(site)
    return groups
