"""Probes: ops that report what each original instruction does, for counts and for traces.

SSA forgets moves and register numbers. A front end that is asked to count therefore builds with a
`ProbingBuilder`, and gives a `ProbedModule`, whose table keeps what never changes between runs.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from warplift.ir import ops
from warplift.ir.builder import Builder
from warplift.ir.copy import copy_module
from warplift.ir.core import TRUE, ZERO, ZERO64, Block, Location, Module, Value, const
from warplift.ir.op import Op
from warplift.ir.ops import Copy, IntCC, Special, Step, Tiles, Touch
from warplift.ir.types import GENERIC, I32, VOID

Category = Literal[
    "integer", "float16", "float32", "float64", "conversion", "tensor", "move", "constant",
    "global", "shared", "local", "generic", "warp", "synchronization", "control", "other",
    "uniform",
]  # fmt: skip
CATEGORIES: tuple[Category, ...] = get_args(Category)
COUNTING = frozenset[Op]({ops.ISSUED, ops.WROTE, ops.CHOSE, ops.TOUCHED, ops.LOOKED_UP, ops.MOVED})
TRACING = frozenset[Op]({ops.TRACED})


class Spelling(NamedTuple):
    """An instruction as it is written. An operand of several registers shows only its first."""

    words: tuple[str, ...] = ()  # the opcode, and then the modifiers
    target: int | None = None  # its first operand, if that is a register and no source
    sources: tuple[int, ...] = ()
    immediate: int = 0  # a whole number among its operands, or where it jumps to
    has_address: bool = False


@dataclass
class Instruction:
    """One original instruction. Its registers are a thread's 32-bit words, numbered from 0."""

    location: Location
    category: Category
    labels: tuple[str, ...] = ()
    branches: bool = False  # the lanes that its guard enables go elsewhere
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    fetches: tuple[int, ...] = ()  # its sources' own register numbers, but for those marked .reuse
    spilled_bytes: int = 0  # what it moves, if it is a spill or a refill
    stall: int | None = None  # the cycles that its control bits hold the warp for
    barrier: int | None = None  # the highest of a block's barriers that it may use
    spelling: Spelling = field(default_factory=Spelling)


@dataclass(eq=False)
class ProbedModule(Module):
    instructions: list[Instruction] = field(default_factory=list)  # by the number in their probes

    def with_only(self, probes: frozenset[Op]) -> Module:
        """A copy that has the probes for `COUNTING`, or those for `TRACING`."""
        module, unwanted = copy_module(self), (COUNTING | TRACING) - probes
        for function in module.functions:
            for block in function.blocks:
                block.body = [value for value in block.body if value.op not in unwanted]
        return module


LAST_BARRIER = 15
CONSTANT_PLACES = 1 << 21  # 32 banks of 64 KiB
_ROW_BYTES = 16  # of a matrix in shared memory
_GROUP_THREADS, _GROUP_ROWS, _GROUP_ROW_BYTES = 128, 64, 32  # a warpgroup, and its A


class ProbingBuilder(Builder):
    """Adds a probe to each access and switch by itself. The front end calls the others."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.instruction = 0
        self._requests: dict[object, Value] = {}  # the first probe for each kind of address

    def issue(self, instruction: int, guard: Value) -> None:
        self.instruction, self._requests = instruction, {}
        self.emit(ops.ISSUED, VOID, guard, attr=instruction)

    def trace(self, guard: Value, address: Value | None) -> None:
        step = Step(self.instruction, address is not None)
        self.emit(ops.TRACED, VOID, guard, address or ZERO64, attr=step)

    def wrote(self, word: Value, guard: Value) -> None:
        self.emit(ops.WROTE, VOID, word, guard, attr=self.instruction)

    def looked_up(self, place: Value, size: int, guard: Value) -> None:
        self.emit(ops.LOOKED_UP, VOID, place, guard, attr=Touch(self.instruction, size))

    def touched(self, address: Value, size: int, guard: Value) -> None:
        """A front end may cut one access into neighbouring pieces, which stay one request."""
        touch = Touch(self.instruction, size)
        probe = self.emit(ops.TOUCHED, VOID, self.cast(address, GENERIC), guard, attr=touch)
        if address.type.space not in ("constant", "param"):
            first = self._requests.setdefault(address.type, probe)
            touch = first.attr_as(Touch)
            first.attr = touch._replace(request=touch.request + size)

    def place(self, value: Value) -> Value:
        op, args = value.op, value.args
        if op is ops.LOAD or op is ops.ATOMIC or op is ops.CMPXCHG:
            self.touched(args[0], value.type.size, args[-1])
        elif op is ops.SWAP_WIDE:
            self.touched(args[0], 16, args[-1])
        elif op is ops.LOAD_COMBINED:
            self.touched(args[0], 4 * value.attr_as(ops.Multimem).words, TRUE)
        elif op is ops.STORE:
            self.touched(args[0], args[1].type.size, args[-1])
        elif op is ops.COPY_ASYNC:
            (target, source, count, wanted, guard), size = args, value.attr_as(Copy).size
            self.touched(target, size, guard)
            reads = self.and_(self.and_(guard, wanted), self.icmp(IntCC.NE, count, 0))
            self.touched(source, size, reads)
        elif op is ops.LOAD_MATRIX or op is ops.STORE_MATRIX:
            rows, lane = 8 * value.attr_as(Tiles).registers, self.special(Special.LANEID)
            has_row = TRUE if rows == 32 else self.icmp(IntCC.ULT, lane, rows)
            self.touched(args[0], _ROW_BYTES, has_row)
        elif (moved := self._bytes_moved(value)) is not None:
            self.emit(ops.MOVED, VOID, moved, attr=self.instruction)
        return super().place(value)

    def _bytes_moved(self, value: Value) -> Value | None:
        """By a lane's bulk copy, or as its share of what a warpgroup's product reads."""
        op, args = value.op, value.args
        if op in (ops.BULK_LOAD, ops.BULK_STORE, ops.BULK_SEND):
            return args[2]
        if op in (ops.TENSOR_LOAD, ops.TENSOR_STORE):
            offsets, corner = (args[4], args[6:]) if op is ops.TENSOR_LOAD else (ZERO, args[3:])
            form = value.attr_as(ops.TensorCopy)
            return self.emit(ops.BOX_BYTES, I32, args[1], offsets, *corner, attr=form)
        if op is ops.GROUP_MMA:
            product = value.attr_as(ops.GroupProduct)
            rows = (product.n << product.sparse) + _GROUP_ROWS * (not product.a_in_registers)
            return const(I32, rows * _GROUP_ROW_BYTES // _GROUP_THREADS)
        return None

    def switch(self, selector: Value, cases: dict[int, Block], default: Block) -> None:
        numbers, chosen = {default: 0}, const(I32, 0)
        for case, target in cases.items():
            number = const(I32, numbers.setdefault(target, len(numbers)))
            chosen = self.select(self.icmp(IntCC.EQ, selector, case), number, chosen)
        self.emit(ops.CHOSE, VOID, chosen, attr=self.instruction)
        super().switch(selector, cases, default)
