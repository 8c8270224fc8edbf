"""Lifts a kernel for counting or tracing, with probes at each instruction."""

import re
from collections import defaultdict
from typing import cast

from warplift.binary.cubin import INSTRUCTION_BYTES, KernelInfo, Section, Symbol
from warplift.frontends.sass.context import Callee, KernelContext
from warplift.frontends.sass.data import Data
from warplift.frontends.sass.lifter import KernelLifter
from warplift.frontends.sass.listing import Code, Listing, parse_section
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.semantics import SEMANTICS
from warplift.frontends.sass.semantics.control import branch
from warplift.frontends.sass.semantics.sync import active_mask
from warplift.frontends.sass.syntax import ZERO_REGISTERS, Instruction, Operand, parse_instruction
from warplift.frontends.sass.thread import Thread
from warplift.instrument import probes
from warplift.instrument.probes import (
    LAST_BARRIER,
    Category,
    ProbedModule,
    ProbingBuilder,
    Spelling,
)
from warplift.ir.core import ALL_ONES, Value
from warplift.ir.ops import LIVING, IntCC
from warplift.ir.types import I32, I64, Type

_RZ = ZERO_REGISTERS[0]  # a thread's own registers come before it
_BRANCHES = ("BRA", "BRX", "BRXU", "CALL", "RET")
_SPILL_BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}
_REUSED = re.compile(r"\bR(\d+)\|?\.reuse")
_STALL_BYTE = 13  # the control bits start at bit 105, with four for the stall
# In these, an operand in brackets is the address of each lane's own access.
_ADDRESSED = (
    "ARRIVES", "ATOM", "ATOMG", "ATOMS", "CCTL", "CCTLL", "LD", "LDG", "LDGMC", "LDGSTS", "LDL",
    "LDS", "LDSM", "QSPC", "RED", "REDG", "ST", "STG", "STL", "STS", "STSM", "SYNCS",
)  # fmt: skip
_MENTIONED_LABEL = re.compile(r"\.L_\w+")

# Any other opcode that starts with U is uniform too.
_OPCODES: dict[Category, str] = {
    "integer": "BMSK BREV CLMAD FLO IABS IADD IADD3 IADD32I IDP IMAD IMNMX IMUL ISETP LEA LOP3"
    " PLOP3 POPC PRMT QSPC SGXT SHF VABSDIFF VABSDIFF4 VIADD VIADDMNMX VIMNMX VIMNMX3",
    "float16": "HADD2 HADD2_32I HFMA2 HFMA2_32I HMNMX2 HMUL2 HMUL2_32I HSET2 HSETP2",
    "float32": "FADD FADD2 FADD32I FCHK FFMA FFMA2 FFMA32I FHADD FHFMA FMNMX FMNMX3 FMUL FMUL2"
    " FMUL32I FSET FSETP FSWZADD MUFU",
    "float64": "DADD DFMA DMUL DSETP",
    "conversion": "F2F F2FP F2I F2IP FRND I2F I2FP I2I I2IP",
    "tensor": "BGMMA BMMA DMMA HGMMA HMMA IGMMA IMMA LDTM STTM OMMA QGMMA QMMA WARPGROUP"
    " UTCCP UTCHMMA UTCIMMA UTCOMMA UTCQMMA UTCSHIFT",
    "move": "CS2R FSEL MOV MOV32I P2R R2P RPCMOV S2R SEL",
    "constant": "LDC",
    "global": "ATOMG LDG LDGMC LDGSTS RED REDG STG SULD SURED SUST TEX TLD TLD4 TXD TXQ"
    " UBLKCP UBLKRED UTMALDG UTMAREDG UTMASTG",
    "shared": "ATOMS LDS LDSM REDAS STAS STS STSM UMEMSETS",
    "local": "LDL STL",
    "generic": "ATOM LD ST",
    "warp": "CREDUX ELECT MATCH MOVM REDUX SHFL VOTE",
    "synchronization": "ACQBULK ARRIVES B2R BAR CGAERRBAR DEPBAR ENDCOLLECTIVE ERRBAR FENCE"
    " LDGDEPBAR MEMBAR PREEXIT SYNCS UTMACMDFLUSH WARPSYNC",
    "control": "BMOV BPT BRA BREAK BRX BRXU BSSY BSYNC CALL EXIT LEPC RET YIELD",
    "other": "CCTL CCTLL NANOSLEEP NOP PMTRIG UBLKPF UTMACCTL UTMAPF",
    "uniform": "CS2UR LDCU R2UR S2UR VOTEU",
}
CATEGORY_OF = {opcode: name for name, opcodes in _OPCODES.items() for opcode in opcodes.split()}


