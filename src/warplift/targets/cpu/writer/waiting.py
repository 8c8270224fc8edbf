"""Writes suspension points and barriers, and the values that lanes keep while they wait."""

from warplift.ir import ops
from warplift.ir.core import Value
from warplift.ir.types import I32, I64, Type
from warplift.passes.legalize.spilling import RESTORE, SAVE
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.abi import LANES
from warplift.targets.cpu.layout import Layout
from warplift.targets.cpu.writer.code import lanes
from warplift.targets.cpu.writer.values import LaneValues, OpWriter
from warplift.targets.llvm import emits

_ROUNDS_PER_TURN = 64  # enough for 32 lanes to get through a compare-and-swap loop together


class WaitWriter(OpWriter):
    def __init__(self, values: LaneValues, layout: Layout) -> None:
        super().__init__(values)
        self.layout, self.shapes = layout, values.shapes
        self._slots: dict[Value, int] = {}  # where each save goes, in a warp

    def _slot(self, save: Value) -> str:
        if save not in self._slots:
            size = max(save.args[0].type.size, 1) * (1 if self.shapes[save].exact else LANES)
            self._slots[save] = self.layout.add_slot(size)
        return self.let(f"getelementptr i8, ptr %warp, i64 {self._slots[save]}")

    def _store_active(self, type: Type, vector: str, pointer: str) -> None:
        earlier = self.code.overwritten(lanes(type), pointer)
        merged = self.code.blend(self.values.mask, lanes(type), vector, earlier)
        self.code.do(f"store {lanes(type)} {merged}, ptr {pointer}, align 1")

    @emits(SAVE)
    def save(self, value: Value) -> None:
        (x,), pointer = value.args, self._slot(value)
        if self.shapes.lockstep and not self.shapes.schedule.leaves_divergent_loop(value):
            self.code.do(f"store {self.values.typed(x)}, ptr {pointer}, align 1")
        else:
            self._store_active(x.type, self.values.vector(x), pointer)

    @emits(RESTORE)
    def restore(self, value: Value) -> str:
        pointer = self._slot(value.attr_as(Value))
        return f"load {self.values.type(value.type)}, ptr {pointer}, align 1"

    @emits(cpu.SUSPEND)
    def suspend(self, value: Value) -> None:
        code, values, (reason, position) = self.code, self.values, value.attr_as(cpu.Suspension)
        if self.shapes.lockstep:
            code.do(f"store i32 {position}, ptr {code.field('warp', 'positions')}")
            code.do(f"store i32 {values.mask}, ptr {code.field('warp', 'at_barrier')}")
            return
        self._store_active(I32, code.splat(I32, str(position)), code.field("warp", "positions"))
        if reason is cpu.Reason.BARRIER:
            self._use_barrier(*value.args)
        if waits := reason is not cpu.Reason.YIELD:
            self._store_active(I32, values.vector(value.args[0]), code.field("warp", "awaited"))
            code.do(f"store i32 {self.layout.add_site(value)}, ptr {code.field('warp', 'site')}")
        code.update("or", code.field("warp", f"at_{reason}" if waits else "ready"), values.mask)

    @emits(cpu.POSITION)
    def position(self, _: Value) -> str:
        return "%position"

    @emits(cpu.SHOULD_YIELD)
    def should_yield(self, _: Value) -> str:
        rounds = self.let(f"add i32 {self.let('load i32, ptr %rounds')}, 1")
        self.code.do(f"store i32 {rounds}, ptr %rounds")
        return f"icmp eq i32 {self.let(f'urem i32 {rounds}, {_ROUNDS_PER_TURN}')}, 0"

    # Meetings

    @emits(ops.LIVING, cpu.MET)
    def lane_set(self, value: Value) -> str:
        return f"load i32, ptr {self.code.field('warp', 'met' if value.op is cpu.MET else 'alive')}"

    @emits(cpu.OFFER)
    def offer(self, value: Value) -> None:
        words = self.values.as_words(value.args[0])
        self._store_active(I64, words, self.code.field("warp", "offered"))

    @emits(cpu.EXCHANGED)
    def exchanged(self, value: Value) -> str:
        return self.values.from_words(self.code.field("warp", "exchanged"), value.type)

    # Clusters

    @emits(cpu.RANK)
    def rank(self, _: Value) -> str:
        return f"load i32, ptr {self.code.field('worker', 'rank')}"

    @emits(ops.CLUSTER_ARRIVE)
    def arrive_in_cluster(self, _: Value) -> None:
        self.code.update("or", self.code.field("warp", "cluster_arrived"), self.values.mask)

    # Barriers

    def _for_barrier(self, name: str, number: Value) -> str:
        index = self.values.in_lane(number, self.code.first_lane(self.values.mask))
        return self.let(f"getelementptr i32, ptr {self.code.field('worker', name)}, i32 {index}")

    def _use_barrier(self, number: Value, threads: Value) -> None:
        lane = self.code.first_lane(self.values.mask)
        count = self.values.in_lane(threads, lane)
        self.code.do(f"store i32 {count}, ptr {self._for_barrier('expected', number)}")
        bit = self.let(f"shl i32 1, {self.values.in_lane(number, lane)}")
        self.code.update("or", self.code.field("worker", "barriers_in_use"), bit)

    @emits(cpu.TALLY)
    def tally(self, value: Value) -> None:
        ayes = self.values.active_where(value.args[1])
        count = self.let(self.code.call("llvm.ctpop.i32", "i32", ("i32", ayes)))
        self.code.update("add", self._for_barrier("tally", value.args[0]), count)

    @emits(cpu.TALLIED)
    def tallied(self, value: Value) -> str:
        count = self.let(f"load i32, ptr {self._for_barrier('tallied', value.args[0])}")
        return self.code.splat(I32, count) if self.values.wide else count

    @emits(ops.ARRIVE)
    def arrive(self, value: Value) -> None:
        """A warp counts as 32 threads, once: when its first living lane arrives."""
        code, mask = self.code, self.values.mask
        self._use_barrier(*value.args)
        alive = self.let(f"load i32, ptr {code.field('warp', 'alive')}")
        leads = self.let(f"icmp eq i32 {code.first_lane(alive)}, {code.first_lane(mask)}")
        arrived = self._for_barrier("arrived", value.args[0])
        code.update("add", arrived, self.let(f"select i1 {leads}, i32 {LANES}, i32 0"))
