"""The state of the kernel and of the function that are being lifted, as one thread sees it."""

from __future__ import annotations

from collections import defaultdict

from warplift.frontends.ptx.data import Data
from warplift.frontends.ptx.declarations import Variable, register
from warplift.frontends.ptx.shared import SharedMemory, placeholder
from warplift.frontends.ptx.source import Routine
from warplift.frontends.ptx.types import DATA_TYPES
from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.core import Block, Function, Module, Value, const, undef
from warplift.ir.ops import IntCC
from warplift.ir.ssa import Variables
from warplift.ir.types import VOID, Type

CARRY = register("the carry flag", DATA_TYPES["pred"])
STACK = register("the stack pointer", DATA_TYPES["u32"])  # the first offset that is free


class KernelContext:
    """The state that a kernel and the functions that it calls share while they are lifted."""

    def __init__(self, data: Data, routine: Routine) -> None:
        self.data = data
        self.source = data.source
        self.module = Module([Function(routine.name)])
        self.offsets = dict(zip(routine.signature.parameters, routine.parameter_offsets()))
        self.structs: list[Variable] = []  # the parameters that are in memory
        self.shared = SharedMemory(routine.name)
        self.knows_clusters = routine.knows_clusters or self.source.functions_know_clusters
        self.stack_limit = placeholder()
        self.has_alloca = False
        self.functions = {routine: self.module.kernel}
        self.worklist = [routine]
        self.call_graph: dict[Routine, list[Routine]] = defaultdict(list)

    def declare(self, routine: Routine) -> Function:
        """The IR function for a callee. A new one is empty, and joins the worklist."""
        if routine not in self.functions:
            results = [part.type for each in routine.signature.results for part in each.parts]
            name = f"{self.module.kernel.name}${routine.name}"
            self.functions[routine] = Function(name, results=results)
            self.module.functions.append(self.functions[routine])
            self.worklist.append(routine)
        return self.functions[routine]


class Thread:
    frame: Value  # the stack, in which every local address is an offset

    def __init__(self, kernel: KernelContext, routine: Routine, builder: type[Builder]) -> None:
        self.kernel = kernel
        self.routine = routine
        self.function = kernel.functions[routine]
        self.body = kernel.data.body(routine)
        self.b = builder(self.function.add_block())
        self.arguments: dict[Variable, Value] = {}  # the kernel's; a callee has only its structs
        self.locals: dict[Variable, Value] = {}  # the offset of each variable on the stack
        self.origins: dict[Variable, Variable] = {}  # the parameter that a register points into
        self.pending: list[int] = []  # instructions that have a block, but are not yet lifted
        self.blocks: dict[int, Block] = {}
        self._variables = Variables(self.function)
        self._numbers: dict[Variable, int] = {}  # of the registers that cross from block to block
        self._written: dict[Block, dict[Variable, Value]] = defaultdict(dict)
        self._known: dict[Variable, Value] = {}  # the registers since the last join

    def read(self, variable: Variable) -> Value:
        value = self._known.get(variable)
        if value is None:
            number = self._numbers.setdefault(variable, len(self._numbers))
            value = self._variables.read(self.b.block, number, variable.type)
            self._known[variable] = value
        return value

    def write(self, variable: Variable, value: Value) -> None:
        self._known[variable] = self._written[self.b.block][variable] = value

    def finish(self) -> None:
        """Builds SSA. Most of PTX's thousands of registers stay in one block, and are left out."""
        for block, written in self._written.items():
            for variable in written.keys() & self._numbers.keys():
                self._variables.write(block, self._numbers[variable], written[variable])
        registers = list(self._numbers)

        def unset(number: int, type: Type) -> Value:
            # A part of a parameter may be written byte by byte, which keeps the other bytes.
            return const(type, 0) if "." in registers[number].name else undef(type)

        self._variables.finish(unset)

    def block_at(self, index: int) -> Block:
        if index not in self.blocks:
            self.blocks[index] = self.function.add_block()
            self.pending.append(index)
        return self.blocks[index]

    def enter(self, block: Block) -> None:
        """Continues in a block that may have several predecessors."""
        self.b.block = block
        self._known = {}

    def branch_if(self, condition: Value, target: Block) -> None:
        """Branches to `target` if the condition holds, and continues in a new block."""
        onward = self.function.add_block()
        self.b.branch(condition, target, onward)
        self.b.block = onward

    def trap_block(self, reason: str) -> Block:
        here, trap = self.b.block, self.function.add_block()
        self.b.block = trap
        self.b.end(ops.TRAP, attr=reason)
        self.b.block = here
        return trap

    @property
    def has_ended(self) -> bool:
        """Whether the current block has its terminator."""
        body = self.b.block.body
        return bool(body) and body[-1].op.effect == "terminator"

    def call(self, routine: Routine, arguments: list[Value]) -> list[Value]:
        """Emits a call, and gives the words of its results."""
        b, kernel, function = self.b, self.kernel, self.kernel.declare(routine)
        kernel.call_graph[self.routine].append(routine)
        hidden = [self.frame, self.read(STACK), *(self.arguments[s] for s in kernel.structs)]
        done = b.emit(ops.CALL, VOID, *hidden, *arguments, attr=function)
        return [b.emit(ops.RESULT, type, done, attr=n) for n, type in enumerate(function.results)]

    def grow_stack(self, size: Value, align: int) -> Value:
        """Allocates on the stack, and gives the offset. The stack pointer stays aligned to 16."""
        b, start = self.b, self.read(STACK)
        if align > 16:
            start = b.and_(b.add(start, align - 1), -align)
        self.write(STACK, b.add(start, b.and_(b.add(size, 15), -16)))
        return start

    def check_stack(self) -> None:
        full = self.b.icmp(IntCC.UGT, self.read(STACK), self.kernel.stack_limit)
        self.branch_if(full, self.trap_block("a stack overflow"))