def lift_for_counting(data: Data, listing: Listing, info: KernelInfo) -> ProbedModule:
    lifter = _CountingLifter.run(data, listing, info)
    for section, numbers in lifter.numbers.items():
        written = parse_section(listing(section.name), keep_reuse=True).instructions
        rows = [lifter.table[number] for number in numbers.values()]
        for row, location in zip(rows, written):
            row.location = location
        _leave_out_cached(rows)
    return ProbedModule(**vars(lifter.kernel.module), instructions=lifter.table)


def _category(form: Instruction) -> Category:
    if form.opcode.startswith("U") and form.opcode not in CATEGORY_OF:
        return "uniform"
    if _moves_by_multiplying(form):
        return "move"
    if form.opcode == "MUFU" and any("64" in modifier for modifier in form.modifiers):
        return "float64"
    return CATEGORY_OF.get(form.opcode, "other")


def _moves_by_multiplying(form: Instruction) -> bool:
    """Whether it is 0 * 0 + x, by which ptxas spreads moves over the pipelines."""
    if form.opcode not in ("IMAD", "HFMA2") or "X" in form.modifiers:
        return False
    zeros = all(each.kind == "register" and each.number == _RZ for each in form.operands[1:3])
    return zeros or "MOV" in form.modifiers


def _describe(section: Section, code: Code, address: int) -> probes.Instruction:
    location = code.instructions[address // INSTRUCTION_BYTES]
    form = parse_instruction(location.text)
    row = probes.Instruction(location, _category(form), branches=form.opcode in _BRANCHES)
    if address in section.spills and row.category == "local":
        row.spilled_bytes = max((_SPILL_BYTES.get(m, 0) for m in form.modifiers), default=0) or 4
    if section.is_encoded and address + INSTRUCTION_BYTES <= len(section.data):
        row.stall = section.data[address + _STALL_BYTE] >> 1 & 0xF
    if form.opcode == "BAR" and form.operands:
        number = form.operands[0]
        row.barrier = number.number & LAST_BARRIER if number.kind == "integer" else LAST_BARRIER
    row.spelling = _spelling(form, code)
    return row


def _spelling(form: Instruction, code: Code) -> Spelling:
    """Uniform registers, predicates and constants are left out, as are the indices of constants."""
    target, sources, immediate = None, [], 0
    for index, operand in enumerate(form.operands):
        if operand.kind == "memory":
            own = (term.number for term in operand.terms if term.kind == "register")
            sources.append(min((_RZ, *own)))
        elif operand.kind == "register" and operand.number <= _RZ and index:
            sources.append(operand.number)
        elif operand.kind == "register" and operand.number <= _RZ:
            target = operand.number
        elif operand.kind in ("integer", "label"):
            immediate = code.labels.get(operand.text, operand.number)
    words, has_address = (form.opcode, *form.modifiers), _address_operand(form) is not None
    return Spelling(words, target, tuple(sources), immediate, has_address)


def _address_operand(form: Instruction) -> int | None:
    """Of an asynchronous copy's two, it is the one in global memory."""
    places = [index for index, operand in enumerate(form.operands) if operand.kind == "memory"]
    return places[-1] if places and form.opcode in _ADDRESSED else None


class _AddressReader(Operands):
    """Reads an instruction's address before its meaning does, which may be behind a branch."""

    def raw_address(self, index: int) -> Value:
        """In shared and local memory, that is an offset."""
        b, operand = self.b, self.operands[index]
        if "E" in self.modifiers:
            return b.cast(self.address(index, "generic"), I64)
        return b.resize(b.add(self._window_offset(operand), operand.number), I64)


def _without_padding(code: Code) -> range:
    """A section's addresses, less the branch to itself and the NOPs that end it."""
    texts = [text for _, text in code.instructions]
    while texts and texts[-1] == "NOP":
        texts.pop()
    end = INSTRUCTION_BYTES * len(texts)
    if texts and (spin := re.fullmatch(r"BRA `\((.*)\)", texts[-1])):
        end -= INSTRUCTION_BYTES * (code.labels.get(spin[1]) == end - INSTRUCTION_BYTES)
    return range(0, end, INSTRUCTION_BYTES)


def _labels(section: Section, code: Code) -> dict[int, list[str]]:
    """The labels that are jumped to, by address. nvdisasm also has some only for .nv.info."""
    mentioned = set(_MENTIONED_LABEL.findall(" ".join(text for _, text in code.instructions)))
    listed = {target for targets in section.branch_targets.values() for target in targets}
    labels = defaultdict(list)
    for name, address in code.labels.items():
        if name in mentioned or address in listed or not name.startswith("."):
            labels[address].append(name)
    return labels


def _leave_out_cached(rows: list[probes.Instruction]) -> None:
    """Drops the fetches that hit the reuse cache, which a branch or a label empties."""
    cached: set[int] = set()
    for row in rows:
        if row.labels or row.branches:
            cached.clear()
        row.fetches = tuple(register for register in row.fetches if register not in cached)
        cached.difference_update(row.reads)
        cached.update(map(int, _REUSED.findall(row.location.text)))
        cached.difference_update(row.writes)


def _tests_convergence(i: Operands) -> bool:
    return i.opcode == "BRA" and ("DIV" in i.modifiers or "CONV" in i.modifiers)


class _CountedOperands(Operands):
    """Notes the registers that a meaning really reads and writes, which shows their widths."""

    b: ProbingBuilder

    def __init__(
        self, thread: Thread, form: Instruction, number: int, row: probes.Instruction
    ) -> None:
        super().__init__(thread, form)
        self.row = row
        self._reads: set[int] = set()
        self._fetches: set[int] = set()
        self.enabled = self._lanes_enabled()
        self.b.issue(number, self.enabled)
        index = _address_operand(form)
        address = None if index is None else _AddressReader(thread, form).raw_address(index)
        # A second predicate only chooses a branch's way, but it does say which lanes exit.
        self.b.trace(self.enabled if self.opcode == "EXIT" else self.guard, address)

    def _lanes_enabled(self) -> Value:
        b, enabled = self.b, self.guard
        if self.opcode in ("BRA", "EXIT") and self.kind(0) == "predicate":
            enabled = b.and_(enabled, self.predicate(0))
        if not _tests_convergence(self):
            return enabled
        members = ALL_ONES
        for index, operand in enumerate(self.operands):
            if operand.kind == "register":
                members = self.integer(index)
        absent = b.and_(b.and_(members, b.emit(LIVING, I32)), b.not_(active_mask(self.thread)))
        return b.and_(enabled, b.icmp(IntCC.NE if "DIV" in self.modifiers else IntCC.EQ, absent, 0))

    def register(self, variable: int) -> Value:
        self._reads.add(variable)
        return super().register(variable)

    def bits(self, operand: Operand, type: Type) -> Value:
        if operand.kind == "register" and type is I32:
            self._fetches.add(operand.number)
        return super().bits(operand, type)

    def words(self, index: int, count: int) -> list[Value]:
        if count == 1:
            self._fetches.add(self.operand(index).number)
        return super().words(index, count)

    def constant(self, operand: Operand, type: Type, skip: int = 0) -> Value:
        b = self.b
        offset = b.and_(b.add(self._window_offset(operand), operand.number + skip), 0xFFFF)
        b.looked_up(b.or_(offset, operand.bank << 16), type.size, self.guard)
        return super().constant(operand, type, skip)

    def commit(self) -> None:
        if self.opcode == "RET":  # its meaning has no need of the address
            self._reads.update(self.operands[0].number + half for half in (0, 1))
        written = {n: word for n, word in reversed(self._writes) if n < _RZ}
        for word in written.values():
            self.b.wrote(word, self.guard)
        self.row.reads, self.row.writes, self.row.fetches = (
            tuple(sorted(n for n in numbers if n < _RZ))
            for numbers in (self._reads, written, self._fetches)
        )
        super().commit()


def _branch_with_fast_path(i: Operands) -> None:
    """BRA, keeping the fast path of a collective too, which a usual lift leaves out."""
    if not _tests_convergence(i):
        branch(i)
        return
    i.has("DIV", "CONV")
    i.take_guard()
    target = i.thread.code.labels[i.operand(len(i.operands) - 1, "label").text]
    i.thread.branch_if(cast(_CountedOperands, i).enabled, i.thread.block_at(target))


class _CountingLifter(KernelLifter):
    builder = ProbingBuilder
    semantics = SEMANTICS | {"BRA": (_branch_with_fast_path, False)}

    def __init__(self, kernel: KernelContext, listing: Listing, assumed: dict[Symbol, Callee]):
        super().__init__(kernel, listing, assumed)
        self.table: list[probes.Instruction] = []
        self.numbers: dict[Section, dict[int, int]] = {}  # each address's index in the table

    def operands(self, thread: Thread, form: Instruction) -> Operands:
        section, code = thread.section, thread.code
        if section not in self.numbers:
            self.numbers[section], labels = {}, _labels(section, code)
            for address in _without_padding(code):
                self._add(thread, address).labels = tuple(labels[address])
        if thread.address not in self.numbers[section]:  # after a call that never returns
            self._add(thread, thread.address)
        number = self.numbers[section][thread.address]
        return _CountedOperands(thread, form, number, self.table[number])

    def _add(self, thread: Thread, address: int) -> probes.Instruction:
        self.numbers[thread.section][address] = len(self.table)
        self.table.append(_describe(thread.section, thread.code, address))
        return self.table[-1]
