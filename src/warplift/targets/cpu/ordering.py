"""Orders the ops of a block so that few vectors are live at once.

A GPU's compiler starts its loads early and interleaves its sums, but 32 lanes of one value fill a
quarter of AVX2's registers. So here a pure op, or the read of a load, waits until something needs
it. That also puts a block's checks first, and leaves the arithmetic after them without a branch.
"""

from collections.abc import Iterable, Sequence

from warplift.ir.core import Block, Value
from warplift.passes.legalize.spilling import RESTORE, SAVE
from warplift.targets.cpu import ops as cpu
from warplift.targets.cpu.bundles import WINDOWS, Bundle, Bundler
from warplift.targets.cpu.ops import Memory, Place
from warplift.targets.cpu.shapes import Shapes

_MOST_STAGED = 16 << 10  # bytes of the stack


def ordered(block: Block, shapes: Shapes) -> list[Value | Bundle]:
    """All but the terminator. A bundle of loads stands for its opening, and each for its read."""
    order = _Order(shapes)
    for value in block.body[:-1]:
        order.add(value)
    order.catch_up()
    return order.steps


def _may_overlap(first: Memory, second: Memory) -> bool:
    if first is second or Memory.GENERIC in (first, second):
        return True
    return first not in WINDOWS and second not in WINDOWS


def _inputs(value: Value) -> Sequence[Value]:
    return () if value.op is cpu.LOAD else value.args


class _Order:
    def __init__(self, shapes: Shapes) -> None:
        self.steps: list[Value | Bundle] = []
        self._bundler = Bundler(shapes)
        self._waiting: dict[Value, int] = {}  # with the length of the longest chain below each
        self._restores: dict[object, list[Value]] = {}  # by their save
        self._loaded: set[Memory] = set()  # by the bundles that are open
        self._held: Bundle | None = None  # stores

    def add(self, value: Value) -> None:
        if value.op.pure:
            self._bundler.note(value)
            self._waiting[value] = 1 + max(map(self._height, value.args), default=0)
        elif value.op is RESTORE:
            self._restores.setdefault(value.attr, []).append(value)
            self._waiting[value] = 1
        elif value.op is cpu.LOAD:
            self._add_load(value, value.attr_as(Place))
        else:
            self._need([*value.args, *self._restores.get(value, ())])
            if value.op is cpu.STORE and not value.attr_as(Place).volatile:
                self._add_store(value, value.attr_as(Place))
                return
            if value.op is not SAVE and not value.op.removable:
                self.catch_up()
            self._release_stores()
            self.steps.append(value)

    def _add_store(self, store: Value, place: Place) -> None:
        """One that leaves gaps is held back, as the next may fill them."""
        if self._held and self._bundler.joins(store, self._held):
            if self._held.is_tiled:
                self._release_stores()
            return
        if any(_may_overlap(place.memory, memory) for memory in self._loaded):
            self.catch_up()
        self._release_stores()
        bundle = Bundle(store, self._bundler.shapes)
        if bundle.is_regular and bundle.has_gaps:
            self._held = bundle
        else:
            self.steps.append(bundle)

    def _release_stores(self) -> None:
        if self._held:
            self.steps += [self._held] if self._held.is_tiled else self._held.distances
        self._held = None

    def _add_load(self, load: Value, place: Place) -> None:
        self._release_stores()
        if place.volatile or self._bundler.room > _MOST_STAGED:
            self.catch_up()
        if bundle := self._bundler.add(load):
            self._need(load.args)
            self.steps.append(bundle)
        self._loaded.add(place.memory)
        self._waiting[load] = 1
        if place.volatile:
            self.catch_up()

    def catch_up(self) -> None:
        self._release_stores()
        used = {arg for value in self._waiting for arg in _inputs(value)}
        for value in [value for value in self._waiting if value not in used]:
            self._need([value])
        self._bundler.close()
        self._loaded.clear()

    def _height(self, value: Value) -> int:
        return self._waiting.get(value, 0)

    def _need(self, values: Iterable[Value]) -> None:
        """Depth first, and down the longest chain first."""
        stack = sorted(values, key=self._height)
        while stack:
            value = stack[-1]
            if value not in self._waiting:
                stack.pop()
            elif missing := [arg for arg in _inputs(value) if arg in self._waiting]:
                stack += sorted(missing, key=self._height)
            else:
                del self._waiting[value]
                self.steps.append(stack.pop())
