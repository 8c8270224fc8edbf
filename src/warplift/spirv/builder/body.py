"""A function's body as structured code: `with` forms that write the blocks, merges and phis."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self

from warplift.errors import InputError
from warplift.spirv.builder.block import Block, Blocks
from warplift.spirv.builder.encoder import Encoder, Result
from warplift.spirv.builder.numbers import as_value
from warplift.spirv.generated.core import BlockInstructions
from warplift.spirv.generated.enums import LoopControl, SelectionControl
from warplift.spirv.operands import Forward, Input, Mutable, Type, Value, Words


class Local(Mutable):
    """A variable that is kept in SSA values. As an operand, it stands for its present one."""

    def __init__(self, body: Body, type: Type) -> None:
        self._body, self.type = body, type

    def get(self) -> Value:
        return self._body._values_with(self)[self]

    def set(self, value: Input) -> None:
        value = self._body._of_type("a local", self.type, value)
        self._body._values_with(self)[self] = value


class _Edge(NamedTuple):
    """A way into a block, and what the locals hold along it."""

    source: Block
    values: dict[Local, Value]


@dataclass
class _Selection:
    """An `if_` whose header has no branch yet, since an `else_` may follow."""

    header: _Edge
    condition: Value
    control: SelectionControl
    merge: Block
    arms: list[Block] = field(default_factory=list)
    edges: list[_Edge] = field(default_factory=list)


@dataclass
class _Loop:
    merge: Block
    latch: Block  # the continue target
    breaks: list[_Edge] = field(default_factory=list)
    continues: list[_Edge] = field(default_factory=list)


class Body(Encoder, BlockInstructions):
    """Has a block's methods, which add to the block that control has reached."""

    def __init__(self, function: Blocks) -> None:
        self.module, self._function = function.module, function
        self._returns = function.type.operands[0]
        self._block = function.block()
        self._values: dict[Local, Value] = {}
        self._loops: list[_Loop] = []
        self._open: _Selection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and self.reachable:
            if self._returns is not self.module.type_void():
                raise InputError(f"{self._function.name} can reach its end, and returns no value")
            self.return_()

    @property
    def reachable(self) -> bool:
        """False once every path here has returned or left its loop."""
        if selection := self._open:
            self._open = None
            self._close(selection)
        return not self._block.terminated

    @property
    def block(self) -> Block:
        """The block that the next instruction goes in."""
        if not self.reachable:
            raise InputError(
                f"nothing can follow here in {self._function.name}: every path has returned,"
                " or left by break_ or continue_"
            )
        return self._block

    def local(self, type: Type, value: Input) -> Local:
        """A variable with this first value. It lasts until the end of the enclosing `with`."""
        local = Local(self, self._own_type("a local", type))
        self._edge()
        self._values[local] = self._of_type("a local", type, value)
        return local

    # Selections

    @contextmanager
    def if_(
        self, condition: Input, control: SelectionControl = SelectionControl.NONE
    ) -> Iterator[None]:
        test = self._of_type("a condition", self.module.type_bool(), condition)
        selection = _Selection(self._edge(), test, control, Block(self._function))
        yield from self._arm(selection)
        self._open = selection

    @contextmanager
    def else_(self) -> Iterator[None]:
        selection, self._open = self._open, None
        if selection is None:
            raise InputError("else_ must come straight after the end of an if_")
        yield from self._arm(selection)
        self._close(selection)

    def _arm(self, selection: _Selection) -> Iterator[None]:
        self._start(Block(self._function), selection.header.values)
        selection.arms.append(self._block)
        yield
        if self.reachable:
            self._leave(selection.merge, selection.edges)

    def _close(self, selection: _Selection) -> None:
        (header, values), merge = selection.header, selection.merge
        if len(selection.arms) == 1:
            selection.arms.append(merge)
            selection.edges.append(selection.header)
        header.selection_merge(merge, selection.control)
        header.branch_conditional(selection.condition, selection.arms[0], selection.arms[1])
        self._join(merge, selection.edges, values)
        if not selection.edges:
            merge.unreachable()

    # Loops

    @contextmanager
    def loop(self, control: LoopControl = LoopControl.NONE) -> Iterator[None]:
        """Repeats until a `break_` or a return."""
        with self._repeat(control, lambda: None):
            yield

    @contextmanager
    def while_(
        self, condition: Callable[[], Input], control: LoopControl = LoopControl.NONE
    ) -> Iterator[None]:
        """`condition` is a function that writes the test, which must be inside the loop."""
        if not callable(condition):
            raise InputError("while_ takes a function that writes its test, as `lambda: ...`")
        with self.loop(control):
            self._break_unless(condition())
            yield

    @contextmanager
    def for_range(
        self,
        start: Input,
        stop: Input,
        step: Input = 1,
        *,
        type: Type | None = None,
        signed: bool = True,
        control: LoopControl = LoopControl.NONE,
    ) -> Iterator[Value]:
        """Counts as Python's `range` does. A step that is not a Python number must be positive."""
        given = [x.get() if isinstance(x, Mutable) else x for x in (start, stop, step)]
        type = type or next((x.type for x in given if isinstance(x, Value)), None)
        if type is None:
            raise InputError("the bounds of for_range are all Python numbers, so pass type=")
        if self._own_type("for_range", type).op != "OpTypeInt":
            raise InputError(f"for_range counts in integers, and not in {type}")
        if step == 0:
            raise InputError("the step of for_range must not be zero")
        sign = "s" if signed else "u"
        first, last = (self._of_type("a bound of for_range", type, x, sign) for x in given[:2])
        stride = self._of_type("the step of for_range", type, given[2])
        order = "greater" if isinstance(step, Real) and step < 0 else "less"
        counter = self.local(type, first)
        with self._repeat(control, lambda: counter.set(self.i_add(counter, stride))):
            self._break_unless(getattr(self, f"{sign}_{order}_than")(counter, last))
            yield counter.get()
        del self._values[counter]

    def break_(self) -> None:
        loop = self._innermost("break_")
        self._leave(loop.merge, loop.breaks)

    def continue_(self) -> None:
        loop = self._innermost("continue_")
        self._leave(loop.latch, loop.continues)

    def _innermost(self, user: str) -> _Loop:
        if not self._loops:
            raise InputError(f"{user} is outside any loop")
        return self._loops[-1]

    def _break_unless(self, condition: Input) -> None:
        test = self._of_type("a condition", self.module.type_bool(), condition)
        loop, edge, onward = self._loops[-1], self._edge(), Block(self._function)
        self.branch_conditional(test, onward, loop.merge)
        loop.breaks.append(edge)
        self._start(onward, edge.values)

    @contextmanager
    def _repeat(self, control: LoopControl, advance: Callable[[], None]) -> Iterator[None]:
        """Whether a local needs a phi is known only at the end, so each starts as a `Forward`."""
        entry = self._edge()
        header, first, merge, latch = (Block(self._function) for _ in range(4))
        carried = {local: Forward(self.module, local.type) for local in entry.values}
        self.branch(header)
        self._start(header, {})
        header.loop_merge(merge, latch, control)
        header.branch(first)
        self._start(first, {**carried})
        self._loops.append(loop := _Loop(merge, latch))
        yield
        if self.reachable:
            self.continue_()
        self._loops.pop()
        self._join(latch, loop.continues, entry.values)
        if loop.continues:
            advance()
        latch.branch(header)
        for local, forward in carried.items():
            before, after = entry.values[local], self._values[local]
            if _origin(after) in (forward, _origin(before)):
                forward.bind(before)
            else:
                forward.bind(header.phi(local.type, (before, entry.source), (after, latch)))
        self._join(merge, loop.breaks, entry.values)
        if not loop.breaks:
            merge.unreachable()

    # Blocks and edges

    def _edge(self) -> _Edge:
        return _Edge(self.block, dict(self._values))

    def _leave(self, target: Block, edges: list[_Edge]) -> None:
        edges.append(self._edge())
        self.branch(target)

    def _start(self, block: Block, values: dict[Local, Value]) -> None:
        self._function._blocks.append(block)
        self._block, self._values = block, dict(values)

    def _join(self, block: Block, edges: Sequence[_Edge], outer: dict[Local, Value]) -> None:
        """Goes on in `block`, with the locals of `outer`, and a phi for each that differs."""
        self._start(block, outer)
        for local in outer if edges else ():
            incoming = [(_origin(values[local]), source) for source, values in edges]
            differs = len({value for value, _ in incoming}) > 1
            self._values[local] = block.phi(local.type, *incoming) if differs else incoming[0][0]

    def _values_with(self, local: Local) -> dict[Local, Value]:
        if self.block and local not in self._values:
            raise InputError("this local was made in a `with` that has ended")
        return self._values

    def _of_type(self, user: str, type: Type, operand: Any, sign: str = "") -> Value:
        value = as_value(self.module, type, operand, sign)
        if not isinstance(value, Value) or value.type is not type:
            got = f"a value of {value.type}" if isinstance(value, Value) else repr(value)
            raise InputError(f"{user} must be a {type}, and got {got}")
        return value

    def _place(self, words: Words) -> None:
        self.block._place(words)

    def _define(self, head: Words, inputs: Words, make: Callable[[], Result]) -> Result:
        return self.block._define(head, inputs, make)


def _origin(value: Value) -> Value:
    return value.latest() if isinstance(value, Forward) else value
