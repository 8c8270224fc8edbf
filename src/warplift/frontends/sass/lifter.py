"""Lifts a kernel and the functions that it calls.

ptxas's subroutines follow no calling convention, so each function's signature is whatever it
touches: the registers live at its entry are its arguments, and those it writes are its results.
"""

from __future__ import annotations

import re
from typing import Self

from warplift.binary.cubin import INSTRUCTION_BYTES, KernelInfo, Section, Symbol
from warplift.errors import UnsupportedError
from warplift.frontends.sass.allocator import find_allocations
from warplift.frontends.sass.banks import NeedsParametersInMemory
from warplift.frontends.sass.clusters import resolve_cluster_rank
from warplift.frontends.sass.context import Callee, KernelContext
from warplift.frontends.sass.data import Data
from warplift.frontends.sass.listing import Listing, parse_section
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.reachability import Coverage, jump_targets
from warplift.frontends.sass.semantics import SEMANTICS
from warplift.frontends.sass.semantics.asynchronous import initialise_mbarrier, stores_mbarrier
from warplift.frontends.sass.syntax import UR, Instruction, Refusal, parse_instruction
from warplift.frontends.sass.thread import FIRST_PARAMETER, FRAME, MEMBERS, Thread
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import ALL_ONES, TRUE, Function, Slot, Value
from warplift.ir.types import INTEGERS, LOCAL, PARAM, Type

_WARP_HELPER = re.compile(r"__cuda_(sm\d+_(\w+sync|barrier)|reduxsync)")


