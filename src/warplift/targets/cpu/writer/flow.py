"""Writes `run_warp`, which runs a group of lanes from a position until each waits or has exited.

Masks and the values that cross blocks are stack variables, which LLVM turns back into SSA.
"""

from collections import defaultdict
from itertools import islice

from warplift.analysis.liveness import uses
from warplift.analysis.loops import Loop
from warplift.ir import ops
from warplift.ir.core import Block, Function, Value
from warplift.ir.ops import Cases
from warplift.ir.types import I64, VOID
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES, Fault
from warplift.targets.cpu.bundles import Bundle
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.ordering import ordered
from warplift.targets.cpu.shapes import Shapes
from warplift.targets.cpu.writer.code import INVARIANT, WHOLE_WARP, lanes
from warplift.targets.cpu.writer.counters import CounterWriter
from warplift.targets.cpu.writer.crosslane import CrossLaneWriter
from warplift.targets.cpu.writer.matrix import MatrixWriter
from warplift.targets.cpu.writer.memory import MemoryWriter
from warplift.targets.cpu.writer.native import NativeWriter, rows_bytes
from warplift.targets.cpu.writer.probes import ProbeWriter
from warplift.targets.cpu.writer.routines import support_routines
from warplift.targets.cpu.writer.slots import SlotWriter
from warplift.targets.cpu.writer.traces import TraceWriter
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.cpu.writer.waiting import WaitWriter
from warplift.targets.llvm import emits

_SIGNATURE = (
    "define internal i1 @run_warp(ptr %launch, ptr noalias %worker, ptr noalias %shared,"
    " ptr noalias %warp, ptr noalias %stacks, i32 %index, i32 %position, i32 %lanes) #0 {"
)


def write_kernel(
    kernel: Function, shapes: Shapes, layout: Layout, checked: bool, starts_whole: bool
) -> tuple[str, str]:
    """Gives the two halves of an LLVM module: the kernel's own code, and the support routines."""
    values = LaneValues(shapes)
    memory = MemoryWriter(values, layout, kernel, checked)
    WaitWriter(values, layout)
    CrossLaneWriter(values)
    MatrixWriter(values)
    NativeWriter(values, layout)
    SlotWriter(values, layout, kernel)
    counters = _probe_writer(values, kernel)
    _FlowWriter(values, layout, memory, counters, starts_whole).write(kernel)
    own = "\n".join([*values.code.lines, *values.code.definitions, *values.code.declarations, ""])
    support = support_routines(layout, shapes.lockstep, checked, memory.routines)
    return own, support + (counters.routines() if counters else "")


def _probe_writer(values: LaneValues, kernel: Function) -> ProbeWriter | None:
    if kernel.has(ops.TRACED):
        return TraceWriter(values)
    return CounterWriter(values) if kernel.has(ops.ISSUED) else None


