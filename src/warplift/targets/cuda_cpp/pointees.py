"""Chooses what each pointer points to in C++, from the accesses through its web."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import gcd

from warplift.analysis.accesses import moved_type
from warplift.ir import ops
from warplift.ir.core import Module, Value
from warplift.ir.ops import Access
from warplift.ir.types import I8, SHARED, VOID, Type
from warplift.targets.cuda_cpp.addresses import Addresses, is_object
from warplift.targets.cuda_cpp.operations import Spelling, needs_only_volatile
from warplift.targets.cuda_cpp.signs import Signs
from warplift.targets.cuda_cpp.syntax import NOTHING, CType, c_type, pointer_to
from warplift.targets.cuda_cpp.webs import Webs, copies

ACCESSES = ops.GUARDED | {ops.READ}
_PASSING = (ops.ELEMENT, ops.SPACECAST, ops.PHI, ops.SELECT, ops.CALL, ops.RETURN, ops.ICMP)
_MOST_LEVELS = 2


def moved_value(access: Value) -> Value:
    return access.args[1] if access.op is ops.STORE else access


def is_volatile(access: Value) -> bool:
    return access.op in (ops.LOAD, ops.STORE) and needs_only_volatile(access)


@dataclass
class Usage:
    """What the code does with the pointers of one web."""

    accesses: list[Value] = field(default_factory=list)
    grain: int = 0  # every offset is a multiple of this
    escapes: bool = False  # to memory, to arithmetic or to an op that may write
    hint: Type = VOID  # for where nothing is accessed

    @property
    def is_read_only(self) -> bool:
        return not self.escapes and all(a.op in (ops.LOAD, ops.READ) for a in self.accesses)

    @property
    def is_invariant(self) -> bool:
        """Whether nothing writes what it reads, which `const` and `__restrict__` say together."""
        loads = [a for a in self.accesses if a.op is ops.LOAD and ops.is_plain(a)]
        is_all = bool(loads) and len(loads) == len(self.accesses) and not self.escapes
        return is_all and all(load.attr_as(Access).invariant for load in loads)


class Pointees:
    def __init__(
        self,
        module: Module,
        addresses: Addresses,
        spellings: Mapping[Value, Spelling],
        signs: Signs,
    ) -> None:
        self._addresses, self._signs, self._webs = addresses, signs, Webs()
        self._usages: dict[Value, Usage] = defaultdict(Usage)
        self._types: dict[Value, CType] = {}
        values = [value for function in module.functions for value in function.values()]
        self._link(module, values)
        for value in values:
            self._observe(value, spellings.get(value))
        for argument in module.kernel.arguments:
            if argument.slot.pointees:
                self.usage(argument).hint = argument.slot.pointees[0]

    def _link(self, module: Module, values: list[Value]) -> None:
        pairs = [pair for pair in copies(module) if pair[0].type.kind == "pointer"]
        fields: dict[tuple[Value, int], Value] = {}
        for value in values:
            if value.type.kind != "pointer":
                continue
            if value in self._addresses.steps:
                pairs.append((self._addresses.steps[value].root, value))
            elif value.op is ops.SELECT or value.op is ops.SPACECAST:
                pairs += [(arg, value) for arg in value.args if arg.type.kind == "pointer"]
            elif value.op is ops.READ:
                pairs.append(
                    (fields.setdefault(self._addresses.of(value.args[0])[:2], value), value)
                )
        for source, target in pairs:
            if not is_object(source) and source.op not in (ops.CONST, ops.UNDEF):
                self._webs.unite(source, target)

    def _observe(self, value: Value, spelling: Spelling | None) -> None:
        if step := self._addresses.steps.get(value):
            usage = self.usage(value)
            usage.grain = gcd(usage.grain, step.offset, *(size for _, size in step.terms))
            if value.op is ops.ELEMENT and usage.hint is VOID:
                usage.hint = value.attr_as(Type)
        for index, arg in enumerate(value.args):
            if arg.type.kind != "pointer" or value.op in _PASSING:
                continue
            if index == 0 and value.op in ACCESSES:
                self.usage(arg).accesses.append(value)
            else:
                operand = spelling.operands[index : index + 1] if spelling else ()
                is_read = value.op is not ops.PTRTOINT and any(o and not o.written for o in operand)
                self.usage(arg).escapes |= not is_read

    def usage(self, pointer: Value) -> Usage:
        return self._usages[self._webs.root(pointer)]

    def type_of(self, value: Value, level: int = 0) -> CType:
        """Of a value of any type."""
        if value.type.kind != "pointer":
            return c_type(value.type, self._signs.is_signed(value))
        root = self._webs.root(value)
        if level:  # a list's nodes point to their own kind, so this must stop somewhere
            return pointer_to(self._pointee(root, level) if level < _MOST_LEVELS else NOTHING)
        if root not in self._types:
            self._types[root] = pointer_to(self._pointee(root, 0))
        return self._types[root]

    def _pointee(self, root: Value, level: int) -> CType:
        usage = self._usages[root]
        if not usage.accesses:
            is_known = usage.hint is not VOID
            return c_type(usage.hint, usage.hint.bits >= 32) if is_known else NOTHING
        element = self.element(usage.accesses, usage.grain, level)
        return element._replace(const=usage.is_read_only)

    def element(self, accesses: list[Value], grain: int = 0, level: int = 0) -> CType:
        """The type of an array with these accesses, whose offsets are multiples of `grain`."""
        type = _commonest(map(moved_type, accesses))
        if grain % type.size or any(moved_type(a).size < type.size for a in accesses):
            type = type.element
        moved = [moved_value(a) for a in accesses if moved_type(a) is type]
        if type.kind == "pointer" and moved:
            element = self.type_of(moved[0], level + 1)
        else:
            element = c_type(type, self._signs.elect(moved, type) if moved else False)
        marks = list(map(is_volatile, accesses))
        is_shared = accesses[0].args[0].type is SHARED and type.kind in ("int", "float")
        is_builtin = type.kind == "int" or type.bits > 16
        return element._replace(volatile=all(marks) or (is_shared and is_builtin and any(marks)))

    def spread_signs(self) -> None:
        """A loaded integer with no evidence of its own takes the sign of its array."""
        arrays = defaultdict(list)
        for access in (access for usage in self._usages.values() for access in usage.accesses):
            if moved_type(access).kind == "int":
                root = self._addresses.of(access.args[0]).root
                arrays[self._webs.root(root)].append(moved_value(access))
        for moved in arrays.values():
            total = sum(map(self._signs.votes, moved))
            for value in moved if total else ():
                if not self._signs.votes(value) and value.op is not ops.SPECIAL:
                    self._signs.vote(value, total / abs(total) / len(moved))


def _commonest(types: Iterable[Type]) -> Type:
    counts = Counter(types)
    return max(counts, key=lambda type: (counts[type], type.name), default=I8)