class KernelLifter:
    # `probes.py` overrides these two, and `operands`.
    builder: type[Builder] = Builder
    semantics = SEMANTICS

    @classmethod
    def run(cls, data: Data, listing: Listing, info: KernelInfo) -> Self:
        # A recursive call is lifted before its callee's signature is known, so go round until the
        # signatures that were assumed are those that were found.
        assumed: dict[Symbol, Callee] = {}
        scalar_sizes: tuple[int, ...] = (1, 2, 4, 8)
        while True:
            lifter = cls(KernelContext(data, info, recurses=bool(assumed)), listing, assumed)
            try:
                lifter.lift(scalar_sizes)
            except NeedsParametersInMemory:
                scalar_sizes = ()
                continue
            if not lifter.stale:
                find_allocations(lifter.kernel)
                resolve_cluster_rank(lifter.kernel.module, data.cubin.reserved_shared)
                return lifter
            assumed = lifter.callees

    def __init__(self, kernel: KernelContext, listing: Listing, assumed: dict[Symbol, Callee]):
        self.kernel = kernel
        self.name = kernel.info.name
        self.callees: dict[Symbol, Callee] = {}
        self.stale = False
        self._listing = listing
        self._assumed = assumed
        self._unfinished: dict[Callee, bool] = {}  # and whether a call has used its signature

    def lift(self, scalar_sizes: tuple[int, ...]) -> None:
        function = self.kernel.module.kernel
        thread = self._thread(function, self.kernel.info.code)
        end = 0
        for number, (offset, size) in enumerate(self.kernel.info.parameters):
            # What has a scalar's size but not its alignment is a struct.
            scalar = size in scalar_sizes and offset == end + -end % size
            type, end = INTEGERS[8 * size] if scalar else PARAM, offset + size
            thread.write(FIRST_PARAMETER + number, function.add_argument(type, Slot(offset, size)))
        thread.write(FRAME, thread.b.emit(ops.FRAME, LOCAL, attr=self.kernel.stack_bytes))
        thread.write(MEMBERS, ALL_ONES)
        if self.kernel.cubin.version == 87:  # a kernel starts by resetting barriers, if UR2 is 0
            thread.write(UR + 2, ALL_ONES)
        self._lift_from(thread, 0)
        for block in thread.returning:
            thread.enter(block)
            thread.b.end(ops.EXIT)
        thread.variables.finish()
        for coverage in self.kernel.coverage.values():
            if missed := coverage.first_unexplained():
                raise UnsupportedError(
                    f"{self.name}: cannot lift at {missed[0]}: no way into this code is known,"
                    f" and {missed[1]} may lead to it"
                )

    def callee(self, symbol: Symbol) -> Callee:
        if callee := self.callees.get(symbol):
            if callee in self._unfinished:
                self._unfinished[callee] = True
            return callee
        if symbol.section is None:
            raise Refusal(f"it calls {symbol.name}, which is defined in another module")
        name = f"{self.name}${symbol.name.rpartition('$')[2]}"
        if any(function.name == name for function in self.kernel.module.functions):
            name += f"_{len(self.kernel.module.functions)}"
        function = Function(name, inline=bool(_WARP_HELPER.search(symbol.name)))
        self.kernel.module.functions.append(function)
        callee = self.callees[symbol] = Callee(function)
        if earlier := self._assumed.get(symbol):
            callee.reads, callee.writes = earlier.reads, earlier.writes
        self._unfinished[callee] = False
        signature = self._lift_callee(callee, symbol.section, symbol.offset)
        self.stale |= self._unfinished.pop(callee) and signature != (callee.reads, callee.writes)
        callee.reads, callee.writes = signature
        return callee

    def _lift_callee(
        self, callee: Callee, section: Section, start: int
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        function = callee.function
        thread = self._thread(function, section)
        self._lift_from(thread, start)
        writes = sorted(set(callee.writes).union(*thread.variables.written.values()))
        function.results = [thread.variable_type(variable) for variable in writes]
        for block in thread.returning:
            thread.enter(block)
            thread.b.end(ops.RETURN, *map(thread.read, writes))
        reads = []

        def argument(variable: int, type: Type) -> Value:
            reads.append(variable)
            return function.add_argument(type)

        thread.variables.finish(argument)
        return tuple(reads), tuple(writes)

    def _thread(self, function: Function, section: Section) -> Thread:
        kernel = self.kernel
        if section.refusals:
            name = section.name.removeprefix(".text.")
            where = "it" if section is kernel.info.code else f"the function {name}"
            raise UnsupportedError(f"{self.name}: cannot lift {where}: {section.refusals[0]}")
        if section not in kernel.coverage:
            code = parse_section(self._listing(section.name))
            listed = [target for table in section.branch_targets.values() for target in table]
            kernel.coverage[section] = Coverage(code, listed, jump_targets(code).union(listed))
        return Thread(kernel, function, section, self.builder(function.add_block()), self.callee)

    def _lift_from(self, thread: Thread, start: int) -> None:
        b, coverage = thread.b, self.kernel.coverage[thread.section]
        code, joins = coverage.code, coverage.joins
        coverage.entries.append(start)
        try:
            b.jump(thread.block_at(start))
            while thread.pending:
                thread.address = thread.pending.pop()
                thread.enter(thread.block_at(thread.address))
                while True:
                    b.location = code.instructions[thread.address // INSTRUCTION_BYTES]
                    if not self._lift_instruction(thread, b.location.text):
                        break
                    thread.address += INSTRUCTION_BYTES
                    if thread.address in joins or thread.address >= thread.section.size:
                        b.jump(thread.block_at(thread.address))
                        break
        except Refusal as reason:
            where = f"at {b.location}" if b.location else "its code"
            raise UnsupportedError(f"{self.name}: cannot lift {where}: {reason}") from None

    def operands(self, thread: Thread, form: Instruction) -> Operands:
        return Operands(thread, form)

    def _lift_instruction(self, thread: Thread, text: str) -> bool:
        """Returns whether execution can go on to the next instruction."""
        form = parse_instruction(text)
        if form.opcode not in self.semantics:
            raise Refusal(f"the opcode {form.opcode} is not known")
        meaning, needs_branch = self.semantics[form.opcode]
        if form.opcode == "STS" and stores_mbarrier(thread):
            meaning, needs_branch = initialise_mbarrier, True
        operands = self.operands(thread, form)
        skipped = None
        if needs_branch and form.guard:
            if (skips := thread.b.not_(operands.take_guard())) is TRUE:
                return True  # as for Volta's @!PT SHFL
            skipped = thread.function.add_block()
            thread.branch_if(skips, skipped)
        meaning(operands)
        operands.commit()
        block = thread.b.block
        goes_on = block not in thread.returning[-1:] and not (
            block.body and block.terminator.op.effect == "terminator"
        )
        if skipped:
            if goes_on:
                thread.b.jump(skipped)
            thread.enter(skipped)
        return goes_on or skipped is not None
