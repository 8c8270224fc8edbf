"""Lifts a kernel for counting or tracing, with probes at each instruction."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import cast

from warplift.frontends.ptx.body import Instruction, Operand
from warplift.frontends.ptx.data import Data
from warplift.frontends.ptx.declarations import Variable
from warplift.frontends.ptx.lifter import KernelLifter
from warplift.frontends.ptx.operands import Operands
from warplift.frontends.ptx.source import Routine
from warplift.frontends.ptx.thread import Thread
from warplift.instrument import probes
from warplift.instrument.probes import (
    LAST_BARRIER,
    Category,
    ProbedModule,
    ProbingBuilder,
    Spelling,
)
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import TRUE, Value, const
from warplift.ir.types import GENERIC, I1, I32, I64, PARAM

_ACCESSES = ("ld", "ldu", "st", "atom", "red", "tensormap")
_ADDRESSED = (*_ACCESSES[:5], "ldmatrix", "stmatrix", "wmma.load", "wmma.store")
_SPACES: dict[str, Category] = {
    "global": "global", "shared": "shared", "local": "local", "const": "constant",
    "param": "constant",
}  # fmt: skip
# Whatever is not named here is arithmetic, and has the category of its type.
_OPCODES: dict[Category, str] = {
    "conversion": "cvt cvta",
    "tensor": "mma wmma wgmma tcgen05",
    "move": "mov selp slct mapa getctarank",
    "global": "cp multimem tex tld4 txq suq suld sust sured",
    "shared": "ldmatrix stmatrix",
    "warp": "shfl vote match redux activemask elect movmatrix",
    "synchronization": "bar barrier membar fence mbarrier griddepcontrol clusterlaunchcontrol",
    "control": "bra brx call ret exit trap brkpt",
    "other": "nanosleep pmevent prefetch prefetchu discard applypriority createpolicy setmaxnreg",
}
_BY_OPCODE = {opcode: name for name, opcodes in _OPCODES.items() for opcode in opcodes.split()}
_FLOATS: dict[str, Category] = {
    "f64": "float64", "f32": "float32", "f32x2": "float32",
    **dict.fromkeys(("f16", "f16x2", "bf16", "bf16x2"), "float16"),
}  # fmt: skip


def lift_for_counting(data: Data, routine: Routine) -> ProbedModule:
    lifter = _CountingLifter(data, routine)
    return ProbedModule(**vars(lifter.lift()), instructions=lifter.table)


def _category(thread: Thread, instruction: Instruction) -> Category:
    opcode, *modifiers = (word.partition("::")[0] for word in instruction.words)
    if opcode in _ACCESSES or (opcode == "wmma" and "mma" not in modifiers):
        named = [each.target for each in instruction.operands if isinstance(each.target, Variable)]
        if any(each.space == "param" and each not in thread.kernel.offsets for each in named):
            return "move"  # a device function's parameters are in registers
        return next((_SPACES[word] for word in modifiers if word in _SPACES), "generic")
    if opcode == "cp" and "prefetch" in modifiers:
        return "other"
    if opcode == "cp" and "global" not in modifiers and modifiers.count("shared") < 2:
        return "synchronization"  # it commits or awaits copies
    floats = (_FLOATS[word] for word in reversed(modifiers) if word in _FLOATS)
    return _BY_OPCODE.get(opcode) or next(floats, "integer")


def _labels(thread: Thread) -> dict[object, dict[str, None]]:
    """The labels that are jumped to, by the index of their instruction."""
    labels: dict[object, dict[str, None]] = defaultdict(dict, {0: {thread.routine.name: None}})
    for label, place in thread.body.jumps():
        labels[place][label] = None
    return labels


def _registers(operands: Iterable[Operand]) -> Iterator[Variable]:
    """The registers that the operands name, other than predicates."""
    for operand in operands:
        yield from _registers(operand.items)
        target = operand.target
        if isinstance(target, Variable) and target.space == "reg" and target.type is not I1:
            yield target


def _address(i: Operands, category: Category) -> Value | None:
    """The address that each lane accesses: an offset in shared or local memory, else generic.

    It is read before the meaning does so, which may be behind a branch.
    """
    places = [index for index, operand in enumerate(i.operands) if operand.kind == "address"]
    if i.name == "cp.async" and len(places) == 2:
        pointer = i.address(places[1], "global")
    elif not places or category in ("constant", "move") or not _is_plain_access(i.name):
        return None
    else:
        pointer = i.address(places[0], i.space(places[0], "global", "shared", "local"))
    b, thread = i.b, i.thread
    address = b.cast(b.cast(pointer, GENERIC), I64)
    if category not in ("shared", "local"):
        return address
    start = thread.frame if category == "local" else thread.kernel.shared.address
    return b.resize(b.low(b.sub(address, b.cast(b.cast(start, GENERIC), I64))), I64)


def _is_plain_access(name: str) -> bool:
    return name in _ADDRESSED or name.startswith("multimem.")


class _Builder(ProbingBuilder):
    opcode, guard = "", TRUE  # of the instruction being lifted

    def touched(self, address: Value, size: int, guard: Value) -> None:
        if self.opcode == "wmma":  # a lane's pieces of a matrix lie apart, so each is a request
            self._requests.clear()
        if self.opcode != "mbarrier":
            super().touched(address, size, guard)

    def place(self, value: Value) -> Value:
        if value.op is ops.READ:  # which has no guard of its own
            self.touched(value.args[0], value.type.size, self.guard)
        return super().place(value)


class _CountedOperands(Operands):
    b: _Builder

    def __init__(self, thread: Thread, source: Instruction, name: str, lifter: _CountingLifter):
        super().__init__(thread, source, name)
        self.lifter = lifter
        self.b.opcode, self.b.guard = source.words[0], self.guard
        self.b.issue(self.lifter.number(thread, source), self.guard)
        self.row = lifter.table[self.b.instruction]
        self._address = _address(Operands(thread, source, name), self.row.category)
        self.b.trace(self.guard, self._address)

    def commit(self) -> None:
        b, row = self.b, self.row
        named = set(_registers(self.operands[:1]))
        written = {variable: value for variable, value in self.writes if variable in named}
        for value in written.values():
            for word in (b.low(value), b.high(value)) if value.type is I64 else (value,):
                b.wrote(b.resize(word, I32), self.guard)
        sources = self.operands[bool(self.writes and named) :]
        row.reads, row.writes = self.lifter.words(_registers(sources)), self.lifter.words(written)
        scalars = dict.fromkeys(_registers(each for each in sources if not each.items))
        row.fetches = tuple(_written_number(each) for each in scalars if each.type is not I64)
        row.spelling = self._spelling(list(written), sources)
        if self.name in ("bar", "barrier"):
            number = self.operands["red" in self.instruction.words]
            row.barrier = cast(int, number.number) if number.kind == "number" else LAST_BARRIER
        if self.name == "ld":
            self._look_up_parameter()
        super().commit()

    def _spelling(self, written: list[Variable], sources: Sequence[Operand]) -> Spelling:
        firsts = [first for each in sources for first in islice(_registers([each]), 1)]
        target, *_ = *self.lifter.words(written), None
        numbers = [each.number for each in sources if each.kind == "number"]
        immediate = numbers[0] if numbers and isinstance(numbers[0], int) else 0
        read = tuple(self.lifter.words([register])[0] for register in firsts)
        return Spelling(self.instruction.words, target, read, immediate, self._address is not None)

    def _look_up_parameter(self) -> None:
        """Probes the read of a kernel's scalar parameter, for which the IR has no access."""
        result, address, *_ = self.operands
        target, thread = address.target, self.thread
        if isinstance(target, Variable) and target in thread.arguments:
            if thread.arguments[target].type is not PARAM:
                place = const(I32, thread.kernel.offsets[target] + cast(int, address.number))
                self.b.looked_up(place, self.data.bits // 8 * (len(result.items) or 1), self.guard)


def _written_number(register: Variable) -> int:
    digits = re.search(r"\d{1,9}$", register.name)
    return int(digits[0]) if digits else 0


class _CountingLifter(KernelLifter):
    builder: type[Builder] = _Builder

    def __init__(self, data: Data, routine: Routine) -> None:
        super().__init__(data, routine)
        self.table: list[probes.Instruction] = []
        self._numbers: dict[int, int] = {}  # by the `id` of each instruction
        self._words: dict[tuple[Variable, int], int] = {}

    def operands(self, thread: Thread, instruction: Instruction, name: str) -> Operands:
        return _CountedOperands(thread, instruction, name, self)

    def number(self, thread: Thread, instruction: Instruction) -> int:
        """An instruction's index in the table, to which a function is added all at once."""
        if id(instruction) not in self._numbers:
            labels = _labels(thread)
            for index, each in enumerate(thread.body.instructions):
                self._numbers[id(each)] = len(self.table)
                row = probes.Instruction(each.location, _category(thread, each))
                row.labels, opcode = tuple(labels.get(index, ())), each.words[0]
                returns = opcode == "ret" and not thread.routine.is_kernel
                row.branches = returns or opcode in ("bra", "brx", "call")
                self.table.append(row)
        return self._numbers[id(instruction)]

    def words(self, registers: Iterable[Variable]) -> tuple[int, ...]:
        keys = [(each, half) for each in registers for half in range(1 + (each.type is I64))]
        return tuple(self._words.setdefault(key, len(self._words)) for key in dict.fromkeys(keys))