class _FlowWriter(OpWriter):
    def __init__(
        self,
        values: LaneValues,
        layout: Layout,
        memory: MemoryWriter,
        counters: ProbeWriter | None,
        starts_whole: bool,
    ) -> None:
        super().__init__(values)
        self.layout, self.counters, self.schedule = layout, counters, values.shapes.schedule
        self.memory = memory
        self.whole = self.schedule.whole() if starts_whole else set()
        self.numbers = {block: number for number, block in enumerate(self.schedule.order)}
        self.headers = {loop.header: loop for loop in self.schedule.loops}
        self.made_in: dict[Loop | None, list[Value]] = defaultdict(list)

    def write(self, kernel: Function) -> None:
        code = self.code
        code.lines += [_SIGNATURE, "entry:"]
        entry = len(code.lines)
        self.declare_variables(kernel)
        if kernel.has(cpu.NATIVE):
            code.do(f"%rows = alloca [{rows_bytes(kernel)} x i8], align 64")
        if self.counters:
            self.counters.start()
        code.do(f"%inputs = load ptr, ptr {code.field('launch', 'inputs')}{INVARIANT}")
        code.do("store i32 %lanes, ptr %m0")
        code.do("br label %b0")
        for block in self.schedule.order:
            self.write_block(block)
        if self.memory.stage_bytes:
            code.lines.insert(
                entry, f"  %stage = alloca [{self.memory.stage_bytes} x i8], align 64"
            )
        code.lines += ["finish:", "  ret i1 true", "stop:", "  ret i1 false", "}"]

    def declare_variables(self, kernel: Function) -> None:
        variables = self.values.variables
        phis = [phi for block in self.schedule.order for phi in block.phis]
        crossing = [arg for block, _, arg in uses(kernel) if arg.block is not block]
        for value in dict.fromkeys(phis + crossing):
            if value.block in self.numbers:
                variables[value] = f"%v{len(variables)}"
                self.code.do(f"{variables[value]} = alloca {self.values.held_as(value)}")
                carried = value.op is ops.PHI and value.block in self.headers
                outlived = value.imm if value.op is cpu.LIVE_OUT else carried  # so many loops
                around = islice(self.schedule.loops_around(value.block), outlived, None)
                self.made_in[next(around, None)].append(value)
        for name in ["%rounds", *(f"%m{number}" for number in self.numbers.values())]:
            self.code.do(f"{name} = alloca i32")
            self.code.do(f"store i32 0, ptr {name}")
        self.forget(None)

    def assign(self, value: Value, name: str) -> None:
        type, variable = self.values.held_as(value), self.values.variables[value]
        self.code.do(f"store {type} {name}, ptr {variable}")

    def forget(self, loop: Loop | None) -> None:
        """Otherwise LLVM would carry a skipped block's values round the loop, for no lane."""
        for value in self.made_in[loop]:
            self.assign(value, "zeroinitializer")

    def first_of(self, blocks: int) -> str:
        block = self.schedule.first(blocks)
        return "label %finish" if block is None else f"label %b{self.numbers[block]}"

    def write_block(self, block: Block) -> None:
        code, values = self.code, self.values
        number, waiting = self.numbers[block], self.schedule.waiting[block]
        code.start(f"b{number}")
        arrived = self.let(f"load i32, ptr %m{number}")
        values.start_block(WHOLE_WARP if block in self.whole else arrived, block)
        code.do(f"store i32 0, ptr %m{number}")
        if self.schedule.may_be_empty & self.schedule.bit[block]:
            any_lane = self.let(f"icmp ne i32 {arrived}, 0")
            code.do(f"br i1 {any_lane}, label %b{number}.run, {self.first_of(waiting)}")
            code.start(f"b{number}.run")
        if block in self.headers:
            self.forget(self.headers[block])
            stop = self.let(f"load volatile i32, ptr {code.field('launch', 'stop')}")
            code.expect(self.let(f"icmp eq i32 {stop}, 0"), f"b{number}.go", "stop")
            code.start(f"b{number}.go")
        for step in ordered(block, values.shapes):
            if isinstance(step, Bundle):
                self.memory.write_bundle(step)
                continue
            values.compute(step)
            if step in values.variables:
                self.assign(step, values.names[step])
        if self.counters:
            self.counters.flush()
        self.leave(block)

    def leave(self, block: Block) -> None:
        end, mask = block.terminator, self.values.mask
        if end.op is ops.TRAP:
            self.trap(self.layout.add_site(end), self.code.first_lane(mask))
        elif not block.succs:
            self.values.compute(end) if end.op is cpu.SUSPEND else self.retire(mask)
            self.code.do(f"br {self.first_of(self.schedule.waiting[block])}")
        elif block in self.schedule.divergent or len(block.succs) == 1:
            self.send(block, dict(zip(block.succs, self.lanes_by_successor(block))))
        else:
            self.branch_uniformly(block)

    def retire(self, mask: str) -> None:
        """Counters need the living set even in lockstep, as a collective's path depends on it."""
        if self.counters or not self.values.shapes.lockstep:
            alive = self.code.field("warp", "alive")
            self.code.update("and", alive, self.let(f"xor i32 {mask}, -1"))

    def lanes_by_successor(self, block: Block) -> list[str]:
        values, end = self.values, block.terminator
        masks = [values.mask] + ["0"] * (len(block.succs) - 1)
        if end.op is ops.JUMP:
            return masks
        values.wide, (x,) = True, end.args
        if end.op is ops.BRANCH:
            taken = values.active_where(x)
            return [taken, self.let(f"xor i32 {values.mask}, {taken}")]
        for case, index in end.attr_as(Cases):
            equal = self.let(f"icmp eq {values.typed(x)}, {values.number(x.type, case)}")
            taken = self.let(f"and i32 {values.mask}, {self.code.to_bits(equal)}")
            masks[0] = self.let(f"xor i32 {masks[0]}, {taken}")
            masks[index] = self.let(f"or i32 {masks[index]}, {taken}")
        return masks

    def branch_uniformly(self, block: Block) -> None:
        code, values, end = self.code, self.values, block.terminator
        values.wide, (x,) = False, end.args
        labels = code.new_labels(*(f"edge{n}." for n in range(len(block.succs))))
        if end.op is ops.BRANCH:
            code.do(f"br {values.typed(x)}, label %{labels[0]}, label %{labels[1]}")
        else:
            cases = " ".join(
                f"{x.type} {values.number(x.type, case)}, label %{labels[n]}"
                for case, n in end.attr_as(Cases)
            )
            code.do(f"switch {values.typed(x)}, label %{labels[0]} [ {cases} ]")
        for label, successor in zip(labels, block.succs):
            code.start(label)
            with values.side_path():
                self.send(block, {successor: values.mask})

    def send(self, block: Block, masks: dict[Block, str]) -> None:
        """Hands lanes to successors, and goes to the first block that may have any."""
        values, waiting, incoming = self.values, self.schedule.waiting[block], {}
        for target, mask in masks.items():
            if target not in self.numbers:
                self.retire(mask)
                continue
            self.code.update("or", f"%m{self.numbers[target]}", mask)
            edge = target.preds.index(block)
            for phi in target.phis:
                if phi.args[edge].op is ops.UNDEF:
                    continue
                values.wide, type = not values.shapes[phi].exact, values.held_as(phi)
                incoming[phi] = values.operand(phi.args[edge])
                if waiting & self.schedule.bit[target]:
                    earlier = self.let(f"load {type}, ptr {values.variables[phi]}")
                    incoming[phi] = self.code.blend(mask, type, incoming[phi], earlier)
        for phi, name in incoming.items():  # only now, as one phi may be the operand of another
            self.assign(phi, name)
        self.code.do(f"br {self.first_of(waiting | self.schedule.set_of(masks))}")

    # Ops that may end the launch

    def trap(self, site: int, lane: str) -> None:
        details = f"i32 {Fault.TRAP:d}, i32 {site}, i32 {lane}, i64 0"
        self.code.do(f"call preserve_mostcc void @fault(ptr %launch, ptr %worker, {details})")
        self.code.do("br label %stop")

    def trap_unless(self, good: str, site: int, lane: str) -> None:
        passed, failed = self.code.new_labels("passed", "failed")
        self.code.expect(good, passed, failed)
        self.code.start(failed)
        self.trap(site, lane)
        self.code.start(passed)

    @emits(cpu.TRAP_IF)
    def trap_if(self, value: Value) -> None:
        failing = self.values.active_where(value.args[0])
        good = self.let(f"icmp eq i32 {failing}, 0")
        self.trap_unless(good, self.layout.add_site(value), self.code.first_lane(failing))

    @emits(*cpu.SERVICES)
    def call_service(self, value: Value) -> str | None:
        """Calls back into the launcher, which answers with the first lane that failed."""
        code, values, site = self.code, self.values, self.layout.add_site(value)
        for row, operand in enumerate(value.args):
            place = code.field("worker", "data", 8 * LANES * row)
            code.do(f"store {lanes(I64)} {values.as_words(operand)}, ptr {place}, align 64")
        serve = self.let(f"load ptr, ptr {code.field('launch', 'services')}")
        lane = self.let(f"call i32 {serve}(ptr %worker, i32 {site}, i32 {values.mask})")
        self.trap_unless(self.let(f"icmp eq i32 {lane}, {LANES}"), site, lane)
        if value.type is VOID:
            return None
        return values.from_words(code.field("worker", "data"), value.type)
